//! Leader election on a Lease. Only the leader writes.
//!
//! No clocks are compared: a follower times how long it has seen the Lease unchanged.

use std::{sync::Arc, time::Duration};

use k8s_openapi::api::coordination::v1::Lease;
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::{
    sync::watch,
    time::{Instant, sleep, sleep_until, timeout, timeout_at},
};
use tokio_util::sync::CancellationToken;

use super::{Client, Error, Resource, Single};
use crate::{
    api::object,
    labels::{OWED_ANNOTATION, RECONCILER_LABEL},
    tracking::{Handover, Moment, Vacancy},
};

pub(crate) const LEASE: &str = "lanyard";
/// What this release asks followers to wait, which leaves time to take over within 20 s of a crash.
const LEASE_DURATION: Duration = Duration::from_secs(12);
/// A leader gives up after this long, well before another can take over.
const RENEW_DEADLINE: Duration = Duration::from_secs(8);
pub(crate) const RENEW_INTERVAL: Duration = Duration::from_secs(2);

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Role {
    #[default]
    Undecided,
    Following,
    Leading {
        /// It tells one term from the next.
        since: Instant,
    },
}

impl Role {
    pub(crate) fn leads(self) -> bool {
        matches!(self, Self::Leading { .. })
    }
}

/// Read from the Lease when it is taken, kept by the loop, and written with each renewal.
pub(crate) type SharedHandover = Arc<Mutex<Handover>>;

pub(crate) struct Election {
    client: Client,
    namespace: String,
    name: String,
    labels: Value,
    identity: String,
    role: watch::Sender<Role>,
    /// As last seen; `null` if there is none.
    lease: Value,
    /// The highest resource version that it has had.
    newest_version: u64,
    /// Set when the Lease turns out older than it was.
    is_rewound: bool,
    pub(crate) handover: SharedHandover,
}

/// How long the holder asks the others to wait. Another release may ask for another time.
pub(crate) fn lease_duration(lease: &Value) -> Duration {
    lease["spec"]["leaseDurationSeconds"].as_u64().map_or(LEASE_DURATION, Duration::from_secs)
}

impl Resource {
    pub(crate) fn leases() -> Self {
        Self::built_in::<Lease>()
    }
}

impl Election {
    /// For the installation, or for the reconciler of one Tracker beside it.
    pub(crate) fn new(
        client: &Client,
        namespace: &str,
        tracker: Option<&str>,
    ) -> (Self, watch::Receiver<Role>) {
        let (role, receiver) = watch::channel(Role::Undecided);
        // A restarted container has the same host name and process id, and must not pass for the old one.
        let host = std::env::var("HOSTNAME").unwrap_or_default();
        let started = jiff::Timestamp::now().as_nanosecond();
        let identity = format!("{host}_{}_{started:x}", std::process::id());
        let (client, namespace) = (client.clone(), namespace.to_owned());
        (
            Self {
                client,
                namespace,
                name: tracker.map_or_else(|| LEASE.to_owned(), |name| format!("{LEASE}-{name}")),
                labels: tracker.map(|name| (RECONCILER_LABEL, name)).into_iter().collect(),
                identity,
                role,
                lease: Value::Null,
                newest_version: 0,
                is_rewound: false,
                handover: SharedHandover::default(),
            },
            receiver,
        )
    }

    /// Runs until `leaving`, and then hands the Lease over.
    pub(crate) async fn run(mut self, leaving: CancellationToken) {
        let watched = Single::watch(&self.client, &Resource::leases(), &self.namespace, &self.name);
        let terms = async {
            loop {
                let since = self.acquire(&watched).await;
                self.role.send_replace(Role::Leading { since });
                tracing::info!("leading");
                self.is_rewound = false;
                self.hold(since).await;
                self.role.send_replace(Role::Following);
                if !self.is_rewound {
                    tracing::warn!("cannot renew the Lease; no longer writing");
                }
            }
        };
        leaving.run_until_cancelled(terms).await;
        // A renewal that was cut short may have gone through.
        if self.role.send_replace(Role::Following).leads()
            && self.read().await.is_ok()
            && self.is_own()
        {
            let _ = self.write(json!({"holderIdentity": null, "renewTime": now()})).await;
        }
    }

    /// Returns when the successful request was sent.
    async fn acquire(&mut self, watched: &Single) -> Instant {
        let (mut unchanged_since, mut reported) = (Instant::now(), None);
        let mut must_read = true;
        loop {
            let sent = Instant::now();
            match timeout(RENEW_DEADLINE, self.try_acquire(must_read, &mut unchanged_since)).await {
                Ok(Ok(true)) => return sent,
                Ok(Ok(false)) => reported = None,
                Ok(Err(cause)) if !cause.is_transient() && reported.as_ref() != Some(&cause) => {
                    tracing::error!(
                        cause = cause.to_string(),
                        "cannot take the Lease; this replica will not write"
                    );
                    reported = Some(cause);
                }
                _ => {}
            }
            self.role.send_if_modified(|role| {
                std::mem::replace(role, Role::Following) != Role::Following
            });
            let is_vacant = self.holder().is_empty();
            let expiry =
                if is_vacant { sent } else { unchanged_since + lease_duration(&self.lease) };
            must_read = tokio::select! {
                () = sleep_until(expiry.max(sent + RENEW_INTERVAL / 2)) => true,
                () = watched.changed() => watched.get().is_none_or(|lease| {
                    if self.replace(lease) {
                        unchanged_since = Instant::now();
                    }
                    false
                }),
            };
        }
    }

    async fn try_acquire(
        &mut self,
        must_read: bool,
        unchanged_since: &mut Instant,
    ) -> Result<bool, Error> {
        if must_read && self.read().await? {
            *unchanged_since = Instant::now();
        }
        if !(self.holder().is_empty()
            || self.is_own()
            || unchanged_since.elapsed() >= lease_duration(&self.lease))
        {
            return Ok(false);
        }
        if !self.is_own() {
            let vacancy = self.last_renewal().map(|start| Vacancy { start, end: start });
            let owed = object::text(&self.lease["metadata"]["annotations"][OWED_ANNOTATION]);
            *self.handover.lock() = Handover::read(vacancy, owed);
        }
        let transitions =
            self.lease["spec"]["leaseTransitions"].as_i64().map_or(0, |count| count + 1);
        self.write(json!({
            "holderIdentity": self.identity,
            "leaseDurationSeconds": LEASE_DURATION.as_secs(),
            "acquireTime": now(),
            "renewTime": now(),
            "leaseTransitions": transitions,
        }))
        .await?;
        if let Some(vacancy) = self.handover.lock().vacancy.as_mut().filter(|it| it.end == it.start)
        {
            vacancy.end = self.last_renewal().unwrap_or(vacancy.start);
        }
        Ok(true)
    }

    fn last_renewal(&self) -> Option<Moment> {
        let time = object::text(&self.lease["spec"]["renewTime"]).parse().ok()?;
        Some(Moment::exact(time, object::version(&self.lease)?))
    }

    /// Returns when the Lease is lost, or may soon be, or what the term has written is.
    async fn hold(&mut self, mut renewed: Instant) {
        loop {
            let renewal = async {
                sleep_until(renewed + RENEW_INTERVAL).await;
                loop {
                    let sent = Instant::now();
                    match self.write(json!({"renewTime": now()})).await {
                        Ok(()) => return Some(sent),
                        Err(error)
                            if error.is_outdated()
                                && self.read().await.is_ok()
                                && !self.is_own() =>
                        {
                            return None;
                        }
                        Err(_) => sleep(RENEW_INTERVAL / 4).await,
                    }
                }
            };
            match timeout_at(renewed + RENEW_DEADLINE, renewal).await {
                Ok(Some(sent)) if !self.is_rewound => renewed = sent,
                _ => return,
            }
        }
    }

    fn holder(&self) -> &str {
        object::text(&self.lease["spec"]["holderIdentity"])
    }

    fn is_own(&self) -> bool {
        self.holder() == self.identity
    }

    /// Returns whether it has changed.
    fn replace(&mut self, lease: Value) -> bool {
        self.newest_version = self.newest_version.max(object::version(&lease).unwrap_or_default());
        let before = std::mem::replace(&mut self.lease, lease);
        object::resource_version(&before) != object::resource_version(&self.lease)
    }

    /// Takes the API server's own answer, which is never older than an earlier one unless etcd has
    /// been restored from a snapshot. Watches cannot tell that: they wait for the lost versions.
    fn replace_with_current(&mut self, lease: Value) -> bool {
        if object::version(&lease).is_some_and(|version| version < self.newest_version) {
            tracing::warn!(
                "the cluster's resource version has gone back; listing everything again"
            );
            (self.newest_version, self.is_rewound) = (0, true);
            self.client.restart_watches();
        }
        self.replace(lease)
    }

    async fn read(&mut self) -> Result<bool, Error> {
        let lease = self.client.get(&Resource::leases(), &self.namespace, &self.name).await?;
        Ok(self.replace_with_current(lease.unwrap_or_default()))
    }

    /// Fails with a conflict if the Lease has changed since it was last seen.
    async fn write(&mut self, spec: Value) -> Result<(), Error> {
        let (leases, version) = (Resource::leases(), &self.lease["metadata"]["resourceVersion"]);
        let mut metadata =
            json!({"name": self.name, "labels": self.labels, "resourceVersion": version});
        if !self.lease.is_null() {
            metadata["annotations"][OWED_ANNOTATION] = json!(self.handover.lock().text());
        }
        let lease = leases.object(json!({"metadata": metadata, "spec": spec}));
        let written = if self.lease.is_null() {
            self.client.create(&leases, &self.namespace, &lease).await?
        } else {
            self.client.merge(&leases, &self.namespace, &self.name, &lease).await?
        };
        self.replace_with_current(written);
        Ok(())
    }
}

fn now() -> String {
    format!("{:.6}", jiff::Timestamp::now())
}

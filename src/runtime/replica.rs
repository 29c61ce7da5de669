//! One replica in a cluster: its connection, its part in the election, and its supervisor.

use std::sync::Arc;

use tokio::sync::watch;
use tokio_util::task::AbortOnDropHandle;

use super::{
    Frontend, LONGEST_RETRY,
    gauges::Gauges,
    shared_certificate::{Published, SharedCertificate},
    supervisor::Supervisor,
};
use crate::{
    admission::Definitions,
    audit::{BackgroundAudit, Schedule},
    cluster::{
        Backoff, Client, Election, Endpoint, Error, Exemptions, Installation, Inventory,
        Registration, Role, SharedHandover,
    },
    reconcile::{Embedded, Metrics, Pacing},
    webhook::tls::Rotation,
};

pub(super) struct Replica {
    pub(super) client: Client,
    pub(super) namespace: String,
    pub(super) endpoint: Option<Endpoint>,
    pub(super) exemptions: Exemptions,
    /// The name of the Secret with Lanyard's own CA.
    pub(super) shared_certificate: Option<(String, Rotation)>,
    pub(super) pacing: Pacing,
    pub(super) embedded: Embedded,
    pub(super) audit: Option<Schedule>,
}

/// What outlasts a supervisor.
pub(super) struct ReplicaContext {
    pub(super) replica: Replica,
    pub(super) frontend: Frontend,
    pub(super) role: watch::Receiver<Role>,
    pub(super) handover: SharedHandover,
    pub(super) published: watch::Sender<Published>,
    pub(super) metrics: Metrics,
    pub(super) gauges: Gauges,
    pub(super) audit: Option<BackgroundAudit>,
}

impl Replica {
    pub(super) async fn run(
        mut self,
        frontend: Frontend,
        from_files: watch::Receiver<Definitions>,
    ) -> Result<(), Error> {
        frontend.admin.set_not_ready("waiting for the API server");
        let _reading = frontend.gate.clone().map(|gate| {
            AbortOnDropHandle::new(tokio::spawn(Registration::read_for(gate, self.client.clone())))
        });
        let mut opened = self.open(Error::is_transient).await?;
        let (election, role) = Election::new(&self.client, &self.namespace, None);
        let handover = election.handover.clone();
        frontend.farewells.spawn(election.run(frontend.leaving.clone()));
        let (metrics, gauges) = {
            let mut registry = frontend.admin.registry.lock();
            (Metrics::register(&mut registry), Gauges::register(&mut registry))
        };
        let shared_certificate = self.shared_certificate.take();
        let audit =
            self.audit.take().map(|it| BackgroundAudit::spawn(it, role.clone())).transpose();
        let audit =
            audit.map_err(|cause| Error::Unusable(format!("cannot start the audit: {cause}")))?;
        let context = ReplicaContext {
            replica: self,
            frontend,
            role,
            handover,
            published: watch::Sender::default(),
            metrics,
            gauges,
            audit,
        };
        let certificate = async {
            if let Some((name, rotation)) = shared_certificate {
                let (Replica { client, namespace, .. }, tls) =
                    (&context.replica, &context.frontend.tls);
                let (role, published) = (context.role.clone(), context.published.subscribe());
                SharedCertificate { client, namespace, name, rotation, tls, role, published }
                    .keep()
                    .await;
            }
            Ok(())
        };
        let supervising = async {
            loop {
                let (installation, inventory) = opened;
                if let Some(gate) = &context.frontend.gate {
                    gate.use_key(&installation.key).await;
                }
                tokio::select! {
                    () = Supervisor::new(&context, installation.clone(), inventory).run(from_files.clone()) => return Ok(()),
                    () = installation.keep_key() => tracing::warn!("the key has been replaced; starting over with the new one"),
                }
                opened = context.replica.open(|_| true).await?;
            }
        };
        tokio::try_join!(certificate, supervising).map(drop)
    }

    /// Two would take the webhooks from each other, and fight over the labels.
    async fn refuse_second_installation(&self) -> Result<(), Error> {
        let (own, may_write) = (&self.namespace, self.endpoint.is_some());
        match Registration::other_namespace(&self.client, own, may_write).await {
            Ok(Some(other)) => Err(Error::Unusable(format!(
                "Lanyard is already installed in the namespace {other}, and a cluster can have only one \
                 installation: give --namespace {other} to be a replica of it, or uninstall it first"
            ))),
            Err(cause) if !cause.is_forbidden() => Err(cause),
            _ => Ok(()),
        }
    }

    /// At start it waits out an API server that is away, but not one that says no.
    async fn open(
        &self,
        is_worth_waiting: fn(&Error) -> bool,
    ) -> Result<(Arc<Installation>, Inventory), Error> {
        let (mut reported, mut backoff) = (None, Backoff::up_to(LONGEST_RETRY));
        loop {
            let opened = async {
                self.refuse_second_installation().await?;
                let installation = Installation::open(self.client.clone(), &self.namespace).await?;
                let inventory = Inventory::load(&installation.client, &self.namespace).await?;
                tracing::info!(user = installation.user, namespace = self.namespace, "connected");
                Ok((Arc::new(installation), inventory))
            };
            match opened.await {
                Err(cause) if is_worth_waiting(&cause) => {
                    if reported.replace(cause.clone()).as_ref() != Some(&cause) {
                        tracing::warn!(cause = cause.to_string(), "waiting for the API server");
                    }
                    backoff.wait().await;
                }
                outcome => return outcome,
            }
        }
    }
}

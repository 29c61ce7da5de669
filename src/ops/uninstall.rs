//! Removing Lanyard from a cluster: the registration, then its metadata and reports, then its own objects.

use std::{collections::BTreeSet, time::Duration};

use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use serde_json::Value;
use tokio::time::{Instant, sleep};

use crate::{
    admission::Definitions,
    api::{ObjectKey, crd, object},
    cluster::{
        Client, Error, Filter, Inventory, KEY_SECRET, LEASE, PART_OF_LABEL, RECORD, RENEW_INTERVAL,
        Registration, Resource, lease_duration, openreports,
    },
    definitions,
    tracking::{Side, Traces, WatchSpec},
};

/// Long enough for pods that have just been told to stop.
const PATIENCE: Duration = Duration::from_secs(20);
const TRIES: usize = 5;

pub(crate) enum Removal {
    Deleted(ObjectKey),
    Cleaned {
        key: ObjectKey,
        had_finalizer: bool,
    },
    /// What it was about, and the cause.
    Failed(String, Error),
}

pub(crate) struct Uninstall<'a> {
    pub(crate) client: Client,
    pub(crate) namespace: &'a str,
    pub(crate) is_dry_run: bool,
    pub(crate) with_crds: bool,
    pub(crate) report: &'a mut dyn FnMut(Removal),
}

impl Uninstall<'_> {
    /// Returns whether all went well. It can be run again.
    pub(crate) async fn run(mut self) -> Result<bool, Error> {
        self.check_namespace().await?;
        if !self.is_dry_run {
            self.await_silence().await?;
        }
        for resource in Registration::resources() {
            self.delete(&resource, "", Registration::NAME).await?;
        }
        let mut is_clean = true;
        for (resource, filter) in self.marked_kinds().await? {
            match self.clean_kind(&resource, &filter).await {
                Ok(all) => is_clean &= all,
                Err(cause) => {
                    (self.report)(Removal::Failed(resource.kind.to_string(), cause));
                    is_clean = false;
                }
            }
        }
        for resource in openreports::installed(&self.client).await? {
            if let Err(cause) = self.delete_reports(&resource).await {
                (self.report)(Removal::Failed(resource.kind.to_string(), cause));
                is_clean = false;
            }
        }
        // The record must stay while it leads to managed metadata.
        if is_clean {
            self.delete_own_objects().await?;
        }
        Ok(is_clean)
    }

    /// With the wrong one, a running installation would look like one that has stopped.
    async fn check_namespace(&self) -> Result<(), Error> {
        let own = self.namespace;
        match Registration::other_namespace(&self.client, own, false).await? {
            Some(other) => Err(Error::Unusable(format!(
                "Lanyard is installed in {other}, not in {own}: give -n {other}"
            ))),
            None => Ok(()),
        }
    }

    /// A running leader would put everything back.
    async fn await_silence(&self) -> Result<(), Error> {
        let (start, mut seen) = (Instant::now(), (Value::Null, Instant::now()));
        loop {
            let lease = self
                .client
                .get(&Resource::leases(), self.namespace, LEASE)
                .await?
                .unwrap_or_default();
            let is_vacant = lease["spec"]["holderIdentity"].is_null();
            if lease != seen.0 {
                seen = (lease, Instant::now());
            }
            // Another replica takes a vacant Lease at once, and one that is held when it expires.
            if seen.1.elapsed()
                > if is_vacant {
                    RENEW_INTERVAL / 2
                } else {
                    lease_duration(&seen.0) + RENEW_INTERVAL
                }
            {
                return Ok(());
            }
            if seen.1 > start + PATIENCE {
                let holds = format!("it holds the Lease {}/{LEASE}", self.namespace);
                return Err(Error::Unusable(format!(
                    "Lanyard is still running: {holds}. Stop it first, as `helm uninstall` does"
                )));
            }
            sleep(RENEW_INTERVAL / 8).await;
        }
    }

    async fn marked_kinds(&self) -> Result<Vec<(Resource, Filter)>, Error> {
        let mut parents = Vec::new();
        if self.client.get(&Resource::config_maps(), self.namespace, RECORD).await?.is_some() {
            let inventory = Inventory::load(&self.client, self.namespace).await?;
            let recorded = inventory.iter().filter(|(_, side, _)| *side == Side::Parent);
            // The last entries may not have been written.
            let stored = definitions::read_once(&self.client, &Definitions::default())
                .await?
                .definitions
                .trackers;
            for kind in recorded
                .map(|(_, _, kind)| kind)
                .chain(stored.iter().map(|tracker| &tracker.parent))
            {
                parents.extend(self.client.discover_in_any_version(kind).await?);
            }
        } else {
            // Its namespace may have been deleted first.
            tracing::warn!(
                "there is no ConfigMap {}/{RECORD}, so every kind is searched",
                self.namespace
            );
            for version in self.client.api_versions().await? {
                match self.client.listable(&version).await {
                    Ok(found) => parents.extend(
                        found
                            .into_iter()
                            .filter(|found| !found.kind.is_secret() && found.plural != "events"),
                    ),
                    Err(cause) => tracing::warn!("skipping {version}: {cause}"),
                }
            }
        }
        let related = [Resource::secrets(), Resource::config_maps()].map(|resource| {
            let filter = Filter::of(&WatchSpec::tracked(&resource.kind));
            (resource, filter)
        });
        let mut kinds: Vec<_> = parents
            .into_iter()
            .map(|resource| (resource, Filter::default()))
            .chain(related)
            .collect();
        let mut seen = BTreeSet::new();
        kinds.retain(|(resource, _)| {
            seen.insert((resource.kind.group().to_owned(), resource.plural.clone()))
        });
        Ok(kinds)
    }

    /// Returns whether no object failed.
    async fn clean_kind(&mut self, resource: &Resource, filter: &Filter) -> Result<bool, Error> {
        // Names only: a list that is slow to go through would expire.
        let mut marked = Vec::new();
        let each = |object: Result<Value, _>| {
            marked.extend(object.ok().and_then(|object| {
                let had_finalizer = !Traces::of(&object)?.patch["metadata"]["finalizers"].is_null();
                Some((ObjectKey::of(&object), had_finalizer))
            }));
        };
        self.client.list(resource, filter, each).await?;
        let mut is_clean = true;
        for (key, had_finalizer) in marked {
            let cleaned = if self.is_dry_run { Ok(()) } else { self.clean(resource, &key).await };
            is_clean &= cleaned.is_ok();
            (self.report)(match cleaned {
                Ok(()) => Removal::Cleaned { key, had_finalizer },
                Err(cause) => Removal::Failed(key.to_string(), cause),
            });
        }
        Ok(is_clean)
    }

    async fn clean(&self, resource: &Resource, key: &ObjectKey) -> Result<(), Error> {
        let (client, ObjectKey { namespace, name, .. }) = (&self.client, key);
        let attempt = async || {
            let mut stored = client.get(resource, namespace, name).await?.unwrap_or_default();
            let Some(Traces { status, mut patch }) = Traces::of(&stored) else {
                return Ok(());
            };
            if let Some(status) = status {
                stored =
                    client.replace_status(resource, &stored, &status).await?.compact()?.header();
            }
            patch["metadata"]["resourceVersion"] = object::resource_version(&stored).into();
            client.send_merge(resource, namespace, name, &patch).await.map(drop)
        };
        for _ in 1..TRIES {
            match attempt().await {
                Err(error) if Error::is_outdated(&error) => {}
                outcome => return outcome,
            }
        }
        attempt().await
    }

    async fn delete_reports(&mut self, resource: &Resource) -> Result<(), Error> {
        let filter = Filter { metadata_only: true, ..openreports::own() };
        let mut pages = self.client.pages(resource, &filter);
        while let Some(page) = pages.next().await? {
            for report in page.flatten().map(|report| report.header()) {
                if !self.is_dry_run {
                    self.client.delete(resource, &report).await?;
                }
                (self.report)(Removal::Deleted(ObjectKey::of(&report)));
            }
        }
        Ok(())
    }

    async fn delete_own_objects(&mut self) -> Result<(), Error> {
        let (namespace, secrets) = (self.namespace, Resource::secrets());
        let labels = Some(format!("{PART_OF_LABEL}=lanyard"));
        let filter = Filter { namespace: namespace.to_owned(), labels, ..Filter::default() };
        let mut names = vec![KEY_SECRET.to_owned()];
        let each = |secret: Result<Value, _>| {
            names.extend(secret.map(|secret| object::name(&secret).to_owned()));
        };
        self.client.list(&secrets, &filter, each).await?;
        for name in names {
            self.delete(&secrets, namespace, &name).await?;
        }
        self.delete(&Resource::leases(), namespace, LEASE).await?;
        self.delete(&Resource::config_maps(), namespace, RECORD).await?;
        if self.with_crds {
            for crd in crd::all() {
                self.delete(
                    &Resource::built_in::<CustomResourceDefinition>(),
                    "",
                    object::name(&crd),
                )
                .await?;
            }
        }
        Ok(())
    }

    async fn delete(
        &mut self,
        resource: &Resource,
        namespace: &str,
        name: &str,
    ) -> Result<(), Error> {
        if let Some(object) = self.client.get(resource, namespace, name).await? {
            if !self.is_dry_run {
                self.client.delete(resource, &object).await?;
            }
            (self.report)(Removal::Deleted(ObjectKey::of(&object)));
        }
        Ok(())
    }
}

//! A call's writes to its parent.

use serde_json::{Value, json};

use crate::{
    api::object,
    cluster::Error,
    compact::Compact,
    labels,
    reconcile::{
        cache::{Cache, ParentKind},
        reconciler::SyncError,
    },
    tracking::{Digest, Parent, Tracker},
};

const TRIES: usize = 4;

enum Write {
    Merge(Value),
    Status(Value),
}

pub(super) struct Writer<'a> {
    cache: &'a Cache,
    kind: &'a ParentKind,
    /// As it was read for the call.
    parent: &'a Parent,
    tracker: &'a Tracker,
    whole: Compact,
    /// The parts of that which a call may write.
    latest: Value,
    /// Whether somebody else has changed the parent since.
    is_overtaken: bool,
}

impl<'a> Writer<'a> {
    pub(super) fn new(
        cache: &'a Cache,
        kind: &'a ParentKind,
        parent: &'a Parent,
        tracker: &'a Tracker,
        object: Compact,
    ) -> Self {
        Self {
            cache,
            kind,
            parent,
            tracker,
            latest: writable(&object),
            whole: object,
            is_overtaken: false,
        }
    }

    pub(super) fn shown(&self) -> Compact {
        self.whole.clone()
    }

    /// That of the parent with these writes, unless it has also changed in a way that the call missed.
    pub(super) fn essence(&self) -> Option<Digest> {
        if self.is_overtaken {
            self.parent.essence
        } else {
            self.kind.trackers.parent(&self.whole).essence
        }
    }

    pub(super) async fn add_finalizer(&mut self) -> Result<(), SyncError> {
        let own = labels::finalizer(&self.tracker.name);
        self.write(|latest| {
            let mut all: Vec<_> = object::finalizers(latest).collect();
            if !all.contains(&own.as_str()) && !object::is_terminating(latest) {
                all.push(&own);
            }
            Write::Merge(json!({"metadata": {"finalizers": all}}))
        })
        .await?;
        // It may have begun to terminate, and then nothing would clean up after the call.
        if self.is_overtaken { Err(SyncError::Outdated) } else { Ok(()) }
    }

    /// Lanyard's own conditions stay as they are stored.
    pub(super) async fn set_status(&mut self, status: Option<Value>) -> Result<(), SyncError> {
        let Some(mut status) = status else {
            return Ok(());
        };
        object::drop_nulls(&mut status);
        let names: Vec<_> = self
            .kind
            .trackers
            .current
            .iter()
            .filter_map(|tracker| tracker.status_condition())
            .collect();
        let is_own = |condition: &&Value| names.contains(&object::text(&condition["type"]));
        self.write(|latest| {
            let stored = object::items(&latest["status"]["conditions"]);
            let given = object::items(&status["conditions"]).iter().filter(|given| !is_own(given));
            let mut status = status.clone();
            if stored.iter().chain(object::items(&status["conditions"])).any(|one| is_own(&one)) {
                status["conditions"] = given.chain(stored.iter().filter(is_own)).cloned().collect();
            }
            Write::Status(status)
        })
        .await
    }

    /// Adds the generation that the call was about, unless that write would itself raise it.
    pub(super) fn observe_generation(&self, status: &mut Option<Value>) {
        if self.kind.resource.has_status {
            let status = status.get_or_insert_with(|| self.latest["status"].clone());
            json_patch::merge(status, &json!({"observedGeneration": self.parent.generation}));
        }
    }

    /// Writes the labels and annotations, and takes the finalizer off if it `releases` the parent.
    pub(super) async fn finish(&mut self, patch: &Value, releases: bool) -> Result<(), SyncError> {
        let own = labels::finalizer(&self.tracker.name);
        self.write(|latest| {
            let mut patch = patch.clone();
            if releases {
                patch["metadata"]["finalizers"] =
                    object::finalizers(latest).filter(|name| *name != own).collect();
            }
            Write::Merge(patch)
        })
        .await
    }

    /// A busy parent would never get its status if each conflict took a new call.
    async fn write(&mut self, plan: impl Fn(&Value) -> Write) -> Result<(), SyncError> {
        let key = &self.parent.key;
        for _ in 0..TRIES {
            match self.send(plan(&self.latest)).await {
                Err(error) if error.code() == Some(409) => {}
                other => return other.map_err(SyncError::of("write to", key)),
            }
            let expected = self.essence();
            self.replace(self.cache.read_parent(key).await?.1);
            self.is_overtaken |= self.essence() != expected;
            if object::uid(&self.latest) != self.parent.uid {
                break;
            }
        }
        Err(SyncError::Outdated)
    }

    async fn send(&mut self, write: Write) -> Result<(), Error> {
        let (client, resource, key) =
            (&self.cache.installation.client, &self.kind.resource, &self.parent.key);
        let reply = match write {
            Write::Status(status) if status == self.latest["status"] => return Ok(()),
            Write::Status(status) => client.replace_status(resource, &self.latest, &status).await?,
            Write::Merge(patch) if is_in_place(&patch, &self.latest) => return Ok(()),
            Write::Merge(mut patch) => {
                patch["metadata"]["resourceVersion"] =
                    object::resource_version(&self.latest).into();
                client.send_merge(resource, &key.namespace, &key.name, &patch).await?
            }
        };
        self.replace(reply.compact()?);
        Ok(())
    }

    fn replace(&mut self, object: Compact) {
        self.latest = writable(&object);
        self.whole = object;
    }
}

fn writable(object: &Compact) -> Value {
    object.view().part(&["metadata", "status"])
}

fn is_in_place(patch: &Value, stored: &Value) -> bool {
    match patch {
        Value::Object(fields) => fields.iter().all(|(key, value)| is_in_place(value, &stored[key])),
        _ => patch == stored || *patch == json!([]) && stored.is_null(),
    }
}

//! Reading attachments for a call, and taking back those that a restore has cut loose.

use std::collections::BTreeSet;

use futures::{StreamExt, TryStreamExt, stream};
use serde_json::{Value, json};

use super::{Invocation, is_of};
use crate::{
    api::{ObjectKey, TypeRef, object},
    reconcile::{cache::Versions, hooks::view::CONCURRENT_READS, reconciler::SyncError},
    tracking::{Parent, owner::Creator},
};

impl Invocation<'_> {
    /// Those that are the parent's, and the versions of all that were read.
    pub(in crate::reconcile::hooks) async fn read_attachments(
        &self,
        parent: &Parent,
        owner: &Value,
    ) -> Result<(Vec<Value>, Versions), SyncError> {
        let mut found = self.read_stored_attachments().await?;
        for object in &mut found {
            self.adopt_if_restored(object, parent, owner).await?;
        }
        let versions =
            Versions(found.iter().map(|it| (ObjectKey::of(it), self.state_of(it))).collect());
        found.retain(|object| is_of(object, parent, self.tracker));
        for object in &mut found {
            keep_own_values(object, &self.manager());
            object::drop_last_applied(object);
            object::drop_metadata(object, &["managedFields"]);
        }
        Ok((found, versions))
    }

    pub(super) async fn read_stored_attachments(&self) -> Result<Vec<Value>, SyncError> {
        let known = self.cache.attachments().of(self.key, self.tracker);
        let mut reads = Vec::new();
        for declared in self.tracker.attachments() {
            let keys = known.0.keys().filter(|key| key.is_of(&declared.type_ref()));
            reads.extend(keys.map(|key| self.read_attachment(declared.type_ref(), key)));
        }
        let found: Vec<_> = stream::iter(reads).buffered(CONCURRENT_READS).try_collect().await?;
        Ok(found.into_iter().flatten().collect())
    }

    async fn read_attachment(
        &self,
        kind: TypeRef,
        key: &ObjectKey,
    ) -> Result<Option<Value>, SyncError> {
        let found = self
            .cache
            .installation
            .read_object(&kind, key)
            .await
            .map_err(SyncError::of("read", key))?;
        if found.is_none() {
            self.cache.attachments().remove(key);
        }
        Ok(found)
    }

    /// Takes back an attachment whose marks name this parent, and that nothing controls. A restore from
    /// a backup leaves it so, and gives the parent another uid.
    async fn adopt_if_restored(
        &self,
        object: &mut Value,
        parent: &Parent,
        owner: &Value,
    ) -> Result<(), SyncError> {
        let is_marked = Creator::of(object).is_some_and(|it| it.names(parent, &self.tracker.name));
        if !is_marked || parent.is_terminating || object::is_controlled(object) {
            return Ok(());
        }
        let (installation, key) = (&self.cache.installation, ObjectKey::of(object));
        let resource = installation.resource(&TypeRef::of(object)).await;
        let resource =
            resource.map_err(SyncError::of("adopt", &key))?.ok_or(SyncError::Outdated)?;
        let kept = ["namespace", "name", "resourceVersion", "ownerReferences"];
        let metadata: Value =
            kept.map(|field| (field, object["metadata"][field].clone())).into_iter().collect();
        let mut patch = json!({"metadata": metadata});
        self.mark(&mut patch, parent, owner, &BTreeSet::new());
        let patched = installation.client.merge(&resource, &key.namespace, &key.name, &patch).await;
        *object = patched.map_err(SyncError::of("adopt", &key))?;
        self.remember(object);
        tracing::info!(
            parent = parent.key.to_string(),
            object = self.scrubber.text(&key),
            "adopted an attachment"
        );
        Ok(())
    }
}

/// Of a Secret, a hook gets back only the values that it gave: not a token that the cluster added.
fn keep_own_values(object: &mut Value, manager: &str) {
    if !TypeRef::of(object).is_secret() {
        return;
    }
    let mut entries = object::items(&object["metadata"]["managedFields"]).iter();
    let own = entries
        .find(|entry| entry["manager"] == manager)
        .map(|entry| entry["fieldsV1"]["f:data"].clone());
    // A restore may have lost the record of who set what. A hook that saw no values would make new ones.
    let keeps_all = own.is_none() && object["type"] != "kubernetes.io/service-account-token";
    if let Some(Value::Object(data)) = object.get_mut("data") {
        let is_own =
            |key: &str| own.as_ref().is_some_and(|own| own.get(format!("f:{key}")).is_some());
        data.retain(|key, _| keeps_all || is_own(key));
    }
}

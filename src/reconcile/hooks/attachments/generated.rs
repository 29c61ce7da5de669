//! Keeps stored objects as `generate` wants them, and deletes those of a parent that it has left.

use serde_json::Value;

use super::{Invocation, is_of, write::Wanted};
use crate::{
    api::{ObjectKey, TypeRef, object},
    reconcile::{Request, reconciler::SyncError},
    tracking::{Parent, attachment, owner::Creator},
};

impl Invocation<'_> {
    pub(super) fn may_take_over(&self, stored: &Value, parent: &Parent, request: &Request) -> bool {
        let sources: Vec<_> = request.related.values().flatten().collect();
        self.tracker.generate().is_some()
            && attachment::may_take_over(stored, parent, &sources, &self.manager())
    }

    /// Returns the object as it is now, if that took a write.
    ///
    /// One merge patch does it, since an apply would leave what others have added.
    pub(super) async fn repair(
        &self,
        wanted: &Wanted,
        stored: &Value,
    ) -> Result<Option<Value>, SyncError> {
        let Wanted { key, resource, object, .. } = wanted;
        let mut object = object.clone();
        let owners =
            |object: &Value| object::items(&object["metadata"]["ownerReferences"]).to_vec();
        let (mut all, own) = (owners(stored), owners(&object));
        all.retain(|other| own.contains(other) || own.iter().all(|it| it["uid"] != other["uid"]));
        all.extend(own.into_iter().filter(|it| !owners(stored).contains(it)));
        object["metadata"]["ownerReferences"] = all.into();
        let mut patch = Value::Object(attachment::repair(&object, stored, &self.manager()));
        if patch == serde_json::json!({}) {
            return Ok(None);
        }
        patch["metadata"]["resourceVersion"] = object::resource_version(stored).into();
        let client = &self.cache.installation.client;
        match client.merge_as(resource, key, &patch, &self.manager()).await {
            Ok(now) if object::resource_version(&now) == object::resource_version(stored) => {
                Ok(None)
            }
            Ok(now) => Ok(Some(now)),
            Err(error) if error.code() == Some(422) && is_replaceable(&resource.kind) => {
                self.check_successor(wanted).await?;
                client.delete(resource, stored).await.map_err(SyncError::of("delete", key))?;
                self.create(wanted).await.map(Some)
            }
            Err(error) => Err(SyncError::of("patch", key)(error)),
        }
    }

    /// Deletes the attachments if live reads show that the Tracker no longer selects their parent. Those
    /// of a deleted parent are the garbage collector's.
    pub(in crate::reconcile::hooks) async fn retire(&self) -> Result<(), SyncError> {
        let stored = self.read_stored_attachments().await?;
        let Some(creator) = stored.iter().find_map(Creator::of) else { return Ok(()) };
        let (installation, key) = (&self.cache.installation, &creator.parent);
        let read = installation.read_compact(&self.tracker.parent, key).await;
        let Some(object) = read.map_err(SyncError::of("read", key))? else { return Ok(()) };
        let parent = Parent::of_stored(&object, std::slice::from_ref(self.tracker), &[]);
        if parent.is_terminating
            || self.cache.resolve_live(&parent).await?.iter().any(|it| it.applies)
        {
            return Ok(());
        }
        for object in stored
            .iter()
            .filter(|it| is_of(it, &parent, self.tracker) && !object::is_terminating(it))
        {
            self.delete_one(&ObjectKey::of(object), object, &parent).await?;
        }
        Ok(())
    }
}

/// Whether nothing is lost if it is deleted and made anew, as a claim's volume would be.
fn is_replaceable(kind: &TypeRef) -> bool {
    kind.holds_data() || kind.group() == "rbac.authorization.k8s.io"
}

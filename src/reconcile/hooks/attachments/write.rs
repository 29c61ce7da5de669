//! Applying and deleting attachments.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use base64::{Engine, engine::general_purpose::STANDARD};
use kube::api::PatchParams;
use serde_json::{Value, json};

use super::{Invocation, field_manager, is_of};
use crate::{
    api::{ObjectKey, TypeRef, hook::UpdateStrategy, names, object},
    cluster::Resource,
    reconcile::{Failure, Request, reconciler::SyncError},
    tracking::{ManagedMetadata, Parent},
};

/// What the API server fills in, and a hook may hand back with an object that it was sent.
const SERVER_FIELDS: [&str; 7] = [
    "uid",
    "resourceVersion",
    "generation",
    "creationTimestamp",
    "deletionTimestamp",
    "deletionGracePeriodSeconds",
    "managedFields",
];
/// Older than any object, so that an apply with it can create but never overwrite.
const NO_VERSION: &str = "1";

struct Wanted {
    key: ObjectKey,
    resource: Arc<Resource>,
    strategy: UpdateStrategy,
    object: Value,
}

impl Invocation<'_> {
    /// Returns whether anything changed. After a failed write it goes on with the others.
    pub(in crate::reconcile::hooks) async fn apply_attachments(
        &self,
        parent: &Parent,
        request: &Request,
        answer: &[Value],
        is_released: bool,
    ) -> Result<bool, SyncError> {
        let owner = request.parent.outline();
        let (mut wanted, mut keys) = (Vec::new(), BTreeSet::new());
        for (index, object) in answer.iter().enumerate() {
            let invalid =
                |cause| Failure::because("InvalidAnswer", format!("owned object {index}: {cause}"));
            let one = self.prepare(parent, &owner, object.clone()).await.map_err(invalid)?;
            // A name is logged by the webhook too, which knows nothing of this call.
            if request.tokens.are_in(&one.key.to_string()) {
                return Err(invalid(format!("{} is named after the hook's token", one.key)).into());
            }
            if !keys.insert(one.key.clone()) {
                return Err(invalid(format!("{} is given twice", one.key)).into());
            }
            wanted.push(one);
        }
        let is_deleted_with = |finalizer| {
            parent.is_terminating && object::finalizers(&owner).any(|name| name == finalizer)
        };
        if is_deleted_with("orphan") {
            return Ok(false);
        }
        // The garbage collector would be fought, or is about to take them anyway.
        if is_deleted_with("foregroundDeletion") || parent.is_terminating && is_released {
            wanted.clear();
        }
        let sent = request.attachments.iter().filter(|sent| !object::is_terminating(sent));
        let sent: BTreeMap<_, _> = sent.map(|sent| (ObjectKey::of(sent), sent)).collect();
        let place = |key: &ObjectKey| ObjectKey { name: String::new(), ..key.clone() };
        let (mut results, mut awaiting_successor) = (Vec::new(), BTreeSet::new());
        for one in wanted {
            let key = one.key.clone();
            let result = self.apply_one(one, parent).await;
            // A new one may be meant to replace any of its kind in its namespace.
            if result.is_err() && !sent.contains_key(&key) {
                awaiting_successor.insert(place(&key));
            }
            results.push(result);
        }
        for (key, object) in &sent {
            if !keys.contains(key) && !awaiting_successor.contains(&place(key)) {
                results.push(self.delete_one(key, object, parent).await);
            }
        }
        results.into_iter().try_fold(false, |changed, result| Ok(result? || changed))
    }

    async fn delete_one(
        &self,
        key: &ObjectKey,
        object: &Value,
        parent: &Parent,
    ) -> Result<bool, SyncError> {
        let installation = &self.cache.installation;
        let resource = installation.resource(&TypeRef::of(object)).await;
        let Some(resource) = resource.map_err(SyncError::of("delete", key))? else {
            return Ok(false);
        };
        installation
            .client
            .delete(&resource, object)
            .await
            .map_err(SyncError::of("delete", key))?;
        tracing::info!(
            parent = parent.key.to_string(),
            object = self.scrubber.text(&key),
            "deleted an attachment"
        );
        Ok(true)
    }

    async fn prepare(
        &self,
        parent: &Parent,
        owner: &Value,
        mut object: Value,
    ) -> Result<Wanted, String> {
        let kind = TypeRef::of(&object);
        let declared =
            self.tracker.attachments().iter().find(|declared| declared.type_ref() == kind);
        let declared =
            declared.ok_or_else(|| format!("{kind} is not among the Tracker's `attachments`"))?;
        let resource =
            self.cache.installation.resource(&kind).await.map_err(|cause| cause.to_string())?;
        let resource = resource.ok_or_else(|| format!("{kind} is not installed"))?;
        if !kind.allows_name(object::name(&object)) {
            return Err(format!("metadata.name is not a valid name for a {}", kind.kind));
        }
        let (own, given) = (parent.key.namespace.as_str(), object::namespace(&object));
        let namespace = if given.is_empty() { own } else { given }.to_owned();
        if !own.is_empty() && (!resource.namespaced || namespace != own) {
            return Err(format!("{} is outside the parent's namespace", ObjectKey::of(&object)));
        }
        if resource.namespaced && !names::is_dns_label(&namespace) {
            return Err("metadata.namespace must name a namespace".to_owned());
        }
        object["metadata"]["namespace"] = json!(resource.namespaced.then_some(namespace));
        clean(&mut object);
        self.mark(&mut object, parent, owner);
        Ok(Wanted {
            key: ObjectKey::of(&object),
            resource,
            strategy: declared.update_strategy,
            object,
        })
    }

    async fn apply_one(&self, wanted: Wanted, parent: &Parent) -> Result<bool, SyncError> {
        let Wanted { key, resource, strategy, mut object } = wanted;
        let (client, params) =
            (&self.cache.installation.client, PatchParams::apply(&field_manager(self.tracker)));
        let stored = client
            .get(&resource, &key.namespace, &key.name)
            .await
            .map_err(SyncError::of("read", &key))?;
        object["metadata"]["resourceVersion"] =
            stored.as_ref().map_or(NO_VERSION, object::resource_version).into();
        if let Some(stored) = &stored {
            if !is_of(stored, parent, self.tracker) && parent.is_terminating {
                return Ok(false);
            } else if !is_of(stored, parent, self.tracker) {
                let cause =
                    format!("{key} already exists, and Lanyard did not create it for this parent");
                return Err(Failure::because("Conflict", cause).into());
            }
            if strategy == UpdateStrategy::OnDelete || object::is_terminating(stored) {
                return Ok(false);
            }
            // Only the API server knows its defaults, and which fields an apply would prune.
            match client.apply(&resource, &object, params.clone().dry_run()).await {
                Ok(result) if is_same(&result, stored) => return Ok(false),
                Ok(_) => {}
                Err(error) if strategy == UpdateStrategy::Recreate && error.code() == Some(422) => {
                    self.check_successor(&resource, &object, &key).await?;
                }
                Err(error) => return Err(SyncError::of("apply", &key)(error)),
            }
            if strategy == UpdateStrategy::Recreate {
                // Its deletion causes the call that creates it again.
                return client
                    .delete(&resource, stored)
                    .await
                    .map(|()| true)
                    .map_err(SyncError::of("delete", &key));
            }
        }
        let applied = match client.apply(&resource, &object, params).await {
            // Its namespace is missing, and no event will tell when that changes.
            Err(error) if error.code() == Some(404) => {
                return Err(Failure::because(
                    "RequestFailed",
                    format!("cannot apply {key}: {error}"),
                )
                .into());
            }
            other => other.map_err(SyncError::of("apply", &key))?,
        };
        // The watch may be behind when the next call is made.
        self.cache.attachments().put(&applied);
        tracing::info!(
            parent = parent.key.to_string(),
            object = self.scrubber.text(&key),
            "applied an attachment"
        );
        Ok(true)
    }

    /// An update can be invalid because a field is immutable, or because the object is. Only the
    /// first is a reason to delete. A create is validated before its name is found to be taken.
    async fn check_successor(
        &self,
        resource: &Resource,
        object: &Value,
        key: &ObjectKey,
    ) -> Result<(), SyncError> {
        let mut object = object.clone();
        object::drop_metadata(&mut object, &["resourceVersion"]);
        match self
            .cache
            .installation
            .client
            .try_create(resource, &object, &field_manager(self.tracker))
            .await
        {
            Err(error) if error.code() != Some(409) => Err(SyncError::of("apply", key)(error)),
            _ => Ok(()),
        }
    }
}

fn is_same(one: &Value, other: &Value) -> bool {
    let [one, other] = [one, other].map(|object| {
        let mut object = object.clone();
        object::drop_metadata(&mut object, &SERVER_FIELDS);
        object
    });
    one == other
}

/// Leaves what the hook has a say in. `stringData` becomes `data`, or an apply could not prune it.
fn clean(object: &mut Value) {
    object::drop_nulls(object);
    object::drop_metadata(object, &SERVER_FIELDS);
    for field in ["/metadata/labels", "/metadata/annotations"] {
        if let Some(Value::Object(entries)) = object.pointer_mut(field) {
            entries.retain(|key, _| !ManagedMetadata::is_reserved(key));
        }
    }
    let is_secret = TypeRef::of(object).is_secret();
    let Some(fields) = object.as_object_mut() else { return };
    fields.remove("status");
    let is_text =
        |given: &Value| given.as_object().is_some_and(|map| map.values().all(Value::is_string));
    if is_secret && fields.get("stringData").is_some_and(is_text) {
        let given = fields.remove("stringData").unwrap_or_default();
        let encoded = object::entries(&given).map(|(key, text)| (key, STANDARD.encode(text)));
        json_patch::merge(object, &json!({"data": encoded.collect::<Value>()}));
    }
}

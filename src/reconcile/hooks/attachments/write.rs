//! Applying and deleting attachments.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use kube::api::PatchParams;
use serde_json::Value;

use super::{Invocation, is_of};
use crate::{
    api::{ObjectKey, TypeRef, hook::UpdateStrategy, object},
    cluster::Resource,
    labels,
    reconcile::{Failure, Request, cache::Versions, reconciler::SyncError},
    tracking::{GENERATED_ONCE, Parent, Resolution, attachment},
};

/// Older than any object, so that an apply with it can create but never overwrite.
const NO_VERSION: &str = "1";

pub(super) struct Wanted {
    pub(super) key: ObjectKey,
    pub(super) resource: Arc<Resource>,
    strategy: UpdateStrategy,
    pub(super) object: Value,
}

impl Invocation<'_> {
    /// Returns whether anything changed, and notes in `versions` what it has written. After a failed
    /// write it goes on with the others.
    pub(in crate::reconcile::hooks) async fn apply_attachments(
        &self,
        (parent, resolution): (&Parent, &Resolution),
        request: &Request,
        answer: &[Value],
        is_released: bool,
        versions: &mut Versions,
    ) -> Result<bool, SyncError> {
        let owner = request.parent.outline();
        let mut wanted = self.check_answer(parent, request, answer).await?;
        let keys: BTreeSet<_> = wanted.iter().map(|one| one.key.clone()).collect();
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
        let mut sent: BTreeMap<_, _> = sent.map(|sent| (ObjectKey::of(sent), sent)).collect();
        let place = |key: &ObjectKey| ObjectKey { name: String::new(), ..key.clone() };
        let (mut results, mut awaiting_successor) = (Vec::new(), BTreeSet::new());
        for one in wanted {
            let result = self.apply_one(&one, parent, request, versions).await;
            // A new one may be meant to replace any of its kind in its namespace.
            if result.is_err() && !sent.contains_key(&one.key) {
                awaiting_successor.insert(place(&one.key));
            }
            results.push(result);
        }
        sent.retain(|key, _| !keys.contains(key) && !awaiting_successor.contains(&place(key)));
        if !sent.is_empty() && self.tracker.generate().is_some() {
            self.confirm_selections(resolution).await?;
        }
        for (key, object) in &sent {
            results.push(self.delete_one(key, object, parent).await);
        }
        results.into_iter().try_fold(false, |changed, result| Ok(result? || changed))
    }

    async fn check_answer(
        &self,
        parent: &Parent,
        request: &Request,
        answer: &[Value],
    ) -> Result<Vec<Wanted>, Failure> {
        let owner = request.parent.outline();
        let generate = self.tracker.generate();
        let via =
            generate.map(|_| self.tracker.lineage(&owner, &request.related)).unwrap_or_default();
        let (mut wanted, mut keys) = (Vec::new(), BTreeSet::new());
        for (index, object) in answer.iter().enumerate() {
            let invalid =
                |cause| Failure::because("InvalidAnswer", format!("owned object {index}: {cause}"));
            let mut one = self.prepare(parent, object.clone()).await.map_err(invalid)?;
            // A name is logged by the webhook too, which knows nothing of this call.
            if request.tokens.are_in(&one.key.to_string()) {
                return Err(invalid(format!("{} is named after the hook's token", one.key)));
            } else if !keys.insert(one.key.clone()) {
                return Err(invalid(format!("{} is given twice", one.key)));
            } else if generate.is_none_or(|it| it.synchronizes) {
                self.mark(&mut one.object, parent, &owner, &via);
            } else {
                one.object["metadata"]["annotations"]
                    [labels::handled_annotation(&self.tracker.name)] = GENERATED_ONCE.into();
            }
            wanted.push(one);
        }
        Ok(wanted)
    }

    pub(super) async fn delete_one(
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

    async fn prepare(&self, parent: &Parent, object: Value) -> Result<Wanted, String> {
        let kind = TypeRef::of(&object);
        let declared = self.tracker.generate().map_or(self.tracker.attachments(), |it| &it.kinds);
        let declared = declared.iter().find(|declared| declared.type_ref() == kind);
        let declared =
            declared.ok_or_else(|| format!("{kind} is not among the Tracker's `attachments`"))?;
        let resource =
            self.cache.installation.resource(&kind).await.map_err(|cause| cause.to_string())?;
        let resource = resource.ok_or_else(|| format!("{kind} is not installed"))?;
        let object = attachment::place(object, &parent.key, resource.namespaced)?;
        Ok(Wanted {
            key: ObjectKey::of(&object),
            resource,
            strategy: declared.update_strategy,
            object,
        })
    }

    async fn apply_one(
        &self,
        wanted: &Wanted,
        parent: &Parent,
        request: &Request,
        versions: &mut Versions,
    ) -> Result<bool, SyncError> {
        let Wanted { key, resource, strategy, .. } = wanted;
        let client = &self.cache.installation.client;
        let stored = client.get(resource, &key.namespace, &key.name).await;
        let generate = self.tracker.generate();
        let written = match stored.map_err(SyncError::of("read", key))? {
            None => Some(self.create(wanted).await?),
            Some(_) if generate.is_some_and(|it| !it.synchronizes) => None,
            Some(stored)
                if !is_of(&stored, parent, self.tracker)
                    && !self.may_take_over(&stored, parent, request) =>
            {
                let cause =
                    format!("{key} already exists, and Lanyard did not create it for this parent");
                return if parent.is_terminating {
                    Ok(false)
                } else {
                    Err(Failure::because("Conflict", cause).into())
                };
            }
            Some(stored)
                if *strategy == UpdateStrategy::OnDelete || object::is_terminating(&stored) =>
            {
                None
            }
            Some(stored) if generate.is_some() => self.repair(wanted, &stored).await?,
            Some(stored) if !self.differs(wanted, &stored).await? => None,
            Some(stored) if *strategy == UpdateStrategy::Recreate => {
                // Its deletion causes the call that creates it again.
                let deleted = client.delete(resource, &stored).await;
                return deleted.map(|()| true).map_err(SyncError::of("delete", key));
            }
            Some(stored) => Some(self.apply(wanted, object::resource_version(&stored)).await?),
        };
        let Some(written) = written else { return Ok(false) };
        versions.0.insert(key.clone(), self.remember(&written));
        tracing::info!(
            parent = parent.key.to_string(),
            object = self.scrubber.text(&key),
            "applied an attachment"
        );
        Ok(true)
    }

    /// Only the API server knows its defaults, and which fields an apply would prune.
    async fn differs(&self, wanted: &Wanted, stored: &Value) -> Result<bool, SyncError> {
        let object = wanted.at_version(object::resource_version(stored));
        let params = PatchParams::apply(&self.manager()).dry_run();
        match self.cache.installation.client.apply(&wanted.resource, &object, params).await {
            Ok(result) => Ok(!is_same(&result, stored)),
            Err(error)
                if wanted.strategy == UpdateStrategy::Recreate && error.code() == Some(422) =>
            {
                self.check_successor(wanted).await.map(|()| true)
            }
            Err(error) => Err(SyncError::of("apply", &wanted.key)(error)),
        }
    }

    pub(super) async fn create(&self, wanted: &Wanted) -> Result<Value, SyncError> {
        self.apply(wanted, NO_VERSION).await
    }

    async fn apply(&self, wanted: &Wanted, version: &str) -> Result<Value, SyncError> {
        let Wanted { key, resource, .. } = wanted;
        let params = PatchParams::apply(&self.manager());
        match self
            .cache
            .installation
            .client
            .apply(resource, &wanted.at_version(version), params)
            .await
        {
            // Its namespace is missing, and no event will tell when that changes.
            Err(error) if error.code() == Some(404) => Err(Failure::because(
                Failure::REQUEST_FAILED,
                format!("cannot apply {key}: {error}"),
            )
            .into()),
            other => other.map_err(SyncError::of("apply", key)),
        }
    }

    /// An update can be invalid because a field is immutable, or because the object is. Only the
    /// first is a reason to delete. A create is validated before its name is found to be taken.
    pub(super) async fn check_successor(&self, wanted: &Wanted) -> Result<(), SyncError> {
        let client = &self.cache.installation.client;
        match client.try_create(&wanted.resource, &wanted.object, &self.manager()).await {
            Err(error) if error.code() != Some(409) => {
                Err(SyncError::of("apply", &wanted.key)(error))
            }
            _ => Ok(()),
        }
    }
}

impl Wanted {
    fn at_version(&self, version: &str) -> Value {
        let mut object = self.object.clone();
        object["metadata"]["resourceVersion"] = version.into();
        object
    }
}

fn is_same(one: &Value, other: &Value) -> bool {
    let [one, other] = [one, other].map(|object| {
        let mut object = object.clone();
        object::drop_metadata(&mut object, &attachment::SERVER_FIELDS);
        object
    });
    one == other
}

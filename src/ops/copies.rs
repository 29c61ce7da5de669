//! The links that `generate` makes between objects, by live reads.

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;
use serde_json::{Value, json};

use super::usage::Survey;
use crate::{
    api::{ObjectKey, TypeRef, object},
    cluster::{Error, Filter},
    compact::Compact,
    tracking::{CandidateResult, Parent, Resolution, WatchSpec, attachment, owner::Creator},
};

/// Where a generated object comes from.
#[derive(Clone, Serialize)]
pub(crate) struct Origin {
    pub(crate) tracker: String,
    pub(crate) parent: ObjectKey,
    /// Those that the user may read.
    pub(crate) sources: BTreeSet<ObjectKey>,
}

/// One of the objects that `generate` wants now.
pub(super) struct Copy {
    pub(super) key: ObjectKey,
    pub(super) stored: Option<Value>,
    pub(super) is_current: bool,
}

/// The objects that have been read with their values, for one look at a rotation.
pub(super) type Values = BTreeMap<ObjectKey, Value>;

impl Survey {
    /// `None` unless a Tracker's `generate` keeps the attachment.
    pub(super) async fn origin(
        &mut self,
        Creator { parent, tracker, .. }: Creator,
    ) -> Option<Origin> {
        let known =
            self.trackers.iter().find(|it| *it.name == tracker && it.generate().is_some())?.clone();
        let mut sources = BTreeSet::new();
        if let Ok(Some(stored)) = self.installation.read_compact(&known.parent, &parent).await {
            for resolution in self.resolve(&Parent::of_stored(&stored, &[known], &[])).await {
                sources.extend(
                    resolution.candidates().filter_map(|it| Some(it.chosen()?.key.clone())),
                );
            }
        }
        Some(Origin { tracker, parent, sources })
    }

    /// What these parents' Trackers have generated for them, as far as the user may list it.
    pub(super) async fn copies_for(
        &self,
        parents: &[(ObjectKey, Resolution)],
    ) -> Result<BTreeSet<ObjectKey>, Error> {
        let generating = parents.iter().filter(|(_, it)| it.tracker.generate().is_some());
        let owners: BTreeSet<_> =
            generating.clone().map(|(key, it)| (key, &*it.tracker.name)).collect();
        let kinds: BTreeSet<_> = generating
            .flat_map(|(_, it)| it.tracker.attachments())
            .map(|it| it.type_ref())
            .collect();
        let mut copies = BTreeSet::new();
        for kind in kinds {
            let Some(resource) = self.installation.resource(&kind).await? else { continue };
            let each = |copy: Result<Value, _>| {
                let is_wanted = |it: &Value| {
                    Creator::of(it).is_some_and(|it| owners.contains(&(&it.parent, &*it.tracker)))
                };
                copies.extend(copy.ok().filter(is_wanted).map(|it| ObjectKey::of(&it)));
            };
            match self
                .installation
                .client
                .list(&resource, &Filter::of(&WatchSpec::owned(&kind)), each)
                .await
            {
                Err(error) if !error.is_forbidden() => return Err(error),
                _ => {}
            }
        }
        Ok(copies)
    }

    /// Evaluates `generate` as the loop does, and compares. The inner error says why it has no answer.
    pub(super) async fn copies(
        &self,
        object: &Compact,
        resolution: &Resolution,
        values: &mut Values,
    ) -> Result<Result<Vec<Copy>, String>, Error> {
        if let Some(problem) = resolution.blind_spots().next().or(resolution.generate_lacks()) {
            return Ok(Err(problem.message()));
        }
        let mut related = BTreeMap::<_, Vec<_>>::new();
        for (reference, resolved) in resolution.each() {
            let list = related.entry(reference.spec.name.clone()).or_default();
            for chosen in resolved.candidates.iter().filter_map(CandidateResult::chosen) {
                if reference.is_read_whole() && !values.contains_key(&chosen.key) {
                    let mut read = self
                        .installation
                        .read_object(&reference.kind, &chosen.key)
                        .await?
                        .unwrap_or_default();
                    object::drop_last_applied(&mut read);
                    values.insert(chosen.key.clone(), read);
                }
                let mut shown = values
                    .get(&chosen.key)
                    .filter(|_| reference.is_read_whole())
                    .cloned()
                    .unwrap_or_else(|| chosen.view());
                json_patch::merge(&mut shown, &json!(reference.kind));
                list.push(shown);
            }
        }
        let wanted = match resolution.tracker.generated(object, &related) {
            Ok(wanted) => wanted,
            Err(no_answer) => return Ok(Err(no_answer.message)),
        };
        let mut copies = Vec::new();
        for wanted in wanted {
            let kind = TypeRef::of(&wanted);
            let Some(resource) = self.installation.resource(&kind).await? else { continue };
            // The cause may quote a name, which the expression may have made of a value.
            let Ok(mut wanted) =
                attachment::place(wanted, &ObjectKey::of(&object.outline()), resource.namespaced)
            else {
                return Ok(Err(
                    "it returns an object with a name or namespace that is not allowed".to_owned(),
                ));
            };
            let key = ObjectKey::of(&wanted);
            let stored = self.installation.read_object(&kind, &key).await?;
            object::drop_metadata(&mut wanted, &["labels", "annotations"]);
            let is_current = stored.as_ref().is_some_and(|stored| {
                let has_more = |field| {
                    object::entries(&stored[field]).count()
                        > object::entries(&wanted[field]).count()
                };
                attachment::first_difference(&wanted, stored).is_none()
                    && !["data", "binaryData"]
                        .into_iter()
                        .any(|field| wanted.get(field).is_some() && has_more(field))
            });
            copies.push(Copy { key, stored, is_current });
        }
        Ok(Ok(copies))
    }
}

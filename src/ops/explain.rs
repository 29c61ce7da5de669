//! What a parent refers to, and who refers to an object, by live reads.

use std::sync::Arc;

use serde_json::Value;

use crate::{
    admission::Definitions,
    api::{ObjectKey, TypeRef},
    cluster::{Client, Error, Filter, Installation, Reads, Resource},
    definitions,
    tracking::{Parent, Resolution, Tracker},
};

pub(crate) struct Explainer {
    installation: Installation,
    trackers: Vec<Arc<Tracker>>,
    reads: Reads,
}

/// One of the Trackers of an object's kind. Without a resolution, it does not select the object.
pub(crate) type AsParent = (Arc<Tracker>, Option<Resolution>);

impl Explainer {
    pub(crate) async fn new(client: Client, from_files: &Definitions) -> Result<Self, Error> {
        let trackers = definitions::read_once(&client, from_files).await?.definitions.trackers;
        Ok(Self { installation: Installation::visitor(client)?, trackers, reads: Reads::default() })
    }

    /// The kinds that the Trackers know, as parents or as related.
    pub(crate) fn kinds(&self) -> Vec<&TypeRef> {
        let parents = self.trackers.iter().map(|tracker| &tracker.parent);
        let related = self
            .trackers
            .iter()
            .flat_map(|tracker| &tracker.references)
            .map(|reference| &reference.kind);
        let mut kinds: Vec<&TypeRef> = Vec::new();
        for kind in parents.chain(related) {
            if !kinds.iter().any(|known| known.is_same_kind(kind)) {
                kinds.push(kind);
            }
        }
        kinds
    }

    /// Those of the known kinds that `word` names, as kubectl would take it.
    pub(crate) async fn find_kinds(&self, word: &str) -> Result<Vec<Arc<Resource>>, Error> {
        let word = word.to_lowercase();
        let (name, group) =
            word.split_once('.').map_or((word.as_str(), None), |(name, group)| (name, Some(group)));
        let mut found = Vec::new();
        for kind in
            self.kinds().into_iter().filter(|kind| group.is_none_or(|group| group == kind.group()))
        {
            let resource = self.installation.client.discover(kind).await?.map(Arc::new);
            found.extend(resource.filter(|resource| {
                name == resource.plural
                    || name == kind.kind.to_lowercase()
                    || resource.short_names.iter().any(|short| short == name)
            }));
        }
        Ok(found)
    }

    pub(crate) async fn read(
        &self,
        kind: &TypeRef,
        key: &ObjectKey,
    ) -> Result<Option<Value>, Error> {
        self.installation.read_object(kind, key).await
    }

    pub(crate) async fn as_parent(&mut self, object: &Value) -> Vec<AsParent> {
        let trackers = self.trackers_of(&TypeRef::of(object));
        let parent = Parent::read(ObjectKey::of(object), object, &trackers, &[]);
        let mut resolutions =
            self.installation.with_live_reads(&mut self.reads, |live| parent.resolve(live)).await;
        let with_resolution = |tracker: Arc<Tracker>| {
            let resolution = resolutions
                .extract_if(.., |resolution| resolution.tracker.name == tracker.name)
                .next();
            (tracker, resolution.filter(|resolution| resolution.applies))
        };
        trackers.into_iter().map(with_resolution).collect()
    }

    /// Every parent that has the object among its candidates. Labels are not relied on, so the
    /// answer holds while Lanyard is down, and for parents that it does not label.
    pub(crate) async fn users(
        &mut self,
        key: &ObjectKey,
    ) -> Result<Vec<(ObjectKey, Resolution)>, Error> {
        let may_use = |tracker: &&Arc<Tracker>| {
            tracker.references.iter().any(|reference| key.is_of(&reference.kind))
        };
        let mut kinds: Vec<_> =
            self.trackers.iter().filter(may_use).map(|tracker| tracker.parent.clone()).collect();
        kinds.sort();
        kinds.dedup();
        let mut users = Vec::new();
        for kind in kinds {
            let Some(resource) = self.installation.resource(&kind).await? else { continue };
            let (trackers, mut suspects) = (self.trackers_of(&kind), Vec::new());
            let each = |object: Result<Value, _>| {
                let parent = object
                    .ok()
                    .map(|object| Parent::read(ObjectKey::of(&object), &object, &trackers, &[]));
                suspects.extend(parent.filter(|parent| {
                    parent.resolve(&|_| None).iter().any(|blind| may_have(blind, key))
                }));
            };
            self.installation.client.list(&resource, &Filter::default(), each).await?;
            for parent in suspects {
                let resolutions = self
                    .installation
                    .with_live_reads(&mut self.reads, |live| parent.resolve(live))
                    .await;
                let using = resolutions.into_iter().filter(|resolution| {
                    resolution.candidates().any(|candidate| candidate.key == *key)
                });
                users.extend(using.map(|resolution| (parent.key.clone(), resolution)));
            }
        }
        Ok(users)
    }

    fn trackers_of(&self, kind: &TypeRef) -> Vec<Arc<Tracker>> {
        self.trackers.iter().filter(|tracker| tracker.parent == *kind).cloned().collect()
    }
}

/// Whether a parent that was resolved without any read might turn out to have `key` as a candidate.
fn may_have(blind: &Resolution, key: &ObjectKey) -> bool {
    !blind.is_enumerated
        || blind.candidates().any(|candidate| candidate.key == *key)
        || blind.each().any(|(reference, resolved)| {
            key.is_of(&reference.kind) && resolved.selected_in.is_some()
        })
}

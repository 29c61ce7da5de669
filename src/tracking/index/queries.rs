//! Reading the index.

use std::{
    collections::{BTreeSet, HashSet},
    sync::Arc,
};

use serde_json::Value;

use super::{
    Index, ProblemSummary, Side, WatchStatus,
    links::{Interest, Target},
    tally::Tally,
};
use crate::{
    api::{Fact, ObjectKey, TypeRef},
    labels,
    tracking::{
        Customized, DesiredMetadata, ManagedMetadata, Moment, ObjectId, Parent, Query, QueryResult,
        Related, Tracker, WatchSpec,
        owner::{self, Creator},
    },
};

impl Index {
    /// The index as a source of facts.
    pub(crate) fn get(&self, query: &Query) -> Option<Fact<QueryResult>> {
        self.store.get(query)
    }

    pub(crate) fn parent(&self, id: ObjectId) -> Option<&Arc<Parent>> {
        self.parents.get(&id).map(|entry| &entry.parent)
    }

    /// A time that goes on with each change to a parent.
    pub(crate) fn clock(&self) -> u64 {
        self.clock
    }

    /// The time from which the parent has had the references, revisions and stamps that it has now.
    pub(crate) fn asked_at(&self, id: ObjectId) -> Option<u64> {
        self.parents.get(&id).map(|entry| entry.asked_at)
    }

    pub(crate) fn parents_of_kind(&self, kind: &TypeRef) -> impl Iterator<Item = &Parent> {
        self.parents.values().map(|entry| &*entry.parent).filter(|parent| parent.key.is_of(kind))
    }

    /// The latest that a watch or a read has shown of a Secret or ConfigMap.
    pub(crate) fn related(&self, id: ObjectId) -> Option<Arc<Related>> {
        if self.named(id).is_some() {
            let Some(Fact::Found(read)) = &self.store.probes.get(&id)?.result else { return None };
            return Some(read.clone());
        }
        let selected =
            || self.store.watch_specs.values().find_map(|members| members.objects.get(&id));
        self.store.tracked.get(&id).or_else(selected).cloned()
    }

    /// Adds to an object that has just been read what the index knows of its past.
    pub(in crate::tracking) fn with_past(&self, read: Arc<Related>) -> Arc<Related> {
        let known = self.store.any_version(read.id);
        read.succeeding(known)
    }

    pub(in crate::tracking) fn namespace_written(&self, name: &str) -> Option<Moment> {
        Some(self.store.any_version(ObjectId::new("", "Namespace", "", name))?.written)
    }

    /// Whether every parent of the Tracker has been listed, and linked to all that it may hold.
    pub(crate) fn knows_all_parents(&self, tracker: &Arc<Tracker>) -> bool {
        self.listed.contains(tracker)
            && !self.unlinked.contains_key(&tracker.name)
            && self.tally(&tracker.name).is_none_or(|tally| tally.may_hold_unknown == 0)
    }

    /// Whether some parent of the Tracker may want an object that it is not linked to yet.
    pub(crate) fn has_unknown_candidates(&self, tracker: &str) -> bool {
        self.unlinked.contains_key(tracker)
            || self.tally(tracker).is_some_and(|tally| tally.unenumerated > 0)
    }

    /// The key of a Secret or ConfigMap that some parent names and the watch lacks.
    /// `None` until the labelled ones have
    /// been listed, or each of those would cost a read.
    pub(crate) fn named(&self, id: ObjectId) -> Option<&ObjectKey> {
        let key = &self.store.probes.get(&id)?.key;
        let labelled =
            self.store.watch_specs.get(&WatchSpec::tracked(&TypeRef::new("v1", &key.kind)))?;
        (labelled.state != WatchStatus::Unread).then_some(key)
    }

    /// Whether some parent names the object, and the watch lacks it.
    pub(crate) fn is_looked_for(&self, id: ObjectId) -> bool {
        self.store.probes.contains_key(&id)
    }

    /// The Secrets or ConfigMaps that parents name, and that the last read did not find.
    pub(crate) fn missing(&self, kind: &TypeRef) -> impl Iterator<Item = ObjectId> {
        let probes = self.store.probes.iter();
        probes.filter(|(_, probe)| probe.is_missing() && probe.key.is_of(kind)).map(|(id, _)| *id)
    }

    pub(crate) fn tally(&self, tracker: &str) -> Option<&Tally> {
        self.tallies.0.get(tracker)
    }

    /// The parent's gravest problem under each Tracker that has one.
    pub(crate) fn problems(
        &self,
        id: ObjectId,
    ) -> impl Iterator<Item = (&Arc<str>, &ObjectKey, &ProblemSummary)> {
        self.parents.get(&id).into_iter().flat_map(|entry| {
            let states = entry.states.iter();
            states
                .filter_map(|one| Some((&one.tracker, &entry.parent.key, one.problem.as_deref()?)))
        })
    }

    pub(crate) fn customized(&self, parent: ObjectId, tracker: &str) -> Option<&Arc<Customized>> {
        self.parents.get(&parent)?.customized.iter().find(|known| *known.base.name == *tracker)
    }

    /// The watches that parents select from. Some are known only from a `customize` hook's answer.
    pub(crate) fn selector_watches(&self) -> impl ExactSizeIterator<Item = &WatchSpec> {
        self.dependents.watch_specs()
    }

    /// How many there would be with these rules.
    pub(crate) fn selector_watches_with(&self, customized: &Customized) -> usize {
        let references = customized.parent.trackers().flat_map(|tracker| &tracker.references);
        let more = references.filter_map(|reference| reference.selection().map(AsRef::as_ref));
        self.selector_watches().chain(more).collect::<HashSet<_>>().len()
    }

    /// The parents that name the object.
    pub(crate) fn naming(&self, id: ObjectId) -> impl Iterator<Item = &Arc<Parent>> {
        self.dependents.parents(&Target::Object(id)).filter_map(|id| self.parent(id))
    }

    pub(crate) fn held(&self) -> impl Iterator<Item = &Arc<str>> {
        self.held.iter()
    }

    pub(crate) fn is_held(&self, tracker: &str) -> bool {
        self.held.contains(tracker)
    }

    /// Whether any object of `kind` still has metadata of `tracker`.
    pub(crate) fn has_metadata_of(&self, tracker: &str, side: Side, kind: &TypeRef) -> bool {
        let has = |managed: &ManagedMetadata| managed.trackers().any(|name| name == tracker);
        match side {
            Side::Parent => self
                .parents_of_kind(kind)
                .any(|parent| has(&parent.managed.unpack()) || parent.has_finalizer(tracker)),
            Side::Related => self.store.tracked.values().any(|related| {
                related.key.is_of(kind) && has(&ManagedMetadata::of(&related.view()))
            }),
        }
    }

    /// `object` need have only its metadata.
    pub(crate) fn desired(&self, key: &ObjectKey, object: &Value) -> DesiredMetadata {
        let mut desired = DesiredMetadata::default();
        let mut interests: Vec<_> =
            self.interests(key, object).into_iter().map(|(interest, _)| interest).collect();
        // Where two Trackers add the same label, the result must not depend on who came first.
        interests.sort_by_key(|interest| {
            (&interest.tracker.name, interest.reference().map(|reference| &reference.spec.name))
        });
        for interest in interests {
            desired.trackers.insert(interest.tracker.name.clone());
            desired.is_guarded |= interest.guards;
            desired.restarts |= interest.restarts(object);
            desired.add_labels.extend(
                interest
                    .reference()
                    .into_iter()
                    .flat_map(|reference| reference.spec.add_labels.clone()),
            );
        }
        if !desired.trackers.is_empty() && Creator::of(object).is_none() {
            desired.owner =
                self.claimants(ObjectId::of(key), owner::stored_id(object)).into_iter().next();
        }
        desired
    }

    /// The parents that name or select the object, each once.
    pub(crate) fn parents_of(&self, key: &ObjectKey, object: &Value) -> Vec<Arc<Parent>> {
        let ids: BTreeSet<_> =
            self.interests(key, object).into_iter().flat_map(|(_, parents)| parents).collect();
        ids.into_iter().filter_map(|id| self.parent(*id).cloned()).collect()
    }

    /// The workloads that a change of the object may restart, if there are any, and whether each of
    /// their Trackers has linked all of its own.
    pub(crate) fn restarted_by(&self, related: &Related) -> Option<(Vec<Arc<Parent>>, bool)> {
        let view = related.view();
        let mut interests = self.interests(&related.key, &view);
        interests.retain(|(interest, _)| interest.restarts(&view));
        let ids: BTreeSet<_> = interests.iter().flat_map(|(_, parents)| parents).collect();
        let workloads: Vec<_> =
            ids.into_iter().filter_map(|id| self.parent(*id).cloned()).collect();
        let is_known =
            |tracker: &str| !self.is_held(tracker) && !self.unlinked.contains_key(tracker);
        (!workloads.is_empty())
            .then(|| (workloads, ManagedMetadata::of(&view).trackers().all(is_known)))
    }

    /// The parents whose claim on an Output comes before that of `parent`, oldest first.
    pub(crate) fn rivals(&self, output: ObjectId, parent: &Parent) -> Vec<Arc<Parent>> {
        let stored =
            self.store.tracked.get(&output).map(|related| related.view()).unwrap_or_default();
        let claimants = self
            .claimants(output, owner::stored_id(&stored))
            .into_iter()
            .map(|(claimant, _)| claimant);
        claimants
            .take_while(|claimant| {
                claimant.id != parent.id
                    && (parent.created.is_empty() || claimant.created <= parent.created)
            })
            .collect()
    }

    /// What a parent that is a ConfigMap has as a related object, which its own plan must leave.
    pub(crate) fn metadata_as_related(&self, parent: &Parent) -> ManagedMetadata {
        let stored = parent.key.is_of(&TypeRef::config_map()).then(|| parent.managed.unpack());
        let Some(stored) =
            stored.filter(|stored| stored.labels.contains_key(labels::TRACKED_LABEL))
        else {
            return ManagedMetadata::default();
        };
        let view = self.store.tracked.get(&parent.id).map(|related| related.view());
        let desired = self.desired(&parent.key, &view.unwrap_or_default());
        let mut managed = stored.by_role().as_related;
        managed.merge(stored.tracker_labels(desired.trackers.iter().map(AsRef::as_ref)));
        managed
    }

    fn interests(&self, key: &ObjectKey, object: &Value) -> Vec<&(Interest, Vec<ObjectId>)> {
        // An object that an added label pushes out of a selector keeps that label, or it would come back.
        let watch_specs = self.store.watch_specs.keys().filter(|watch_spec| {
            watch_spec.reaches(key)
                && (watch_spec.selector.matches(object)
                    || watch_spec.selector.matches(&ManagedMetadata::without_own_labels(object)))
        });
        let selections = watch_specs.flat_map(|watch_spec| {
            [key.namespace.clone(), String::new()]
                .map(|namespace| Target::Selection(Arc::new(watch_spec.clone()), namespace))
        });
        selections
            .chain(self.store.patterns.matching(key).into_iter().map(Target::Names))
            .chain([Target::Object(ObjectId::of(key))])
            .flat_map(|target| self.dependents.of(&target))
            .collect()
    }

    /// Oldest first. Creation times have only seconds, so among equals the `stored` owner stays.
    fn claimants(&self, output: ObjectId, stored: &str) -> Vec<(Arc<Parent>, Arc<str>)> {
        let interests = self.dependents.of(&Target::Object(output)).iter();
        let claims = interests.filter(|(interest, _)| {
            interest.reference().is_some_and(|reference| !reference.is_input())
        });
        let mut claimants: Vec<_> = claims
            .flat_map(|(interest, parents)| {
                parents
                    .iter()
                    .filter_map(|id| Some((self.parents.get(id)?, &interest.tracker.name)))
            })
            .collect();
        let stored = u128::from_str_radix(stored, 16).map(u128::to_be_bytes).unwrap_or_default();
        claimants.sort_by_key(|(entry, tracker)| {
            (&entry.parent.created, entry.parent.id.0.as_ref() != stored, entry.arrival, *tracker)
        });
        claimants
            .into_iter()
            .map(|(entry, tracker)| (entry.parent.clone(), tracker.clone()))
            .collect()
    }
}

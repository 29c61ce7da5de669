//! Who refers to what, kept current by watch events so that none of them needs a list.
//!
//! Changes to the index pile up their consequences in [`Changes`], for the loop to take.

mod links;
mod patterns;
mod queries;
mod store;
mod tally;

use std::{
    collections::{BTreeMap, BTreeSet, HashMap, HashSet},
    sync::Arc,
};

use self::{
    links::{Dependents, Link, Target},
    store::Store,
    tally::{ParentState, Tallies},
};
pub(crate) use self::{store::WatchStatus, tally::ProblemSummary};
use super::{
    Customized, InForceSince, ManagedMetadata, ObjectId, Parent, Related, Resolution, Tracker,
    WatchSpec,
};
use crate::api::{Fact, ObjectKey};

/// An object that the loop should look at.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) enum Work {
    Parent(ObjectId),
    /// A Secret or ConfigMap.
    Related(ObjectId),
}

/// In which capacity an object has managed metadata.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Side {
    Parent,
    Related,
}

#[derive(Default)]
pub(crate) struct Changes {
    pub(crate) work: Vec<Work>,
    /// The namespaces in which a new pattern needs the names of a kind.
    pub(crate) sweeps: Vec<ObjectId>,
    pub(crate) tallies_changed: bool,
    /// Whether a watch got its first parent, or lost its last.
    pub(crate) watches_changed: bool,
}

#[derive(Default)]
pub(crate) struct Index {
    /// Boxed, since up to half of a table's places are empty.
    parents: HashMap<ObjectId, Box<Entry>>,
    dependents: Dependents,
    store: Store,
    tallies: Tallies,
    /// The Trackers whose parents are not all known, so that their labels must stay where they are.
    held: BTreeSet<Arc<str>>,
    /// The Trackers whose parents have all been put in, as those Trackers read now.
    listed: Vec<Arc<Tracker>>,
    /// For each Tracker, how many parents have changed since they were last linked.
    unlinked: HashMap<Arc<str>, usize>,
    /// For each Tracker. Only the leader knows it.
    pub(crate) in_force_since: BTreeMap<Arc<str>, InForceSince>,
    /// Counts the changes to parents.
    clock: u64,
    changes: Changes,
}

struct Entry {
    parent: Arc<Parent>,
    /// Its place in the order in which parents were first seen.
    arrival: u64,
    /// When it last changed; `None` once it has been linked since.
    changed_at: Option<u64>,
    /// When its references, revisions or stamps last changed.
    asked_at: u64,
    links: Box<[Link]>,
    states: Box<[ParentState]>,
    customized: Vec<Arc<Customized>>,
}

/// A parent as it was taken out to be resolved.
pub(super) struct Snapshot {
    pub(super) parent: Arc<Parent>,
    pub(super) customized: Vec<Arc<Customized>>,
    clock: u64,
}

impl Index {
    /// For when every Secret and ConfigMap that exists is put in as tracked.
    pub(crate) fn exhaustive() -> Self {
        Self { store: Store { is_exhaustive: true, ..Store::default() }, ..Self::default() }
    }

    /// They come sorted, so that the same events always lead to the same requests.
    pub(crate) fn take_changes(&mut self) -> Changes {
        self.changes.work.sort_unstable();
        self.changes.sweeps.sort_unstable();
        std::mem::take(&mut self.changes)
    }

    pub(crate) fn queue_everything(&mut self) {
        let selected =
            self.store.watch_specs.iter().filter(|(watch_spec, _)| watch_spec.kind.holds_data());
        let selected = selected.flat_map(|(_, members)| members.objects.keys());
        let related = self.store.tracked.keys().chain(self.store.probes.keys()).chain(selected);
        let parents = self.parents.keys().copied().map(Work::Parent);
        self.changes.work.extend(parents.chain(related.copied().map(Work::Related)));
    }

    pub(crate) fn put_parent(&mut self, parent: Parent) {
        let id = parent.id;
        // One that was deleted and made again between two lists is another owner.
        if self.parent(id).is_some_and(|old| old.uid != parent.uid) {
            self.remove_parent(id);
        }
        let parent = Arc::new(parent);
        let is_alike = self.parent(id).is_some_and(|old| old.has_same_refs_and_revisions(&parent));
        self.set_linked(id, true);
        self.clock += 1;
        let entry = self.parents.entry(id).or_insert_with(|| {
            Box::new(Entry {
                parent: parent.clone(),
                arrival: self.clock,
                changed_at: None,
                asked_at: self.clock,
                links: Box::default(),
                states: Box::default(),
                customized: Vec::new(),
            })
        });
        entry.parent = parent;
        if !is_alike {
            entry.asked_at = self.clock;
        }
        self.set_linked(id, false);
    }

    pub(crate) fn remove_parent(&mut self, id: ObjectId) {
        self.set_linked(id, true);
        if let Some(entry) = self.parents.remove(&id) {
            self.relink(id, &entry.links, &[]);
            self.restate(&entry.states, &[]);
            self.changes.work.push(Work::Parent(id));
        }
    }

    pub(crate) fn customize(&mut self, id: ObjectId, customized: Arc<Customized>) {
        if let Some(entry) = self.parents.get_mut(&id) {
            entry.customized.retain(|known| known.base.name != customized.base.name);
            entry.customized.push(customized);
            self.set_linked(id, false);
        }
    }

    pub(super) fn snapshot(&self, id: ObjectId) -> Option<Snapshot> {
        let Entry { parent, customized, .. } = &**self.parents.get(&id)?;
        Some(Snapshot { parent: parent.clone(), customized: customized.clone(), clock: self.clock })
    }

    /// Stores what a parent resolved to, unless it has changed since its snapshot.
    pub(super) fn link(
        &mut self,
        snapshot: &Snapshot,
        resolutions: &[Resolution],
        custom: &[Resolution],
    ) {
        let (parent, id) = (&snapshot.parent, snapshot.parent.id);
        let Some(entry) = self.parents.get_mut(&id) else { return };
        if entry.changed_at > Some(snapshot.clock) {
            return;
        }
        entry.customized.retain(|known| known.applies_under(resolutions));
        let all = || resolutions.iter().chain(custom);
        let links: Vec<_> =
            all().flat_map(|resolution| links::links_of(parent, resolution)).collect();
        if *entry.links != *links {
            let old_links = std::mem::replace(&mut entry.links, links.as_slice().into());
            self.relink(id, &old_links, &links);
            // An event that came before these links were there did not queue the parent.
            self.changes.work.push(Work::Parent(id));
        }
        let of_data =
            all().flat_map(Resolution::each).filter(|(reference, _)| reference.kind.holds_data());
        for candidate in of_data.flat_map(|(_, resolved)| resolved.named()) {
            self.store.look_for(candidate.id, &candidate.key);
        }
        let applying = resolutions.iter().filter(|resolution| resolution.applies);
        let states: Vec<_> = applying.map(|resolution| self.state(parent, resolution)).collect();
        if let Some(entry) = self.parents.get_mut(&id) {
            let old_states = std::mem::replace(&mut entry.states, states.as_slice().into());
            self.restate(&old_states, &states);
        }
        self.set_linked(id, true);
    }

    /// Keeps `unlinked` in step, and queues a parent that is no longer linked.
    fn set_linked(&mut self, id: ObjectId, is_linked: bool) {
        let Some(entry) = self.parents.get_mut(&id) else { return };
        let was_linked = entry.changed_at.take().is_none();
        if !is_linked {
            self.clock += 1;
            entry.changed_at = Some(self.clock);
            self.changes.work.push(Work::Parent(id));
        }
        for tracker in entry.parent.trackers() {
            let count = self.unlinked.entry(tracker.name.clone()).or_default();
            *count = *count + usize::from(was_linked) - usize::from(is_linked);
            if *count == 0 {
                self.unlinked.remove(&tracker.name);
            }
        }
    }

    pub(crate) fn set_listed(&mut self, trackers: Vec<Arc<Tracker>>) {
        self.listed = trackers;
    }

    pub(crate) fn put_related(&mut self, watch_spec: &WatchSpec, related: Related) {
        let id = related.id;
        let related = Arc::new(related).succeeding(self.store.any_version(id));
        self.announce(watch_spec, &related.key, id);
        if watch_spec.is_tracked() {
            self.put_name(&related.key);
            self.store.probes.remove(&id);
            self.store.tracked.insert(id, related);
        } else {
            self.store.watch_specs.entry(watch_spec.clone()).or_default().put(related);
        }
    }

    /// It was deleted, or only left the watch's selector. For a named one, a read must tell which.
    pub(crate) fn remove_related(&mut self, watch_spec: &WatchSpec, key: &ObjectKey) {
        let id = ObjectId::of(key);
        self.announce(watch_spec, key, id);
        if watch_spec.is_tracked() {
            self.store.tracked.remove(&id);
            if self
                .dependents
                .of(&Target::Object(id))
                .iter()
                .any(|(interest, _)| interest.reference().is_some())
            {
                self.store.look_for(id, key);
            }
        }
        if let Some(members) = self.store.watch_specs.get_mut(watch_spec) {
            members.remove(key, id);
        }
    }

    /// Has an object that the watch lacks read again, since it may have come.
    pub(crate) fn doubt_absence(&mut self, id: ObjectId) {
        if let Some(probe) = self.store.probes.get_mut(&id) {
            probe.is_doubted = true;
            self.changes.work.push(Work::Related(id));
        }
    }

    /// Whether the last read did not find the object, and nothing has put that in doubt. If not, the
    /// caller must read it.
    pub(crate) fn take_absence(&mut self, id: ObjectId) -> bool {
        let probe = self.store.probes.get_mut(&id);
        probe.is_some_and(|probe| !std::mem::take(&mut probe.is_doubted) && probe.is_missing())
    }

    pub(crate) fn put_probed(&mut self, id: ObjectId, read: Fact<Arc<Related>>) {
        let read = &read.map(|related| related.succeeding(self.store.any_version(id)));
        let Some(probe) = self.store.probes.get_mut(&id) else {
            return;
        };
        let version = |fact: &Fact<Arc<Related>>| {
            fact.clone().map(|related| related.resource_version.clone())
        };
        if probe.result.replace(read.clone()).as_ref().map(version) != Some(version(read)) {
            self.changes
                .work
                .extend(self.dependents.parents(&Target::Object(id)).map(Work::Parent));
        }
    }

    pub(crate) fn drop_watch(&mut self, watch_spec: &WatchSpec) {
        self.store.watch_specs.remove(watch_spec);
        if watch_spec.is_tracked() {
            self.store.tracked.retain(|_, related| !related.key.is_of(&watch_spec.kind));
        }
        // Whatever it selected may have labels to lose, and its members may lag behind those.
        let in_reach =
            self.store.tracked.values().filter(|related| watch_spec.reaches(&related.key));
        self.changes.work.extend(in_reach.map(|related| Work::Related(related.id)));
    }

    pub(crate) fn set_watch_status(&mut self, watch_spec: &WatchSpec, state: &WatchStatus) {
        let known = &mut self.store.watch_specs.entry(watch_spec.clone()).or_default().state;
        if known == state
            || matches!((&*known, state), (WatchStatus::Synced { .. }, WatchStatus::Failed(_)))
        {
            return;
        }
        known.clone_from(state);
        if watch_spec.is_tracked() {
            let waiting =
                self.store.probes.iter().filter(|(_, probe)| probe.key.is_of(&watch_spec.kind));
            return self.changes.work.extend(waiting.map(|(id, _)| Work::Related(*id)));
        }
        let affected = self.parents.values().filter(|entry| {
            let customized = entry.customized.iter().flat_map(|known| known.parent.trackers());
            entry
                .parent
                .trackers()
                .chain(customized)
                .any(|tracker| tracker.watch_specs().contains(watch_spec))
        });
        self.changes.work.extend(affected.map(|entry| Work::Parent(entry.parent.id)));
    }

    pub(crate) fn hold(&mut self, trackers: BTreeSet<Arc<str>>) {
        let before = std::mem::replace(&mut self.held, trackers);
        let released: BTreeSet<&str> = before.difference(&self.held).map(AsRef::as_ref).collect();
        if released.is_empty() {
            return;
        }
        let affected =
            |managed: &ManagedMetadata| managed.trackers().any(|name| released.contains(name));
        let parents = self.parents.values().filter(|entry| {
            affected(&entry.parent.managed.unpack())
                || released.iter().any(|name| entry.parent.has_finalizer(name))
        });
        let related = self
            .store
            .tracked
            .values()
            .filter(|related| affected(&ManagedMetadata::of(&related.view())));
        self.changes.work.extend(parents.map(|entry| Work::Parent(entry.parent.id)));
        self.changes.work.extend(related.map(|related| Work::Related(related.id)));
    }

    /// Queues the object, and the parents that name or select it.
    fn announce(&mut self, watch_spec: &WatchSpec, key: &ObjectKey, id: ObjectId) {
        let watch_spec = Arc::new(watch_spec.clone());
        let targets = [
            Target::Object(id),
            Target::Selection(watch_spec.clone(), key.namespace.clone()),
            Target::Selection(watch_spec.clone(), String::new()),
        ];
        self.changes.work.extend(
            targets.iter().flat_map(|target| self.dependents.parents(target)).map(Work::Parent),
        );
        self.changes.work.extend(watch_spec.kind.holds_data().then_some(Work::Related(id)));
    }

    fn relink(&mut self, parent: ObjectId, old: &[Link], new: &[Link]) {
        if old == new {
            return;
        }
        let (old, new) = (HashSet::<_>::from_iter(old), HashSet::<_>::from_iter(new));
        // Additions come first, so that an object that stays wanted keeps what is known of it.
        for link in new.difference(&old) {
            let watch_specs = self.dependents.watch_specs().len();
            let is_first = self.dependents.add(link, parent);
            self.changes.watches_changed |= self.dependents.watch_specs().len() != watch_specs;
            self.follow_up(link, is_first);
        }
        for link in old.difference(&new) {
            let watch_specs = self.dependents.watch_specs().len();
            let was_last = self.dependents.remove(link, parent);
            self.changes.watches_changed |= self.dependents.watch_specs().len() != watch_specs;
            self.follow_up(link, was_last);
            if let (Target::Object(id), []) = (&link.0, self.dependents.of(&link.0)) {
                self.store.probes.remove(id);
            }
        }
    }

    /// Queues what a new or lost link may change: the metadata of its objects, and who owns an Output.
    fn follow_up(&mut self, (target, interest): &Link, interest_changed: bool) {
        if let (Target::Names(pattern), true) = (target, interest_changed) {
            self.follow_pattern(pattern);
        }
        let Some(reference) = interest.reference() else {
            return;
        };
        let work = &mut self.changes.work;
        if !reference.is_input() {
            work.extend(self.dependents.parents(target).map(Work::Parent));
        }
        match target {
            _ if !reference.kind.holds_data() => {}
            Target::Object(id) => work.push(Work::Related(*id)),
            Target::Names(_) => {}
            Target::Selection(..) if !interest_changed => {}
            Target::Selection(watch_spec, namespace) => {
                let members = self
                    .store
                    .watch_specs
                    .get(&**watch_spec)
                    .map(|members| members.within(namespace))
                    .unwrap_or_default();
                work.extend(members.iter().map(|member| Work::Related(member.id)));
            }
        }
    }

    fn state(&self, parent: &Parent, resolution: &Resolution) -> ParentState {
        let claims = resolution.outputs().filter_map(|(reference, candidate)| {
            let owner = self.rivals(candidate.id, parent).into_iter().next()?;
            Some(super::ReferenceProblem::claimed(
                reference,
                &candidate.key,
                &owner.key,
                &parent.key,
            ))
        });
        let problem =
            ProblemSummary::among(resolution.problems.iter().chain(&claims.collect::<Vec<_>>()));
        let tracker = &resolution.tracker;
        // Until its hook has answered, any label may be one that it asked for before a restart.
        let awaits_rules = tracker.customizes()
            && !parent.is_terminating
            && self.customized(parent.id, &tracker.name).is_none();
        ParentState {
            tracker: tracker.name.clone(),
            is_enumerated: resolution.is_enumerated && !awaits_rules,
            may_hold_unknown: !parent.is_terminating && resolution.may_hold_unknown(),
            problem: problem.map(Box::new),
        }
    }

    fn restate(&mut self, old: &[ParentState], new: &[ParentState]) {
        if old != new {
            self.tallies.replace(old, new);
            self.changes.tallies_changed = true;
        }
    }
}

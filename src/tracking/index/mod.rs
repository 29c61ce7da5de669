//! Who refers to what, kept current by watch events so that none of them needs a list.
//!
//! Changes to the index pile up their consequences in [`Changes`], for the loop to take.

mod links;
mod queries;
mod store;
mod tally;

use std::{
    collections::{BTreeSet, HashMap, HashSet},
    sync::Arc,
};

use self::{
    links::{Dependents, Link, Target},
    store::Store,
    tally::{Standing, Tallies},
};
pub(crate) use self::{store::FeedState, tally::Trouble};
use super::{Customized, Feed, Marks, ObjectId, Parent, Related, Resolution};
use crate::api::{Fact, ObjectKey};

/// An object that the loop should look at.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) enum Work {
    Parent(ObjectId),
    /// A Secret or ConfigMap.
    Related(ObjectId),
}

/// In which capacity an object has marks.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Side {
    Parent,
    Related,
}

#[derive(Default)]
pub(crate) struct Changes {
    pub(crate) work: Vec<Work>,
    /// Troubles that are new, each with its Tracker and parent.
    pub(crate) troubles: Vec<(Arc<str>, ObjectKey, Trouble)>,
    pub(crate) tallies_changed: bool,
    /// Whether a feed got its first parent, or lost its last.
    pub(crate) feeds_changed: bool,
}

#[derive(Default)]
pub(crate) struct Index {
    parents: HashMap<ObjectId, Entry>,
    dependents: Dependents,
    store: Store,
    tallies: Tallies,
    /// The Trackers whose parents are not all known, so that their labels must stay where they are.
    held: BTreeSet<Arc<str>>,
    arrivals: u64,
    changes: Changes,
}

struct Entry {
    parent: Arc<Parent>,
    /// Its place in the order in which parents were first seen.
    arrival: u64,
    links: Box<[Link]>,
    standings: Box<[Standing]>,
    customized: Vec<Arc<Customized>>,
}

impl Index {
    /// For when every Secret and ConfigMap that exists is put in as tracked.
    pub(crate) fn exhaustive() -> Self {
        Self { store: Store { is_exhaustive: true, ..Store::default() }, ..Self::default() }
    }

    pub(crate) fn take_changes(&mut self) -> Changes {
        std::mem::take(&mut self.changes)
    }

    pub(crate) fn queue_everything(&mut self) {
        let selected = self.store.feeds.iter().filter(|(feed, _)| feed.kind.holds_data());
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
        self.arrivals += 1;
        let new = || Entry {
            parent: parent.clone(),
            arrival: self.arrivals,
            links: Box::default(),
            standings: Box::default(),
            customized: Vec::new(),
        };
        self.parents.entry(id).or_insert_with(new).parent = parent.clone();
        self.refresh(id);
        self.changes.work.push(Work::Parent(id));
    }

    pub(crate) fn remove_parent(&mut self, id: ObjectId) {
        if let Some(Entry { parent, links, standings, .. }) = self.parents.remove(&id) {
            self.relink(id, &links, &[]);
            self.restate(&parent.key, &standings, &[]);
            self.changes.work.push(Work::Parent(id));
        }
    }

    pub(crate) fn customize(&mut self, id: ObjectId, customized: Arc<Customized>) {
        if let Some(entry) = self.parents.get_mut(&id) {
            entry.customized.retain(|known| known.base.name != customized.base.name);
            entry.customized.push(customized);
            self.refresh(id);
        }
    }

    /// Resolves the parent from what is known now, and links it accordingly.
    pub(crate) fn refresh(&mut self, id: ObjectId) -> Option<(Arc<Parent>, Vec<Resolution>)> {
        let parent = self.parent(id)?.clone();
        let resolutions = parent.resolve(&|need| self.store.get(need));
        let customized = &mut self.parents.get_mut(&id)?.customized;
        customized.retain(|known| {
            resolutions.iter().any(|base| base.applies && base.tracker == known.base)
        });
        let extra: Vec<_> = customized
            .iter()
            .flat_map(|known| known.parent.resolve(&|need| self.store.get(need)))
            .collect();
        let all = || resolutions.iter().chain(&extra);
        let links: Vec<_> =
            all().flat_map(|resolution| links::links_of(&parent, resolution)).collect();
        let old_links = std::mem::take(&mut self.parents.get_mut(&id)?.links);
        self.relink(id, &old_links, &links);
        for (reference, resolved) in all().flat_map(Resolution::each) {
            for trial in resolved.named().filter(|_| reference.kind.holds_data()) {
                self.store.look_for(trial.id, &trial.key);
            }
        }
        let applying = resolutions.iter().filter(|resolution| resolution.applies);
        let standings: Vec<_> =
            applying.map(|resolution| self.standing(&parent, resolution)).collect();
        let entry = self.parents.get_mut(&id)?;
        entry.links = links.as_slice().into();
        let old_standings = std::mem::replace(&mut entry.standings, standings.as_slice().into());
        self.restate(&parent.key, &old_standings, &standings);
        Some((parent, resolutions))
    }

    pub(crate) fn put_related(&mut self, feed: &Feed, related: Related) {
        let (id, related) = (related.id, Arc::new(related));
        self.announce(feed, &related.key, id);
        if feed.is_tracked() {
            self.store.probes.remove(&id);
            self.store.tracked.insert(id, related);
        } else {
            self.store.feeds.entry(feed.clone()).or_default().put(related);
        }
    }

    /// It was deleted, or only left the feed's selector. For a named one, a read must tell which.
    pub(crate) fn remove_related(&mut self, feed: &Feed, key: &ObjectKey) {
        let id = ObjectId::of(key);
        self.announce(feed, key, id);
        if feed.is_tracked() {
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
        if let Some(members) = self.store.feeds.get_mut(feed) {
            members.remove(key, id);
        }
    }

    pub(crate) fn put_probed(&mut self, id: ObjectId, read: &Fact<Arc<Related>>) {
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

    pub(crate) fn drop_feed(&mut self, feed: &Feed) {
        self.store.feeds.remove(feed);
        if feed.is_tracked() {
            self.store.tracked.retain(|_, related| !related.key.is_of(&feed.kind));
        }
        // Whatever it selected may have marks to lose, and its members may lag behind those.
        let in_reach = self.store.tracked.values().filter(|related| feed.reaches(&related.key));
        self.changes.work.extend(in_reach.map(|related| Work::Related(related.id)));
    }

    pub(crate) fn set_feed(&mut self, feed: &Feed, state: &FeedState) {
        let known = &mut self.store.feeds.entry(feed.clone()).or_default().state;
        if known == state
            || matches!((&*known, state), (FeedState::Synced { .. }, FeedState::Failed(_)))
        {
            return;
        }
        known.clone_from(state);
        if feed.is_tracked() {
            let waiting = self.store.probes.iter().filter(|(_, probe)| probe.key.is_of(&feed.kind));
            return self.changes.work.extend(waiting.map(|(id, _)| Work::Related(*id)));
        }
        let affected = self.parents.values().filter(|entry| {
            let customized = entry.customized.iter().flat_map(|known| known.parent.trackers());
            entry.parent.trackers().chain(customized).any(|tracker| tracker.feeds().contains(feed))
        });
        self.changes.work.extend(affected.map(|entry| Work::Parent(entry.parent.id)));
    }

    pub(crate) fn hold(&mut self, trackers: BTreeSet<Arc<str>>) {
        let before = std::mem::replace(&mut self.held, trackers);
        let released: BTreeSet<&str> = before.difference(&self.held).map(AsRef::as_ref).collect();
        if released.is_empty() {
            return;
        }
        let affected = |marks: &Marks| marks.trackers().any(|name| released.contains(name));
        let parents = self.parents.values().filter(|entry| {
            affected(&entry.parent.marks.unpack())
                || released.iter().any(|name| entry.parent.has_finalizer(name))
        });
        let related =
            self.store.tracked.values().filter(|related| affected(&Marks::of(&related.view())));
        self.changes.work.extend(parents.map(|entry| Work::Parent(entry.parent.id)));
        self.changes.work.extend(related.map(|related| Work::Related(related.id)));
    }

    /// Queues the object, and the parents that name or select it.
    fn announce(&mut self, feed: &Feed, key: &ObjectKey, id: ObjectId) {
        let feed = Arc::new(feed.clone());
        let targets = [
            Target::Object(id),
            Target::Selection(feed.clone(), key.namespace.clone()),
            Target::Selection(feed.clone(), String::new()),
        ];
        self.changes.work.extend(
            targets.iter().flat_map(|target| self.dependents.parents(target)).map(Work::Parent),
        );
        self.changes.work.extend(feed.kind.holds_data().then_some(Work::Related(id)));
    }

    fn relink(&mut self, parent: ObjectId, old: &[Link], new: &[Link]) {
        if old == new {
            return;
        }
        let (old, new) = (HashSet::<_>::from_iter(old), HashSet::<_>::from_iter(new));
        // Additions come first, so that an object that stays wanted keeps what is known of it.
        for link in new.difference(&old) {
            let feeds = self.dependents.feeds().len();
            let is_first = self.dependents.add(link, parent);
            self.changes.feeds_changed |= self.dependents.feeds().len() != feeds;
            self.follow_up(link, is_first);
        }
        for link in old.difference(&new) {
            let feeds = self.dependents.feeds().len();
            let was_last = self.dependents.remove(link, parent);
            self.changes.feeds_changed |= self.dependents.feeds().len() != feeds;
            self.follow_up(link, was_last);
            if let (Target::Object(id), []) = (&link.0, self.dependents.of(&link.0)) {
                self.store.probes.remove(id);
            }
        }
    }

    /// Queues what a new or lost link may change: the marks of its objects, and who owns an Output.
    fn follow_up(&mut self, (target, interest): &Link, interest_changed: bool) {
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
            Target::Selection(feed, namespace) => {
                let members = self
                    .store
                    .feeds
                    .get(&**feed)
                    .filter(|_| interest_changed)
                    .map(|members| members.within(namespace));
                work.extend(members.into_iter().flatten().map(|member| Work::Related(member.id)));
            }
        }
    }

    fn standing(&self, parent: &Parent, resolution: &Resolution) -> Standing {
        let claims = resolution.outputs().filter_map(|(reference, trial)| {
            let owner = self.rivals(trial.id, parent).into_iter().next()?;
            Some(super::Problem::claimed(reference, &trial.key, &owner.key, &parent.key))
        });
        let trouble = Trouble::among(resolution.problems.iter().chain(&claims.collect::<Vec<_>>()));
        let tracker = &resolution.tracker;
        // Until its hook has answered, any label may be one that it asked for before a restart.
        let awaits_rules = tracker.customizes()
            && !parent.is_terminating
            && self.customized(parent.id, &tracker.name).is_none();
        Standing {
            tracker: tracker.name.clone(),
            is_enumerated: resolution.is_enumerated && !awaits_rules,
            trouble,
        }
    }

    fn restate(&mut self, parent: &ObjectKey, old: &[Standing], new: &[Standing]) {
        if old == new {
            return;
        }
        self.tallies.replace(old, new);
        self.changes.tallies_changed = true;
        let is_news = |standing: &&Standing| {
            !old.iter()
                .any(|old| old.tracker == standing.tracker && old.trouble == standing.trouble)
        };
        let troubles = new
            .iter()
            .filter(is_news)
            .filter_map(|new| Some((new.tracker.clone(), parent.clone(), new.trouble.clone()?)));
        self.changes.troubles.extend(troubles);
    }
}

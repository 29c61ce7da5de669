//! Who refers to what, kept current by watch events so that none of them needs a list.

use std::{
    collections::{BTreeSet, HashMap, hash_map::Entry},
    sync::Arc,
};

use super::{Content, Marks, ObjectId, Parent, Related};
use crate::api::{Fact, ObjectKey, TypeRef};

/// An object that the loop should look at.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) enum Work {
    Parent(ObjectId),
    Related(ObjectId),
}

/// Every change to the index returns the work that it causes.
#[derive(Default)]
pub(crate) struct Index {
    parents: HashMap<ObjectId, Arc<Parent>>,
    /// The Secrets that parents ask for, whether or not they exist.
    wanted: HashMap<ObjectId, Wanted>,
    /// The Secrets that carry the tracked label, whether or not they are wanted.
    watched: HashMap<ObjectId, Arc<Related>>,
    /// The Trackers whose parents are not all known, so that their labels must stay where they are.
    held: BTreeSet<Arc<str>>,
}

struct Wanted {
    key: ObjectKey,
    /// The parents that ask for it, under each Tracker. No set is empty.
    parents: Vec<(Arc<str>, BTreeSet<ObjectId>)>,
    /// The last live read. It counts only while the watch doesn't have the Secret, because nothing
    /// orders the two.
    probed: Option<Fact<Arc<Content>>>,
}

impl Index {
    pub(crate) fn parent(&self, id: ObjectId) -> Option<&Arc<Parent>> {
        self.parents.get(&id)
    }

    pub(crate) fn parents_of_kind(&self, kind: &TypeRef) -> impl Iterator<Item = &Parent> {
        let parents = self.parents.values().map(AsRef::as_ref);
        parents.filter(|parent: &&Parent| {
            parent.key.kind == kind.kind && parent.key.group == kind.group()
        })
    }

    pub(crate) fn watched(&self, id: ObjectId) -> Option<&Arc<Related>> {
        self.watched.get(&id)
    }

    pub(crate) fn wanted(&self, id: ObjectId) -> Option<&ObjectKey> {
        self.wanted.get(&id).map(|wanted| &wanted.key)
    }

    pub(crate) fn trackers_wanting(&self, id: ObjectId) -> Vec<Arc<str>> {
        let parents = self.wanted.get(&id).into_iter().flat_map(|wanted| &wanted.parents);
        parents.map(|(tracker, _)| tracker.clone()).collect()
    }

    /// `None` until the Secret has been seen or looked for.
    pub(crate) fn content(&self, id: ObjectId) -> Option<Fact<Arc<Content>>> {
        match self.watched.get(&id) {
            Some(secret) => Some(Fact::Found(secret.content.clone())),
            None => self.wanted.get(&id)?.probed.clone(),
        }
    }

    pub(crate) fn is_held(&self, tracker: &str) -> bool {
        self.held.contains(tracker)
    }

    /// Whether any object of `kind` still has the label of `tracker`.
    pub(crate) fn has_marks_of(&self, tracker: &str, kind: &TypeRef) -> bool {
        self.parents_of_kind(kind).any(|parent| parent.marks.trackers().any(|name| name == tracker))
    }

    pub(crate) fn put_parent(&mut self, parent: Parent) -> Vec<Work> {
        let (id, parent) = (parent.id, Arc::new(parent));
        let old = self.parents.insert(id, parent.clone());
        let mut work = self.relink(id, old.as_deref(), Some(&parent));
        work.push(Work::Parent(id));
        work
    }

    pub(crate) fn remove_parent(&mut self, id: ObjectId) -> Vec<Work> {
        let old = self.parents.remove(&id);
        self.relink(id, old.as_deref(), None)
    }

    pub(crate) fn put_watched(&mut self, secret: Related) -> Vec<Work> {
        let id = secret.id;
        let changed = self.content(id) != Some(Fact::Found(secret.content.clone()));
        self.watched.insert(id, Arc::new(secret));
        let mut work = if changed { self.parents_wanting(id) } else { Vec::new() };
        work.push(Work::Related(id));
        work
    }

    /// The Secret was deleted, or only lost its label. Its parents wait for a read to tell which.
    pub(crate) fn remove_watched(&mut self, id: ObjectId) -> Vec<Work> {
        self.watched.remove(&id);
        if let Some(wanted) = self.wanted.get_mut(&id) {
            wanted.probed = None;
        }
        vec![Work::Related(id)]
    }

    pub(crate) fn put_probed(&mut self, id: ObjectId, read: Fact<Arc<Content>>) -> Vec<Work> {
        let before = self.content(id);
        if let Some(wanted) = self.wanted.get_mut(&id) {
            wanted.probed = Some(read);
        }
        if self.content(id) == before { Vec::new() } else { self.parents_wanting(id) }
    }

    pub(crate) fn hold(&mut self, trackers: BTreeSet<Arc<str>>) -> Vec<Work> {
        let before = std::mem::replace(&mut self.held, trackers);
        let released: BTreeSet<&str> = before.difference(&self.held).map(AsRef::as_ref).collect();
        if released.is_empty() {
            return Vec::new();
        }
        let affected = |marks: &Marks| marks.trackers().any(|name| released.contains(name));
        let parents = self.parents.values().filter(|parent| affected(&parent.marks));
        let secrets = self.watched.values().filter(|secret| affected(&secret.marks));
        parents
            .map(|parent| Work::Parent(parent.id))
            .chain(secrets.map(|secret| Work::Related(secret.id)))
            .collect()
    }

    fn parents_wanting(&self, id: ObjectId) -> Vec<Work> {
        let by_tracker = self.wanted.get(&id).into_iter().flat_map(|wanted| &wanted.parents);
        by_tracker.flat_map(|(_, parents)| parents).copied().map(Work::Parent).collect()
    }

    fn relink(
        &mut self,
        parent: ObjectId,
        old: Option<&Parent>,
        new: Option<&Parent>,
    ) -> Vec<Work> {
        let (old, new) = (links(old), links(new));
        // Additions come first, so that a Secret that stays wanted keeps what is known of it.
        for (tracker, secret, key) in new.difference(&old) {
            self.link(parent, tracker, *secret, key);
        }
        for (tracker, secret, _) in old.difference(&new) {
            self.unlink(parent, tracker, *secret);
        }
        old.symmetric_difference(&new).map(|(_, secret, _)| Work::Related(*secret)).collect()
    }

    fn link(&mut self, parent: ObjectId, tracker: &Arc<str>, secret: ObjectId, key: &ObjectKey) {
        let new = || Wanted { key: key.clone(), parents: Vec::with_capacity(1), probed: None };
        let by_tracker = &mut self.wanted.entry(secret).or_insert_with(new).parents;
        match by_tracker.iter_mut().find(|(name, _)| name == tracker) {
            Some((_, parents)) => _ = parents.insert(parent),
            None => by_tracker.push((tracker.clone(), BTreeSet::from([parent]))),
        }
    }

    fn unlink(&mut self, parent: ObjectId, tracker: &Arc<str>, secret: ObjectId) {
        let Entry::Occupied(mut wanted) = self.wanted.entry(secret) else {
            return;
        };
        wanted.get_mut().parents.retain_mut(|(name, parents)| {
            if name == tracker {
                parents.remove(&parent);
            }
            !parents.is_empty()
        });
        if wanted.get().parents.is_empty() {
            wanted.remove();
        }
    }
}

fn links(parent: Option<&Parent>) -> BTreeSet<(&Arc<str>, ObjectId, &ObjectKey)> {
    let uses = parent.into_iter().flat_map(|parent| &parent.uses);
    uses.flat_map(|used| used.asks.iter().map(|ask| (&used.tracker.name, ask.id, &ask.key)))
        .collect()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::tracking::fixtures::{content, database, parent, related};

    fn secret_id(name: &str) -> ObjectId {
        ObjectId::new("", "Secret", "shop", name)
    }

    fn add_parent(index: &mut Index, name: &str, secret: &str) -> ObjectId {
        let parent = parent(&database(name, &json!([secret])));
        let id = parent.id;
        index.put_parent(parent);
        id
    }

    #[test]
    fn a_secret_event_reaches_its_own_parents_only_when_content_changes() {
        let (mut index, db) = (Index::default(), secret_id("db"));
        let orders = add_parent(&mut index, "orders", "db");
        add_parent(&mut index, "other", "elsewhere");
        let both = [Work::Parent(orders), Work::Related(db)];
        assert_eq!(index.put_watched(related("db", &json!({"a": "1"}))), both);
        assert_eq!(index.put_watched(related("db", &json!({"a": "1"}))), [Work::Related(db)]);
        assert_eq!(index.put_watched(related("db", &json!({"a": "2"}))), both);
    }

    #[test]
    fn a_secret_is_wanted_until_its_last_parent_goes_or_moves_on() {
        let (mut index, db) = (Index::default(), secret_id("db"));
        let first = add_parent(&mut index, "first", "db");
        add_parent(&mut index, "second", "db");
        assert_eq!(index.remove_parent(first), [Work::Related(db)]);
        assert_eq!(index.trackers_wanting(db), [Arc::from("t")]);
        add_parent(&mut index, "second", "new");
        assert_eq!(index.wanted(db), None);
        assert_eq!(index.wanted.len(), 1);
    }

    #[test]
    fn leaving_the_watch_is_not_absence_and_a_late_read_does_not_beat_the_watch() {
        let (mut index, db) = (Index::default(), secret_id("db"));
        let orders = add_parent(&mut index, "orders", "db");
        index.put_watched(related("db", &json!({})));
        assert_eq!(index.put_probed(db, Fact::Absent), []);
        assert_eq!(index.content(db), Some(content("db", &json!({}))));
        index.remove_watched(db);
        assert_eq!(index.content(db), None);
        assert_eq!(index.put_probed(db, Fact::Absent), [Work::Parent(orders)]);
        assert_eq!(index.put_probed(db, Fact::Absent), []);
    }
}

//! What to watch: all that the Trackers need, and what departed ones have left metadata on.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use super::watches::{KindTrackers, Watches};
use crate::{
    api::TypeRef,
    cluster::Inventory,
    tracking::{Side, Tracker, WatchSpec},
};

#[derive(Default)]
pub(crate) struct Wanted {
    pub(super) parents: BTreeMap<TypeRef, KindTrackers>,
    pub(super) related: BTreeSet<WatchSpec>,
    /// Trackers that exist but are not in force. Their metadata is left alone.
    pub(super) unusable: BTreeSet<Arc<str>>,
    /// Whether some of it is only to clean up after a Tracker, the end of which no event announces.
    pub(crate) has_leftovers: bool,
}

impl Wanted {
    pub(crate) fn add(&mut self, tracker: &Arc<Tracker>) {
        self.parents.entry(tracker.parent.clone()).or_default().current.push(tracker.clone());
        self.related.extend(tracker.watch_specs());
    }
}

impl Watches {
    /// Brings the inventory up to date, and returns what to watch.
    pub(crate) fn wanted(
        &self,
        trackers: &[Arc<Tracker>],
        unusable: BTreeSet<Arc<str>>,
        inventory: &mut Inventory,
    ) -> Wanted {
        let mut wanted = Wanted { unusable, ..Wanted::default() };
        inventory.update(trackers, |name| wanted.unusable.contains(name), &self.cache.installation);
        for tracker in trackers {
            wanted.add(tracker);
            let kind = wanted.parents.entry(tracker.parent.clone()).or_default();
            kind.earlier.extend_from_slice(inventory.earlier(tracker));
        }
        wanted.related.extend(self.cache.index().selector_watches().cloned());
        let has_left = |name: &str, side, kind: &TypeRef| {
            let labels_it = |tracker: &Tracker| match side {
                Side::Parent => tracker.parent == *kind,
                Side::Related => tracker.labelled_kinds().any(|labelled| labelled == *kind),
            };
            !wanted.unusable.contains(name)
                && !trackers.iter().any(|tracker| *tracker.name == *name && labels_it(tracker))
        };
        let is_clean = |name: &str, side, kind: &TypeRef| {
            let health = match side {
                Side::Parent => self.of_parents(kind).health,
                Side::Related => self.of_related(&WatchSpec::tracked(kind)),
            };
            health.is_complete() && !self.cache.index().has_metadata_of(name, side, kind)
        };
        inventory
            .retain(|name, side, kind| !(has_left(name, side, kind) && is_clean(name, side, kind)));
        let leftovers: Vec<_> =
            inventory.iter().filter(|(name, side, kind)| has_left(name, *side, kind)).collect();
        for (name, side, kind) in &leftovers {
            if *side == Side::Related {
                wanted.related.insert(WatchSpec::tracked(kind));
            } else {
                let watched = wanted
                    .parents
                    .keys()
                    .find(|other| other.is_same_kind(kind))
                    .unwrap_or(kind)
                    .clone();
                wanted.parents.entry(watched).or_default().former.push((*name).into());
            }
        }
        Wanted { has_leftovers: !leftovers.is_empty(), ..wanted }
    }
}

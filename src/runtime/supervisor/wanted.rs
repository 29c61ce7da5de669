//! What to watch: all that the Trackers need, and what departed ones have left metadata on.

use std::{collections::BTreeSet, sync::Arc};

use super::Supervisor;
use crate::{
    admission::Catalog,
    api::TypeRef,
    reconcile::Wanted,
    tracking::{Side, Tracker, WatchSpec},
};

impl Supervisor<'_> {
    /// Returns what to watch, and whether some of that is only to clean up after a Tracker.
    pub(super) fn update_inventory(
        &mut self,
        catalog: &Catalog,
        unusable: BTreeSet<Arc<str>>,
    ) -> (Wanted, bool) {
        let trackers = &catalog.definitions.trackers;
        let mut wanted = Wanted { unusable, ..Wanted::default() };
        for tracker in trackers {
            self.inventory.add(tracker);
            wanted.add(tracker);
        }
        wanted.related.extend(self.index.read().selector_watches().cloned());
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
                Side::Parent => self.watches.of_parents(kind).health,
                Side::Related => self.watches.of_related(&WatchSpec::tracked(kind)),
            };
            health.is_complete() && !self.index.read().has_metadata_of(name, side, kind)
        };
        self.inventory
            .retain(|name, side, kind| !(has_left(name, side, kind) && is_clean(name, side, kind)));
        let leftovers: Vec<_> = self
            .inventory
            .iter()
            .filter(|(name, side, kind)| has_left(name, *side, kind))
            .collect();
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
        (wanted, !leftovers.is_empty())
    }
}

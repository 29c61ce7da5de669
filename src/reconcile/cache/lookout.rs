//! Waits for many missing Secrets or ConfigMaps with one watch, instead of reading each again and again.
//!
//! One that admission missed has no label, so the watch by label does not show it. This watch is of
//! the others. It gets only their metadata, keeps nothing, and runs only while many are missing.

use std::{
    collections::{HashMap, HashSet},
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
};

use parking_lot::Mutex;
use tokio::time::sleep;

use super::Cache;
use crate::{
    api::{ObjectKey, TypeRef},
    cluster::{Event, Filter, Health, Watch},
    reconcile::backoff::LONGEST_DELAY,
    tracking::ObjectId,
};

/// Up to so many of a kind are read one by one, which at rest takes under half a request a second.
const FEW: usize = 50;

pub(in crate::reconcile) struct Lookout {
    cache: Arc<Cache>,
    watches: Mutex<HashMap<TypeRef, Running>>,
}

struct Running {
    _watch: Watch,
    is_failing: Arc<AtomicBool>,
}

impl Lookout {
    pub(in crate::reconcile) fn new(cache: Arc<Cache>) -> Self {
        Self { cache, watches: Mutex::default() }
    }

    /// Whether a missing object of this kind is queued when it comes. Starts to watch if many are missing.
    pub(in crate::reconcile) fn covers(&self, kind: &TypeRef) -> bool {
        let mut watches = self.watches.lock();
        if !watches.contains_key(kind) && self.misses_more_than(FEW, kind) {
            watches.insert(kind.clone(), self.watch(kind));
        }
        watches.contains_key(kind)
    }

    /// Goes back to reading where few are left, or the watch fails. Runs until dropped.
    pub(in crate::reconcile) async fn run(&self) {
        loop {
            sleep(LONGEST_DELAY).await;
            let is_over = |kind: &TypeRef, running: &mut Running| {
                // Fewer than it takes to start, since each start is a list.
                running.is_failing.load(Ordering::Relaxed) || !self.misses_more_than(FEW / 2, kind)
            };
            for (kind, _) in self.watches.lock().extract_if(is_over) {
                self.cache.update(|index| {
                    let missing: Vec<_> = index.missing(&kind).collect();
                    for id in missing {
                        index.doubt_absence(id);
                    }
                });
            }
        }
    }

    fn misses_more_than(&self, count: usize, kind: &TypeRef) -> bool {
        self.cache.index().missing(kind).nth(count).is_some()
    }

    fn watch(&self, kind: &TypeRef) -> Running {
        tracing::info!(%kind, "many are missing; watching the names of those without the label");
        let (cache, is_failing) = (self.cache.clone(), Arc::<AtomicBool>::default());
        let labels = Some(format!("{}!=true", cache.tracked_label()));
        let filter = Filter { labels, metadata_only: true, ..Filter::default() };
        let (client, failing) = (cache.installation.client.clone(), is_failing.clone());
        let receive = move |event| match event {
            Event::Applied(object) => {
                let id = ObjectId::of(&ObjectKey::of(&object.header()));
                if cache.index().is_looked_for(id) {
                    cache.update(|index| index.doubt_absence(id));
                }
            }
            Event::Health(health) => {
                failing.store(matches!(health, Health::Failed(_)), Ordering::Relaxed);
            }
            Event::Discovered(_) | Event::Gone(_) => {}
        };
        let watch = Watch::spawn(client, kind.clone(), filter, HashSet::new(), receive);
        Running { _watch: watch, is_failing }
    }
}

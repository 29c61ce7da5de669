//! Owns the state that only the leader has.
//!
//! It is dropped with the Lease: what was attempted in one term says nothing in the next, since
//! another leader came in between.

use std::sync::Arc;

use parking_lot::Mutex;
use tokio::sync::Notify;

use super::{
    Embedded, Metrics,
    cache::{Cache, CacheEvent},
    hooks::Scheduler,
    keys::{SyncKey, WakeKey},
    pacing::{Delays, Pacer},
    queue::Queue,
    retry::Retries,
    staging::Stager,
    status::Reporter,
    sync::Syncer,
};
use crate::tracking::Work;

const WORKERS: usize = 8;

pub(super) struct Term {
    cache: Arc<Cache>,
    writes: Arc<Queue<SyncKey>>,
    pub(super) status: Arc<Reporter>,
    retries: Arc<Retries>,
    delays: Arc<Delays>,
    stager: Stager,
    hooks: Scheduler,
}

impl Term {
    pub(super) fn new(
        cache: &Arc<Cache>,
        embedded: &Embedded,
        metrics: &Metrics,
        pacer: &Arc<Mutex<Pacer>>,
        status_changed: &Arc<Notify>,
    ) -> Self {
        let writes = Arc::new(Queue::new(metrics.queue_depth.clone()));
        let status = Arc::new(Reporter::new(cache, &writes, status_changed));
        let retries = Arc::new(Retries::new(&status, metrics));
        let delays = Arc::new(Delays::new(pacer, &status, metrics));
        let hooks = Scheduler::new(cache, &status, &retries, &delays, embedded, metrics);
        let stager = Stager::new(cache, &status, &writes, metrics);
        Self { cache: cache.clone(), writes, status, retries, delays, stager, hooks }
    }

    pub(super) async fn run(&self) {
        let Self { cache, writes, status, retries, delays, stager, hooks } = self;
        let syncer = Syncer { cache, status, retries, delays, stager, hooks };
        let hand_out_turns = async {
            loop {
                match delays.next_turn().await {
                    WakeKey::Stamp(id) => self.sync(Work::Parent(id)),
                    WakeKey::Hook(key) => hooks.add(key),
                }
            }
        };
        let write = writes.run(Some(WORKERS), |key| syncer.sync(key));
        tokio::join!(write, hooks.run(), status.send_events(), hand_out_turns);
    }

    pub(super) fn sync(&self, work: Work) {
        self.writes.add([SyncKey::Metadata(work)]);
    }

    pub(super) fn on_event(&self, event: CacheEvent) {
        match event {
            CacheEvent::AttachmentChanged(key) => self.hooks.add(key),
            CacheEvent::Reverted(parents) => self.status.report_reverts(parents),
            CacheEvent::Woken => {}
        }
    }
}

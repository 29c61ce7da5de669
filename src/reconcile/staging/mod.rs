//! Decides which restarts of one change may start, and says why the others wait.

mod stages;
#[cfg(test)]
mod tests;

use std::{collections::HashMap, sync::Arc, time::Duration};

use jiff::Timestamp;
use parking_lot::Mutex;
use tokio::time::Instant;

use self::stages::{Stages, Wait};
use super::{
    ActiveProblem, Metrics,
    cache::Cache,
    keys::{SyncKey, TrackedParent},
    queue::Queue,
    status::{ProblemSource, Reporter, describe_changes},
};
use crate::{
    api::ObjectKey,
    tracking::{ObjectId, Parent, ParentPatch, ParentSync, Rollout, Wake, Work},
};

pub(super) const STAGED: &str = "Staged";
pub(super) const HALTED: &str = "Halted";
const HELD_BACK: &str = "HeldBack";
/// How often a restart asks again while its Tracker's workloads are being listed.
const LISTING_INTERVAL: Duration = Duration::from_secs(1);

pub(super) struct Stager {
    cache: Arc<Cache>,
    status: Arc<Reporter>,
    writes: Arc<Queue<SyncKey>>,
    metrics: Metrics,
    state: Mutex<State>,
    /// The reasons that the metrics count.
    shown: Mutex<HashMap<ObjectId, &'static str>>,
}

#[derive(Default)]
struct State {
    stages: Stages,
    /// The Trackers whose stored rollouts are all in `stages`.
    loaded: Vec<Arc<str>>,
    /// The version that each rollout was written over, until the watch shows a later one.
    written_over: HashMap<ObjectId, String>,
}

/// What staging wants of one sync of a parent.
#[derive(Default)]
pub(super) struct Clearance {
    pub(super) is_held: bool,
    /// Those that start, and an empty one for each that ends.
    pub(super) rollouts: Vec<(Arc<str>, Rollout)>,
    /// When to look at the parent again, even if nothing changes.
    pub(super) due: Option<Instant>,
}

impl Stager {
    pub(super) fn new(
        cache: &Arc<Cache>,
        status: &Arc<Reporter>,
        writes: &Arc<Queue<SyncKey>>,
        metrics: &Metrics,
    ) -> Self {
        let (cache, status, writes) = (cache.clone(), status.clone(), writes.clone());
        let (state, shown) = Default::default();
        Self { cache, status, writes, metrics: metrics.clone(), state, shown }
    }

    /// Whether the watch has yet to show the rollout that was written to this parent.
    pub(super) fn is_ahead_of(&self, parent: &Parent) -> bool {
        self.state.lock().written_over.get(&parent.id) == Some(&parent.resource_version)
    }

    /// A restart that `is_delayed` by pacing asks for no slot yet.
    pub(super) fn decide(&self, sync: &ParentSync<'_>, is_delayed: bool) -> Clearance {
        let (parent, owed, now) = (&*sync.parent, sync.owed(), Timestamp::now());
        let on_clock = |time| Instant::now() + now.duration_until(time).unsigned_abs();
        let (mut clearance, mut wait) = (Clearance::default(), None);
        self.change(|state| {
            state.written_over.remove(&parent.id);
            for (tracker, end) in state.stages.observe(parent, owed, now) {
                if end <= now {
                    clearance.rollouts.push((tracker, Rollout::default()));
                } else {
                    clearance.come_back(on_clock(end));
                }
            }
            if is_delayed {
                return;
            } else if !self.load(state, owed, now) {
                clearance.is_held = true;
                return clearance.come_back(Instant::now() + LISTING_INTERVAL);
            }
            match state.stages.admit(parent, owed, now) {
                Ok(started) => clearance.rollouts.extend(started),
                Err(reason) => wait = Some(*reason),
            }
        });
        if let Some(until) = wait.as_ref().and_then(|wait| wait.until) {
            clearance.come_back(on_clock(until));
        }
        clearance.is_held |= wait.is_some();
        // What it waited for before a newer change stays on show until it asks again.
        if !is_delayed || owed.is_empty() {
            self.show(sync, wait.as_ref());
        }
        clearance
    }

    /// Keeps the slots of a parent that was stamped, and frees them otherwise.
    pub(super) fn conclude(
        &self,
        parent: &Parent,
        clearance: &Clearance,
        written: Option<&ParentPatch>,
    ) {
        if clearance.rollouts.iter().all(|(_, rollout)| rollout.0.is_empty()) {
            return;
        }
        self.change(|state| match written.filter(|written| !written.woken.is_empty()) {
            Some(written) => {
                state.written_over.insert(parent.id, written.parent.resource_version.clone());
            }
            // It waits for nothing until its own retry, or two that are refused would wake each other.
            None => _ = state.stages.observe(parent, &[], Timestamp::now()),
        });
    }

    pub(super) fn forget(&self, id: ObjectId) {
        self.change(|state| {
            state.written_over.remove(&id);
            state.stages.forget(id);
        });
        self.count(id, None);
        self.status.clear(ProblemSource::Restart(id));
    }

    fn change(&self, change: impl FnOnce(&mut State)) {
        let mut state = self.state.lock();
        change(&mut state);
        let released = std::mem::take(&mut state.stages.released);
        self.writes.add(released.into_iter().map(|id| SyncKey::Metadata(Work::Parent(id))));
    }

    /// Takes over the rollouts that earlier leaders started. False while some may be unknown.
    fn load(&self, state: &mut State, owed: &[Wake], now: Timestamp) -> bool {
        let staged = owed.iter().map(|wake| &wake.tracker).filter(|it| it.staged().is_some());
        for tracker in staged {
            let index = self.cache.index();
            if index.is_held(&tracker.name) {
                state.loaded.retain(|name| *name != tracker.name);
                return false;
            } else if !state.loaded.contains(&tracker.name) {
                state.loaded.push(tracker.name.clone());
                for parent in index.parents_of_kind(&tracker.parent) {
                    if !state.stages.knows(parent.id) {
                        state.stages.observe(parent, &[], now);
                    }
                }
            }
        }
        true
    }

    fn show(&self, sync: &ParentSync<'_>, wait: Option<&Wait>) {
        let (parent, source) = (&sync.parent.key, ProblemSource::Restart(sync.parent.id));
        let holds =
            sync.holds().iter().map(|hold| (&hold.tracker, HELD_BACK, hold.message.clone()));
        let waits = wait.map(|wait| (&wait.tracker, wait.reason(), wait.message(parent)));
        let problems = holds.chain(waits).map(|(tracker, reason, message)| {
            (TrackedParent::new(tracker, parent), ActiveProblem::new(reason, &message, None))
        });
        for (tracked, problem) in self.status.set(source, problems.collect()) {
            // Waiting for a turn is what staging is for.
            if problem.reason != STAGED {
                let (tracker, parent) = (&*tracked.tracker, parent.to_string());
                tracing::warn!(tracker, parent, cause = problem.message, "a restart is held back");
                self.status.warn(&tracked, &problem);
            }
        }
        self.count(sync.parent.id, wait.map(Wait::reason));
    }

    fn count(&self, id: ObjectId, reason: Option<&'static str>) {
        let old = match reason {
            Some(reason) => self.shown.lock().insert(id, reason),
            None => self.shown.lock().remove(&id),
        };
        old.inspect(|old| self.metrics.count_delayed(old, -1));
        reason.inspect(|new| self.metrics.count_delayed(new, 1));
    }
}

impl Clearance {
    fn come_back(&mut self, at: Instant) {
        self.due = self.due.into_iter().chain([at]).min();
    }
}

impl Wait {
    fn reason(&self) -> &'static str {
        if self.failed.is_some() { HALTED } else { STAGED }
    }

    /// `viewer` is the workload that waits. It learns no name from another namespace.
    fn message(&self, viewer: &ObjectKey) -> String {
        let cause = describe_changes(std::slice::from_ref(&self.input), viewer);
        match &self.failed {
            None => {
                format!("{cause}; the restart waits for other workloads to finish their rollouts")
            }
            Some(failed) => format!(
                "{cause}, and {} has not finished its rollout in time; this workload keeps its pods",
                failed.as_seen_by(viewer),
            ),
        }
    }
}

//! Decides what `lanyard.dev/rotation` should say of a Secret or ConfigMap.

use std::{cmp::Reverse, sync::Arc, time::Duration};

use super::{task::Task, term::Term};
use crate::tracking::{Parent, ParentSync, Progress, Related, Rotation};

/// The changes of many workloads within this time take one look at their Secret.
const BATCH: Duration = Duration::from_millis(200);

impl Term {
    /// Queues the inputs whose rotation this workload may have moved.
    pub(super) fn queue_rotations(&self, sync: &ParentSync<'_>) {
        let inputs = sync.rotating_inputs();
        if !inputs.is_empty() {
            self.update(|state, now| {
                for id in inputs {
                    state.run_by(Task::Related(id), now.instant + BATCH);
                }
            });
        }
    }

    /// `None` if it restarts no workload.
    ///
    /// Once it is complete, only a restart that is owed reopens it: a later release is not its business.
    pub(super) fn rotation(&self, input: &Related) -> Option<Rotation> {
        let (workloads, are_all_known) = self.cache.index().restarted_by(input)?;
        let is_open = input.is_rotating(&self.cache.installation.key);
        // A plan is costly, so those that look unfinished go first, and the first that is so decides.
        let mut suspects: Vec<_> = self.update(|state, now| {
            let deadlines = workloads
                .iter()
                .flat_map(|it| it.workloads())
                .filter_map(|(tracker, it)| it.deadline(tracker));
            if let Some(deadline) =
                deadlines.filter(|deadline| is_open && *deadline > now.wall).min()
            {
                state.run_by(Task::Related(input.id), now.instant_of(deadline));
            }
            let looks = workloads.iter().filter_map(|parent| {
                let own =
                    parent.workloads().map(|(tracker, it)| it.progress(tracker, now.wall)).max()?;
                let is_unsettled = state.has_unseen_write(parent.id)
                    || self.cache.handover.lock().is_owed(parent.id);
                let look = if is_unsettled { own.max(Progress::Waiting) } else { own };
                (is_open || is_unsettled || input.rotation.is_none()).then_some((look, parent))
            });
            looks.collect()
        });
        suspects.sort_by_key(|(look, parent)| (Reverse(*look), parent.id));
        let mut is_pending = is_open && !are_all_known;
        for (look, parent) in suspects {
            if is_pending && look != Progress::Failed {
                break;
            }
            match self.progress(parent, input) {
                Some(Progress::Failed) if is_open => return Some(Rotation::Failed),
                Some(Progress::Waiting) => is_pending = true,
                Some(Progress::Rolling | Progress::Unknown) => is_pending |= is_open,
                _ => {}
            }
        }
        Some(if is_pending { Rotation::Pending } else { Rotation::Complete })
    }

    fn progress(&self, parent: &Arc<Parent>, input: &Related) -> Option<Progress> {
        let (has_lapsed, is_behind, now) = self.update(|state, now| {
            (state.has_lapsed(parent.id, now), state.has_unseen_write(parent.id), now.wall)
        });
        let uptakes = self.cache.begin_sync(parent.id, has_lapsed)?.uptake(input, now);
        let restarts = uptakes.iter().filter(|uptake| uptake.tracker.restarts());
        let progress = restarts.map(|uptake| uptake.progress).max()?;
        // It has been stamped since, so what its status says is of the template before.
        Some(if is_behind && progress != Progress::Waiting { Progress::Rolling } else { progress })
    }
}

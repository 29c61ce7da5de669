//! How far the present content of a Secret or ConfigMap has come with one of its parents.

use std::sync::Arc;

use jiff::Timestamp;

use crate::tracking::{
    Arrears, CandidateResult, Key, Obstacle, Parent, PlanMode, Related, Resolution, Terms, Tracker,
    Wake,
    format::{inputs::CurrentInputs, revision},
    tells_of_change,
};

/// The later in this order, the further from done.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Progress {
    /// A workload that has finished rolling out.
    Current,
    /// Any other parent, whose operator or hook does the rest.
    Woken,
    /// Some of its inputs have not been read.
    Unknown,
    Rolling,
    /// It is owed a wake-up.
    Waiting,
    Failed,
}

/// One parent's progress under one Tracker.
pub(crate) struct Uptake {
    pub(crate) tracker: Arc<Tracker>,
    pub(crate) progress: Progress,
    /// Whether it has a revision for its references as they are now.
    pub(crate) is_recorded: bool,
    /// Whether the record shows that no change has passed the pods by since it was first made.
    pub(crate) is_vouched_for: bool,
    /// What keeps it waiting, if its own state tells.
    pub(crate) obstacle: Option<String>,
}

impl Parent {
    /// One for each Tracker under which a change of `input` wakes this parent.
    pub(crate) fn uptake(
        &self,
        key: &Key,
        resolutions: &[Resolution],
        arrears: &Arrears,
        input: &Related,
        now: Timestamp,
    ) -> Vec<Uptake> {
        let stored = &self.managed.unpack();
        let plan =
            self.plan(Terms { key, stored, mode: PlanMode::Wake, arrears }, resolutions, |_| true);
        let uptakes = self.matches.iter().zip(resolutions).filter_map(|(matched, resolution)| {
            let tracker = &matched.tracker;
            let mut mentions =
                revision::waking_candidates(self.id, resolution).map(|(_, candidate)| candidate);
            let counts = |it: &&CandidateResult| {
                it.id == input.id
                    && !it.is_exempt
                    && (it.chosen().is_some() || !resolution.knows_its_inputs())
            };
            let mention = mentions.find(counts)?;
            if tracker.action.is_none() || tracker.futility().is_some() || self.is_terminating {
                return None;
            }
            let is_about_it = |wake: &Wake| {
                wake.tracker == *tracker
                    && (wake.changes.is_empty()
                        || wake
                            .changes
                            .iter()
                            .any(|it| it.object.as_ref().is_none_or(|it| *it == input.key)))
            };
            let obstacle = plan.obstacles.iter().find(|obstacle| is_about_it(&obstacle.wake));
            let progress = match &matched.workload {
                _ if !resolution.knows_its_inputs() => Progress::Unknown,
                // Two watches may have it, and one may be behind.
                _ if mention.chosen().is_some_and(|seen| seen.content != input.content) => {
                    Progress::Unknown
                }
                _ if obstacle.is_some() || plan.wakes.iter().any(is_about_it) => Progress::Waiting,
                Some(workload) => workload.progress(tracker, now),
                None if tracker.calls() && self.awaits_call(key, resolution) => Progress::Waiting,
                None => Progress::Woken,
            };
            let record =
                stored.inputs(key, &tracker.name).filter(|_| progress != Progress::Unknown);
            Some(Uptake {
                tracker: tracker.clone(),
                progress,
                is_recorded: self.recorded(key, matched, stored).is_some(),
                is_vouched_for: record.is_some_and(|it| {
                    CurrentInputs::of(key, self.id, resolution).agrees_with(&it, input.id)
                }),
                obstacle: obstacle.map(|Obstacle { message, .. }| message.clone()),
            })
        });
        uptakes.collect()
    }

    fn awaits_call(&self, key: &Key, resolution: &Resolution) -> bool {
        self.revision(key, resolution).is_none_or(|revision| revision.tells_of_change)
    }

    /// The same for a reconciler beside the installation, which goes by fingerprints and has recorded `handled`.
    pub(crate) fn awaits_guest(
        &self,
        key: &Key,
        resolution: &Resolution,
        input: &Related,
        handled: &str,
    ) -> bool {
        !input.has_current_fingerprint(key)
            || tells_of_change(handled, &self.revision_without_key(resolution))
    }
}

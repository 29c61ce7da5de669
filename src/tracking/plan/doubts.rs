//! What the times of writes tell, where no revision or record does. In doubt, a parent is woken.

use std::time::Duration;

use jiff::Timestamp;

use crate::tracking::{
    Arrears, CandidateResult, CandidateState, Index, Key, Moment, Parent, Query, Related,
    Resolution, Tracker, Vacancy, extract::start::Start, format::revision,
};

/// The loop's first look at a parent's inputs is late if it comes so long after the parent's write.
const LATE: Duration = Duration::from_secs(5);

/// Since when a Tracker has been in force under the present key.
#[derive(Clone, Copy)]
pub(crate) struct InForceSince {
    pub(crate) spec: Moment,
    /// With any spec that selects the same parents.
    pub(crate) selection: Moment,
}

/// What a parent may have missed under one Tracker, if it has no revision.
#[derive(Clone, Default)]
pub(crate) struct Doubt {
    /// Content that is later than all of these. The first is when the Tracker came into force.
    after: Vec<Moment>,
    /// Whatever was taken away in these, which leaves no time.
    unwatched: Vec<Vacancy>,
}

impl Doubt {
    pub(super) fn after(moment: Moment) -> Self {
        Self { after: vec![moment], unwatched: Vec::new() }
    }

    pub(super) fn new(
        key: &Key,
        parent: &Parent,
        tracker: &Tracker,
        index: &Index,
        vacancy: Option<Vacancy>,
        now: Timestamp,
    ) -> Self {
        let Some(in_force) = index.in_force_since.get(&tracker.name) else {
            return Self::default();
        };
        // That revision tells of all but the inputs that the edit has added. A call follows an edit anyway.
        let is_vouched_for = tracker.calls() || parent.has_earlier_revision(key, &tracker.name);
        let since = if is_vouched_for { in_force.spec } else { in_force.selection };
        let Start { moment: start, recorded_at, has_joined, .. } = parent.start;
        let mut doubt = Self { after: vec![since, start], unwatched: Vec::new() };
        if !tracker.namespace_selector.is_empty() {
            doubt.after.extend(index.namespace_written(&parent.key.namespace));
        }
        // Any other is only waiting for its first.
        let has_lost_revision = recorded_at > since.version
            || parent.managed.unpack().revision(&tracker.name).is_some();
        if has_lost_revision && !is_vouched_for {
            let vacancy = vacancy.filter(|it| since.version <= it.start.version);
            doubt.unwatched.extend(vacancy.filter(|it| doubt.covers(it.end)));
            let is_latest = doubt.after.iter().all(|it| it.time() <= start.time());
            if is_latest && !has_joined && start.time() + LATE <= now {
                let start = Moment::exact(start.time(), recorded_at);
                doubt.unwatched.push(Vacancy { start, end: Moment::exact(now, u64::MAX) });
            }
        }
        doubt
    }

    fn covers(&self, moment: Moment) -> bool {
        !self.after.is_empty() && self.after.iter().all(|it| moment.may_be_after(*it))
    }
}

impl Arrears {
    pub(super) fn doubts(&self, tracker: &str, input: &CandidateResult) -> bool {
        let doubt = self.doubts.get(tracker);
        doubt.zip(input.chosen()).is_some_and(|(doubt, related)| doubt.covers(related.written))
    }

    /// Whether it may be owed a wake-up for which no input's time vouches: an earlier leader has said
    /// so, or something may have been taken away while nobody was looking.
    pub(super) fn doubts_any(&self, parent: &Parent, resolution: &Resolution) -> bool {
        let tracker = &resolution.tracker;
        let may_have_lost = |Vacancy { start, end }: &Vacancy| {
            let is_suspect = |input: &CandidateResult| match &input.state {
                // Pods that cannot start without it read it when it comes.
                CandidateState::Absent => input.keys_to_start.is_none() || !tracker.restarts(),
                CandidateState::Chosen(related) => {
                    (start.version + 1..end.version).contains(&related.written.version)
                        && related.written.time() < start.time()
                }
                _ => false,
            };
            revision::waking_candidates(parent.id, resolution).any(|(_, input)| is_suspect(input))
                || resolution.each().any(|(it, found)| it.wakes() && found.selected_in.is_some())
                || resolution.premises.iter().any(|query| matches!(query, Query::Names(_)))
        };
        let doubt = self.doubts.get(&tracker.name);
        self.was_owed || doubt.is_some_and(|it| it.unwatched.iter().any(may_have_lost))
    }

    /// Whether pods may have started on other content, which has been put back since.
    ///
    /// The record then agrees with the input, although it is older than the pod template.
    pub(super) fn was_put_back(&self, parent: &Parent, input: &CandidateResult) -> bool {
        let Start { moment: start, is_recorded, recorded_at, .. } = parent.start;
        let Some(now) = input.chosen().filter(|it| !is_recorded && it.written.may_be_after(start))
        else {
            return false;
        };
        match now.earlier.iter().find(|it| !it.written.may_be_after(start)) {
            Some(then) => {
                now.written.version > recorded_at
                    && !then.content.agrees_with(&now.content, input.used_keys.as_deref())
            }
            None => self.vacancy.is_some_and(|vacancy| {
                now.written.may_be_after(vacancy.start)
                    && vacancy.end.time() >= now.written.time()
                    && (self.was_owed || start.time() >= vacancy.start.time())
                    && parent.created.parse().is_ok_and(|time: Timestamp| time < start.time())
            }),
        }
    }

    /// Whether the Tracker and the parent may both be older than the input's content.
    pub(super) fn was_there_for(&self, parent: &Parent, tracker: &str, input: &Related) -> bool {
        let since = self.doubts.get(tracker).and_then(|doubt| doubt.after.first());
        since.is_some_and(|since| input.written.may_be_after(*since))
            && parent.created.parse().is_ok_and(|time: Timestamp| time <= input.written.time())
    }
}

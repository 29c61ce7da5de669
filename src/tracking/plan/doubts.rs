//! What the times of writes tell, where no revision or record does. In doubt, a parent is woken.

use jiff::Timestamp;

use crate::tracking::{
    Arrears, CandidateResult, CandidateState, Moment, Parent, Query, Related, Resolution, Vacancy,
    extract::start::Start, format::revision,
};

impl Arrears {
    pub(super) fn doubts(&self, tracker: &str, input: &CandidateResult) -> bool {
        input.chosen().is_some_and(|related| self.doubts_change_at(tracker, related.written))
    }

    fn in_force_since(&self, tracker: &str) -> Option<Moment> {
        self.doubts.get(tracker)?.first().copied()
    }

    fn doubts_change_at(&self, tracker: &str, moment: Moment) -> bool {
        let all = self.doubts.get(tracker).filter(|all| !all.is_empty());
        all.is_some_and(|all| all.iter().all(|it| moment.may_be_after(*it)))
    }

    /// Whether it may be owed a wake-up for which no input's time vouches: an earlier leader has said
    /// so, or something may have been taken away while nobody led, which leaves no time.
    ///
    /// The second does not count under a new Tracker or key, or an upgrade would wake parents.
    pub(super) fn doubts_any(&self, parent: &Parent, resolution: &Resolution) -> bool {
        let tracker = &resolution.tracker;
        let in_force = self.in_force_since(&tracker.name);
        let is_open = |vacancy: &Vacancy| {
            in_force.is_some_and(|since| since.version < vacancy.start.version)
                && self.doubts_change_at(&tracker.name, vacancy.end)
        };
        let may_have_lost = |Vacancy { start, end }: Vacancy| {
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
        self.was_owed || self.vacancy.filter(is_open).is_some_and(may_have_lost)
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
        self.in_force_since(tracker).is_some_and(|since| input.written.may_be_after(since))
            && parent.created.parse().is_ok_and(|time: Timestamp| time <= input.written.time())
    }
}

//! Putting notices on the board, and telling whoever shows them.

use std::sync::Arc;

use jiff::Timestamp;
use tokio::time::Instant;

use super::{
    Loop, Notice,
    board::{Place, Topic},
    events::Tone,
};
use crate::{
    api::ObjectKey,
    tracking::{ObjectId, Parent, ProblemSummary},
};

/// A time of the loop's clock, for people.
pub(super) fn wall_time(at: Instant) -> Timestamp {
    let wait = at.saturating_duration_since(Instant::now());
    Timestamp::now().checked_add(wait).unwrap_or(Timestamp::MAX)
}

impl Loop {
    /// How many of the Tracker's parents have a problem, and the first `limit` of them.
    pub(crate) fn problems(
        &self,
        tracker: &Arc<str>,
        limit: usize,
    ) -> (usize, Vec<(ObjectKey, Notice)>) {
        self.board.lock().of_tracker(tracker, limit)
    }

    /// Returns those of `notices` that say something new.
    pub(super) fn post(&self, topic: Topic, notices: Vec<(Place, Notice)>) -> Vec<(Place, Notice)> {
        if !self.is_leading() {
            return Vec::new();
        }
        let old = self.board.lock().replace(topic, &notices);
        if old.is_empty() && notices.is_empty() {
            return notices;
        }
        self.tallied.notify_one();
        let is_among = |all: &[(Place, Notice)], (place, notice): &(Place, Notice)| {
            all.iter().any(|(known, said)| known == place && said.says_the_same(notice))
        };
        let withdrawn: Vec<_> = old.iter().filter(|old| !is_among(&notices, old)).collect();
        let news: Vec<_> = notices.into_iter().filter(|new| !is_among(&old, new)).collect();
        for ((_, parent), _) in withdrawn.iter().copied().chain(&news) {
            self.queue_conditions(ObjectId::of(parent));
        }
        for (place, _) in withdrawn.into_iter().filter(|_| !matches!(topic, Topic::Delay(_))) {
            let is_gone = self.board.lock().at(place).is_none();
            // A problem also ends when its parent does.
            let is_living = self
                .index
                .read()
                .parent(ObjectId::of(&place.1))
                .is_some_and(|parent| !parent.is_terminating);
            if is_gone && is_living {
                self.record_event(place, Tone::Normal, "Recovered", "the problem is gone");
            }
        }
        news
    }

    /// The same, with a warning Event for what is new.
    pub(super) fn announce(&self, topic: Topic, notices: Vec<(Place, Notice)>) {
        for (place, notice) in self.post(topic, notices) {
            self.record_event(&place, Tone::Warning, &notice.reason, &notice.message);
        }
    }

    pub(super) fn clear(&self, topic: Topic) {
        self.post(topic, Vec::new());
    }

    /// Posts what is wrong with the parent's references.
    pub(super) fn report_references(&self, id: ObjectId) {
        let topic = Topic::References(id);
        let next = self.board.lock().under(topic).find_map(|(_, notice)| notice.next_attempt);
        let notices = {
            let index = self.index.read();
            let notice = |(tracker, parent, problem): (&Arc<str>, &ObjectKey, &ProblemSummary)| {
                let notice = Notice::new(&format!("{:?}", problem.reason), &problem.message, next);
                ((tracker.clone(), parent.clone()), notice)
            };
            index.problems(id).map(notice).collect()
        };
        self.announce(topic, notices);
    }

    /// Looking for a Secret again is an attempt for each parent that waits for it.
    pub(super) fn report_look_up(&self, related: ObjectId, next: Option<Instant>) {
        let parents: Vec<_> = self.index.read().naming(related).map(|parent| parent.id).collect();
        let mut board = self.board.lock();
        for topic in parents.into_iter().map(Topic::References) {
            let again = |(place, said): (&Place, &Notice)| {
                (place.clone(), Notice::new(&said.reason, &said.message, next.map(wall_time)))
            };
            let notices: Vec<_> = board.under(topic).map(again).collect();
            if !board.replace(topic, &notices).is_empty() {
                self.tallied.notify_one();
            }
        }
    }

    /// Stamping again would only start a fight, so the parent waits for its next change.
    pub(super) fn report_reverts(&self, parent: &Parent, before: &Parent) {
        const MESSAGE: &str =
            "another writer took the stamp off the pod template; Lanyard does not put it back";
        let notices: Vec<_> = (parent.lost_restarts(before))
            .map(|tracker| {
                ((tracker.name.clone(), parent.key.clone()), Notice::new("Reverted", MESSAGE, None))
            })
            .collect();
        if !notices.is_empty() && self.is_leading() {
            tracing::warn!(parent = parent.key.to_string(), "{MESSAGE}");
            self.announce(Topic::Revert(parent.id), notices);
        }
    }
}

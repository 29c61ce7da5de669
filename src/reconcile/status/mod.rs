//! Says what holds each parent up: in the Tracker's status, in conditions, and in Events.

pub(super) mod conditions;
mod events;
mod store;

use std::{collections::BTreeSet, sync::Arc};

use jiff::Timestamp;
use parking_lot::Mutex;
use tokio::{sync::Notify, time::Instant};

pub(crate) use self::store::ActiveProblem;
pub(super) use self::store::ProblemSource;
use self::{
    events::{EventSender, EventType},
    store::{ProblemStore, Problems},
};
use super::{
    cache::Cache,
    keys::{SyncKey, TrackedParent},
    queue::Queue,
};
use crate::{
    api::ObjectKey,
    tracking::{Change, ObjectId, Reason},
};

/// A time of the loop's clock, for people.
pub(super) fn wall_time(at: Instant) -> Timestamp {
    let wait = at.saturating_duration_since(Instant::now());
    Timestamp::now().checked_add(wait).unwrap_or(Timestamp::MAX)
}

/// Such as `Secret shop/db has changed`. `viewer` is the parent that is told.
pub(super) fn describe_changes(changes: &[Change], viewer: &ObjectKey) -> String {
    const MAX_NAMED: usize = 5;
    const UNKNOWN: &str = "a related object";
    let name = |change: &Change| match &change.object {
        Some(object) => object.as_seen_by(viewer),
        None => UNKNOWN.to_owned(),
    };
    let names = Vec::from_iter(changes.iter().map(name).collect::<BTreeSet<_>>());
    match names.as_slice() {
        [] => format!("{UNKNOWN} has changed"),
        [only] => format!("{only} has changed"),
        all if all.len() > MAX_NAMED => {
            format!(
                "{} and {} more have changed",
                all[..MAX_NAMED].join(", "),
                all.len() - MAX_NAMED
            )
        }
        [first @ .., last] => format!("{} and {last} have changed", first.join(", ")),
    }
}

pub(super) struct Reporter {
    cache: Arc<Cache>,
    store: Mutex<ProblemStore>,
    events: EventSender,
    /// Takes the parents whose conditions are to be written.
    writes: Arc<Queue<SyncKey>>,
    changed: Arc<Notify>,
}

impl Reporter {
    pub(super) fn new(
        cache: &Arc<Cache>,
        writes: &Arc<Queue<SyncKey>>,
        changed: &Arc<Notify>,
    ) -> Self {
        let (cache, writes, changed) = (cache.clone(), writes.clone(), changed.clone());
        Self {
            events: EventSender::new(cache.clone()),
            cache,
            store: Mutex::default(),
            writes,
            changed,
        }
    }

    pub(super) async fn send_events(&self) {
        self.events.run().await;
    }

    pub(super) fn of_tracker(
        &self,
        tracker: &Arc<str>,
        limit: usize,
    ) -> (usize, Vec<(ObjectKey, ActiveProblem)>) {
        self.store.lock().of_tracker(tracker, limit)
    }

    /// Replaces the problems from `source`, and returns those that say something new.
    pub(super) fn set(&self, source: ProblemSource, problems: Problems) -> Problems {
        let mut old = self.store.lock().replace(source, &problems);
        if old.is_empty() && problems.is_empty() {
            return problems;
        }
        self.changed.notify_one();
        let is_among = |all: &Problems, (parent, problem): &(TrackedParent, ActiveProblem)| {
            all.iter().any(|(known, said)| known == parent && said.says_the_same(problem))
        };
        let news: Vec<_> = problems.iter().filter(|new| !is_among(&old, new)).cloned().collect();
        old.retain(|old| !is_among(&problems, old));
        for (parent, _) in old.iter().chain(&news) {
            self.queue_conditions(ObjectId::of(&parent.key));
        }
        if !matches!(source, ProblemSource::Restart(_) | ProblemSource::Delay(_)) {
            for (parent, _) in &old {
                self.report_recovery(parent);
            }
        }
        news
    }

    /// The same, with a warning Event for each that is new.
    pub(super) fn announce(&self, source: ProblemSource, problems: Problems) -> Problems {
        let news = self.set(source, problems);
        for (parent, problem) in &news {
            self.warn(parent, problem);
        }
        news
    }

    pub(super) fn warn(&self, parent: &TrackedParent, problem: &ActiveProblem) {
        self.events.record(parent, EventType::Warning, &problem.reason, &problem.message);
    }

    pub(super) fn clear(&self, source: ProblemSource) {
        self.set(source, Vec::new());
    }

    pub(super) fn queue_conditions(&self, id: ObjectId) {
        let key = SyncKey::Conditions(id);
        let keeps_one = (self.cache.index().parent(id)).is_some_and(|parent| {
            parent.trackers().any(|tracker| tracker.status_condition().is_some())
        });
        // Running it once more is what withdraws its failure.
        if keeps_one || self.store.lock().from(ProblemSource::Sync(key)).next().is_some() {
            self.writes.add([key]);
        }
    }

    pub(super) fn report_stamp(&self, parent: &TrackedParent, changes: &[Change]) {
        let cause = describe_changes(changes, &parent.key);
        let tracker = &*parent.tracker;
        tracing::info!(parent = parent.key.to_string(), tracker, cause, "woke a parent");
        self.clear(ProblemSource::Revert(ObjectId::of(&parent.key)));
        self.events.record(parent, EventType::Normal, "InputsChanged", &cause);
    }

    /// Reports what the index finds wrong with the parent's references.
    pub(super) fn report_references(&self, id: ObjectId) {
        let source = ProblemSource::References(id);
        let next_attempt =
            self.store.lock().from(source).find_map(|(_, problem)| problem.next_attempt);
        let mut problems = Vec::new();
        for (tracker, parent, summary) in self.cache.index().problems(id) {
            let problem =
                ActiveProblem::new(summary.reason.as_str(), &summary.message, next_attempt);
            problems.push((TrackedParent::new(tracker, parent), problem));
        }
        // The installation sees the same, and writes the Events.
        let is_guest = self.cache.installation.guest_for.is_some();
        let news =
            if is_guest { self.set(source, problems) } else { self.announce(source, problems) };
        for (TrackedParent { tracker, key }, problem) in news {
            let (tracker, parent, cause) = (&*tracker, key.to_string(), problem.message);
            // Objects come in any order, and a failed read is logged where it fails.
            if [Reason::Missing, Reason::Unreadable].map(Reason::as_str).contains(&&*problem.reason)
            {
                tracing::info!(tracker, parent, cause, "a parent is waiting");
            } else {
                tracing::warn!(tracker, parent, cause, "a reference is not followed");
            }
        }
    }

    /// Counts looking for a Secret as an attempt for each parent that waits for it.
    pub(super) fn report_look_up(&self, related: ObjectId, next: Option<Instant>) {
        let parents: Vec<_> = self.cache.index().naming(related).map(|parent| parent.id).collect();
        for source in parents.into_iter().map(ProblemSource::References) {
            let again = |(parent, said): (&TrackedParent, &ActiveProblem)| {
                (
                    parent.clone(),
                    ActiveProblem::new(&said.reason, &said.message, next.map(wall_time)),
                )
            };
            let problems = self.store.lock().from(source).map(again).collect();
            self.set(source, problems);
        }
    }

    /// Reports the lost stamps of one parent. Stamping again would only start a fight.
    pub(super) fn report_reverts(&self, lost: Vec<TrackedParent>) {
        const MESSAGE: &str =
            "another writer took the stamp off the pod template; Lanyard does not put it back";
        let Some(TrackedParent { key, .. }) = lost.first() else { return };
        tracing::warn!(parent = key.to_string(), "{MESSAGE}");
        let (source, problem) = (
            ProblemSource::Revert(ObjectId::of(key)),
            ActiveProblem::new("Reverted", MESSAGE, None),
        );
        self.announce(source, lost.into_iter().map(|parent| (parent, problem.clone())).collect());
    }

    fn report_recovery(&self, parent: &TrackedParent) {
        // A problem also ends when its parent does.
        let is_living = self
            .cache
            .index()
            .parent(ObjectId::of(&parent.key))
            .is_some_and(|parent| !parent.is_terminating);
        if is_living && self.store.lock().at(parent).is_none() {
            self.events.record(parent, EventType::Normal, "Recovered", "the problem is gone");
        }
    }
}

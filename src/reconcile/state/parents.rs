//! What the leader remembers of a parent from one version to the next: when it opted out, and stamps
//! that the watch has yet to show.

use std::time::Duration;

use tokio::time::Instant;

use super::{Charge, LeaderState, Now, problems::ProblemSource};
use crate::{
    reconcile::task::{Task, TrackedParent},
    tracking::{ObjectId, Parent, ParentSync, Rollouts, Wake},
};

/// For so long after a workload has opted out, it is still owed its restart if it opts in again.
const GRACE: Duration = Duration::from_secs(30);
/// The API server gives up on a request after this long.
const LONGEST_REQUEST: Duration = Duration::from_mins(1);

/// A write whose slots are taken, although the index does not have it yet.
pub(super) struct Unseen {
    rollouts: Rollouts,
    /// Any version from this one on shows whether it was carried out.
    version: u64,
    /// Until when it may yet be carried out, unless it is known to have been.
    in_doubt_until: Option<Instant>,
}

/// How the index's version of a parent stands to Lanyard's last write.
#[derive(PartialEq)]
pub(in crate::reconcile) enum Standing {
    Usable,
    /// The watch will bring a later one.
    Behind,
    /// Only a read can tell whether the write was carried out.
    NeedsRead,
}

/// What became of a patch that was allowed to stamp.
pub(in crate::reconcile) enum Written<'a> {
    /// With the version that it has made.
    Stamped(&'a [Wake], u64),
    /// A live read showed that no stamp is owed.
    NotOwed,
    Refused,
    /// With the version that it was sent for.
    Unanswered(u64),
}

impl LeaderState {
    pub(in crate::reconcile) fn has_lapsed(&self, id: ObjectId, now: Now) -> bool {
        self.departures.get(&id).is_some_and(|end| *end <= now.instant)
    }

    pub(in crate::reconcile) fn has_unseen_write(&self, id: ObjectId) -> bool {
        self.unseen.contains_key(&id)
    }

    pub(in crate::reconcile) fn standing(&mut self, parent: &Parent, now: Now) -> Standing {
        let Some(unseen) = self.unseen.get(&parent.id) else { return Standing::Usable };
        match unseen.in_doubt_until {
            _ if parent.version() >= unseen.version => _ = self.unseen.remove(&parent.id),
            None => return Standing::Behind,
            Some(end) if end <= now.instant => return Standing::NeedsRead,
            Some(end) => self.run_by(Task::Parent(parent.id), end),
        }
        Standing::Usable
    }

    /// Settles a write of unknown outcome by the version that a read has found.
    pub(in crate::reconcile) fn settle_write(&mut self, id: ObjectId, found: u64) {
        if let Some(unseen) = self.unseen.remove(&id).filter(|unseen| found >= unseen.version) {
            self.unseen.insert(id, Unseen { in_doubt_until: None, ..unseen });
        }
    }

    /// Takes over the rollouts of a parent that has just been read, which the index may not have yet.
    pub(in crate::reconcile) fn adopt_rollouts(&mut self, parent: &Parent, now: Now) {
        let all =
            parent.workloads().map(|(tracker, it)| (tracker.name.clone(), it.rollout.clone()));
        let rollouts: Rollouts = all.filter(|(_, rollout)| !rollout.0.is_empty()).collect();
        if !rollouts.is_empty() && !self.unseen.contains_key(&parent.id) {
            self.stages.observe(parent, &[], &Rollouts::new(), now.wall);
            let unseen = Unseen { rollouts, version: parent.version(), in_doubt_until: None };
            self.unseen.insert(parent.id, unseen);
            self.run_by(Task::Parent(parent.id), now.instant);
        }
    }

    /// Notes how a parent stands. Returns what is left of each of its rollouts of which a part has ended.
    pub(in crate::reconcile) fn observe(&mut self, sync: &ParentSync<'_>, now: Now) -> Rollouts {
        let parent = &sync.parent;
        if sync.keeps_lapsing_debt() {
            let end = *self.departures.entry(parent.id).or_insert(now.instant + GRACE);
            self.run_by(Task::Parent(parent.id), end);
        } else {
            self.departures.remove(&parent.id);
        }
        for suspension in sync.obstacles().iter().filter_map(|it| it.suspension.as_ref()) {
            self.look_again(Task::Parent(parent.id), suspension, now);
        }
        self.report_obstacles(parent, sync.obstacles(), now);
        self.observe_stages(parent, sync.owed(), now)
    }

    fn observe_stages(&mut self, parent: &Parent, owed: &[Wake], now: Now) -> Rollouts {
        let unseen = self.unseen.get(&parent.id).map(|unseen| unseen.rollouts.clone());
        let progress = self.stages.observe(parent, owed, &unseen.unwrap_or_default(), now.wall);
        self.effects
            .due
            .extend(progress.next_end.map(|end| (Task::Parent(parent.id), now.instant_of(end))));
        progress.remaining
    }

    /// Keeps or frees the slots of the `rollouts` that the parent was admitted with.
    pub(in crate::reconcile) fn conclude(
        &mut self,
        parent: &Parent,
        rollouts: Rollouts,
        written: &Written<'_>,
        now: Now,
    ) {
        let task = Task::Parent(parent.id);
        match *written {
            Written::Stamped(wakes, version) => {
                let tracked = |wake: &Wake| TrackedParent::new(&wake.tracker.name, &parent.key);
                let charge = Charge { woken: wakes.iter().map(tracked).collect(), may_flap: true };
                self.settle(task, Some(charge), now);
                self.report_stamps(parent, wakes);
                // A mutating webhook may have undone it, and then no event follows.
                if version > parent.version() {
                    self.unseen
                        .insert(parent.id, Unseen { rollouts, version, in_doubt_until: None });
                }
            }
            Written::Unanswered(sent_for) => {
                self.turns.use_turn(&mut self.pacer, task, now.instant);
                let in_doubt_until = Some(now.instant + LONGEST_REQUEST);
                self.unseen
                    .insert(parent.id, Unseen { rollouts, version: sent_for + 1, in_doubt_until });
            }
            Written::NotOwed => self.settle(task, None, now),
            Written::Refused => {}
        }
        // It waits for no slot until its own retry, or two that are refused would wake each other.
        self.observe_stages(parent, &[], now);
    }

    /// For a parent that is gone.
    pub(in crate::reconcile) fn forget_parent(&mut self, id: ObjectId, now: Now) {
        self.departures.remove(&id);
        self.unseen.remove(&id);
        self.stages.forget(id);
        self.settle(Task::Parent(id), None, now);
        self.clear(ProblemSource::Obstacle(id));
        self.clear(ProblemSource::Revert(id));
    }
}

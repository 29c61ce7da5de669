//! Who is rolling on each changed input, and who waits for them.
//!
//! Each workload carries its own part of this, so a new leader loses only how long one has been ready.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    sync::Arc,
    time::Duration,
};

use jiff::Timestamp;

use crate::{
    api::ObjectKey,
    tracking::{Change, Health, ObjectId, Parent, Rollout, Staged, Tag, Trial, Wake, Workload},
};

/// A Tracker and an input.
type StageKey = (Arc<str>, Tag);

#[derive(Default)]
pub(super) struct Stages {
    by_input: HashMap<StageKey, Stage>,
    roles: HashMap<ObjectId, BTreeMap<StageKey, Role>>,
    /// The waiting workloads that should ask again.
    pub(super) released: Vec<ObjectId>,
}

#[derive(Default)]
struct Stage {
    rolling: BTreeMap<ObjectId, Slot>,
    ready: BTreeSet<ObjectId>,
    degraded: BTreeSet<ObjectId>,
}

#[derive(Clone, PartialEq)]
enum Role {
    Rolling(Slot),
    /// It waits for a slot.
    Ready,
    /// It could not vouch for the value, and has pods to lose. So it goes last, and takes no slot.
    Degraded,
}

#[derive(Clone, PartialEq)]
struct Slot {
    workload: ObjectKey,
    deadline: Timestamp,
    is_retry: bool,
    finished_since: Option<Timestamp>,
}

/// Why a workload may not restart yet.
#[derive(Debug, PartialEq, Eq)]
pub(super) struct Wait {
    pub(super) tracker: Arc<str>,
    pub(super) input: Change,
    /// The workload that has not finished in time.
    pub(super) failed: Option<ObjectKey>,
    /// When the next rollout that it waits for times out.
    pub(super) until: Option<Timestamp>,
}

impl Stages {
    /// Notes what the parent is rolling on and waiting for. Returns, for each of its rollouts that
    /// has finished, when it ends.
    pub(super) fn observe(
        &mut self,
        parent: &Parent,
        owed: &[Wake],
        now: Timestamp,
    ) -> Vec<(Arc<str>, Timestamp)> {
        let (mut roles, mut ends) = (BTreeMap::new(), Vec::new());
        for (name, staged, workload) in staged_workloads(parent) {
            let waiting = match workload.health {
                Health::Ready => Some(Role::Ready),
                Health::Degraded => Some(Role::Degraded),
                Health::Idle | Health::Down => None,
            };
            for change in changes_of(owed, name) {
                roles.extend(waiting.clone().map(|role| ((name.clone(), change.tag), role)));
            }
            if workload.rollout.0.is_empty() {
                continue;
            }
            let is_idle = workload.health == Health::Idle;
            let finished_since = (is_idle || workload.has_finished())
                .then(|| self.finished_since(parent.id, name).unwrap_or(now));
            let min_ready = if is_idle { Duration::ZERO } else { staged.min_ready };
            ends.extend(finished_since.map(|since| (name.clone(), later(since, min_ready))));
            roles.extend(slots(parent, name, staged, &workload.rollout, finished_since));
        }
        self.assign(parent.id, roles);
        ends
    }

    pub(super) fn forget(&mut self, id: ObjectId) {
        self.assign(id, BTreeMap::new());
    }

    pub(super) fn knows(&self, id: ObjectId) -> bool {
        self.roles.contains_key(&id)
    }

    /// Gives the parent its slots under all Trackers, or none. Returns the rollouts to store with the
    /// stamps.
    pub(super) fn admit(
        &mut self,
        parent: &Parent,
        owed: &[Wake],
        now: Timestamp,
    ) -> Result<Vec<(Arc<str>, Rollout)>, Box<Wait>> {
        let (mut rollouts, mut waits) = (Vec::new(), Vec::new());
        let mut roles = self.roles.get(&parent.id).cloned().unwrap_or_default();
        for (name, staged, workload) in staged_workloads(parent) {
            let (changes, mut rollout) = (changes_of(owed, name), workload.rollout.clone());
            let is_ready = workload.health == Health::Ready;
            // The pods of a rollout that is under way read the new values anyway.
            if is_ready || workload.health == Health::Degraded && rollout.0.is_empty() {
                let new = changes.iter().filter(|change| !rollout.0.contains_key(&change.tag));
                waits.extend(
                    new.filter_map(|change| self.wait(name, staged, change, is_ready, now)),
                );
            }
            if is_ready && !changes.is_empty() {
                let tags = changes.iter().map(|change| change.tag).chain(rollout.0.into_keys());
                rollout =
                    Rollout(tags.map(|tag| (tag, Trial { since: now, is_retry: false })).collect());
            } else {
                for change in changes {
                    rollout.0.entry(change.tag).and_modify(|trial| {
                        trial.is_retry |= later(trial.since, staged.timeout) <= now;
                        trial.since = now;
                    });
                }
            }
            if !changes.is_empty() && !rollout.0.is_empty() {
                roles.extend(slots(parent, name, staged, &rollout, None));
                rollouts.push((name.clone(), rollout));
            }
        }
        let until = waits.iter().filter_map(|wait| wait.until).min();
        if let Some(gravest) = waits.into_iter().min_by_key(|wait| wait.failed.is_none()) {
            return Err(Wait { until, ..gravest }.into());
        }
        self.assign(parent.id, roles);
        Ok(rollouts)
    }

    fn wait(
        &self,
        tracker: &Arc<str>,
        staged: &Staged,
        input: &Change,
        is_ready: bool,
        now: Timestamp,
    ) -> Option<Wait> {
        let stage = self.by_input.get(&(tracker.clone(), input.tag))?;
        let has_failed = |slot: &&Slot| slot.deadline <= now && slot.finished_since.is_none();
        let rolling = stage.rolling.values().filter(|slot| !(slot.is_retry && has_failed(slot)));
        let (count, failed) = (rolling.clone().count(), rolling.clone().find(has_failed));
        let is_full =
            if is_ready { count >= staged.max_concurrent } else { count + stage.ready.len() > 0 };
        (is_full || failed.is_some()).then(|| Wait {
            tracker: tracker.clone(),
            input: input.clone(),
            failed: failed.map(|slot| slot.workload.clone()),
            until: rolling.map(|slot| slot.deadline).filter(|deadline| *deadline > now).min(),
        })
    }

    fn finished_since(&self, id: ObjectId, tracker: &str) -> Option<Timestamp> {
        self.roles.get(&id)?.iter().find_map(|((name, _), role)| match role {
            Role::Rolling(slot) if **name == *tracker => slot.finished_since,
            _ => None,
        })
    }

    fn assign(&mut self, id: ObjectId, roles: BTreeMap<StageKey, Role>) {
        let before = self.roles.remove(&id).unwrap_or_default();
        for (key, role) in before.iter().filter(|(key, role)| roles.get(key) != Some(role)) {
            let Some(stage) = self.by_input.get_mut(key) else { continue };
            let frees_others = match role {
                Role::Rolling(_) => stage.rolling.remove(&id).is_some(),
                Role::Ready => stage.ready.remove(&id) && stage.ready.is_empty(),
                Role::Degraded => {
                    stage.degraded.remove(&id);
                    false
                }
            };
            if frees_others {
                self.released.extend(stage.ready.iter().chain(&stage.degraded));
            }
            if stage.rolling.is_empty() && stage.ready.is_empty() && stage.degraded.is_empty() {
                self.by_input.remove(key);
            }
        }
        for (key, role) in &roles {
            let stage = self.by_input.entry(key.clone()).or_default();
            match role {
                Role::Rolling(slot) => _ = stage.rolling.insert(id, slot.clone()),
                Role::Ready => _ = stage.ready.insert(id),
                Role::Degraded => _ = stage.degraded.insert(id),
            }
        }
        if !roles.is_empty() {
            self.roles.insert(id, roles);
        }
    }
}

/// None for a parent that is being deleted.
fn staged_workloads(parent: &Parent) -> impl Iterator<Item = (&Arc<str>, &Staged, &Workload)> {
    let living = (!parent.is_terminating).then(|| parent.workloads()).into_iter().flatten();
    living.filter_map(|(tracker, workload)| Some((&tracker.name, tracker.staged()?, workload)))
}

fn changes_of<'a>(owed: &'a [Wake], tracker: &str) -> &'a [Change] {
    owed.iter().find(|wake| *wake.tracker.name == *tracker).map_or(&[], |wake| &wake.changes)
}

fn slots(
    parent: &Parent,
    tracker: &Arc<str>,
    staged: &Staged,
    rollout: &Rollout,
    finished_since: Option<Timestamp>,
) -> impl Iterator<Item = (StageKey, Role)> {
    rollout.0.iter().map(move |(tag, &Trial { since, is_retry })| {
        let (workload, deadline) = (parent.key.clone(), later(since, staged.timeout));
        (
            (tracker.clone(), *tag),
            Role::Rolling(Slot { workload, deadline, is_retry, finished_since }),
        )
    })
}

fn later(time: Timestamp, period: Duration) -> Timestamp {
    time.checked_add(period).unwrap_or(Timestamp::MAX)
}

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
    tracking::{
        Change, Health, ObjectId, Parent, Rollout, Rollouts, Staged, Tag, Trial, Wake, Workload,
    },
};

/// A Tracker and an input.
type StageKey = (Arc<str>, Tag);
type Roles = BTreeMap<StageKey, Role>;

#[derive(Default)]
pub(super) struct Stages {
    by_input: HashMap<StageKey, Stage>,
    roles: HashMap<ObjectId, Roles>,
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
    /// It could hardly vouch for the value, and has pods to lose. So it waits for the ready ones too.
    Degraded,
}

#[derive(Clone, PartialEq)]
struct Slot {
    workload: ObjectKey,
    deadline: Timestamp,
    is_retry: bool,
    /// Whether the input has changed again.
    is_outdated: bool,
    finished_since: Option<Timestamp>,
}

/// Why a workload may not restart yet.
pub(super) struct Blocked {
    pub(super) input: Change,
    /// The workload that has not finished in time.
    pub(super) failed: Option<ObjectKey>,
    /// When the next rollout that it waits for times out.
    pub(super) until: Option<Timestamp>,
}

/// How a parent's own rollouts stand.
#[derive(Default)]
pub(super) struct Progress {
    /// What is left of each rollout of which some part has ended.
    pub(super) remaining: Rollouts,
    /// When the next part will have been ready for long enough.
    pub(super) next_end: Option<Timestamp>,
}

impl Stages {
    /// Notes what the parent is rolling on and waiting for. `unseen` are rollouts that it may have
    /// although this version does not.
    pub(super) fn observe(
        &mut self,
        parent: &Parent,
        owed: &[Wake],
        unseen: &Rollouts,
        now: Timestamp,
    ) -> Progress {
        let mut roles = Roles::new();
        let mut progress = Progress::default();
        for (name, staged, workload) in staged_workloads(parent) {
            let changes = changes_of(owed, name);
            let waiting = match workload.health {
                Health::Ready => Some(Role::Ready),
                Health::Degraded => Some(Role::Degraded),
                Health::Idle | Health::Down => None,
            };
            roles.extend(
                changes.iter().filter_map(|it| Some(((name.clone(), it.tag), waiting.clone()?))),
            );
            let is_idle = workload.health == Health::Idle;
            let min_ready = if is_idle { Duration::ZERO } else { staged.min_ready };
            let mut remaining = Rollout::default();
            for (tag, trial) in &workload.rollout.0 {
                let key = (name.clone(), *tag);
                let finished_since = (is_idle || workload.has_finished(trial))
                    .then(|| self.finished_since(parent.id, &key).unwrap_or(now));
                let end =
                    finished_since.map(|since| since.saturating_add(min_ready).unwrap_or(since));
                if end.is_none_or(|end| end > now) {
                    remaining.0.insert(*tag, *trial);
                    progress.next_end = progress.next_end.into_iter().chain(end).min();
                }
                let is_outdated = changes.iter().any(|change| change.tag == *tag);
                roles.insert(
                    key,
                    Role::Rolling(Slot {
                        is_outdated,
                        finished_since,
                        ..Slot::new(parent, staged, trial)
                    }),
                );
            }
            if remaining != workload.rollout {
                progress.remaining.insert(name.clone(), remaining);
            }
        }
        roles.extend(slots(parent, unseen));
        self.assign(parent.id, roles);
        progress
    }

    pub(super) fn forget(&mut self, id: ObjectId) {
        self.assign(id, Roles::new());
    }

    /// Gives the parent its slots under all Trackers, or none. Returns the rollouts to store with the
    /// stamps.
    pub(super) fn admit(
        &mut self,
        parent: &Parent,
        owed: &[Wake],
        now: Timestamp,
    ) -> Result<Rollouts, Box<Blocked>> {
        let mut rollouts = Rollouts::new();
        let mut blocks = Vec::new();
        for (name, staged, workload) in staged_workloads(parent) {
            let changes = changes_of(owed, name);
            // It is in the midst of an earlier value, and those who wait may be waiting for that.
            let is_retrying =
                changes.iter().any(|change| workload.rollout.0.contains_key(&change.tag));
            let goes_last = workload.health == Health::Degraded && !is_retrying;
            for change in changes
                .iter()
                .filter(|_| matches!(workload.health, Health::Ready | Health::Degraded))
            {
                let Some(stage) = self.by_input.get(&(name.clone(), change.tag)) else { continue };
                let has_failed =
                    |slot: &&Slot| slot.deadline <= now && slot.finished_since.is_none();
                let is_moot = |slot: &&Slot| {
                    has_failed(slot) && (slot.is_retry || is_retrying && slot.is_outdated)
                };
                let others =
                    stage.rolling.iter().filter(|(id, slot)| **id != parent.id && !is_moot(slot));
                let others = others.map(|(_, slot)| slot);
                let failed = others.clone().find(has_failed).map(|slot| slot.workload.clone());
                // Those that have failed try a newer value alone.
                let is_full = others.clone().count() >= staged.max_concurrent
                    || !is_retrying && others.clone().any(|slot| slot.is_retry);
                if is_full || failed.is_some() || goes_last && !stage.ready.is_empty() {
                    let until = others.map(|slot| slot.deadline).filter(|end| *end > now).min();
                    blocks.push(Blocked { input: change.clone(), failed, until });
                }
            }
            let rollout = workload.rollout_on(changes, staged, now);
            if !changes.is_empty() && !rollout.0.is_empty() {
                rollouts.insert(name.clone(), rollout);
            }
        }
        let until = blocks.iter().filter_map(|blocked| blocked.until).min();
        if let Some(gravest) = blocks.into_iter().min_by_key(|blocked| blocked.failed.is_none()) {
            return Err(Blocked { until, ..gravest }.into());
        }
        let mut roles = self.roles.get(&parent.id).cloned().unwrap_or_default();
        roles.extend(slots(parent, &rollouts));
        self.assign(parent.id, roles);
        Ok(rollouts)
    }

    fn finished_since(&self, id: ObjectId, key: &StageKey) -> Option<Timestamp> {
        if let Role::Rolling(slot) = self.roles.get(&id)?.get(key)? {
            slot.finished_since
        } else {
            None
        }
    }

    fn assign(&mut self, id: ObjectId, roles: Roles) {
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
                let retrying =
                    stage.rolling.iter().filter(|(_, slot)| slot.is_outdated).map(|(id, _)| id);
                self.released.extend(retrying.chain(&stage.ready).chain(&stage.degraded));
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

impl Slot {
    fn new(parent: &Parent, staged: &Staged, trial: &Trial) -> Self {
        Self {
            workload: parent.key.clone(),
            deadline: trial.deadline(staged),
            is_retry: trial.is_retry,
            is_outdated: false,
            finished_since: None,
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

fn slots(parent: &Parent, rollouts: &Rollouts) -> impl Iterator<Item = (StageKey, Role)> {
    staged_workloads(parent).flat_map(move |(name, staged, _)| {
        let trials = rollouts.get(name).into_iter().flat_map(|rollout| &rollout.0);
        trials.map(move |(tag, trial)| {
            ((name.clone(), *tag), Role::Rolling(Slot::new(parent, staged, trial)))
        })
    })
}

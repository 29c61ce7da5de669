//! The wake-ups that are owed, and their turns in the budget.
//!
//! Nothing is ever dropped: a parent that waits keeps its old revision, and is woken for whatever its
//! inputs are by then. A turn is spent when it is used, so none can be saved up. The namespaces that wait take turns.

use std::{
    collections::{BTreeMap, HashMap, HashSet},
    ops::Bound::{Excluded, Unbounded},
    time::Duration,
};

use tokio::time::Instant;

use super::pacer::{Pacer, Pacing};
use crate::{
    reconcile::task::Task,
    tracking::{Digest, Parent, Wake},
};

/// Inputs that never rest hold a restart back for this many quiet periods.
const MAX_QUIET_PERIODS: u32 = 6;

/// What the wait of a restart depends on.
#[derive(Clone, Copy)]
pub(super) struct Restart {
    /// Differs after each change of an input.
    pub(super) inputs: Digest,
    /// The workload's own merge window.
    pub(super) delay: Duration,
}

impl Restart {
    /// Returns the restart among what the parent is owed, if there is one.
    pub(super) fn among(owed: &[Wake], parent: &Parent) -> Option<Self> {
        let is_owed = |name: &str| owed.iter().any(|wake| *wake.tracker.name == *name);
        let restarting = parent.workloads().filter(|(tracker, _)| is_owed(&tracker.name));
        let delay = restarting.map(|(_, workload)| workload.delay()).max()?;
        let stamps: String = owed.iter().map(|wake| &*wake.stamp).collect();
        Some(Self { inputs: Digest::unkeyed(&stamps), delay })
    }
}

/// Why a wake-up waits, and until when.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Delay {
    Merging(Instant),
    Flapping(Instant),
    /// The time is an estimate: [`Turns::next`] tells when it has come.
    Throttled(Instant),
}

#[derive(Default)]
pub(super) struct Turns {
    /// Boxed, since up to half of a table's places are empty.
    owed: HashMap<Task, Box<Owed>>,
    /// Those that wait for the budget: by namespace, and there by ticket.
    lines: BTreeMap<String, BTreeMap<u64, Task>>,
    last_ticket: u64,
    last_served: String,
    /// Those that have a turn and have yet to use it.
    granted: HashSet<Task>,
}

struct Owed {
    since: Instant,
    namespace: String,
    /// Its place in line, which it keeps if a turn comes to nothing.
    ticket: u64,
    /// The estimate of its turn, while it is in line.
    in_line_until: Option<Instant>,
    burst: Option<Burst>,
}

/// Changes to a workload's inputs that come too close together to restart in between.
#[derive(Clone, Copy)]
struct Burst {
    inputs: Digest,
    start: Instant,
    end: Instant,
}

impl Owed {
    /// Until when it waits for further changes.
    fn merges_until(&mut self, pacing: &Pacing, restart: Option<Restart>, now: Instant) -> Instant {
        let merged = self.since + pacing.merge_window;
        let Some(Restart { inputs, delay }) = restart else { return merged };
        let burst = match self.burst {
            Some(burst) if burst.inputs == inputs => burst,
            before => {
                let start = before.filter(|burst| burst.end > now).map_or(now, |burst| burst.start);
                let latest = start + pacing.quiet_period * MAX_QUIET_PERIODS;
                Burst { inputs, start, end: latest.min(now + pacing.quiet_period) }
            }
        };
        self.burst = Some(burst);
        merged.max(self.since + delay).max(burst.end)
    }
}

impl Turns {
    /// Notes that a wake-up is owed, and returns until when it waits for further changes.
    pub(super) fn note(
        &mut self,
        pacing: &Pacing,
        key: Task,
        namespace: &str,
        restart: Option<Restart>,
        now: Instant,
    ) -> Instant {
        self.last_ticket += 1;
        let ticket = self.last_ticket;
        let new = || {
            Box::new(Owed {
                since: now,
                namespace: namespace.to_owned(),
                ticket,
                in_line_until: None,
                burst: None,
            })
        };
        self.owed.entry(key).or_insert_with(new).merges_until(pacing, restart, now)
    }

    /// The same, and returns what it must wait for before the budget counts.
    pub(super) fn delay(
        &mut self,
        pacer: &Pacer,
        key: Task,
        namespace: &str,
        restart: Option<Restart>,
        now: Instant,
    ) -> Option<Delay> {
        let merged = self.note(&pacer.pacing, key, namespace, restart, now);
        let flapping = pacer.breaker_closes(key, now).map(Delay::Flapping);
        flapping.or((merged > now).then_some(Delay::Merging(merged)))
    }

    /// The same, and asks for a turn. `None` means that it has one.
    pub(super) fn request(
        &mut self,
        pacer: &Pacer,
        key: Task,
        namespace: &str,
        restart: Option<Restart>,
        now: Instant,
    ) -> Option<Delay> {
        let delay = self.delay(pacer, key, namespace, restart, now);
        let owed = self.owed.get_mut(&key)?;
        if delay.is_some() {
            return delay;
        } else if let Some(estimate) = owed.in_line_until {
            return Some(Delay::Throttled(estimate));
        }
        let is_free =
            self.lines.is_empty() && pacer.has_turns_at(self.granted.len() + 1, now) <= now;
        if self.granted.contains(&key) || is_free {
            self.granted.insert(key);
            return None;
        }
        let line = self.lines.entry(namespace.to_owned()).or_default();
        line.insert(owed.ticket, key);
        let ahead = line.len() * self.lines.len();
        let estimate = pacer.has_turns_at(self.granted.len() + ahead, now);
        owed.in_line_until = Some(estimate);
        Some(Delay::Throttled(estimate))
    }

    /// Since when the key has been owed its wake-up.
    pub(super) fn owed_since(&self, key: Task) -> Option<Instant> {
        self.owed.get(&key).map(|owed| owed.since)
    }

    /// Those that are owed a wake-up in this namespace, in the order in which they came.
    pub(super) fn owed_in(&self, namespace: &str) -> Vec<Task> {
        let own = self.owed.iter().filter(|(_, owed)| owed.namespace == namespace);
        own.map(|(key, owed)| (owed.ticket, *key))
            .collect::<BTreeMap<_, _>>()
            .into_values()
            .collect()
    }

    /// Gives a turn to the first in the next namespace's line, or else says when to ask again.
    pub(super) fn next(&mut self, pacer: &Pacer, now: Instant) -> Result<Task, Option<Instant>> {
        let later = self.lines.range::<str, _>((Excluded(&*self.last_served), Unbounded));
        let (namespace, line) = later.chain(&self.lines).next().ok_or(None)?;
        let at = pacer.has_turns_at(self.granted.len() + 1, now);
        if at > now {
            return Err(Some(at));
        }
        let key = *line.values().next().ok_or(None)?;
        self.last_served.clone_from(namespace);
        self.leave_line(key);
        self.granted.insert(key);
        Ok(key)
    }

    /// Returns whether it had a turn.
    pub(super) fn give_back(&mut self, key: Task) -> bool {
        self.granted.remove(&key)
    }

    /// Spends the key's turn. A call that was due anyway has none, even if it brings a change along.
    pub(super) fn use_turn(&mut self, pacer: &mut Pacer, key: Task, now: Instant) {
        if self.give_back(key) {
            pacer.spend(now);
        }
    }

    /// Forgets that the key was owed a wake-up.
    pub(super) fn settle(&mut self, key: Task) {
        self.give_back(key);
        self.leave_line(key);
        if self.owed.remove(&key).is_some() && self.owed.is_empty() {
            self.owed.shrink_to_fit();
        }
    }

    pub(super) fn leave_line(&mut self, key: Task) -> Option<()> {
        let owed = self.owed.get_mut(&key)?;
        owed.in_line_until.take()?;
        let line = self.lines.get_mut(&owed.namespace)?;
        line.remove(&owed.ticket);
        if line.is_empty() {
            self.lines.remove(&owed.namespace);
        }
        Some(())
    }
}

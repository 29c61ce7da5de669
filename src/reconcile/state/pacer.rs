//! The limits on wake-ups, and the counts behind the breaker and the budget.

use std::{
    collections::{HashMap, VecDeque},
    str::FromStr,
    time::Duration,
};

use tokio::time::Instant;

use crate::{api::parse_period, reconcile::task::Task};

#[derive(Clone, Copy, Debug)]
pub(crate) struct Pacing {
    pub(crate) merge_window: Duration,
    /// For restarts, from the last change.
    pub(crate) quiet_period: Duration,
    /// For all parents together.
    pub(crate) budget: Rate,
    /// For each parent.
    pub(crate) breaker: Rate,
}

impl Pacing {
    /// The defaults, as they are written on the command line.
    pub(crate) const MERGE_WINDOW: &str = "1s";
    pub(crate) const QUIET_PERIOD: &str = "5s";
    pub(crate) const BUDGET: &str = "300/1m";
    pub(crate) const BREAKER: &str = "10/10m";
}

impl Default for Pacing {
    fn default() -> Self {
        let periods = [Self::MERGE_WINDOW, Self::QUIET_PERIOD].map(parse_period);
        match (periods, [Self::BUDGET, Self::BREAKER].map(str::parse)) {
            ([Ok(merge_window), Ok(quiet_period)], [Ok(budget), Ok(breaker)]) => {
                Self { merge_window, quiet_period, budget, breaker }
            }
            _ => unreachable!("`serve` parses the same constants on every start"),
        }
    }
}

/// So many wake-ups in a period, written as `10/5m`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Rate {
    pub(super) count: u32,
    pub(super) period: Duration,
}

impl FromStr for Rate {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let (count, period) = text.split_once('/').unwrap_or_default();
        let count = count
            .parse()
            .ok()
            .filter(|count| *count > 0)
            .ok_or("expected a count and a period, such as 10/5m")?;
        Ok(Self { count, period: parse_period(period)? })
    }
}

/// Its counts outlast a term.
pub(super) struct Pacer {
    pub(super) pacing: Pacing,
    /// When the budget will be full again, if nothing more is taken from it.
    refilled_at: Option<Instant>,
    /// The latest of each, as many as the breaker allows.
    pub(super) wake_ups: HashMap<Task, VecDeque<Instant>>,
    /// The size of `wake_ups` at which the next sweep is due.
    sweep_at: usize,
}

impl Pacer {
    pub(super) fn new(pacing: Pacing) -> Self {
        Self { pacing, refilled_at: None, wake_ups: HashMap::new(), sweep_at: 0 }
    }

    /// Takes one turn from the budget, which never goes below empty.
    pub(super) fn spend(&mut self, now: Instant) {
        self.refilled_at = Some(now + self.refill_time(1, now).min(self.pacing.budget.period));
    }

    /// When the budget will have this many turns.
    pub(super) fn has_turns_at(&self, turns: usize, now: Instant) -> Instant {
        now + self.refill_time(turns, now).saturating_sub(self.pacing.budget.period)
    }

    /// How long the budget would take to be full again, after this many more turns.
    fn refill_time(&self, turns: usize, now: Instant) -> Duration {
        let Rate { count, period } = self.pacing.budget;
        let spent = self.refilled_at.map_or(Duration::ZERO, |at| at.saturating_duration_since(now));
        spent + period / count * turns.try_into().unwrap_or(u32::MAX)
    }

    /// `None` unless the breaker is open.
    pub(super) fn breaker_closes(&self, key: Task, now: Instant) -> Option<Instant> {
        let (Rate { count, period }, latest) = (self.pacing.breaker, self.wake_ups.get(&key)?);
        let closes = *latest.front()? + period;
        (latest.len() >= count as usize && closes > now).then_some(closes)
    }

    pub(super) fn count_wake_up(&mut self, key: Task, now: Instant) {
        let (Rate { count, period }, latest) = (
            self.pacing.breaker,
            self.wake_ups.entry(key).or_insert_with(|| VecDeque::with_capacity(1)),
        );
        latest.push_back(now);
        latest.drain(..latest.len().saturating_sub(count as usize));
        if self.wake_ups.len() >= self.sweep_at {
            self.wake_ups
                .retain(|_, latest| latest.back().is_some_and(|last| *last + period > now));
            self.sweep_at = 2 * self.wake_ups.len() + 1;
        }
    }
}

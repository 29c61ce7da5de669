//! When an owed wake-up may go ahead: after the merge window, the parent's breaker and the budget.
//!
//! Nothing is ever dropped. A parent that is held keeps its old revision, so it is stamped later,
//! for whatever its inputs are by then.

use std::{
    collections::{HashMap, VecDeque},
    str::FromStr,
    time::Duration,
};

use tokio::time::Instant;

use crate::{api::parse_duration, tracking::ObjectId};

/// A day, which also keeps every sum of times far from overflow.
pub(super) const LONGEST_PERIOD: Duration = Duration::from_hours(24);

#[derive(Clone, Copy, Debug)]
pub(crate) struct Pacing {
    pub(crate) merge_window: Duration,
    /// For all parents together.
    pub(crate) budget: Rate,
    /// For each parent.
    pub(crate) breaker: Rate,
}

impl Pacing {
    /// The defaults, as they are written on the command line.
    pub(crate) const MERGE_WINDOW: &str = "1s";
    pub(crate) const BUDGET: &str = "300/1m";
    pub(crate) const BREAKER: &str = "10/10m";
}

impl Default for Pacing {
    fn default() -> Self {
        match (parse_period(Self::MERGE_WINDOW), Self::BUDGET.parse(), Self::BREAKER.parse()) {
            (Ok(merge_window), Ok(budget), Ok(breaker)) => Self { merge_window, budget, breaker },
            _ => unreachable!("`serve` parses the same constants on every start"),
        }
    }
}

/// So many wake-ups in a period, written as `10/5m`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Rate {
    count: u32,
    period: Duration,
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

pub(crate) fn parse_period(text: &str) -> Result<Duration, &'static str> {
    let period = if text == "0" { Some(Duration::ZERO) } else { parse_duration(text) };
    let period = period.filter(|period| *period <= LONGEST_PERIOD);
    period.ok_or("expected a time of up to 24h, such as 500ms, 10s or 5m")
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Cause {
    Merging,
    Flapping,
    Throttled,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Hold {
    pub(super) cause: Cause,
    pub(super) until: Instant,
}

pub(super) struct Pacer {
    pacing: Pacing,
    /// When the budget will be full again, if nothing more is taken from it.
    refilled_at: Option<Instant>,
    parents: HashMap<ObjectId, History>,
    /// The size of `parents` at which the next sweep is due.
    sweep_at: usize,
}

#[derive(Default)]
struct History {
    owed_since: Option<Instant>,
    /// Its place in the budget. Each has its own, so that thousands do not all wait for the next.
    turn: Option<Instant>,
    /// Its latest wake-ups, as many as the breaker allows.
    wakes: VecDeque<Instant>,
}

impl Pacer {
    pub(super) fn new(pacing: Pacing) -> Self {
        Self { pacing, refilled_at: None, parents: HashMap::new(), sweep_at: 0 }
    }

    /// Notes that a wake-up is owed. `None` means that it may go ahead.
    pub(super) fn hold(&mut self, parent: ObjectId, now: Instant) -> Option<Hold> {
        let Pacing { merge_window, budget, breaker } = self.pacing;
        let history = self.parents.entry(parent).or_default();
        let pending = |cause, until| (until > now).then_some(Hold { cause, until });
        let merged = *history.owed_since.get_or_insert(now) + merge_window;
        let oldest =
            history.wakes.front().filter(|_| history.wakes.len() >= breaker.count as usize);
        oldest
            .and_then(|oldest| pending(Cause::Flapping, *oldest + breaker.period))
            .or_else(|| pending(Cause::Merging, merged))
            .or_else(|| {
                let turn = *history.turn.get_or_insert_with(|| {
                    let refilled_at = self.refilled_at.map_or(now, |at| at.max(now))
                        + budget.period / budget.count;
                    self.refilled_at = Some(refilled_at);
                    now + (refilled_at - now).saturating_sub(budget.period)
                });
                pending(Cause::Throttled, turn)
            })
    }

    /// Nothing is owed any longer: the parent was woken, or its inputs are as they were, or it is gone.
    pub(super) fn settle(&mut self, parent: ObjectId, was_woken: bool, now: Instant) {
        let Some(history) = self.parents.get_mut(&parent) else {
            return;
        };
        let Rate { count, period } = self.pacing.breaker;
        (history.owed_since, history.turn) = (None, None);
        history.wakes.extend(was_woken.then_some(now));
        history.wakes.drain(..history.wakes.len().saturating_sub(count as usize));
        if self.parents.len() >= self.sweep_at {
            self.parents.retain(|_, history| {
                history.owed_since.is_some()
                    || history.wakes.back().is_some_and(|last| *last + period > now)
            });
            self.sweep_at = 2 * self.parents.len() + 1;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A pacer, and seconds on its clock.
    fn pacer(
        merge_window: &str,
        budget: &str,
        breaker: &str,
    ) -> (Pacer, impl Fn(u64) -> Instant + use<>) {
        let pacing = Pacing {
            merge_window: parse_period(merge_window).unwrap(),
            budget: budget.parse().unwrap(),
            breaker: breaker.parse().unwrap(),
        };
        let start = Instant::now();
        (Pacer::new(pacing), move |seconds| start + Duration::from_secs(seconds))
    }

    fn parent(number: u64) -> ObjectId {
        ObjectId::new("", "Pod", "shop", &number.to_string())
    }

    #[test]
    fn the_merge_window_runs_from_the_first_change() {
        let (mut pacer, at) = pacer("5s", "100/1s", "100/1s");
        let merging = |until| Some(Hold { cause: Cause::Merging, until: at(until) });
        assert_eq!(
            [0, 4, 5].map(|now| pacer.hold(parent(0), at(now))),
            [merging(5), merging(5), None]
        );
        pacer.settle(parent(0), true, at(5));
        assert_eq!(pacer.hold(parent(0), at(6)), merging(11));
    }

    #[test]
    fn the_budget_lets_a_burst_through_and_gives_the_rest_their_turns() {
        let (mut pacer, at) = pacer("0", "2/10s", "100/1s");
        let throttled = |until| Some(Hold { cause: Cause::Throttled, until: at(until) });
        assert_eq!(
            [0, 1, 2, 3, 2].map(|number| pacer.hold(parent(number), at(0))),
            [None, None, throttled(5), throttled(10), throttled(5)]
        );
        assert_eq!(pacer.hold(parent(2), at(5)), None);
        assert_eq!(
            [4, 5, 6].map(|number| pacer.hold(parent(number), at(100))),
            [None, None, throttled(105)]
        );
    }

    #[test]
    fn the_breaker_holds_one_parent_until_its_oldest_wake_up_has_aged() {
        let (mut pacer, at) = pacer("0", "100/1s", "2/60s");
        for now in [0, 10] {
            assert_eq!(pacer.hold(parent(0), at(now)), None);
            pacer.settle(parent(0), true, at(now));
        }
        let flapping = |until| Some(Hold { cause: Cause::Flapping, until: at(until) });
        assert_eq!([0, 1].map(|number| pacer.hold(parent(number), at(20))), [flapping(60), None]);
        assert_eq!(pacer.hold(parent(0), at(60)), None);
        pacer.settle(parent(0), true, at(60));
        assert_eq!(pacer.hold(parent(0), at(61)), flapping(70));
    }

    #[test]
    fn parents_that_have_been_quiet_are_forgotten() {
        let (mut pacer, at) = pacer("0", "100/1s", "2/10s");
        for number in 0..1000 {
            pacer.hold(parent(number), at(number));
            pacer.settle(parent(number), true, at(number));
        }
        assert!(pacer.parents.len() <= 21, "{}", pacer.parents.len());
    }

    #[test]
    fn a_bad_rate_is_refused() {
        assert_eq!("10/5m".parse(), Ok(Rate { count: 10, period: Duration::from_mins(5) }));
        for bad in ["", "10", "0/1s", "-1/1s", "1/", "1/-1s", "1/25h", "1/1x"] {
            assert!(bad.parse::<Rate>().is_err(), "{bad}");
        }
    }
}

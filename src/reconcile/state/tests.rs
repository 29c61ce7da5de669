//! The limits on wake-ups.

use std::time::Duration;

use super::*;
use crate::{api::parse_period, tracking::Digest};

/// Pacing on a clock of whole seconds. Parents from 1000 on are in a second namespace.
struct Clocked {
    pacer: Pacer,
    turns: Turns,
    start: Instant,
}

fn key(number: u64) -> Task {
    Task::Parent(ObjectId::new("", "Pod", "", &number.to_string()))
}

impl Clocked {
    fn new(merge_window: &str, budget: &str, breaker: &str) -> Self {
        let (budget, breaker) = (budget.parse().unwrap(), breaker.parse().unwrap());
        let pacer = Pacer::new(Pacing {
            merge_window: parse_period(merge_window).unwrap(),
            budget,
            breaker,
            ..Pacing::default()
        });
        Self { pacer, turns: Turns::default(), start: Instant::now() }
    }

    fn at(&self, seconds: u64) -> Instant {
        self.start + Duration::from_secs(seconds)
    }

    fn spend(&mut self, key: Task, now: Instant) {
        self.turns.use_turn(&mut self.pacer, key, now);
        self.pacer.count_wake_up(key, now);
        self.turns.settle(key);
    }

    /// Wakes the parent, unless it must wait.
    fn wake(&mut self, number: u64, now: u64) -> Option<Delay> {
        let (now, namespace) = (self.at(now), if number < 1000 { "busy" } else { "quiet" });
        let delay = self.turns.request(&self.pacer, key(number), namespace, None, now);
        if delay.is_none() {
            self.spend(key(number), now);
        }
        delay
    }

    /// Wakes all whose turn has come.
    fn serve(&mut self, now: u64) -> Vec<Task> {
        let (now, mut served) = (self.at(now), Vec::new());
        while let Ok(key) = self.turns.next(&self.pacer, now) {
            served.push(key);
        }
        for key in &served {
            self.spend(*key, now);
        }
        served
    }
}

#[test]
fn the_merge_window_runs_from_the_first_change() {
    let mut pacing = Clocked::new("5s", "100/1s", "100/1s");
    let [first, second] = [5, 11].map(|until| Some(Delay::Merging(pacing.at(until))));
    assert_eq!([0, 4, 5, 6].map(|now| pacing.wake(0, now)), [first, first, None, second]);
}

#[test]
fn a_restart_waits_for_quiet_and_for_its_own_delay_but_not_for_ever() {
    // Each change is a time and the inputs from then on. The result is when the restart is due.
    let due = |delay, changes: &[(u64, u64)]| {
        let mut pacing = Clocked::new("1s", "100/1s", "100/1s");
        let delays = changes.iter().map(|(now, inputs)| {
            let inputs = Digest::unkeyed(&inputs.to_string());
            let restart = Some(Restart { inputs, delay: Duration::from_secs(delay) });
            let now = pacing.at(*now);
            pacing.turns.request(&pacing.pacer, key(0), "shop", restart, now)
        });
        let Some(Some(Delay::Merging(until))) = delays.last() else { panic!("it is not held") };
        (until - pacing.start).as_secs()
    };
    assert_eq!(due(0, &[(0, 1), (2, 2), (4, 3), (6, 3)]), 9);
    assert_eq!(due(60, &[(0, 1), (2, 2)]), 60);
    assert_eq!(due(0, &(0..30).map(|now| (now, now)).collect::<Vec<_>>()), 30);
    assert_eq!(due(0, &[(0, 1), (600, 2)]), 605, "one that was held for long");
}

#[test]
fn the_budget_lets_a_burst_through_and_no_turn_is_saved_up() {
    let mut pacing = Clocked::new("0", "2/10s", "100/1s");
    let [first, second] = [5, 10].map(|until| Some(Delay::Throttled(pacing.at(until))));
    assert_eq!(
        [0, 1, 2, 3, 2].map(|number| pacing.wake(number, 0)),
        [None, None, first, second, first]
    );
    (4..20).for_each(|number| _ = pacing.wake(number, 0));
    assert_eq!([4, 5, 100, 104, 105].map(|now| pacing.serve(now).len()), [0, 1, 2, 0, 1]);
}

#[test]
fn namespaces_take_turns_and_a_turn_that_is_not_used_costs_nothing() {
    let mut pacing = Clocked::new("0", "1/10s", "100/1s");
    (0..400).chain([1000]).for_each(|number| _ = pacing.wake(number, 0));
    assert_eq!([10, 20, 30].map(|now| pacing.serve(now)), [1, 1000, 2].map(|number| [key(number)]));
    let now = pacing.at(40);
    assert_eq!(pacing.turns.next(&pacing.pacer, now), Ok(key(3)));
    pacing.turns.give_back(key(3));
    assert!(pacing.wake(3, 40).is_some());
    assert_eq!(pacing.turns.next(&pacing.pacer, now), Ok(key(3)), "it kept its place");
    (3..400).for_each(|number| pacing.turns.settle(key(number)));
    assert_eq!(pacing.wake(1000, 40), None);
}

#[test]
fn the_breaker_holds_one_parent_until_its_oldest_wake_up_has_aged() {
    let mut pacing = Clocked::new("0", "100/1s", "2/60s");
    let [first, second] = [60, 70].map(|until| Some(Delay::Flapping(pacing.at(until))));
    assert_eq!([0, 10, 20].map(|now| pacing.wake(0, now)), [None, None, first]);
    assert_eq!(
        [(1, 20), (0, 60), (0, 61)].map(|(number, now)| pacing.wake(number, now)),
        [None, None, second]
    );
}

#[test]
fn parents_that_have_been_quiet_are_forgotten() {
    let mut pacing = Clocked::new("0", "100/1s", "2/10s");
    (0..1000).for_each(|number| assert_eq!(pacing.wake(number, number), None));
    assert!(pacing.pacer.wake_ups.len() <= 21, "{}", pacing.pacer.wake_ups.len());
}

#[test]
fn a_bad_rate_is_refused() {
    assert_eq!("10/5m".parse(), Ok(Rate { count: 10, period: Duration::from_mins(5) }));
    for bad in ["", "10", "0/1s", "-1/1s", "1/", "1/-1s", "1/25h", "1/1x"] {
        assert!(bad.parse::<Rate>().is_err(), "{bad}");
    }
}

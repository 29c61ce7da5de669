//! Every wait ends, and shows while it lasts.

use std::{sync::Arc, time::Duration};

use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::time::{Instant, sleep};

use super::{
    network::Fault,
    now,
    objects::{self, OptIn, deployment, with},
    simulate, wait,
    world::World,
};
use crate::reconcile::{Failure, Outcome, Reconciler, Request};

fn database(number: usize) -> Value {
    objects::parent("Database", &format!("parent-{number}"), &json!(["db", "tls"]))
}

/// Lanyard starts with these limits, and the parents are at rest.
async fn paced(merge_window: u64, budget: &str, breaker: &str, parents: usize) -> World {
    let mut world = World::with(
        &[objects::stamping_tracker()],
        &(0..parents).map(database).collect::<Vec<_>>(),
    )
    .await;
    world.stop();
    world.pacing.merge_window = Duration::from_secs(merge_window);
    world.pacing.budget = budget.parse().unwrap();
    world.pacing.breaker = breaker.parse().unwrap();
    world.start().await;
    world
}

/// In how many seconds, to the nearest, the wait of the Tracker's first problem ends.
fn seconds_left(world: &World, tracker: &str) -> i128 {
    let end = world.problems(tracker)[0].1.next_attempt.unwrap();
    (now().duration_until(end).as_millis() + 500) / 1000
}

#[test]
fn changes_within_the_window_are_one_wake_up_for_the_last_value() {
    simulate(async {
        let mut world = paced(10, "9/1s", "9/1s", 1).await;
        for (secret, password) in [("db", "two"), ("tls", "two"), ("db", "three")] {
            world.rotate(secret, password).await;
            wait(3).await;
        }
        assert_eq!(
            (world.wake_ups(&database(0)), world.reasons("databases")),
            (0, vec!["parent-0 Delayed".to_owned()])
        );
        wait(2).await;
        assert_eq!(world.wake_ups(&database(0)), 1);
        world.stop();
        world.start().await;
        wait(60).await;
        assert_eq!(world.wake_ups(&database(0)), 1);
    });
}

#[test]
fn the_breaker_shows_a_flapping_parent_and_the_last_value_is_applied_in_the_end() {
    simulate(async {
        let world = paced(0, "9/1s", "2/60s", 1).await;
        for (password, waiting) in [("a", 0), ("b", 0), ("a", 1), ("b", 1), ("last", 1)] {
            world.rotate("db", password).await;
            wait(2).await;
            assert_eq!(world.waiting("Flapping"), waiting, "{password}");
        }
        assert_eq!((world.wake_ups(&database(0)), seconds_left(&world, "databases")), (2, 50));
        wait(600).await;
        assert_eq!((world.wake_ups(&database(0)), world.waiting("Flapping")), (3, 0));
        assert_eq!((world.reasons("databases").len(), world.events("Flapping").len()), (0, 1));
    });
}

#[test]
fn the_budget_gives_a_burst_and_then_its_rate_even_to_the_next_leader() {
    simulate(async {
        let mut world = paced(0, "3/30s", "9/1s", 8).await;
        let total =
            |world: &World| (0..8).map(|number| world.wake_ups(&database(number))).sum::<usize>();
        world.rotate("db", "two").await;
        wait(1).await;
        assert_eq!(
            (total(&world), world.waiting("Throttled"), world.reasons("databases").len()),
            (3, 5, 5)
        );
        world.kill(0);
        world.elect(1);
        for woken in [3, 4, 5, 6, 7, 8, 8] {
            wait(1).await;
            assert_eq!(total(&world), woken);
            wait(9).await;
        }
        assert_eq!(
            (
                world.waiting("Throttled"),
                world.metric("lanyard_wakeups_total{tracker=\"databases\"}")
            ),
            (0, 5)
        );
    });
}

#[test]
fn a_pause_period_shows_with_its_end_and_the_quiet_period_does_not() {
    simulate(async {
        let pause = json!({"metadata": {"annotations": {"deployment.reloader.stakater.com/pause-period": "2h"}}});
        let [paused, plain] =
            ["paused", "plain"].map(|name| deployment(name, &["db"], OptIn::Auto));
        let world = World::with(
            &objects::restarting_trackers(&Value::Null),
            &[with(paused.clone(), &pause), plain],
        )
        .await;
        world.rotate("db", "two").await;
        wait(2).await;
        assert_eq!(world.reasons("reloader-deployments"), ["paused Delayed"]);
        assert_eq!(
            (seconds_left(&world, "reloader-deployments"), world.waiting("Delayed")),
            (7198, 1)
        );
        wait(7197).await;
        assert_eq!(world.wake_ups(&paused), 0);
        wait(2).await;
        assert_eq!((world.wake_ups(&paused), world.waiting("Delayed")), (1, 0));
        let [event] = &world.events("Delayed")[..] else { panic!("not one Event") };
        assert!(
            event["message"].as_str().unwrap().ends_with("until 2027-01-15T10:00:11Z"),
            "{event}"
        );
    });
}

#[test]
fn a_restart_that_lacks_an_input_shows_until_it_returns() {
    simulate(async {
        let web = deployment("web", &["db"], OptIn::Label);
        let world =
            World::with(&objects::restarting_trackers(&Value::Null), std::slice::from_ref(&web))
                .await;
        world.delete(&objects::secret("db", "")).await;
        wait(60).await;
        assert_eq!((world.wake_ups(&web), world.waiting("HeldBack")), (0, 1));
        world.replace(&objects::secret("db", "two")).await;
        wait(10).await;
        assert_eq!((world.wake_ups(&web), world.waiting("HeldBack")), (1, 0));
    });
}

#[test]
fn a_refused_stamp_shows_and_is_tried_again_less_and_less_often() {
    simulate(async {
        let world = paced(0, "99/1s", "9/1s", 1).await;
        world.network.state.lock().planned.extend([("databases", Fault::Refused(403)); 6]);
        world.rotate("db", "two").await;
        wait(12).await;
        assert_eq!(
            (world.wake_ups(&database(0)), world.reasons("databases")),
            (0, vec!["parent-0 RequestFailed".to_owned()])
        );
        wait(2).await;
        assert_eq!((world.wake_ups(&database(0)), world.reasons("databases").len()), (1, 0));
        assert_eq!(world.events("Recovered").len(), 1);
    });
}

#[test]
fn every_event_arrives_at_a_bounded_rate_and_one_that_is_refused_is_counted() {
    const PARENTS: usize = 1000;
    simulate(async {
        let world = paced(0, "9999/1s", "9/1s", PARENTS).await;
        let faults = [Fault::Refused(403), Fault::Refused(429), Fault::Refused(503)];
        world.network.state.lock().planned.extend(faults.map(|fault| ("events", fault)));
        world.delete(&objects::secret("db", "")).await;
        wait(60).await;
        assert_eq!(
            world.events("Missing").len() + world.events("InputsChanged").len(),
            2 * PARENTS - 1
        );
        assert_eq!(world.metric("lanyard_events_dropped_total"), 1);
        let times = |plural: &str| {
            world
                .writes()
                .filter(|it| it.address.plural == plural)
                .map(|it| it.time)
                .collect::<Vec<_>>()
        };
        let (events, last_stamp) = (times("events"), times("databases").pop().unwrap());
        assert!(events.iter().filter(|time| **time < last_stamp).count() < 30);
        assert!(events.windows(105).all(|run| run[0] + Duration::from_secs(1) < run[104]));
    });
}

/// Notes when it is called, and answers after `time`.
struct Scripted {
    calls: Mutex<Vec<Instant>>,
    time: Duration,
    answer: fn(usize) -> Result<Outcome, Failure>,
}

impl Reconciler for Scripted {
    async fn reconcile(&self, _: &Request) -> Result<Outcome, Failure> {
        self.calls.lock().push(Instant::now());
        sleep(self.time).await;
        (self.answer)(self.calls.lock().len())
    }
}

async fn with_reconciler(
    parents: usize,
    seconds: u64,
    answer: fn(usize) -> Result<Outcome, Failure>,
) -> (World, Arc<Scripted>) {
    let mut world = World::new(0, &[objects::tracker("Broker", &json!({"reconciler": {}}))]).await;
    let reconciler =
        Arc::new(Scripted { calls: Mutex::default(), time: Duration::from_secs(seconds), answer });
    world.embedded.insert("brokers".to_owned(), reconciler.clone());
    for number in 0..parents {
        world.replace(&objects::parent("Broker", &format!("broker-{number}"), &json!([]))).await;
    }
    world.start().await;
    (world, reconciler)
}

#[test]
fn a_failing_call_backs_off_and_a_rate_limit_holds_even_for_a_change() {
    simulate(async {
        let answer = |call| match call {
            ..5 => Err(Failure::new("disk is full")),
            5 => Err(Failure::throttled(Some(Duration::from_hours(1)))),
            6 => Ok(Outcome::new().requeue_after(Duration::from_mins(1))),
            _ => Ok(Outcome::new()),
        };
        let (world, reconciler) = with_reconciler(1, 0, answer).await;
        wait(10).await;
        world
            .patch(
                &objects::parent("Broker", "broker-0", &Value::Null),
                &json!({"spec": {"size": 2}}),
            )
            .await;
        assert!(
            world.problems("brokers")[0].1.message.starts_with("disk is full; throttled until 2")
        );
        wait(7200).await;
        let tenths: Vec<_> = reconciler
            .calls
            .lock()
            .windows(2)
            .map(|it| (it[1] - it[0]).as_millis() / 100)
            .collect();
        assert_eq!((tenths, world.reasons("brokers").len()), (vec![2, 4, 8, 16, 36_000, 600], 0));
    });
}

#[test]
fn a_tracker_has_sixteen_calls_in_flight_and_shows_those_that_wait() {
    simulate(async {
        let (world, reconciler) = with_reconciler(20, 30, |_| Ok(Outcome::new())).await;
        wait(10).await;
        assert_eq!((reconciler.calls.lock().len(), world.waiting("Throttled")), (16, 4));
        wait(30).await;
        assert_eq!((reconciler.calls.lock().len(), world.waiting("Throttled")), (20, 0));
    });
}

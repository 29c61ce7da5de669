//! A freeze, and windows.

use std::{
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering},
    },
    time::Duration,
};

use serde_json::{Value, json};

use super::{
    objects::{self, OptIn, SUSPEND, deployment, with},
    simulate, wait,
    world::World,
};
use crate::{
    admission::tests::catalog,
    reconcile::{Failure, Outcome, Reconciler, Request},
};

fn trackers(spec: &Value) -> Vec<Value> {
    let others =
        [objects::stamping_tracker(), objects::tracker("Broker", &json!({"reconciler": {}}))];
    let all = objects::restarting_trackers(&Value::Null).into_iter().chain(others);
    all.map(|tracker| with(tracker, &json!({"spec": spec}))).collect()
}

fn parents() -> [Value; 3] {
    let uses = json!(["db"]);
    [
        deployment("web", &["db"], OptIn::Label),
        objects::parent("Database", "orders", &uses),
        objects::parent("Broker", "queue", &uses),
    ]
}

#[derive(Default)]
struct CountsChanges(AtomicUsize);

impl Reconciler for CountsChanges {
    async fn reconcile(&self, request: &Request) -> Result<Outcome, Failure> {
        self.0.fetch_add(request.inputs_changed().into(), Ordering::Relaxed);
        Ok(Outcome::new())
    }
}

struct Scene {
    world: World,
    changes: Arc<CountsChanges>,
}

impl Scene {
    /// It is 08:00:11 UTC when this returns.
    async fn start(spec: &Value) -> Self {
        let mut world = World::new(0, &trackers(spec)).await;
        let changes = Arc::<CountsChanges>::default();
        world.embedded.insert("brokers".to_owned(), changes.clone());
        world.start().await;
        for object in [objects::secret("db", "one")].iter().chain(&parents()) {
            world.replace(object).await;
        }
        wait(10).await;
        Self { world, changes }
    }

    fn wake_ups(&self) -> [usize; 3] {
        let [web, orders, _] = parents().map(|parent| self.world.wake_ups(&parent));
        [web, orders, self.changes.0.load(Ordering::Relaxed)]
    }

    async fn freeze(&mut self, what: &str, is_frozen: bool) {
        let label = json!({"metadata": {"labels": {SUSPEND: is_frozen.then_some("true")}}});
        match what {
            "Tracker" => {
                let definitions = catalog(&trackers(&json!({"suspend": is_frozen}))).definitions;
                self.world.define(definitions, Duration::ZERO).await;
            }
            "Namespace" => {
                self.world.patch(&objects::namespace(), &objects::suspend(is_frozen)).await;
            }
            "Namespace's label" => self.world.patch(&objects::namespace(), &label).await,
            _ => {
                for parent in parents() {
                    self.world.patch(&parent, &objects::suspend(is_frozen)).await;
                }
            }
        }
        wait(2).await;
    }
}

#[test]
fn wake_ups_wait_across_leaders_and_come_once_when_the_freeze_is_lifted() {
    for what in ["parent", "Namespace", "Namespace's label", "Tracker"] {
        simulate(async {
            let mut scene = Scene::start(&json!({})).await;
            scene.freeze(what, true).await;
            for password in ["two", "three"] {
                scene.world.rotate("db", password).await;
                wait(60).await;
            }
            assert_eq!(scene.world.events("Suspended").len(), 3, "{what}");
            scene.world.kill(0);
            scene.world.elect(1);
            wait(3600).await;
            assert_eq!((scene.wake_ups(), scene.world.waiting("Suspended")), ([0; 3], 3), "{what}");
            assert_eq!(scene.world.reasons("deployments"), ["web Suspended"]);
            scene.freeze(what, false).await;
            assert_eq!((scene.wake_ups(), scene.world.waiting("Suspended")), ([1; 3], 0), "{what}");
            wait(600).await;
            assert_eq!(scene.wake_ups(), [1; 3], "{what}");
        });
    }
}

#[test]
fn a_window_opens_on_the_minute_and_waiting_for_it_costs_no_request() {
    simulate(async {
        let when = "now().getHours('Europe/Berlin') < 11 && object.metadata.name != 'orders'";
        let scene = Scene::start(&json!({"suspendWhen": when})).await;
        scene.world.rotate("db", "two").await;
        wait(49).await;
        let writes = scene.world.network.state.lock().writes_sent;
        wait(2 * 3600 - 61).await;
        assert_eq!(
            (scene.wake_ups(), scene.world.network.state.lock().writes_sent),
            ([0, 1, 0], writes)
        );
        wait(2).await;
        assert_eq!(scene.wake_ups(), [1; 3]);
    });
}

#[test]
fn an_expression_that_fails_suspends_and_says_so() {
    simulate(async {
        let scene =
            Scene::start(&json!({"suspendWhen": "object.metadata.labels.frozen == 'yes'"})).await;
        scene.world.rotate("db", "two").await;
        wait(600).await;
        let (_, problem) = &scene.world.problems("databases")[0];
        assert_eq!((scene.wake_ups(), &*problem.reason), ([0; 3], "Suspended"));
        assert!(
            problem.message.contains("`suspendWhen` fails: no such key"),
            "{}",
            problem.message
        );
        assert!(scene.world.events("Suspended").iter().all(|event| event["type"] == "Warning"));
        scene.world.patch(&parents()[1], &json!({"metadata": {"labels": {"frozen": "no"}}})).await;
        wait(2).await;
        assert_eq!(scene.wake_ups(), [0, 1, 0]);
    });
}

//! Changes that come just when no revision can tell of them.

use std::time::Duration;

use serde_json::{Value, json};
use tokio::time::Instant;

use super::{
    objects::{self, EXEMPTION, OptIn, deployment, with},
    simulate, wait,
    world::World,
};
use crate::admission::tests::catalog;

fn trackers() -> Vec<Value> {
    [objects::restarting_trackers(&Value::Null), vec![objects::stamping_tracker()]].concat()
}

fn database(name: &str) -> Value {
    objects::parent("Database", name, &json!(["db"]))
}

fn both(name: &str) -> [Value; 2] {
    [deployment(name, &["db"], OptIn::Label), database(name)]
}

#[test]
fn a_restart_outlasts_any_change_of_how_the_workload_opts_in() {
    use OptIn::{Auto, Label, Names, None};
    let routes: [&[OptIn]; 6] = [
        &[Auto, Names],
        &[Auto, Label],
        &[Names, Label],
        &[Label, Names, Auto],
        &[Auto, None, Label],
        &[Names, None, Names],
    ];
    for (route, is_webhook_down) in
        routes.into_iter().flat_map(|route| [(route, false), (route, true)])
    {
        for is_rotated in [false, true] {
            simulate(async {
                let web = deployment("web", &["db"], route[0]);
                let world = World::with(&trackers(), std::slice::from_ref(&web)).await;
                // An earlier restart must not be taken for one that is still owed.
                world.rotate("db", "two").await;
                wait(20).await;
                world.set_webhook_down(is_webhook_down);
                world.rotate("db", if is_rotated { "three" } else { "two" }).await;
                for how in &route[1..] {
                    wait(is_webhook_down.into()).await;
                    world.patch(&web, &objects::opt_in(&web, *how)).await;
                    wait(1).await;
                }
                wait(60).await;
                let case =
                    format!("{route:?}, rotated: {is_rotated}, webhook down: {is_webhook_down}");
                assert_eq!(world.wake_ups(&web), 1 + usize::from(is_rotated), "{case}");
            });
        }
    }
}

#[test]
fn a_workload_that_stays_out_loses_its_records_and_is_not_restarted() {
    simulate(async {
        let web = deployment("web", &["db"], OptIn::Auto);
        let world = World::with(&trackers(), std::slice::from_ref(&web)).await;
        world.rotate("db", "two").await;
        world.patch(&web, &objects::opt_in(&web, OptIn::None)).await;
        wait(31).await;
        let metadata = &world.get(&web)["metadata"];
        assert_eq!([&metadata["labels"], &metadata["annotations"]], [&Value::Null; 2]);
        assert_eq!(world.wake_ups(&web), 0);
    });
}

#[test]
fn a_parent_that_is_written_while_lanyard_is_down_is_woken_for_a_later_change_only() {
    for pause in [0, 3] {
        simulate(async {
            let mut world = World::with(&trackers(), &both("replaced")).await;
            world.stop();
            for parent in [both("early"), both("replaced")].concat() {
                world.replace(&parent).await;
            }
            wait(pause).await;
            world.rotate("db", "two").await;
            wait(1).await;
            for parent in both("late") {
                world.replace(&parent).await;
            }
            wait(5).await;
            world.start().await;
            wait(60).await;
            let wake_ups =
                ["early", "replaced", "late"].map(|name| both(name).map(|it| world.wake_ups(&it)));
            assert_eq!(wake_ups, [[1, 1], [1, 1], [0, 0]], "{pause} s between the two");
        });
    }
}

#[test]
fn a_first_install_an_upgrade_and_opting_in_wake_nobody() {
    simulate(async {
        let mut world = World::new(0, &trackers()).await;
        let late = deployment("late", &["db"], OptIn::None);
        world.replace(&objects::secret("db", "one")).await;
        for parent in both("web").iter().chain([&late]) {
            world.replace(parent).await;
        }
        wait(3).await;
        world.rotate("db", "two").await;
        world.start().await;
        wait(30).await;
        assert_eq!(both("web").map(|it| world.wake_ups(&it)), [0, 0]);

        // The record of 0.2.0 does not say since when a Tracker has been in force.
        world.stop();
        let record = with(
            objects::named("v1", "ConfigMap", "lanyard-record"),
            &json!({"metadata": {"namespace": "lanyard-system"}}),
        );
        world
            .patch(&record, &json!({"data": {"databases": r#"{"parents":[],"related":[]}"#}}))
            .await;
        world.replace(&database("old")).await;
        wait(3).await;
        world.rotate("db", "three").await;
        world.start().await;
        wait(30).await;
        world.set_webhook_down(true);
        world.patch(&late, &objects::opt_in(&late, OptIn::Label)).await;
        wait(30).await;
        assert_eq!([&database("old"), &late].map(|it| world.wake_ups(it)), [0, 0]);
    });
}

#[test]
fn a_new_key_wakes_for_a_change_that_came_after_the_last_leader() {
    simulate(async {
        let other = deployment("other", &["tls"], OptIn::Label);
        let mut world =
            World::with(&trackers(), &[&both("web")[..], std::slice::from_ref(&other)].concat())
                .await;
        world.rotate("tls", "two").await;
        wait(6).await;
        world.stop();
        world.rotate("db", "two").await;
        world.put_key(2).await;
        wait(10).await;
        world.start().await;
        wait(60).await;
        assert_eq!(
            (both("web").map(|it| world.wake_ups(&it)), world.wake_ups(&other)),
            ([1, 1], 1)
        );
    });
}

#[test]
fn a_wake_up_that_waits_outlasts_an_edit_of_the_tracker() {
    simulate(async {
        let mut world = World::with(&trackers(), &both("web")).await;
        world.rotate("db", "two").await;
        tokio::time::sleep(Duration::from_millis(500)).await;
        world.define(catalog(&with_further_reference()).definitions, Duration::ZERO).await;
        wait(60).await;
        assert_eq!(both("web").map(|it| world.wake_ups(&it)), [1, 1]);
    });
}

#[test]
fn a_workload_that_comes_back_to_its_orphans_rolls_once_if_their_secret_has_changed() {
    for (has_records, is_rotated, image, expected) in [
        (true, false, "first", 0),
        (true, true, "first", 1),
        (true, true, "second", 1),
        (false, false, "first", 0),
        (false, true, "first", 1),
    ] {
        simulate(async {
            let web = deployment("web", &["db"], OptIn::Label);
            let world = World::with(&trackers(), std::slice::from_ref(&web)).await;
            world.rotate("db", "two").await;
            wait(10).await;
            // A stand-in for the ReplicaSet, to which the Deployment controller copies the annotations.
            let stored = world.get(&web);
            let annotations = has_records.then_some(&stored["metadata"]["annotations"]);
            let template = with(
                stored["spec"]["template"].clone(),
                &json!({"metadata": {"labels": {"pod-template-hash": "1"}}}),
            );
            let copied = json!({"metadata": {"labels": {"app": "web"}, "annotations": annotations}, "spec": {"template": template}});
            world.replace(&with(objects::named("apps/v1", "ReplicaSet", "web-1"), &copied)).await;
            world.delete(&web).await;
            wait(5).await;
            world.rotate("db", if is_rotated { "three" } else { "two" }).await;
            wait(5).await;
            world.replace(&with(web.clone(), &objects::release(&web, image))).await;
            wait(60).await;
            assert_eq!(world.wake_ups(&web), 1 + expected, "{has_records} {is_rotated} {image}");
        });
    }
}

#[test]
fn lifting_an_exemption_restarts_only_with_a_change_in_the_same_write() {
    const IGNORE: &str = "reloader.stakater.com/ignore";
    const MATCH: &str = "reloader.stakater.com/match";
    let searching = json!({"metadata": {"annotations": {"reloader.stakater.com/search": "true"}}});
    for (web, exempt, lifted) in [
        (
            deployment("web", &["db"], OptIn::Label),
            json!({EXEMPTION: "false"}),
            json!({EXEMPTION: null}),
        ),
        (deployment("web", &["db"], OptIn::Auto), json!({IGNORE: "true"}), json!({IGNORE: null})),
        (
            with(deployment("web", &["db"], OptIn::None), &searching),
            json!({MATCH: null}),
            json!({MATCH: "true"}),
        ),
    ] {
        simulate(async {
            let world = World::with(&trackers(), std::slice::from_ref(&web)).await;
            let mut wake_ups = Vec::new();
            for (annotations, password) in
                [(&exempt, "two"), (&lifted, "two"), (&exempt, "two"), (&lifted, "three")]
            {
                let mut db = objects::secret("db", password);
                db["metadata"]["annotations"] = annotations.clone();
                world.patch(&db, &db).await;
                world
                    .patch(
                        &db,
                        &json!({"metadata": {"labels": {"step": wake_ups.len().to_string()}}}),
                    )
                    .await;
                wait(30).await;
                wake_ups.push(world.wake_ups(&web));
            }
            assert_eq!(wake_ups, [0, 0, 0, 1], "{lifted}");
        });
    }
}

#[test]
fn a_restart_outlasts_other_keys_that_neither_the_webhook_nor_the_leader_saw() {
    for [before, after] in [[OptIn::Auto, OptIn::Names], [OptIn::Names, OptIn::Auto]] {
        simulate(async {
            let web = deployment("web", &["db"], before);
            let mut world = World::with(&trackers(), std::slice::from_ref(&web)).await;
            world.rotate("db", "two").await;
            wait(2).await;
            world.stop();
            world.patch(&web, &objects::opt_in(&web, after)).await;
            world.start().await;
            wait(60).await;
            assert_eq!(world.wake_ups(&web), 1, "from {before:?}");
        });
    }
}

#[test]
fn a_restart_outlasts_a_write_that_drops_its_record_while_lanyard_is_down() {
    simulate(async {
        let [web, late] = ["web", "late"].map(|name| deployment(name, &["db"], OptIn::Label));
        let mut world = World::with(&trackers(), std::slice::from_ref(&web)).await;
        world.rotate("db", "two").await;
        wait(2).await;
        world.stop();
        world.patch(&web, &json!({"spec": {"replicas": 4}})).await;
        for workload in [&web, &late] {
            world.replace(workload).await;
        }
        world.start().await;
        wait(60).await;
        assert_eq!([&web, &late].map(|it| world.wake_ups(it)), [1, 0]);
    });
}

fn with_further_reference() -> Vec<Value> {
    let mut edited = trackers();
    for tracker in &mut edited {
        let more = json!({"name": "more", "firstOf": [{"name": "tls"}]});
        tracker["spec"]["references"].as_array_mut().unwrap().push(more);
    }
    edited
}

#[test]
fn a_wake_up_that_waits_outlasts_every_process_together_with_its_revision() {
    for loss in ["the key", "the Tracker", "the Tracker and the revision"] {
        simulate(async {
            let (frozen, free) = (both("frozen"), both("free"));
            let mut world =
                World::with(&trackers(), &[frozen.clone(), free.clone()].concat()).await;
            for parent in &frozen {
                world.patch(parent, &objects::suspend(true)).await;
            }
            world.rotate("db", "two").await;
            wait(30).await;
            // A leader that ends before it has looked at anything passes it on.
            world.stop();
            world.start_replica(0);
            world.elect(0);
            world.stop();
            if loss == "the key" {
                world.put_key(2).await;
            } else {
                world.define(catalog(&with_further_reference()).definitions, Duration::ZERO).await;
            }
            for parent in &frozen {
                if loss.ends_with("revision") {
                    world.replace(parent).await;
                }
                world.patch(parent, &objects::suspend(false)).await;
            }
            wait(5).await;
            world.start().await;
            wait(60).await;
            let wake_ups = [frozen, free].map(|both| both.map(|it| world.wake_ups(&it)));
            assert_eq!(wake_ups, [[1, 1], [1, 1]], "with the loss of {loss}");
        });
    }
}

#[test]
fn a_change_that_a_stalled_watch_hides_outlasts_the_parents_revision() {
    for is_edited in [false, true] {
        simulate(async {
            let orders = database("orders");
            let mut world = World::with(&trackers(), std::slice::from_ref(&orders)).await;
            stall(&world, "secrets");
            world.delete(&objects::secret("db", "")).await;
            wait(2).await;
            if is_edited {
                world.define(catalog(&with_further_reference()).definitions, Duration::ZERO).await;
            } else {
                world.set_webhook_down(true);
                world.replace(&orders).await;
            }
            wait(60).await;
            assert_eq!(world.wake_ups(&orders), 1, "edited: {is_edited}");
        });
    }
}

/// The leader's watch of these shows nothing for 20 s.
fn stall(world: &World, plural: &str) {
    let until = Instant::now() + Duration::from_secs(20);
    world.network.state.lock().stalls.insert((0, plural.to_owned()), until);
}

#[test]
fn a_new_process_reads_a_revision_by_the_tracker_as_it_was() {
    for (change, is_replaced, expected) in [
        ("nothing", false, 0),
        ("the added input", false, 0),
        ("the value", false, 1),
        ("the value", true, 1),
        ("the Secret", false, 1),
        ("the Secret", true, 1),
    ] {
        simulate(async {
            let orders = objects::parent("Database", "orders", &json!(["db", "absent"]));
            let mut world = World::with(&trackers(), std::slice::from_ref(&orders)).await;
            stall(&world, "secrets");
            match change {
                "the added input" => world.rotate("tls", "two").await,
                "the value" => world.rotate("db", "two").await,
                "the Secret" => world.delete(&objects::secret("db", "")).await,
                _ => {}
            }
            wait(2).await;
            world.stop();
            if is_replaced {
                world.replace(&orders).await;
            }
            world.define(catalog(&with_further_reference()).definitions, Duration::ZERO).await;
            wait(30).await;
            world.start().await;
            wait(60).await;
            assert_eq!(world.wake_ups(&orders), expected, "{change}, replaced: {is_replaced}");
        });
    }
}

#[test]
fn a_deletion_wakes_a_parent_that_the_webhook_missed_and_the_leader_saw_late() {
    for (is_late, is_deleted, expected) in [(false, false, 0), (true, false, 0), (true, true, 1)] {
        simulate(async {
            let hits = if is_late { json!(["db"]) } else { json!(["db", "absent"]) };
            let orders = objects::parent("Database", "orders", &hits);
            let world = World::with(&trackers(), &[]).await;
            world.set_webhook_down(true);
            if is_late {
                stall(&world, "databases");
            }
            world.replace(&orders).await;
            wait(1).await;
            if is_deleted {
                world.delete(&objects::secret("db", "")).await;
            }
            wait(60).await;
            assert_eq!(world.wake_ups(&orders), expected, "late: {is_late}, deleted: {is_deleted}");
        });
    }
}

#[test]
fn a_deletion_outlasts_the_key() {
    simulate(async {
        let parents = [database("orders"), objects::parent("Database", "other", &json!(["tls"]))];
        let mut world = World::with(&trackers(), &parents).await;
        world.stop();
        world.delete(&objects::secret("db", "")).await;
        world.put_key(2).await;
        world.start().await;
        wait(60).await;
        assert_eq!(parents.map(|it| world.wake_ups(&it)), [1, 0]);
    });
}

#[test]
fn what_is_taken_away_while_lanyard_is_down_wakes_a_parent_without_a_revision() {
    for (taken, expected) in [("nothing", 0), ("a key", 1), ("the Secret", 1)] {
        simulate(async {
            let [old, new] = ["old", "new"].map(database);
            let db = with(objects::secret("db", "one"), &json!({"data": {"user": ""}}));
            let mut world = World::with(&trackers(), &[db.clone(), old.clone()]).await;
            world.stop();
            world.replace(&old).await;
            world.replace(&new).await;
            wait(2).await;
            match taken {
                "a key" => world.patch(&db, &json!({"data": {"user": null}})).await,
                "the Secret" => world.delete(&db).await,
                _ => {}
            }
            world.start().await;
            wait(60).await;
            assert_eq!([&old, &new].map(|it| world.wake_ups(it)), [expected; 2], "{taken}");
        });
    }
}

#[test]
fn a_value_that_is_put_back_restarts_only_the_pods_that_started_in_between() {
    for is_lanyard_down in [false, true] {
        simulate(async {
            let [released, other] =
                ["released", "other"].map(|name| deployment(name, &["db"], OptIn::Label));
            let mut world = World::with(&trackers(), &[released.clone(), other.clone()]).await;
            world.set_webhook_down(true);
            if is_lanyard_down {
                world.stop();
            }
            world.rotate("db", "two").await;
            wait(1).await;
            world.patch(&released, &objects::release(&released, "second")).await;
            wait(1).await;
            world.rotate("db", "one").await;
            if is_lanyard_down {
                world.start().await;
            }
            wait(60).await;
            let wake_ups = [&released, &other].map(|it| world.wake_ups(it));
            assert_eq!(wake_ups, [2, 0], "Lanyard is down: {is_lanyard_down}");
        });
    }
}

#[test]
fn a_write_that_only_drops_a_revision_does_not_hide_a_change_in_the_second_of_the_last_edit() {
    simulate(async {
        let mut world = World::with(&trackers(), &[database("orders")]).await;
        world.stop();
        let edited = objects::parent("Database", "orders", &json!(["db", "db"]));
        world.patch(&edited, &json!({"spec": edited["spec"]})).await;
        world.rotate("db", "two").await;
        wait(2).await;
        world.replace(&edited).await;
        world.start().await;
        wait(60).await;
        assert_eq!(world.wake_ups(&edited), 1);
    });
}

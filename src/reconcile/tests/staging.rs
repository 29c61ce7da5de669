//! A bad value stops at the first workload.

use std::time::Duration;

use serde_json::{Value, json};
use tokio::time::Instant;

use super::{
    network::Fault,
    now,
    objects::{self, OptIn, deployment, with},
    simulate, wait,
    world::World,
};

const TRACKER: &str = "deployments";

fn workloads(secrets: &[&str]) -> [Value; 3] {
    ["a", "b", "c"].map(|name| deployment(name, secrets, OptIn::Label))
}

/// A rollout times out after a minute, and must stay ready for 5 s.
async fn staged(max_concurrent: u32, workloads: &[Value]) -> World {
    let staged = json!({"maxConcurrent": max_concurrent, "timeout": "60s"});
    World::with(&objects::restarting_trackers(&staged), workloads).await
}

fn restarts(world: &World) -> [usize; 3] {
    workloads(&[]).map(|workload| world.wake_ups(&workload))
}

fn total(world: &World) -> usize {
    restarts(world).iter().sum()
}

fn room(pods: Option<&str>) -> Value {
    json!({"metadata": {"annotations": {"room": pods}}})
}

#[test]
fn each_waits_until_the_one_before_has_stayed_ready_and_other_inputs_do_not_wait() {
    simulate(async {
        let other = deployment("other", &["tls"], OptIn::Label);
        let world =
            staged(1, &[&workloads(&["db"])[..], std::slice::from_ref(&other)].concat()).await;
        world.rotate("db", "two").await;
        world.rotate("tls", "two").await;
        // Five seconds of quiet, and then two for each rollout and five for staying ready.
        for (seconds, rolled) in [(6, 1), (5, 1), (2, 2), (7, 3)] {
            wait(seconds).await;
            assert_eq!((total(&world), world.wake_ups(&other)), (rolled, 1));
            assert_eq!(world.waiting("Staged"), 3 - i64::try_from(rolled).unwrap());
        }
        wait(10).await;
        assert!(
            workloads(&[])
                .iter()
                .all(|it| !world.get(it).to_string().contains("rollout.lanyard.dev"))
        );
    });
}

#[test]
fn one_failure_halts_all_and_a_newer_value_goes_to_the_failed_first_which_cannot_halt_again() {
    simulate(async {
        let world = staged(1, &workloads(&["db"])).await;
        world.rotate("db", "bad").await;
        wait(6).await;
        let (_, staged) = &world.problems(TRACKER)[0];
        let left = now().duration_until(staged.next_attempt.unwrap()).as_secs();
        assert_eq!((&*staged.reason, left), ("Staged", 59));
        wait(600).await;
        assert_eq!(
            (total(&world), world.waiting("Halted"), world.events("Halted").len()),
            (1, 2, 2)
        );

        let failed = workloads(&["db"]).into_iter().find(|it| world.wake_ups(it) == 1).unwrap();
        world.patch(&failed, &objects::release(&failed, "bad")).await;
        world.rotate("db", "good").await;
        wait(60).await;
        assert_eq!((world.wake_ups(&failed), total(&world)), (3, 3));
        wait(30).await;
        assert_eq!((total(&world), world.reasons(TRACKER)), (5, Vec::new()));
    });
}

#[test]
fn a_failure_halts_the_others_although_a_slot_is_free() {
    simulate(async {
        let all = workloads(&["db"]);
        let world = staged(2, &all).await;
        world.rotate("db", "bad").await;
        wait(70).await;
        world.delete(all.iter().find(|it| world.wake_ups(it) == 1).unwrap()).await;
        wait(70).await;
        assert_eq!((total(&world), world.waiting("Halted")), (2, 1));
    });
}

#[test]
fn a_free_slot_stays_free_while_a_failed_workload_tries_a_newer_value() {
    simulate(async {
        let all = workloads(&["db"]);
        let world = staged(2, &all).await;
        world.rotate("db", "bad").await;
        wait(70).await;
        let failed: Vec<_> = all.iter().filter(|it| world.wake_ups(it) == 1).collect();
        world.delete(failed[0]).await;
        world.rotate("db", "good").await;
        wait(8).await;
        assert_eq!((world.wake_ups(failed[1]), world.waiting("Staged")), (2, 1));
        wait(30).await;
        assert_eq!(world.waiting("Staged"), 0);
    });
}

#[test]
fn a_manifest_that_drops_a_former_trackers_stamp_is_a_release() {
    simulate(async {
        let all = workloads(&["db"]);
        let former = deployment("a", &["db"], OptIn::Auto);
        let world = staged(1, &[former.clone(), all[1].clone(), all[2].clone()]).await;
        world.rotate("db", "two").await;
        wait(60).await;
        world.patch(&former, &objects::opt_in(&former, OptIn::Label)).await;
        world.rotate("db", "bad").await;
        world.replace(&all[0]).await;
        wait(200).await;
        assert_eq!((&restarts(&world)[1..], world.waiting("Halted")), (&[1, 1][..], 2));
    });
}

#[test]
fn a_release_that_takes_the_value_along_is_the_first_of_the_stage() {
    for (password, expected) in [("bad", [1, 0, 0]), ("two", [1, 1, 1])] {
        simulate(async {
            let all = workloads(&["db"]);
            let world = staged(1, &all).await;
            world.rotate("db", password).await;
            world.replace(&with(all[0].clone(), &objects::release(&all[0], "second"))).await;
            wait(6).await;
            assert_eq!(restarts(&world), [1, 0, 0]);
            wait(300).await;
            assert_eq!(restarts(&world), expected);
        });
    }
}

#[test]
fn a_write_of_unknown_outcome_keeps_its_slot() {
    for fault in [Fault::LostReply, Fault::LateWrite, Fault::Refused(504)] {
        simulate(async {
            let world = staged(1, &workloads(&["db"])).await;
            world.rotate("db", "bad").await;
            world.network.state.lock().planned.push(("deployments", fault));
            world
                .network
                .state
                .lock()
                .stalls
                .insert((0, "deployments".to_owned()), Instant::now() + Duration::from_secs(90));
            wait(300).await;
            assert_eq!((total(&world), world.waiting("Halted")), (1, 2), "{fault:?}");
        });
    }
}

#[test]
fn a_read_frees_the_slot_of_a_write_that_was_never_carried_out() {
    simulate(async {
        let world = staged(1, &workloads(&["db"])).await;
        world.rotate("db", "two").await;
        let refusals = [Fault::Refused(504)].into_iter().chain([Fault::Refused(403); 8]);
        world.network.state.lock().planned.extend(refusals.map(|fault| ("deployments", fault)));
        wait(64).await;
        assert_eq!(total(&world), 0);
        wait(2).await;
        assert_eq!(total(&world), 1);
    });
}

#[test]
fn a_new_leader_knows_of_a_rollout_that_its_watch_has_not_shown() {
    simulate(async {
        let mut world = staged(1, &workloads(&["db"])).await;
        world
            .network
            .state
            .lock()
            .stalls
            .insert((1, "deployments".to_owned()), Instant::now() + Duration::from_secs(90));
        world.rotate("db", "bad").await;
        wait(6).await;
        world.kill(0);
        world.elect(1);
        wait(300).await;
        assert_eq!((total(&world), world.waiting("Halted")), (1, 2));
    });
}

#[test]
fn a_partly_ready_workload_goes_last_even_with_the_record_of_an_earlier_restart() {
    simulate(async {
        let [_, b, c] = workloads(&["db"]);
        let a = deployment("a", &["db", "tls"], OptIn::Label);
        let world = staged(1, &[a.clone(), b, c]).await;
        world.rotate("tls", "two").await;
        wait(6).await;
        world.patch(&a, &room(Some("2"))).await;
        wait(120).await;
        world.rotate("db", "bad").await;
        wait(300).await;
        assert_eq!((restarts(&world)[0], total(&world)), (1, 2));
        world.rotate("db", "good").await;
        wait(15).await;
        assert_eq!((restarts(&world)[0], total(&world)), (1, 4));
        wait(10).await;
        assert_eq!(restarts(&world)[0], 2);
    });
}

#[test]
fn on_a_full_cluster_each_rolls_alone_until_it_is_as_ready_as_it_was() {
    simulate(async {
        let world = staged(1, &workloads(&["db"]).map(|it| with(it, &room(Some("2"))))).await;
        world.rotate("db", "two").await;
        for (seconds, rolled) in [(6, 1), (5, 1), (2, 2), (7, 3)] {
            wait(seconds).await;
            assert_eq!(total(&world), rolled);
        }
        wait(10).await;
        world.rotate("db", "bad").await;
        wait(300).await;
        assert_eq!((total(&world), world.waiting("Halted")), (4, 2));
    });
}

#[test]
fn a_workload_without_a_ready_pod_goes_at_once_and_holds_nobody_up() {
    simulate(async {
        let [a, b, c] = workloads(&["db"]);
        let world = staged(1, &[with(a, &room(Some("0"))), b, c]).await;
        world.rotate("db", "two").await;
        wait(6).await;
        assert_eq!((restarts(&world)[0], total(&world)), (1, 2));
    });
}

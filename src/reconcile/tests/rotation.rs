//! What `lanyard.dev/rotation` and the cause of a restart say.

use serde_json::{Value, json};

use super::{
    objects::{self, EXEMPTION, OptIn, ROTATION, deployment, with},
    simulate, wait,
    world::World,
};
use crate::api::object;

fn workloads() -> [Value; 2] {
    ["a", "b"].map(|name| deployment(name, &["db"], OptIn::Label))
}

async fn start(staged: &Value) -> World {
    let trackers =
        [objects::restarting_trackers(staged), vec![objects::stamping_tracker()]].concat();
    let database = objects::parent("Database", "orders", &json!(["db", "tls"]));
    World::with(&trackers, &[&workloads()[..], &[database]].concat()).await
}

/// `<writer> <state>` for each write of `db` after the version `since`.
fn story(world: &World, since: usize) -> Vec<String> {
    let writes = world.writes().skip(since).filter(|write| write.address.name == "db");
    let line = |write: &super::api_server::Write| {
        format!(
            "{} {}",
            write.manager,
            object::text(&write.object()["metadata"]["annotations"][ROTATION])
        )
    };
    writes.map(|write| line(&write)).collect()
}

#[test]
fn a_rotation_is_pending_from_its_own_write_until_all_have_rolled_out_and_takes_one_more_write() {
    simulate(async {
        let world = start(&Value::Null).await;
        let state = |name| {
            world.get(&objects::secret(name, ""))["metadata"]["annotations"][ROTATION].clone()
        };
        assert_eq!([state("db"), state("tls")], [json!("Complete"), Value::Null]);
        let since = world.network.api.version();
        world.rotate("db", "two").await;
        wait(6).await;
        assert_eq!(
            (story(&world, since), world.wake_ups(&workloads()[0])),
            (vec!["user Pending".to_owned()], 1)
        );
        wait(2).await;
        assert_eq!(story(&world, since), ["user Pending", "lanyard Complete"]);

        // Neither a later release nor a manifest with a state of its own reopens it.
        let [a, _] = workloads();
        world.patch(&a, &objects::release(&a, "bad")).await;
        world
            .replace(&with(
                objects::secret("db", "two"),
                &json!({"metadata": {"annotations": {ROTATION: "Failed"}}}),
            ))
            .await;
        wait(600).await;
        assert!(story(&world, since)[1..].iter().all(|line| line.ends_with("Complete")));
        assert_eq!(workloads().map(|it| world.wake_ups(&it)), [2, 1]);
    });
}

#[test]
fn it_fails_at_the_deadline_of_a_stage_and_a_repair_takes_it_on_to_complete() {
    simulate(async {
        let world = start(&json!({"timeout": "60s"})).await;
        let since = world.network.api.version();
        world.rotate("db", "bad").await;
        wait(64).await;
        assert_eq!(story(&world, since), ["user Pending"]);
        wait(2).await;
        assert_eq!(story(&world, since), ["user Pending", "lanyard Failed"]);
        world.rotate("db", "good").await;
        wait(60).await;
        assert_eq!(story(&world, since)[2..], ["user Pending", "lanyard Complete"]);
    });
}

#[test]
fn it_fails_when_a_deployment_passes_its_own_deadline() {
    simulate(async {
        let world = start(&Value::Null).await;
        let since = world.network.api.version();
        world.rotate("db", "bad").await;
        wait(600).await;
        let [a, b] = workloads();
        let conditions = json!([{"type": "Progressing", "status": "False", "reason": "ProgressDeadlineExceeded"}]);
        world.patch_status(&a, &json!({"conditions": conditions})).await;
        wait(1).await;
        assert_eq!(story(&world, since), ["user Pending", "lanyard Failed"]);
        world.delete(&a).await;
        world.delete(&b).await;
        wait(1).await;
        assert_eq!(story(&world, since).pop().unwrap(), "lanyard ");
    });
}

#[test]
fn the_loop_reopens_it_after_a_write_that_the_webhook_missed_and_an_exempt_one_has_none() {
    simulate(async {
        let world = start(&Value::Null).await;
        let since = world.network.api.version();
        world.set_webhook_down(true);
        world.rotate("db", "two").await;
        wait(20).await;
        assert_eq!(story(&world, since), ["user Complete", "lanyard Pending", "lanyard Complete"]);
        world
            .patch(
                &objects::secret("db", ""),
                &json!({"metadata": {"annotations": {EXEMPTION: "false"}}}),
            )
            .await;
        wait(1).await;
        assert_eq!(story(&world, since).pop().unwrap(), "lanyard ");
    });
}

#[test]
fn the_cause_stands_beside_the_stamp_also_in_a_release_and_outlasts_a_replace() {
    simulate(async {
        let [a, b] = ["a", "b"].map(|name| deployment(name, &["db", "tls"], OptIn::Label));
        let world =
            World::with(&objects::restarting_trackers(&Value::Null), &[a.clone(), b.clone()]).await;
        let cause = |workload| {
            world.get(workload)["spec"]["template"]["metadata"]["annotations"]["cause.lanyard.dev/deployments"].clone()
        };
        assert_eq!(cause(&a), Value::Null);
        world.rotate("db", "two").await;
        world.replace(&with(a.clone(), &objects::release(&a, "second"))).await;
        world.rotate("tls", "two").await;
        assert_eq!(cause(&a), "Secret shop/db has changed");
        wait(20).await;
        world.replace(&b).await;
        wait(20).await;
        assert_eq!(
            [cause(&a), cause(&b)],
            ["Secret shop/tls has changed", "Secret shop/db and Secret shop/tls have changed"]
        );
        assert_eq!([&a, &b].map(|it| world.wake_ups(it)), [2, 1]);
    });
}

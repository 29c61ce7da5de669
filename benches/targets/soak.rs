//! Ten minutes of objects coming and going, in which nothing may pile up.

use std::time::{Duration, Instant};

use serde_json::json;

use crate::{
    measure::{judge, megabytes},
    support::{
        Answer, Cluster, Fleet, Hook,
        objects::{self, config_map, database, secret},
        wait_until,
    },
};

pub(crate) fn ten_minutes() {
    let hook =
        Hook::start(|_, request| match request["object"]["metadata"]["name"].as_str().unwrap() {
            name if name.ends_with('7') => Answer::Raw(500, "", "unlucky".to_owned()),
            name => Answer::Json(json!({"attachments": [config_map(name, &json!({}))]})),
        });
    let action = json!({"sync": {"url": hook.url("sync")}, "attachments": [{"apiVersion": "v1", "kind": "ConfigMap"}]});
    let spec = json!({"parent": {"kind": "Database"}, "statusCondition": "Ready", "onChange": {"hook": action}});
    let flags = ["--log-level", "info", "--wake-budget", "1000/1s", "--breaker", "10/10s"];
    let fleet = Fleet::on(Cluster::start(), &flags, &[objects::widget_tracker(&spec)]);
    let (cluster, start, mut rounds) = (&fleet.cluster, Instant::now(), 0);
    let mut minutes = Vec::new();
    for minute in 1..=10 {
        while start.elapsed() < Duration::from_mins(minute) {
            rounds += 1;
            let name = format!("pair-{rounds}");
            let (db, parent) = (secret(&name, "one"), database(&name, &[&name]));
            cluster.create(&parent).ok();
            cluster.create(&db).ok();
            wait_until("the stamp", || fleet.stamp(&parent).is_some());
            cluster.patch(&db, &json!({"stringData": {"password": "two"}})).ok();
            for object in [&db, &parent, &config_map(&format!("pair-{}", rounds - 1), &json!({}))] {
                cluster.delete(object);
            }
        }
        // The API server's idle connections would count as descriptors and tasks.
        fleet.service.hang_up();
        let sample = fleet.replicas.each_ref().map(|replica| {
            let descriptors =
                std::fs::read_dir(format!("/proc/{}/fd", replica.pid())).unwrap().count();
            [
                megabytes(replica.pid(), "RssAnon"),
                replica.metric("lanyard_tasks") as f64,
                descriptors as f64,
            ]
        });
        println!(
            "  minute {minute}, {rounds} pairs: MB of heap, tasks and descriptors of each replica {sample:.1?}"
        );
        minutes.push(sample);
    }
    for (figure, (what, slack)) in
        [("heap, in MB", 1.0), ("tasks", 10.0), ("descriptors", 10.0)].into_iter().enumerate()
    {
        let growth =
            [0, 1].map(|replica| minutes[9][replica][figure] - minutes[1][replica][figure]);
        judge(
            &format!("Growth from minute 2 to 10: {what}"),
            growth[0].max(growth[1]),
            "",
            ..=slack,
        );
    }
}

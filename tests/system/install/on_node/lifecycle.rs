//! The main job, from install to uninstall, with Lanyard's own CA.

use std::{env, path::PathBuf, process::Command};

use serde_json::{Value, json};

use super::{IMAGE, deploy, deploy_from, uninstall_leaving_nothing, workload::Workload};
use crate::{
    install::{
        helm::text,
        leftovers::marks,
        release::{ACCOUNT, refusals},
        traffic::{enforced_during, strict_values, wait_for_enforcement},
    },
    support::{
        node::{Isolation, Node, provided},
        objects::{namespace, with},
        project_path, run,
    },
};

/// The last release, 0.2.0.
const RELEASED: &str = "704b7cd";

fn values() -> Value {
    json!({"certificate": {"source": "lanyard"}, "trackers": {"workloads": true}})
}

#[test]
fn a_rotation_rolls_a_deployment_once_and_an_uninstall_leaves_nothing() {
    Node::run(|node| {
        node.cluster.create(&namespace("shop")).ok();
        let pods = deploy(node, &values());
        assert_eq!(pods.len(), 2);
        // The API server names the pod that a token is bound to.
        let requests = node.cluster.requests_by(ACCOUNT);
        for pod in &pods {
            let name = &pod["metadata"]["name"];
            let bound_to = |it: &Value| {
                &it["user"]["extra"]["authentication.kubernetes.io/pod-name"][0] == name
            };
            assert!(requests.iter().any(bound_to), "{name} does not use the chart's account");
        }

        let web = Workload::start(node, "web", "the-first-password");
        assert_eq!(web.rollouts(), 0);
        web.rotate("the-second-password");
        assert_eq!(refusals(&node.cluster), [""; 0]);
        uninstall_leaving_running(node, &web);
        assert_eq!(web.rollouts(), 1);
    });
}

#[test]
fn an_upgrade_from_the_release_rolls_nothing_and_fails_no_call() {
    Node::run_with(build_the_release, |node| {
        let (cluster, release) = (&node.cluster, provided("LANYARD_RELEASE"));
        cluster.create(&namespace("shop")).ok();
        let image = "image.invalid/lanyard:released";
        node.load_image(&release.join("lanyard"), image);
        deploy_from(
            node,
            &release,
            &with(with(values(), &strict_values()), &json!({"image": image})),
        );
        wait_for_enforcement(cluster);
        // One with a stamp, one without, and one to show that the new leader is at work.
        let [stamped, unstamped, witness] = ["stamped", "unstamped", "witness"]
            .map(|it| Workload::start(node, it, "the-first-password"));
        stamped.rotate("the-second-password");
        let state = || [&stamped, &unstamped].map(|it| (it.rollouts(), it.pod_ids()));
        let before = state();

        // The release's webhook admits the chart's new definitions, or Helm would fail half-way.
        for folder in ["policies", "policies/optional", "policies/trackers"] {
            let files =
                std::fs::read_dir(project_path(folder)).unwrap().map(|it| it.unwrap().path());
            let is_definition = |it: &PathBuf| it.extension().is_some_and(|it| it == "yaml");
            let files: Vec<_> =
                files.filter(is_definition).map(|it| it.display().to_string()).collect();
            let arguments = [
                "apply",
                "--server-side",
                "--force-conflicts",
                "--dry-run=server",
                "-f",
                &files.join(","),
            ];
            cluster.kubectl(&arguments, "").ok();
        }
        enforced_during(cluster, || {
            let pods = deploy(node, &json!({}));
            let images: Vec<_> =
                pods.iter().map(|it| text(&it["spec"]["containers"][0]["image"])).collect();
            assert_eq!(images, [IMAGE; 2]);
        });
        witness.rotate("the-second-password");
        assert_eq!(state(), before);

        stamped.rotate("the-third-password");
        uninstall_leaving_running(node, &stamped);
        assert_eq!([stamped, unstamped, witness].map(|it| it.rollouts()), [2, 0, 1]);
    });
}

fn build_the_release(isolation: &mut Isolation) -> Result<(), String> {
    let mut lookup = Command::new("sh");
    lookup.args(["-c", "git cat-file -e $0", RELEASED]).current_dir(project_path(""));
    if run(&mut lookup, "").code != Some(0) {
        return Err(format!("this checkout's history lacks commit {RELEASED}"));
    }
    let mut build = Command::new(project_path("scripts/released.sh"));
    // Build scripts watch these, which cargo sets for a test, and would run again.
    for (name, _) in env::vars() {
        if name.starts_with("CARGO_PKG_") || name.starts_with("CARGO_MANIFEST_") {
            build.env_remove(name);
        }
    }
    isolation.provide("LANYARD_RELEASE", run(build.arg(RELEASED), "").ok().trim());
    Ok(())
}

/// The workload keeps its pod and its own label.
fn uninstall_leaving_running(node: &Node, workload: &Workload) {
    let marks = || [&workload.secret, &workload.deployment].map(|it| marks(&node.cluster.get(it)));
    assert!(marks().iter().all(|it| it.len() > 1), "{:?}", marks());
    let pods = workload.pod_ids();
    uninstall_leaving_nothing(node);
    assert_eq!(marks(), [vec![], vec!["lanyard.dev/restart"]]);
    assert_eq!(workload.pod_ids(), pods);
}

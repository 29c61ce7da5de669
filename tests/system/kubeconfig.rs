//! How the commands find their cluster, alone and as a plugin of kubectl.

use std::{fs, os::unix::fs::symlink, process::Command};

use serde_json::json;

use crate::support::{
    Cluster, Lanyard, Ran, assert_contains,
    objects::{self, policy, secret},
    run,
};

/// Runs with no environment but `variables`, and with a home in the folder.
fn run_in(folder: &Lanyard, mut command: Command, variables: &[(&str, &str)], line: &str) -> Ran {
    command.env_clear().env("HOME", folder.path("home")).envs(variables.iter().copied());
    run(command.current_dir(folder.path("")).args(line.split(' ')), "")
}

#[track_caller]
fn assert_fails(ran: &Ran, error: &str) {
    assert_eq!(ran.code, Some(2), "{}", ran.stdout);
    assert_contains(&ran.stderr, error);
    assert!(!ran.stderr.contains("MARKED"), "{}", ran.stderr);
}

#[test]
fn readers_find_the_cluster_as_kubectl_does_and_writers_only_when_asked() {
    let cluster = Cluster::start();
    cluster.create(&objects::namespace("shop")).ok();
    cluster.create(&secret("db", "x")).ok();
    cluster.create(&objects::in_namespace("default", secret("other", "x"))).ok();
    let real = fs::read_to_string(cluster.path("kubeconfig")).unwrap();
    let parsed = kube::config::Kubeconfig::from_yaml(&real).unwrap();
    let (server, user) = (&parsed.clusters[0].name, &parsed.auth_infos[0].name);
    let shop =
        json!({"name": "shop", "context": {"cluster": server, "user": user, "namespace": "shop"}});
    let folder = Lanyard::standalone()
        .with_file("real", &real)
        .with_file("contexts", json!({"current-context": "", "contexts": [shop]}))
        .with_file("current", json!({"current-context": "shop"}))
        .with_file("policies/a.json", policy("never", "false"));
    let lanyard = |list, line| run_in(&folder, Lanyard::binary(), &[("KUBECONFIG", list)], line);

    assert_fails(&lanyard("", "secrets"), "there is no cluster to ask");
    folder.write("home/.kube/config", &real);
    assert_contains(&lanyard("", "secrets").ok(), "\nother ");
    assert_fails(&lanyard("missing", "secrets"), "there is no cluster to ask");
    assert_contains(&lanyard("missing", "secrets --kubeconfig real").ok(), "\nother ");
    let (merged, in_shop) = ("missing::contexts:real", "contexts:current:real");
    assert_contains(&lanyard(merged, "secrets").ok(), "\nother ");
    assert_contains(&lanyard(merged, "secrets --context shop").ok(), "\ndb ");
    assert_contains(&lanyard(in_shop, "explain secret/db").ok(), "Secret shop/db\n");
    assert_contains(&lanyard(in_shop, "secrets -n default").ok(), "\nother ");
    assert_contains(&lanyard(in_shop, "audit -p policies").stdout, "2 objects: 2 denied");

    for list in ["", "real"] {
        assert_fails(&lanyard(list, "uninstall --dry-run"), "give --kubeconfig or --context");
        assert_fails(&lanyard(list, "serve --namespace shop"), "need a cluster");
        assert_fails(&lanyard(list, "uninstall --context="), "a value is required");
        assert_fails(&lanyard(list, "serve --context="), "a value is required");
        assert_fails(&lanyard(list, "serve --context prod"), "no context named \"prod\"");
    }
    lanyard(merged, "uninstall --dry-run --context shop").ok();
    cluster.create(&objects::namespace("lanyard-system")).ok();
    let unset = real.replace("current-context:", "unused:");
    let arguments = ["--kubeconfig", "unset", "--context", &parsed.contexts[0].name];
    let server =
        Lanyard::standalone().with_file("unset", unset).with_arguments(&arguments).started();
    assert_eq!(
        cluster.get_path("/api/v1/namespaces/lanyard-system/secrets/lanyard-fingerprint-key")["kind"],
        "Secret"
    );
    drop(server);

    fs::create_dir(folder.path("bin")).unwrap();
    symlink(Lanyard::binary().get_program(), folder.path("bin/kubectl-lanyard")).unwrap();
    let path = folder.path("bin").display().to_string();
    let kubectl = |line| {
        let kubectl = Command::new(cluster.kubectl_command().get_program());
        run_in(&folder, kubectl, &[("PATH", &path), ("KUBECONFIG", merged)], line)
    };
    assert_contains(&kubectl("lanyard secrets --context shop").ok(), "\ndb ");
    assert_contains(&kubectl("lanyard --help").ok(), "Usage: kubectl lanyard <COMMAND>");
    assert_contains(&kubectl("lanyard secrets --help").ok(), "\n  kubectl lanyard secrets -A");
    assert_fails(&kubectl("lanyard explain"), "Usage: kubectl lanyard explain");
}

#[test]
fn an_error_names_the_file_or_context_and_quotes_nothing() {
    let with_plugin = |script: &str| {
        let exec = json!({"apiVersion": "client.authentication.k8s.io/v1", "command": "/bin/sh", "args": ["-c", script]});
        json!({
            "contexts": [{"name": "a", "context": {"cluster": "a", "user": "a"}}],
            "clusters": [{"name": "a", "cluster": {"server": "http://127.0.0.1:1"}}],
            "users": [{"name": "a", "user": {"exec": exec}}],
        })
    };
    let folder = Lanyard::standalone()
        .with_file("broken", "users: [token: MARKED")
        .with_file("failing", with_plugin("echo MARKED; exit 3"))
        .with_file("babbling", with_plugin("echo 'status: [MARKED'"));
    for (list, line, error) in [
        ("failing:broken", "secrets", "error: broken: not a valid kubeconfig\n"),
        ("failing", "audit --kubeconfig missing", "error: missing: No such file"),
        ("missing", "secrets --context a", "error: missing: No such file"),
        ("failing", "secrets", "error: failing: no context is current"),
        ("failing", "explain secret/a --context b", "there is no context named \"b\""),
        ("failing", "secrets --context a", "failing, context \"a\": the credential plugin failed"),
        ("babbling", "secrets --context a", "is not an ExecCredential"),
    ] {
        assert_fails(&run_in(&folder, Lanyard::binary(), &[("KUBECONFIG", list)], line), error);
    }
}

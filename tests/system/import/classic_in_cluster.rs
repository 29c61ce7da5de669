//! Translated ClusterPolicies, look-ups and `podSecurity` beside a real API server.

use serde_json::{Value, json};

use super::{
    classic::{cluster_policy, deny_if, kinds, pinned},
    deployment_of,
    generate::{cloning, generating, generating_policy, labelled, source},
    items, pod, results, stream, text,
};
use crate::support::{
    Cluster, Lanyard, assert_contains, count_requests, eventually_eq, object_path,
    objects::{config_map, in_namespace, namespace, policy, rule, secret, with},
    wait_until,
};

fn open_namespace(cluster: &Cluster, name: &str, labels: &Value) {
    cluster.create(&with(namespace(name), &json!({"metadata": {"labels": labels}}))).ok();
    let account = json!({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": "default", "namespace": name}});
    cluster.create(&account).ok();
}

#[test]
fn converted_rules_mutate_validate_and_look_things_up() {
    let cluster = Cluster::start();
    cluster.install_lanyard_crds();
    open_namespace(&cluster, "shop", &json!({}));
    let old = cluster.create(&deployment_of(&pod())).ok();
    let settings = cluster.create(&config_map("settings", &json!({"team": "blue"}))).ok();
    let from_settings = json!({
        "context": [{"name": "it", "configMap": {"namespace": "shop", "name": "settings"}}],
        "match": kinds("ServiceAccount"),
        "mutate": {"patchStrategicMerge": {"metadata": {"labels": {"team": "{{it.data.team}}"}}}},
    });
    let count = json!({"urlPath": "/api/v1/namespaces/shop/secrets", "jmesPath": "items[?contains(keys, 'password')] | length(@)"});
    let quota = json!({"match": kinds("Secret"), "context": [{"name": "count", "apiCall": count}]});
    let quota = with(deny_if("{{count}}", "GreaterThanOrEquals", &json!(2)), &quota);
    let converted = Lanyard::command(
        &["convert", "-"],
        &cluster_policy(&[pinned(), from_settings, quota]).to_string(),
    )
    .ok();
    cluster.kubectl(&["apply", "--validate=strict", "-f", "-"], &converted).ok();
    let _lanyard = Lanyard::in_cluster(&cluster).started();

    wait_until("the denial", || cluster.dry_run(&pod()).message().ends_with("pin the tag"));
    cluster.patch(&old, &json!({"spec": {"replicas": 2}})).ok();
    for name in ["one", "two"] {
        cluster.create(&secret(name, "hunter2")).ok();
    }
    assert_contains(cluster.create(&secret("three", "hunter2")).message(), "rule r2 failed");

    let account = json!({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": "a", "namespace": "shop"}});
    let team = || cluster.dry_run(&account).body["metadata"]["labels"]["team"].clone();
    let reads = || count_requests(&cluster.requests_by("lanyard"), "get", "configmaps");
    wait_until("a review without a read", || {
        let before = reads();
        team() == "blue" && reads() == before
    });
    let before = reads();
    assert!((0..100).all(|_| team() == "blue"));
    assert!(before > 0 && reads() == before);
    cluster.patch(&settings, &json!({"data": {"team": "red"}})).ok();
    wait_until("the change", || team() == "red");
    cluster.delete(&settings).ok();
    wait_until("the absence", || {
        cluster
            .dry_run(&account)
            .message()
            .contains("configmaps \"settings\" in \"shop\" not found")
    });
    cluster.kubectl(&["delete", "admissionpolicy", "p.r2"], "").ok();
    wait_until("the end of the quota", || cluster.dry_run(&secret("three", "a")).is_ok());
    converted_rules_generate(&cluster);
}

/// `pull` is synchronized for all Namespaces, and `registry` is made once for the new ones, when they are ready.
fn converted_rules_generate(cluster: &Cluster) {
    let stored = |namespace, name| {
        let path = object_path(&in_namespace(namespace, secret(name, "")));
        cluster.send("GET", &path, &[], &Value::Null).body
    };
    let team = |name| labelled(namespace(name), &json!({"team": "blue"}));
    cluster.create(&namespace("central")).ok();
    let first = cluster.create(&source("registry", "first")).ok();
    let old = cluster.create(&labelled(team("old"), &json!({"ready": "yes"}))).ok();
    let created: jiff::Timestamp =
        old["metadata"]["creationTimestamp"].as_str().unwrap().parse().unwrap();
    wait_until("the next second", || jiff::Timestamp::now().as_second() > created.as_second());
    let teams = json!({"matchLabels": {"team": "blue"}});
    let synchronized = generating(
        &with(cloning("pull"), &json!({"synchronize": true, "generateExisting": true})),
        &json!({"match": {"any": [{"resources": {"kinds": ["Namespace"], "selector": teams}}]}}),
    );
    let apply = "!has(object.metadata.labels.ready) || \
                 generator.Apply(object.metadata.name, [resource.List('v1', 'secrets', 'central')])";
    let once = json!({"matchConstraints": {"namespaceSelector": teams}, "generate": [{"expression": apply}]});
    let policies = stream(&[generating_policy("namespaces", &once), synchronized]);
    let converted = Lanyard::command(&["convert", "-"], &policies).ok();
    cluster.kubectl(&["apply", "--validate=strict", "-f", "-"], &converted).ok();
    eventually_eq(|| stored("old", "pull")["data"].take(), &first["data"]);
    cluster.create(&team("new")).ok();
    eventually_eq(|| stored("new", "pull")["data"].take(), &first["data"]);
    cluster.patch(&team("new"), &json!({"metadata": {"labels": {"ready": "yes"}}})).ok();
    eventually_eq(|| stored("new", "registry")["data"].take(), &first["data"]);

    let second = cluster.patch(&first, &json!({"stringData": {"password": "second"}})).ok();
    eventually_eq(|| stored("new", "pull")["data"].take(), &second["data"]);
    cluster.delete(&second).ok();
    eventually_eq(|| stored("new", "pull")["code"].take(), &404);
    assert_eq!(stored("new", "registry")["data"], first["data"]);
    assert_eq!(stored("old", "registry")["code"], 404);
}

#[test]
fn a_read_without_the_right_is_an_error_that_names_the_rule() {
    let cluster = Cluster::start();
    cluster.install_lanyard_crds();
    cluster.create(&namespace("shop")).ok();
    let expression = "!resource.Find('storage.k8s.io/v1', 'csidrivers', '', 'a').hasValue()";
    let spec = json!({"matchConstraints": {"resourceRules": [rule("", "configmaps")]}});
    let reads = cluster.create(&with(policy("reads", expression), &json!({"spec": spec}))).ok();
    let _lanyard = Lanyard::in_cluster(&cluster).started();
    let advice =
        "{apiGroups: [\"storage.k8s.io\"], resources: [csidrivers], verbs: [get, list, watch]}";
    wait_until("the advice", || {
        cluster.dry_run(&config_map("a", &json!({}))).message().contains(advice)
    });
    let warnings = || cluster.get(&reads)["status"]["typeChecking"]["expressionWarnings"].clone();
    wait_until("the advice in the status", || text(&warnings()[0]["warning"]).contains(advice));

    // A right for the one object that it names is enough.
    let kubectl = |line: &str| cluster.kubectl(&line.split(' ').collect::<Vec<_>>(), "").ok();
    kubectl("create clusterrole one --verb=get --resource=csidrivers --resource-name=a");
    kubectl(
        "create clusterrolebinding one --clusterrole=one --serviceaccount=lanyard-system:lanyard",
    );
    wait_until("a status without it", || warnings().is_null());
    cluster.dry_run(&config_map("a", &json!({}))).ok();
}

/// A Pod that meets the restricted level, and ways to change its spec or its container.
fn variants() -> Vec<Value> {
    let of_container = json!([
        {}, {"privileged": true, "allowPrivilegeEscalation": true}, {"allowPrivilegeEscalation": null},
        {"capabilities": {"add": ["NET_BIND_SERVICE"]}}, {"capabilities": {"add": ["KILL"]}},
        {"capabilities": {"add": ["SYS_TIME"]}}, {"capabilities": {"drop": ["KILL"]}},
        {"runAsNonRoot": false}, {"runAsUser": 0}, {"seccompProfile": {"type": "Unconfined"}},
        {"appArmorProfile": {"type": "Unconfined"}}, {"seLinuxOptions": {"type": "container_engine_t"}},
        {"seLinuxOptions": {"user": "a"}},
    ]);
    let sysctl =
        |name: &str| json!({"securityContext": {"sysctls": [{"name": name, "value": "1"}]}});
    let of_spec = json!([
        {"hostPID": true}, {"hostNetwork": true}, sysctl("net.ipv4.tcp_rmem"), sysctl("kernel.msgmax"),
        {"securityContext": {"runAsNonRoot": null}}, {"securityContext": {"seccompProfile": null}},
        {"volumes": [{"name": "v", "hostPath": {"path": "/"}}]},
        {"volumes": [{"name": "v", "nfs": {"server": "a", "path": "/"}}]},
        {"initContainers": [{"name": "i", "image": "a"}]},
    ]);
    let context = json!({"allowPrivilegeEscalation": false, "capabilities": {"drop": ["ALL"]}});
    let container = json!({"name": "a", "image": "a", "securityContext": context});
    let specs = (items(&of_container).iter().map(|it| json!({"securityContext": it})))
        .chain([
            json!({"ports": [{"containerPort": 1, "hostPort": 1}]}),
            json!({"livenessProbe": {"tcpSocket": {"host": "a", "port": 1}}}),
        ])
        .map(|change| json!({"containers": [with(container.clone(), &change)]}))
        .chain(items(&of_spec).iter().cloned());
    let base = json!({"containers": [container], "securityContext": {"runAsNonRoot": true, "seccompProfile": {"type": "RuntimeDefault"}}});
    specs.map(|spec| with(pod(), &json!({"spec": with(base.clone(), &spec)}))).collect()
}

#[test]
fn pod_security_agrees_with_the_api_servers_own_admission() {
    let cluster = Cluster::start();
    let pods = variants();
    for (level, version) in [
        ("baseline", "latest"),
        ("baseline", "v1.30"),
        ("restricted", "latest"),
        ("restricted", "v1.21"),
    ] {
        let name = format!("{level}-{}", version.replace('.', "-"));
        let labels = json!({"pod-security.kubernetes.io/enforce": level, "pod-security.kubernetes.io/enforce-version": version});
        open_namespace(&cluster, &name, &labels);
        let own = policy("own", &format!("size(podSecurity(object, '{level}', '{version}')) == 0"));
        let own = with(
            own,
            &json!({"spec": {"matchConstraints": {"resourceRules": [rule("", "pods")]}}}),
        );
        for (pod, result) in pods.iter().zip(results(&stream(&[own]), &pods, &[])) {
            let reply = cluster.dry_run(&in_namespace(&name, pod.clone()));
            assert_eq!(
                result["allowed"],
                !reply.message().contains("violates PodSecurity"),
                "{name}: {pod}\n{}",
                reply.message()
            );
        }
    }
}

#[test]
fn a_mutation_that_names_connect_changes_an_exec() {
    let cluster = Cluster::start();
    cluster.install_lanyard_crds();
    open_namespace(&cluster, "shop", &json!({}));
    cluster.create(&pod()).ok();
    let matches =
        json!({"any": [{"resources": {"kinds": ["Pod/exec"], "operations": ["CONNECT"]}}]});
    let patch = "[{op: replace, path: /command/0, value: bash}]";
    let mutation = json!({"match": matches, "mutate": {"patchesJson6902": patch}});
    let witness = deny_if("{{request.object.command[0]}}", "Equals", &json!("bash"));
    let rules = [mutation, with(witness, &json!({"match": matches}))];
    let converted = Lanyard::command(&["convert", "-"], &cluster_policy(&rules).to_string()).ok();
    cluster.kubectl(&["apply", "-f", "-"], &converted).ok();
    let _lanyard = Lanyard::in_cluster(&cluster).started();
    // The Pod is on no node, so an exec that is admitted goes nowhere.
    let exec = || cluster.kubectl(&["exec", "-n", "shop", "web", "--", "sh"], "").stderr;
    wait_until("the denial of the changed command", || exec().contains("rule r1 failed"));
}

//! Policies in the API server's write path.

mod denials;
mod derived;
mod exceptions;
mod rollout;
mod workloads;

use serde_json::{Value, json};

use crate::support::{
    Cluster, Lanyard, assert_contains, needed_corpus,
    objects::{self, config_map, policy, secret, with},
    wait_until,
};

fn cluster_with_shop() -> Cluster {
    let cluster = Cluster::start();
    cluster.create(&objects::namespace("shop")).ok();
    cluster
}

#[test]
#[ignore = "needs the corpus"]
fn the_benchmark_rules_give_the_api_servers_own_verdicts() {
    let rules = needed_corpus("bench/secret-rules.yaml");
    let (cluster, rules) = (cluster_with_shop(), rules.to_str().unwrap());
    let good = with(
        secret("orders-db", "first-password"),
        &json!({"metadata": {"labels": {"team": "orders"}}}),
    );
    let bad = [
        (json!({"metadata": {"labels": null}}), "a Secret needs a team label"),
        (json!({"metadata": {"name": "orders.db"}}), "the name must be lower-case words joined by dashes"),
        (
            json!({"type": "kubernetes.io/service-account-token", "metadata": {"annotations": {"kubernetes.io/service-account.name": "a"}}}),
            "long-lived service account tokens are not allowed",
        ),
        (json!({"stringData": {"password": ""}}), "values must not be empty"),
        (json!({"stringData": {".hidden": "a"}}), "keys must not start with a dot"),
    ]
    .map(|(change, message)| (with(good.clone(), &change), message));
    let expect_verdicts = |prefix: &str| {
        wait_until("the rules to be enforced", || {
            cluster.dry_run(&bad[0].0).message().contains(prefix)
        });
        cluster.dry_run(&good).ok();
        for (secret, message) in &bad {
            let reply = cluster.create(secret);
            let denial = format!(
                "{prefix}ValidatingAdmissionPolicy 'secret-rules' with binding 'secret-rules' denied request: {message}"
            );
            assert!(reply.message().ends_with(&denial), "{reply:?}");
            assert_eq!((reply.code, reply.body["reason"].as_str()), (422, Some("Invalid")));
            assert_eq!(cluster.get(secret)["code"], 404);
        }
    };

    let _lanyard = Lanyard::in_cluster(&cluster).with_arguments(&["-p", rules]).started();
    expect_verdicts("admission webhook \"closed.lanyard.dev\" denied the request: ");
    // The API server's own policies come before webhooks, so these answers are its own.
    cluster.kubectl(&["apply", "-f", rules], "").ok();
    expect_verdicts("is forbidden: ");
}

#[test]
fn an_admission_policy_denies_warns_and_reads_params_and_namespaces() {
    let cluster = cluster_with_shop();
    cluster.install_lanyard_crds();
    let lanyard = Lanyard::in_cluster(&cluster).started();
    let sized = json!({"spec": {
        "paramKind": {"apiVersion": "v1", "kind": "ConfigMap"},
        "paramRef": {"name": "limits", "parameterNotFoundAction": "Allow"},
        "matchConstraints": {"namespaceSelector": {"matchLabels": {"guarded": "yes"}}},
        "variables": [{"name": "keys", "expression": "size(object.data)"}],
        "validations": [{
            "expression": "variables.keys <= int(params.data.keys)",
            "messageExpression": "string(variables.keys) + ' keys are too many for ' + namespaceObject.metadata.name",
            "reason": "Forbidden",
        }],
    }});
    cluster.create(&with(policy("sized", ""), &sized)).ok();
    cluster
        .create(&with(
            policy("named", "object.metadata.name != 'db'"),
            &json!({"spec": {"validationActions": ["Warn"]}}),
        ))
        .ok();
    let db = with(secret("db", "first-password"), &json!({"stringData": {"user": "application"}}));
    wait_until("the warning", || !cluster.dry_run(&db).warnings.is_empty());
    assert_eq!(
        cluster.dry_run(&db).warnings,
        ["Validation failed for AdmissionPolicy 'named': not named"]
    );

    let limits = cluster.create(&config_map("limits", &json!({"keys": "1"}))).ok();
    cluster.dry_run(&db).ok();
    cluster
        .patch(&objects::namespace("shop"), &json!({"metadata": {"labels": {"guarded": "yes"}}}))
        .ok();
    wait_until("the denial", || !cluster.dry_run(&db).is_ok());
    let reply = cluster.create(&db);
    assert_eq!(reply.code, 403);
    assert!(
        reply
            .message()
            .ends_with("AdmissionPolicy 'sized' denied request: 2 keys are too many for shop"),
        "{reply:?}"
    );

    cluster.patch(&limits, &json!({"data": {"keys": "2"}})).ok();
    wait_until("the new limit", || cluster.dry_run(&db).is_ok());
    let reads = || {
        cluster
            .requests_by("lanyard")
            .iter()
            .filter(|event| event["objectRef"].is_object() && event["verb"] != "watch")
            .count()
    };
    let before = reads();
    cluster.create(&db).ok();
    assert_eq!(reads(), before, "allowing a Secret takes no API call");
    assert!(!lanyard.log().contains("first-password"));
}

#[test]
fn errors_follow_the_failure_policy_and_never_quote_a_value() {
    let cluster = cluster_with_shop();
    let only = |name: &str, expression: &str, spec: Value| {
        let selected = json!({"spec": {"matchConstraints": {"objectSelector": {"matchLabels": {"case": name}}}}});
        with(with(policy(name, expression), &selected), &json!({"spec": spec}))
    };
    let hundred = format!("[{}]", ["1"; 100].join(","));
    let endless =
        format!("{hundred}.all(a, {hundred}.all(b, {hundred}.all(c, {hundred}.all(d, a == d))))");
    let quoting =
        json!([{"expression": "false", "messageExpression": "'bad: ' + object.data.password"}]);
    let policies = [
        only("failing", "object.data[object.data.password] == ''", json!({})),
        only("ignored", "object.nothing == 1", json!({"failurePolicy": "Ignore"})),
        only("endless", &endless, json!({})),
        only("quoting", "", json!({"validations": quoting})),
    ];
    let _lanyard = Lanyard::in_cluster(&cluster)
        .with_file("policies/all.json", policies.map(|policy| policy.to_string()).join("\n"))
        .started();
    let try_case = |name: &str| {
        cluster.dry_run(&with(
            secret("db", "marked-value-1234"),
            &json!({"metadata": {"labels": {"case": name}}}),
        ))
    };

    wait_until("the policies", || !try_case("failing").is_ok());
    assert_contains(
        try_case("failing").message(),
        "denied request: expression 'object.data[object.data.password] == ''' resulted in error: no such key",
    );
    assert!(try_case("failing").message().ends_with("no such key"));
    try_case("ignored").ok();
    assert_contains(try_case("endless").message(), "cost limit exceeded");
    assert!(try_case("quoting").message().ends_with("denied request: bad: [redacted]"));
}

#[test]
fn a_pod_with_a_repeated_env_name_is_mutated_and_keeps_both() {
    let cluster = cluster_with_shop();
    let definition = |kind: &str, spec: Value| json!({"apiVersion": "admissionregistration.k8s.io/v1beta1", "kind": kind, "metadata": {"name": "a"}, "spec": spec});
    let expression = "Object{metadata: Object.metadata{labels: {'seen': 'yes'}}}";
    let policy = definition(
        "MutatingAdmissionPolicy",
        json!({
            "matchConstraints": {"resourceRules": [objects::rule("", "pods")]},
            "reinvocationPolicy": "Never",
            "mutations": [{"patchType": "ApplyConfiguration", "applyConfiguration": {"expression": expression}}],
        }),
    );
    let binding = definition("MutatingAdmissionPolicyBinding", json!({"policyName": "a"}));
    let lanyard = Lanyard::in_cluster(&cluster)
        .with_file("policies/a.json", format!("{policy}{binding}"))
        .started();
    let env = json!([{"name": "A", "value": "0"}, {"name": "A", "value": "1"}]);
    let spec = json!({"containers": [{"name": "a", "image": "a", "env": env}]});
    let pod = json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"namespace": "shop", "name": "a"}, "spec": spec});
    wait_until("the mutation", || !objects::labels(&cluster.dry_run(&pod).ok()).is_empty());
    let printed =
        lanyard.run(&["check", "-p", "policies", "--print-mutated", "-"], &pod.to_string());
    for mutated in [cluster.create(&pod).ok(), serde_saphyr::from_str(&printed.ok()).unwrap()] {
        assert_eq!(mutated["metadata"]["labels"], json!({"seen": "yes"}));
        assert_eq!(mutated["spec"]["containers"][0]["env"], env);
    }
}

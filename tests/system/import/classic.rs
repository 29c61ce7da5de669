//! ClusterPolicies and Policies: what Kyverno's library does not show.

use serde_json::{Value, json};

use super::{
    assert_refused, check, cron_job_of, deployment_of, effects, items, kyverno, pod, results,
    review, stream, text,
};
use crate::support::{
    Lanyard, assert_contains,
    objects::{config_map, in_namespace, secret, with},
};

/// An enforced policy whose rules are for Pods, unless they say otherwise.
pub(super) fn cluster_policy(rules: &[Value]) -> Value {
    let rule =
        |(index, rule)| with(json!({"name": format!("r{index}"), "match": kinds("Pod")}), rule);
    let rules: Value = rules.iter().enumerate().map(rule).collect();
    let spec = json!({"validationFailureAction": "Enforce", "rules": rules});
    json!({"apiVersion": "kyverno.io/v1", "kind": "ClusterPolicy", "metadata": {"name": "p"}, "spec": spec})
}

pub(super) fn kinds(kind: &str) -> Value {
    json!({"any": [{"resources": {"kinds": [kind]}}]})
}

pub(super) fn deny_if(key: &str, operator: &str, value: &Value) -> Value {
    json!({"validate": {"deny": {"conditions": {"all": [{"key": key, "operator": operator, "value": value}]}}}})
}

/// The image `nginx` fails it.
pub(super) fn pinned() -> Value {
    json!({"validate": {"message": "pin the tag", "pattern": {"spec": {"containers": [{"image": "*:?*"}]}}}})
}

fn with_spec(policy: Value, spec: &Value) -> Value {
    with(policy, &json!({"spec": spec}))
}

fn by(user: &Value, object: &Value) -> Value {
    with(review("CREATE", object, &Value::Null), &json!({"request": {"userInfo": user}}))
}

#[test]
fn match_and_exclude_choose_the_requests() {
    let other = with(
        in_namespace("lab", pod()),
        &json!({"metadata": {"name": "db", "labels": {"app": "db"}, "annotations": {"a/b": "c"}}}),
    );
    let requests = [
        by(&json!({"username": "ann", "groups": ["dev"]}), &pod()),
        by(&json!({"username": "system:serviceaccount:ci:robot"}), &other),
    ];
    let world = tempfile::NamedTempFile::with_suffix(".yaml").unwrap();
    let binding = json!({"apiVersion": "rbac.authorization.k8s.io/v1", "kind": "RoleBinding", "metadata": {"name": "b", "namespace": "shop"},
        "roleRef": {"kind": "ClusterRole", "name": "edit"}, "subjects": [{"kind": "Group", "name": "dev"}]});
    let shop = json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "shop", "labels": {"env": "prod"}}});
    std::fs::write(&world, stream(&[binding, shop])).unwrap();
    let filters = [
        (json!({"resources": {"names": ["w?b"]}}), 0),
        (json!({"resources": {"namespaces": ["lab"]}}), 1),
        (json!({"resources": {"namespaces": ["sh*"]}}), 0),
        (json!({"resources": {"annotations": {"a/*": "?"}}}), 1),
        (json!({"resources": {"selector": {"matchLabels": {"app": "w*"}}}}), 0),
        (
            json!({"resources": {"namespaceSelector": {"matchExpressions": [{"key": "env", "operator": "NotIn", "values": ["prod"]}]}}}),
            1,
        ),
        (json!({"subjects": [{"kind": "Group", "name": "dev"}]}), 0),
        (json!({"subjects": [{"kind": "ServiceAccount", "namespace": "ci", "name": "*"}]}), 1),
        (json!({"clusterRoles": ["edit"]}), 0),
    ];
    let rules = filters.iter().flat_map(|(filter, _)| {
        let chosen = with(filter.clone(), &json!({"resources": {"kinds": ["Pod"]}}));
        [json!({"match": {"any": [chosen]}}), json!({"exclude": {"all": [filter]}})]
            .map(|it| with(pinned(), &it))
    });
    let policy = cluster_policy(&rules.collect::<Vec<_>>());
    let results =
        check(&policy.to_string(), &requests, &["--with", world.path().to_str().unwrap()]);
    for (position, result) in results.iter().enumerate() {
        let denying: Vec<_> =
            super::items(&result["findings"]).iter().map(|it| text(&it["source"])).collect();
        let expected = filters.iter().enumerate().map(|(index, (_, chosen))| {
            format!("p.r{}", 2 * index + usize::from(*chosen != position))
        });
        assert_eq!(denying, expected.collect::<Vec<_>>());
    }
}

#[test]
fn controllers_are_covered_as_the_annotation_says() {
    let workloads = [pod(), deployment_of(&pod()), cron_job_of(&pod())];
    let only = |chosen: &str| json!({"metadata": {"annotations": {"pod-policies.kyverno.io/autogen-controllers": chosen}}});
    let named = deny_if(
        "{{request.object.metadata.name}}/{{request.object.spec.containers[0].name}}",
        "Equals",
        &json!("web/web"),
    );
    for (policy, expected) in [
        (cluster_policy(&[pinned()]), ["deny"; 3]),
        (cluster_policy(&[named]), ["deny"; 3]),
        (with(cluster_policy(&[pinned()]), &only("none")), ["deny", "", ""]),
        (with(cluster_policy(&[pinned()]), &only("CronJob")), ["deny", "", "deny"]),
    ] {
        assert_eq!(effects(&[policy], &workloads, &[]), expected);
    }
}

#[test]
fn actions_errors_and_existing_violations_follow_kyverno() {
    let good = with(pod(), &json!({"spec": {"containers": [{"name": "web", "image": "nginx:1"}]}}));
    let requests = [
        pod(),
        in_namespace("lab", pod()),
        review("UPDATE", &pod(), &pod()),
        review("UPDATE", &pod(), &good),
        review("DELETE", &Value::Null, &pod()),
    ];
    let one = |rule: Value| cluster_policy(&[rule]);
    let validating = |fields: Value| one(with(pinned(), &json!({"validate": fields})));
    let broken = || one(deny_if("{{request.object.missing}}", "Equals", &json!("a")));
    let in_lab = json!([{"action": "audit", "namespaces": ["l*"]}]);
    let not_deleted =
        json!({"key": "{{request.operation}}", "operator": "NotEquals", "value": "DELETE"});
    for (policy, expected) in [
        (one(pinned()), ["deny", "deny", "warn", "deny", ""]),
        (
            validating(json!({"allowExistingViolations": false})),
            ["deny", "deny", "deny", "deny", ""],
        ),
        (
            one(with(pinned(), &json!({"preconditions": {"all": [not_deleted]}}))),
            ["deny", "deny", "deny", "deny", ""],
        ),
        (
            validating(json!({"failureActionOverrides": in_lab})),
            ["deny", "audit", "warn", "deny", ""],
        ),
        (
            with_spec(validating(json!({"failureAction": "Audit"})), &json!({"emitWarning": true})),
            ["warn", "warn", "warn", "warn", ""],
        ),
        (
            one(deny_if("{{request.operation}}", "AnyIn", &json!(["UPDATE", "DELETE"]))),
            ["", "", "deny", "deny", "deny"],
        ),
        (
            one(deny_if("{{request.object.metadata.labels.app}}", "Equals", &json!("web"))),
            ["deny", "deny", "warn", "warn", "deny"],
        ),
        (broken(), ["deny"; 5]),
        (with_spec(broken(), &json!({"failurePolicy": "Ignore"})), [""; 5]),
        (
            with_spec(cluster_policy(&[pinned(), pinned()]), &json!({"applyRules": "One"})),
            ["deny", "deny", "warn", "deny", ""],
        ),
    ] {
        assert_eq!(effects(std::slice::from_ref(&policy), &requests, &[]), expected, "{policy}");
    }
}

#[test]
fn a_value_stays_text_in_a_query_a_patch_and_a_message() {
    let note = "x' || 'y \"}\n- {op: remove, path: /spec} {{request.name}} \\";
    let noted = with(pod(), &json!({"metadata": {"annotations": {"note": note}}}));
    let value = "{{request.object.metadata.annotations.note}}";
    let patch = format!("- {{op: add, path: /metadata/annotations/copy, value: \"{value}\"}}");
    let same = deny_if(
        &format!("{{{{ request.object.metadata.annotations.copy == '{value}' }}}}"),
        "Equals",
        &json!(true),
    );
    let same = with(
        same,
        &json!({"validate": {"message": "it's \"{{request.object.metadata.name}}\" \\{{a}}"}}),
    );
    let policy = cluster_policy(&[json!({"mutate": {"patchesJson6902": patch}}), same]);
    let result = check(&policy.to_string(), &[noted], &[]).remove(0);
    assert_eq!(
        result["findings"][0]["message"],
        "AdmissionPolicy 'p.r1' denied request: it's \"web\" {{a}}"
    );
}

#[test]
fn mutations_run_in_the_order_of_their_rules() {
    let merge = |name: &str, spec: Value| json!({"name": name, "mutate": {"patchStrategicMerge": {"spec": spec}}});
    let policy = cluster_policy(&[
        merge(
            "z",
            json!({"containers": [{"name": "side", "image": "corp/side"}], "+(hostname)": "first"}),
        ),
        merge(
            "y",
            json!({"containers": [{"(image)": "corp/*", "workingDir": "/"}], "+(hostname)": "second"}),
        ),
        merge("x", json!({"containers": [{"<(image)": "other/*"}], "subdomain": "never"})),
    ]);
    let result = check(&policy.to_string(), &[deployment_of(&pod())], &[]).remove(0);
    let containers = json!([
        {"name": "side", "image": "corp/side", "workingDir": "/", "resources": {}},
        {"name": "web", "image": "nginx", "resources": {}},
    ]);
    assert_eq!(
        result["object"]["spec"]["template"]["spec"],
        json!({"containers": containers, "hostname": "first"})
    );
}

#[test]
fn a_later_foreach_sees_what_an_earlier_one_did_to_a_template() {
    let each = |container: Value| {
        let container = with(json!({"(name)": "{{element.name}}"}), &container);
        json!({"list": "request.object.spec.containers", "patchStrategicMerge": {"spec": {"containers": [container]}}})
    };
    let steps = [
        each(json!({"image": "corp/{{element.image}}"})),
        each(json!({"workingDir": "/{{element.image}}"})),
    ];
    let policy = cluster_policy(&[json!({"mutate": {"foreach": steps}})]);
    let result = check(&policy.to_string(), &[deployment_of(&pod())], &[]).remove(0);
    assert_eq!(
        result["object"]["spec"]["template"]["spec"]["containers"][0]["workingDir"],
        "/corp/nginx"
    );
}

#[test]
fn exceptions_of_both_groups_become_part_of_their_policies() {
    let exception = |api_version: &str, spec: Value| json!({"apiVersion": api_version, "kind": "PolicyException", "metadata": {"name": "e", "namespace": "any"}, "spec": spec});
    let for_rules = |rules: Value, more: Value| {
        let spec = json!({"exceptions": [{"policyName": "p", "ruleNames": rules}], "match": {"any": [{"resources": {"namespaces": ["shop"]}}]}});
        exception("kyverno.io/v2", with(spec, &more))
    };
    let for_policy = |more: Value| {
        let spec = json!({"policyRefs": [{"name": "theirs", "kind": "ValidatingPolicy"}],
            "matchConditions": [{"name": "a", "expression": "request.namespace == 'shop' // only"}]});
        exception("policies.kyverno.io/v1beta1", with(spec, &more))
    };
    let host = with(pod(), &json!({"spec": {"hostPID": true}}));
    let objects = [host.clone(), deployment_of(&host), in_namespace("lab", host)];
    let baseline = cluster_policy(&[json!({"validate": {"podSecurity": {"level": "baseline"}}})]);
    let control = |name: &str| json!({"podSecurity": [{"controlName": name}]});
    let unreadable = json!({"conditions": {"all": [{"key": "{{request.object.missing}}", "operator": "NotEquals", "value": "a"}]}});
    let listed = json!({"validations": [{"expression": "object.spec.containers.all(c, c.image in exceptions.allowedImages)"}]});
    for (documents, expected) in [
        ([cluster_policy(&[pinned()]), for_rules(json!(["r0"]), json!({}))], ["", "deny", "deny"]),
        ([cluster_policy(&[pinned()]), for_rules(json!(["*r0"]), json!({}))], ["", "", "deny"]),
        ([cluster_policy(&[pinned()]), for_rules(json!(["*"]), unreadable)], ["deny"; 3]),
        ([baseline.clone(), for_rules(json!(["*"]), control("Host Namespaces"))], ["", "", "deny"]),
        ([baseline, for_rules(json!(["*"]), control("Sysctls"))], ["deny"; 3]),
        ([kyverno::validating(&json!({})), for_policy(json!({}))], ["", "", "deny"]),
        (
            [
                kyverno::validating(&json!({})),
                for_policy(json!({"expiresAt": "2020-01-01T00:00:00Z"})),
            ],
            ["deny"; 3],
        ),
        (
            [kyverno::validating(&listed), for_policy(json!({"images": ["nginx"]}))],
            ["", "", "deny"],
        ),
    ] {
        assert_eq!(effects(&documents, &objects, &[]), expected, "{}", documents[1]);
    }
}

#[test]
fn a_namespaced_policy_neither_reaches_nor_reads_beyond_its_namespace() {
    let world = tempfile::NamedTempFile::with_suffix(".yaml").unwrap();
    let settings = config_map("settings", &json!({"open": "yes"}));
    std::fs::write(
        &world,
        stream(&[settings.clone(), in_namespace("lab", settings), secret("db", "hunter2")]),
    )
    .unwrap();
    let in_shop = |kind: &str, policy| {
        with(policy, &json!({"kind": kind, "metadata": {"namespace": "shop"}}))
    };
    let classic = |namespace: &str| {
        let context = json!({"context": [{"name": "it", "configMap": {"name": "settings", "namespace": namespace}}]});
        in_shop(
            "Policy",
            cluster_policy(&[with(
                deny_if("{{it.data.open}}", "NotEquals", &json!("yes")),
                &context,
            )]),
        )
    };
    let checking = |expression: &str| {
        in_shop(
            "NamespacedValidatingPolicy",
            kyverno::validating(&json!({"validations": [{"expression": expression}]})),
        )
    };
    let everything = with(pinned(), &json!({"match": kinds("*")}));
    let objects = [pod(), in_namespace("lab", pod()), crate::support::objects::namespace("shop")];
    for (policy, in_its_own) in [
        (classic(""), ""),
        (classic("lab"), "deny"),
        (in_shop("Policy", cluster_policy(&[everything])), "deny"),
        (checking("resource.Get('v1', 'configmaps', 'settings').data.open == 'yes'"), ""),
        (checking("size(resource.List('v1', 'configmaps', '').items) > 0"), "deny"),
        (
            checking(
                "resource.List('v1', 'secrets').items.map(s, [s.keys, has(s.data)]) == [[['password'], false]]",
            ),
            "",
        ),
    ] {
        let found = effects(
            std::slice::from_ref(&policy),
            &objects,
            &["--with", world.path().to_str().unwrap()],
        );
        assert_eq!(found, [in_its_own, "", ""], "{policy}");
    }
}

#[test]
fn what_kyverno_filters_is_skipped_unless_its_config_map_says_otherwise() {
    let requests = [
        pod(),
        in_namespace("kube-system", pod()),
        by(&json!({"groups": ["system:nodes"]}), &pod()),
    ];
    let own = config_map(
        "kyverno",
        &json!({"resourceFilters": "[Event,*,*] [Pod,shop,w*]", "excludeGroups": "system:*,!system:nodes"}),
    );
    for policy in [cluster_policy(&[pinned()]), kyverno::validating(&json!({}))] {
        assert_eq!(effects(std::slice::from_ref(&policy), &requests, &[]), ["deny", "", ""]);
        let open = config_map("kyverno", &json!({"resourceFilters": ""}));
        assert_eq!(effects(&[policy.clone(), open], &requests, &[]), ["deny"; 3]);
        let in_lab = |group: &str| by(&json!({"groups": [group]}), &in_namespace("lab", pod()));
        let others = [by(&json!({}), &pod()), in_lab("system:masters"), in_lab("system:nodes")];
        assert_eq!(effects(&[policy, own.clone()], &others, &[]), ["", "", "deny"]);
    }
    let for_nodes = cluster_policy(&[with(pinned(), &json!({"match": kinds("Node")}))]);
    assert_contains(
        &Lanyard::command(&["convert", "-"], &for_nodes.to_string()).stderr,
        "has no effect on nodes",
    );
}

#[test]
fn a_custom_kind_may_be_in_lower_case() {
    let rule = |kind| with(deny_if("a", "Equals", &json!("a")), &json!({"match": kinds(kind)}));
    let of_kind =
        |kind| json!({"apiVersion": "db.test/v1", "kind": kind, "metadata": {"name": "a"}});
    let policy = cluster_policy(&[rule("db.test/v1/postgresql")]);
    let found = results(&policy.to_string(), &["postgresql", "Other"].map(of_kind), &[]);
    assert_eq!(found.iter().map(|it| items(&it["findings"]).len()).collect::<Vec<_>>(), [1, 0]);
    assert_refused(&[cluster_policy(&[rule("apps/v1/deployments")])], "must be a kind");
}

#[test]
fn an_api_call_selects_by_fields() {
    let placed = |name: &str, app: &str, spec: Value| {
        with(pod(), &json!({"metadata": {"name": name, "labels": {"app": app}}, "spec": spec}))
    };
    let world = tempfile::NamedTempFile::with_suffix(".yaml").unwrap();
    let stored = [
        placed("a", "web", json!({"nodeName": "one", "hostNetwork": true})),
        placed("b", "db", json!({"nodeName": "one"})),
        placed("c", "db", json!({})),
        with(secret("d", "hunter2"), &json!({"type": "corp/token"})),
        secret("e", "hunter2"),
    ];
    std::fs::write(&world, stream(&stored)).unwrap();
    let listing = |query: &str| {
        let call = json!({"urlPath": format!("/api/v1/{query}"), "jmesPath": "join('', items[].metadata.name)"});
        let rule = json!({
            "match": kinds("ConfigMap"),
            "context": [{"name": "names", "apiCall": call}],
            "validate": {"message": "found {{names}}", "deny": {}},
        });
        cluster_policy(&[rule])
    };
    for (query, expected) in [
        ("pods?fieldSelector=spec.nodeName={{request.name}}", "found ab"),
        ("pods?fieldSelector=spec.nodeName%3D", "found c"),
        ("pods?fieldSelector=spec.hostNetwork==false,metadata.name!=b", "found c"),
        ("pods?labelSelector=app=db&fieldSelector=spec.nodeName=one", "found b"),
        ("secrets?fieldSelector=type=corp/token", "found d"),
    ] {
        let options = ["--with", world.path().to_str().unwrap()];
        let results =
            check(&listing(query).to_string(), &[config_map("one", &json!({}))], &options);
        let message = text(&results[0]["findings"][0]["message"]);
        assert!(message.ends_with(expected), "{query}: {message}");
    }
    assert_refused(
        &[listing("pods?fieldSelector=spec.node=a")],
        "fieldSelector on spec.node is not",
    );
    assert_refused(&[listing("pods?labelSelector=app!=db")], "only a labelSelector with `=`");
    assert_refused(&[listing("pods?limit=1")], "of an apiCall's parameters");
}

#[test]
fn an_existing_violation_does_not_let_an_error_pass() {
    let rule = deny_if("{{request.object.metadata.labels.app}}", "Equals", &json!("web"));
    let unlabelled = with(pod(), &json!({"metadata": {"labels": null}}));
    let updates = [review("UPDATE", &pod(), &pod()), review("UPDATE", &unlabelled, &pod())];
    assert_eq!(effects(&[cluster_policy(&[rule])], &updates, &[]), ["warn", "deny"]);
}

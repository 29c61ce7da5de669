//! Kyverno's `generate` rules and GeneratingPolicies, as Trackers.

use serde_json::{Value, json};

use super::{
    assert_refused,
    classic::{cluster_policy, kinds},
    stream,
};
use crate::support::{
    Lanyard, assert_contains,
    objects::{config_map, in_namespace, namespace, secret, with},
};

/// A ClusterPolicy with one rule, which is for Namespaces unless `more` says otherwise.
pub(super) fn generating(generate: &Value, more: &Value) -> Value {
    cluster_policy(&[with(json!({"match": kinds("Namespace"), "generate": generate}), more)])
}

pub(super) fn cloning(name: &str) -> Value {
    json!({
        "apiVersion": "v1", "kind": "Secret", "name": name, "namespace": "{{request.namespace}}",
        "clone": {"namespace": "central", "name": "registry"},
    })
}

fn settings(data: &Value) -> Value {
    json!({"kind": "ConfigMap", "name": "made", "namespace": "{{request.namespace}}", "data": {"data": data}})
}

pub(super) fn generating_policy(resource: &str, spec: &Value) -> Value {
    let rule = json!({"apiGroups": ["*"], "apiVersions": ["v1"], "operations": ["CREATE", "UPDATE"], "resources": [resource]});
    let spec = with(json!({"matchConstraints": {"resourceRules": [rule]}}), spec);
    json!({"apiVersion": "policies.kyverno.io/v1", "kind": "GeneratingPolicy", "metadata": {"name": "g"}, "spec": spec})
}

fn applying(resource: &str, expression: &str) -> Value {
    generating_policy(resource, &json!({"generate": [{"expression": expression}]}))
}

fn in_shop(kind: &str, policy: Value) -> Value {
    with(policy, &json!({"kind": kind, "metadata": {"namespace": "shop"}}))
}

pub(super) fn labelled(object: Value, labels: &Value) -> Value {
    with(object, &json!({"metadata": {"labels": labels}}))
}

pub(super) fn source(name: &str, password: &str) -> Value {
    labelled(in_namespace("central", secret(name, password)), &json!({"shared": "yes"}))
}

fn made(namespace: &str, data: &Value) -> Value {
    in_namespace(namespace, config_map("made", data))
}

/// Each case is a trigger, and all that it gets. That must not change once the policies are converted.
#[track_caller]
fn assert_generates(policies: &[Value], given: &[Value], cases: &[(Value, Vec<Value>)]) {
    let folder = tempfile::tempdir().unwrap();
    let case = |(index, (object, generated)): (usize, &(Value, Vec<Value>))| {
        let expect = json!({"verdict": "Allow", "generated": generated});
        json!({"name": format!("case {index}"), "given": given, "object": object, "expect": expect})
    };
    let suite = json!({"policies": ["p.yaml"], "cases": cases.iter().enumerate().map(case).collect::<Value>()});
    std::fs::write(folder.path().join("p.test.yaml"), suite.to_string()).unwrap();
    let converted = Lanyard::command(&["convert", "-"], &stream(policies)).ok();
    for text in [&stream(policies), &converted] {
        std::fs::write(folder.path().join("p.yaml"), text).unwrap();
        let ran = Lanyard::command(&["test", folder.path().to_str().unwrap()], "");
        assert_eq!(ran.code, Some(0), "{}{}{converted}", ran.stdout, ran.stderr);
    }
}

#[test]
fn data_has_the_triggers_values_and_its_context() {
    let data = json!({
        "team": "{{request.object.metadata.labels.team | to_upper(@)}}",
        "region": "in {{cluster.data.region}}",
        "login": "{{password}}",
        "text": "\\{{a}} \\$(b)",
    });
    let login = json!({"urlPath": "/api/v1/namespaces/central/secrets/registry", "jmesPath": "base64_decode(data.password)"});
    let more = json!({
        "match": {"any": [{"resources": {"kinds": ["Namespace"], "selector": {"matchLabels": {"team": "?*"}}}}]},
        "exclude": {"any": [{"resources": {"names": ["lab-*"]}}, {"resources": {"operations": ["DELETE"]}}]},
        "context": [
            {"name": "cluster", "configMap": {"namespace": "shop", "name": "cluster"}},
            {"name": "password", "apiCall": login},
        ],
        "preconditions": {"all": [
            {"key": "{{request.operation}}", "operator": "NotEquals", "value": "DELETE"},
            {"key": "{{request.object.metadata.name}}", "operator": "NotEquals", "value": "{{cluster.data.closed}}"},
        ]},
    });
    let exception = json!({
        "apiVersion": "kyverno.io/v2", "kind": "PolicyException", "metadata": {"name": "e", "namespace": "shop"},
        "spec": {"exceptions": [{"policyName": "p", "ruleNames": ["r*"]}], "match": {"any": [{"resources": {"names": ["free"]}}]}},
    });
    let team = |name| labelled(namespace(name), &json!({"team": "blue"}));
    let expected =
        json!({"team": "BLUE", "region": "in north", "login": "a", "text": "{{a}} $(b)"});
    let others = ["lab-1", "old", "free", "kube-system"].map(|name| (team(name), vec![]));
    assert_generates(
        &[generating(&settings(&data), &more), exception],
        &[
            config_map("cluster", &json!({"region": "north", "closed": "old"})),
            source("registry", "a"),
        ],
        &[&[(team("web"), vec![made("web", &expected)]), (namespace("web"), vec![])], &others[..]]
            .concat(),
    );
}

#[test]
fn clone_and_clone_list_copy_their_sources() {
    let list = json!({"namespace": "central", "kinds": ["v1/Secret", "ConfigMap"], "selector": {"matchLabels": {"shared": "{{ to_lower('YES') }}"}}});
    let rules = [
        cloning("pull"),
        json!({"namespace": "{{request.object.metadata.name}}", "cloneList": list}),
    ]
    .map(|generate| json!({"match": kinds("Namespace"), "generate": generate}));
    let large = "x".repeat(700_000);
    let shared = labelled(made("central", &json!({"a": "b"})), &json!({"shared": "yes"}));
    let given = [
        source("registry", &large),
        shared.clone(),
        in_namespace("central", secret("private", "b")),
        labelled(source("other", "c"), &json!({"shared": "no"})),
    ];
    let copies = [source("pull", &large), source("registry", &large), shared]
        .map(|it| in_namespace("web", it));
    assert_generates(&[cluster_policy(&rules)], &given, &[(namespace("web"), copies.into())]);
}

#[test]
fn foreach_makes_an_object_for_each_element_that_passes() {
    let each = |pattern: Value| {
        let skipped =
            json!({"all": [{"key": "{{word}}", "operator": "NotEquals", "value": "none"}]});
        let word = json!({"name": "word", "variable": {"jmesPath": "element"}});
        with(
            pattern,
            &json!({"list": "split(request.object.metadata.labels.use, '.')", "context": [word], "preconditions": skipped}),
        )
    };
    let copies =
        with(cloning("{{elementIndex}}-{{word}}"), &json!({"clone": {"name": "{{word}}"}}));
    let notes = with(settings(&json!({"of": "{{element}}"})), &json!({"name": "{{word}}"}));
    let generate = json!({"synchronize": true, "foreach": [each(copies), each(notes)]});
    let note = |name| config_map(name, &json!({"of": name}));
    let expected = [secret("0-a", "1"), secret("2-b", "2"), note("a"), note("b")];
    assert_generates(
        &[generating(&generate, &json!({}))],
        &[source("a", "1"), source("b", "2"), source("c", "3")],
        &[(labelled(namespace("shop"), &json!({"use": "a.none.b"})), expected.into())],
    );
}

#[test]
fn each_kind_of_trigger_has_its_own_conditions_and_a_policy_keeps_to_its_namespace() {
    let any = json!([
        {"resources": {"kinds": ["ServiceAccount"], "namespaceSelector": {"matchLabels": {"team": "b*"}}}},
        {"resources": {"kinds": ["Widget"], "selector": {"matchLabels": {"a": "b"}}}},
    ]);
    let own = json!({"namespace": "{{ request.object.metadata.namespace }}"});
    let policy = generating(
        &with(settings(&json!({"for": "{{request.kind.kind}}"})), &own),
        &json!({"match": {"any": any}}),
    );
    let policy = with(
        policy,
        &json!({"metadata": {"annotations": {"lanyard.dev/kinds": "example.com/v1/Widget"}}}),
    );
    let trigger = |api_version, kind, namespace| json!({"apiVersion": api_version, "kind": kind, "metadata": {"name": "a", "namespace": namespace}});
    let account = |namespace| trigger("v1", "ServiceAccount", namespace);
    let widget = trigger("example.com/v1", "Widget", "shop");
    let given = [("shop", "blue"), ("web", "black"), ("lab", "red")]
        .map(|(name, team)| labelled(namespace(name), &json!({"team": team})));
    let gets = |namespace, kind| vec![made(namespace, &json!({"for": kind}))];
    let cases = [
        (account("web"), gets("web", "ServiceAccount")),
        (account("lab"), vec![]),
        (labelled(widget.clone(), &json!({"a": "b"})), gets("shop", "Widget")),
        (widget, vec![]),
    ];
    assert_generates(std::slice::from_ref(&policy), &given, &cases);
    let cases = [(account("shop"), gets("shop", "ServiceAccount")), (account("web"), vec![])];
    assert_generates(&[in_shop("Policy", policy)], &given, &cases);
}

#[test]
fn a_generating_policy_applies_literals_look_ups_and_templates() {
    let template = "apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: made\n  namespace: (( variables.name ))\n  \
                    labels: (( object.metadata.labels ))\ndata:\n  size: '\\((is (( size(variables.name) )))'\n";
    let spec = json!({
        "matchConditions": [{"name": "team", "expression": "has(object.metadata.labels.team) // so (not all"}],
        "variables": [
            {"name": "name", "expression": "namespaceObject.metadata.name"},
            {"name": "source", "expression": "resource.Get('v1', 'secrets', 'central', 'registry')"},
            {"name": "maps", "expression": "resource.List('v1', 'configmaps', 'central')"},
        ],
        "generate": [
            {"expression": "generator.Apply(variables.name, [variables.source, variables.maps])"},
            {"expression": "variables.name != 'web' || ['a', 'b'].all(it, generator.Apply(request.namespace + '-' + it, [{\n  \
                'apiVersion': dyn('v1'), 'kind': dyn('Secret'), 'metadata': dyn({'name': it}), 'data': variables.source.data\n}]))"},
            {"template": {"interpolate": "cel", "value": template}},
        ],
    });
    let team = json!({"team": "blue"});
    let common = |name| {
        let made = labelled(made(name, &json!({"size": format!("((is {})", name.len())})), &team);
        [source("registry", "1"), config_map("shared", &json!({"a": "b"})), made]
            .map(|it| in_namespace(name, it))
    };
    let more = ["a", "b"].map(|name| in_namespace(&format!("web-{name}"), secret(name, "1")));
    assert_generates(
        &[generating_policy("namespaces", &spec)],
        &[
            source("registry", "1"),
            in_namespace("central", config_map("shared", &json!({"a": "b"}))),
        ],
        &[
            (labelled(namespace("web"), &team), [&common("web")[..], &more].concat()),
            (labelled(namespace("shop"), &team), common("shop").into()),
            (namespace("web"), vec![]),
        ],
    );
}

#[test]
fn a_namespaced_policy_reads_nothing_of_another_namespace_however_it_asks() {
    let reading = |namespace: &str| {
        let data = format!(
            "cel.bind(object, {{'metadata': {{'namespace': 'central'}}}}, resource.Get('v1', 'secrets', {namespace}, 'registry').data)"
        );
        let object = format!(
            "{{'apiVersion': 'v1', 'kind': 'Secret', 'metadata': {{'name': 'copy'}}, 'data': {data}}}"
        );
        in_shop(
            "NamespacedGeneratingPolicy",
            applying("configmaps", &format!("generator.Apply([{object}])")),
        )
    };
    let given = [source("registry", "theirs"), secret("registry", "ours")];
    let trigger = config_map("a", &json!({}));
    let cases = [
        (trigger.clone(), vec![secret("copy", "ours")]),
        (in_namespace("central", trigger), vec![]),
    ];
    assert_generates(&[reading("object.metadata.namespace")], &given, &cases);
    assert_refused(&[reading("'central'")], "may read only built-in kinds in the namespace shop");
}

#[test]
fn what_a_tracker_cannot_follow_is_refused_by_name() {
    let plain = settings(&json!({}));
    let matching = |resources: Value| {
        generating(&plain, &json!({"match": {"any": [{"resources": resources}]}}))
    };
    let reading = |query: &str| generating(&settings(&json!({"a": query})), &json!({}));
    let for_pods = |generate: Value| generating(&generate, &json!({"match": kinds("Pod")}));
    let named_by_map = with(cloning("a"), &json!({"clone": {"name": "{{map.data.name}}"}}));
    let copy = |list: &str| applying("namespaces", &format!("generator.Apply('a', {list})"));
    let circular = json!({"spec": {"variables": [{"name": "a", "expression": "variables.a"}]}});
    for (policy, error) in [
        (
            matching(json!({"kinds": ["Secret"]})),
            "rules[0].match: a Secret as the trigger is not supported",
        ),
        (
            matching(json!({"kinds": ["Pod"], "operations": ["DELETE"]})),
            "generating on DELETE is not",
        ),
        (
            matching(json!({"kinds": ["Pod"], "operations": ["UPDATE"]})),
            "generating on UPDATE alone",
        ),
        (matching(json!({"kinds": ["Pod/exec"]})), "the subresource Pod/exec is not"),
        (matching(json!({"kinds": ["*"]})), "a Tracker is for one kind"),
        (matching(json!({"kinds": ["Widget"]})), "annotation lanyard.dev/kinds"),
        (
            generating(&plain, &json!({"exclude": {"clusterRoles": ["a"]}})),
            "exclude: `subjects`, `roles`",
        ),
        (reading("{{request.userInfo.username}}"), "generate: `request.userInfo` is not supported"),
        (reading("{{request.oldObject.kind}}"), "`oldObject` is not supported"),
        (reading("{{time_now()}}"), "the present time is not supported"),
        (
            for_pods(with(plain.clone(), &json!({"namespace": "a"}))),
            "generate.namespace: a ConfigMap that may be outside",
        ),
        (for_pods(json!({"kind": "Namespace", "name": "a"})), "a Namespace that may be outside"),
        (
            in_shop("Policy", for_pods(cloning("a"))),
            "may read only built-in kinds in the namespace shop",
        ),
        (
            in_shop("Policy", generating(&plain, &json!({}))),
            "a Namespace is outside the policy's namespace",
        ),
        (
            generating(
                &named_by_map,
                &json!({"context": [{"name": "map", "configMap": {"name": "a"}}]}),
            ),
            "depends on a ConfigMap",
        ),
        (
            generating(&with(plain.clone(), &json!({"synchronise": true})), &json!({})),
            "generate.synchronise: unknown field",
        ),
        (
            copy("[object.spec.template]"),
            "generate[0].expression: an object whose `apiVersion` or `kind` is computed",
        ),
        (copy("[object"), "generate[0].expression: has a `)` that closes nothing"),
        (with(copy("variables.a"), &circular), "has too many parts"),
        (
            with(copy("[object].filter(it, variables.a)"), &circular),
            "in the variable \"a\": is too large",
        ),
        (copy("[object].filter(it, http.Get('a'))"), "`http.Get` is not supported"),
    ] {
        assert_refused(&[policy], error);
    }
    let clashing = with(copy("[object]"), &json!({"metadata": {"name": "p-r0"}}));
    assert_refused(&[generating(&plain, &json!({})), clashing], "becomes the Tracker \"p-r0\" too");
}

#[test]
fn what_has_no_effect_is_left_out_with_a_warning() {
    let misspelt =
        with(settings(&json!({"a": "b"})), &json!({"data": {"metadata": {"lables": {}}}}));
    let matches = json!({"match": {"any": [{"resources": {"kinds": ["Namespace", "Node"]}}]}});
    let ran = Lanyard::command(&["convert", "-"], &generating(&misspelt, &matches).to_string());
    assert_contains(&ran.stderr, "generate.data.metadata.lables: has no effect");
    assert_contains(&ran.stderr, "match: has no effect on Node");
    let printed = ran.ok();
    assert!(!printed.contains("lables") && !printed.contains("Node"), "{printed}");
}

#[test]
fn a_kyverno_test_compares_the_generated_object() {
    let folder = tempfile::tempdir().unwrap();
    let write = |name, content: Value| {
        std::fs::write(folder.path().join(name), content.to_string()).unwrap();
    };
    let result = json!({
        "policy": "p", "rule": "r0", "resources": ["shop"], "result": "pass",
        "generatedResource": "copy.yaml", "cloneSourceResource": "source.yaml",
    });
    write(
        "kyverno-test.yaml",
        json!({"policies": ["p.yaml"], "resources": ["shop.yaml"], "results": [result]}),
    );
    write("p.yaml", generating(&cloning("pull"), &json!({})));
    write("shop.yaml", namespace("shop"));
    write("source.yaml", source("registry", "hunter2"));
    let run = |password| {
        write("copy.yaml", in_namespace("shop", source("pull", password)));
        Lanyard::command(&["test", folder.path().to_str().unwrap()], "")
    };
    assert_contains(&run("hunter2").ok(), "1 passed");
    assert_contains(
        &run("other").stdout,
        "+ the generated Secret shop/pull differs at /data/password\n",
    );
}

//! What is judged together: a root, and what Flux and Argo CD deploy for it.

use serde_json::{Value, json};

use super::{check, findings, object, own_policy, reader, secret, unpacked, unverified};
use crate::support::{
    assert_contains,
    objects::{policy, rule, with},
};

fn flux(name: &str, spec: &Value) -> String {
    let fields = json!({"metadata": {"namespace": "flux-system"}, "spec": spec});
    object("kustomize.toolkit.fluxcd.io/v1", "Kustomization", name, &fields)
}

fn with_key(name: &str, key: &str) -> String {
    secret(name, &json!({"stringData": {key: "a-long-enough-value"}}))
}

#[test]
fn a_renamed_namespace_keeps_its_labels() {
    let folder = unpacked(&format!(
        "
== kustomization.yaml
namespace: shop
resources: [all.yaml]
== all.yaml
{}{}",
        object("v1", "Namespace", "any", &json!({"metadata": {"labels": {"tier": "gold"}}})),
        with_key("db", "a"),
    ));
    let gold = json!({"resourceRules": [rule("", "secrets")], "namespaceSelector": {"matchLabels": {"tier": "gold"}}});
    let never = with(policy("ever", "false"), &json!({"spec": {"matchConstraints": gold}}));
    folder.write("own.json", &never.to_string());
    assert_eq!(findings(&folder, &[], &["-p", "own.json"]), ["Secret shop/db: not ever"]);
}

#[test]
fn a_reference_is_met_only_by_what_is_deployed_with_it() {
    let folder = unpacked(&format!(
        "
== base/kustomization.yaml
namespace: shop
resources: [web.yaml]
== base/web.yaml
{}
== prod/kustomization.yaml
namespace: shop
resources: [../base]
== prod/forgotten.yaml
{db}
== staging/kustomization.yaml
namespace: shop
resources: [../base, db.yaml]
== staging/db.yaml
{db}",
        reader("web", &["db/a"]),
        db = with_key("db", "a"),
    ));
    let missing = "Deployment shop/web: Secret shop/db does not exist";
    let hint = "repo/prod/forgotten.yaml has one, but is not deployed with it";
    assert_eq!(
        findings(&folder, &[], &["-n", "shop"]),
        [format!("{missing} (in repo/prod); {hint}")]
    );
    // The base is read although it is not named, and the finding points there.
    let alone = check(&folder, &[], &["repo/prod"]).stdout;
    assert_contains(&alone, "repo/base/web.yaml:2:1: warning: Deployment shop/web");
    assert_contains(&check(&folder, &[], &["repo/staging"]).stdout, "0 with warnings");
    assert_eq!(findings(&folder, &[], &["--exclude", "base"]), [""; 0]);
    assert_eq!(findings(&folder, &[], &["--no-built-in-trackers"]), [""; 0]);
    // Only a program can stand in for what the other environment has.
    let others = ["--exclude=forgotten.yaml", "-n", "shop"];
    folder.write("repo/README.md", "The Secret db has the login.");
    assert_eq!(
        findings(&folder, &[], &others),
        [format!("{missing} (in repo/prod); repo/staging has one")]
    );
    folder.write("repo/setup.sh", "kubectl create secret generic db --from-file=a");
    assert_eq!(findings(&folder, &[], &others), [""; 0]);
}

#[test]
fn a_hash_breaks_the_references_that_kustomize_does_not_know() {
    let values = json!({"spec": {"valuesFrom": [{"kind": "Secret", "name": "cache-values", "valuesKey": "a"}]}});
    let folder = unpacked(&format!(
        "
== kustomization.yaml
resources: [all.yaml, https://git.example.com/base]
secretGenerator: [{{name: cache-values, literals: [a=a-long-enough-value]}}]
== all.yaml
{}{}",
        object("helm.toolkit.fluxcd.io/v2", "HelmRelease", "cache", &values),
        reader("web", &["cache-values/a"]),
    ));
    assert_eq!(
        findings(&folder, &[], &[]),
        [
            "HelmRelease default/cache: Secret default/cache-values does not exist; did you mean cache-values-7b7tdc685d?"
        ]
    );
}

#[test]
fn flux_places_patches_and_fills_in_what_it_deploys() {
    let sources =
        json!([{"kind": "ConfigMap", "name": "settings"}, {"kind": "Secret", "name": "private"}]);
    let patch = "[{op: add, path: /spec/replicas, value: '${REPLICAS:=2}'}]";
    let apps = json!({
        "path": "./apps", "targetNamespace": "shop", "commonMetadata": {"labels": {"by": "flux"}},
        "patches": [{"target": {"kind": "Deployment"}, "patch": patch}],
        "postBuild": {"substitute": {"APP": "web"}, "substituteFrom": sources},
    });
    let in_flux = |kind, name, field: &str, data: Value| {
        object("v1", kind, name, &json!({"metadata": {"namespace": "flux-system"}, field: data}))
    };
    let folder = unpacked(&format!(
        "
== clusters/prod/apps.yaml
{apps}
== clusters/prod/more/data.yaml
{settings}{data}
== clusters/test/apps.yaml
{apps}{private}
== settings/all.yaml
{}{private}
== data/db.yaml
{}
== apps/web/web.yaml
{}{}",
        in_flux("ConfigMap", "settings", "data", json!({"REPLICAS": "5"})),
        with_key("web-db", "a"),
        reader("${APP}", &["${APP}-db/a", "${TOKEN}/a", "${OTHER}-db/b", "${OTHER}-db/${KEY}"]),
        with_key("${OTHER}-db", "a"),
        apps = flux("apps", &apps),
        settings = flux("settings", &json!({"path": "settings"})),
        data = flux("data", &json!({"path": "./data", "targetNamespace": "shop"})),
        private =
            in_flux("Secret", "private", "stringData", json!({"TOKEN": "marked-marked-marked"})),
    ));
    let checks =
        [("five", "object.spec.replicas == 5"), ("flux", "object.metadata.labels.by == 'flux'")];
    own_policy(&folder, ("apps", "deployments"), &checks);
    let no_key = r#"Deployment shop/web: Secret shop/${OTHER}-db has no key "b""#;
    assert_eq!(
        findings(&folder, &[], &["-p", "own.json"]),
        [
            format!("{no_key} (in repo/clusters/prod)"),
            "Deployment shop/web: not five (in repo/clusters/test)".to_owned(),
            format!("{no_key} (in repo/clusters/test)"),
            "Kustomization flux-system/apps: ConfigMap flux-system/settings does not exist; repo/clusters/prod has one"
                .to_owned(),
        ]
    );
    let ran = check(&folder, &[], &["repo", "--verbose"]);
    assert_contains(&ran.stderr, "its reference to Secret shop/${TOKEN}: a variable hides a name");
    assert!(!ran.stderr.contains("marked") && !ran.stdout.contains("marked"));
}

#[test]
fn argo_cd_gives_a_namespace_to_what_has_none_in_each_cluster() {
    let application = |name, path: &str, server: &str| {
        let spec = json!({"source": {"path": path}, "destination": {"server": server, "namespace": "shop"}});
        object("argoproj.io/v1alpha1", "Application", name, &json!({"spec": spec}))
    };
    let spec = json!({"source": {"path": "{{ .path.path }}"}, "destination": {"namespace": "{{path.basename}}"}});
    let generators = json!([{"git": {"directories": [{"path": "teams/*"}]}}]);
    let set = json!({"spec": {"generators": generators, "template": {"spec": spec}}});
    let own_place =
        json!({"metadata": {"namespace": "lab"}, "stringData": {"a": "a-long-enough-value"}});
    let folder = unpacked(&format!(
        "
== argo/all.yaml
{}{}{}{}
== data/db.yaml
{}{}
== teams/blue/job.yaml
{}
== web/kustomization.yaml
resources: [web.yaml]
== web/web.yaml
{}",
        application("web", "web", "https://kubernetes.default.svc"),
        application("far", "web", "https://far.example.com"),
        application("data", "data", "https://kubernetes.default.svc"),
        object("argoproj.io/v1alpha1", "ApplicationSet", "teams", &set),
        with_key("db", "a"),
        secret("elsewhere", &own_place),
        reader("job", &["db/a"]),
        reader("web", &["db/a", "elsewhere/a"]),
    ));
    let far = "(in repo/argo on https://far.example.com)";
    assert_eq!(
        findings(&folder, &[], &[]),
        [
            "Deployment blue/job: Secret blue/db does not exist".to_owned(),
            "Deployment shop/web: Secret shop/elsewhere does not exist (in repo/argo); the namespace lab has one that nothing there uses".to_owned(),
            format!("Deployment shop/web: Secret shop/db does not exist {far}; repo/argo has one"),
            format!("Deployment shop/web: Secret shop/elsewhere does not exist {far}"),
        ]
    );
}

#[test]
fn what_a_remote_base_or_a_chart_may_make_is_unknown() {
    let web = reader("web", &["any/a", "cache-login/a"]);
    let forgotten = with_key("cache-extra", "a");
    let release = object("helm.toolkit.fluxcd.io/v2", "HelmRelease", "cache", &json!({"spec": {}}));
    let order = |name: &str| flux(name, &json!({"path": name, "targetNamespace": "shop"}));
    let folder = unpacked(&format!(
        "
== chart/kustomization.yaml
resources: [web.yaml]
helmCharts: [{{name: cache, repo: https://charts.example.com}}]
== chart/web.yaml
{web}
== cluster/all.yaml
{}{}
== release/cache.yaml
{release}
== remote/kustomization.yaml
resources: [web.yaml, https://git.example.com/base?ref=v1]
== remote/web.yaml
{web}
== stray/secret.yaml
{forgotten}
== user/web.yaml
{web}{}",
        order("release"),
        order("user"),
        reader("worker", &["cache-extra/a"]),
    ));
    assert_eq!(findings(&folder, &[], &[]), [""; 0]);
    let unread = |key| format!("{key}: a chart, a remote base or another repository may have it");
    let stray = "shop/cache-extra: repo/stray/secret.yaml has one, and may be applied too";
    let mut expected =
        ["default/any", "default/cache-login", "shop/any", "shop/cache-login"].map(unread).to_vec();
    expected.insert(3, stray.to_owned());
    assert_eq!(unverified(&folder, &[]), expected);
    let ran = check(&folder, &[], &["--fail-on=warning", "repo"]);
    assert_contains(&ran.ok(), "0 with warnings; 5 references unverified");
    let report: Value =
        serde_json::from_str(&check(&folder, &[], &["-ojson", "repo"]).ok()).unwrap();
    assert_eq!(
        report["unverified"][3]["what"],
        "repo/user/web.yaml:4:1: its reference to Secret shop/cache-extra"
    );

    let strict = check(&folder, &[], &["--fail-on=warning", "--strict-references", "repo"]);
    assert_eq!((strict.code, &*strict.stderr), (Some(1), ""));
    assert_contains(&strict.stdout, "Secret shop/any does not exist; a chart, a remote base or");
}

#[test]
fn printing_gives_variables_back_as_they_were_written() {
    let folder = unpacked(
        "
== a.yaml
{apiVersion: apps/v1, kind: Deployment, metadata: {name: '${APP}'}, spec: {replicas: '${N:=2}'}}",
    );
    let pause = "[JSONPatch{op: 'add', path: '/spec/paused', value: object.spec.replicas == 2}]";
    let spec = json!({
        "matchConstraints": {"resourceRules": [rule("apps", "deployments")]},
        "mutations": [{"patchType": "JSONPatch", "jsonPatch": {"expression": pause}}],
    });
    folder.write("own.json", &with(policy("pause", "true"), &json!({"spec": spec})).to_string());
    let printed =
        check(&folder, &[], &["-p", "own.json", "--print-mutated", "-o", "json", "repo"]).ok();
    let object = &serde_json::from_str::<Value>(&printed).unwrap()["results"][0]["object"];
    assert_eq!(
        [&object["metadata"]["name"], &object["spec"]["replicas"], &object["spec"]["paused"]],
        [&json!("${APP}"), &json!("${N:=2}"), &json!(true)]
    );
}

#[test]
fn a_wrong_path_into_this_repository_is_an_error() {
    let order = |name, path, source| {
        flux(name, &json!({"path": path, "sourceRef": {"kind": "GitRepository", "name": source}}))
    };
    let folder = unpacked(&format!(
        "
== apps/db/db.yaml
{}
== cluster/all.yaml
{}{}{}",
        with_key("db", "a"),
        order("right", "./apps/db", "flux-system"),
        order("wrong", "./apps/bd", "flux-system"),
        order("foreign", "./apps/theirs", "theirs"),
    ));
    let ran = check(&folder, &[], &["repo"]);
    assert_eq!((ran.code, ran.stderr.lines().count()), (Some(2), 1), "{}", ran.stderr);
    assert_contains(&ran.stderr, "repo/cluster/all.yaml:4:");
    assert_contains(&ran.stderr, "spec.path: there is no such folder");
}

#[test]
fn a_cluster_gets_the_plain_files_in_its_subfolders() {
    let sources = json!([{"kind": "ConfigMap", "name": "settings"}]);
    let settings = json!({"metadata": {"namespace": "flux-system"}, "data": {"APP": "web"}});
    let folder = unpacked(&format!(
        "
== apps/web.yaml
{}
== cluster/apps.yaml
{}
== cluster/data/settings.yaml
{}",
        reader("${APP}", &["db/a"]),
        flux("apps", &json!({"path": "apps", "postBuild": {"substituteFrom": sources}})),
        object("v1", "ConfigMap", "settings", &settings),
    ));
    let missing = "Deployment default/web: Secret default/db does not exist";
    assert_eq!(findings(&folder, &[], &[]), [missing]);
}

#[test]
fn a_chart_does_not_excuse_a_misspelt_or_stale_name() {
    let folder = unpacked(&format!(
        "
== kustomization.yaml
resources: [all.yaml]
== all.yaml
{}{}{}{}{}",
        object("helm.toolkit.fluxcd.io/v2", "HelmRelease", "cache", &json!({"spec": {}})),
        with_key("cache-login-1", "a"),
        with_key("cache-admin-new", "a") + &reader("worker", &["cache-login-1/a", "cache-admin/a"]),
        reader("web", &["cache-lgoin-1/a", "queue-2/a"]) + &with_key("queue-1", "a"),
        reader("other", &["queue-1/a"]),
    ));
    assert_eq!(
        findings(&folder, &[], &[]),
        [
            "Deployment default/worker: Secret default/cache-admin does not exist; did you mean cache-admin-new, which nothing uses?",
            "Deployment default/web: Secret default/cache-lgoin-1 does not exist; did you mean cache-login-1?",
        ]
    );
}

#[test]
fn a_base_that_nothing_deploys_may_refer_to_what_an_overlay_could_bring() {
    let folder = unpacked(&format!(
        "
== base/spare/kustomization.yaml
resources: [web.yaml]
== base/spare/web.yaml
{}
== cluster/all.yaml
{}
== data/db.yaml
{}",
        reader("web", &["db/a", "nowhere/a"]),
        flux("data", &json!({"path": "data", "targetNamespace": "shop"})),
        with_key("db", "a"),
    ));
    let missing = |name| format!("Deployment default/web: Secret default/{name} does not exist");
    assert_eq!(findings(&folder, &[], &[]), [""; 0]);
    assert_eq!(
        unverified(&folder, &[]),
        [
            "default/db: repo/data/db.yaml has one, and may be applied too",
            "default/nowhere: whatever deploys this may bring it",
        ]
    );
    assert_eq!(findings(&folder, &[], &["--exclude=cluster"]), [missing("nowhere")]);
}

#[test]
fn flux_takes_an_empty_kustomization() {
    let order = flux("apps", &json!({"path": "apps"}));
    let files = format!("\n== apps/kustomization.yaml\nresources:\n== cluster/all.yaml\n{order}");
    assert_eq!(findings(&unpacked(&files), &[], &[]), [""; 0]);
}

#[test]
fn a_selector_that_depends_on_a_hidden_label_gives_no_finding() {
    let metadata = json!({"metadata": {"labels": {"tier": "${TIER}", "team": "a-${TEAM}"}}});
    let all = object("v1", "Namespace", "default", &metadata) + &secret("db", &metadata);
    let folder = unpacked(&format!("\n== all.yaml\n{all}"));
    for field in ["namespaceSelector", "objectSelector"] {
        for (key, operator, values, count) in [
            ("tier", "NotIn", json!(["gold"]), 0),
            ("tier", "In", json!(["gold"]), 0),
            ("tier", "Exists", json!([]), 2),
            ("team", "NotIn", json!(["a-1"]), 0),
            ("team", "NotIn", json!(["b-1"]), 2),
        ] {
            let selector =
                json!({"matchExpressions": [{"key": key, "operator": operator, "values": values}]});
            let constraints = json!({"resourceRules": [rule("", "*")], field: selector});
            let never =
                with(policy("ever", "false"), &json!({"spec": {"matchConstraints": constraints}}));
            folder.write("own.json", &never.to_string());
            assert_eq!(findings(&folder, &[], &["-p", "own.json"]).len(), count, "{constraints}");
        }
    }
}

#[test]
fn a_manifest_apart_from_every_root_may_be_applied_by_other_means() {
    let placed = |name, namespace| secret(name, &json!({"metadata": {"namespace": namespace}}));
    let folder = unpacked(&format!(
        "
== prod/kustomization.yaml
namespace: shop
resources: [web.yaml]
== prod/web.yaml
{}
== prod/below/forgotten.yaml
{}
== secrets/all.yaml
{}{}{}",
        reader("web", &["apart/a", "elsewhere/a", "forgotten/a", "unplaced/a"]),
        placed("forgotten", "shop"),
        placed("apart", "shop"),
        placed("elsewhere", "lab"),
        with_key("unplaced", "a"),
    ));
    let missing = |name| format!("Deployment shop/web: Secret shop/{name} does not exist");
    let forgotten = "; repo/prod/below/forgotten.yaml has one, but is not deployed with it";
    assert_eq!(
        findings(&folder, &[], &[]),
        [missing("elsewhere"), missing("forgotten") + forgotten]
    );
    let apart =
        |name| format!("shop/{name}: repo/secrets/all.yaml has one, and may be applied too");
    assert_eq!(unverified(&folder, &[]), ["apart", "unplaced"].map(apart));
}

#[test]
fn a_tracker_that_may_not_select_a_parent_denies_nothing() {
    let unless_gold =
        json!({"matchExpressions": [{"key": "tier", "operator": "NotIn", "values": ["gold"]}]});
    let spec = json!({
        "parent": {"apiVersion": "example.com/v1", "kind": "Broker", "selector": unless_gold},
        "references": [{"name": "login", "paths": ["$.metadata.name"], "whenMissing": "Deny"}],
    });
    let broker = |name, tier| {
        object("example.com/v1", "Broker", name, &json!({"metadata": {"labels": {"tier": tier}}}))
    };
    let folder =
        unpacked(&format!("\n== all.yaml\n{}{}", broker("a", "${TIER}"), broker("b", "iron")));
    folder.write(
        "own.json",
        &object("lanyard.dev/v1alpha1", "Tracker", "brokers", &json!({"spec": spec})),
    );
    let missing = "Broker default/b: Secret default/b does not exist";
    assert_eq!(findings(&folder, &[], &["-p", "own.json"]), [missing]);
}

#[test]
fn a_finding_that_an_undecided_mutation_may_prevent_is_left_out() {
    let metadata = json!({"metadata": {"labels": {"tier": "${TIER}"}}});
    let folder = unpacked(&format!("\n== all.yaml\n{}", secret("db", &metadata)));
    let tier = "object.metadata.labels.tier";
    let selector =
        json!({"matchConstraints": {"objectSelector": {"matchLabels": {"tier": "gold"}}}});
    let condition =
        json!({"matchConditions": [{"name": "gold", "expression": format!("{tier} == 'gold'")}]});
    let other = ["Secret default/db: not other"];
    for (when, owner, expected) in [
        (selector, "'a'".to_owned(), &other[..]),
        (condition, "'a'".to_owned(), &other),
        (json!({}), format!("{tier}.lowerAscii()"), &[]),
    ] {
        let patch =
            format!("[JSONPatch{{op: 'add', path: '/metadata/labels/owner', value: {owner}}}]");
        let mutations = json!([{"patchType": "JSONPatch", "jsonPatch": {"expression": patch}}]);
        let spec = with(json!({"validations": null, "mutations": mutations}), &when);
        let all = [
            with(policy("own", ""), &json!({"spec": spec})),
            policy("owned", "has(object.metadata.labels.owner)"),
            policy("other", "false"),
        ];
        folder.write("own.json", &all.map(|it| it.to_string()).concat());
        assert_eq!(findings(&folder, &[], &["-p", "own.json"]), expected, "{when}");
        let reasons = check(&folder, &[], &["-p", "own.json", "--verbose", "repo"]).stderr;
        assert_contains(&reasons, "a mutation that depends on a hidden value");
    }
}

#[test]
fn a_path_is_wrong_if_its_source_has_shown_itself_to_be_this_repository() {
    let by_flux = |name: &str, path: &str, source: &str| {
        flux(name, &json!({"path": path, "sourceRef": {"kind": "GitRepository", "name": source}}))
    };
    let by_argo = |name: &str, path: &str, source: &str| {
        let spec = json!({"source": {"path": path, "repoURL": source}});
        object("argoproj.io/v1alpha1", "Application", name, &json!({"spec": spec}))
    };
    for order in [by_flux, by_argo] {
        let folder = unpacked(&format!(
            "\n== apps/db/db.yaml\n{}\n== cluster/all.yaml\n{}{}{}",
            with_key("db", "a"),
            order("wrong", "apps/bd", "ours"),
            order("right", "apps/db", "ours"),
            order("foreign", "apps/theirs", "theirs"),
        ));
        let ran = check(&folder, &[], &["repo"]);
        assert_eq!((ran.code, ran.stderr.lines().count()), (Some(2), 1), "{}", ran.stderr);
        assert_contains(&ran.stderr, "repo/cluster/all.yaml:2:");
        assert_contains(&ran.stderr, "path: there is no such folder");
    }
}

#[test]
fn a_root_that_has_nothing_in_common_with_another_may_be_applied_beside_it() {
    let roots = [
        (
            "web/prod",
            reader("web", &["beside/a", "staged/a", "rival/a", "part/a", "queue-login/a"]),
        ),
        ("web/prod/part", with_key("part", "a")),
        ("db/prod", with_key("beside", "a")),
        ("db/staging", with_key("staged", "a")),
        ("queue", object("example.com/v1", "Broker", "queue", &json!({}))),
        ("trial", reader("web", &[]) + &with_key("rival", "a")),
    ];
    let files = roots.map(|(root, all)| {
        format!("\n== {root}/kustomization.yaml\nnamespace: shop\nresources: [all.yaml]\n== {root}/all.yaml\n{all}")
    });
    let missing = |name| format!("Deployment shop/web: Secret shop/{name} does not exist");
    assert_eq!(
        findings(&unpacked(&files.concat()), &[], &[]),
        [
            missing("staged"),
            missing("rival") + "; repo/trial has one",
            missing("part") + "; repo/web/prod/part/all.yaml has one, but is not deployed with it",
        ]
    );
}

#[test]
fn overlays_of_one_base_meet_no_reference_of_each_other_whatever_they_rename() {
    for prod in ["namespace: shop", "namePrefix: prod-"] {
        let folder = unpacked(&format!(
            "
== base/kustomization.yaml
resources: [web.yaml]
== base/web.yaml
{}
== prod/kustomization.yaml
{{resources: [../base], {prod}}}
== staging/kustomization.yaml
resources: [../base, db.yaml]
== staging/db.yaml
{}",
            reader("web", &["db/a"]),
            with_key("db", "a"),
        ));
        let found = findings(&folder, &[], &[]);
        assert!(
            matches!(&found[..], [one] if one.contains("/db does not exist")),
            "{prod}: {found:?}"
        );
    }
}

#[test]
fn a_root_without_a_namespace_may_be_applied_to_any() {
    let files = |web: &str, db: &str| {
        unpacked(&format!(
            "
== db/kustomization.yaml
{{resources: [all.yaml], namespace: '{db}'}}
== db/all.yaml
{}
== web/kustomization.yaml
{{resources: [all.yaml], namespace: '{web}'}}
== web/all.yaml
{}",
            with_key("db", "a"),
            reader("web", &["db/a"]),
        ))
    };
    for (web, db, count) in [("shop", "", 0), ("", "shop", 0), ("shop", "lab", 1)] {
        assert_eq!(findings(&files(web, db), &[], &[]).len(), count, "{web} {db}");
    }
}

#[test]
fn a_root_may_be_given_the_namespace_that_only_some_of_its_objects_name() {
    let web =
        reader("web", &["db/a"]).replace(r#""name":"web""#, r#""name":"web","namespace":"shop""#);
    let folder = unpacked(&format!(
        "\n== kustomization.yaml\nresources: [all.yaml]\n== all.yaml\n{web}{}",
        with_key("db", "a"),
    ));
    assert_eq!(findings(&folder, &[], &[]), [""; 0]);
    let note = "shop/db: repo/all.yaml has one, and may be given that namespace";
    assert_eq!(unverified(&folder, &[]), [note]);
}

#[test]
fn an_overlay_may_tell_kustomize_of_a_reference_in_a_base_that_nothing_deploys() {
    let values = json!({"spec": {"valuesFrom": [{"kind": "Secret", "name": "values"}]}});
    let folder = unpacked(&format!(
        "
== base/kustomization.yaml
{{resources: [all.yaml], secretGenerator: [{{name: values}}]}}
== base/all.yaml
{}
== cluster/all.yaml
{}
== data/db.yaml
{}",
        object("helm.toolkit.fluxcd.io/v2", "HelmRelease", "cache", &values),
        flux("data", &json!({"path": "data"})),
        with_key("db", "a"),
    ));
    assert_eq!(findings(&folder, &[], &[]), [""; 0]);
    assert_eq!(unverified(&folder, &[]), ["default/values: whatever deploys this may bring it"]);
}

#[test]
fn a_patch_that_nothing_uses_is_no_object() {
    let files = ["tls_patch", "patches/tls", "dispatcher", "apart/patch"].map(|file| {
        format!("\n== {file}.yaml\n{}", reader(&file.replace(['_', '/'], "-"), &["db/a"]))
    });
    let folder = unpacked(&format!("\n== kustomization.yaml\nresources: []{}", files.concat()));
    let found = findings(&folder, &[], &["--strict-references"]);
    let users: Vec<_> = found.iter().map(|it| it.split_once(':').unwrap().0).collect();
    assert_eq!(users, ["Deployment default/apart-patch", "Deployment default/dispatcher"]);
}

#[test]
fn a_part_that_nothing_uses_may_be_completed_by_whatever_deploys_it() {
    let folder = unpacked(&format!(
        "
== base/job.yaml
{}
== extra/kustomization.yaml
{{kind: Component, resources: [job.yaml], secretGenerator: [{{name: own}}]}}
== extra/job.yaml
{}
== prod/kustomization.yaml
namespace: shop
secretGenerator: [{{name: db, literals: [a=a-long-enough-value]}}]",
        reader("web", &["db/a", "nowhere/a"]),
        reader("worker", &["db/a", "own/a"]),
    ));
    assert_eq!(findings(&folder, &[], &[]), [""; 0]);
    let open = |name| format!("default/{name}: whatever deploys this may bring it");
    assert_eq!(unverified(&folder, &[]), ["db", "nowhere", "own"].map(open));
}

#[test]
fn a_file_that_is_not_listed_is_no_evidence_if_it_is_a_sample_or_its_user_is_left_over() {
    let settings = json!({"metadata": {"namespace": "flux-system"}});
    let sources = json!([{"kind": "Secret", "name": "settings"}]);
    let order = |name| flux(name, &json!({"path": name, "postBuild": {"substituteFrom": sources}}));
    let folder = unpacked(&format!(
        "
== apps/kustomization.yaml
resources: [web.yaml]
== apps/web.yaml
{}
== apps/db.yaml
{}
== cluster/flux/kustomization.yaml
resources: [../apps.yaml, ../settings.yaml]
== cluster/apps.yaml
{}
== cluster/retired.yaml
{}
== cluster/settings.yaml
{}
== retired/old.yaml
{}
== setup.sh
kubectl create secret generic db --from-file=a",
        reader("web", &["db/a"]),
        with_key("db", "a"),
        order("apps"),
        order("retired"),
        secret("settings", &settings),
        with_key("old", "a"),
    ));
    assert_eq!(findings(&folder, &[], &[]), [""; 0]);
    assert_eq!(unverified(&folder, &[]).len(), 2);
}

#[test]
fn a_list_of_orders_that_a_cluster_takes_one_by_one_is_no_cluster() {
    let folder = unpacked(&format!(
        "
== apps/kustomization.yaml
resources: [order.yaml]
== apps/order.yaml
{}
== apps/web/web.yaml
{}
== cluster/kustomization.yaml
resources: [../apps/order.yaml, db.yaml]
== cluster/db.yaml
{}",
        flux("web", &json!({"path": "apps/web"})),
        reader("web", &["db/a"]),
        with_key("db", "a"),
    ));
    assert_eq!(findings(&folder, &[], &[]), [""; 0]);
    assert_eq!(unverified(&folder, &[]).len(), 1);
}

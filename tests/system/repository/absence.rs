//! Whether a reference that is not met is a warning, or only unverified.

use serde_json::{Value, json};

use super::{check, findings, flux, object, reader, secret, unpacked, unverified, with_key};
use crate::support::assert_contains;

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

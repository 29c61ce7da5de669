//! What is judged together: a root, and what Flux and Argo CD deploy for it.

use serde_json::{Value, json};

use super::{check, findings, flux, object, own_policy, reader, secret, unpacked, with_key};
use crate::support::{
    assert_contains,
    objects::{policy, rule, with},
};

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
fn flux_takes_an_empty_kustomization() {
    let order = flux("apps", &json!({"path": "apps"}));
    let files = format!("\n== apps/kustomization.yaml\nresources:\n== cluster/all.yaml\n{order}");
    assert_eq!(findings(&unpacked(&files), &[], &[]), [""; 0]);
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
fn a_patch_that_nothing_uses_is_no_object() {
    let files = ["tls_patch", "patches/tls", "dispatcher", "apart/patch"].map(|file| {
        format!("\n== {file}.yaml\n{}", reader(&file.replace(['_', '/'], "-"), &["db/a"]))
    });
    let folder = unpacked(&format!("\n== kustomization.yaml\nresources: []{}", files.concat()));
    let found = findings(&folder, &[], &["--strict-references"]);
    let users: Vec<_> = found.iter().map(|it| it.split_once(':').unwrap().0).collect();
    assert_eq!(users, ["Deployment default/apart-patch", "Deployment default/dispatcher"]);
}

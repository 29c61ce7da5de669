//! `lanyard check .` at the root of a repository as teams keep it.

mod absence;
mod environments;
mod hidden;
mod kustomize;
mod references;

use serde_json::{Value, json};

use crate::support::{
    Lanyard, Ran, assert_contains,
    objects::{policy, rule, with},
    project_path,
};

const CIPHERTEXT: &str = "ENC[AES256_GCM,data:Zm9v,iv:YmFy,tag:YmF6,type:str]";

fn repository(files: &[(&str, String)]) -> Lanyard {
    let folder = Lanyard::standalone();
    for (path, content) in files {
        folder.write(&format!("repo/{path}"), content);
    }
    folder
}

/// From a text in which each line `== path` starts a file.
fn unpacked(text: &str) -> Lanyard {
    let files = text.split("\n== ").skip(1).map(|file| file.split_once('\n').unwrap());
    repository(&files.map(|(path, content)| (path, format!("{content}\n"))).collect::<Vec<_>>())
}

/// Writes `own.json`: policies on one resource, each with the message `not <name>`.
fn own_policy(folder: &Lanyard, (group, resource): (&str, &str), checks: &[(&str, &str)]) {
    let rules = json!({"spec": {"matchConstraints": {"resourceRules": [rule(group, resource)]}}});
    let all = checks.iter().map(|(name, check)| with(policy(name, check), &rules).to_string());
    folder.write("own.json", &all.collect::<String>());
}

/// With the default policies and these shipped Trackers.
fn check(folder: &Lanyard, trackers: &[&str], arguments: &[&str]) -> Ran {
    let files = trackers.iter().map(|name| format!("policies/trackers/{name}.yaml"));
    let paths = files.chain(["policies".to_owned()]).map(|it| project_path(&it));
    let flags: Vec<_> = paths.map(|path| format!("--policies={}", path.display())).collect();
    let flags = flags.iter().map(String::as_str).chain(arguments.iter().copied());
    folder.run(&["check"].into_iter().chain(flags).collect::<Vec<_>>(), "")
}

/// Each finding as `Kind namespace/name: the end of its message`.
fn findings(folder: &Lanyard, trackers: &[&str], arguments: &[&str]) -> Vec<String> {
    let ran = check(folder, trackers, &[&["repo"], arguments].concat());
    assert_ne!(ran.code, Some(2), "{}", ran.stderr);
    let lines = ran.stdout.lines().filter(|line| line.starts_with("repo/"));
    let parts = lines.map(|line| line.split(": ").collect::<Vec<_>>());
    parts.map(|parts| format!("{}: {}", parts[2], parts[parts.len() - 1])).collect()
}

/// Each reference that is neither met nor a finding, as `namespace/name: reason`.
fn unverified(folder: &Lanyard, arguments: &[&str]) -> Vec<String> {
    let notes = check(folder, &[], &[&["repo"], arguments].concat()).stderr;
    let notes = notes.lines().filter(|line| line.starts_with("unverified: repo/"));
    notes.map(|line| line.split_once("its reference to Secret ").unwrap().1.to_owned()).collect()
}

fn object(api_version: &str, kind: &str, name: &str, fields: &Value) -> String {
    let base = json!({"apiVersion": api_version, "kind": kind, "metadata": {"name": name}});
    format!("---\n{}\n", with(base, fields))
}

fn secret(name: &str, fields: &Value) -> String {
    object("v1", "Secret", name, fields)
}

fn flux(name: &str, spec: &Value) -> String {
    let fields = json!({"metadata": {"namespace": "flux-system"}, "spec": spec});
    object("kustomize.toolkit.fluxcd.io/v1", "Kustomization", name, &fields)
}

fn with_key(name: &str, key: &str) -> String {
    secret(name, &json!({"stringData": {key: "a-long-enough-value"}}))
}

/// A Deployment that reads each `secret/key`.
fn reader(name: &str, wanted: &[&str]) -> String {
    let variable = |wanted: &&str| {
        let (name, key) = wanted.split_once('/').unwrap();
        json!({"name": "A", "valueFrom": {"secretKeyRef": {"name": name, "key": key}}})
    };
    let container = json!({"name": "a", "env": wanted.iter().map(variable).collect::<Value>()});
    let volume = json!({"name": "ca", "configMap": {"name": "kube-root-ca.crt", "items": [{"key": "ca.crt"}]}});
    let pod = json!({"spec": {"containers": [container], "volumes": [volume]}});
    let labels = json!({"lanyard.dev/restart": "true"});
    object(
        "apps/v1",
        "Deployment",
        name,
        &json!({"metadata": {"labels": labels}, "spec": {"template": pod}}),
    )
}

#[test]
fn what_is_no_manifest_is_counted_and_explained_and_content_decides() {
    let short = |name| secret(name, &json!({"stringData": {"password": "changeme"}}));
    let flux = object("kustomize.toolkit.fluxcd.io/v1", "Kustomization", "apps", &json!({}));
    let left_out = [
        ("chart/Chart.yaml", "apiVersion: v2\nname: shop\n".to_owned()),
        (
            "chart/templates/a.yaml",
            "apiVersion: v1\nkind: {{ .Values.kind }}\n{{- end }}".to_owned(),
        ),
        ("chart/values.yaml", "kind: DaemonSet\nreplicas: 2\n".to_owned()),
        ("helmfile.yaml", "releases:\n{{ range .Values.all }}\n- a\n{{ end }}\n".to_owned()),
        ("kind.yaml", "apiVersion: kind.x-k8s.io/v1alpha4\nkind: Cluster\nnodes: []\n".to_owned()),
        ("package.json", r#"{"name": "shop"}"#.to_owned()),
        ("playbook.yml", "- hosts: all\n".to_owned()),
        ("policies/a.test.yaml", "policies: [a.yaml]\ncases: []\n".to_owned()),
        ("roles/templates/a.yaml", "apiVersion: v1\n{% if a %}\nkind: A\n".to_owned()),
        ("proxy.yaml", "---\nkind: User\nmetadata: {name: a}\n".repeat(2)),
        ("score.yaml", "apiVersion: score.dev/v1b1\nmetadata: {name: a}\n".to_owned()),
        ("index.json", r#"{"kind": [1], "data": [2]}"#.to_owned()),
        ("envsubst.yaml", "apiVersion: v1\nkind: Pod\nmetadata: {name: ${A}}\n".to_owned()),
        ("talos.yaml", "machine: {}\n---\napiVersion: v1alpha1\nkind: HostnameConfig\n".to_owned()),
        ("tsconfig.json", "{\n  // strictly\n  \"strict\": true\n}".to_owned()),
        ("vendor/a.yaml", short("theirs")),
    ];
    let checked = [("db.test.yaml", short("db")), ("flux/kustomization.yaml", flux)];
    let folder = repository(&[&left_out[..], &checked].concat());
    let run = |more: &[&str]| check(&folder, &[], &[&["--exclude=vendor/", "repo"], more].concat());
    let ran = run(&[]);
    assert_eq!((ran.code, ran.stderr.as_str()), (Some(0), ""));
    assert_contains(&ran.stdout, "repo/db.test.yaml:2:1: warning: Secret default/db");
    assert_contains(&ran.stdout, "2 objects: 0 denied, 1 with warnings; 16 left out");
    let reasons = run(&["--verbose"]).stderr;
    assert_eq!(reasons.lines().count(), 16, "{reasons}");
    assert_contains(&reasons, "left out: repo/vendor: --exclude names it");
    let report: Value = serde_json::from_str(&run(&["-o", "json"]).stdout).unwrap();
    assert_eq!(report["leftOut"][0]["what"], "repo/chart/templates");

    assert_eq!(run(&["--fail-on", "warning"]).code, Some(1));
    assert_contains(&run(&["--fail-on=warning", "-o", "junit"]).stdout, r#"failures="1""#);
    run(&["--fail-on=warning", "--exclude", "*.test.yaml"]).ok();
    assert_contains(&check(&folder, &[], &["repo/chart"]).ok(), "0 objects");
    assert_eq!(check(&repository(&[("a.yaml", String::new())]), &[], &["repo"]).code, Some(2));
}

#[test]
fn a_broken_manifest_stays_an_error_that_names_the_cause() {
    let fine = secret("a", &json!({}));
    for (file, content, expected) in [
        ("a.yaml", "kind: Secret\nmetadata: {name: a}", "1:1: apiVersion: must be"),
        ("a.yaml", "apiversion: v1\nKind: Secret", "1:1: apiVersion: must be"),
        ("a.yaml", "apiVersion: v1\nmetadata: {name: a}", "1:1: kind: must be"),
        ("a.yaml", "apiVersion: v1\nkind: [Secret", "invalid YAML"),
        ("a.yaml", "apiVersion: v1\nkind: Secret\nmetdata: {name: a}", "metadata.name: is missing"),
        ("a.yaml", "apiVersion: a.io/v1\nkind: A\nmetdata: {name: a}", "metadata.name: is missing"),
        ("a.yaml", "apiVersion: a.io/v1\nkind: A\nmetadata: {nam: a}", "3:1: metadata.name: is"),
        ("kustomization.yaml", "resources: [a.yaml]", "1:13: resources[0]: there is no file"),
        ("kustomization.yaml", "resources: [../repo]\nkind: [", "invalid YAML"),
        ("kustomization.yaml", "patches: [{path: a.yaml}]", "patches[0]: there is no file"),
        (
            "kustomization.yaml",
            "patches: [{patch: '{apiVersion: v1, kind: Secret, metadata: {name: a}}'}]",
            "patches[0]: there is no Secret a to patch",
        ),
        ("kustomization.yaml", "resources: [.]", "includes this kustomization in turn"),
        ("a.yaml", &format!("{fine}---\nreplicas: 2"), "4:1: apiVersion: must be"),
        ("a.json", r#"[{"apiVersion": "v1", "kind": "Secret"}]"#, "1:1: expected an object"),
        (
            "a.yaml",
            "apiVersion: v1\nkind:\u{a0}Secret\nmetadata: {}",
            "2:6: invalid YAML: a no-break space",
        ),
        ("a.yaml", "kind:\u{a0}Secret\napiVersion: v1", "1:6: invalid YAML: a no-break space"),
        (
            "a.yaml",
            "apiVersion: v1\nkind: Secret\nmetadata:\n\u{a0} name: a",
            "4:1: invalid YAML: a no-break space",
        ),
        (
            "a.yaml",
            "apiVersion: v1\rkind: Secret\r---\rapiVersion: v1\rkind: Secret\r",
            "line ends are CR alone",
        ),
        ("a.json", "{\n  // ours\n  \"apiVersion\": \"v1\"}", "2:3: JSON and YAML have no `//`"),
        ("a.json", "/* ours */ {\"apiVersion\": \"v1\"}", "1:1: JSON and YAML have no `//`"),
    ] {
        let ran = check(&repository(&[(file, content.to_owned())]), &[], &["repo"]);
        assert_eq!(ran.code, Some(2), "{content}");
        assert_contains(&ran.stderr, &format!("error: repo/{file}:"));
        assert_contains(&ran.stderr, expected);
    }
}

#[test]
fn hidden_values_exist_and_are_not_judged_but_all_else_is() {
    let sops = json!({"mac": CIPHERTEXT});
    let pair = |value| json!({"tls.crt": value, "tls.key": value});
    let tls = "kubernetes.io/tls";
    let secrets = [
        secret("sops", &json!({"data": {"password": CIPHERTEXT}, "sops": sops})),
        secret("tls", &json!({"type": tls, "stringData": pair(CIPHERTEXT), "sops": sops})),
        secret("whole", &json!({"type": CIPHERTEXT, "sops": sops})),
        secret("vault", &json!({"data": {"password": "<path:kv/db#password>", "user": "<user>"}})),
        secret("flux", &json!({"type": tls, "stringData": pair("${CERTIFICATE}")})),
        secret("mixed", &json!({"data": {"a": "${A}"}, "stringData": {"password": "short"}})),
        secret("root", &json!({"data": {"root": "${ROOT}"}})),
    ];
    let wanted = ["sops/password", "sops/other", "whole/any", "vault/user", "flux/tls.key"];
    let long = "!has(object.data.password) || size(base64.decode(object.data.password)) >= 12";
    let folder = repository(&[("a.yaml", secrets.concat()), ("b.yaml", reader("web", &wanted))])
        .with_file(
            "own.json",
            format!("{}{}", policy("long", long), policy("rootless", "!has(object.data.root)")),
        );
    assert_eq!(
        findings(&folder, &["workloads"], &["-p", "own.json"]),
        [
            "Secret default/mixed: not long",
            "Secret default/root: not rootless",
            r#"Deployment default/web: Secret default/sops has no key "other""#,
        ]
    );
}

#[test]
fn sops_hides_the_values_of_a_lists_items() {
    let db = json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "db"}, "data": {"a": CIPHERTEXT}});
    let list =
        json!({"apiVersion": "v1", "kind": "List", "items": [db], "sops": {"mac": CIPHERTEXT}});
    let folder =
        repository(&[("a.yaml", list.to_string()), ("b.yaml", reader("web", &["db/a", "db/b"]))]);
    let missing = r#"Deployment default/web: Secret default/db has no key "b""#;
    assert_eq!(findings(&folder, &[], &[]), [missing]);
}

#[test]
fn kustomize_decides_what_is_an_object_and_in_which_namespace() {
    let overlay = |name: &str, more: &str| {
        format!("namespace: {name}\nresources: [../../base]\npatches:\n- path: more.yaml\n{more}")
    };
    let partial = object("apps/v1", "Deployment", "web", &json!({"spec": {"replicas": 2}}));
    let generator = "- {path: ops.yaml, target: {kind: Deployment}}\n\
        secretGenerator: [{name: db, files: [password=settings.json], options: {disableNameSuffixHash: true}}]";
    let folder = repository(&[
        (
            "base/kustomization.yaml",
            "kind: Kustomization\nnamespace: base\nresources: [web.yaml]".to_owned(),
        ),
        ("base/web.yaml", reader("web", &["db/password"])),
        ("overlays/prod/kustomization.yaml", overlay("prod", generator)),
        ("overlays/prod/by-hand/worker.yaml", reader("worker", &["db/password"])),
        ("overlays/prod/more.yaml", partial.clone()),
        (
            "overlays/prod/ops.yaml",
            "[{op: add, path: /a, value: {apiVersion: v1, kind: A}}]".to_owned(),
        ),
        ("overlays/prod/settings.json", r#"{"kind": "a", "data": 1}"#.to_owned()),
        ("overlays/staging/Kustomization", overlay("staging", "")),
        ("overlays/staging/more.yaml", partial),
    ]);
    let rules =
        json!({"spec": {"matchConstraints": {"resourceRules": [rule("apps", "deployments")]}}});
    let two = policy("two", "size(object.spec.template.spec.containers) == 2");
    folder.write("own.json", &with(two, &rules).to_string());
    assert_eq!(
        findings(&folder, &["workloads"], &["-p", "own.json", "-n", "prod"]),
        [
            "Deployment prod/web: not two (in repo/overlays/prod)",
            "Deployment staging/web: not two (in repo/overlays/staging)",
            "Deployment staging/web: Secret staging/db does not exist (in repo/overlays/staging); repo/overlays/prod has one",
            "Deployment prod/worker: not two",
        ]
    );
}

#[test]
fn what_something_else_makes_exists_in_its_namespace() {
    let certificate = |name, namespace: Value| {
        let fields = json!({"metadata": {"namespace": namespace}, "spec": {"secretName": name}});
        object("cert-manager.io/v1", "Certificate", name, &fields)
    };
    let external = |name, target| {
        object(
            "external-secrets.io/v1beta1",
            "ExternalSecret",
            name,
            &json!({"spec": {"target": target}}),
        )
    };
    let issued = json!({"annotations": {"cert-manager.io/cluster-issuer": "a"}});
    let ingress = |name, metadata: &Value| {
        let fields = json!({"metadata": metadata, "spec": {"tls": [{"secretName": name}]}});
        object("networking.k8s.io/v1", "Ingress", name, &fields)
    };
    let listener = json!({"tls": {"certificateRefs": [{"name": "edge"}]}});
    let gateway = json!({"metadata": issued, "spec": {"listeners": [listener]}});
    let monitor = json!({"spec": {"endpoints": [{"bearerTokenSecret": {"key": ""}}]}});
    let makers = [
        certificate("issued", Value::Null),
        certificate("elsewhere", "lab".into()),
        external("own-name", Value::Null),
        external("other", json!({"name": "target"})),
        external("orphan", json!({"creationPolicy": "Orphan"})),
        external("merged", json!({"creationPolicy": "Merge"})),
        object("bitnami.com/v1alpha1", "SealedSecret", "sealed", &json!({})),
        object("objectbucket.io/v1alpha1", "ObjectBucketClaim", "bucket", &json!({})),
        ingress("site", &issued),
        ingress("bare", &json!({})),
        object("gateway.networking.k8s.io/v1", "Gateway", "edge", &gateway),
        object("monitoring.coreos.com/v1", "ServiceMonitor", "web", &monitor),
    ];
    let token = secret("robot", &json!({"type": "kubernetes.io/service-account-token"}));
    let wanted = [
        "issued",
        "elsewhere",
        "own-name",
        "target",
        "orphan",
        "merged",
        "sealed",
        "bucket",
        "site",
        "edge",
        "robot",
    ];
    let wanted = wanted.map(|name| format!("{name}/token"));
    let web = reader("web", &wanted.each_ref().map(String::as_str));
    let folder =
        repository(&[("a.yaml", makers.concat()), ("b.yaml", web)]).with_file("token.yaml", token);
    let trackers = ["workloads", "ingress", "gateway", "service-monitors", "cert-manager"];
    for trackers in [&trackers[..], &trackers[..4]] {
        assert_eq!(
            findings(&folder, trackers, &["-n", "shop", "--with", "token.yaml"]),
            [
                "Ingress shop/bare: Secret shop/bare does not exist",
                "Deployment shop/web: Secret shop/elsewhere does not exist",
                "Deployment shop/web: Secret shop/merged does not exist",
            ]
        );
    }
}

#[test]
fn each_environment_finds_its_own_copy() {
    let db = |key: &str| secret("db", &json!({"stringData": {key: "a"}}));
    let folder = repository(&[
        ("prod/apps/web.yaml", reader("web", &["db/prod"])),
        ("prod/db.yaml", db("prod")),
        ("prod/eu/db.yaml", db("eu")),
        ("staging/db.yaml", db("staging")),
        ("staging/web.yaml", reader("web", &["db/staging", "db/prod"])),
    ]);
    assert_eq!(
        findings(&folder, &["workloads"], &[]),
        [r#"Deployment default/web: Secret default/db has no key "prod""#]
    );
}

#[test]
fn a_hidden_value_decides_nothing_and_silences_nothing_else() {
    let folder = unpacked(
        "
== web.yaml
apiVersion: apps/v1
kind: Deployment
metadata: {name: web, labels: {team: '${TEAM}', tier: gold}}
spec:
  replicas: ${REPLICAS:=2}
  template: {spec: {containers: [{name: a, args: [--safe, '${FLAG}']}]}}",
    );
    let team = "object.metadata.labels.team";
    let args = "object.spec.template.spec.containers[0].args";
    let unknown = [
        format!("{team} == 'a'"),
        format!("!({team} != 'a')"),
        format!("{team} in ['a', 'b']"),
        format!("{team}.startsWith('a') || object.spec.absent"),
        "object.metadata.labels.?team.orValue('') == 'a'".to_owned(),
        "object.metadata.labels.?team == optional.of('a')".to_owned(),
        format!("'--fast' in {args}"),
        format!("{args} == ['--safe', '--fast']"),
        format!("{args}.exists(it, it == '--fast')"),
        format!("{args}.join(' ').contains('fast')"),
    ];
    let names: Vec<_> = (0..unknown.len()).map(|index| format!("unknown{index}")).collect();
    let known = [
        ("default", "object.spec.replicas >= 3".to_owned()),
        ("decided", format!("{team} == 'a' && object.metadata.labels.tier == 'iron'")),
        ("found", format!("!('--safe' in {args})")),
        ("counted", format!("size({args}) == 1 || !has({team})")),
        ("broken", "object.spec.absent == 1".to_owned()),
    ];
    let unknown = names.iter().map(String::as_str).zip(&unknown);
    let all = unknown.chain(known.iter().map(|(name, check)| (*name, check)));
    let all: Vec<_> = all.map(|(name, check)| (name, check.as_str())).collect();
    own_policy(&folder, ("apps", "deployments"), &all);
    let ends = ["not default", "not decided", "not found", "not counted", "absent"];
    assert_eq!(
        findings(&folder, &[], &["-p", "own.json"]),
        ends.map(|end| format!("Deployment default/web: {end}"))
    );

    let sops = json!({"data": {"a": CIPHERTEXT}, "sops": {}});
    let folder = repository(&[("a.yaml", secret("db", &sops))]);
    let checks = [("equal", "object.data.a == 'YQ=='"), ("in", "object.data.a in ['YQ==']")];
    own_policy(&folder, ("", "secrets"), &checks);
    assert_eq!(findings(&folder, &[], &["-p", "own.json"]), [""; 0]);
}

#[test]
fn a_link_to_a_folder_is_followed_once() {
    let folder = repository(&[("apps/a.yaml", reader("a", &["db/a"]))]);
    folder.write("shared/b.yaml", &reader("b", &["db/b"]));
    for (target, link) in [("../shared", "repo/shared"), ("apps", "repo/alias"), ("..", "repo/up")]
    {
        std::os::unix::fs::symlink(target, folder.path(link)).unwrap();
    }
    let ran = check(&folder, &[], &["--verbose", "repo"]);
    assert_contains(&ran.stdout, "repo/apps/a.yaml:2:1: warning");
    assert_contains(&ran.stdout, "repo/shared/b.yaml:2:1: warning");
    assert_contains(&ran.stdout, "2 objects");
    assert_contains(&ran.stderr, "repo/alias: it is a link to a folder that is read anyway");
    assert_contains(&ran.stderr, "repo/up: it is a link to a folder that holds it");
}

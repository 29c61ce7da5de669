//! The references that `check` follows by itself, and the keys of Secrets that operators make.

use serde_json::{Value, json};

use super::{findings, object, reader, repository, secret, unpacked, unverified};
use crate::support::objects::{deployment, with};

#[test]
fn references_are_checked_without_a_tracker_and_once_with_one() {
    let pod = &deployment("a", "absent")["spec"]["template"];
    let opted_in = json!({"metadata": {"name": "in", "labels": {"lanyard.dev/restart": "true"}}});
    let far = json!({"tls": {"certificateRefs": [{"name": "far", "namespace": "lab"}]}});
    let issuer = json!({"spec": {"ca": {"secretName": "authority"}}});
    let all = [
        object("cert-manager.io/v1", "ClusterIssuer", "own", &issuer),
        secret("authority", &json!({})),
        format!("---\n{}\n", deployment("out", "absent")),
        format!("---\n{}\n", with(deployment("in", "absent"), &opted_in)),
        object("batch/v1", "Job", "once", &json!({"spec": {"template": pod}})),
        object(
            "source.toolkit.fluxcd.io/v1beta2",
            "GitRepository",
            "app",
            &json!({"spec": {"secretRef": {"name": "absent"}}}),
        ),
        object(
            "gateway.networking.k8s.io/v1",
            "Gateway",
            "edge",
            &json!({"spec": {"listeners": [far]}}),
        ),
    ];
    let folder = repository(&[("a.yaml", all.concat())]);
    let users =
        ["Deployment shop/out", "Deployment shop/in", "Job shop/once", "GitRepository shop/app"];
    let mut expected =
        users.map(|user| format!("{user}: Secret shop/absent does not exist")).to_vec();
    expected.push("Gateway shop/edge: Secret lab/far is in another namespace, and no ReferenceGrant there allows it".to_owned());
    for trackers in [&[][..], &["workloads", "reloader", "gateway"]] {
        assert_eq!(findings(&folder, trackers, &["-n", "shop"]), expected);
    }
}

#[test]
fn a_made_secret_has_the_keys_that_its_maker_lists() {
    let fetches = |target: Value| json!({"data": [{"secretKey": "fetched"}], "target": target});
    let operator = |kind, name, spec: Value| {
        object("external-secrets.io/v1", kind, name, &json!({"spec": spec}))
    };
    let external = |name, spec| operator("ExternalSecret", name, spec);
    let template = json!({"data": {"written": "{{ .fetched }}"}});
    let merging = with(template.clone(), &json!({"mergePolicy": "Merge"}));
    let from = |item: Value| json!({"template": {"templateFrom": [{"configMap": {"name": "a", "items": [item]}}]}});
    let everywhere = |name, place: Value| {
        operator(
            "ClusterExternalSecret",
            name,
            with(place, &json!({"externalSecretSpec": fetches(json!({}))})),
        )
    };
    let selecting = |tier| json!({"namespaceSelectors": [{"matchLabels": {"tier": tier}}]});
    let push = json!({"secretStoreRefs": [{"name": "here"}], "data": [{"match": {"remoteRef": {"remoteKey": "pushed"}}}]});
    let makers = [
        object("v1", "Namespace", "default", &json!({"metadata": {"labels": {"tier": "gold"}}})),
        secret("merged", &json!({"stringData": {"own": "a-long-enough-value"}})),
        external("merged", fetches(json!({"creationPolicy": "Merge"}))),
        external("either", fetches(json!({"creationPolicy": "CreateOrMerge"}))),
        external("none", fetches(json!({"creationPolicy": "None"}))),
        external("listed", fetches(json!({}))),
        external("open", json!({"dataFrom": [{"extract": {"key": "a"}}]})),
        external("replaced", fetches(json!({"template": template}))),
        external("both", fetches(json!({"template": merging}))),
        external("item", fetches(from(json!({"key": "written"})))),
        external("any", fetches(from(json!({"key": "a", "templateAs": "KeysAndValues"})))),
        external("map", fetches(json!({"manifest": {"apiVersion": "v1", "kind": "ConfigMap"}}))),
        everywhere("gold", selecting("gold")),
        everywhere("iron", selecting("iron")),
        everywhere("all", json!({"namespaces": ["default"], "externalSecretName": "named"})),
        operator("SecretStore", "here", json!({"provider": {"kubernetes": {}}})),
        operator("PushSecret", "push", push),
        object(
            "bitnami.com/v1alpha1",
            "SealedSecret",
            "sealed",
            &json!({"spec": {"encryptedData": {"a": "AgB"}, "template": template}}),
        ),
    ];
    let fine = "merged/own merged/fetched either/fetched listed/fetched open/a replaced/written both/written \
        both/fetched item/written any/b gold/fetched named/fetched pushed/a sealed/a sealed/written";
    let no_key = ["merged/x", "listed/x", "replaced/fetched", "item/fetched", "gold/x", "sealed/x"];
    let absent = ["none/fetched", "map/fetched", "iron/fetched"];
    let readers = [
        reader("fine", &fine.split(' ').collect::<Vec<_>>()),
        reader("web", &no_key),
        reader("web2", &absent),
    ];
    let folder = repository(&[("a.yaml", makers.concat()), ("b.yaml", readers.concat())]);
    let parts = |wanted: &'static str| wanted.split_once('/').unwrap();
    let no_key = no_key.map(parts).map(|(name, key)| {
        format!("Deployment default/web: Secret default/{name} has no key {key:?}")
    });
    let absent = absent
        .map(parts)
        .map(|(name, _)| format!("Deployment default/web2: Secret default/{name} does not exist"));
    for trackers in [&[][..], &["workloads", "external-secrets"]] {
        assert_eq!(findings(&folder, trackers, &[]), [&no_key[..], &absent].concat());
    }
}

#[test]
fn what_openshift_and_rook_make_exists() {
    let annotations = json!({"service.beta.openshift.io/serving-cert-secret-name": "serving"});
    let all = [
        object("v1", "Service", "web", &json!({"metadata": {"annotations": annotations}})),
        object("ceph.rook.io/v1", "CephCluster", "ceph", &json!({})),
        secret("robot", &json!({"type": "kubernetes.io/service-account-token"})),
        reader("web", &["serving/tls.crt", "rook-ceph-mon/ceph-secret", "other/a"]),
        reader("worker", &["robot/service-ca.crt"]).replace("kube-root", "openshift-service"),
    ];
    let storage = object("ocs.openshift.io/v1", "StorageCluster", "ceph", &json!({}));
    let folder = repository(&[("a.yaml", storage + &reader("web", &["rook-csi-rbd-node/a"]))]);
    assert_eq!(findings(&folder, &[], &[]), [""; 0]);
    let installer = "apiVersion: v1\nbaseDomain: example.com\nmetadata: {name: a}".to_owned();
    let folder = repository(&[("a.yaml", all.concat()), ("install-config.yaml", installer)]);
    let mut found = findings(&folder, &[], &[]);
    found.retain(|it| it.starts_with("Deployment"));
    assert_eq!(found, ["Deployment default/web: Secret default/other does not exist"]);
}

#[test]
fn a_maker_that_is_given_without_a_namespace_is_in_that_of_the_flag() {
    let spec = json!({"spec": {"encryptedData": {"a": "AgB"}}});
    let folder = repository(&[("a.yaml", reader("web", &["db/a", "db/b"]))]);
    folder.write("sealed.yaml", &object("bitnami.com/v1alpha1", "SealedSecret", "db", &spec));
    assert_eq!(
        findings(&folder, &[], &["--with=sealed.yaml", "-n", "shop"]),
        [r#"Deployment shop/web: Secret shop/db has no key "b""#]
    );
}

#[test]
fn what_reflector_and_the_replicator_copy_exists() {
    let reflector = |entries: &[(&str, &str)]| -> Value {
        let all = [("reflection-allowed", "true"), ("reflection-auto-enabled", "True")];
        let full = |(name, value): &(&str, &str)| {
            (format!("reflector.v1.k8s.emberstack.com/{name}"), json!(value))
        };
        all.iter().chain(entries).map(full).collect()
    };
    let source = |name, annotations: Value| {
        let metadata = json!({"namespace": "lab", "annotations": annotations});
        secret(name, &json!({"metadata": metadata, "stringData": {"a": "a-long-enough-value"}}))
    };
    let maker = |api_version, kind, name, spec: Value| {
        object(api_version, kind, name, &json!({"metadata": {"namespace": "lab"}, "spec": spec}))
    };
    let metadata = json!({"annotations": reflector(&[])});
    let template = json!({"template": {"metadata": metadata}});
    let stub = json!({"reflector.v1.k8s.emberstack.com/reflects": "far/away"});
    let all = [
        object("v1", "Namespace", "default", &json!({"metadata": {"labels": {"tier": "gold"}}})),
        source("listed", reflector(&[("reflection-auto-namespaces", "shop, def.*")])),
        source("selected", reflector(&[("reflection-auto-namespaces-selector", "tier=gold")])),
        source("barred", reflector(&[("reflection-allowed-namespaces", "def")])),
        source("off", reflector(&[("reflection-auto-enabled", "false")])),
        source("pushed", json!({"replicator.v1.mittwald.de/replicate-to": "default"})),
        maker(
            "cert-manager.io/v1",
            "Certificate",
            "tls",
            json!({"secretName": "tls", "secretTemplate": metadata}),
        ),
        maker("external-secrets.io/v1", "ExternalSecret", "fetched", json!({"target": template})),
        maker("bitnami.com/v1alpha1", "SealedSecret", "sealed", template),
        secret("empty", &json!({"metadata": {"namespace": "lab", "annotations": reflector(&[])}})),
        reader("later", &["empty/a"]),
        secret("stub", &json!({"metadata": {"annotations": stub}})),
        reader(
            "fine",
            &["listed/a", "selected/a", "pushed/a", "tls/a", "fetched/a", "sealed/a", "stub/a"],
        ),
        reader("web", &["listed/b", "barred/a", "off/a"]),
    ];
    assert_eq!(
        findings(&repository(&[("a.yaml", all.concat())]), &[], &[]),
        [
            "Deployment default/web: Secret default/barred does not exist",
            "Deployment default/web: Secret default/off does not exist",
            r#"Deployment default/web: Secret default/listed has no key "b""#,
        ]
    );
}

#[test]
fn an_unknown_operator_may_make_what_bears_its_resources_name() {
    let writes = json!({"spec": {"writeConnectionSecretToRef": {"name": "address"}}});
    let lab = json!({"metadata": {"namespace": "lab"}});
    let far =
        json!({"spec": {"writeConnectionSecretToRef": {"name": "pushed", "namespace": "default"}}});
    let pushes = with(far, &lab);
    let all = [
        object("example.com/v1", "Database", "orders", &writes),
        object("example.com/v1", "Database", "far", &lab),
        object("gateway.networking.k8s.io/v1", "HTTPRoute", "web", &json!({})),
        object("example.com/v1", "Key", "key", &pushes),
        object("trust.cert-manager.io/v1alpha1", "Bundle", "roots", &json!({})),
        secret("orders-admin", &json!({})),
        reader("fine", &["pushed/a", "roots/a", "orders/a", "login-orders/a", "address/a"]),
        reader("web", &["borders/a", "far-login/a", "orders-admn/a", "web-login/a"]),
    ];
    let missing = |name| format!("Deployment default/web: Secret default/{name} does not exist");
    let misspelt = missing("orders-admn") + "; did you mean orders-admin?";
    assert_eq!(
        findings(&repository(&[("a.yaml", all.concat())]), &[], &[]),
        [missing("borders"), missing("far-login"), misspelt, missing("web-login")]
    );
}

#[test]
fn what_a_script_or_a_note_names_is_unverified() {
    let folder = unpacked(&format!(
        r#"
== a.yaml
{}
== README.md
Ask for the Secret `prose`.
== setup.sh
kubectl create secret generic -n "$NS" command --from-file=a
== main.tf
resource "kubernetes_secret_v1" "login" {{ metadata {{ name = "terraform" }} }}
== job.yaml
apiVersion: v1
kind: Secret
metadata:
  name: rendered
{{{{- if .Values.extra }}}}"#,
        reader("web", &["command/a", "prose/a", "rendered/a", "terra/a", "terraform/a"]),
    ));
    let missing = "Deployment default/web: Secret default/terra does not exist";
    assert_eq!(findings(&folder, &[], &[]), [missing]);
    let named = [
        ("command", "setup.sh"),
        ("prose", "README.md"),
        ("rendered", "job.yaml"),
        ("terraform", "main.tf"),
    ];
    assert_eq!(
        unverified(&folder, &[]),
        named.map(|(name, file)| format!("default/{name}: it may be made as repo/{file} says"))
    );
    // A template that is deployed as it stands is an error.
    folder.write("repo/kustomization.yaml", "resources: [job.yaml]");
    assert_eq!(super::check(&folder, &[], &["repo"]).code, Some(2));
}

#[test]
fn the_usual_references_of_a_custom_kind_are_followed() {
    let from = |name| json!({"valueFrom": {"secretKeyRef": {"name": name, "key": "b"}}});
    let container = json!({
        "env": [from("db"), from("$(params.login)")],
        "envFrom": [{"configMapRef": {"name": "settings"}}, {"secretRef": {"name": "more", "optional": true}}],
    });
    let spec =
        json!({"spec": {"steps": [container], "volumes": [{"secret": {"secretName": "tls"}}]}});
    let all = [
        object("example.com/v1", "Worker", "web", &spec),
        object("example.com/v1", "InjectionPolicy", "web", &spec),
        object(
            "notification.toolkit.fluxcd.io/v1",
            "Receiver",
            "hook",
            &json!({"spec": {"secretRef": {"name": "token"}}}),
        ),
        secret("db", &json!({"stringData": {"a": "a-long-enough-value"}})),
    ];
    assert_eq!(
        findings(&repository(&[("a.yaml", all.concat())]), &[], &[]),
        [
            "Worker default/web: Secret default/tls does not exist",
            r#"Worker default/web: Secret default/db has no key "b""#,
            "Worker default/web: ConfigMap default/settings does not exist",
            "Receiver default/hook: Secret default/token does not exist",
        ]
    );
}

#[test]
fn the_usual_references_in_a_charts_values_are_followed() {
    let values =
        json!({"auth": {"existingSecret": "lgoin"}, "envFrom": [{"secretRef": {"name": "own"}}]});
    let release = |name, target| {
        let spec = json!({"spec": {"targetNamespace": target, "values": values}});
        object("helm.toolkit.fluxcd.io/v2", "HelmRelease", name, &spec)
    };
    let all = release("web", "default") + &release("far", "lab") + &secret("login", &json!({}));
    let folder = repository(&[("a.yaml", all)]);
    let misspelt =
        "HelmRelease default/web: Secret default/lgoin does not exist; did you mean login?";
    assert_eq!(findings(&folder, &[], &[]), [misspelt]);
    let own = "default/own: a chart, a remote base or another repository may have it";
    assert_eq!(unverified(&folder, &[]), [own]);
}

#[test]
fn a_program_may_make_secrets_where_a_role_lets_it() {
    for (verb, count) in [("create", 0), ("get", 1)] {
        let rules =
            json!({"rules": [{"apiGroups": [""], "resources": ["secrets"], "verbs": [verb]}]});
        let role = object("rbac.authorization.k8s.io/v1", "Role", "setup", &rules);
        let folder = repository(&[(
            "a.yaml",
            role + &reader("web", &["web-token/a"]) + &secret("web-admin", &json!({})),
        )]);
        assert_eq!(findings(&folder, &[], &[]).len(), count);
        assert_eq!(unverified(&folder, &[]).len(), 1 - count);
    }
}

#[test]
fn an_optional_reference_is_not_unverified() {
    let web = reader("web", &["extra/a"]).replace(r#""key":"a""#, r#""key":"a","optional":true"#);
    let release = object("helm.toolkit.fluxcd.io/v2", "HelmRelease", "cache", &json!({"spec": {}}));
    assert_eq!(unverified(&repository(&[("a.yaml", web + &release)]), &[]), [""; 0]);
}

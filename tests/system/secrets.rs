//! `lanyard secrets`, and the same search for users in `explain`.

use base64::{Engine, engine::general_purpose::URL_SAFE_NO_PAD};
use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};

use crate::support::{
    Cluster, Lanyard, TRACKER_FILE, assert_contains,
    objects::{self, database, deployment, in_namespace, secret, with},
    project_path,
};

fn object(api_version: &str, kind: &str, name: &str, fields: &Value) -> Value {
    let metadata = json!({"namespace": "shop", "name": name});
    with(json!({"apiVersion": api_version, "kind": kind, "metadata": metadata}), fields)
}

/// A workload that reads the Secret of its own name.
fn workload(api_version: &str, kind: &str, name: &str) -> Value {
    with(deployment(name, name), &json!({"apiVersion": api_version, "kind": kind}))
}

fn pod(name: &str, secret: &str) -> Value {
    let spec = &deployment(name, secret)["spec"]["template"]["spec"];
    object("v1", "Pod", name, &json!({"spec": spec}))
}

fn controlled_by(api_version: &str, kind: &str, name: &str, object: Value) -> Value {
    let owner = json!({"apiVersion": api_version, "kind": kind, "name": name, "uid": "1", "controller": true});
    with(object, &json!({"metadata": {"ownerReferences": [owner]}}))
}

fn users() -> Vec<Value> {
    let replica_set = |name, secret| {
        let set = with(deployment(name, secret), &json!({"kind": "ReplicaSet"}));
        controlled_by("apps/v1", "Deployment", "web", set)
    };
    let job = |name| {
        let once =
            json!({"spec": {"selector": null, "template": {"spec": {"restartPolicy": "Never"}}}});
        with(workload("batch/v1", "Job", name), &once)
    };
    let nightly =
        json!({"spec": {"schedule": "@daily", "jobTemplate": {"spec": job("cron")["spec"]}}});
    let volume = json!({"name": "settings", "configMap": {"name": "settings"}});
    let backend = json!({"service": {"name": "web", "port": {"number": 80}}});
    let ingress = json!({"spec": {"defaultBackend": backend, "tls": [{"secretName": "tls"}]}});
    let account = json!({"secrets": [{"name": "mounted"}], "imagePullSecrets": [{"name": "pull"}]});
    let far = json!({"spec": {"secrets": [{"namespace": "shop", "name": "shared"}]}});
    vec![
        with(
            deployment("web", "db"),
            &json!({"spec": {"template": {"spec": {"volumes": [volume]}}}}),
        ),
        replica_set("web-2", "db"),
        controlled_by("apps/v1", "ReplicaSet", "web-2", pod("web-2-a", "db")),
        replica_set("web-1", "former"),
        controlled_by("apps/v1", "ReplicaSet", "web-2", pod("web-2-b", "injected")),
        controlled_by("v1", "Pod", "loop", pod("loop", "loop")),
        workload("apps/v1", "StatefulSet", "set"),
        workload("apps/v1", "DaemonSet", "daemon"),
        with(workload("v1", "ReplicationController", "rc"), &json!({"spec": {"selector": null}})),
        job("job"),
        object("batch/v1", "CronJob", "cron", &nightly),
        controlled_by("batch/v1", "CronJob", "cron", job("cron")),
        object("networking.k8s.io/v1", "Ingress", "site", &ingress),
        object("v1", "ServiceAccount", "robot", &account),
        database("orders", &["db"]),
        in_namespace("default", with(database("far", &[]), &far)),
    ]
}

fn certificate(year: i32) -> String {
    let mut params = rcgen::CertificateParams::default();
    params.not_after = rcgen::date_time_ymd(year, 12, 31);
    params.self_signed(&rcgen::KeyPair::generate().unwrap()).unwrap().pem()
}

fn secrets(token_end: Timestamp) -> Vec<Value> {
    let names = "db former injected loop set daemon rc job cron mounted pull shared selected idle";
    let mut secrets: Vec<_> = names.split(' ').map(|name| secret(name, "MARKED")).collect();
    let mut add = |name, fields: Value| secrets.push(with(secret(name, "MARKED"), &fields));
    let claims = json!({"sub": "MARKED", "exp": token_end.as_second()}).to_string();
    let token = format!("e30.{}.c2ln", URL_SAFE_NO_PAD.encode(claims));
    let chain = certificate(2090) + &certificate(2020);
    add("tls", json!({"stringData": {"tls.crt": chain, "ca.crt": certificate(9999)}}));
    add("release", json!({"type": "helm.sh/release.v1"}));
    for (name, account) in [("token", "robot"), ("stray", "gone")] {
        let annotations = json!({"kubernetes.io/service-account.name": account});
        let data = if name == "token" { json!({"token": token}) } else { json!({}) };
        add(
            name,
            json!({"type": "kubernetes.io/service-account-token", "metadata": {"annotations": annotations}, "stringData": data}),
        );
    }
    secrets
}

fn stocked_cluster(token_end: Timestamp) -> Cluster {
    let cluster = Cluster::start();
    cluster.install_crd(&objects::crd("Database", "Namespaced"));
    let settings = objects::config_map("settings", &json!({}));
    for object in [vec![objects::namespace("shop"), settings], users(), secrets(token_end)].concat()
    {
        cluster.create(&object).ok();
    }
    cluster.patch(&secret("selected", ""), &json!({"metadata": {"labels": {"key": "root"}}})).ok();
    for number in 0..200 {
        cluster.create(&in_namespace("default", secret(&format!("s{number}"), "MARKED"))).ok();
    }
    cluster
}

const SEARCHED: &str = "Searched the namespace shop: Deployment, StatefulSet, DaemonSet, ReplicaSet, \
    ReplicationController, CronJob, Job, Pod, ServiceAccount, Service, ConfigMap";
const EVERYWHERE: &str = "Searched the whole cluster: Ingress, PersistentVolume, StorageClass, Database, \
    Namespace, MutatingWebhookConfiguration, ValidatingWebhookConfiguration";

fn table(token_end: Timestamp) -> String {
    let day = token_end.strftime("%F");
    format!(
        "\
NAME       TYPE                                  EXPIRES                         USED BY
cron       Opaque                                -                               CronJob cron
daemon     Opaque                                -                               DaemonSet daemon
db         Opaque                                -                               Deployment web, Database orders
former     Opaque                                -                               ReplicaSet web-1
idle       Opaque                                -                               unused
injected   Opaque                                -                               Pod web-2-b
job        Opaque                                -                               Job job
loop       Opaque                                -                               Pod loop
mounted    Opaque                                -                               ServiceAccount robot
pull       Opaque                                -                               ServiceAccount robot
rc         Opaque                                -                               ReplicationController rc
release    helm.sh/release.v1                    -                               kept by Helm
selected   Opaque                                -                               Database orders
set        Opaque                                -                               StatefulSet set
shared     Opaque                                -                               Database default/far
stray      kubernetes.io/service-account-token   -                               unused
tls        Opaque                                2020-12-31 (tls.crt, expired)   Ingress site
token      kubernetes.io/service-account-token   {day} (token, in 10d)      ServiceAccount robot

18 Secrets
{SEARCHED}
{EVERYWHERE}
"
    )
}

#[test]
fn secrets_are_listed_with_their_users_and_expiry_whether_or_not_they_are_tracked() {
    let token_end = Timestamp::now() + SignedDuration::from_hours(10 * 24 + 12);
    let cluster = stocked_cluster(token_end);
    let keys = json!([{"name": "keys", "selector": {"matchLabels": {"key": "root"}}}]);
    let folder = Lanyard::standalone().with_file(TRACKER_FILE, objects::tracker_with(&keys));
    let kubeconfig = cluster.path("lanyard.kubeconfig");
    let lanyard = |line: &str| {
        let arguments: Vec<_> = line.split(' ').chain(["--kubeconfig", &kubeconfig]).collect();
        let ran = folder.run(&arguments, "");
        assert_eq!(ran.stderr, "");
        let printed = ran.ok();
        assert!(["MARKED", "TUFSS0VE", "e30", "BEGIN"].iter().all(|part| !printed.contains(part)));
        printed
    };
    let answer = |line: &str| -> Value {
        serde_json::from_str(&lanyard(&format!("{line} -o json"))).unwrap()
    };
    let names = |line: &str| {
        let secrets = answer(line)["secrets"].as_array().cloned().unwrap();
        secrets.iter().map(|one| one["name"].as_str().unwrap()).collect::<Vec<_>>().join(" ")
    };

    assert_eq!(lanyard("secrets -n shop -p policies"), table(token_end));
    assert_eq!(names("secrets -n shop --unused"), "idle selected stray");
    assert_eq!(names("secrets -n shop --unused -p policies"), "idle stray");
    assert_eq!(names("secrets -A --expiring 30d"), "tls token");
    assert_eq!(names("secrets -A --expiring 240h"), "tls");
    assert_eq!(names("secrets -A --expiring 30d --unused"), "");
    assert_contains(
        &lanyard("secrets -A"),
        "\n218 Secrets\nSearched the whole cluster: Deployment, ",
    );
    let tls = json!({
        "namespace": "shop", "name": "tls", "type": "Opaque", "keptBy": null, "unused": false,
        "possiblyUsedBy": [], "madeBy": [],
        "usedBy": [{"group": "networking.k8s.io", "kind": "Ingress", "namespace": "shop", "name": "site"}],
        "expiries": [
            {"key": "tls.crt", "holds": "certificate", "time": "2020-12-31T00:00:00Z"},
            {"key": "ca.crt", "holds": "certificate", "time": Timestamp::MAX},
        ],
    });
    assert_eq!(answer("secrets -n shop --expiring 0")["secrets"], json!([tls]));

    let mermaid = lanyard("secrets -n shop --expiring 0 -o mermaid");
    let picture = "  s0([\"Secret shop/tls<br>expires 2020-12-31\"])\n  u0[\"Ingress shop/site\"]\n  u0 --> s0\n";
    assert!(mermaid.starts_with(&format!("flowchart LR\n  %% {SEARCHED}\n")), "{mermaid}");
    assert!(mermaid.ends_with(picture), "{mermaid}");
    assert_contains(
        &lanyard("secrets -n shop --expiring 0 -o dot"),
        "  s0 [label=\"Secret shop/tls\\nexpires 2020-12-31\"];\n  u0 [label=\"Ingress shop/site\", shape=box];\n  u0 -> s0;\n}\n",
    );

    for (object, user) in [
        ("secret/db", "Deployment shop/web"),
        ("cm/settings", "Deployment shop/web"),
        ("secret/token", "ServiceAccount shop/robot"),
    ] {
        let printed = lanyard(&format!("explain -n shop {object}"));
        assert!(
            printed.contains(&format!("\n  Used, without a Tracker, by\n    {user}\n")),
            "{printed}"
        );
    }
    let both = answer("explain -n shop -p policies secret/db");
    assert_eq!(
        (&both["usedBy"][0]["parent"]["name"], &both["usedBy"][1]),
        (&json!("orders"), &json!(null))
    );
    assert_eq!(
        both["alsoUsedBy"],
        json!([{"group": "apps", "kind": "Deployment", "namespace": "shop", "name": "web"}])
    );
    let nobody =
        format!("Secret shop/idle\n  Nothing that was searched refers to it\n  {SEARCHED}\n");
    assert!(lanyard("explain -n shop secret/idle").starts_with(&nobody));

    other_kinds_count_too(&cluster, &lanyard);

    let requests = cluster.requests_by("lanyard");
    assert!(requests.iter().all(|event| event["verb"] == "get" || event["verb"] == "list"));
    assert!(
        requests.iter().any(|event| event["requestURI"].as_str().unwrap().contains("continue="))
    );
    let mistyped = folder.run(&["secrets", "--kubeconfig", &kubeconfig, "-n", "shpo"], "");
    assert_eq!(
        (mistyped.code, &*mistyped.stderr),
        (Some(2), "error: the namespace \"shpo\" does not exist\n")
    );
}

/// Objects in the namespace `lab`, where each Secret is named after what becomes of it.
fn other_kinds() -> Vec<Value> {
    let in_lab = |api_version, kind, name, fields: Value| {
        in_namespace("lab", object(api_version, kind, name, &fields))
    };
    let global = |api_version, kind, name, fields: Value| {
        with(object(api_version, kind, name, &fields), &json!({"metadata": {"namespace": null}}))
    };
    let csi = json!({"driver": "a.example.com", "volumeHandle": "a", "nodeStageSecretRef": {"namespace": "lab", "name": "volume"}});
    let volume =
        json!({"accessModes": ["ReadWriteOnce"], "capacity": {"storage": "1Gi"}, "csi": csi});
    let parameters = json!({
        "csi.storage.k8s.io/provisioner-secret-name": "class", "csi.storage.k8s.io/provisioner-secret-namespace": "lab",
        "csi.storage.k8s.io/node-stage-secret-name": "templated", "csi.storage.k8s.io/node-stage-secret-namespace": "${pvc.namespace}",
    });
    let listener = json!({"tls": {"certificateRefs": [{"namespace": "lab", "name": "gateway"}]}});
    let annotations =
        json!({"example.com/login": "lab/annotated", "example.com/other": "shop/idle-too"});
    let owner =
        json!({"apiVersion": "example.com/v1", "kind": "Broker", "name": "queue", "uid": "1"});
    let labelled = |name, key: &str| {
        in_lab("v1", "Secret", name, json!({"metadata": {"labels": {key: "any"}}}))
    };
    let backend = json!({"service": {"name": "web", "port": {"number": 80}}});
    let login = json!({"nginx.ingress.kubernetes.io/auth-secret": "lab/far"});
    let ingress = json!({"metadata": {"annotations": login}, "spec": {"defaultBackend": backend}});
    let sources = json!([{"helm": {"valuesObject": {"existing": "sources"}}}]);
    let annotated = |kind, name, key: &str, value: &str| {
        in_lab("v1", kind, name, json!({"metadata": {"annotations": {key: value}}}))
    };
    let home = json!({"metadata": {"annotations": {"example.com/login": "lab/spaced idle-too"}}});
    vec![
        annotated("ConfigMap", "settings", "example.com/login", "mapped"),
        global("v1", "Namespace", "annex", home),
        annotated(
            "Secret",
            "reflected",
            "reflector.v1.k8s.emberstack.com/reflection-allowed",
            "true",
        ),
        annotated("Secret", "replicated", "replicator.v1.mittwald.de/replicate-to", "shop"),
        labelled("repository", "argocd.argoproj.io/secret-type"),
        labelled("sealing", "sealedsecrets.bitnami.com/sealed-secrets-key"),
        object("networking.k8s.io/v1", "Ingress", "door", &ingress),
        in_lab("argoproj.io/v1alpha1", "Application", "app", json!({"spec": {"sources": sources}})),
        in_lab("ceph.rook.io/v1", "CephCluster", "ceph", json!({"spec": {}})),
        global("v1", "PersistentVolume", "disk", json!({"spec": volume})),
        global(
            "storage.k8s.io/v1",
            "StorageClass",
            "fast",
            json!({"provisioner": "a.example.com", "parameters": parameters}),
        ),
        object(
            "gateway.networking.k8s.io/v1",
            "Gateway",
            "edge",
            &json!({"spec": {"listeners": [listener]}}),
        ),
        in_lab(
            "cert-manager.io/v1",
            "Issuer",
            "acme",
            json!({"spec": {"acme": {"privateKeySecretRef": {"name": "account"}}}}),
        ),
        in_lab(
            "example.com/v1",
            "Broker",
            "queue",
            json!({"spec": {"loginSecretRef": {"name": "drafted"}}}),
        ),
        in_lab("external-secrets.io/v1", "ExternalSecret", "made", json!({"spec": {}})),
        in_lab(
            "helm.toolkit.fluxcd.io/v2",
            "HelmRelease",
            "app",
            json!({"spec": {"values": {"auth": {"existing": "values"}}}}),
        ),
        in_lab(
            "v1",
            "Service",
            "web",
            json!({"metadata": {"annotations": annotations}, "spec": {"ports": [{"port": 80}]}}),
        ),
        in_lab("v1", "Secret", "owned", json!({"metadata": {"ownerReferences": [owner]}})),
    ]
}

fn other_kinds_count_too(cluster: &Cluster, lanyard: &dyn Fn(&str) -> String) {
    let mut brokers = objects::crd("Broker", "Namespaced");
    let login = json!({"type": "object", "properties": {"name": {"type": "string"}}});
    brokers["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["properties"] =
        json!({"spec": {"type": "object", "properties": {"loginSecretRef": login}}});
    cluster.install_crd(&brokers);
    for (api_version, kind) in [
        ("gateway.networking.k8s.io/v1", "Gateway"),
        ("argoproj.io/v1alpha1", "Application"),
        ("ceph.rook.io/v1", "CephCluster"),
        ("cert-manager.io/v1", "Issuer"),
        ("external-secrets.io/v1", "ExternalSecret"),
        ("helm.toolkit.fluxcd.io/v2", "HelmRelease"),
    ] {
        cluster.install_crd(&objects::foreign_crd(api_version, kind, "Namespaced"));
    }
    cluster.create(&objects::namespace("lab")).ok();
    let names = "account annotated class drafted far gateway idle-too made rook-ceph-mon sources \
        templated values volume mapped spaced";
    let secrets = names.split(' ').map(|name| in_namespace("lab", secret(name, "MARKED")));
    for object in secrets.chain(other_kinds()) {
        cluster.create(&object).ok();
    }
    let rows = |line: &str| -> Vec<String> {
        let printed = lanyard(line);
        assert!(!printed.contains("Incomplete"), "{printed}");
        let rows = printed.lines().skip(1).take_while(|row| !row.is_empty());
        rows.map(|row| row.replace(" Opaque ", "").split_whitespace().collect::<Vec<_>>().join(" "))
            .collect()
    };
    let unused = ["idle-too - unused", "made - unused; made by ExternalSecret made"];
    assert_eq!(
        rows("secrets -n lab"),
        [
            "account - Issuer acme; made by Issuer acme",
            "annotated - possibly used by Service web",
            "class - StorageClass fast",
            "drafted - Broker queue",
            "far - possibly used by Ingress shop/door",
            "gateway - Gateway shop/edge",
            unused[0],
            unused[1],
            "mapped - possibly used by ConfigMap settings",
            "owned - possibly used by Broker queue; made by Broker queue",
            "reflected - kept by Reflector",
            "replicated - kept by kubernetes-replicator",
            "repository - kept by Argo CD",
            "rook-ceph-mon - CephCluster ceph; made by CephCluster ceph",
            "sealing - kept by Sealed Secrets",
            "sources - possibly used by Application app",
            "spaced - possibly used by Namespace annex",
            "templated - possibly used by StorageClass fast",
            "values - possibly used by HelmRelease app",
            "volume - PersistentVolume disk",
        ]
    );
    let shipped =
        |name: &str| project_path(&format!("policies/trackers/{name}.yaml")).display().to_string();
    for flags in [String::new(), format!(" -p {}", shipped("external-secrets"))] {
        assert_eq!(rows(&format!("secrets -n lab --unused{flags}")), unused);
    }
    assert_contains(
        &lanyard("explain -n lab secret/values"),
        "Possibly used by\n    HelmRelease lab/app",
    );
    assert_contains(
        &lanyard(&format!("explain -n shop deployment/web -p {}", shipped("workloads"))),
        "does not select it\n    it needs the label lanyard.dev/restart=true\n",
    );
}

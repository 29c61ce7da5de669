//! `lanyard secrets`, and the same search for users in `explain`.

use base64::{Engine, engine::general_purpose::URL_SAFE_NO_PAD};
use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};

use crate::support::{
    Cluster, Lanyard, TRACKER_FILE, assert_contains,
    objects::{self, database, deployment, in_namespace, secret, with},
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
    ReplicationController, CronJob, Job, Pod, ServiceAccount, Ingress";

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
Searched the whole cluster: Database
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
    assert_eq!(names("secrets -n shop --unused"), "idle selected shared stray");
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
        "usedBy": [{"group": "networking.k8s.io", "kind": "Ingress", "namespace": "shop", "name": "site"}],
        "expiries": [
            {"key": "tls.crt", "holds": "certificate", "time": "2020-12-31T00:00:00Z"},
            {"key": "ca.crt", "holds": "certificate", "time": Timestamp::MAX},
        ],
    });
    assert_eq!(answer("secrets -n shop --expiring 0")["secrets"], json!([tls]));

    let mermaid = format!(
        "flowchart LR\n  %% {SEARCHED}\n  s0([\"Secret shop/tls<br>expires 2020-12-31\"])\n  u0[\"Ingress shop/site\"]\n  u0 --> s0\n"
    );
    assert_eq!(lanyard("secrets -n shop --expiring 0 -o mermaid"), mermaid);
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
            printed.ends_with(&format!("\n  Used, without a Tracker, by\n    {user}\n")),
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
    assert_eq!(lanyard("explain -n shop secret/idle"), nobody);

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

//! `lanyard serve --audit-interval`

use std::fs;

use base64::{Engine, engine::general_purpose::STANDARD};
use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};

use crate::support::{
    Cluster, Lanyard, assert_contains, corpus, eventually_eq,
    objects::{self, database, in_namespace, policy, readiness, rule, secret, with},
    project_path, wait_for, wait_until,
};

const API: &str = "/apis/openreports.io/v1alpha1";

fn cluster() -> Cluster {
    let cluster = Cluster::start();
    cluster.install_lanyard_crds();
    cluster.create(&objects::namespace("shop")).ok();
    cluster
}

fn report_crds() -> Vec<Value> {
    let crd = |kind, scope| objects::foreign_crd("openreports.io/v1alpha1", kind, scope);
    vec![crd("Report", "Namespaced"), crd("ClusterReport", "Cluster")]
}

/// Their schemas also check what Lanyard writes.
fn published_report_crds() -> Option<Vec<Value>> {
    let files = fs::read_dir(corpus("openreports")?).unwrap();
    let texts = files.map(|file| fs::read_to_string(file.unwrap().path()).unwrap());
    Some(texts.map(|text| serde_saphyr::from_str(&text).unwrap()).collect())
}

/// It registers no webhook, so that the tests can store what breaks a policy.
fn auditor(cluster: &Cluster, interval: &str) -> Lanyard {
    let arguments = ["--kubeconfig", &cluster.service_account(), "--audit-interval", interval];
    Lanyard::standalone().with_arguments(&arguments)
}

fn on(group: &str, resource: &str, policy: Value) -> Value {
    with(policy, &json!({"spec": {"matchConstraints": {"resourceRules": [rule(group, resource)]}}}))
}

fn reports(cluster: &Cluster) -> Vec<Value> {
    let of = |plural| cluster.get_path(&format!("{API}/{plural}"))["items"].as_array().cloned();
    ["reports", "clusterreports"].into_iter().filter_map(of).flatten().collect()
}

/// `<policy> <result>` for each result in the object's report.
fn results(cluster: &Cluster, name: &str) -> Vec<String> {
    let line = |it: &Value| format!("{} {}", it["policy"], it["result"]).replace('"', "");
    let about = reports(cluster).into_iter().filter(|report| report["scope"]["name"] == name);
    about
        .flat_map(|report| {
            report["results"].as_array().unwrap().iter().map(line).collect::<Vec<_>>()
        })
        .collect()
}

fn report_writes(cluster: &Cluster) -> usize {
    let is_write = |event: &&Value| {
        event["objectRef"]["apiGroup"] == "openreports.io"
            && event["verb"] != "get"
            && event["verb"] != "list"
    };
    cluster.requests_by("lanyard").iter().filter(is_write).count()
}

fn gauge(lanyard: &Lanyard, name: &str, policy: &str) -> Option<u64> {
    let series = format!("lanyard_policy_{name}{{policy=\"{policy}\"}} ");
    lanyard.admin("/metrics").1.lines().find_map(|line| line.strip_prefix(&series)?.parse().ok())
}

fn passes(lanyard: &Lanyard) -> usize {
    lanyard.log().matches(" audited ").count()
}

fn soon(seconds: i64) -> Timestamp {
    Timestamp::now() + SignedDuration::from_secs(seconds)
}

/// With an interval of an hour, each pass here has another cause.
#[test]
fn results_follow_policies_exceptions_and_the_lead() {
    let crds = published_report_crds().unwrap_or_else(report_crds);
    let cluster = cluster();
    for number in 0..60 {
        let password = if number < 22 { "MARKED-pass" } else { "MARKED-long-enough" };
        cluster.create(&secret(&format!("s{number:02}"), password)).ok();
    }
    let mut long = policy("long", "size(base64.decode(object.data.password)) >= 12");
    long["spec"]["validations"][0]["messageExpression"] =
        "'too short: ' + string(base64.decode(object.data.password))".into();
    cluster.create(&long).ok();
    let warns = json!({"spec": {"validationActions": ["Warn"]}});
    // On every kind of the group, and so on Reports too.
    let meddling = on("openreports.io", "*", policy("meddling", "false"));
    let named =
        with(on("", "namespaces", policy("named", "object.metadata.name != 'shop'")), &warns);
    let replica = || {
        auditor(&cluster, "1h")
            .with_file("policies/named.json", &named)
            .with_file("policies/meddling.json", &meddling)
            .started()
    };
    let mut first = replica();
    let audit = || cluster.get(&long)["status"]["audit"].take();

    // Lanyard's own key has no password, but is in an exempt namespace.
    eventually_eq(|| audit()["violations"].take(), &22);
    let listed = audit()["objects"].take();
    assert_eq!((listed.as_array().unwrap().len(), &listed[19]["name"]), (20, &json!("s19")));
    assert_contains(listed[0]["message"].as_str().unwrap(), "too short: [redacted]");
    assert_eq!(readiness(&cluster.get(&long)), "True InForce");
    let table = cluster.kubectl(&["get", "admissionpolicies"], "").ok();
    assert_contains(&table.split_whitespace().collect::<Vec<_>>().join(" "), "long 22 True");
    assert_eq!(["long", "named"].map(|it| gauge(&first, "violations", it)), [Some(22), Some(1)]);

    for crd in &crds {
        cluster.install_crd(crd);
    }
    eventually_eq(|| reports(&cluster).len(), &23);
    let (report, stored) = (reports(&cluster).remove(0), |name| cluster.get(&secret(name, "")));
    let uid = stored(report["scope"]["name"].as_str().unwrap())["metadata"]["uid"].take();
    assert_eq!(
        [&report["scope"]["uid"], &report["metadata"]["ownerReferences"][0]["uid"]],
        [&uid; 2]
    );
    assert_eq!((&report["source"], &report["summary"]["fail"]), (&json!("lanyard"), &json!(1)));
    assert_eq!(results(&cluster, "shop"), ["named warn"]);
    let said = format!("{}{}{}", json!(reports(&cluster)), audit(), first.log());
    assert!(!said.contains("MARKED") && !said.contains(&STANDARD.encode("MARKED")));

    let spec = json!({"policies": ["long"], "match": {"names": ["s00"]}, "reason": "old"});
    let exception = json!({"apiVersion": "lanyard.dev/v1alpha1", "kind": "PolicyException", "metadata": {"name": "old"}, "spec": spec});
    cluster.patch(&secret("s01", ""), &secret("s01", "MARKED-now-long-enough")).ok();
    cluster.delete(&secret("s02", "")).ok();
    cluster.create(&exception).ok();
    eventually_eq(|| audit()["violations"].take(), &19);
    assert_eq!((results(&cluster, "s00"), reports(&cluster).len()), (vec!["long skip".into()], 21));
    cluster.patch(&exception, &json!({"spec": {"expires": soon(3).to_string()}})).ok();
    eventually_eq(|| audit()["violations"].take(), &20);
    assert_eq!(results(&cluster, "s00"), ["long fail"]);

    // A new leader finds all in place, and the status writes of its one pass start no other.
    let (second, before, writes) = (replica(), audit(), report_writes(&cluster));
    assert_eq!((passes(&second), gauge(&second, "violations", "long")), (0, None));
    first.stop();
    wait_until("the new leader's audit", || audit() != before);
    let timeless = |audit| with(audit, &json!({"lastAuditTime": null}));
    assert_eq!((timeless(audit()), report_writes(&cluster)), (timeless(before), writes));
    let renewals = || cluster.audit_events("/leases/lanyard?").len();
    let start = renewals();
    wait_until("two renewals of the Lease", || renewals() >= start + 2);
    assert_eq!((passes(&second), gauge(&second, "violations", "long")), (1, Some(20)));

    cluster.delete(&long).ok();
    eventually_eq(|| reports(&cluster).len(), &1);
    assert_eq!(gauge(&second, "violations", "long"), None);

    drop(second);
    cluster.kubectl(&["delete", "lease", "lanyard", "-n", "lanyard-system"], "").ok();
    let foreign = json!({"apiVersion": "openreports.io/v1alpha1", "kind": "ClusterReport", "metadata": {"name": "foreign"}});
    let foreign = cluster.create(&foreign).ok();
    Lanyard::command(&["uninstall", "--kubeconfig", &cluster.path("kubeconfig")], "").ok();
    assert_eq!(reports(&cluster), [foreign]);
}

#[test]
fn what_cannot_be_read_keeps_its_results_and_time_alone_can_break_a_policy() {
    let crds = report_crds();
    let cluster = cluster();
    // The tests' own rules cover all of example.com, but not this group.
    let moved = |it: Value| -> Value {
        serde_json::from_str(&it.to_string().replace("example.com", "example.org")).unwrap()
    };
    let kinds = ["Database", "Limit"].map(|kind| moved(objects::crd(kind, "Namespaced")));
    crds.iter().chain(&kinds).for_each(|crd| cluster.install_crd(crd));
    cluster.create(&moved(database("orders", &[]))).ok();
    cluster.create(&moved(with(database("limit", &[]), &json!({"kind": "Limit"})))).ok();
    let plain = cluster.create(&objects::config_map("plain", &json!({}))).ok();
    let params = json!({"spec": {
        "paramKind": {"apiVersion": "example.org/v1", "kind": "Limit"},
        "paramRef": {"name": "limit", "parameterNotFoundAction": "Allow"},
        "matchConstraints": {"namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": "shop"}}},
        "failurePolicy": "Ignore",
    }});
    let listing = on("example.org", "databases", policy("listing", "false"));
    let looking = with(on("", "configmaps", policy("looking", "params == null")), &params);
    let labelled =
        policy("labelled", "object.metadata.name != 'plain' || has(object.metadata.labels)");
    let expiry = fs::read_to_string(project_path("policies/tls-expiry.yaml")).unwrap();
    let expiry: Value = serde_saphyr::from_str(&expiry).unwrap();
    for policy in [&listing, &looking, &on("", "configmaps", labelled), &expiry] {
        cluster.create(policy).ok();
    }
    let mut lanyard = auditor(&cluster, "100ms").started();
    let audit = |policy| cluster.get(policy)["status"]["audit"].take();
    let problem =
        |policy| wait_for("a problem", || audit(policy)["problems"][0].as_str().map(str::to_owned));

    // Never judged is not clean. Each rule must do as it is printed.
    let rules = [&listing, &looking].map(|policy| {
        let problem = problem(policy);
        assert_eq!(audit(policy)["violations"], Value::Null);
        let rule = problem.split_once("add the rule ").unwrap().1.split_inclusive('}').next();
        serde_saphyr::from_str::<Value>(rule.unwrap()).unwrap()
    });
    let gauges = |lanyard: &Lanyard| {
        ["violations", "audit_complete"].map(|it| gauge(lanyard, it, "listing"))
    };
    assert_eq!(gauges(&lanyard), [None, Some(0)]);
    lanyard.wait_for_log("cannot list Database");
    let role = json!({"apiVersion": "rbac.authorization.k8s.io/v1", "kind": "ClusterRole", "metadata": {"name": "more"}, "rules": rules});
    cluster.create(&role).ok();
    let binding = [
        "create",
        "clusterrolebinding",
        "more",
        "--clusterrole=more",
        "--serviceaccount=lanyard-system:lanyard",
    ];
    cluster.kubectl(&binding, "").ok();
    for policy in [&listing, &looking] {
        eventually_eq(|| audit(policy)["violations"].take(), &1);
    }
    eventually_eq(|| gauges(&lanyard), &[Some(1); 2]);
    assert_eq!(results(&cluster, "plain"), ["labelled fail", "looking fail"]);

    // The results outlast both the permission and the process, while the other policy moves on.
    lanyard.stop();
    cluster.delete(&role).ok();
    cluster.patch(&plain, &json!({"metadata": {"labels": {"team": "a"}}})).ok();
    lanyard.start();
    for (policy, name) in [(&listing, "orders"), (&looking, "plain")] {
        assert_contains(&problem(policy), "is forbidden");
        let audit = audit(policy);
        assert_eq!((&audit["violations"], &audit["objects"][0]["name"]), (&json!(1), &json!(name)));
    }
    let kept = || [results(&cluster, "orders"), results(&cluster, "plain")].concat();
    assert_eq!(kept(), ["listing fail", "looking fail"]);
    assert_eq!(gauges(&lanyard), [Some(1), Some(0)]);

    let (writes, before) = (report_writes(&cluster), passes(&lanyard));
    let certificate = cluster.create(&tls_secret(soon(5))).ok();
    wait_until("two more passes", || passes(&lanyard) >= before + 2);
    eventually_eq(|| audit(&expiry)["violations"].take(), &1);
    assert_eq!(results(&cluster, "tls"), ["tls-expiry warn"]);
    assert_eq!((cluster.get(&certificate), report_writes(&cluster)), (certificate, writes + 1));

    cluster.delete(&listing).ok();
    eventually_eq(kept, &["looking fail"]);

    // A namespace that is being deleted refuses new reports, which is no problem of the audit's.
    let held = json!({"metadata": {"namespace": "leaving", "finalizers": ["example.com/hold"]}});
    let leaving = cluster.create(&objects::namespace("leaving")).ok();
    cluster.create(&with(objects::config_map("held", &json!({})), &held)).ok();
    cluster.delete(&leaving).ok();
    cluster.create(&on("", "configmaps", policy("late", "object.metadata.name != 'held'"))).ok();
    wait_until("a refused report", || {
        let requests = cluster.audit_events("/namespaces/leaving/reports/");
        requests.iter().any(|event| event["responseStatus"]["code"] == 403)
    });
    let before = passes(&lanyard);
    wait_until("two more passes", || passes(&lanyard) >= before + 2);
    assert!(!lanyard.log().contains("cannot keep the reports"), "{}", lanyard.log());
}

fn tls_secret(expiry: Timestamp) -> Value {
    let mut params = rcgen::CertificateParams::default();
    let since_epoch = std::time::Duration::from_secs(expiry.as_second().unsigned_abs());
    params.not_after = rcgen::date_time_ymd(1970, 1, 1) + since_epoch;
    let certificate = params.self_signed(&rcgen::KeyPair::generate().unwrap()).unwrap();
    in_namespace(
        "default",
        with(secret("tls", ""), &json!({"stringData": {"tls.crt": certificate.pem()}})),
    )
}

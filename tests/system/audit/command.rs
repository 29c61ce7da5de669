//! `lanyard audit`

use serde_json::{Value, json};

use crate::support::{
    Cluster, Lanyard, assert_contains,
    objects::{self, database, policy, rule, secret, with},
};

#[test]
fn what_is_stored_is_judged_page_by_page_and_nothing_is_written() {
    let cluster = Cluster::start();
    cluster.install_lanyard_crds();
    cluster.install_crd(&objects::crd("Database", "Namespaced"));
    cluster.create(&objects::namespace("shop")).ok();
    for number in 0..210 {
        cluster.create(&secret(&format!("fine-{number}"), "MARKED-long-enough")).ok();
    }
    cluster.create(&secret("short", "MARKED")).ok();
    cluster
        .create(&with(secret("short", "MARKED"), &json!({"metadata": {"namespace": "default"}})))
        .ok();
    cluster.create(&database("orders", &["fine-1", "absent"])).ok();
    let target = json!({"apiVersion": "apps/v1", "kind": "Deployment", "name": "web"});
    let metadata = json!({"namespace": "shop", "name": "web"});
    cluster.create(&json!({"apiVersion": "autoscaling/v2", "kind": "HorizontalPodAutoscaler", "metadata": metadata, "spec": {"scaleTargetRef": target, "maxReplicas": 2}})).ok();
    cluster.create(&objects::tracker()).ok();
    cluster.create(&policy("long", "size(base64.decode(object.data.password)) >= 12")).ok();
    let on_scalers = json!({"spec": {"validationActions": ["Audit"], "matchConstraints": {"resourceRules": [rule("autoscaling", "*")]}}});
    let folder = Lanyard::standalone().with_file(
        "policies/a.json",
        with(policy("old", "object.apiVersion.endsWith('v1')"), &on_scalers),
    );
    let kubeconfig = cluster.path("lanyard.kubeconfig");
    let audit = |arguments: &[&str]| {
        folder.run(
            &[&["audit", "--kubeconfig", &kubeconfig, "-p", "policies"], arguments].concat(),
            "",
        )
    };

    let ran = audit(&[]);
    let expected = "\
denied: Secret default/short: AdmissionPolicy 'long' denied request: not long
denied: Secret shop/short: AdmissionPolicy 'long' denied request: not long
audit: HorizontalPodAutoscaler shop/web: Validation failed for AdmissionPolicy 'old': not old
warning: Database shop/orders: Tracker 'databases': Secret shop/absent does not exist
214 objects: 2 denied, 1 with warnings, 1 with audit findings
";
    assert_eq!((ran.code, ran.stdout.as_str(), ran.stderr.as_str()), (Some(1), expected, ""));
    let requests = cluster.requests_by("lanyard");
    assert!(requests.iter().all(|event| event["verb"] == "get" || event["verb"] == "list"));
    let secret_pages = requests
        .iter()
        .filter(|event| event["verb"] == "list" && event["objectRef"]["resource"] == "secrets");
    assert_eq!(secret_pages.count(), 2);

    let report: Value =
        serde_json::from_str(&audit(&["-n", "default", "-o", "json"]).stdout).unwrap();
    assert_eq!(
        (&report["summary"]["objects"], &report["results"][0]["name"]),
        (&json!(1), &json!("short"))
    );
    let sarif: Value = serde_json::from_str(&audit(&["-o", "sarif"]).stdout).unwrap();
    let location = &sarif["runs"][0]["results"][0]["locations"][0];
    assert_eq!(location["logicalLocations"][0]["fullyQualifiedName"], "Secret default/short");
    assert_eq!(location["physicalLocation"]["artifactLocation"]["uri"], "Secret/default/short");
    assert_contains(&audit(&["-o", "junit"]).stdout, r#"tests="214" failures="2""#);

    let (empty, mistyped) = (audit(&["-n", "kube-public"]), audit(&["-n", "shpo"]));
    assert_eq!((empty.code, mistyped.code), (Some(0), Some(2)));
    assert_contains(&empty.stderr, "warning: no object was checked");
    assert_eq!(mistyped.stderr, "error: the namespace \"shpo\" does not exist\n");

    // What cannot be read is said, and the rest is still audited.
    cluster.create(&policy("broken", "1 +")).ok();
    cluster
        .kubectl(
            &[
                "create",
                "clusterrole",
                "some",
                "--verb=list",
                "--resource=hpa,trackers,admissionpolicies",
            ],
            "",
        )
        .ok();
    cluster
        .kubectl(
            &["create", "clusterrolebinding", "some", "--clusterrole=some", "--user=limited"],
            "",
        )
        .ok();
    folder.write(
        "kubeconfig",
        &std::fs::read_to_string(&kubeconfig).unwrap().replace("{token:", "{as: limited, token:"),
    );
    let partial = folder.run(&["audit", "--kubeconfig", "kubeconfig", "-p", "policies"], "");
    assert_eq!(partial.code, Some(2));
    assert_contains(
        &partial.stderr,
        "error: AdmissionPolicy broken: spec.validations[0].expression",
    );
    assert_contains(&partial.stderr, "error: cannot list Secret (v1): secrets is forbidden");
    assert_contains(&partial.stdout, "audit: HorizontalPodAutoscaler shop/web");
}

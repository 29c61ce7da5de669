//! Loading Trackers and policies, from files and from the cluster, and reloading them.

use serde_json::{Value, json};

use crate::support::{
    Cluster, Lanyard, Shop, TRACKER_FILE, assert_contains, eventually_eq, object_path,
    objects::{
        self, Labels, labels, parent_labels, policy, readiness, review_of, secret,
        tracked_secret_labels, with,
    },
    wait_until,
};

const POLICY: &str = "\
apiVersion: lanyard.dev/v1alpha1
kind: AdmissionPolicy
metadata:
  name: rules
spec:
  matchConstraints:
    resourceRules:
      - {apiGroups: [''], apiVersions: [v1], operations: [CREATE], resources: [secrets]}
  validations:
    - expression: object.metadata.name != 'db'
      message: first version
";

#[test]
fn a_bad_document_at_start_is_an_error_with_file_line_and_cause() {
    let binding = "apiVersion: admissionregistration.k8s.io/v1\nkind: ValidatingAdmissionPolicyBinding\n\
        metadata: {name: b}\nspec:\n  validationActions: [Deny]\n  policyName: typo\n";
    let tracker = "apiVersion: lanyard.dev/v1alpha1\nkind: Tracker\nmetadata: {name: t}\nspec:\n  \
        parent: {apiVersion: v1, kind: Pod}\n  references:\n    - name: a\n      paths: [spec.a]\n";
    for (content, place, cause) in [
        (
            POLICY.replace("message:", "mesage:"),
            "11:7: spec.validations[0].mesage",
            "unknown field",
        ),
        (POLICY.replace("!= 'db'", "!= "), "10:7: spec.validations[0].expression", "yntax error"),
        (POLICY.replace("object.", "objekt."), "10:7: spec.validations[0].expression", "objekt"),
        (
            POLICY.replace(" != 'db'", ".size()"),
            "10:7: spec.validations[0].expression",
            "must evaluate to bool",
        ),
        (
            POLICY.replace("[CREATE]", "[create]"),
            "8:59: spec.matchConstraints.resourceRules[0].operations[0]",
            "CREATE",
        ),
        (POLICY.replace("AdmissionPolicy", "AdmisionPolicy"), "2:1: kind", "must be one of"),
        (
            POLICY.replace("lanyard.dev", "lanyard.io"),
            "1:1: apiVersion",
            "must be lanyard.dev/v1alpha1",
        ),
        (POLICY.replace("name: rules", "name: [rules"), "", "bad.yaml:"),
        (
            format!("{POLICY}  validations: [{{expression: 'true'}}]\n"),
            "12:3: spec.validations",
            "is given twice",
        ),
        (
            format!("{POLICY}---\n{POLICY}"),
            "16:3: metadata.name",
            "already defined at policies/bad.yaml:1:1",
        ),
        (
            binding.to_owned(),
            "6:3: spec.policyName",
            "no file has a ValidatingAdmissionPolicy named \"typo\"",
        ),
        (tracker.to_owned(), "8:15: spec.references[0].paths[0]", "not a JSONPath"),
    ] {
        let mut lanyard = Lanyard::standalone().with_file("policies/bad.yaml", &content);
        lanyard.spawn();
        assert_eq!(lanyard.exit_code(), Some(2), "{content}");
        assert_contains(&lanyard.log(), &format!("error: policies/bad.yaml:{place}"));
        assert_contains(&lanyard.log(), cause);
    }
}

#[test]
fn files_reload_and_a_bad_edit_leaves_the_last_good_version_in_force() {
    let lanyard = Lanyard::standalone().with_file("policies/rules.yaml", POLICY).started();
    let denial = |name: &str| {
        lanyard.review("/validate", &review_of(&secret(name, "x")))["status"]["message"].clone()
    };
    let rules =
        |version: &str| format!("AdmissionPolicy 'rules' denied request: {version} version");
    assert_eq!(denial("db"), rules("first"));

    lanyard.write("policies/rules.yaml", &POLICY.replace("first", "second"));
    eventually_eq(|| denial("db"), &rules("second"));

    lanyard.write(
        "policies/rules.yaml",
        &POLICY.replace("first", "third").replace("object.", "objekt."),
    );
    lanyard.wait_for_log("the last good version stays in force cause=\"policies/rules.yaml:10:7");
    lanyard.write(
        "policies/more.json",
        &policy("more", "object.metadata.name != 'other'").to_string(),
    );
    eventually_eq(|| denial("other"), &"AdmissionPolicy 'more' denied request: not more");
    assert_eq!(denial("db"), rules("second"));

    std::fs::remove_file(lanyard.path("policies/rules.yaml")).unwrap();
    eventually_eq(|| denial("db"), &Value::Null);
}

#[test]
fn a_mounted_config_map_reloads_when_its_link_is_swapped() {
    let lanyard = Lanyard::standalone().with_file("policies/..1/rules.yaml", POLICY);
    let link =
        |target: &str, path: &str| std::os::unix::fs::symlink(target, lanyard.path(path)).unwrap();
    link("..1", "policies/..data");
    link("..data/rules.yaml", "policies/rules.yaml");
    lanyard.write("policies/..2/rules.yaml", &POLICY.replace("first", "other"));
    link("..2", "policies/..next");
    let lanyard = lanyard.started();
    std::fs::rename(lanyard.path("policies/..next"), lanyard.path("policies/..data")).unwrap();
    let denial =
        || lanyard.review("/validate", &review_of(&secret("db", "x")))["status"]["message"].clone();
    eventually_eq(denial, &"AdmissionPolicy 'rules' denied request: other version");
}

#[test]
fn a_stored_policy_reloads_and_shows_its_errors_in_its_status() {
    let cluster = Cluster::start();
    cluster.create(&objects::namespace("shop")).ok();
    // The CRDs arrive after Lanyard has started.
    let mut lanyard = Lanyard::in_cluster(&cluster).started();
    cluster.install_lanyard_crds();
    let stored = cluster.create(&policy("named", "object.metadata.name != 'a'")).ok();
    let is_denied =
        |name: &str| cluster.dry_run(&secret(name, "x")).message().ends_with("not named");
    let state = || readiness(&cluster.get(&stored));
    eventually_eq(state, &"True InForce");
    wait_until("the first version", || is_denied("a"));

    cluster.patch(&stored, &policy("named", "object.metadata.name != 'b'")).ok();
    wait_until("the second version", || is_denied("b") && !is_denied("a"));

    eventually_eq(state, &"True InForce");
    lanyard.stop();
    cluster.patch(&stored, &policy("named", "object.metadata.name !=")).ok();
    let generations = || {
        let now = cluster.get(&stored);
        json!([now["status"]["observedGeneration"], now["metadata"]["generation"]])
    };
    assert_eq!(generations(), json!([2, 3]));
    lanyard.start();
    eventually_eq(state, &"False Invalid");
    assert_eq!(generations(), json!([3, 3]));
    let message = cluster.get(&stored)["status"]["conditions"][0]["message"].to_string();
    assert_contains(&message, "spec.validations[0].expression: ");
    assert_contains(&message, "the last valid version stays in force");
    wait_until("the last valid version", || is_denied("b"));
    assert_contains(&cluster.kubectl(&["get", "admissionpolicies"], "").ok(), "False   Invalid");

    lanyard
        .write("policies/named.json", &policy("named", "object.metadata.name != 'c'").to_string());
    eventually_eq(state, &"False Shadowed");
    assert!(is_denied("c") && !is_denied("b"));

    let misspelt = with(policy("typo", "true"), &json!({"spec": {"failurPolicy": "Ignore"}}));
    assert_contains(
        &cluster.kubectl(&["apply", "-f", "-"], &misspelt.to_string()).stderr,
        "unknown field \"spec.failurPolicy\"",
    );
}

#[test]
fn an_invalid_tracker_is_not_a_deleted_one() {
    let mut shop = Shop::on(Cluster::start());
    std::fs::remove_file(shop.lanyard.path(TRACKER_FILE)).unwrap();
    shop.cluster.install_lanyard_crds();
    let tracker = shop.cluster.create(&objects::tracker()).ok();
    assert_eq!(tracker["status"], json!({"observedGeneration": -1}));
    shop.start_lanyard();
    eventually_eq(|| readiness(&shop.cluster.get(&tracker)), &"True InForce");
    assert_eq!(shop.cluster.get(&tracker)["status"]["observedGeneration"], 1);
    let (parent, db) = shop.add_pair("orders", "db");

    let other = |name: &str, parent: Value| {
        with(objects::tracker(), &json!({"metadata": {"name": name}, "spec": {"parent": parent}}))
    };
    let waiting = shop.cluster.create(&other("waiting", json!({"kind": "Missing"}))).ok();
    let newer = shop.cluster.create(&other("newer", json!({"apiVersion": "example.com/v2"}))).ok();
    eventually_eq(|| readiness(&shop.cluster.get(&waiting)), &"False KindNotInstalled");
    eventually_eq(|| readiness(&shop.cluster.get(&newer)), &"False VersionConflict");
    shop.cluster.delete(&newer).ok();

    shop.cluster.store_unreviewed(&with(
        objects::tracker(),
        &json!({"spec": {"references": [{"name": "login", "paths": ["spec"]}]}}),
    ));
    eventually_eq(|| readiness(&shop.cluster.get(&tracker)), &"False Invalid");
    let not_in_force = |reason| {
        shop.lanyard.metric(&format!("lanyard_definitions_not_in_force{{reason=\"{reason}\"}}"))
    };
    eventually_eq(
        || ["Invalid", "KindNotInstalled", "VersionConflict"].map(not_in_force),
        &[1, 1, 0],
    );
    shop.rotate(&db, "second-password");
    wait_until("the last valid version to wake the parent", || shop.stamp(&parent).is_some());

    shop.lanyard.stop();
    shop.lanyard.start();
    wait_until("the last valid version to guard the Secret after a restart", || {
        let path = format!("{}?dryRun=All", object_path(&db));
        let warnings = shop.cluster.send("DELETE", &path, &[], &Value::Null).warnings;
        warnings.concat().contains("is needed by Database shop/orders")
    });

    // With no valid version left, the labels stay all the same.
    shop.lanyard.stop();
    let forget = ["--subresource=status", "--type=merge", r#"-p={"status":{"lastValid":null}}"#];
    shop.cluster.kubectl(&[&["patch", "tracker/databases"][..], &forget].concat(), "").ok();
    shop.lanyard.start();
    shop.lanyard.write(
        "policies/bystander.json",
        &other("bystander", json!({"apiVersion": "v1", "kind": "Pod"})).to_string(),
    );
    wait_until("the Secret to be reconciled", || {
        shop.lanyard.metric("lanyard_reconciles_total{role=\"related\",result=\"ok\"}") > 0
    });
    assert_eq!(labels(&shop.cluster.get(&db)), tracked_secret_labels("db"));
    assert_eq!(labels(&shop.cluster.get(&parent)), parent_labels(&["db"]));

    shop.cluster.delete(&tracker).ok();
    eventually_eq(
        || [&db, &parent].map(|object| labels(&shop.cluster.get(object))),
        &[Labels::new(), Labels::new()],
    );
}

#[test]
fn the_crds_in_deploy_are_the_ones_that_the_command_prints() {
    let committed =
        std::fs::read_to_string(crate::support::project_path("deploy/crds.yaml")).unwrap();
    assert!(
        Lanyard::command(&["crds"], "").ok() == committed,
        "run `cargo run -- crds > deploy/crds.yaml`"
    );
}

//! `lanyard check`

use serde_json::{Value, json};

use crate::support::{
    Lanyard, Ran, assert_contains,
    objects::{self, database, parent_labels, policy, review_of, rule, secret, with},
};

const MANIFESTS: &str = "\
# Source: chart/templates/secrets.yaml
apiVersion: v1
kind: Secret
metadata: {name: fine}
data: {password: c2hvcnQ=}
stringData: {password: MARKED-long-enough}
---
---
apiVersion: v1
kind: List
items:
  - apiVersion: v1
    kind: Secret
    metadata: {name: short, namespace: shop}
    stringData: {password: MARKED}
  - apiVersion: v1
    kind: Secret
    metadata: {generateName: db-}
    stringData: {password: MARKED-long-enough}
";

/// A folder with a policy that denies short passwords, and one that warns of a name.
fn project() -> Lanyard {
    let long = policy("long", "size(base64.decode(object.data.password)) >= 12");
    let named = with(
        policy("named", "!object.metadata.name.startsWith('db-')"),
        &json!({"spec": {"validationActions": ["Warn"]}}),
    );
    Lanyard::standalone()
        .with_file("policies/all.json", format!("{long}{named}"))
        .with_file("my app/deep/secrets.YML", MANIFESTS)
}

fn check(folder: &Lanyard, arguments: &[&str], input: &str) -> Ran {
    let ran = folder.run(&[&["check", "-p", "policies"], arguments].concat(), input);
    for output in [&ran.stdout, &ran.stderr] {
        assert!(
            !output.contains("MARKED") && !output.contains("TUFSS0VE"),
            "a value is in:\n{output}"
        );
        assert!(!output.contains('\x1b'), "colour without a terminal:\n{output}");
    }
    ran
}

#[test]
fn text_names_file_and_line_for_folders_lists_and_standard_input() {
    let folder =
        project().with_file("my app/.git/broken.yaml", "[").with_file("my app/notes.txt", "[");
    let expected = "\
my app/deep/secrets.YML:12:5: denied: Secret shop/short: AdmissionPolicy 'long' denied request: not long
my app/deep/secrets.YML:16:5: warning: Secret default/db-: Validation failed for AdmissionPolicy 'named': not named
3 objects: 1 denied, 1 with warnings
";
    let ran = check(&folder, &["my app"], "");
    assert_eq!((ran.code, ran.stdout.as_str(), ran.stderr.as_str()), (Some(1), expected, ""));
    let piped = check(&folder, &["-n", "lab", "-"], MANIFESTS).stdout;
    assert_eq!(
        piped,
        expected.replace("my app/deep/secrets.YML", "<stdin>").replace("default/", "lab/")
    );
    assert_eq!(
        check(&folder, &["-"], &secret("a", "MARKED-long-enough").to_string()).ok(),
        "1 object: 0 denied, 0 with warnings\n"
    );
}

#[test]
fn json_junit_and_sarif_carry_the_same_findings() {
    let folder = project();
    let output = |format| {
        let ran = check(&folder, &["-o", format, "my app"], "");
        assert_eq!(ran.code, Some(1));
        ran.stdout
    };
    let denial = "AdmissionPolicy 'long' denied request: not long";

    let report: Value = serde_json::from_str(&output("json")).unwrap();
    let finding = json!({"effect": "denied", "source": "long", "code": 403, "reason": "Forbidden", "message": denial});
    let expected = json!({
        "file": "my app/deep/secrets.YML", "line": 12, "apiVersion": "v1", "kind": "Secret", "namespace": "shop", "name": "short",
        "allowed": false, "mutated": false, "findings": [finding], "auditAnnotations": {},
    });
    assert_eq!(report["results"][1], expected);
    assert_eq!(
        report["summary"],
        json!({"objects": 3, "denied": 1, "warned": 1, "audited": 0, "excused": 0, "mutated": 0, "errors": 0, "leftOut": 0, "unverified": 0})
    );

    let sarif: Value = serde_json::from_str(&output("sarif")).unwrap();
    let run = &sarif["runs"][0];
    assert_eq!(run["tool"]["driver"]["rules"], json!([{"id": "long"}, {"id": "named"}]));
    assert_eq!([0, 1].map(|index| &run["results"][index]["level"]), ["error", "warning"]);
    let place = json!({"artifactLocation": {"uri": "my%20app/deep/secrets.YML"}, "region": {"startLine": 12, "startColumn": 5}});
    assert_eq!(run["results"][0]["locations"][0]["physicalLocation"], place);

    assert_eq!([0, 1].map(|index| &run["results"][index]["suppressions"]), [&json!([]); 2]);

    let junit = output("junit");
    assert_contains(&junit, r#"<testsuites name="lanyard" tests="3" failures="1" errors="0">"#);
    assert_contains(
        &junit,
        &format!("line=\"12\">\n      <failure type=\"Forbidden\" message=\"{denial}\">"),
    );
}

#[test]
fn a_users_text_stays_text() {
    let hostile = with(secret("a\u{1b}[2J<b>\"&\n", "MARKED"), &json!({})).to_string();
    assert_contains(
        &check(&project(), &["-"], &hostile).stdout,
        "Secret shop/a [2J<b>\"&: Admission",
    );
    assert_contains(
        &check(&project(), &["-o", "junit", "-"], &hostile).stdout,
        r#"name="Secret shop/a [2J&lt;b&gt;&quot;&amp;""#,
    );
    let braced = secret("{0}", "MARKED").to_string();
    assert_contains(&check(&project(), &["-o", "sarif", "-"], &braced).stdout, "shop/{{0}}: ");
}

#[test]
fn a_bad_input_is_named_and_the_others_are_still_checked() {
    let secret = "apiVersion: v1\nkind: Secret\nmetadata: {name: a}\n";
    for (content, error) in [
        (
            format!("{secret}data:\n  password: MARKED!\n"),
            "bad.yaml:5:3: data.password: is not base64",
        ),
        (
            format!("{secret}stringData:\n  pin: 1234\n"),
            "bad.yaml:5:3: stringData.pin: must be a string",
        ),
        (format!("{secret}stringData: [MARKED"), "bad.yaml:4:"),
        ("replicas: 2\n".to_owned(), "bad.yaml:1:1: apiVersion: must be"),
        (
            "apiVersion: admission.k8s.io/v1\nkind: AdmissionReview\n".to_owned(),
            "bad.yaml:1:1: missing field `request`",
        ),
    ] {
        let ran = check(
            &project().with_file("bad.yaml", content),
            &["bad.yaml", "my app", "missing.yaml"],
            "",
        );
        assert_eq!(ran.code, Some(2));
        assert_contains(&ran.stderr, &format!("error: {error}"));
        assert_contains(&ran.stderr, "error: missing.yaml: No such file");
        assert_contains(&ran.stdout, "3 objects: 1 denied, 1 with warnings; 2 errors");
    }
}

#[test]
fn every_format_shows_a_bad_input_even_if_there_is_no_other() {
    let folder = project().with_file("bad.yaml", "replicas: 2");
    for inputs in [&["bad.yaml"][..], &["bad.yaml", "my app"]] {
        let output = |format| {
            let ran = check(&folder, &[&["-o", format], inputs].concat(), "");
            assert_eq!(ran.code, Some(2));
            ran.stdout
        };
        for (format, pointer) in [
            ("json", "/errors/0"),
            ("sarif", "/runs/0/invocations/0/toolExecutionNotifications/0/message/text"),
        ] {
            let report: Value = serde_json::from_str(&output(format)).unwrap();
            assert_contains(report.pointer(pointer).unwrap().as_str().unwrap(), "bad.yaml:1:1: ");
        }
        for part in [r#"errors="1">"#, r#"<error message="bad.yaml:1:1: "#, "</testsuites>"] {
            assert_contains(&output("junit"), part);
        }
    }
}

#[test]
fn a_webhook_configuration_among_the_policies_is_skipped() {
    let other = json!({"apiVersion": "admissionregistration.k8s.io/v1", "kind": "MutatingWebhookConfiguration", "metadata": {"name": "a"}});
    let ran = check(&project().with_file("policies/other.json", other), &["my app"], "");
    assert_eq!(ran.code, Some(1));
    assert_contains(&ran.stderr, "skipping a MutatingWebhookConfiguration");
}

#[test]
fn copies_of_values_are_hidden_in_printed_objects_and_test_diffs() {
    let expression = "Object{metadata: Object.metadata{annotations: {'name': params.data.password, 'own': object.data.password}}}";
    let spec = json!({"spec": {
        "matchConstraints": {"resourceRules": [rule("", "*")]},
        "paramKind": {"apiVersion": "v1", "kind": "Secret"},
        "paramRef": {"name": "source", "parameterNotFoundAction": "Deny"},
        "mutations": [{"patchType": "ApplyConfiguration", "applyConfiguration": {"expression": expression}}],
    }});
    let (source, padding) = (secret("source", "MARKED-param"), "x".repeat(20_000));
    let original = json!({"stringData": {"old": "was-MARKED"}}).to_string();
    let annotations =
        json!({"kapp.k14s.io/original": original, "long": format!("{padding}hunter2")});
    let db = with(
        secret("postgres", "hunter2"),
        &json!({"metadata": {"annotations": annotations}, "stringData": {"user": "postgres"}}),
    );
    let map = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"namespace": "shop", "name": "a"}, "data": {"password": "plain"}});
    let case =
        json!({"name": "a", "object": map, "given": [source], "expect": {"verdict": "Allow"}});
    let folder = Lanyard::standalone()
        .with_file("policies/a.json", with(policy("copy", "true"), &spec))
        .with_file("source.json", &source)
        .with_file("a.test.yaml", json!({"policies": ["policies"], "cases": [case]}));

    let ran =
        check(&folder, &["--with", "source.json", "--print-mutated", "-"], &format!("{db}{map}"));
    let printed: Vec<Value> = serde_saphyr::from_multiple(&ran.ok()).unwrap();
    let expected = json!({
        "kapp.k14s.io/original": r#"{"stringData":{"old":"[redacted]"}}"#,
        "long": format!("{padding}[redacted]"), "name": "[redacted]", "own": "[redacted]",
    });
    assert_eq!(printed[0]["metadata"]["annotations"], expected);
    assert_eq!(printed[0]["metadata"]["name"], "postgres");
    assert_eq!(
        printed[1]["metadata"]["annotations"],
        json!({"name": "[redacted]", "own": "plain"})
    );
    assert_contains(
        &folder.run(&["test", "a.test.yaml"], "").stdout,
        r#"+ /metadata/annotations: {"name":"[redacted]","own":"plain"}"#,
    );
}

#[test]
fn packed_copies_are_neither_printed_nor_quoted() {
    let (packed, harmless) = crate::support::objects::packed_copies();
    let quoting = "'has ' + object.metadata.annotations['objectset.rio.cattle.io/applied']";
    let labelling = "Object{metadata: Object.metadata{labels: {'a': 'b'}}}";
    let spec = json!({"spec": {
        "validationActions": ["Warn"],
        "validations": [{"expression": "false", "messageExpression": quoting}],
        "mutations": [{"patchType": "ApplyConfiguration", "applyConfiguration": {"expression": labelling}}],
    }});
    let folder = Lanyard::standalone().with_file("policies/a.json", with(policy("a", ""), &spec));
    let annotations = json!({"metadata": {"annotations": with(packed.clone(), &harmless)}});
    let db = with(secret("db", "current-password"), &annotations);
    let ran = check(&folder, &["--print-mutated", "-"], &db.to_string());
    assert_contains(&ran.stderr, "has [redacted]\n");
    let printed: Value = serde_saphyr::from_str(&ran.ok()).unwrap();
    let hidden = packed.as_object().unwrap().keys().map(|key| (key, "[redacted]")).collect();
    assert_eq!(printed["metadata"]["annotations"], with(hidden, &harmless));
}

#[test]
fn nothing_to_check_or_nothing_to_check_with_is_no_success() {
    let empty = check(&project(), &["-"], "# the template failed\n");
    assert_eq!(
        (empty.code, empty.stderr.as_str()),
        (Some(2), "error: there is no object to check\n")
    );
    let unruled = check(&Lanyard::standalone(), &["-"], MANIFESTS);
    assert_eq!(unruled.code, Some(2));
    assert_contains(&unruled.stderr, "policies: has no bound policy");
}

#[test]
fn mutated_objects_are_printed_without_values_or_throwaway_digests() {
    let mutation = json!({"patchType": "ApplyConfiguration", "applyConfiguration": {"expression": "Object{immutable: true}"}});
    let sealing = with(
        policy("sealing", "object.immutable == true"),
        &json!({"spec": {"mutations": [mutation]}}),
    );
    let folder = Lanyard::standalone()
        .with_file("policies/all.json", format!("{sealing}{}", objects::tracker()));
    let manifests =
        format!("{}\n{}", secret("db", "MARKED"), database("orders", &["db", "absent"]));
    let ran = check(&folder, &["--print-mutated", "-"], &manifests);
    assert_eq!(
        ran.stderr,
        "<stdin>:2:1: warning: Database shop/orders: Tracker 'databases': Secret shop/absent does not exist\n\
         2 objects: 0 denied, 1 with warnings, 2 mutated\n"
    );
    let printed: Vec<Value> = serde_saphyr::from_multiple(&ran.ok()).unwrap();
    assert_eq!(
        (&printed[0]["immutable"], &printed[0]["data"]),
        (&json!(true), &json!({"password": "[redacted]"}))
    );
    assert_eq!(objects::labels(&printed[0]), objects::tracked_secret_labels("db"));
    let labels = json!({"metadata": {"labels": parent_labels(&["db", "absent"])}});
    assert_eq!(printed[1], with(database("orders", &["db", "absent"]), &labels));
}

#[test]
fn a_review_keeps_its_operation_and_user() {
    let rules = json!({"spec": {"matchConstraints": {"resourceRules": [with(rule("", "secrets"), &json!({"operations": ["DELETE"]}))]}}});
    let folder = Lanyard::standalone().with_file(
        "policies/a.json",
        with(policy("yours", "request.userInfo.username == 'admin'"), &rules),
    );
    let db = secret("db", "MARKED");
    let review = with(
        review_of(&db),
        &json!({"request": {"operation": "DELETE", "name": null, "object": null, "oldObject": db}}),
    );
    let ran = check(&folder, &["--as", "admin", "-"], &format!("{db}\n{review}"));
    assert_eq!(
        ran.stdout.lines().next(),
        Some(
            "<stdin>:2:1: denied: Secret shop/db: AdmissionPolicy 'yours' denied request: not yours"
        )
    );
}

#[test]
fn what_is_checked_cannot_be_its_own_params() {
    let params = json!({"spec": {"paramKind": {"apiVersion": "v1", "kind": "Secret"}, "paramRef": {"name": "waiver", "parameterNotFoundAction": "Deny"}}});
    let waiver = secret("waiver", "MARKED");
    let folder = Lanyard::standalone()
        .with_file("policies/a.json", with(policy("waived", "true"), &params))
        .with_file("waiver.json", &waiver);
    assert_contains(&check(&folder, &["waiver.json"], "").stdout, "no params found");
    check(&folder, &["--with", "waiver.json", "waiver.json"], "").ok();
}

#[test]
fn files_are_read_as_people_save_them_and_a_kind_in_the_wrong_case_is_refused() {
    let lanyard = Lanyard::standalone();
    let rules = "# comment only\r\n---\r\n".to_owned() + &policy("never", "false").to_string();
    lanyard.write("mount/..2026/RULES.YML", &format!("\u{feff}{rules}"));
    for (target, link) in [("..2026", "mount/..data"), ("..data/RULES.YML", "mount/RULES.YML")] {
        std::os::unix::fs::symlink(target, lanyard.path(link)).unwrap();
    }
    let manifest =
        |kind: &str| format!("apiVersion: v1\r\nkind: {kind}\r\nmetadata: {{name: a}}\r\n");
    let utf16 =
        "\u{feff}".encode_utf16().chain(manifest("Secret").encode_utf16().collect::<Vec<_>>());
    std::fs::write(lanyard.path("a.Yaml"), utf16.flat_map(u16::to_le_bytes).collect::<Vec<_>>())
        .unwrap();
    let denied = lanyard.run(&["check", "-p", "mount", "a.Yaml"], "");
    assert_eq!(
        (denied.code, denied.stdout.matches("not never").count()),
        (Some(1), 1),
        "{}",
        denied.stderr
    );
    let misspelt = lanyard.run(&["check", "-p", "mount", "-"], &manifest("secret"));
    assert_eq!(misspelt.code, Some(2));
    assert_contains(&misspelt.stderr, "<stdin>:2:1: kind: must be written `Secret`");
}

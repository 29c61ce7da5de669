//! `lanyard test`, `lanyard eval`, and the help around them.

use serde_json::json;

use crate::support::{
    Lanyard, assert_contains,
    objects::{policy, secret, with},
};

const SUITE: &str = "\
policies: [owner.json]
now: 2030-01-01T00:00:00Z
cases:
  - name: denied
    object: {apiVersion: v1, kind: Secret, metadata: {name: bad}}
    expect: {verdict: Deny, code: 403, messages: [not owner]}
  - name: labelled
    object: db.json
    user: {username: deployer}
    expect:
      verdict: Allow
      patch: [{op: add, path: /metadata/labels, value: {by: deployer-2030}}]
";

fn project(suite: &str) -> Lanyard {
    let expression = "Object{metadata: Object.metadata{labels: {'by': request.userInfo.username + '-' + string(now().getFullYear())}}}";
    let mutation = json!({"patchType": "ApplyConfiguration", "applyConfiguration": {"expression": expression}});
    Lanyard::standalone()
        .with_file(
            "a/owner.json",
            with(
                policy("owner", "object.metadata.name != 'bad'"),
                &json!({"spec": {"mutations": [mutation]}}),
            ),
        )
        .with_file("a/db.json", secret("db", "MARKED-value"))
        .with_file("a/owner.test.yaml", suite)
}

#[test]
fn passing_cases_are_listed() {
    let output = project(SUITE).run(&["test", "."], "").ok();
    assert_eq!(
        output,
        "ok   ./a/owner.test.yaml:4:5: denied\nok   ./a/owner.test.yaml:7:5: labelled\n2 passed, 0 failed\n"
    );
}

#[test]
fn a_failing_case_shows_the_difference_but_no_value() {
    let suite = SUITE
        .replace("Deny, code: 403, messages: [not owner]", "Warn, code: 422, messages: [other]")
        .replace(
            "deployer-2030}}",
            "admin}}, {op: replace, path: /data/password, value: TUFSS0VE}",
        );
    let ran = project(&suite).run(&["test", "a"], "");
    let expected = r#"FAIL a/owner.test.yaml:4:5: denied
     - verdict: Warn
     + verdict: Deny
     - code: 422
     + code: 403
     - message with: other
     + message: AdmissionPolicy 'owner' denied request: not owner
FAIL a/owner.test.yaml:7:5: labelled
     - /data/password: "[redacted]"
     + /data/password: "[redacted]"
     - /metadata/labels/by: "admin"
     + /metadata/labels/by: "deployer-2030"
(- is expected, + is what happened)
0 passed, 2 failed
"#;
    assert_eq!((ran.code, ran.stdout.as_str()), (Some(1), expected));

    let unexpected = project(SUITE.split("      patch").next().unwrap()).run(&["test", "a"], "");
    assert_contains(&unexpected.stdout, "- /metadata/labels is absent\n");
}

#[test]
fn a_broken_or_missing_suite_is_an_error() {
    for (suite, error) in [
        (
            SUITE.replace("messages", "message"),
            "a/owner.test.yaml:6:40: cases[0].expect.message: unknown field",
        ),
        (
            SUITE.replace("owner.json", "gone.json"),
            "a/owner.test.yaml:1:1: policies: a/gone.json: No such file",
        ),
        (
            SUITE.replace("op: add", "op: replace"),
            "a/owner.test.yaml:12:7: cases[1].expect.patch: ",
        ),
        ("policies: [owner.json]\ncases: []".to_owned(), "a/owner.test.yaml: has no cases"),
    ] {
        let ran = project(&suite).run(&["test", "a"], "");
        assert_eq!(ran.code, Some(2));
        assert_contains(&ran.stderr, error);
    }
    assert_contains(&project(SUITE).run(&["test", "policies"], "").stderr, "there is no test");
}

const REFERENCES: &str = "\
policies: [trackers.yaml]
cases:
  - name: a key pair
    given: [{apiVersion: v1, kind: Secret, metadata: {name: tls}, stringData: {tls.crt: MARKED, tls.key: MARKED}}]
    object:
      apiVersion: example.com/v1
      kind: Broker
      metadata: {namespace: default, name: a}
      spec: {tls: {secretName: tls, certificate: tls.crt, key: tls.key}}
    expect:
      verdict: Allow
      references:
        pair: [{name: tls, keys: [tls.key, tls.crt]}]
        first/whole: [{name: tls, namespace: default}]
";

#[test]
fn a_case_expects_what_each_reference_chooses_and_nothing_else() {
    let tracker = |name: &str, references| {
        let spec = json!({"parent": {"apiVersion": "example.com/v1", "kind": "Broker"}, "references": references});
        json!({"apiVersion": "lanyard.dev/v1alpha1", "kind": "Tracker", "metadata": {"name": name}, "spec": spec})
    };
    let pair = json!({"name": "pair", "paths": ["$.spec.tls"], "keyField": ["certificate", "key"]});
    let whole = |path: &str| json!({"name": "whole", "paths": [path]});
    let first = tracker("first", json!([pair, whole("$.spec.tls.secretName")]));
    let second = tracker("second", json!([whole("$.spec.other")]));
    let project = Lanyard::standalone().with_file("trackers.yaml", format!("{first}{second}"));
    let run = |from: &str, to: &str| {
        project.write("a.test.yaml", &REFERENCES.replace(from, to));
        let ran = project.run(&["test", "."], "");
        (ran.code, ran.stdout + &ran.stderr)
    };
    let keys = "- first/pair: {name: tls, keys: [tls.key]}\n";
    for (from, to, code, part) in [
        ("", "", 0, "1 passed"),
        ("tls.key, tls.crt]", "tls.key]", 1, keys),
        ("tls.key, tls.crt]", "tls.key]", 1, "+ first/pair: {name: tls, keys: [tls.crt, tls.key]}"),
        ("first/whole:", "# ", 1, "+ first/whole: {name: tls}"),
        ("default}]", "other}]", 1, "- first/whole: {name: tls, namespace: other}"),
        ("    given", "    # ", 1, "- first/whole: {name: tls}"),
        ("first/whole", "whole", 2, "references.whole: is in several Trackers: write first/whole"),
        ("pair: [", "piar: [", 2, "a.test.yaml:13:9: cases[0].expect.references.piar: is none of"),
        (
            "kind: Broker",
            "kind: Other",
            2,
            "references: needs an `object` of a kind that a Tracker",
        ),
    ] {
        let (actual, output) = run(from, to);
        assert_eq!(actual, Some(code), "{output}");
        assert_contains(&output, part);
        assert!(!output.contains("MARKED"), "{output}");
    }
}

#[test]
fn eval_prints_json_and_hides_secret_values() {
    let db =
        with(secret("db", "MARKED-value"), &json!({"stringData": {"pin": "4711"}})).to_string();
    for (expression, code, output) in [
        ("-1 + 3", 0, "2\n"),
        (
            "object.metadata.name + '@' + namespaceObject.metadata.name + request.operation",
            0,
            "\"db@shopCREATE\"\n",
        ),
        ("size(base64.decode(object.data.password))", 0, "12\n"),
        ("string(base64.decode(object.data.password)).lowerAscii()", 0, "\"[redacted]\"\n"),
        ("[base64.decode(object.data.password)]", 0, "[\n  \"[redacted]\"\n]\n"),
        ("int(string(base64.decode(object.data.pin)))", 0, "\"[redacted]\"\n"),
        ("object.data[object.data.password]", 1, "error: no such key\n"),
        ("object.nothing", 1, "error: no such key: nothing\n"),
    ] {
        let ran = Lanyard::command(&["eval", expression, "--object", "-"], &db);
        assert_eq!(
            (ran.code, ran.stdout + &ran.stderr),
            (Some(code), output.to_owned()),
            "{expression}"
        );
    }
    let mistyped = Lanyard::command(&["eval", "1 + sise('a')"], "");
    assert_eq!(mistyped.code, Some(2));
    assert_contains(&mistyped.stderr, "sise");
}

#[test]
fn every_command_has_an_example_and_completes() {
    for shell in ["bash", "zsh", "fish"] {
        assert_contains(&Lanyard::command(&["completions", shell], "").ok(), "print-mutated");
    }
    for command in [
        "serve",
        "check",
        "audit",
        "explain",
        "secrets",
        "test",
        "draft",
        "eval",
        "crds",
        "completions",
    ] {
        let help = Lanyard::command(&[command, "--help"], "").ok();
        assert_contains(help.split_once("Example").unwrap().1, &format!("lanyard {command}"));
    }
}

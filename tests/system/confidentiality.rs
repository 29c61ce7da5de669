//! A marked value goes down every path, and comes out of none.

use std::{fs, sync::Arc};

use base64::{Engine, engine::general_purpose::STANDARD};
use serde_json::{Value, json};

use crate::support::{
    Answer, Cluster, Hook, Lanyard, Shop, assert_contains, free_port,
    objects::{self, policy, secret, widget, widget_tracker, with},
    wait_until,
};

const MARK: &str = "zq7-marked-value-xk2";

#[track_caller]
fn assert_unmarked(what: &str, text: &str) {
    // In base64 it reads differently at each of three offsets.
    let encoded = (0..3).map(|offset| STANDARD.encode(&MARK[offset..offset + 12]));
    for form in encoded.chain([MARK[..12].to_owned(), MARK[..12].to_uppercase()]) {
        let found = text.lines().find(|line| line.contains(&form));
        assert_eq!(found, None, "in {what}");
    }
}

/// Each quotes the value in another way.
fn careless_policies() -> Vec<Value> {
    let value = "string(base64.decode(object.data.password))";
    let quoting = json!({"expression": "false", "messageExpression": format!("'got ' + {value} + ' as ' + object.data.password")});
    let failing = [
        format!("int({value}) > 0"),
        format!("object.data[{value}] == ''"),
        format!("timestamp({value}) < now()"),
        format!("''.matches('(' + {value})"),
    ];
    let validations =
        failing.map(|expression| json!({"expression": expression})).into_iter().chain([quoting]);
    let annotations = json!([{"key": "seen", "valueExpression": value}]);
    let each = |(number, validation)| {
        let spec = json!({"validations": [validation], "auditAnnotations": annotations, "validationActions": ["Warn", "Audit"]});
        with(policy(&format!("careless-{number}"), ""), &json!({"spec": spec}))
    };
    let denying = json!({"spec": {"validations": [{"expression": "object.metadata.name != 'denied'", "messageExpression": value}]}});
    validations.enumerate().map(each).chain([with(policy("denying", ""), &denying)]).collect()
}

fn replies_to_broken_reviews(shop: &Shop) -> String {
    let path = shop.cluster.registered_path("validate", "tracking");
    let broken = [
        format!("{{\"request\": {{\"operation\": \"{MARK}\"}}}}"),
        format!("{{\"request\": {MARK}"),
    ];
    let replies = broken.map(|body| {
        let (code, reply) = shop.lanyard.post(&path, body.as_bytes(), &[]);
        assert_eq!(code, 400);
        reply
    });
    replies.concat()
}

#[test]
fn a_marked_value_is_in_no_reply_log_status_event_metric_or_command() {
    let hook = Hook::start(|_, request| {
        match request["object"]["metadata"]["name"].as_str().unwrap() {
            "quoted" => Answer::Raw(
                500,
                "",
                format!("cannot use {MARK} or {}", request["related"]["Secret.v1"]["db"]["data"]),
            ),
            "applied" => Answer::Json(
                json!({"attachments": [with(secret("copy", MARK), &json!({"metadata": {"labels": {"a": format!("{MARK}!")}}}))]}),
            ),
            _ => Answer::Json(json!({})),
        }
    });
    let references = json!([
        {"name": "sent", "paths": ["$.spec.secrets[*]"], "sendData": true},
        {"name": "blind", "paths": ["$.spec.blind"], "requiredKeys": ["absent"]},
    ]);
    let action = json!({"sync": {"url": hook.url("sync")}, "attachments": [{"apiVersion": "v1", "kind": "Secret"}]});
    let spec =
        json!({"references": references, "statusCondition": "Ready", "onChange": {"hook": action}});
    let shop = Shop::with_widgets(Cluster::start(), &spec);
    let (cluster, lanyard) = (&shop.cluster, &shop.lanyard);
    for policy in careless_policies() {
        cluster.create_strictly(&policy).ok();
    }
    wait_until("the policies", || !cluster.dry_run(&secret("denied", MARK)).is_ok());
    let mut said = cluster.dry_run(&secret("denied", MARK)).message().to_owned();
    let copies = json!({"kapp.k14s.io/original": secret("db", MARK).to_string(), "token": MARK});
    let db = with(secret("db", MARK), &json!({"metadata": {"annotations": copies}}));
    let applied = cluster.kubectl(&["apply", "-f", "-"], &db.to_string());
    assert_eq!(
        (applied.code, applied.stderr.matches("careless").count()),
        (Some(0), 5),
        "{}",
        applied.stderr
    );
    said += &applied.stderr;

    let blind = with(widget("blind", &[]), &json!({"spec": {"blind": "db"}}));
    for parent in [&blind, &widget("quoted", &["db"]), &widget("applied", &["db"])] {
        said += &cluster.create(parent).warnings.concat();
    }
    for cause in ["cannot use [redacted]", "cannot apply Secret shop/copy", "has no key"] {
        cluster.problem_with("widgets", cause);
    }
    wait_until("the call", || !hook.calls("sync", "blind").is_empty());
    assert_unmarked("a call without sendData", &json!(hook.calls("sync", "blind")).to_string());
    said += &replies_to_broken_reviews(&shop);
    assert_unmarked("replies", &said);
    wait_until("an Event", || {
        cluster.events_of(&widget("quoted", &[])).concat().contains("[redacted]")
    });
    let stored = cluster.kubectl(
        &["get", "trackers,admissionpolicies,widgets,events,configmaps", "-A", "-o", "json"],
        "",
    );
    assert_unmarked("stored objects", &stored.ok());

    let (kubeconfig, policies) = (
        cluster.path("kubeconfig"),
        json!({"apiVersion": "v1", "kind": "List", "items": careless_policies()}),
    );
    lanyard.write("careless.json", &policies.to_string());
    lanyard.write("good.json", &db.to_string());
    lanyard
        .write("bad/syntax.yaml", &format!("kind: Secret\nstringData: {{a: {MARK}\n  b: \"{MARK}"));
    lanyard.write(
        "bad/base64.yaml",
        &format!("{{apiVersion: v1, kind: Secret, metadata: {{name: a}}, data: {{a: {MARK}}}}}"),
    );
    for format in ["text", "json", "junit", "sarif"] {
        for command in [
            &["check", "-p", "careless.json", "good.json", "bad"][..],
            &["audit", "--kubeconfig", &kubeconfig, "-p", "careless.json"],
        ] {
            let ran = lanyard.run(&[command, &["-o", format]].concat(), "");
            assert_contains(&ran.stdout, "redacted");
            assert_unmarked(command[0], &(ran.stdout + &ran.stderr));
        }
    }
    for object in ["secret/db", "widget/quoted"] {
        assert_unmarked(
            "explain",
            &lanyard
                .run(
                    &["explain", "--kubeconfig", &kubeconfig, "-n", "shop", "-o", "json", object],
                    "",
                )
                .ok(),
        );
    }
    let annotations: Value =
        cluster.audit_events("careless").iter().map(|event| event["annotations"].clone()).collect();
    assert_contains(&annotations.to_string(), "[redacted]");
    assert_unmarked("audit annotations", &annotations.to_string());
    assert_unmarked("the log and the metrics", &(lanyard.log() + &lanyard.admin("/metrics").1));
}

/// `lanyard serve` silences the libraries, but a program that embeds Lanyard may not.
#[test]
fn nor_is_it_in_what_the_libraries_log_at_trace_level() {
    let shop = Shop::on(Cluster::start());
    let (cluster, hook) = (&shop.cluster, Hook::start(|_, _| Answer::Json(json!({}))));
    let references = json!([{"name": "sent", "paths": ["$.spec.secrets[*]"], "sendData": true}]);
    let spec = json!({"parent": {"kind": "Database"}, "references": references, "onChange": {"hook": {"sync": {"url": hook.url("sync")}}}});
    let folder = Lanyard::standalone().with_file("policies/a.json", widget_tracker(&spec));
    let log = Arc::new(fs::File::create(folder.path("log")).unwrap());
    // With only one subscriber, tracing lets whichever thread comes first decide if an event is ever logged.
    let _second = tracing::Dispatch::new(tracing::subscriber::NoSubscriber::new());
    let everything = tracing::Dispatch::new(
        tracing_subscriber::fmt().with_max_level(tracing::Level::TRACE).with_writer(log).finish(),
    );
    let runtime = tokio::runtime::Builder::new_multi_thread()
        .on_thread_start(move || std::mem::forget(tracing::dispatcher::set_default(&everything)))
        .enable_all()
        .build()
        .unwrap();
    let address = format!("127.0.0.1:{}", free_port());
    let builder = lanyard::Builder::new()
        .policies(folder.path("policies"))
        .cert_dir(folder.path("certs"))
        .kubeconfig(cluster.service_account());
    let builder = builder
        .register_url(&format!("https://{address}"))
        .listen(address.parse().unwrap(), "127.0.0.1:0".parse().unwrap());
    runtime.spawn(builder.run_until(std::future::pending()));
    let parent = objects::database("orders", &["db"]);
    wait_until("the webhook", || !cluster.dry_run(&parent).warnings.is_empty());
    cluster.create(&parent).ok();
    cluster.kubectl(&["apply", "-f", "-"], &secret("db", MARK).to_string()).ok();
    wait_until("the value to be sent", || {
        json!(hook.calls("sync", "orders")).to_string().contains(&STANDARD.encode(MARK))
    });
    for target in ["h2::", "hyper_util::", "kube_client::", "lanyard::"] {
        assert_contains(&folder.log(), target);
    }
    assert_unmarked("the log", &folder.log());
}

#[test]
fn a_tenant_learns_nothing_of_another_namespaces_secret_and_has_no_hold_on_it() {
    let references = json!([{"name": "login", "paths": ["$.spec.secrets[*]"], "whenDeleted": "Deny", "whenMissing": "Deny", "requiredKeys": ["id"]}]);
    let spec = json!({"references": references, "statusCondition": "Ready", "onChange": {"setAnnotation": {"key": "wake"}}});
    let shop = Shop::with_widgets(Cluster::start(), &spec);
    let theirs = objects::in_namespace("default", secret("theirs", MARK));
    let spy = with(
        widget("spy", &[]),
        &json!({"spec": {"secrets": [{"namespace": "default", "name": "theirs"}]}}),
    );
    shop.cluster.create(&spy).ok();
    wait_until("the refusal", || {
        objects::readiness(&shop.cluster.get(&spy)) == "False Forbidden"
            && !shop.cluster.events_of(&spy).is_empty()
    });
    let in_sight = || {
        shop.settle();
        let again =
            shop.cluster.dry_run(&with(spy.clone(), &json!({"metadata": {"name": "again"}})));
        (
            shop.cluster.get(&spy),
            shop.cluster.events_of(&spy),
            again.warnings,
            again.body["metadata"]["annotations"].clone(),
        )
    };
    let while_absent = in_sight();
    shop.cluster.create(&theirs).ok();
    assert_eq!(in_sight(), while_absent);
    shop.rotate(&theirs, "two");
    assert_eq!(in_sight(), while_absent);
    let deleted = shop.cluster.delete(&theirs);
    assert!(deleted.is_ok() && deleted.warnings.is_empty(), "{deleted:?}");
    assert!(
        shop.cluster
            .requests_by("lanyard")
            .iter()
            .all(|event| event["objectRef"]["name"] != "theirs")
    );
}

#[test]
fn hiding_a_param_does_not_confirm_a_guess_and_a_users_text_forges_no_line() {
    let hostile = "a\nERROR forged \u{1b}[2J\u{202e}[link](https://example.com)";
    let spec = json!({
        "paramKind": {"apiVersion": "v1", "kind": "Secret"},
        "paramRef": {"name": "db", "namespace": "shop", "parameterNotFoundAction": "Deny"},
        "matchConstraints": {"resourceRules": [objects::rule("", "configmaps")]},
        "validations": [{"expression": "false", "messageExpression": "string(object.data.guess)"}, {"expression": "object.data[object.metadata.name] == ''"}],
        "validationActions": ["Warn"],
    });
    let lanyard = Lanyard::standalone()
        .with_file("policies/a.json", with(policy("echo", ""), &json!({"spec": spec})))
        .with_file(&format!("policies/{}.json", hostile.replace('/', "")), secret("skipped", ""))
        .with_file("db.json", secret("db", MARK))
        .with_arguments(&["--with", "db.json"])
        .started();
    let guessing = |name: &str, guess: &str| objects::config_map(name, &json!({"guess": guess}));
    let warnings = |object: &Value| {
        lanyard.review("/validate", &objects::review_of(object))["warnings"].to_string()
    };
    assert_contains(&warnings(&guessing("a", MARK)), MARK);

    let object = guessing(hostile, &hostile.replace('\n', " "));
    lanyard.write("input.json", &object.to_string());
    let check =
        |format| lanyard.run(&["check", "--with", "db.json", "-o", format, "input.json"], "");
    let (text, sarif) = (check("text"), check("sarif").stdout);
    for (what, shown) in [
        ("warnings", warnings(&object)),
        ("log", lanyard.log()),
        ("terminal", text.stdout.clone() + &text.stderr),
    ] {
        assert_contains(&shown, "forged");
        assert!(
            !["\nERROR forged", "\u{1b}", "\\u001b"].iter().any(|raw| shown.contains(raw)),
            "{what}: {shown}"
        );
    }
    assert!(!text.stdout.contains('\u{202e}'));
    assert_contains(&sarif, r"\\[link\\](https");
}

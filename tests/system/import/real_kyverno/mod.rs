//! The translation beside Kyverno's own admission controller, from `LANYARD_PEERS`.

mod variants;
mod webhook;

use std::{
    collections::{BTreeMap, BTreeSet},
    fs,
};

use fastrand::Rng;
use serde_json::{Value, json};

use self::{
    variants::{is_cluster_scoped, vary},
    webhook::{JUDGED, Kyverno},
};
use super::{
    items, kyverno,
    libraries::{documents, files_named, read},
    results, review, stream, text,
};
use crate::support::{
    Cluster, Lanyard, collection_path,
    kyverno::enforced,
    needed_corpus,
    node::isolated_beside,
    objects::{config_map, foreign_crd, namespace, rule, with},
    wait_for, wait_until,
};

/// Tried for each policy. The API server refuses some.
const VARIANTS: usize = 30;

/// The differences that stay: a policy's name, and a part of the request.
const KNOWN: [(&str, &str); 1] = [("require-tekton-bundle", r#""spec":[{"#)];

#[derive(Debug, PartialEq)]
enum Outcome {
    /// By so many rules.
    Denied(usize),
    /// With the object as the mutations leave it.
    Admitted(Value),
}

struct Suite {
    /// The policy's name in the library, where several may share it.
    title: String,
    policy: Value,
    resources: Vec<Value>,
}

#[test]
#[ignore = "needs the corpus, and Kyverno in LANYARD_PEERS"]
fn both_give_generated_requests_the_same_verdicts_and_mutations() {
    isolated_beside("kyverno", || {
        let seed = std::env::var("LANYARD_SEED").map_or(24, |it| it.parse().unwrap());
        let mut random = Rng::with_seed(seed);
        let suites = suites();
        let cluster = Cluster::start();
        furnish(&cluster, &suites);
        let policies: Vec<_> = suites.iter().map(|suite| suite.policy.clone()).collect();
        let kyverno = Kyverno::start(&cluster, &policies);
        let mut counts = BTreeMap::<_, usize>::new();
        for suite in &suites {
            let reviews = requests(&cluster, suite, &mut random);
            let Some(first) = reviews.first() else { continue };
            wait_for("Kyverno", || kyverno.ask("validate", &suite.policy, first));
            for (review, result) in
                reviews.iter().zip(results(&suite.policy.to_string(), &reviews, &[]))
            {
                let ours = outcome(&result, review);
                let (theirs, message) = kyverno.judge(&suite.policy, review);
                let is_known = |(title, part): &(&str, &str)| {
                    *title == suite.title && review.to_string().contains(part)
                };
                let class = match &theirs {
                    _ if !agree(&cluster, &ours, &theirs) => {
                        let case = json!({
                            "policy": suite.title, "request": review["request"], "lanyard": result,
                            "kyverno": message, "admitted": if let Outcome::Admitted(it) = &theirs { it } else { &Value::Null },
                        });
                        println!("{case}");
                        if KNOWN.iter().any(is_known) { "known to differ" } else { "different" }
                    }
                    Outcome::Denied(_) => "denied",
                    Outcome::Admitted(object) if *object == review["request"]["object"] => {
                        "admitted"
                    }
                    Outcome::Admitted(_) => "mutated",
                };
                *counts.entry(class).or_default() += 1;
            }
        }
        println!("Seed {seed}, {} policies: {counts:?}", suites.len());
        assert_eq!(counts.get("different"), None);
        assert!(["denied", "admitted", "mutated"].iter().all(|class| counts[class] > 100));
    });
}

/// Those whose policy loads, and acts at admission.
fn suites() -> Vec<Suite> {
    let mut paths = files_named("kyverno-test.yaml", &needed_corpus("kyverno-classic"));
    paths.sort();
    let mut suites = Vec::new();
    for path in paths {
        let test = documents(&fs::read_to_string(&path).unwrap()).remove(0);
        let all = |field: &str| {
            let files = items(&test[field]).iter();
            files.flat_map(|file| documents(&read(&path, file))).filter(Value::is_object)
        };
        let mut policy = enforced(all("policies").next().unwrap());
        let title = text(&policy["metadata"]["name"]).to_owned();
        policy["metadata"]["name"] = format!("p{}", suites.len()).into();
        let generates =
            items(&policy["spec"]["rules"]).iter().any(|it| it.get("generate").is_some());
        if !generates && Lanyard::command(&["convert", "-"], &policy.to_string()).code == Some(0) {
            let placed = |object: Value| {
                let own = object["metadata"]["namespace"].as_str().unwrap_or("default");
                let namespace = (!is_cluster_scoped(&object)).then(|| own.to_owned());
                with(object, &json!({"metadata": {"namespace": namespace}}))
            };
            suites.push(Suite { title, policy, resources: all("resources").map(placed).collect() });
        }
    }
    suites
}

/// Creates the resources' namespaces, and CRDs that take any content.
fn furnish(cluster: &Cluster, suites: &[Suite]) {
    let mut seen = BTreeSet::new();
    for object in suites.iter().flat_map(|suite| &suite.resources) {
        if !seen.insert(collection_path(object)) {
            continue;
        }
        if let Some(name) = object["metadata"]["namespace"].as_str() {
            cluster.create(&namespace(name));
        }
        let api_version = text(&object["apiVersion"]);
        let group = api_version.split_once('/').map_or("", |(group, _)| group);
        if group.contains('.') && !group.ends_with("k8s.io") {
            let scope = if is_cluster_scoped(object) { "Cluster" } else { "Namespaced" };
            let plural = plural(object);
            let names = json!({"metadata": {"name": format!("{plural}.{group}")}, "spec": {"names": {"plural": plural}}});
            let crd = with(foreign_crd(api_version, text(&object["kind"]), scope), &names);
            if cluster.get(&crd)["kind"] == "Status" {
                cluster.install_crd(&crd);
            }
        }
    }
}

fn plural(object: &Value) -> String {
    collection_path(object).rsplit('/').next().unwrap().to_owned()
}

/// Creates, and some updates and deletions, of the variants that the API server takes.
fn requests(cluster: &Cluster, suite: &Suite, random: &mut Rng) -> Vec<Value> {
    let objects: Vec<_> = (0..VARIANTS)
        .filter_map(|_| as_stored(cluster, &vary(random, &suite.resources, &suite.policy)))
        .collect();
    let request = |object: &Value| {
        let akin: Vec<_> = objects.iter().filter(|it| it["kind"] == object["kind"]).collect();
        let identity = json!({"name": object["metadata"]["name"], "namespace": object["metadata"]["namespace"]});
        let old = with(random.choice(akin).unwrap().clone(), &json!({"metadata": identity}));
        let review = match random.u8(..10) {
            0 => review("DELETE", &Value::Null, object),
            1 | 2 => review("UPDATE", object, &old),
            _ => review("CREATE", object, &Value::Null),
        };
        let request = &review["request"];
        let resource = with(request["resource"].clone(), &json!({"resource": plural(object)}));
        let is_namespace = object["kind"] == "Namespace";
        let rest = json!({
            "resource": resource, "requestResource": resource, "requestKind": request["kind"],
            "namespace": request[if is_namespace { "name" } else { "namespace" }],
            "userInfo": {"username": "ann", "groups": ["developers"]}, "dryRun": true,
        });
        with(review, &json!({"request": rest}))
    };
    objects.iter().map(request).collect()
}

/// With the API server's defaults, and without what differs from one call to the next.
fn as_stored(cluster: &Cluster, object: &Value) -> Option<Value> {
    let reply = cluster.dry_run(object);
    let unsteady =
        json!({"metadata": {"uid": null, "creationTimestamp": null, "managedFields": null}});
    reply.is_ok().then(|| with(reply.body, &unsteady))
}

fn outcome(result: &Value, review: &Value) -> Outcome {
    let denials = items(&result["findings"]).iter().filter(|it| it["effect"] == "denied");
    match denials.map(|it| text(&it["source"])).collect::<BTreeSet<_>>().len() {
        0 if result["object"].is_null() => Outcome::Admitted(review["request"]["object"].clone()),
        0 => Outcome::Admitted(result["object"].clone()),
        rules => Outcome::Denied(rules),
    }
}

/// `check` gives a mutated object its defaults again, which for Kyverno the API server does.
fn agree(cluster: &Cluster, ours: &Outcome, theirs: &Outcome) -> bool {
    match (ours, theirs) {
        (Outcome::Admitted(ours), Outcome::Admitted(theirs)) if ours != theirs => {
            as_stored(cluster, ours).is_some_and(|it| Some(it) == as_stored(cluster, theirs))
        }
        _ => ours == theirs,
    }
}

#[test]
#[ignore = "needs the corpus, and Kyverno in LANYARD_PEERS"]
fn its_cel_kinds_see_the_same_in_place_of_an_absent_object() {
    isolated_beside("kyverno", || {
        let describe = |name: &str| {
            format!(
                "'{name} is ' + (dyn({name}) == null ? 'null' : dyn({name}) == {{}} ? 'empty' : 'given')"
            )
        };
        let both = format!("{} + ', ' + {} + '.'", describe("object"), describe("oldObject"));
        let on = |operation: &str, resource: &str| {
            let rule = with(
                rule("", resource),
                &json!({"apiVersions": ["v1"], "operations": [operation]}),
            );
            json!({"resourceRules": [rule]})
        };
        let validating = |operation: &str| {
            let validations = json!([{"expression": "false", "messageExpression": both}]);
            let spec = json!({"matchConstraints": on(operation, "configmaps"), "variables": null, "validations": validations, "validationActions": ["Deny"]});
            with(
                kyverno::validating(&spec),
                &json!({"metadata": {"name": operation.to_lowercase()}}),
            )
        };
        let note = format!(
            "[JSONPatch{{op: 'add', path: '/metadata/annotations', value: {{'seen': {both}}}}}]"
        );
        let mutating = kyverno::mutating(
            &json!({"matchConstraints": on("CREATE", "serviceaccounts")}),
            &[&note],
        );
        let policies = [validating("CREATE"), validating("DELETE"), mutating];
        let judged = json!({"metadata": {"labels": {JUDGED: "true"}}});
        let [stored, new] =
            ["stored", "new"].map(|name| with(config_map(name, &json!({})), &judged));
        let account = with(new.clone(), &json!({"kind": "ServiceAccount", "data": null}));
        let requests = [new.clone(), review("DELETE", &Value::Null, &stored), account.clone()];
        let ours = results(&stream(&policies), &requests, &[]);

        let cluster = Cluster::start();
        cluster.create(&namespace("shop")).ok();
        cluster.create(&stored).ok();
        let _kyverno = Kyverno::start(&cluster, &policies);
        let deletion = format!("{}/stored?dryRun=All", collection_path(&stored));
        let theirs = || {
            [
                cluster.dry_run(&new).message().to_owned(),
                cluster.send("DELETE", &deletion, &[], &Value::Null).message().to_owned(),
                text(&cluster.dry_run(&account).body["metadata"]["annotations"]["seen"]).to_owned(),
            ]
        };
        wait_until("Kyverno's policies", || theirs().iter().all(|it| it.contains("oldObject is")));
        for (result, theirs) in ours.iter().zip(theirs()) {
            let seen = &theirs[theirs.find("object is").unwrap()..];
            println!("{seen}");
            crate::support::assert_contains(&result.to_string(), seen);
        }
    });
}

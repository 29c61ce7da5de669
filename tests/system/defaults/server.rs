//! What policies see in `check`, against what they see in a dry run on a real API server.

use std::{collections::BTreeSet, fs, path::Path};

use serde_json::{Value, json};

use super::{
    generate::{self, KINDS},
    results, stream,
};
use crate::support::{Cluster, Lanyard, corpus, objects::with, wait_until};

/// `check` does not stand in for admission plugins.
const PLUGINS: &str = "--apiserver=--disable-admission-plugins=DefaultTolerationSeconds,Priority,\
    RuntimeClass,StorageObjectInUseProtection,TaintNodesByCondition";

#[test]
fn check_sees_the_objects_and_gives_the_verdicts_of_a_dry_run() {
    let cluster = Cluster::launch(&["--no-controllers", PLUGINS]);
    let kubescape = corpus("kubescape");
    let library = kubescape.as_deref().map(|folder| install_library(&cluster, folder));
    install_echo(&cluster);

    let rounds = std::env::var("LANYARD_SEEDS").map_or(10, |seeds| seeds.parse().unwrap());
    // Reviews are not admitted, and no policy sees an object of the policies' own group.
    let is_seen = |kind: &&Value| {
        !["auth", "admissionregistration"]
            .iter()
            .any(|it| text(&kind["apiVersion"]).starts_with(it))
            && !["Binding", "ComponentStatus"].contains(&text(&kind["kind"]))
    };
    let generated = KINDS.iter().filter(is_seen);
    let generated =
        generated.flat_map(|kind| (0..rounds).map(|round| generate::object(kind, round)));
    let echoed = named(generated).into_iter().map(|object| {
        let seen = echo(&cluster, &object).unwrap_or_else(|error| panic!("{error}: {object}"));
        (object, seen)
    });
    let mut differences = compare(&mutating(), &echoed.collect::<Vec<_>>());

    let mut objects = documents(include_str!("samples.yaml"))[0].as_array().unwrap().clone();
    let samples = objects.len();
    objects.extend(kubescape.iter().flat_map(|folder| corpus_objects(folder.parent().unwrap())));
    let (mut created, mut warnings) = (Vec::new(), Vec::new());
    for (index, object) in named(objects).into_iter().enumerate() {
        let reply = cluster.send("POST", &path(&object, "test"), &[], &object);
        assert!(reply.is_ok() || index >= samples, "{reply:?}");
        if reply.is_ok() {
            let seen = as_validated(&object, &reply.body);
            created.push((object, seen));
            warnings.push(reply.warnings);
        }
    }
    differences.extend(compare(&validating(), &created));
    // `check` has the defaults of one version, and on any other only the verdicts must agree.
    if cluster.minor_version() != 34 {
        differences.clear();
    }
    if let Some(library) = library {
        assert!(created.len() > 500, "{}", created.len());
        differences.extend(compare_verdicts(&library, &created, &warnings));
    }
    assert!(differences.is_empty(), "{}", differences.join("\n"));
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

/// None if it is not YAML.
fn documents(yaml: &str) -> Vec<Value> {
    let options = serde_saphyr::options! {
        legacy_octal_numbers: true,
        duplicate_keys: serde_saphyr::DuplicateKeyPolicy::LastWins,
    };
    serde_saphyr::from_multiple_with_options(yaml, options).unwrap_or_default()
}

fn read(file: &Path) -> Vec<Value> {
    documents(&fs::read_to_string(file).unwrap())
}

fn kind_of(object: &Value) -> Option<&'static Value> {
    KINDS.iter().find(|kind| ["apiVersion", "kind"].iter().all(|key| kind[key] == object[key]))
}

/// Those of built-in kinds, in the files under `path`.
fn corpus_objects(path: &Path) -> Vec<Value> {
    let mut objects = if path.is_dir() {
        let paths: BTreeSet<_> = fs::read_dir(path).unwrap().map(|it| it.unwrap().path()).collect();
        paths.iter().flat_map(|path| corpus_objects(path)).collect()
    } else if path.ends_with("reviews.jsonl") {
        let object =
            |line| serde_json::from_str::<Value>(line).unwrap()["request"]["object"].take();
        fs::read_to_string(path).unwrap().lines().map(object).collect()
    } else if path.extension().is_some_and(|it| it == "yaml" || it == "yml") {
        read(path)
    } else {
        Vec::new()
    };
    // `check` takes `${NAME}` for a variable.
    objects.retain(|object| kind_of(object).is_some() && !object.to_string().contains("${"));
    objects
}

/// The distinct objects as new ones in `default`, each with a name of its own.
fn named(objects: impl IntoIterator<Item = Value>) -> Vec<Value> {
    let (mut seen, mut named) = (BTreeSet::new(), Vec::new());
    for object in objects {
        let is_namespaced = kind_of(&object).unwrap()["namespaced"] == true;
        let own_name = object["metadata"]["name"].clone();
        let metadata = json!({
            "name": null, "namespace": is_namespaced.then_some("default"), "uid": null,
            "creationTimestamp": null, "managedFields": null, "resourceVersion": null, "generation": null,
        });
        let mut object = with(object, &json!({"metadata": metadata, "status": null}));
        if seen.insert(object.to_string()) {
            let is_fixed = object["kind"] == "CustomResourceDefinition" && own_name.is_string();
            object["metadata"]["name"] =
                if is_fixed { own_name } else { format!("o{}", named.len()).into() };
            named.push(object);
        }
    }
    named
}

fn path(object: &Value, manager: &str) -> String {
    let (kind, version) = (kind_of(object).unwrap(), text(&object["apiVersion"]));
    let root = if version == "v1" { "api" } else { "apis" };
    let scope = if kind["namespaced"] == true { "/namespaces/default" } else { "" };
    let query = format!("dryRun=All&fieldValidation=Strict&fieldManager={manager}");
    format!("/{root}/{version}{scope}/{}?{query}", text(&kind["plural"]))
}

/// A policy on every kind, and its binding.
fn policy(kind: &str, version: &str, spec: &Value, binding: &Value) -> [Value; 2] {
    let rule = json!({"apiGroups": ["*"], "apiVersions": ["*"], "operations": ["CREATE"], "resources": ["*"]});
    let spec = with(json!({"matchConstraints": {"resourceRules": [rule]}}), spec);
    [("", spec), ("Binding", with(json!({"policyName": "all"}), binding))].map(|(suffix, spec)| {
        json!({
            "apiVersion": format!("admissionregistration.k8s.io/{version}"),
            "kind": format!("{kind}AdmissionPolicy{suffix}"),
            "metadata": {"name": "all"},
            "spec": spec,
        })
    })
}

/// A mutating policy that fails with the value of `quoted` in its error, if `condition` holds.
fn failing(condition: &str, quoted: &str) -> Value {
    let expression = format!("[JSONPatch{{op: '%s'.format([{quoted}]), path: '/a'}}]");
    json!({
        "matchConditions": [{"name": "a", "expression": condition}],
        "reinvocationPolicy": "Never",
        "mutations": [{"patchType": "JSONPatch", "jsonPatch": {"expression": expression}}],
    })
}

fn install_echo(cluster: &Cluster) {
    let spec = failing("request.options.?fieldManager.orValue('') == 'echo'", "object");
    for document in policy("Mutating", "v1beta1", &spec, &json!({})) {
        cluster.create(&document).ok();
    }
    let probe = json!({"apiVersion": "v1", "kind": "ConfigMap"});
    wait_until("the policies to take effect", || echo(cluster, &probe).is_ok());
}

/// The object as a mutating policy sees it, which is before it has to be valid.
fn echo(cluster: &Cluster, object: &Value) -> Result<Value, String> {
    let reply = cluster.send("POST", &path(object, "echo"), &[], object);
    let (_, quoted) = reply.message().split_once("Unexpected kind: ").ok_or(reply.message())?;
    let seen = serde_json::Deserializer::from_str(quoted).into_iter().next().unwrap().unwrap();
    Ok(with(seen, &json!({"metadata": {"managedFields": null}})))
}

/// The reply without what only a cluster can choose, or with what `check` puts in its place.
fn as_validated(sent: &Value, created: &Value) -> Value {
    let mut json = created.to_string();
    json = json.replace(text(&created["metadata"]["uid"]), "00000000-0000-0000-0000-000000000000");
    let metadata = json!({"uid": null, "creationTimestamp": null, "managedFields": null});
    let mut object = with(serde_json::from_str(&json).unwrap(), &json!({"metadata": metadata}));
    if let Some(status) = object.get_mut("status").and_then(Value::as_object_mut) {
        status.remove("lastPhaseTransitionTime");
    }
    // Storage applies the defaults once more, when a Job's template has labels to inherit.
    let labels = [&sent["metadata"]["labels"], &sent["spec"]["template"]["metadata"]["labels"]];
    if sent["kind"] == "Job" && labels.iter().all(|labels| labels.is_null()) {
        object["metadata"].as_object_mut().unwrap().remove("labels");
    }
    let ports = object.pointer_mut("/spec/ports").and_then(Value::as_array_mut);
    for (index, port) in ports.into_iter().flatten().enumerate() {
        if sent["spec"]["ports"][index]["nodePort"].is_null() {
            port.as_object_mut().unwrap().remove("nodePort");
        }
    }
    object
}

const IS_SAME: &str = "object == params.objects[object.metadata.name]";

fn with_params(kind: &str, version: &str, spec: Value, binding: Value) -> String {
    let spec = with(spec, &json!({"paramKind": {"apiVersion": "example.com/v1", "kind": "Seen"}}));
    let source = json!({"paramRef": {"name": "seen", "parameterNotFoundAction": "Allow"}});
    stream(&policy(kind, version, &spec, &with(binding, &source)))
}

fn mutating() -> String {
    let spec = failing(IS_SAME, "'same'");
    with_params("Mutating", "v1beta1", spec, json!({}))
}

fn validating() -> String {
    let spec = json!({"validations": [{"expression": format!("!({IS_SAME})"), "message": "same"}]});
    with_params("Validating", "v1", spec, json!({"validationActions": ["Deny"]}))
}

/// `policies` must deny each manifest with the word `same`, which says that it saw the second of the pair.
fn compare(policies: &str, pairs: &[(Value, Value)]) -> Vec<String> {
    let seen: Value =
        pairs.iter().map(|(it, seen)| (text(&it["metadata"]["name"]), seen.clone())).collect();
    let params = json!({"apiVersion": "example.com/v1", "kind": "Seen", "metadata": {"name": "seen"}, "objects": seen});
    let found = results(policies, &params.to_string(), pairs.iter().map(|(object, _)| object));
    let is_same = |result: &Value| text(&result["findings"][0]["message"]).ends_with("same");
    let differing = pairs.iter().zip(&found).filter(|(_, result)| !is_same(result));
    let describe = |((object, seen), result): (&(Value, Value), &Value)| {
        let ours = Lanyard::command(&["eval", "object", "-f", "-"], &object.to_string()).ok();
        let patch = json_patch::diff(&serde_json::from_str(&ours).unwrap(), seen);
        // No policy judges policies, so for them `eval` has the last word.
        let is_exempt = text(&object["kind"]).contains("AdmissionPolicy");
        let (kind, name) = (&object["kind"], &object["metadata"]["name"]);
        (!is_exempt || !patch.is_empty())
            .then(|| format!("{kind} {name}: the API server has {patch}; {}", result["findings"]))
    };
    differing.filter_map(describe).take(40).collect()
}

/// Kubescape's policies and their params. The API server cuts long warnings, so they get short ones.
fn install_library(cluster: &Cluster, folder: &Path) -> [String; 2] {
    cluster.install_crd(&read(&folder.join("params-crd.yaml"))[0]);
    let params = read(&folder.join("params.yaml")).remove(0);
    cluster.create(&params).ok();
    let mut library = Vec::new();
    for file in fs::read_dir(folder.join("policies")).unwrap() {
        let [mut policy, binding] = read(&file.unwrap().path()).try_into().unwrap();
        let name = text(&policy["metadata"]["name"]).split('-').nth(2).unwrap();
        let name = format!("c{name}-{}", library.len());
        // An error quotes its expression, but only the name of a variable.
        let mut variables = policy["spec"]["variables"].as_array().cloned().unwrap_or_default();
        for validation in policy["spec"]["validations"].as_array_mut().unwrap() {
            let name = format!("v{}", variables.len());
            variables.push(json!({"name": name, "expression": validation["expression"]}));
            *validation = json!({"expression": format!("variables.{name}"), "message": "no"});
        }
        policy["spec"]["variables"] = variables.into();
        let renamed = json!({"metadata": {"name": name}});
        let warns = json!({"spec": {"policyName": name, "validationActions": ["Warn"]}});
        library.extend([with(policy, &renamed), with(with(binding, &renamed), &warns)]);
    }
    for document in &library {
        cluster.create(document).ok();
    }
    let pod = json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "a"}, "spec": {"containers": [{"name": "a", "image": "a"}]}});
    let library = [stream(&library), params.to_string()];
    let expected = our_warnings(&results(&library[0], &library[1], [&pod])[0]);
    wait_until("the library to take effect", || {
        their_warnings(&cluster.send("POST", &path(&pod, "test"), &[], &pod).warnings) == expected
    });
    library
}

fn our_warnings(result: &Value) -> BTreeSet<String> {
    result["findings"]
        .as_array()
        .unwrap()
        .iter()
        .map(|it| text(&it["message"]).to_owned())
        .collect()
}

fn their_warnings(all: &[String]) -> BTreeSet<String> {
    all.iter().filter(|warning| warning.starts_with("Validation failed")).cloned().collect()
}

fn compare_verdicts(
    [policies, params]: &[String; 2],
    created: &[(Value, Value)],
    warnings: &[Vec<String>],
) -> Vec<String> {
    let found = results(policies, params, created.iter().map(|(object, _)| object));
    let (mut differences, mut findings) = (Vec::new(), 0);
    for (((object, _), result), theirs) in created.iter().zip(&found).zip(warnings) {
        let (ours, theirs) = (our_warnings(result), their_warnings(theirs));
        findings += theirs.len();
        differences.extend(ours.symmetric_difference(&theirs).map(|it| format!("{it}: {object}")));
    }
    println!("{} objects, {findings} findings", created.len());
    differences
}

//! Deriving the tables from a real API server.

use std::{
    io::{BufRead, BufReader},
    path::Path,
    process::{Command, Stdio},
    time::{Duration, Instant},
};

use serde_json::{Value, json};

use super::*;
use crate::api::{
    object::{items, text},
    schema::{normalize::is_zero, openapi},
};

/// The kinds and the shapes, from the API server that `get` reads.
fn derive(get: impl Fn(&str) -> Value) -> [String; 2] {
    let (mut kinds, mut shapes) = (Vec::new(), Shapes::new());
    let groups = get("/apis");
    let versions = items(&groups["groups"]).iter().flat_map(|group| items(&group["versions"]));
    let mut versions: Vec<_> =
        versions.map(|version| text(&version["groupVersion"])).chain(["v1"]).collect();
    versions.sort_unstable();
    for version in versions {
        let path = format!("/{}/{version}", if version == "v1" { "api" } else { "apis" });
        let components = &get(&format!("/openapi/v3{path}"))["components"]["schemas"];
        let names: BTreeMap<_, _> = openapi::kinds(components).collect();
        shapes.extend(openapi::named_shapes(components));
        for resource in items(&get(&path)["resources"])
            .iter()
            .filter(|resource| !text(&resource["name"]).contains('/'))
        {
            let name = TypeRef::new(version, text(&resource["kind"]));
            let (plural, namespaced) =
                (text(&resource["name"]).to_owned(), resource["namespaced"] == true);
            kinds.push(
                json!(Kind { shape: names[&name].clone(), name, plural, namespaced }).to_string(),
            );
        }
    }
    let shapes: Vec<_> =
        shapes.iter().map(|(name, shape)| format!("{}:{}", json!(name), json!(shape))).collect();
    [format!("[\n{}\n]\n", kinds.join(",\n")), format!("{{\n{}\n}}\n", shapes.join(",\n"))]
}

/// OpenAPI does not tell a Go pointer, whose zero is kept, from a plain field. So each kind is sent
/// with zeros all over, to a policy that quotes what it sees in its error. `post` returns that.
fn measure_zeros(kinds: &[Kind], shapes: &Shapes, post: impl Fn(&str, &Value) -> String) -> String {
    let rule = json!({"apiGroups": ["*"], "apiVersions": ["*"], "operations": ["CREATE"], "resources": ["*"]});
    let expression = "[JSONPatch{op: '%s'.format([object]), path: '/a'}]";
    let policy = json!({
        "matchConstraints": {"resourceRules": [rule]},
        "reinvocationPolicy": "Never",
        "mutations": [{"patchType": "JSONPatch", "jsonPatch": {"expression": expression}}],
    });
    for (plural, spec) in [("policies", policy), ("policybindings", json!({"policyName": "echo"}))]
    {
        let path = format!("/apis/admissionregistration.k8s.io/v1beta1/mutatingadmission{plural}");
        post(&path, &json!({"metadata": {"name": "echo"}, "spec": spec}));
    }
    let deadline = Instant::now() + Duration::from_secs(40);
    let mut is_kept = BTreeMap::new();
    // Policies never see the objects of their own group.
    for kind in kinds.iter().filter(|kind| kind.name.group() != "admissionregistration.k8s.io") {
        let (root, version) = (Shape::Named(kind.shape.clone()), &kind.name.api_version);
        let mut sent = zeroed(shapes, &root, &[]).unwrap();
        sent["metadata"] =
            json!({"generateName": "", "generation": 0, "deletionGracePeriodSeconds": 0});
        let api = if version == "v1" { "api" } else { "apis" };
        let scope = if kind.namespaced { "/namespaces/default" } else { "" };
        let path = format!("/{api}/{version}{scope}/{}?dryRun=All", kind.plural);
        let echo = |body: &Value| {
            let error = post(&path, body);
            let quoted = error.split_once("Unexpected kind: ")?.1;
            serde_json::Deserializer::from_str(quoted).into_iter::<Value>().next()?.ok()
        };
        let mut seen = echo(&sent);
        // The policy takes a moment to come into force. Later, silence means an earlier refusal.
        while seen.is_none() && is_kept.is_empty() {
            assert!(Instant::now() < deadline, "{}", post(&path, &sent));
            seen = echo(&sent);
        }
        compare(shapes, &root, &sent, &seen.unwrap_or_default(), &mut is_kept);
    }
    let mut omitted = BTreeMap::<_, Vec<_>>::new();
    for ((shape, field), _) in is_kept.into_iter().filter(|(_, is_kept)| !is_kept) {
        omitted.entry(shape).or_default().push(field);
    }
    let lines: Vec<_> = omitted
        .iter()
        .map(|(shape, fields)| format!("{}:{}", json!(shape), json!(fields)))
        .collect();
    format!("{{\n{}\n}}\n", lines.join(",\n"))
}

/// `within` has the enclosing shapes, since some are recursive.
fn zeroed(shapes: &Shapes, shape: &Shape, within: &[&str]) -> Option<Value> {
    Some(match shape {
        Shape::String => json!(""),
        Shape::Int32 | Shape::Int64 => json!(0),
        Shape::Boolean => json!(false),
        Shape::Named(name) if !within.contains(&name.as_str()) => {
            zeroed(shapes, shapes.get(name)?, &[within, &[name]].concat())?
        }
        Shape::List(item, _) => json!([zeroed(shapes, item, within)?]),
        Shape::Map(map) => (map.fields.iter())
            .filter_map(|(key, field)| Some((key.clone(), zeroed(shapes, field, within)?)))
            .collect(),
        _ => return None,
    })
}

/// Notes, by shape and field, whether a zero came through anywhere.
fn compare(
    shapes: &Shapes,
    shape: &Shape,
    sent: &Value,
    seen: &Value,
    is_kept: &mut BTreeMap<(String, String), bool>,
) {
    match shape {
        Shape::List(item, _) => compare(shapes, item, &sent[0], &seen[0], is_kept),
        Shape::Named(name) if sent.is_object() && seen.is_object() => {
            let Shape::Map(map) = &shapes[name] else { return };
            for (key, field) in &map.fields {
                if is_zero(&sent[key]) {
                    *is_kept.entry((name.clone(), key.clone())).or_default() |= is_zero(&seen[key]);
                }
                compare(shapes, field, &sent[key], &seen[key], is_kept);
            }
        }
        _ => {}
    }
}

#[test]
fn the_tables_are_those_of_a_real_api_server() {
    let (project, state) = (Path::new(env!("CARGO_MANIFEST_DIR")), tempfile::tempdir().unwrap());
    let mut control_plane = Command::new(project.join("scripts/control-plane.sh"))
        .args(["--no-controllers", "--until-stdin-closes"])
        .arg(state.path())
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .spawn()
        .unwrap();
    assert_eq!(
        BufReader::new(control_plane.stdout.take().unwrap()).lines().next().unwrap().unwrap(),
        "ready"
    );
    let tools =
        String::from_utf8(Command::new(project.join("scripts/tools.sh")).output().unwrap().stdout)
            .unwrap();
    let kubectl = |arguments: &[&str], body: &Value| {
        std::fs::write(state.path().join("body.json"), body.to_string()).unwrap();
        let mut kubectl = Command::new(Path::new(tools.trim()).join("kubectl"));
        kubectl.current_dir(state.path()).args(["--kubeconfig", "kubeconfig"]);
        kubectl.args(arguments).output().unwrap()
    };
    let [kinds, shapes] = derive(|path| {
        serde_json::from_slice(&kubectl(&["get", "--raw", path], &Value::Null).stdout).unwrap()
    });
    let listed: Vec<Kind> = serde_json::from_str(&kinds).unwrap();
    let zeros = measure_zeros(&listed, &serde_json::from_str(&shapes).unwrap(), |path, body| {
        String::from_utf8(kubectl(&["create", "--raw", path, "-f", "body.json"], body).stderr)
            .unwrap()
    });
    control_plane.wait().unwrap();

    for (file, derived) in [("kinds.json", kinds), ("shapes.json", shapes), ("zeros.json", zeros)] {
        let path = project.join("src/api/schema/built_in").join(file);
        if std::env::var_os("LANYARD_UPDATE").is_some() {
            std::fs::write(&path, &derived).unwrap();
        }
        assert!(
            std::fs::read_to_string(path).unwrap() == derived,
            "{file} differs; set LANYARD_UPDATE to rewrite it"
        );
    }
    let pods = schema(&TypeRef::new("v1", "Pod")).unwrap();
    assert!(
        matches!(pods.resolve(pods.root()), Shape::Map(shape) if shape.fields.contains_key("spec"))
    );
}

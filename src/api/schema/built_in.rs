//! The kinds that Kubernetes 1.34 serves.
//!
//! The two JSON files are derived from a running API server's discovery and OpenAPI documents
//! (Apache-2.0, the Kubernetes authors). The test below keeps them equal to that, and rewrites them
//! if `LANYARD_UPDATE` is set.

use std::sync::{Arc, LazyLock};

use serde::{Deserialize, Serialize};

use super::{Schema, Shape, Shapes};
use crate::api::TypeRef;

#[derive(Serialize, Deserialize)]
pub(crate) struct Kind {
    #[serde(flatten)]
    pub(crate) name: TypeRef,
    pub(crate) plural: String,
    pub(crate) namespaced: bool,
    shape: String,
}

static KINDS: LazyLock<Vec<Kind>> =
    LazyLock::new(|| serde_json::from_str(include_str!("kinds.json")).unwrap_or_default());
static SHAPES: LazyLock<Arc<Shapes>> =
    LazyLock::new(|| serde_json::from_str(include_str!("shapes.json")).unwrap_or_default());

/// In any version.
pub(crate) fn kind(wanted: &TypeRef) -> Option<&'static Kind> {
    KINDS.iter().find(|kind| kind.name.is_same_kind(wanted))
}

pub(crate) fn schema(wanted: &TypeRef) -> Option<Schema> {
    let kind = KINDS.iter().find(|kind| kind.name == *wanted)?;
    Some(Schema {
        root: Arc::new(Shape::Named(kind.shape.clone())),
        named: SHAPES.clone(),
        is_built_in: true,
    })
}

pub(crate) fn has_group_of(wanted: &TypeRef) -> bool {
    KINDS.iter().any(|kind| kind.name.group() == wanted.group())
}

pub(super) fn shapes() -> &'static Arc<Shapes> {
    &SHAPES
}

#[cfg(test)]
mod tests {
    use std::{
        collections::BTreeMap,
        io::{BufRead, BufReader},
        path::Path,
        process::{Command, Stdio},
    };

    use serde_json::{Value, json};

    use super::*;
    use crate::api::{
        object::{items, text},
        schema::openapi,
    };

    /// The two files' content, from the API server that `get` reads.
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
                    json!(Kind { shape: names[&name].clone(), name, plural, namespaced })
                        .to_string(),
                );
            }
        }
        let shapes: Vec<_> = shapes
            .iter()
            .map(|(name, shape)| format!("{}:{}", json!(name), json!(shape)))
            .collect();
        [format!("[\n{}\n]\n", kinds.join(",\n")), format!("{{\n{}\n}}\n", shapes.join(",\n"))]
    }

    #[test]
    fn the_tables_are_those_of_a_real_api_server() {
        let (project, state) =
            (Path::new(env!("CARGO_MANIFEST_DIR")), tempfile::tempdir().unwrap());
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
        let tools = String::from_utf8(
            Command::new(project.join("scripts/tools.sh")).output().unwrap().stdout,
        )
        .unwrap();
        let derived = derive(|path| {
            let mut kubectl = Command::new(Path::new(tools.trim()).join("kubectl"));
            let output = kubectl
                .args(["get", "--raw", path, "--kubeconfig"])
                .arg(state.path().join("kubeconfig"))
                .output();
            serde_json::from_slice(&output.unwrap().stdout).unwrap()
        });
        control_plane.wait().unwrap();

        for (file, derived) in ["kinds.json", "shapes.json"].into_iter().zip(derived) {
            let path = project.join("src/api/schema").join(file);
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
}

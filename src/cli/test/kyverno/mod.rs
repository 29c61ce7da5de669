//! Running a `kyverno-test.yaml` as it is, on the AdmissionPolicies that its policies become.
//!
//! As in Kyverno's own command, objects get no defaults and no request is filtered.

mod generation;
mod trial;
mod values;

use std::path::{Path, PathBuf};

use serde::{Deserialize, de::IgnoredAny};
use serde_json::{Value, json};

use self::{trial::Bench, values::Values};
use super::suite::CaseResult;
use crate::{
    admission::OfflineCluster,
    api::{TypeRef, object, review::UserInfo},
    cli::{Error, inputs},
    definitions::search,
    import::Foreign,
    manifest::{self, Document, FieldPath},
};

const FOLDER: &str = ".kyverno-test";

/// Paths are relative to the test file.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
struct Suite {
    policies: Vec<PathBuf>,
    resources: Vec<PathBuf>,
    exceptions: Vec<PathBuf>,
    param_resources: Vec<PathBuf>,
    cluster_resources: Vec<PathBuf>,
    context: Option<PathBuf>,
    variables: Option<PathBuf>,
    values: Option<Values>,
    userinfo: Option<PathBuf>,
    results: Vec<Expected>,
    #[serde(rename = "apiVersion")]
    _api_version: Option<IgnoredAny>,
    #[serde(rename = "kind")]
    _kind: Option<IgnoredAny>,
    #[serde(rename = "metadata", alias = "name")]
    _metadata: Option<IgnoredAny>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Expected {
    policy: String,
    #[serde(default)]
    rule: String,
    #[serde(default)]
    kind: String,
    /// Names, with or without a namespace. None stands for all.
    #[serde(default)]
    resources: Vec<String>,
    #[serde(alias = "status")]
    result: Outcome,
    operation: Option<String>,
    #[serde(alias = "patchedResource")]
    patched_resources: Option<PathBuf>,
    generated_resource: Option<PathBuf>,
    clone_source_resource: Option<PathBuf>,
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Outcome {
    Pass,
    Skip,
    Fail,
    Warn,
    Error,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Requester {
    user_info: UserInfo,
    roles: Vec<String>,
    cluster_roles: Vec<String>,
}

pub(super) fn is_suite(path: &Path) -> bool {
    path.file_stem().is_some_and(|stem| stem == "kyverno-test")
}

/// The suites in a folder and below it, also in Kyverno's hidden folders.
pub(super) fn find(folder: &Path) -> Result<Vec<PathBuf>, Error> {
    let mut suites = Vec::new();
    let hidden = Some(folder.join(FOLDER)).filter(|path| path.is_dir() && !path.is_symlink());
    for entry in search::entries(folder, is_suite, true)?.into_iter().chain(hidden) {
        suites.extend(if entry.is_dir() { find(&entry)? } else { vec![entry] });
    }
    Ok(suites)
}

pub(super) fn run_file(file: &Path) -> Result<Vec<CaseResult>, Error> {
    let folder = file.parent().unwrap_or(file);
    let mut results = Vec::new();
    for document in search::read(file)? {
        let mut suite: Suite = decode(&document)?;
        let mut bench = suite.bench(folder)?;
        let resources = objects(folder, &suite.resources, &bench.world)?;
        for (index, expected) in suite.results.iter().enumerate() {
            let location = document.locate(&FieldPath::of(&["results"]).index(index));
            let files =
                [expected.patched_resources.as_slice(), expected.generated_resource.as_slice()];
            let outcomes = objects(folder, &files.concat(), &bench.world)?;
            let sources = objects(folder, expected.clone_source_resource.as_slice(), &bench.world)?;
            for (name, resource) in expected.subjects(&resources) {
                let judged = resource.ok_or_else(|| "no file has this resource".to_owned());
                let judged = judged
                    .and_then(|resource| bench.compare(expected, resource, &outcomes, &sources));
                let note = judged.as_deref().unwrap_or_default();
                let name = format!("{} {} on {name}{note}", expected.policy, expected.rule);
                let differences = judged.err().map(|actual| {
                    vec![format!("- {:?}", expected.result).to_lowercase(), format!("+ {actual}")]
                });
                results.push(CaseResult {
                    location: location.clone(),
                    name,
                    differences: differences.unwrap_or_default(),
                });
            }
        }
    }
    Ok(results)
}

impl Suite {
    fn bench(&mut self, folder: &Path) -> Result<Bench, Error> {
        let mut world = OfflineCluster::default();
        let (mut policies, mut exceptions) = (Vec::new(), Vec::new());
        for document in documents(folder, &[&self.policies[..], &self.exceptions].concat())? {
            let is_exception = document.value["kind"] == "PolicyException";
            match is_exception
                .then(|| Foreign::read(&document.value))
                .transpose()
                .map_err(|it| document.error(it))?
            {
                Some(Some(Foreign::Exception(exception))) => exceptions.push(exception),
                _ => policies.push(document),
            }
        }
        let values = match &self.variables {
            Some(file) => first(&folder.join(file))?,
            None => self.values.take().unwrap_or_default(),
        };
        let mut requester: Requester = self
            .userinfo
            .as_ref()
            .map(|file| first(&folder.join(file)))
            .transpose()?
            .unwrap_or_default();
        if !requester.roles.is_empty() || !requester.cluster_roles.is_empty() {
            requester.user_info = inputs::authenticated(requester.user_info);
        }

        let others =
            [&self.param_resources[..], &self.cluster_resources, self.context.as_slice()].concat();
        let mut stored = Vec::new();
        for Document { value, .. } in documents(folder, &others)? {
            let is_collection = TypeRef::of(&value).group() == "cli.kyverno.io";
            stored.extend(if is_collection {
                object::items(&value["spec"]["resources"]).to_vec()
            } else {
                vec![value]
            });
        }
        let has_cluster = !stored.is_empty();
        for object in stored.into_iter().chain(values.namespaces()).chain(requester.bindings()) {
            world.kinds.learn(&object);
            let prepared = world.kinds.prepare(object, inputs::DEFAULT_NAMESPACE);
            world.add(prepared.map_err(|error| format!("{}: {error}", folder.display()))?);
        }
        Ok(Bench::new(world, has_cluster, policies, exceptions, values, requester.user_info))
    }
}

impl Expected {
    /// Each resource that it is about, with its name in the report.
    fn subjects<'r>(&self, all: &'r [Value]) -> Vec<(String, Option<&'r Value>)> {
        let title = |it: &Value| format!("{} {}", object::text(&it["kind"]), object::name(it));
        if self.resources.is_empty() {
            return all.iter().map(|it| (title(it), Some(it))).collect();
        }
        let mut subjects = Vec::new();
        for name in &self.resources {
            let is_named = |it: &&Value| {
                let qualified = format!("{}/{}", object::namespace(it), object::name(it));
                *name == object::name(it)
                    || *name == qualified
                    || *name == format!("default{qualified}")
            };
            let mut named: Vec<_> = all.iter().filter(is_named).collect();
            if named.iter().any(|it| it["kind"] == *self.kind) {
                named.retain(|it| it["kind"] == *self.kind);
            }
            subjects.extend(named.is_empty().then(|| (name.clone(), None)));
            subjects.extend(named.into_iter().map(|it| (title(it), Some(it))));
        }
        subjects
    }
}

impl Requester {
    /// The bindings that would give the user these roles.
    fn bindings(&self) -> Vec<Value> {
        let binding = |kind: &str, role_kind: &str, namespace: &str, role: &str| {
            json!({
                "apiVersion": "rbac.authorization.k8s.io/v1", "kind": kind,
                "metadata": {"namespace": namespace, "name": role},
                "roleRef": {"kind": role_kind, "name": role},
                "subjects": [{"kind": "User", "name": self.user_info.username}],
            })
        };
        let roles = self.roles.iter().filter_map(|role| role.split_once(':'));
        (roles.map(|(namespace, role)| binding("RoleBinding", "Role", namespace, role)))
            .chain(
                self.cluster_roles
                    .iter()
                    .map(|role| binding("ClusterRoleBinding", "ClusterRole", "", role)),
            )
            .collect()
    }
}

fn decode<T: serde::de::DeserializeOwned>(document: &Document) -> Result<T, Error> {
    let mut value = document.value.clone();
    object::drop_nulls(&mut value);
    Ok(manifest::decode(&value).map_err(|error| document.error(error))?)
}

fn first<T: serde::de::DeserializeOwned + Default>(file: &Path) -> Result<T, Error> {
    search::read(file)?.first().map_or_else(|| Ok(T::default()), decode)
}

fn documents(folder: &Path, paths: &[PathBuf]) -> Result<Vec<Document>, Error> {
    let mut all = Vec::new();
    for file in search::find(&paths.iter().map(|path| folder.join(path)).collect::<Vec<_>>())? {
        all.extend(search::read(&file)?);
    }
    Ok(all)
}

/// Puts back what decoding has dropped, since Kyverno's tests see it. Of nulls, a Role's `rules` matter.
fn restore(decoded: &mut Value, written: &Value) {
    match (decoded, written) {
        (Value::Object(fields), Value::Object(given)) => {
            for (key, value) in given.iter().filter(|(key, it)| !it.is_null() || *key == "rules") {
                if key != "namespace" {
                    restore(fields.entry(key).or_insert_with(|| value.clone()), value);
                }
            }
        }
        (Value::Array(items), Value::Array(given)) => {
            for (item, given) in items.iter_mut().zip(given) {
                restore(item, given);
            }
        }
        _ => {}
    }
}

/// With values spelt as the API server does. One of an unknown kind counts as namespaced.
fn objects(folder: &Path, paths: &[PathBuf], world: &OfflineCluster) -> Result<Vec<Value>, Error> {
    let prepare = |document: &Document| {
        let prepared = world.kinds.prepare(document.value.clone(), inputs::DEFAULT_NAMESPACE);
        let mut prepared = prepared.map_err(|error| document.error(error))?;
        if world.kinds.is_namespaced(&TypeRef::of(&prepared)).is_none()
            && object::namespace(&prepared).is_empty()
        {
            prepared["metadata"]["namespace"] = inputs::DEFAULT_NAMESPACE.into();
        }
        restore(&mut prepared, &document.value);
        Ok(prepared)
    };
    documents(folder, paths)?.iter().map(prepare).collect()
}

//! What an Argo CD Application does, and which ones an `ApplicationSet` makes.

use std::path::Path;

use glob::Pattern;
use serde_json::{Value, json};

use super::{Listing, Order};
use crate::{
    api::object::{self, items, text},
    repository::{Build, Manifest, build::Origin, files::Files, kustomize::Layer},
};

const OWN_CLUSTER: [&str; 2] = ["in-cluster", "https://kubernetes.default.svc"];

/// A template's parameters.
type Parameters = Vec<(String, String)>;

pub(super) fn is_application(object: &Value) -> bool {
    ["Application", "ApplicationSet"].contains(&text(&object["kind"]))
        && text(&object["apiVersion"]).starts_with("argoproj.io/")
}

pub(super) fn orders(files: &Files, manifest: &Manifest) -> Vec<Order> {
    if !is_application(&manifest.value) {
        return Vec::new();
    }
    let spec = &manifest.value["spec"];
    if manifest.value["kind"] == "Application" {
        return orders_of(files, manifest);
    }
    let all =
        items(&spec["generators"]).iter().flat_map(|it| parameters(files, manifest.file(), it));
    let application = |parameters: Parameters| {
        let mut application = spec["template"].clone();
        object::edit_strings(&mut application, &|text| *text = fill(text, &parameters));
        let mut made = manifest.clone();
        *made.edit() = application;
        made
    };
    all.map(application).flat_map(|made| orders_of(files, &made)).collect()
}

fn orders_of(files: &Files, application: &Manifest) -> Vec<Order> {
    let spec = &application.value["spec"];
    let origin = application.origin.key("spec");
    let several = items(&spec["sources"]).iter().enumerate();
    let several = several.map(|(index, source)| (origin.key("sources").index(index), source));
    let sources =
        spec.get("source").map(|source| (origin.key("source"), source)).into_iter().chain(several);
    // One with only a `ref` lends its files to another.
    let deployed =
        sources.filter(|(_, source)| source["path"].is_string() || source["chart"].is_string());
    deployed.map(|(origin, source)| order(files, application, origin, source)).collect()
}

fn order(files: &Files, application: &Manifest, origin: Origin, source: &Value) -> Order {
    let destination = &application.value["spec"]["destination"];
    let path = text(&source["path"]);
    // Every repository has a top, so that path does not show that this one is meant.
    let is_top = path.trim_matches(['.', '/']).is_empty();
    let folder = (!is_top).then(|| files.locate(application.file(), path)).flatten();
    let is_chart = match &folder {
        Some(folder) => folder.join("Chart.yaml").is_file() && Layer::of(files, folder).is_none(),
        None => source["chart"].is_string() || source["helm"].is_object(),
    };
    let cluster = [&destination["name"], &destination["server"]].map(text).concat();
    let directory = &source["directory"];
    Order {
        by: application.clone(),
        source: ["repoURL", "targetRevision"].map(|field| text(&source[field])).join(" "),
        path: path.to_owned(),
        settings: Layer {
            folder: folder.clone().unwrap_or_default(),
            origin,
            content: settings(&source["kustomize"]),
        },
        folder,
        listing: Listing {
            descends: directory["recurse"] == true,
            builds_subfolders: false,
            included: patterns(text(&directory["include"])),
            excluded: patterns(text(&directory["exclude"])),
        },
        cluster: if OWN_CLUSTER.contains(&cluster.trim_end_matches('/')) {
            String::new()
        } else {
            cluster
        },
        namespace: destination["namespace"].as_str().filter(|it| !it.is_empty()).map(str::to_owned),
        is_chart,
    }
}

/// `kustomize` has most fields as a kustomization has them.
fn settings(written: &Value) -> Value {
    let mut content = json!({});
    for field in [
        "namespace",
        "namePrefix",
        "nameSuffix",
        "commonAnnotations",
        "patches",
        "components",
        "replicas",
        "ignoreMissingComponents",
    ] {
        content[field] = written[field].clone();
    }
    content["labels"] = json!([{
        "pairs": written["commonLabels"],
        "includeSelectors": written["labelWithoutSelector"] != true,
        "includeTemplates": written["labelIncludeTemplates"],
    }]);
    content["images"] = items(&written["images"]).iter().map(|it| image(text(it))).collect();
    content
}

/// From `old=new:tag` or `name:tag`.
fn image(written: &str) -> Value {
    let (old, new) = written.split_once('=').unwrap_or(("", written));
    let (new, digest) = new.split_once('@').unwrap_or((new, ""));
    let (new, tag) =
        new.rsplit_once(':').filter(|(_, tag)| !tag.contains('/')).unwrap_or((new, ""));
    json!({"name": if old.is_empty() { new } else { old }, "newName": new, "newTag": tag, "digest": digest})
}

/// From `a`, or `{a,b}`.
fn patterns(written: &str) -> Vec<Pattern> {
    let each =
        written.trim_matches(['{', '}']).split(',').map(str::trim).filter(|it| !it.is_empty());
    each.filter_map(|pattern| Pattern::new(pattern).ok()).collect()
}

/// Argo CD can make the destination's Namespace, and label it.
pub(super) fn add_namespace(by: &Manifest, build: &mut Build) {
    let spec = &by.value["spec"];
    if let Some(labels) = spec.pointer("/syncPolicy/managedNamespaceMetadata/labels") {
        let metadata = json!({"name": spec["destination"]["namespace"], "labels": labels});
        let namespace = json!({"apiVersion": "v1", "kind": "Namespace", "metadata": metadata});
        let origin = by.origin.key("spec").key("syncPolicy");
        build.manifests.push(Manifest { is_judged: false, ..Manifest::new(namespace, origin) });
    }
}

/// Those of the generators that need no cluster and no network: `list`, and `git` with `directories`.
fn parameters(files: &Files, file: &Path, generator: &Value) -> Vec<Parameters> {
    let pairs = |element| {
        object::entries(element).map(|(key, value)| (key.to_owned(), value.to_owned())).collect()
    };
    let mut all: Vec<Parameters> =
        items(&generator["list"]["elements"]).iter().map(pairs).collect();
    let (excluded, included): (Vec<_>, Vec<_>) =
        items(&generator["git"]["directories"]).iter().partition(|it| it["exclude"] == true);
    let is_excluded = |path: &String| {
        excluded.iter().any(|it| Pattern::new(text(&it["path"])).is_ok_and(|it| it.matches(path)))
    };
    for path in included
        .iter()
        .flat_map(|it| folders(files, file, text(&it["path"])))
        .filter(|it| !is_excluded(it))
    {
        let name = path.rsplit('/').next().unwrap_or_default();
        let whole = [
            ("path", &*path),
            ("path.path", &path),
            ("path.basename", name),
            ("path.basenameNormalized", name),
        ];
        let mut parameters: Parameters =
            whole.map(|(key, value)| (key.to_owned(), value.to_owned())).into();
        for (index, part) in path.split('/').enumerate() {
            let keys = [format!("path[{index}]"), format!("index .path.segments {index}")];
            parameters.extend(keys.map(|key| (key, part.to_owned())));
        }
        all.push(parameters);
    }
    all
}

/// The paths that match, from the repository's top.
fn folders(files: &Files, file: &Path, pattern: &str) -> Vec<String> {
    let steps: Vec<_> = pattern.split('/').collect();
    let (fixed, open) =
        steps.split_at(steps.iter().take_while(|it| !it.contains(['*', '?', '['])).count());
    let Some(start) = files.locate(file, &fixed.join("/")) else { return Vec::new() };
    let below = [&[&*Pattern::escape(&start.to_string_lossy())], open]
        .concat()
        .join("/")
        .replace("**", "*");
    let options =
        glob::MatchOptions { require_literal_leading_dot: true, ..glob::MatchOptions::new() };
    let found =
        glob::glob_with(&below, options).into_iter().flatten().flatten().filter(|it| it.is_dir());
    let from_top = |folder: std::path::PathBuf| {
        let rest = folder.strip_prefix(&start).ok()?.iter().filter_map(|step| step.to_str());
        Some(fixed.iter().copied().chain(rest).collect::<Vec<_>>().join("/"))
    };
    found.filter_map(from_top).collect()
}

/// Fills in `{{name}}` and `{{ .name }}`. Any other action is hidden.
fn fill(text: &str, parameters: &Parameters) -> String {
    let mut parts = text.split("{{");
    let mut filled = parts.next().unwrap_or_default().to_owned();
    for part in parts {
        let (action, rest) = part.split_once("}}").unwrap_or((part, ""));
        let name = action.trim().trim_start_matches('.');
        let value = parameters.iter().find(|(key, _)| key == name).map(|(_, value)| &**value);
        filled.extend([value.unwrap_or(crate::compact::HIDDEN), rest]);
    }
    filled
}

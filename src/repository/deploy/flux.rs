//! What a Flux Kustomization does.

use std::collections::HashSet;

use serde_json::{Value, json};

use super::{Data, Listing, Order};
use crate::{
    api::{
        ObjectKey,
        object::{self, entries, items, text},
    },
    repository::{
        Build, Manifest,
        files::Files,
        kustomize::{self, Layer},
        variables::Variables,
    },
};

const SOURCE_GROUP: &str = "source.toolkit.fluxcd.io";
/// The source that `flux bootstrap` makes for the repository.
const OWN_SOURCE: &str = "flux-system";

pub(in crate::repository) fn is_kustomization(object: &Value) -> bool {
    object["kind"] == "Kustomization"
        && text(&object["apiVersion"]).starts_with("kustomize.toolkit.fluxcd.io/")
}

pub(super) fn order(files: &Files, manifest: &Manifest) -> Option<Order> {
    let spec = manifest.value.get("spec").filter(|_| is_kustomization(&manifest.value))?;
    let path = text(&spec["path"]);
    // Every repository has a top, so that path alone does not show that this one is meant.
    let is_top = path.trim_matches(['.', '/']).is_empty();
    let folder = (!is_top || spec["sourceRef"]["name"] == OWN_SOURCE)
        .then(|| files.locate(manifest.file(), path))
        .flatten();
    let mut content = json!({"namespace": spec["targetNamespace"]});
    for field in
        ["namePrefix", "nameSuffix", "patches", "images", "components", "ignoreMissingComponents"]
    {
        content[field] = spec[field].clone();
    }
    let access = &spec["kubeConfig"];
    Some(Order {
        by: manifest.clone(),
        source: ["kind", "name"].map(|field| text(&spec["sourceRef"][field])).join(" "),
        path: path.to_owned(),
        settings: Layer {
            folder: folder.clone().unwrap_or_default(),
            origin: manifest.origin.key("spec"),
            content,
        },
        folder,
        listing: Listing { descends: true, builds_subfolders: true, ..Listing::default() },
        cluster: [&access["secretRef"]["name"], &access["configMapRef"]["name"]].map(text).concat(),
        namespace: spec["targetNamespace"].as_str().filter(|it| !it.is_empty()).map(str::to_owned),
        is_chart: false,
    })
}

pub(super) fn is_from_bootstrap(by: &Manifest) -> bool {
    let source = &by.value["spec"]["sourceRef"];
    source["kind"] == "GitRepository" && source["name"] == OWN_SOURCE
}

pub(super) fn add_metadata(by: &Manifest, build: &mut Build) {
    for manifest in &mut build.manifests {
        for map in ["labels", "annotations"] {
            kustomize::label(manifest, map, &by.value["spec"]["commonMetadata"][map], &Value::Null);
        }
    }
}

pub(super) fn variable_sources(by: &Manifest) -> impl Iterator<Item = ObjectKey> {
    let namespace = by.key().namespace;
    let sources = items(&by.value["spec"]["postBuild"]["substituteFrom"]).iter();
    sources.map(move |source| {
        ObjectKey::new("", text(&source["kind"]), &namespace, text(&source["name"]))
    })
}

/// `None` without `postBuild`. What comes from a Secret is hidden, so that no finding can show it.
pub(super) fn variables(by: &Manifest, data: &Data, own: &Build) -> Option<Variables> {
    let post_build = by.value["spec"].get("postBuild")?;
    let mut variables = Variables::new();
    for key in variable_sources(by) {
        let among_own = || {
            own.manifests
                .iter()
                .find(|it| object::name(&it.value) == key.name && ObjectKey::of(&it.value) == key)
        };
        let Some(source) = data.get(&key).or_else(|| Some(&among_own()?.value)) else { continue };
        let is_open = key.kind == "ConfigMap" && source["sops"].is_null();
        let given = entries(&source["data"]).chain(entries(&source["stringData"]));
        variables.extend(
            given.map(|(name, value)| (name.to_owned(), is_open.then(|| value.replace('\n', "")))),
        );
    }
    let given = post_build["substitute"].as_object().into_iter().flatten();
    variables.extend(given.map(|(name, value)| {
        (name.clone(), Some(value.as_str().map_or_else(|| value.to_string(), str::to_owned)))
    }));
    Some(variables)
}

/// The Secrets that Flux needs to read this repository at all, and that so cannot come from it.
pub(in crate::repository) fn bootstrapped(files: &Files, manifests: &[Manifest]) -> Vec<ObjectKey> {
    let secret = |user: &Manifest, pointer: &str| {
        Some(ObjectKey::new(
            "",
            "Secret",
            &user.key().namespace,
            user.value.pointer(pointer)?.as_str()?,
        ))
    };
    let own_source = |manifest: &Manifest| {
        order(files, manifest)?.folder?;
        let source = &manifest.value["spec"]["sourceRef"];
        let namespace =
            source["namespace"].as_str().map_or(manifest.key().namespace, str::to_owned);
        Some(ObjectKey::new(SOURCE_GROUP, text(&source["kind"]), &namespace, text(&source["name"])))
    };
    let own_sources: HashSet<_> = manifests.iter().filter_map(own_source).collect();
    let is_own = |key: ObjectKey| {
        key.group == SOURCE_GROUP && key.name == OWN_SOURCE || own_sources.contains(&key)
    };
    let logins =
        manifests.iter().filter(|it| is_own(it.key())).map(|it| secret(it, "/spec/secretRef/name"));
    let orders = manifests.iter().filter(|it| is_kustomization(&it.value));
    logins.chain(orders.map(|it| secret(it, "/spec/decryption/secretRef/name"))).flatten().collect()
}

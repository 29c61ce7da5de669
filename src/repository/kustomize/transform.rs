//! A kustomization's transformers, in kustomize's order.

use serde_json::{Value, json};

use super::{Layer, fields, patch, replace};
use crate::{
    api::{
        TypeRef,
        object::{self, items, text},
        schema::built_in,
    },
    repository::{Build, Manifest, files::Files},
};

/// The label selectors of each kind, and whether one is made where there is none.
const SELECTORS: [(&[&str], &str, bool); 7] = [
    (&["Service", "ReplicationController"], "spec/selector", true),
    (&["Deployment", "ReplicaSet", "DaemonSet", "StatefulSet"], "spec/selector/matchLabels", true),
    (&["Job", "PodDisruptionBudget"], "spec/selector/matchLabels", false),
    (&["CronJob"], "spec/jobTemplate/spec/selector/matchLabels", false),
    (&["NetworkPolicy"], "spec/podSelector/matchLabels", false),
    (&["NetworkPolicy"], "spec/ingress/from/podSelector/matchLabels", false),
    (&["NetworkPolicy"], "spec/egress/to/podSelector/matchLabels", false),
];

/// Those in the pod spec of a Deployment or StatefulSet.
const POD_SELECTORS: [&str; 5] = [
    "affinity/podAffinity/preferredDuringSchedulingIgnoredDuringExecution/podAffinityTerm",
    "affinity/podAffinity/requiredDuringSchedulingIgnoredDuringExecution",
    "affinity/podAntiAffinity/preferredDuringSchedulingIgnoredDuringExecution/podAffinityTerm",
    "affinity/podAntiAffinity/requiredDuringSchedulingIgnoredDuringExecution",
    "topologySpreadConstraints",
];

pub(super) fn run(files: &Files, layers: &[Layer], build: &mut Build) {
    let patch_by = |field, build: &mut Build| {
        for layer in layers {
            patch::run(files, layer, field, build);
        }
    };
    let last = |field: &str| {
        layers.iter().rev().map(|it| text(&it.content[field])).find(|it| !it.is_empty())
    };
    patch_by("patchesStrategicMerge", build);
    patch_by("patches", build);
    if let Some(namespace) = last("namespace") {
        let only_unset = layers.iter().any(|layer| layer.content["unsetOnly"] == true);
        let mut further = build.configured("namespace");
        further.extend([
            json!({"kind": "APIService", "path": "spec/service/namespace"}),
            json!({"kind": "CustomResourceDefinition", "path": "spec/conversion/webhook/clientConfig/service/namespace"}),
        ]);
        build.manifests.iter_mut().for_each(|it| move_to(namespace, only_unset, &further, it));
        build.unseen.iter_mut().for_each(|unseen| unseen.namespace = Some(namespace.to_owned()));
    }
    if let affixes @ ([Some(_), _] | [_, Some(_)]) = ["namePrefix", "nameSuffix"].map(last) {
        let [prefix, suffix] = affixes.map(Option::unwrap_or_default);
        build.manifests.iter_mut().for_each(|manifest| manifest.add_affixes(prefix, suffix));
    }
    for Layer { content, .. } in layers {
        for manifest in &mut build.manifests {
            for entry in items(&content["labels"]) {
                label(manifest, "labels", &entry["pairs"], entry);
            }
            label(manifest, "labels", &content["commonLabels"], &json!({"includeSelectors": true}));
            label(
                manifest,
                "annotations",
                &content["commonAnnotations"],
                &json!({"includeTemplates": true}),
            );
        }
    }
    patch_by("patchesJson6902", build);
    for layer in layers {
        for manifest in &mut build.manifests {
            for entry in items(&layer.content["replicas"]) {
                scale(manifest, entry);
            }
            for entry in items(&layer.content["images"]) {
                if !TypeRef::of(&manifest.value).is_crd() {
                    set_image(manifest.edit(), entry);
                }
            }
        }
        replace::run(files, layer, build);
    }
}

/// The fields that do what one of kustomize's built-in plugins does.
pub(super) fn as_kustomization(plugin: &Value) -> Option<Value> {
    let name = object::name(plugin);
    let named = || {
        let mut generator = plugin.clone();
        generator["name"] = name.into();
        generator["namespace"] = object::namespace(plugin).into();
        generator
    };
    let specs = || items(&plugin["fieldSpecs"]);
    Some(match (text(&plugin["apiVersion"]), text(&plugin["kind"])) {
        ("builtin", "NamespaceTransformer") => {
            json!({"namespace": object::namespace(plugin), "unsetOnly": plugin["unsetOnly"]})
        }
        ("builtin", "PrefixSuffixTransformer" | "PrefixTransformer" | "SuffixTransformer")
            if specs() == [json!({"path": "metadata/name"})] =>
        {
            json!({"namePrefix": plugin["prefix"], "nameSuffix": plugin["suffix"]})
        }
        ("builtin", "LabelTransformer") => {
            json!({"labels": [{"pairs": plugin["labels"], "fields": specs(), "onlyFields": true}]})
        }
        ("builtin", "PatchTransformer" | "PatchJson6902Transformer")
            if plugin["jsonOp"].is_null() =>
        {
            json!({"patches": [plugin]})
        }
        ("builtin", "PatchStrategicMergeTransformer") if plugin["patches"].is_null() => {
            json!({"patchesStrategicMerge": plugin["paths"]})
        }
        ("builtin", "ImageTagTransformer") => json!({"images": [plugin["imageTag"]]}),
        ("builtin", "ReplacementTransformer") => json!({"replacements": plugin["replacements"]}),
        ("builtin", "SecretGenerator") => json!({"secretGenerator": [named()]}),
        ("builtin", "ConfigMapGenerator") => json!({"configMapGenerator": [named()]}),
        _ => return None,
    })
}

/// `further` are other fields that hold the namespace.
fn move_to(namespace: &str, only_unset: bool, further: &[Value], manifest: &mut Manifest) {
    let kind = TypeRef::of(&manifest.value);
    let new = Value::from(namespace);
    if kind.is_namespace() && !only_unset {
        manifest.rename("name", namespace);
    } else if built_in::kind(&kind).is_none_or(|kind| kind.namespaced)
        && (!only_unset || object::namespace(&manifest.value).is_empty())
    {
        manifest.rename("namespace", namespace);
    }
    for field in further.iter().filter(|it| ["", &kind.kind].contains(&text(&it["kind"]))) {
        let steps = fields::slashed(text(&field["path"]));
        if steps.len() > 1 && steps != ["metadata", "namespace"] {
            fields::visit(manifest.edit(), &steps, field["create"] == true, &mut |it| {
                it.clone_from(&new);
            });
        }
    }
    if kind.kind.ends_with("RoleBinding") {
        fields::visit(manifest.edit(), &fields::slashed("subjects/*"), false, &mut |subject| {
            if subject["name"] == "default" && (!only_unset || subject["namespace"].is_null()) {
                fields::set(subject, "namespace", &new);
            }
        });
    }
}

/// Adds to the `labels` or `annotations` of the object, and of what else the `options` include.
pub(in crate::repository) fn label(
    manifest: &mut Manifest,
    map: &str,
    pairs: &Value,
    options: &Value,
) {
    let Some(pairs) = pairs.as_object().filter(|pairs| !pairs.is_empty()) else { return };
    let kind = text(&manifest.value["kind"]);
    let mut places =
        Vec::from_iter((options["onlyFields"] != true).then(|| (format!("metadata/{map}"), true)));
    if options["includeSelectors"] == true || options["includeTemplates"] == true {
        let template = fields::pod_template(&manifest.value).filter(|it| it.starts_with("spec"));
        places.extend(template.map(|template| (format!("{template}metadata/{map}"), true)));
        if kind == "CronJob" {
            places.push((format!("spec/jobTemplate/metadata/{map}"), true));
        } else if map == "labels"
            && manifest.value["spec"]["volumeClaimTemplates"].is_array()
            && kind == "StatefulSet"
        {
            places.push(("spec/volumeClaimTemplates/metadata/labels".to_owned(), true));
        }
    }
    if options["includeSelectors"] == true
        && built_in::kind(&TypeRef::of(&manifest.value)).is_some()
    {
        let own = SELECTORS.iter().filter(|(kinds, ..)| kinds.contains(&kind));
        places.extend(own.map(|(_, path, creates)| ((*path).to_owned(), *creates)));
        let of_pods =
            POD_SELECTORS.iter().filter(|_| ["Deployment", "StatefulSet"].contains(&kind));
        places.extend(
            of_pods.map(|at| (format!("spec/template/spec/{at}/labelSelector/matchLabels"), false)),
        );
    }
    let own = items(&options["fields"]).iter().filter(|it| ["", kind].contains(&text(&it["kind"])));
    places.extend(own.map(|field| (text(&field["path"]).to_owned(), field["create"] == true)));
    let pairs: Value =
        pairs.iter().map(|(key, value)| (key.as_str(), fields::as_text(value))).collect();
    for (path, creates) in places {
        fields::visit(manifest.edit(), &fields::slashed(&path), creates, &mut |map| {
            json_patch::merge(map, &pairs);
        });
    }
}

fn scale(manifest: &mut Manifest, entry: &Value) {
    let kinds = ["Deployment", "ReplicaSet", "ReplicationController", "StatefulSet"];
    if kinds.contains(&text(&manifest.value["kind"]))
        && manifest.names().any(|(_, name)| entry["name"] == name)
    {
        fields::set(manifest.edit(), "spec/replicas", &entry["count"]);
    }
}

/// In every list of containers, whatever the kind.
fn set_image(value: &mut Value, entry: &Value) {
    match value {
        Value::Array(items) => items.iter_mut().for_each(|item| set_image(item, entry)),
        Value::Object(fields) => {
            for (key, field) in fields {
                if key == "containers" || key == "initContainers" {
                    fields::visit(field, &["image".to_owned()], false, &mut |image| {
                        if let Some(new) = new_image(text(image), entry) {
                            *image = new.into();
                        }
                    });
                } else {
                    set_image(field, entry);
                }
            }
        }
        _ => {}
    }
}

fn new_image(image: &str, entry: &Value) -> Option<String> {
    let name = text(&entry["name"]);
    let old = image
        .strip_prefix(name)
        .filter(|rest| rest.is_empty() || rest.starts_with([':', '@']) && !rest.contains('/'))?;
    let part = |sign, field: &str| {
        entry
            .get(field)
            .map(fields::as_text)
            .filter(|it| !it.is_empty())
            .map(|it| format!("{sign}{it}"))
    };
    let version: String =
        [part(":", "newTag"), part("@", "digest")].into_iter().flatten().collect();
    let name = part("", "newName").unwrap_or_else(|| name.to_owned());
    Some(name + if version.is_empty() { old } else { &version })
}

//! The places in a pod spec that name a Secret or a ConfigMap.

use std::{
    collections::{HashMap, HashSet},
    sync::LazyLock,
};

use serde_json::Value;
use serde_json_path::{JsonPath, PathElement};

use crate::api::{TypeRef, object};

const CONTAINERS: &str = "$['containers','initContainers','ephemeralContainers'][*]";

static SECRETS: LazyLock<Vec<JsonPath>> = LazyLock::new(|| {
    parse(&[
        &format!("{CONTAINERS}.env[*].valueFrom.secretKeyRef"),
        &format!("{CONTAINERS}.envFrom[*].secretRef"),
        "$.volumes[*]['secret','azureFile']",
        "$.volumes[*].projected.sources[*].secret",
        "$.volumes[*].csi.nodePublishSecretRef",
        "$.volumes[*]['cephfs','cinder','flexVolume','iscsi','rbd','scaleIO','storageos'].secretRef",
        "$.imagePullSecrets[*]",
    ])
});

static CONFIG_MAPS: LazyLock<Vec<JsonPath>> = LazyLock::new(|| {
    parse(&[
        &format!("{CONTAINERS}.env[*].valueFrom.configMapKeyRef"),
        &format!("{CONTAINERS}.envFrom[*].configMapRef"),
        "$.volumes[*].configMap",
        "$.volumes[*].projected.sources[*].configMap",
    ])
});

pub(in crate::tracking) fn paths(kind: &TypeRef) -> &'static [JsonPath] {
    if kind.is_secret() { &SECRETS } else { &CONFIG_MAPS }
}

fn parse(paths: &[&str]) -> Vec<JsonPath> {
    paths.iter().filter_map(|path| JsonPath::parse(path).ok()).collect()
}

/// Tells which volumes the containers in one object mount. The kubelet sets up no other.
pub(super) struct Mounts<'a> {
    root: &'a Value,
    /// By the address of each pod spec that was asked about.
    mounted: HashMap<*const Value, HashSet<&'a str>>,
}

impl<'a> Mounts<'a> {
    pub(super) fn within(root: &'a Value) -> Self {
        Self { root, mounted: HashMap::new() }
    }

    /// Whether `location` is in a pod spec's volume that no container mounts.
    pub(super) fn is_unmounted(&mut self, location: &[PathElement<'_>]) -> bool {
        let (mut holder, mut steps) = (self.root, location.iter().peekable());
        while let Some(step) = steps.next() {
            holder = match (step, steps.peek()) {
                (PathElement::Name("volumes"), Some(PathElement::Index(index)))
                    if holder["containers"].is_array() =>
                {
                    let mounted = self.mounted.entry(holder).or_insert_with(|| mounted_in(holder));
                    return !mounted.contains(object::text(&holder["volumes"][index]["name"]));
                }
                (PathElement::Name(name), _) => &holder[name],
                (PathElement::Index(index), _) => &holder[index],
            };
        }
        false
    }
}

fn mounted_in(pod_spec: &Value) -> HashSet<&str> {
    let lists = ["containers", "initContainers", "ephemeralContainers"];
    let containers = lists.iter().flat_map(|list| object::items(&pod_spec[list]));
    let mounts = containers.flat_map(|container| {
        ["volumeMounts", "volumeDevices"]
            .into_iter()
            .flat_map(|list| object::items(&container[list]))
    });
    mounts.map(|mount| object::text(&mount["name"])).collect()
}

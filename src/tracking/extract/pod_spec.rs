//! The places in a pod spec that name a Secret or a ConfigMap.

use std::sync::LazyLock;

use serde_json_path::JsonPath;

use crate::api::TypeRef;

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

//! The Trackers in the program. They are never in force: commands find references with them.

pub(crate) mod made;

use std::sync::{Arc, LazyLock, OnceLock};

use serde_json::{Value, json};

use crate::{
    admission::Definition,
    api::{TypeRef, schema::built_in},
    manifest,
    tracking::Tracker,
};

/// For Kubernetes' own kinds. They select every object.
pub(crate) const KUBERNETES: &str = include_str!("kubernetes.yaml");

const FILES: [&str; 10] = [
    KUBERNETES,
    include_str!("makers.yaml"),
    include_str!("../../../policies/trackers/cert-manager.yaml"),
    include_str!("../../../policies/trackers/cloudnative-pg.yaml"),
    include_str!("../../../policies/trackers/external-secrets.yaml"),
    include_str!("../../../policies/trackers/flux-releases.yaml"),
    include_str!("../../../policies/trackers/flux-sources.yaml"),
    include_str!("../../../policies/trackers/gateway.yaml"),
    include_str!("../../../policies/trackers/sap-btp.yaml"),
    include_str!("../../../policies/trackers/service-monitors.yaml"),
];

/// A run meets few of the kinds, so each is compiled when it is needed.
struct Shipped {
    parent: TypeRef,
    document: Value,
    tracker: OnceLock<Option<Arc<Tracker>>>,
}

static ALL: LazyLock<Vec<Shipped>> = LazyLock::new(|| {
    let parse = |file: &str| manifest::parse("<built in>", file.as_bytes()).unwrap_or_default();
    let shipped = |document: manifest::Document| Shipped {
        parent: TypeRef::of(&document.value["spec"]["parent"]),
        document: document.value,
        tracker: OnceLock::new(),
    };
    FILES.into_iter().flat_map(parse).map(shipped).collect()
});

/// They count for every version of the kind.
pub(crate) fn trackers_of(kind: &TypeRef) -> Vec<Arc<Tracker>> {
    let compiled = |shipped: &Shipped| {
        let compile = || match Definition::read(&shipped.document) {
            Ok(Some(Definition::Tracker(tracker))) => Some(tracker),
            _ => None,
        };
        shipped.tracker.get_or_init(compile).clone()
    };
    ALL.iter().filter(|shipped| shipped.parent.is_same_kind(kind)).filter_map(compiled).collect()
}

/// For a custom kind without a Tracker, and a chart's values. Most name their references as a
/// container does.
pub(crate) fn by_convention(kind: &TypeRef) -> Option<Arc<Tracker>> {
    // These hold patterns or values for objects that may be anywhere, or show what a chart brings.
    let is_indirect = ["Application", "ApplicationSet", "Dashboard", "Policy"]
        .iter()
        .any(|it| kind.kind.ends_with(it));
    let is_release = (kind.group(), &*kind.kind) == ("helm.toolkit.fluxcd.io", "HelmRelease");
    let is_known = built_in::kind(kind).is_some() || !trackers_of(kind).is_empty();
    if is_indirect || is_known && !is_release {
        return None;
    }
    let (tracker, top, when) = if is_release {
        let stays =
            "object.spec.?targetNamespace.orValue('') in ['', string(object.metadata.namespace)]";
        ("chart-values", "$.spec.values", Some(stays))
    } else {
        ("custom-resources", "$", None)
    };
    let reference = |name: &str, kind: &str| {
        // Any other name is filled in later, as in a Task or a Workflow.
        let plain = "'[a-z0-9.-]+'";
        let fields = [format!("{name}KeyRef"), format!("{name}Ref")].map(|field| {
            format!("{top}..[?match(@.{field}.name, {plain}) && !@.{field}.namespace].{field}")
        });
        let existing = format!("{top}..[?match(@.existing{kind}, {plain})].existing{kind}");
        let field = if kind == "Secret" { "secretName" } else { "name" };
        let volumes = format!("{top}..volumes[?match(@.{name}.{field}, {plain})].{name}");
        json!({"name": name, "kind": kind, "paths": [fields[0], fields[1], existing, volumes]})
    };
    let document = json!({
        "apiVersion": "lanyard.dev/v1alpha1",
        "kind": "Tracker",
        "metadata": {"name": tracker},
        "spec": {
            "parent": {"apiVersion": kind.api_version, "kind": kind.kind, "when": when},
            "references": [reference("secret", "Secret"), reference("configMap", "ConfigMap")],
        },
    });
    match Definition::read(&document) {
        Ok(Some(Definition::Tracker(tracker))) => Some(tracker),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_document_is_a_valid_tracker() {
        assert_eq!(ALL.len(), FILES.concat().matches("kind: Tracker").count());
        for shipped in &*ALL {
            assert_eq!(Definition::read(&shipped.document).err(), None);
        }
    }

    #[test]
    fn each_kind_that_has_a_tracker_in_the_folder_has_one_here() {
        let folder = concat!(env!("CARGO_MANIFEST_DIR"), "/policies/trackers");
        for file in crate::definitions::search::find(&[folder.into()]).unwrap() {
            for tracker in Definition::built_in_trackers(&std::fs::read_to_string(file).unwrap()) {
                assert!(!trackers_of(&tracker.parent).is_empty(), "{}", tracker.name);
            }
        }
    }
}

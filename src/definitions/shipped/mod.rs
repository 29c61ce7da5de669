//! The Trackers in the program. They are never in force: commands find references with them.

pub(crate) mod made;

use std::sync::{Arc, LazyLock, OnceLock};

use serde_json::Value;

use crate::{admission::Definition, api::TypeRef, manifest, tracking::Tracker};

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

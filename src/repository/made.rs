//! Secrets and ConfigMaps that no manifest has, because something else makes them.

use std::{
    path::{Path, PathBuf},
    sync::{Arc, LazyLock},
};

use serde_json::{Value, json};

use crate::{
    admission::Definition,
    api::{Fact, ObjectKey, TypeRef},
    tracking::{Parent, Related, Resolution, Tracker},
};

/// The Outputs of these count whether or not the user has loaded them.
static KNOWN_MAKERS: LazyLock<Vec<Arc<Tracker>>> =
    LazyLock::new(|| FILES.into_iter().flat_map(Definition::built_in_trackers).collect());

const FILES: [&str; 3] = [
    include_str!("makers.yaml"),
    include_str!("../../policies/trackers/cert-manager.yaml"),
    include_str!("../../policies/trackers/external-secrets.yaml"),
];

/// An object of which only the name is known.
pub(crate) struct StandIn {
    pub(crate) key: ObjectKey,
    /// The file that says that it will exist.
    pub(crate) file: PathBuf,
}

impl StandIn {
    /// `None` unless it is a Secret or a ConfigMap.
    pub(crate) fn object(&self) -> Option<Value> {
        let ObjectKey { group, kind, namespace, name } = &self.key;
        TypeRef::in_group(group, "v1", kind).holds_data().then(|| {
            let metadata = json!({"namespace": namespace, "name": name});
            json!({"apiVersion": "v1", "kind": kind, "metadata": metadata, "data": {Related::ANY_KEY: ""}})
        })
    }
}

/// The Outputs of an object in `file`. A Tracker counts for every version of its kind.
pub(crate) fn outputs(object: &Value, file: &Path, trackers: &[Arc<Tracker>]) -> Vec<StandIn> {
    let kind = TypeRef::of(object);
    let has_outputs = |tracker: &&Arc<Tracker>| {
        tracker.parent.is_same_kind(&kind) && tracker.references.iter().any(|it| !it.is_input())
    };
    let makers: Vec<_> =
        trackers.iter().chain(&*KNOWN_MAKERS).filter(has_outputs).cloned().collect();
    let parent = Parent::read(ObjectKey::of(object), object, &makers, &[]);
    let resolutions = parent.resolve(&|_| Some(Fact::Absent));
    let outputs = resolutions.iter().flat_map(Resolution::outputs);
    outputs.map(|(_, output)| StandIn { key: output.key.clone(), file: file.to_owned() }).collect()
}

#[cfg(test)]
mod tests {
    #[test]
    fn every_document_is_a_valid_tracker() {
        let written = super::FILES.concat().matches("kind: Tracker").count();
        assert_eq!(super::KNOWN_MAKERS.len(), written);
    }
}

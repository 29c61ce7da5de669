//! What goes into a cluster but cannot be read: a chart, a remote base or another repository.

use super::Manifest;
use crate::api::{ObjectKey, TypeRef, object};

#[derive(Clone, Default, PartialEq, Eq, Hash)]
pub(super) struct Unseen {
    /// `None` for any.
    pub(super) namespace: Option<String>,
    /// The names of the objects that it needs before it makes anything.
    inputs: Vec<String>,
}

impl Unseen {
    pub(super) fn remote() -> Self {
        Self::default()
    }

    pub(super) fn chart(namespace: &str) -> Self {
        Self { namespace: (!namespace.is_empty()).then(|| namespace.to_owned()), ..Self::remote() }
    }

    /// `None` unless it is Flux's `HelmRelease`.
    pub(super) fn release(manifest: &Manifest) -> Option<Self> {
        let kind = TypeRef::of(&manifest.value);
        if (kind.group(), &*kind.kind) != ("helm.toolkit.fluxcd.io", "HelmRelease") {
            return None;
        }
        let spec = &manifest.value["spec"];
        let sources = object::items(&spec["valuesFrom"]).iter();
        Some(Self {
            inputs: sources.map(|it| object::text(&it["name"]).to_owned()).collect(),
            ..Self::chart(spec["targetNamespace"].as_str().unwrap_or(&manifest.key().namespace))
        })
    }

    pub(super) fn may_make(&self, wanted: &ObjectKey) -> bool {
        self.namespace.as_ref().is_none_or(|namespace| *namespace == wanted.namespace)
            && !self.inputs.contains(&wanted.name)
    }
}

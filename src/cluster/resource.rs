//! Addressing a kind's objects on the API server.

use k8s_openapi::{
    NamespaceResourceScope,
    api::core::v1::{ConfigMap, Event, Namespace, Secret},
};
use serde_json::Value;

use crate::api::{TypeRef, names::path_segment};

/// A kind as the API server serves it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Resource {
    pub(crate) kind: TypeRef,
    pub(crate) plural: String,
    pub(crate) short_names: Vec<String>,
    pub(crate) namespaced: bool,
    /// Whether discovery lists a status subresource.
    pub(crate) has_status: bool,
}

impl Resource {
    pub(crate) fn secrets() -> Self {
        Self::built_in::<Secret>()
    }

    pub(crate) fn config_maps() -> Self {
        Self::built_in::<ConfigMap>()
    }

    /// `None` unless `kind` is Secret or ConfigMap.
    pub(crate) fn holding_data(kind: &TypeRef) -> Option<Self> {
        [Self::secrets(), Self::config_maps()].into_iter().find(|resource| resource.kind == *kind)
    }

    pub(crate) fn events() -> Self {
        Self::built_in::<Event>()
    }

    pub(super) fn namespaces() -> Self {
        Self::built_in::<Namespace>()
    }

    pub(crate) fn built_in<K: k8s_openapi::Resource<Scope: 'static>>() -> Self {
        Self {
            kind: TypeRef::new(K::API_VERSION, K::KIND),
            plural: K::URL_PATH_SEGMENT.to_owned(),
            short_names: Vec::new(),
            has_status: false,
            namespaced: std::any::TypeId::of::<K::Scope>()
                == std::any::TypeId::of::<NamespaceResourceScope>(),
        }
    }

    /// An object of this kind with the given fields.
    pub(crate) fn object(&self, mut fields: Value) -> Value {
        fields["apiVersion"] = self.kind.api_version.as_str().into();
        fields["kind"] = self.kind.kind.as_str().into();
        fields
    }

    /// The collection in `namespace`; in all of them if that is empty.
    pub(super) fn collection(&self, namespace: &str) -> kube::core::Request {
        let base = version_path(&self.kind.api_version);
        kube::core::Request::new(if self.namespaced && !namespace.is_empty() {
            format!("{base}/namespaces/{}/{}", path_segment(namespace), self.plural)
        } else {
            format!("{base}/{}", self.plural)
        })
    }
}

pub(super) fn version_path(api_version: &str) -> String {
    let root = if api_version.contains('/') { "apis" } else { "api" };
    format!("/{root}/{api_version}")
}

/// Which objects of a kind to list or watch. The default is all.
#[derive(Clone, Debug, Default)]
pub(crate) struct Filter {
    pub(crate) namespace: String,
    pub(crate) name: Option<String>,
    pub(crate) labels: Option<String>,
    /// For a watch that reads only metadata: another version will do if that one is not served.
    pub(crate) any_version: bool,
    /// For objects that need nothing else. Such a watch keeps no names, so a relist reports none as gone.
    pub(crate) metadata_only: bool,
    /// Whether the objects keep so much of their `managedFields` as tells when they were written.
    pub(crate) is_dated: bool,
}

impl Filter {
    pub(super) fn fields(&self) -> Option<String> {
        let escape =
            |name: &String| name.replace('\\', r"\\").replace(',', r"\,").replace('=', r"\=");
        self.name.as_ref().map(|name| format!("metadata.name={}", escape(name)))
    }
}

//! What resolving a parent needs to know about other objects.

use std::sync::Arc;

use crate::{
    api::{Fact, LabelSelector, ObjectKey, TypeRef},
    cel::Pattern,
    labels,
    tracking::{Related, Selection},
};

/// Objects that are watched together.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct WatchSpec {
    pub(crate) kind: TypeRef,
    /// Empty for all namespaces.
    pub(crate) namespace: String,
    pub(crate) selector: LabelSelector,
}

impl WatchSpec {
    pub(in crate::tracking) fn whole(kind: &TypeRef) -> Self {
        Self { kind: kind.clone(), namespace: String::new(), selector: LabelSelector::default() }
    }

    /// The Secrets or ConfigMaps that Lanyard has labelled.
    pub(crate) fn tracked(kind: &TypeRef) -> Self {
        Self { selector: LabelSelector::equal(labels::TRACKED_LABEL, "true"), ..Self::whole(kind) }
    }

    /// The objects that have an owner, among them all attachments.
    pub(crate) fn owned(kind: &TypeRef) -> Self {
        Self { selector: LabelSelector::having(labels::OWNER_ID_LABEL), ..Self::whole(kind) }
    }

    pub(crate) fn namespaces() -> Self {
        Self::whole(&TypeRef::new("v1", "Namespace"))
    }

    pub(in crate::tracking) fn grants() -> Self {
        Self::whole(&TypeRef::new("gateway.networking.k8s.io/v1beta1", "ReferenceGrant"))
    }

    /// Whether the object is of its kind and in its namespace, whatever its labels.
    pub(crate) fn reaches(&self, key: &ObjectKey) -> bool {
        key.is_of(&self.kind) && (self.namespace.is_empty() || self.namespace == key.namespace)
    }

    pub(crate) fn is_tracked(&self) -> bool {
        *self == Self::tracked(&self.kind)
    }

    pub(crate) fn is_owned(&self) -> bool {
        *self == Self::owned(&self.kind)
    }

    /// Whether any version of the kind will do. That of grants is Lanyard's choice, not a user's.
    pub(crate) fn takes_any_version(&self) -> bool {
        *self == Self::grants()
    }
}

/// The Secrets or ConfigMaps of one namespace whose names match a regular expression.
#[derive(Debug, PartialEq, Eq, Hash)]
pub(crate) struct NamePattern {
    pub(crate) kind: TypeRef,
    pub(crate) namespace: String,
    pub(in crate::tracking) source: String,
}

impl NamePattern {
    pub(crate) fn matcher(&self) -> impl Fn(&str) -> bool + Send + Sync + use<> {
        // It was compiled once before, when its parent was read.
        let pattern = Pattern::small(&self.source).ok();
        move |name| pattern.as_ref().is_some_and(|pattern| pattern.is_match(name))
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Query {
    /// Whether the kind is namespaced.
    Scope(TypeRef),
    Object(TypeRef, ObjectKey),
    /// A watch's objects in one namespace, or in all if that is empty.
    Selection(Arc<WatchSpec>, String),
    Names(Arc<NamePattern>),
}

/// `Absent` in its place means that the object does not exist, or the kind is not installed.
#[derive(Clone)]
pub(crate) enum QueryResult {
    Scope {
        namespaced: bool,
    },
    Object(Arc<Related>),
    Selection(Selection),
    /// Sorted. Some may be of objects that have gone since.
    Names(Vec<String>),
}

/// `None` for what has not been read yet.
pub(crate) type Source<'a> = &'a dyn Fn(&Query) -> Option<Fact<QueryResult>>;

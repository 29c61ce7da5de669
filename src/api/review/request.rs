//! What the API server asks.

use std::collections::{BTreeMap, HashSet};

use serde::{Deserialize, Serialize};

use crate::{
    api::{ObjectKey, TypeRef},
    compact::{Compact, View},
};

/// The user of all controllers, unless they run under service accounts of their own.
const CONTROLLER_MANAGER: &str = "system:kube-controller-manager";
/// Who empties a namespace and collects garbage.
pub(crate) const CLEANERS: [&str; 3] = [
    "system:serviceaccount:kube-system:namespace-controller",
    "system:serviceaccount:kube-system:generic-garbage-collector",
    CONTROLLER_MANAGER,
];

/// One admission request. It has no `Debug`, since the objects may be Secrets.
///
/// It serialises to what policies see as `request`: without the uid, the objects or empty names.
#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", bound(deserialize = "Object: Default + Deserialize<'de>"))]
#[expect(clippy::struct_field_names, reason = "these are the wire names")]
pub(crate) struct Request<Object = Compact> {
    #[serde(skip_serializing)]
    pub(crate) uid: String,
    /// The kind that the objects were converted to for this webhook.
    pub(crate) kind: GroupVersionKind,
    pub(crate) resource: GroupVersionResource,
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub(crate) sub_resource: String,
    /// The kind that the client sent.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) request_kind: Option<GroupVersionKind>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) request_resource: Option<GroupVersionResource>,
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub(crate) request_sub_resource: String,
    /// Empty under `generateName`, and for the items of a deleted collection.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub(crate) name: String,
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub(crate) namespace: String,
    pub(crate) operation: Operation,
    #[serde(default)]
    pub(crate) user_info: UserInfo,
    #[serde(default, skip_serializing)]
    pub(crate) object: Object,
    #[serde(default, skip_serializing)]
    pub(crate) old_object: Object,
    #[serde(default)]
    pub(crate) dry_run: bool,
    #[serde(default)]
    pub(crate) options: Object,
    /// Whether nobody is writing: it stands for an object that a cluster holds. No review can say so.
    #[serde(skip)]
    pub(crate) is_stored: bool,
}

impl<Object> Request<Object> {
    pub(super) fn map_objects(self, value: impl Fn(Object) -> Compact) -> Request {
        Request {
            uid: self.uid,
            kind: self.kind,
            resource: self.resource,
            sub_resource: self.sub_resource,
            request_kind: self.request_kind,
            request_resource: self.request_resource,
            request_sub_resource: self.request_sub_resource,
            name: self.name,
            namespace: self.namespace,
            operation: self.operation,
            user_info: self.user_info,
            object: value(self.object),
            old_object: value(self.old_object),
            dry_run: self.dry_run,
            options: value(self.options),
            is_stored: self.is_stored,
        }
    }
}

impl Request {
    /// The namespace that the object is in. A Namespace's request names the Namespace itself, but
    /// it is in none.
    pub(crate) fn object_namespace(&self) -> &str {
        if self.resource.is_core("namespaces") { "" } else { &self.namespace }
    }

    /// For its object or its old one. The request's own name may be empty.
    pub(crate) fn key_of(&self, object: View<'_>) -> ObjectKey {
        ObjectKey::new(
            &self.kind.group,
            &self.kind.kind,
            self.object_namespace(),
            object.metadata("name").text(),
        )
    }

    /// Whether it is an update that takes finalizers or ownerReferences off, and does nothing else.
    pub(crate) fn only_releases(&self) -> bool {
        const LISTS: [&str; 2] = ["finalizers", "ownerReferences"];
        const BOOKKEEPING: [&str; 3] = ["managedFields", "resourceVersion", "generation"];
        let (new, old) = (self.object.view(), self.old_object.view());
        let lists = || LISTS.iter().map(|list| [new, old].map(|it| it.metadata(list)));
        self.operation == Operation::Update
            && lists().any(|[new, old]| new.items().len() < old.items().len())
            && lists().all(|[new, old]| is_subset(new, old))
            && are_equal_except(
                new.field("metadata"),
                old.field("metadata"),
                &[&LISTS[..], &BOOKKEEPING].concat(),
            )
            && are_equal_except(new, old, &["metadata"])
    }

    /// The object, or the old one if it is being deleted.
    pub(crate) fn subject(&self) -> View<'_> {
        if self.object.is_null() { self.old_object.view() } else { self.object.view() }
    }

    /// Whether it is for a subresource, such as `scale` or `exec`, that does not carry the object.
    pub(crate) fn has_kind_of_its_own(&self) -> bool {
        const KINDS: [&str; 4] = ["Binding", "Eviction", "Scale", "TokenRequest"];
        !self.sub_resource.is_empty()
            && (self.operation == Operation::Connect || KINDS.contains(&self.kind.kind.as_str()))
    }

    pub(crate) fn is_about_secret(&self) -> bool {
        self.kind.group.is_empty() && self.kind.kind == "Secret"
    }
}

fn is_subset(part: View<'_>, whole: View<'_>) -> bool {
    let text = |item: View<'_>| serde_json::to_string(&item).ok();
    let whole: HashSet<_> = whole.items().map(text).collect();
    part.items().all(|item| whole.contains(&text(item)))
}

fn are_equal_except(one: View<'_>, other: View<'_>, fields: &[&str]) -> bool {
    let mut keys = one.entries().chain(other.entries()).map(|[key, _]| key.text());
    keys.all(|key| fields.contains(&key) || one.field(key) == other.field(key))
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct GroupVersionKind {
    #[serde(default)]
    pub(crate) group: String,
    pub(crate) version: String,
    pub(crate) kind: String,
}

impl GroupVersionKind {
    pub(crate) fn type_ref(&self) -> TypeRef {
        TypeRef::in_group(&self.group, &self.version, &self.kind)
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) struct GroupVersionResource {
    #[serde(default)]
    pub(crate) group: String,
    pub(crate) version: String,
    pub(crate) resource: String,
}

impl GroupVersionResource {
    pub(crate) fn is_core(&self, resource: &str) -> bool {
        self.group.is_empty() && self.resource == resource
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "UPPERCASE")]
pub(crate) enum Operation {
    Create,
    Update,
    Delete,
    Connect,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct UserInfo {
    #[serde(skip_serializing_if = "String::is_empty")]
    pub(crate) username: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub(crate) uid: String,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(crate) groups: Vec<String>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub(crate) extra: BTreeMap<String, Option<Vec<String>>>,
}

impl UserInfo {
    /// Whether it is one of Kubernetes' own controllers, or as privileged.
    pub(crate) fn is_controller(&self) -> bool {
        self.username == CONTROLLER_MANAGER
            || self.username.starts_with("system:serviceaccount:kube-system:")
    }

    pub(crate) fn is_cleaner(&self) -> bool {
        CLEANERS.contains(&self.username.as_str())
    }
}

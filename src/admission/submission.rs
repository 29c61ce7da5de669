//! From a manifest to the request that the API server would send for it.

use std::{collections::BTreeMap, sync::Arc};

use base64::{Engine, engine::general_purpose::STANDARD};
use serde_json::{Map, Value, json};

use crate::{
    api::{
        TypeRef, names, object,
        review::{GroupVersionKind, GroupVersionResource, Operation, Request, UserInfo},
        schema::{self, Schema, built_in},
        type_checking::Served,
    },
    compact::Compact,
    manifest::{FieldError, FieldPath},
    policy::Discovery,
};

/// What is known of kinds with no cluster to ask: the built-in ones, and the CRDs that were given.
#[derive(Clone, Default)]
pub(crate) struct Kinds {
    custom: BTreeMap<TypeRef, Arc<Custom>>,
}

struct Custom {
    plural: String,
    namespaced: bool,
    schema: Schema,
}

impl Discovery for Kinds {
    fn served(&self, group: &str) -> Served {
        self.served(group)
    }

    fn schema(&self, kind: &TypeRef) -> Option<Schema> {
        self.schema(kind)
    }
}

impl Kinds {
    /// Takes note of `object` if it is a CRD.
    pub(crate) fn learn(&mut self, object: &Value) {
        if !TypeRef::of(object).is_crd() {
            return;
        }
        let (plural, namespaced) = (
            object::text(&object["spec"]["names"]["plural"]),
            object["spec"]["scope"] != "Cluster",
        );
        let custom = |schema| Arc::new(Custom { plural: plural.to_owned(), namespaced, schema });
        self.custom.extend(schema::from_crd(object).map(|(kind, schema)| (kind, custom(schema))));
    }

    /// Of a custom group, it knows only the CRDs that were given.
    pub(super) fn served(&self, group: &str) -> Served {
        let built_in = built_in::kinds().iter().map(|kind| (&kind.name, &kind.plural));
        let is_complete =
            !group.contains(['.', '*']) || built_in.clone().any(|(kind, _)| kind.group() == group);
        let all = built_in.chain(self.custom.iter().map(|(kind, custom)| (kind, &custom.plural)));
        let own = all.filter(|(kind, _)| ["*", kind.group()].contains(&group));
        Served {
            resources: own.map(|(kind, plural)| (kind.clone(), plural.clone())).collect(),
            is_complete,
        }
    }

    pub(super) fn schema(&self, kind: &TypeRef) -> Option<Schema> {
        self.custom.get(kind).map(|custom| custom.schema.clone()).or_else(|| built_in::schema(kind))
    }

    /// `None` for an unknown kind.
    pub(crate) fn is_namespaced(&self, kind: &TypeRef) -> Option<bool> {
        self.custom
            .get(kind)
            .map(|custom| custom.namespaced)
            .or_else(|| Some(built_in::kind(kind)?.namespaced))
    }

    /// For an unknown kind it is a guess.
    pub(super) fn plural(&self, kind: &TypeRef) -> String {
        let known = self
            .custom
            .get(kind)
            .map(|custom| &custom.plural)
            .or_else(|| Some(&built_in::kind(kind)?.plural));
        known.cloned().unwrap_or_else(|| names::likely_plural(&kind.kind))
    }

    /// The object as admission would see it. `namespace` is for one of a namespaced kind that names
    /// none; an object of an unknown kind is taken as it stands.
    pub(crate) fn prepare(&self, mut object: Value, namespace: &str) -> Result<Value, FieldError> {
        let kind = TypeRef::of(&object);
        kind.validate().map_err(|(field, cause)| FieldPath::of(&[field]).error(cause))?;
        // As an unknown kind, it would pass policies that the real one does not.
        if let Some(meant) = built_in::misspelt(&kind) {
            return Err(FieldPath::of(&["kind"]).error(format!("must be written `{meant}`")));
        }
        if kind.is_secret() {
            prepare_secret(&mut object)?;
        }
        if let Some(schema) = self.schema(&kind) {
            schema.normalize(&mut object);
        }
        let (name, has_namespace) =
            (object::name(&object).to_owned(), !object::namespace(&object).is_empty());
        let metadata =
            object.as_object_mut().and_then(|object| object::map_mut(object, "metadata"));
        let metadata =
            metadata.ok_or_else(|| FieldPath::of(&["metadata"]).error("must be a mapping"))?;
        match self.is_namespaced(&kind) {
            Some(true) if !has_namespace => {
                _ = metadata.insert("namespace".to_owned(), namespace.into());
            }
            Some(false) => _ = metadata.remove("namespace"),
            _ => {}
        }
        if kind.is_namespace()
            && let Some(labels) = object::map_mut(metadata, "labels")
        {
            labels.insert(object::NAMESPACE_NAME_LABEL.to_owned(), name.into());
        }
        Ok(object)
    }

    /// The objects must have been prepared.
    pub(crate) fn request(&self, submission: &Submission) -> Request {
        let plural = self.plural(&TypeRef::of(submission.subject()));
        submission.to_request(&plural)
    }
}

/// Folds `stringData` into `data`, where it wins, and defaults the type.
fn prepare_secret(secret: &mut Value) -> Result<(), FieldError> {
    let mut data = Map::new();
    for field in ["data", "stringData"] {
        let at = FieldPath::of(&[field]);
        let entries = match secret.as_object_mut().and_then(|secret| secret.remove(field)) {
            None | Some(Value::Null) => continue,
            Some(Value::Object(entries)) => entries,
            Some(_) => return Err(at.error("must be a mapping")),
        };
        for (key, value) in entries {
            let text = value.as_str().or(value.is_null().then_some(""));
            let text =
                text.ok_or_else(|| at.key(&key).error("must be a string; put it in quotes"))?;
            let bytes = match field {
                "data" => object::decode_base64(text)
                    .ok_or_else(|| at.key(&key).error("is not base64"))?,
                _ => text.as_bytes().to_vec(),
            };
            data.insert(key, STANDARD.encode(bytes).into());
        }
    }
    secret["data"] = data.into();
    if object::text(&secret["type"]).is_empty() {
        secret["type"] = "Opaque".into();
    }
    Ok(())
}

/// A write by a client. Which of the objects are there tells the operation.
pub(crate) struct Submission {
    /// `null` for a delete.
    pub(crate) object: Value,
    /// `null` for a create.
    pub(crate) old_object: Value,
    pub(crate) user: UserInfo,
}

impl Submission {
    pub(crate) fn create(object: Value, user: &UserInfo) -> Self {
        Self { object, old_object: Value::Null, user: user.clone() }
    }

    pub(crate) fn to_request(&self, plural: &str) -> Request {
        let (operation, options) = match (self.object.is_null(), self.old_object.is_null()) {
            (_, true) => (Operation::Create, "CreateOptions"),
            (false, false) => (Operation::Update, "UpdateOptions"),
            (true, false) => (Operation::Delete, "DeleteOptions"),
        };
        let (subject, given) = (self.subject(), TypeRef::of(self.subject()));
        let (group, version) = (given.group().to_owned(), given.version().to_owned());
        let resource = GroupVersionResource {
            group: group.clone(),
            version: version.clone(),
            resource: plural.to_owned(),
        };
        let namespace =
            if given.is_namespace() { object::name(subject) } else { object::namespace(subject) };
        let kind = GroupVersionKind { group, version, kind: given.kind };
        Request {
            uid: String::new(),
            request_kind: Some(kind.clone()),
            request_resource: Some(resource.clone()),
            kind,
            resource,
            sub_resource: String::new(),
            request_sub_resource: String::new(),
            name: object::name(subject).to_owned(),
            namespace: namespace.to_owned(),
            operation,
            user_info: self.user.clone(),
            object: Compact::of(&self.object),
            old_object: Compact::of(&self.old_object),
            dry_run: false,
            options: Compact::of(&json!({"apiVersion": "meta.k8s.io/v1", "kind": options})),
            is_stored: operation == Operation::Create
                && !object::uid(subject).is_empty()
                && !["", "0"].contains(&object::resource_version(subject)),
        }
    }

    fn subject(&self) -> &Value {
        if self.object.is_null() { &self.old_object } else { &self.object }
    }
}

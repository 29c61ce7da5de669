//! Kyverno's and Gatekeeper's policies, translated to AdmissionPolicies.
//!
//! Each policy or constraint, or each rule of a ClusterPolicy, becomes one AdmissionPolicy, or
//! Trackers if it generates. `-p` compiles the very manifest that `lanyard convert` prints. What
//! cannot be followed is an error in the user's field.

mod gatekeeper;
pub(crate) mod kyverno;
pub(crate) mod metacontroller;
mod native;

use std::sync::Arc;

use serde_json::{Value, json};

pub(crate) use self::gatekeeper::{Constraint, Template};
use crate::{
    api::{self, TypeRef, names, object},
    manifest::{FieldError, FieldPath, spec_of},
    policy::Binding,
};

/// A document of another project, checked as far as it can be without the others.
#[derive(Clone)]
pub(crate) enum Foreign {
    /// One of Kyverno's, translated for a default installation that has no exceptions.
    Policy(kyverno::Translated),
    Exception(Arc<kyverno::Exception>),
    Filters(Arc<kyverno::Filters>),
    Template(Arc<Template>),
    Constraint(Arc<Constraint>),
}

impl Foreign {
    /// `None` for an object that is neither project's.
    pub(crate) fn read(object: &Value) -> Result<Option<Self>, FieldError> {
        let kind = TypeRef::of(object);
        let foreign = if kyverno::claims(&kind, object) {
            kyverno::read(&kind, object)?
        } else if gatekeeper::claims(&kind) {
            let mut object = object.clone();
            object::drop_nulls(&mut object);
            gatekeeper::read(&kind, &object)?
        } else {
            return Ok(None);
        };
        if !names::is_dns_subdomain(object::name(object)) {
            let cause = format!("must be {}", names::DNS_SUBDOMAIN_RULE);
            return Err(FieldPath::of(&["metadata", "name"]).error(cause));
        }
        Ok(Some(foreign))
    }

    /// The fields of Gatekeeper's documents that have no effect, there as here.
    pub(crate) fn warnings(&self) -> &[FieldError] {
        match self {
            Self::Policy(_) | Self::Exception(_) | Self::Filters(_) => &[],
            Self::Template(template) => &template.warnings,
            Self::Constraint(constraint) => constraint.warning.as_slice(),
        }
    }
}

/// An AdmissionPolicy, as a manifest and compiled.
#[derive(Clone)]
pub(crate) struct Translation {
    /// As JSON text, which takes a fraction of a tree's memory.
    manifest: Arc<str>,
    pub(crate) binding: Arc<Binding>,
    /// For a ClusterPolicy, the name of the rule.
    pub(crate) rule: Option<String>,
}

impl Translation {
    /// It has the name, labels and annotations of the `original`.
    fn new(original: &Value, spec: &Value) -> Result<Self, FieldError> {
        Self::named(object::name(original), original, spec)
    }

    fn named(name: &str, original: &Value, spec: &Value) -> Result<Self, FieldError> {
        if name.len() > 253 {
            return Err(
                FieldPath::of(&["metadata", "name"]).error("would be longer than 253 characters")
            );
        }
        let manifest = manifest_of(api::policy::KIND, name, original, spec);
        let binding = Binding::compile_inline(name, spec_of(&manifest)?)?.into();
        Ok(Self { manifest: manifest.to_string().into(), binding, rule: None })
    }

    /// A policy that denies whatever this one matches, before preconditions and exceptions.
    pub(crate) fn selection(&self) -> Result<Arc<Binding>, String> {
        let mut manifest = self.manifest().map_err(|error| error.to_string())?;
        let spec = &mut manifest["spec"];
        let selects =
            |it: &&Value| !["preconditions", "not-excepted"].contains(&object::text(&it["name"]));
        spec["matchConditions"] =
            object::items(&spec["matchConditions"]).iter().filter(selects).cloned().collect();
        spec["validations"] = json!([{"expression": "false"}]);
        spec["mutations"] = json!([]);
        spec["existingViolations"] = "Deny".into();
        Ok(Self::new(&manifest, &manifest["spec"]).map_err(|error| error.to_string())?.binding)
    }

    pub(crate) fn manifest(&self) -> serde_json::Result<Value> {
        serde_json::from_str(&self.manifest)
    }
}

/// It has the labels and annotations of the `original`.
fn manifest_of(kind: &str, name: &str, original: &Value, spec: &Value) -> Value {
    let given = &original["metadata"];
    let mut manifest = json!({
        "apiVersion": format!("{}/{}", api::GROUP, api::VERSION),
        "kind": kind,
        "metadata": {"name": name, "labels": given["labels"], "annotations": given["annotations"]},
        "spec": spec,
    });
    object::drop_nulls(&mut manifest);
    if let Some(spec) = manifest["spec"].as_object_mut() {
        spec.retain(|field, list| field != "variables" || !object::items(list).is_empty());
    }
    object::drop_last_applied(&mut manifest);
    manifest
}

fn check_fields(map: &Value, at: &FieldPath, known: &[&str]) -> Result<(), FieldError> {
    let mut keys = map.as_object().into_iter().flat_map(serde_json::Map::keys);
    match keys.find(|key| !known.contains(&key.as_str())) {
        Some(key) => {
            Err(at.key(key).error(format!("unknown field; expected {}", known.join(", "))))
        }
        None => Ok(()),
    }
}

fn check_version(kind: &TypeRef, group: &str) -> Result<(), FieldError> {
    if kind.group() == group && ["v1", "v1beta1", "v1alpha1"].contains(&kind.version()) {
        return Ok(());
    }
    let cause = format!("must be v1, v1beta1 or v1alpha1 of {group} for a {}", kind.kind);
    Err(FieldPath::of(&["apiVersion"]).error(cause))
}

fn unsupported_kind(project: &str, kind: &TypeRef, advice: &str) -> FieldError {
    FieldPath::of(&["kind"]).error(format!("{project}'s {} is not supported: {advice}", kind.kind))
}

/// The mappings in the list `field` of a spec.
fn items_mut<'a>(
    spec: &'a mut Value,
    field: &str,
) -> impl Iterator<Item = &'a mut serde_json::Map<String, Value>> + use<'a> {
    let items = spec.get_mut(field).and_then(Value::as_array_mut);
    items.into_iter().flatten().filter_map(Value::as_object_mut)
}

/// Both projects take messages with line breaks, and any name for a condition. Kubernetes does not.
fn conform_texts(spec: &mut Value) {
    for validation in items_mut(spec, "validations") {
        if let Some(Value::String(message)) = validation.get_mut("message") {
            *message = on_one_line(message);
        }
    }
    let mut seen = std::collections::HashSet::new();
    for (index, condition) in items_mut(spec, "matchConditions").enumerate() {
        let name = condition.get("name").map_or("", object::text);
        if !names::is_qualified_name(name) || !seen.insert(name.to_owned()) {
            condition.insert("name".to_owned(), format!("lanyard.dev/condition-{index}").into());
        }
    }
}

fn on_one_line(text: &str) -> String {
    text.lines().map(str::trim).filter(|line| !line.is_empty()).collect::<Vec<_>>().join(" ")
}

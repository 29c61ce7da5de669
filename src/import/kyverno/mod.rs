//! Kyverno's policies, its PolicyExceptions, and the filters in its ConfigMap.
//!
//! A policy is translated for an [`Installation`], since the other two become a part of it.

mod autogen;
mod cel_kinds;
mod classic;
mod exception;
mod filters;
mod generate;
mod kinds;
mod logic;

use std::sync::Arc;

use serde_json::Value;

pub(crate) use self::{exception::Exception, filters::Filters, generate::Generator};
use super::{Foreign, Translation, check_version, items_mut, unsupported_kind};
use crate::{
    api::{TypeRef, names, object},
    manifest::{FieldError, FieldPath},
};

const GROUP: &str = "policies.kyverno.io";
const CLASSIC_GROUP: &str = "kyverno.io";
const CEL_KINDS: [&str; 4] = [
    "ValidatingPolicy",
    "MutatingPolicy",
    "NamespacedValidatingPolicy",
    "NamespacedMutatingPolicy",
];
const GENERATING_KINDS: [&str; 2] = ["GeneratingPolicy", "NamespacedGeneratingPolicy"];

/// What a policy is translated for.
pub(crate) struct Installation<'a> {
    pub(crate) filters: &'a Filters,
    pub(crate) exceptions: &'a [&'a Exception],
    /// Whether to write only what the API server's own CEL has, where there is a choice.
    pub(crate) is_native: bool,
}

/// What became of one policy.
#[derive(Clone, Default)]
pub(crate) struct Translated {
    pub(crate) policies: Vec<Translation>,
    pub(crate) generators: Vec<Generator>,
    /// The rules that have no translation, by name.
    pub(crate) refused: Vec<(String, FieldError)>,
    pub(crate) warnings: Vec<FieldError>,
}

/// A known kind in another group counts too, so that a typo cannot switch a policy off.
pub(super) fn claims(kind: &TypeRef, object: &Value) -> bool {
    [GROUP, CLASSIC_GROUP].contains(&kind.group())
        || CEL_KINDS.contains(&kind.kind.as_str())
        || GENERATING_KINDS.contains(&kind.kind.as_str())
        || Filters::claims(object)
}

pub(super) fn read(kind: &TypeRef, document: &Value) -> Result<Foreign, FieldError> {
    Ok(match kind.kind.as_str() {
        "ConfigMap" => Foreign::Filters(Arc::new(Filters::read(document)?)),
        "PolicyException" => {
            Foreign::Exception(Arc::new(Exception::read(&without_nulls(document))?))
        }
        _ => {
            let filters = &Filters::of_default_installation();
            Foreign::Policy(
                Installation { filters, exceptions: &[], is_native: false }.translate(document)?,
            )
        }
    })
}

impl Installation<'_> {
    pub(crate) fn translate(&self, policy: &Value) -> Result<Translated, FieldError> {
        let kind = TypeRef::of(policy);
        let policy = without_nulls(policy);
        match kind.kind.as_str() {
            "ClusterPolicy" | "Policy"
                if ["kyverno.io/v1", "kyverno.io/v2beta1"].contains(&&*kind.api_version) =>
            {
                classic::translate(&policy, self)
            }
            "ClusterPolicy" | "Policy" => {
                Err(FieldPath::of(&["apiVersion"])
                    .error("must be kyverno.io/v1 or kyverno.io/v2beta1"))
            }
            name if CEL_KINDS.contains(&name) => {
                check_version(&kind, GROUP)?;
                cel_kinds::translate(&policy, self)
            }
            name if GENERATING_KINDS.contains(&name) => {
                check_version(&kind, GROUP)?;
                generate::policy::translate(&policy, self)
            }
            _ => Err(unsupported_kind(
                "Kyverno",
                &kind,
                "Lanyard only validates, mutates and generates",
            )),
        }
    }

    /// Keeps the filtered requests from a `spec`. Returns a warning if it asks for such requests.
    fn narrow(&self, spec: &mut Value) -> Option<String> {
        let in_vain = self.filters.apply(spec).join(", ");
        (!in_vain.is_empty()).then(|| filters::warning(&in_vain))
    }
}

/// A null means nothing, but within a pattern or a patch.
fn without_nulls(value: &Value) -> Value {
    const VERBATIM: [&str; 5] =
        ["pattern", "anyPattern", "patchStrategicMerge", "value", "default"];
    match value {
        Value::Object(fields) => (fields.iter().filter(|(_, it)| !it.is_null()))
            .map(|(key, it)| {
                (
                    key.clone(),
                    if VERBATIM.contains(&key.as_str()) { it.clone() } else { without_nulls(it) },
                )
            })
            .collect(),
        Value::Array(items) => items.iter().map(without_nulls).collect(),
        scalar => scalar.clone(),
    }
}

/// `None` for a policy of a cluster-wide kind.
fn namespace_of(policy: &Value) -> Result<Option<&str>, FieldError> {
    let kind = object::text(&policy["kind"]);
    match object::namespace(policy) {
        _ if kind != "Policy" && !kind.starts_with("Namespaced") => Ok(None),
        "" => Ok(Some("default")),
        namespace if names::is_dns_label(namespace) => Ok(Some(namespace)),
        _ => Err(FieldPath::of(&["metadata", "namespace"])
            .error(format!("must be {}", names::DNS_LABEL_RULE))),
    }
}

/// An AdmissionPolicy has no namespace, so that becomes a part of its name.
fn name_of(policy: &Value) -> String {
    let namespace = namespace_of(policy).unwrap_or_default();
    namespace.into_iter().chain([object::name(policy)]).collect::<Vec<_>>().join(".")
}

/// Keeps a namespaced policy to the objects in its namespace, both those it judges and those it reads.
fn confine(spec: &mut Value, namespace: Option<&str>) {
    let Some(namespace) = namespace else { return };
    spec["lookupNamespace"] = namespace.into();
    filters::select_namespaces(spec, "In", &[namespace]);
    let constraints = &mut spec["matchConstraints"];
    let cluster_scoped = serde_json::json!({
        "apiGroups": ["*"], "apiVersions": ["*"], "operations": ["*"], "resources": ["*/*"], "scope": "Cluster",
    });
    filters::push(&mut constraints["excludeResourceRules"], cluster_scoped);
    for rule in items_mut(constraints, "resourceRules") {
        rule.entry("scope").or_insert("Namespaced".into());
    }
}

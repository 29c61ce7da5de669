//! The format of the cases. Each is kept from the others by the label `case: <name>`.

use serde::Deserialize;
use serde_json::{Value, json};

use super::outcome::Outcome;
use crate::support::objects::with;

/// Specs are merge patches on a policy for ConfigMaps, and on a binding that denies.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Case {
    pub(super) name: String,
    /// A spec, or a list of them. One with `mutations` is a MutatingAdmissionPolicy.
    policy: Value,
    binding: Option<Value>,
    #[serde(default)]
    requests: Vec<Probe>,
}

#[derive(Clone, Deserialize)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
pub(super) struct Probe {
    /// A merge patch on a ConfigMap in `shop`.
    pub(super) object: Value,
    /// Fields of the object that have nulls, which a merge patch would drop.
    verbatim: serde_json::Map<String, Value>,
    /// What the request is about, if it is not a create. It is a merge patch on `object`.
    pub(super) existing: Option<Value>,
    pub(super) method: String,
    /// Appended to the object's path.
    pub(super) subresource: String,
    /// The body for a subresource.
    pub(super) body: Option<Value>,
    pub(super) user: Option<String>,
    pub(super) expect: Expectation,
    /// False where Lanyard words an error in its own way.
    pub(super) same_text: bool,
    /// True if the answer depends on what only a cluster knows.
    pub(super) needs_cluster: bool,
}

impl Default for Probe {
    fn default() -> Self {
        Self {
            object: json!({}),
            verbatim: serde_json::Map::new(),
            existing: None,
            method: "POST".to_owned(),
            subresource: String::new(),
            body: None,
            user: None,
            expect: Expectation::default(),
            same_text: true,
            needs_cluster: false,
        }
    }
}

/// Keeps a case from passing because nothing happened on either side. The default is silence.
#[derive(Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct Expectation {
    denied: Option<String>,
    warned: Option<String>,
    audited: Option<String>,
    /// The values at these JSON pointers in the result; `null` for none.
    fields: serde_json::Map<String, Value>,
}

impl Expectation {
    pub(super) fn unmet(&self, outcome: &Outcome) -> Option<String> {
        let holds = |expected: &Option<String>, text: String| {
            expected.as_ref().map_or(text.is_empty(), |part| text.contains(part))
        };
        let is_met = holds(&self.denied, outcome.message.clone())
            && holds(&self.warned, outcome.warnings.iter().cloned().collect())
            && holds(
                &self.audited,
                outcome.audit_annotations.values().map(Value::to_string).collect(),
            )
            && !self.lacks_fields(outcome);
        (!is_met).then(|| format!("does not do what the case expects:\n  {outcome:?}"))
    }

    pub(super) fn lacks_fields(&self, outcome: &Outcome) -> bool {
        self.fields.iter().any(|(pointer, value)| {
            outcome.object.pointer(pointer).unwrap_or(&Value::Null) != value
        })
    }
}

impl Case {
    pub(super) fn documents(&self) -> Vec<Value> {
        let specs = self.policy.as_array().cloned().unwrap_or_else(|| vec![self.policy.clone()]);
        let mut documents = Vec::new();
        for (index, spec) in specs.iter().enumerate() {
            let name =
                if specs.len() == 1 { self.name.clone() } else { format!("{}-{index}", self.name) };
            let (kind, version, policy, binding) = match spec.get("mutations") {
                Some(_) => {
                    ("Mutating", "v1beta1", json!({"reinvocationPolicy": "Never"}), json!({}))
                }
                None => ("Validating", "v1", json!({}), json!({"validationActions": ["Deny"]})),
            };
            let rule = json!({"apiGroups": [""], "apiVersions": ["v1"], "operations": ["CREATE", "UPDATE"], "resources": ["configmaps"]});
            let constraints = json!({"resourceRules": [rule], "objectSelector": {"matchLabels": {"case": self.name}}});
            let policy = with(
                with(policy, &json!({"failurePolicy": "Fail", "matchConstraints": constraints})),
                spec,
            );
            let binding = with(
                with(binding, &json!({"policyName": name})),
                self.binding.as_ref().unwrap_or(&json!({})),
            );
            documents.extend([("", policy), ("Binding", binding)].map(|(suffix, spec)| {
                json!({
                    "apiVersion": format!("admissionregistration.k8s.io/{version}"),
                    "kind": format!("{kind}AdmissionPolicy{suffix}"),
                    "metadata": {"name": name},
                    "spec": spec,
                })
            }));
        }
        documents
    }

    pub(super) fn probes(&self) -> Vec<Probe> {
        let complete = |(index, probe): (usize, &Probe)| {
            let metadata = json!({"namespace": "shop", "name": format!("{}-{index}", self.name), "labels": {"case": self.name}});
            let mut object = with(
                json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata}),
                &probe.object,
            );
            object.as_object_mut().unwrap().extend(probe.verbatim.clone());
            let existing = probe.existing.as_ref().map(|patch| with(object.clone(), patch));
            Probe { object, existing, ..probe.clone() }
        };
        self.requests.iter().enumerate().map(complete).collect()
    }
}

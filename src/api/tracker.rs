//! The Tracker as people write it. The doc comments become the CRD's descriptions.

use std::{borrow::Cow, collections::BTreeMap};

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Serialize};

use super::{
    LabelSelector,
    hook::{Embedded, Hook},
    policy::{Compatibility, NamedExpression},
};

pub(crate) const KIND: &str = "Tracker";
pub(crate) const MAX_REFERENCES: usize = 64;
pub(crate) const MAX_GENERATED: usize = 64;
pub(crate) const MAX_PATH_LENGTH: usize = 1024;
pub(crate) const MAX_TIERS: usize = 16;

/// Which objects a kind of resource refers to, and how to wake it when one of them changes.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub(crate) struct TrackerSpec {
    /// The objects that have the references.
    pub(crate) parent: ParentSpec,
    /// CEL over `object`, which the other expressions read as `variables.<name>`.
    #[serde(default)]
    pub(crate) variables: Vec<NamedExpression>,
    /// What a parent refers to. Each can read the results of those before it. Only `generate`,
    /// a hook or a reconciler can do without any.
    #[serde(default)]
    #[schemars(length(max = MAX_REFERENCES))]
    #[schemars(extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["name"]))]
    pub(crate) references: Vec<Reference>,
    /// What to do when a parent's inputs change. Without it, Lanyard only labels and checks.
    pub(crate) on_change: Option<OnChange>,
    /// Makes all wake-ups wait. Labels, checks and the guard go on.
    #[serde(default)]
    pub(crate) suspend: bool,
    /// CEL over `object`, `variables` and `now()`: whether a wake-up must wait. It is looked at again each minute.
    pub(crate) suspend_when: Option<String>,
    /// Whether parents get labels. The default is true.
    pub(crate) label_parents: Option<bool>,
    /// The type of a condition to keep in each parent's `status.conditions`. For kinds that you own.
    pub(crate) status_condition: Option<String>,
    /// Gives the expressions another engine's functions. `lanyard convert` sets it.
    pub(crate) compatibility: Option<Compatibility>,
}

#[derive(Clone, Debug, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub(crate) struct ParentSpec {
    /// `group/version`, or `v1` for the core group.
    pub(crate) api_version: String,
    /// Any kind but Secret.
    pub(crate) kind: String,
    /// The labels that a parent must have.
    pub(crate) selector: Option<LabelSelector>,
    /// The labels that its namespace must have.
    pub(crate) namespace_selector: Option<LabelSelector>,
    /// CEL over `object` that must be true.
    pub(crate) when: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
#[schemars(extend("x-kubernetes-validations" = [{
    "rule": "[has(self.paths), has(self.podSpec), has(self.expression), has(self.firstOf), has(self.selector)].exists_one(given, given)",
    "message": "needs exactly one of paths, podSpec, expression, firstOf and selector",
}]))]
pub(crate) struct Reference {
    /// A CEL identifier, unique in this Tracker.
    pub(crate) name: String,
    /// RFC 9535 JSONPath queries. Each hit is a name, or an object with `name` or `secretName` and
    /// optionally `namespace`, `key`, `items[].key` and `optional`.
    #[schemars(length(min = 1))]
    pub(crate) paths: Option<Vec<String>>,
    /// The JSONPath of a pod spec: every place in it that names a Secret, or a ConfigMap.
    pub(crate) pod_spec: Option<String>,
    /// CEL that returns a list of hits. `{'namePattern': RE2}` stands for every Secret or ConfigMap
    /// with such a name.
    pub(crate) expression: Option<String>,
    /// Candidates in order. The first that exists wins.
    #[schemars(length(min = 1, max = MAX_TIERS))]
    pub(crate) first_of: Option<Vec<Tier>>,
    /// Every object with these labels.
    pub(crate) selector: Option<LabelSelector>,
    /// Of the related objects. The default is `v1`.
    pub(crate) api_version: Option<String>,
    /// Of the related objects. The default is `Secret`.
    pub(crate) kind: Option<String>,
    /// Where to look when a hit names no namespace. The default is the parent's.
    pub(crate) namespace: Option<String>,
    /// The field of a hit that names the key in use, or a list of such fields. The default is `key`.
    #[serde(default)]
    #[schemars(with = "KeyField")]
    pub(crate) key_field: Option<KeyField>,
    /// CEL: whether this reference applies to a parent.
    pub(crate) when: Option<String>,
    /// CEL that returns the names to leave out. Not for `firstOf` and `selector`.
    pub(crate) exclude: Option<String>,
    /// Keys that must be present.
    #[serde(default)]
    pub(crate) required_keys: Vec<String>,
    /// An `Output` is written by the parent's operator, and gets owner labels.
    #[serde(default)]
    pub(crate) role: Role,
    /// Whether a change wakes the parent. The default is true.
    pub(crate) wake: Option<bool>,
    /// CEL over `input`, one related object: whether its changes restart the parent.
    pub(crate) restart_when: Option<String>,
    /// Whether a parent's author may name objects outside its namespace.
    #[serde(default)]
    pub(crate) reach: Reach,
    /// For a parent whose object or key is missing. The default is `Warn`.
    pub(crate) when_missing: Option<Severity>,
    /// For a parent that names something out of reach. The default is `Warn`.
    #[serde(default)]
    pub(crate) when_forbidden: Severity,
    /// For a parent whose Output an older parent claims. The default is `Warn`.
    #[serde(default)]
    pub(crate) when_claimed: Severity,
    /// For deleting a Secret or ConfigMap, or a key, that a parent needs. The default is `Warn`.
    #[serde(default)]
    pub(crate) when_deleted: Severity,
    /// More labels for the Secret or ConfigMap, such as another operator's watch label.
    #[serde(default)]
    pub(crate) add_labels: BTreeMap<String, String>,
    /// Whether `generate`, a hook or a reconciler receives Secret values.
    #[serde(default)]
    pub(crate) send_data: bool,
}

/// It goes into stored revisions as it was written.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(untagged, expecting = "expected the name of a field, or a list of such names")]
pub(crate) enum KeyField {
    One(String),
    Several(Vec<String>),
}

impl KeyField {
    pub(crate) fn names(&self) -> &[String] {
        match self {
            Self::One(name) => std::slice::from_ref(name),
            Self::Several(names) => names,
        }
    }
}

impl JsonSchema for KeyField {
    fn schema_name() -> Cow<'static, str> {
        "KeyField".into()
    }

    /// A CRD cannot give a field two types, so it has none, and Lanyard checks it.
    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({"x-kubernetes-preserve-unknown-fields": true})
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
#[schemars(extend("x-kubernetes-validations" = [
    {"rule": "has(self.name) != has(self.nameExpression)", "message": "needs exactly one of name and nameExpression"},
    {"rule": "!has(self.__namespace__) || !has(self.namespaceExpression)", "message": "takes only one of namespace and namespaceExpression"},
]))]
pub(crate) struct Tier {
    pub(crate) name: Option<String>,
    /// CEL for the name. An empty result skips this candidate.
    pub(crate) name_expression: Option<String>,
    pub(crate) namespace: Option<String>,
    /// CEL for the namespace.
    pub(crate) namespace_expression: Option<String>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub(crate) enum Role {
    #[default]
    Input,
    Output,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, JsonSchema)]
// The numbers go into stored revisions.
pub(crate) enum Reach {
    #[default]
    OwnNamespace = 0,
    Granted = 1,
    Anywhere = 2,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Deserialize, JsonSchema)]
pub(crate) enum Severity {
    Allow,
    #[default]
    Warn,
    Deny,
}

#[derive(Clone, Debug, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
#[schemars(extend("x-kubernetes-validations" = [{
    "rule": "[has(self.setAnnotation), has(self.setLabel), has(self.restart), has(self.generate), has(self.hook), has(self.reconciler)].exists_one(given, given)",
    "message": "needs exactly one action",
}]))]
pub(crate) struct OnChange {
    /// Writes a new value to an annotation of the parent.
    pub(crate) set_annotation: Option<SetKey>,
    /// Writes a new value to a label of the parent.
    pub(crate) set_label: Option<SetKey>,
    /// Writes a new value to an annotation of its pod template, unless an input is missing.
    pub(crate) restart: Option<Restart>,
    /// Keeps the objects that these expressions return.
    #[schemars(length(min = 1, max = MAX_GENERATED))]
    pub(crate) generate: Option<Vec<Generated>>,
    /// With false, `generate` creates its objects once, and then leaves them to their users.
    pub(crate) synchronize: Option<bool>,
    /// With false, `generate` skips a parent that was last written before the Tracker came into force.
    pub(crate) generate_existing: Option<bool>,
    /// Calls an HTTP controller, in Metacontroller's format.
    pub(crate) hook: Option<Hook>,
    /// Calls the Rust reconciler that the program embedding Lanyard has for this Tracker.
    pub(crate) reconciler: Option<Embedded>,
}

#[derive(Clone, Debug, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub(crate) struct Generated {
    pub(crate) api_version: String,
    pub(crate) kind: String,
    /// CEL over `object`, `variables` and `related`: an object of that kind, or a list of them.
    pub(crate) expression: String,
}

#[derive(Clone, Debug, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct SetKey {
    /// The key that makes the parent's own operator reconcile it.
    pub(crate) key: String,
}

#[derive(Clone, Debug, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub(crate) struct Restart {
    /// Where the pod template is. The default is `$.spec.template`.
    pub(crate) template_path: Option<String>,
    /// CEL for a time such as `5m`, or an empty string: how long a restart waits after the first change.
    pub(crate) delay_expression: Option<String>,
    /// Restarts a few workloads at a time, and stops at one that does not finish its rollout.
    pub(crate) staged: Option<Staged>,
}

#[derive(Clone, Debug, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub(crate) struct Staged {
    /// How many of the workloads that wait on one changed input roll at once. The default is 1.
    #[schemars(range(min = 1))]
    pub(crate) max_concurrent: Option<i32>,
    /// How long a rollout may take before the other workloads are halted. The default is `5m`.
    pub(crate) timeout: Option<String>,
    /// How long a workload must stay ready to have finished. The default is `5s`.
    pub(crate) min_ready: Option<String>,
    /// CEL: whether the parent's rollout has finished. A Deployment, StatefulSet or DaemonSet needs none.
    pub(crate) ready_when: Option<String>,
}

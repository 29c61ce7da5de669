//! A ClusterPolicy as people write it.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize, de::IgnoredAny};
use serde_json::Value;

use crate::api::policy::RuleOperation;

/// The fields that start with `_` have no effect here.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
pub(super) struct Spec {
    /// Each is read by itself, so that a fault in one does not stop the others.
    pub(super) rules: Vec<Value>,
    pub(super) apply_rules: ApplyRules,
    pub(super) failure_policy: Option<String>,
    pub(super) validation_failure_action: Action,
    pub(super) validation_failure_action_overrides: Vec<Override>,
    pub(super) emit_warning: bool,
    pub(super) admission: Option<bool>,
    pub(super) background: Option<bool>,
    pub(super) generate_existing: bool,
    pub(super) webhook_configuration: Webhook,
    #[serde(rename = "schemaValidation")]
    _schema_validation: Option<IgnoredAny>,
    #[serde(rename = "webhookTimeoutSeconds")]
    _timeout: Option<IgnoredAny>,
    #[serde(rename = "mutateExistingOnPolicyUpdate")]
    _mutate_existing: Option<IgnoredAny>,
    #[serde(rename = "generateExistingOnPolicyUpdate")]
    _generate_on_update: Option<IgnoredAny>,
    #[serde(rename = "useServerSideApply")]
    _server_side_apply: Option<IgnoredAny>,
}

#[derive(Default, PartialEq, Deserialize)]
pub(super) enum ApplyRules {
    #[default]
    All,
    One,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
pub(super) struct Webhook {
    pub(super) failure_policy: Option<String>,
    pub(super) match_conditions: Vec<Value>,
    #[serde(rename = "timeoutSeconds")]
    _timeout: Option<IgnoredAny>,
}

#[derive(Clone, Copy, Default, PartialEq, Deserialize)]
pub(super) enum Action {
    #[default]
    #[serde(alias = "audit")]
    Audit,
    #[serde(alias = "enforce")]
    Enforce,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub(super) struct Override {
    pub(super) action: Action,
    pub(super) namespaces: Option<Vec<String>>,
    pub(super) namespace_selector: Option<Selector>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
pub(super) struct Rule {
    pub(super) name: String,
    pub(super) context: Vec<Entry>,
    #[serde(rename = "match")]
    pub(super) matches: Filter,
    pub(super) exclude: Filter,
    pub(super) preconditions: Value,
    pub(super) cel_preconditions: Vec<Value>,
    pub(super) validate: Option<Validate>,
    pub(super) mutate: Option<Mutate>,
    pub(super) generate: Value,
    pub(super) skip_background_requests: Option<bool>,
    #[serde(rename = "reportProperties")]
    _report_properties: Option<IgnoredAny>,
}

/// A `match` or an `exclude`, or one item of its `any` or `all`.
#[derive(Clone, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
pub(crate) struct Filter {
    pub(super) any: Vec<Self>,
    pub(super) all: Vec<Self>,
    pub(super) resources: Resources,
    pub(super) subjects: Vec<Subject>,
    pub(super) roles: Vec<String>,
    pub(super) cluster_roles: Vec<String>,
}

#[derive(Clone, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
pub(super) struct Resources {
    pub(super) kinds: Vec<String>,
    pub(super) operations: Vec<RuleOperation>,
    pub(super) name: String,
    pub(super) names: Vec<String>,
    pub(super) namespaces: Vec<String>,
    pub(super) annotations: Option<BTreeMap<String, String>>,
    pub(super) selector: Option<Selector>,
    pub(super) namespace_selector: Option<Selector>,
}

/// Unlike Kubernetes' own, it may have wildcards in `matchLabels`.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
pub(super) struct Selector {
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub(super) match_labels: BTreeMap<String, String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(super) match_expressions: Vec<Requirement>,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Requirement {
    pub(super) key: String,
    pub(super) operator: Presence,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(super) values: Vec<String>,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(super) enum Presence {
    In,
    NotIn,
    Exists,
    DoesNotExist,
}

#[derive(Clone, PartialEq, Deserialize)]
pub(super) struct Subject {
    pub(super) kind: SubjectKind,
    pub(super) name: String,
    #[serde(default)]
    pub(super) namespace: String,
}

#[derive(Clone, PartialEq, Deserialize)]
pub(super) enum SubjectKind {
    User,
    Group,
    ServiceAccount,
}

/// An entry of a `context`.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub(super) struct Entry {
    pub(super) name: String,
    pub(super) variable: Option<Variable>,
    pub(super) config_map: Option<ConfigMap>,
    pub(super) api_call: Option<ApiCall>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
pub(super) struct Variable {
    pub(super) value: Value,
    pub(super) jmes_path: String,
    pub(super) default: Value,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct ConfigMap {
    pub(super) name: String,
    #[serde(default)]
    pub(super) namespace: String,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
pub(super) struct ApiCall {
    pub(super) url_path: String,
    pub(super) method: Option<String>,
    pub(super) jmes_path: String,
    pub(super) default: Value,
    #[serde(rename = "data")]
    _body: Option<IgnoredAny>,
}

/// A rule's `validate`, or an item of its `foreach`.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
pub(super) struct Validate {
    pub(super) message: String,
    pub(super) failure_action: Option<Action>,
    pub(super) failure_action_overrides: Vec<Override>,
    pub(super) allow_existing_violations: Option<bool>,
    pub(super) pattern: Option<Value>,
    pub(super) any_pattern: Option<Vec<Value>>,
    pub(super) deny: Option<Deny>,
    pub(super) pod_security: Option<PodSecurity>,
    pub(super) cel: Option<Value>,
    pub(super) foreach: Vec<Self>,
    pub(super) list: String,
    pub(super) element_scope: Option<bool>,
    pub(super) context: Vec<Entry>,
    pub(super) preconditions: Value,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct Deny {
    pub(super) conditions: Value,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct PodSecurity {
    pub(super) level: String,
    pub(super) version: Option<String>,
    pub(super) exclude: Vec<Value>,
}

/// A rule's `mutate`, or an item of its `foreach`.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
pub(super) struct Mutate {
    pub(super) patch_strategic_merge: Option<Value>,
    pub(super) patches_json6902: String,
    pub(super) foreach: Vec<Self>,
    pub(super) list: String,
    pub(super) order: Option<Order>,
    pub(super) context: Vec<Entry>,
    pub(super) preconditions: Value,
    #[serde(rename = "mutateExistingOnPolicyUpdate")]
    _mutate_existing: Option<IgnoredAny>,
}

#[derive(PartialEq, Deserialize)]
pub(super) enum Order {
    Ascending,
    Descending,
}

impl Filter {
    /// Its items, and whether they must all hold. Without any, it is its own only item.
    pub(super) fn items(&self) -> (&[Self], bool) {
        match (&self.any[..], &self.all[..]) {
            ([], []) => (std::slice::from_ref(self), false),
            ([], all) => (all, true),
            (any, _) => (any, false),
        }
    }

    pub(super) fn names_users(&self) -> bool {
        !(self.subjects.is_empty() && self.roles.is_empty() && self.cluster_roles.is_empty())
    }
}

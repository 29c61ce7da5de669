//! Admission policies as people write them. The doc comments become the CRD's descriptions.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{
    LabelSelector, TypeRef,
    review::{Operation, Refusal},
};

pub(crate) const KIND: &str = "AdmissionPolicy";

/// CEL rules for admission: the specs of Kubernetes' two policy kinds in one, with the binding inline.
// Kubernetes' own policy kinds are read into this too, and the fields that they lack are refused.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub(crate) struct PolicySpec {
    /// The requests that the policy applies to.
    pub(crate) match_constraints: MatchResources,
    /// Expressions that must all be true for the policy to apply.
    #[serde(default)]
    pub(crate) match_conditions: Vec<NamedExpression>,
    /// Expressions that later ones read as `variables.<name>`, each evaluated on first use.
    #[serde(default)]
    pub(crate) variables: Vec<NamedExpression>,
    /// Expressions that must all be true for the request to pass.
    #[serde(default)]
    pub(crate) validations: Vec<Validation>,
    /// Changes to the object, made in order and before any validation.
    #[serde(default)]
    pub(crate) mutations: Vec<Mutation>,
    /// Whether the mutations run a second time, to see later ones. The default is `Never`.
    pub(crate) reinvocation_policy: Option<ReinvocationPolicy>,
    /// Values to add to the request's audit event.
    #[serde(default)]
    pub(crate) audit_annotations: Vec<AuditAnnotation>,
    /// Whether an error counts as a failed validation (`Fail`, the default) or is ignored.
    #[serde(default)]
    pub(crate) failure_policy: FailurePolicy,
    /// What a failed validation leads to. The default is `[Deny]`.
    pub(crate) validation_actions: Option<Vec<ValidationAction>>,
    /// The kind of the objects that expressions read as `params`.
    pub(crate) param_kind: Option<TypeRef>,
    /// Which objects of `paramKind` to use. The policy is evaluated once for each.
    pub(crate) param_ref: Option<ParamRef>,
    /// The Tracker whose references expressions read as `related.<reference>`.
    pub(crate) tracker: Option<String>,
    /// Whether validations of Pods also judge the Pod that a workload would make.
    pub(crate) expand_pod_templates: Option<bool>,
    /// For an update whose old object failed the same validation. The default is `Deny`.
    pub(crate) existing_violations: Option<ExistingViolations>,
    /// Whether audits judge stored objects by this policy. The default is true.
    pub(crate) background: Option<bool>,
    /// Whether an `ApplyConfiguration` may replace an atomic list or map. The default is false.
    pub(crate) replace_atomic_fields: Option<bool>,
    /// The only namespace in which `resource.Get` and `resource.List` may read.
    pub(crate) lookup_namespace: Option<String>,
    /// Evaluates the policy with another engine's functions and rules. `lanyard convert` sets it.
    pub(crate) compatibility: Option<Compatibility>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, JsonSchema)]
pub(crate) enum Compatibility {
    Kyverno,
    KyvernoClassic,
    KyvernoClassicCel,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, JsonSchema)]
pub(crate) enum ExistingViolations {
    Deny,
    Warn,
}

/// The spec of a ValidatingAdmissionPolicyBinding or MutatingAdmissionPolicyBinding.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub(crate) struct BindingSpec {
    pub(crate) policy_name: String,
    pub(crate) param_ref: Option<ParamRef>,
    #[serde(default)]
    pub(crate) match_resources: MatchResources,
    pub(crate) validation_actions: Option<Vec<ValidationAction>>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub(crate) struct MatchResources {
    /// A request must match one of these.
    #[serde(default)]
    pub(crate) resource_rules: Vec<Rule>,
    /// A request must match none of these.
    #[serde(default)]
    pub(crate) exclude_resource_rules: Vec<Rule>,
    /// The labels that the object's namespace must have.
    #[serde(default)]
    #[schemars(skip_serializing_if = "LabelSelector::is_empty")]
    pub(crate) namespace_selector: LabelSelector,
    /// The labels that the object must have, before or after the request.
    #[serde(default)]
    #[schemars(skip_serializing_if = "LabelSelector::is_empty")]
    pub(crate) object_selector: LabelSelector,
    /// Whether requests for other versions of a resource match too (`Equivalent`, the default).
    #[serde(default)]
    pub(crate) match_policy: MatchPolicy,
    /// Whether a rule's name also matches a `generateName` that starts with it, as in Kyverno.
    #[serde(skip)]
    pub(crate) matches_generated_names: bool,
}

#[derive(
    Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema,
)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub(crate) struct Rule {
    /// API groups; `""` is the core group and `*` is all.
    pub(crate) api_groups: Vec<String>,
    /// API versions; `*` is all.
    pub(crate) api_versions: Vec<String>,
    /// Plural names, such as `secrets`, `pods/exec`, `*` or `*/*`.
    pub(crate) resources: Vec<String>,
    pub(crate) operations: Vec<RuleOperation>,
    /// Object names; none means all.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) resource_names: Vec<String>,
    #[serde(default)]
    pub(crate) scope: Scope,
}

#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema,
)]
#[serde(rename_all = "UPPERCASE")]
pub(crate) enum RuleOperation {
    Create,
    Update,
    Delete,
    Connect,
    #[serde(rename = "*")]
    All,
}

impl RuleOperation {
    pub(crate) fn covers(self, operation: Operation) -> bool {
        matches!(
            (self, operation),
            (Self::All, _)
                | (Self::Create, Operation::Create)
                | (Self::Update, Operation::Update)
                | (Self::Delete, Operation::Delete)
                | (Self::Connect, Operation::Connect)
        )
    }
}

#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema,
)]
pub(crate) enum Scope {
    Cluster,
    Namespaced,
    #[default]
    #[serde(rename = "*")]
    All,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, JsonSchema)]
pub(crate) enum MatchPolicy {
    Exact,
    #[default]
    Equivalent,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, JsonSchema)]
pub(crate) enum FailurePolicy {
    #[default]
    Fail,
    Ignore,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub(crate) enum ValidationAction {
    Deny,
    Warn,
    Audit,
}

#[derive(Clone, Debug, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct NamedExpression {
    pub(crate) name: String,
    pub(crate) expression: String,
}

#[derive(Clone, Debug, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub(crate) struct Validation {
    /// CEL that is true for an acceptable request.
    pub(crate) expression: String,
    /// What to say when it is false.
    pub(crate) message: Option<String>,
    /// CEL for that text. If it fails, `message` is used.
    pub(crate) message_expression: Option<String>,
    /// The reason, and so the HTTP code, of the denial. The default is `Forbidden`. On `Invalid`, a client that applies by force deletes the object.
    pub(crate) reason: Option<Reason>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, JsonSchema)]
pub(crate) enum Reason {
    Unauthorized,
    Forbidden,
    RequestEntityTooLarge,
    Invalid,
}

impl Reason {
    pub(crate) fn refusal(self, message: String) -> Refusal {
        let (reason, code) = match self {
            Self::Unauthorized => ("Unauthorized", 401),
            Self::Forbidden => ("Forbidden", 403),
            Self::RequestEntityTooLarge => ("RequestEntityTooLarge", 413),
            Self::Invalid => ("Invalid", 422),
        };
        Refusal { code, reason, message }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub(crate) struct Mutation {
    /// Which of the two other fields is set.
    pub(crate) patch_type: PatchType,
    /// CEL for a partial `Object{...}`, which is merged in by the kind's schema.
    pub(crate) apply_configuration: Option<Expression>,
    /// CEL for a list of `JSONPatch{op, path, from, value}`.
    pub(crate) json_patch: Option<Expression>,
}

#[derive(Clone, Debug, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct Expression {
    pub(crate) expression: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, JsonSchema)]
pub(crate) enum PatchType {
    ApplyConfiguration,
    JSONPatch,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, JsonSchema)]
pub(crate) enum ReinvocationPolicy {
    Never,
    IfNeeded,
}

#[derive(Clone, Debug, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub(crate) struct AuditAnnotation {
    pub(crate) key: String,
    /// CEL for the value. `null` or an empty string adds nothing.
    pub(crate) value_expression: String,
}

#[derive(Clone, Debug, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub(crate) struct ParamRef {
    /// One object by name. Give this or `selector`.
    pub(crate) name: Option<String>,
    /// Every object with these labels.
    pub(crate) selector: Option<LabelSelector>,
    /// Where a namespaced kind is looked up. The default is the request's namespace.
    pub(crate) namespace: Option<String>,
    /// Whether finding none skips the policy (`Allow`) or is an error (`Deny`).
    pub(crate) parameter_not_found_action: Option<NotFoundAction>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, JsonSchema)]
pub(crate) enum NotFoundAction {
    Allow,
    Deny,
}

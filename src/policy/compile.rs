//! From a policy's spec to programs.

use super::{derived, environment, portable::Portable, semantics::Semantics, shape};
use crate::{
    api::{
        TypeRef,
        policy::{
            self, ExistingViolations, FailurePolicy, MatchResources, NamedExpression, PatchType,
            PolicySpec, Reason, ReinvocationPolicy,
        },
    },
    cel::{Env, Program, Type},
    manifest::{FieldError, FieldPath},
};

/// The kind that a policy was written as.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Dialect {
    Validating,
    Mutating,
    Lanyard,
}

impl Dialect {
    pub(crate) fn kind(self) -> &'static str {
        match self {
            Self::Validating => "ValidatingAdmissionPolicy",
            Self::Mutating => "MutatingAdmissionPolicy",
            Self::Lanyard => policy::KIND,
        }
    }

    /// The reason of a denial that names none. Kubernetes' own kinds keep the API server's.
    pub(super) fn default_reason(self) -> Reason {
        if self == Self::Lanyard { Reason::Forbidden } else { Reason::Invalid }
    }
}

#[expect(clippy::struct_excessive_bools, reason = "they are independent of each other")]
pub(crate) struct Policy {
    pub(crate) dialect: Dialect,
    pub(crate) name: String,
    pub(super) constraints: MatchResources,
    pub(super) on_failure: FailurePolicy,
    pub(super) param_kind: Option<TypeRef>,
    pub(crate) tracker: Option<String>,
    pub(super) env: Env,
    pub(super) conditions: Vec<Program>,
    pub(super) portable: Portable,
    pub(super) variable_count: usize,
    pub(super) validations: Vec<Validation>,
    pub(super) annotations: Vec<Annotation>,
    pub(super) mutations: Vec<Mutation>,
    pub(super) reinvokes: bool,
    pub(super) expands_pod_templates: bool,
    /// A policy of Kyverno's that has its own rules for workloads would otherwise judge them twice.
    pub(super) refuses_expansion: bool,
    pub(crate) is_audited: bool,
    pub(super) replaces_atomics: bool,
    pub(super) semantics: Semantics,
    /// Whether its rules for workloads are those that Kyverno generates from one for Pods.
    pub(super) has_generated_rules: bool,
    pub(super) existing_violations: ExistingViolations,
    // Building these two inputs costs more than most expressions do.
    pub(super) reads_request: bool,
    pub(super) reads_namespace: bool,
}

pub(super) struct Validation {
    pub(super) check: Program,
    pub(super) message_expression: Option<Program>,
    pub(super) message: String,
    pub(super) reason: Option<Reason>,
}

pub(super) struct Annotation {
    pub(super) key: String,
    pub(super) value: Program,
}

pub(super) struct Mutation {
    pub(super) patch_type: PatchType,
    pub(super) program: Program,
}

impl Policy {
    pub(crate) fn compile(
        dialect: Dialect,
        name: &str,
        spec: &PolicySpec,
    ) -> Result<Self, FieldError> {
        let at = FieldPath::of(&["spec"]);
        shape::check(dialect, spec, &at)?;
        let mut env = environment::of(dialect);
        env.confine_lookups(spec.lookup_namespace.as_deref());
        let semantics = Semantics::of(spec.compatibility);
        if semantics.has_kyverno_dialect {
            env = env.with_kyverno_dialect();
        }
        if spec.param_kind.is_none() {
            env = env.without(environment::PARAMS);
        }
        if spec.tracker.is_none() {
            env = env.without(environment::RELATED);
        }
        each(&spec.variables, &at.key("variables"), |NamedExpression { name, expression }, at| {
            env.define_variable(name, expression).map_err(|error| at.key("expression").error(error))
        })?;
        let for_conditions =
            if dialect == Dialect::Lanyard { &env } else { &env.without("variables") };
        let conditions =
            each(&spec.match_conditions, &at.key("matchConditions"), |condition, at| {
                program(for_conditions, &condition.expression, &[Type::Bool], &at.key("expression"))
            })?;
        let validations = each(&spec.validations, &at.key("validations"), |spec, at| {
            Validation::compile(&env, spec, at)
        })?;
        let annotations =
            each(&spec.audit_annotations, &at.key("auditAnnotations"), |spec, at| {
                let value = program(
                    &env,
                    &spec.value_expression,
                    &[Type::String, Type::Null],
                    &at.key("valueExpression"),
                )?;
                Ok(Annotation { key: spec.key.clone(), value })
            })?;
        let mutations = each(&spec.mutations, &at.key("mutations"), |spec, at| {
            Mutation::compile(&env.with_mutation_types(), spec, at)
        })?;
        let mut policy = Self {
            dialect,
            name: name.to_owned(),
            constraints: MatchResources {
                matches_generated_names: semantics.matches_generated_names,
                ..spec.match_constraints.clone()
            },
            on_failure: spec.failure_policy,
            param_kind: spec.param_kind.clone(),
            tracker: spec.tracker.clone(),
            env,
            conditions,
            portable: Portable::default(),
            variable_count: spec.variables.len(),
            validations,
            annotations,
            mutations,
            reinvokes: spec.reinvocation_policy == Some(ReinvocationPolicy::IfNeeded),
            expands_pod_templates: spec.expand_pod_templates == Some(true),
            refuses_expansion: semantics.has_own_workload_rules
                && spec.expand_pod_templates == Some(false),
            is_audited: spec.background != Some(false),
            replaces_atomics: spec.replace_atomic_fields == Some(true),
            semantics,
            has_generated_rules: semantics.has_own_workload_rules
                && derived::has_generated_rules(&spec.match_constraints),
            existing_violations: spec.existing_violations.unwrap_or(ExistingViolations::Deny),
            reads_request: false,
            reads_namespace: false,
        };
        policy.reads_request = policy.reads(environment::REQUEST);
        policy.reads_namespace = policy.reads(environment::NAMESPACE);
        Ok(policy)
    }

    /// A mutation may write to them without reading them.
    pub(crate) fn needs_managed_fields(&self) -> bool {
        let paths = ["object.metadata.managedFields", "oldObject.metadata.managedFields"];
        !self.mutations.is_empty()
            || self.programs().any(|program| paths.iter().any(|path| program.can_see(path)))
    }

    /// Whether a validation, or for `None` the whole evaluation, may fail because of who writes.
    ///
    /// Conditions that leave some users out do not count for one that looks only at the new object.
    pub(super) fn depends_on_writer(&self, index: Option<usize>) -> bool {
        let reads_writer = |program: &Program| {
            program.can_see("request.userInfo") || program.reads(environment::AUTHORIZER)
        };
        let check = index.and_then(|index| self.validations.get(index)).map(|it| &it.check);
        let is_about_content = check.is_some_and(|it| it.reads("object") && !it.reads("oldObject"));
        check.is_some_and(reads_writer)
            || !is_about_content && self.conditions.iter().any(reads_writer)
    }

    pub(super) fn reads(&self, input: &str) -> bool {
        self.programs().any(|program| program.reads(input))
    }

    fn programs(&self) -> impl Iterator<Item = &Program> {
        let validations = self.validations.iter();
        (self.conditions.iter())
            .chain(validations.flat_map(|validation| {
                [&validation.check].into_iter().chain(&validation.message_expression)
            }))
            .chain(self.annotations.iter().map(|annotation| &annotation.value))
            .chain(self.mutations.iter().map(|mutation| &mutation.program))
    }
}

impl Validation {
    fn compile(env: &Env, spec: &policy::Validation, at: &FieldPath) -> Result<Self, FieldError> {
        let check = program(env, &spec.expression, &[Type::Bool], &at.key("expression"))?;
        let message =
            match spec.message.as_deref().filter(|message| !message.is_empty()).map(str::trim) {
                None => format!("failed expression: {}", spec.expression.trim()),
                Some("") => return Err(at.key("message").error("must not be blank")),
                Some(message) if message.contains(['\n', '\r']) => {
                    return Err(at.key("message").error("must not contain line breaks"));
                }
                Some(message) => message.to_owned(),
            };
        let message_expression = (spec.message_expression.as_deref())
            .filter(|source| !source.is_empty())
            .map(|source| {
                program(
                    &env.without(environment::AUTHORIZER),
                    source,
                    &[Type::String],
                    &at.key("messageExpression"),
                )
            })
            .transpose()?;
        Ok(Self { check, message_expression, message, reason: spec.reason })
    }
}

impl Mutation {
    fn compile(env: &Env, spec: &policy::Mutation, at: &FieldPath) -> Result<Self, FieldError> {
        let (field, given, other, expected) = match spec.patch_type {
            PatchType::ApplyConfiguration => (
                "applyConfiguration",
                &spec.apply_configuration,
                &spec.json_patch,
                Type::mutation_object(),
            ),
            PatchType::JSONPatch => (
                "jsonPatch",
                &spec.json_patch,
                &spec.apply_configuration,
                Type::list(Type::json_patch()),
            ),
        };
        let (Some(given), None) = (given, other) else {
            return Err(at.key("patchType").error(format!("needs `{field}`, and not the other")));
        };
        let program =
            program(env, &given.expression, &[expected], &at.key(field).key("expression"))?;
        Ok(Self { patch_type: spec.patch_type, program })
    }
}

fn each<Spec, Compiled>(
    specs: &[Spec],
    list: &FieldPath,
    mut compile: impl FnMut(&Spec, &FieldPath) -> Result<Compiled, FieldError>,
) -> Result<Vec<Compiled>, FieldError> {
    specs.iter().enumerate().map(|(index, spec)| compile(spec, &list.index(index))).collect()
}

fn program(
    env: &Env,
    source: &str,
    expected: &[Type],
    at: &FieldPath,
) -> Result<Program, FieldError> {
    env.compile(source, expected).map_err(|error| at.error(error))
}

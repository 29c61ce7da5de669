//! From a policy's spec to programs, refusing what kube-apiserver would refuse.

use super::{environment, matching};
use crate::{
    api::{
        TypeRef, names,
        policy::{self, FailurePolicy, MatchResources, NamedExpression, PolicySpec, Reason},
    },
    cel::{Env, Program, Type},
    manifest::{FieldError, FieldPath},
};

const MAX_MATCH_CONDITIONS: usize = 64;
const MAX_AUDIT_ANNOTATIONS: usize = 20;

/// The kind that a policy was written as.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Dialect {
    Validating,
    Lanyard,
}

impl Dialect {
    pub(crate) fn kind(self) -> &'static str {
        match self {
            Self::Validating => "ValidatingAdmissionPolicy",
            Self::Lanyard => policy::KIND,
        }
    }
}

pub(crate) struct Policy {
    pub(crate) dialect: Dialect,
    pub(crate) name: String,
    pub(super) constraints: MatchResources,
    pub(super) on_failure: FailurePolicy,
    pub(super) param_kind: Option<TypeRef>,
    pub(super) env: Env,
    pub(super) conditions: Vec<Program>,
    pub(super) variable_count: usize,
    pub(super) validations: Vec<Validation>,
    pub(super) annotations: Vec<Annotation>,
    // Building these two inputs costs more than most expressions do.
    pub(super) reads_request: bool,
    pub(super) reads_namespace: bool,
}

pub(super) struct Validation {
    pub(super) check: Program,
    pub(super) message_expression: Option<Program>,
    pub(super) message: String,
    pub(super) reason: Reason,
}

pub(super) struct Annotation {
    pub(super) key: String,
    pub(super) value: Program,
}

impl Policy {
    pub(crate) fn compile(
        dialect: Dialect,
        name: &str,
        spec: &PolicySpec,
    ) -> Result<Self, FieldError> {
        let at = FieldPath::of(&["spec"]);
        check_shape(dialect, spec, &at)?;
        let mut env = environment::all_inputs();
        if spec.param_kind.is_none() {
            env = env.without(environment::PARAMS);
        }
        let conditions = each(
            &spec.match_conditions,
            &at.key("matchConditions"),
            |condition, at| {
                program(
                    &env.without("variables"),
                    &condition.expression,
                    &[Type::Bool],
                    &at.key("expression"),
                )
            },
        )?;
        each(
            &spec.variables,
            &at.key("variables"),
            |NamedExpression { name, expression }, at| {
                env.define_variable(name, expression)
                    .map_err(|error| at.key("expression").error(error))
            },
        )?;
        let validations = each(&spec.validations, &at.key("validations"), |spec, at| {
            Validation::compile(&env, spec, at)
        })?;
        let annotations = each(
            &spec.audit_annotations,
            &at.key("auditAnnotations"),
            |spec, at| {
                let value = program(
                    &env,
                    &spec.value_expression,
                    &[Type::String, Type::Null],
                    &at.key("valueExpression"),
                )?;
                Ok(Annotation {
                    key: spec.key.clone(),
                    value,
                })
            },
        )?;
        let mut policy = Self {
            dialect,
            name: name.to_owned(),
            constraints: spec.match_constraints.clone(),
            on_failure: spec.failure_policy,
            param_kind: spec.param_kind.clone(),
            env,
            conditions,
            variable_count: spec.variables.len(),
            validations,
            annotations,
            reads_request: false,
            reads_namespace: false,
        };
        policy.reads_request = policy.reads(environment::REQUEST);
        policy.reads_namespace = policy.reads(environment::NAMESPACE);
        Ok(policy)
    }

    fn reads(&self, input: &str) -> bool {
        let validations = self.validations.iter();
        let mut programs = (self.conditions.iter())
            .chain(validations.flat_map(|validation| {
                [&validation.check]
                    .into_iter()
                    .chain(&validation.message_expression)
            }))
            .chain(self.annotations.iter().map(|annotation| &annotation.value));
        programs.any(|program| program.reads(input))
    }
}

impl Validation {
    fn compile(env: &Env, spec: &policy::Validation, at: &FieldPath) -> Result<Self, FieldError> {
        let check = program(env, &spec.expression, &[Type::Bool], &at.key("expression"))?;
        let message = match spec
            .message
            .as_deref()
            .filter(|message| !message.is_empty())
            .map(str::trim)
        {
            None => format!("failed expression: {}", spec.expression.trim()),
            Some("") => return Err(at.key("message").error("must not be blank")),
            Some(message) if message.contains(['\n', '\r']) => {
                return Err(at.key("message").error("must not contain line breaks"));
            }
            Some(message) => message.to_owned(),
        };
        let message_expression = (spec.message_expression.as_deref())
            .filter(|source| !source.is_empty())
            .map(|source| program(env, source, &[Type::String], &at.key("messageExpression")))
            .transpose()?;
        Ok(Self {
            check,
            message_expression,
            message,
            reason: spec.reason,
        })
    }
}

/// Everything that can be checked without compiling an expression.
fn check_shape(dialect: Dialect, spec: &PolicySpec, at: &FieldPath) -> Result<(), FieldError> {
    if dialect != Dialect::Lanyard {
        let inline = [
            ("validationActions", spec.validation_actions.is_some()),
            ("paramRef", spec.param_ref.is_some()),
        ];
        if let Some((field, _)) = inline.iter().find(|(_, is_set)| *is_set) {
            return Err(at.key(field).error(format!(
                "a {} has this field in its binding",
                dialect.kind()
            )));
        }
    }
    if spec.match_constraints.resource_rules.is_empty() {
        return Err(at
            .key("matchConstraints")
            .key("resourceRules")
            .error("needs at least one rule"));
    }
    matching::validate(&spec.match_constraints, &at.key("matchConstraints"))?;
    if let Some(kind) = &spec.param_kind {
        kind.validate()
            .map_err(|(field, cause)| at.key("paramKind").key(field).error(cause))?;
    }
    if spec.validations.is_empty() && spec.audit_annotations.is_empty() {
        return Err(at
            .key("validations")
            .error("the policy would do nothing: it needs at least one"));
    }
    for (field, count, limit) in [
        (
            "matchConditions",
            spec.match_conditions.len(),
            MAX_MATCH_CONDITIONS,
        ),
        (
            "auditAnnotations",
            spec.audit_annotations.len(),
            MAX_AUDIT_ANNOTATIONS,
        ),
    ] {
        if count > limit {
            return Err(at
                .key(field)
                .error(format!("may have at most {limit} items")));
        }
    }
    let qualified = (
        names::is_qualified_name as fn(&str) -> bool,
        names::QUALIFIED_NAME_RULE,
    );
    let identifier = (
        names::is_cel_identifier as fn(&str) -> bool,
        "a CEL identifier",
    );
    let unprefixed: (fn(&str) -> bool, _) = (
        |key| !key.is_empty() && names::is_label_value(key),
        "at most 63 letters, digits, '-', '_' and '.'",
    );
    check_names(
        spec.match_conditions.iter().map(|item| &item.name),
        &at.key("matchConditions"),
        "name",
        qualified,
    )?;
    check_names(
        spec.variables.iter().map(|item| &item.name),
        &at.key("variables"),
        "name",
        identifier,
    )?;
    check_names(
        spec.audit_annotations.iter().map(|item| &item.key),
        &at.key("auditAnnotations"),
        "key",
        unprefixed,
    )
}

fn check_names<'a>(
    names: impl Iterator<Item = &'a String>,
    list: &FieldPath,
    field: &str,
    (is_valid, rule): (fn(&str) -> bool, &str),
) -> Result<(), FieldError> {
    let mut seen = std::collections::HashSet::new();
    for (index, name) in names.enumerate() {
        if !is_valid(name) {
            return Err(list
                .index(index)
                .key(field)
                .error(format!("must be {rule}")));
        }
        if !seen.insert(name) {
            return Err(list
                .index(index)
                .key(field)
                .error(format!("an earlier item has the same {field}")));
        }
    }
    Ok(())
}

fn each<Spec, Compiled>(
    specs: &[Spec],
    list: &FieldPath,
    mut compile: impl FnMut(&Spec, &FieldPath) -> Result<Compiled, FieldError>,
) -> Result<Vec<Compiled>, FieldError> {
    specs
        .iter()
        .enumerate()
        .map(|(index, spec)| compile(spec, &list.index(index)))
        .collect()
}

fn program(
    env: &Env,
    source: &str,
    expected: &[Type],
    at: &FieldPath,
) -> Result<Program, FieldError> {
    env.compile(source, expected)
        .map_err(|error| at.error(error))
}

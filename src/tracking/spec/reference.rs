//! One reference of a Tracker, checked and compiled.

use std::sync::Arc;

use serde_json_path::JsonPath;

use crate::{
    api::{
        LabelSelector, TypeRef, names,
        policy::NamedExpression,
        tracker::{self, MAX_PATH_LENGTH, MAX_TIERS, Role, Severity},
    },
    cel::{Env, Program, Type},
    manifest::{FieldError, FieldPath},
    tracking::{WatchSpec, spec::tracker::check_user_key},
};

#[derive(Debug)]
pub(crate) struct Reference {
    pub(crate) kind: TypeRef,
    pub(in crate::tracking) source: Naming,
    pub(in crate::tracking) when: Option<Program>,
    pub(in crate::tracking) exclude: Option<Program>,
    /// It sees one related object, and not the parent.
    pub(in crate::tracking) restart_when: Option<Program>,
    pub(crate) spec: tracker::Reference,
    /// For one that a `customize` hook asked for, whose answer the parent's author has a say in.
    pub(in crate::tracking) custom: Option<Custom>,
}

#[derive(Debug)]
pub(in crate::tracking) struct Custom {
    /// Looks in the namespaces with these labels, instead of in one.
    pub(in crate::tracking) namespaces: Option<LabelSelector>,
}

/// How a reference names its candidates.
#[derive(Debug)]
pub(in crate::tracking) enum Naming {
    Paths(Vec<JsonPath>),
    PodSpec(JsonPath),
    Expression(Program),
    FirstOf(Vec<Tier>),
    Selector(Arc<WatchSpec>),
}

#[derive(Debug)]
pub(in crate::tracking) struct Tier {
    pub(in crate::tracking) name: Text,
    pub(in crate::tracking) namespace: Option<Text>,
}

#[derive(Debug)]
pub(in crate::tracking) enum Text {
    Literal(String),
    Computed(Program),
}

impl Tier {
    pub(in crate::tracking) fn programs(&self) -> impl Iterator<Item = &Program> {
        [&self.name].into_iter().chain(&self.namespace).filter_map(Text::program)
    }
}

impl Text {
    pub(super) fn program(&self) -> Option<&Program> {
        if let Self::Computed(program) = self { Some(program) } else { None }
    }
}

impl Reference {
    pub(in crate::tracking) fn compile(
        spec: &tracker::Reference,
        earlier: &[Self],
        parent_env: &Env,
        at: &FieldPath,
    ) -> Result<Self, FieldError> {
        if !names::is_cel_identifier(&spec.name) {
            return Err(at
                .key("name")
                .error("must be a CEL identifier, such as `clientCertificate`"));
        }
        if earlier.iter().any(|earlier| earlier.spec.name == spec.name) {
            return Err(at.key("name").error("an earlier reference has the same name"));
        }
        let kind = TypeRef::new(
            spec.api_version.as_deref().unwrap_or("v1"),
            spec.kind.as_deref().unwrap_or("Secret"),
        );
        kind.validate().map_err(|(field, cause)| at.key(field).error(cause))?;
        check_namespace(spec.namespace.as_deref(), at)?;
        check_options(spec, &kind, at)?;
        let (env, mut input_env) =
            (with_related(parent_env, earlier.iter().map(|it| &it.spec)), Env::new());
        input_env.declare("input", Type::Dyn);
        let optional = |env, source: &Option<String>, expected, field| {
            optional_program(env, source.as_deref(), &expected, &at.key(field))
        };
        Ok(Self {
            source: Naming::compile(spec, &kind, &env, at)?,
            kind,
            when: optional(&env, &spec.when, Type::Bool, "when")?,
            exclude: optional(&env, &spec.exclude, Type::list(Type::Dyn), "exclude")?,
            restart_when: optional(&input_env, &spec.restart_when, Type::Bool, "restartWhen")?,
            spec: spec.clone(),
            custom: None,
        })
    }

    pub(crate) fn is_input(&self) -> bool {
        self.spec.role == Role::Input
    }

    /// Whether a call gets values of its objects, which are not kept and so take a read.
    pub(crate) fn is_read_whole(&self) -> bool {
        self.kind.holds_data() && (self.spec.send_data || !self.kind.is_secret())
    }

    pub(crate) fn wakes(&self) -> bool {
        self.is_input() && self.spec.wake != Some(false)
    }

    pub(in crate::tracking) fn when_missing(&self) -> Severity {
        self.spec.when_missing.unwrap_or_default()
    }

    /// What to do about deleting one of its objects. Only a Secret or ConfigMap input is guarded.
    pub(crate) fn when_deleted(&self) -> Severity {
        if self.is_input() && self.kind.holds_data() {
            self.spec.when_deleted
        } else {
            Severity::Allow
        }
    }

    /// Whether new pods may need its objects in order to start. A hit can say that it is optional; a
    /// chain or a selector has only `whenMissing: Allow` for that.
    pub(in crate::tracking) fn may_stop_pods(&self) -> bool {
        let has_hits = !matches!(self.source, Naming::FirstOf(_) | Naming::Selector(_));
        self.wakes() && (has_hits || self.when_missing() > Severity::Allow)
    }

    pub(crate) fn selection(&self) -> Option<&Arc<WatchSpec>> {
        if let Naming::Selector(watch_spec) = &self.source { Some(watch_spec) } else { None }
    }

    pub(in crate::tracking) fn among_namespaces(&self) -> Option<&LabelSelector> {
        self.custom.as_ref()?.namespaces.as_ref()
    }

    pub(in crate::tracking) fn programs(&self) -> impl Iterator<Item = &Program> {
        let (expression, tiers) = match &self.source {
            Naming::Expression(program) => (Some(program), &[][..]),
            Naming::FirstOf(tiers) => (None, &tiers[..]),
            _ => (None, &[][..]),
        };
        let naming = expression.into_iter().chain(tiers.iter().flat_map(Tier::programs));
        self.when.iter().chain(naming).chain(&self.exclude)
    }

    /// Whether what it asks for depends on what earlier references found.
    pub(in crate::tracking) fn is_dependent(&self) -> bool {
        self.programs().any(|program| program.reads("related"))
    }
}

fn check_options(
    spec: &tracker::Reference,
    kind: &TypeRef,
    at: &FieldPath,
) -> Result<(), FieldError> {
    let only_with_data = [
        ("podSpec", spec.pod_spec.is_some()),
        ("requiredKeys", !spec.required_keys.is_empty()),
        ("addLabels", !spec.add_labels.is_empty()),
        ("whenDeleted", spec.when_deleted == Severity::Deny),
    ];
    if let Some((field, _)) =
        only_with_data.iter().find(|(_, is_set)| *is_set && !kind.holds_data())
    {
        return Err(at.key(field).error("is only for Secrets and ConfigMaps"));
    }
    if spec.role == Role::Output && spec.selector.is_some() {
        return Err(at
            .key("role")
            .error("an Output must be named: a selector cannot tell whose an object is"));
    }
    if spec.exclude.is_some() && (spec.first_of.is_some() || spec.selector.is_some()) {
        return Err(at.key("exclude").error("is only for `paths`, `podSpec` and `expression`"));
    }
    if spec.key_field.as_ref().is_some_and(|fields| fields.names().is_empty()) {
        return Err(at.key("keyField").error("needs the name of at least one field"));
    }
    if let Some(index) = spec.required_keys.iter().position(|key| !names::is_data_key(key)) {
        return Err(at.key("requiredKeys").index(index).error("is not a valid key"));
    }
    for (key, value) in &spec.add_labels {
        check_user_key(key).map_err(|cause| at.key("addLabels").key(key).error(cause))?;
        if !names::is_label_value(value) {
            return Err(at.key("addLabels").key(key).error("is not a valid value for a label"));
        }
    }
    Ok(())
}

fn check_namespace(namespace: Option<&str>, at: &FieldPath) -> Result<(), FieldError> {
    if namespace.is_some_and(|namespace| !names::is_dns_label(namespace)) {
        return Err(at.key("namespace").error(format!("must be {}", names::DNS_LABEL_RULE)));
    }
    Ok(())
}

impl Naming {
    fn compile(
        spec: &tracker::Reference,
        kind: &TypeRef,
        env: &Env,
        at: &FieldPath,
    ) -> Result<Self, FieldError> {
        match (&spec.paths, &spec.pod_spec, &spec.expression, &spec.first_of, &spec.selector) {
            (Some(paths), None, None, None, None) if !paths.is_empty() => {
                let paths = paths
                    .iter()
                    .enumerate()
                    .map(|(index, path)| parse_path(path, &at.key("paths").index(index)));
                paths.collect::<Result<_, _>>().map(Self::Paths)
            }
            (None, Some(path), None, None, None) => {
                parse_path(path, &at.key("podSpec")).map(Self::PodSpec)
            }
            (None, None, Some(source), None, None) => {
                program(env, source, &Type::list(Type::Dyn), &at.key("expression"))
                    .map(Self::Expression)
            }
            (None, None, None, Some(tiers), None) => {
                if !(1..=MAX_TIERS).contains(&tiers.len()) {
                    return Err(at
                        .key("firstOf")
                        .error(format!("needs 1 to {MAX_TIERS} candidates")));
                }
                let tiers = tiers.iter().enumerate().map(|(index, tier)| {
                    Tier::compile(tier, kind, env, &at.key("firstOf").index(index))
                });
                tiers.collect::<Result<_, _>>().map(Self::FirstOf)
            }
            (None, None, None, None, Some(selector)) => {
                if selector.is_empty() && kind.is_secret() && spec.namespace.is_none() {
                    return Err(at
                        .key("selector")
                        .error("is empty, so Lanyard would have to watch all Secrets"));
                }
                let namespace = spec.namespace.clone().unwrap_or_default();
                Ok(Self::Selector(Arc::new(WatchSpec {
                    kind: kind.clone(),
                    namespace,
                    selector: selector.clone(),
                })))
            }
            _ => Err(at.error(
                "needs exactly one of `paths`, `podSpec`, `expression`, `firstOf` and `selector`",
            )),
        }
    }
}

impl Tier {
    fn compile(
        spec: &tracker::Tier,
        kind: &TypeRef,
        env: &Env,
        at: &FieldPath,
    ) -> Result<Self, FieldError> {
        let text = |field: &str, literal: &Option<String>, source: &Option<String>| match (
            literal, source,
        ) {
            (None, None) => Ok(None),
            (Some(literal), None) => Ok(Some(Text::Literal(literal.clone()))),
            (None, Some(source)) => {
                program(env, source, &Type::String, &at.key(&format!("{field}Expression")))
                    .map(|program| Some(Text::Computed(program)))
            }
            (Some(_), Some(_)) => {
                Err(at.error(format!("takes only one of `{field}` and `{field}Expression`")))
            }
        };
        check_namespace(spec.namespace.as_deref(), at)?;
        if spec.name.as_deref().is_some_and(|name| !kind.allows_name(name)) {
            return Err(at.key("name").error(format!("is not a valid name for a {}", kind.kind)));
        }
        let name = text("name", &spec.name, &spec.name_expression)?;
        Ok(Self {
            name: name.ok_or_else(|| at.error("needs `name` or `nameExpression`"))?,
            namespace: text("namespace", &spec.namespace, &spec.namespace_expression)?,
        })
    }
}

/// `object` and the Tracker's variables.
pub(super) fn parent_environment(
    variables: &[NamedExpression],
    at: &FieldPath,
) -> Result<Env, FieldError> {
    let mut env = Env::new();
    env.declare("object", Type::Dyn);
    for (index, NamedExpression { name, expression }) in variables.iter().enumerate() {
        let at = at.index(index);
        if !names::is_cel_identifier(name) {
            return Err(at.key("name").error("must be a CEL identifier"));
        }
        env.define_variable(name, expression).map_err(|error| at.key("expression").error(error))?;
    }
    Ok(env)
}

/// Adds `related`, with a field for each of the `earlier` references.
pub(super) fn with_related<'a>(
    parent_env: &Env,
    earlier: impl IntoIterator<Item = &'a tracker::Reference>,
) -> Env {
    let fields =
        earlier.into_iter().map(|reference| (reference.name.as_str(), Type::list(Type::Dyn)));
    let mut env = parent_env.clone();
    env.declare("related", Type::object("lanyard.Related", fields));
    env
}

pub(super) fn optional_program(
    env: &Env,
    source: Option<&str>,
    expected: &Type,
    at: &FieldPath,
) -> Result<Option<Program>, FieldError> {
    source.map(|source| program(env, source, expected, at)).transpose()
}

fn program(
    env: &Env,
    source: &str,
    expected: &Type,
    at: &FieldPath,
) -> Result<Program, FieldError> {
    env.compile_loosely(source, expected).map_err(|error| at.error(error))
}

fn parse_path(path: &str, at: &FieldPath) -> Result<JsonPath, FieldError> {
    // The parser recurses, and backtracks in nested filters.
    const MAX_NESTING: usize = 6;
    let depths = path.bytes().scan(0_usize, |depth, byte| {
        match byte {
            b'(' | b'[' => *depth += 1,
            b')' | b']' => *depth = depth.saturating_sub(1),
            _ => {}
        }
        Some(*depth)
    });
    if path.len() > MAX_PATH_LENGTH || depths.max() > Some(MAX_NESTING) {
        return Err(at.error(format!(
            "a path may have {MAX_PATH_LENGTH} characters, and brackets {MAX_NESTING} deep"
        )));
    }
    JsonPath::parse(path)
        .map_err(|error| at.error(format!("not a JSONPath such as `$.spec.secretRef`: {error}")))
}

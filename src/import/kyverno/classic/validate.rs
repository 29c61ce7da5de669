//! A rule's `validate`, as validations.

use std::sync::LazyLock;

use regex::{Captures, Regex};
use serde_json::{Value, json};

use super::{
    super::{
        super::{check_fields, items_mut, on_one_line},
        logic::{Logic, bind, chain, comprehension, enclose, literal, quote},
    },
    conditions::{Conditions, OnError},
    context::LoopSpec,
    references,
    scope::Scope,
    spec::{PodSecurity, Validate},
    template::{constant, parse},
    term::{Term, Type},
};
use crate::{
    api::object,
    cel::Standard,
    manifest::{FieldError, FieldPath},
};

/// What the checks of one rule share.
pub(super) struct Checks<'r> {
    pub(super) scope: &'r mut Scope,
    pub(super) message: &'r str,
    pub(super) reads_index: bool,
}

struct Check {
    holds: Logic,
    /// The CEL for a message that is not fixed.
    message: Option<String>,
}

impl Checks<'_> {
    pub(super) fn validations(
        &mut self,
        validate: &Validate,
        at: &FieldPath,
    ) -> Result<Value, FieldError> {
        let subject = self.scope.pod_or_subject();
        let checks = self.checks(validate, &subject, 0, at)?;
        Ok(checks.into_iter().map(|check| self.validation(check)).collect())
    }

    fn validation(&self, Check { holds, message }: Check) -> Value {
        let fixed = constant(&self.message.into());
        let fixed = on_one_line(fixed.as_ref().map_or(self.message, object::text));
        json!({"expression": holds.to_string(), "message": fixed, "messageExpression": message})
    }

    /// `subject` is what a pattern is about.
    fn checks(
        &mut self,
        validate: &Validate,
        subject: &Term,
        nesting: usize,
        at: &FieldPath,
    ) -> Result<Vec<Check>, FieldError> {
        let within = |field: &str| {
            let at = at.key(field);
            move |cause: String| at.error(cause)
        };
        let mut judge =
            |pattern: &Value| self.scope.pattern(subject, &references::resolve(pattern)?);
        let holds = if let Some(deny) = &validate.deny {
            let conditions = Conditions::read(&deny.conditions, &at.key("deny").key("conditions"))?;
            return Ok(vec![self.deny(&conditions).map_err(within("deny"))?]);
        } else if let Some(pattern) = &validate.pattern {
            judge(pattern).map_err(within("pattern"))?.is_accepted
        } else if let Some(patterns) = &validate.any_pattern {
            let all: Vec<_> = patterns
                .iter()
                .map(judge)
                .collect::<Result<_, _>>()
                .map_err(within("anyPattern"))?;
            // It is skipped only if every pattern is.
            let is_skipped = Logic::all(all.iter().map(|it| it.is_skipped.clone()));
            Logic::any(all.into_iter().map(|it| it.passes)).or(is_skipped)
        } else if validate.foreach.is_empty() {
            return Err(at.error(
                "needs one of `pattern`, `anyPattern`, `deny`, `foreach`, `cel` and `podSecurity`",
            ));
        } else {
            let loops = validate.foreach.iter().enumerate();
            return loops
                .map(|(index, each)| {
                    self.foreach(each, subject, nesting, &at.key("foreach").index(index))
                })
                .collect();
        };
        Ok(vec![Check { holds, message: self.computed_message() }])
    }

    fn deny(&mut self, conditions: &Conditions) -> Result<Check, String> {
        let holds = !self.scope.conditions(conditions, OnError::Fail)?;
        let mut parts = Vec::new();
        for condition in conditions.each().filter(|condition| !condition.message.is_empty()) {
            let (_, is_met) = self.scope.condition(condition, OnError::Fail)?;
            let text = self.scope.text(&parse(&format!("; {}", condition.message)));
            parts.extend(text.map(|text| format!("({} ? {} : '')", is_met.grouped(), text.text)));
        }
        let mut message = self.computed_message();
        if !parts.is_empty() {
            parts.insert(0, message.unwrap_or_else(|| quote(self.message.trim())));
            message = Some(chain(&parts, "+"));
        }
        Ok(Check { holds, message })
    }

    /// A message whose variables cannot be read stays as it is written, and changes no verdict.
    fn computed_message(&mut self) -> Option<String> {
        constant(&self.message.into()).is_none().then_some(())?;
        let text = self.scope.text(&parse(self.message.trim())).ok()?.text;
        let is_lanyards =
            ["kyverno.", "jmespath", "parseServiceAccount"].iter().any(|name| text.contains(name));
        let text = if text.starts_with("('") {
            text[1..text.len() - 1].to_owned()
        } else {
            format!("'' + {text}")
        };
        (!(is_lanyards && self.scope.is_native)).then_some(text)
    }

    fn foreach(
        &mut self,
        each: &Validate,
        outer: &Term,
        nesting: usize,
        at: &FieldPath,
    ) -> Result<Check, FieldError> {
        let spec = LoopSpec {
            list: &each.list,
            context: &each.context,
            nesting,
            reads_index: self.reads_index,
            is_lenient: true,
        };
        let entered = self.scope.enter(&spec, at)?;
        let element = &entered.element;
        let preconditions = Conditions::read(&each.preconditions, &at.key("preconditions"))?;
        let applies = self.scope.conditions(&preconditions, OnError::False);
        let mut applies = applies.map_err(|cause| at.key("preconditions").error(cause))?;
        if element.ty == Type::Any {
            applies = Logic::compare(&element.text, "!=", "null").and(applies);
        }
        // A pattern is about the element if that is a map.
        let mut locals = entered.locals.clone();
        let subject = match each.element_scope {
            Some(true) => element.clone(),
            None if element.ty.is_map() => element.clone(),
            None if element.ty == Type::Any && each.deny.is_none() => {
                locals.push((
                    "scope".to_owned(),
                    format!("type({0}) == map ? {0} : {1}", element.text, outer.text),
                ));
                Term::new("scope", Type::Any)
            }
            _ => outer.clone(),
        };
        let checks = self.checks(each, &subject, nesting + 1, at)?;
        self.scope.names.truncate(entered.outer_names);

        let holds = (!applies).or(Logic::all(checks.iter().map(|check| check.holds.clone())));
        let holds =
            locals.iter().rfold(holds, |body, (name, value)| self.scope.bind(name, value, body));
        let message = checks.into_iter().find_map(|check| check.message).map(|message| {
            let message =
                locals.iter().rfold(message, |body, (name, value)| bind(name, value, &body));
            if !message.contains(&element.text) && !message.contains("elementIndex") {
                return message;
            }
            let kind = if self.reads_index { "transformList" } else { "map" };
            comprehension(
                &entered.list,
                kind,
                &entered.names,
                &[(!holds.clone()).to_string(), message],
            ) + "[0]"
        });
        Ok(Check { holds: Logic::each(true, &entered.list, &entered.names, holds), message })
    }

    /// `excepted` are further exclusions, each with the condition under which they count.
    pub(super) fn pod_security(
        &mut self,
        spec: &PodSecurity,
        excepted: &[(Logic, &Value)],
    ) -> Result<Value, String> {
        let version = spec.version.as_deref().unwrap_or("latest");
        let mut lists =
            Vec::from_iter((!spec.exclude.is_empty()).then(|| literal(&json!(spec.exclude))));
        Standard::new(&spec.level, version, &json!(spec.exclude))?;
        for (applies, exclusions) in excepted {
            Standard::new(&spec.level, version, exclusions)?;
            lists.push(format!("({} ? dyn({}) : [])", applies.grouped(), literal(exclusions)));
        }
        // It judges a workload by its template, whether or not the rule for that is generated.
        let had_controllers = std::mem::replace(&mut self.scope.has_controllers, true);
        let mut arguments =
            vec![self.scope.pod_or_subject().text, quote(&spec.level), quote(version)];
        self.scope.has_controllers = had_controllers;
        arguments.extend((!lists.is_empty()).then(|| chain(&lists, "+")));
        let violations =
            self.scope.variable("violations", &enclose("podSecurity(", &arguments, ")"));
        let start = quote(&format!("it violates PodSecurity \"{}:{version}\": ", spec.level));
        let holds = Logic::compare(&format!("size({violations})"), "==", "0");
        Ok(json!([self.validation(Check {
            holds,
            message: Some(format!("{start} + {violations}.join('; ')"))
        })]))
    }

    /// Copies the fields of `cel` into the `spec`, which has the rule's own conditions already.
    pub(super) fn cel(
        &mut self,
        cel: &Value,
        spec: &mut Value,
        at: &FieldPath,
    ) -> Result<(), FieldError> {
        let copied = ["variables", "auditAnnotations", "paramKind", "paramRef"];
        check_fields(cel, at, &[&copied[..], &["expressions", "generate"]].concat())?;
        for field in copied {
            spec[field] = cel[field].clone();
        }
        spec["validations"] = cel["expressions"].clone();
        if let Some(reference) = spec["paramRef"].as_object_mut() {
            reference.entry("parameterNotFoundAction").or_insert("Deny".into());
            let own = self.scope.namespace.as_deref();
            if own.is_some_and(|own| *reference.entry("namespace").or_insert(own.into()) != own) {
                return Err(at.key("paramRef").error("a Policy may not read beyond its namespace"));
            }
        }
        for validation in items_mut(spec, "validations") {
            validation.remove("reason");
            if validation.get("message").is_none_or(|message| message == "") {
                validation.insert("message".to_owned(), self.message.into());
            }
        }
        for list in ["variables", "validations", "auditAnnotations"] {
            items_mut(spec, list).for_each(|item| self.scope.move_into_template(item));
        }
        Ok(())
    }
}

impl Scope {
    /// Has the expressions of an item read a controller's pod template, but for its name and namespace.
    pub(super) fn move_into_template(&mut self, item: &mut serde_json::Map<String, Value>) {
        static PATH: LazyLock<Option<Regex>> = LazyLock::new(|| {
            let path = r"(?-u:\b)(?:request\.)?(object|oldObject)\.(spec|metadata\.\??name(?:space)?|metadata)(?-u:\b)";
            Regex::new(path).ok()
        });
        let Some(path) = PATH.as_ref().filter(|_| self.has_controllers) else { return };
        for field in ["expression", "messageExpression", "valueExpression"] {
            let Some(Value::String(source)) = item.get_mut(field) else { continue };
            let moved = |found: &Captures<'_>| match (&found[1], &found[2]) {
                ("object", part @ ("spec" | "metadata")) => format!("{}.{part}", self.new_pod()),
                (_, part @ ("spec" | "metadata")) => format!("{}.{part}", self.old_pod()),
                _ => found[0].to_owned(),
            };
            *source = path.replace_all(source, moved).into_owned();
        }
    }
}

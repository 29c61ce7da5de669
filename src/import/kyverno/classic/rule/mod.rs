//! From one rule to its AdmissionPolicy.

mod exemptions;

use serde_json::{Value, json};

use super::{
    super::{
        super::{Translation, conform_texts},
        confine,
        filters::{NAMESPACE, add_condition, push},
        kinds::Kind,
        logic::Logic,
    },
    Policy,
    conditions::{Conditions, OnError},
    matching::selects_namespace,
    reach::Reach,
    scope::Scope,
    spec::{Action, ApplyRules, Rule, Validate},
    validate::Checks,
};
use crate::{
    api::{
        object,
        policy::RuleOperation::{self, Connect, Create, Delete, Update},
    },
    manifest::{FieldError, FieldPath},
};

pub(super) struct Translator<'p> {
    policy: &'p Policy<'p>,
    rule: &'p Rule,
    index: usize,
    at: FieldPath,
    scope: Scope,
    spec: Value,
}

impl<'p> Translator<'p> {
    pub(super) fn new(policy: &'p Policy<'p>, rule: &'p Rule, index: usize) -> Self {
        let Policy { spec, namespace, installation, .. } = policy;
        let failure_policy =
            spec.webhook_configuration.failure_policy.as_ref().or(spec.failure_policy.as_ref());
        Self {
            policy,
            rule,
            index,
            at: FieldPath::of(&["spec", "rules"]).index(index),
            scope: Scope::new(installation.is_native, namespace.map(str::to_owned)),
            spec: json!({"compatibility": "KyvernoClassic", "failurePolicy": failure_policy}),
        }
    }

    /// A rule whose action differs between namespaces needs two. One that can do nothing needs none.
    pub(super) fn translate(
        mut self,
        warnings: &mut Vec<FieldError>,
    ) -> Result<Vec<Translation>, FieldError> {
        let Self { policy, rule, .. } = self;
        let at = self.at.clone();
        if rule.validate.is_some() == rule.mutate.is_some() {
            return Err(at.error("needs exactly one of `validate`, `mutate` and `generate`"));
        } else if rule.mutate.is_some() && policy.spec.admission == Some(false) {
            return Err(at.error("with `admission: false`, only mutateExisting would run it, and that is not supported"));
        }
        let mut preconditions = Conditions::read(&rule.preconditions, &at.key("preconditions"))?;
        let mut operations = useful_operations(rule);
        preconditions.narrow(&mut operations);
        let mut reach =
            Reach::of(&rule.matches, &operations).map_err(|cause| at.key("match").error(cause))?;
        if reach.is_empty() {
            warnings
                .push(at.error("has no effect, as in Kyverno, for the operations that it names"));
            return Ok(Vec::new());
        }
        reach.controllers = self.controllers(&reach);
        self.select(&reach)?;
        self.scope.define(&rule.context, &at)?;
        let applies = self.scope.conditions(&preconditions, OnError::Fail);
        add_condition(
            &mut self.spec,
            "preconditions",
            &applies.map_err(|cause| at.key("preconditions").error(cause))?,
        );
        let exclusions = self.except(&reach).map_err(|cause| at.error(cause))?;
        self.act(&exclusions)?;

        let own = object::items(&self.spec["variables"]).iter().cloned();
        self.spec["variables"] =
            self.scope.used_variables(&self.spec).into_iter().chain(own).collect();
        confine(&mut self.spec, policy.namespace);
        warnings.extend(
            policy.installation.narrow(&mut self.spec).map(|cause| at.key("match").error(cause)),
        );
        conform_texts(&mut self.spec);
        self.variants().into_iter().map(|(suffix, spec)| self.compile(suffix, &spec)).collect()
    }

    fn controllers(&self, reach: &Reach) -> Vec<&'static crate::api::workload::PodMaker> {
        let excluded: Vec<_> =
            self.rule.exclude.items().0.iter().flat_map(|it| &it.resources.kinds).collect();
        let excludes_pods =
            excluded.iter().any(|kind| Kind::parse(kind).is_ok_and(|it| it.is_pod()));
        let is_for_pods = reach.kinds().all(Kind::is_pod) && (excluded.is_empty() || excludes_pods);
        if is_for_pods && !self.rule.name.starts_with("autogen-") {
            self.policy.controllers()
        } else {
            Vec::new()
        }
    }

    fn select(&mut self, reach: &Reach) -> Result<(), FieldError> {
        let Self { policy, rule, scope, spec, at, .. } = self;
        scope.object_type = reach.object_type();
        scope.has_controllers = !reach.controllers.is_empty();
        scope.sees_creates = reach.has(Create) || reach.has(Connect);
        scope.sees_deletes = reach.has(Delete);
        scope.shares_lists = rule.mutate.is_none();
        for variable in rule
            .validate
            .iter()
            .flat_map(|it| &it.cel)
            .flat_map(|it| object::items(&it["variables"]))
        {
            scope.fresh_name(object::text(&variable["name"]));
        }
        spec["matchConstraints"]["resourceRules"] = reach.rules();
        // Mutations keep their order only while they have the same selectors.
        let may_select = rule.mutate.is_none() || policy.mutating_rules() == 1;
        for (field, filter) in [("match", &rule.matches), ("exclude", &rule.exclude)] {
            scope
                .select(spec, reach, filter, field == "exclude", may_select)
                .map_err(|cause| at.key(field).error(cause))?;
        }
        for condition in &policy.spec.webhook_configuration.match_conditions {
            push(&mut spec["matchConditions"], condition.clone());
        }
        // Kyverno reads these only beside `validate.cel`.
        for condition in rule
            .cel_preconditions
            .iter()
            .filter(|_| rule.validate.as_ref().is_some_and(|it| it.cel.is_some()))
        {
            let mut condition = condition.clone();
            condition.as_object_mut().into_iter().for_each(|it| scope.move_into_template(it));
            push(&mut spec["matchConditions"], condition);
        }
        if policy.spec.apply_rules == ApplyRules::One {
            let is_first = self.no_earlier_rule_applies(reach)?;
            add_condition(&mut self.spec, "no-earlier-rule-applies", &is_first);
        }
        Ok(())
    }

    fn act(&mut self, exclusions: &[(Logic, &Value)]) -> Result<(), FieldError> {
        let Self { policy, rule, scope, spec, at, index } = self;
        let reads_index = policy.spec.rules[*index].to_string().contains("elementIndex");
        if let Some(mutate) = &rule.mutate {
            spec["mutations"] = scope.mutations(mutate, reads_index, &at.key("mutate"))?;
        }
        let Some(validate) = &rule.validate else { return Ok(()) };
        let at = at.key("validate");
        let default_message = format!("rule {} failed", rule.name);
        let message =
            if validate.message.trim().is_empty() { &default_message } else { &validate.message };
        let mut checks = Checks { scope, message, reads_index };
        if let Some(standard) = &validate.pod_security {
            spec["validations"] = checks
                .pod_security(standard, exclusions)
                .map_err(|cause| at.key("podSecurity").error(cause))?;
        } else if let Some(cel) = &validate.cel {
            spec["compatibility"] = "KyvernoClassicCel".into();
            checks.cel(cel, spec, &at.key("cel"))?;
        } else {
            spec["validations"] = checks.validations(validate, &at)?;
        }
        // Kyverno matches the old object as a made-up user, whom a rule for certain users never takes.
        // It cannot read the rule's preconditions there, and takes them as unmet.
        let looks_back = validate.allow_existing_violations != Some(false)
            && validate.cel.is_none()
            && rule.preconditions.is_null()
            && !rule.matches.items().0.iter().any(super::Filter::names_users);
        spec["existingViolations"] = looks_back.then_some("Warn").into();
        spec["background"] = policy.spec.background.filter(|is_on| !is_on).into();
        spec["expandPodTemplates"] = scope.has_controllers.then_some(false).into();
        Ok(())
    }

    /// The spec for each action that the rule has somewhere, with the suffix of its name.
    fn variants(&self) -> Vec<(&'static str, Value)> {
        let Some(validate) = &self.rule.validate else { return vec![("", self.spec.clone())] };
        let is_enforced = self.is_enforced(validate);
        let warns = self.policy.spec.emit_warning && self.policy.spec.admission != Some(false);
        let variants = [
            ("", json!(["Deny"]), is_enforced.clone()),
            (
                if is_enforced == Logic::Fixed(false) { "" } else { ".audit" },
                if warns { json!(["Warn", "Audit"]) } else { json!(["Audit"]) },
                !is_enforced,
            ),
        ];
        let occurring =
            variants.into_iter().filter(|(.., condition)| *condition != Logic::Fixed(false));
        let specs = occurring.map(|(suffix, actions, condition)| {
            let mut spec = self.spec.clone();
            if actions[0] != "Deny" {
                spec["existingViolations"] = Value::Null;
            }
            spec["validationActions"] = actions;
            add_condition(&mut spec, "kyverno.io/failure-action", &condition);
            (suffix, spec)
        });
        specs.collect()
    }

    /// The first override that fits decides. The rule's settings come before the policy's.
    fn is_enforced(&self, validate: &Validate) -> Logic {
        let spec = &self.policy.spec;
        let of_policy = spec
            .validation_failure_action_overrides
            .iter()
            .filter(|_| validate.failure_action.is_none());
        let default =
            validate.failure_action.unwrap_or(spec.validation_failure_action) == Action::Enforce;
        let overrides = validate.failure_action_overrides.iter().chain(of_policy);
        let is_enforced = overrides.rfold(Logic::Fixed(default), |otherwise, it| {
            let named = it
                .namespaces
                .iter()
                .map(|names| Logic::like_any(NAMESPACE, names.iter().map(String::as_str)));
            let fits = Logic::all(named.chain(it.namespace_selector.iter().map(selects_namespace)));
            if it.action == Action::Enforce { fits.or(otherwise) } else { (!fits).and(otherwise) }
        });
        Logic::Fixed(spec.admission != Some(false)).and(is_enforced)
    }

    fn compile(&self, suffix: &str, spec: &Value) -> Result<Translation, FieldError> {
        let name = format!(
            "{}.{}{suffix}",
            super::super::name_of(self.policy.document),
            self.policy.label_of(self.index)
        );
        let translation =
            Translation::named(&name, self.policy.document, spec).map_err(|error| {
                let cel = self.at.key("validate").key("cel").key("expressions");
                let own = error.path.moved(&FieldPath::of(&["spec", "validations"]), &cel);
                match own.filter(|_| spec["compatibility"] == "KyvernoClassicCel") {
                    Some(path) => path.error(error.message),
                    None => self.at.error(format!("as an AdmissionPolicy: {error}")),
                }
            })?;
        Ok(Translation { rule: Some(self.rule.name.clone()), ..translation })
    }
}

impl Policy<'_> {
    fn mutating_rules(&self) -> usize {
        self.rules.iter().flatten().filter(|rule| rule.mutate.is_some()).count()
    }

    /// The rule's part of a name. Mutations run in the order of their names, so theirs are numbered.
    pub(super) fn label_of(&self, index: usize) -> String {
        let plain = |rule: &Value| {
            let name = object::text(&rule["name"]).to_lowercase();
            let words = name
                .split(|mark: char| !mark.is_ascii_alphanumeric())
                .filter(|word| !word.is_empty());
            words.collect::<Vec<_>>().join("-")
        };
        let rules = &self.spec.rules;
        let label = plain(&rules[index]);
        let is_ordered = self.mutating_rules() > 1
            && self.rules[index].as_ref().is_ok_and(|it| it.mutate.is_some());
        if !is_ordered
            && !label.is_empty()
            && rules.iter().filter(|rule| plain(rule) == label).count() == 1
        {
            return label;
        }
        let width = rules.len().to_string().len();
        format!("{:0width$}-{label}", index + 1).trim_end_matches('-').to_owned()
    }
}

/// Kyverno is called for every operation, but a deletion has no object for most checks to look at.
fn useful_operations(rule: &Rule) -> Vec<RuleOperation> {
    let judges_deletes = rule.validate.as_ref().is_some_and(|validate| {
        let has_elements = |each: &Validate| !each.list.trim_start().starts_with("request.object");
        validate.deny.is_some()
            || validate.cel.is_some()
            || validate.foreach.iter().any(has_elements)
    });
    let names_connect = |it: &super::Filter| it.resources.operations.contains(&Connect);
    let sees_connects = rule.validate.is_some() || rule.matches.items().0.iter().any(names_connect);
    let connect = sees_connects.then_some(Connect);
    [Create, Update].into_iter().chain(judges_deletes.then_some(Delete)).chain(connect).collect()
}

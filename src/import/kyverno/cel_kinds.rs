//! Kyverno's ValidatingPolicy and MutatingPolicy, and their namespaced twins.
//!
//! Their specs are Kubernetes' own with a few more fields, so most fields keep their place, and
//! errors with them. `compatibility: Kyverno` has the engine evaluate them as Kyverno does.

use serde::{Deserialize, de::IgnoredAny};
use serde_json::{Value, json};

use super::{
    super::{Translation, check_fields, conform_texts, items_mut, on_one_line, spec_of},
    Installation, Translated, autogen, confine, exception, name_of, namespace_of,
};
use crate::{
    api::{
        object,
        policy::{PolicySpec, ValidationAction},
    },
    manifest::{FieldError, FieldPath},
};

/// The fields that an AdmissionPolicy has too.
const SHARED: [&str; 5] =
    ["matchConstraints", "matchConditions", "variables", "auditAnnotations", "failurePolicy"];
const OF_VALIDATING: [&str; 2] = ["validations", "validationActions"];
const OF_MUTATING: [&str; 2] = ["mutations", "reinvocationPolicy"];
/// Lanyard has one timeout for all webhooks, so `webhookConfiguration` has no effect.
const OWN: [&str; 5] = [
    "autogen",
    "evaluation",
    "webhookConfiguration",
    "targetMatchConstraints",
    "targetMatchConditions",
];

/// The fields that need more than copying.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Settings {
    autogen: autogen::Settings,
    evaluation: Evaluation,
    validation_actions: Vec<ValidationAction>,
    target_match_constraints: serde_json::Map<String, Value>,
    target_match_conditions: Vec<IgnoredAny>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
struct Evaluation {
    mode: String,
    admission: Switch,
    background: Switch,
    mutate_existing: Switch,
    use_server_side_apply: bool,
    /// It is about the requests of Kyverno's own controller.
    #[serde(rename = "skipBackgroundRequests")]
    _skip_background_requests: bool,
}

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Switch {
    enabled: Option<bool>,
}

impl Switch {
    fn is_off(&self) -> bool {
        self.enabled == Some(false)
    }
}

pub(super) fn translate(
    policy: &Value,
    installation: &Installation<'_>,
) -> Result<Translated, FieldError> {
    let mutates = object::text(&policy["kind"]).ends_with("MutatingPolicy");
    let of_kind = if mutates { OF_MUTATING } else { OF_VALIDATING };
    let settings: Settings = spec_of(policy)?;
    let copied = [&SHARED[..], &of_kind].concat();
    check_fields(&policy["spec"], &FieldPath::of(&["spec"]), &[&copied[..], &OWN].concat())?;
    settings.check(mutates)?;

    let mut spec: Value =
        copied.iter().map(|field| (*field, policy["spec"][field].clone())).collect();
    settings.apply(mutates, &mut spec);
    conform_validations(&mut spec);
    conform_texts(&mut spec);
    let has_controllers = autogen::is_for_pods_alone(&spec["matchConstraints"]);
    let idle_rules = drop_incomplete_rules(&mut spec["matchConstraints"]);
    // What follows edits the spec, and relies on the types of its fields.
    let mut given = json!({"spec": spec});
    object::drop_nulls(&mut given);
    spec_of::<PolicySpec>(&given)?;
    let name = name_of(policy);
    let namespace = namespace_of(policy)?;
    spec["lookupNamespace"] = namespace.into();
    if has_controllers {
        // Compiled as it was written first, so that an error's place is one in the user's text.
        Translation::named(&name, policy, &spec)?;
        settings.autogen.extend(mutates, &mut spec);
    }
    exception::apply(installation.exceptions, policy, &mut spec);
    confine(&mut spec, namespace);
    let filtered = installation.narrow(&mut spec);
    let filtered = Vec::from_iter(
        filtered.map(|cause| FieldPath::of(&["spec", "matchConstraints"]).error(cause)),
    );
    let translation = Translation::named(&name, policy, &spec).map_err(|error| {
        let context = if has_controllers { "as rewritten for pod controllers: " } else { "" };
        error.path.error(format!("{context}{}", error.message))
    })?;
    let risks = translation.binding.policy.mutations_of_derived();
    let warnings = [idle_rules, settings.autogen.warnings(), risks, filtered].concat();
    Ok(Translated { policies: vec![translation], warnings, ..Translated::default() })
}

impl Settings {
    fn check(&self, mutates: bool) -> Result<(), FieldError> {
        const EXISTING: &str = "mutateExisting is not supported: Lanyard mutates only at admission";
        let Evaluation { mode, admission, mutate_existing, .. } = &self.evaluation;
        let refusals: [(bool, &[&str], &str); 5] = [
            (
                !["", "Kubernetes"].contains(&mode.as_str()),
                &["spec", "evaluation", "mode"],
                "only the mode `Kubernetes` is supported, not `JSON` or another payload",
            ),
            (
                mutate_existing.enabled == Some(true),
                &["spec", "evaluation", "mutateExisting"],
                EXISTING,
            ),
            (
                !self.target_match_constraints.is_empty(),
                &["spec", "targetMatchConstraints"],
                EXISTING,
            ),
            (
                !self.target_match_conditions.is_empty(),
                &["spec", "targetMatchConditions"],
                EXISTING,
            ),
            (
                admission.is_off() && mutates,
                &["spec", "evaluation", "admission"],
                "with this off, only mutateExisting would run the policy, and that is not supported",
            ),
        ];
        match refusals.into_iter().find(|(applies, ..)| *applies) {
            Some((_, path, cause)) => Err(FieldPath::of(path).error(cause)),
            None => Ok(()),
        }
    }

    fn apply(&self, mutates: bool, spec: &mut Value) {
        spec["compatibility"] = "Kyverno".into();
        if mutates {
            spec["replaceAtomicFields"] =
                self.evaluation.use_server_side_apply.then_some(true).into();
            return;
        }
        spec["validationActions"] = json!(self.actions());
        spec["background"] = self.evaluation.background.is_off().then_some(false).into();
        spec["expandPodTemplates"] =
            self.autogen.decides_on_workloads(spec).then_some(false).into();
    }

    fn actions(&self) -> Vec<ValidationAction> {
        use ValidationAction::{Audit, Deny, Warn};
        if self.evaluation.admission.is_off() {
            return vec![Audit];
        }
        let has = |action: &ValidationAction| self.validation_actions.contains(action);
        // Kyverno allows a warning beside a denial, which would only repeat it.
        let told = [Deny, Warn].into_iter().find(has);
        let actions: Vec<_> = told.into_iter().chain(Some(Audit).filter(has)).collect();
        if actions.is_empty() { vec![Deny] } else { actions }
    }
}

/// Kyverno takes a rule that lacks one of its lists, and has it match nothing. Returns a warning
/// for each. A policy with no other rule keeps them, and so is refused.
fn drop_incomplete_rules(constraints: &mut Value) -> Vec<FieldError> {
    let lack = |rule: &Value| {
        let is_empty = |list: &Value| list.is_null() || *list == json!([]);
        let lists = ["apiGroups", "apiVersions", "resources", "operations"];
        lists.into_iter().find(|list| rule.is_object() && is_empty(&rule[list]))
    };
    let mut warnings = Vec::new();
    for field in ["resourceRules", "excludeResourceRules"] {
        let Some(Value::Array(rules)) = constraints.get_mut(field) else { continue };
        if field == "resourceRules" && rules.iter().all(|rule| lack(rule).is_some()) {
            continue;
        }
        let at = FieldPath::of(&["spec", "matchConstraints", field]);
        warnings.extend(rules.iter().enumerate().filter_map(|(index, rule)| {
            let cause = format!("has no effect, as in Kyverno, since it has no {}", lack(rule)?);
            Some(at.index(index).error(cause))
        }));
        rules.retain(|rule| lack(rule).is_none());
    }
    warnings
}

/// Kyverno ignores `reason`. A default message is spelt out before the expression is rewritten.
fn conform_validations(spec: &mut Value) {
    for validation in items_mut(spec, "validations") {
        validation.remove("reason");
        let is_blank = |message: &Value| message.as_str().is_some_and(|it| it.trim().is_empty());
        if validation.get("message").is_none_or(is_blank) {
            let expression = on_one_line(validation.get("expression").map_or("", object::text));
            validation.insert("message".into(), format!("failed expression: {expression}").into());
        }
    }
}

//! Takes one resource through a Kyverno test's policies, and compares a rule's result.

use std::{collections::HashMap, sync::Arc};

use jiff::Timestamp;
use serde_json::{Value, json};

use super::{Expected, Outcome, generation, values::Values};
use crate::{
    admission::{Admitted, Definitions, OfflineCluster, Submission},
    api::{
        object,
        review::{Operation, UserInfo},
    },
    cli::inputs,
    import::{
        Translation,
        kyverno::{Exception, Filters, Installation, Translated},
    },
    manifest::Document,
    policy::Binding,
};

pub(super) struct Bench {
    pub(super) world: OfflineCluster,
    has_cluster: bool,
    policies: Vec<Document>,
    exceptions: Vec<Arc<Exception>>,
    values: Values,
    user: UserInfo,
    /// By the policy's text, which the values change.
    translations: HashMap<String, Translated>,
}

impl Bench {
    pub(super) fn new(
        world: OfflineCluster,
        has_cluster: bool,
        policies: Vec<Document>,
        exceptions: Vec<Arc<Exception>>,
        values: Values,
        user: UserInfo,
    ) -> Self {
        Self {
            world,
            has_cluster,
            policies,
            exceptions,
            values,
            user,
            translations: HashMap::new(),
        }
    }

    /// A note on a case that passes, or else what happened. The `outcomes` are the patched or the
    /// generated objects, and the `sources` are there to be cloned.
    pub(super) fn compare(
        &mut self,
        expected: &Expected,
        resource: &Value,
        outcomes: &[Value],
        sources: &[Value],
    ) -> Result<&'static str, String> {
        let name = expected.policy.rsplit('/').next().unwrap_or_default();
        let is_meant = |it: &Document| {
            let namespace = expected.policy.split_once('/').map(|(namespace, _)| namespace);
            object::name(&it.value) == name
                && namespace.is_none_or(|own| ["", own].contains(&object::namespace(&it.value)))
        };
        let position = self.policies.iter().position(is_meant).ok_or("no file has this policy")?;
        if !object::text(&self.policies[position].value["apiVersion"]).contains("kyverno.io/") {
            return Err(
                "only Kyverno's own kinds run from this file; test others with a *.test.yaml"
                    .to_owned(),
            );
        }
        // A rule that Lanyard would refuse must not pass because values stand in for a part of it.
        self.rules(position, &self.policies[position].value.clone(), &expected.rule)?;
        let Translated { policies: own, generators, .. } =
            self.rules(position, &self.with_values(position, resource), &expected.rule)?;
        if !generators.is_empty() {
            let mut world = self.world.clone();
            for source in sources {
                world.add(source.clone());
            }
            return generation::compare(&generators, world, resource, expected.result, outcomes);
        } else if own.is_empty() {
            return Ok(" (the policy has no such rule in force)");
        }
        // Kyverno reports an error in a rule's `cel` as a failure.
        let errors_fail = own.iter().any(|it| {
            it.manifest().is_ok_and(|it| it["spec"]["compatibility"] == "KyvernoClassicCel")
        });
        let mutates = own.iter().any(|it| it.binding.mutates());

        let mut submission = self.submission(expected, name, resource);
        let mut input = submission.object.clone();
        for index in 0..if mutates { position + 1 } else { self.policies.len() } {
            input = submission.object.clone();
            let all =
                self.translate(&self.with_values(index, resource)).unwrap_or_default().policies;
            let mutating: Vec<_> =
                all.into_iter().map(|it| it.binding).filter(|it| it.mutates()).collect();
            if !mutating.is_empty() {
                submission.object =
                    self.admit(mutating, &submission)?.mutated.unwrap_or(submission.object);
            }
        }
        let result = submission.object.clone();
        if mutates {
            submission.object = input;
        }
        let admitted =
            self.admit(own.iter().map(|it| it.binding.clone()).collect(), &submission)?;
        let difference = match (admitted.verdict.findings.first(), expected.result) {
            (Some(_), Outcome::Error) => None,
            (Some(finding), Outcome::Fail | Outcome::Warn)
                if errors_fail || !finding.message.contains("resulted in error") =>
            {
                None
            }
            (Some(finding), _) => Some(finding.message.clone()),
            (None, wanted) if mutates => {
                let decode = |it: &Value| {
                    self.world
                        .kinds
                        .prepare(it.clone(), inputs::DEFAULT_NAMESPACE)
                        .unwrap_or_default()
                };
                let patched: Vec<_> = outcomes.iter().map(decode).collect();
                compare_mutation(wanted, admitted.mutated.is_some(), &decode(&result), &patched)
            }
            (None, Outcome::Pass | Outcome::Skip) => None,
            (None, _) => Some("pass or skip".to_owned()),
        };
        let Some(difference) = difference else { return Ok("") };
        // Kyverno passes such a case, whatever it expects.
        let probes: Result<Vec<_>, _> = own.iter().map(Translation::selection).collect();
        let is_matched = !self.admit(probes?, &submission)?.verdict.findings.is_empty();
        if is_matched { Err(difference) } else { Ok(" (the rule does not match it)") }
    }

    fn with_values(&self, position: usize, resource: &Value) -> Value {
        self.values.applied_to(
            &self.policies[position].value,
            object::name(resource),
            self.has_cluster,
            self.user != UserInfo::default(),
        )
    }

    /// What a rule became, or all of a policy that has no rules.
    fn rules(&mut self, position: usize, policy: &Value, rule: &str) -> Result<Translated, String> {
        let translated = self.translate(policy);
        let located = |error| self.policies[position].error(error).to_string();
        let mut translated = translated.map_err(located)?;
        let is_meant = |name: &str| {
            rule.is_empty()
                || ["", "autogen-", "autogen-cronjob-"].iter().any(|prefix| {
                    let full = format!("{prefix}{name}");
                    full == rule || rule.len() == 63 && full.starts_with(rule)
                })
        };
        if let Some((_, refusal)) = translated.refused.drain(..).find(|(name, _)| is_meant(name)) {
            return Err(located(refusal));
        }
        translated.policies.retain(|it| it.rule.as_deref().is_none_or(is_meant));
        translated.generators.retain(|it| it.rule.as_deref().is_none_or(is_meant));
        Ok(translated)
    }

    fn translate(&mut self, policy: &Value) -> Result<Translated, crate::manifest::FieldError> {
        let key = policy.to_string();
        if let Some(known) = self.translations.get(&key) {
            return Ok(known.clone());
        }
        let exceptions: Vec<_> = self.exceptions.iter().map(|it| &**it).collect();
        let installation = Installation {
            filters: &Filters::default(),
            exceptions: &exceptions,
            is_native: false,
        };
        let translated = installation.translate(policy)?;
        self.translations.insert(key, translated.clone());
        Ok(translated)
    }

    fn submission(&self, expected: &Expected, policy: &str, resource: &Value) -> Submission {
        let given = &self.values.tree(policy, object::name(resource))["request"];
        let changed = |field: &str| {
            let mut object = resource.clone();
            given
                .get(field)
                .filter(|it| it.is_object())
                .into_iter()
                .for_each(|it| json_patch::merge(&mut object, it));
            object
        };
        let operation = expected.operation.as_deref().unwrap_or(object::text(&given["operation"]));
        Submission {
            object: if operation == "DELETE" { Value::Null } else { changed("object") },
            old_object: if ["UPDATE", "DELETE"].contains(&operation) {
                changed("oldObject")
            } else {
                Value::Null
            },
            user: self.user.clone(),
        }
    }

    fn admit(
        &self,
        bindings: Vec<Arc<Binding>>,
        submission: &Submission,
    ) -> Result<Admitted, String> {
        let mut request = self.world.kinds.request(submission);
        // A request with a uid is taken as it is.
        "test".clone_into(&mut request.uid);
        if let Some((parent, resource, subresource)) = self.values.subresource(&submission.object) {
            object::text(&parent["group"]).clone_into(&mut request.resource.group);
            object::text(&parent["version"]).clone_into(&mut request.resource.version);
            resource.clone_into(&mut request.resource.resource);
            subresource.clone_into(&mut request.sub_resource);
            if request.kind.kind.ends_with("Options") {
                request.operation = Operation::Connect;
            }
        }
        let offline =
            inputs::offline(Definitions { bindings, ..Definitions::default() }, self.world.clone());
        let mut admitted =
            offline.map_err(|error| error.to_string())?.admit(&request, Timestamp::now());
        // Kyverno skips an existing violation.
        admitted.verdict.findings.retain(|it| !it.message.ends_with("(an existing violation)"));
        Ok(admitted)
    }
}

/// With `patched` objects, `fail` says that the result is not among them.
fn compare_mutation(
    wanted: Outcome,
    has_changed: bool,
    result: &Value,
    patched: &[Value],
) -> Option<String> {
    let is_it =
        |it: &&Value| it["kind"] == result["kind"] && object::name(it) == object::name(result);
    let changes = |it: &Value| json_patch::diff(&tidy(it), &tidy(result));
    let nearest = patched.iter().filter(is_it).map(changes).min_by_key(|changes| changes.len());
    let paths =
        nearest.iter().flat_map(|changes| changes.iter()).map(|change| change.path().as_str());
    match (wanted, paths.collect::<Vec<_>>().join(", ").as_str()) {
        (Outcome::Skip, _) if has_changed => Some("the object was changed".to_owned()),
        (Outcome::Pass | Outcome::Skip, "") => None,
        (Outcome::Pass | Outcome::Skip, paths) => {
            Some(format!("the patched object differs at {paths}"))
        }
        (Outcome::Fail, paths) if !paths.is_empty() || nearest.is_none() && !patched.is_empty() => {
            None
        }
        _ => Some("pass or skip".to_owned()),
    }
}

/// Without what is null or empty, as Kyverno compares objects.
pub(super) fn tidy(value: &Value) -> Value {
    let tidied: Value = match value {
        Value::Object(fields) => {
            fields.iter().map(|(key, it)| (key, tidy(it))).filter(|(_, it)| !it.is_null()).collect()
        }
        Value::Array(items) => items.iter().map(tidy).filter(|it| !it.is_null()).collect(),
        scalar => scalar.clone(),
    };
    if tidied == json!({}) || tidied == json!([]) { Value::Null } else { tidied }
}

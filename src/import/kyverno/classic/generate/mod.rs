//! From a rule's `generate` to its Trackers. `triggers` says for which objects, and `targets` what they get.

mod targets;
mod triggers;

use serde_json::{Value, json};

use self::targets::{Generate, Target};
use super::{
    super::{
        filters,
        generate::{Draft, Generator, Settings, known::KnownKinds},
    },
    Policy, references,
    scope::Scope,
    spec::{ApplyRules, Rule},
    term::Type,
    within,
};
use crate::{
    api::{TypeRef, object},
    manifest::{FieldError, FieldPath},
};

struct Translator<'p> {
    policy: &'p Policy<'p>,
    rule: &'p Rule,
    index: usize,
    at: FieldPath,
    kinds: KnownKinds,
    generate: Generate,
}

pub(super) fn translate(
    policy: &Policy<'_>,
    rule: &Rule,
    index: usize,
    warnings: &mut Vec<FieldError>,
) -> Result<Vec<Generator>, FieldError> {
    let at = FieldPath::of(&["spec", "rules"]).index(index);
    let generates = |earlier: &Value| {
        earlier["generate"]
            .as_object()
            .is_some_and(|it| it.values().any(|field| *field != json!({})))
    };
    if rule.validate.is_some() || rule.mutate.is_some() {
        return Err(at.error("needs exactly one of `validate`, `mutate` and `generate`"));
    } else if policy.spec.apply_rules == ApplyRules::One
        && policy.spec.rules[..index].iter().any(generates)
    {
        return Err(at.error("`applyRules: One` is not supported after another `generate`"));
    }
    let given =
        references::resolve(&rule.generate).map_err(|cause| at.key("generate").error(cause))?;
    let mut generate: Generate = within(&given, &at.key("generate"))?;
    let settings = Settings {
        synchronizes: generate.synchronize,
        covers_existing: generate.covers_existing.unwrap_or(policy.spec.generate_existing),
        skips_generated: rule.skip_background_requests != Some(false),
    };
    if policy.spec.admission == Some(false) && !settings.covers_existing {
        warnings
            .push(at.error("has no effect, with `admission: false` and without generateExisting"));
        return Ok(Vec::new());
    }
    let kinds = KnownKinds::read(policy.document)?;
    generate.drop_unknown_fields(&kinds, &at.key("generate"), warnings);
    let translator = Translator { policy, rule, index, at: at.clone(), kinds, generate };
    let at_match = at.key("match");
    let mut generators = Vec::new();
    for (position, kind) in
        translator.trigger_kinds().map_err(|it| at_match.error(it))?.iter().enumerate()
    {
        let draft = Draft::new(
            policy.document,
            &translator.kinds,
            kind,
            settings,
            policy.installation.filters,
        );
        match draft.map_err(|cause| at_match.error(cause))? {
            Some(draft) => generators.push(translator.complete(draft, kind, position)?),
            None => warnings.push(at_match.error(filters::warning(&kind.kind))),
        }
    }
    Ok(generators)
}

impl Translator<'_> {
    /// Only the Trackers after the first have their kind in the name, so that adding a kind renames none.
    fn complete(
        &self,
        mut draft: Draft<'_>,
        kind: &TypeRef,
        position: usize,
    ) -> Result<Generator, FieldError> {
        let mut scope = Scope::new(false, self.policy.namespace.map(str::to_owned));
        scope.sees_deletes = false;
        scope.object_type = Type::of_kinds([kind].into_iter());
        let conditions = self.conditions(&mut scope, &mut draft, kind)?;
        let targets = self.targets(&mut scope)?;

        let texts =
            conditions.iter().map(|(text, _)| text).chain(targets.iter().map(|it| &it.objects));
        for variable in scope.used_variables(&texts.map(String::as_str).collect()) {
            let defined = draft
                .define(object::text(&variable["name"]), object::text(&variable["expression"]));
            defined.map_err(|cause| self.at.key("context").error(cause))?;
        }
        for (condition, at) in &conditions {
            draft.require(condition).map_err(|cause| at.error(cause))?;
        }
        for Target { kind, namespace, objects, at } in &targets {
            draft
                .check_target(kind, namespace)
                .map_err(|cause| at.key("namespace").error(cause))?;
            draft.add(kind, objects).map_err(|cause| at.error(cause))?;
        }
        let label = self.policy.label_of(self.index);
        let suffixes = [label.as_str(), &kind.kind];
        let generator = draft.finish(&suffixes[..=position.min(1)]);
        let generator =
            generator.map_err(|error| self.at.error(format!("as a Tracker: {error}")))?;
        Ok(Generator { rule: Some(self.rule.name.clone()), ..generator })
    }
}

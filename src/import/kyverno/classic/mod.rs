//! Kyverno's ClusterPolicy and Policy: one AdmissionPolicy for each rule, or Trackers if it generates.
//!
//! | Module | Turns this into CEL |
//! |---|---|
//! | `rule` | A rule as a whole, with its exceptions and its action |
//! | `matching`, `reach` | `match` and `exclude` |
//! | `validate`, `pattern`, `conditions`, `mutate`, `generate`, `context` | The fields of those names |
//! | `scalar` | A pattern for one value |
//! | `template`, `query`, `plain` | `{{ variables }}`, and the JMESPath in them |
//!
//! All of them write into one `Scope` for the rule, and pass values around as `Term`s.

mod conditions;
mod context;
mod generate;
mod matching;
mod mutate;
mod pattern;
mod plain;
mod query;
mod reach;
mod references;
mod rule;
mod scalar;
mod scope;
mod spec;
mod template;
mod term;
mod validate;

use serde::de::DeserializeOwned;
use serde_json::Value;

pub(super) use self::{conditions::Conditions, spec::Filter};
use self::{
    rule::Translator,
    spec::{Rule, Spec},
};
use super::{super::spec_of, Installation, Translated, namespace_of};
use crate::{
    api::{
        object,
        workload::{POD_MAKERS, PodMaker},
    },
    manifest::{self, FieldError, FieldPath},
};

const CONTROLLERS_ANNOTATION: &str = "pod-policies.kyverno.io/autogen-controllers";
const MAX_RULES: usize = 1000;
const MAX_RULE_BYTES: usize = 256 << 10;

/// The fields that have no translation, each under the field that holds it.
const UNSUPPORTED: [(&str, &str, &str); 8] = [
    ("", "verifyImages", "it calls an image registry"),
    ("", "imageExtractors", "read the image's field with a query"),
    (
        "mutate",
        "targets",
        "mutateExisting changes stored objects, and Lanyard mutates only at admission",
    ),
    ("validate", "manifests", "Lanyard verifies no signatures"),
    ("validate", "assert", "write it as a pattern, or in CEL"),
    ("context", "imageRegistry", "it calls an image registry"),
    ("context", "globalReference", "it reads a GlobalContextEntry; use an apiCall"),
    ("apiCall", "service", "it calls an outside service"),
];

/// What the rules of one policy share.
struct Policy<'p> {
    document: &'p Value,
    spec: Spec,
    rules: Vec<Result<Rule, FieldError>>,
    namespace: Option<&'p str>,
    installation: &'p Installation<'p>,
}

pub(super) fn translate(
    document: &Value,
    installation: &Installation<'_>,
) -> Result<Translated, FieldError> {
    let spec: Spec = spec_of(document)?;
    let at = FieldPath::of(&["spec", "rules"]);
    if !(1..=MAX_RULES).contains(&spec.rules.len()) {
        return Err(at.error(format!("needs from 1 to {MAX_RULES} rules")));
    }
    let rules = spec
        .rules
        .iter()
        .enumerate()
        .map(|(index, rule)| read_rule(rule, &at.index(index)))
        .collect();
    let policy = Policy { document, spec, rules, namespace: namespace_of(document)?, installation };
    let mut translated = Translated::default();
    for (index, rule) in policy.rules.iter().enumerate() {
        let Translated { policies, generators, refused, warnings } = &mut translated;
        let outcome = rule.as_ref().map_err(Clone::clone).and_then(|rule| {
            if rule.generate.is_null() {
                policies.extend(Translator::new(&policy, rule, index).translate(warnings)?);
            } else {
                generators.extend(generate::translate(&policy, rule, index, warnings)?);
            }
            Ok(())
        });
        if let Err(error) = outcome {
            refused.push((object::text(&policy.spec.rules[index]["name"]).to_owned(), error));
        }
    }
    Ok(translated)
}

fn read_rule(rule: &Value, at: &FieldPath) -> Result<Rule, FieldError> {
    let text = rule.to_string();
    if text.len() > MAX_RULE_BYTES {
        return Err(at.error("a rule may have up to 256 KiB"));
    }
    let generates = rule.get("generate").is_some_and(|it| !is_blank(it));
    refuse_unsupported("", rule, (!generates).then_some(&text), at)?;
    let mut rule = rule.clone();
    // A stored policy has these even where it does not use them.
    if let Some(fields) = rule.as_object_mut() {
        fields.retain(|_, value| !is_blank(value));
    }
    within(&rule, at)
}

/// `rule` is the text of the whole rule, unless that may read a Secret's data.
fn refuse_unsupported(
    holder: &str,
    value: &Value,
    rule: Option<&str>,
    at: &FieldPath,
) -> Result<(), FieldError> {
    for (index, item) in object::items(value).iter().enumerate() {
        refuse_unsupported(holder, item, rule, &at.index(index))?;
    }
    for (key, inner) in
        value.as_object().into_iter().flatten().filter(|(_, inner)| !is_blank(inner))
    {
        if let Some((.., cause)) = UNSUPPORTED.iter().find(|it| (it.0, it.1) == (holder, key)) {
            return Err(at.key(key).error(format!("`{key}` is not supported: {cause}")));
        } else if key == "context" && rule.is_some_and(|it| context::wants_secret_data(inner, it)) {
            return Err(at
                .key(key)
                .error("a Secret's `data` is not supported: a look-up gives only its `keys`"));
        } else if ["validate", "mutate", "generate", "foreach", "context", "apiCall"]
            .contains(&key.as_str())
        {
            refuse_unsupported(key, inner, rule, &at.key(key))?;
        }
    }
    Ok(())
}

/// Whether it is an empty list, or a map of nothing but empty maps under the names of a rule's parts.
fn is_blank(value: &Value) -> bool {
    match value {
        Value::Object(fields) => fields.iter().all(|(key, it)| {
            ["clone", "cloneList", "resources"].contains(&key.as_str()) && is_blank(it)
        }),
        _ => value.as_array().is_some_and(Vec::is_empty),
    }
}

/// Decodes a part of a document that is `at` some place in it.
pub(super) fn within<T: DeserializeOwned>(value: &Value, at: &FieldPath) -> Result<T, FieldError> {
    manifest::decode(value).map_err(|error| {
        error.path.moved(&FieldPath::default(), at).unwrap_or_default().error(error.message)
    })
}

impl Policy<'_> {
    /// The controllers that its rules for Pods cover too. One rule can switch that off for all.
    fn controllers(&self) -> Vec<&'static PodMaker> {
        let mut names_workload = false;
        for rule in &self.spec.rules {
            let patches =
                [&rule["mutate"]].into_iter().chain(object::items(&rule["mutate"]["foreach"]));
            if patches.into_iter().any(|it| it["patchesJson6902"].is_string())
                || rule.get("generate").is_some_and(|it| !is_blank(it))
            {
                return Vec::new();
            }
            for filter in [&rule["match"], &rule["exclude"]] {
                for item in [filter]
                    .into_iter()
                    .chain(object::items(&filter["any"]))
                    .chain(object::items(&filter["all"]))
                {
                    let resources = &item["resources"];
                    let kinds: Vec<_> =
                        object::items(&resources["kinds"]).iter().map(object::text).collect();
                    let has_pod =
                        kinds.iter().any(|kind| kind.split('/').any(|part| part == "Pod"));
                    let picks = ["name", "names", "selector", "annotations"]
                        .iter()
                        .any(|it| resources.get(it).is_some());
                    if picks || has_pod && kinds.len() > 1 {
                        return Vec::new();
                    }
                    names_workload |= kinds
                        .iter()
                        .any(|kind| *kind == "Pod" || POD_MAKERS.iter().any(|it| it.kind == *kind));
                }
            }
        }
        let chosen = self.document["metadata"]["annotations"][CONTROLLERS_ANNOTATION]
            .as_str()
            .unwrap_or("all");
        let is_chosen =
            |maker: &&PodMaker| chosen == "all" || chosen.split(',').any(|kind| kind == maker.kind);
        POD_MAKERS.iter().filter(|_| names_workload).filter(is_chosen).collect()
    }
}

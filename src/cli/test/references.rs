//! The objects and keys that a test case expects each reference to choose.

use std::{
    collections::{BTreeMap, BTreeSet},
    fmt,
};

use serde::Deserialize;
use serde_json::Value;

use crate::{
    admission::Offline,
    api::{object, review::Request},
    manifest::{FieldError, FieldPath},
};

/// By `reference` or `tracker/reference`. One that is left out must choose nothing.
#[derive(Deserialize)]
pub(super) struct References(BTreeMap<String, Vec<Choice>>);

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
#[serde(deny_unknown_fields)]
struct Choice {
    name: String,
    /// Empty for the parent's, and for an object that has none.
    #[serde(default)]
    namespace: String,
    /// None for the whole object.
    #[serde(default)]
    keys: BTreeSet<String>,
}

/// Each choice with the `tracker/reference` that made it.
type Choices = BTreeSet<(String, Choice)>;

impl References {
    /// Lines that start with `-` for what should have been chosen, and `+` for what should not.
    pub(super) fn compare(
        &self,
        offline: &Offline,
        request: &Request,
        parent: &Value,
        at: &FieldPath,
    ) -> Result<Vec<String>, FieldError> {
        let trackers = offline.catalog.trackers_for(request);
        if parent.is_null() || trackers.is_empty() {
            return Err(at.error("needs an `object` of a kind that a Tracker has as its parent"));
        }
        let known = trackers.iter().flat_map(|tracker| {
            tracker.references.iter().map(|one| format!("{}/{}", tracker.name, one.spec.name))
        });
        let (known, home) = (known.collect::<Vec<_>>(), object::namespace(parent));

        let mut expected = Choices::new();
        for (name, choices) in &self.0 {
            let name = full_name(name, &known).map_err(|cause| at.key(name).error(cause))?;
            expected.extend(choices.iter().map(|one| (name.clone(), one.clone().seen_from(home))));
        }
        let mut actual = Choices::new();
        for resolution in offline.resolve(request, parent) {
            for (reference, resolved) in resolution.each() {
                let name = format!("{}/{}", resolution.tracker.name, reference.spec.name);
                for chosen in resolved.candidates.iter().filter(|one| one.chosen().is_some()) {
                    let choice = Choice {
                        name: chosen.key.name.clone(),
                        namespace: chosen.key.namespace.clone(),
                        keys: chosen.used_keys.iter().flatten().cloned().collect(),
                    };
                    actual.insert((name.clone(), choice.seen_from(home)));
                }
            }
        }
        let lines = expected.symmetric_difference(&actual).map(|entry @ (name, choice)| {
            format!("{} {name}: {choice}", if expected.contains(entry) { '-' } else { '+' })
        });
        Ok(lines.collect())
    }
}

fn full_name<'a>(name: &str, known: &'a [String]) -> Result<&'a String, String> {
    let is_meant = |full: &&String| *full == name || full.ends_with(&format!("/{name}"));
    match known.iter().filter(is_meant).collect::<Vec<_>>()[..] {
        [only] => Ok(only),
        [] => Err(format!("is none of the references {}", known.join(", "))),
        [first, second, ..] => Err(format!("is in several Trackers: write {first} or {second}")),
    }
}

impl Choice {
    fn seen_from(mut self, namespace: &str) -> Self {
        if self.namespace == namespace {
            self.namespace.clear();
        }
        self
    }
}

/// As a test file would have it.
impl fmt::Display for Choice {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{{name: {}", self.name)?;
        if !self.namespace.is_empty() {
            write!(f, ", namespace: {}", self.namespace)?;
        }
        if !self.keys.is_empty() {
            write!(f, ", keys: [{}]", self.keys.iter().cloned().collect::<Vec<_>>().join(", "))?;
        }
        f.write_str("}")
    }
}

//! Prints a manifest as a person would write it: fields in their usual order, and short lists on one line.

use serde::{Serialize, Serializer};
use serde_json::Value;
use serde_saphyr::FlowSeq;

/// These come first, in this order. Others follow by name.
const ORDER: [&str; 27] = [
    "apiVersion",
    "kind",
    "metadata",
    "name",
    "spec",
    "compatibility",
    "policyName",
    "validationActions",
    "failurePolicy",
    "existingViolations",
    "background",
    "expandPodTemplates",
    "lookupNamespace",
    "matchConstraints",
    "resourceRules",
    "matchConditions",
    "parent",
    "variables",
    "references",
    "onChange",
    "synchronize",
    "generateExisting",
    "validations",
    "patchType",
    "apiGroups",
    "apiVersions",
    "operations",
];

pub(super) fn to_yaml(manifest: &Value) -> Result<String, super::Error> {
    Ok(format!("---\n{}", serde_saphyr::to_string(&Tidy(manifest))?))
}

struct Tidy<'a>(&'a Value);

impl Serialize for Tidy<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let is_word = |it: &Value| {
            it.as_str().is_some_and(|text| {
                text.chars().all(|mark| mark.is_ascii_alphanumeric() || "*/.-".contains(mark))
            })
        };
        match self.0 {
            Value::Object(fields) => {
                let mut sorted: Vec<_> = fields.iter().collect();
                sorted.sort_by_key(|(key, _)| {
                    (ORDER.iter().position(|it| it == key).unwrap_or(ORDER.len()), *key)
                });
                serializer.collect_map(sorted.into_iter().map(|(key, value)| (key, Tidy(value))))
            }
            Value::Array(items) if items.iter().all(is_word) => {
                FlowSeq(items).serialize(serializer)
            }
            Value::Array(items) => serializer.collect_seq(items.iter().map(Tidy)),
            scalar => scalar.serialize(serializer),
        }
    }
}

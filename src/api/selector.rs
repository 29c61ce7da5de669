//! Label selectors over raw JSON.

use std::{collections::BTreeMap, fmt};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{names, object};
use crate::compact::{HIDDEN, View};

/// A label selector. An empty one matches everything.
#[derive(
    Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema,
)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub(crate) struct LabelSelector {
    /// Labels that must have exactly these values.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    match_labels: BTreeMap<String, String>,
    /// Requirements that must all hold.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    match_expressions: Vec<Requirement>,
}

#[derive(
    Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema,
)]
#[serde(deny_unknown_fields)]
struct Requirement {
    key: String,
    operator: Operator,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    values: Vec<String>,
}

#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema,
)]
enum Operator {
    In,
    NotIn,
    Exists,
    DoesNotExist,
}

impl LabelSelector {
    /// Selects the objects whose label `key` has one of the `values`, of which there must be some.
    pub(crate) fn among(key: &str, values: Vec<String>) -> Self {
        Self::from_requirements([Requirement {
            key: key.to_owned(),
            operator: Operator::In,
            values,
        }])
    }

    /// Selects all other objects.
    pub(crate) fn excluding(key: &str, values: Vec<String>) -> Self {
        Self::from_requirements([Requirement {
            key: key.to_owned(),
            operator: Operator::NotIn,
            values,
        }])
    }

    pub(crate) fn equal(key: &str, value: &str) -> Self {
        Self { match_labels: [(key.to_owned(), value.to_owned())].into(), ..Self::default() }
    }

    pub(crate) fn having(key: &str) -> Self {
        let (key, operator) = (key.to_owned(), Operator::Exists);
        Self::from_requirements([Requirement { key, operator, values: Vec::new() }])
    }

    pub(crate) fn keys(&self) -> impl Iterator<Item = String> {
        self.requirements().map(|requirement| requirement.key)
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.match_labels.is_empty() && self.match_expressions.is_empty()
    }

    pub(crate) fn matches(&self, object: &Value) -> bool {
        let labels = &object["metadata"]["labels"];
        self.holds(|key| labels.get(key).map(object::text))
    }

    pub(crate) fn matches_view(&self, object: View<'_>) -> bool {
        self.holds(|key| object.metadata("labels").get(key).map(View::text))
    }

    /// For a manifest. `None` if the answer depends on a [hidden](HIDDEN) part of a label.
    pub(crate) fn matches_manifest(&self, object: View<'_>) -> Option<bool> {
        let labels = object.metadata("labels").to_tree();
        let may_be = |written: &str, wanted: &str| {
            written.split_once(HIDDEN).is_some_and(|(start, _)| wanted.starts_with(start))
        };
        let mut answer = Some(true);
        for wanted in self.requirements() {
            let label = labels.get(&wanted.key).map(object::text);
            let is_unknown = match label {
                Some(label) => wanted.values.iter().any(|value| may_be(label, value)),
                None => object::entries(&labels).any(|(key, _)| may_be(key, &wanted.key)),
            };
            if is_unknown {
                answer = None;
            } else if !wanted.holds(label) {
                return Some(false);
            }
        }
        answer
    }

    /// Each requirement that the object fails, as a selector of its own.
    pub(crate) fn unmet_by(&self, object: &Value) -> impl Iterator<Item = Self> {
        let each = self.requirements().map(|requirement| Self::from_requirements([requirement]));
        each.filter(|selector| !selector.matches(object))
    }

    fn holds<'a>(&self, label: impl Fn(&str) -> Option<&'a str>) -> bool {
        self.match_labels.iter().all(|(key, value)| label(key) == Some(value))
            && self.match_expressions.iter().all(|wanted| wanted.holds(label(&wanted.key)))
    }

    /// What both select, in a canonical form.
    pub(crate) fn and(&self, other: &Self) -> Self {
        Self::from_requirements(self.requirements().chain(other.requirements()))
    }

    /// The same test in CEL, given an expression for an optional map of labels.
    pub(crate) fn in_cel(&self, labels: &str) -> impl Iterator<Item = String> {
        self.requirements().map(move |Requirement { key, operator, values }| {
            // A JSON string or list of strings is also a CEL literal.
            let label = format!("{labels}[?{}]", Value::from(key));
            // Kubernetes 1.30 and 1.31 refuse `optMap`, and an annotation may hold any default for `orValue`.
            let is_listed =
                format!("({label}.hasValue() && {label}.value() in {})", Value::from(values));
            match operator {
                Operator::In => is_listed,
                Operator::NotIn => format!("!{is_listed}"),
                Operator::Exists => format!("{label}.hasValue()"),
                Operator::DoesNotExist => format!("!{label}.hasValue()"),
            }
        })
    }

    /// Applies the API server's rules, so that the selector is safe in a URL or a registration.
    pub(crate) fn validate(&self) -> Result<(), String> {
        for Requirement { key, operator, values } in self.requirements() {
            if !names::is_qualified_name(&key) {
                return Err(format!("the key {key:?} must be {}", names::QUALIFIED_NAME_RULE));
            }
            if let Some(value) = values.iter().find(|value| !names::is_label_value(value)) {
                return Err(format!("{value:?} is not a valid value for the label {key:?}"));
            }
            match (operator, values.is_empty()) {
                (Operator::In | Operator::NotIn, true) => {
                    return Err(format!("`{operator:?}` needs values for the label {key:?}"));
                }
                (Operator::Exists | Operator::DoesNotExist, false) => {
                    return Err(format!("`{operator:?}` takes no values for the label {key:?}"));
                }
                _ => {}
            }
        }
        Ok(())
    }

    fn from_requirements(requirements: impl IntoIterator<Item = Requirement>) -> Self {
        let mut match_expressions = Vec::from_iter(requirements);
        match_expressions.sort();
        match_expressions.dedup();
        Self { match_labels: BTreeMap::new(), match_expressions }
    }

    fn requirements(&self) -> impl Iterator<Item = Requirement> {
        let equalities = self.match_labels.iter();
        equalities
            .map(|(key, value)| Requirement::single(key, Operator::In, value))
            .chain(self.match_expressions.iter().cloned())
    }
}

/// The form that the `labelSelector` query parameter takes.
impl fmt::Display for LabelSelector {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let terms =
            self.requirements().map(|Requirement { key, operator, values }| match operator {
                Operator::In if values.len() == 1 => format!("{key}={}", values[0]),
                Operator::In => format!("{key} in ({})", values.join(",")),
                Operator::NotIn => format!("{key} notin ({})", values.join(",")),
                Operator::Exists => key,
                Operator::DoesNotExist => format!("!{key}"),
            });
        f.write_str(&terms.collect::<Vec<_>>().join(","))
    }
}

impl Requirement {
    fn single(key: &str, operator: Operator, value: &str) -> Self {
        Self { key: key.to_owned(), operator, values: vec![value.to_owned()] }
    }

    fn holds(&self, label: Option<&str>) -> bool {
        let listed = || label.is_some_and(|label| self.values.iter().any(|value| value == label));
        match self.operator {
            Operator::In => listed(),
            Operator::NotIn => !listed(),
            Operator::Exists => label.is_some(),
            Operator::DoesNotExist => label.is_none(),
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn requirement(operator: &str, values: &[&str]) -> LabelSelector {
        let expression = json!({"key": "tier", "operator": operator, "values": values});
        serde_json::from_value(json!({"matchExpressions": [expression]})).unwrap()
    }

    #[test]
    fn each_operator_sorts_equal_other_and_absent_labels() {
        let objects = [json!({"tier": "a"}), json!({"tier": "b"}), Value::Null]
            .map(|labels| json!({"metadata": {"labels": labels}}));
        for (selector, expected, query) in [
            (requirement("In", &["a"]), [true, false, false], "tier=a"),
            (requirement("NotIn", &["a"]), [false, true, true], "tier notin (a)"),
            (requirement("Exists", &[]), [true, true, false], "tier"),
            (requirement("DoesNotExist", &[]), [false, false, true], "!tier"),
        ] {
            assert_eq!(objects.each_ref().map(|object| selector.matches(object)), expected);
            assert_eq!(selector.to_string(), query);
            assert_eq!(selector.validate(), Ok(()));
        }
    }

    #[test]
    fn what_the_api_server_would_refuse_is_refused() {
        for selector in
            [requirement("In", &[]), requirement("Exists", &["a"]), requirement("In", &["a),b"])]
        {
            assert!(selector.validate().unwrap_err().contains("\"tier\""));
        }
    }
}

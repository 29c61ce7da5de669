//! The operators of `preconditions` and `deny`. A key or value of an unfit type makes one false.

use std::cmp::Ordering;

use serde_json::Value as Json;

use super::pattern::{Term, scalar_matches};
use super::scalar::{as_number, is_like, spell};
use crate::cel::library::quantity::Quantity;
use crate::cel::library::semver::Version;
use crate::cel::value::number::double_to_int;
use crate::cel::value::{NANOS_PER_SECOND, Value, parse_duration};
use crate::compact::Compact;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Operator {
    Equals {
        negated: bool,
    },
    /// With its mark in CEL, such as `>=`.
    Order(&'static str),
    DurationOrder(&'static str),
    /// Whether `all` of the keys, or any, are among the values; or are not, if it is `negated`.
    Among {
        all: bool,
        negated: bool,
    },
    /// The deprecated `In` and `NotIn`.
    Subset {
        negated: bool,
    },
}

impl Operator {
    pub(crate) fn named(name: &str) -> Option<Self> {
        let order = |name: &str| match name {
            "GreaterThan" => Some(">"),
            "GreaterThanOrEquals" => Some(">="),
            "LessThan" => Some("<"),
            "LessThanOrEquals" => Some("<="),
            _ => None,
        };
        let lower = name.to_ascii_lowercase();
        let negated = lower.contains("not");
        Some(match lower.as_str() {
            "equal" | "equals" | "notequal" | "notequals" => Self::Equals { negated },
            "in" | "notin" => Self::Subset { negated },
            "anyin" | "anynotin" => Self::Among { all: false, negated },
            "allin" | "allnotin" => Self::Among { all: true, negated },
            _ => match name.strip_prefix("Duration") {
                Some(rest) => Self::DurationOrder(order(rest)?),
                None => Self::Order(order(name)?),
            },
        })
    }

    pub(crate) fn holds(self, key: &Json, value: &Json) -> bool {
        match self {
            _ if key.is_null() => false,
            Self::Equals { negated } => equals(key, value) != negated,
            Self::Order(mark) => order(key, value).is_some_and(|order| is_met(mark, order)),
            Self::DurationOrder(mark) => nanos(key)
                .zip(nanos(value))
                .is_some_and(|(key, value)| is_met(mark, key.cmp(&value))),
            Self::Among { all, negated } => match key {
                Json::Array(keys) => are_among(keys, value, all, negated) == Some(true),
                _ => is_among(key, value, false) == Some(!negated),
            },
            Self::Subset { negated } => match key {
                Json::Array(keys) if negated && keys[..] == [value.clone()] => value.is_string(),
                Json::Array(keys) => is_subset(keys, value) == Some(!negated),
                _ => is_among(key, value, true) == Some(!negated),
            },
        }
    }
}

pub(super) fn is_met(mark: &str, order: Ordering) -> bool {
    match mark {
        ">" => order.is_gt(),
        ">=" => order.is_ge(),
        "<" => order.is_lt(),
        "<=" => order.is_le(),
        "!=" => order.is_ne(),
        _ => order.is_eq(),
    }
}

fn equals(key: &Json, value: &Json) -> bool {
    match (key, value.as_str()) {
        (Json::Number(key), _) => as_number(value) == key.as_f64(),
        (Json::String(_), _) if let Some(order) = duration_order(key, value) => order.is_eq(),
        (Json::String(key), Some(value)) => match Quantity::parse(key) {
            Ok(key) => Quantity::parse(value) == Ok(key),
            Err(_) => is_like(value, key),
        },
        // CEL takes 1 and 1.0 for equal, as Kyverno does.
        _ => {
            let mut meter = crate::cel::budget::Meter::new(&crate::cel::Budget::new(u64::MAX));
            let [key, value] = [key, value].map(Compact::of);
            Value::from_view(key.view())
                .equals(&Value::from_view(value.view()), &mut meter)
                .unwrap_or(false)
        }
    }
}

fn order(key: &Json, value: &Json) -> Option<Ordering> {
    let texts = key.as_str().zip(value.as_str());
    duration_order(key, value)
        .or_else(|| Some(Quantity::parse(texts?.0).ok()?.cmp(&Quantity::parse(texts?.1).ok()?)))
        .or_else(|| as_number(key)?.partial_cmp(&as_number(value)?))
        .or_else(|| Some(Version::parse(texts?.0).ok()?.cmp(&Version::parse(texts?.1).ok()?)))
}

/// One side must be a duration with a unit. The other may be a number of seconds.
fn duration_order(key: &Json, value: &Json) -> Option<Ordering> {
    let fits = (key.is_string() || value.is_string()) && key != "0" && value != "0";
    fits.then(|| Some(nanos(key)?.cmp(&nanos(value)?)))?
}

fn nanos(value: &Json) -> Option<i64> {
    match value {
        Json::String(text) => parse_duration(text),
        _ => double_to_int(value.as_f64()?)?.checked_mul(NANOS_PER_SECOND),
    }
}

/// Either side may have the wildcards.
fn are_alike(one: &str, other: &str) -> bool {
    is_like(one, other) || is_like(other, one)
}

fn spell_any(value: &Json) -> String {
    spell(value)
        .unwrap_or_else(|| if value.is_null() { "<nil>".to_owned() } else { value.to_string() })
}

/// The strings of a list in JSON. Text that is not JSON stands for itself, unless that is `strict`.
fn listed_in(text: &str, strict: bool) -> Option<Vec<String>> {
    match serde_json::from_str::<Json>(text) {
        Ok(list) => serde_json::from_value::<Option<_>>(list).ok().map(Option::unwrap_or_default),
        Err(_) => (!strict).then(|| vec![text.to_owned()]),
    }
}

fn is_range(text: &str) -> bool {
    matches!(Term::parse(text), Term::Range { negated: false, .. })
}

/// `None` for unfit types.
fn is_among(key: &Json, values: &Json, is_deprecated: bool) -> Option<bool> {
    let key = spell(key)?;
    match values {
        Json::Array(values) => Some(values.iter().any(|it| are_alike(&key, &spell_any(it)))),
        Json::String(text) if is_like(text, &key) => Some(true),
        Json::String(text) if is_range(text) && !is_deprecated => {
            Some(scalar_matches(&key.into(), values))
        }
        Json::String(text) => Some(listed_in(text, is_deprecated)?.contains(&key)),
        _ => None,
    }
}

fn are_among(keys: &[Json], values: &Json, all: bool, negated: bool) -> Option<bool> {
    let keys: Vec<_> = keys.iter().map(spell_any).collect();
    let decide = |is_in: &dyn Fn(&String) -> bool| {
        let mut results = keys.iter().map(|key| is_in(key) != negated);
        Some(if all { results.all(|it| it) } else { results.any(|it| it) })
    };
    let values = match values {
        Json::Array(values) => values.iter().map(spell_any).collect(),
        Json::String(text) if keys == [text.as_str()] => return Some(!negated),
        Json::String(text) if is_range(text) => {
            return decide(&|key| scalar_matches(&key.as_str().into(), values));
        }
        Json::String(text) => listed_in(text, false)?,
        _ => vec![spell(values).filter(|_| !all)?],
    };
    decide(&|key| values.iter().any(|value| are_alike(key, value)))
}

fn is_subset(keys: &[Json], values: &Json) -> Option<bool> {
    let values = match values {
        Json::String(text) if keys == [text.as_str()] => return Some(true),
        Json::String(text) => listed_in(text, true)?,
        _ => serde_json::from_value(values.clone()).ok()?,
    };
    Some(keys.iter().all(|key| values.iter().any(|value| key == value)))
}

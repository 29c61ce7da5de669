//! The ways in which Kyverno reads a single value.

use serde_json::Value as Json;

use crate::cel::library::quantity::Quantity;
use crate::cel::value::parse_duration;

pub(crate) fn has_wildcard(text: &str) -> bool {
    text.contains(['*', '?'])
}

pub(crate) fn is_duration(text: &str) -> bool {
    parse_duration(text).is_some()
}

pub(crate) fn is_quantity(text: &str) -> bool {
    Quantity::parse(text).is_ok()
}

/// In the pattern, `*` stands for any text and `?` for one character.
pub(crate) fn is_like(mut pattern: &str, mut text: &str) -> bool {
    // Where to go on if the last star has to take one more character.
    let mut retry = None;
    loop {
        let (mut wanted, mut given) = (pattern.chars(), text.chars());
        match (wanted.next(), given.next()) {
            (None, None) => return true,
            (Some('*'), _) => {
                pattern = wanted.as_str();
                retry = Some((pattern, text.chars()));
            }
            (Some(mark), Some(next)) if mark == next || mark == '?' => {
                pattern = wanted.as_str();
                text = given.as_str();
            }
            _ => {
                let Some((after_star, rest)) = &mut retry else { return false };
                if rest.next().is_none() {
                    return false;
                }
                pattern = after_star;
                text = rest.as_str();
            }
        }
    }
}

/// A string, a number or a bool as text.
pub(super) fn spell(value: &Json) -> Option<String> {
    match value {
        Json::String(text) => Some(text.clone()),
        Json::Number(number) if number.is_f64() => number.as_f64().map(|it| it.to_string()),
        Json::Number(_) | Json::Bool(_) => Some(value.to_string()),
        _ => None,
    }
}

/// A number, or a string that is one.
pub(super) fn as_number(value: &Json) -> Option<f64> {
    value.as_f64().or_else(|| value.as_str()?.parse().ok())
}

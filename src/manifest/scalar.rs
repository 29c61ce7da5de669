//! What a scalar means to kubectl: YAML 1.1 as Go reads it, converted to JSON.

use std::sync::Arc;

use base64::{Engine, prelude::BASE64_STANDARD};
use granit_parser::{ScalarStyle, Tag};
use serde_json::Value;

#[derive(Clone)]
pub(super) enum Scalar {
    Null,
    Bool(bool),
    Int(i64),
    Float(f64),
    String(Arc<str>),
    /// `<<`, which is a string anywhere but as a key.
    Merge,
}

impl Scalar {
    pub(super) fn to_value(&self) -> Value {
        match *self {
            Self::Null => Value::Null,
            Self::Bool(value) => value.into(),
            Self::Int(value) => value.into(),
            // Go prints 1.0 as 1, so the API server gets an integer.
            Self::Float(value) => match value.to_string().parse::<i64>() {
                Ok(whole) => whole.into(),
                Err(_) => value.into(),
            },
            Self::String(ref value) => Value::String(value.to_string()),
            Self::Merge => "<<".into(),
        }
    }

    /// The JSON key for this scalar. Null has none.
    pub(super) fn to_key(&self) -> Option<Arc<str>> {
        Some(match self {
            Self::Null => return None,
            Self::Bool(value) => value.to_string().into(),
            Self::Int(value) => value.to_string().into(),
            Self::Float(value) => float_key(*value).into(),
            Self::String(value) => Arc::clone(value),
            Self::Merge => "<<".into(),
        })
    }
}

/// Interprets a scalar by its tag or, without one, by its style.
pub(super) fn resolve(
    text: &str,
    style: ScalarStyle,
    tag: Option<&Tag>,
) -> Result<Scalar, &'static str> {
    if tag.is_none() && style == ScalarStyle::Plain {
        return Ok(plain(text));
    }
    let name = tag.and_then(|tag| tag.suffix_in_namespace("tag:yaml.org,2002:"));
    match name.as_deref() {
        Some("binary") => BASE64_STANDARD
            .decode(text.replace(['\r', '\n'], ""))
            .map(|bytes| Scalar::String(String::from_utf8_lossy(&bytes).into()))
            .map_err(|_| "the value is tagged as binary but is not base64"),
        Some("merge") if text == "<<" => Ok(Scalar::Merge),
        Some(name @ ("null" | "bool" | "int" | "float")) => match (name, plain(text)) {
            ("null", scalar @ Scalar::Null)
            | ("bool", scalar @ Scalar::Bool(_))
            | ("int" | "float", scalar @ Scalar::Int(_))
            | ("float", scalar @ Scalar::Float(_)) => Ok(scalar),
            _ => Err("the value is not of the type that its tag names"),
        },
        _ => Ok(Scalar::String(text.into())),
    }
}

/// Interprets a scalar that has neither quotes nor a tag.
pub(super) fn plain(text: &str) -> Scalar {
    match text {
        "" | "~" | "null" | "Null" | "NULL" => Scalar::Null,
        "y" | "Y" | "yes" | "Yes" | "YES" | "on" | "On" | "ON" | "true" | "True" | "TRUE" => {
            Scalar::Bool(true)
        }
        "n" | "N" | "no" | "No" | "NO" | "off" | "Off" | "OFF" | "false" | "False" | "FALSE" => {
            Scalar::Bool(false)
        }
        ".inf" | ".Inf" | ".INF" | "+.inf" | "+.Inf" | "+.INF" => Scalar::Float(f64::INFINITY),
        "-.inf" | "-.Inf" | "-.INF" => Scalar::Float(f64::NEG_INFINITY),
        ".nan" | ".NaN" | ".NAN" => Scalar::Float(f64::NAN),
        "<<" => Scalar::Merge,
        _ => number(text).unwrap_or_else(|| Scalar::String(text.into())),
    }
}

fn number(text: &str) -> Option<Scalar> {
    let is_digit = |c: char| c.is_ascii_digit();
    let underscores_allowed = match text.bytes().next()? {
        b'0'..=b'9' | b'+' | b'-' => true,
        // After a leading dot, Go takes underscores only between digits.
        b'.' => text
            .match_indices('_')
            .all(|(at, _)| text[..at].ends_with(is_digit) && text[at + 1..].starts_with(is_digit)),
        _ => false,
    };
    let text = underscores_allowed.then(|| text.replace('_', ""))?;
    integer(&text).or_else(|| float(&text))
}

fn integer(text: &str) -> Option<Scalar> {
    // go-yaml also takes a sign between `0b` and the digits.
    if let Some(Ok(value)) = text.strip_prefix("0b").map(|n| i64::from_str_radix(n, 2)) {
        return Some(Scalar::Int(value));
    }
    let unsigned = text.strip_prefix(['+', '-']).unwrap_or(text);
    let (radix, digits) = match unsigned.as_bytes() {
        [b'0', b'x' | b'X', ..] => (16, &unsigned[2..]),
        [b'0', b'o' | b'O', ..] => (8, &unsigned[2..]),
        [b'0', b'b' | b'B', ..] => (2, &unsigned[2..]),
        [b'0', ..] => (8, unsigned),
        _ => (10, unsigned),
    };
    if digits.starts_with('+') {
        return None;
    }
    let magnitude = i128::from(u64::from_str_radix(digits, radix).ok()?);
    let sign = if text.starts_with('-') { -1 } else { 1 };
    match i64::try_from(sign * magnitude) {
        Ok(value) => Some(Scalar::Int(value)),
        // Kubernetes has no unsigned integers, so what is above `i64::MAX` ends up a float.
        Err(_) if unsigned == text => float(&magnitude.to_string()),
        Err(_) => None,
    }
}

fn float(text: &str) -> Option<Scalar> {
    let value: f64 = text.parse().ok()?;
    value.is_finite().then_some(Scalar::Float(value))
}

/// Formats a float as Go's `%g` does at single precision.
fn float_key(value: f64) -> String {
    #[expect(clippy::cast_possible_truncation, reason = "kubectl does the same")]
    let value = value as f32;
    let scientific = format!("{value:e}");
    let Some((mantissa, exponent)) = scientific.split_once('e') else {
        return scientific.replace("inf", ".inf").replace("NaN", ".nan");
    };
    match exponent.parse::<i32>() {
        Ok(exponent @ (..-4 | 6..)) => format!("{mantissa}e{exponent:+03}"),
        _ => value.to_string(),
    }
}

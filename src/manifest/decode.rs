//! JSON to Rust types, with errors in the words of a YAML author.
//!
//! The deserializer in `serde_json` won't do: its errors quote values, and it takes a list for a
//! struct.

use std::{borrow::Cow, fmt};

use serde::de::{
    self, DeserializeOwned, Deserializer, Error as _, Expected, IgnoredAny, IntoDeserializer,
    Unexpected, Visitor,
    value::{MapAccessDeserializer, MapDeserializer, SeqDeserializer},
};
use serde_json::{Map, Value};
use serde_path_to_error::Segment;

use super::{FieldError, FieldPath};

/// Decodes `value`, or says which field is wrong.
///
/// Errors quote an unknown enum variant and no other value. A type's own message is dropped if it
/// repeats the string that it refused; one that repeats only a part would get through.
pub(crate) fn decode<T: DeserializeOwned>(value: &Value) -> Result<T, FieldError> {
    serde_path_to_error::deserialize(Input(Cow::Borrowed(value))).map_err(|error| {
        let mut path = FieldPath::default();
        let mut culprit = value;
        let mut last_key = None;
        for segment in error.path() {
            (path, culprit, last_key) = match segment {
                Segment::Seq { index } => (path.index(*index), &culprit[index], None),
                Segment::Map { key } | Segment::Enum { variant: key } => {
                    (path.key(key), &culprit[key], Some(key))
                }
                Segment::Unknown => break,
            };
        }
        match error.inner() {
            problem @ Problem::UnknownField(field, _) => {
                // Serde buffers the fields of a tagged enum, so the path stops short of them.
                let path = if last_key == Some(field) { path } else { path.key(field) };
                FieldError { is_unknown_field: true, ..path.error(problem) }
            }
            Problem::Custom(message) if repeats(message, culprit) => path.error("invalid value"),
            problem => path.error(problem),
        }
    })
}

/// Decodes an object's `spec`. A field that has slipped out of it is an error.
pub(crate) fn spec_of<Spec: DeserializeOwned>(object: &Value) -> Result<Spec, FieldError> {
    #[derive(serde::Deserialize)]
    #[serde(deny_unknown_fields)]
    struct Envelope<Spec> {
        #[serde(rename = "apiVersion")]
        _api_version: Option<IgnoredAny>,
        #[serde(rename = "kind")]
        _kind: Option<IgnoredAny>,
        #[serde(rename = "metadata")]
        _metadata: Option<IgnoredAny>,
        spec: Spec,
        #[serde(rename = "status")]
        _status: Option<IgnoredAny>,
    }
    decode(object).map(|envelope: Envelope<Spec>| envelope.spec)
}

/// Whether `message` has the string `value` in it, other than as a part of a word.
fn repeats(message: &str, value: &Value) -> bool {
    let Some(text) = value.as_str().filter(|text| !text.is_empty()) else {
        return false;
    };
    message.contains(&format!("{text:?}"))
        || message.match_indices(text).any(|(at, _)| {
            !message[..at].ends_with(char::is_alphanumeric)
                && !message[at + text.len()..].starts_with(char::is_alphanumeric)
        })
}

#[derive(Debug, thiserror::Error)]
enum Problem {
    #[error("expected {0}, found {1}")]
    Type(String, &'static str),
    #[error("expected {0}")]
    Value(String),
    #[error("unknown field, expected {}", one_of(.1))]
    UnknownField(String, &'static [&'static str]),
    #[error("unknown value {:?}, expected {}", .0, one_of(.1))]
    UnknownVariant(String, &'static [&'static str]),
    #[error("missing field `{0}`")]
    MissingField(&'static str),
    #[error("{0}")]
    Custom(String),
}

impl de::Error for Problem {
    fn custom<T: fmt::Display>(message: T) -> Self {
        Self::Custom(message.to_string())
    }

    fn invalid_type(found: Unexpected<'_>, expected: &dyn Expected) -> Self {
        let found = match found {
            Unexpected::Unit => "null",
            Unexpected::Bool(_) => "a boolean",
            Unexpected::Signed(_) | Unexpected::Unsigned(_) => "an integer",
            Unexpected::Float(_) => "a decimal number",
            Unexpected::Str(_) => "a string",
            Unexpected::Seq => "a list",
            Unexpected::Map => "a mapping",
            _ => "something else",
        };
        Self::Type(reword(expected), found)
    }

    fn invalid_value(_: Unexpected<'_>, expected: &dyn Expected) -> Self {
        Self::Value(reword(expected))
    }

    fn unknown_field(field: &str, allowed: &'static [&'static str]) -> Self {
        Self::UnknownField(field.to_owned(), allowed)
    }

    fn unknown_variant(variant: &str, allowed: &'static [&'static str]) -> Self {
        Self::UnknownVariant(variant.to_owned(), allowed)
    }

    fn missing_field(field: &'static str) -> Self {
        Self::MissingField(field)
    }
}

/// Translates serde's names for types.
fn reword(expected: &dyn Expected) -> String {
    let expected = expected.to_string();
    match expected.as_str() {
        "a sequence" => "a list",
        "a map" => "a mapping",
        "unit" => "null",
        "f32" | "f64" => "a number",
        "i32" => "a 32-bit integer",
        "i64" | "isize" => "an integer",
        "u8" => "an integer from 0 to 255",
        "u16" => "an integer from 0 to 65535",
        "u32" => "an integer from 0 to 4294967295",
        "u64" | "usize" => "an integer of 0 or more",
        "variant identifier" => "a string",
        name if name.starts_with("struct ") || name.starts_with("internally tagged") => "a mapping",
        other => other,
    }
    .to_owned()
}

fn one_of(names: &[&str]) -> String {
    match names {
        [] => "none".to_owned(),
        [name] => format!("`{name}`"),
        _ => format!("one of `{}`", names.join("`, `")),
    }
}

/// A value, or a key made into one so that it too can be a newtype or an enum.
struct Input<'a>(Cow<'a, Value>);

impl Input<'_> {
    fn mismatch(&self, expected: &str) -> Problem {
        let found = match &*self.0 {
            Value::Null => Unexpected::Unit,
            Value::Bool(value) => Unexpected::Bool(*value),
            Value::Number(number) if number.is_f64() => Unexpected::Float(0.0),
            Value::Number(_) => Unexpected::Signed(0),
            Value::String(text) => Unexpected::Str(text),
            Value::Array(_) => Unexpected::Seq,
            Value::Object(_) => Unexpected::Map,
        };
        Problem::invalid_type(found, &expected)
    }
}

fn entries<'de>(
    map: &Map<String, Value>,
) -> MapDeserializer<'de, impl Iterator<Item = (Input<'_>, Input<'_>)>, Problem> {
    MapDeserializer::new(map.iter().map(|(key, value)| {
        let key = Cow::Owned(key.as_str().into());
        (Input(key), Input(Cow::Borrowed(value)))
    }))
}

impl IntoDeserializer<'_, Problem> for Input<'_> {
    type Deserializer = Self;

    fn into_deserializer(self) -> Self {
        self
    }
}

impl<'de> Deserializer<'de> for Input<'_> {
    type Error = Problem;

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Problem> {
        match &*self.0 {
            Value::Null => visitor.visit_unit(),
            Value::Bool(value) => visitor.visit_bool(*value),
            Value::Number(number) => match (number.as_u64(), number.as_i64()) {
                (Some(value), _) => visitor.visit_u64(value),
                (_, Some(value)) => visitor.visit_i64(value),
                _ => visitor.visit_f64(number.as_f64().unwrap_or(f64::NAN)),
            },
            Value::String(text) => visitor.visit_str(text),
            Value::Array(items) => {
                let items = items.iter().map(|item| Input(Cow::Borrowed(item)));
                SeqDeserializer::new(items).deserialize_any(visitor)
            }
            Value::Object(map) => entries(map).deserialize_any(visitor),
        }
    }

    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Problem> {
        if self.0.is_null() { visitor.visit_none() } else { visitor.visit_some(self) }
    }

    fn deserialize_newtype_struct<V: Visitor<'de>>(
        self,
        _name: &'static str,
        visitor: V,
    ) -> Result<V::Value, Problem> {
        visitor.visit_newtype_struct(self)
    }

    fn deserialize_struct<V: Visitor<'de>>(
        self,
        _name: &'static str,
        _fields: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Problem> {
        match &*self.0 {
            Value::Object(map) => entries(map).deserialize_any(visitor),
            _ => Err(self.mismatch("a mapping")),
        }
    }

    fn deserialize_enum<V: Visitor<'de>>(
        self,
        _name: &'static str,
        variants: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Problem> {
        match &*self.0 {
            Value::String(name) => visitor.visit_enum(name.as_str().into_deserializer()),
            Value::Object(map) if map.len() == 1 => {
                visitor.visit_enum(MapAccessDeserializer::new(entries(map)))
            }
            Value::Object(_) => Err(Problem::Value(format!("just {}", one_of(variants)))),
            _ => Err(self.mismatch(&one_of(variants))),
        }
    }

    serde::forward_to_deserialize_any! {
        bool i8 i16 i32 i64 i128 u8 u16 u32 u64 u128 f32 f64 char str string bytes byte_buf unit
        unit_struct seq tuple tuple_struct map identifier ignored_any
    }
}

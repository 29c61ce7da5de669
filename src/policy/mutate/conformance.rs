//! Checking a value against a schema. Faults name paths and types, never values.

use serde_json::Value;

use crate::api::{
    object::decode_base64,
    schema::{ListType, Schema, Shape, quantity},
};

/// Each path is as the API server writes it: `.spec.containers[0].name`.
#[derive(Default)]
pub(super) struct Findings {
    /// A path and what is wrong there.
    pub(super) faults: Vec<(String, Fault)>,
    /// The paths of declared fields that can only be replaced as a whole.
    pub(super) atomics: Vec<String>,
}

#[derive(PartialEq, Eq)]
pub(super) enum Fault {
    Undeclared,
    Expected(&'static str),
}

pub(super) fn inspect(schema: &Schema, value: &Value) -> Findings {
    let mut walker = Walker { schema, path: String::new(), findings: Findings::default() };
    walker.visit(schema.root(), value, true);
    walker.findings
}

struct Walker<'a> {
    schema: &'a Schema,
    path: String,
    findings: Findings,
}

impl Walker<'_> {
    /// The API server looks for atomic values only along declared fields.
    fn visit(&mut self, shape: &Shape, value: &Value, is_declared: bool) {
        use std::fmt::Write;
        let length = self.path.len();
        let expected = match (self.schema.resolve(shape), value) {
            (Shape::Any | Shape::Named(_), _)
            | (_, Value::Null)
            | (Shape::String, Value::String(_))
            | (Shape::Number, Value::Number(_))
            | (Shape::Boolean, Value::Bool(_)) => return,
            (shape @ (Shape::Bytes | Shape::Time), Value::String(_))
            | (shape @ (Shape::Int32 | Shape::Int64), Value::Number(_))
            | (
                shape @ (Shape::Scalar | Shape::Quantity),
                Value::String(_) | Value::Number(_) | Value::Bool(_),
            ) => {
                // A custom resource's formats are left to its validation.
                match unmet_format(shape, value) {
                    Some(format) if self.schema.is_built_in => format,
                    _ => return,
                }
            }
            (Shape::List(item, list_type), Value::Array(items)) => {
                self.note_atomic(is_declared && *list_type == ListType::Atomic);
                for (index, value) in items.iter().enumerate() {
                    let _ = write!(self.path, "[{index}]");
                    self.visit(item, value, is_declared);
                    self.path.truncate(length);
                }
                return;
            }
            (Shape::Map(shape), Value::Object(map)) => {
                self.note_atomic(is_declared && shape.atomic);
                for (key, value) in map {
                    let _ = write!(self.path, ".{key}");
                    match shape.entry(key) {
                        Some(entry) => {
                            self.visit(entry, value, is_declared && shape.fields.contains_key(key));
                        }
                        None => self.findings.faults.push((self.path.clone(), Fault::Undeclared)),
                    }
                    self.path.truncate(length);
                }
                return;
            }
            (Shape::String | Shape::Bytes | Shape::Time, _) => "string",
            (Shape::Number | Shape::Int32 | Shape::Int64, _) => "numeric (int or float)",
            (Shape::Boolean, _) => "boolean",
            (Shape::Scalar | Shape::Quantity, _) => "any scalar",
            (Shape::List(..), _) => "list",
            (Shape::Map(_), _) => "map",
        };
        self.findings.faults.push((self.path.clone(), Fault::Expected(expected)));
    }

    fn note_atomic(&mut self, is_atomic: bool) {
        if is_atomic {
            self.findings.atomics.push(self.path.clone());
        }
    }
}

/// What a Go type needs of a scalar, if the value is not that.
fn unmet_format(shape: &Shape, value: &Value) -> Option<&'static str> {
    let text = value.as_str().unwrap_or_default();
    let is_int32 = value.as_i64().is_some_and(|number| i32::try_from(number).is_ok());
    let (is_met, format) = match shape {
        Shape::Bytes => (decode_base64(text).is_some(), "base64"),
        Shape::Time => (text.parse::<jiff::Timestamp>().is_ok(), "a time"),
        Shape::Int32 => (is_int32, "a 32-bit integer"),
        Shape::Int64 => (value.is_i64(), "an integer"),
        Shape::Quantity => (quantity::canonical(value).is_some(), "a quantity"),
        _ => (is_int32 || value.is_string(), "a 32-bit integer or a string"),
    };
    (!is_met).then_some(format)
}

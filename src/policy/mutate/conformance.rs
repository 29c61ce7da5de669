//! Checking a value against a schema. Faults name paths and types, never values.

use serde_json::Value;

use crate::api::schema::{ListType, Schema, Shape};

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
            | (Shape::String | Shape::Scalar, Value::String(_))
            | (Shape::Number | Shape::Scalar, Value::Number(_))
            | (Shape::Boolean | Shape::Scalar, Value::Bool(_)) => return,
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
            (Shape::String, _) => "string",
            (Shape::Number, _) => "numeric (int or float)",
            (Shape::Boolean, _) => "boolean",
            (Shape::Scalar, _) => "any scalar",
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

//! What a MutatingAdmissionPolicy adds: `Object{...}`, `JSONPatch{...}` and `jsonpatch.escapeKey`.

use super::{Overload, SCAN, function};
use crate::cel::env::is_within;
use crate::cel::error::{EvalError, Result};
use crate::cel::types::Type;
use crate::cel::value::{List, Map, Value};

const OBJECT: &str = "Object";
const JSON_PATCH: &str = "JSONPatch";

impl Type {
    /// `Object`, which an apply configuration evaluates to.
    pub(crate) fn mutation_object() -> Self {
        Self::open_object(OBJECT)
    }

    /// `JSONPatch`: one operation. A JSON patch evaluates to a list of them.
    pub(crate) fn json_patch() -> Self {
        let fields = ["op", "path", "from"].map(|name| (name, Self::String));
        Self::object(JSON_PATCH, fields.into_iter().chain([("value", Self::Dyn)]))
    }
}

pub(super) fn overloads() -> Vec<Overload> {
    let escape_key = function("jsonpatch.escapeKey", [Type::String], Type::String, |call| {
        Ok(call.str(0)?.replace('~', "~0").replace('/', "~1").into())
    });
    vec![escape_key.cost(SCAN)]
}

pub(super) fn named_type(name: &str) -> Option<Type> {
    if name == JSON_PATCH {
        return Some(Type::json_patch());
    }
    is_within(name, OBJECT).then(|| Type::open_object(name))
}

/// Makes the API server's checks on the objects within the result of a mutation.
pub(in crate::cel) fn check_objects(value: &Value<'_>) -> Result<()> {
    check(value, None)
}

/// `place` is the name that an object would have to bear here: that of the enclosing object and the
/// field that leads from it. Neither a list index nor a map key is a part of it.
fn check(value: &Value<'_>, place: Option<&str>) -> Result<()> {
    match value {
        Value::List(list @ List::Built(_)) => list.iter().try_for_each(|item| check(&item, place)),
        Value::Map(map @ Map::Built(_)) => match map.object_name() {
            None => map.iter().try_for_each(|(_, value)| check(&value, place)),
            Some(JSON_PATCH) => check_operation(map),
            Some(name) => check_object(map, name, place.unwrap_or(name)),
        },
        Value::Optional(Some(content)) => check(content, place),
        _ => Ok(()),
    }
}

fn check_object(fields: &Map<'_>, name: &str, place: &str) -> Result<()> {
    if name != place {
        return Err(EvalError::new(format!(
            "type mismatch: unexpected type name {name:?}, expected {place:?}, \
             which matches field name path from root Object type"
        )));
    }
    fields.iter().try_for_each(|(field, value)| {
        let field = field.as_str().unwrap_or_default();
        check(&value, Some(&format!("{name}.{field}")))
    })
}

fn check_operation(fields: &Map<'_>) -> Result<()> {
    fields.iter().try_for_each(|(field, value)| {
        match (field.as_str().unwrap_or_default(), &value) {
            ("value", Value::Optional(None)) => Err(EvalError::new("optional.none() dereference")),
            ("value", _) | (_, Value::String(_)) => check(&value, None),
            (field, _) => {
                let name = value.type_name();
                Err(EvalError::new(format!(
                    "unexpected type {name} for JSONPatchType '{field}' field"
                )))
            }
        }
    })
}

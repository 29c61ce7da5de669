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
    let escape_key = function(
        "jsonpatch.escapeKey",
        [Type::String],
        Type::String,
        |call| Ok(call.str(0)?.replace('~', "~0").replace('/', "~1").into()),
    );
    vec![escape_key.cost(SCAN)]
}

pub(super) fn named_type(name: &str) -> Option<Type> {
    if name == JSON_PATCH {
        return Some(Type::json_patch());
    }
    is_within(name, OBJECT).then(|| Type::open_object(name))
}

/// Checks that each object within an `Object` is named after the fields that lead to it. Neither
/// a list index nor a map key is a part of the name.
pub(in crate::cel) fn check_type_names(value: &Value<'_>) -> Result<()> {
    check(value, None)
}

fn check(value: &Value<'_>, expected: Option<&str>) -> Result<()> {
    match value {
        Value::List(list @ List::Built(_)) => {
            list.iter().try_for_each(|item| check(&item, expected))
        }
        Value::Map(map @ Map::Built(_)) => {
            let name = map.object_name().filter(|name| *name != JSON_PATCH);
            if let Some((name, expected)) = name
                .zip(expected)
                .filter(|(name, expected)| name != expected)
            {
                return Err(EvalError::new(format!(
                    "type mismatch: unexpected type name {name:?}, expected {expected:?}, \
                     which matches field name path from root Object type"
                )));
            }
            map.iter().try_for_each(|(field, value)| {
                let path = name
                    .zip(field.as_str())
                    .map(|(name, field)| format!("{name}.{field}"));
                check(&value, path.as_deref().or(expected))
            })
        }
        _ => Ok(()),
    }
}

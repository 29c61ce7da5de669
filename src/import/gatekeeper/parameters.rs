//! A constraint's parameters: checked against their schema, defaulted, and written as CEL.

use serde_json::Value;

use crate::{
    api::object,
    manifest::{FieldError, FieldPath},
};

/// Fills in the defaults, and checks `type`, `enum` and `required`. Null stands for an absent value.
pub(super) fn settle(value: &mut Value, schema: &Value, at: &FieldPath) -> Result<(), FieldError> {
    if value.is_null() {
        *value = schema["default"].clone();
    }
    if value.is_null() {
        return Ok(());
    }
    check_value(value, schema).map_err(|cause| at.error(cause))?;
    match value {
        Value::Array(items) => {
            for (index, item) in items.iter_mut().enumerate() {
                settle(item, &schema["items"], &at.index(index))?;
            }
        }
        Value::Object(fields) => {
            let declared = schema["properties"].as_object().into_iter().flatten();
            for (name, _) in declared.filter(|(_, field)| !field["default"].is_null()) {
                fields.entry(name).or_insert(Value::Null);
            }
            let mut required = object::items(&schema["required"]).iter().map(object::text);
            if let Some(name) = required.find(|name| !fields.contains_key(*name)) {
                return Err(at.key(name).error("the template's schema requires it"));
            }
            for (name, field) in fields {
                let own = schema["properties"].get(name);
                settle(field, own.unwrap_or(&schema["additionalProperties"]), &at.key(name))?;
            }
        }
        _ => {}
    }
    Ok(())
}

fn check_value(value: &Value, schema: &Value) -> Result<(), String> {
    let wanted = object::text(&schema["type"]);
    let has_type = match wanted {
        "object" => value.is_object(),
        "array" => value.is_array(),
        "string" => value.is_string(),
        "boolean" => value.is_boolean(),
        "integer" => value.is_i64(),
        "number" => value.is_number(),
        _ => true,
    };
    let choices = &schema["enum"];
    if !has_type {
        Err(format!("the template's schema wants the type {wanted}"))
    } else if choices.as_array().is_some_and(|choices| !choices.contains(value)) {
        Err(format!("the template's schema wants one of {choices}"))
    } else {
        Ok(())
    }
}

/// The value as a CEL constant. JSON's scalars are CEL too, with their quoting.
pub(super) fn literal(value: &Value) -> String {
    match value {
        Value::Array(items) => format!("[{}]", of_one_type(items.iter()).join(", ")),
        Value::Object(fields) => {
            let entries = fields.keys().zip(of_one_type(fields.values()));
            let entries = entries.map(|(key, value)| format!("{}: {value}", Value::from(&**key)));
            format!("{{{}}}", entries.collect::<Vec<_>>().join(", "))
        }
        Value::Number(number) if number.is_u64() && !number.is_i64() => format!("{number}.0"),
        scalar => scalar.to_string(),
    }
}

/// The members of a CEL list or map must have one type.
fn of_one_type<'a>(members: impl Iterator<Item = &'a Value> + Clone) -> Vec<String> {
    let are_strings = members.clone().all(Value::is_string);
    let write =
        |member| if are_strings { literal(member) } else { format!("dyn({})", literal(member)) };
    members.map(write).collect()
}

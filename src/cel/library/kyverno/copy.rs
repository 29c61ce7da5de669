//! `kyverno.copy`: objects as Kyverno would generate them in a namespace.

use serde_json::{Value as Json, json};

use crate::cel::error::{EvalError, Result};
use crate::cel::library::secrets::json;
use crate::cel::library::{Invocation, Overload, function};
use crate::cel::types::Type;
use crate::cel::value::Value;

/// Kyverno marks its sources and its copies with such labels.
const MARK_PREFIX: &str = "generate.kyverno.io/";

pub(super) fn overloads() -> Vec<Overload> {
    use Type::{Dyn, String};
    vec![
        function("kyverno.copy", [Dyn, String], Type::list(Dyn), copy),
        function("kyverno.copy", [Dyn, String, String], Type::list(Dyn), copy),
    ]
}

fn copy<'a>(call: &mut Invocation<'_, 'a>) -> Result<Value<'a>> {
    let given = call.arguments[0].to_json()?;
    let name = call.arguments.get(2).and_then(Value::as_str);
    let mut copies = Vec::new();
    collect(given, call.str(1)?, name, &mut copies)?;
    json::parse(Json::Array(copies).to_string().as_bytes(), call.meter)
}

/// `given` is an object, a list, or a map with `items`. An empty `namespace` leaves each its own.
fn collect(
    mut given: Json,
    namespace: &str,
    name: Option<&str>,
    copies: &mut Vec<Json>,
) -> Result<()> {
    if given["items"].is_array() && given.get("metadata").is_none() {
        given = given["items"].take();
    }
    if let Json::Array(items) = given {
        return items.into_iter().try_for_each(|it| collect(it, namespace, name, copies));
    } else if !given.is_object() {
        return Err(EvalError::new("kyverno.copy takes an object, or a list of them"));
    }
    let own = |field: &str| given["metadata"][field].as_str().unwrap_or_default();
    let is_stored = !own("uid").is_empty();
    let is_moved = ![namespace, ""].contains(&own("namespace")) && !namespace.is_empty();
    // A source is no copy of itself.
    if is_stored && !is_moved && name.is_none_or(|name| name == own("name")) {
        return Ok(());
    }
    let mut changes = json!({});
    if is_stored || is_moved {
        changes["ownerReferences"] = Json::Null;
    }
    if !namespace.is_empty() {
        changes["namespace"] = namespace.into();
    }
    if let Some(name) = name {
        changes["name"] = name.into();
    }
    json_patch::merge(&mut given, &json!({"metadata": changes}));
    if let Some(Json::Object(labels)) = given.pointer_mut("/metadata/labels") {
        labels.retain(|key, _| !key.starts_with(MARK_PREFIX));
    }
    copies.push(given);
    Ok(())
}

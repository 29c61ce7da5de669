//! ApplyConfiguration: merging a partial object by schema, as server-side apply does, but with no
//! owners and nothing pruned.

use std::collections::HashMap;

use serde_json::Value;

use super::conformance::{self, Fault};
use crate::api::schema::{ListType, Schema, Shape};

const NOT_TYPED: &str = "failed to convert patch object to typed object";

pub(super) fn apply(
    schema: &Schema,
    mut object: Value,
    configuration: &Value,
    replaces_atomics: bool,
) -> Result<Value, String> {
    let findings = conformance::inspect(schema, configuration);
    match findings.faults.first() {
        Some((path, Fault::Undeclared)) => {
            return Err(format!("{NOT_TYPED}: {path}: field not declared in schema"));
        }
        Some((path, Fault::Expected(expected))) => {
            return Err(format!("{NOT_TYPED}: {path}: expected {expected}"));
        }
        None => {}
    }
    if !findings.atomics.is_empty() && !replaces_atomics {
        let paths = findings.atomics.join(", ");
        return Err(format!(
            "invalid ApplyConfiguration: may not mutate atomic arrays, maps or structs: {paths}"
        ));
    }
    merge(schema, schema.root(), &mut object, configuration)
        .map_err(|fault| format!("{NOT_TYPED}: {fault}"))?;
    Ok(object)
}

/// An error starts with the path below this value.
fn merge(schema: &Schema, shape: &Shape, value: &mut Value, given: &Value) -> Result<(), String> {
    let shape = schema.resolve(shape);
    match (shape, given) {
        (Shape::List(_, ListType::Atomic), _) => value.clone_from(given),
        (Shape::Map(map), _) if map.atomic => value.clone_from(given),
        (Shape::List(item, list_type), Value::Array(items)) => {
            let existing = value.as_array_mut().map(Vec::as_mut_slice).unwrap_or_default();
            *value = merge_list(schema, item, list_type, existing, items)?.into();
        }
        (Shape::Map(_) | Shape::Any, Value::Object(entries)) => {
            if !value.is_object() {
                *value = serde_json::Map::new().into();
            }
            for (key, given) in entries {
                let entry = if let Shape::Map(map) = shape { map.entry(key) } else { None };
                merge(schema, entry.unwrap_or(&Shape::Any), &mut value[key], given)
                    .map_err(|fault| format!(".{key}{fault}"))?;
            }
        }
        // Null is an empty collection here, and merging nothing removes nothing.
        (Shape::Map(_) | Shape::List(..), Value::Null) => {}
        _ => value.clone_from(given),
    }
    Ok(())
}

/// The given items come out in their order. Every other item stays ahead of the first given item
/// that it preceded.
fn merge_list(
    schema: &Schema,
    item: &Shape,
    list_type: &ListType,
    existing: &mut [Value],
    given: &[Value],
) -> Result<Vec<Value>, String> {
    let identify = |value| identity(schema.resolve(item), list_type, value);
    let mut given_at = HashMap::new();
    for (index, value) in given.iter().enumerate() {
        if given_at.insert(identify(value)?, index).is_some() {
            return Err(format!(": duplicate entries for the key of item {index}"));
        }
    }
    // For each given item, where it stands among the existing ones: more than once is possible.
    let mut matches = vec![Vec::new(); given.len()];
    let mut others = Vec::new();
    for (position, value) in existing.iter().enumerate() {
        match identify(value).ok().and_then(|key| given_at.get(&key)) {
            Some(index) => matches[*index].push(position),
            None => others.push(position),
        }
    }
    let (mut merged, mut others, mut reached) = (Vec::new(), others.into_iter().peekable(), 0);
    let mut anchors = matches
        .iter()
        .enumerate()
        .filter_map(|(index, positions)| Some((index, *positions.first()?)))
        .peekable();
    for (index, value) in given.iter().enumerate() {
        while anchors.next_if(|(anchor, _)| *anchor < index).is_some() {}
        // An anchor that was passed already means a reordering; the rest of the list then comes first.
        reached = anchors
            .peek()
            .map(|(_, position)| *position)
            .filter(|position| *position >= reached)
            .unwrap_or(existing.len());
        while let Some(position) = others.next_if(|position| *position < reached) {
            merged.push(existing[position].take());
        }
        let mut base =
            if let [only] = matches[index][..] { existing[only].take() } else { Value::Null };
        merge(schema, item, &mut base, value).map_err(|fault| format!("[{index}]{fault}"))?;
        merged.push(base);
    }
    merged.extend(others.map(|position| existing[position].take()));
    Ok(merged)
}

/// What tells an item from the others in its list.
fn identity<'a>(
    item: &'a Shape,
    list_type: &ListType,
    value: &'a Value,
) -> Result<Vec<Option<&'a Value>>, String> {
    let (ListType::Keyed(keys), Shape::Map(shape)) = (list_type, item) else {
        return Ok(vec![Some(value)]);
    };
    let identity: Vec<_> =
        keys.iter().map(|key| value.get(key).or(shape.defaults.get(key))).collect();
    if !value.is_object() || identity.iter().all(Option::is_none) {
        return Err(format!(
            ": associative list with keys has an element that omits all key fields {keys:?}"
        ));
    }
    Ok(identity)
}

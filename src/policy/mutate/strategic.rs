//! Kyverno's `patchStrategicMerge`: first its anchors are settled against the object, and then
//! what is left is merged in as kustomize does it.

use serde_json::{Map, Value};

use crate::{
    api::{
        object,
        schema::{ListType, Schema, Shape},
    },
    cel::classic::pattern::{self, Anchor, Outcome},
};

/// A condition that does not hold.
#[derive(PartialEq)]
enum Unmet {
    /// It rules out the element of a list that it is in, or else the whole patch.
    Local,
    Global,
}

/// Only a built-in kind has a `schema`, and so lists that merge by key.
pub(super) fn apply(
    target: &mut Value,
    mut patch: Value,
    schema: Option<&Schema>,
) -> Result<(), String> {
    if settle(&mut patch, Some(target)).is_err() || strip(&mut patch, false) {
        return Ok(());
    }
    *target = merge_strategically(target.take(), patch, schema)?;
    Ok(())
}

fn is_condition(anchor: Anchor) -> bool {
    matches!(anchor, Anchor::Condition | Anchor::Global)
}

fn has_anchors(patch: &Value) -> bool {
    Anchor::occurs_in(patch, |anchor| is_condition(anchor) || anchor == Anchor::AddIfAbsent)
}

fn settle(patch: &mut Value, target: Option<&Value>) -> Result<(), Unmet> {
    match patch {
        Value::Object(fields) => settle_map(fields, target),
        Value::Array(items) if items.first().is_some_and(Value::is_object) => {
            settle_list(items, target)
        }
        _ => Ok(()),
    }
}

fn settle_map(fields: &mut Map<String, Value>, target: Option<&Value>) -> Result<(), Unmet> {
    settle_additions(fields, target);
    for (wanted, unmet) in [(Anchor::Global, Unmet::Global), (Anchor::Condition, Unmet::Local)] {
        for (key, condition) in fields.iter_mut().filter(|(key, _)| Anchor::of(key).0 == wanted) {
            let Some(value) = target.and_then(|it| it.get(Anchor::of(key).1)) else {
                return Err(unmet);
            };
            let adds =
                condition.as_object_mut().is_some_and(|it| settle_additions(it, Some(value)));
            if !adds && !meets(value, condition) {
                return Err(unmet);
            }
        }
    }
    let mut plain = fields.iter_mut().filter(|(key, _)| !is_condition(Anchor::of(key).0));
    plain.try_for_each(|(key, patch)| settle(patch, target.and_then(|it| it.get(key))))
}

/// Keeps each `+(key)` that the target lacks. Returns whether there were any.
fn settle_additions(fields: &mut Map<String, Value>, target: Option<&Value>) -> bool {
    let is_addition = |key: &&String| Anchor::of(key).0 == Anchor::AddIfAbsent;
    let additions: Vec<_> = fields.keys().filter(is_addition).cloned().collect();
    for written in &additions {
        let key = Anchor::of(written).1;
        let value =
            fields.remove(written).filter(|_| target.is_none_or(|it| it.get(key).is_none()));
        fields.extend(value.map(|value| (key.to_owned(), value)));
    }
    !additions.is_empty()
}

/// Kyverno compares two scalars here as text.
fn meets(value: &Value, condition: &Value) -> bool {
    let as_text = |value: &Value| match value {
        Value::Null | Value::Bool(_) | Value::Number(_) => value.to_string().into(),
        _ => value.clone(),
    };
    pattern::judge(&as_text(value), &as_text(condition)) == Outcome::Pass
}

/// An element with anchors stands for each element of the target that meets them, by its name.
fn settle_list(items: &mut Vec<Value>, target: Option<&Value>) -> Result<(), Unmet> {
    let mut named = Vec::new();
    for item in items.iter().filter(|item| has_anchors(item)) {
        let is_global = Anchor::occurs_in(item, |anchor| anchor == Anchor::Global);
        // As in Kyverno, the first element that gets this far settles each `+(key)` for the others.
        let mut item = item.clone();
        let elements =
            target.map_or(vec![None], |list| object::items(list).iter().map(Some).collect());
        let mut outcomes = Vec::new();
        for element in elements {
            let outcome = settle(&mut item, element);
            if let Some(name) =
                element.and_then(|it| it.get("name")).filter(|_| outcome.is_ok() && !is_global)
            {
                let mut copy = item.clone();
                if !strip(&mut copy, true) && copy.is_object() {
                    copy["name"] = name.clone();
                    named.push(copy);
                }
            }
            outcomes.push(outcome);
        }
        if outcomes.contains(&Err(Unmet::Global)) && !outcomes.contains(&Ok(())) {
            return Err(Unmet::Global);
        }
    }
    items.extend(named);
    Ok(())
}

/// Takes the conditions out. Returns whether nothing is left of the patch.
fn strip(patch: &mut Value, is_in_condition: bool) -> bool {
    match patch {
        Value::Object(fields) => {
            for (written, mut value) in std::mem::take(fields) {
                let (anchor, key) = Anchor::of(&written);
                if !strip(&mut value, is_condition(anchor)) {
                    fields
                        .insert(if is_condition(anchor) { key.to_owned() } else { written }, value);
                }
            }
            fields.is_empty()
        }
        Value::Array(items) if !items.is_empty() => {
            items.retain_mut(|item| !has_anchors(item) && !strip(item, false));
            items.is_empty()
        }
        Value::Array(_) => false,
        _ => is_in_condition,
    }
}

/// Merges a patch without anchors, as kustomize does. The result is null if the patch deletes it all.
pub(crate) fn merge_strategically(
    target: Value,
    patch: Value,
    schema: Option<&Schema>,
) -> Result<Value, String> {
    merge(target, patch, schema, schema.map_or(&Shape::Any, Schema::root))
}

/// Null stands for a value that is gone.
fn merge(
    target: Value,
    patch: Value,
    schema: Option<&Schema>,
    shape: &Shape,
) -> Result<Value, String> {
    let shape = schema.map_or(shape, |schema| schema.resolve(shape));
    match (patch, shape) {
        (Value::Object(mut changes), _) => {
            let mut fields = match (changes.remove("$patch").as_ref().map(object::text), target) {
                (Some("delete"), _) => return Ok(Value::Null),
                (Some("replace"), _) | (None | Some("merge"), Value::Null) => Map::new(),
                (None | Some("merge"), Value::Object(fields)) => fields,
                (None | Some("merge"), _) => {
                    return Err("a map cannot be merged into another type".to_owned());
                }
                _ => return Err("`$patch` must be merge, replace or delete".to_owned()),
            };
            for (key, change) in changes {
                let inner = if let Shape::Map(map) = shape { map.entry(&key) } else { None };
                let old = fields.remove(&key).unwrap_or_default();
                let new = merge(old, change, schema, inner.unwrap_or(&Shape::Any))?;
                fields.extend((!new.is_null()).then_some((key, new)));
            }
            Ok(fields.into())
        }
        (Value::Array(mut changes), Shape::List(item, list_type))
            if *list_type != ListType::Atomic =>
        {
            let mut rest = if let Value::Array(items) = target { items } else { Vec::new() };
            let is_directive = |it: &mut Value| {
                it.as_object().is_some_and(|it| it.len() == 1 && it.contains_key("$patch"))
            };
            let directive = changes.extract_if(.., is_directive).last().unwrap_or_default();
            match object::text(&directive["$patch"]) {
                "delete" => return Ok(Value::Null),
                "replace" => rest.clear(),
                _ => {}
            }
            // What the patch names comes first.
            let mut merged: Vec<Value> = Vec::new();
            for change in changes {
                let is_same = |other: &Value| is_same_element(list_type, &change, other);
                if !is_same(&change) {
                    return Err("an element of a list lacks its key, such as `name`".to_owned());
                } else if !merged.iter().any(is_same) {
                    let old = rest.iter().position(is_same).map(|index| rest.remove(index));
                    let new = merge(old.unwrap_or_default(), change, schema, item)?;
                    merged.extend((!new.is_null()).then_some(new));
                }
            }
            Ok([merged, rest].concat().into())
        }
        (replacement, _) => Ok(replacement),
    }
}

/// A second key, such as a port's protocol, may be left out.
fn is_same_element(list_type: &ListType, one: &Value, other: &Value) -> bool {
    let ListType::Keyed(keys) = list_type else { return one == other };
    let mut given = keys.iter().filter_map(|key| one.get(key).zip(other.get(key)));
    let has_first = keys.first().is_some_and(|key| one.get(key).and(other.get(key)).is_some());
    has_first && given.all(|(one, other)| one == other)
}

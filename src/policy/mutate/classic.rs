//! JSONPatch as a ClusterPolicy means it.
//!
//! `add` makes the missing parents, `remove` passes over what is not there, and the operation `merge`
//! is a `patchStrategicMerge` at its path.

use serde_json::{Value, json};

use super::{json_patch, strategic};
use crate::{
    api::{
        TypeRef,
        object::{self, text},
        schema::built_in,
    },
    cel::classic::weight,
};

/// Bounds the product of a patch's size and the object's, summed over a policy's merges.
const MAX_MERGE_WORK: usize = 100_000_000;
const MAX_PATH_DEPTH: usize = 64;

pub(super) fn apply(document: Value, operations: &Value, kind: &TypeRef) -> Result<Value, String> {
    let schema = built_in::schema(kind);
    let mut work = 0_usize;
    let patched = json_patch::apply_with(document, operations, |document, operation| {
        let path = text(&operation["path"]);
        let keys: Vec<_> =
            path.split('/').skip(1).map(|it| it.replace("~1", "/").replace("~0", "~")).collect();
        if keys.len() > MAX_PATH_DEPTH {
            return Err(format!("a path may have up to {MAX_PATH_DEPTH} parts"));
        }
        let exists = find(document, &keys).is_some();
        match text(&operation["op"]) {
            "merge" => {
                let overlay =
                    keys.iter().rfold(operation["value"].clone(), |inner, key| json!({key: inner}));
                work = work.saturating_add(weight(&overlay).saturating_mul(weight(document)));
                if work > MAX_MERGE_WORK {
                    return Err("the object and the patches are too large to merge".to_owned());
                }
                strategic::apply(document, overlay, schema.as_ref()).map(|()| true)
            }
            "replace" if !exists => Err(format!("there is nothing to replace at {path}")),
            "remove" => Ok(!exists),
            "add" => {
                make_parents(document, &keys);
                Ok(false)
            }
            _ => Ok(false),
        }
    })?;
    patched.ok_or_else(|| "JSON Patch: a test failed".to_owned())
}

fn find<'a>(document: &'a Value, keys: &[String]) -> Option<&'a Value> {
    keys.iter().try_fold(document, |holder, key| match key.parse::<isize>() {
        Ok(index) if holder.is_array() => {
            let start = if index < 0 { object::items(holder).len() } else { 0 };
            holder.get(start.checked_add_signed(index)?)
        }
        _ => holder.get(key),
    })
}

/// A parent is a list if an index follows it.
fn make_parents(holder: &mut Value, keys: &[String]) {
    let [key, next, ..] = keys else { return };
    let empty = if next == "-" || next.parse::<isize>().is_ok() { json!([]) } else { json!({}) };
    let parent = match (holder, key.parse::<usize>()) {
        (Value::Object(fields), _) => fields.entry(key).or_insert(Value::Null),
        (Value::Array(items), Ok(index)) if index <= items.len() => {
            items.resize(items.len().max(index + 1), Value::Null);
            &mut items[index]
        }
        (Value::Array(items), _) if key == "-1" => {
            let last = items.len().saturating_sub(1);
            items.resize(last + 1, Value::Null);
            &mut items[last]
        }
        _ => return,
    };
    if parent.is_null() {
        *parent = empty;
    }
    make_parents(parent, &keys[1..]);
}

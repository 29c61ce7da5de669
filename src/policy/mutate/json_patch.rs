//! JSONPatch as the API server applies it.
//!
//! That is looser than RFC 6902, which the `json-patch` crate follows: `replace` may add a key, a
//! negative index counts from the end, and a missing key copies as null.

use serde_json::Value;

use crate::api::object::{self, text};

/// The API server's own limit. Without one, forty copies make a terabyte.
const MAX_COPIED_BYTES: usize = 3 << 20;
/// As deep as a review may be, so that nothing that recurses over the result runs out of stack.
const MAX_DEPTH: usize = 128;

enum Halt {
    TestFailed,
    Error(String),
}

/// `None` if a `test` failed, which discards the whole patch without an error.
pub(super) fn apply(document: Value, operations: &Value) -> Result<Option<Value>, String> {
    apply_with(document, operations, |_, _| Ok(false))
}

/// The same, but `dialect` sees each operation first, and returns whether it has dealt with it.
pub(super) fn apply_with(
    document: Value,
    operations: &Value,
    mut dialect: impl FnMut(&mut Value, &Value) -> Result<bool, String>,
) -> Result<Option<Value>, String> {
    let mut patcher = Patcher { document, copied_bytes: 0 };
    for operation in object::items(operations) {
        if dialect(&mut patcher.document, operation)? {
            continue;
        }
        match patcher.apply(operation) {
            Ok(()) => {}
            Err(Halt::TestFailed) => return Ok(None),
            Err(Halt::Error(cause)) => return Err(format!("JSON Patch: {cause}")),
        }
    }
    Ok(Some(patcher.document))
}

struct Patcher {
    document: Value,
    copied_bytes: usize,
}

impl Patcher {
    fn apply(&mut self, operation: &Value) -> Result<(), Halt> {
        let (name, path, from) =
            (text(&operation["op"]), text(&operation["path"]), text(&operation["from"]));
        let value = &operation["value"];
        match name {
            "replace" if path.is_empty() => self.document = value.clone(),
            "test" if path.is_empty() => return test(&self.document, operation.get("value")),
            "add" => self.put(name, path, value.clone(), Place::insert)?,
            "replace" => self.put(name, path, value.clone(), Place::replace)?,
            "remove" => _ = self.place(name, path)?.remove()?,
            "test" => return test(self.place(name, path)?.get()?, operation.get("value")),
            "move" => {
                let moved = self.place(name, from)?.remove()?;
                self.put(name, path, moved, Place::insert)?;
            }
            "copy" => {
                let copy = self.place(name, from)?.get()?.clone();
                self.copied_bytes += copy.to_string().len();
                if self.copied_bytes > MAX_COPIED_BYTES {
                    return Err(Halt::Error(format!(
                        "copies add more than {MAX_COPIED_BYTES} bytes"
                    )));
                }
                self.put(name, path, copy, Place::insert)?;
            }
            _ => return Err(Halt::Error(format!("Unexpected kind: {name}"))),
        }
        Ok(())
    }

    fn put<'a>(
        &'a mut self,
        name: &'a str,
        path: &'a str,
        value: Value,
        put: fn(Place<'a>, Value) -> Result<(), Halt>,
    ) -> Result<(), Halt> {
        if path.matches('/').count() + depth(&value) > MAX_DEPTH {
            return Err(Halt::Error(format!(
                "the result would be nested more than {MAX_DEPTH} levels deep"
            )));
        }
        put(self.place(name, path)?, value)
    }

    fn place<'a>(&'a mut self, name: &'a str, path: &'a str) -> Result<Place<'a>, Halt> {
        let missing = || {
            let cause = match name {
                "test" => format!("is missing path: {path}"),
                "add" | "remove" => format!("doc is missing path: {path:?}"),
                _ => format!("doc is missing path: {path}"),
            };
            Halt::Error(format!("{name} operation does not apply: {cause}: missing value"))
        };
        let unescape = |key: &str| key.replace("~1", "/").replace("~0", "~");
        let (parents, key) = path.rsplit_once('/').ok_or_else(missing)?;
        let (mut keys, key) = (parents.split('/').skip(1).map(unescape), unescape(key));
        let container = keys.try_fold(&mut self.document, |value, key| match value {
            Value::Array(items) => index(&key, items.len()).map(|index| &mut items[index]),
            value => value.get_mut(&key),
        });
        let container =
            container.filter(|value| value.is_object() || value.is_array()).ok_or_else(missing)?;
        Ok(Place { container, key, name, path })
    }
}

/// A key in a map, or an index in a list.
struct Place<'a> {
    container: &'a mut Value,
    key: String,
    name: &'a str,
    path: &'a str,
}

impl<'a> Place<'a> {
    fn get(self) -> Result<&'a Value, Halt> {
        let position = self.position(0)?;
        Ok(position.map_or(&self.container[&self.key], |index| &self.container[index]))
    }

    fn replace(self, value: Value) -> Result<(), Halt> {
        match self.position(0)? {
            Some(index) => self.container[index] = value,
            None => self.container[&self.key] = value,
        }
        Ok(())
    }

    fn insert(mut self, value: Value) -> Result<(), Halt> {
        if self.container.is_array() && self.key == "-" {
            "-1".clone_into(&mut self.key);
        }
        match (self.position(1)?, self.container) {
            (Some(index), Value::Array(items)) => items.insert(index, value),
            (_, map) => map[&self.key] = value,
        }
        Ok(())
    }

    fn remove(self) -> Result<Value, Halt> {
        let missing =
            self.error(&format!("Unable to remove nonexistent key: {}: missing value", self.key));
        match (self.position(0)?, self.container) {
            (Some(index), Value::Array(items)) => Ok(items.remove(index)),
            (_, map) => map.as_object_mut().and_then(|map| map.remove(&self.key)).ok_or(missing),
        }
    }

    /// The index in a list that has `spare` more places than items; `None` in a map.
    fn position(&self, spare: usize) -> Result<Option<usize>, Halt> {
        let Value::Array(items) = &*self.container else {
            return Ok(None);
        };
        let invalid = || {
            self.error(&format!(
                "Unable to access invalid index: {}: invalid index referenced",
                self.key
            ))
        };
        index(&self.key, items.len() + spare).map(Some).ok_or_else(invalid)
    }

    fn error(&self, cause: &str) -> Halt {
        Halt::Error(format!("error in {} for path: '{}': {cause}", self.name, self.path))
    }
}

fn index(key: &str, length: usize) -> Option<usize> {
    let index: isize = key.parse().ok()?;
    let index = if index < 0 { length.checked_add_signed(index)? } else { index.unsigned_abs() };
    (index < length).then_some(index)
}

/// Absence and null are tested for by giving no value; a `null` value matches neither.
fn test(actual: &Value, expected: Option<&Value>) -> Result<(), Halt> {
    if Some(actual).filter(|actual| !actual.is_null()) == expected {
        Ok(())
    } else {
        Err(Halt::TestFailed)
    }
}

fn depth(value: &Value) -> usize {
    let children =
        value.as_object().into_iter().flat_map(|map| map.values()).chain(object::items(value));
    children.map(|child| 1 + depth(child)).max().unwrap_or(0)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn copies_cannot_exhaust_memory_or_stack() {
        let doubling = vec![json!({"op": "copy", "from": "/a", "path": "/a/-"}); 64];
        assert!(
            apply(json!({"a": ["x"]}), &json!(doubling)).unwrap_err().contains("copies add more")
        );
        let deepening = (0..12).map(
            |round| json!({"op": "copy", "from": "/a", "path": "/a".repeat((1 << round) + 1)}),
        );
        assert!(apply(json!({"a": {}}), &deepening.collect()).unwrap_err().contains("nested more"));
    }
}

//! Reading one result of a reference's path.

use serde_json::Value;

use crate::api::{TypeRef, names, object, tracker::KeyField};

/// One mention of an object in a parent.
#[derive(Debug, PartialEq, Eq)]
pub(in crate::tracking) struct Hit<'a> {
    pub(in crate::tracking) name: &'a str,
    pub(in crate::tracking) namespace: Option<&'a str>,
    /// The keys in use; none means the whole object.
    pub(in crate::tracking) keys: Vec<&'a str>,
    pub(in crate::tracking) optional: bool,
}

impl<'a> Hit<'a> {
    /// `None` if the value is unset or names another kind.
    ///
    /// An error never quotes the value: a path that is off by one field may hit a password.
    pub(in crate::tracking) fn read(
        value: &'a Value,
        kind: &TypeRef,
        key_field: Option<&KeyField>,
    ) -> Result<Option<Self>, String> {
        let hit = match value {
            Value::Null => return Ok(None),
            Value::String(name) => {
                Self { name, namespace: None, keys: Vec::new(), optional: false }
            }
            Value::Object(fields)
                if fields.values().all(is_zero) || names_another_kind(value, kind) =>
            {
                return Ok(None);
            }
            Value::Object(_) => Self::from_object(value, kind, key_field)?,
            _ => return Err("expected a name, or an object with `name` or `secretName`".to_owned()),
        };
        // Go clients write an unset name as an empty string.
        if hit.name.is_empty() {
            Ok(None)
        } else if !kind.allows_name(hit.name) {
            Err(format!("not a valid name for a {}", kind.kind))
        } else if hit.namespace.is_some_and(|namespace| !names::is_dns_label(namespace)) {
            Err("`namespace` is not a valid name for a namespace".to_owned())
        } else if !hit.keys.iter().all(|key| names::is_data_key(key)) {
            Err("not a valid key".to_owned())
        } else {
            Ok(Some(hit))
        }
    }

    fn from_object(
        value: &'a Value,
        kind: &TypeRef,
        key_field: Option<&KeyField>,
    ) -> Result<Self, String> {
        // A volume has both: `name` is then the volume's own.
        let name = match string_field(value, "secretName")? {
            Some(name) if kind.is_secret() => name,
            _ => string_field(value, "name")?.ok_or("has neither `name` nor `secretName`")?,
        };
        let mut keys = Vec::new();
        match key_field {
            None => keys.extend(string_field(value, "key")?),
            Some(fields) => {
                for field in fields.names() {
                    keys.extend(string_field(value, field)?);
                }
            }
        }
        for item in object::items(&value["items"]) {
            keys.extend(string_field(item, "key")?);
        }
        keys.retain(|key| !key.is_empty());
        let namespace = string_field(value, "namespace")?.filter(|namespace| !namespace.is_empty());
        Ok(Self { name, namespace, keys, optional: value["optional"] == true })
    }
}

/// Go clients write an unset reference with the zeros of its required fields, as in `{key: ""}`.
fn is_zero(field: &Value) -> bool {
    field.is_null() || field == "" || field == false
}

fn names_another_kind(hit: &Value, wanted: &TypeRef) -> bool {
    let is_other_group =
        |group: &str| group != wanted.group() && !(group == "core" && wanted.group().is_empty());
    !["", &wanted.kind].contains(&object::text(&hit["kind"]))
        || hit["group"].as_str().is_some_and(is_other_group)
}

fn string_field<'a>(hit: &'a Value, field: &str) -> Result<Option<&'a str>, String> {
    match &hit[field] {
        Value::Null => Ok(None),
        Value::String(text) => Ok(Some(text)),
        _ => Err(format!("`{field}` is not a string")),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn secret() -> TypeRef {
        TypeRef::new("v1", "Secret")
    }

    #[test]
    fn every_shape_of_hit_is_read() {
        let plain = || Hit { name: "db", namespace: None, keys: Vec::new(), optional: false };
        for (value, expected) in [
            (json!("db"), plain()),
            (json!({"name": "db", "kind": "Secret", "group": "", "namespace": ""}), plain()),
            (json!({"name": "volume", "secretName": "db"}), plain()),
            (json!({"name": "db", "namespace": "x"}), Hit { namespace: Some("x"), ..plain() }),
            (
                json!({"name": "db", "valuesKey": "a", "key": "b"}),
                Hit { keys: vec!["a"], ..plain() },
            ),
            (
                json!({"secretName": "db", "items": [{"key": "a"}, {"key": "b"}], "optional": true}),
                Hit { keys: vec!["a", "b"], optional: true, ..plain() },
            ),
        ] {
            let key_field = KeyField::One("valuesKey".to_owned());
            assert_eq!(Hit::read(&value, &secret(), Some(&key_field)), Ok(Some(expected)));
        }
    }

    #[test]
    fn unset_hits_and_other_kinds_are_skipped() {
        let others =
            [json!({"name": "db", "kind": "ConfigMap"}), json!({"name": "db", "group": "x.io"})];
        for value in [json!(null), json!(""), json!({}), json!({"name": ""}), json!({"key": ""})]
            .iter()
            .chain(&others)
        {
            assert_eq!(Hit::read(value, &secret(), None), Ok(None), "{value}");
        }
    }

    #[test]
    fn a_malformed_hit_is_an_error_that_does_not_quote_it() {
        for value in [
            json!(7),
            json!(["S3CRET"]),
            json!("../S3CRET"),
            json!({"key": "S3CRET"}),
            json!({"name": {"a": "S3CRET"}}),
            json!({"name": "db", "namespace": "S3CRET"}),
            json!({"name": "db", "key": "S3CRET\n"}),
        ] {
            assert!(!Hit::read(&value, &secret(), None).unwrap_err().contains("S3CRET"), "{value}");
        }
    }
}

//! What decoding does to an object on its way into the API server, as far as a schema tells.

use serde_json::{Map, Value};

use super::{MapShape, Schema, Shape, built_in, defaults, openapi::OBJECT_META, quantity};
use crate::compact::View;

impl Schema {
    /// A custom resource loses its nulls and gets its defaults. A built-in one becomes what its Go
    /// type would write.
    pub(crate) fn normalize(&self, object: &mut Value) {
        Pass { schema: self, is_go: self.is_built_in, prunes: true }
            .visit(&self.root, object, None);
    }

    /// The same for what a mutation changed. The rest came from the API server, which knows better.
    pub(crate) fn normalize_changes(&self, object: &mut Value, before: View<'_>) {
        let pass = Pass { schema: self, is_go: self.is_built_in, prunes: false };
        pass.visit(&self.root, object, Some(before));
    }
}

#[derive(Clone, Copy)]
struct Pass<'a> {
    schema: &'a Schema,
    /// Whether the value is decoded into a Go type, as even a custom resource's metadata is.
    is_go: bool,
    /// The API server prunes a custom resource's nulls only from a request.
    prunes: bool,
}

impl Pass<'_> {
    fn visit(mut self, shape: &Shape, value: &mut Value, before: Option<View<'_>>) {
        if before.is_some_and(|before| before == *value) {
            return;
        }
        let name = if let Shape::Named(name) = shape { name.as_str() } else { "" };
        self.is_go |= name == OBJECT_META;
        match (self.schema.resolve(shape), value) {
            (Shape::List(item, _), Value::Array(items)) => {
                for (index, value) in items.iter_mut().enumerate() {
                    self.visit(item, value, before.and_then(|before| before.item(index)));
                }
            }
            (Shape::Map(shape), Value::Object(map)) => {
                if self.is_go {
                    self.settle_struct(name, shape, map, before);
                } else {
                    self.settle_custom(shape, map);
                }
                for (key, value) in map {
                    let before = before.and_then(|before| before.get(key));
                    self.visit(shape.entry(key).unwrap_or(&Shape::Any), value, before);
                }
            }
            (Shape::String, value @ Value::Null) if self.is_go => *value = "".into(),
            (Shape::Quantity, value @ Value::Null) if self.is_go => *value = "0".into(),
            (Shape::Quantity, value) if self.is_go => {
                if let Some(text) = quantity::canonical(value) {
                    *value = text.into();
                }
            }
            _ => {}
        }
    }

    fn settle_struct(
        self,
        name: &str,
        shape: &MapShape,
        map: &mut Map<String, Value>,
        before: Option<View<'_>>,
    ) {
        map.retain(|key, value| {
            before.and_then(|before| before.get(key)).is_some_and(|before| before == *value)
                || value.as_array().is_some_and(Vec::is_empty)
                    && defaults::is_always_written(name, key)
                || !shape.fields.get(key).is_some_and(|field| {
                    self.is_empty(field, value) || is_zero(value) && built_in::omits_zero(name, key)
                })
        });
        // OpenAPI gives this default to a struct that is not behind a pointer, and so is never absent.
        for (key, default) in shape.defaults.iter().filter(|(_, default)| default.is_object()) {
            if before.is_none_or(|before| before.get(key).is_some()) {
                map.entry(key).or_insert_with(|| default.clone());
            }
        }
    }

    fn settle_custom(self, shape: &MapShape, map: &mut Map<String, Value>) {
        map.retain(|key, value| {
            !value.is_null()
                || shape.is_nullable(key)
                || !(self.prunes || shape.defaults.contains_key(key))
        });
        for (key, default) in &shape.defaults {
            map.entry(key).or_insert_with(|| default.clone());
        }
    }

    fn is_empty(self, field: &Shape, value: &Value) -> bool {
        match (self.schema.resolve(field), value) {
            (Shape::List(..), Value::Array(items)) => items.is_empty(),
            // An empty struct means something: `emptyDir: {}`, or a CRD's `status: {}`.
            (Shape::Map(shape), Value::Object(map)) => {
                map.is_empty() && shape.others.as_deref().is_some_and(|shape| *shape != Shape::Any)
            }
            _ => value.is_null(),
        }
    }
}

pub(super) fn is_zero(value: &Value) -> bool {
    *value == "" || *value == 0 || *value == false
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::{api::TypeRef, compact::Compact};

    #[test]
    fn what_a_mutation_left_alone_stays_as_it_came() {
        let container = json!({"name": "a", "tty": false, "resources": {"limits": {"cpu": "0.5"}}});
        let before =
            json!({"spec": {"hostPID": false, "volumes": null, "containers": [container]}});
        let mut expected = before.clone();
        expected["spec"]["hostname"] = "a".into();
        let mut after = expected.clone();
        after["spec"]["hostIPC"] = false.into();
        built_in::schema(&TypeRef::new("v1", "Pod"))
            .unwrap()
            .normalize_changes(&mut after, Compact::of(&before).view());
        assert_eq!(after, expected);
    }

    #[test]
    fn a_struct_without_fields_is_not_an_empty_map() {
        let mut crd = json!({"spec": {"versions": [{"subresources": {"status": {}}}]}});
        let kind = TypeRef::new("apiextensions.k8s.io/v1", "CustomResourceDefinition");
        built_in::schema(&kind).unwrap().normalize(&mut crd);
        assert_eq!(crd["spec"]["versions"][0]["subresources"], json!({"status": {}}));
    }
}

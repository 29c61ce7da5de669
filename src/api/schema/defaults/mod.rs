//! The defaults that the API server gives an object of a built-in kind before a policy sees it.
//!
//! As in Kubernetes, a default belongs to a Go type, wherever that type occurs. Most are data: in
//! `rules.yaml`, in `nulls.yaml` and in the schema itself. Those that need code are in `computed`.

mod computed;
mod creation;
mod resources;

use std::{collections::BTreeMap, sync::LazyLock};

use serde::Deserialize;
use serde_json::{Map, Value};

use super::{MapShape, Schema, Shape, built_in, normalize::is_zero};
use crate::api::TypeRef;
pub(crate) use creation::complete_creation;

type Fields = Map<String, Value>;

#[derive(Deserialize)]
struct Rule {
    /// The field that it applies within, if it is listed under `Type/field`.
    #[serde(skip)]
    within: Option<String>,
    #[serde(default, rename = "if")]
    conditions: BTreeMap<String, Vec<Value>>,
    #[serde(flatten)]
    values: Fields,
}

static RULES: LazyLock<BTreeMap<String, Vec<Rule>>> = LazyLock::new(|| {
    let listed: BTreeMap<String, Vec<Rule>> =
        serde_saphyr::from_str(include_str!("rules.yaml")).unwrap_or_default();
    let mut by_type = BTreeMap::<_, Vec<_>>::new();
    for (key, rules) in listed {
        let (name, field) = key.split_once('/').map_or((&*key, None), |(a, b)| (a, Some(b)));
        let rules = rules.into_iter().map(|rule| Rule { within: field.map(str::to_owned), ..rule });
        by_type.entry(name.to_owned()).or_default().extend(rules);
    }
    by_type
});
static NULLS: LazyLock<BTreeMap<String, Vec<String>>> =
    LazyLock::new(|| serde_saphyr::from_str(include_str!("nulls.yaml")).unwrap_or_default());

/// Adds the defaults to a normalized object, unless it is not of a built-in kind.
pub(crate) fn apply(object: &mut Value) {
    if let Some(schema) = built_in::schema(&TypeRef::of(object)) {
        visit(&schema, schema.root(), object);
    }
}

pub(crate) fn applied(mut object: Value) -> Value {
    apply(&mut object);
    object
}

/// Whether Go writes this field of a named shape even if it is an empty list, or none.
pub(crate) fn is_always_written(shape: &str, field: &str) -> bool {
    NULLS.get(shape).is_some_and(|fields| fields.iter().any(|listed| listed == field))
}

/// Removes from `object` the fields that `written` lacks and that one of `defaulted` has too.
pub(crate) fn strip(object: &mut Value, written: &Value, defaulted: [&Value; 2]) {
    match object {
        Value::Object(fields) => fields.retain(|key, value| {
            let is_default = defaulted.iter().any(|other| other.get(key) == Some(&*value));
            strip(value, &written[key], defaulted.map(|other| &other[key]));
            !is_default || written.get(key).is_some()
        }),
        Value::Array(items) => {
            for (index, item) in items.iter_mut().enumerate() {
                if let Some(written) = written.get(index) {
                    strip(item, written, defaulted.map(|other| &other[index]));
                }
            }
        }
        _ => {}
    }
}

/// Parents come first, so what one of them adds gets its own defaults.
fn visit(schema: &Schema, shape: &Shape, value: &mut Value) {
    let name = if let Shape::Named(name) = shape { name.as_str() } else { "" };
    match (schema.resolve(shape), value) {
        (Shape::List(item, _), Value::Array(items)) => {
            for value in items {
                visit(schema, item, value);
            }
        }
        (Shape::Map(shape), Value::Object(fields)) => {
            settle(name, shape, fields);
            for (key, value) in fields {
                if let Some(field) = shape.entry(key) {
                    visit(schema, field, value);
                    if name.starts_with("core.") && is_resource_list(schema, field) {
                        resources::round_up(value);
                    }
                }
            }
        }
        _ => {}
    }
}

fn settle(name: &str, shape: &MapShape, fields: &mut Fields) {
    // OpenAPI states a zero for each field that is always written. It must not hide a default.
    let stated = |zero| shape.defaults.iter().filter(move |(_, value)| is_zero(value) == zero);
    for (key, value) in stated(false) {
        fill(fields, key, value);
    }
    for rule in RULES.get(name).into_iter().flatten() {
        match &rule.within {
            None => rule.apply(fields),
            Some(field) => child(fields, field).into_iter().for_each(|inner| rule.apply(inner)),
        }
    }
    computed::apply(name, fields);
    for (key, value) in stated(true).filter(|(key, _)| !built_in::omits_zero(name, key)) {
        fill(fields, key, value);
    }
    for key in NULLS.get(name).into_iter().flatten() {
        fields.entry(key).or_insert(Value::Null);
    }
}

fn is_resource_list(schema: &Schema, shape: &Shape) -> bool {
    let Shape::Map(MapShape { others: Some(entry), .. }) = shape else { return false };
    *schema.resolve(entry) == Shape::Quantity
}

impl Rule {
    fn apply(&self, fields: &mut Fields) {
        if self.conditions.iter().all(|(key, allowed)| allowed.contains(get(fields, key))) {
            for (key, value) in &self.values {
                fill(fields, key, value);
            }
        }
    }
}

/// `null` if it is absent.
fn get<'a>(fields: &'a Fields, key: &str) -> &'a Value {
    fields.get(key).unwrap_or(&Value::Null)
}

/// Sets a field that is absent, if there is a value.
fn fill(fields: &mut Fields, key: &str, value: &Value) {
    if get(fields, key).is_null() && !value.is_null() {
        fields.insert(key.to_owned(), value.clone());
    }
}

fn child<'a>(fields: &'a mut Fields, key: &str) -> Option<&'a mut Fields> {
    fields.get_mut(key)?.as_object_mut()
}

/// The maps in a list.
fn children(list: Option<&mut Value>) -> impl Iterator<Item = &mut Fields> {
    list.and_then(Value::as_array_mut).into_iter().flatten().filter_map(Value::as_object_mut)
}

/// The map at `path`, created if need be. `None` if something else is in the way.
fn descend<'a>(fields: &'a mut Fields, path: &[&str]) -> Option<&'a mut Fields> {
    path.iter().try_fold(fields, |fields, key| crate::api::object::map_mut(fields, key))
}

#[cfg(test)]
mod tests;

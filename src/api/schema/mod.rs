//! What is known of a kind's structure: its fields, and how its lists and maps merge.
//!
//! A [`Schema`] comes from the cluster's OpenAPI document, from a CRD, or from the table of
//! built-in kinds that lets `check` work with no cluster.

pub(crate) mod built_in;
mod openapi;

use std::{collections::BTreeMap, sync::Arc};

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

pub(crate) use openapi::{from_crd, from_document};

type Shapes = BTreeMap<String, Shape>;

#[derive(Clone)]
pub(crate) struct Schema {
    root: Arc<Shape>,
    named: Arc<Shapes>,
    /// The API server decodes it into a Go type, which has no room for other fields.
    pub(crate) is_built_in: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) enum Shape {
    /// Free-form: its maps merge by key, and its lists are replaced.
    #[default]
    Any,
    /// Such as a quantity, or a port that is a name or a number.
    Scalar,
    String,
    Number,
    Boolean,
    /// One of the schema's named shapes. Only these can be recursive.
    Named(String),
    List(Box<Shape>, ListType),
    Map(MapShape),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) enum ListType {
    Atomic,
    Set,
    /// Items are identified by these fields.
    Keyed(Vec<String>),
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct MapShape {
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub(crate) fields: Shapes,
    /// The shape of entries under any other key, if those are allowed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) others: Option<Box<Shape>>,
    #[serde(skip_serializing_if = "Map::is_empty")]
    pub(crate) defaults: Map<String, Value>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub(crate) atomic: bool,
}

impl MapShape {
    pub(crate) fn entry(&self, key: &str) -> Option<&Shape> {
        self.fields.get(key).or(self.others.as_deref())
    }
}

impl Schema {
    pub(crate) fn root(&self) -> &Shape {
        &self.root
    }

    /// Never returns `Named`.
    pub(crate) fn resolve<'a>(&'a self, shape: &'a Shape) -> &'a Shape {
        let Shape::Named(name) = shape else {
            return shape;
        };
        self.named
            .get(name)
            .filter(|shape| !matches!(shape, Shape::Named(_)))
            .unwrap_or(&Shape::Any)
    }

    /// Does what the API server does to an object on the way in, as far as a schema tells: a custom
    /// resource gets its defaults, and a built-in one loses its nulls and empty collections.
    pub(crate) fn normalize(&self, object: &mut Value) {
        self.normalize_as(&self.root, object);
    }

    fn normalize_as(&self, shape: &Shape, value: &mut Value) {
        match (self.resolve(shape), value) {
            (Shape::List(item, _), Value::Array(items)) => {
                for value in items {
                    self.normalize_as(item, value);
                }
            }
            (Shape::Map(shape), Value::Object(map)) => {
                if self.is_built_in {
                    map.retain(|key, value| {
                        !shape.fields.get(key).is_some_and(|field| self.is_omitted(field, value))
                    });
                } else {
                    for (key, default) in &shape.defaults {
                        map.entry(key).or_insert_with(|| default.clone());
                    }
                }
                for (key, value) in map {
                    self.normalize_as(shape.entry(key).unwrap_or(&Shape::Any), value);
                }
            }
            _ => {}
        }
    }

    fn is_omitted(&self, field: &Shape, value: &Value) -> bool {
        match (self.resolve(field), value) {
            (Shape::List(..), Value::Array(items)) => items.is_empty(),
            // An empty struct, such as `emptyDir: {}`, means something.
            (Shape::Map(shape), Value::Object(map)) => map.is_empty() && shape.fields.is_empty(),
            _ => value.is_null(),
        }
    }
}

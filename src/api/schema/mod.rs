//! What is known of a kind's structure: its fields, and how its lists and maps merge.
//!
//! A [`Schema`] comes from the cluster's OpenAPI document, from a CRD, or from the table of
//! built-in kinds that lets `check` work with no cluster.

pub(crate) mod built_in;
pub(crate) mod defaults;
mod normalize;
mod openapi;
pub(crate) mod quantity;

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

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
    /// Such as a port that is a name or a number.
    Scalar,
    Quantity,
    String,
    /// In base64.
    Bytes,
    Time,
    Number,
    Int32,
    Int64,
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
    /// The fields in which a custom resource may have null.
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    nullable: BTreeSet<String>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    others_nullable: bool,
}

impl MapShape {
    pub(crate) fn entry(&self, key: &str) -> Option<&Shape> {
        self.fields.get(key).or(self.others.as_deref())
    }

    fn is_nullable(&self, key: &str) -> bool {
        if self.fields.contains_key(key) {
            self.nullable.contains(key)
        } else {
            self.others_nullable || self.others.as_deref().is_none_or(|shape| *shape == Shape::Any)
        }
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
}

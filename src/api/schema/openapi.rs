//! Reading schemas from OpenAPI v3.

use std::{collections::BTreeMap, sync::Arc};

use serde_json::Value;

use super::{ListType, MapShape, Schema, Shape, Shapes, built_in};
use crate::api::{
    TypeRef,
    object::{items, text},
};

pub(super) const OBJECT_META: &str = "meta.v1.ObjectMeta";
const QUANTITY: &str = "io.k8s.apimachinery.pkg.api.resource.Quantity";

/// The kinds in one of the API server's `/openapi/v3` documents.
pub(crate) fn from_document(document: &Value) -> BTreeMap<TypeRef, Schema> {
    let components = &document["components"]["schemas"];
    let named = Arc::new(named_shapes(components));
    let schema = |(kind, name)| {
        let is_built_in = built_in::has_group_of(&kind);
        (kind, Schema { root: Arc::new(Shape::Named(name)), named: named.clone(), is_built_in })
    };
    kinds(components).map(schema).collect()
}

/// The kinds that a CustomResourceDefinition defines, one per version.
pub(crate) fn from_crd(crd: &Value) -> impl Iterator<Item = (TypeRef, Schema)> {
    let spec = &crd["spec"];
    items(&spec["versions"]).iter().map(|version| {
        let api_version = format!("{}/{}", text(&spec["group"]), text(&version["name"]));
        let root =
            Shape::Map(as_resource(map_shape(&version["schema"]["openAPIV3Schema"], &Value::Null)));
        let schema =
            Schema { root: Arc::new(root), named: built_in::shapes().clone(), is_built_in: false };
        (TypeRef::new(&api_version, text(&spec["names"]["kind"])), schema)
    })
}

pub(super) fn named_shapes(components: &Value) -> Shapes {
    let all = components.as_object().into_iter().flatten();
    all.map(|(name, node)| {
        let shape = if name == QUANTITY { Shape::Quantity } else { shape(node, components) };
        (short_name(name).to_owned(), shape)
    })
    .collect()
}

/// Each kind with the name of its shape.
pub(super) fn kinds(components: &Value) -> impl Iterator<Item = (TypeRef, String)> {
    components.as_object().into_iter().flatten().flat_map(|(name, node)| {
        items(&node["x-kubernetes-group-version-kind"]).iter().map(|kind| {
            let kind = TypeRef::in_group(
                text(&kind["group"]),
                text(&kind["version"]),
                text(&kind["kind"]),
            );
            (kind, short_name(name).to_owned())
        })
    })
}

fn short_name(name: &str) -> &str {
    let prefixes = ["io.k8s.api.", "io.k8s.apimachinery.pkg.apis."];
    prefixes.iter().find_map(|prefix| name.strip_prefix(prefix)).unwrap_or(name)
}

fn shape(node: &Value, components: &Value) -> Shape {
    let reference = node["$ref"].as_str().or(node["allOf"][0]["$ref"].as_str());
    if let Some(name) = reference.and_then(|reference| reference.rsplit('/').next()) {
        // A field may merge differently from the type that it refers to.
        return match node["x-kubernetes-map-type"].as_str() {
            Some(map_type) => Shape::Map(MapShape {
                atomic: map_type == "atomic",
                ..map_shape(&components[name], &Value::Null)
            }),
            None => Shape::Named(short_name(name).to_owned()),
        };
    }
    match text(&node["type"]) {
        "string" if node["format"] == "byte" => Shape::Bytes,
        "string" if node["format"] == "date-time" => Shape::Time,
        "string" => Shape::String,
        "integer" if node["format"] == "int32" => Shape::Int32,
        "integer" => Shape::Int64,
        "number" => Shape::Number,
        "boolean" => Shape::Boolean,
        "array" => Shape::List(Box::new(shape(&node["items"], components)), list_type(node)),
        "object" if node["x-kubernetes-embedded-resource"] == true => {
            Shape::Map(as_resource(map_shape(node, components)))
        }
        "object" => Shape::Map(map_shape(node, components)),
        _ if node["oneOf"].is_array() || node["x-kubernetes-int-or-string"] == true => {
            Shape::Scalar
        }
        _ => Shape::Any,
    }
}

fn map_shape(node: &Value, components: &Value) -> MapShape {
    let properties = || node["properties"].as_object().into_iter().flatten();
    let is_open =
        properties().next().is_none() || node["x-kubernetes-preserve-unknown-fields"] == true;
    let others = match &node["additionalProperties"] {
        others @ Value::Object(_) => Some(shape(others, components)),
        allowed => (is_open || *allowed == true).then_some(Shape::Any),
    };
    MapShape {
        fields: properties()
            .map(|(name, field)| (name.clone(), shape(field, components)))
            .collect(),
        others: others.map(Box::new),
        defaults: properties()
            .filter_map(|(name, field)| Some((name.clone(), field.get("default")?.clone())))
            .collect(),
        atomic: node["x-kubernetes-map-type"] == "atomic",
        nullable: properties()
            .filter(|(_, field)| field["nullable"] == true)
            .map(|(name, _)| name.clone())
            .collect(),
        others_nullable: node["additionalProperties"]["nullable"] == true,
    }
}

fn list_type(node: &Value) -> ListType {
    match text(&node["x-kubernetes-list-type"]) {
        "map" => ListType::Keyed(
            items(&node["x-kubernetes-list-map-keys"])
                .iter()
                .map(|key| text(key).to_owned())
                .collect(),
        ),
        "set" => ListType::Set,
        _ => ListType::Atomic,
    }
}

/// Adds the fields that the API server adds to every custom resource's schema.
fn as_resource(mut shape: MapShape) -> MapShape {
    let standard = [
        ("apiVersion", Shape::String),
        ("kind", Shape::String),
        ("metadata", Shape::Named(OBJECT_META.to_owned())),
    ];
    shape.fields.extend(standard.map(|(name, shape)| (name.to_owned(), shape)));
    shape
}

//! Scalars, lists, maps and objects.

use ::cel::common::ast::{EntryExpr, IdedExpr, ListExpr, LiteralValue, MapExpr, StructExpr};
use serde_json::Value as Json;

use super::{Compiler, Result, Typed};
use crate::cel::budget::{LIST_COST, MAP_COST, OBJECT_COST};
use crate::cel::library;
use crate::cel::plan::{Constant, Element, ListLiteral, MapLiteral, Node};
use crate::cel::types::Type;

pub(super) fn scalar(literal: &LiteralValue) -> Typed {
    let (constant, ty) = match literal {
        LiteralValue::Null => (Constant::Null, Type::Null),
        LiteralValue::Boolean(value) => (Constant::Bool(*value.inner()), Type::Bool),
        LiteralValue::Int(value) => (Constant::Int(*value.inner()), Type::Int),
        LiteralValue::String(value) => (Constant::String(value.inner().into()), Type::String),
        LiteralValue::UInt(value) => (Constant::Uint(*value.inner()), Type::Uint),
        LiteralValue::Double(value) => (Constant::Double(*value.inner()), Type::Double),
        LiteralValue::Bytes(value) => (Constant::Bytes(value.inner().to_vec()), Type::Bytes),
    };
    (Node::Constant(constant), ty)
}

impl<'c> Compiler<'c> {
    pub(super) fn list(&mut self, list: &'c ListExpr) -> Result<Typed> {
        let mut elements = Vec::new();
        let mut types = Vec::new();
        for (index, expr) in list.elements.iter().enumerate() {
            let optional = list.optional_indices.binary_search(&index).is_ok();
            let (element, ty) = self.element(expr, optional)?;
            elements.push(element);
            types.push((expr.id, ty));
        }
        let ty = Type::list(self.common_type(&types)?);
        if self.mixed_literals {
            self.format_arguments.extend(types);
        }

        if let Some(items) = elements.iter().map(as_json).collect::<Option<Vec<_>>>() {
            return Ok((Node::collection(items), ty));
        }
        let constant = elements.iter().all(|element| element.value.is_constant());
        let cost = if constant { 0 } else { LIST_COST };
        Ok((Node::List(ListLiteral { elements, cost }), ty))
    }

    pub(super) fn map(&mut self, map: &'c MapExpr) -> Result<Typed> {
        let mut entries = Vec::new();
        let (mut key_types, mut value_types) = (Vec::new(), Vec::new());
        for entry in &map.entries {
            let EntryExpr::MapEntry(entry) = &entry.expr else {
                return Err(self.syntax.error(entry.id, "expected a key and a value"));
            };
            let (key, key_type) = self.expression(&entry.key)?;
            let (value, value_type) = self.element(&entry.value, entry.optional)?;
            entries.push((key, value));
            key_types.push((entry.key.id, key_type));
            value_types.push((entry.value.id, value_type));
        }
        let ty = Type::map(self.common_type(&key_types)?, self.common_type(&value_types)?);

        let fields =
            entries.iter().map(|(key, value)| Some((key.as_str()?.to_owned(), as_json(value)?)));
        if let Some(fields) = fields.collect::<Option<serde_json::Map<_, _>>>() {
            return Ok((Node::collection(fields), ty));
        }
        let constant =
            entries.iter().all(|(key, element)| key.is_constant() && element.value.is_constant());
        let literal =
            MapLiteral { object_name: None, entries, cost: if constant { 0 } else { MAP_COST } };
        Ok((Node::Map(Box::new(literal)), ty))
    }

    pub(super) fn object(&mut self, id: u64, object: &'c StructExpr) -> Result<Typed> {
        let name = object.type_name.trim_start_matches('.');
        let declared = match library::named_type(name, self.env.extensions) {
            Some(Type::Object(declared)) => declared,
            Some(_) => {
                return Err(self.syntax.error(id, format!("'{name}' is not a message type")));
            }
            None => return Err(self.undeclared(id, name)),
        };
        let mut entries = Vec::new();
        for entry in &object.entries {
            let EntryExpr::StructField(field) = &entry.expr else {
                return Err(self.syntax.error(entry.id, "expected a field and a value"));
            };
            let name = field.field.as_str();
            let (value, found) = self.element(&field.value, field.optional)?;
            let Some(expected) = declared.field(name) else {
                return Err(self.undefined_field(entry.id, name));
            };
            if !self.inference.unify(&expected, &found) {
                let (expected, found) = (self.describe(&expected), self.describe(&found));
                let message = format!(
                    "expected type of field '{name}' is '{expected}' but provided type is '{found}'"
                );
                return Err(self.syntax.error(entry.id, message));
            }
            entries.push((Node::Constant(Constant::String(name.to_owned())), value));
        }
        let literal = MapLiteral { object_name: Some(name.to_owned()), entries, cost: OBJECT_COST };
        Ok((Node::Map(Box::new(literal)), Type::Object(declared)))
    }

    /// An element, and the type of what it adds.
    fn element(&mut self, expr: &'c IdedExpr, optional: bool) -> Result<(Element, Type)> {
        let (value, ty) = self.expression(expr)?;
        let ty = match ty {
            Type::Optional(inner) if optional => Type::clone(&inner),
            _ if !optional || ty == Type::Dyn => ty,
            _ => return Err(self.mismatch(expr.id, &Type::optional(ty.clone()), &ty)),
        };
        Ok((Element { value, optional }, ty))
    }

    /// The type of a literal's elements, keys or values. Kubernetes wants them all to be of exactly
    /// one type: not even `dyn` mixes with another.
    fn common_type(&mut self, members: &[(u64, Type)]) -> Result<Type> {
        let Some(((_, first), rest)) = members.split_first() else {
            return Ok(self.inference.fresh());
        };
        let mut common = first.clone();
        for (_, ty) in rest {
            common = self.inference.join(&common, ty);
        }
        if !self.mixed_literals {
            let first = self.inference.finish(first);
            let odd = rest.iter().find(|(_, ty)| self.inference.finish(ty) != first);
            if let Some((id, ty)) = odd {
                return Err(self.mismatch(*id, &first, ty));
            }
        }
        Ok(common)
    }
}

fn as_json(element: &Element) -> Option<Json> {
    if element.optional { None } else { element.value.to_json() }
}

//! A value in CEL, with what is known of its type and of when it is absent.
//!
//! The types come from the schemas of the built-in kinds. They are what lets a comparison be plain
//! CEL, where Kyverno would try several readings of the value.

use std::sync::LazyLock;

use serde_json::Value;

use super::super::logic::{Logic, literal, quote};
use crate::{
    api::{
        TypeRef, names,
        schema::{Schema, Shape, built_in, defaults},
    },
    cel::classic::has_wildcard,
};

#[derive(Clone, Debug, PartialEq)]
pub(super) enum Type {
    Any,
    Text,
    /// Text that cannot have a wildcard.
    Name,
    Quantity,
    Int,
    Bool,
    List(Box<Self>),
    /// It has one of these shapes.
    Map(Vec<Shape>),
    Labels,
    /// What `resource.List` gives, with the type of its `items`.
    Listing(Box<Self>),
    /// An object of which only the metadata is known.
    Custom,
}

/// All built-in kinds share their named shapes, so any one's schema resolves them.
static POD: LazyLock<Option<Schema>> =
    LazyLock::new(|| built_in::schema(&TypeRef::new("v1", "Pod")));

impl Type {
    pub(super) fn of_kinds<'k>(kinds: impl Iterator<Item = &'k TypeRef>) -> Self {
        let roots: Vec<_> =
            kinds.filter_map(built_in::schema).map(|it| it.root().clone()).collect();
        if roots.is_empty() { Self::Custom } else { Self::of(roots.iter()) }
    }

    pub(super) fn pod() -> Self {
        Self::of(POD.iter().map(Schema::root))
    }

    /// The type that all the shapes have.
    fn of<'s>(shapes: impl Iterator<Item = &'s Shape>) -> Self {
        let one = |shape: &Shape| match POD.as_ref().map_or(shape, |it| it.resolve(shape)) {
            Shape::String | Shape::Bytes => Self::Text,
            Shape::Quantity => Self::Quantity,
            Shape::Int32 | Shape::Int64 => Self::Int,
            Shape::Boolean => Self::Bool,
            Shape::List(item, _) => Self::List(Self::of([&**item].into_iter()).into()),
            Shape::Map(_) => Self::Map(vec![shape.clone()]),
            _ => Self::Any,
        };
        shapes.map(one).reduce(Self::common).unwrap_or(Self::Any)
    }

    pub(super) fn common(self, other: Self) -> Self {
        match (self, other) {
            (one, other) if one == other => one,
            (Self::Map(one), Self::Map(other)) => Self::Map([one, other].concat()),
            (Self::List(one), Self::List(other)) => Self::List(one.common(*other).into()),
            (one, other) if one.is_text() && other.is_text() => Self::Text,
            _ => Self::Any,
        }
    }

    pub(super) fn field(&self, name: &str) -> Self {
        match (self, name) {
            (Self::Labels, _) | (Self::Custom, "kind" | "apiVersion") => Self::Name,
            (Self::Listing(item), "items") => Self::List(item.clone()),
            (Self::Custom, "metadata") => Self::pod().field(name),
            (Self::Map(_), "labels" | "namespace") if *self == Self::pod().field("metadata") => {
                if name == "labels" {
                    Self::Labels
                } else {
                    Self::Name
                }
            }
            (Self::Map(shapes), _) => {
                Self::of(shapes.iter().filter_map(|shape| match POD.as_ref()?.resolve(shape) {
                    Shape::Map(map) => map.entry(name),
                    _ => None,
                }))
            }
            _ => Self::Any,
        }
    }

    /// Whether the API server writes null for this field when it is empty, as for a Role's `rules`.
    fn may_hold_null(&self, field: &str) -> bool {
        let Self::Map(shapes) = self else { return false };
        shapes.iter().any(
            |shape| matches!(shape, Shape::Named(name) if defaults::is_always_written(name, field)),
        )
    }

    pub(super) fn item(&self) -> Option<&Self> {
        if let Self::List(item) = self { Some(item) } else { None }
    }

    pub(super) fn is_text(&self) -> bool {
        matches!(self, Self::Text | Self::Name | Self::Quantity)
    }

    pub(super) fn is_map(&self) -> bool {
        matches!(self, Self::Map(_) | Self::Labels | Self::Listing(_) | Self::Custom)
    }
}

#[derive(Clone)]
pub(super) struct Term {
    /// It binds as tightly as a call, and fails if the value is absent.
    pub(super) text: String,
    pub(super) ty: Type,
    pub(super) absence: Option<Absence>,
}

#[derive(Clone)]
pub(super) struct Absence {
    pub(super) is_present: Logic,
    pub(super) fallback: Fallback,
    pub(super) meaning: Meaning,
}

/// How to read the value without failing.
#[derive(Clone)]
pub(super) enum Fallback {
    /// As an optional, such as `object.?spec.?replicas`.
    Chain(String),
    /// As a list, which is empty if the value is absent.
    OrEmpty(String),
    /// Only by asking first whether it is there.
    Guarded,
}

/// What Kyverno makes of the absence.
#[derive(Clone, PartialEq)]
pub(super) enum Meaning {
    Error,
    Null,
    /// Null if this root of the path is, and otherwise an error.
    NullWith(String),
}

impl Term {
    pub(super) fn new(text: impl Into<String>, ty: Type) -> Self {
        Self { text: text.into(), ty, absence: None }
    }

    pub(super) fn nullable(text: String, ty: Type) -> Self {
        let is_present = Logic::compare(&text, "!=", "null");
        let meaning = Meaning::NullWith(text.clone());
        Self {
            absence: Some(Absence { is_present, fallback: Fallback::Chain(text.clone()), meaning }),
            text,
            ty,
        }
    }

    pub(super) fn literal(value: &Value) -> Self {
        let text = literal(value);
        match value {
            Value::String(string) => {
                Self::new(text, if has_wildcard(string) { Type::Text } else { Type::Name })
            }
            Value::Bool(_) => Self::new(text, Type::Bool),
            Value::Number(number) if number.is_i64() => Self::new(text, Type::Int),
            Value::Array(items) => {
                let item = items.iter().map(|item| Self::literal(item).ty).reduce(Type::common);
                Self::new(text, Type::List(item.unwrap_or(Type::Any).into()))
            }
            _ => Self::new(format!("dyn({text})"), Type::Any),
        }
    }

    pub(super) fn field(&self, name: &str) -> Self {
        let (step, optional_step) = if names::is_cel_identifier(name) {
            (format!(".{name}"), format!(".?{name}"))
        } else {
            (format!("[{}]", quote(name)), format!("[?{}]", quote(name)))
        };
        let text = format!("{}{step}", self.text);
        if matches!(self.ty, Type::Listing(_)) && name == "items" {
            return Self::new(text, self.ty.field(name));
        }
        let chain = match &self.absence {
            Some(Absence { fallback: Fallback::Chain(chain), .. }) => {
                format!("{chain}{optional_step}")
            }
            _ => format!("{}{optional_step}", self.text),
        };
        let is_present = match &self.absence {
            None if step.starts_with('.') => Logic::call(format!("has({text})")),
            None if self.ty.is_map() => Logic::compare(&quote(name), "in", &self.text),
            _ => Logic::call(format!("{chain}.hasValue()")),
        };
        let ty = self.ty.field(name);
        if ty.item().is_some() && self.ty.may_hold_null(name) {
            let is_present = is_present.and(Logic::compare(&text, "!=", "null"));
            let fallback = Fallback::OrEmpty(format!("({is_present} ? {text} : [])"));
            return Self {
                text,
                ty,
                absence: Some(Absence { is_present, fallback, meaning: Meaning::Null }),
            };
        }
        let meaning = self.absence.as_ref().map_or(Meaning::Error, |it| it.meaning.clone());

        let absence = Some(Absence { is_present, fallback: Fallback::Chain(chain), meaning });
        Self { text, ty, absence }
    }

    pub(super) fn is_present(&self) -> Logic {
        match &self.absence {
            Some(absence) => absence.is_present.clone(),
            None => Logic::Fixed(true),
        }
    }

    /// The same where it is known to be there.
    pub(super) fn present(&self) -> Self {
        Self { absence: None, ..self.clone() }
    }

    /// The same where a missing key counts as null.
    pub(super) fn lenient(mut self) -> Self {
        self.absence.iter_mut().for_each(|absence| absence.meaning = Meaning::Null);
        self
    }

    pub(super) fn or(&self, default: &str) -> String {
        match self.absence.as_ref().map(|absence| &absence.fallback) {
            None => self.text.clone(),
            Some(Fallback::Chain(chain)) if *chain == self.text && default == "null" => {
                chain.clone()
            }
            Some(Fallback::Chain(chain)) if *chain != self.text => {
                format!("{chain}.orValue({default})")
            }
            Some(Fallback::OrEmpty(list)) if default == "[]" => list.clone(),
            Some(_) => {
                format!("({} ? dyn({}) : {default})", self.is_present().grouped(), self.text)
            }
        }
    }

    /// The value as Kyverno has it: an absent one is null, or an error.
    pub(super) fn settled(&self) -> Self {
        match self.absence.as_ref().map(|absence| &absence.meaning) {
            None | Some(Meaning::Error) => self.present(),
            Some(Meaning::NullWith(root)) if *root != self.text => {
                Self::new(format!("({root} == null ? null : {})", self.text), Type::Any)
            }
            Some(_) => Self::new(self.or("null"), Type::Any),
        }
    }

    /// As it appears within a longer string.
    pub(super) fn as_text(&self) -> Self {
        let value = self.settled();
        match value.ty {
            _ if value.ty.is_text() => value,
            Type::Int | Type::Bool => Self::new(format!("string({})", value.text), Type::Name),
            _ => Self::new(format!("kyverno.text({})", value.text), Type::Text),
        }
    }
}

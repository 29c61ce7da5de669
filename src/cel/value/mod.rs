//! Run-time values. They borrow from the inputs and the program, and share what they own.

mod collections;
mod compare;
mod json;
pub(super) mod number;
mod time;

use std::any::Any;
use std::fmt;
use std::ops::Deref;
use std::rc::Rc;

pub(super) use collections::{List, Map};
pub(crate) use json::drop_zero_fractions;
pub(crate) use time::parse_duration;
pub(super) use time::{NANOS_PER_SECOND, Timestamp, format_duration};

use super::error::{EvalError, Result};
use super::library::authorizer::{AUTHORIZER, Authorizer, PartialCheck};
use super::types::Type;

/// How deeply an expression may nest the values that it builds. Comparing, converting and
/// dropping a value all recurse.
const MAX_DEPTH: usize = 256;

/// A CEL value. Cloning one never copies its content.
#[derive(Clone)]
pub(crate) enum Value<'a> {
    Null,
    Bool(bool),
    Int(i64),
    Uint(u64),
    Double(f64),
    String(Text<'a>),
    Bytes(Bytes<'a>),
    /// In nanoseconds.
    Duration(i64),
    Timestamp(Timestamp),
    List(List<'a>),
    Map(Map<'a>),
    Optional(Option<Rc<Value<'a>>>),
    /// A type, by its run-time name.
    Type(&'a str),
    Opaque(Rc<dyn Opaque>),
    /// The input `authorizer`.
    Authorizer(&'a dyn Authorizer),
    Check(Rc<PartialCheck<'a>>),
}

// Work is metered by it, so another size would move the limits of policies.
const _: () = assert!(size_of::<Value<'_>>() <= 24);

/// A value of a library's own type, such as a quantity.
pub(crate) trait Opaque: Any {
    fn type_name(&self) -> &'static str;

    fn equals(&self, other: &dyn Any) -> bool;

    /// The size that costs are worked out from.
    fn cost_size(&self) -> u64 {
        1
    }

    /// The memory that it holds, if that has no fixed bound.
    fn byte_len(&self) -> usize {
        0
    }
}

/// The content of a string.
#[derive(Clone)]
pub(crate) enum Text<'a> {
    Borrowed(&'a str),
    Shared(Rc<str>),
}

/// The content of a byte string. Its pointers are thin to keep a `Value` within three words.
#[derive(Clone)]
pub(crate) enum Bytes<'a> {
    Borrowed(&'a Vec<u8>),
    Shared(Rc<Vec<u8>>),
}

impl<'a> Value<'a> {
    pub(crate) fn is_null(&self) -> bool {
        matches!(self, Self::Null)
    }

    pub(crate) fn as_bool(&self) -> Option<bool> {
        match self {
            Self::Bool(value) => Some(*value),
            _ => None,
        }
    }

    #[inline]
    pub(crate) fn as_str(&self) -> Option<&str> {
        match self {
            Self::String(text) => Some(text),
            _ => None,
        }
    }

    /// The name of the value's type, as `type(value)` gives it.
    pub(crate) fn type_name(&self) -> &'a str {
        match self {
            Self::Null => "null_type",
            Self::Bool(_) => "bool",
            Self::Int(_) => "int",
            Self::Uint(_) => "uint",
            Self::Double(_) => "double",
            Self::String(_) => "string",
            Self::Bytes(_) => "bytes",
            Self::Duration(_) => "google.protobuf.Duration",
            Self::Timestamp(_) => "google.protobuf.Timestamp",
            Self::List(_) => "list",
            Self::Map(map) => map.object_name().unwrap_or("map"),
            Self::Optional(_) => "optional_type",
            Self::Type(_) => "type",
            Self::Opaque(opaque) => opaque.type_name(),
            Self::Authorizer(_) => AUTHORIZER,
            Self::Check(check) => check.type_name,
        }
    }

    /// Whether it is a hidden string, or has one anywhere within.
    pub(super) fn holds_hidden(&self) -> bool {
        match self {
            Self::String(text) => text.contains(crate::compact::HIDDEN),
            Self::List(list) => list.iter().any(|item| item.holds_hidden()),
            Self::Map(map) => map.iter().any(|(_, value)| value.holds_hidden()),
            Self::Optional(Some(value)) => value.holds_hidden(),
            _ => false,
        }
    }

    pub(super) fn opaque(value: impl Opaque) -> Self {
        Self::Opaque(Rc::new(value))
    }

    pub(super) fn as_opaque<T: Opaque>(&self) -> Option<&T> {
        match self {
            Self::Opaque(opaque) => (&**opaque as &dyn Any).downcast_ref(),
            _ => None,
        }
    }

    pub(super) fn optional(value: Option<Self>) -> Result<Self> {
        depth_around(&value)?;
        Ok(Self::Optional(value.map(Rc::new)))
    }

    /// Whether an overload with a parameter of type `ty` takes this value. As in the API server,
    /// a list is judged by its first element.
    #[inline]
    pub(super) fn fits(&self, ty: &Type) -> bool {
        match (ty, self) {
            (Type::Dyn | Type::Parameter(_), _)
            | (Type::String, Self::String(_))
            | (Type::Int, Self::Int(_)) => true,
            (Type::List(element), Self::List(list)) => {
                list.get(0).is_none_or(|first| first.fits(element))
            }
            _ => ty.runtime_name() == self.type_name(),
        }
    }

    /// The size that costs are worked out from: characters, bytes or elements, and otherwise 1.
    pub(super) fn cost_size(&self) -> u64 {
        match self {
            Self::String(text) => char_count(text) as u64,
            Self::Bytes(bytes) => bytes.len() as u64,
            Self::List(list) => list.len() as u64,
            Self::Map(map) if map.object_name().is_none() => map.len() as u64,
            Self::Optional(Some(value)) => value.cost_size(),
            Self::Opaque(opaque) => opaque.cost_size(),
            _ => 1,
        }
    }

    /// How many bytes of text the value holds, not counting those of its elements.
    #[inline]
    pub(super) fn byte_len(&self) -> usize {
        match self {
            Self::String(text) => text.len(),
            Self::Bytes(bytes) => bytes.len(),
            Self::Opaque(opaque) => opaque.byte_len(),
            Self::Check(check) => check.byte_len(),
            _ => 0,
        }
    }

    /// What `string(value)` gives for a built-in scalar. `None` for bytes that aren't UTF-8.
    pub(super) fn scalar_text(&self) -> Option<String> {
        Some(match self {
            Self::Null => "null".to_owned(),
            Self::Bool(value) => value.to_string(),
            Self::Int(number) => number.to_string(),
            Self::Uint(number) => number.to_string(),
            Self::Double(number) => number::format_double(*number),
            Self::String(text) => (**text).to_owned(),
            Self::Bytes(bytes) => str::from_utf8(bytes).ok()?.to_owned(),
            Self::Duration(nanos) => format_duration(*nanos),
            Self::Timestamp(timestamp) => timestamp.to_string(),
            Self::Type(name) => (*name).to_owned(),
            _ => return None,
        })
    }

    /// Borrowed JSON counts as flat: its parser has a limit of its own.
    fn depth(&self) -> usize {
        match self {
            Self::List(List::Built(list)) => list.depth,
            Self::Map(Map::Built(map)) => map.depth,
            Self::Optional(Some(value)) => value.depth() + 1,
            _ => 0,
        }
    }
}

/// The depth of a value that holds `children`.
fn depth_around<'v, 'a: 'v>(children: impl IntoIterator<Item = &'v Value<'a>>) -> Result<usize> {
    let deepest = children.into_iter().map(Value::depth).max().unwrap_or(0);
    if deepest >= MAX_DEPTH {
        return Err(EvalError::new("value is nested too deeply"));
    }
    Ok(deepest + 1)
}

/// The number of code points, which is what CEL means by the size of a string.
#[inline]
pub(super) fn char_count(text: &str) -> usize {
    if text.is_ascii() { text.len() } else { text.chars().count() }
}

impl<'a> Text<'a> {
    /// A part of the text, which is copied only if the text is not borrowed.
    pub(super) fn slice(&self, part: impl FnOnce(&str) -> &str) -> Value<'a> {
        Value::String(match self {
            Self::Borrowed(text) => Self::Borrowed(part(text)),
            Self::Shared(text) => Self::Shared(part(text).into()),
        })
    }
}

impl Deref for Text<'_> {
    type Target = str;

    #[inline]
    fn deref(&self) -> &str {
        match self {
            Self::Borrowed(text) => text,
            Self::Shared(text) => text,
        }
    }
}

impl Deref for Bytes<'_> {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        match self {
            Self::Borrowed(bytes) => bytes,
            Self::Shared(bytes) => bytes,
        }
    }
}

/// Shows the type alone, because the content may be a Secret's.
impl fmt::Debug for Value<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Value({})", self.type_name())
    }
}

impl From<bool> for Value<'_> {
    fn from(value: bool) -> Self {
        Self::Bool(value)
    }
}

impl From<i64> for Value<'_> {
    fn from(value: i64) -> Self {
        Self::Int(value)
    }
}

impl From<usize> for Value<'_> {
    fn from(count: usize) -> Self {
        Self::Int(i64::try_from(count).unwrap_or(i64::MAX))
    }
}

impl<'a> From<&'a str> for Value<'a> {
    #[inline]
    fn from(text: &'a str) -> Self {
        Self::String(Text::Borrowed(text))
    }
}

impl From<String> for Value<'_> {
    fn from(text: String) -> Self {
        Self::String(Text::Shared(text.into()))
    }
}

impl From<Vec<u8>> for Value<'_> {
    fn from(bytes: Vec<u8>) -> Self {
        Self::Bytes(Bytes::Shared(Rc::new(bytes)))
    }
}

//! Reading compact JSON.

use std::{
    borrow::Cow,
    hash::{Hash, Hasher},
};

use serde::{Serialize, Serializer};
use serde_json::{Number, Value};

use super::{Compact, Slot, Span};

/// Up to so many entries, ruling keys out by their length beats a binary search.
const MOST_SCANNED: usize = 16;

/// One value in a [`Compact`]. As in a tree, what is not there reads as `null`.
#[derive(Clone, Copy)]
pub(crate) struct View<'a> {
    compact: &'a Compact,
    /// Past the slots for what is not there.
    index: u32,
    /// Leaves an enum room for its tag, so that a CEL value stays within three words.
    _niche: Niche,
}

#[derive(Clone, Copy)]
#[repr(u32)]
enum Niche {
    Unused,
}

pub(crate) enum Kind<'a> {
    Null,
    Bool(bool),
    Number(Number),
    String(&'a str),
    List,
    Map,
}

impl Compact {
    #[inline]
    pub(crate) fn view(&self) -> View<'_> {
        let index = u32::try_from(self.slots.len().wrapping_sub(1)).unwrap_or(u32::MAX);
        View { compact: self, index, _niche: Niche::Unused }
    }

    pub(crate) fn to_tree(&self) -> Value {
        self.view().to_tree()
    }

    /// A tree of what tells an object and its version from all others.
    pub(crate) fn header(&self) -> Value {
        self.view().part(&[
            "apiVersion",
            "kind",
            "metadata.name",
            "metadata.namespace",
            "metadata.uid",
            "metadata.resourceVersion",
        ])
    }

    /// A tree of an object's `apiVersion`, `kind` and `metadata`.
    pub(crate) fn outline(&self) -> Value {
        self.view().part(&["apiVersion", "kind", "metadata"])
    }
}

impl<'a> View<'a> {
    pub(crate) fn null() -> Self {
        static NULL: Compact = Compact { slots: Vec::new(), text: String::new() };
        NULL.view()
    }

    #[inline]
    pub(super) fn slot(self) -> Slot {
        self.compact.slots.get(self.index as usize).copied().unwrap_or(Slot::Null)
    }

    #[inline]
    pub(crate) fn kind(self) -> Kind<'a> {
        match self.slot() {
            Slot::Null => Kind::Null,
            Slot::Bool(value) => Kind::Bool(value),
            Slot::Int(bytes) => Kind::Number(i64::from_ne_bytes(bytes).into()),
            Slot::Uint(bytes) => Kind::Number(u64::from_ne_bytes(bytes).into()),
            Slot::Double(bytes) => {
                Number::from_f64(f64::from_ne_bytes(bytes)).map_or(Kind::Null, Kind::Number)
            }
            Slot::String(span) => Kind::String(&self.compact.text[span.range()]),
            Slot::List(_) => Kind::List,
            Slot::Map(_) => Kind::Map,
        }
    }

    pub(crate) fn is_null(self) -> bool {
        matches!(self.slot(), Slot::Null)
    }

    pub(crate) fn is_map(self) -> bool {
        matches!(self.slot(), Slot::Map(_))
    }

    #[inline]
    pub(crate) fn as_str(self) -> Option<&'a str> {
        if let Kind::String(text) = self.kind() { Some(text) } else { None }
    }

    /// The string, or an empty one, as Go reads an absent field.
    #[inline]
    pub(crate) fn text(self) -> &'a str {
        self.as_str().unwrap_or_default()
    }

    /// The items of a list; none if it is anything else.
    #[inline]
    pub(crate) fn items(self) -> impl ExactSizeIterator<Item = Self> {
        let Span { start, end } = if let Slot::List(span) = self.slot() { span } else { NONE };
        (start..end).map(move |index| Self { index, ..self })
    }

    #[inline]
    pub(crate) fn item(self, position: usize) -> Option<Self> {
        let Slot::List(Span { start, end }) = self.slot() else { return None };
        (start..end).nth(position).map(|index| Self { index, ..self })
    }

    /// The keys and values of a map, sorted; none if it is anything else.
    #[inline]
    pub(crate) fn entries(self) -> impl ExactSizeIterator<Item = [Self; 2]> {
        let Span { start, end } = if let Slot::Map(span) = self.slot() { span } else { NONE };
        (start..end).step_by(2).map(move |key| [key, key + 1].map(|index| Self { index, ..self }))
    }

    #[inline]
    pub(crate) fn get(self, name: &str) -> Option<Self> {
        let Slot::Map(span) = self.slot() else { return None };
        let (entries, _) = self.compact.slots[span.range()].as_chunks::<2>();
        let key = |entry: &[Slot; 2]| self.compact.bytes(entry[0]);
        let position = if entries.len() <= MOST_SCANNED {
            entries.iter().position(|entry| key(entry) == name.as_bytes())?
        } else {
            entries.binary_search_by_key(&name.as_bytes(), key).ok()?
        };
        Some(Self { index: span.start + 2 * u32::try_from(position).ok()? + 1, ..self })
    }

    pub(crate) fn field(self, name: &str) -> Self {
        self.get(name).unwrap_or(Self { index: u32::MAX, ..self })
    }

    pub(crate) fn at(self, fields: impl IntoIterator<Item: AsRef<str>>) -> Self {
        fields.into_iter().fold(self, |view, name| view.field(name.as_ref()))
    }

    /// A field of the object's `metadata`.
    pub(crate) fn metadata(self, name: &str) -> Self {
        self.field("metadata").field(name)
    }

    pub(crate) fn to_tree(self) -> Value {
        self.part(&[""])
    }

    /// As JSON text, with sorted keys.
    pub(crate) fn to_json(self) -> String {
        serde_json::to_string(&self).unwrap_or_default()
    }

    /// A tree of only what lies at the dotted `paths`, and on the way to them. `""` is all.
    pub(crate) fn part(self, paths: &[&str]) -> Value {
        match self.kind() {
            Kind::Null => Value::Null,
            Kind::Bool(value) => value.into(),
            Kind::Number(number) => number.into(),
            Kind::String(text) => text.into(),
            Kind::List => self.items().map(Self::to_tree).collect(),
            Kind::Map => {
                let mut map = serde_json::Map::new();
                for [key, value] in self.entries() {
                    let key = key.text();
                    if let below @ [_, ..] = &*paths_below(key, paths) {
                        map.insert(key.to_owned(), value.part(below));
                    }
                }
                map.into()
            }
        }
    }
}

const NONE: Span = Span { start: 0, end: 0 };

/// A key may have dots of its own.
pub(super) fn paths_below<'a>(key: &str, paths: &[&'a str]) -> Cow<'a, [&'a str]> {
    if paths.contains(&"") {
        return Cow::Borrowed(&[""]);
    }
    let rests = paths.iter().filter_map(|path| path.strip_prefix(key));
    rests.filter_map(|rest| rest.strip_prefix('.').or(rest.is_empty().then_some(""))).collect()
}

impl PartialEq for View<'_> {
    fn eq(&self, other: &Self) -> bool {
        match (self.kind(), other.kind()) {
            (Kind::Null, Kind::Null) => true,
            (Kind::Bool(one), Kind::Bool(two)) => one == two,
            (Kind::Number(one), Kind::Number(two)) => one == two,
            (Kind::String(one), Kind::String(two)) => one == two,
            (Kind::List, Kind::List) => self.items().eq(other.items()),
            (Kind::Map, Kind::Map) => self.entries().eq(other.entries()),
            _ => false,
        }
    }
}

impl Hash for View<'_> {
    fn hash<H: Hasher>(&self, state: &mut H) {
        match self.kind() {
            Kind::Null => state.write_u8(0),
            Kind::Bool(value) => value.hash(state),
            Kind::Number(number) => number.hash(state),
            Kind::String(text) => text.hash(state),
            Kind::List => self.items().for_each(|item| item.hash(state)),
            Kind::Map => self.entries().flatten().for_each(|part| part.hash(state)),
        }
    }
}

impl PartialEq<Value> for View<'_> {
    fn eq(&self, tree: &Value) -> bool {
        match tree {
            Value::Array(items) => {
                matches!(self.kind(), Kind::List)
                    && self.items().len() == items.len()
                    && self.items().zip(items).all(|(own, item)| own == *item)
            }
            Value::Object(map) => {
                let is_there =
                    |[key, own]: [Self; 2]| map.get(key.text()).is_some_and(|value| own == *value);
                self.is_map() && self.entries().len() == map.len() && self.entries().all(is_there)
            }
            Value::String(text) => self.as_str() == Some(text),
            scalar => !matches!(self.kind(), Kind::List | Kind::Map) && self.to_tree() == *scalar,
        }
    }
}

impl Serialize for View<'_> {
    fn serialize<S: Serializer>(&self, writer: S) -> Result<S::Ok, S::Error> {
        match self.kind() {
            Kind::Null => writer.serialize_unit(),
            Kind::Bool(value) => writer.serialize_bool(value),
            Kind::Number(number) => number.serialize(writer),
            Kind::String(text) => writer.serialize_str(text),
            Kind::List => writer.collect_seq(self.items()),
            Kind::Map => writer.collect_map(self.entries().map(|[key, value]| (key, value))),
        }
    }
}

impl Serialize for Compact {
    fn serialize<S: Serializer>(&self, writer: S) -> Result<S::Ok, S::Error> {
        self.view().serialize(writer)
    }
}

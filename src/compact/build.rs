//! Making compact JSON from text, from a tree, or by a merge patch.

use std::fmt;

use serde::{
    Deserialize, Deserializer,
    de::{DeserializeSeed, Error, IgnoredAny, MapAccess, SeqAccess, Visitor},
};
use serde_json::Value;

use super::{Compact, Slot, Span, View, view::paths_below};

/// This bounds the tree that a mutation or a Tracker may need, as a body's size does not.
pub(crate) const TOO_MANY_VALUES: &str =
    "an object may have 150,000 maps, or 20 times as many other values";
const ROOM: usize = 150_000 * MAP_WEIGHT;
const MAP_WEIGHT: usize = 20;
const LIST_WEIGHT: usize = 4;
const MANAGED_FIELDS: &[&str] = &["metadata", "managedFields"];

/// An object of a review. `managedFields` are often most of its values.
#[derive(Default)]
pub(crate) struct Bounded<const WITH_MANAGED_FIELDS: bool>(pub(crate) Compact);

impl<'de, const WITH: bool> Deserialize<'de> for Bounded<WITH> {
    fn deserialize<D: Deserializer<'de>>(reader: D) -> Result<Self, D::Error> {
        read(reader, if WITH { &[] } else { MANAGED_FIELDS }, ROOM).map(Self)
    }
}

/// An object that the cluster holds, without `managedFields`. None is refused for its size.
pub(crate) struct Stored(pub(crate) Compact);

impl<'de> Deserialize<'de> for Stored {
    fn deserialize<D: Deserializer<'de>>(reader: D) -> Result<Self, D::Error> {
        read(reader, MANAGED_FIELDS, usize::MAX).map(Self)
    }
}

fn read<'de, D: Deserializer<'de>>(
    reader: D,
    skip: &[&str],
    weight: usize,
) -> Result<Compact, D::Error> {
    let mut builder = Builder { room: weight, ..Builder::default() };
    let root = Reader { skip, builder: &mut builder }.deserialize(reader)?;
    Ok(builder.finish(root))
}

impl Compact {
    pub(crate) fn of(tree: &Value) -> Self {
        let mut builder = Builder::default();
        let root = builder.tree(tree);
        builder.finish(root)
    }

    /// A copy with no room to spare. A buffer that shrank in place would leave a gap.
    pub(crate) fn shrunk(&self) -> Self {
        self.clone()
    }

    /// With a JSON merge patch applied.
    pub(crate) fn merged(&self, patch: &Value) -> Self {
        let mut builder = Builder { compact: self.clone(), ..Builder::default() };
        let root = builder.merge(self.view(), patch);
        builder.finish(root)
    }

    /// With what `edit` makes of the `metadata` in its [outline](Self::outline).
    pub(crate) fn with_metadata(&self, edit: impl FnOnce(&mut Value)) -> Self {
        let mut outline = self.outline();
        edit(&mut outline);
        let mut builder = Builder { compact: self.clone(), ..Builder::default() };
        let begun = builder.begin();
        for [key, value] in self.view().entries() {
            let is_edited = key.text() == "metadata";
            let value = if is_edited { builder.tree(&outline["metadata"]) } else { value.slot() };
            builder.open.extend([key.slot(), value]);
        }
        let root = builder.end_map(begun);
        builder.finish(root)
    }
}

impl View<'_> {
    /// The same as [`Self::part`], but compact, and with no room to spare.
    pub(crate) fn compact_part(self, paths: &[&str]) -> Compact {
        let mut builder = Builder::default();
        let root = builder.copy(self, paths);
        builder.finish(root).shrunk()
    }
}

#[derive(Default)]
struct Builder {
    compact: Compact,
    /// The children of the lists and maps that have not ended yet.
    open: Vec<Slot>,
    /// The weight that a reader may still add.
    room: usize,
}

impl Builder {
    fn finish(mut self, root: Slot) -> Compact {
        if !matches!((root, self.compact.slots.len()), (Slot::Null, 0)) {
            self.compact.slots.push(root);
        }
        self.compact
    }

    fn string(&mut self, text: &str) -> Slot {
        let start = self.compact.text.len();
        self.compact.text.push_str(text);
        Slot::String(span(start, self.compact.text.len()))
    }

    /// Starts a list or a map. The first makes room for a small object at once.
    fn begin(&mut self) -> usize {
        if self.open.capacity() == 0 {
            self.open.reserve(64);
            self.compact.slots.reserve(64);
            self.compact.text.reserve(768);
        }
        self.open.len()
    }

    fn end(&mut self, begun: usize) -> Span {
        let start = self.compact.slots.len();
        self.compact.slots.extend_from_slice(&self.open[begun..]);
        self.open.truncate(begun);
        span(start, self.compact.slots.len())
    }

    /// Of two entries with the same key, the later one wins.
    fn end_map(&mut self, begun: usize) -> Slot {
        let (entries, _) = self.open[begun..].as_chunks_mut::<2>();
        let key = |entry: &[Slot; 2]| self.compact.bytes(entry[0]);
        if !entries.is_sorted_by(|one, next| key(one) < key(next)) {
            entries.sort_by_key(key);
            let mut kept = 0;
            for index in 0..entries.len() {
                if entries.get(index + 1).is_none_or(|next| key(next) != key(&entries[index])) {
                    entries[kept] = entries[index];
                    kept += 1;
                }
            }
            self.open.truncate(begun + 2 * kept);
        }
        Slot::Map(self.end(begun))
    }

    fn tree(&mut self, tree: &Value) -> Slot {
        self.room = usize::MAX;
        // A tree has only what a reader takes.
        Reader { skip: &[], builder: self }.deserialize(tree).unwrap_or(Slot::Null)
    }

    fn copy(&mut self, view: View<'_>, paths: &[&str]) -> Slot {
        let begun = self.begin();
        match view.slot() {
            Slot::String(_) => self.string(view.text()),
            Slot::List(_) => {
                for item in view.items() {
                    let item = self.copy(item, &[""]);
                    self.open.push(item);
                }
                Slot::List(self.end(begun))
            }
            Slot::Map(_) => {
                for [key, value] in view.entries() {
                    if let below @ [_, ..] = &*paths_below(key.text(), paths) {
                        let entry = [self.string(key.text()), self.copy(value, below)];
                        self.open.extend(entry);
                    }
                }
                self.end_map(begun)
            }
            scalar => scalar,
        }
    }

    /// The builder must have started from the JSON of `target`, whose slots it uses again.
    fn merge(&mut self, target: View<'_>, patch: &Value) -> Slot {
        let Value::Object(changes) = patch else {
            return self.tree(patch);
        };
        let begun = self.begin();
        for [key, value] in target.entries().filter(|[key, _]| !changes.contains_key(key.text())) {
            self.open.extend([key.slot(), value.slot()]);
        }
        for (key, change) in changes.iter().filter(|(_, change)| !change.is_null()) {
            let entry = [self.string(key), self.merge(target.field(key), change)];
            self.open.extend(entry);
        }
        self.end_map(begun)
    }
}

#[expect(
    clippy::cast_possible_truncation,
    reason = "reviews, objects and files are far below 4 GiB"
)]
fn span(start: usize, end: usize) -> Span {
    Span { start: start as u32, end: end as u32 }
}

/// Unlike `Value`'s own, it gives no meaning to the key `$serde_json::private::RawValue`.
struct Reader<'a> {
    /// The fields that lead from here to the one to leave out.
    skip: &'a [&'a str],
    builder: &'a mut Builder,
}

impl Reader<'_> {
    fn take<E: Error>(&mut self, weight: usize) -> Result<(), E> {
        let room = &mut self.builder.room;
        *room = room.checked_sub(weight).ok_or_else(|| E::custom(TOO_MANY_VALUES))?;
        Ok(())
    }
}

impl<'de> DeserializeSeed<'de> for Reader<'_> {
    type Value = Slot;

    fn deserialize<D: Deserializer<'de>>(mut self, reader: D) -> Result<Slot, D::Error> {
        self.take(1)?;
        reader.deserialize_any(self)
    }
}

impl<'de> Visitor<'de> for Reader<'_> {
    type Value = Slot;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("JSON")
    }

    fn visit_unit<E>(self) -> Result<Slot, E> {
        Ok(Slot::Null)
    }

    fn visit_bool<E>(self, value: bool) -> Result<Slot, E> {
        Ok(Slot::Bool(value))
    }

    fn visit_i64<E>(self, value: i64) -> Result<Slot, E> {
        Ok(Slot::Int(value.to_ne_bytes()))
    }

    fn visit_u64<E>(self, value: u64) -> Result<Slot, E> {
        let bytes = value.to_ne_bytes();
        Ok(if i64::try_from(value).is_ok() { Slot::Int(bytes) } else { Slot::Uint(bytes) })
    }

    fn visit_f64<E>(self, value: f64) -> Result<Slot, E> {
        Ok(Slot::Double(value.to_ne_bytes()))
    }

    fn visit_str<E>(self, value: &str) -> Result<Slot, E> {
        Ok(self.builder.string(value))
    }

    fn visit_seq<A: SeqAccess<'de>>(mut self, mut items: A) -> Result<Slot, A::Error> {
        self.take(LIST_WEIGHT - 1)?;
        let (begun, builder) = (self.builder.begin(), self.builder);
        while let Some(item) = items.next_element_seed(Reader { skip: &[], builder })? {
            builder.open.push(item);
        }
        Ok(Slot::List(builder.end(begun)))
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut entries: A) -> Result<Slot, A::Error> {
        self.take(MAP_WEIGHT - 1)?;
        let (begun, builder) = (self.builder.begin(), self.builder);
        while let Some(key) = entries.next_key_seed(KeyReader(builder))? {
            let is_key = |name: &str| name.as_bytes() == builder.compact.bytes(key);
            let skip = match self.skip {
                [last] if is_key(last) => {
                    entries.next_value::<IgnoredAny>()?;
                    continue;
                }
                [next, rest @ ..] if is_key(next) => rest,
                _ => &[],
            };
            let value = entries.next_value_seed(Reader { skip, builder })?;
            builder.open.extend([key, value]);
        }
        Ok(builder.end_map(begun))
    }
}

/// A key has no weight of its own.
struct KeyReader<'a>(&'a mut Builder);

impl<'de> DeserializeSeed<'de> for KeyReader<'_> {
    type Value = Slot;

    fn deserialize<D: Deserializer<'de>>(self, reader: D) -> Result<Slot, D::Error> {
        reader.deserialize_str(Reader { skip: &[], builder: self.0 })
    }
}

//! Reading a review's objects: within a bound on memory, and without what nobody will look at.

use std::fmt;

use serde::{
    Deserialize, Deserializer,
    de::{DeserializeSeed, Error, IgnoredAny, MapAccess, SeqAccess, Visitor},
};
use serde_json::{Map, Value};

/// A map takes about 700 bytes in memory however small it is, so a body's size bounds nothing.
pub(super) const TOO_MANY_VALUES: &str =
    "an object may have 150,000 maps, or 20 times as many other values";
const ROOM: usize = 150_000 * MAP_WEIGHT;
const MAP_WEIGHT: usize = 20;

/// `managedFields` are often most of the values in an object.
#[derive(Default)]
pub(super) struct Object<const WITH_MANAGED_FIELDS: bool>(pub(super) Value);

impl<'de, const WITH: bool> Deserialize<'de> for Object<WITH> {
    fn deserialize<D: Deserializer<'de>>(reader: D) -> Result<Self, D::Error> {
        let skip: &[&str] = if WITH { &[] } else { &["metadata", "managedFields"] };
        Reader { skip, room: &mut { ROOM } }.deserialize(reader).map(Self)
    }
}

/// Unlike `Value`'s own, it also gives no meaning to the key `$serde_json::private::RawValue`.
struct Reader<'a> {
    /// The fields that lead from here to the one to leave out.
    skip: &'a [&'a str],
    room: &'a mut usize,
}

impl Reader<'_> {
    fn take<E: Error>(&mut self, weight: usize) -> Result<(), E> {
        *self.room = self.room.checked_sub(weight).ok_or_else(|| E::custom(TOO_MANY_VALUES))?;
        Ok(())
    }
}

impl<'de> DeserializeSeed<'de> for Reader<'_> {
    type Value = Value;

    fn deserialize<D: Deserializer<'de>>(mut self, reader: D) -> Result<Value, D::Error> {
        self.take(1)?;
        reader.deserialize_any(self)
    }
}

impl<'de> Visitor<'de> for Reader<'_> {
    type Value = Value;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("JSON")
    }

    fn visit_unit<E>(self) -> Result<Value, E> {
        Ok(Value::Null)
    }

    fn visit_bool<E>(self, value: bool) -> Result<Value, E> {
        Ok(value.into())
    }

    fn visit_i64<E>(self, value: i64) -> Result<Value, E> {
        Ok(value.into())
    }

    fn visit_u64<E>(self, value: u64) -> Result<Value, E> {
        Ok(value.into())
    }

    fn visit_f64<E>(self, value: f64) -> Result<Value, E> {
        Ok(value.into())
    }

    fn visit_str<E>(self, value: &str) -> Result<Value, E> {
        Ok(value.into())
    }

    fn visit_seq<A: SeqAccess<'de>>(mut self, mut items: A) -> Result<Value, A::Error> {
        // A list starts with room for four.
        self.take(3)?;
        let mut list = Vec::new();
        while let Some(item) = items.next_element_seed(Reader { skip: &[], room: self.room })? {
            list.push(item);
        }
        Ok(Value::Array(list))
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut entries: A) -> Result<Value, A::Error> {
        self.take(MAP_WEIGHT - 1)?;
        let mut map = Map::new();
        while let Some(key) = entries.next_key::<String>()? {
            let skip = match self.skip {
                [last] if *last == key => {
                    entries.next_value::<IgnoredAny>()?;
                    continue;
                }
                [next, rest @ ..] if *next == key => rest,
                _ => &[],
            };
            map.insert(key, entries.next_value_seed(Reader { skip, room: self.room })?);
        }
        Ok(Value::Object(map))
    }
}

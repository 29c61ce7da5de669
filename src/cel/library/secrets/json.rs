//! JSON text, parsed straight into values so that the budget bounds the memory that it takes.

use std::fmt;

use serde::de::{self, DeserializeSeed, Deserializer, MapAccess, SeqAccess, Visitor};

use super::{Overload, input, parser, succeeds};
use crate::cel::budget::Meter;
use crate::cel::error::{EvalError, Result};
use crate::cel::types::Type;
use crate::cel::value::Value;

pub(super) fn overloads() -> Vec<Overload> {
    let mut all = parser("json", &Type::Dyn, |call| parse(input(call, 0)?, call.meter));
    all.extend(parser("isJSON", &Type::Bool, |call| {
        succeeds(input(call, 0).and_then(|text| parse(text, call.meter)))
    }));
    all
}

pub(in crate::cel::library) fn parse(text: &[u8], meter: &mut Meter) -> Result<Value<'static>> {
    build(text, Builder { meter, only_doubles: false, failure: None })
}

/// The same with every number a double, as Go reads JSON.
pub(in crate::cel::library) fn parse_with_doubles(
    text: &[u8],
    meter: &mut Meter,
) -> Result<Value<'static>> {
    build(text, Builder { meter, only_doubles: true, failure: None })
}

fn build(text: &[u8], mut builder: Builder<'_>) -> Result<Value<'static>> {
    builder.meter.allocate(text.len())?;
    let mut deserializer = serde_json::Deserializer::from_slice(text);
    let parsed = builder.deserialize(&mut deserializer);
    parsed.and_then(|value| deserializer.end().map(|()| value)).map_err(|error| {
        let (line, column) = (error.line(), error.column());
        let invalid = || EvalError::new(format!("invalid JSON at line {line}, column {column}"));
        builder.failure.unwrap_or_else(invalid)
    })
}

struct Builder<'m> {
    meter: &'m mut Meter,
    only_doubles: bool,
    /// The real cause, when the parser was stopped from here.
    failure: Option<EvalError>,
}

impl Builder<'_> {
    fn metered<T, E: de::Error>(
        &mut self,
        step: impl FnOnce(&mut Meter) -> Result<T>,
    ) -> Result<T, E> {
        step(self.meter).map_err(|error| {
            self.failure = Some(error);
            E::custom("stopped")
        })
    }
}

impl<'de> DeserializeSeed<'de> for &mut Builder<'_> {
    type Value = Value<'static>;

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<Self::Value, D::Error> {
        self.metered(|meter| meter.allocate(size_of::<Value>()))?;
        let only_doubles = self.only_doubles;
        let value = deserializer.deserialize_any(self)?;
        Ok(if only_doubles { value.as_double().map_or(value, Value::Double) } else { value })
    }
}

impl<'de> Visitor<'de> for &mut Builder<'_> {
    type Value = Value<'static>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("JSON")
    }

    fn visit_unit<E>(self) -> Result<Self::Value, E> {
        Ok(Value::Null)
    }

    fn visit_bool<E>(self, value: bool) -> Result<Self::Value, E> {
        Ok(Value::Bool(value))
    }

    fn visit_i64<E>(self, number: i64) -> Result<Self::Value, E> {
        Ok(Value::Int(number))
    }

    fn visit_u64<E>(self, number: u64) -> Result<Self::Value, E> {
        Ok(Value::from_number(&number.into()))
    }

    fn visit_f64<E>(self, number: f64) -> Result<Self::Value, E> {
        Ok(Value::Double(number))
    }

    fn visit_str<E>(self, text: &str) -> Result<Self::Value, E> {
        Ok(text.to_owned().into())
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut access: A) -> Result<Self::Value, A::Error> {
        let mut items = Vec::new();
        while let Some(item) = access.next_element_seed(&mut *self)? {
            items.push(item);
        }
        self.metered(|meter| Value::list(items, meter))
    }

    fn visit_map<A: MapAccess<'de>>(self, mut access: A) -> Result<Self::Value, A::Error> {
        let mut entries = Vec::new();
        while let Some(key) = access.next_key_seed(&mut *self)? {
            entries.push((key, access.next_value_seed(&mut *self)?));
        }
        self.metered(|meter| Value::map(None, entries, meter))
    }
}

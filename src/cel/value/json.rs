//! From JSON and back.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Number, Value as Json};

use super::{List, Map, Value, format_duration};
use crate::cel::error::{EvalError, Result};
use crate::cel::library::mutation;
use crate::compact::{Kind, View};

/// The most memory that a converted value may take. A value can hold the same list many times
/// over at little cost, and JSON has to copy it each time.
const MAX_JSON_BYTES: usize = 64 << 20;

impl<'a> Value<'a> {
    /// A whole number is an `int` if it fits one; any other is a `double`.
    #[inline]
    pub(crate) fn from_view(view: View<'a>) -> Self {
        match view.kind() {
            Kind::Null => Self::Null,
            Kind::Bool(value) => Self::Bool(value),
            Kind::Number(number) => Self::from_number(&number),
            Kind::String(text) => text.into(),
            Kind::List => Self::List(List::Compact(view)),
            Kind::Map => Self::Map(Map::Compact(view)),
        }
    }

    pub(in crate::cel) fn from_number(number: &Number) -> Self {
        match number.as_i64() {
            Some(number) => Self::Int(number),
            None => Self::Double(number.as_f64().unwrap_or(f64::NAN)),
        }
    }

    /// The value as JSON. Bytes become base64, timestamps and durations strings, and an optional
    /// its value or null. The names of nested `Object` types must follow the path of their fields.
    pub(crate) fn to_json(&self) -> Result<Json> {
        let json = Converter { room: MAX_JSON_BYTES }.convert(self)?;
        mutation::check_objects(self)?;
        Ok(json)
    }
}

struct Converter {
    room: usize,
}

impl Converter {
    fn convert(&mut self, value: &Value<'_>) -> Result<Json> {
        self.reserve(value)?;
        Ok(match value {
            Value::Null | Value::Optional(None) => Json::Null,
            Value::Bool(value) => Json::Bool(*value),
            Value::Int(number) => Json::from(*number),
            Value::Uint(number) => Json::from(*number),
            Value::Double(number) => Number::from_f64(*number)
                .ok_or_else(|| EvalError::new("NaN and infinity cannot be converted to JSON"))?
                .into(),
            Value::String(text) => Json::from(&**text),
            Value::Bytes(bytes) => BASE64_STANDARD.encode(&**bytes).into(),
            Value::Duration(nanos) => format_duration(*nanos).into(),
            Value::Timestamp(timestamp) => timestamp.to_string().into(),
            Value::Optional(Some(value)) => self.convert(value)?,
            Value::List(list) => self.array(list)?,
            Value::Map(map) => self.object(map)?,
            _ => return Err(unconvertible("a value", value)),
        })
    }

    fn array(&mut self, list: &List<'_>) -> Result<Json> {
        let mut items = Vec::with_capacity(list.len());
        for item in list.iter() {
            items.push(self.convert(&item)?);
        }
        Ok(Json::Array(items))
    }

    fn object(&mut self, map: &Map<'_>) -> Result<Json> {
        let mut fields = serde_json::Map::new();
        for (key, value) in map.iter() {
            self.reserve(&key)?;
            let name = key.as_str().ok_or_else(|| unconvertible("a key", &key))?;
            fields.insert(name.to_owned(), self.convert(&value)?);
        }
        Ok(Json::Object(fields))
    }

    fn reserve(&mut self, value: &Value<'_>) -> Result<()> {
        // A JSON object allocates room for several fields at once.
        let slots = if matches!(value, Value::Map(_)) { 16 } else { 1 };
        self.room = (self.room)
            .checked_sub(slots * size_of::<Json>() + value.byte_len())
            .ok_or_else(|| EvalError::new("value is too large to be converted to JSON"))?;
        Ok(())
    }
}

fn unconvertible(what: &str, value: &Value<'_>) -> EvalError {
    let name = value.type_name();
    EvalError::new(format!("{what} of type '{name}' cannot be converted to JSON"))
}

/// Go writes a whole double without a fraction, so `60.0` fits an integer field and equals `60`.
pub(crate) fn drop_zero_fractions(value: &mut Json) {
    match value {
        Json::Number(number) if number.is_f64() => {
            let whole = number.as_f64().and_then(|double| double.to_string().parse::<i64>().ok());
            if let Some(whole) = whole {
                *number = whole.into();
            }
        }
        Json::Array(items) => items.iter_mut().for_each(drop_zero_fractions),
        Json::Object(fields) => fields.values_mut().for_each(drop_zero_fractions),
        _ => {}
    }
}

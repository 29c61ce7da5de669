//! Equality and order.

use std::any::Any;
use std::cmp::Ordering;

use super::number::{int_to_double, uint_to_double};
use super::{List, Map, Value};
use crate::cel::budget::Meter;
use crate::cel::error::{EvalError, Result};

impl Value<'_> {
    /// CEL's `==`: numbers compare across their types, and other unlike types are unequal.
    #[inline]
    pub(in crate::cel) fn equals(&self, other: &Value<'_>, meter: &mut Meter) -> Result<bool> {
        meter.visit(1)?;
        if let (Value::String(a), Value::String(b)) = (self, other) {
            if a.len() != b.len() {
                return Ok(false);
            }
            meter.read(a.len())?;
            return Ok(**a == **b);
        }
        self.equals_otherwise(other, meter)
    }

    fn equals_otherwise(&self, other: &Value<'_>, meter: &mut Meter) -> Result<bool> {
        Ok(match (self, other) {
            (Value::Null, Value::Null) | (Value::Optional(None), Value::Optional(None)) => true,
            (Value::List(a), Value::List(b)) => lists_equal(a, b, meter)?,
            (Value::Map(a), Value::Map(b)) => maps_equal(a, b, meter)?,
            (Value::Optional(Some(a)), Value::Optional(Some(b))) => a.equals(b, meter)?,
            (Value::Type(a), Value::Type(b)) => a == b,
            (Value::Opaque(a), Value::Opaque(b)) => {
                meter.read(a.byte_len())?;
                a.equals(&**b as &dyn Any)
            }
            _ => {
                meter.read(self.byte_len().min(other.byte_len()))?;
                self.partial_order(other) == Some(Ordering::Equal)
            }
        })
    }

    /// The order behind `<` and its kin.
    pub(in crate::cel) fn compare(&self, other: &Value<'_>) -> Result<Ordering> {
        self.partial_order(other).ok_or_else(|| {
            if self.as_double().is_some() && other.as_double().is_some() {
                EvalError::new("NaN values cannot be ordered")
            } else {
                EvalError::no_such_overload()
            }
        })
    }

    /// As in the API server, an integer is rounded to be compared with a double.
    fn partial_order(&self, other: &Value<'_>) -> Option<Ordering> {
        match (self, other) {
            (Value::Bool(a), Value::Bool(b)) => Some(a.cmp(b)),
            (Value::Int(a), Value::Int(b)) | (Value::Duration(a), Value::Duration(b)) => {
                Some(a.cmp(b))
            }
            (Value::String(a), Value::String(b)) => Some((**a).cmp(b)),
            (Value::Bytes(a), Value::Bytes(b)) => Some((**a).cmp(b)),
            (Value::Timestamp(a), Value::Timestamp(b)) => Some(a.nanos().cmp(&b.nanos())),
            _ => match (self.as_integer(), other.as_integer()) {
                (Some(a), Some(b)) => Some(a.cmp(&b)),
                _ => self.as_double()?.partial_cmp(&other.as_double()?),
            },
        }
    }

    /// An order without that rounding, which is transitive and so fit for sorting.
    pub(super) fn exact_order(&self, other: &Value<'_>) -> Option<Ordering> {
        #[expect(clippy::cast_possible_truncation, reason = "only tells apart whole numbers")]
        let whole = |value: &Value<'_>| match value {
            Value::Double(number) => Some(*number as i128),
            _ => value.as_integer(),
        };
        let rounded = self.partial_order(other)?;
        Some(rounded.then_with(|| whole(self).cmp(&whole(other))))
    }

    fn as_integer(&self) -> Option<i128> {
        match *self {
            Value::Int(number) => Some(number.into()),
            Value::Uint(number) => Some(number.into()),
            _ => None,
        }
    }

    /// Any number, as a double.
    pub(in crate::cel) fn as_double(&self) -> Option<f64> {
        match *self {
            Value::Int(number) => Some(int_to_double(number)),
            Value::Uint(number) => Some(uint_to_double(number)),
            Value::Double(number) => Some(number),
            _ => None,
        }
    }
}

fn lists_equal(a: &List<'_>, b: &List<'_>, meter: &mut Meter) -> Result<bool> {
    if a.len() != b.len() {
        return Ok(false);
    }
    for (a, b) in a.iter().zip(b.iter()) {
        if !a.equals(&b, meter)? {
            return Ok(false);
        }
    }
    Ok(true)
}

fn maps_equal(a: &Map<'_>, b: &Map<'_>, meter: &mut Meter) -> Result<bool> {
    if a.len() != b.len() || a.object_name() != b.object_name() {
        return Ok(false);
    }
    for (key, value) in a.iter() {
        meter.read(key.byte_len())?;
        match b.get(&key) {
            Some(other) if value.equals(&other, meter)? => {}
            _ => return Ok(false),
        }
    }
    Ok(true)
}

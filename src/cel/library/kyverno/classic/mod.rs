//! `kyverno.*`: what a translated ClusterPolicy calls where a value's type is not known beforehand.
//!
//! Kyverno's operators and patterns try a value as a duration, a quantity, a number and a wildcard
//! in turn. The translation writes plain CEL where the types settle that.

pub(super) mod images;
pub(crate) mod operators;
pub(crate) mod pattern;
mod scalar;

use serde_json::Value as Json;

use self::operators::Operator;
use self::pattern::Outcome;
pub(crate) use self::scalar::{has_wildcard, is_duration, is_like, is_quantity};
use super::encoding;
use crate::cel::budget::Meter;
use crate::cel::error::{EvalError, Result};
use crate::cel::library::{Invocation, Overload, function};
use crate::cel::types::Type;
use crate::cel::value::Value;

pub(super) fn overloads() -> Vec<Overload> {
    use Type::{Bool, Dyn, String};
    vec![
        function("kyverno.compare", [Dyn, String, Dyn], Bool, |call| {
            let operator = Operator::named(call.str(1)?);
            let operator = operator.ok_or_else(|| EvalError::new("unknown operator"))?;
            let [key, value] = both(call, 2)?;
            Ok(operator.holds(&key, &value).into())
        }),
        function("kyverno.matches", [Dyn, Dyn], Bool, |call| has_outcome(call, Outcome::Pass)),
        function("kyverno.violates", [Dyn, Dyn], Bool, |call| has_outcome(call, Outcome::Fail)),
        function("kyverno.text", [Dyn], String, |call| to_text(&call.arguments[0], call.meter)),
        function("kyverno.notNull", [Dyn], Dyn, |call| match &call.arguments[0] {
            Value::Null => Err(EvalError::new("the value is null")),
            value => Ok(value.clone()),
        }),
        function("kyverno.images", [Dyn], Dyn, |call| images::of(&call.arguments[0], call.meter)),
    ]
}

fn has_outcome<'a>(call: &mut Invocation<'_, 'a>, wanted: Outcome) -> Result<Value<'a>> {
    let [value, pattern] = both(call, 1)?;
    Ok((pattern::judge(&value, &pattern) == wanted).into())
}

/// The first argument and another as JSON. It charges for comparing each part of one with the other.
fn both(call: &mut Invocation<'_, '_>, second: usize) -> Result<[Json; 2]> {
    let both = [call.arguments[0].to_json()?, call.arguments[second].to_json()?];
    let [one, other] = both.each_ref().map(weight);
    call.meter.allocate((one + other) * size_of::<Json>())?;
    call.meter.read(one.saturating_mul(other).saturating_mul(4))?;
    Ok(both)
}

/// A measure of a value's size, in which four bytes of text count as much as a value.
pub(crate) fn weight(value: &Json) -> usize {
    1 + match value {
        Json::String(text) => text.len() / 4,
        Json::Array(items) => items.iter().map(weight).sum(),
        Json::Object(fields) => fields.iter().map(|(key, it)| key.len() / 4 + weight(it)).sum(),
        _ => 0,
    }
}

/// A string as it is, and anything else as JSON.
pub(super) fn to_text<'a>(value: &Value<'a>, meter: &mut Meter) -> Result<Value<'a>> {
    if value.as_str().is_some() { Ok(value.clone()) } else { encoding::marshal(value, meter) }
}

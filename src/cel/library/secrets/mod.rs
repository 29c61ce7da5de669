//! Lanyard's own functions, for what Secrets hold.
//!
//! Each format has a parser, such as `certificate(x)`, and a predicate, `isCertificate(x)`, that is
//! true exactly when the parser succeeds. Both take bytes or a string. No error quotes its input.

mod certificate;
mod docker;
mod encoding;
pub(super) mod json;
mod jwt;
pub(super) mod pem;
mod private_key;

use super::{Body, Cost, Invocation, Overload, function};
use crate::cel::budget::{Budget, Meter, scan_cost};
use crate::cel::error::{EvalError, Result};
use crate::cel::types::Type;
use crate::cel::value::{Timestamp, Value};

/// The most that a parser reads, which is also the most that a Secret can hold.
const MAX_INPUT_BYTES: usize = 1 << 20;

/// What parsing costs besides a scan of the input.
const PARSE_COST: u64 = 100;

pub(super) fn overloads() -> Vec<Overload> {
    let libraries = [
        vec![function("now", [], Type::Timestamp, now)],
        encoding::overloads(),
        json::overloads(),
        pem::overloads(),
        certificate::overloads(),
        private_key::overloads(),
        docker::overloads(),
        jwt::overloads(),
    ];
    libraries.into_iter().flatten().collect()
}

pub(super) fn now<'a>(call: &mut Invocation<'_, 'a>) -> Result<Value<'a>> {
    let now = call.now.ok_or_else(|| EvalError::new("now() is not available here"))?;
    Timestamp::from_nanos(now.as_nanosecond()).map(Value::Timestamp)
}

/// What `text` holds, `certificate` or `token`, and when that expires. Of a chain or bundle it is
/// the certificate that expires first.
pub(crate) fn expiry(text: &[u8]) -> Option<(&'static str, jiff::Timestamp)> {
    let meter = &mut Meter::new(&Budget::new(u64::MAX));
    let (what, seconds) = (certificate::expiry(text, meter).map(|end| ("certificate", end)))
        .or_else(|| jwt::expiry(text, meter).map(|end| ("token", end)))?;
    // A certificate without an end has the last second of 9999, a day beyond jiff's range.
    Some((what, jiff::Timestamp::from_second(seconds).unwrap_or(jiff::Timestamp::MAX)))
}

/// The overloads of a function that parses bytes or a string.
pub(super) fn parser(name: &'static str, result: &Type, body: Body) -> Vec<Overload> {
    let cost = Cost::Priced(|arguments| PARSE_COST + scan_bytes(arguments));
    let overload = |input| function(name, [input], result.clone(), body).cost(cost);
    vec![overload(Type::Bytes), overload(Type::String)]
}

/// One pass over the bytes of all the arguments.
fn scan_bytes(arguments: &[Value<'_>]) -> u64 {
    scan_cost(arguments.iter().map(|argument| argument.byte_len() as u64).sum())
}

/// An argument that is small enough to parse.
pub(super) fn input<'i>(call: &Invocation<'i, '_>, index: usize) -> Result<&'i [u8]> {
    let bytes = call.bytes(index)?;
    if bytes.len() > MAX_INPUT_BYTES {
        return Err(EvalError::new("input is larger than 1 MiB"));
    }
    Ok(bytes)
}

/// The result of a predicate: `false` for any failure but running out of cost.
fn holds<'a>(result: Result<bool>) -> Result<Value<'a>> {
    match result {
        Err(error) if error.cancels() => Err(error),
        result => Ok(result.unwrap_or(false).into()),
    }
}

fn succeeds<'a, T>(result: Result<T>) -> Result<Value<'a>> {
    holds(result.map(|_| true))
}

/// A value of one of this library's object types.
fn record<'a>(
    fields: impl IntoIterator<Item = (&'static str, Value<'a>)>,
    meter: &mut Meter,
) -> Result<Value<'a>> {
    let entries: Vec<_> =
        fields.into_iter().map(|(name, value)| (Value::from(name), value)).collect();
    meter.allocate(entries.iter().map(|(_, value)| value.byte_len()).sum())?;
    Value::map(None, entries, meter)
}

//! The functions of the language itself: sizes, string tests and conversions.

use super::{
    Body, Cost, Invocation, Mismatch, Overload, Preparation, function, if_resolved, method,
    scan_first,
};
use crate::cel::budget::scan_cost;
use crate::cel::error::{EvalError, Result};
use crate::cel::types::{A, B, Type};
use crate::cel::value::number::{double_to_int, double_to_uint};
use crate::cel::value::{Timestamp, Value, parse_duration};

pub(super) fn overloads() -> Vec<Overload> {
    let test = |name, body| {
        method(name, [Type::String, Type::String], Type::Bool, body).mismatch(Mismatch::Bare)
    };
    let mut all = vec![
        function("-_", [Type::Int], Type::Int, negate).unguarded(),
        function("-_", [Type::Double], Type::Double, negate).unguarded(),
        test("contains", |call| Ok(call.str(0)?.contains(call.str(1)?).into()))
            .cost(Cost::Priced(|both| scan_first(both) * scan_first(&both[1..]))),
        test("startsWith", |call| Ok(call.str(0)?.starts_with(call.str(1)?).into()))
            .cost(Cost::Priced(affix_cost)),
        test("endsWith", |call| Ok(call.str(0)?.ends_with(call.str(1)?).into()))
            .cost(Cost::Priced(affix_cost)),
    ];
    let size: Body = |call| Ok(Value::Int(call.arguments[0].cost_size().cast_signed()));
    for sized in [Type::list(A), Type::map(A, B), Type::String, Type::Bytes] {
        all.push(function("size", [sized.clone()], Type::Int, size).mismatch(Mismatch::WithName));
        all.push(method("size", [sized], Type::Int, size).mismatch(Mismatch::WithName));
    }
    all.extend(conversions().map(|overload| overload.prepare(Preparation::Fold)));
    all
}

fn conversions() -> impl Iterator<Item = Overload> {
    use Type::{Bool, Bytes, Double, Duration, Int, String, Timestamp, Uint};
    let identity: Body = |call| Ok(call.arguments[0].clone());
    let families: [(_, _, &[Type], Body); 8] = [
        ("bool", Bool, &[String], to_bool),
        ("int", Int, &[Uint, Double, String, Timestamp, Duration], to_int),
        ("uint", Uint, &[Int, Double, String], to_uint),
        ("double", Double, &[Int, Uint, String], to_double),
        ("string", String, &[Bool, Int, Uint, Double, Timestamp, Duration], to_string),
        ("bytes", Bytes, &[], identity),
        ("duration", Duration, &[String], to_duration),
        ("timestamp", Timestamp, &[String, Int], to_timestamp),
    ];
    let mut all = vec![
        // The API server declares this one, but cannot do it.
        function("duration", [Int], Duration, |_| {
            Err(EvalError::new("type conversion error from 'int' to 'google.protobuf.Duration'"))
        }),
        function("dyn", [A], Type::Dyn, identity),
        function("type", [A], Type::meta(A), |call| Ok(Value::Type(call.arguments[0].type_name()))),
        function("string", [Bytes], String, to_string).cost(if_resolved(scan_first)),
        function("bytes", [String], Bytes, |call| Ok(call.bytes(0)?.to_vec().into()))
            .cost(if_resolved(scan_first)),
    ];
    for (name, target, sources, body) in families {
        all.push(function(name, [target.clone()], target.clone(), identity));
        all.extend(
            sources.iter().map(|source| function(name, [source.clone()], target.clone(), body)),
        );
    }
    all.into_iter()
}

fn affix_cost(arguments: &[Value<'_>]) -> u64 {
    scan_cost(arguments[0].cost_size())
}

fn negate<'a>(call: &mut Invocation<'_, 'a>) -> Result<Value<'a>> {
    let negated = match call.arguments[0] {
        Value::Double(number) => Some(Value::Double(-number)),
        Value::Int(number) => number.checked_neg().map(Value::Int),
        Value::Duration(nanos) => nanos.checked_neg().map(Value::Duration),
        Value::Bool(_) | Value::String(_) | Value::Timestamp(_) => {
            return Err(EvalError::no_such_overload());
        }
        _ => return Err(EvalError::new("no such overload: -_")),
    };
    negated.ok_or_else(overflow)
}

fn to_bool<'a>(call: &mut Invocation<'_, 'a>) -> Result<Value<'a>> {
    match call.str(0)? {
        "1" | "t" | "T" | "true" | "TRUE" | "True" => Ok(true.into()),
        "0" | "f" | "F" | "false" | "FALSE" | "False" => Ok(false.into()),
        _ => Err(unreadable(&Type::Bool)),
    }
}

fn to_int<'a>(call: &mut Invocation<'_, 'a>) -> Result<Value<'a>> {
    Ok(Value::Int(match call.arguments[0] {
        Value::Uint(number) => number.try_into().map_err(|_| overflow())?,
        Value::Double(number) => double_to_int(number).ok_or_else(overflow)?,
        Value::Timestamp(timestamp) => timestamp.seconds(),
        Value::Duration(nanos) => nanos,
        _ => call.str(0)?.parse().map_err(|_| unreadable(&Type::Int))?,
    }))
}

fn to_uint<'a>(call: &mut Invocation<'_, 'a>) -> Result<Value<'a>> {
    let overflow = || EvalError::new("unsigned integer overflow");
    Ok(Value::Uint(match call.arguments[0] {
        Value::Int(number) => number.try_into().map_err(|_| overflow())?,
        Value::Double(number) => double_to_uint(number).ok_or_else(overflow)?,
        _ => {
            let text = call.str(0)?;
            let number = if text.starts_with('+') { None } else { text.parse().ok() };
            number.ok_or_else(|| unreadable(&Type::Uint))?
        }
    }))
}

fn to_double<'a>(call: &mut Invocation<'_, 'a>) -> Result<Value<'a>> {
    if let Some(number) = call.arguments[0].as_double() {
        return Ok(Value::Double(number));
    }
    // Infinity may be asked for by name, but digits that overflow are an error.
    let text = call.str(0)?;
    let named = !text.contains(|c: char| c.is_ascii_digit());
    let number = text.parse().ok().filter(|number: &f64| named || number.is_finite());
    number.map(Value::Double).ok_or_else(|| unreadable(&Type::Double))
}

fn to_string<'a>(call: &mut Invocation<'_, 'a>) -> Result<Value<'a>> {
    let text = call.arguments[0].scalar_text().map(Value::from);
    text.ok_or_else(|| EvalError::new("invalid UTF-8 in bytes, cannot convert to string"))
}

fn to_duration<'a>(call: &mut Invocation<'_, 'a>) -> Result<Value<'a>> {
    let nanos = parse_duration(call.str(0)?);
    nanos.map(Value::Duration).ok_or_else(|| unreadable(&Type::Duration))
}

fn to_timestamp<'a>(call: &mut Invocation<'_, 'a>) -> Result<Value<'a>> {
    let timestamp = match call.arguments[0] {
        Value::Int(seconds) => Timestamp::from_seconds(seconds),
        _ => Timestamp::parse(call.str(0)?).ok_or_else(|| unreadable(&Type::Timestamp))?,
    };
    timestamp.map(Value::Timestamp)
}

fn overflow() -> EvalError {
    EvalError::new("integer overflow")
}

fn unreadable(target: &Type) -> EvalError {
    EvalError::new(format!("type conversion error from 'string' to '{target}'"))
}

//! CEL's `math` extension, and Kyverno's rounding to a number of places.

use std::cmp::Ordering;
use std::ops::{BitAnd, BitOr, BitXor};

use crate::cel::error::{EvalError, Result};
use crate::cel::library::{Body, Invocation, Overload, function};
use crate::cel::types::Type;
use crate::cel::value::Value;

pub(super) fn overloads() -> Vec<Overload> {
    use Type::{Bool, Double, Dyn, Int, Uint};
    let rounding = |name, body: Body| function(name, [Double], Double, body);
    let test = |name, body: Body| function(name, [Double], Bool, body);
    let mut all = vec![
        // The compiler puts several arguments into one list.
        function("math.greatest", [Dyn], Dyn, |call| extreme(call, Ordering::Greater)),
        function("math.least", [Dyn], Dyn, |call| extreme(call, Ordering::Less)),
        rounding("math.ceil", |call| Ok(Value::Double(double(call, 0)?.ceil()))),
        rounding("math.floor", |call| Ok(Value::Double(double(call, 0)?.floor()))),
        rounding("math.round", |call| Ok(Value::Double(double(call, 0)?.round()))),
        rounding("math.trunc", |call| Ok(Value::Double(double(call, 0)?.trunc()))),
        function("math.round", [Double, Int], Double, |call| {
            let scale = 10_f64.powf(double(call, 1)?);
            Ok(Value::Double((double(call, 0)? * scale).round() / scale))
        }),
        test("math.isInf", |call| Ok(double(call, 0)?.is_infinite().into())),
        test("math.isNaN", |call| Ok(double(call, 0)?.is_nan().into())),
        test("math.isFinite", |call| Ok(double(call, 0)?.is_finite().into())),
    ];
    for number in [Int, Uint, Double] {
        all.extend([
            function("math.abs", [number.clone()], number.clone(), abs),
            function("math.sign", [number.clone()], number.clone(), sign),
            function("math.sqrt", [number], Double, |call| {
                Ok(Value::Double(double(call, 0)?.sqrt()))
            }),
        ]);
    }
    for whole in [Int, Uint] {
        let of = |name, second: &[Type], body: Body| {
            function(name, [std::slice::from_ref(&whole), second].concat(), whole.clone(), body)
        };
        let same = std::slice::from_ref(&whole);
        all.extend([
            of("math.bitAnd", same, |call| bitwise(call, u64::bitand)),
            of("math.bitOr", same, |call| bitwise(call, u64::bitor)),
            of("math.bitXor", same, |call| bitwise(call, u64::bitxor)),
            of("math.bitNot", &[], |call| bitwise(call, |bits, _| !bits)),
            of("math.bitShiftLeft", &[Int], |call| shift(call, u64::unbounded_shl)),
            of("math.bitShiftRight", &[Int], |call| shift(call, u64::unbounded_shr)),
        ]);
    }
    all
}

fn double(call: &Invocation<'_, '_>, index: usize) -> Result<f64> {
    call.arguments[index].as_double().ok_or_else(EvalError::no_such_overload)
}

fn extreme<'a>(call: &mut Invocation<'_, 'a>, wanted: Ordering) -> Result<Value<'a>> {
    let numbers = match &call.arguments[0] {
        Value::List(list) => list.iter().collect(),
        only => vec![only.clone()],
    };
    call.meter.charge(numbers.len() as u64)?;
    let mut best = numbers.first().ok_or_else(|| EvalError::new("the list must not be empty"))?;
    for number in &numbers {
        number.as_double().ok_or_else(EvalError::no_such_overload)?;
        if number.compare(best)? == wanted {
            best = number;
        }
    }
    Ok(best.clone())
}

fn abs<'a>(call: &mut Invocation<'_, 'a>) -> Result<Value<'a>> {
    match &call.arguments[0] {
        Value::Int(number) => {
            number.checked_abs().map(Value::Int).ok_or_else(|| EvalError::new("integer overflow"))
        }
        Value::Double(number) => Ok(Value::Double(number.abs())),
        unsigned => Ok(unsigned.clone()),
    }
}

fn sign<'a>(call: &mut Invocation<'_, 'a>) -> Result<Value<'a>> {
    Ok(match call.arguments[0] {
        Value::Int(number) => Value::Int(number.signum()),
        Value::Uint(number) => Value::Uint(number.min(1)),
        Value::Double(0.0) => Value::Double(0.0),
        _ => Value::Double(double(call, 0)?.signum()),
    })
}

/// Works on the bits of the arguments. The result has the type of the first.
fn bitwise<'a>(call: &Invocation<'_, 'a>, apply: impl Fn(u64, u64) -> u64) -> Result<Value<'a>> {
    let second = match call.arguments.get(1) {
        Some(Value::Int(number)) => number.cast_unsigned(),
        Some(Value::Uint(number)) => *number,
        _ => 0,
    };
    match call.arguments[0] {
        Value::Int(first) => Ok(Value::Int(apply(first.cast_unsigned(), second).cast_signed())),
        Value::Uint(first) => Ok(Value::Uint(apply(first, second))),
        _ => Err(EvalError::no_such_overload()),
    }
}

fn shift<'a>(call: &Invocation<'_, 'a>, apply: fn(u64, u32) -> u64) -> Result<Value<'a>> {
    let places = u32::try_from(call.int(1)?.min(64));
    let places = places.map_err(|_| EvalError::new("a shift must not be negative"))?;
    bitwise(call, |bits, _| apply(bits, places))
}

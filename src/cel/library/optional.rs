//! Optional values. `or`, `orValue` and the macros are lazy, so they are the compiler's.

use super::{Invocation, Overload, function, method};
use crate::cel::error::{EvalError, Result};
use crate::cel::types::{A, Type};
use crate::cel::value::{Timestamp, Value};

pub(super) fn overloads() -> Vec<Overload> {
    let optional = || Type::optional(A);
    vec![
        function("optional.of", [A], optional(), |call| {
            Value::optional(Some(call.arguments[0].clone()))
        }),
        function("optional.ofNonZeroValue", [A], optional(), |call| {
            Value::optional(call.arguments.first().filter(|value| !is_zero(value)).cloned())
        }),
        function("optional.none", [], optional(), |_| Ok(Value::Optional(None))),
        method("hasValue", [optional()], Type::Bool, |call| {
            Ok(matches!(call.arguments, [Value::Optional(Some(_))]).into())
        }),
        method("value", [optional()], A, |call| match call.arguments {
            [Value::Optional(Some(content))] => Ok(Value::clone(content)),
            _ => Err(EvalError::new("optional.none() dereference")),
        }),
        method("first", [Type::list(A)], optional(), |call| Value::optional(call.list(0)?.get(0))),
        method("last", [Type::list(A)], optional(), |call| {
            Value::optional(call.list(0)?.iter().next_back())
        }),
        function("optional.unwrap", [Type::list(optional())], Type::list(A), unwrap),
        method("unwrapOpt", [Type::list(optional())], Type::list(A), unwrap),
    ]
}

fn is_zero(value: &Value<'_>) -> bool {
    match value {
        Value::Null | Value::Bool(false) | Value::Int(0) | Value::Uint(0) | Value::Duration(0) => {
            true
        }
        Value::Double(number) => *number == 0.0,
        Value::Timestamp(at) => at.nanos() == Timestamp::EARLIEST.nanos(),
        Value::String(_) | Value::Bytes(_) => value.byte_len() == 0,
        Value::List(list) => list.len() == 0,
        Value::Map(map) => map.len() == 0,
        _ => false,
    }
}

fn unwrap<'a>(call: &mut Invocation<'_, 'a>) -> Result<Value<'a>> {
    let list = call.list(0)?;
    call.meter.visit(list.len())?;
    let mut contents = Vec::new();
    for item in list.iter() {
        match item {
            Value::Optional(content) => contents.extend(content.as_deref().cloned()),
            _ => return Err(EvalError::no_such_overload()),
        }
    }
    Value::list(contents, call.meter)
}

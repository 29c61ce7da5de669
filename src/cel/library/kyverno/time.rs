//! `time.now`, `time.truncate` and `time.toCron`.

use crate::cel::error::{EvalError, Result};
use crate::cel::library::{Invocation, Overload, function, secrets};
use crate::cel::types::Type;
use crate::cel::value::{Timestamp, Value};

pub(super) fn overloads() -> Vec<Overload> {
    vec![
        function("time.now", [], Type::Timestamp, secrets::now),
        function("time.truncate", [Type::Timestamp, Type::Duration], Type::Timestamp, truncate),
        function("time.toCron", [Type::Timestamp], Type::String, |call| {
            let [Value::Timestamp(at)] = call.arguments else {
                return Err(EvalError::no_such_overload());
            };
            let at = at.as_written();
            let weekday = at.weekday().to_sunday_zero_offset();
            let fields = [at.minute(), at.hour(), at.day(), at.month(), weekday];
            Ok(fields.map(|field| field.to_string()).join(" ").into())
        }),
    ]
}

/// As in Go, the steps count from the year 1.
fn truncate<'a>(call: &mut Invocation<'_, 'a>) -> Result<Value<'a>> {
    let [Value::Timestamp(at), Value::Duration(step)] = call.arguments else {
        return Err(EvalError::no_such_overload());
    };
    let excess = (at.nanos() - Timestamp::EARLIEST.nanos()) % i128::from(*step).max(1);
    at.plus(-excess).map(Value::Timestamp)
}

//! Lists as sets.

use super::{Cost, Invocation, Overload, function};
use crate::cel::error::Result;
use crate::cel::types::{A, Type};
use crate::cel::value::Value;

pub(super) fn overloads() -> Vec<Overload> {
    let relation = |name, body| function(name, [Type::list(A), Type::list(A)], Type::Bool, body);
    vec![
        relation("sets.contains", |call| Ok(includes(call, 0, 1)?.into()))
            .cost(Cost::Priced(|lists| 1 + pairs(lists))),
        relation("sets.equivalent", |call| {
            Ok((includes(call, 0, 1)? && includes(call, 1, 0)?).into())
        })
        .cost(Cost::Priced(|lists| 1 + 2 * pairs(lists))),
        relation("sets.intersects", intersects).cost(Cost::Priced(|lists| 1 + pairs(lists))),
    ]
}

fn pairs(lists: &[Value<'_>]) -> u64 {
    lists.iter().map(Value::cost_size).product()
}

/// Whether the argument at `whole` has every element of the one at `part`.
fn includes(call: &mut Invocation<'_, '_>, whole: usize, part: usize) -> Result<bool> {
    for item in call.list(part)?.iter() {
        if !call.list(whole)?.contains(&item, call.meter)? {
            return Ok(false);
        }
    }
    Ok(true)
}

fn intersects<'a>(call: &mut Invocation<'_, 'a>) -> Result<Value<'a>> {
    let (first, second) = (call.list(0)?, call.list(1)?);
    call.meter.visit(first.len())?;
    for item in first.iter() {
        if second.contains(&item, call.meter)? {
            return Ok(true.into());
        }
    }
    Ok(false.into())
}

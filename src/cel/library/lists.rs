//! Kubernetes' functions on lists.

use std::cmp::Ordering;

use super::{Cost, Invocation, ORDERED_TYPES, Overload, method};
use crate::cel::budget::Meter;
use crate::cel::error::{EvalError, Result};
use crate::cel::eval::add;
use crate::cel::types::{A, Type};
use crate::cel::value::{List, Value};

pub(super) fn overloads() -> Vec<Overload> {
    let of = |ty: &Type| [Type::list(ty.clone())];
    let mut all = vec![
        method("sum", of(&Type::Int), Type::Int, |call| sum(call, Value::Int(0))),
        method("sum", of(&Type::Uint), Type::Uint, |call| sum(call, Value::Uint(0))),
        method("sum", of(&Type::Double), Type::Double, |call| sum(call, Value::Double(0.0))),
        method("sum", of(&Type::Duration), Type::Duration, |call| sum(call, Value::Duration(0))),
        method("indexOf", [Type::list(A), A], Type::Int, |call| {
            let list = traversed(call)?;
            find(call, list.iter().enumerate())
        }),
        method("includes", [Type::list(A), A], Type::Bool, |call| {
            traversed(call)?.contains(&call.arguments[1], call.meter).map(Value::Bool)
        }),
        method("lastIndexOf", [Type::list(A), A], Type::Int, |call| {
            let list = traversed(call)?;
            find(call, list.iter().enumerate().rev())
        }),
    ];
    for ty in ORDERED_TYPES {
        all.push(method("isSorted", of(&ty), Type::Bool, is_sorted));
        all.push(method("min", of(&ty), ty.clone(), |call| extreme(call, "min", Ordering::Less)));
        all.push(method("max", of(&ty), ty, |call| extreme(call, "max", Ordering::Greater)));
    }
    all.into_iter().map(|overload| overload.cost(Cost::ChargedByBody)).collect()
}

/// The receiver, once a pass over all that it holds is paid for.
fn traversed<'i, 'a>(call: &mut Invocation<'i, 'a>) -> Result<&'i List<'a>> {
    charge_traversal(&call.arguments[0], call.meter)?;
    call.list(0)
}

fn charge_traversal(value: &Value<'_>, meter: &mut Meter) -> Result<()> {
    meter.visit(1)?;
    match value {
        Value::String(_) | Value::Bytes(_) => meter.charge(value.byte_len() as u64 / 10),
        Value::List(list) => list.iter().try_for_each(|item| charge_traversal(&item, meter)),
        Value::Map(map) => map.iter().try_for_each(|(key, value)| {
            charge_traversal(&key, meter)?;
            charge_traversal(&value, meter)
        }),
        _ => meter.charge(1),
    }
}

fn sum<'a>(call: &mut Invocation<'_, 'a>, zero: Value<'a>) -> Result<Value<'a>> {
    traversed(call)?.iter().try_fold(zero, |total, item| add(&total, &item, call.meter))
}

fn find<'a>(
    call: &mut Invocation<'_, 'a>,
    items: impl Iterator<Item = (usize, Value<'a>)>,
) -> Result<Value<'a>> {
    for (index, item) in items {
        if item.equals(&call.arguments[1], call.meter)? {
            return Ok(index.into());
        }
    }
    Ok(Value::Int(-1))
}

fn is_sorted<'a>(call: &mut Invocation<'_, 'a>) -> Result<Value<'a>> {
    let list = traversed(call)?;
    for (earlier, later) in list.iter().zip(list.iter().skip(1)) {
        if order(&earlier, &later)? == Some(Ordering::Greater) {
            return Ok(false.into());
        }
    }
    Ok(true.into())
}

fn extreme<'a>(call: &mut Invocation<'_, 'a>, name: &str, better: Ordering) -> Result<Value<'a>> {
    let mut items = traversed(call)?.iter();
    let first =
        items.next().ok_or_else(|| EvalError::new(format!("{name} called on empty list")))?;
    items.try_fold(first, |best, item| {
        Ok(if order(&item, &best)? == Some(better) { item } else { best })
    })
}

/// The API server passes over two elements of unlike types, as long as each type has an order.
fn order(a: &Value<'_>, b: &Value<'_>) -> Result<Option<Ordering>> {
    let order = a.compare(b).ok();
    if order.is_none() && ![a, b].iter().all(|value| ORDERED_TYPES.iter().any(|ty| value.fits(ty)))
    {
        return Err(EvalError::no_such_overload());
    }
    Ok(order)
}

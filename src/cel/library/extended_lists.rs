//! The list extensions, version 3.

use std::cmp::Ordering;

use super::{Cost, Invocation, ORDERED_TYPES, Overload, function, if_resolved, method};
use crate::cel::budget::{LIST_COST, Meter};
use crate::cel::error::{EvalError, Result};
use crate::cel::types::{A, Type};
use crate::cel::value::{List, Value};

/// What each of these functions costs beyond its elements: the call, and a new list.
const BASE_COST: u64 = 1 + LIST_COST;

pub(super) fn overloads() -> Vec<Overload> {
    let list = || Type::list(A);
    let any = || Type::list(Type::Dyn);
    let mut all = vec![
        method("slice", [list(), Type::Int, Type::Int], list(), slice).cost(Cost::ChargedByBody),
        method("flatten", [Type::list(list())], list(), flatten)
            .cost(Cost::ChargedByBody)
            .unguarded(),
        method("flatten", [any(), Type::Int], any(), flatten).cost(Cost::ChargedByBody),
        method("distinct", [list()], list(), distinct).cost(Cost::Priced(pairwise_cost)),
        method("reverse", [list()], list(), |call| call.collect(call.list(0)?.iter().rev()))
            .cost(Cost::Priced(|list| BASE_COST + list[0].cost_size())),
        function("lists.range", [Type::Int], Type::list(Type::Int), range)
            .cost(Cost::ChargedByBody),
    ];
    all.extend(ORDERED_TYPES.map(Type::list).map(|ty| {
        method("sort", [ty.clone()], ty, sort).cost(if_resolved(pairwise_cost)).unguarded()
    }));
    all
}

/// The cost of comparing each element with each other one.
fn pairwise_cost(arguments: &[Value<'_>]) -> u64 {
    let Some(Value::List(list)) = arguments.first() else {
        return BASE_COST;
    };
    let pairs = (list.len() as u64).saturating_pow(2);
    let is_text = matches!(list.get(0), Some(Value::String(_) | Value::Bytes(_)));
    BASE_COST + pairs.saturating_mul(if is_text { 21 } else { 20 }) / 10
}

fn slice<'a>(call: &mut Invocation<'_, 'a>) -> Result<Value<'a>> {
    let (list, from, to) = (call.list(0)?, call.int(1)?, call.int(2)?);
    let problem = match (usize::try_from(from), usize::try_from(to)) {
        (Err(_), _) | (_, Err(_)) => "negative indexes not supported".to_owned(),
        _ if from > to => "start index must be less than or equal to end index".to_owned(),
        (_, Ok(end)) if end > list.len() => format!("list is length {}", list.len()),
        (Ok(start), Ok(end)) => {
            call.meter.charge(BASE_COST + (end - start) as u64)?;
            return call.collect((start..end).filter_map(|index| list.get(index)));
        }
    };
    Err(EvalError::quoting("cannot slice", format!("cannot slice({from}, {to}), {problem}")))
}

fn range<'a>(call: &mut Invocation<'_, 'a>) -> Result<Value<'a>> {
    let count = call.int(0)?.max(0);
    call.meter.charge(BASE_COST + count.unsigned_abs())?;
    call.collect((0..count).map(Value::Int))
}

fn flatten<'a>(call: &mut Invocation<'_, 'a>) -> Result<Value<'a>> {
    let list = call.list(0)?;
    let levels = u64::try_from(call.optional_int(1).unwrap_or(1))
        .map_err(|_| EvalError::new("level must be non-negative"))?;
    call.meter.charge(levels.saturating_mul(list.len() as u64).saturating_add(BASE_COST))?;
    let mut flat = Vec::new();
    flatten_into(&mut flat, list, levels, call.meter)?;
    Value::metered_list(flat)
}

fn flatten_into<'a>(
    flat: &mut Vec<Value<'a>>,
    list: &List<'a>,
    levels: u64,
    meter: &mut Meter,
) -> Result<()> {
    meter.allocate(list.len() * size_of::<Value>())?;
    for item in list.iter() {
        match item {
            Value::List(inner) if levels > 0 => flatten_into(flat, &inner, levels - 1, meter)?,
            other => flat.push(other),
        }
    }
    Ok(())
}

fn distinct<'a>(call: &mut Invocation<'_, 'a>) -> Result<Value<'a>> {
    let mut kept: Vec<Value<'a>> = Vec::new();
    'items: for item in call.list(0)?.iter() {
        for earlier in &kept {
            if item.equals(earlier, call.meter)? {
                continue 'items;
            }
        }
        kept.push(item);
    }
    Value::list(kept, call.meter)
}

fn sort<'a>(call: &mut Invocation<'_, 'a>) -> Result<Value<'a>> {
    let list = call.list(0)?;
    sorted(list, list.iter().collect(), call.meter)
}

/// The end of the `sortBy` macro, which has computed a key for each element.
pub(in crate::cel) fn sort_by_keys<'a>(
    list: &Value<'a>,
    keys: Vec<Value<'a>>,
    resolved: bool,
    meter: &mut Meter,
) -> Result<Value<'a>> {
    let Value::List(list) = list else {
        return Err(EvalError::no_such_overload());
    };
    let cost = pairwise_cost(&[Value::metered_list(keys.clone())?]);
    meter.charge(if resolved { cost } else { 1 })?;
    sorted(list, keys, meter)
}

fn sorted<'a>(list: &List<'a>, keys: Vec<Value<'a>>, meter: &mut Meter) -> Result<Value<'a>> {
    if let Some(first) = keys.first() {
        if !ORDERED_TYPES.iter().any(|ty| first.fits(ty)) {
            return Err(EvalError::new("list elements must be comparable"));
        }
        if keys.iter().any(|key| key.type_name() != first.type_name()) {
            return Err(EvalError::new("list elements must have the same type"));
        }
    }
    let rounds = keys.len().max(1).ilog2() as usize + 1;
    meter.visit(rounds * keys.len())?;
    meter.read(rounds * keys.iter().map(Value::byte_len).sum::<usize>())?;
    let mut pairs: Vec<_> = keys.into_iter().zip(list.iter()).collect();
    pairs.sort_by(|(a, _), (b, _)| match (a, b) {
        (Value::Double(a), Value::Double(b)) => a.total_cmp(b),
        _ => a.compare(b).unwrap_or(Ordering::Equal),
    });
    Value::list(pairs.into_iter().map(|(_, item)| item).collect(), meter)
}

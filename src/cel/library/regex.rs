//! `matches`, `find` and `findAll`.

use super::{Cost, Invocation, Mismatch, Overload, Pattern, Preparation, function, method};
use crate::cel::budget::regex_cost;
use crate::cel::error::{EvalError, Result};
use crate::cel::types::Type;
use crate::cel::value::Value;

pub(super) fn overloads() -> Vec<Overload> {
    use Type::{Bool, Int, String};
    let cost = Cost::Priced(|both| regex_cost(both[0].cost_size(), both[1].cost_size()));
    let all = [
        // The API server forgets to price this form.
        function("matches", [String, String], Bool, |call| {
            call.meter.read(call.str(0)?.len().saturating_mul(call.str(1)?.len()))?;
            matches(call)
        })
        .mismatch(Mismatch::WithName),
        method("matches", [String, String], Bool, matches).mismatch(Mismatch::WithName).cost(cost),
        method("find", [String, String], String, find).cost(cost),
        method("findAll", [String, String], Type::list(String), find_all).cost(cost),
        method("findAll", [String, String, Int], Type::list(String), find_all).cost(cost),
    ];
    all.map(|overload| overload.prepare(Preparation::Pattern)).into()
}

fn matches<'a>(call: &mut Invocation<'_, 'a>) -> Result<Value<'a>> {
    let text = call.str(0)?;
    if let Some(literal) = call.pattern {
        return Ok(literal.is_match(text).into());
    }
    Ok(Pattern::cached(call.str(1)?, call.meter)?.is_match(text).into())
}

fn find<'a>(call: &mut Invocation<'_, 'a>) -> Result<Value<'a>> {
    let pattern = search_pattern(call)?;
    Ok(call.text(0)?.slice(|text| pattern.find(text).map_or("", |found| found.as_str())))
}

fn find_all<'a>(call: &mut Invocation<'_, 'a>) -> Result<Value<'a>> {
    let pattern = search_pattern(call)?;
    let text = call.text(0)?;
    let limit = call.optional_int(2).and_then(|limit| limit.try_into().ok());
    let found = pattern.find_iter(text).take(limit.unwrap_or(usize::MAX));
    call.collect(found.map(|found| text.slice(|text| &text[found.range()])))
}

pub(super) fn search_pattern(call: &mut Invocation<'_, '_>) -> Result<Pattern> {
    if let Some(literal) = call.pattern {
        return Ok(literal.clone());
    }
    Pattern::cached(call.str(1)?, call.meter).map_err(|error: EvalError| {
        if error.cancels() { error } else { error.within("Illegal regex") }
    })
}

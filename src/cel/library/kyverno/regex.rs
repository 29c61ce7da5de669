//! CEL's `regex` extension.

use regex::Captures;

use crate::cel::budget::regex_cost;
use crate::cel::error::{EvalError, Result};
use crate::cel::library::regex::search_pattern;
use crate::cel::library::{Cost, Invocation, Overload, Pattern, Preparation, function};
use crate::cel::types::Type;
use crate::cel::value::{Text, Value};

pub(super) fn overloads() -> Vec<Overload> {
    use Type::{Int, String};
    let cost = Cost::Priced(|given| regex_cost(given[0].cost_size(), given[1].cost_size()));
    let all = [
        function("regex.extract", [String, String], Type::optional(String), |call| {
            let (pattern, text) = (with_one_group(call)?, call.text(0)?);
            Value::optional(pattern.captures(text).and_then(|found| extracted(text, &found)))
        }),
        function("regex.extractAll", [String, String], Type::list(String), |call| {
            let (pattern, text) = (with_one_group(call)?, call.text(0)?);
            call.collect(pattern.captures_iter(text).filter_map(|found| extracted(text, &found)))
        }),
        function("regex.replace", [String, String, String], String, replace),
        function("regex.replace", [String, String, String, Int], String, replace),
    ];
    all.map(|overload| overload.cost(cost).prepare(Preparation::Pattern)).into()
}

fn with_one_group(call: &mut Invocation<'_, '_>) -> Result<Pattern> {
    let pattern = search_pattern(call)?;
    if pattern.captures_len() > 2 {
        return Err(EvalError::new("the pattern may have at most one capturing group"));
    }
    Ok(pattern)
}

/// The group unless it is empty, or the whole match if the pattern has no group.
fn extracted<'a>(text: &Text<'a>, found: &Captures<'_>) -> Option<Value<'a>> {
    let part = found.get(found.len() - 1).filter(|part| found.len() == 1 || !part.is_empty())?;
    Some(text.slice(|text| &text[part.range()]))
}

fn replace<'a>(call: &mut Invocation<'_, 'a>) -> Result<Value<'a>> {
    let (pattern, text, template) = (search_pattern(call)?, call.str(0)?, call.str(2)?);
    let limit = call.optional_int(3).and_then(|limit| limit.try_into().ok());
    let (mut result, mut copied) = (String::new(), 0);
    for found in pattern.captures_iter(text).take(limit.unwrap_or(usize::MAX)) {
        let whole = found.get_match();
        result.push_str(&text[copied..whole.start()]);
        copied = whole.end();
        call.meter.allocate(template.len())?;
        let mut rest = template;
        while let Some((plain, escaped)) = rest.split_once('\\') {
            let part = unescape(escaped, &found)?;
            call.meter.allocate(part.len())?;
            result.extend([plain, part]);
            rest = &escaped[1..];
        }
        result.push_str(rest);
    }
    Ok((result + &text[copied..]).into())
}

/// What the start of `escaped` stands for after a backslash: a group, or a backslash.
fn unescape<'t>(escaped: &str, found: &Captures<'t>) -> Result<&'t str> {
    match escaped.bytes().next() {
        Some(b'\\') => Ok("\\"),
        Some(digit @ b'0'..=b'9') if usize::from(digit - b'0') < found.len() => {
            Ok(found.get((digit - b'0').into()).map_or("", |group| group.as_str()))
        }
        _ => Err(EvalError::new("a backslash must precede another, or the number of a group")),
    }
}

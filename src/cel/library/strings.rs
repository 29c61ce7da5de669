//! The string extensions, version 2. Positions count code points.

use super::{Cost, DOUBLE_SCAN, Invocation, Overload, SCAN, function, method};
use crate::cel::budget::scan_cost;
use crate::cel::error::{EvalError, Result};
use crate::cel::types::Type;
use crate::cel::value::{Value, char_count};

pub(super) fn overloads() -> Vec<Overload> {
    use Type::{Int, String};
    let strings = || Type::list(String);
    // Priced like their namesakes on lists: by bytes, and rounded down.
    let search = Cost::Priced(|arguments| arguments[0].byte_len() as u64 / 10);
    vec![
        method("charAt", [String, Int], String, char_at),
        method("indexOf", [String, String], Int, index_of).cost(search),
        method("indexOf", [String, String, Int], Int, index_of).cost(search),
        method("lastIndexOf", [String, String], Int, last_index_of).cost(search),
        method("lastIndexOf", [String, String, Int], Int, last_index_of).cost(search),
        method("lowerAscii", [String], String, |call| Ok(call.str(0)?.to_ascii_lowercase().into()))
            .cost(SCAN),
        method("upperAscii", [String], String, |call| Ok(call.str(0)?.to_ascii_uppercase().into()))
            .cost(SCAN),
        method("replace", [String, String, String], String, replace).cost(DOUBLE_SCAN),
        method("replace", [String, String, String, Int], String, replace).cost(DOUBLE_SCAN),
        method("split", [String, String], strings(), split).cost(DOUBLE_SCAN),
        method("split", [String, String, Int], strings(), split).cost(DOUBLE_SCAN),
        method("substring", [String, Int], String, substring).cost(SCAN),
        method("substring", [String, Int, Int], String, substring).cost(SCAN),
        method("trim", [String], String, |call| Ok(call.text(0)?.slice(str::trim))).cost(SCAN),
        method("join", [strings()], String, join).cost(Cost::ChargedByBody),
        method("join", [strings(), String], String, join).cost(Cost::ChargedByBody),
        function("strings.quote", [String], String, quote).cost(SCAN),
    ]
}

/// The byte offset of a position, which may be the end of the text.
fn offset(text: &str, position: i64) -> Result<usize> {
    let found = usize::try_from(position).ok().and_then(|position| {
        if text.is_ascii() {
            return Some(position).filter(|position| *position <= text.len());
        }
        let starts = text.char_indices().map(|(offset, _)| offset);
        starts.chain([text.len()]).nth(position)
    });
    found.ok_or_else(|| EvalError::about("index out of range", position))
}

fn position<'a>(text: &str, offset: Option<usize>) -> Value<'a> {
    offset.map_or(Value::Int(-1), |offset| char_count(&text[..offset]).into())
}

/// The optional last argument that limits a count; a negative one doesn't.
fn limit(call: &Invocation<'_, '_>, index: usize) -> usize {
    let limit = call.optional_int(index).and_then(|limit| limit.try_into().ok());
    limit.unwrap_or(usize::MAX)
}

fn char_at<'a>(call: &mut Invocation<'_, 'a>) -> Result<Value<'a>> {
    let start = offset(call.str(0)?, call.int(1)?)?;
    Ok(call.text(0)?.slice(|text| &text[start..text.ceil_char_boundary(start + 1)]))
}

fn index_of<'a>(call: &mut Invocation<'_, 'a>) -> Result<Value<'a>> {
    let (text, needle) = (call.str(0)?, call.str(1)?);
    let from = call.optional_int(2).unwrap_or(0);
    if needle.is_empty() {
        return Ok(from.into());
    }
    Ok(match offset(text, from) {
        Ok(start) => position(text, text[start..].find(needle).map(|found| start + found)),
        Err(error) if from < 0 => return Err(error),
        Err(_) => Value::Int(-1),
    })
}

fn last_index_of<'a>(call: &mut Invocation<'_, 'a>) -> Result<Value<'a>> {
    let (text, needle) = (call.str(0)?, call.str(1)?);
    let Some(from) = call.optional_int(2) else {
        return Ok(position(text, text.rfind(needle)));
    };
    if needle.is_empty() {
        return Ok(from.into());
    }
    Ok(match offset(text, from) {
        Ok(start) if start < text.len() => {
            let end = text.floor_char_boundary(start + needle.len());
            position(text, text[..end].rfind(needle))
        }
        Err(error) if from < 0 => return Err(error),
        _ => Value::Int(-1),
    })
}

fn replace<'a>(call: &mut Invocation<'_, 'a>) -> Result<Value<'a>> {
    let (text, old, new) = (call.str(0)?, call.str(1)?, call.str(2)?);
    let count = text.matches(old).take(limit(call, 3)).count();
    call.meter.allocate(count.saturating_mul(new.len()))?;
    Ok(text.replacen(old, new, count).into())
}

fn split<'a>(call: &mut Invocation<'_, 'a>) -> Result<Value<'a>> {
    let (text, separator) = (call.text(0)?, call.str(1)?);
    let limit = limit(call, 2);
    if limit == 0 || (text.is_empty() && separator.is_empty()) {
        return call.collect([]);
    }
    // An empty separator stands between the characters, but not at either end.
    let cuts = text.match_indices(separator).map(|(offset, _)| offset);
    let cuts = cuts.filter(|cut| !separator.is_empty() || (1..text.len()).contains(cut));
    let mut start = 0;
    call.collect(cuts.take(limit - 1).chain([text.len()]).map(|end| {
        let range = std::mem::replace(&mut start, end + separator.len())..end;
        text.slice(|text| &text[range])
    }))
}

fn substring<'a>(call: &mut Invocation<'_, 'a>) -> Result<Value<'a>> {
    let (text, from) = (call.text(0)?, call.int(1)?);
    let range = match call.optional_int(2) {
        Some(to) if from > to => {
            let message = format!("invalid substring range. start: {from}, end: {to}");
            return Err(EvalError::quoting("invalid substring range", message));
        }
        Some(to) => offset(text, from)?..offset(text, to)?,
        None => offset(text, from)?..text.len(),
    };
    Ok(text.slice(|text| &text[range]))
}

fn join<'a>(call: &mut Invocation<'_, 'a>) -> Result<Value<'a>> {
    let separator = call.arguments.get(1).and_then(Value::as_str).unwrap_or_default();
    let list = call.list(0)?;
    call.meter.visit(list.len())?;
    let mut joined = String::new();
    for (index, item) in list.iter().enumerate() {
        let Some(text) = item.as_str() else {
            let shown = item.scalar_text().unwrap_or_else(|| item.type_name().to_owned());
            return Err(EvalError::about("join: invalid input", shown));
        };
        call.meter.allocate(separator.len() + text.len())?;
        joined.extend([if index == 0 { "" } else { separator }, text]);
    }
    call.meter.charge(scan_cost(2 * char_count(&joined) as u64))?;
    Ok(joined.into())
}

fn quote<'a>(call: &mut Invocation<'_, 'a>) -> Result<Value<'a>> {
    let mut quoted = String::from('"');
    for character in call.str(0)?.chars() {
        match escape_letter(character) {
            Some(letter) => quoted.extend(['\\', letter]),
            None => quoted.push(character),
        }
    }
    quoted.push('"');
    Ok(quoted.into())
}

/// What follows the backslash when a character has a short escape.
pub(super) fn escape_letter(character: char) -> Option<char> {
    Some(match character {
        '\x07' => 'a',
        '\x08' => 'b',
        '\x0c' => 'f',
        '\n' => 'n',
        '\r' => 'r',
        '\t' => 't',
        '\x0b' => 'v',
        '\\' | '"' => character,
        _ => return None,
    })
}

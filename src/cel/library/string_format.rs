//! `'%s'.format([...])`, as version 2 of the string extensions has it: numbers are written for
//! the locale en-US, and what is inside a list or a map is written as CEL.

use std::fmt::Write;

use super::strings::escape_letter;
use super::{Invocation, Overload, SCAN, method};
use crate::cel::budget::Meter;
use crate::cel::error::{EvalError, Result};
use crate::cel::types::Type;
use crate::cel::value::number::split_exponent;
use crate::cel::value::{List, Map, Value};

pub(in crate::cel) const NAME: &str = "format";

/// Keeps a clause from asking for megabytes of zeros.
const MAX_PRECISION: usize = 1_000;

pub(super) fn overloads() -> Vec<Overload> {
    vec![method(NAME, [Type::String, Type::list(Type::Dyn)], Type::String, format).cost(SCAN)]
}

/// Checks a template against the static types of its arguments.
pub(in crate::cel) fn check(mut template: &str, arguments: &[Type]) -> Result<(), String> {
    let mut used = 0;
    while let (_, Some(clause)) = next_clause(&mut template, used, arguments.len())? {
        let name = arguments[used].runtime_name();
        if name != "dyn" {
            clause.admit(name)?;
        }
        used += 1;
    }
    if used < arguments.len() {
        let given = arguments.len();
        return Err(format!(
            "too many arguments supplied to string.format (expected {used}, got {given})"
        ));
    }
    Ok(())
}

fn format<'a>(call: &mut Invocation<'_, 'a>) -> Result<Value<'a>> {
    let (mut template, arguments) = (call.str(0)?, call.list(1)?);
    let mut writer = Writer { output: String::new(), meter: call.meter };
    for used in 0.. {
        let (text, clause) = next_clause(&mut template, used, arguments.len())
            .map_err(|message| EvalError::quoting("invalid format string", message))?;
        writer.push(&text)?;
        match (clause, arguments.get(used)) {
            (Some(clause), Some(argument)) => writer.clause(clause, &argument)?,
            _ => break,
        }
    }
    Ok(writer.output.into())
}

#[derive(Clone, Copy)]
struct Clause {
    verb: char,
    precision: usize,
}

/// Takes the plain text up to the next clause off `template`, and that clause if there is one.
fn next_clause(
    template: &mut &str,
    used: usize,
    available: usize,
) -> Result<(String, Option<Clause>), String> {
    let mut text = String::new();
    let mut rest = loop {
        let Some((before, after)) = template.split_once('%') else {
            return Ok((text + template, None));
        };
        text.push_str(before);
        let Some(after) = after.strip_prefix('%') else {
            break after;
        };
        text.push('%');
        *template = after;
    };
    if used >= available {
        return Err(format!("index {used} out of range"));
    }
    if rest.is_empty() {
        return Err("unexpected end of string".to_owned());
    }
    let unreadable = |problem: &str| format!("could not parse formatting clause: {problem}");
    let mut precision = 6;
    if let Some(number) = rest.strip_prefix('.') {
        rest = number.trim_start_matches(|c: char| c.is_ascii_digit());
        let digits = number[..number.len() - rest.len()].parse().ok();
        precision = digits
            .filter(|precision| *precision <= MAX_PRECISION && !rest.is_empty())
            .ok_or_else(|| unreadable("error while parsing precision"))?;
    }
    let mut characters = rest.chars();
    let verb = characters.next().unwrap_or_default();
    if !"sdfebxXo".contains(verb) {
        return Err(unreadable(&format!("unrecognized formatting clause \"{verb}\"")));
    }
    *template = characters.as_str();
    Ok((text, Some(Clause { verb, precision })))
}

impl Clause {
    /// Checks that the clause can write a value of the type with this name.
    fn admit(self, name: &str) -> Result<(), String> {
        let is_integer = matches!(name, "int" | "uint");
        let is_real = matches!(name, "double" | "string");
        let (admitted, rule) = match self.verb {
            'd' => (is_integer, "decimal clause can only be used on integers"),
            'o' => (is_integer, "octal clause can only be used on integers"),
            'f' => (is_real, "fixed-point clause can only be used on doubles"),
            'e' => (is_real, "scientific clause can only be used on doubles"),
            'b' => {
                (is_integer || name == "bool", "only integers and bools can be formatted as binary")
            }
            'x' | 'X' => (
                is_integer || matches!(name, "string" | "bytes"),
                "only integers, byte buffers, and strings can be formatted as hex",
            ),
            _ => (
                is_integer
                    || is_real
                    || matches!(name, "bool" | "bytes" | "list" | "map" | "null_type" | "type")
                    || name.starts_with("google.protobuf."),
                "string clause can only be used on strings, bools, bytes, ints, doubles, maps, \
                 lists, types, durations, and timestamps",
            ),
        };
        if admitted {
            return Ok(());
        }
        Err(format!("error during formatting: {rule}, was given {name}"))
    }
}

struct Writer<'w> {
    output: String,
    meter: &'w mut Meter,
}

impl Writer<'_> {
    fn push(&mut self, text: &str) -> Result<()> {
        self.meter.allocate(text.len())?;
        self.output.push_str(text);
        Ok(())
    }

    fn clause(&mut self, clause: Clause, value: &Value<'_>) -> Result<()> {
        clause.admit(value.type_name()).map_err(EvalError::new)?;
        let text = match (clause.verb, value) {
            ('s', Value::List(list)) => return self.list(list),
            ('s', Value::Map(map)) => return self.map(map),
            ('s' | 'd', _) => plain(value)?,
            ('f' | 'e', _) => real(clause, value)?,
            (verb, Value::Bool(bit)) => integer(verb, (*bit).into()),
            (verb, Value::Int(number)) => integer(verb, (*number).into()),
            (verb, Value::Uint(number)) => integer(verb, (*number).into()),
            (_, Value::Bytes(bytes)) => hex(bytes),
            _ => hex(value.as_str().unwrap_or_default().as_bytes()),
        };
        self.push(&if clause.verb == 'X' { text.to_ascii_uppercase() } else { text })
    }

    fn list(&mut self, list: &List<'_>) -> Result<()> {
        self.push("[")?;
        for (index, item) in list.iter().enumerate() {
            self.push(if index == 0 { "" } else { ", " })?;
            self.member(&item)?;
        }
        self.push("]")
    }

    fn map(&mut self, map: &Map<'_>) -> Result<()> {
        let entries = map.iter().map(|(key, value)| Ok((literal(&key)?, value)));
        let mut entries = entries.collect::<Result<Vec<_>>>()?;
        entries.sort_by(|(a, _), (b, _)| a.cmp(b));
        self.push("{")?;
        for (index, (key, value)) in entries.iter().enumerate() {
            self.push(&format!("{}{key}:", if index == 0 { "" } else { ", " }))?;
            self.member(value)?;
        }
        self.push("}")
    }

    fn member(&mut self, value: &Value<'_>) -> Result<()> {
        match value {
            Value::List(list) => self.list(list),
            Value::Map(map) => self.map(map),
            _ => self.push(&literal(value)?),
        }
    }
}

fn plain(value: &Value<'_>) -> Result<String> {
    value.scalar_text().ok_or_else(|| {
        let name = value.type_name();
        EvalError::new(match value {
            Value::Bytes(_) => "error during formatting: could not convert argument \
                 \"invalid UTF-8 in bytes, cannot convert to string\" to string"
                .to_owned(),
            _ => format!("error during formatting: no formatting function for {name}"),
        })
    })
}

/// A scalar inside a list or a map.
fn literal(value: &Value<'_>) -> Result<String> {
    Ok(match value {
        Value::Double(number) if number.is_finite() => format!("{number:.6}"),
        Value::Double(_) | Value::String(_) => go_quote(&plain(value)?),
        Value::Bytes(_) => format!("b{}", go_quote(&plain(value)?)),
        Value::Duration(_) => format!("duration(\"{}\")", plain(value)?),
        Value::Timestamp(_) => format!("timestamp(\"{}\")", plain(value)?),
        _ => plain(value)?,
    })
}

/// Go's `%q`.
pub(super) fn go_quote(text: &str) -> String {
    let mut quoted = String::from('"');
    for character in text.chars() {
        let code = u32::from(character);
        let _ = match escape_letter(character) {
            Some(letter) => write!(quoted, "\\{letter}"),
            None if character.is_ascii_control() => write!(quoted, "\\x{code:02x}"),
            None if is_printable(character) => quoted.write_char(character),
            None if code > 0xffff => write!(quoted, "\\U{code:08x}"),
            None => write!(quoted, "\\u{code:04x}"),
        };
    }
    quoted + "\""
}

/// Rust's idea of it is Go's, once a letter in front keeps a combining mark from being escaped.
fn is_printable(character: char) -> bool {
    character.is_ascii() || format!("a{character}").escape_debug().count() == 2
}

fn integer(verb: char, number: i128) -> String {
    let (sign, magnitude) = (if number < 0 { "-" } else { "" }, number.unsigned_abs());
    match verb {
        'b' => format!("{sign}{magnitude:b}"),
        'o' => format!("{sign}{magnitude:o}"),
        _ => format!("{sign}{magnitude:x}"),
    }
}

pub(super) fn hex(bytes: &[u8]) -> String {
    let digits = bytes.iter().flat_map(|byte| [byte >> 4, byte & 15]);
    digits.filter_map(|digit| char::from_digit(digit.into(), 16)).collect()
}

fn real(Clause { verb, precision }: Clause, value: &Value<'_>) -> Result<String> {
    let number = match (value, value.as_str()) {
        (Value::Double(number), _) => *number,
        (_, Some("NaN")) => f64::NAN,
        (_, Some("Infinity")) => f64::INFINITY,
        (_, Some("-Infinity")) => f64::NEG_INFINITY,
        _ => {
            let clause = if verb == 'f' { "fixed-point" } else { "scientific" };
            return Err(EvalError::new(format!(
                "error during formatting: {clause} clause can only be used on doubles, was given string"
            )));
        }
    };
    let magnitude = match number.abs() {
        magnitude if magnitude.is_nan() => "NaN".to_owned(),
        f64::INFINITY => "∞".to_owned(),
        magnitude if verb == 'f' => grouped(&format!("{magnitude:.precision$}")),
        magnitude => scientific(magnitude),
    };
    let text = format!("{}{magnitude}", if number < 0.0 { "-" } else { "" });
    // The API server takes the precision of `%e` for a width.
    Ok(if verb == 'e' { format!("{text:>precision$}") } else { text })
}

/// Puts commas between the thousands.
fn grouped(digits: &str) -> String {
    let whole = digits.find('.').unwrap_or(digits.len());
    let mut text = String::new();
    for (index, digit) in digits.char_indices() {
        if (1..whole).contains(&index) && (whole - index).is_multiple_of(3) {
            text.push(',');
        }
        text.push(digit);
    }
    text
}

/// `1.052033×10⁰³`.
fn scientific(magnitude: f64) -> String {
    const SUPERSCRIPTS: [char; 10] = ['⁰', '¹', '²', '³', '⁴', '⁵', '⁶', '⁷', '⁸', '⁹'];
    let printed = format!("{magnitude:.6e}");
    let (digits, exponent) = split_exponent(&printed);
    let raised: String = format!("{:02}", exponent.abs())
        .bytes()
        .map(|digit| SUPERSCRIPTS[usize::from(digit - b'0')])
        .collect();
    format!("{digits}×10{}{raised}", if exponent < 0 { "⁻" } else { "" })
}

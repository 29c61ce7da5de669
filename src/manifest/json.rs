//! JSON text to trees.
//!
//! The YAML parser won't do: JSON allows longer keys, more characters, and values in a row.

use serde::de::IgnoredAny;
use serde_json::{Deserializer, Value};

use super::{
    error::ReadError,
    scalar::{self, Scalar},
    text::Position,
    tree::{Builder, Collection},
};

/// How many bytes at the start of `text` kubectl reads as JSON. It reads the rest as YAML.
pub(super) fn prefix_len(text: &str) -> Result<usize, ReadError> {
    let start = text.len() - text.trim_start().len();
    refuse_comment(text, start)?;
    if !text[start..].starts_with('{') {
        return Ok(0);
    }
    let mut stream = Deserializer::from_str(text).into_iter::<IgnoredAny>();
    let mut values = 0;
    let mut len = 0;
    while let Some(value) = stream.next() {
        match value {
            Ok(_) => len = stream.byte_offset(),
            Err(error) => {
                let offset = offset_of(text, &error);
                refuse_comment(text, offset)?;
                // After two values, kubectl no longer considers YAML.
                return if values < 2 {
                    Ok(len)
                } else {
                    Err(syntax_error(&text[..offset], &error))
                };
            }
        }
        values += 1;
    }
    Ok(text.len())
}

/// Reads what [`prefix_len`] found to be JSON, so punctuation needs no second check.
pub(super) fn read(mut text: &str, tree: &mut Builder) -> Result<(), ReadError> {
    let mut position = Position::START;
    while let Some(first) = text.bytes().next() {
        let mut len = 1;
        match first {
            b'{' => tree.open(Collection::Mapping, position)?,
            b'[' => tree.open(Collection::List, position)?,
            b'}' | b']' => drop(tree.close()?),
            b',' | b':' | b' ' | b'\t' | b'\r' | b'\n' => {}
            _ => {
                let value;
                (value, len) = leading_scalar(text).map_err(|reason| position.error(reason))?;
                tree.scalar(value, position)?;
            }
        }
        let (token, rest) = text.split_at(len);
        position = position.after(token);
        text = rest;
    }
    Ok(())
}

/// The scalar that `text` starts with, and its length.
fn leading_scalar(text: &str) -> Result<(Scalar, usize), &'static str> {
    let mut stream = Deserializer::from_str(text).into_iter();
    let value = stream.next();
    let len = stream.byte_offset();
    match value {
        Some(Ok(Value::String(string))) => Ok((Scalar::String(string.into()), len)),
        Some(Ok(_)) => Ok((scalar::plain(&text[..len]), len)),
        _ if text.starts_with('"') => Err("the string holds half of a surrogate pair"),
        _ => Err("the number is out of range"),
    }
}

/// As YAML, a comment would become part of a key, and the error would be about something else.
fn refuse_comment(text: &str, offset: usize) -> Result<(), ReadError> {
    let (before, rest) = text.split_at(offset);
    if rest.starts_with("//") || rest.starts_with("/*") {
        let message = "JSON and YAML have no `//` or `/*` comments; remove the comment";
        return Err(Position::START.after(before).error(message));
    }
    Ok(())
}

/// `serde_json` counts columns in bytes.
fn offset_of(text: &str, error: &serde_json::Error) -> usize {
    let earlier_lines = text.split_inclusive('\n').take(error.line().saturating_sub(1));
    let line_start: usize = earlier_lines.map(str::len).sum();
    text.floor_char_boundary(line_start + error.column().saturating_sub(1))
}

fn syntax_error(before: &str, error: &serde_json::Error) -> ReadError {
    // serde_json appends the place to its fixed messages.
    let message = error.to_string();
    let reason = message.split(" at line ").next().unwrap_or_default();
    Position::START.after(before).error(format!("invalid JSON: {reason}"))
}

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
    if !text.trim_start().starts_with('{') {
        return Ok(0);
    }
    let mut stream = Deserializer::from_str(text).into_iter::<IgnoredAny>();
    let mut values = 0;
    let mut len = 0;
    while let Some(value) = stream.next() {
        match value {
            Ok(_) => len = stream.byte_offset(),
            // After two values, kubectl no longer considers YAML.
            Err(_) if values < 2 => return Ok(len),
            Err(error) => return Err(syntax_error(text, &error)),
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

fn syntax_error(text: &str, error: &serde_json::Error) -> ReadError {
    // serde_json counts columns in bytes, and appends the place to its fixed messages.
    let line = text.lines().nth(error.line().saturating_sub(1));
    let characters = line.unwrap_or_default().char_indices();
    let column = characters.take_while(|&(at, _)| at < error.column());
    let position = Position { line: error.line(), column: column.count().max(1) };
    let message = error.to_string();
    let reason = message.split(" at line ").next().unwrap_or_default();
    position.error(format!("invalid JSON: {reason}"))
}

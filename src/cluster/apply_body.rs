//! The body of a server-side apply, which the API server reads as YAML even if it is JSON.

use std::io::{self, Write};

use serde::Serialize;
use serde_json::{Serializer, Value, ser::Formatter};

/// Writes JSON so that a YAML parser finds the same strings in it.
pub(super) fn encode(object: &Value) -> Vec<u8> {
    let mut body = Vec::new();
    // Neither a `Value` nor a `Vec` can fail.
    let _ = object.serialize(&mut Serializer::with_formatter(&mut body, FlowYaml));
    body
}

struct FlowYaml;

impl Formatter for FlowYaml {
    /// Escapes what YAML takes for a line break or refuses. Characters past U+FFFF stay as they
    /// are, since YAML has no surrogate pairs.
    fn write_string_fragment<W: ?Sized + Write>(
        &mut self,
        out: &mut W,
        text: &str,
    ) -> io::Result<()> {
        text.chars().try_for_each(|character| match character {
            '\u{7f}'..='\u{9f}'
            | '\u{2028}'
            | '\u{2029}'
            | '\u{feff}'
            | '\u{fffe}'
            | '\u{ffff}' => {
                write!(out, "\\u{:04x}", u32::from(character))
            }
            _ => out.write_all(character.encode_utf8(&mut [0; 4]).as_bytes()),
        })
    }

    /// Marks each key as one, because YAML looks for the colon only 1,024 characters ahead.
    fn begin_object_key<W: ?Sized + Write>(&mut self, out: &mut W, first: bool) -> io::Result<()> {
        out.write_all(if first { b"? " } else { b",? " })
    }
}

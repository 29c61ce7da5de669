//! YAML with positions.
//!
//! [`parse`] reads a file the way kubectl does and returns a [`Document`] for each object in it:
//! the JSON that kubectl would send, and the place where each field was written. Code that checks
//! the JSON reports a [`FieldError`], which the document turns into an [`Error`] with a line and a
//! column.
//!
//! The input may be a Secret, so errors name places and keys, never values.

mod decode;
mod document;
mod error;
mod json;
mod path;
mod scalar;
#[cfg(test)]
mod tests;
mod text;
mod tree;
mod yaml;

pub(crate) use decode::{decode, spec_of};
pub(crate) use document::Document;
pub(crate) use error::{Error, FieldError, Location};
pub(crate) use path::FieldPath;
pub(crate) use text::text_of;

use error::ReadError;
use text::Position;
use tree::{Builder, Node};

/// Rendered charts reach tens of megabytes.
const MAX_FILE_MIB: usize = 128;

/// Reads the objects in a YAML or JSON file; `file` is its name in messages.
///
/// Empty documents are skipped, and a `List` gives way to its items.
pub(crate) fn parse(file: &str, bytes: &[u8]) -> Result<Vec<Document>, Error> {
    let documents = parse_any(file, bytes)?;
    documents.iter().try_for_each(Document::expect_object)?;
    Ok(documents)
}

/// The same, but a document may also be a list or a scalar.
pub(crate) fn parse_any(file: &str, bytes: &[u8]) -> Result<Vec<Document>, Error> {
    let file = file.into();
    read(bytes)
        .and_then(|roots| document::collect(&file, &roots))
        .map_err(|error| error.in_file(&file))
}

fn read(bytes: &[u8]) -> Result<Vec<Node>, ReadError> {
    if bytes.len() > MAX_FILE_MIB << 20 {
        return Err(Position::START.error(format!("the file is larger than {MAX_FILE_MIB} MiB")));
    }
    let text = text_of(bytes);
    let mut tree = Builder::default();
    let (json, yaml) = text.split_at(json::prefix_len(&text)?);
    json::read(json, &mut tree)?;
    yaml::read(yaml, Position::START.after(json), &mut tree)?;
    Ok(tree.finish())
}

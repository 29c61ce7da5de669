//! Bytes as text, and positions in it.

use std::sync::Arc;

use super::{Location, error::ReadError};

/// Decodes a file as kubectl does: UTF-8 unless a byte-order mark says UTF-16, with U+FFFD for
/// whatever is malformed, and with a newline at the end, which a last block scalar takes in.
pub(crate) fn text_of(bytes: &[u8]) -> String {
    let mut text = encoding_rs::UTF_8.decode(bytes).0.into_owned();
    if !text.ends_with('\n') {
        text.push('\n');
    }
    text
}

/// A [`Location`] without its file.
#[derive(Clone, Copy)]
pub(super) struct Position {
    pub(super) line: usize,
    pub(super) column: usize,
}

impl Position {
    pub(super) const START: Self = Self { line: 1, column: 1 };

    /// Where `text` ends if it starts here.
    pub(super) fn after(mut self, text: &str) -> Self {
        for c in text.chars() {
            if c == '\n' {
                self.line += 1;
                self.column = 1;
            } else {
                self.column += 1;
            }
        }
        self
    }

    pub(super) fn in_file(self, file: &Arc<str>) -> Location {
        Location { file: Arc::clone(file), line: self.line, column: self.column }
    }

    pub(super) fn error(self, message: impl Into<String>) -> ReadError {
        ReadError { position: self, message: message.into() }
    }
}

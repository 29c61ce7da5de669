//! What is wrong, and where.

use std::{fmt, sync::Arc};

use super::{FieldPath, text::Position};

/// A place in a file. Lines and columns start at 1, and columns count characters.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Location {
    pub(crate) file: Arc<str>,
    pub(crate) line: usize,
    pub(crate) column: usize,
}

impl fmt::Display for Location {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}:{}", self.file, self.line, self.column)
    }
}

/// A problem with one field of an object, wherever the object came from.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub(crate) struct FieldError {
    pub(crate) path: FieldPath,
    pub(crate) message: String,
    /// Whether decoding met a field that its type lacks.
    pub(crate) is_unknown_field: bool,
}

impl fmt::Display for FieldError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if !self.path.is_root() {
            write!(f, "{}: ", self.path)?;
        }
        f.write_str(&self.message)
    }
}

/// A problem in a file. It displays as one line, which editors can jump to.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub(crate) struct Error {
    pub(crate) location: Location,
    pub(crate) path: FieldPath,
    pub(crate) message: String,
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:", self.location)?;
        if !self.path.is_root() {
            write!(f, " {}:", self.path)?;
        }
        self.message.lines().try_for_each(|line| write!(f, " {}", line.trim()))
    }
}

/// A reason why text can't be read. It has no path: in broken YAML, a value can pass for a key.
pub(super) struct ReadError {
    pub(super) position: Position,
    pub(super) message: String,
}

impl ReadError {
    pub(super) fn in_file(self, file: &Arc<str>) -> Error {
        Error {
            location: self.position.in_file(file),
            path: FieldPath::default(),
            message: self.message,
        }
    }
}

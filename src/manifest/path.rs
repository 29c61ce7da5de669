//! The way from the root of an object to one of its fields.

use std::{fmt, sync::Arc};

use super::FieldError;

/// A path such as `spec.validations[2].expression`. The default is the root.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct FieldPath(pub(super) Vec<Segment>);

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) enum Segment {
    Key(Arc<str>),
    Index(usize),
}

impl FieldPath {
    pub(crate) fn of(keys: &[&str]) -> Self {
        Self(keys.iter().map(|&key| Segment::Key(key.into())).collect())
    }

    pub(crate) fn key(&self, key: &str) -> Self {
        self.join(Segment::Key(key.into()))
    }

    pub(crate) fn index(&self, index: usize) -> Self {
        self.join(Segment::Index(index))
    }

    pub(crate) fn error(&self, message: impl fmt::Display) -> FieldError {
        FieldError { path: self.clone(), message: message.to_string(), is_unknown_field: false }
    }

    pub(crate) fn is_root(&self) -> bool {
        self.0.is_empty()
    }

    /// Where this field is once `from` has become `to`; `None` if it is not within `from`.
    pub(crate) fn moved(&self, from: &Self, to: &Self) -> Option<Self> {
        self.0.strip_prefix(from.0.as_slice()).map(|rest| Self([&to.0, rest].concat()))
    }

    fn join(&self, segment: Segment) -> Self {
        Self(self.0.iter().cloned().chain([segment]).collect())
    }
}

impl fmt::Display for FieldPath {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (depth, segment) in self.0.iter().enumerate() {
            match segment {
                Segment::Index(index) => write!(f, "[{index}]")?,
                Segment::Key(key) if !is_word(key) => write!(f, "[{key:?}]")?,
                Segment::Key(key) if depth == 0 => f.write_str(key)?,
                Segment::Key(key) => write!(f, ".{key}")?,
            }
        }
        Ok(())
    }
}

fn is_word(key: &str) -> bool {
    let allowed = |c: char| c.is_ascii_alphanumeric() || matches!(c, '_' | '-');
    !key.is_empty() && key.chars().all(allowed)
}

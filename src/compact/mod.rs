//! JSON in two allocations, for objects that are read and not changed.
//!
//! A tree of `serde_json::Value` allocates for each string and list, and 640 bytes for a map however
//! small. Here a value takes 12 bytes and its text. The crates that do the like keep keys unsorted,
//! so that a loop over a large map's keys takes quadratic time.

mod build;
mod diff;
#[cfg(test)]
mod tests;
mod view;

use std::ops::Range;

pub(crate) use build::{Bounded, Stored, TOO_MANY_VALUES};
pub(crate) use diff::diff;
pub(crate) use view::{Kind, View};

/// Stands in a string for what a manifest does not show. It is valid in a name, and as base64.
pub(crate) const HIDDEN: &str = "hidden0value";

/// One JSON value, `null` by default. It has no `Debug`, since it may be a Secret.
#[derive(Clone, Default)]
pub(crate) struct Compact {
    /// Each list's items and each map's entries stand together. The root is last.
    slots: Vec<Slot>,
    text: String,
}

/// Numbers are kept as bytes, which need no alignment.
#[derive(Clone, Copy)]
enum Slot {
    Null,
    Bool(bool),
    Int([u8; 8]),
    /// Past the largest `Int`.
    Uint([u8; 8]),
    Double([u8; 8]),
    String(Span),
    List(Span),
    /// Keys and values in turns, sorted by key and without duplicates.
    Map(Span),
}

/// A stretch of the text, or of the slots.
#[derive(Clone, Copy)]
struct Span {
    start: u32,
    end: u32,
}

impl Span {
    #[inline]
    fn range(self) -> Range<usize> {
        self.start as usize..self.end as usize
    }
}

impl Compact {
    pub(crate) fn is_null(&self) -> bool {
        self.view().is_null()
    }

    /// How many keys and values it holds.
    pub(crate) fn len(&self) -> usize {
        self.slots.len()
    }

    /// Empty for anything but a string.
    #[inline]
    fn bytes(&self, slot: Slot) -> &[u8] {
        if let Slot::String(span) = slot { &self.text.as_bytes()[span.range()] } else { &[] }
    }
}

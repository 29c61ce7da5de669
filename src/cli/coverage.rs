//! Saying what a search for users covered, and what it could not read.

use super::terminal;
use crate::ops::Coverage;

/// A line for each place that was searched, with its kinds.
pub(super) fn searched(coverage: &Coverage) -> Vec<String> {
    let mut searched: Vec<_> = coverage.searched.iter().collect();
    searched.sort_by_key(|one| one.namespace.is_empty());
    let places = searched.chunk_by(|one, two| one.namespace == two.namespace).map(|kinds| {
        let names: Vec<_> = kinds.iter().map(|one| one.kind.as_str()).collect();
        match kinds[0].namespace.as_str() {
            "" => format!("Searched the whole cluster: {}", names.join(", ")),
            namespace => format!("Searched the namespace {namespace}: {}", names.join(", ")),
        }
    });
    places.collect()
}

/// A line for each thing that could not be read.
pub(super) fn unread(coverage: &Coverage) -> Vec<String> {
    coverage.unread.iter().map(|gap| format!("Incomplete: {}", terminal::plain(gap))).collect()
}

/// For an answer that goes to a program, which may well drop that part of it.
pub(super) fn warn(coverage: &Coverage) {
    coverage.unread.iter().for_each(|gap| terminal::print_warning(gap));
}

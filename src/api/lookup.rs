//! Looking something up from code that does no I/O.

use std::{cell::RefCell, collections::HashMap, hash::Hash};

/// What is known of one object. A failed read is never taken for absence.
///
/// "Not yet read" is `None` in an `Option<Fact<_>>`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Fact<T> {
    Found(T),
    Absent,
    Failed(ReadFailure),
}

/// Why a fact could not be read.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{text}")]
pub(crate) struct ReadFailure {
    pub(crate) class: FailureClass,
    pub(crate) text: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum FailureClass {
    Forbidden,
    Throttled,
    TimedOut,
    Other,
}

impl ReadFailure {
    pub(crate) fn is_forbidden(&self) -> bool {
        self.class == FailureClass::Forbidden
    }
}

impl<T> Fact<T> {
    /// A failure of no particular class.
    pub(crate) fn failed(text: impl Into<String>) -> Self {
        Self::Failed(ReadFailure { class: FailureClass::Other, text: text.into() })
    }

    pub(crate) fn map<U>(self, convert: impl FnOnce(T) -> U) -> Fact<U> {
        match self {
            Self::Found(found) => Fact::Found(convert(found)),
            Self::Absent => Fact::Absent,
            Self::Failed(cause) => Fact::Failed(cause),
        }
    }
}

impl<T, E: Into<ReadFailure>> From<Result<Option<T>, E>> for Fact<T> {
    fn from(read: Result<Option<T>, E>) -> Self {
        match read {
            Ok(Some(found)) => Self::Found(found),
            Ok(None) => Self::Absent,
            Err(cause) => Self::Failed(cause.into()),
        }
    }
}

/// Holds the answers that have been fetched, and notes the look-ups that still lack one.
///
/// A pure function runs on past a missing answer, to find all the others. Its result is then thrown
/// away, and it runs again when they have been fetched.
pub(crate) struct LookupRecorder<Lookup, Answer> {
    answers: HashMap<Lookup, Answer>,
    /// Each with its place in the order in which they were asked for.
    missing: RefCell<HashMap<Lookup, usize>>,
}

impl<Lookup, Answer> Default for LookupRecorder<Lookup, Answer> {
    fn default() -> Self {
        Self { answers: HashMap::new(), missing: RefCell::default() }
    }
}

impl<Lookup: Clone + Eq + Hash, Answer: Clone> LookupRecorder<Lookup, Answer> {
    /// The fetched answer. Without one, the look-up is noted.
    pub(crate) fn get(&self, lookup: &Lookup) -> Option<Answer> {
        self.get_or(lookup, || None)
    }

    /// The same, but a look-up that `cache` can answer is not noted.
    pub(crate) fn get_or(
        &self,
        lookup: &Lookup,
        cache: impl FnOnce() -> Option<Answer>,
    ) -> Option<Answer> {
        let answer = self.answers.get(lookup).cloned().or_else(cache);
        if answer.is_none() {
            let mut missing = self.missing.borrow_mut();
            let place = missing.len();
            missing.entry(lookup.clone()).or_insert(place);
        }
        answer
    }

    pub(crate) fn take_missing(&mut self) -> Vec<Lookup> {
        let mut missing = Vec::from_iter(self.missing.take());
        missing.sort_unstable_by_key(|(_, place)| *place);
        missing.into_iter().map(|(lookup, _)| lookup).collect()
    }

    pub(crate) fn extend(&mut self, answers: impl IntoIterator<Item = (Lookup, Answer)>) {
        self.answers.extend(answers);
    }
}

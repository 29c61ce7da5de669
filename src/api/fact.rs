//! The result of looking something up.

/// What is known of one object. A failed read is never taken for absence.
///
/// "Not yet read" is `None` in an `Option<Fact<_>>`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Fact<T> {
    Found(T),
    Absent,
    Failed(String),
}

impl<T> Fact<T> {
    pub(crate) fn map<U>(self, convert: impl FnOnce(T) -> U) -> Fact<U> {
        match self {
            Self::Found(found) => Fact::Found(convert(found)),
            Self::Absent => Fact::Absent,
            Self::Failed(cause) => Fact::Failed(cause),
        }
    }
}

impl<T, E: ToString> From<Result<Option<T>, E>> for Fact<T> {
    fn from(read: Result<Option<T>, E>) -> Self {
        match read {
            Ok(Some(found)) => Self::Found(found),
            Ok(None) => Self::Absent,
            Err(cause) => Self::Failed(cause.to_string()),
        }
    }
}

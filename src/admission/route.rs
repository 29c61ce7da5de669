//! The name of each webhook, which also starts the last segment of its URL.
//!
//! During an upgrade or a reload the API server calls names that this replica did not register. So
//! a name is recognized by its start, and none may change its meaning.

use std::{convert::Infallible, fmt, str::FromStr};

use crate::labels::Digest;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Route {
    /// Labels, and checks references. Fails open.
    Tracking,
    /// Checks references for the Tracker whose digest follows. Fails closed.
    References(String),
    /// Guards deletion. Fails open.
    Guard,
    GuardClosed,
    /// Refuses an invalid Tracker or AdmissionPolicy. Fails open.
    Definitions,
    /// A group of policies that fail open, with what tells it from the others.
    Open(String),
    Closed(String),
    /// Perhaps a later release's. Nothing runs for it.
    Unknown(String),
}

impl Route {
    pub(crate) fn references_of(tracker: &str) -> Self {
        Self::References(short_digest(tracker))
    }

    pub(crate) fn fails_closed(&self) -> bool {
        matches!(self, Self::References(_) | Self::GuardClosed | Self::Closed(_))
    }

    /// Whether both are for the same check, or for policies with the same failure policy.
    pub(super) fn is_like(&self, other: &Self) -> bool {
        std::mem::discriminant(self) == std::mem::discriminant(other)
    }
}

pub(super) fn short_digest(text: &str) -> String {
    format!("{:.12}", Digest::unkeyed(text).to_string())
}

impl FromStr for Route {
    type Err = Infallible;

    fn from_str(name: &str) -> Result<Self, Infallible> {
        let after = |start| name.strip_prefix(start).map(str::to_owned);
        let with_suffix = (after("open").map(Self::Open))
            .or_else(|| after("closed").map(Self::Closed))
            .or_else(|| after("references-").map(Self::References));
        Ok(with_suffix.unwrap_or_else(|| match name {
            _ if name.starts_with("tracking") => Self::Tracking,
            _ if name.starts_with("guard-closed") => Self::GuardClosed,
            _ if name.starts_with("guard") => Self::Guard,
            _ if name.starts_with("definitions") => Self::Definitions,
            _ => Self::Unknown(name.to_owned()),
        }))
    }
}

impl fmt::Display for Route {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Tracking => f.write_str("tracking"),
            Self::References(digest) => write!(f, "references-{digest}"),
            Self::Guard => f.write_str("guard"),
            Self::GuardClosed => f.write_str("guard-closed"),
            Self::Definitions => f.write_str("definitions"),
            Self::Open(suffix) => write!(f, "open{suffix}"),
            Self::Closed(suffix) => write!(f, "closed{suffix}"),
            Self::Unknown(name) => f.write_str(name),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_are_the_released_ones_and_are_recognized_by_their_start() {
        for (route, name) in [
            (Route::Tracking, "tracking"),
            (Route::references_of("databases"), "references-1d446138494b"),
            (Route::Guard, "guard"),
            (Route::GuardClosed, "guard-closed"),
            (Route::Definitions, "definitions"),
            (Route::Open("-2".to_owned()), "open-2"),
            (Route::Closed(String::new()), "closed"),
        ] {
            assert_eq!((route.to_string(), name.parse()), (name.to_owned(), Ok(route.clone())));
            assert!(format!("{name}-later").parse::<Route>().unwrap().is_like(&route));
        }
    }
}

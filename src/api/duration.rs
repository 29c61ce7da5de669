//! Lengths of time in flags and fields.

use std::time::Duration;

/// Reads a time such as `500ms` or `1h30m`. `None` for a negative one too.
pub(crate) fn parse_duration(text: &str) -> Option<Duration> {
    text.parse::<jiff::SignedDuration>().ok()?.try_into().ok()
}

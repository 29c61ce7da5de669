//! Lengths of time in flags and fields.

use std::time::Duration;

/// Reads a time such as `500ms` or `1h30m`. `None` for a negative one too.
pub(crate) fn parse_duration(text: &str) -> Option<Duration> {
    text.parse::<jiff::SignedDuration>().ok()?.try_into().ok()
}

/// A day, which also keeps every sum of times far from overflow.
pub(crate) const LONGEST_PERIOD: Duration = Duration::from_hours(24);

pub(crate) fn parse_period(text: &str) -> Result<Duration, &'static str> {
    let period = if text == "0" { Some(Duration::ZERO) } else { parse_duration(text) };
    let period = period.filter(|period| *period <= LONGEST_PERIOD);
    period.ok_or("expected a time of up to 24h, such as 500ms, 10s or 5m")
}

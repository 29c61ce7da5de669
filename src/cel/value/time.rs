//! Timestamps and durations, with Go's text forms.

use std::fmt;

use jiff::SignedDuration;
use jiff::civil::{self, DateTime};

use super::number::int_to_double;
use crate::cel::error::{EvalError, Result};

pub(in crate::cel) const NANOS_PER_SECOND: i64 = 1_000_000_000;

const EPOCH: DateTime = civil::datetime(1970, 1, 1, 0, 0, 0, 0);
/// From the start of year 1 to the end of year 9999, which is a day beyond `jiff::Timestamp`.
const SECONDS: std::ops::RangeInclusive<i64> = -62_135_596_800..=253_402_300_799;

/// An instant, and the offset that it was written with.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Timestamp {
    seconds: i64,
    subsecond: i32,
    /// Seconds east of UTC. It shows when the timestamp is printed, and nowhere else.
    offset: i32,
}

impl Timestamp {
    pub(in crate::cel) const EARLIEST: Self =
        Self { seconds: *SECONDS.start(), subsecond: 0, offset: 0 };

    pub(in crate::cel) fn from_nanos(nanos: i128) -> Result<Self> {
        let per_second = i128::from(NANOS_PER_SECOND);
        let seconds = i64::try_from(nanos.div_euclid(per_second));
        match (seconds, i32::try_from(nanos.rem_euclid(per_second))) {
            (Ok(seconds), Ok(subsecond)) if SECONDS.contains(&seconds) => {
                Ok(Self { seconds, subsecond, offset: 0 })
            }
            _ => Err(EvalError::new("timestamp overflow")),
        }
    }

    pub(in crate::cel) fn from_seconds(seconds: i64) -> Result<Self> {
        Self::from_nanos(i128::from(seconds) * i128::from(NANOS_PER_SECOND))
    }

    /// Reads RFC 3339. `None` is a wrong syntax, and an error a time out of range.
    pub(in crate::cel) fn parse(text: &str) -> Option<Result<Self>> {
        let (date, time) = text.split_once('T')?;
        let (time, zone) = time.split_at(time.find(['Z', '+', '-'])?);
        let (time, subsecond) = match time.split_once(['.', ',']) {
            Some((time, fraction)) => (time, parse_subsecond(fraction)?),
            None => (time, 0),
        };
        let (year, month_and_day) = date.split_once('-')?;
        let [month, day] = two_digit_fields(month_and_day, '-')?;
        // Go lets the hour have a single digit.
        if time.len() < 7 || year.len() != 4 {
            return None;
        }
        let [hour, minute, second] = two_digit_fields(&format!("{time:0>8}"), ':')?;
        let year = digits(year)?;
        let local = DateTime::new(year, month, day, hour, minute, second, subsecond).ok()?;
        let offset = parse_offset(zone)?;
        let utc = local.duration_since(EPOCH) - SignedDuration::from_secs(offset.into());
        Some(Self::from_nanos(utc.as_nanos()).map(|instant| Self { offset, ..instant }))
    }

    /// The date and time at the offset that it was written with.
    pub(in crate::cel) fn as_written(self) -> DateTime {
        self.local(self.offset.into())
    }

    pub(in crate::cel) fn seconds(self) -> i64 {
        self.seconds
    }

    pub(in crate::cel) fn nanos(self) -> i128 {
        i128::from(self.seconds) * i128::from(NANOS_PER_SECOND) + i128::from(self.subsecond)
    }

    pub(in crate::cel) fn plus(self, nanos: i128) -> Result<Self> {
        let offset = self.offset;
        Self::from_nanos(self.nanos() + nanos).map(|instant| Self { offset, ..instant })
    }

    /// What a clock shows that is `offset` seconds east of UTC.
    pub(in crate::cel) fn local(self, offset: i64) -> DateTime {
        let seconds = self.seconds.saturating_add(offset);
        EPOCH.saturating_add(SignedDuration::new(seconds, self.subsecond))
    }
}

impl fmt::Display for Timestamp {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", self.local(self.offset.into()))?;
        let minutes = self.offset.abs() / 60;
        match self.offset {
            0 => f.write_str("Z"),
            1.. => write!(f, "+{:02}:{:02}", minutes / 60, minutes % 60),
            _ => write!(f, "-{:02}:{:02}", minutes / 60, minutes % 60),
        }
    }
}

fn digits<T: std::str::FromStr>(text: &str) -> Option<T> {
    let plain = text.bytes().all(|byte| byte.is_ascii_digit());
    plain.then(|| text.parse().ok())?
}

fn two_digit_fields<const N: usize>(text: &str, separator: char) -> Option<[i8; N]> {
    let mut fields = text.split(separator);
    let mut numbers = [0; N];
    for number in &mut numbers {
        *number = digits(fields.next().filter(|field| field.len() == 2)?)?;
    }
    fields.next().is_none().then_some(numbers)
}

fn parse_subsecond(fraction: &str) -> Option<i32> {
    let valid = !fraction.is_empty() && fraction.bytes().all(|byte| byte.is_ascii_digit());
    valid.then(|| format!("{fraction:0<9.9}").parse().ok())?
}

fn parse_offset(zone: &str) -> Option<i32> {
    let (sign, clock) = match zone.split_at_checked(1)? {
        ("Z", "") => return Some(0),
        ("+", clock) => (1, clock),
        ("-", clock) => (-1, clock),
        _ => return None,
    };
    let [hours, minutes] = two_digit_fields(clock, ':')?.map(i32::from);
    (hours <= 24 && minutes <= 60).then_some(sign * (hours * 60 + minutes) * 60)
}

/// Reads a duration such as `-1h30m` or `1.5s`, in nanoseconds.
pub(crate) fn parse_duration(text: &str) -> Option<i64> {
    let (sign, mut rest) = match text.strip_prefix('-') {
        Some(rest) => (-1, rest),
        None => (1, text.strip_prefix('+').unwrap_or(text)),
    };
    if rest == "0" {
        return Some(0);
    }
    let numeric = |c: char| c.is_ascii_digit() || c == '.';
    let mut total = 0_i128;
    loop {
        let (number, tail) = rest.split_at(rest.find(|c| !numeric(c))?);
        let (unit, tail) = tail.split_at(tail.find(numeric).unwrap_or(tail.len()));
        total = total.checked_add(scale(number, unit)?)?;
        if tail.is_empty() {
            return i64::try_from(sign * total).ok();
        }
        rest = tail;
    }
}

/// One term of a duration, in nanoseconds.
fn scale(number: &str, unit: &str) -> Option<i128> {
    let unit = i128::from(match unit {
        "ns" => 1,
        "us" | "\u{b5}s" | "\u{3bc}s" => 1_000,
        "ms" => 1_000_000,
        "s" => NANOS_PER_SECOND,
        "m" => 60 * NANOS_PER_SECOND,
        "h" => 3_600 * NANOS_PER_SECOND,
        _ => return None,
    });
    let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
    if (whole.is_empty() && fraction.is_empty()) || fraction.contains('.') {
        return None;
    }
    let whole: u64 = if whole.is_empty() { 0 } else { digits(whole)? };
    let fraction: i128 = digits(&format!("{fraction:0<18.18}"))?;
    Some(i128::from(whole) * unit + fraction * unit / 10_i128.pow(18))
}

/// A duration in seconds, such as `90.5s`.
pub(in crate::cel) fn format_duration(nanos: i64) -> String {
    let whole = int_to_double(nanos / NANOS_PER_SECOND);
    let fraction = int_to_double(nanos % NANOS_PER_SECOND) / 1e9;
    format!("{}s", whole + fraction)
}

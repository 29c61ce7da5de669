//! The functions of a query that work on times. A time keeps the offset that it was written with.

use jiff::fmt::strtime::BrokenDownTime;
use jiff::tz::{Offset, TimeZone};
use jiff::{SignedDuration, Timestamp, Zoned};

use super::functions::wrong_type;
use crate::cel::error::{EvalError, Result};
use crate::cel::value::{self, Value, parse_duration};

/// The parts of Go's reference time, longer ones first, each with its directive for `strptime`.
const LAYOUT: [(&str, &str); 26] = [
    ("January", "%B"),
    ("Monday", "%A"),
    ("Z07:00", "%:z"),
    ("-07:00", "%:z"),
    ("Z0700", "%z"),
    ("-0700", "%z"),
    ("2006", "%Y"),
    ("Jan", "%b"),
    ("Mon", "%a"),
    ("MST", ZONE),
    ("01", "%m"),
    ("02", "%d"),
    ("_2", "%e"),
    ("15", "%H"),
    ("03", "%I"),
    ("04", "%M"),
    ("05", "%S%.f"),
    ("06", "%y"),
    ("PM", "%p"),
    ("pm", "%P"),
    ("1", "%m"),
    ("2", "%d"),
    ("3", "%I"),
    ("4", "%M"),
    ("5", "%S%.f"),
    ("%", "%%"),
];
/// Go takes any abbreviation of a zone for UTC, so each is replaced with this.
const ZONE: &str = "UTC";

pub(super) fn call<'a>(
    name: &str,
    arguments: &[Value<'a>],
    now: Option<Timestamp>,
) -> Result<Value<'a>> {
    let texts: Option<Vec<_>> = arguments.iter().map(Value::as_str).collect();
    let result = evaluate(name, &texts.ok_or_else(wrong_type)?, now);
    result.ok_or_else(|| EvalError::new("invalid time or duration"))
}

fn evaluate<'a>(name: &str, texts: &[&str], now: Option<Timestamp>) -> Option<Value<'a>> {
    let now = || Some(now?.to_zoned(TimeZone::UTC));
    let time = |text| parse("", text);
    let between = |start: Zoned, end: Zoned| {
        let nanos = start.duration_until(&end).as_nanos().clamp(i64::MIN.into(), i64::MAX.into());
        Some(spell_duration(nanos.try_into().ok()?).into())
    };
    let result = match (name, texts) {
        ("time_now" | "time_now_utc", []) => now()?,
        ("time_utc", [at]) => time(at)?.with_time_zone(TimeZone::UTC),
        ("time_add", [at, span]) => {
            time(at)?.checked_add(SignedDuration::from_nanos(parse_duration(span)?)).ok()?
        }
        ("time_truncate", [at, step]) => {
            let at = time(at)?;
            let age = at.timestamp().as_nanosecond() - value::Timestamp::EARLIEST.nanos();
            let excess = age % i128::from(parse_duration(step)?.max(1));
            at.checked_sub(SignedDuration::from_nanos(excess.try_into().ok()?)).ok()?
        }
        ("time_parse", [layout, seconds]) if layout.parse::<i64>().is_ok() => {
            Timestamp::from_second(seconds.parse().ok()?).ok()?.to_zoned(TimeZone::UTC)
        }
        ("time_parse", [layout, text]) => parse(layout, text)?,
        ("time_since", [layout, start, ""]) => return between(parse(layout, start)?, now()?),
        ("time_since", [layout, start, end]) => {
            return between(parse(layout, start)?, parse(layout, end)?);
        }
        ("time_diff", [start, end]) => return between(time(start)?, time(end)?),
        ("time_before", [one, other]) => return Some((time(one)? < time(other)?).into()),
        ("time_after", [one, other]) => return Some((time(one)? > time(other)?).into()),
        ("time_between", [at, start, end]) => {
            return Some((time(start)? < time(at)? && time(at)? < time(end)?).into());
        }
        ("time_to_cron", [at]) => {
            return Some(time(at)?.strftime("%-M %-H %-d %-m %w").to_string().into());
        }
        _ => return None,
    };
    Some(result.strftime("%Y-%m-%dT%H:%M:%S%:z").to_string().replace("+00:00", "Z").into())
}

/// Reads a time by one of Go's layouts. An empty layout stands for RFC 3339.
fn parse(layout: &str, text: &str) -> Option<Zoned> {
    let mut rest = if layout.is_empty() { "2006-01-02T15:04:05Z07:00" } else { layout };
    let mut text = text.to_owned();
    if rest.contains("Z07") && text.ends_with('Z') {
        text.pop();
        text.push_str(if rest.contains("Z07:") { "+00:00" } else { "+0000" });
    }
    if let Some(position) = rest.split_whitespace().position(|word| word == "MST") {
        let mut words: Vec<_> = text.split_whitespace().collect();
        *words.get_mut(position)? = ZONE;
        text = words.join(" ");
    }
    let mut format = String::new();
    while let Some(next) = rest.chars().next() {
        let known = LAYOUT.into_iter().find(|(part, _)| rest.starts_with(part));
        let (part, directive) =
            known.unwrap_or((&rest[..next.len_utf8()], &rest[..next.len_utf8()]));
        format.push_str(directive);
        rest = &rest[part.len()..];
        if directive.ends_with("%.f") && (rest.starts_with(".0") || rest.starts_with(".9")) {
            rest = rest[1..].trim_start_matches(['0', '9']);
        }
    }
    let parts = BrokenDownTime::parse(format, text).ok()?;
    let (month, day) = (parts.month().unwrap_or(1), parts.day().unwrap_or(1));
    let date = jiff::civil::Date::new(parts.year().unwrap_or(0), month, day).ok()?;
    let zone = parts.offset().unwrap_or(Offset::UTC).to_time_zone();
    date.to_datetime(parts.to_time().ok()?).to_zoned(zone).ok()
}

/// As Go writes it, such as `1h0m30.5s` or `1.5ms`.
pub(super) fn spell_duration(nanos: i64) -> String {
    let sign = if nanos < 0 { "-" } else { "" };
    let nanos = nanos.unsigned_abs();
    let minutes = nanos / 60_000_000_000;
    let larger = match minutes {
        0 => String::new(),
        1..60 => format!("{minutes}m"),
        _ => format!("{}h{}m", minutes / 60, minutes % 60),
    };
    let (decimals, unit) = match nanos {
        1..1_000 => (0, "ns"),
        1_000..1_000_000 => (3, "µs"),
        1_000_000..1_000_000_000 => (6, "ms"),
        _ => (9, "s"),
    };
    let digits = format!("{:0width$}", nanos % 60_000_000_000, width = decimals + 1);
    let (whole, fraction) = digits.split_at(digits.len() - decimals);
    let fraction = format!(".{fraction}");
    format!("{sign}{larger}{whole}{}{unit}", fraction.trim_end_matches(['0', '.']))
}

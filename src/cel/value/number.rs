//! Conversions between CEL's numeric types, and Go's ways of printing a double.

#[expect(clippy::cast_precision_loss, reason = "CEL rounds to the nearest double")]
pub(in crate::cel) fn int_to_double(number: i64) -> f64 {
    number as f64
}

#[expect(clippy::cast_precision_loss, reason = "CEL rounds to the nearest double")]
pub(in crate::cel) fn uint_to_double(number: u64) -> f64 {
    number as f64
}

/// Truncates towards zero; `None` when out of range.
#[expect(clippy::cast_possible_truncation, reason = "the range is checked")]
pub(in crate::cel) fn double_to_int(number: f64) -> Option<i64> {
    (number.abs() < int_to_double(i64::MAX)).then_some(number as i64)
}

/// Truncates towards zero; `None` when out of range.
#[expect(clippy::cast_possible_truncation, clippy::cast_sign_loss, reason = "the range is checked")]
pub(in crate::cel) fn double_to_uint(number: f64) -> Option<u64> {
    (number >= 0.0 && number < uint_to_double(u64::MAX)).then_some(number as u64)
}

/// Go's `%g`: the shortest digits that read back, with an exponent if that is below -4 or above 5.
pub(in crate::cel) fn format_double(number: f64) -> String {
    if number.is_nan() {
        return "NaN".to_owned();
    }
    if number.is_infinite() {
        return if number > 0.0 { "+Inf" } else { "-Inf" }.to_owned();
    }
    let scientific = format!("{number:e}");
    match split_exponent(&scientific) {
        (_, -4..=5) => number.to_string(),
        (digits, exponent) => format!("{digits}e{exponent:+03}"),
    }
}

/// Splits what Rust's `{:e}` printed.
pub(in crate::cel) fn split_exponent(scientific: &str) -> (&str, i32) {
    let (digits, exponent) = scientific.split_once('e').unwrap_or((scientific, "0"));
    (digits, exponent.parse().unwrap_or(0))
}

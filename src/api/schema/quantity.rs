//! A quantity as the API server writes it back: `0.5` as `500m`, `1024Mi` as `1Gi`.

use serde_json::Value;

use crate::quantity::{BINARY, DECIMAL, NANO, Suffix, Written};

/// `None` if it is not a quantity. One of an absurd size stays as it is written.
pub(crate) fn canonical(value: &Value) -> Option<String> {
    let text = match value {
        Value::String(text) => text.trim().to_owned(),
        Value::Number(number) if number.is_f64() => number.as_f64()?.to_string(),
        Value::Number(number) => number.to_string(),
        _ => return None,
    };
    let Written { is_negative, whole, fraction, suffix } = Written::parse(&text).ok()?;
    let sign = if is_negative { "-" } else { "" };
    Some(match rewrite(whole.trim_start_matches('0'), fraction, suffix) {
        Some(zero) if zero == "0" => zero,
        Some(magnitude) => format!("{sign}{magnitude}"),
        None => text,
    })
}

/// A quantity that is not negative, in thousandths.
#[derive(Clone, Copy)]
pub(super) struct Millis {
    pub(super) count: u128,
    /// Whether the text was finer than that, and has been rounded up.
    pub(super) is_rounded: bool,
    suffix: Suffix,
}

impl Millis {
    pub(super) fn parse(text: &str) -> Option<Self> {
        let Ok(Written { is_negative: false, whole, fraction, suffix }) = Written::parse(text)
        else {
            return None;
        };
        let digits: u128 = format!("{whole}{fraction}").parse().ok()?;
        let (digits, power) = match suffix {
            Suffix::Binary(power) => (digits.checked_mul(1024_u128.pow(power))?, 0),
            Suffix::Decimal(power) | Suffix::Exponent(power) => (digits, power),
        };
        let exponent = power + 3 - i64::try_from(fraction.len()).ok()?;
        let scale = 10_u128.checked_pow(u32::try_from(exponent.abs()).ok()?)?;
        let count =
            if exponent < 0 { digits.div_ceil(scale) } else { digits.checked_mul(scale)? };
        Some(Self { count, is_rounded: exponent < 0 && !digits.is_multiple_of(scale), suffix })
    }

    /// The sum keeps the notation of the first term that is not zero.
    pub(super) fn plus(self, other: Self) -> Self {
        let first = if self.count == 0 { other } else { self };
        Self { count: self.count.saturating_add(other.count), ..first }
    }

    pub(super) fn to_value(self) -> Value {
        let (whole, fraction) = (self.count / 1000, self.count % 1000);
        let unit = match self.suffix {
            Suffix::Binary(_) => Suffix::Binary(0),
            Suffix::Decimal(_) => Suffix::Decimal(0),
            Suffix::Exponent(_) => Suffix::Exponent(0),
        };
        // With four decimals, `rewrite` never takes it for canonical.
        let (whole, fraction) = (whole.to_string(), format!("{fraction:03}0"));
        rewrite(&whole, &fraction, unit).unwrap_or(format!("{whole}.{fraction}")).into()
    }
}

/// `None` to keep the text, as Kubernetes also does with some that only look canonical: `1.500`.
fn rewrite(whole: &str, fraction: &str, suffix: Suffix) -> Option<String> {
    let mut digits: u128 = format!("0{whole}{fraction}").parse().ok()?;
    let mut exponent = -i64::try_from(fraction.len()).ok()?;
    if digits == 0 {
        return Some("0".to_owned());
    }
    match suffix {
        Suffix::Binary(power) => digits = digits.checked_mul(1024_u128.pow(power))?,
        Suffix::Decimal(power) | Suffix::Exponent(power) => {
            exponent += power;
            let is_short = (1..=18).contains(&(whole.len() + fraction.len())) && exponent >= NANO;
            if is_short && !whole.is_empty() && exponent % 3 == 0 && !digits.is_multiple_of(1000) {
                return None;
            }
        }
    }
    if exponent < NANO {
        digits = digits.div_ceil(10_u128.saturating_pow(u32::try_from(NANO - exponent).ok()?));
        exponent = NANO;
    }
    while digits.is_multiple_of(10) {
        (digits, exponent) = (digits / 10, exponent + 1);
    }
    if let (Suffix::Binary(_), Ok(zeros)) = (suffix, u32::try_from(exponent)) {
        let integer = digits.checked_mul(10_u128.checked_pow(zeros)?)?;
        let integer = integer.min(i64::MAX.unsigned_abs().into());
        if integer >= 1024 {
            let power = integer.trailing_zeros() / 10;
            let name = BINARY.get(usize::try_from(power).ok()?)?;
            return Some(format!("{}{name}", integer >> (10 * power)));
        }
    }
    while exponent % 3 != 0 {
        (digits, exponent) = (digits.checked_mul(10)?, exponent - 1);
    }
    Some(match suffix {
        Suffix::Exponent(_) if exponent != 0 => format!("{digits}e{exponent}"),
        _ => format!("{digits}{}", DECIMAL.get(usize::try_from((exponent - NANO) / 3).ok()?)?),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn extremes_are_kept_and_nonsense_is_refused() {
        for kept in ["1e2147483646", "1000E", &"9".repeat(60), &format!("{}Ei", "9".repeat(30))] {
            assert_eq!(canonical(&kept.into()).as_deref(), Some(kept));
        }
        assert_eq!(canonical(&"1e-2147483648".into()).as_deref(), Some("1e-9"));
        for refused in ["", "lots", "1GB", "1e", "1.2.3", "1é"] {
            assert_eq!(canonical(&refused.into()), None, "{refused}");
        }
    }
}

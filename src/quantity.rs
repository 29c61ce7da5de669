//! The syntax of a resource quantity, such as `500m` or `1.5Gi`.
//!
//! Kubernetes rounds differently when it stores one and in CEL, so each has its own arithmetic.

pub(crate) const DECIMAL: [&str; 10] = ["n", "u", "m", "", "k", "M", "G", "T", "P", "E"];
pub(crate) const BINARY: [&str; 7] = ["", "Ki", "Mi", "Gi", "Ti", "Pi", "Ei"];
/// The exponent of the first decimal suffix. What is finer is rounded up.
pub(crate) const NANO: i64 = -9;

const MALFORMED: &str =
    "quantities must match the regular expression '^([+-]?[0-9.]+)([eEinumkKMGTP]*[-+]?[0-9]*)$'";

/// A quantity as it is written. Either run of digits may be empty.
pub(crate) struct Written<'a> {
    pub(crate) is_negative: bool,
    pub(crate) whole: &'a str,
    pub(crate) fraction: &'a str,
    pub(crate) suffix: Suffix,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Suffix {
    /// A power of ten, by its letter.
    Decimal(i64),
    /// A power of ten, as in `1e3`.
    Exponent(i64),
    /// A power of 1,024.
    Binary(u32),
}

impl<'a> Written<'a> {
    /// The error is in Kubernetes' words.
    pub(crate) fn parse(text: &'a str) -> Result<Self, &'static str> {
        if text.is_empty() {
            return Err(MALFORMED);
        }
        let (whole, rest) = split_digits(text.strip_prefix(['+', '-']).unwrap_or(text));
        let (fraction, suffix) = rest.strip_prefix('.').map_or(("", rest), split_digits);
        Ok(Self {
            is_negative: text.starts_with('-'),
            whole,
            fraction,
            suffix: Suffix::parse(suffix)?,
        })
    }
}

impl Suffix {
    fn parse(text: &str) -> Result<Self, &'static str> {
        let number = text.trim_start_matches(|c| "eEinumkKMGTP".contains(c));
        let digits = number.strip_prefix(['+', '-']).unwrap_or(number);
        if !digits.bytes().all(|byte| byte.is_ascii_digit()) {
            return Err(MALFORMED);
        }
        let decimal = DECIMAL.into_iter().zip((NANO..).step_by(3).map(Self::Decimal));
        let mut named = decimal.chain(BINARY.into_iter().zip((0..).map(Self::Binary)));
        if let Some((_, suffix)) = named.find(|(name, _)| *name == text) {
            return Ok(suffix);
        }
        let exponent = text.strip_prefix(['e', 'E']).and_then(|number| number.parse::<i32>().ok());
        exponent
            .map(|power| Self::Exponent(power.into()))
            .ok_or("unable to parse quantity's suffix")
    }
}

fn split_digits(text: &str) -> (&str, &str) {
    text.split_at(text.bytes().take_while(u8::is_ascii_digit).count())
}

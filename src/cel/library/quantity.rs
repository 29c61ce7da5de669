//! Resource quantities, such as `500m` and `1.5Gi`.

use std::any::Any;
use std::cmp::Ordering;

use super::{Invocation, Overload, SCAN, comparisons, function, method};
use crate::cel::error::{EvalError, Result};
use crate::cel::types::Type;
use crate::cel::value::{Opaque, Value};
use crate::quantity::{NANO, Suffix, Written};

const NAME: &str = "kubernetes.Quantity";
const QUANTITY: Type = Type::Opaque(NAME);

/// The significant digits that are kept; two such numbers add up within an `i128`.
const MAX_DIGITS: i64 = 37;

pub(super) fn overloads() -> Vec<Overload> {
    let mut all = vec![
        function("quantity", [Type::String], QUANTITY, |call| {
            Quantity::parse(call.str(0)?).map(Value::opaque).map_err(EvalError::new)
        })
        .cost(SCAN),
        function("isQuantity", [Type::String], Type::Bool, |call| {
            Ok(Quantity::parse(call.str(0)?).is_ok().into())
        })
        .cost(SCAN),
        function("sign", [QUANTITY], Type::Int, |call| {
            Ok(Value::Int(operand(call, 0)?.digits.cmp(&0) as i64))
        }),
        method("isInteger", [QUANTITY], Type::Bool, |call| {
            Ok(operand(call, 0)?.as_integer().is_some().into())
        }),
        method("asInteger", [QUANTITY], Type::Int, |call| {
            let integer = operand(call, 0)?.as_integer().map(Value::Int);
            integer.ok_or_else(|| EvalError::new("cannot convert value to integer"))
        }),
        method("asApproximateFloat", [QUANTITY], Type::Double, |call| {
            Ok(Value::Double(operand(call, 0)?.as_double()))
        }),
    ];
    for other in [QUANTITY, Type::Int] {
        all.push(method("add", [QUANTITY, other.clone()], QUANTITY, |call| {
            Ok(Value::opaque(operand(call, 0)?.plus(operand(call, 1)?)))
        }));
        all.push(method("sub", [QUANTITY, other], QUANTITY, |call| {
            Ok(Value::opaque(operand(call, 0)?.plus(operand(call, 1)?.negated())))
        }));
    }
    all.extend(comparisons::<Quantity>(&QUANTITY));
    all
}

fn operand(call: &Invocation<'_, '_>, index: usize) -> Result<Quantity> {
    match call.optional_int(index) {
        Some(number) => Ok(Quantity { digits: number.into(), exponent: 0, compact: true }),
        None => call.opaque(index).copied(),
    }
}

/// `digits` × 10^`exponent`.
#[derive(Clone, Copy)]
pub(super) struct Quantity {
    digits: i128,
    exponent: i64,
    /// Whether Kubernetes would hold it in 64 bits. Only then can it count as an integer, which
    /// is why `1.5Gi` doesn't.
    compact: bool,
}

impl Quantity {
    pub(super) fn parse(text: &str) -> Result<Self, &'static str> {
        let Written { is_negative, whole: written, fraction, suffix } = Written::parse(text)?;
        let whole = written.trim_start_matches('0');
        let (whole_len, fraction_len) = (length(whole).max(1), length(fraction));

        let mut quantity = match suffix {
            Suffix::Decimal(power) | Suffix::Exponent(power) => Self {
                compact: whole_len + fraction_len <= 18 && power - fraction_len >= NANO,
                ..Self::from_digits(whole, fraction, power, MAX_DIGITS)
            },
            Suffix::Binary(power) => {
                let power = power * 10;
                // Leaves room for the factor, which has up to 19 digits.
                let room = MAX_DIGITS - i64::from(power) * 3 / 10;
                let number = Self::from_digits(whole, fraction, 0, room);
                let scaled = Self {
                    digits: number.digits << power,
                    compact: fraction.is_empty() && whole_len + i64::from(power) * 3 / 10 <= 14,
                    ..number
                };
                scaled.min(Self { digits: i64::MAX.into(), exponent: 0, compact: false })
            }
        };
        if !quantity.compact {
            if written.is_empty() && fraction.is_empty() {
                return Err("unable to parse numeric part of quantity");
            }
            quantity = quantity.at(NANO.max(quantity.finest_exponent()));
        }
        Ok(if is_negative { quantity.negated() } else { quantity })
    }

    /// Keeps up to `room` significant digits, and rounds up.
    fn from_digits(whole: &str, fraction: &str, power: i64, room: i64) -> Self {
        let (mut digits, mut exponent) = (0_i128, power - length(fraction));
        let mut inexact = false;
        for digit in whole.bytes().chain(fraction.bytes()) {
            if digit_count(digits) < room {
                digits = digits * 10 + i128::from(digit - b'0');
            } else {
                exponent += 1;
                inexact |= digit != b'0';
            }
        }
        Self { digits: digits + i128::from(inexact), exponent, compact: false }
    }

    /// The lowest exponent that the number can be written with.
    fn finest_exponent(self) -> i64 {
        self.exponent - (MAX_DIGITS - digit_count(self.digits))
    }

    /// The same number with another exponent, rounded away from zero.
    fn at(self, exponent: i64) -> Self {
        let shift = u32::try_from(self.exponent.abs_diff(exponent)).unwrap_or(u32::MAX);
        let factor = 10_i128.saturating_pow(shift);
        let digits = if exponent <= self.exponent {
            self.digits.saturating_mul(factor)
        } else {
            self.digits / factor + (self.digits % factor).signum()
        };
        Self { digits, exponent, ..self }
    }

    fn negated(self) -> Self {
        Self { digits: -self.digits, ..self }
    }

    fn plus(self, other: Self) -> Self {
        let compact = self.compact && other.compact;
        if other.digits == 0 || self.digits == 0 {
            let kept = if other.digits == 0 { self } else { other };
            return Self { compact, ..kept };
        }
        let finest = self.finest_exponent().max(other.finest_exponent());
        let exponent = self.exponent.min(other.exponent).max(finest);
        let (a, b) = (self.at(exponent).digits, other.at(exponent).digits);
        Self {
            digits: a + b,
            exponent,
            compact: compact
                && [a, b, a + b].into_iter().all(|digits| i64::try_from(digits).is_ok()),
        }
    }

    /// `None` if it is too large to count that way.
    pub(super) fn billionths(self) -> Option<i128> {
        Some(self.at(NANO).digits).filter(|digits| digit_count(*digits) <= MAX_DIGITS)
    }

    fn as_integer(self) -> Option<i64> {
        (self.compact && self.exponent >= 0).then(|| self.at(0).digits.try_into().ok())?
    }

    /// Multiplies two doubles as Kubernetes does, so that it rounds alike.
    fn as_double(self) -> f64 {
        let read = |text: String| text.parse().unwrap_or(f64::NAN);
        read(self.digits.to_string()) * read(format!("1e{}", self.exponent))
    }
}

fn length(digits: &str) -> i64 {
    digits.len().try_into().unwrap_or(i64::MAX)
}

fn digit_count(number: i128) -> i64 {
    number.unsigned_abs().checked_ilog10().map_or(0, |log| i64::from(log) + 1)
}

impl Ord for Quantity {
    fn cmp(&self, other: &Self) -> Ordering {
        // Whichever saturates on the way is by far the larger.
        let exponent = self.exponent.min(other.exponent);
        self.at(exponent).digits.cmp(&other.at(exponent).digits)
    }
}

impl PartialOrd for Quantity {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for Quantity {
    fn eq(&self, other: &Self) -> bool {
        self.cmp(other).is_eq()
    }
}

impl Eq for Quantity {}

impl Opaque for Quantity {
    fn type_name(&self) -> &'static str {
        NAME
    }

    fn equals(&self, other: &dyn Any) -> bool {
        other.downcast_ref() == Some(self)
    }
}

//! The arithmetic of a query, on numbers, quantities and durations.

use super::functions::wrong_type;
use super::number;
use super::time::spell_duration;
use crate::cel::error::{EvalError, Result};
use crate::cel::library::quantity::Quantity;
use crate::cel::value::number::{double_to_int, int_to_double};
use crate::cel::value::{Value, parse_duration};

const NANO: i128 = 1_000_000_000;

#[derive(Clone, Copy)]
enum Operand {
    Number(f64),
    /// In billionths, and whether it was written in powers of 1,024.
    Amount(i128, bool),
    /// In nanoseconds.
    Span(i64),
}

/// `None` for any other function.
pub(super) fn call<'a>(name: &str, arguments: &[Value<'a>]) -> Option<Result<Value<'a>>> {
    let numbers: Vec<_> = arguments.iter().map(Value::as_double).collect();
    let result = match (name, &numbers[..]) {
        ("abs", [Some(value)]) => value.abs(),
        ("ceil", [Some(value)]) => value.ceil(),
        ("floor", [Some(value)]) => value.floor(),
        ("round", [Some(value), Some(digits)]) if digits.fract() == 0.0 && *digits >= 0.0 => {
            let scale = 10_f64.powf(*digits);
            (value * scale).round() / scale
        }
        ("add" | "subtract" | "multiply" | "divide" | "modulo", [_, _]) => {
            let operands = Operand::of(&arguments[0]).zip(Operand::of(&arguments[1]));
            let Some((left, right)) = operands else { return Some(Err(wrong_type())) };
            let cause = "the operands do not fit together, or the divisor is zero";
            let result = left.apply(name, right).map(Operand::into_value);
            return Some(result.ok_or_else(|| EvalError::new(cause)));
        }
        _ => return None,
    };
    Some(Ok(number(result)))
}

impl Operand {
    /// Text such as `1m` is a quantity before it is a duration.
    fn of(value: &Value<'_>) -> Option<Self> {
        let Some(text) = value.as_str() else { return value.as_double().map(Self::Number) };
        match Quantity::parse(text) {
            Ok(quantity) => Some(Self::Amount(quantity.billionths()?, text.ends_with('i'))),
            Err(_) => parse_duration(text).map(Self::Span),
        }
    }

    fn apply(self, name: &str, other: Self) -> Option<Self> {
        use Operand::{Amount, Number, Span};
        let ratio = |left: f64, right: f64| (right != 0.0).then(|| left / right);
        let whole = |value: f64| double_to_int(value).filter(|_| value.fract() == 0.0);
        let double = |amount: i128| amount.to_string().parse::<f64>().ok();
        let billionths = |factor: f64| Quantity::parse(&factor.to_string()).ok()?.billionths();
        Some(match (name, self, other) {
            ("add", Number(a), Number(b)) => Number(a + b),
            ("add", Amount(0, _), Amount(..)) => other,
            ("add", Amount(a, binary), Amount(b, _)) => Amount(a.checked_add(b)?, binary),
            ("add", Span(a), Span(b)) => Span(a.checked_add(b)?),
            ("subtract", _, Number(b)) => self.apply("add", Number(-b))?,
            ("subtract", _, Amount(b, binary)) => self.apply("add", Amount(-b, binary))?,
            ("subtract", _, Span(b)) => self.apply("add", Span(b.checked_neg()?))?,
            ("multiply", Number(a), Number(b)) => Number(a * b),
            ("multiply", Number(_), _) => other.apply(name, self)?,
            ("multiply", Amount(a, binary), Number(b)) => {
                Amount(a.checked_mul(billionths(b)?)? / NANO, binary)
            }
            ("multiply", Span(a), Number(b)) => Span(double_to_int(int_to_double(a) * b)?),
            ("divide", Number(a), Number(b)) => Number(ratio(a, b)?),
            ("divide", Amount(a, _), Amount(b, _)) => Number(ratio(double(a)?, double(b)?)?),
            ("divide", Amount(a, binary), Number(b)) => {
                // The result has no more decimals than the operands.
                let b = billionths(b)?;
                let unit = [NANO, 1_000_000, 1000, 1].into_iter().find(|unit| a % unit == 0)?;
                let mut units = (0..=9).rev().map(|power| 10_i128.pow(power));
                let unit = unit.min(units.find(|unit| b % unit == 0)?);
                Amount(a.checked_mul(NANO)?.checked_div(b)? / unit * unit, binary)
            }
            ("divide", Span(a), Span(b)) => Number(ratio(int_to_double(a), int_to_double(b))?),
            ("divide", Span(a), Number(b)) => Span(double_to_int(ratio(int_to_double(a), b)?)?),
            ("modulo", Number(a), Number(b)) => {
                Number(int_to_double(whole(a)?.checked_rem(whole(b)?)?))
            }
            ("modulo", Amount(a, binary), Amount(b, _)) if a % NANO == 0 && b % NANO == 0 => {
                Amount(a.checked_rem(b)?, binary)
            }
            ("modulo", Span(a), Span(b)) => Span(a.checked_rem(b)?),
            _ => return None,
        })
    }

    fn into_value<'a>(self) -> Value<'a> {
        const BINARY: [&str; 7] = ["", "Ki", "Mi", "Gi", "Ti", "Pi", "Ei"];
        const DECIMAL: [&str; 10] = ["n", "u", "m", "", "k", "M", "G", "T", "P", "E"];
        let (mut count, step, suffixes) = match self {
            Self::Number(value) => return number(value),
            Self::Span(nanos) => return spell_duration(nanos).into(),
            Self::Amount(0, _) => return "0".into(),
            Self::Amount(amount, true) if amount % NANO == 0 && (amount / NANO).abs() >= 1024 => {
                (amount / NANO, 1024, &BINARY[..])
            }
            Self::Amount(amount, _) => (amount, 1000, &DECIMAL[..]),
        };
        let mut power = 0;
        while count % step == 0 && power + 1 < suffixes.len() {
            count /= step;
            power += 1;
        }
        format!("{count}{}", suffixes[power]).into()
    }
}

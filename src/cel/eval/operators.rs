//! Comparisons and arithmetic.

use super::{Evaluator, Scope};
use crate::cel::budget::{Meter, scan_cost};
use crate::cel::error::{EvalError, Result};
use crate::cel::plan::{Binary, Operator, Pricing};
use crate::cel::value::Value;

impl Binary {
    /// Whether the result is a bool.
    #[inline]
    pub(super) fn is_relation(&self) -> bool {
        use Operator::{Add, Divide, Multiply, Remainder, Subtract};
        !matches!(
            self.operator,
            Add | Subtract | Multiply | Divide | Remainder
        )
    }
}

impl<'a> Evaluator<'_, 'a> {
    pub(super) fn binary(&mut self, binary: &'a Binary, scope: Scope<'_, 'a>) -> Result<Value<'a>> {
        if binary.is_relation() {
            return self.relation(binary, scope).map(Value::Bool);
        }
        let left = self.value(&binary.left, scope)?;
        let right = self.value(&binary.right, scope)?;
        charge(binary.pricing, &left, &right, &mut self.meter)?;
        match binary.operator {
            Operator::Add => add(&left, &right, &mut self.meter),
            operator => arithmetic(operator, &left, &right),
        }
    }

    pub(super) fn relation(&mut self, binary: &'a Binary, scope: Scope<'_, 'a>) -> Result<bool> {
        let left = self.value(&binary.left, scope)?;
        let right = self.value(&binary.right, scope)?;
        charge(binary.pricing, &left, &right, &mut self.meter)?;
        relate(binary.operator, &left, &right, &mut self.meter)
    }
}

#[inline]
fn charge(pricing: Pricing, left: &Value<'_>, right: &Value<'_>, meter: &mut Meter) -> Result<()> {
    let cost = match pricing {
        Pricing::Free => 0,
        Pricing::Unit => 1,
        Pricing::Smaller => match (left, right) {
            // Up to ten bytes cost the same however many characters they make.
            (Value::String(a), Value::String(b)) if a.len().min(b.len()) <= 10 => {
                u64::from(!a.is_empty() && !b.is_empty())
            }
            _ => {
                meter.read(left.byte_len() + right.byte_len())?;
                scan_cost(left.cost_size().min(right.cost_size()))
            }
        },
        Pricing::Both => scan_cost(left.cost_size() + right.cost_size()),
        Pricing::Elements => right.cost_size(),
    };
    meter.charge(cost)
}

#[inline]
fn relate(
    operator: Operator,
    left: &Value<'_>,
    right: &Value<'_>,
    meter: &mut Meter,
) -> Result<bool> {
    match operator {
        Operator::Equal => left.equals(right, meter),
        Operator::NotEqual => Ok(!left.equals(right, meter)?),
        Operator::In => match right {
            Value::List(list) => list.contains(left, meter),
            Value::Map(map) => {
                meter.read(left.byte_len())?;
                Ok(map.get(left).is_some())
            }
            _ => Err(EvalError::no_such_overload()),
        },
        _ => {
            meter.read(left.byte_len().min(right.byte_len()))?;
            let order = left.compare(right)?;
            Ok(match operator {
                Operator::Less => order.is_lt(),
                Operator::LessOrEqual => order.is_le(),
                Operator::Greater => order.is_gt(),
                _ => order.is_ge(),
            })
        }
    }
}

/// CEL's `+`.
pub(in crate::cel) fn add<'a>(
    left: &Value<'a>,
    right: &Value<'a>,
    meter: &mut Meter,
) -> Result<Value<'a>> {
    meter.allocate(left.byte_len() + right.byte_len())?;
    match (left, right) {
        (Value::String(a), Value::String(b)) => Ok([&**a, &**b].concat().into()),
        (Value::Bytes(a), Value::Bytes(b)) => Ok([&**a, &**b].concat().into()),
        (Value::List(a), Value::List(_)) if a.len() == 0 => Ok(right.clone()),
        (Value::List(_), Value::List(b)) if b.len() == 0 => Ok(left.clone()),
        (Value::List(a), Value::List(b)) => Value::list(a.iter().chain(b.iter()).collect(), meter),
        _ => arithmetic(Operator::Add, left, right),
    }
}

fn arithmetic<'a>(operator: Operator, left: &Value<'_>, right: &Value<'_>) -> Result<Value<'a>> {
    use Operator::{Add, Divide, Multiply, Subtract};
    let overflow = |_| EvalError::new("integer overflow");
    Ok(match (operator, left, right) {
        (_, &Value::Int(a), &Value::Int(b)) => {
            if operator == Operator::Remainder && (a, b) == (i64::MIN, -1) {
                return Err(EvalError::new("integer overflow"));
            }
            Value::Int(
                integers(operator, a.into(), b.into())?
                    .try_into()
                    .map_err(overflow)?,
            )
        }
        (_, &Value::Uint(a), &Value::Uint(b)) => {
            let result = integers(operator, a.into(), b.into())?.try_into();
            Value::Uint(result.map_err(|_| EvalError::new("unsigned integer overflow"))?)
        }
        (Add, Value::Double(a), Value::Double(b)) => Value::Double(a + b),
        (Subtract, Value::Double(a), Value::Double(b)) => Value::Double(a - b),
        (Multiply, Value::Double(a), Value::Double(b)) => Value::Double(a * b),
        (Divide, Value::Double(a), Value::Double(b)) => Value::Double(a / b),
        (Add | Subtract, &Value::Duration(a), &Value::Duration(b)) => Value::Duration(
            integers(operator, a.into(), b.into())?
                .try_into()
                .map_err(overflow)?,
        ),
        (Add, &Value::Timestamp(at), &Value::Duration(nanos))
        | (Add, &Value::Duration(nanos), &Value::Timestamp(at)) => {
            Value::Timestamp(at.plus(nanos.into())?)
        }
        (Subtract, &Value::Timestamp(at), &Value::Duration(nanos)) => {
            Value::Timestamp(at.plus(-i128::from(nanos))?)
        }
        (Subtract, Value::Timestamp(a), Value::Timestamp(b)) => {
            Value::Duration((a.nanos() - b.nanos()).try_into().map_err(overflow)?)
        }
        _ => return Err(EvalError::no_such_overload()),
    })
}

/// Computes with room to spare; the caller checks that the result fits its type.
fn integers(operator: Operator, a: i128, b: i128) -> Result<i128> {
    match operator {
        Operator::Add => Ok(a + b),
        Operator::Subtract => Ok(a - b),
        Operator::Multiply => Ok(a.saturating_mul(b)),
        Operator::Divide => a
            .checked_div(b)
            .ok_or_else(|| EvalError::new("division by zero")),
        _ => a
            .checked_rem(b)
            .ok_or_else(|| EvalError::new("modulus by zero")),
    }
}

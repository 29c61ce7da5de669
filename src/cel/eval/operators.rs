//! Comparisons and arithmetic.

use super::{Evaluator, Scope, hidden};
use crate::cel::budget::{Meter, scan_cost};
use crate::cel::error::{EvalError, Result};
use crate::cel::plan::{Binary, Operator, Pricing};
use crate::cel::value::Value;

impl Binary {
    /// Whether the result is a bool.
    #[inline]
    pub(super) fn is_relation(&self) -> bool {
        use Operator::{Add, Divide, Multiply, Remainder, Subtract};
        !matches!(self.operator, Add | Subtract | Multiply | Divide | Remainder)
    }
}

impl<'a> Evaluator<'_, 'a> {
    pub(super) fn binary(&mut self, binary: &'a Binary, scope: Scope<'_, 'a>) -> Result<Value<'a>> {
        if binary.is_relation() {
            return self.relation(binary, scope).map(Value::Bool);
        }
        let mut failure = None;
        let left = self.operand(&binary.left, scope, &mut failure)?;
        let right = self.operand(&binary.right, scope, &mut failure)?;
        charge(binary, &left, &right, &mut self.meter)?;
        failure.map_or(Ok(()), Err)?;
        match binary.operator {
            Operator::Add => add(&left, &right, &mut self.meter),
            operator => arithmetic(operator, &left, &right),
        }
    }

    #[inline]
    pub(super) fn relation(&mut self, binary: &'a Binary, scope: Scope<'_, 'a>) -> Result<bool> {
        // Much of a policy compares a field with a short string, which takes no values at all.
        if matches!(binary.operator, Operator::Equal | Operator::NotEqual)
            && !self.activation.has_hidden
            && let Some((right, right_cost)) = self.peek_str(&binary.right, scope)
            && let Some((left, left_cost)) = self.peek_str(&binary.left, scope)
            && let Some(cost) = short_comparison_cost(left, right)
        {
            self.meter.charge(left_cost + right_cost + cost)?;
            return Ok((left == right) == (binary.operator == Operator::Equal));
        }
        self.general_relation(binary, scope)
    }

    fn general_relation(&mut self, binary: &'a Binary, scope: Scope<'_, 'a>) -> Result<bool> {
        let mut failure = None;
        let left = self.operand(&binary.left, scope, &mut failure)?;
        let right = self.operand(&binary.right, scope, &mut failure)?;
        charge(binary, &left, &right, &mut self.meter)?;
        failure.map_or(Ok(()), Err)?;
        let holds = relate(binary.operator, &left, &right, &mut self.meter)?;
        if self.activation.has_hidden && hidden::may_decide(binary.operator, &left, &right, holds) {
            return Err(EvalError::unknown());
        }
        Ok(holds)
    }
}

/// What comparing two strings costs, if that is plain without counting characters.
#[inline]
fn short_comparison_cost(a: &str, b: &str) -> Option<u64> {
    let shorter = a.len().min(b.len());
    let is_plain = shorter <= 10 || (a.len().max(b.len()) <= 256 && a.is_ascii() && b.is_ascii());
    is_plain.then(|| scan_cost(shorter as u64))
}

#[inline]
fn charge(binary: &Binary, left: &Value<'_>, right: &Value<'_>, meter: &mut Meter) -> Result<()> {
    let cost = match binary.pricing {
        Pricing::Free => 0,
        Pricing::Unit => 1,
        Pricing::Smaller => match (left, right) {
            (Value::Opaque(_), _) if binary.operator == Operator::Equal => 1,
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
        // The types of Kubernetes' libraries refuse to be compared with another type.
        Operator::Equal
            if matches!(left, Value::Opaque(_))
                && !right.is_null()
                && left.type_name() != right.type_name() =>
        {
            Err(EvalError::no_such_overload())
        }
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
            let order = left.compare(right).map_err(|error| {
                if left.as_double().is_some() { error } else { mismatch(operator, left) }
            })?;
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
            Value::Int(integers(operator, a.into(), b.into())?.try_into().map_err(overflow)?)
        }
        (_, &Value::Uint(a), &Value::Uint(b)) => {
            let result = integers(operator, a.into(), b.into())?.try_into();
            Value::Uint(result.map_err(|_| EvalError::new("unsigned integer overflow"))?)
        }
        (Add, Value::Double(a), Value::Double(b)) => Value::Double(a + b),
        (Subtract, Value::Double(a), Value::Double(b)) => Value::Double(a - b),
        (Multiply, Value::Double(a), Value::Double(b)) => Value::Double(a * b),
        (Divide, Value::Double(a), Value::Double(b)) => Value::Double(a / b),
        (Add | Subtract, &Value::Duration(a), &Value::Duration(b)) => {
            Value::Duration(integers(operator, a.into(), b.into())?.try_into().map_err(overflow)?)
        }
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
        _ => return Err(mismatch(operator, left)),
    })
}

/// The API server names the operator only if the left operand's type has nothing like it.
#[cold]
fn mismatch(operator: Operator, left: &Value<'_>) -> EvalError {
    let is_ordered = matches!(left, Value::Bool(_) | Value::Bytes(_));
    let (symbol, supported) = match operator {
        Operator::Add => ("+", matches!(left, Value::Double(_) | Value::Bytes(_) | Value::List(_))),
        Operator::Subtract => ("-", matches!(left, Value::Double(_))),
        Operator::Multiply => ("*", matches!(left, Value::Double(_))),
        Operator::Divide => ("/", matches!(left, Value::Double(_))),
        Operator::Remainder => ("%", false),
        Operator::Less => ("<", is_ordered),
        Operator::LessOrEqual => ("<=", is_ordered),
        Operator::Greater => (">", is_ordered),
        _ => (">=", is_ordered),
    };
    if supported
        || matches!(
            left,
            Value::Int(_)
                | Value::Uint(_)
                | Value::String(_)
                | Value::Duration(_)
                | Value::Timestamp(_)
        )
    {
        return EvalError::no_such_overload();
    }
    EvalError::new(format!("no such overload: _{symbol}_"))
}

/// Computes with room to spare; the caller checks that the result fits its type.
fn integers(operator: Operator, a: i128, b: i128) -> Result<i128> {
    match operator {
        Operator::Add => Ok(a + b),
        Operator::Subtract => Ok(a - b),
        Operator::Multiply => Ok(a.saturating_mul(b)),
        Operator::Divide => a.checked_div(b).ok_or_else(|| EvalError::new("division by zero")),
        _ => a.checked_rem(b).ok_or_else(|| EvalError::new("modulus by zero")),
    }
}

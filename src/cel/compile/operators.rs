//! Operators: their signatures, and how each is priced.

use ::cel::common::ast::{CallExpr, Expr, IdedExpr, LiteralValue, operators as names};
use serde_json::Value as Json;

use super::paths::{embedded, extend};
use super::{Compiler, Result, Typed};
use crate::cel::plan::{Binary, Constant, Key, Node, Operator, Pricing, shortlex};
use crate::cel::types::{A, B, Signature, Type};

impl<'c> Compiler<'c> {
    /// Compiles a call if it is an operator that has a node of its own.
    pub(super) fn operator(&mut self, id: u64, call: &'c CallExpr) -> Result<Option<Typed>> {
        let name = call.func_name.as_str();
        Ok(Some(match (name, call.target.as_deref(), call.args.as_slice()) {
            (names::LOGICAL_AND, None, terms) => (Node::And(self.terms(name, terms)?), Type::Bool),
            (names::LOGICAL_OR, None, terms) => (Node::Or(self.terms(name, terms)?), Type::Bool),
            (names::LOGICAL_NOT, None, [operand]) => {
                let (operand, ty) = self.expression(operand)?;
                self.overload(id, call, &[Signature::new([Type::Bool], Type::Bool)], &[ty])?;
                (Node::Not(Box::new(operand)), Type::Bool)
            }
            (names::CONDITIONAL, None, [condition, then, otherwise]) => {
                let (condition, condition_type) = self.expression(condition)?;
                let ([then, otherwise], [a, b]) = self.pair(then, otherwise)?;
                let signature = [Signature::new([Type::Bool, A, A], A)];
                let (_, ty) = self.overload(id, call, &signature, &[condition_type, a, b])?;
                let parts = [condition, embedded(then), embedded(otherwise)];
                (Node::Conditional(Box::new(parts)), ty)
            }
            (names::OPT_SELECT, None, [operand, field]) => {
                let Expr::Literal(LiteralValue::String(field)) = &field.expr else {
                    return Ok(None);
                };
                self.optional_field(id, operand, field.inner())?
            }
            (names::INDEX | names::OPT_INDEX, None, [operand, index]) => {
                self.index(id, call, operand, index)?
            }
            ("or", Some(left), [right]) => {
                let (operands, types) = self.pair(left, right)?;
                let signature = [Signature::new(vec![Type::optional(A); 2], Type::optional(A))];
                let (_, ty) = self.overload(id, call, &signature, &types)?;
                (Node::OptionalOr(Box::new(operands)), ty)
            }
            ("orValue", Some(left), [right]) => {
                let (operands, types) = self.pair(left, right)?;
                let signature = [Signature::new([Type::optional(A), A], A)];
                let (_, ty) = self.overload(id, call, &signature, &types)?;
                (Node::OrValue(Box::new(operands)), ty)
            }
            (_, None, [left, right]) => match binary_operator(name) {
                Some(operator) => self.binary(id, call, operator, left, right)?,
                None => return Ok(None),
            },
            _ => return Ok(None),
        }))
    }

    /// The terms of `a && b && c`, however the parser grouped them.
    fn terms(&mut self, operator: &str, operands: &'c [IdedExpr]) -> Result<Vec<Node>> {
        let mut terms = Vec::new();
        for operand in operands {
            match &operand.expr {
                Expr::Call(call) if call.func_name == operator => {
                    terms.extend(self.terms(operator, &call.args)?);
                }
                _ => terms.push(self.condition(operand)?),
            }
        }
        Ok(terms)
    }

    fn pair(&mut self, left: &'c IdedExpr, right: &'c IdedExpr) -> Result<([Node; 2], [Type; 2])> {
        let (left, left_type) = self.expression(left)?;
        let (right, right_type) = self.expression(right)?;
        Ok(([left, right], [left_type, right_type]))
    }

    /// The type of the call, and its signature if only one fits.
    fn overload<'s>(
        &mut self,
        id: u64,
        call: &CallExpr,
        signatures: &'s [Signature],
        operands: &[Type],
    ) -> Result<(Option<&'s Signature>, Type)> {
        match self.inference.select(signatures, |signature| signature, operands) {
            Some((matching, ty)) => Ok(((matching.len() == 1).then(|| matching[0]), ty)),
            None => Err(self.no_overload(id, &call.func_name, call.target.is_some(), operands)),
        }
    }

    fn index(
        &mut self,
        id: u64,
        call: &CallExpr,
        operand: &'c IdedExpr,
        index: &'c IdedExpr,
    ) -> Result<Typed> {
        let optional = call.func_name == names::OPT_INDEX;
        let found = |ty| if optional { Type::optional(ty) } else { ty };
        let signatures = [
            Signature::new([Type::list(A), Type::Int], found(A)),
            Signature::new([Type::map(A, B), A], found(B)),
            Signature::new([Type::optional(Type::list(A)), Type::Int], Type::optional(A)),
            Signature::new([Type::optional(Type::map(A, B)), A], Type::optional(B)),
        ];
        let ([operand, index], types) = self.pair(operand, index)?;
        let (_, ty) = self.overload(id, call, &signatures, &types)?;
        let key = match index {
            Node::Constant(Constant::String(name)) => Key::Field(name.into()),
            other => Key::Computed(Box::new(embedded(other))),
        };
        Ok((Node::Path(extend(operand, key, optional)), ty))
    }

    fn binary(
        &mut self,
        id: u64,
        call: &CallExpr,
        operator: Operator,
        left: &'c IdedExpr,
        right: &'c IdedExpr,
    ) -> Result<Typed> {
        let ([left, right], types) = self.pair(left, right)?;
        let signatures = signatures(operator);
        let (only, ty) = self.overload(id, call, &signatures, &types)?;
        let mut pricing = pricing(operator, only);
        if matches!(pricing, Pricing::Elements) && is_constant_set(&right) {
            if let Some(strings) = sorted_strings(&right) {
                // The API server doesn't even evaluate what is looked for in an empty list.
                if strings.is_empty() {
                    return Ok((Node::Constant(Constant::Bool(false)), ty));
                }
                return Ok((Node::OneOf(Box::new(left), strings), ty));
            }
            pricing = Pricing::Free;
        }
        let binary = Binary { operator, left, right, pricing };
        Ok((Node::Binary(Box::new(binary)), ty))
    }
}

fn binary_operator(name: &str) -> Option<Operator> {
    Some(match name {
        names::EQUALS => Operator::Equal,
        names::NOT_EQUALS => Operator::NotEqual,
        names::LESS => Operator::Less,
        names::LESS_EQUALS => Operator::LessOrEqual,
        names::GREATER => Operator::Greater,
        names::GREATER_EQUALS => Operator::GreaterOrEqual,
        names::IN => Operator::In,
        names::ADD => Operator::Add,
        names::SUBSTRACT => Operator::Subtract,
        names::MULTIPLY => Operator::Multiply,
        names::DIVIDE => Operator::Divide,
        names::MODULO => Operator::Remainder,
        _ => return None,
    })
}

fn signatures(operator: Operator) -> Vec<Signature> {
    use Type::{Bool, Bytes, Double, Duration, Int, String, Timestamp, Uint};
    let closed = |ty: Type| Signature::new([ty.clone(), ty.clone()], ty);
    match operator {
        Operator::Equal | Operator::NotEqual => vec![Signature::new([A, A], Bool)],
        Operator::Less | Operator::LessOrEqual | Operator::Greater | Operator::GreaterOrEqual => {
            let numbers = [Int, Uint, Double];
            let numeric = numbers.iter().flat_map(|a| numbers.clone().map(|b| [a.clone(), b]));
            let alike = [Bool, String, Bytes, Timestamp, Duration].map(|ty| [ty.clone(), ty]);
            let operands = numeric.chain(alike);
            operands.map(|operands| Signature::new(operands, Bool)).collect()
        }
        Operator::In => vec![
            Signature::new([A, Type::list(A)], Bool),
            Signature::new([A, Type::map(A, B)], Bool),
        ],
        Operator::Add => [Bytes, Double, Duration, Int, Type::list(A), String, Uint]
            .map(closed)
            .into_iter()
            .chain([
                Signature::new([Duration, Timestamp], Timestamp),
                Signature::new([Timestamp, Duration], Timestamp),
            ])
            .collect(),
        Operator::Subtract => [Double, Duration, Int, Uint]
            .map(closed)
            .into_iter()
            .chain([
                Signature::new([Timestamp, Duration], Timestamp),
                Signature::new([Timestamp, Timestamp], Duration),
            ])
            .collect(),
        Operator::Multiply | Operator::Divide => [Double, Int, Uint].map(closed).into(),
        Operator::Remainder => [Int, Uint].map(closed).into(),
    }
}

fn pricing(operator: Operator, only: Option<&Signature>) -> Pricing {
    match (operator, only.and_then(|signature| signature.parameters.last())) {
        (Operator::In, Some(Type::List(_))) => Pricing::Elements,
        (Operator::Add, Some(Type::String | Type::Bytes)) => Pricing::Both,
        (Operator::Equal | Operator::NotEqual, _) | (_, Some(Type::String | Type::Bytes)) => {
            Pricing::Smaller
        }
        _ => Pricing::Unit,
    }
}

/// Whether the API server turns this list into a set, in which a look-up costs nothing.
fn is_constant_set(list: &Node) -> bool {
    let is_plain = |json: &Json| json.is_string() || json.is_number() || json.is_boolean();
    match list {
        Node::List(list) => list.elements.iter().all(|element| match &element.value {
            Node::Constant(Constant::Uint(_) | Constant::Double(_)) => true,
            other => other.to_json().as_ref().is_some_and(is_plain),
        }),
        other => matches!(other.to_json(), Some(Json::Array(items)) if items.iter().all(is_plain)),
    }
}

fn sorted_strings(list: &Node) -> Option<Vec<String>> {
    let list = list.to_json()?;
    let items = list.as_array()?.iter();
    let strings = items.map(|item| item.as_str().map(str::to_owned));
    let mut strings: Vec<_> = strings.collect::<Option<_>>()?;
    strings.sort_by(|a, b| shortlex(a, b));
    Some(strings)
}

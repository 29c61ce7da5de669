//! Values that a manifest does not show. Whatever depends on one is unknown.

use super::{Evaluator, Scope};
use crate::cel::error::{EvalError, Result};
use crate::cel::plan::{Node, Operator};
use crate::cel::value::Value;

impl<'a> Evaluator<'_, 'a> {
    #[cold]
    pub(super) fn known_value(
        &mut self,
        node: &'a Node,
        scope: Scope<'_, 'a>,
    ) -> Result<Value<'a>> {
        let value = match node {
            Node::Path(path) => self.path(path, scope)?,
            _ => self.compute(node, scope)?,
        };
        if value.as_str().is_some() && value.holds_hidden() {
            return Err(EvalError::unknown());
        }
        Ok(value)
    }
}

/// Whether a hidden value within the operands could change a relation that came out as `holds`.
#[cold]
pub(super) fn may_decide(
    operator: Operator,
    left: &Value<'_>,
    right: &Value<'_>,
    holds: bool,
) -> bool {
    let may_be_equal = match (operator, left, right) {
        (Operator::In, ..) => !holds && matches!(right, Value::List(_)),
        (_, Value::Optional(Some(_)), Value::Optional(Some(_))) => true,
        (_, Value::List(_), Value::List(_)) | (_, Value::Map(_), Value::Map(_)) => {
            left.cost_size() == right.cost_size()
        }
        _ => false,
    };
    may_be_equal && (left.holds_hidden() || right.holds_hidden())
}

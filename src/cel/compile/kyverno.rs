//! What Kyverno's dialect compiles otherwise than Kubernetes' does.

use ::cel::common::ast::{CallExpr, Expr, IdedExpr};

use super::{Compiler, Result, Typed};
use crate::cel::budget::LIST_COST;
use crate::cel::library::kyverno::refusal;
use crate::cel::plan::{Element, ListLiteral, Node};
use crate::cel::syntax::{dotted_name, join};
use crate::cel::types::Type;

impl<'c> Compiler<'c> {
    /// Compiles an expression if Kyverno gives it a meaning of its own.
    pub(super) fn kyverno_form(&mut self, expr: &'c IdedExpr) -> Result<Option<Typed>> {
        match &expr.expr {
            Expr::Call(call) => self.kyverno_call(expr.id, call),
            // Kyverno's own PolicyExceptions fill these lists, and Lanyard loads none.
            Expr::Select(_) => Ok(matches!(
                self.global_name(expr).as_deref(),
                Some("exceptions.allowedImages" | "exceptions.allowedValues")
            )
            .then(|| (Node::collection(Vec::<String>::new()), Type::list(Type::String)))),
            _ => Ok(None),
        }
    }

    fn kyverno_call(&mut self, id: u64, call: &'c CallExpr) -> Result<Option<Typed>> {
        let name = match (call.target.as_deref(), call.func_name.as_str(), call.args.as_slice()) {
            // It takes a value that is not optional too, and a default of any type.
            (Some(value), "orValue", [default]) => {
                let operands = [self.expression(value)?.0, self.expression(default)?.0];
                return Ok(Some((Node::OrValue(Box::new(operands)), Type::Dyn)));
            }
            (Some(target), name, _) => match self.global_name(target) {
                Some(library) => format!("{library}.{name}"),
                None => return Ok(None),
            },
            (None, name, _) => name.to_owned(),
        };
        if let Some(cause) = refusal(&name) {
            return Err(self.syntax.error(id, format!("`{name}` is not supported: {cause}")));
        }
        match (name.as_str(), call.args.as_slice()) {
            ("cel.bind", [variable, value, body]) => {
                let (value, value_type) = self.expression(value)?;
                self.bind(variable, value_type)?;
                let (body, ty) = self.expression(body)?;
                self.locals.pop();
                Ok(Some((Node::Bind(Box::new([value, body])), ty)))
            }
            ("math.greatest" | "math.least", [_, _, ..]) => {
                let numbers = self.expressions(&call.args)?.0.into_iter();
                let elements = numbers.map(|value| Element { value, optional: false }).collect();
                let list = Node::List(ListLiteral { elements, cost: LIST_COST });
                self.function(id, &name, false, vec![list], &[Type::Dyn]).map(Some)
            }
            _ => Ok(None),
        }
    }

    /// The dotted name that `expr` is, unless it starts with a macro's variable.
    pub(super) fn global_name(&self, expr: &IdedExpr) -> Option<String> {
        let parts = dotted_name(expr)?;
        self.locals.iter().all(|(local, _)| *local != parts[0].1).then(|| join(&parts))
    }
}

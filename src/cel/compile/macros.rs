//! Macros: calls whose first arguments name variables for the others.

use ::cel::common::ast::{CallExpr, Expr, IdedExpr};

use super::{Compiler, Result, Typed};
use crate::cel::library::ORDERED_TYPES;
use crate::cel::plan::{Loop, LoopKind, Node, OptionalMap};
use crate::cel::types::Type;

/// The arguments of a looping macro, by their role.
struct Form<'c> {
    kind: LoopKind,
    variables: &'c [IdedExpr],
    filter: Option<&'c IdedExpr>,
    body: &'c IdedExpr,
}

impl<'c> Form<'c> {
    fn of(name: &str, arguments: &'c [IdedExpr]) -> Option<Self> {
        let count = arguments.len();
        let (kind, variables) = match (name, count) {
            ("all", 2 | 3) => (LoopKind::All, count - 1),
            ("exists", 2 | 3) => (LoopKind::Exists, count - 1),
            ("exists_one", 2 | 3) | ("existsOne", 3) => (LoopKind::ExistsOne, count - 1),
            ("map", 2 | 3) | ("filter", 2) => (LoopKind::List, 1),
            ("transformList", 3 | 4) => (LoopKind::List, 2),
            ("transformMap", 3 | 4) => (LoopKind::TransformMap, 2),
            ("transformMapEntry", 3 | 4) => (LoopKind::TransformMapEntry, 2),
            ("sortBy", 2) => (LoopKind::SortBy { resolved: true }, 1),
            _ => return None,
        };
        let (variables, rest) = arguments.split_at(variables);
        let (filter, body) = match rest {
            [filter] if name == "filter" => (Some(filter), &variables[0]),
            [filter, body] => (Some(filter), body),
            _ => (None, rest.first()?),
        };
        Some(Self { kind, variables, filter, body })
    }
}

impl<'c> Compiler<'c> {
    /// Compiles a call if it is a macro.
    pub(super) fn expand_macro(&mut self, id: u64, call: &'c CallExpr) -> Result<Option<Typed>> {
        let name = call.func_name.as_str();
        match (name, call.target.as_deref(), call.args.as_slice()) {
            ("has", None, [argument]) => self.presence(argument).map(Some),
            ("optMap" | "optFlatMap", Some(target), [variable, body]) => {
                self.optional_map(target, variable, body, name == "optFlatMap").map(Some)
            }
            (_, Some(range), arguments) => {
                Form::of(name, arguments).map(|form| self.looping(id, range, &form)).transpose()
            }
            _ => Ok(None),
        }
    }

    fn looping(&mut self, id: u64, range_expr: &'c IdedExpr, form: &Form<'c>) -> Result<Typed> {
        let (range, range_type) = self.expression(range_expr)?;
        let (key, value) = self.entry_types(range_expr.id, &range_type)?;
        let outer = self.locals.len();
        if let [first, second] = form.variables {
            if first.expr == second.expr {
                let name = self.variable_name(second)?;
                return Err(self
                    .syntax
                    .error(second.id, format!("duplicate variable name: {name}")));
            }
            self.bind(first, key.clone())?;
            self.bind(second, value.clone())?;
        } else {
            let is_list = matches!(range_type, Type::List(_));
            self.bind(&form.variables[0], if is_list { &value } else { &key }.clone())?;
        }
        let filter = form.filter.map(|filter| self.condition(filter)).transpose()?;
        let (body, body_type) = self.expression(form.body)?;
        self.locals.truncate(outer);

        let mut kind = form.kind;
        let ty = match kind {
            LoopKind::All | LoopKind::Exists | LoopKind::ExistsOne => {
                self.expect(form.body.id, &Type::Bool, &body_type)?;
                Type::Bool
            }
            LoopKind::List => Type::list(body_type),
            LoopKind::TransformMap => Type::map(key, body_type),
            LoopKind::TransformMapEntry => {
                let ty = Type::map(self.inference.fresh(), self.inference.fresh());
                self.expect(form.body.id, &ty, &body_type)?;
                ty
            }
            LoopKind::SortBy { .. } => {
                kind = LoopKind::SortBy { resolved: body_type != Type::Dyn };
                let ty = Type::list(value);
                self.expect(range_expr.id, &ty, &range_type)?;
                if !ORDERED_TYPES.iter().any(|key| self.inference.unify(key, &body_type)) {
                    return Err(self.no_overload(id, "sortBy", true, &[ty, body_type]));
                }
                ty
            }
        };
        let node = Loop { kind, range, two_variables: form.variables.len() == 2, filter, body };
        Ok((Node::Loop(Box::new(node)), ty))
    }

    /// The types of a range's indexes or keys, and of its values.
    fn entry_types(&mut self, id: u64, range: &Type) -> Result<(Type, Type)> {
        match range {
            Type::List(element) => Ok((Type::Int, Type::clone(element))),
            Type::Map(key, value) => Ok((Type::clone(key), Type::clone(value))),
            Type::Dyn | Type::Parameter(_) => {
                self.inference.unify(&Type::Dyn, range);
                Ok((Type::Dyn, Type::Dyn))
            }
            _ => {
                let message = format!(
                    "expression of type '{}' cannot be range of a comprehension \
                     (must be list, map, or dynamic)",
                    self.describe(range)
                );
                Err(self.syntax.error(id, message))
            }
        }
    }

    fn optional_map(
        &mut self,
        target_expr: &'c IdedExpr,
        variable: &'c IdedExpr,
        body_expr: &'c IdedExpr,
        flatten: bool,
    ) -> Result<Typed> {
        let (target, target_type) = self.expression(target_expr)?;
        let content = self.inference.fresh();
        self.expect(target_expr.id, &Type::optional(content.clone()), &target_type)?;
        self.bind(variable, content)?;
        let (body, mut ty) = self.expression(body_expr)?;
        self.locals.pop();
        if flatten {
            let any_optional = Type::optional(self.inference.fresh());
            self.expect(body_expr.id, &any_optional, &ty)?;
        } else {
            ty = Type::optional(ty);
        }
        let node = OptionalMap { target, body, flatten };
        Ok((Node::OptionalMap(Box::new(node)), ty))
    }

    pub(super) fn bind(&mut self, variable: &'c IdedExpr, ty: Type) -> Result<()> {
        self.locals.push((self.variable_name(variable)?, ty));
        Ok(())
    }

    fn variable_name(&self, variable: &'c IdedExpr) -> Result<&'c str> {
        match &variable.expr {
            Expr::Ident(name) => Ok(name),
            _ => Err(self.syntax.error(variable.id, "argument must be a simple name")),
        }
    }
}

//! Names, field selections and presence tests.

use std::sync::Arc;

use ::cel::common::ast::{Expr, IdedExpr};

use super::{Compiler, Result, Typed};
use crate::cel::env::VARIABLES;
use crate::cel::library::{self, authorizer::REQUEST_RESOURCE};
use crate::cel::plan::{Constant, Key, Node, Path, Root, Step};
use crate::cel::syntax::{dotted_name, join};
use crate::cel::types::Type;

impl<'c> Compiler<'c> {
    /// A name, or a field of anything.
    pub(super) fn selection(&mut self, expr: &'c IdedExpr) -> Result<Typed> {
        if let Some(parts) = dotted_name(expr) {
            let (mut typed, used) = self.name(&parts)?;
            for (id, field) in &parts[used..] {
                typed = self.field(*id, typed, field, false)?;
            }
            return Ok(typed);
        }
        let Expr::Select(select) = &expr.expr else {
            return Err(self.syntax.error(expr.id, "unsupported syntax"));
        };
        let operand = self.expression(&select.operand)?;
        self.narrow_read(&operand.0, &select.field);
        self.field(expr.id, operand, &select.field, false)
    }

    /// `operand.?field`.
    pub(super) fn optional_field(
        &mut self,
        id: u64,
        operand: &'c IdedExpr,
        field: &str,
    ) -> Result<Typed> {
        if let Some((value, ty)) = self.declared_member(id, operand, field)? {
            return self.function(id, "optional.of", false, vec![value], &[ty]);
        }
        let operand = self.expression(operand)?;
        self.narrow_read(&operand.0, field);
        self.field(id, operand, field, true)
    }

    /// `has(argument)`.
    pub(super) fn presence(&mut self, argument: &'c IdedExpr) -> Result<Typed> {
        let Expr::Select(select) = &argument.expr else {
            let message = "invalid argument to has() macro";
            return Err(self.syntax.error(argument.id, message));
        };
        if self.declared_member(argument.id, &select.operand, &select.field)?.is_some() {
            return Ok((Node::Constant(Constant::Bool(true)), Type::Bool));
        }
        let (operand, ty) = self.expression(&select.operand)?;
        self.narrow_read(&operand, &select.field);
        self.field_type(argument.id, &ty, &select.field)?;
        let path = extend(operand, Key::Field(select.field.as_str().into()), false);
        Ok((Node::Has(Path { cost: 0, ..path }), Type::Bool))
    }

    /// Notes that of `operand`, which was just compiled, only `field` is read.
    fn narrow_read(&mut self, operand: &Node, field: &str) {
        if let Node::Path(Path { root: Root::Input(_), steps, .. }) = operand
            && steps.iter().all(|step| matches!(step.key, Key::Field(_)))
            && let Some(read) =
                self.paths.last_mut().filter(|read| read.matches('.').count() == steps.len())
        {
            *read = format!("{read}.{field}");
        }
    }

    /// Resolves the longest declared prefix of a dotted name, and tells how many parts it has.
    fn name(&mut self, parts: &[(u64, &str)]) -> Result<(Typed, usize)> {
        let (id, first) = parts[0];
        let mut locals = self.locals.iter().rev().enumerate();
        if let Some((distance, (_, ty))) = locals.find(|(_, (name, _))| *name == first) {
            let node = Node::Path(Path::new(Root::Local(distance)));
            return Ok(((node, self.inference.resolve(ty)), 1));
        }
        for used in (1..=parts.len()).rev() {
            let name = join(&parts[..used]);
            if let Some((position, ty)) = self.env.input(&name) {
                self.paths.push(self.env.own_name(&join(parts)).to_owned());
                let node = Node::Path(Path::new(Root::Input(position)));
                return Ok(((node, ty.clone()), used));
            }
            if let Some(ty) = library::named_type(&name, self.env.extensions) {
                return Ok(((Node::Constant(Constant::Type(name)), Type::meta(ty)), used));
            }
        }
        if first != VARIABLES || !self.env.shows(VARIABLES) {
            return Err(self.undeclared(id, first));
        }
        let Some((id, name)) = parts.get(1) else {
            let message = "'variables' must be followed by the name of a variable";
            return Err(self.syntax.error(id, message));
        };
        Ok((self.variable(*id, name)?, 2))
    }

    /// `operand.field` if that is a name of its own, and so always there: a variable, or an input
    /// such as Kyverno's `request.object`.
    fn declared_member(
        &mut self,
        id: u64,
        operand: &IdedExpr,
        field: &str,
    ) -> Result<Option<Typed>> {
        if self.is_variables(operand) {
            return self.variable(id, field).map(Some);
        }
        match self.global_name(operand) {
            Some(root) if self.env.input(&format!("{root}.{field}")).is_some() => {
                Ok(Some(self.name(&[(id, &root), (id, field)])?.0))
            }
            _ => Ok(None),
        }
    }

    fn is_variables(&self, expr: &IdedExpr) -> bool {
        matches!(&expr.expr, Expr::Ident(name) if name == VARIABLES)
            && self.env.shows(VARIABLES)
            && self.locals.iter().all(|(name, _)| *name != VARIABLES)
    }

    fn variable(&mut self, id: u64, name: &str) -> Result<Typed> {
        let Some(variable) = self.env.variable(name) else {
            return Err(self.undefined_field(id, name));
        };
        self.descend(id, variable.program.depth + 1)?;
        self.paths.extend(variable.program.paths.iter().cloned());
        self.rights.extend(variable.program.rights.iter().cloned());
        let path = Path::new(Root::Variable(Arc::clone(variable)));
        Ok((Node::Path(path), variable.ty.clone()))
    }

    fn field(
        &mut self,
        id: u64,
        (operand, ty): Typed,
        name: &str,
        optional: bool,
    ) -> Result<Typed> {
        if ty == Type::authorizer() && name == REQUEST_RESOURCE.0 && !optional {
            return self.function(id, REQUEST_RESOURCE.1, true, vec![operand], &[ty]);
        }
        let mut result = self.field_type(id, &ty, name)?;
        if optional || matches!(ty, Type::Optional(_)) {
            result = Type::optional(result);
        }
        let path = extend(operand, Key::Field(name.into()), optional);
        Ok((Node::Path(path), result))
    }

    fn field_type(&mut self, id: u64, operand: &Type, name: &str) -> Result<Type> {
        let operand = match operand {
            Type::Optional(inner) => inner,
            other => other,
        };
        match operand {
            Type::Map(_, value) => Ok(Type::clone(value)),
            Type::Object(object) => {
                object.field(name).ok_or_else(|| self.undefined_field(id, name))
            }
            Type::Dyn | Type::Parameter(_) => {
                self.inference.unify(&Type::Dyn, operand);
                Ok(Type::Dyn)
            }
            _ => {
                let ty = self.describe(operand);
                let message = format!("type '{ty}' does not support field selection");
                Err(self.syntax.error(id, message))
            }
        }
    }
}

/// The path that takes one more step from `operand`.
pub(super) fn extend(operand: Node, key: Key, optional: bool) -> Path {
    let mut path = match operand {
        Node::Path(path) => path,
        Node::Conditional(_) => Path { cost: 0, ..Path::new(Root::Computed(Box::new(operand))) },
        _ => Path::new(Root::Computed(Box::new(operand))),
    };
    path.steps.reserve_exact(1);
    path.steps.push(Step { key, optional });
    path
}

/// `node` as an index or a branch of `?:`, where the API server doesn't charge for a path's root.
pub(super) fn embedded(node: Node) -> Node {
    match node {
        Node::Path(path) => Node::Path(Path { cost: 0, ..path }),
        other => other,
    }
}

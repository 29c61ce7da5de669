//! Calls of library functions.

use ::cel::common::ast::{CallExpr, Expr, IdedExpr};

use super::{Compiler, Result, Typed};
use crate::cel::budget::Budget;
use crate::cel::eval;
use crate::cel::library::{self, Overload, Pattern, Preparation, resource, string_format};
use crate::cel::plan::{Call, Constant, Node};
use crate::cel::program::Activation;
use crate::cel::syntax::{dotted_name, join};
use crate::cel::types::Type;

impl<'c> Compiler<'c> {
    pub(super) fn call(&mut self, id: u64, call: &'c CallExpr) -> Result<Typed> {
        if let Some(compiled) = self.operator(id, call)? {
            return Ok(compiled);
        }
        if let Some(compiled) = self.expand_macro(id, call)? {
            return Ok(compiled);
        }
        let (name, receiver) = self.callee(call);

        // The arguments of `format` are the one place where a literal may mix types.
        let is_format = name == string_format::NAME;
        let was_mixed = self.mixed_literals;
        self.mixed_literals |= is_format;
        let (arguments, types) = self.expressions(receiver.into_iter().chain(&call.args))?;
        let checked = if is_format { self.check_format(id, call, &arguments) } else { Ok(()) };
        self.mixed_literals = was_mixed;

        let compiled = self.function(id, &name, receiver.is_some(), arguments, &types)?;
        checked.map(|()| compiled)
    }

    /// The function's name and its receiver: `sets.contains(a, b)` only looks like a method.
    fn callee(&self, call: &'c CallExpr) -> (String, Option<&'c IdedExpr>) {
        let name = call.func_name.trim_start_matches('.');
        let qualified = (call.target.as_deref())
            .and_then(dotted_name)
            .map(|namespace| format!("{}.{name}", join(&namespace)))
            .filter(|name| library::overloads(name, self.env.extensions).next().is_some());
        match qualified {
            Some(qualified) => (qualified, None),
            None => (name.to_owned(), call.target.as_deref()),
        }
    }

    pub(super) fn function(
        &mut self,
        id: u64,
        name: &str,
        method: bool,
        mut arguments: Vec<Node>,
        types: &[Type],
    ) -> Result<Typed> {
        let mut overloads = library::overloads(name, self.env.extensions).peekable();
        if overloads.peek().is_none() {
            return Err(self.undeclared(id, name));
        }
        let overloads = overloads.filter(|overload| overload.is_method == method);
        let Some((candidates, ty)) = self.inference.select(overloads, Overload::signature, types)
        else {
            return Err(self.no_overload(id, name, method, types));
        };

        let own_namespace = self.env.lookup_namespace.as_deref();
        self.rights.extend(resource::needed_right(name, &arguments, own_namespace));
        let preparation = candidates[0].preparation;
        let pattern = match (preparation, arguments.get(1).and_then(Node::as_str)) {
            (Preparation::Pattern, Some(source)) => {
                Some(Pattern::new(source).map_err(|error| {
                    self.syntax.error(id, format!("invalid {name} argument: {error}"))
                })?)
            }
            _ => None,
        };
        let folds = preparation == Preparation::Fold && arguments.iter().all(Node::is_constant);
        if folds && name == "dyn" {
            return Ok((arguments.remove(0), ty));
        }
        let node = Node::Call(Box::new(Call { candidates, arguments, pattern }));
        Ok((if folds { self.fold(id, name, node)? } else { node }, ty))
    }

    /// Converts a constant now. As in the API server, a failure refuses the whole expression.
    fn fold(&self, id: u64, name: &str, call: Node) -> Result<Node> {
        let activation = Activation::new(self.env, &[]);
        let constant = match eval::evaluate(&call, &activation, &mut Budget::new(u64::MAX)) {
            Ok(value) => Constant::of(&value),
            Err(_) if self.env.lenient_literals => None,
            Err(error) => {
                return Err(self.syntax.error(id, format!("invalid {name} argument: {error}")));
            }
        };
        drop(activation);
        Ok(constant.map_or(call, Node::Constant))
    }

    /// Checks a literal format string against a literal list of arguments.
    fn check_format(&mut self, id: u64, call: &'c CallExpr, arguments: &[Node]) -> Result<()> {
        let template = arguments.first().and_then(Node::as_str);
        let (Some(template), [list]) = (template, call.args.as_slice()) else {
            return Ok(());
        };
        let Expr::List(list) = &list.expr else {
            return Ok(());
        };
        if self.env.lenient_literals {
            return Ok(());
        }
        let types: Vec<_> = (list.elements.iter())
            .map(|element| self.format_arguments.remove(&element.id).unwrap_or(Type::Dyn))
            .map(|ty| self.inference.finish(&ty))
            .collect();
        string_format::check(template, &types).map_err(|message| self.syntax.error(id, message))
    }
}

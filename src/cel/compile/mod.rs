//! Checks a syntax tree and lowers it to a plan, in one pass.

mod calls;
mod inference;
mod kyverno;
mod literals;
mod macros;
mod operators;
mod paths;

use std::collections::{BTreeSet, HashMap};

use ::cel::common::ast::{Expr, IdedExpr};

use self::inference::Inference;
use super::AccessCheck;
use super::env::Env;
use super::error::CompileError;
use super::plan::Node;
use super::program::Program;
use super::syntax::{self, Syntax};
use super::types::Type;

/// How deeply evaluation may recurse. The parser limits one expression; this limits a chain of
/// variables, so that it fits a 2 MiB stack in a debug build.
const MAX_DEPTH: usize = 400;

type Result<T> = std::result::Result<T, CompileError>;

/// A compiled subexpression and its type.
type Typed = (Node, Type);

pub(super) fn compile(env: &Env, source: &str) -> Result<(Program, Type)> {
    syntax::parse(source, env.extensions.kyverno, |syntax| {
        let mut compiler = Compiler {
            env,
            syntax,
            inference: Inference::default(),
            locals: Vec::new(),
            paths: Vec::new(),
            rights: BTreeSet::new(),
            depth: 0,
            deepest: 0,
            mixed_literals: env.lenient_literals,
            format_arguments: HashMap::new(),
        };
        let (root, ty) = compiler.expression(&syntax.root)?;
        let program = Program {
            source: source.to_owned(),
            root,
            paths: compiler.paths.into_iter().collect(),
            rights: compiler.rights.into_iter().collect(),
            depth: compiler.deepest,
            variable_count: env.variable_count(),
        };
        Ok((program, compiler.inference.finish(&ty)))
    })
}

struct Compiler<'c> {
    env: &'c Env,
    syntax: &'c Syntax,
    inference: Inference,
    /// The variables of the enclosing macros, the innermost last.
    locals: Vec<(&'c str, Type)>,
    paths: Vec<String>,
    rights: BTreeSet<AccessCheck>,
    depth: usize,
    deepest: usize,
    /// Whether a list or map literal may mix types here.
    mixed_literals: bool,
    /// The types of the elements of such lists, by id, for checking a format string.
    format_arguments: HashMap<u64, Type>,
}

impl<'c> Compiler<'c> {
    fn expression(&mut self, expr: &'c IdedExpr) -> Result<Typed> {
        self.depth += 1;
        self.descend(expr.id, 0)?;
        if self.env.extensions.kyverno
            && let Some((node, ty)) = self.kyverno_form(expr)?
        {
            self.depth -= 1;
            return Ok((node, self.inference.resolve(&ty)));
        }
        let (node, ty) = match &expr.expr {
            Expr::Literal(literal) => literals::scalar(literal),
            Expr::List(list) => self.list(list)?,
            Expr::Map(map) => self.map(map)?,
            Expr::Struct(object) => self.object(expr.id, object)?,
            Expr::Call(call) => self.call(expr.id, call)?,
            _ => self.selection(expr)?,
        };
        self.depth -= 1;
        Ok((node, self.inference.resolve(&ty)))
    }

    fn expressions(
        &mut self,
        exprs: impl IntoIterator<Item = &'c IdedExpr>,
    ) -> Result<(Vec<Node>, Vec<Type>)> {
        exprs.into_iter().map(|expr| self.expression(expr)).collect()
    }

    fn condition(&mut self, expr: &'c IdedExpr) -> Result<Node> {
        let (node, ty) = self.expression(expr)?;
        self.expect(expr.id, &Type::Bool, &ty)?;
        Ok(node)
    }

    fn expect(&mut self, id: u64, expected: &Type, found: &Type) -> Result<()> {
        if self.inference.unify(expected, found) {
            return Ok(());
        }
        Err(self.mismatch(id, expected, found))
    }

    /// Notes that evaluation recurses `levels` deeper than the current expression.
    fn descend(&mut self, id: u64, levels: usize) -> Result<()> {
        self.deepest = self.deepest.max(self.depth + levels);
        if self.deepest > MAX_DEPTH {
            let message = format!("expression and variables nest more than {MAX_DEPTH} deep");
            return Err(self.syntax.error(id, message));
        }
        Ok(())
    }

    fn describe(&self, ty: &Type) -> String {
        self.inference.finish(ty).describe()
    }

    fn mismatch(&self, id: u64, expected: &Type, found: &Type) -> CompileError {
        let (expected, found) = (self.describe(expected), self.describe(found));
        let message = format!("expected type '{expected}' but found '{found}'");
        self.syntax.error(id, message)
    }

    fn undeclared(&self, id: u64, name: &str) -> CompileError {
        let message = format!("undeclared reference to '{name}' (in container '')");
        self.syntax.error(id, message)
    }

    fn undefined_field(&self, id: u64, name: &str) -> CompileError {
        self.syntax.error(id, format!("undefined field '{name}'"))
    }

    fn no_overload(&self, id: u64, name: &str, method: bool, arguments: &[Type]) -> CompileError {
        let types: Vec<_> = arguments.iter().map(|ty| self.describe(ty)).collect();
        let applied = match types.split_first() {
            Some((receiver, rest)) if method => format!("{receiver}.({})", rest.join(", ")),
            _ => format!("({})", types.join(", ")),
        };
        let message = format!("found no matching overload for '{name}' applied to '{applied}'");
        self.syntax.error(id, message)
    }
}

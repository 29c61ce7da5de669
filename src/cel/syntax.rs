//! Parsing, with the API server's limits.

use std::thread;

use ::cel::common::ast::{Expr, IdedExpr, SourceInfo};

use super::error::{CompileError, Result};

const MAX_CODE_POINTS: usize = 100_000;
const MAX_NESTING: u16 = 250;
/// In a debug build the parser takes tens of kilobytes of stack for each level of nesting.
/// Only the pages that it touches are ever mapped.
const STACK_BYTES: usize = 128 << 20;

/// A syntax tree whose macros are still plain calls, and where its nodes are in the source.
pub(super) struct Syntax {
    pub(super) root: IdedExpr,
    positions: SourceInfo,
}

impl Syntax {
    /// An error at the node with this id.
    pub(super) fn error(&self, id: u64, message: impl Into<String>) -> CompileError {
        let (offset, _) = self.positions.offset_for(id).unwrap_or_default();
        CompileError::at(&self.positions.source, offset as usize, message)
    }
}

/// Parses `source` and hands the tree to `lower`. Both recurse, so they run on a thread of their
/// own, whose stack is enough for the deepest expression whatever the caller's is.
pub(super) fn parse<T: Send>(
    source: &str,
    takes_backticks: bool,
    lower: impl FnOnce(&Syntax) -> Result<T, CompileError> + Send,
) -> Result<T, CompileError> {
    let size = source.chars().count();
    if size > MAX_CODE_POINTS {
        return Err(CompileError::new(format!(
            "expression code point size exceeds limit: size: {size}, limit {MAX_CODE_POINTS}"
        )));
    }
    thread::scope(|scope| {
        thread::Builder::new()
            .name("cel-compile".to_owned())
            .stack_size(STACK_BYTES)
            .spawn_scoped(scope, || lower(&parse_here(source, takes_backticks)?))
            .map_err(|error| CompileError::new(format!("cannot start the compiler: {error}")))?
            .join()
            .unwrap_or_else(|_| Err(CompileError::new("the expression cannot be parsed")))
    })
}

fn parse_here(source: &str, takes_backticks: bool) -> Result<Syntax, CompileError> {
    let parsed = ::cel::Env::default()
        .parser()
        .enable_optional_syntax(true)
        .enable_ident_escape_syntax(takes_backticks)
        .max_recursion_depth(MAX_NESTING - 1)
        .parse_with_source_info(source);
    let errors = match parsed {
        Ok((root, positions)) => return Ok(Syntax { root, positions }),
        Err(failure) => failure.errors,
    };
    if errors.iter().any(|error| error.msg.contains("Recursion limit")) {
        let message = format!("expression recursion limit exceeded: {MAX_NESTING}");
        return Err(CompileError::new(message));
    }
    let Some(first) = errors.into_iter().next() else {
        return Err(CompileError::new("Syntax error"));
    };
    Err(CompileError {
        line: first.pos.0.unsigned_abs().max(1),
        column: first.pos.1.unsigned_abs().max(1),
        ..CompileError::new(first.msg)
    })
}

/// The parts of a name such as `a.b.c`, each with its node's id, if that is all that `expr` is.
pub(super) fn dotted_name(mut expr: &IdedExpr) -> Option<Vec<(u64, &str)>> {
    let mut parts = Vec::new();
    loop {
        match &expr.expr {
            Expr::Select(select) => {
                parts.push((expr.id, select.field.as_str()));
                expr = &select.operand;
            }
            Expr::Ident(name) => {
                parts.push((expr.id, name.trim_start_matches('.')));
                parts.reverse();
                return Some(parts);
            }
            _ => return None,
        }
    }
}

/// Spells out the parts of a dotted name.
pub(super) fn join(parts: &[(u64, &str)]) -> String {
    let names: Vec<_> = parts.iter().map(|(_, name)| *name).collect();
    names.join(".")
}

//! CEL as kube-apiserver 1.34 evaluates it: the same types, results, error texts and costs.
//!
//! An [`Env`] declares inputs and variables, and compiles source text to a [`Program`]. A program
//! is evaluated against an [`Activation`], which borrows the inputs as JSON, and draws on a
//! [`Budget`].
//!
//! | Module | Job |
//! |---|---|
//! | `syntax` | Source to syntax tree, with the `cel` crate's parser |
//! | `compile` | Checks the tree's types and lowers it to a `plan` |
//! | `eval` | Runs a plan |
//! | `library` | Every function: its signature, its cost and its code |
//!
//! `docs/cel.md` describes the language as policy authors see it.

mod budget;
mod compile;
mod env;
mod error;
mod eval;
mod library;
mod plan;
mod portable;
mod program;
mod syntax;
#[cfg(test)]
mod tests;
mod types;
mod value;

pub(crate) use budget::{Allowance, Budget};
pub(crate) use env::Env;
pub(crate) use error::{CompileError, EvalError};
pub(crate) use library::Pattern;
pub(crate) use library::authorizer::{
    AccessCheck, AccessDecision, AccessTarget, Authorizer, ResourceAttributes, ServiceAccount,
};
pub(crate) use library::kyverno::{classic, jmespath};
pub(crate) use library::pod_security::Standard;
pub(crate) use library::resource::{ResourceQuery, Resources};
pub(crate) use library::secrets::expiry;
pub(crate) use portable::portable_part;
pub(crate) use program::{Activation, Program, fields};
pub(crate) use types::Type;
pub(crate) use value::Value;
pub(crate) use value::{drop_zero_fractions, parse_duration};

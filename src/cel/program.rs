//! A compiled expression, and what it is evaluated against.

pub(crate) mod fields;

use std::cell::OnceCell;
use std::collections::BTreeSet;
use std::fmt;
use std::sync::Arc;

use super::AccessCheck;
use super::budget::{Allowance, Budget};
use super::env::{Env, is_within};
use super::error::Result;
use super::eval;
use super::library::resource::Resources;
use super::plan::Node;
use super::value::Value;

/// A checked and compiled expression.
pub(crate) struct Program {
    pub(super) source: String,
    pub(super) root: Node,
    /// The dotted names by which it and its variables read the inputs.
    pub(super) paths: BTreeSet<String>,
    /// What its look-ups and those of its variables must be allowed.
    pub(crate) rights: Box<[AccessCheck]>,
    /// How deeply evaluating it can recurse, through its variables too.
    pub(super) depth: usize,
    /// That of its environment.
    pub(super) variable_count: usize,
}

impl Program {
    pub(crate) fn source(&self) -> &str {
        &self.source
    }

    /// Whether the expression, or a variable that it uses, mentions this input.
    pub(crate) fn reads(&self, input: &str) -> bool {
        self.paths().any(|path| is_within(path, input))
    }

    /// Whether it can see the part of an input at the dotted `path`, or anything in that.
    pub(crate) fn can_see(&self, path: &str) -> bool {
        self.paths().any(|read| is_within(path, read) || is_within(read, path))
    }

    /// Each part of an input that it can read, as far as field selections name it:
    /// `object.metadata.labels['a']` reads `object.metadata.labels`.
    pub(crate) fn paths(&self) -> impl Iterator<Item = &str> {
        self.paths.iter().map(String::as_str)
    }

    /// Evaluates the expression and takes its cost from `budget`, also when it fails.
    pub(crate) fn eval<'a>(
        &'a self,
        activation: &Activation<'a>,
        budget: &mut Budget,
    ) -> Result<Value<'a>> {
        eval::evaluate(&self.root, activation, budget)
    }
}

impl fmt::Debug for Program {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Program").field(&self.source()).finish()
    }
}

/// The values of an environment's inputs, and of the variables that were read so far.
pub(crate) struct Activation<'a> {
    pub(super) inputs: &'a [Value<'a>],
    pub(super) variables: Box<[OnceCell<Result<Value<'a>>>]>,
    pub(super) now: Option<jiff::Timestamp>,
    pub(super) allowance: Option<&'a Allowance>,
    pub(super) resources: Option<&'a dyn Resources>,
    pub(super) lookup_namespace: Option<Arc<str>>,
    pub(super) has_hidden: bool,
}

impl<'a> Activation<'a> {
    /// `inputs` are in the order in which `env` declares them.
    pub(crate) fn new(env: &Env, inputs: &'a [Value<'a>]) -> Self {
        let lookup_namespace = env.lookup_namespace.clone();
        Self { lookup_namespace, ..Self::with_slots(env.variable_count(), inputs) }
    }

    /// The same for one program, whose environment is no longer at hand.
    pub(crate) fn of(program: &Program, inputs: &'a [Value<'a>]) -> Self {
        Self::with_slots(program.variable_count, inputs)
    }

    fn with_slots(variable_count: usize, inputs: &'a [Value<'a>]) -> Self {
        Self {
            inputs,
            variables: (0..variable_count).map(|_| OnceCell::new()).collect(),
            now: None,
            allowance: None,
            resources: None,
            lookup_namespace: None,
            has_hidden: false,
        }
    }

    #[must_use]
    pub(crate) fn within(self, allowance: Option<&'a Allowance>) -> Self {
        Self { allowance, ..self }
    }

    /// Sets what `resource.Get` and its like read.
    #[must_use]
    pub(crate) fn reading(self, resources: &'a dyn Resources) -> Self {
        Self { resources: Some(resources), ..self }
    }

    /// Makes each string with [`HIDDEN`](crate::compact::HIDDEN) in it unknown.
    #[must_use]
    pub(crate) fn hiding(self, has_hidden: bool) -> Self {
        Self { has_hidden, ..self }
    }

    /// Sets what `now()` returns.
    #[must_use]
    pub(crate) fn with_now(mut self, now: jiff::Timestamp) -> Self {
        self.now = Some(now);
        self
    }
}

//! What an expression may refer to.

use std::sync::Arc;

use super::compile;
use super::error::CompileError;
use super::library::Extensions;
use super::plan::Node;
use super::program::Program;
use super::types::Type;

/// The name under which expressions find the variables.
pub(super) const VARIABLES: &str = "variables";

/// The inputs, variables and functions that expressions are compiled against.
#[derive(Clone, Debug, Default)]
pub(crate) struct Env {
    inputs: Vec<(String, Type)>,
    variables: Vec<Arc<Variable>>,
    hidden: Vec<String>,
    pub(super) extensions: Extensions,
    /// Skips Kubernetes' extra checks of literals, which the language itself doesn't make.
    pub(super) lenient_literals: bool,
    /// The only namespace in which expressions may read objects.
    pub(super) lookup_namespace: Option<Arc<str>>,
}

/// A named expression that is evaluated when it is first read.
#[derive(Debug)]
pub(super) struct Variable {
    pub(super) name: String,
    /// Where an activation keeps its value.
    pub(super) slot: usize,
    pub(super) ty: Type,
    pub(super) program: Program,
}

impl Env {
    /// The API server's functions and macros, and no inputs.
    pub(crate) fn new() -> Self {
        Self::default()
    }

    /// Declares the next input. An activation gives the values in the order of declaration.
    pub(crate) fn declare(&mut self, name: &str, ty: Type) {
        self.inputs.push((name.to_owned(), ty));
    }

    /// A copy in which `name`, and any input named `<name>.<more>`, is undeclared. The inputs keep
    /// their positions, so one activation serves the programs of both.
    pub(crate) fn without(&self, name: &str) -> Self {
        let mut env = self.clone();
        env.hidden.push(name.to_owned());
        env
    }

    /// A copy with what a MutatingAdmissionPolicy adds: `Object{...}`, `JSONPatch{...}` and
    /// `jsonpatch.escapeKey`.
    pub(crate) fn with_mutation_types(&self) -> Self {
        let mut env = self.clone();
        env.extensions.mutation = true;
        env
    }

    /// A copy with Lanyard's own functions for the content of Secrets, and `now()`.
    pub(crate) fn with_secret_functions(&self) -> Self {
        let mut env = self.clone();
        env.extensions.secrets = true;
        env
    }

    /// A copy with `podSecurity`, and the functions that read other objects.
    pub(crate) fn with_policy_functions(&self) -> Self {
        let mut env = self.clone();
        env.extensions.policy = true;
        env
    }

    pub(crate) fn confine_lookups(&mut self, namespace: Option<&str>) {
        self.lookup_namespace = namespace.map(Arc::from);
    }

    /// A copy in which the items of a list or a map need not have one type.
    pub(crate) fn with_mixed_literals(&self) -> Self {
        Self { lenient_literals: true, ..self.clone() }
    }

    /// A copy with Kyverno's functions and its looser types.
    pub(crate) fn with_kyverno_dialect(&self) -> Self {
        let mut env = self.clone();
        env.extensions.kyverno = true;
        env.lenient_literals = true;
        env
    }

    /// Defines `variables.<name>`. It can read the inputs and the variables defined before it.
    pub(crate) fn define_variable(&mut self, name: &str, source: &str) -> Result<(), CompileError> {
        let (program, ty) = compile::compile(self, source)?;
        self.variables.push(Arc::new(Variable {
            name: name.to_owned(),
            slot: self.variables.len(),
            ty: variable_type(&ty),
            program,
        }));
        Ok(())
    }

    /// Compiles an expression whose type is exactly one of `expected`, or any if that is empty.
    pub(crate) fn compile(&self, source: &str, expected: &[Type]) -> Result<Program, CompileError> {
        let (program, ty) = compile::compile(self, source)?;
        if expected.is_empty() || expected.contains(&ty) {
            return Ok(program);
        }
        // Kyverno's `orValue` gives `dyn`, so the value's type shows only when it is evaluated.
        if self.extensions.kyverno {
            match (expected, &ty) {
                // `&&` fails on anything but a bool.
                ([Type::Bool], Type::Dyn) => {
                    return Ok(Program { root: Node::And(vec![program.root]), ..program });
                }
                (_, Type::Dyn) => return Ok(program),
                ([Type::List(_)], Type::List(item)) if **item == Type::Dyn => return Ok(program),
                _ => {}
            }
        }
        let names: Vec<_> = expected.iter().map(Type::to_string).collect();
        Err(CompileError::new(match names.as_slice() {
            [only] => format!("must evaluate to {only} but got {ty}"),
            _ => format!("must evaluate to one of [{}] but got {ty}", names.join(" ")),
        }))
    }

    /// Compiles an expression that may turn out to be of the `expected` type: `dyn` passes, and for
    /// a list, any list. The caller must check the value.
    pub(crate) fn compile_loosely(
        &self,
        source: &str,
        expected: &Type,
    ) -> Result<Program, CompileError> {
        match compile::compile(self, source)? {
            (program, Type::Dyn) => Ok(program),
            (program, ty) if ty.map_parameters(|_| Type::Dyn) == *expected => Ok(program),
            (_, ty) => Err(CompileError::new(format!("must evaluate to {expected} but got {ty}"))),
        }
    }

    /// A dotted `path` as it starts at an input: Kyverno also has the objects under `request`.
    pub(super) fn own_name<'p>(&self, path: &'p str) -> &'p str {
        let is_object = |rest: &&str| is_within(rest, "object") || is_within(rest, "oldObject");
        let rest = path.strip_prefix("request.").filter(|_| self.extensions.kyverno);
        rest.filter(is_object).unwrap_or(path)
    }

    /// The position and the type of an input.
    pub(super) fn input(&self, name: &str) -> Option<(usize, &Type)> {
        let name = self.own_name(name);
        let position = self.inputs.iter().rposition(|(input, _)| input == name)?;
        self.shows(name).then(|| (position, &self.inputs[position].1))
    }

    pub(super) fn variable(&self, name: &str) -> Option<&Arc<Variable>> {
        self.variables.iter().rfind(|variable| variable.name == name)
    }

    pub(super) fn variable_count(&self) -> usize {
        self.variables.len()
    }

    pub(super) fn shows(&self, name: &str) -> bool {
        !self.hidden.iter().any(|hidden| is_within(name, hidden))
    }
}

/// Whether the dotted `path` is `root` or lies below it.
pub(super) fn is_within(path: &str, root: &str) -> bool {
    path.strip_prefix(root).is_some_and(|rest| rest.is_empty() || rest.starts_with('.'))
}

/// The API server remembers only the plain types of a variable; the others become `dyn`.
fn variable_type(ty: &Type) -> Type {
    match ty {
        Type::Optional(_) | Type::Meta(_) | Type::Opaque(_) | Type::Object(_) => Type::Dyn,
        _ => ty.map_parameters(variable_type),
    }
}

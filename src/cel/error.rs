//! What can go wrong when compiling and when evaluating.

use std::borrow::Cow;
use std::fmt;

pub(super) type Result<T, E = EvalError> = std::result::Result<T, E>;

/// The first reason why an expression was refused.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{message} (at {line}:{column})")]
pub(crate) struct CompileError {
    /// The cause, on one line.
    pub(crate) message: String,
    /// The line within the expression, from 1.
    pub(crate) line: usize,
    /// The character within that line, from 1.
    pub(crate) column: usize,
}

impl CompileError {
    /// An error about the expression as a whole.
    pub(super) fn new(message: impl Into<String>) -> Self {
        Self::at("", 0, message)
    }

    /// An error at a byte offset of `source`.
    pub(super) fn at(source: &str, offset: usize, message: impl Into<String>) -> Self {
        let before = &source[..source.floor_char_boundary(offset)];
        let line = before.rsplit('\n').next().unwrap_or_default();
        Self {
            message: message.into().replace('\n', "\\n").replace('\r', "\\r"),
            line: before.matches('\n').count() + 1,
            column: line.chars().count() + 1,
        }
    }
}

/// Why an evaluation failed, in the API server's words.
///
/// Like the API server's, the text may quote an operand. Use [`EvalError::redacted`] where an
/// operand may have come from a Secret.
#[derive(Clone, Debug)]
pub(crate) struct EvalError(Box<Failure>);

#[derive(Clone, Debug)]
struct Failure {
    kind: Kind,
    text: Cow<'static, str>,
    /// Stands in for a `text` that quotes an operand.
    redacted: Option<Cow<'static, str>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Kind {
    Ordinary,
    /// It depends on a hidden value, so it might have had any result.
    Unknown,
    CostLimit,
    BudgetExhausted,
}

impl EvalError {
    /// Whether the shared budget ran out, as opposed to any fault of this one expression.
    pub(crate) fn is_budget_exhausted(&self) -> bool {
        self.0.kind == Kind::BudgetExhausted
    }

    pub(crate) fn is_unknown(&self) -> bool {
        self.0.kind == Kind::Unknown
    }

    /// The text without any value that was computed from the inputs.
    pub(crate) fn redacted(&self) -> &str {
        self.0.redacted.as_ref().unwrap_or(&self.0.text)
    }

    /// An error whose text holds nothing but source text and type names.
    #[cold]
    pub(super) fn new(text: impl Into<Cow<'static, str>>) -> Self {
        Self::of_kind(Kind::Ordinary, text.into())
    }

    /// An error whose `text` quotes an operand, and a `summary` that doesn't.
    #[cold]
    pub(super) fn quoting(summary: impl Into<Cow<'static, str>>, text: String) -> Self {
        let mut error = Self::new(text);
        error.0.redacted = Some(summary.into());
        error
    }

    /// `<summary>: <operand>`.
    #[cold]
    pub(super) fn about(summary: &'static str, operand: impl fmt::Display) -> Self {
        Self::quoting(summary, format!("{summary}: {operand}"))
    }

    #[cold]
    pub(super) fn no_such_overload() -> Self {
        Self::new("no such overload")
    }

    #[cold]
    pub(super) fn unknown() -> Self {
        Self::of_kind(Kind::Unknown, "the value is hidden".into())
    }

    #[cold]
    pub(super) fn cost_limit() -> Self {
        let text = "operation cancelled: actual cost limit exceeded";
        Self::of_kind(Kind::CostLimit, text.into())
    }

    #[cold]
    pub(super) fn budget_exhausted() -> Self {
        let text = "validation failed due to running out of cost budget, \
                    no further validation rules will be run";
        Self::of_kind(Kind::BudgetExhausted, text.into())
    }

    /// Whether the evaluation must stop here: `||`, `&&` and the macros don't absorb the error.
    pub(super) fn cancels(&self) -> bool {
        matches!(self.0.kind, Kind::CostLimit | Kind::BudgetExhausted)
    }

    pub(super) fn text_len(&self) -> usize {
        self.0.text.len()
    }

    /// An ordinary error that reads `<context>: <self>`. What is unknown stays so.
    #[cold]
    pub(super) fn within(&self, context: &str) -> Self {
        if self.is_unknown() {
            return self.clone();
        }
        Self::quoting(format!("{context}: {}", self.redacted()), format!("{context}: {self}"))
    }

    fn of_kind(kind: Kind, text: Cow<'static, str>) -> Self {
        Self(Box::new(Failure { kind, text, redacted: None }))
    }
}

impl fmt::Display for EvalError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0.text)
    }
}

impl std::error::Error for EvalError {}

//! Inputs, variables, and the selection of fields and elements.

use super::{Evaluator, Scope};
use crate::cel::env::Variable;
use crate::cel::error::{EvalError, Result};
use crate::cel::plan::{Key, Node, Path, Root, Step};
use crate::cel::value::number::{double_to_int, format_double};
use crate::cel::value::{Map, Text, Value};
use crate::compact::View;

/// A value, with an optional's content not yet boxed.
pub(super) enum Found<'a> {
    Plain(Value<'a>),

    Optional(Option<Value<'a>>),
}

impl<'a> Found<'a> {
    pub(super) fn of(value: Value<'a>) -> Self {
        match value {
            Value::Optional(content) => Self::Optional(content.as_deref().cloned()),
            plain => Self::Plain(plain),
        }
    }

    pub(super) fn into_value(self) -> Result<Value<'a>> {
        match self {
            Self::Plain(value) => Ok(value),
            Self::Optional(content) => Value::optional(content),
        }
    }
}

impl<'a> Evaluator<'_, 'a> {
    pub(super) fn path(&mut self, path: &'a Path, scope: Scope<'_, 'a>) -> Result<Value<'a>> {
        if let Some(Some(found)) = self.shortcut(path, scope) {
            self.meter.charge(path.cost + path.steps.len() as u64)?;
            return Ok(Value::from_view(found));
        }
        if path.steps.is_empty() {
            self.meter.charge(path.cost)?;
            return self.root(&path.root, scope);
        }
        self.follow(path, false, scope)?.into_value()
    }

    pub(super) fn has(&mut self, path: &'a Path, scope: Scope<'_, 'a>) -> Result<bool> {
        if let Some(found) = self.shortcut(path, scope) {
            self.meter.charge(path.steps.len() as u64)?;
            return Ok(found.is_some());
        }
        Ok(!matches!(self.follow(path, true, scope)?, Found::Optional(None)))
    }

    /// A string that is there for the reading, and what reading it costs. It charges nothing.
    #[inline]
    pub(super) fn peek_str(&self, node: &'a Node, scope: Scope<'_, 'a>) -> Option<(&'a str, u64)> {
        let Node::Path(path) = node else {
            return Some((node.as_str()?, 0));
        };
        let text = match path.root {
            Root::Local(distance) if path.steps.is_empty() => match local(scope, distance)? {
                Value::String(Text::Borrowed(text)) => text,
                _ => return None,
            },
            _ => self.shortcut(path, scope)??.as_str()?,
        };
        Some((text, path.cost + path.steps.len() as u64))
    }

    /// Most paths are plain fields of borrowed JSON, all present but perhaps the last. Those are
    /// followed here without making a value at each step; for anything else it gives up, having
    /// charged nothing.
    #[inline]
    #[expect(clippy::option_option, reason = "it gives up, or finds nothing")]
    fn shortcut(&self, path: &Path, scope: Scope<'_, 'a>) -> Option<Option<View<'a>>> {
        let (last, before) = path.steps.split_last()?;
        let root = match path.root {
            Root::Input(position) => self.activation.inputs.get(position)?,
            Root::Local(distance) => local(scope, distance)?,
            _ => return None,
        };
        let Value::Map(Map::Compact(root)) = root else { return None };
        let last = plain_field(last)?;
        let holder = before.iter().try_fold(*root, |view, step| view.get(plain_field(step)?))?;
        holder.is_map().then(|| holder.get(last))
    }

    /// Follows any path. With `testing`, the last step may find nothing.
    pub(super) fn follow(
        &mut self,
        path: &'a Path,
        testing: bool,
        scope: Scope<'_, 'a>,
    ) -> Result<Found<'a>> {
        self.meter.charge(path.cost)?;
        let (mut current, mut optional) = match self.root(&path.root, scope)? {
            Value::Optional(None) => return Ok(Found::Optional(None)),
            Value::Optional(Some(content)) => (Value::clone(&content), true),
            plain => (plain, false),
        };
        for (index, step) in path.steps.iter().enumerate() {
            optional |= step.optional;
            let tested = testing && index + 1 == path.steps.len();
            let key = match &step.key {
                Key::Field(name) => name.as_str().into(),
                Key::Computed(node) => self.value(node, scope)?,
            };
            self.meter.read(key.byte_len())?;
            let next = select(&current, &key);
            // An optional step that finds nothing is free.
            self.meter.charge(u64::from(matches!(next, Ok(Some(_))) || !optional))?;
            current = match next? {
                Some(next) => next,
                None if optional || tested => return Ok(Found::Optional(None)),
                None => return Err(missing(&current, &key, &step.key)),
            };
        }
        Ok(if optional { Found::Optional(Some(current)) } else { Found::Plain(current) })
    }

    #[inline]
    fn root(&mut self, root: &'a Root, scope: Scope<'_, 'a>) -> Result<Value<'a>> {
        let bound = match root {
            Root::Input(position) => self.activation.inputs.get(*position),
            Root::Local(distance) => local(scope, *distance),
            Root::Variable(variable) => return self.variable(variable),
            Root::Computed(node) => return self.value(node, scope),
        };
        let value = bound.ok_or_else(unbound)?;
        match value.as_opaque() {
            Some(super::FailedBinding(error)) => Err(error.clone()),
            None => Ok(value.clone()),
        }
    }

    fn variable(&mut self, variable: &'a Variable) -> Result<Value<'a>> {
        self.meter.charge(1)?;
        let activation = self.activation;
        let slot = activation.variables.get(variable.slot).ok_or_else(unbound)?;
        if let Some(known) = slot.get() {
            return known.clone();
        }
        let result = match self.meter.lend(|budget| variable.program.eval(activation, budget)) {
            Err(error) if error.is_budget_exhausted() => return Err(error),
            result => result.map_err(|error| variable_failure(variable, &error)),
        };
        slot.get_or_init(|| result).clone()
    }
}

#[inline]
fn local<'s, 'a>(scope: Scope<'s, 'a>, distance: usize) -> Option<&'s Value<'a>> {
    let local = (0..distance).try_fold(scope?, |local, _| local.outer)?;
    Some(&local.value)
}

#[inline]
fn plain_field(step: &Step) -> Option<&str> {
    match &step.key {
        Key::Field(name) if !step.optional => Some(name),
        _ => None,
    }
}

/// One step. As in the API server, a scalar simply has no fields.
fn select<'a>(from: &Value<'a>, key: &Value<'_>) -> Result<Option<Value<'a>>> {
    let is_key = key.as_double().is_some() || matches!(key, Value::String(_) | Value::Bool(_));
    match from {
        _ if !is_key => {
            let name = match key {
                Value::Null => "<nil>",
                Value::List(_) => "[]interface {}",
                Value::Map(_) => "map[string]interface {}",
                other => other.type_name(),
            };
            Err(EvalError::new(format!("invalid qualifier type: {name}")))
        }
        Value::Map(map) => Ok(map.get(key)),
        Value::List(list) => Ok(position(key)?.and_then(|index| list.get(index))),
        _ => Ok(None),
    }
}

/// A list index; `None` if no list is that long.
fn position(key: &Value<'_>) -> Result<Option<usize>> {
    match *key {
        Value::Int(index) => Ok(index.try_into().ok()),
        Value::Uint(index) => Ok(index.try_into().ok()),
        Value::Double(index) if index.fract() == 0.0 => {
            Ok(double_to_int(index).and_then(|index| index.try_into().ok()))
        }
        Value::Double(index) => Err(EvalError::quoting(
            "unsupported index value in list",
            format!("unsupported index value {} in list", format_double(index)),
        )),
        _ => {
            let name = key.type_name();
            Err(EvalError::new(format!("unsupported index type '{name}' in list")))
        }
    }
}

#[cold]
fn missing(from: &Value<'_>, key: &Value<'_>, written: &Key) -> EvalError {
    let summary = match from {
        Value::List(_) => "index out of bounds",
        _ => "no such key",
    };
    match written {
        Key::Field(name) => EvalError::new(format!("{summary}: {name}")),
        Key::Computed(_) => EvalError::about(summary, key.scalar_text().unwrap_or_default()),
    }
}

#[cold]
fn unbound() -> EvalError {
    EvalError::new("no such attribute: the activation does not match the environment")
}

#[cold]
fn variable_failure(variable: &Variable, error: &EvalError) -> EvalError {
    error.within(&format!("composited variable {:?} fails to evaluate", variable.name))
}

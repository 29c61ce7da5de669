//! The looping macros.
//!
//! The API server expands each of them to a fold over an accumulator, and charges for the steps of
//! that fold like for any other expression. The constants here are what those steps cost.

use std::ops::ControlFlow;

use super::{Evaluator, Local, Scope};
use crate::cel::budget::LIST_COST;
use crate::cel::error::{EvalError, Result};
use crate::cel::library::extended_lists;
use crate::cel::plan::{Loop, LoopKind};
use crate::cel::value::Value;

/// Reading the accumulator.
const READ: u64 = 1;

/// One call on the accumulator: `result + 1`, `result == 1`, or adding to a list or a map.
const UPDATE: u64 = READ + 1;

/// What a loop has gathered so far.
#[derive(Default)]
struct Accumulator<'a> {
    /// How often the body was decisive: false for `all`, true for the other predicates.
    hits: usize,
    /// An error that a later element may yet make irrelevant.
    failure: Option<EvalError>,
    items: Vec<Value<'a>>,
    entries: Vec<(Value<'a>, Value<'a>)>,
}

impl<'a> Evaluator<'_, 'a> {
    pub(super) fn run_loop(&mut self, each: &'a Loop, outer: Scope<'_, 'a>) -> Result<Value<'a>> {
        let range = self.value(&each.range, outer)?;
        let mut accumulator = Accumulator::default();
        match &range {
            Value::List(list) if each.two_variables => self.iterate_pairs(
                each,
                (0_usize..).map(Value::from).zip(list.iter()),
                &mut accumulator,
                outer,
            )?,
            Value::List(list) => {
                self.iterate(each, list.iter(), &mut accumulator, outer)?;
            }
            Value::Map(map) if each.two_variables => {
                self.iterate_pairs(each, map.iter(), &mut accumulator, outer)?;
            }
            Value::Map(map) => {
                self.iterate(each, map.iter().map(|(key, _)| key), &mut accumulator, outer)?;
            }
            _ => return Err(not_iterable(each, &range)),
        }
        self.conclude(each.kind, &range, accumulator)
    }

    fn iterate(
        &mut self,
        each: &'a Loop,
        elements: impl Iterator<Item = Value<'a>>,
        accumulator: &mut Accumulator<'a>,
        outer: Scope<'_, 'a>,
    ) -> Result<()> {
        for value in elements {
            let only = Local { value, outer };
            if self.step(each, &only.value, accumulator, Some(&only))?.is_break() {
                break;
            }
        }
        Ok(())
    }

    fn iterate_pairs(
        &mut self,
        each: &'a Loop,
        entries: impl Iterator<Item = (Value<'a>, Value<'a>)>,
        accumulator: &mut Accumulator<'a>,
        outer: Scope<'_, 'a>,
    ) -> Result<()> {
        for (key, value) in entries {
            let first = Local { value: key, outer };
            let second = Local { value, outer: Some(&first) };
            if self.step(each, &first.value, accumulator, Some(&second))?.is_break() {
                break;
            }
        }
        Ok(())
    }

    #[inline]
    fn step(
        &mut self,
        each: &'a Loop,
        key: &Value<'a>,
        accumulator: &mut Accumulator<'a>,
        scope: Scope<'_, 'a>,
    ) -> Result<ControlFlow<()>> {
        if !matches!(each.kind, LoopKind::All | LoopKind::Exists) {
            return self.gather(each, key, accumulator, scope).map(ControlFlow::Continue);
        }
        // Whether to go on is asked before each element, and `exists` negates the accumulator.
        let decisive = each.kind == LoopKind::Exists;
        let asking = UPDATE + u64::from(decisive);
        if accumulator.hits > 0 {
            return self.meter.charge(asking).map(ControlFlow::Break);
        }
        self.meter.charge(asking + READ)?;
        match self.test(&each.body, scope) {
            Ok(result) => accumulator.hits += usize::from(result == decisive),
            Err(error) => self.defer(error, &mut accumulator.failure)?,
        }
        Ok(ControlFlow::Continue(()))
    }

    fn gather(
        &mut self,
        each: &'a Loop,
        key: &Value<'a>,
        accumulator: &mut Accumulator<'a>,
        scope: Scope<'_, 'a>,
    ) -> Result<()> {
        // An element that is filtered out may cost nothing at all.
        self.meter.visit(1)?;
        if let Some(filter) = &each.filter
            && !self.test(filter, scope)?
        {
            return Ok(());
        }
        let result = self.value(&each.body, scope)?;
        self.keep(each, key, result, accumulator)
    }

    fn keep(
        &mut self,
        each: &Loop,
        key: &Value<'a>,
        result: Value<'a>,
        accumulator: &mut Accumulator<'a>,
    ) -> Result<()> {
        match (each.kind, result) {
            (LoopKind::List | LoopKind::SortBy { .. }, item) => {
                accumulator.items.push(item);
                // `result + [item]`, in which a constant list is free.
                let wrapping = if each.body.is_constant() { 0 } else { LIST_COST };
                self.meter.charge(UPDATE + wrapping)
            }
            (LoopKind::TransformMap, value) => {
                accumulator.entries.push((key.clone(), value));
                self.meter.charge(UPDATE + READ)
            }
            (LoopKind::TransformMapEntry, Value::Map(map)) => {
                self.meter.allocate(map.len() * 2 * size_of::<Value>())?;
                accumulator.entries.extend(map.iter());
                self.meter.charge(UPDATE)
            }
            (LoopKind::ExistsOne, Value::Bool(hit)) => {
                accumulator.hits += usize::from(hit);
                self.meter.charge(if hit { UPDATE } else { 0 })
            }
            _ => Err(EvalError::no_such_overload()),
        }
    }

    fn conclude(
        &mut self,
        kind: LoopKind,
        range: &Value<'a>,
        accumulator: Accumulator<'a>,
    ) -> Result<Value<'a>> {
        let meter = &mut self.meter;
        meter.charge(if kind == LoopKind::ExistsOne { UPDATE } else { READ })?;
        match kind {
            LoopKind::All | LoopKind::Exists => match (accumulator.hits > 0, accumulator.failure) {
                (false, Some(error)) => Err(error),
                (hit, _) => Ok(Value::Bool(hit == (kind == LoopKind::Exists))),
            },
            LoopKind::ExistsOne => Ok(Value::Bool(accumulator.hits == 1)),
            LoopKind::List => Value::list(accumulator.items, meter),
            LoopKind::TransformMap => Value::map(None, accumulator.entries, meter),
            LoopKind::TransformMapEntry => {
                let mut entries = accumulator.entries;
                entries.sort_by(|(a, _), (b, _)| a.key_order(b));
                let repeated =
                    entries.windows(2).find(|pair| pair[0].0.key_order(&pair[1].0).is_eq());
                match repeated.and_then(|pair| pair[0].0.scalar_text()) {
                    Some(key) => Err(EvalError::quoting(
                        "insert failed: key already exists",
                        format!("insert failed: key {key} already exists"),
                    )),
                    None => Value::map(None, entries, meter),
                }
            }
            LoopKind::SortBy { resolved } => {
                // The list is bound to a name, which is read twice.
                meter.charge(2 * READ)?;
                extended_lists::sort_by_keys(range, accumulator.items, resolved, meter)
            }
        }
    }
}

#[cold]
fn not_iterable(each: &Loop, range: &Value<'_>) -> EvalError {
    let go_type = match range {
        Value::Null => "types.Null",
        Value::Bool(_) => "types.Bool",
        Value::Int(_) => "types.Int",
        Value::Double(_) => "types.Double",
        Value::String(_) => "types.String",
        other => other.type_name(),
    };
    EvalError::new(if each.two_variables {
        format!("unsupported comprehension range type: {go_type}")
    } else {
        format!("got '{go_type}', expected iterable type")
    })
}

//! `jmespath(query, data)`, in Kyverno's dialect, for what has no plain form in CEL.
//!
//! There a missing key is an error if the query is just a path. Any operator, function or projection
//! around the path reads it as null. Each step costs 1.

mod arithmetic;
mod functions;
mod strings;
mod syntax;
mod time;

pub(crate) use self::functions::check_call;
pub(crate) use self::syntax::Query;
use crate::cel::budget::{Meter, scan_cost};
use crate::cel::error::{EvalError, Result};
use crate::cel::library::secrets::json;
use crate::cel::library::{Invocation, Overload, SCAN, function};
use crate::cel::types::Type;
use crate::cel::value::{List, Value};

pub(super) fn overloads() -> Vec<Overload> {
    use Type::{Dyn, String};
    let forms = [&[String, Dyn][..], &[String, Dyn, Dyn]].into_iter().flat_map(|parameters| {
        let attempt =
            function("jmespath.try", parameters, Type::optional(Dyn), |call| match search(call) {
                Err(error) if error.cancels() => Err(error),
                found => Value::optional(found.ok().filter(|value| !value.is_null())),
            });
        [function("jmespath", parameters, Dyn, search), attempt]
    });
    forms.map(|overload| overload.cost(SCAN)).collect()
}

fn search<'a>(call: &mut Invocation<'_, 'a>) -> Result<Value<'a>> {
    let query = Query::parse(call.str(0)?).map_err(EvalError::new)?;
    let bound = call.arguments.get(2).cloned().unwrap_or(Value::Null);
    let mut search = Search { meter: call.meter, now: call.now, bound };
    search.eval(&query, &call.arguments[1]).map_err(|halt| match halt {
        Halt::Missing(key) => EvalError::about("no such key", key),
        Halt::Error(error) => error,
    })
}

enum Halt {
    Missing(String),
    Error(EvalError),
}

impl From<EvalError> for Halt {
    fn from(error: EvalError) -> Self {
        Self::Error(error)
    }
}

struct Search<'m, 'a> {
    meter: &'m mut Meter,
    now: Option<jiff::Timestamp>,
    /// A map with the values of `$name`.
    bound: Value<'a>,
}

impl<'a> Search<'_, 'a> {
    fn eval(&mut self, query: &Query, current: &Value<'a>) -> Result<Value<'a>, Halt> {
        self.meter.charge(1)?;
        match query {
            Query::Field(name) => field(current, name),
            Query::Bound(name) => field(&self.bound, name),
            Query::BoundField(name) => {
                field(current, field(&self.bound, name)?.as_str().unwrap_or_default())
            }
            Query::Chain(left, right) => {
                let left = self.eval(left, current)?;
                self.eval(right, &left)
            }
            Query::And(left, right) => match self.lenient(left, current)? {
                left if is_true(&left) => self.eval(right, current),
                left => Ok(left),
            },
            _ => Ok(self.combine(query, current)?),
        }
    }

    /// Reads a missing key as null.
    fn lenient(&mut self, query: &Query, current: &Value<'a>) -> Result<Value<'a>> {
        self.eval(query, current).or_else(|halt| match halt {
            Halt::Missing(_) => Ok(Value::Null),
            Halt::Error(error) => Err(error),
        })
    }

    /// Reads any error as null, as Kyverno does before `[]`, `[?` and `.*`.
    fn forgiving(&mut self, query: &Query, current: &Value<'a>) -> Result<Value<'a>> {
        self.lenient(query, current)
            .or_else(|it| if it.cancels() { Err(it) } else { Ok(Value::Null) })
    }

    /// The forms that never lack a key.
    fn combine(&mut self, query: &Query, current: &Value<'a>) -> Result<Value<'a>> {
        Ok(match (query, current) {
            (Query::Current, _) => current.clone(),
            (Query::Literal(literal), _) => self.own(literal)?,
            (Query::Index(index), Value::List(list)) => {
                let from_start = if *index < 0 { index + length(list) } else { *index };
                from_start.try_into().ok().and_then(|index| list.get(index)).unwrap_or(Value::Null)
            }
            (Query::Slice(bounds), Value::List(list)) => self.list(slice(list, *bounds)?)?,
            (Query::Pipe(left, right), _) => {
                let left = self.lenient(left, current)?;
                self.lenient(right, &left)?
            }
            (Query::Or(left, right), _) => match self.lenient(left, current)? {
                left if is_true(&left) => left,
                _ => self.lenient(right, current)?,
            },
            (Query::Not(operand), _) => (!is_true(&self.lenient(operand, current)?)).into(),
            (Query::Compare(mark, left, right), _) => {
                let left = self.lenient(left, current)?;
                let right = self.lenient(right, current)?;
                self.compare(mark, &left, &right)?
            }
            (Query::Flatten(list), _) => match self.forgiving(list, current)? {
                Value::List(list) => self.flatten(&list)?,
                _ => Value::Null,
            },
            (Query::Values(map), _) => match self.forgiving(map, current)? {
                Value::Map(map) => self.list(map.iter().map(|(_, value)| value).collect())?,
                _ => Value::Null,
            },
            (Query::Project { list, filter, each }, _) => {
                let read = if filter.is_some() { Self::forgiving } else { Self::lenient };
                match read(self, list, current)? {
                    Value::List(list) => self.project(&list, filter.as_deref(), each)?,
                    _ => Value::Null,
                }
            }
            (Query::List(items), _) if !current.is_null() => {
                let items = items.iter().map(|item| self.lenient(item, current));
                Value::list(items.collect::<Result<_>>()?, self.meter)?
            }
            (Query::Map(entries), _) if !current.is_null() => {
                let entries = (entries.iter()).map(|(key, value)| {
                    Ok((self.text(key.clone())?, self.lenient(value, current)?))
                });
                Value::map(None, entries.collect::<Result<_>>()?, self.meter)?
            }
            (Query::Call(name, arguments), _) => self.call(name, arguments, current)?,
            _ => Value::Null,
        })
    }

    fn project(
        &mut self,
        list: &List<'a>,
        filter: Option<&Query>,
        each: &Query,
    ) -> Result<Value<'a>> {
        let mut results = Vec::new();
        for item in list.iter() {
            if filter.map_or(Ok(true), |it| self.lenient(it, &item).map(|it| is_true(&it)))? {
                results.extend(Some(self.lenient(each, &item)?).filter(|it| !it.is_null()));
            }
        }
        self.list(results)
    }

    fn flatten(&mut self, list: &List<'a>) -> Result<Value<'a>> {
        let mut items = Vec::new();
        for item in list.iter() {
            let count = if let Value::List(inner) = &item { inner.len() } else { 1 };
            self.meter.allocate((count + 1) * size_of::<Value>())?;
            match item {
                Value::List(inner) => items.extend(inner.iter()),
                other => items.push(other),
            }
        }
        Value::metered_list(items)
    }

    fn compare(&mut self, mark: &str, left: &Value<'a>, right: &Value<'a>) -> Result<Value<'a>> {
        Ok(match (mark, left.as_double().zip(right.as_double())) {
            ("==", _) => left.equals(right, self.meter)?.into(),
            ("!=", _) => (!left.equals(right, self.meter)?).into(),
            ("<", Some((left, right))) => (left < right).into(),
            ("<=", Some((left, right))) => (left <= right).into(),
            (">", Some((left, right))) => (left > right).into(),
            (">=", Some((left, right))) => (left >= right).into(),
            _ => Value::Null,
        })
    }

    fn list(&mut self, items: Vec<Value<'a>>) -> Result<Value<'a>> {
        Value::list(items, self.meter)
    }

    fn text(&mut self, text: String) -> Result<Value<'a>> {
        self.meter.allocate(text.len())?;
        Ok(text.into())
    }

    /// A copy that does not borrow from the query.
    fn own(&mut self, literal: &serde_json::Value) -> Result<Value<'a>> {
        if let Some(text) = literal.as_str() {
            return self.text(text.to_owned());
        }
        let text = literal.to_string();
        self.meter.charge(scan_cost(text.len() as u64))?;
        json::parse(text.as_bytes(), self.meter)
    }
}

/// Only a map can lack a key.
fn field<'a>(holder: &Value<'a>, name: &str) -> Result<Value<'a>, Halt> {
    match holder {
        Value::Map(map) => map.get(&name.into()).ok_or_else(|| Halt::Missing(name.to_owned())),
        _ => Ok(Value::Null),
    }
}

fn is_true(value: &Value<'_>) -> bool {
    match value {
        Value::Null | Value::Bool(false) => false,
        Value::String(text) => !text.is_empty(),
        Value::List(list) => list.len() > 0,
        Value::Map(map) => map.len() > 0,
        _ => true,
    }
}

fn length(list: &List<'_>) -> i64 {
    list.len().try_into().unwrap_or(i64::MAX)
}

fn slice<'a>(list: &List<'a>, [start, until, step]: [Option<i64>; 3]) -> Result<Vec<Value<'a>>> {
    let step = step.unwrap_or(1);
    let length = length(list);
    let (first, end) = match step.signum() {
        0 => return Err(EvalError::new("the step of a slice cannot be 0")),
        1 => (0, length),
        _ => (length - 1, -1),
    };
    let clamp = |bound: i64| {
        (if bound < 0 { bound + length } else { bound }).clamp(first.min(end), first.max(end))
    };
    let until = until.map_or(end, clamp);
    let positions =
        std::iter::successors(Some(start.map_or(first, clamp)), |at| at.checked_add(step));
    let within = positions.take_while(|at| if step > 0 { *at < until } else { *at > until });
    Ok(within.filter_map(|at| list.get(at.try_into().ok()?)).collect())
}

/// A whole number is an int, so that it prints without a fraction.
fn number<'a>(value: f64) -> Value<'a> {
    let whole = crate::cel::value::number::double_to_int(value).filter(|_| value.fract() == 0.0);
    whole.map_or(Value::Double(value), Value::Int)
}

//! Choosing an overload at run time, charging for it and handing it its arguments.

use super::{Cost, Mismatch, Overload, Pattern};
use crate::cel::budget::Meter;
use crate::cel::error::{EvalError, Result};
use crate::cel::plan::{Call, Node};
use crate::cel::program::Activation;
use crate::cel::value::{List, Opaque, Text, Value};

/// The functions that pass an argument's strings on, or read few of them. A hidden one elsewhere in
/// the argument must not silence them.
const BLIND_TO_TEXT: [&str; 12] = [
    "size",
    "dyn",
    "type",
    "first",
    "last",
    "hasValue",
    "value",
    "optional.of",
    "podSecurity",
    "jmespath",
    "jmespath.try",
    "kyverno.notNull",
];

/// What the body of an overload works with. The arguments fit its signature.
pub(super) struct Invocation<'i, 'a> {
    pub(super) name: &'static str,
    pub(super) arguments: &'i [Value<'a>],
    pub(super) meter: &'i mut Meter,
    /// The regular expression, if it was a literal.
    pub(super) pattern: Option<&'i Pattern>,
    pub(super) now: Option<jiff::Timestamp>,
    pub(super) activation: &'i Activation<'a>,
    /// The arguments as they were written.
    pub(super) nodes: &'i [Node],
}

pub(in crate::cel) fn invoke<'a>(
    call: &Call,
    arguments: &[Value<'a>],
    meter: &mut Meter,
    activation: &Activation<'a>,
) -> Result<Value<'a>> {
    let fits = |overload: &&&Overload| {
        let mut pairs = arguments.iter().zip(&overload.guards);
        pairs.all(|(argument, parameter)| argument.fits(parameter))
    };
    let Some(overload) = call.candidates.iter().find(fits) else {
        return abandon(call, arguments, meter, mismatch(call, arguments));
    };
    charge(call, overload, arguments, meter)?;
    if activation.has_hidden
        && !BLIND_TO_TEXT.contains(&overload.name)
        && arguments.iter().any(Value::holds_hidden)
    {
        return Err(EvalError::unknown());
    }
    let result = (overload.body)(&mut Invocation {
        name: overload.name,
        arguments,
        meter,
        pattern: call.pattern.as_ref(),
        now: activation.now,
        activation,
        nodes: &call.arguments,
    })?;
    // A function whose result can far outgrow its arguments also accounts for it beforehand.
    if !matches!(result, Value::String(Text::Borrowed(_))) {
        meter.allocate(result.byte_len())?;
    }
    Ok(result)
}

/// Fails a call without making it. It is charged for all the same.
#[cold]
pub(in crate::cel) fn abandon<'a>(
    call: &Call,
    arguments: &[Value<'a>],
    meter: &mut Meter,
    error: EvalError,
) -> Result<Value<'a>> {
    match call.candidates[0] {
        Overload { cost: Cost::ChargedByBody, .. } => meter.charge(1)?,
        overload => charge(call, overload, arguments, meter)?,
    }
    Err(error)
}

#[inline]
fn charge(
    call: &Call,
    overload: &Overload,
    arguments: &[Value<'_>],
    meter: &mut Meter,
) -> Result<()> {
    meter.read(arguments.iter().map(Value::byte_len).sum())?;
    meter.charge(match overload.cost {
        Cost::Fixed(cost) => cost,
        Cost::ChargedByBody => 0,
        Cost::ByOverload { unresolved, .. } if call.candidates.len() > 1 => unresolved(arguments),
        Cost::Priced(price) | Cost::ByOverload { resolved: price, .. } => price(arguments),
    })
}

#[cold]
fn mismatch(call: &Call, arguments: &[Value<'_>]) -> EvalError {
    let name = call.candidates[0].name;
    match call.candidates[0].mismatch {
        _ if call.pattern.is_some() => EvalError::no_such_overload(),
        Mismatch::WithTypes => {
            let types: Vec<_> = arguments.iter().map(Value::type_name).collect();
            EvalError::new(format!("no such overload: {name}({})", types.join(", ")))
        }
        Mismatch::WithName if arguments[0].as_str().is_none() => {
            EvalError::new(format!("no such overload: {name}"))
        }
        _ => EvalError::no_such_overload(),
    }
}

impl<'i, 'a> Invocation<'i, 'a> {
    #[inline]
    pub(super) fn text(&self, index: usize) -> Result<&'i Text<'a>> {
        match self.arguments.get(index) {
            Some(Value::String(text)) => Ok(text),
            _ => Err(EvalError::no_such_overload()),
        }
    }

    #[inline]
    pub(super) fn str(&self, index: usize) -> Result<&'i str> {
        Ok(self.text(index)?)
    }

    /// The content of a string or a byte string.
    pub(super) fn bytes(&self, index: usize) -> Result<&'i [u8]> {
        match self.arguments.get(index) {
            Some(Value::Bytes(bytes)) => Ok(bytes),
            _ => self.str(index).map(str::as_bytes),
        }
    }

    pub(super) fn int(&self, index: usize) -> Result<i64> {
        self.optional_int(index).ok_or_else(EvalError::no_such_overload)
    }

    /// An argument that only some of a function's overloads have.
    pub(super) fn optional_int(&self, index: usize) -> Option<i64> {
        match self.arguments.get(index) {
            Some(Value::Int(number)) => Some(*number),
            _ => None,
        }
    }

    pub(super) fn list(&self, index: usize) -> Result<&'i List<'a>> {
        match self.arguments.get(index) {
            Some(Value::List(list)) => Ok(list),
            _ => Err(EvalError::no_such_overload()),
        }
    }

    pub(super) fn opaque<T: Opaque>(&self, index: usize) -> Result<&'i T> {
        let opaque = self.arguments.get(index).and_then(Value::as_opaque);
        opaque.ok_or_else(EvalError::no_such_overload)
    }

    /// Builds a list, and stops as soon as it outgrows the budget.
    pub(super) fn collect(
        &mut self,
        items: impl IntoIterator<Item = Value<'a>>,
    ) -> Result<Value<'a>> {
        let mut list = Vec::new();
        for item in items {
            let owned =
                if matches!(item, Value::String(Text::Borrowed(_))) { 0 } else { item.byte_len() };
            self.meter.allocate(size_of::<Value>() + owned)?;
            list.push(item);
        }
        Value::metered_list(list)
    }
}

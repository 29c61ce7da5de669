//! Walks a plan.
//!
//! The functions that recurse are kept small, because a debug build gives every temporary of a
//! function its own place on the stack.

mod hidden;
mod loops;
mod operators;
mod paths;

use self::paths::Found;
use super::budget::{Budget, Meter};
use super::error::{EvalError, Result};
use super::library;
use super::plan::{Call, Element, ListLiteral, MapLiteral, Node, OptionalMap, shortlex};
use super::program::Activation;
use super::value::{Opaque, Value};

pub(super) use operators::add;

pub(super) fn evaluate<'a>(
    root: &'a Node,
    activation: &Activation<'a>,
    budget: &mut Budget,
) -> Result<Value<'a>> {
    let run = |meter| {
        let mut evaluator = Evaluator { activation, meter };
        (evaluator.value(root, None), evaluator.meter)
    };
    if let Some(allowance) = activation.allowance {
        return allowance.meter(budget, run);
    }
    let (result, meter) = run(Meter::new(budget));
    *budget = meter.balance();
    result
}

impl<'a> Activation<'a> {
    /// The variables that were read so far keep their values.
    pub(crate) fn replace_inputs(&mut self, inputs: &'a [Value<'a>]) {
        self.inputs = inputs;
    }
}

struct Evaluator<'e, 'a> {
    activation: &'e Activation<'a>,
    meter: Meter,
}

/// The variables of the enclosing macros: a list that lives on the stack, the innermost first.
type Scope<'s, 'a> = Option<&'s Local<'s, 'a>>;

struct Local<'s, 'a> {
    value: Value<'a>,
    outer: Scope<'s, 'a>,
}

/// Stands in for a value of `cel.bind` that failed, which is an error only where it is read.
struct FailedBinding(EvalError);

impl Opaque for FailedBinding {
    fn type_name(&self) -> &'static str {
        "error"
    }

    fn equals(&self, _: &dyn std::any::Any) -> bool {
        false
    }
}

impl<'a> Evaluator<'_, 'a> {
    /// Spares the commonest operands the general dispatch.
    #[inline]
    fn value(&mut self, node: &'a Node, scope: Scope<'_, 'a>) -> Result<Value<'a>> {
        match node {
            Node::Constant(constant) => Ok(constant.value()),
            _ if self.activation.has_hidden => self.known_value(node, scope),
            Node::Path(path) => self.path(path, scope),
            _ => self.compute(node, scope),
        }
    }

    fn compute(&mut self, node: &'a Node, scope: Scope<'_, 'a>) -> Result<Value<'a>> {
        match node {
            Node::Constant(_) | Node::Path(_) => self.value(node, scope),
            Node::Has(_) | Node::Not(_) | Node::And(_) | Node::Or(_) | Node::OneOf(..) => {
                self.test(node, scope).map(Value::Bool)
            }
            Node::Conditional(parts) => self.conditional(parts, scope),
            Node::Binary(binary) => self.binary(binary, scope),
            Node::OptionalOr(operands) => self.optional_or(operands, scope),
            Node::OrValue(operands) => self.or_value(operands, scope),
            Node::Call(call) => self.call(call, scope),
            Node::List(list) => self.list(list, scope),
            Node::Map(map) => self.map(map, scope),
            Node::Loop(each) => self.run_loop(each, scope),
            Node::OptionalMap(map) => self.optional_map(map, scope),
            Node::Bind(parts) => self.bind(parts, scope),
        }
    }

    /// Evaluates a condition, for the most part without making a value of it.
    fn test(&mut self, node: &'a Node, scope: Scope<'_, 'a>) -> Result<bool> {
        match node {
            Node::Has(path) => self.has(path, scope),
            Node::Not(operand) => {
                let result = self.test(operand, scope);
                self.meter.charge(1)?;
                Ok(!result?)
            }
            Node::And(terms) => self.logic(terms, false, scope),
            Node::Or(terms) => self.logic(terms, true, scope),
            Node::OneOf(needle, strings) => self.one_of(needle, strings, scope),
            Node::Binary(binary) if binary.is_relation() => self.relation(binary, scope),
            _ => match self.value(node, scope)? {
                Value::Bool(result) => Ok(result),
                _ => Err(EvalError::no_such_overload()),
            },
        }
    }

    /// `&&` and `||`: one `decisive` term settles the result, even if another one fails.
    fn logic(&mut self, terms: &'a [Node], decisive: bool, scope: Scope<'_, 'a>) -> Result<bool> {
        self.meter.visit(terms.len())?;
        let mut failure = None;
        for term in terms {
            match self.test(term, scope) {
                Ok(result) if result == decisive => return Ok(decisive),
                Ok(_) => {}
                Err(error) => self.defer(error, &mut failure)?,
            }
        }
        failure.map_or(Ok(!decisive), Err)
    }

    /// Puts an error aside, unless there is an earlier one or evaluation has to stop.
    #[cold]
    fn defer(&mut self, error: EvalError, first: &mut Option<EvalError>) -> Result<()> {
        if error.cancels() {
            return Err(error);
        }
        self.meter.read(error.text_len())?;
        // What is unknown might have settled the result.
        if first.is_none() || error.is_unknown() {
            *first = Some(error);
        }
        Ok(())
    }

    fn one_of(
        &mut self,
        needle: &'a Node,
        strings: &[String],
        scope: Scope<'_, 'a>,
    ) -> Result<bool> {
        let needle = self.value(needle, scope)?;
        Ok(needle.as_str().is_some_and(|needle| {
            strings.binary_search_by(|string| shortlex(string, needle)).is_ok()
        }))
    }

    fn conditional(&mut self, parts: &'a [Node; 3], scope: Scope<'_, 'a>) -> Result<Value<'a>> {
        let [condition, then, otherwise] = parts;
        self.meter.visit(1)?;
        let branch = if self.test(condition, scope)? { then } else { otherwise };
        self.value(branch, scope)
    }

    /// Evaluates what should be an optional. A path needn't box what it finds for that.
    fn unboxed(&mut self, node: &'a Node, scope: Scope<'_, 'a>) -> Result<Found<'a>> {
        if let Node::Path(path) = node
            && path.steps.iter().any(|step| step.optional)
        {
            return self.follow(path, false, scope);
        }
        self.value(node, scope).map(Found::of)
    }

    fn optional(&mut self, node: &'a Node, scope: Scope<'_, 'a>) -> Result<Option<Value<'a>>> {
        match self.unboxed(node, scope)? {
            Found::Optional(content) => Ok(content),
            Found::Plain(_) => Err(EvalError::no_such_overload()),
        }
    }

    fn optional_or(&mut self, operands: &'a [Node; 2], scope: Scope<'_, 'a>) -> Result<Value<'a>> {
        match self.unboxed(&operands[0], scope)? {
            Found::Optional(None) => self.value(&operands[1], scope),
            found => found.into_value(),
        }
    }

    fn or_value(&mut self, operands: &'a [Node; 2], scope: Scope<'_, 'a>) -> Result<Value<'a>> {
        match self.unboxed(&operands[0], scope)? {
            Found::Optional(Some(value)) | Found::Plain(value) => Ok(value),
            Found::Optional(None) => self.value(&operands[1], scope),
        }
    }

    fn optional_map(&mut self, map: &'a OptionalMap, outer: Scope<'_, 'a>) -> Result<Value<'a>> {
        // The API server expands this to `target.hasValue() ? ...target.value()... : none()`.
        let before = self.meter.spent();
        let Some(value) = self.optional(&map.target, outer)? else {
            self.meter.charge(2)?;
            return Ok(Value::Optional(None));
        };
        let again = self.meter.spent() - before;
        self.meter.charge(again + 2 + u64::from(!map.flatten))?;
        let result = self.value(&map.body, Some(&Local { value, outer }))?;
        if map.flatten { Ok(result) } else { Value::optional(Some(result)) }
    }

    fn bind(&mut self, [value, body]: &'a [Node; 2], outer: Scope<'_, 'a>) -> Result<Value<'a>> {
        self.meter.visit(1)?;
        let value = match self.value(value, outer) {
            Err(error) if !error.cancels() => Value::opaque(FailedBinding(error)),
            value => value?,
        };
        self.value(body, Some(&Local { value, outer }))
    }

    fn call(&mut self, call: &'a Call, scope: Scope<'_, 'a>) -> Result<Value<'a>> {
        let mut failure = None;
        match call.arguments.as_slice() {
            [only] => {
                let arguments = [self.operand(only, scope, &mut failure)?];
                self.invoke(call, &arguments, failure)
            }
            [first, second] => {
                let first = self.operand(first, scope, &mut failure)?;
                let arguments = [first, self.operand(second, scope, &mut failure)?];
                self.invoke(call, &arguments, failure)
            }
            nodes => {
                let arguments = self.values(nodes, scope)?;
                self.invoke(call, &arguments, None)
            }
        }
    }

    /// The API server evaluates and charges for a call of one or two operands in full, even if one of
    /// them fails. So the error is put aside, and null stands in for the operand.
    #[inline]
    fn operand(
        &mut self,
        node: &'a Node,
        scope: Scope<'_, 'a>,
        failure: &mut Option<EvalError>,
    ) -> Result<Value<'a>> {
        match self.value(node, scope) {
            Err(error) => self.defer(error, failure).map(|()| Value::Null),
            value => value,
        }
    }

    #[inline]
    fn invoke(
        &mut self,
        call: &Call,
        arguments: &[Value<'a>],
        failure: Option<EvalError>,
    ) -> Result<Value<'a>> {
        match failure {
            None => library::invoke(call, arguments, &mut self.meter, self.activation),
            Some(error) => library::abandon(call, arguments, &mut self.meter, error),
        }
    }

    fn values(&mut self, nodes: &'a [Node], scope: Scope<'_, 'a>) -> Result<Vec<Value<'a>>> {
        let mut values = Vec::with_capacity(nodes.len());
        for node in nodes {
            values.push(self.value(node, scope)?);
        }
        Ok(values)
    }

    fn list(&mut self, list: &'a ListLiteral, scope: Scope<'_, 'a>) -> Result<Value<'a>> {
        self.meter.charge(list.cost)?;
        self.meter.visit(list.elements.len())?;
        let mut items = Vec::with_capacity(list.elements.len());
        for element in &list.elements {
            items.extend(self.element(element, scope)?);
        }
        Value::list(items, &mut self.meter)
    }

    fn map(&mut self, map: &'a MapLiteral, scope: Scope<'_, 'a>) -> Result<Value<'a>> {
        self.meter.charge(map.cost)?;
        self.meter.visit(map.entries.len())?;
        let mut entries = Vec::with_capacity(map.entries.len());
        for (key, element) in &map.entries {
            let key = self.value(key, scope)?;
            entries.extend(self.element(element, scope)?.map(|value| (key, value)));
        }
        Value::map(map.object_name.as_deref(), entries, &mut self.meter)
    }

    fn element(&mut self, element: &'a Element, scope: Scope<'_, 'a>) -> Result<Option<Value<'a>>> {
        if element.optional {
            self.optional(&element.value, scope)
        } else {
            self.value(&element.value, scope).map(Some)
        }
    }
}

//! From a pattern for one value, such as `?*` or `<=1Gi`, to plain CEL.

use serde_json::Value;

use super::{
    super::logic::{Logic, literal, quote},
    scope::Scope,
    term::{Term, Type},
};
use crate::cel::classic::{
    is_duration, is_quantity,
    pattern::{self, scalar_matches},
};

impl Scope {
    /// `None` unless the value's type settles how the pattern is read.
    pub(super) fn scalar(&self, value: &Term, pattern: &Value) -> Option<Logic> {
        let text = &value.text;
        match (&value.ty, pattern) {
            (Type::Bool, _) => {
                Some(match [true, false].map(|it| scalar_matches(&it.into(), pattern)) {
                    [if_true, if_false] if if_true == if_false => Logic::Fixed(if_true),
                    [wanted, _] => Logic::compare(text, "==", &wanted.to_string()),
                })
            }
            (Type::List(item), _) if **item != Type::Any => Some(Logic::each(
                true,
                text,
                "value",
                self.scalar(&Term::new("value", (**item).clone()), pattern)?,
            )),
            (Type::Int, Value::Number(_)) if pattern.is_i64() => {
                Some(Logic::compare(text, "==", &literal(pattern)))
            }
            (Type::Any, Value::Bool(_)) => Some(Logic::compare(text, "==", &literal(pattern))),
            (Type::Any, Value::String(_)) if self.is_native => {
                let scalars = format!("(type({text}) == list ? {text} : [{text}])");
                let is_scalar =
                    Logic::compare("type(value)", "in", "[dyn(string), dyn(int), dyn(bool)]");
                let matches = self.scalar(&Term::new("string(value)", Type::Text), pattern)?;
                Some(Logic::each(true, &scalars, "value", is_scalar.and(matches)))
            }
            (ty, Value::String(pattern)) if ty.is_text() || *ty == Type::Int => {
                alternatives(value, pattern)
            }
            _ => None,
        }
    }
}

fn alternatives(value: &Term, pattern: &str) -> Option<Logic> {
    let is_word = |it: &&str| {
        !it.contains(['&', '!', '<', '>'])
            && !it.contains(|it: char| it.is_ascii_digit())
            && !is_quantity(it)
    };
    let words: Vec<_> = pattern.split('|').map(str::trim).collect();
    if value.ty.is_text() && words.iter().all(is_word) {
        return Some(Logic::like_any(&value.text, words));
    }
    let all = |terms: &mut dyn Iterator<Item = pattern::Term<'_>>| {
        let tests = terms.map(|term| match term {
            pattern::Term::Compare(mark, operand) => compare(value, mark, operand),
            pattern::Term::Range { low, high, negated: false } => {
                Some(compare(value, ">=", low)?.and(compare(value, "<=", high)?))
            }
            pattern::Term::Range { low, high, negated: true } => {
                Some(compare(value, "<", low)?.or(compare(value, ">", high)?))
            }
        });
        tests.collect::<Option<Vec<_>>>().map(Logic::all)
    };
    pattern::Term::all_in(pattern)
        .map(|mut terms| all(&mut terms))
        .collect::<Option<Vec<_>>>()
        .map(Logic::any)
}

fn compare(value: &Term, mark: &str, operand: &str) -> Option<Logic> {
    let text = &value.text;
    let as_text = |text: &str| match mark {
        "==" => Logic::like_any(text, [operand]),
        "!=" => !Logic::like_any(text, [operand]),
        _ => Logic::Fixed(false),
    };
    let as_quantity = || {
        Logic::compare(
            &format!("quantity({text}).compareTo(quantity({}))", quote(operand)),
            mark,
            "0",
        )
    };
    Some(match (&value.ty, is_quantity(operand)) {
        (Type::Int, true) => Logic::compare(text, mark, &operand.parse::<i64>().ok()?.to_string()),
        (Type::Quantity, true) => as_quantity(),
        _ if is_duration(operand) => return None,
        (Type::Int, false) => as_text(&format!("string({text})")),
        (_, false) => as_text(text),
        (_, true) => {
            let is_amount = Logic::call(format!("isQuantity({text})"));
            if mark == "!=" { (!is_amount).or(as_quantity()) } else { is_amount.and(as_quantity()) }
        }
    })
}

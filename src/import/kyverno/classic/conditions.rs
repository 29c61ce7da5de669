//! `preconditions`, and the conditions of `deny` and of an exception.

use serde::Deserialize;
use serde_json::Value;

use super::{
    super::logic::{Logic, enclose, literal, quote},
    scope::Scope,
    template::constant,
    term::{Meaning, Term, Type},
    within,
};
use crate::{
    api::policy::RuleOperation,
    cel::classic::{has_wildcard, is_duration, is_quantity, operators::Operator},
    manifest::{FieldError, FieldPath},
};

#[derive(Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Conditions {
    any: Option<Vec<Condition>>,
    all: Vec<Condition>,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct Condition {
    key: Value,
    operator: String,
    value: Value,
    pub(super) message: String,
}

/// What becomes of a condition whose variable cannot be read.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum OnError {
    Fail,
    /// The conditions as a whole do not hold.
    False,
}

impl Conditions {
    /// The older form is a plain list, of which all must hold.
    pub(crate) fn read(given: &Value, at: &FieldPath) -> Result<Self, FieldError> {
        let conditions = match given {
            Value::Null => Self::default(),
            Value::Array(_) => Self { any: None, all: within(given, at)? },
            _ => within(given, at)?,
        };
        let unknown = conditions.each().find(|it| Operator::named(&it.operator).is_none());
        match unknown.map(|condition| condition.operator.clone()) {
            Some(operator) => Err(at.error(format!("{operator:?} is not an operator"))),
            None => Ok(conditions),
        }
    }

    pub(super) fn each(&self) -> impl Iterator<Item = &Condition> {
        self.any.iter().flatten().chain(&self.all)
    }

    /// Takes out the conditions on the operation, and keeps of `operations` those that meet them.
    pub(super) fn narrow(&mut self, operations: &mut Vec<RuleOperation>) {
        self.all.extend(self.any.take_if(|any| any.len() == 1).into_iter().flatten());
        self.all.retain(|condition| {
            let key = condition.key.as_str().unwrap_or_default().replace(' ', "");
            let is_operation =
                ["{{request.operation}}", "{{request.operation||'BACKGROUND'}}"].contains(&&*key);
            let test = Operator::named(&condition.operator).zip(constant(&condition.value));
            let Some((operator, value)) = test.filter(|_| is_operation) else { return true };
            operations.retain(|operation| operator.holds(&serde_json::json!(operation), &value));
            false
        });
    }
}

impl Scope {
    pub(super) fn conditions(
        &mut self,
        conditions: &Conditions,
        on_error: OnError,
    ) -> Result<Logic, String> {
        let mut any = Logic::Fixed(conditions.any.is_none());
        for condition in conditions.any.iter().flatten().rev() {
            let (is_readable, holds) = self.condition(condition, on_error)?;
            any = is_readable.and(holds.or(any));
        }
        let mut all = vec![any];
        for condition in &conditions.all {
            all.extend(<[Logic; 2]>::from(self.condition(condition, on_error)?));
        }
        Ok(Logic::all(all))
    }

    /// Whether its variables can be read, as far as that is asked, and whether it then holds.
    pub(super) fn condition(
        &mut self,
        condition: &Condition,
        on_error: OnError,
    ) -> Result<(Logic, Logic), String> {
        let operator = Operator::named(&condition.operator).ok_or("unknown operator")?;
        let mut key = self.value(&condition.key)?;
        // Among a list of values, `list || ''` gives what a list of that one string would.
        let as_list = condition
            .key
            .as_str()
            .and_then(|it| it.strip_suffix("}}")?.trim_end().strip_suffix("|| ''"));
        if let (Some(start), Operator::Among { .. }, true) =
            (as_list, operator, self.is_native && condition.value.is_array())
        {
            let list = self.value(&format!("{start}|| `[\"\"]` }}}}").into())?;
            key = if list.ty.item().is_some() { list } else { key };
        }
        // Neither null nor an empty list has a key that could be among others, or not.
        if matches!(operator, Operator::Among { all: false, .. })
            && key.ty.item().is_some()
            && key.absence.as_ref().is_some_and(|absence| absence.meaning == Meaning::Null)
        {
            key = Term::new(key.or("[]"), key.ty);
        }
        let value = self.value(&condition.value)?;
        let is_readable = |term: &Term| match (term.attempt(), &term.absence) {
            _ if on_error == OnError::Fail => Logic::Fixed(true),
            (Some(attempt), _) => Logic::call(format!("{attempt}.hasValue()")),
            (None, Some(absence)) if absence.meaning != Meaning::Null => term.is_present(),
            _ => Logic::Fixed(true),
        };
        // No operator holds for a key that is null.
        let has_key = match key.absence.as_ref().map(|absence| &absence.meaning) {
            Some(Meaning::Null) => key.is_present(),
            Some(Meaning::NullWith(root)) => Logic::compare(root, "!=", "null"),
            _ => Logic::Fixed(true),
        };
        let plain = match (constant(&condition.key), constant(&condition.value)) {
            (Some(key), Some(value)) => Some(Logic::Fixed(operator.holds(&key, &value))),
            (None, Some(value)) => self.against_constant(&key.present(), operator, &value),
            // No operator for lists holds if the value is null.
            (Some(key), None)
                if value.absence.as_ref().is_some_and(|it| it.meaning == Meaning::Null) =>
            {
                self.constant_among(&key, operator, &value.present())
                    .map(|it| value.is_present().and(it))
            }
            (Some(key), None) => self.constant_among(&key, operator, &value.settled()),
            (None, None) => between(&key.present(), operator, &value.settled()),
        };
        let holds = plain.unwrap_or_else(|| {
            let arguments = [key.text.clone(), quote(&condition.operator), value.settled().text];
            Logic::call(enclose("kyverno.compare(", &arguments, ")"))
        });
        Ok((is_readable(&key).and(is_readable(&value)), has_key.and(holds)))
    }

    fn against_constant(&self, key: &Term, operator: Operator, value: &Value) -> Option<Logic> {
        let whole = value.as_i64().or_else(|| value.as_str()?.parse().ok());
        match (operator, &key.ty) {
            (Operator::Equals { negated }, Type::Int) => Some(Logic::compare(
                &key.text,
                if negated { "!=" } else { "==" },
                &whole?.to_string(),
            )),
            (Operator::Order(mark), Type::Int) => {
                Some(Logic::compare(&key.text, mark, &whole?.to_string()))
            }
            (Operator::Equals { negated }, _) => {
                let equal = equals(key, value)?;
                let is_there = match key.ty {
                    Type::Any => Logic::compare(&key.text, "!=", "null"),
                    _ => Logic::Fixed(true),
                };
                // Written that way, a call would be made twice.
                let is_short = !negated || key.attempt().is_none();
                is_short.then(|| if negated { is_there.and(!equal) } else { equal })
            }
            (Operator::Among { all, negated }, Type::List(item)) => {
                let is_in = self.alike(&Term::new("key", (**item).clone()), value.as_array()?)?;
                Some(Logic::each(all, &key.text, "key", if negated { !is_in } else { is_in }))
            }
            (Operator::Among { negated, .. } | Operator::Subset { negated }, _) => {
                self.alike(key, value.as_array()?).map(|is_in| if negated { !is_in } else { is_in })
            }
            _ => None,
        }
    }

    fn constant_among(&self, key: &Value, operator: Operator, values: &Term) -> Option<Logic> {
        let Operator::Among { all, negated } = operator else { return None };
        let item = Term::new("value", values.ty.item()?.clone());
        let keys = key.as_array().map_or(std::slice::from_ref(key), Vec::as_slice);
        let tests = keys.iter().map(|key| {
            let is_in = Logic::each(
                false,
                &values.text,
                "value",
                self.alike(&item, std::slice::from_ref(key))?,
            );
            Some(if negated { !is_in } else { is_in })
        });
        Some(Logic::join(all, tests.collect::<Option<Vec<_>>>()?))
    }

    /// Whether the term matches one of the constants, or one of them matches the term as a pattern.
    fn alike(&self, term: &Term, constants: &[Value]) -> Option<Logic> {
        if let ([Value::Bool(wanted)], Type::Bool) = (constants, &term.ty) {
            return Some(Logic::compare(&term.text, "==", &wanted.to_string()));
        }
        let constants: Vec<_> = constants.iter().map(Value::as_str).collect::<Option<_>>()?;

        let forwards = Logic::like_any(&term.text, constants.iter().copied());
        match term.ty {
            Type::Name => Some(forwards),
            Type::Text if self.is_native => {
                let text = &term.text;
                let pattern = format!(
                    r"'(?s)^\\Q' + {text}.replace('*', '\\E.*\\Q').replace('?', '\\E.\\Q') + '\\E$'"
                );
                let backwards = Logic::call(format!("listed.matches({pattern})"));
                let has_wildcard = Logic::call(format!("{text}.matches('[*?]')"));
                Some(forwards.or(has_wildcard.and(Logic::each(
                    false,
                    &literal(&constants.into()),
                    "listed",
                    backwards,
                ))))
            }
            _ => None,
        }
    }
}

/// `None` if Kyverno might read the two as numbers, quantities or durations.
fn equals(key: &Term, value: &Value) -> Option<Logic> {
    let is_amount =
        |text: &str| is_quantity(text) || is_duration(text) || text.parse::<f64>().is_ok();
    match (value, &key.ty) {
        (Value::Bool(wanted), Type::Bool) => {
            Some(if *wanted { key.is_true() } else { !key.is_true() })
        }
        (Value::Bool(wanted), Type::Any) => {
            Some(Logic::compare(&key.text, "==", &wanted.to_string()))
        }
        (Value::String(text), ty) if (ty.is_text() || *ty == Type::Any) && !has_wildcard(text) => {
            (!is_amount(text)).then(|| Logic::compare(&key.text, "==", &quote(text)))
        }
        // A key that is a quantity matches no wildcard, so the pattern must rule those out itself.
        (Value::String(text), ty) if ty.is_text() => {
            let is_foreign =
                |mark: char| !mark.is_ascii_digit() && !"*?+-.eEinumkKMGTP".contains(mark);
            text.contains(is_foreign).then(|| Logic::like_any(&key.text, [text.as_str()]))
        }
        _ => None,
    }
}

fn between(key: &Term, operator: Operator, value: &Term) -> Option<Logic> {
    let mark = match (operator, &key.ty) {
        (Operator::Equals { negated }, Type::Int | Type::Bool) => {
            if negated {
                "!="
            } else {
                "=="
            }
        }
        (Operator::Order(mark), Type::Int) => mark,
        _ => return None,
    };
    (key.ty == value.ty).then(|| Logic::compare(&key.text, mark, &value.text))
}

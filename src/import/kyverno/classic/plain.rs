//! The queries that have a plain form in CEL: paths, defaults, projections, filters and a few functions.
//!
//! Each function gives `None` unless the plain form means the same for every value of the known type.

use serde_json::Value;

use super::{
    super::logic::{FLATTEN, Logic, chain, comprehension, literal},
    scope::Scope,
    term::{Absence, Fallback, Meaning, Term, Type},
};
use crate::cel::{Pattern, jmespath::Query};

impl Scope {
    /// `current` is `@`, and `None` at the root.
    pub(super) fn plain(&mut self, query: &Query, current: Option<&Term>) -> Option<Term> {
        match (query, current) {
            (Query::Current, _) => current.cloned(),
            (Query::Literal(value), _) => Some(Term::literal(value)),
            (Query::Bound(name), _) => self.root(&format!("${name}")).ok(),
            (Query::Field(name), None) => self.root(name).ok(),
            (Query::Field(name), Some(holder)) => (holder.ty.is_map()
                || holder.ty == Type::Any && holder.attempt().is_none())
            .then(|| holder.field(name)),
            (Query::Chain(left, right), _) => match (&**left, &**right, current) {
                (Query::Field(root), Query::Field(field), None) if root == "request" => {
                    self.request(field).ok()
                }
                (_, Query::Field(field), _)
                    if let Some(user) = user_field(left, field, current) =>
                {
                    Some(user)
                }
                _ => {
                    let left = self.plain(left, current)?;
                    let Some(absence) =
                        left.absence.clone().filter(|_| !matches!(**right, Query::Field(_)))
                    else {
                        return self.plain(right, Some(&left));
                    };
                    // After a missing key the rest is not evaluated, and so is absent too.
                    let rest = self.plain(right, Some(&left.present()))?;
                    let is_plain = rest.absence.is_none() && absence.meaning == Meaning::Error;
                    is_plain.then_some(Term {
                        absence: Some(Absence { fallback: Fallback::Guarded, ..absence }),
                        ..rest
                    })
                }
            },
            (Query::Pipe(left, right), _) => {
                let left = self.plain(left, current)?.lenient();
                Some(self.plain(right, Some(&left))?.lenient())
            }
            (Query::Or(left, right), _) if let Query::Literal(default) = &**right => {
                with_default(&self.plain(left, current)?, default)
            }
            (Query::Flatten(list), _) => self.flatten(list, current),
            (Query::Project { list, filter, each }, _) => {
                let list = self.plain(list, current)?;
                self.project(&list, filter.as_deref(), each)
            }
            (Query::Call(name, arguments), _) => self.function(name, arguments, current),
            (Query::Compare("==" | "!=", ..) | Query::Not(_), _) => {
                Some(Term::new(format!("({})", self.truth(query, current)?), Type::Bool))
            }
            _ => None,
        }
    }

    fn flatten(&mut self, list: &Query, current: Option<&Term>) -> Option<Term> {
        if let Query::Chain(holder, members) = list
            && let Query::List(members) = &**members
        {
            // As in `spec.[initContainers, containers][]`.
            let holder = self.plain(holder, current)?;
            let lists: Option<Vec<_>> =
                members.iter().map(|it| self.plain(it, Some(&holder))).collect();
            let lists = lists.filter(|all| all.iter().all(|it| it.ty.item().is_some()))?;
            let ty = lists.iter().map(|it| it.ty.clone()).reduce(Type::common)?;
            let sum = chain(&lists.iter().map(|it| it.or("[]")).collect::<Vec<_>>(), "+");
            let is_shared = self.shares_lists
                && (holder.text.starts_with("variables.") || holder.text.starts_with("object."));
            let name =
                if sum.to_lowercase().contains("containers") { "containers" } else { "items" };
            let text = if is_shared { self.variable(name, &sum) } else { format!("({sum})") };
            let absence = Absence {
                is_present: holder.is_present(),
                fallback: Fallback::OrEmpty(text.clone()),
                meaning: Meaning::Null,
            };
            return Some(Term { text, ty, absence: Some(absence) });
        }
        let list = self.plain(list, current)?;
        match list.ty.item()? {
            Type::Any => None,
            inner @ Type::List(_) => {
                Some(derive(&list, inner.clone(), |it| format!("{it}{FLATTEN}")))
            }

            _ => Some(list.lenient()),
        }
    }

    fn project(&mut self, list: &Term, filter: Option<&Query>, each: &Query) -> Option<Term> {
        let item = Term::new("it", list.ty.item().filter(|item| **item != Type::Any)?.clone());
        let chosen =
            filter.map_or(Some(Logic::Fixed(true)), |filter| self.truth(filter, Some(&item)))?;
        let result = self.plain(each, Some(&item)).filter(|it| it.ty != Type::Any)?;
        let condition = chosen.and(result.is_present());
        let write = |list: &str| match (&condition, result.text.as_str()) {
            (Logic::Fixed(true), "it") => list.to_owned(),
            (_, "it") => comprehension(list, "filter", "it", &[condition.to_string()]),
            (Logic::Fixed(true), _) => {
                comprehension(list, "map", "it", std::slice::from_ref(&result.text))
            }
            _ => comprehension(list, "map", "it", &[condition.to_string(), result.text.clone()]),
        };
        let ty = Type::List(result.ty.clone().into());
        Some(derive(list, ty, |list| {
            if self.is_native { within_nesting(list, &write) } else { write(list) }
        }))
    }

    /// Whether the query gives something other than null, false or an empty value.
    fn truth(&mut self, query: &Query, current: Option<&Term>) -> Option<Logic> {
        Some(match query {
            Query::And(left, right) => self.truth(left, current)?.and(self.truth(right, current)?),
            Query::Or(left, right) => self.truth(left, current)?.or(self.truth(right, current)?),
            Query::Not(operand) => !self.truth(operand, current)?,
            Query::Compare(mark @ ("==" | "!="), left, right) => {
                let left = self.plain(left, current)?;
                let right = self.plain(right, current).filter(|it| it.absence.is_none())?;
                let is_alike = left.ty.is_text() && right.ty.is_text()
                    || left.ty == right.ty && matches!(left.ty, Type::Int | Type::Bool);
                let equal = left.is_present().and(Logic::compare(&left.text, "==", &right.text));
                is_alike.then(|| if *mark == "==" { equal } else { !equal })?
            }
            _ => {
                let value = self.plain(query, current)?;
                value.is_present().and(match &value.ty {
                    Type::Any => return None,
                    Type::Int => Logic::Fixed(true),
                    Type::Bool => value.is_true(),
                    _ => Logic::compare(&format!("size({})", value.text), ">", "0"),
                })
            }
        })
    }

    /// These fail on null, just as their plain forms fail on an absent value.
    fn function(
        &mut self,
        name: &str,
        arguments: &[Query],
        current: Option<&Term>,
    ) -> Option<Term> {
        let values: Option<Vec<_>> = arguments.iter().map(|it| self.plain(it, current)).collect();
        let method = |subject: &Term, method: &str, argument: &Term| {
            Term::new(format!("{}.{method}({})", subject.text, argument.text), Type::Bool)
        };
        Some(match (name, &values?[..]) {
            ("length", [value]) if !matches!(value.ty, Type::Int | Type::Bool) => {
                let count = if self.is_native {
                    sum_of_sizes(&value.text)
                } else {
                    format!("size({})", value.text)
                };
                Term::new(count, Type::Int)
            }
            ("to_array", [list]) if list.ty.item().is_some() && list.absence.is_none() => {
                list.clone()
            }
            ("keys", [map])
                if map.ty.is_map() || map.ty == Type::Any && map.attempt().is_none() =>
            {
                // The built-in kinds allow no wildcard in a key.
                let key = if matches!(map.ty, Type::Any | Type::Custom) {
                    Type::Text
                } else {
                    Type::Name
                };
                Term::new(format!("{}.map(key, key)", map.text), Type::List(key.into()))
            }
            ("to_string", [value]) if value.absence.is_none() && value.ty != Type::Any => {
                value.as_text()
            }
            ("contains", [list, wanted])
                if list.ty.item().is_some_and(Type::is_text)
                    && wanted.ty.is_text()
                    && wanted.absence.is_none() =>
            {
                let holder = list.text.strip_suffix(".map(key, key)").unwrap_or(&list.text);
                let is_equal = Logic::compare("value", "==", &wanted.text);
                let is_in = if wanted.text.starts_with('\'') {
                    Logic::each(false, holder, "value", is_equal)
                } else {
                    Logic::compare(&wanted.text, "in", holder)
                };
                Term::new(format!("({is_in})"), Type::Bool)
            }
            (_, [one, other]) if one.ty.is_text() && other.ty.is_text() => {
                match (name, &arguments[0]) {
                    ("contains", _) if other.absence.is_none() => method(one, "contains", other),
                    ("starts_with", _) => method(one, "startsWith", other),
                    ("ends_with", _) => method(one, "endsWith", other),
                    ("split", _) => {
                        Term { ty: Type::List(Type::Text.into()), ..method(one, "split", other) }
                    }
                    ("regex_match", Query::Literal(Value::String(pattern)))
                        if Pattern::small(pattern).is_ok() =>
                    {
                        method(other, "matches", one)
                    }
                    _ => return None,
                }
            }
            _ => return None,
        })
    }
}

impl Term {
    /// For a bool. The API server's checker takes a field for one only after a comparison.
    pub(super) fn is_true(&self) -> Logic {
        if self.text.ends_with(')') && !self.text.contains(".orValue(") {
            return Logic::call(self.text.clone());
        }
        Logic::compare(&self.text, "==", "true")
    }
}

/// `request.userInfo.username` and `request.userInfo.groups`.
fn user_field(holder: &Query, field: &str, current: Option<&Term>) -> Option<Term> {
    let user =
        Query::Chain(Query::Field("request".into()).into(), Query::Field("userInfo".into()).into());
    let ty = match field {
        "username" => Type::Text,
        "groups" => Type::List(Type::Text.into()),
        _ => return None,
    };
    (current.is_none() && *holder == user)
        .then(|| Term { ty, ..Term::new("request.userInfo", Type::Any).field(field) })
}

/// Leaves each `flatten()` at the end. The API server has none, but a loop can stand in for it there.
fn within_nesting(list: &str, write: &dyn Fn(&str) -> String) -> String {
    let Some(nested) = list.strip_suffix(FLATTEN) else { return write(list) };
    within_nesting(nested, &|lists| comprehension(lists, "map", "inner", &[write("inner")]))
        + FLATTEN
}

/// The size of a list, without the `flatten()` at its end.
fn sum_of_sizes(list: &str) -> String {
    let nested = list.trim_end_matches(FLATTEN);
    let depth = (list.len() - nested.len()) / FLATTEN.len();
    let sum = |list, each| comprehension(list, "map", "inner", &[each]) + ".sum()";
    match depth {
        0 => format!("size({list})"),
        _ => sum(nested, (1..depth).fold("size(inner)".to_owned(), |each, _| sum("inner", each))),
    }
}

/// A list that is made from another, and is null if that one is absent.
fn derive(list: &Term, ty: Type, write: impl Fn(&str) -> String) -> Term {
    let absence = list.absence.as_ref().map(|absence| Absence {
        is_present: absence.is_present.clone(),
        fallback: Fallback::OrEmpty(write(&list.or("[]"))),
        meaning: Meaning::Null,
    });
    Term { text: write(&list.text), ty, absence }
}

/// `value || default`, where false and an empty value give way to the default too.
fn with_default(value: &Term, default: &Value) -> Option<Term> {
    let written = literal(default);
    let ty = match (&value.ty, default) {
        _ if value.text == "request.operation" => return Some(value.clone()),
        (Type::Int, _) if default.is_i64() => Type::Int,
        (Type::Bool, Value::Bool(false)) => Type::Bool,
        (Type::List(_), Value::Array(items)) if items.is_empty() => value.ty.clone(),
        (Type::List(item), Value::Array(items))
            if item.is_text() && items.iter().all(Value::is_string) =>
        {
            let text = format!("(size({}) > 0 ? {} : {written})", value.or("[]"), value.text);
            return Some(Term::new(text, Type::List(Type::Text.into())));
        }
        (ty, Value::Object(fields)) if ty.is_map() && fields.is_empty() => ty.clone(),
        (ty, Value::String(text)) if ty.is_text() => {
            let ty = if *ty == Type::Name { Term::literal(default).ty } else { Type::Text };
            if !text.is_empty() {
                return Some(Term::new(
                    format!("({} != '' ? {} : {written})", value.or("''"), value.text),
                    ty,
                ));
            }
            ty
        }
        _ => return None,
    };
    Some(Term::new(value.or(&written), ty))
}

//! Patterns, matched at run time: those that come from variables, and the conditions of a merge.

use std::sync::LazyLock;

use regex::Regex;
use serde_json::{Map, Value as Json};

use super::operators::is_met;
use super::scalar::{as_number, has_wildcard, is_like, spell};
use crate::cel::library::quantity::Quantity;
use crate::cel::value::parse_duration;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Outcome {
    Pass,
    /// A condition within the pattern does not hold.
    Skip,
    Fail,
}

/// What the marks around a key mean, in the order in which Kyverno looks at them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Anchor {
    /// `(key)`
    Condition,
    /// `=(key)`
    IfPresent,
    /// `X(key)`
    Absent,
    /// `^(key)`
    Exists,
    /// `<(key)`
    Global,
    /// `+(key)`
    AddIfAbsent,
    None,
}

impl Anchor {
    /// Also returns the key without the marks.
    pub(crate) fn of(key: &str) -> (Self, &str) {
        let parts = key.trim().strip_suffix(')').and_then(|rest| rest.split_once('('));
        let Some((mark, name)) = parts.filter(|(_, name)| !name.is_empty()) else {
            return (Self::None, key);
        };
        match mark {
            "" => (Self::Condition, name),
            "=" => (Self::IfPresent, name),
            "X" => (Self::Absent, name),
            "^" => (Self::Exists, name),
            "<" => (Self::Global, name),
            "+" => (Self::AddIfAbsent, name),
            _ => (Self::None, key),
        }
    }

    /// Whether a key with it, or one anywhere within the `pattern`, passes the test.
    pub(crate) fn occurs_in(pattern: &Json, test: fn(Self) -> bool) -> bool {
        match pattern {
            Json::Object(fields) => {
                fields.iter().any(|(key, it)| test(Self::of(key).0) || Self::occurs_in(it, test))
            }
            Json::Array(items) => items.iter().any(|item| Self::occurs_in(item, test)),
            _ => false,
        }
    }
}

pub(crate) struct Entry<'p> {
    pub(crate) anchor: Anchor,
    pub(crate) key: &'p str,
    pub(crate) pattern: &'p Json,
}

/// The entries of a map in the two groups, and the order, in which Kyverno checks them.
pub(crate) fn entries(map: &Map<String, Json>) -> [Vec<Entry<'_>>; 2] {
    let mut sorted: Vec<_> = map.iter().collect();
    sorted.sort_by_key(|(key, _)| *key);
    let (mut anchored, mut others) = (Vec::new(), Vec::new());
    for (written, pattern) in sorted {
        let (anchor, key) = Anchor::of(written);
        let entry = Entry { anchor, key, pattern };
        if anchor < Anchor::Global {
            anchored.push(entry);
        } else if anchor == Anchor::Global || Anchor::occurs_in(pattern, |it| it <= Anchor::Global)
        {
            others.insert(0, entry);
        } else {
            others.push(entry);
        }
    }
    [anchored, others]
}

/// One part of a string pattern, between its `|` and `&`.
pub(crate) enum Term<'p> {
    /// With the operator as CEL writes it.
    Compare(&'static str, &'p str),
    Range {
        low: &'p str,
        high: &'p str,
        negated: bool,
    },
}

impl<'p> Term<'p> {
    pub(crate) fn parse(text: &'p str) -> Self {
        static RANGE: LazyLock<Option<Regex>> = LazyLock::new(|| {
            let bound = "([-+]?[0-9]+(?:\\.[0-9]+)?[A-Za-z]*)";
            Regex::new(&format!("^{bound}(!?)-{bound}$")).ok()
        });
        let marks = [(">=", ">="), ("<=", "<="), (">", ">"), ("<", "<"), ("!", "!=")];
        if let Some((mark, operator)) =
            marks.iter().find(|it| text.len() > 1 && text.starts_with(it.0))
        {
            return Self::Compare(operator, text[mark.len()..].trim());
        }
        match RANGE.as_ref().and_then(|range| range.captures(text)).map(|it| it.extract().1) {
            Some([low, mark, high]) => Self::Range { low, high, negated: mark == "!" },
            None => Self::Compare("==", text.trim()),
        }
    }

    /// The alternatives of a pattern, each with the terms that must all hold.
    pub(crate) fn all_in(pattern: &'p str) -> impl Iterator<Item = impl Iterator<Item = Self>> {
        pattern.split('|').map(|all| all.split('&').map(|term| Self::parse(term.trim_matches(' '))))
    }

    fn holds(&self, value: &Json) -> bool {
        let holds = |mark, operand| Self::Compare(mark, operand).holds(value);
        let (mark, operand) = match *self {
            Self::Range { low, high, negated: false } => {
                return holds(">=", low) && holds("<=", high);
            }
            Self::Range { low, high, negated: true } => return holds("<", low) || holds(">", high),
            Self::Compare(mark, operand) => (mark, operand),
        };
        let text = spell(value);
        let amount = if value.is_null() { Some("0") } else { text.as_deref() };
        let order = amount.and_then(|amount| {
            let durations =
                parse_duration(operand).and_then(|it| Some(parse_duration(amount)?.cmp(&it)));
            durations.or_else(|| {
                Some(Quantity::parse(amount).ok()?.cmp(&Quantity::parse(operand).ok()?))
            })
        });
        match (order, text) {
            (Some(order), _) => is_met(mark, order),
            (None, Some(text)) if matches!(mark, "==" | "!=") => {
                is_like(operand, &text) == (mark == "==")
            }
            _ => false,
        }
    }
}

pub(crate) fn scalar_matches(value: &Json, pattern: &Json) -> bool {
    match pattern {
        Json::String(text) => {
            value == pattern || Term::all_in(text).any(|mut all| all.all(|term| term.holds(value)))
        }
        Json::Number(number) => as_number(value) == number.as_f64(),
        Json::Null => {
            value.is_null() || value == "" || value == false || value.as_f64() == Some(0.0)
        }
        _ => value == pattern,
    }
}

pub(crate) fn judge(value: &Json, pattern: &Json) -> Outcome {
    judge_under("", value, pattern)
}

/// `holder` is the key that leads to the value.
fn judge_under(holder: &str, value: &Json, pattern: &Json) -> Outcome {
    match (pattern, value) {
        (Json::Object(pattern), Json::Object(fields)) => judge_map(holder, fields, pattern),
        (Json::Array(patterns), Json::Array(items)) => match patterns.first() {
            Some(first @ Json::Object(_)) => together(items.iter().map(|item| judge(item, first))),
            Some(Json::Array(_)) if items.len() >= patterns.len() => {
                together(items.iter().zip(patterns).map(|(item, pattern)| judge(item, pattern)))
            }
            Some(Json::Array(_)) | None => Outcome::Fail,
            Some(scalar) => judge(value, scalar),
        },
        (Json::Object(_) | Json::Array(_), _) => Outcome::Fail,
        (_, Json::Array(items)) => passes_if(items.iter().all(|it| scalar_matches(it, pattern))),
        _ => passes_if(scalar_matches(value, pattern)),
    }
}

fn judge_map(holder: &str, fields: &Map<String, Json>, pattern: &Map<String, Json>) -> Outcome {
    let judge_entry = |entry: &Entry<'_>| {
        if !takes_wildcard(holder, entry.key) {
            return entry.judge(fields.get(entry.key));
        }
        let named = fields.iter().filter(|(key, _)| is_like(entry.key, key));
        let outcomes: Vec<_> = named.map(|(_, value)| entry.judge(Some(value))).collect();
        if outcomes.is_empty() { entry.judge(None) } else { together(outcomes.into_iter()) }
    };
    let [anchored, others] = entries(pattern);
    let outcomes: Vec<_> = anchored.iter().map(judge_entry).collect();
    let mut pairs = anchored.iter().zip(&outcomes);
    if pairs.any(|(entry, it)| entry.anchor == Anchor::Condition && *it == Outcome::Skip) {
        return Outcome::Skip;
    }
    let mut steps =
        [together(outcomes.into_iter())].into_iter().chain(others.iter().map(judge_entry));
    steps.find(|outcome| *outcome != Outcome::Pass).unwrap_or(Outcome::Pass)
}

/// Only the keys of labels and annotations may have wildcards. Kyverno checks one of the matching
/// keys, at random; here each must pass.
pub(crate) fn takes_wildcard(holder: &str, key: &str) -> bool {
    matches!(holder, "labels" | "annotations") && has_wildcard(key)
}

impl Entry<'_> {
    pub(crate) fn judge(&self, value: Option<&Json>) -> Outcome {
        let outcome = |value| judge_under(self.key, value, self.pattern);
        match (self.anchor, value) {
            (Anchor::Condition | Anchor::Global, Some(value))
                if outcome(value) == Outcome::Pass =>
            {
                Outcome::Pass
            }
            (Anchor::Condition, _) | (Anchor::Global, Some(_)) => Outcome::Skip,
            (Anchor::Global | Anchor::IfPresent | Anchor::Absent | Anchor::Exists, None) => {
                Outcome::Pass
            }
            (Anchor::IfPresent, Some(value)) => outcome(value),
            (Anchor::Absent, Some(_)) => Outcome::Fail,
            (Anchor::Exists, Some(value)) => {
                let lists = self.pattern.as_array().zip(value.as_array());
                passes_if(lists.is_some_and(|(patterns, items)| {
                    let is_met = |it| items.iter().any(|item| judge(item, it) == Outcome::Pass);
                    patterns.iter().all(|pattern| pattern.is_object() && is_met(pattern))
                }))
            }
            // Validation takes `+(key)` for a key of that name, which nothing has.
            (Anchor::AddIfAbsent, _) => outcome(&Json::Null),
            (Anchor::None, _) if self.pattern == "*" => {
                passes_if(value.is_some_and(|it| !it.is_null()))
            }
            (Anchor::None, _) => outcome(value.unwrap_or(&Json::Null)),
        }
    }
}

/// One failure fails all, and they are skipped only if each is.
fn together(outcomes: impl Iterator<Item = Outcome>) -> Outcome {
    let both = |one, other| match (one, other) {
        (Outcome::Skip, decided) | (decided, Outcome::Skip) => decided,
        _ => passes_if(one == Outcome::Pass && other == Outcome::Pass),
    };
    outcomes.reduce(both).unwrap_or(Outcome::Pass)
}

fn passes_if(holds: bool) -> Outcome {
    if holds { Outcome::Pass } else { Outcome::Fail }
}

//! From a `pattern` to plain CEL.
//!
//! It follows `cel::classic::pattern`, which matches at run time what cannot be spelt out here.

use serde_json::{Map, Value};

use super::{
    super::logic::{Logic, enclose},
    scope::Scope,
    template::constant,
    term::{Term, Type},
};
use crate::cel::classic::pattern::{self, Anchor, Entry, Outcome, takes_wildcard};

/// Nested conditions repeat their tests. Beyond this many, a call reads better.
const MAX_TESTS: usize = 400;

/// A value passes a pattern, fails it, or is skipped because a condition does not hold.
#[derive(Clone)]
pub(super) struct Judgement {
    pub(super) passes: Logic,
    /// It passes, or is skipped.
    pub(super) is_accepted: Logic,
    pub(super) is_skipped: Logic,
}

impl Judgement {
    fn of(passes: Logic) -> Self {
        Self { is_accepted: passes.clone(), passes, is_skipped: Logic::Fixed(false) }
    }

    /// `next` counts only if this one passes.
    fn then(self, next: Self) -> Self {
        Self {
            is_accepted: match next.is_accepted {
                Logic::Fixed(true) => self.is_accepted,
                test => self.is_skipped.clone().or(self.is_accepted.and(test)),
            },
            is_skipped: self.is_skipped.or(self.passes.clone().and(next.is_skipped)),
            passes: self.passes.and(next.passes),
        }
    }

    /// One failure fails all, and they are skipped only if each is.
    fn together(is_accepted: Logic, is_skipped: Logic) -> Self {
        Self { passes: is_accepted.clone().and(!is_skipped.clone()), is_accepted, is_skipped }
    }

    /// For a value that may be absent, which then has the `otherwise` outcome.
    fn if_present(self, is_present: &Logic, otherwise: Outcome) -> Self {
        let choose = |test: Logic, holds_otherwise: bool| {
            if holds_otherwise {
                (!is_present.clone()).or(test)
            } else {
                is_present.clone().and(test)
            }
        };
        Self {
            passes: choose(self.passes, otherwise == Outcome::Pass),
            is_accepted: choose(self.is_accepted, otherwise != Outcome::Fail),
            is_skipped: choose(self.is_skipped, otherwise == Outcome::Skip),
        }
    }
}

impl Scope {
    pub(super) fn pattern(&mut self, value: &Term, pattern: &Value) -> Result<Judgement, String> {
        self.judge("", value, pattern, 0)
    }

    /// `holder` is the key that leads to the value, which is there. `depth` counts the enclosing loops.
    fn judge(
        &mut self,
        holder: &str,
        value: &Term,
        pattern: &Value,
        depth: usize,
    ) -> Result<Judgement, String> {
        let is_open = value.ty == Type::Any;
        let judgement = match (pattern, pattern.get(0)) {
            (Value::Object(fields), _) if fields.keys().any(|key| key.contains("{{")) => None,
            (Value::Object(fields), _) if is_open || value.ty.is_map() => {
                Some(self.map(holder, value, fields, depth)?)
            }
            (Value::Array(_), Some(first))
                if !first.is_array() && (is_open || value.ty.item().is_some()) =>
            {
                let item = element(holder, value, depth);
                let each = self.judge("", &item, first, depth + 1)?;
                let all = |test| Logic::each(true, &value.text, &item.text, test);
                let is_skipped = match each.is_skipped {
                    never @ Logic::Fixed(false) => never,
                    test => {
                        Logic::compare(&format!("size({})", value.text), ">", "0").and(all(test))
                    }
                };
                Some(Judgement::together(all(each.is_accepted), is_skipped))
            }
            (Value::Object(_) | Value::Array(_), _) => None,
            _ => constant(pattern)
                .and_then(|pattern| self.scalar(value, &pattern))
                .map(Judgement::of),
        };
        let is_short = |it: &Judgement| {
            it.is_accepted.size() + it.passes.size() + it.is_skipped.size() <= MAX_TESTS
        };
        judgement.filter(is_short).map_or_else(|| self.at_run_time(&value.text, pattern), Ok)
    }

    fn at_run_time(&mut self, value: &str, pattern: &Value) -> Result<Judgement, String> {
        let arguments = [value.to_owned(), self.source(pattern)?];
        let passes = Logic::call(enclose("kyverno.matches(", &arguments, ")"));
        if !Anchor::occurs_in(pattern, |anchor| {
            matches!(anchor, Anchor::Condition | Anchor::Global)
        }) {
            return Ok(Judgement::of(passes));
        }
        let is_accepted = !Logic::call(enclose("kyverno.violates(", &arguments, ")"));
        Ok(Judgement { is_skipped: is_accepted.clone().and(!passes.clone()), passes, is_accepted })
    }

    fn map(
        &mut self,
        holder: &str,
        value: &Term,
        pattern: &Map<String, Value>,
        depth: usize,
    ) -> Result<Judgement, String> {
        let [anchored, others] = pattern::entries(pattern);
        let mut steps = Vec::new();
        // A plain key that must be there proves it by itself.
        let requires_key = others.iter().any(|entry| entry.judge(None) == Outcome::Fail);
        if value.ty == Type::Any && !requires_key {
            steps.push(Judgement::of(Logic::compare(
                &format!("type({})", value.text),
                "==",
                "map",
            )));
        }
        let (conditions, checks): (Vec<_>, Vec<_>) =
            anchored.iter().partition(|it| it.anchor == Anchor::Condition);
        for condition in &conditions {
            steps.push(self.entry(holder, value, condition, depth)?);
        }
        let checks: Vec<_> = checks
            .iter()
            .map(|it| self.entry(holder, value, it, depth))
            .collect::<Result<_, _>>()?;
        let may_skip = Logic::Fixed(conditions.is_empty() && !checks.is_empty());
        let is_skipped = may_skip.and(Logic::all(checks.iter().map(|it| it.is_skipped.clone())));
        steps.push(Judgement::together(
            Logic::all(checks.into_iter().map(|it| it.is_accepted)),
            is_skipped,
        ));
        for entry in &others {
            steps.push(self.entry(holder, value, entry, depth)?);
        }
        Ok(steps.into_iter().rfold(Judgement::of(Logic::Fixed(true)), |rest, step| step.then(rest)))
    }

    fn entry(
        &mut self,
        holder: &str,
        map: &Term,
        entry: &Entry<'_>,
        depth: usize,
    ) -> Result<Judgement, String> {
        let fixed = constant(entry.pattern);
        let otherwise =
            Entry { pattern: fixed.as_ref().unwrap_or(entry.pattern), ..*entry }.judge(None);
        if entry.anchor == Anchor::AddIfAbsent {
            return Err(format!("+({}) is an anchor for mutations", entry.key));
        } else if takes_wildcard(holder, entry.key) {
            let is_named = Logic::like_any("key", [entry.key]);
            let value = Term::new(format!("{}[key]", map.text), map.ty.field(entry.key));
            let each = self.present_entry(&value, entry, depth)?;
            let all = |test| Logic::each(true, &map.text, "key", (!is_named.clone()).or(test));
            let is_skipped = if each.is_skipped == Logic::Fixed(false) {
                each.is_skipped
            } else {
                all(each.is_skipped)
            };
            let judgement = Judgement::together(all(each.is_accepted), is_skipped);
            if otherwise == Outcome::Pass && judgement.is_skipped == Logic::Fixed(false) {
                return Ok(judgement);
            }
            return Ok(
                judgement.if_present(&Logic::each(false, &map.text, "key", is_named), otherwise)
            );
        }
        let value = map.field(entry.key);
        // Whether null matches a variable shows only at run time.
        if entry.anchor == Anchor::None && fixed.is_none() && entry.pattern.is_string() {
            return self.at_run_time(&value.or("null"), entry.pattern);
        }
        Ok(self
            .present_entry(&value.present(), entry, depth)?
            .if_present(&value.is_present(), otherwise))
    }

    fn present_entry(
        &mut self,
        value: &Term,
        entry: &Entry<'_>,
        depth: usize,
    ) -> Result<Judgement, String> {
        Ok(match entry.anchor {
            Anchor::Absent => Judgement::of(Logic::Fixed(false)),
            Anchor::None if entry.pattern == "*" => Judgement::of(match value.ty {
                Type::Any => Logic::compare(&value.text, "!=", "null"),
                _ => Logic::Fixed(true),
            }),
            Anchor::Condition | Anchor::Global => {
                let holds = self.judge(entry.key, value, entry.pattern, depth)?.passes;
                Judgement {
                    is_skipped: !holds.clone(),
                    passes: holds,
                    is_accepted: Logic::Fixed(true),
                }
            }
            Anchor::Exists => {
                let wanted =
                    entry.pattern.as_array().filter(|all| all.iter().all(Value::is_object));
                let item = element(entry.key, value, depth);
                let mut tests = Vec::new();
                for pattern in
                    wanted.ok_or_else(|| format!("^({}) needs a list of maps", entry.key))?
                {
                    tests.push(Logic::each(
                        false,
                        &value.text,
                        &item.text,
                        self.judge("", &item, pattern, depth + 1)?.passes,
                    ));
                }
                Judgement::of(Logic::all(tests))
            }
            _ => self.judge(entry.key, value, entry.pattern, depth)?,
        })
    }
}

/// An element of a list, named after it.
fn element(holder: &str, list: &Term, depth: usize) -> Term {
    let name = match holder {
        _ if holder.to_lowercase().ends_with("containers") => "container",
        "volumes" | "ports" | "rules" | "paths" | "subjects" | "tolerations" => {
            &holder[..holder.len() - 1]
        }
        _ => "item",
    };
    let is_taken = list.text.split(['.', '[']).next().is_some_and(|root| root.starts_with(name));
    let name = if is_taken { format!("{name}{depth}") } else { name.to_owned() };
    Term::new(name, list.ty.item().cloned().unwrap_or(Type::Any))
}

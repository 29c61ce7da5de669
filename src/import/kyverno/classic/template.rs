//! Text and values with `{{ variables }}` in them.

use serde_json::Value;

use super::{
    super::logic::{chain, enclose, quote},
    scope::Scope,
    term::{Term, Type},
};

const MAX_NESTING: usize = 8;

#[derive(Clone, Debug, PartialEq)]
pub(super) enum Part {
    Text(String),
    /// A query, which may have variables of its own.
    Variable(Vec<Part>),
}

/// `\{{` stands for the two braces, and so does a `{{` that nothing closes.
pub(super) fn parse(mut text: &str) -> Vec<Part> {
    parts(&mut text, 0).unwrap_or_default()
}

/// Reads up to the end of the text, or within a variable up to its `}}`.
fn parts(rest: &mut &str, depth: usize) -> Option<Vec<Part>> {
    let mut all = Vec::new();
    let mut open_braces = 0_usize;
    let push = |all: &mut Vec<Part>, text: &str| match all.last_mut() {
        Some(Part::Text(last)) => last.push_str(text),
        _ => all.push(Part::Text(text.to_owned())),
    };
    while let Some(next) = rest.chars().next() {
        if let Some(after) = rest.strip_prefix("\\{{") {
            push(&mut all, "{{");
            *rest = after;
        } else if let Some(mut inner) = rest.strip_prefix("{{").filter(|_| depth < MAX_NESTING) {
            match parts(&mut inner, depth + 1) {
                Some(query) => all.push(Part::Variable(query)),
                None => push(&mut all, rest),
            }
            *rest = inner;
        } else if let Some(after) =
            rest.strip_prefix("}}").filter(|_| depth > 0 && open_braces == 0)
        {
            *rest = after;
            return Some(all);
        } else {
            open_braces =
                (open_braces + usize::from(next == '{')).saturating_sub(usize::from(next == '}'));
            push(&mut all, &rest[..next.len_utf8()]);
            *rest = &rest[next.len_utf8()..];
        }
    }
    (depth == 0).then_some(all)
}

/// The value with its escapes undone; `None` if it has a variable.
pub(super) fn constant(value: &Value) -> Option<Value> {
    let text = |text: &str| match &parse(text)[..] {
        [] => Some(String::new()),
        [Part::Text(text)] => Some(text.clone()),
        _ => None,
    };
    match value {
        Value::String(string) => text(string).map(Value::String),
        Value::Array(items) => items.iter().map(constant).collect(),
        Value::Object(fields) => {
            fields.iter().map(|(key, value)| text(key).zip(constant(value))).collect()
        }
        scalar => Some(scalar.clone()),
    }
}

impl Scope {
    /// A string that is just one variable has that variable's type.
    pub(super) fn value(&mut self, value: &Value) -> Result<Term, String> {
        if let Some(constant) = constant(value) {
            return Ok(Term::literal(&constant));
        }
        match value {
            Value::Array(items) => {
                let items: Result<Vec<_>, String> =
                    items.iter().map(|it| self.source(it)).collect();
                Ok(Term::new(enclose("[", &items?, "]"), Type::List(Type::Any.into())))
            }
            Value::Object(_) => Ok(Term::new(format!("dyn({})", self.source(value)?), Type::Any)),
            _ => match &parse(value.as_str().unwrap_or_default())[..] {
                [Part::Variable(query)] => self.substitute(query),
                parts => self.text(parts),
            },
        }
    }

    /// The CEL for a value whose type does not matter.
    pub(super) fn source(&mut self, value: &Value) -> Result<String, String> {
        let members: Result<Vec<_>, String> = match value {
            Value::Object(fields) => (fields.iter())
                .map(|(key, value)| {
                    Ok(format!("{}: {}", self.text(&parse(key))?.text, self.source(value)?))
                })
                .collect(),
            Value::Array(items) => items.iter().map(|item| self.source(item)).collect(),
            Value::String(_) => return Ok(self.value(value)?.settled().text),
            scalar => return Ok(super::super::logic::literal(scalar)),
        };
        Ok(if value.is_object() {
            enclose("{", &members?, "}")
        } else {
            enclose("[", &members?, "]")
        })
    }

    pub(super) fn text(&mut self, parts: &[Part]) -> Result<Term, String> {
        let mut pieces = Vec::new();
        for part in parts {
            pieces.push(match part {
                Part::Text(text) => Term::literal(&text.as_str().into()),
                Part::Variable(query) => self.substitute(query)?.as_text(),
            });
        }
        let ty =
            pieces.iter().map(|piece| piece.ty.clone()).reduce(Type::common).unwrap_or(Type::Name);
        let texts: Vec<_> = pieces.into_iter().map(|piece| piece.text).collect();
        Ok(match &texts[..] {
            [] => Term::new(quote(""), ty),
            [only] => Term::new(only, ty),
            _ => Term::new(format!("({})", chain(&texts, "+")), ty),
        })
    }

    /// What is between a pair of double braces.
    pub(super) fn substitute(&mut self, query: &[Part]) -> Result<Term, String> {
        let mut query = query.to_vec();
        // `{{-` keeps Kyverno from looking for variables in the value, which Lanyard never does.
        if let Some(Part::Text(first)) = query.first_mut() {
            *first = first.trim_start().trim_start_matches('-').to_owned();
        }
        let was_in_braces = std::mem::replace(&mut self.is_in_braces, true);
        let term = self.query(&query, None);
        self.is_in_braces = was_in_braces;
        term
    }
}

//! The steps of a JSONPath query, which its parser does not show.

/// One segment, such as `.name`, `[*]` or `..['a','b']`.
#[derive(Debug, PartialEq, Eq)]
pub(super) struct Step<'a> {
    /// The steps before it, as they were written.
    pub(super) before: &'a str,
    /// Whether it applies at any depth.
    pub(super) descends: bool,
    pub(super) selectors: Vec<Selector<'a>>,
}

#[derive(Debug, PartialEq, Eq)]
pub(super) enum Selector<'a> {
    Name(String),
    /// An index or a slice.
    Item,
    Wildcard,
    /// With each query that it makes of a child, from its `@` on.
    Filter(Vec<&'a str>),
}

impl Selector<'_> {
    pub(super) fn is_word(&self) -> bool {
        matches!(self, Self::Name(name) if name.chars().all(char::is_alphanumeric))
    }
}

/// The steps of the valid query that `text` starts with, from `$` or `@`.
pub(super) fn steps(text: &str) -> Vec<Step<'_>> {
    let (mut steps, mut rest) = (Vec::new(), text.get(1..).unwrap_or_default());
    loop {
        let before = &text[1..text.len() - rest.len()];
        rest = rest.trim_start();
        let (descends, body) = (rest.starts_with(".."), rest.trim_start_matches('.'));
        let selectors;
        if let Some(inner) = body.strip_prefix('[') {
            let end = positions(inner, ']').next().unwrap_or(inner.len());
            (selectors, rest) = (list(&inner[..end]), inner.get(end + 1..).unwrap_or_default());
        } else if !rest.starts_with('.') {
            return steps;
        } else if let Some(after) = body.strip_prefix('*') {
            (selectors, rest) = (vec![Selector::Wildcard], after);
        } else {
            let is_end = |c: char| c.is_ascii() && !c.is_ascii_alphanumeric() && c != '_';
            let (name, after) = body.split_at(body.find(is_end).unwrap_or(body.len()));
            (selectors, rest) = (vec![Selector::Name(name.to_owned())], after);
        }
        steps.push(Step { before, descends, selectors });
    }
}

fn list(text: &str) -> Vec<Selector<'_>> {
    let mut start = 0;
    let parts = positions(text, ',').chain([text.len()]).map(|end| {
        let part = &text[start..end];
        start = end + 1;
        part.trim()
    });
    let read = |part| match str::chars(part).next() {
        Some('*') => Selector::Wildcard,
        Some('?') => Selector::Filter(positions(part, '@').map(|at| &part[at..]).collect()),
        Some('\'' | '"') => Selector::Name(unquote(part)),
        _ => Selector::Item,
    };
    parts.map(read).collect()
}

/// Where `wanted` stands outside strings and square brackets. A comma between parentheses is a
/// function's, and does not count.
fn positions(text: &str, wanted: char) -> impl Iterator<Item = usize> {
    let (mut quote, mut is_escaped, mut depth) = (None, false, 0);
    text.char_indices().filter_map(move |(index, c)| {
        match (quote, c) {
            (Some(_), _) if is_escaped => is_escaped = false,
            (Some(_), '\\') => is_escaped = true,
            (Some(open), _) if c == open => quote = None,
            (Some(_), _) => {}
            _ if c == wanted && depth == 0 => return Some(index),
            (_, '\'' | '"') => quote = Some(c),
            (_, '[') => depth += 1,
            (_, ']') => depth -= 1,
            (_, '(') if wanted == ',' => depth += 1,
            (_, ')') if wanted == ',' => depth -= 1,
            _ => {}
        }
        None
    })
}

/// A string has JSON's escapes, but may be in single quotes.
fn unquote(literal: &str) -> String {
    let inner = literal.get(1..literal.len() - 1).unwrap_or_default();
    let (mut json, mut chars) = (String::new(), inner.chars());
    while let Some(c) = chars.next() {
        match (c, (c == '\\').then(|| chars.next()).flatten()) {
            (_, Some('\'')) => json.push('\''),
            ('"', _) => json.push_str("\\\""),
            (_, escaped) => json.extend([c].into_iter().chain(escaped)),
        }
    }
    serde_json::from_str(&format!("\"{json}\"")).unwrap_or(json)
}

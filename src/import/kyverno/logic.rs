//! Writes CEL: conditions that simplify as they are built, and a layout for what is long.

use std::{fmt, ops::Not};

use serde_json::Value;

use crate::cel::classic::has_wildcard;

const WIDTH: usize = 90;
pub(super) const FLATTEN: &str = ".flatten()";

#[derive(Clone, Debug, PartialEq)]
pub(super) enum Logic {
    Fixed(bool),
    Test {
        text: String,
        opposite: String,
    },
    /// `&&` if `all`, and otherwise `||`.
    Join {
        all: bool,
        parts: Vec<Self>,
    },
    /// `list.all(names, body)`, or `exists`.
    Each {
        all: bool,
        list: String,
        names: String,
        body: Box<Self>,
    },
    Bind {
        name: String,
        value: String,
        body: Box<Self>,
    },
}

impl Logic {
    /// A call, or anything else that binds as tightly.
    pub(super) fn call(text: String) -> Self {
        Self::Test { opposite: format!("!{text}"), text }
    }

    pub(super) fn compare(left: &str, mark: &str, right: &str) -> Self {
        let text = format!("{left} {mark} {right}");
        let pairs = [["==", "!="], ["<", ">="], [">", "<="]];
        let flipped =
            pairs.iter().find_map(|pair| Some(pair[1 - pair.iter().position(|it| *it == mark)?]));
        let opposite =
            flipped.map_or_else(|| format!("!({text})"), |it| format!("{left} {it} {right}"));
        Self::Test { text, opposite }
    }

    pub(super) fn all(parts: impl IntoIterator<Item = Self>) -> Self {
        Self::join(true, parts)
    }

    pub(super) fn any(parts: impl IntoIterator<Item = Self>) -> Self {
        Self::join(false, parts)
    }

    pub(super) fn and(self, other: Self) -> Self {
        Self::all([self, other])
    }

    pub(super) fn or(self, other: Self) -> Self {
        Self::any([self, other])
    }

    pub(super) fn join(all: bool, given: impl IntoIterator<Item = Self>) -> Self {
        let mut parts = Vec::new();
        for part in given {
            let flat = match part {
                Self::Fixed(value) if value == all => continue,
                Self::Fixed(value) => return Self::Fixed(value),
                Self::Join { all: inner, parts } if inner == all => parts,
                other => vec![other],
            };
            for part in flat {
                if !parts.contains(&part) {
                    parts.push(part);
                }
            }
        }
        match parts.len() {
            0 => Self::Fixed(all),
            1 => parts.remove(0),
            _ => Self::Join { all, parts },
        }
    }

    pub(super) fn each(all: bool, list: &str, names: &str, body: Self) -> Self {
        if let Some(nested) = list.strip_suffix(FLATTEN).filter(|_| !names.contains(',')) {
            return Self::each(all, nested, "inner", Self::each(all, "inner", names, body));
        }
        match body {
            Self::Fixed(value) if value == all => body,
            Self::Test { ref text, ref opposite }
                if let Some(wanted) =
                    (if all { opposite } else { text }).strip_prefix(&format!("{names} == '")) =>
            {
                let is_in = Self::compare(&format!("'{wanted}"), "in", list);
                if all { !is_in } else { is_in }
            }
            Self::Fixed(_) => {
                Self::compare(&format!("size({list})"), if all { "==" } else { "!=" }, "0")
            }
            _ => Self::Each {
                all,
                list: list.to_owned(),
                names: names.to_owned(),
                body: body.into(),
            },
        }
    }

    /// Whether the string `subject` matches one of the patterns, with their `*` and `?`.
    pub(super) fn like_any<'p>(subject: &str, patterns: impl IntoIterator<Item = &'p str>) -> Self {
        let (wild, exact): (Vec<_>, Vec<_>) = patterns.into_iter().partition(|it| has_wildcard(it));
        let listed = match exact[..] {
            [] => Self::Fixed(false),
            [only] => Self::compare(subject, "==", &quote(only)),
            _ => Self::compare(subject, "in", &literal(&exact.into())),
        };
        listed.or(Self::any(wild.into_iter().map(|pattern| Self::like(subject, pattern))))
    }

    fn like(subject: &str, pattern: &str) -> Self {
        let middle = pattern.trim_matches('*');
        let (method, argument) = match (pattern.starts_with('*'), pattern.ends_with('*')) {
            _ if middle.is_empty() => return Self::Fixed(true),
            (true, _) | (_, true) if middle == "?" => return Self::compare(subject, "!=", "''"),
            _ if has_wildcard(middle) => {
                let escaped = regex::escape(pattern).replace("\\*", ".*").replace("\\?", ".");
                ("matches", format!("(?s)^{}$", escaped.replace("\\-", "-")))
            }
            (true, true) => ("contains", middle.to_owned()),
            (true, false) => ("endsWith", middle.to_owned()),
            (false, _) => ("startsWith", middle.to_owned()),
        };
        Self::call(format!("{subject}.{method}({})", quote(&argument)))
    }

    /// How many tests it has.
    pub(super) fn size(&self) -> usize {
        match self {
            Self::Fixed(_) | Self::Test { .. } => 1,
            Self::Join { parts, .. } => parts.iter().map(Self::size).sum(),
            Self::Each { body, .. } | Self::Bind { body, .. } => 1 + body.size(),
        }
    }

    /// Its text where it is an operand.
    pub(super) fn grouped(&self) -> String {
        match self {
            Self::Join { .. } => enclose("(", &[self.to_string()], ")"),
            _ => self.to_string(),
        }
    }
}

impl Not for Logic {
    type Output = Self;

    fn not(self) -> Self {
        match self {
            Self::Fixed(value) => Self::Fixed(!value),
            Self::Test { text, opposite } => Self::Test { text: opposite, opposite: text },
            Self::Join { all, parts } => Self::join(!all, parts.into_iter().map(Not::not)),
            Self::Each { all, list, names, body } => Self::each(!all, &list, &names, !*body),
            Self::Bind { name, value, body } => Self::Bind { name, value, body: (!*body).into() },
        }
    }
}

impl fmt::Display for Logic {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Fixed(value) => write!(f, "{value}"),
            Self::Test { text, .. } => f.write_str(text),
            Self::Join { all, parts } => {
                let parts: Vec<_> = parts.iter().map(Self::grouped).collect();
                f.write_str(&chain(&parts, if *all { "&&" } else { "||" }))
            }
            Self::Each { all, list, names, body } => f.write_str(&comprehension(
                list,
                if *all { "all" } else { "exists" },
                names,
                &[body.to_string()],
            )),
            Self::Bind { name, value, body } => f.write_str(&bind(name, value, &body.to_string())),
        }
    }
}

fn fits(line: &str) -> bool {
    line.len() <= WIDTH && !line.contains('\n')
}

/// The operands with the operator between them, on one line or on one each.
pub(super) fn chain(operands: &[String], operator: &str) -> String {
    let line = operands.join(&format!(" {operator} "));
    if fits(&line) { line } else { operands.join(&format!(" {operator}\n")) }
}

/// The items between two brackets, on one line or on one each.
pub(super) fn enclose(opening: &str, items: &[String], closing: &str) -> String {
    let line = format!("{}{closing}", items.join(", "));
    if items.is_empty()
        || fits(&format!("{}{line}", opening.rsplit('\n').next().unwrap_or_default()))
    {
        return format!("{opening}{line}");
    }
    format!("{}\n  {}\n{closing}", opening.trim_end(), items.join(",\n").replace('\n', "\n  "))
}

pub(super) fn comprehension(list: &str, kind: &str, names: &str, arguments: &[String]) -> String {
    enclose(&format!("{list}.{kind}({names}, "), arguments, ")")
}

pub(super) fn bind(name: &str, value: &str, body: &str) -> String {
    enclose(&format!("cel.bind({name}, "), &[value.to_owned(), body.to_owned()], ")")
}

/// A string literal, which stays on one line whatever the text.
pub(super) fn quote(text: &str) -> String {
    let escape = |mark: char| match mark {
        '\'' | '\\' => format!("\\{mark}"),
        '\n' => "\\n".to_owned(),
        _ if mark.is_control() => format!("\\u{:04x}", u32::from(mark)),
        _ => mark.to_string(),
    };
    if text.contains('\'')
        && !text.contains(|mark: char| "\"\\".contains(mark) || mark.is_control())
    {
        return format!("\"{text}\"");
    }
    format!("'{}'", text.chars().map(escape).collect::<String>())
}

pub(super) fn literal(value: &Value) -> String {
    match value {
        Value::String(text) => quote(text),
        Value::Array(items) => enclose("[", &items.iter().map(literal).collect::<Vec<_>>(), "]"),
        Value::Object(fields) => {
            let entries =
                fields.iter().map(|(key, value)| format!("{}: {}", quote(key), literal(value)));
            enclose("{", &entries.collect::<Vec<_>>(), "}")
        }
        Value::Number(number) if number.is_u64() && !number.is_i64() => format!("{number}.0"),
        scalar => scalar.to_string(),
    }
}

//! Flux's variables: `${NAME}` and `${NAME:=default}`.
//!
//! One whose value is not known becomes a word that is valid in a name and has [`HIDDEN`] in it. So a
//! reference still finds the object that is named with the same variable.

use std::collections::HashMap;

use serde_json::Value;

use crate::{
    api::{TypeRef, object},
    compact::HIDDEN,
    labels::Digest,
    manifest,
};

const SWITCH: &str = "kustomize.toolkit.fluxcd.io/substitute";
/// How many characters tell one word from another.
const TAG_LENGTH: usize = 6;
const MAX_NESTING: usize = 8;

/// `None` for a value that is there, but hidden.
pub(super) type Variables = HashMap<String, Option<String>>;

/// What each word was written as.
#[derive(Default)]
pub(crate) struct Placeholders(HashMap<String, String>);

pub(super) fn is_hidden(text: &str) -> bool {
    text.contains(HIDDEN)
}

pub(super) fn longest_known_part(text: &str) -> &str {
    let mut parts = text.split(HIDDEN);
    let first = parts.next();
    let known = first.into_iter().chain(parts.filter_map(|part| part.get(TAG_LENGTH..)));
    known.max_by_key(|part| part.len()).unwrap_or_default()
}

impl Placeholders {
    /// Puts the variables back, for output.
    pub(crate) fn reveal(&self, text: &str) -> String {
        let mut parts = text.split(HIDDEN);
        let mut shown = parts.next().unwrap_or_default().to_owned();
        for part in parts {
            match part.get(..TAG_LENGTH).and_then(|tag| self.0.get(tag)) {
                Some(written) => shown.extend([written, &part[TAG_LENGTH..]]),
                None => shown.extend(["<hidden>", part]),
            }
        }
        shown
    }

    pub(crate) fn reveal_within(&self, value: &mut Value) {
        match value {
            Value::String(text) => *text = self.reveal(text),
            Value::Array(items) => items.iter_mut().for_each(|item| self.reveal_within(item)),
            Value::Object(fields) => {
                let mut fields = std::mem::take(fields);
                fields.values_mut().for_each(|field| self.reveal_within(field));
                *value =
                    fields.into_iter().map(|(key, field)| (self.reveal(&key), field)).collect();
            }
            _ => {}
        }
    }

    /// The object with its variables filled in, if it has any.
    ///
    /// Without `variables` no tool is known to do that. Then text with spaces stays, since it may
    /// be a script, and so do a Secret's values.
    pub(super) fn fill(&mut self, object: &Value, variables: Option<&Variables>) -> Option<Value> {
        let kind = TypeRef::of(object);
        let is_off = ["labels", "annotations"]
            .iter()
            .any(|map| object["metadata"][map][SWITCH] == "disabled");
        if is_off || kind.is_crd() || kind.kind == crate::api::review::KIND || !has_variable(object)
        {
            return None;
        }
        let mut filled = object.clone();
        let mut visitor = Filler { placeholders: self, variables };
        for (field, value) in filled.as_object_mut()? {
            if variables.is_some() || !kind.is_secret() || field == "metadata" {
                visitor.visit(value, kind.holds_data());
            }
        }
        Some(filled)
    }
}

fn has_variable(value: &Value) -> bool {
    match value {
        Value::Object(fields) => {
            fields.iter().any(|(key, it)| key.contains("${") || has_variable(it))
        }
        Value::Array(items) => items.iter().any(has_variable),
        other => object::text(other).contains("${"),
    }
}

struct Filler<'a> {
    placeholders: &'a mut Placeholders,
    variables: Option<&'a Variables>,
}

impl Filler<'_> {
    /// Flux fills in the YAML, so a variable may give a number or a list, unless a string `is_due`.
    fn visit(&mut self, value: &mut Value, is_due: bool) {
        match value {
            Value::Object(fields) => {
                for (key, mut field) in std::mem::take(fields) {
                    let holds_text = [
                        "value",
                        "args",
                        "command",
                        "labels",
                        "annotations",
                        "matchLabels",
                        "substitute",
                    ];
                    self.visit(&mut field, is_due || holds_text.contains(&&*key));
                    fields.insert(self.text(&key, 0), field);
                }
            }
            Value::Array(items) => items.iter_mut().for_each(|item| self.visit(item, is_due)),
            Value::String(text) if text.contains("${") => {
                if self.variables.is_none() && text.contains(char::is_whitespace) {
                    return;
                }
                let filled = self.text(text, 0);
                let is_whole = text.starts_with("${") && text.ends_with('}');
                let parsed =
                    is_whole.then(|| manifest::parse_any("", filled.as_bytes()).ok()).flatten();
                *value = match parsed.as_deref() {
                    Some([only]) if only.value.is_string() && filled.starts_with(['"', '\'']) => {
                        only.value.clone()
                    }
                    Some([only]) if !is_due && !only.value.is_string() => only.value.clone(),
                    _ => filled.into(),
                };
            }
            _ => {}
        }
    }

    fn text(&mut self, mut rest: &str, depth: usize) -> String {
        let mut filled = String::new();
        while let Some((before, after)) = rest.split_once("${") {
            filled.push_str(before);
            if before.ends_with('$') {
                // Flux takes `$$` for `$`.
                filled.push_str(if self.variables.is_some() { "{" } else { "${" });
                rest = after;
            } else if let Some(end) = closing_brace(after) {
                filled.push_str(&self.variable(&after[..end], depth));
                rest = &after[end + 1..];
            } else {
                return filled + "${" + after;
            }
        }
        filled + rest
    }

    /// `inside` is what stands between the braces.
    fn variable(&mut self, inside: &str, depth: usize) -> String {
        let end = inside.find(|c: char| !c.is_ascii_alphanumeric() && c != '_');
        let (name, operation) = inside.split_at(end.unwrap_or(inside.len()));
        let written = format!("${{{inside}}}");
        // Some other tool's, such as a StorageClass's `${pvc.name}`.
        if name.is_empty() || operation.starts_with('.') {
            return written;
        }
        let default = [":=", ":-", "=", "-"].iter().find_map(|sign| operation.strip_prefix(sign));
        let given = self.variables.and_then(|variables| variables.get(name));
        match (given, default) {
            (Some(Some(value)), None) if operation.is_empty() => value.clone(),
            (Some(Some(value)), Some(_)) if !value.is_empty() => value.clone(),
            (None | Some(Some(_)), Some(default)) if depth < MAX_NESTING => {
                self.text(default, depth + 1)
            }
            _ => {
                let tag: String =
                    Digest::unkeyed(&written).to_string().chars().take(TAG_LENGTH).collect();
                let word = format!("{HIDDEN}{tag}");
                self.placeholders.0.insert(tag, written);
                word
            }
        }
    }
}

fn closing_brace(text: &str) -> Option<usize> {
    let mut open = 1_usize;
    text.bytes().position(|byte| {
        open = open + usize::from(byte == b'{') - usize::from(byte == b'}');
        open == 0
    })
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn what_is_given_is_filled_in_and_the_rest_comes_back_as_written() {
        let given =
            [("APP", Some("web")), ("EMPTY", Some("")), ("ID", Some("\"07\"")), ("KEPT", None)];
        let given: Variables =
            given.map(|(name, it)| (name.to_owned(), it.map(str::to_owned))).into();
        for (written, under_flux, elsewhere) in [
            ("${APP}-db", json!("web-db"), json!("${APP}-db")),
            ("${N:=2}", json!(2), json!(2)),
            ("${EMPTY:-${APP}}", json!("web"), json!("${APP}")),
            ("${ID}", json!("07"), json!("${ID}")),
            ("${KEPT:=a}", json!("${KEPT:=a}"), json!("a")),
            ("${APP/w/x}", json!("${APP/w/x}"), json!("${APP/w/x}")),
            ("$${APP}", json!("${APP}"), json!("$${APP}")),
            ("echo ${A:-b} ${é", json!("echo b ${é"), json!("echo ${A:-b} ${é")),
        ] {
            for (variables, expected) in [(Some(&given), under_flux), (None, elsewhere)] {
                let mut placeholders = Placeholders::default();
                let mut filled = placeholders.fill(&json!({"spec": written}), variables).unwrap();
                placeholders.reveal_within(&mut filled);
                assert_eq!(filled["spec"], expected, "{written}");
            }
        }
    }
}

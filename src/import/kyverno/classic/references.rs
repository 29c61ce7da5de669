//! The two ways in which a pattern or a patch refers to a place: `$(./../limits)` and `{{@}}`.

use std::sync::LazyLock;

use regex::Regex;
use serde_json::Value;

use crate::cel::classic::pattern::Anchor;

/// Replaces each `$(path)` with the text at that path of the `document`, and `{{@}}` with a query
/// for the same place in the object.
pub(super) fn resolve(document: &Value) -> Result<Value, String> {
    resolve_at(document, document, &[])
}

fn resolve_at(document: &Value, value: &Value, path: &[String]) -> Result<Value, String> {
    let inner = |key: String, value| resolve_at(document, value, &[path, &[key]].concat());
    match value {
        Value::Object(fields) => fields
            .iter()
            .map(|(key, it)| Ok((key.clone(), inner(Anchor::of(key).1.to_owned(), it)?)))
            .collect(),
        Value::Array(items) => {
            items.iter().enumerate().map(|(index, it)| inner(index.to_string(), it)).collect()
        }
        Value::String(text) => resolve_text(document, text, path).map(Value::String),
        scalar => Ok(scalar.clone()),
    }
}

fn resolve_text(document: &Value, text: &str, path: &[String]) -> Result<String, String> {
    static REFERENCE: LazyLock<Option<Regex>> =
        LazyLock::new(|| Regex::new(r"(\\?)\$\(([<>]=?|!|)([^ )]+)\)|\{\{ *@ *\}\}").ok());
    let mut resolved = String::new();
    let mut copied = 0;
    for found in REFERENCE.iter().flat_map(|pattern| pattern.captures_iter(text)) {
        let whole = found.get_match();
        resolved.push_str(&text[copied..whole.start()]);
        copied = whole.end();
        resolved.push_str(&match found.get(1).map(|escape| escape.is_empty()) {
            None => query_for(path),
            Some(false) => whole.as_str()[1..].to_owned(),
            Some(true) => {
                let target =
                    follow(document, path, &found[3]).filter(|it| it.is_string() || it.is_number());
                let cause = || {
                    format!(
                        "{0} refers to nothing; for the text itself, write \\{0}",
                        whole.as_str()
                    )
                };
                let target = target.ok_or_else(cause)?;
                found[2].to_owned()
                    + &target.as_str().map_or_else(|| target.to_string(), str::to_owned)
            }
        });
    }
    Ok(resolved + &text[copied..])
}

fn follow<'d>(document: &'d Value, from: &[String], reference: &str) -> Option<&'d Value> {
    let mut path: Vec<_> =
        from.iter().map(String::as_str).filter(|_| !reference.starts_with('/')).collect();
    for step in reference.split('/').filter(|step| !["", "."].contains(step)) {
        if step == ".." { _ = path.pop() } else { path.push(step) }
    }
    path.into_iter().try_fold(document, |holder, step| match holder {
        Value::Object(fields) => {
            fields.iter().find(|(key, _)| Anchor::of(key).1 == step).map(|(_, it)| it)
        }
        _ => holder.get(step.parse::<usize>().ok()?),
    })
}

fn query_for(path: &[String]) -> String {
    let step = |key: &String| match key.parse::<usize>() {
        Ok(index) => format!("[{index}]"),
        Err(_) if key.chars().all(|mark| mark.is_ascii_alphabetic()) => format!(".{key}"),
        Err(_) => format!(".{}", Value::from(key.as_str())),
    };
    format!("{{{{request.object{}}}}}", path.iter().map(step).collect::<String>())
}

//! A GeneratingPolicy's YAML template, written as calls of `generator.Apply`.

use serde::Deserialize;
use serde_json::Value;

use super::{
    super::logic::{chain, enclose, literal, quote},
    scan,
};
use crate::manifest;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Template {
    value: String,
    #[serde(default)]
    interpolate: Interpolation,
}

#[derive(Default, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Interpolation {
    #[default]
    None,
    Cel,
}

impl Template {
    /// One for each document.
    pub(super) fn expressions(&self) -> Result<Vec<String>, String> {
        let documents = manifest::parse("the template", self.value.as_bytes());
        let apply = |document: &manifest::Document| {
            let namespace = &document.value["metadata"]["namespace"];
            let namespace = if namespace.is_string() { self.source(namespace)? } else { quote("") };
            let objects = enclose("[", &[self.source(&document.value)?], "]");
            Ok(enclose("generator.Apply(", &[namespace, objects], ")"))
        };
        documents.map_err(|error| error.to_string())?.iter().map(apply).collect()
    }

    fn source(&self, value: &Value) -> Result<String, String> {
        match value {
            _ if self.interpolate == Interpolation::None => Ok(literal(value)),
            Value::String(text) => interpolated(text),
            Value::Array(items) => {
                let items: Result<Vec<_>, _> = items.iter().map(|it| self.source(it)).collect();
                Ok(enclose("[", &items?, "]"))
            }
            Value::Object(fields) if fields.keys().any(|key| key.contains("((")) => {
                Err("a key cannot have a placeholder".to_owned())
            }
            Value::Object(fields) => {
                let entries = fields
                    .iter()
                    .map(|(key, it)| Ok(format!("{}: {}", quote(key), self.source(it)?)));
                Ok(enclose("{", &entries.collect::<Result<Vec<_>, String>>()?, "}"))
            }
            scalar => Ok(literal(scalar)),
        }
    }
}

/// A text that is just one `(( placeholder ))` has that one's type. `\((` stands for the two marks.
fn interpolated(whole: &str) -> Result<String, String> {
    let (mut parts, mut rest) = (Vec::new(), whole);
    while let Some(start) = rest.find("((") {
        if let Some(before) = rest[..start].strip_suffix('\\') {
            parts.push(quote(&format!("{before}((")));
            rest = &rest[start + 2..];
            continue;
        }
        let (placeholder, after) = rest[start..].split_at(scan::piece_length(&rest[start..]));
        let expression =
            placeholder[2..].strip_suffix("))").ok_or("a placeholder lacks its `))`")?;
        let expression = scan::checked(expression)?;
        if placeholder == whole {
            return Ok(scan::grouped(&expression));
        }
        parts.extend((start > 0).then(|| quote(&rest[..start])));
        parts.push(format!("string({expression})"));
        rest = after;
    }
    parts.extend((!rest.is_empty() || parts.is_empty()).then(|| quote(rest)));
    Ok(chain(&parts, "+"))
}

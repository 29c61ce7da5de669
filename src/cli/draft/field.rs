//! A place in a CRD's schema, and the JSONPath that leads there.

use std::fmt::Write;

use serde_json::Value;

use crate::api::object::{items, text};

#[derive(Clone)]
pub(super) struct Field<'a> {
    /// In printable ASCII, whatever the CRD calls its fields.
    pub(super) path: String,
    /// The path of the object, list or map that holds it.
    pub(super) holder: String,
    /// The entries of a list or map go by its name, and by its description if it has one.
    pub(super) name: &'a str,
    pub(super) description: &'a str,
    pub(super) is_required: bool,
    pub(super) schema: &'a Value,
}

impl<'a> Field<'a> {
    pub(super) fn root(schema: &'a Value) -> Self {
        let (path, holder) = ("$".to_owned(), String::new());
        Self { path, holder, name: "", description: "", is_required: true, schema }
    }

    pub(super) fn children(&self) -> Vec<Self> {
        let properties = self.schema["properties"].as_object().into_iter().flatten();
        let child = |(name, schema): (&'a String, &'a Value)| Self {
            path: format!("{}{}", self.path, step(name)),
            holder: self.path.clone(),
            name,
            description: text(&schema["description"]),
            is_required: items(&self.schema["required"]).iter().any(|required| required == name),
            schema,
        };
        properties.map(child).collect()
    }

    /// Any entry, if this is a list or a map.
    pub(super) fn entry(&self) -> Option<Self> {
        let entries =
            [("[*]", &self.schema["items"]), (".*", &self.schema["additionalProperties"])];
        let (step, schema) = entries.into_iter().find(|(_, schema)| schema.is_object())?;
        let own = text(&schema["description"]);
        Some(Self {
            path: format!("{}{step}", self.path),
            holder: self.path.clone(),
            description: if self.description.is_empty() { own } else { self.description },
            schema,
            ..*self
        })
    }

    /// Its name, or that of its holder if its own says nothing, as in `destination.name`.
    pub(super) fn telling_name(&self) -> &str {
        match self.name {
            "name" | "secretName" => self.holder.rsplit('.').next().unwrap_or_default(),
            name => name,
        }
    }

    pub(super) fn is_string(&self) -> bool {
        self.schema["type"] == "string"
    }

    /// Whether it is a string that could be any name or key.
    pub(super) fn is_free_text(&self) -> bool {
        self.is_string() && self.schema["enum"].is_null() && self.schema["format"].is_null()
    }

    pub(super) fn is_scalar(&self) -> bool {
        !["object", "array"].contains(&text(&self.schema["type"]))
    }

    /// The values of its `enum`.
    pub(super) fn choices(&self) -> impl Iterator<Item = &'a str> + use<'a> {
        items(&self.schema["enum"]).iter().map(text)
    }
}

pub(super) fn is_identifier(name: &str) -> bool {
    name.starts_with(|first: char| first.is_ascii_alphabetic())
        && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_')
}

fn step(name: &str) -> String {
    if is_identifier(name) {
        return format!(".{name}");
    }
    let mut escaped = String::new();
    for unit in name.encode_utf16() {
        match u8::try_from(unit) {
            Ok(byte) if byte.is_ascii_alphanumeric() || b"-_./".contains(&byte) => {
                escaped.push(byte.into());
            }
            _ => _ = write!(escaped, "\\u{unit:04X}"),
        }
    }
    format!("['{escaped}']")
}

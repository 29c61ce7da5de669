//! The forms in which a Secret's values can turn up in text.

use std::collections::BTreeSet;

use base64::{
    Engine,
    engine::general_purpose::{STANDARD, URL_SAFE_NO_PAD},
};
use serde_json::Value;

use super::cover::{MIN_INSIDE_WORD, WINDOW};
use crate::{api::object, compact::View};

/// How many encodings are undone. A token in a JSON file that was encoded twice has four.
const MAX_LAYERS: usize = 6;

/// What is to be hidden of some Secrets.
#[derive(Clone, Default)]
pub(crate) struct SecretValues {
    /// At least a window long.
    pub(super) long: BTreeSet<Vec<u8>>,
    /// In lower case.
    pub(super) short: BTreeSet<Vec<u8>>,
    pub(super) keys: BTreeSet<String>,
}

/// The fields of a Secret that [`SecretValues::add`] reads.
pub(in crate::policy) fn holders(secret: View<'_>) -> Value {
    secret.part(&["data", "stringData", "metadata.annotations"])
}

impl SecretValues {
    pub(crate) fn add(&mut self, secret: &Value) {
        self.add_entries(secret);
        // kubectl, kapp and others keep a copy, which can hold values that the Secret no longer has.
        for (_, annotation) in object::entries(&secret["metadata"]["annotations"]) {
            if let Ok(copy) = serde_json::from_str(annotation) {
                self.add_entries(&copy);
            } else if object::is_packed_copy(annotation) {
                self.insert(annotation.as_bytes());
            }
        }
    }

    fn add_entries(&mut self, secret: &Value) {
        for (key, value) in
            ["data", "stringData"].into_iter().flat_map(|field| object::entries(&secret[field]))
        {
            self.keys.insert(key.to_owned());
            self.add_value(value.as_bytes(), MAX_LAYERS);
        }
    }

    fn add_value(&mut self, value: &[u8], layers: usize) {
        let value = value.trim_ascii();
        if !self.insert(value) || layers == 0 {
            return;
        }
        let Ok(text) = str::from_utf8(value) else {
            return;
        };
        if let Ok(decoded) = STANDARD.decode(text) {
            return self.add_value(&decoded, layers - 1);
        }
        // Errors print strings with escapes.
        if value.iter().any(|byte| matches!(byte, ..b' ' | b'"' | b'\\')) {
            let quoted = Value::from(text).to_string();
            self.insert(&quoted.as_bytes()[1..quoted.len() - 1]);
        }
        if let Some(json) = serde_json::from_str(text).ok().or_else(|| claims(text)) {
            self.add_leaves(&json, layers - 1);
        }
    }

    fn add_leaves(&mut self, json: &Value, layers: usize) {
        match json {
            Value::String(text) => self.add_value(text.as_bytes(), layers),
            Value::Number(number) => {
                // Hiding every 0 and 1 would garble the counts in a message.
                let digits = number.to_string();
                if digits.len() >= MIN_INSIDE_WORD {
                    self.insert(digits.as_bytes());
                }
            }
            Value::Array(items) => items.iter().for_each(|item| self.add_leaves(item, layers)),
            Value::Object(fields) => {
                // A docker config's `user:password`.
                let login = STANDARD.decode(object::text(&json["auth"])).unwrap_or_default();
                for half in login.splitn(2, |byte| *byte == b':') {
                    self.add_value(half, layers);
                }
                fields.values().for_each(|field| self.add_leaves(field, layers));
            }
            Value::Null | Value::Bool(_) => {}
        }
    }

    /// False if there is nothing new in it to take apart.
    fn insert(&mut self, value: &[u8]) -> bool {
        match value.len() {
            0 => false,
            WINDOW.. => self.long.insert(value.to_vec()),
            _ => {
                // Another case of the same letters decodes to something else.
                self.short.insert(value.to_ascii_lowercase());
                true
            }
        }
    }
}

/// Those of a JWT.
fn claims(token: &str) -> Option<Value> {
    let payload = token.split('.').nth(1)?.trim_end_matches('=');
    serde_json::from_slice(&URL_SAFE_NO_PAD.decode(payload).ok()?).ok()
}

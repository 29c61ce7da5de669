//! Values that a manifest does not show: those that SOPS has encrypted, and placeholders.

use std::sync::LazyLock;

use regex::Regex;
use serde_json::Value;

use crate::{
    api::{TypeRef, object},
    compact::HIDDEN,
};

/// `${NAME}` as for envsubst and Flux, `<path:…#key>` as for Argo CD's Vault plugin, `ref+vault://…`
/// as for vals, `op://…` as for 1Password, and the like.
const PLACEHOLDER: &str =
    r"\$\{[A-Za-z_][^}]*\}|<path:[^>]*#[^>]*>|^(ref\+[a-z]+|op|secret|vault)://";
/// These may be part of a real value, and so count only where base64 belongs.
const BARE_PLACEHOLDER: &str = r"^(<[^<>]+>|\$[A-Za-z_]\w*|\$\(\w+\)|\{\{.*\}\})$";

static IN_TEXT: LazyLock<Option<Regex>> = LazyLock::new(|| Regex::new(PLACEHOLDER).ok());
static IN_BASE64: LazyLock<Option<Regex>> =
    LazyLock::new(|| Regex::new(&format!("{PLACEHOLDER}|{BARE_PLACEHOLDER}")).ok());

/// Marks the hidden values of a Secret or ConfigMap, and removes what SOPS added. Returns whether
/// there are any.
///
/// `None` if something else is encrypted too, so that the object cannot be judged.
pub(super) fn mark(object: &mut Value) -> Option<bool> {
    let kind = TypeRef::of(object);
    let is_encrypted = object["sops"].is_object();
    if is_encrypted {
        object.as_object_mut()?.remove("sops");
    }
    let fields: &[_] = match (kind.is_secret(), kind.holds_data()) {
        (true, _) => &[("data", "data", Some(&IN_BASE64)), ("stringData", "data", Some(&IN_TEXT))],
        (_, true) => &[("data", "data", None), ("binaryData", "binaryData", Some(&IN_BASE64))],
        _ => &[],
    };
    let mut has_any = false;
    for (written, field, placeholder) in fields {
        let Some(Value::Object(entries)) = object.get_mut(written) else { continue };
        let placeholder = placeholder.and_then(|pattern| pattern.as_ref());
        let is_hidden = |value: &Value| {
            let text = object::text(value);
            is_encrypted && has_ciphertext(value)
                || placeholder
                    .is_some_and(|pattern| pattern.is_match(text) || text.contains(HIDDEN))
        };
        let keys: Vec<_> =
            entries.iter().filter(|(_, it)| is_hidden(it)).map(|(key, _)| key.clone()).collect();
        entries.retain(|_, value| !is_hidden(value));
        // In `data` the mark is not encoded again.
        for key in keys {
            has_any = true;
            json_patch::merge(object, &serde_json::json!({*field: {key: HIDDEN}}));
        }
    }
    (!(is_encrypted && has_ciphertext(object))).then_some(has_any)
}

fn has_ciphertext(value: &Value) -> bool {
    match value {
        Value::Object(entries) => entries.values().any(has_ciphertext),
        Value::Array(items) => items.iter().any(has_ciphertext),
        other => object::text(other).starts_with("ENC["),
    }
}

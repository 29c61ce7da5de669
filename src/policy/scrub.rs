//! Taking Secret values out of text that expressions and their errors produce.
//!
//! This guards against accidents: a value quoted whole or in part, decoded or not, in any case. It
//! cannot stop an author who sets out to encode a value past it.

use std::{borrow::Cow, collections::HashMap};

use base64::{Engine, engine::general_purpose::STANDARD};
use serde_json::Value;

use crate::api::object;

const REDACTED: &str = "[redacted]";
/// Any run of this many bytes from a value is a quotation. Shorter runs occur by chance.
const WINDOW: usize = 8;
/// A whole value shorter than this is hidden only where it stands as a word of its own.
const MIN_INSIDE_WORD: usize = 4;
/// Longer text is cut first, which bounds the work. The API server keeps no more of an annotation.
const MAX_TEXT: usize = 10 * 1024;

pub(super) fn scrub(text: &str, secrets: &[&Value]) -> String {
    let text = &text[..text.floor_char_boundary(MAX_TEXT)];
    let mut cover = Cover::new(text);
    for secret in secrets {
        // The last-applied annotation can hold values that the Secret no longer has.
        let applied = object::text(&secret["metadata"]["annotations"][object::LAST_APPLIED]);
        let applied = serde_json::from_str(applied).unwrap_or(Value::Null);
        for (_, value) in [*secret, &applied]
            .iter()
            .flat_map(|copy| ["data", "stringData"].map(|field| &copy[field]))
            .flat_map(object::entries)
        {
            cover.hide_layers(value.as_bytes());
        }
    }
    cover.apply(text)
}

/// Makes a Secret fit to show: it keeps its keys, and no copy of its values.
pub(crate) fn redact(object: &mut Value) {
    for field in ["data", "stringData"] {
        match object.get_mut(field) {
            Some(Value::Object(values)) => {
                values.values_mut().for_each(|value| *value = REDACTED.into());
            }
            Some(other) => *other = REDACTED.into(),
            None => {}
        }
    }
    if let Some(applied) = object
        .pointer_mut("/metadata/annotations")
        .and_then(|all| all.get_mut(object::LAST_APPLIED))
    {
        *applied = REDACTED.into();
    }
}

/// Which bytes of a text are to be hidden.
struct Cover {
    folded: Vec<u8>,
    /// Where each window of the text starts, until it is hidden.
    windows: HashMap<[u8; WINDOW], Vec<usize>>,
    hidden: Vec<bool>,
}

impl Cover {
    fn new(text: &str) -> Self {
        let folded = text.as_bytes().to_ascii_lowercase();
        let mut windows = HashMap::<_, Vec<_>>::new();
        for (start, window) in folded.array_windows().enumerate() {
            windows.entry(*window).or_default().push(start);
        }
        Self { hidden: vec![false; folded.len()], folded, windows }
    }

    /// Hides the value as it stands and decoded; twice, for one that was encoded twice.
    fn hide_layers(&mut self, value: &[u8]) {
        let mut layer = Cow::Borrowed(value);
        for _ in 0..3 {
            self.hide(layer.trim_ascii());
            // Errors print strings with escapes.
            if let Ok(plain) = str::from_utf8(layer.trim_ascii())
                && plain.contains(|c: char| c.is_control() || matches!(c, '"' | '\\'))
            {
                let quoted = Value::from(plain).to_string();
                self.hide(&quoted.as_bytes()[1..quoted.len() - 1]);
            }
            match STANDARD.decode(layer.trim_ascii()) {
                Ok(decoded) => layer = Cow::Owned(decoded),
                Err(_) => break,
            }
        }
    }

    fn hide(&mut self, value: &[u8]) {
        let value = value.to_ascii_lowercase();
        for window in value.array_windows() {
            for start in self.windows.remove(window).unwrap_or_default() {
                self.hidden[start..start + WINDOW].fill(true);
            }
        }
        if (1..WINDOW).contains(&value.len()) {
            self.hide_short(&value);
        }
    }

    fn hide_short(&mut self, value: &[u8]) {
        let is_word_byte = |index: Option<usize>| {
            index.and_then(|index| self.folded.get(index)).is_some_and(u8::is_ascii_alphanumeric)
        };
        for (start, _) in
            self.folded.windows(value.len()).enumerate().filter(|(_, found)| *found == value)
        {
            let end = start + value.len();
            let stands_alone = !is_word_byte(start.checked_sub(1)) && !is_word_byte(Some(end));
            if value.len() >= MIN_INSIDE_WORD || stands_alone {
                self.hidden[start..end].fill(true);
            }
        }
    }

    fn apply(&self, text: &str) -> String {
        let mut scrubbed = String::new();
        let mut was_hidden = false;
        for (start, character) in text.char_indices() {
            let is_hidden = self.hidden[start..start + character.len_utf8()].contains(&true);
            if !is_hidden {
                scrubbed.push(character);
            } else if !was_hidden {
                scrubbed.push_str(REDACTED);
            }
            was_hidden = is_hidden;
        }
        scrubbed
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn scrubbed(value: &str, text: &str) -> String {
        scrub(text, &[&json!({"data": {"key": STANDARD.encode(value)}})])
    }

    #[test]
    fn a_value_is_hidden_whole_in_part_encoded_and_in_any_case() {
        let value = "correct-horse-battery\n";
        for quoted in
            ["correct-horse-battery", "CORRECT-HORSE", "horse-bat", &STANDARD.encode(value)]
        {
            assert_eq!(scrubbed(value, &format!("got <{quoted}>")), "got <[redacted]>");
        }
        assert_eq!(
            scrubbed(&STANDARD.encode("twice-encoded"), "is twice-encoded"),
            "is [redacted]"
        );
        assert_eq!(scrubbed("pä\"ß", r#"bad "pä\"ß""#), "bad \"[redacted]\"");
    }

    #[test]
    fn a_short_value_is_hidden_without_mangling_other_words() {
        assert_eq!(scrubbed("e", "the value e is weak"), "the value [redacted] is weak");
        assert_eq!(scrubbed("1234", "pin01234x"), "pin0[redacted]x");
        assert_eq!(scrubbed("", "nothing to hide"), "nothing to hide");
    }

    #[test]
    fn values_in_the_last_applied_annotation_are_hidden() {
        let applied = json!({"stringData": {"old": "former-password"}}).to_string();
        let secret = json!({"metadata": {"annotations": {object::LAST_APPLIED: applied}}});
        assert_eq!(scrub(&applied, &[&secret]), r#"{"stringData":{"old":"[redacted]"}}"#);
    }
}

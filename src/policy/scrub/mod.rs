//! Taking Secret values out of text that expressions and their errors produce.
//!
//! This guards against accidents: a value quoted whole or in part, decoded or not, in any case. It
//! cannot stop an author who sets out to encode a value past it.

mod cover;
mod printing;
mod values;

use serde_json::Value;

pub(super) use self::values::holders;
pub(crate) use self::{printing::redact, values::SecretValues};

const REDACTED: &str = "[redacted]";
/// Longer text is cut first, which bounds the work. The API server keeps no more of an annotation.
const MAX_TEXT: usize = 10 * 1024;

pub(super) fn scrub(text: &str, secrets: &[&Value]) -> String {
    let mut values = SecretValues::default();
    for secret in secrets {
        values.add(secret);
    }
    values.hide_in(text)
}

impl SecretValues {
    pub(crate) fn hide_in(&self, text: &str) -> String {
        let text = &text[..text.floor_char_boundary(MAX_TEXT)];
        cover::apply(text, &cover::find(text, &[self]))
    }
}

#[cfg(test)]
mod tests {
    use base64::{
        Engine,
        engine::general_purpose::{STANDARD, URL_SAFE_NO_PAD},
    };
    use serde_json::json;

    use super::*;
    use crate::api::object;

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
    fn a_quotation_is_found_wherever_it_starts_in_the_value() {
        let value = "abcdefghijklmnopqrstuvwxyz";
        for start in 0..=value.len() - cover::WINDOW {
            assert_eq!(scrubbed(value, &value[start..start + cover::WINDOW]), REDACTED);
        }
    }

    #[test]
    fn the_parts_of_a_structured_value_are_hidden() {
        let file = r#"{"db": [{"pass": "hunter2", "pin": 4711, "word": "s\u00e9same", "n": 1}]}"#;
        assert_eq!(
            scrubbed(file, "1: hunter2, 4711, sésame"),
            "1: [redacted], [redacted], [redacted]"
        );
        let config = json!({"auths": {"r.io": {"auth": STANDARD.encode("bob:pw:1")}}}).to_string();
        assert_eq!(scrubbed(&config, "r.io: bob, pw:1"), "r.io: [redacted], [redacted]");
        let token = format!("e30.{}.c2ln", URL_SAFE_NO_PAD.encode(r#"{"sub":"alice"}"#));
        for value in [json!({"token": token}).to_string(), token] {
            assert_eq!(scrubbed(&value, "sub is alice"), "sub is [redacted]");
        }
    }

    #[test]
    fn the_name_of_a_key_stays_unless_it_is_part_of_a_quotation() {
        let secret = json!({"stringData": {"password": "password", "phrase": "my password!"}});
        for (text, expected) in [
            ("'password' is weak; change:password.", "'password' is weak; change:password."),
            ("PASSWORD,password1", "[redacted],[redacted]1"),
            ("<my password!>", "<[redacted]>"),
        ] {
            assert_eq!(scrub(text, &[&secret]), expected);
        }
    }

    #[test]
    fn values_in_the_last_applied_annotation_are_hidden() {
        let applied = json!({"stringData": {"old": "former-password"}}).to_string();
        let secret = json!({"metadata": {"annotations": {object::LAST_APPLIED: applied}}});
        assert_eq!(scrub(&applied, &[&secret]), r#"{"stringData":{"old":"[redacted]"}}"#);
    }
}

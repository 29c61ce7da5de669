//! Kubernetes' rules for names, label keys and label values.

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};

pub(crate) const DNS_LABEL_RULE: &str =
    "at most 63 lower-case letters, digits and '-', starting and ending with a letter or digit";
pub(crate) const DNS_SUBDOMAIN_RULE: &str = "at most 253 lower-case letters, digits, '-' and '.', starting and ending with a letter or digit";
pub(crate) const QUALIFIED_NAME_RULE: &str = "an optional DNS prefix and '/', then at most 63 \
    letters, digits, '-', '_' and '.', starting and ending with a letter or digit";

pub(crate) fn is_dns_label(text: &str) -> bool {
    text.len() <= 63 && is_dns_part(text)
}

pub(crate) fn is_dns_subdomain(text: &str) -> bool {
    text.len() <= 253 && text.split('.').all(is_dns_part)
}

/// Whether `text` may be the key of a label or annotation.
pub(crate) fn is_qualified_name(text: &str) -> bool {
    let name = match text.split_once('/') {
        Some((prefix, name)) if is_dns_subdomain(prefix) => name,
        Some(_) => return false,
        None => text,
    };
    !name.is_empty() && is_label_value(name)
}

pub(crate) fn is_label_value(text: &str) -> bool {
    text.is_empty() || (text.len() <= 63 && is_word(text, u8::is_ascii_alphanumeric, b"-_."))
}

/// Whether `text` may be a key in a Secret's or ConfigMap's data.
pub(crate) fn is_data_key(text: &str) -> bool {
    let allowed = |byte: u8| byte.is_ascii_alphanumeric() || b"-_.".contains(&byte);
    (1..=253).contains(&text.len()) && text.bytes().all(allowed)
}

/// Whether `text` may be the reason of a condition or an Event.
pub(crate) fn is_reason(text: &str) -> bool {
    text.len() <= 128
        && text.starts_with(|first: char| first.is_ascii_alphabetic())
        && text.bytes().all(|byte| byte.is_ascii_alphanumeric())
}

pub(crate) fn is_cel_identifier(text: &str) -> bool {
    const RESERVED: [&str; 21] = [
        "as",
        "break",
        "const",
        "continue",
        "else",
        "false",
        "for",
        "function",
        "if",
        "import",
        "in",
        "let",
        "loop",
        "namespace",
        "null",
        "package",
        "return",
        "true",
        "var",
        "void",
        "while",
    ];
    text.starts_with(|first: char| !first.is_ascii_digit())
        && text.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_')
        && !RESERVED.contains(&text)
}

/// A name as part of a URL. Some kinds allow `?` and `#` in names, and kube does not escape them.
pub(crate) fn path_segment(name: &str) -> String {
    const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_');
    utf8_percent_encode(name, ESCAPED).to_string()
}

fn is_dns_part(text: &str) -> bool {
    is_word(text, |byte| byte.is_ascii_lowercase() || byte.is_ascii_digit(), b"-")
}

fn is_word(text: &str, is_edge: fn(&u8) -> bool, inner: &[u8]) -> bool {
    let bytes = text.as_bytes();
    bytes.first().is_some_and(is_edge)
        && bytes.last().is_some_and(is_edge)
        && bytes.iter().all(|byte| is_edge(byte) || inner.contains(byte))
}

/// The plural of a kind, by the rules of English that CRD generators follow.
pub(crate) fn likely_plural(kind: &str) -> String {
    let name = kind.to_lowercase();
    match name.strip_suffix('y') {
        Some(stem) if !stem.ends_with(['a', 'e', 'o', 'u']) => format!("{stem}ies"),
        _ if ["s", "x", "z", "ch", "sh"].iter().any(|end| name.ends_with(end)) => {
            format!("{name}es")
        }
        _ => format!("{name}s"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_follow_the_kubernetes_rules() {
        assert!(is_dns_label("a-1") && is_dns_label(&"a".repeat(63)));
        for bad in ["", "-a", "a-", "A", "a.b", &"a".repeat(64)] {
            assert!(!is_dns_label(bad), "{bad}");
        }
        assert!(is_dns_subdomain("a.b-c") && is_dns_subdomain(&"a".repeat(253)));
        for bad in ["", "a..b", "a/b", "../a", "a?b", &"a".repeat(254)] {
            assert!(!is_dns_subdomain(bad), "{bad}");
        }
        assert!(is_qualified_name("reconcile.fluxcd.io/requestedAt") && is_qualified_name("a_b"));
        for bad in ["", "/a", "a/", "A.io/b", "a/b/c", "a b"] {
            assert!(!is_qualified_name(bad), "{bad}");
        }
        assert!(is_cel_identifier("_rootKeys2"));
        for bad in ["", "2a", "a-b", "in"] {
            assert!(!is_cel_identifier(bad), "{bad}");
        }
    }
}

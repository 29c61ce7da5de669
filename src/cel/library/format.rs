//! Named string formats, such as `format.dns1123Label().validate(name)`.

use std::any::Any;

use base64::prelude::{BASE64_STANDARD, Engine};

use super::{Cost, Invocation, Overload, function, method, url};
use crate::cel::budget::regex_cost;
use crate::cel::error::Result;
use crate::cel::types::Type;
use crate::cel::value::{Opaque, Timestamp, Value};

const NAME: &str = "kubernetes.NamedFormat";
const FORMAT: Type = Type::Opaque(NAME);

#[derive(Clone, Copy)]
struct Format {
    /// The function that returns it.
    function: &'static str,
    /// The length of the regular expression that the API server prices it as.
    pattern_len: u64,
    /// What is wrong with a string, in the API server's words.
    problems: fn(&str) -> Vec<String>,
}

const FORMATS: [Format; 13] = [
    Format::new("format.dns1123Label", 30, dns1123_label),
    Format::new("format.dns1123Subdomain", 60, dns1123_subdomain),
    Format::new("format.dns1035Label", 30, dns1035_label),
    Format::new("format.dns1123LabelPrefix", 30, |text| dns1123_label(&completed(text))),
    Format::new("format.dns1123SubdomainPrefix", 60, |text| dns1123_subdomain(&completed(text))),
    Format::new("format.dns1035LabelPrefix", 30, |text| dns1035_label(&completed(text))),
    Format::new("format.qualifiedName", 60, qualified_name),
    Format::new("format.labelValue", 40, label_value),
    Format::new("format.uri", 1_103, |text| url::check(text).err().into_iter().collect()),
    Format::new("format.uuid", 70, |text| unless(is_uuid(text), "does not match the UUID format")),
    Format::new("format.byte", 84, |text| unless(is_base64(text), "invalid base64")),
    Format::new("format.date", 71, |text| unless(is_date(text), "invalid date")),
    Format::new("format.datetime", 71, |text| unless(is_datetime(text), "invalid datetime")),
];

impl Format {
    const fn new(
        function: &'static str,
        pattern_len: u64,
        problems: fn(&str) -> Vec<String>,
    ) -> Self {
        Self { function, pattern_len, problems }
    }

    fn named(name: &str) -> Option<Value<'static>> {
        let mut formats = FORMATS.into_iter();
        formats
            .find(|format| format.function.strip_prefix("format.") == Some(name))
            .map(Value::opaque)
    }
}

pub(super) fn overloads() -> Vec<Overload> {
    let problems = Type::optional(Type::list(Type::String));
    let mut all = vec![
        function("format.named", [Type::String], Type::optional(FORMAT), |call| {
            Value::optional(Format::named(call.str(0)?))
        }),
        method("validate", [FORMAT, Type::String], problems, validate).cost(Cost::Priced(|both| {
            let format = both[0].as_opaque::<Format>();
            regex_cost(both[1].cost_size(), format.map_or(0, |format| format.pattern_len))
        })),
    ];
    all.extend(FORMATS.map(|format| {
        function(format.function, [], FORMAT, |call| {
            Ok(Format::named(call.name.trim_start_matches("format.")).unwrap_or(Value::Null))
        })
    }));
    all
}

fn validate<'a>(call: &mut Invocation<'_, 'a>) -> Result<Value<'a>> {
    let problems = (call.opaque::<Format>(0)?.problems)(call.str(1)?);
    if problems.is_empty() {
        return Ok(Value::Optional(None));
    }
    Value::optional(Some(call.collect(problems.into_iter().map(Value::from))?))
}

fn unless(fine: bool, problem: &str) -> Vec<String> {
    if fine { Vec::new() } else { vec![problem.to_owned()] }
}

fn at_most(limit: usize, text: &str) -> Vec<String> {
    if text.len() <= limit {
        return Vec::new();
    }
    vec![format!("must be no more than {limit} characters")]
}

/// A prefix may end in a dash, since more will follow.
fn completed(prefix: &str) -> String {
    match prefix.strip_suffix('-') {
        Some(rest) if !rest.is_empty() => {
            format!("{}a", &rest[..rest.floor_char_boundary(rest.len() - 1)])
        }
        _ => prefix.to_owned(),
    }
}

/// Whether `text` starts and ends with an `edge` character, with only those and `inner` between.
fn is_word(text: &str, edge: fn(char) -> bool, inner: &[char]) -> bool {
    text.starts_with(edge)
        && text.ends_with(edge)
        && text.chars().all(|c| edge(c) || inner.contains(&c))
}

fn is_label(text: &str) -> bool {
    is_word(text, |c| c.is_ascii_lowercase() || c.is_ascii_digit(), &['-'])
}

fn is_name(text: &str) -> bool {
    is_word(text, |c| c.is_ascii_alphanumeric(), &['-', '_', '.'])
}

pub(super) fn dns1123_label(text: &str) -> Vec<String> {
    let problem = if text.split('.').all(is_label) {
        "must not contain dots"
    } else {
        "a lowercase RFC 1123 label must consist of lower case alphanumeric characters or '-', \
         and must start and end with an alphanumeric character (e.g. 'my-name',  or '123-abc', \
         regex used for validation is '[a-z0-9]([-a-z0-9]*[a-z0-9])?')"
    };
    [at_most(63, text), unless(is_label(text), problem)].concat()
}

pub(super) fn dns1123_subdomain(text: &str) -> Vec<String> {
    let problem = "a lowercase RFC 1123 subdomain must consist of lower case alphanumeric \
         characters, '-' or '.', and must start and end with an alphanumeric character \
         (e.g. 'example.com', regex used for validation is \
         '[a-z0-9]([-a-z0-9]*[a-z0-9])?(\\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*')";
    [at_most(253, text), unless(text.split('.').all(is_label), problem)].concat()
}

fn dns1035_label(text: &str) -> Vec<String> {
    let problem = "a DNS-1035 label must consist of lower case alphanumeric characters or '-', \
         start with an alphabetic character, and end with an alphanumeric character \
         (e.g. 'my-name',  or 'abc-123', regex used for validation is '[a-z]([-a-z0-9]*[a-z0-9])?')";
    let fine = is_label(text) && text.starts_with(|c: char| c.is_ascii_lowercase());
    [at_most(63, text), unless(fine, problem)].concat()
}

fn label_value(text: &str) -> Vec<String> {
    let problem = "a valid label must be an empty string or consist of alphanumeric characters, \
         '-', '_' or '.', and must start and end with an alphanumeric character \
         (e.g. 'MyValue',  or 'my_value',  or '12345', regex used for validation is \
         '(([A-Za-z0-9][-A-Za-z0-9_.]*)?[A-Za-z0-9])?')";
    [at_most(63, text), unless(text.is_empty() || is_name(text), problem)].concat()
}

fn qualified_name(text: &str) -> Vec<String> {
    const RULE: &str = "must consist of alphanumeric characters, '-', '_' or '.', and must start \
         and end with an alphanumeric character (e.g. 'MyName',  or 'my.name',  or '123-abc', \
         regex used for validation is '([A-Za-z0-9][-A-Za-z0-9_.]*)?[A-Za-z0-9]')";
    const EMPTY: &str = "must be non-empty";
    let (of_prefix, name) = match text.split_once('/') {
        None => (Vec::new(), text),
        Some((_, name)) if name.contains('/') => {
            return vec![format!(
                "a qualified name {RULE} with an optional DNS subdomain prefix and '/' \
                 (e.g. 'example.com/MyName')"
            )];
        }
        Some(("", name)) => (vec![EMPTY.to_owned()], name),
        Some((prefix, name)) => (dns1123_subdomain(prefix), name),
    };
    let of_name = [unless(!name.is_empty(), EMPTY), at_most(63, name), unless(is_name(name), RULE)];
    let of_prefix = of_prefix.iter().map(|problem| format!("prefix part {problem}"));
    let of_name = of_name.iter().flatten().map(|problem| format!("name part {problem}"));
    of_prefix.chain(of_name).collect()
}

/// Each dash is optional.
fn is_uuid(text: &str) -> bool {
    let rest = [8, 4, 4, 4, 12].into_iter().try_fold(text, |rest, length| {
        let rest = if length == 8 { rest } else { rest.strip_prefix('-').unwrap_or(rest) };
        let (group, rest) = rest.split_at_checked(length)?;
        group.bytes().all(|byte| byte.is_ascii_hexdigit()).then_some(rest)
    });
    rest == Some("")
}

fn is_base64(text: &str) -> bool {
    use base64::DecodeError::InvalidLastSymbol;
    !text.is_empty() && matches!(BASE64_STANDARD.decode(text), Ok(_) | Err(InvalidLastSymbol(..)))
}

fn is_date(text: &str) -> bool {
    Timestamp::parse(&format!("{text}T00:00:00Z")).is_some()
}

fn is_datetime(text: &str) -> bool {
    // Any two pairs of digits make an offset.
    let text = text.to_ascii_uppercase();
    let local = match text.as_bytes() {
        [local @ .., b'Z'] => local,
        [local @ .., b'+' | b'-', a, b, b':', c, d]
            if [a, b, c, d].into_iter().all(u8::is_ascii_digit) =>
        {
            local
        }
        _ => return false,
    };
    Timestamp::parse(&format!("{}Z", &text[..local.len()])).is_some()
}

impl Opaque for Format {
    fn type_name(&self) -> &'static str {
        NAME
    }

    fn equals(&self, other: &dyn Any) -> bool {
        other.downcast_ref().is_some_and(|other: &Self| other.function == self.function)
    }
}

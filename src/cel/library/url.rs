//! URLs, read as Go reads them. That differs from browsers, and from the `url` crate: nothing is
//! normalised, and a bare absolute path is a URL too.

use std::any::Any;
use std::collections::BTreeMap;
use std::net::Ipv6Addr;

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_encode};

use super::string_format::go_quote;
use super::{Invocation, Overload, SCAN, function, method};
use crate::cel::error::{EvalError, Result};
use crate::cel::types::Type;
use crate::cel::value::{Opaque, Value};

const NAME: &str = "kubernetes.URL";
const URL: Type = Type::Opaque(NAME);

pub(super) fn overloads() -> Vec<Overload> {
    use Type::{Bool, String};
    vec![
        function("url", [String], URL, url).cost(SCAN),
        function("isURL", [String], Bool, |call| Ok(check(call.str(0)?).is_ok().into())),
        method("getScheme", [URL], String, |call| part(call, |url| &url.scheme)),
        method("getHost", [URL], String, |call| part(call, |url| &url.host)),
        method("getHostname", [URL], String, |call| part(call, |url| url.hostname_and_port().0)),
        method("getPort", [URL], String, |call| part(call, |url| url.hostname_and_port().1)),
        method("getEscapedPath", [URL], String, |call| part(call, |url| &url.escaped_path)),
        method("getQuery", [URL], Type::map(String, Type::list(String)), query),
    ]
}

/// Checks that `text` is an absolute URL or an absolute path.
pub(super) fn check(text: &str) -> Result<(), String> {
    Url::parse(text, Reading::RequestTarget).map(drop).map_err(|problem| failure(text, &problem))
}

fn failure(text: &str, problem: &str) -> String {
    format!("parse {}: {problem}", go_quote(text))
}

fn url<'a>(call: &mut Invocation<'_, 'a>) -> Result<Value<'a>> {
    let text = call.str(0)?;
    let (rest, fragment) = text.split_once('#').unwrap_or((text, ""));
    let url = check(text).and_then(|()| {
        let url =
            Url::parse(rest, Reading::Reference).map_err(|problem| failure(rest, &problem))?;
        let fragment = unescape(fragment).map_err(|problem| failure(text, &problem))?;
        Ok(Url { fragment, ..url })
    });
    url.map(Value::opaque).map_err(|problem| {
        EvalError::about("URL parse error during conversion from string", problem)
    })
}

fn part<'a>(call: &Invocation<'_, 'a>, get: fn(&Url) -> &str) -> Result<Value<'a>> {
    Ok(get(call.opaque(0)?).to_owned().into())
}

/// The values of each parameter. A malformed pair is left out.
fn query<'a>(call: &mut Invocation<'_, 'a>) -> Result<Value<'a>> {
    let query = &call.opaque::<Url>(0)?.query;
    call.meter.allocate(query.len())?;
    let decode = |text: &str| unescape(&text.replace('+', " "));
    let mut parameters = BTreeMap::<_, Vec<Value<'a>>>::new();
    for pair in query.split('&').filter(|pair| !pair.is_empty() && !pair.contains(';')) {
        let (name, value) = pair.split_once('=').unwrap_or((pair, ""));
        if let (Ok(name), Ok(value)) = (decode(name), decode(value)) {
            parameters.entry(name).or_default().push(value.into());
        }
    }
    let entries = parameters
        .into_iter()
        .map(|(name, values)| Ok((name.into(), Value::list(values, call.meter)?)))
        .collect::<Result<_>>()?;
    Value::map(None, entries, call.meter)
}

#[derive(Default, PartialEq)]
struct Url {
    scheme: String,
    /// What follows the scheme in a URL such as `mailto:ada@example.com`.
    opaque: String,
    user: String,
    /// With the port.
    host: String,
    escaped_path: String,
    query: String,
    fragment: String,
}

/// Kubernetes validates a URL in the first way, and then takes it apart in the second.
#[derive(Clone, Copy, PartialEq)]
enum Reading {
    RequestTarget,
    /// `//host/path` has a host.
    Reference,
}

impl Url {
    fn parse(text: &str, reading: Reading) -> Result<Self, String> {
        if text.bytes().any(|byte| byte.is_ascii_control()) {
            return Err("net/url: invalid control character in URL".to_owned());
        }
        match text {
            "" => return Err("empty url".to_owned()),
            "*" => {
                return Ok(Self { escaped_path: text.to_owned(), ..Self::default() });
            }
            _ => {}
        }
        let (scheme, rest) = split_scheme(text)?;
        let (mut path, query) = rest.split_once('?').unwrap_or((rest, ""));
        let mut url = Self {
            scheme: scheme.to_ascii_lowercase(),
            query: query.to_owned(),
            ..Self::default()
        };
        if !path.starts_with('/') {
            if scheme.is_empty() {
                return Err("invalid URI for request".to_owned());
            }
            return Ok(Self { opaque: path.to_owned(), ..url });
        }
        if let Some(rest) = path.strip_prefix("//")
            && (!scheme.is_empty() || (reading == Reading::Reference && !rest.starts_with('/')))
        {
            let authority;
            (authority, path) = rest.split_at(rest.find('/').unwrap_or(rest.len()));
            let (user, host) = authority.rsplit_once('@').unwrap_or(("", authority));
            url.host = parse_host(host)?;
            if !user.bytes().all(|byte| is_plain(byte, b"!$&'()*+,;=:%@")) {
                return Err("net/url: invalid userinfo".to_owned());
            }
            url.user = unescape(user)?;
        }
        url.escaped_path = escape_path(path)?;
        Ok(url)
    }

    fn hostname_and_port(&self) -> (&str, &str) {
        let split = self.host.rsplit_once(':').filter(|(_, port)| is_port(port));
        let (name, port) = split.unwrap_or((&self.host, ""));
        let bare = name.strip_prefix('[').and_then(|name| name.strip_suffix(']'));
        (bare.unwrap_or(name), port)
    }
}

fn split_scheme(text: &str) -> Result<(&str, &str), String> {
    let is_scheme = |scheme: &str| {
        scheme.starts_with(|c: char| c.is_ascii_alphabetic())
            && scheme.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"+-.".contains(&byte))
    };
    match text.split_once(':') {
        Some(("", _)) => Err("missing protocol scheme".to_owned()),
        Some((scheme, rest)) if is_scheme(scheme) => Ok((scheme, rest)),
        _ => Ok(("", text)),
    }
}

fn parse_host(host: &str) -> Result<String, String> {
    let (name, after) = match host.strip_prefix('[') {
        Some(rest) => rest.rsplit_once(']').ok_or("missing ']' in host")?,
        None => host.split_at(host.rfind(':').unwrap_or(host.len())),
    };
    if !after.is_empty() && !after.strip_prefix(':').is_some_and(is_port) {
        return Err(format!("invalid port {} after host", go_quote(after)));
    }
    let is_allowed = |c: &char| {
        u8::try_from(*c)
            .map_or(true, |byte| !byte.is_ascii() || is_plain(byte, b"!$&'()*+,;=:[]<>\"%"))
    };
    if let Some(odd) = name.chars().find(|c| !is_allowed(c)) {
        return Err(format!("invalid character {} in host name", go_quote(&odd.to_string())));
    }
    // Only what isn't ASCII may be escaped, and the `%` before a zone.
    let mut escapes = name.match_indices('%').filter_map(|(at, _)| name.get(at..at + 3));
    if let Some(escape) = escapes.find(|escape| *escape < "%8" && *escape != "%25") {
        return Err(format!("invalid URL escape {}", go_quote(escape)));
    }
    let address = name.split("%25").next().unwrap_or(name);
    if host.contains('[') && address.parse::<Ipv6Addr>().is_err() {
        return Err("invalid IP-literal".to_owned());
    }
    unescape(host)
}

fn is_port(text: &str) -> bool {
    text.bytes().all(|byte| byte.is_ascii_digit())
}

/// Whether a byte needs no escaping, in a part of a URL that also allows `others`.
fn is_plain(byte: u8, others: &[u8]) -> bool {
    byte.is_ascii_alphanumeric() || b"-_.~".contains(&byte) || others.contains(&byte)
}

const ESCAPED_IN_PATH: &AsciiSet = &NON_ALPHANUMERIC
    .remove(b'-')
    .remove(b'_')
    .remove(b'.')
    .remove(b'~')
    .remove(b'$')
    .remove(b'&')
    .remove(b'+')
    .remove(b',')
    .remove(b'/')
    .remove(b':')
    .remove(b';')
    .remove(b'=')
    .remove(b'@');

/// A path that is well escaped stays as it was written; any other is escaped afresh.
fn escape_path(path: &str) -> Result<String, String> {
    let bytes = unescape_bytes(path)?;
    if path.bytes().all(|byte| is_plain(byte, b"$&+,/:;=@!'()*[]%")) {
        return Ok(path.to_owned());
    }
    Ok(percent_encode(&bytes, ESCAPED_IN_PATH).to_string())
}

fn unescape(text: &str) -> Result<String, String> {
    Ok(String::from_utf8_lossy(&unescape_bytes(text)?).into_owned())
}

fn unescape_bytes(mut text: &str) -> Result<Vec<u8>, String> {
    let mut bytes = Vec::with_capacity(text.len());
    while let Some((before, after)) = text.split_once('%') {
        let (digits, rest) = after.split_at(after.ceil_char_boundary(2));
        let is_pair = digits.len() == 2 && !digits.starts_with('+');
        let byte = if is_pair { u8::from_str_radix(digits, 16).ok() } else { None };
        bytes.extend(before.as_bytes());
        bytes.push(
            byte.ok_or_else(|| format!("invalid URL escape {}", go_quote(&format!("%{digits}"))))?,
        );
        text = rest;
    }
    bytes.extend(text.as_bytes());
    Ok(bytes)
}

impl Opaque for Url {
    fn type_name(&self) -> &'static str {
        NAME
    }

    fn equals(&self, other: &dyn Any) -> bool {
        other.downcast_ref() == Some(self)
    }

    fn byte_len(&self) -> usize {
        let Self { scheme, opaque, user, host, escaped_path, query, fragment } = self;
        [scheme, opaque, user, host, escaped_path, query, fragment].map(String::len).iter().sum()
    }
}

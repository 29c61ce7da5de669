//! The functions of a query that work on text.

use aws_lc_rs::digest::{SHA1_FOR_LEGACY_USE_ONLY, SHA256, digest};
use base64::prelude::{BASE64_STANDARD, Engine};

use super::functions::wrong_type;
use crate::cel::budget::{Meter, regex_cost};
use crate::cel::error::{EvalError, Result};
use crate::cel::library::Pattern;
use crate::cel::library::kyverno::classic::{images, is_like};
use crate::cel::library::kyverno::{encoding, x509};
use crate::cel::library::secrets::json;
use crate::cel::library::semver::Version;
use crate::cel::library::string_format::hex;
use crate::cel::value::Value;
use crate::cel::value::number::double_to_int;

pub(super) fn call<'a>(
    name: &str,
    arguments: &[Value<'a>],
    meter: &mut Meter,
) -> Result<Value<'a>> {
    let text = arguments.first().and_then(Value::as_str).ok_or_else(wrong_type)?;
    let count = |value: &Value<'_>| {
        let count = value.as_double().and_then(double_to_int).ok_or_else(wrong_type)?;
        Ok::<_, EvalError>(usize::try_from(count).ok())
    };
    match (name, &arguments[1..]) {
        (_, []) => of_one(name, text, meter),
        ("contains", [part]) => Ok(part.as_str().is_some_and(|it| text.contains(it)).into()),
        ("truncate", [length]) => {
            Ok(text.chars().take(count(length)?.unwrap_or(0)).collect::<String>().into())
        }
        ("pattern_match", [subject]) => {
            let subject = spell(subject)?;
            meter.read(text.len().saturating_mul(subject.len()))?;
            Ok(is_like(text, &subject).into())
        }
        ("regex_match", [subject]) => {
            let subject = spell(subject)?;
            Ok(compile(text, &subject, meter)?.is_match(&subject).into())
        }
        ("regex_replace_all" | "regex_replace_all_literal", [subject, replacement]) => {
            let expands = name == "regex_replace_all";
            replace_matches(text, &spell(subject)?, &spell(replacement)?, expands, meter)
        }
        ("replace" | "replace_all", [Value::String(old), Value::String(new), limit @ ..]) => {
            let limit = limit.first().map(count).transpose()?.flatten().unwrap_or(usize::MAX);
            meter.allocate(text.matches(&**old).take(limit).count().saturating_mul(new.len()))?;
            Ok(text.replacen(&**old, new, limit).into())
        }
        (_, [Value::String(other)]) => of_two(name, text, other, meter),
        _ => Err(wrong_type()),
    }
}

fn of_one<'a>(name: &str, text: &str, meter: &mut Meter) -> Result<Value<'a>> {
    let bytes = text.as_bytes();
    let result: String = match name {
        "to_upper" => text.to_uppercase(),
        "to_lower" => text.to_lowercase(),
        "reverse" => text.chars().rev().collect(),
        "base64_encode" => BASE64_STANDARD.encode(text),
        "base64_decode" => {
            let decoded = BASE64_STANDARD.decode(text.replace(['\r', '\n'], ""));
            String::from_utf8_lossy(&decoded.map_err(|_| EvalError::new("invalid base64"))?).into()
        }
        "md5" => hex(&md5::compute(bytes).0),
        "sha1" => hex(digest(&SHA1_FOR_LEGACY_USE_ONLY, bytes).as_ref()),
        "sha256" => hex(digest(&SHA256, bytes).as_ref()),
        "path_canonicalize" => clean_path(text),
        "image_normalize" => images::Reference::parse(text)?.to_string(),
        "to_boolean" => {
            let parsed = text.to_lowercase().parse().map(Value::Bool);
            return parsed.map_err(|_| EvalError::new("the text is neither true nor false"));
        }
        "parse_json" => return json::parse(bytes, meter),
        "parse_yaml" => return json::parse(encoding::yaml_as_json(bytes)?.as_bytes(), meter),
        "x509_decode" => return x509::decode(bytes, meter),
        _ => return Err(wrong_type()),
    };
    Ok(result.into())
}

fn of_two<'a>(name: &str, text: &str, other: &str, meter: &mut Meter) -> Result<Value<'a>> {
    Ok(match name {
        "starts_with" => text.starts_with(other).into(),
        "ends_with" => text.ends_with(other).into(),
        "compare" => Value::Int(text.cmp(other) as i64),
        "equal_fold" => (text.to_lowercase() == other.to_lowercase()).into(),
        "trim" => {
            meter.read(text.len().saturating_mul(other.len()))?;
            text.trim_matches(|mark| other.contains(mark)).to_owned().into()
        }
        "trim_prefix" => text.strip_prefix(other).unwrap_or(text).to_owned().into(),
        "split" => {
            let parts = || text.split(other).filter(|part| !(part.is_empty() && other.is_empty()));
            meter.allocate(text.len() + parts().count() * size_of::<Value>())?;
            Value::metered_list(parts().map(|part| part.to_owned().into()).collect())?
        }
        "semver_compare" => {
            meter.read(text.len().saturating_mul(other.len()))?;
            is_in_range(text, other).ok_or_else(|| EvalError::new("invalid range"))?.into()
        }
        _ => return Err(wrong_type()),
    })
}

/// A string, or a number as text.
pub(super) fn spell(value: &Value<'_>) -> Result<String> {
    let number = || value.as_double().map(|number| number.to_string());
    value.as_str().map(str::to_owned).or_else(number).ok_or_else(wrong_type)
}

fn compile(pattern: &str, subject: &str, meter: &mut Meter) -> Result<Pattern> {
    meter.charge(regex_cost(subject.len() as u64, pattern.len() as u64))?;
    Pattern::cached(pattern, meter)
}

fn replace_matches<'a>(
    pattern: &str,
    subject: &str,
    replacement: &str,
    expands: bool,
    meter: &mut Meter,
) -> Result<Value<'a>> {
    let pattern = compile(pattern, subject, meter)?;
    let groups = if expands { replacement.matches('$').count() } else { 0 };
    let mut result = String::new();
    let mut copied = 0;
    for found in pattern.captures_iter(subject) {
        let whole = found.get_match();
        meter.allocate(replacement.len() + groups.saturating_mul(whole.len()))?;
        result.push_str(&subject[copied..whole.start()]);
        copied = whole.end();
        if expands {
            found.expand(replacement, &mut result);
        } else {
            result.push_str(replacement);
        }
    }
    Ok((result + &subject[copied..]).into())
}

/// The shortest path that names the same file, going by the text alone.
fn clean_path(path: &str) -> String {
    let root = if path.starts_with('/') { "/" } else { "" };
    let mut kept = Vec::new();
    for part in path.split('/').filter(|part| !["", "."].contains(part)) {
        match (part, kept.last()) {
            ("..", None) if root == "/" => {}
            ("..", Some(last)) if *last != ".." => _ = kept.pop(),
            _ => kept.push(part),
        }
    }
    let cleaned = root.to_owned() + &kept.join("/");
    if cleaned.is_empty() && !path.is_empty() { ".".to_owned() } else { cleaned }
}

/// For a range such as `>=1.2.0 <2.0.0 || 3.x`. As in Kyverno, an invalid version counts as 0.0.0.
fn is_in_range(version: &str, range: &str) -> Option<bool> {
    let version = Version::parse(version).or_else(|_| Version::parse("0.0.0")).ok()?;
    let mut is_in_any = false;
    for alternative in range.split("||") {
        let mut rest = alternative.trim();
        let mut is_in_all = true;
        loop {
            let (operator, tail) = rest.split_at(rest.find(|it| !"<>=!".contains(it))?);
            let (bound, tail) =
                tail.trim_start().split_once(' ').unwrap_or((tail.trim_start(), ""));
            is_in_all &= meets(&version, operator, bound)?;
            rest = tail.trim_start();
            if rest.is_empty() {
                break;
            }
        }
        is_in_any |= is_in_all;
    }
    Some(is_in_any)
}

fn meets(version: &Version, operator: &str, bound: &str) -> Option<bool> {
    let number = |text: &str| text.parse::<u32>().ok().map(u64::from);
    let release = |major: u64, minor: u64| Version::parse(&format!("{major}.{minor}.0")).ok();
    let between = |low: Version, high: Version| (*version < low, *version >= high);
    let (is_below, is_above) = match bound.split('.').collect::<Vec<_>>()[..] {
        [major, "x"] | [major, "x", "x"] => {
            between(release(number(major)?, 0)?, release(number(major)? + 1, 0)?)
        }
        [major, minor, "x"] => {
            let major = number(major)?;
            between(release(major, number(minor)?)?, release(major, number(minor)? + 1)?)
        }
        _ => Version::parse(bound).ok().map(|bound| (*version < bound, *version > bound))?,
    };
    Some(match operator {
        "" | "=" | "==" => !is_below && !is_above,
        "!" | "!=" => is_below || is_above,
        "<" => is_below,
        "<=" => !is_above,
        ">" => is_above,
        ">=" => !is_below,
        _ => return None,
    })
}

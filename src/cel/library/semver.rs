//! Semantic versions.

use std::any::Any;

use super::string_format::go_quote;
use super::{Invocation, Overload, SCAN, comparisons, function, method};
use crate::cel::error::{EvalError, Result};
use crate::cel::types::Type;
use crate::cel::value::{Opaque, Value};

const NAME: &str = "kubernetes.Semver";
const SEMVER: Type = Type::Opaque(NAME);

pub(super) fn overloads() -> Vec<Overload> {
    let mut all = vec![
        method("major", [SEMVER], Type::Int, |call| number(call, 0)),
        method("minor", [SEMVER], Type::Int, |call| number(call, 1)),
        method("patch", [SEMVER], Type::Int, |call| number(call, 2)),
    ];
    for parameters in [&[Type::String][..], &[Type::String, Type::Bool]] {
        let semver = function("semver", parameters, SEMVER, |call| {
            let version =
                read(call)?.map_err(|text| EvalError::quoting("invalid semantic version", text));
            version.map(Value::opaque)
        });
        let is_semver =
            function("isSemver", parameters, Type::Bool, |call| Ok(read(call)?.is_ok().into()));
        all.extend([semver.cost(SCAN), is_semver.cost(SCAN)]);
    }
    all.extend(comparisons::<Version>(&SEMVER));
    all
}

fn number<'a>(call: &Invocation<'_, 'a>, index: usize) -> Result<Value<'a>> {
    Ok(Value::Int(call.opaque::<Version>(0)?.numbers[index].cast_signed()))
}

fn read(call: &mut Invocation<'_, '_>) -> Result<Result<Version, String>> {
    let text = call.str(0)?;
    call.meter.allocate(text.len() * size_of::<Identifier>() / 2)?;
    Ok(match call.arguments.get(1) {
        Some(Value::Bool(true)) => normalize(text).and_then(|text| Version::parse(&text)),
        _ => Version::parse(text),
    })
}

/// Drops a `v` and leading zeros, and fills in a missing minor or patch number.
fn normalize(text: &str) -> Result<String, String> {
    let trim = |part: &str| match part.trim_start_matches('0') {
        trimmed if part.len() > 1 && !trimmed.starts_with(|c: char| c.is_ascii_digit()) => {
            format!("0{trimmed}")
        }
        _ if part.len() == 1 => part.to_owned(),
        trimmed => trimmed.to_owned(),
    };
    let mut parts: Vec<_> =
        text.strip_prefix('v').unwrap_or(text).splitn(3, '.').map(trim).collect();
    if parts.len() < 3 && parts.last().is_some_and(|last| last.contains(['+', '-'])) {
        return Err("short version cannot contain PreRelease/Build meta data".to_owned());
    }
    parts.resize(3, "0".to_owned());
    Ok(parts.join("."))
}

/// The derived order is the precedence of versions. Build metadata has no part in it.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Version {
    numbers: [u64; 3],
    stage: Stage,
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Stage {
    PreRelease(Vec<Identifier>),
    Release,
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Identifier {
    Number(u64),
    Word(String),
}

impl Version {
    pub(super) fn parse(text: &str) -> Result<Self, String> {
        if text.is_empty() {
            return Err("Version string empty".to_owned());
        }
        let [major, minor, rest] = text.splitn(3, '.').collect::<Vec<_>>()[..] else {
            return Err("No Major.Minor.Patch elements found".to_owned());
        };
        let (rest, build) = cut(rest, '+');
        let (patch, pre_release) = cut(rest, '-');
        let numbers = [
            parse_number(major, "major number", "Major number")?,
            parse_number(minor, "minor number", "Minor number")?,
            parse_number(patch, "patch number", "Patch number")?,
        ];
        let stage = match pre_release {
            Some(text) => {
                Stage::PreRelease(text.split('.').map(Identifier::parse).collect::<Result<_, _>>()?)
            }
            None => Stage::Release,
        };
        for part in build.into_iter().flat_map(|build| build.split('.')) {
            check_word(part, "build meta data", "Build meta data")?;
        }
        Ok(Self { numbers, stage })
    }
}

impl Identifier {
    fn parse(text: &str) -> Result<Self, String> {
        check_word(text, "prerelease", "Prerelease")?;
        if text.bytes().all(|byte| byte.is_ascii_digit()) {
            return parse_number(text, "prerelease", "Numeric PreRelease version")
                .map(Self::Number);
        }
        Ok(Self::Word(text.to_owned()))
    }
}

fn cut(text: &str, separator: char) -> (&str, Option<&str>) {
    text.split_once(separator).map_or((text, None), |(before, after)| (before, Some(after)))
}

/// `object` and `subject` name the part within a message and at its start.
fn parse_number(text: &str, object: &str, subject: &str) -> Result<u64, String> {
    if !text.bytes().all(|byte| byte.is_ascii_digit()) {
        return Err(format!("Invalid character(s) found in {object} {}", go_quote(text)));
    }
    if text.len() > 1 && text.starts_with('0') {
        return Err(format!("{subject} must not contain leading zeroes {text:?}"));
    }
    let problem = if text.is_empty() { "invalid syntax" } else { "value out of range" };
    text.parse().map_err(|_| format!("strconv.ParseUint: parsing {text:?}: {problem}"))
}

fn check_word(text: &str, object: &str, subject: &str) -> Result<(), String> {
    if text.is_empty() {
        return Err(format!("{subject} is empty"));
    }
    if !text.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'-') {
        return Err(format!("Invalid character(s) found in {object} {}", go_quote(text)));
    }
    Ok(())
}

impl Opaque for Version {
    fn type_name(&self) -> &'static str {
        NAME
    }

    fn equals(&self, other: &dyn Any) -> bool {
        other.downcast_ref() == Some(self)
    }

    fn byte_len(&self) -> usize {
        let Stage::PreRelease(identifiers) = &self.stage else {
            return 0;
        };
        let size = |identifier: &Identifier| match identifier {
            Identifier::Word(word) => size_of::<Identifier>() + word.len(),
            Identifier::Number(_) => size_of::<Identifier>(),
        };
        identifiers.iter().map(size).sum()
    }
}

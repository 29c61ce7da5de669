//! Regular expressions in Go's dialect, run by the `regex` crate.
//!
//! The two are close. But Go's `\d`, `\s`, `\w` and `\b` are ASCII, it reads more punctuation as
//! plain text, and it refuses some of Rust's syntax. So a pattern is rewritten token by token.

use std::collections::HashMap;
use std::fmt::Write;
use std::ops::Deref;
use std::sync::{Arc, LazyLock, PoisonError, RwLock};

use regex::{Regex, RegexBuilder};

use crate::cel::budget::Meter;
use crate::cel::error::{EvalError, Result};

const MAX_REPEAT: u32 = 1_000;
/// As many as a replacement can name. A search takes memory for each, in every state.
const MAX_CAPTURES: usize = 9;
/// The memory that the compiled form of nearly any real pattern fits in, and that of the largest.
const SMALL_BYTES: usize = 64 << 10;
const LARGE_BYTES: usize = 10 << 20;
/// The most that the patterns that come from inputs may add up to, by those two sizes.
const CACHE_BYTES: usize = 64 << 20;

/// A compiled regular expression.
#[derive(Clone)]
pub(crate) struct Pattern(Arc<Regex>);

#[derive(Default)]
struct Cache {
    patterns: HashMap<String, Pattern>,
    bytes: usize,
}

static CACHE: LazyLock<RwLock<Cache>> = LazyLock::new(RwLock::default);

impl Pattern {
    pub(in crate::cel) fn new(source: &str) -> Result<Self> {
        Self::build(&translate(source)?, LARGE_BYTES).map_err(|error| refused(&error, source))
    }

    /// Refuses one that would take more memory than any real pattern does.
    pub(crate) fn small(source: &str) -> Result<Self> {
        Self::build(&translate(source)?, SMALL_BYTES).map_err(|error| refused(&error, source))
    }

    /// Compiles a pattern that is known only at run time, unless that was done before.
    pub(super) fn cached(source: &str, meter: &mut Meter) -> Result<Self> {
        let cache = CACHE.read().unwrap_or_else(PoisonError::into_inner);
        if let Some(pattern) = cache.patterns.get(source) {
            return Ok(pattern.clone());
        }
        drop(cache);

        // Compiling is slow for its input's size, and a Unicode class is a table of kilobytes.
        let tables = source.matches("\\p").count() + source.matches("\\P").count();
        meter.allocate(512 * source.len() + 8_192 * tables)?;
        let translated = translate(source)?;
        let mut bytes = SMALL_BYTES;
        meter.allocate(bytes / 8)?;
        let mut built = Self::build(&translated, bytes);
        while matches!(built, Err(regex::Error::CompiledTooBig(_))) && bytes < LARGE_BYTES {
            bytes = (bytes * 8).min(LARGE_BYTES);
            meter.allocate(bytes / 8)?;
            built = Self::build(&translated, bytes);
        }
        let pattern = built.map_err(|error| refused(&error, source))?;

        let mut cache = CACHE.write().unwrap_or_else(PoisonError::into_inner);
        if cache.bytes > CACHE_BYTES {
            *cache = Cache::default();
        }
        cache.bytes += bytes + source.len();
        cache.patterns.insert(source.to_owned(), pattern.clone());
        Ok(pattern)
    }

    fn build(translated: &str, bytes: usize) -> Result<Self, regex::Error> {
        let mut builder = RegexBuilder::new(translated);
        builder.size_limit(bytes).dfa_size_limit(bytes).nest_limit(64);
        builder.build().map(|regex| Self(Arc::new(regex)))
    }
}

impl Deref for Pattern {
    type Target = Regex;

    fn deref(&self) -> &Regex {
        &self.0
    }
}

fn refused(error: &regex::Error, source: &str) -> EvalError {
    match error {
        regex::Error::CompiledTooBig(_) => invalid("expression too large", source),
        _ => invalid("invalid or unsupported Perl syntax", source),
    }
}

fn invalid(problem: &str, part: &str) -> EvalError {
    let summary = format!("error parsing regexp: {problem}");
    let text = format!("{summary}: `{part}`");
    EvalError::quoting(summary, text)
}

fn translate(source: &str) -> Result<String> {
    let mut translator = Translator { rest: source, output: String::new(), groups: 0 };
    let mut open_groups = 0_usize;
    let mut previous = Token::Start;
    while !translator.rest.is_empty() {
        let from = translator.rest;
        let token = translator.token()?;
        match (&token, &previous) {
            (Token::Open, _) => open_groups += 1,
            (Token::Close, _) if open_groups == 0 => return Err(invalid("unexpected )", source)),
            (Token::Close, _) => open_groups -= 1,
            (Token::Repeat(_), Token::Start | Token::Open) => {
                return Err(translator.error("missing argument to repetition operator", from));
            }
            (Token::Repeat(_), Token::Repeat(first)) => {
                return Err(translator.error("invalid nested repetition operator", first));
            }
            _ => {}
        }
        previous = token;
    }
    if open_groups > 0 {
        return Err(invalid("missing closing )", source));
    }
    Ok(translator.output)
}

enum Token<'s> {
    /// After this, there is nothing yet to repeat.
    Start,
    Open,
    Close,
    /// With the source from the operator on.
    Repeat(&'s str),
    Atom,
}

struct Translator<'s> {
    rest: &'s str,
    output: String,
    /// How many capturing groups were opened.
    groups: usize,
}

impl<'s> Translator<'s> {
    fn token(&mut self) -> Result<Token<'s>> {
        let from = self.rest;
        if let Some(operator) = self.repetition()? {
            self.output.push_str(operator);
            return Ok(Token::Repeat(from));
        }
        if self.class_escape()? {
            return Ok(Token::Atom);
        }
        if self.skip("\\Q") {
            let (quoted, rest) = self.rest.split_once("\\E").unwrap_or((self.rest, ""));
            self.output.push_str(&regex::escape(quoted));
            self.rest = rest;
            return Ok(Token::Atom);
        }
        let verbatim = [
            ("\\b", "(?-u:\\b)", Token::Atom),
            ("\\B", "(?-u:\\B)", Token::Atom),
            ("\\A", "\\A", Token::Atom),
            ("\\z", "\\z", Token::Atom),
            ("^", "^", Token::Atom),
            ("$", "$", Token::Atom),
            (".", ".", Token::Atom),
            ("|", "|", Token::Start),
            (")", ")", Token::Close),
        ];
        if let Some((_, rust, token)) = verbatim.into_iter().find(|(go, ..)| self.skip(go)) {
            self.output.push_str(rust);
            return Ok(token);
        }
        if self.skip("(") {
            return self.group(from);
        }
        if self.skip("[") {
            self.class(from)?;
        } else {
            let literal = self.character()?;
            self.push_literal(literal);
        }
        Ok(Token::Atom)
    }

    /// A brace that doesn't start a well-formed count is plain text.
    fn repetition(&mut self) -> Result<Option<&'s str>> {
        let from = self.rest;
        if self.skip("{") {
            let inside = self.rest.find(|c: char| !c.is_ascii_digit() && c != ',');
            let (counts, rest) = self.rest.split_at(inside.unwrap_or(0));
            let (min, max) = match counts.split_once(',') {
                Some((min, "")) => (min, min),
                other => other.unwrap_or((counts, counts)),
            };
            let (Ok(min), Ok(max), Some(rest)) =
                (min.parse::<u32>(), max.parse::<u32>(), rest.strip_prefix('}'))
            else {
                self.rest = from;
                return Ok(None);
            };
            self.rest = rest;
            if min > max || max > MAX_REPEAT {
                return Err(self.error("invalid repeat count", from));
            }
        } else if !(self.skip("*") || self.skip("+") || self.skip("?")) {
            return Ok(None);
        }
        self.skip("?");
        Ok(Some(self.since(from)))
    }

    /// What follows `(`.
    fn group(&mut self, from: &'s str) -> Result<Token<'s>> {
        if self.skip("?P<") || self.skip("?<") {
            let is_name = |name: &str| {
                !name.is_empty()
                    && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_')
            };
            let (name, rest) = self.rest.split_once('>').unwrap_or_default();
            self.rest = rest;
            if !is_name(name) {
                return Err(self.error("invalid named capture", from));
            }
        } else if self.skip("?") {
            self.rest = self.rest.trim_start_matches(['i', 'm', 's', 'U', '-']);
            let token = match self.next() {
                Some(':') => Token::Open,
                Some(')') => Token::Start,
                _ => return Err(self.error("invalid or unsupported Perl syntax", from)),
            };
            self.output.push_str(self.since(from));
            return Ok(token);
        }
        self.groups += 1;
        self.output.push_str(if self.groups > MAX_CAPTURES { "(?:" } else { "(" });
        Ok(Token::Open)
    }

    /// What follows `[`.
    fn class(&mut self, from: &'s str) -> Result<()> {
        let opening = if self.skip("^") { "[^" } else { "[" };
        self.output.push_str(opening);
        let mut first = true;
        while std::mem::take(&mut first) || !self.skip("]") {
            if self.rest.is_empty() {
                return Err(invalid("missing closing ]", from));
            }
            if !self.posix_class()? && !self.class_escape()? {
                self.range()?;
            }
        }
        self.output.push(']');
        Ok(())
    }

    fn range(&mut self) -> Result<()> {
        let from = self.rest;
        let low = self.character()?;
        self.push_literal(low);
        if !matches!(self.rest.as_bytes(), [b'-'] | [b'-', b']', ..]) && self.skip("-") {
            let high = self.character()?;
            if high < low {
                return Err(self.error("invalid character class range", from));
            }
            self.output.push('-');
            self.push_literal(high);
        }
        Ok(())
    }

    /// `[:alpha:]` and its kin.
    fn posix_class(&mut self) -> Result<bool> {
        const NAMES: [&str; 14] = [
            "alnum", "alpha", "ascii", "blank", "cntrl", "digit", "graph", "lower", "print",
            "punct", "space", "upper", "word", "xdigit",
        ];
        let from = self.rest;
        let nearby = from[..from.floor_char_boundary(32)].strip_prefix("[:");
        let Some((name, _)) = nearby.and_then(|rest| rest.split_once(":]")) else {
            return Ok(false);
        };
        self.rest = &from["[::]".len() + name.len()..];
        if !NAMES.contains(&name.strip_prefix('^').unwrap_or(name)) {
            return Err(self.error("invalid character class range", from));
        }
        self.output.push_str(self.since(from));
        Ok(true)
    }

    /// An escape that stands for a class. What it becomes is valid both in brackets and out.
    fn class_escape(&mut self) -> Result<bool> {
        let from = self.rest;
        let perl = [
            ("\\d", "[0-9]"),
            ("\\D", "[^0-9]"),
            ("\\s", "[\\t\\n\\f\\r ]"),
            ("\\S", "[^\\t\\n\\f\\r ]"),
            ("\\w", "[0-9A-Za-z_]"),
            ("\\W", "[^0-9A-Za-z_]"),
        ];
        if let Some((_, class)) = perl.into_iter().find(|(escape, _)| self.skip(escape)) {
            self.output.push_str(class);
            return Ok(true);
        }
        let negated = self.skip("\\P");
        if !negated && !self.skip("\\p") {
            return Ok(false);
        }
        let (name, rest) = match self.rest.strip_prefix('{') {
            Some(braced) => braced.split_once('}'),
            None => self.rest.split_at_checked(1),
        }
        .ok_or_else(|| invalid("invalid character class range", from))?;
        self.rest = rest;
        let letter = if negated == name.starts_with('^') { 'p' } else { 'P' };
        let class = format!("\\{letter}{{{}}}", name.trim_start_matches('^'));
        if matches!(Pattern::build(&class, 0), Err(regex::Error::Syntax(_))) {
            return Err(self.error("invalid character class range", from));
        }
        self.output.push_str(&class);
        Ok(true)
    }

    /// One character, plain or escaped.
    fn character(&mut self) -> Result<char> {
        let from = self.rest;
        let escaped = self.skip("\\");
        let Some(character) = self.next() else {
            return Err(invalid("trailing backslash at end of expression", ""));
        };
        let is_octal = |c: char| c.is_digit(8);
        let meaning = match character {
            _ if !escaped => Some(character),
            'a' => Some('\x07'),
            'f' => Some('\x0c'),
            'n' => Some('\n'),
            'r' => Some('\r'),
            't' => Some('\t'),
            'v' => Some('\x0b'),
            // A lone digit would be a backreference.
            '0'..='7' if character == '0' || self.rest.starts_with(is_octal) => {
                let digits = from[1..].chars().take(3).take_while(|c| is_octal(*c)).count();
                self.code_point(from[1..].split_at_checked(digits), 8)
            }
            'x' => match self.rest.strip_prefix('{') {
                Some(braced) => self.code_point(braced.split_once('}'), 16),
                None => self.code_point(self.rest.split_at_checked(2), 16),
            },
            _ => Some(character).filter(|c| c.is_ascii() && !c.is_ascii_alphanumeric()),
        };
        meaning.ok_or_else(|| self.error("invalid escape sequence", from))
    }

    fn code_point(&mut self, digits_and_rest: Option<(&str, &'s str)>, radix: u32) -> Option<char> {
        let (digits, rest) = digits_and_rest?;
        self.rest = rest;
        char::from_u32(u32::from_str_radix(digits, radix).ok()?)
    }

    fn push_literal(&mut self, character: char) {
        if character.is_alphanumeric() {
            self.output.push(character);
        } else {
            let _ = write!(self.output, "\\x{{{:x}}}", u32::from(character));
        }
    }

    fn next(&mut self) -> Option<char> {
        let mut characters = self.rest.chars();
        let next = characters.next();
        self.rest = characters.as_str();
        next
    }

    fn skip(&mut self, prefix: &str) -> bool {
        self.rest.strip_prefix(prefix).map(|rest| self.rest = rest).is_some()
    }

    /// What was read since `self.rest` was `from`.
    fn since(&self, from: &'s str) -> &'s str {
        &from[..from.len() - self.rest.len()]
    }

    fn error(&self, problem: &str, from: &'s str) -> EvalError {
        invalid(problem, self.since(from))
    }
}

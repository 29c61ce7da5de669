//! YAML text to trees.

use std::{borrow::Cow, collections::HashMap};

use granit_parser::{ErrorKind, Event, Marker, Options, Parser, ScalarStyle, ScanError};

use super::{
    error::ReadError,
    scalar::{self, Scalar},
    text::Position,
    tree::{self, Builder, Collection, Node},
};

const NO_BREAK_SPACE: char = '\u{a0}';
const NO_BREAK_SPACE_FOUND: &str =
    "invalid YAML: a no-break space (U+00A0) stands where a space belongs";
/// Each comment without a space before it takes another scan of its document, up to this much text.
const MAX_RESCANNED: usize = 32 << 20;

/// Reads the documents in `text`, which begins at `start`.
///
/// Like kubectl, this cuts the text at `---` lines first and parses each piece alone. A first
/// document with nothing between its two `---` lines is a null.
pub(super) fn read(text: &str, mut start: Position, tree: &mut Builder) -> Result<(), ReadError> {
    check_characters(text, start)?;
    let mut document = 0..0;
    for line in text.split_inclusive('\n') {
        let end = document.end + line.len();
        let Some(trailer) = line.strip_prefix("---").map(str::trim) else {
            document.end = end;
            continue;
        };
        let follows_separator = document.start > 0;
        let source = &text[document];
        read_document(source, start, tree)?;
        if follows_separator && tree.is_empty() {
            tree.scalar(Scalar::Null, start)?;
        }
        let separator = start.after(source);
        if !trailer.is_empty() && !trailer.starts_with('#') {
            return Err(separator.error("only a comment may follow `---` on its line"));
        }
        start = separator.after(line);
        document = end..end;
    }
    read_document(&text[document], start, tree)
}

fn check_characters(text: &str, start: Position) -> Result<(), ReadError> {
    for (offset, c) in text.char_indices() {
        let message = match c {
            '\t' | '\n' | '\r' => continue,
            // These end a line for kubectl but not for our parser, so a comment could hide a field.
            '\u{85}' | '\u{2028}' | '\u{2029}' => {
                "a Unicode line separator must be written as an escape in double quotes"
            }
            '\0'..='\u{1f}' | '\u{7f}'..='\u{9f}' | '\u{fffe}' | '\u{ffff}' => {
                "control characters are not allowed"
            }
            _ => continue,
        };
        return Err(start.after(&text[..offset]).error(message));
    }
    Ok(())
}

fn options() -> Options {
    granit_parser::options! {
        bom_inside_document_as_content: true,
        disallow_directives: true,
        emit_comments: false,
    }
}

/// kubectl takes `"x"# comment` and `*alias: value`, in which YAML and the parser want a space. Only
/// a parser can tell such a `#` or `:`.
fn add_spaces(source: &str) -> Cow<'_, str> {
    let mut source = Cow::Borrowed(source);
    let is_doubtful =
        |pair: &[u8]| pair[1] == b'#' && !pair[0].is_ascii_whitespace() && pair[0] != b'#';
    let has_alias_key =
        || source.match_indices('*').any(|(at, _)| end_of_alias_key(&source, at).is_some());
    if !source.as_bytes().windows(2).any(is_doubtful) && !has_alias_key() {
        return source;
    }
    let mut scanned = 0;
    while scanned < MAX_RESCANNED
        && let Some(error) = first_error(&source)
        && let Some(at) = error.marker().byte_offset()
        && let Some(offset) = match error.kind() {
            ErrorKind::CommentNotSeparated => {
                source.get(at..).is_some_and(|rest| rest.starts_with('#')).then_some(at)
            }
            ErrorKind::UnknownAnchor => end_of_alias_key(&source, at),
            _ => None,
        }
    {
        source.to_mut().insert(offset, ' ');
        scanned += source.len();
    }
    source
}

/// Where the colon is, if `*name:` stands at `at`.
fn end_of_alias_key(source: &str, at: usize) -> Option<usize> {
    let rest = source.get(at..)?.strip_prefix('*')?;
    let length = rest.find(|c: char| !c.is_ascii_alphanumeric() && !"-_".contains(c))?;
    (length > 0 && rest[length..].starts_with(':')).then_some(at + 1 + length)
}

fn first_error(source: &str) -> Option<ScanError> {
    Parser::new_from_str_with_options(source, options()).find_map(Result::err)
}

fn read_document(source: &str, start: Position, tree: &mut Builder) -> Result<(), ReadError> {
    let source = &*add_spaces(source.strip_prefix('\u{feff}').unwrap_or(source));
    // The parser numbers anchors from 1, and gives 0 to a node without one.
    let mut anchored = HashMap::new();
    let mut open_anchors = Vec::new();
    let mut ended = false;

    for event in Parser::new_from_str_with_options(source, options()) {
        let (event, span) = event.map_err(|error| explain(source, start, &error))?;
        let at = position(start, &span.start);
        match event {
            Event::DocumentStart(..) if ended && source.contains("\r---") => {
                return Err(at.error("kubectl ignores this document, since the line ends are CR alone: save the file with LF or CRLF"));
            }
            Event::DocumentStart(..) if ended => {
                return Err(at.error("kubectl ignores this document: put a `---` line before it"));
            }
            Event::DocumentEnd => ended = true,
            Event::MappingStart(_, anchor, _) => {
                tree.open(Collection::Mapping, at)?;
                open_anchors.push(anchor);
            }
            Event::SequenceStart(_, anchor, _) => {
                tree.open(Collection::List, at)?;
                open_anchors.push(anchor);
            }
            Event::MappingEnd | Event::SequenceEnd => {
                if let (Some(node), Some(anchor @ 1..)) = (tree.close()?, open_anchors.pop()) {
                    anchored.insert(anchor, node);
                }
            }
            Event::Scalar(text, style, anchor, tag) => {
                // As indentation, it would become part of a key, on the wrong level.
                let after = span.end.byte_offset().and_then(|end| source.get(end..));
                if style == ScalarStyle::Plain
                    && text.starts_with(NO_BREAK_SPACE)
                    && after.is_some_and(|rest| rest.starts_with(':'))
                {
                    return Err(at.error(NO_BREAK_SPACE_FOUND));
                }
                // The parser spells an omitted value `~`, which a tag would turn into a string.
                let text = if span.is_empty() && text == "~" { "" } else { &text };
                let scalar = scalar::resolve(text, style, tag.as_deref());
                let scalar = scalar.map_err(|reason| at.error(reason))?;
                if anchor != 0 {
                    anchored.insert(anchor, Node::scalar(scalar.clone(), at));
                }
                tree.scalar(scalar, at)?;
            }
            Event::Alias(anchor) => match anchored.get(&anchor) {
                Some(node) => tree.alias(node, at)?,
                None => return Err(at.error("the alias is inside the value that it refers to")),
            },
            _ => {}
        }
    }
    Ok(())
}

/// Where `marker` is in the file, given that the parser's input begins at `start`.
fn position(start: Position, marker: &Marker) -> Position {
    let first_column = if marker.line() == 1 { start.column } else { 1 };
    Position { line: start.line + marker.line() - 1, column: first_column + marker.col() }
}

/// The parser takes a no-break space for a letter, and so stumbles on its line or soon after.
fn explain(source: &str, start: Position, error: &ScanError) -> ReadError {
    let at = position(start, error.marker());
    let is_a_space = |(offset, _): &(usize, &str)| {
        let before = source[..*offset].trim_end_matches(' ');
        before.is_empty() || before.ends_with([':', '-', '\n'])
    };
    let suspect = source.match_indices(NO_BREAK_SPACE).find(is_a_space);
    // It is the cause only if a real space mends the error.
    if let Some((offset, _)) = suspect
        && first_error(&source.replace(NO_BREAK_SPACE, " "))
            .is_none_or(|other| other.marker().line() > error.marker().line())
    {
        return start.after(&source[..offset]).error(NO_BREAK_SPACE_FOUND);
    }
    at.error(describe(error))
}

fn describe(error: &ScanError) -> String {
    let reason = match error.kind() {
        ErrorKind::RecursionLimitExceeded => return tree::too_deep(),
        ErrorKind::UnknownAnchor => "unknown anchor; quote a string that starts with `*`",
        ErrorKind::PlainScalarStartsWithDashFlowIndicator => "quote a lone `-` between brackets",
        // The parser's messages for these two quote the input.
        ErrorKind::UnexpectedCharacter { .. } => "unexpected character; quote a string that has it",
        ErrorKind::MismatchedFlowCollectionEnd { .. } => "mismatched brackets",
        kind => &kind.to_string(),
    };
    format!("invalid YAML: {reason}")
}

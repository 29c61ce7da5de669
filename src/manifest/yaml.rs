//! YAML text to trees.

use std::collections::HashMap;

use granit_parser::{ErrorKind, Event, Marker, Parser, ScanError};

use super::{
    error::ReadError,
    scalar,
    text::Position,
    tree::{self, Builder, Collection, Node},
};

/// Reads the documents in `text`, which begins at `start`.
///
/// Like kubectl, this cuts the text at `---` lines first and parses each piece alone.
pub(super) fn read(text: &str, mut start: Position, tree: &mut Builder) -> Result<(), ReadError> {
    check_characters(text, start)?;
    let mut document = 0..0;
    for line in text.split_inclusive('\n') {
        let end = document.end + line.len();
        let Some(trailer) = line.strip_prefix("---").map(str::trim) else {
            document.end = end;
            continue;
        };
        let source = &text[document];
        read_document(source, start, tree)?;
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

fn read_document(source: &str, start: Position, tree: &mut Builder) -> Result<(), ReadError> {
    let source = source.strip_prefix('\u{feff}').unwrap_or(source);
    let options = granit_parser::options! {
        bom_inside_document_as_content: true,
        disallow_directives: true,
        emit_comments: false,
    };
    // The parser numbers anchors from 1, and gives 0 to a node without one.
    let mut anchored = HashMap::new();
    let mut open_anchors = Vec::new();
    let mut ended = false;

    for event in Parser::new_from_str_with_options(source, options) {
        let (event, span) =
            event.map_err(|error| position(start, error.marker()).error(describe(&error)))?;
        let at = position(start, &span.start);
        match event {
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

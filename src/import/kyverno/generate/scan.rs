//! Cuts the text of a CEL expression apart, so that parts can be replaced and the rest keeps its layout.

use super::super::logic::quote;

const MAX_NESTING: usize = 64;

/// The expression without its comments. The other functions rely on its brackets being paired.
pub(super) fn checked(mut text: &str) -> Result<String, String> {
    let (mut kept, mut open) = (String::new(), Vec::new());
    while !text.is_empty() {
        let (token, rest) = text.split_at(token_length(text));
        match token {
            "(" | "[" | "{" => open.push(closing(token)),
            ")" | "]" | "}" if open.pop() != Some(token) => {
                return Err(format!("has a `{token}` that closes nothing"));
            }
            _ if rest.is_empty()
                && token_length(&format!("{token} ")) > token.len()
                && !token.starts_with("//") =>
            {
                return Err("has a string that does not end".to_owned());
            }
            _ => {}
        }
        if open.len() > MAX_NESTING {
            return Err(format!("may have brackets {MAX_NESTING} deep"));
        }
        if token.len() > 1 && token.contains('\n') {
            kept.push_str(&on_one_line(token));
        } else if !token.starts_with("//") {
            kept.push_str(token);
        }
        text = rest;
    }
    open.pop().map_or(Ok(kept.trim().to_owned()), |mark| Err(format!("lacks a `{mark}`")))
}

/// A string in triple quotes, which indenting would otherwise change.
fn on_one_line(string: &str) -> String {
    let (prefix, quoted) = string.split_at(string.find(['\'', '"']).unwrap_or_default());
    match quoted.get(3..quoted.len().saturating_sub(3)).filter(|_| prefix.contains(['r', 'R'])) {
        Some(raw) => prefix.replace(['r', 'R'], "") + &quote(raw),
        None => string.replace('\n', "\\n"),
    }
}

fn closing(opening: &str) -> &'static str {
    match opening {
        "(" => ")",
        "[" => "]",
        _ => "}",
    }
}

/// Of the word, string, comment, operator or other character that `text` starts with.
fn token_length(text: &str) -> usize {
    let word = text.find(|it: char| !it.is_ascii_alphanumeric() && it != '_').unwrap_or(text.len());
    let prefix = text[..word].to_lowercase();
    let quotes = ["'''", "\"\"\"", "'", "\"", "`"];
    let quote = quotes.into_iter().find(|quote| text[word..].starts_with(quote));
    match quote.filter(|_| ["", "r", "b", "br", "rb"].contains(&&*prefix)) {
        Some(quote) => {
            let mut marks = text.char_indices().skip(word + quote.len());
            while let Some((at, mark)) = marks.next() {
                if text[at..].starts_with(quote) {
                    return at + quote.len();
                } else if mark == '\\' && !prefix.contains('r') {
                    marks.next();
                }
            }
            text.len()
        }
        None if word > 0 => word,
        None if text.starts_with("//") => text.find('\n').unwrap_or(text.len()),
        None if ["&&", "||", "=="].iter().any(|it| text.starts_with(it)) => 2,
        None => text.chars().next().map_or(0, char::len_utf8),
    }
}

/// Of the token that `text` starts with, or of a pair of brackets with all between them.
pub(super) fn piece_length(text: &str) -> usize {
    let (mut end, mut depth) = (0, 0_usize);
    while end < text.len() && (end == 0 || depth > 0) {
        let token = &text[end..][..token_length(&text[end..])];
        depth += usize::from(["(", "[", "{"].contains(&token));
        depth = depth.saturating_sub(usize::from([")", "]", "}"].contains(&token)));
        end += token.len();
    }
    end
}

/// Each piece, and where it starts.
pub(super) fn placed_pieces(text: &str) -> (Vec<&str>, Vec<usize>) {
    let (mut pieces, mut starts) = (Vec::new(), Vec::new());
    let mut rest = text.trim_start();
    while !rest.is_empty() {
        let (piece, after) = rest.split_at(piece_length(rest));
        pieces.push(piece);
        starts.push(text.len() - rest.len());
        rest = after.trim_start();
    }
    (pieces, starts)
}

pub(super) fn pieces(text: &str) -> Vec<&str> {
    placed_pieces(text).0
}

/// What is between a pair of brackets.
pub(super) fn inside(group: &str) -> &str {
    group.get(1..group.len().saturating_sub(1)).unwrap_or_default()
}

/// Whether the piece after those `before` is an operator, a comma or a colon.
pub(super) fn is_operator(before: &[&str], piece: &str) -> bool {
    piece == "in"
        || piece == "?" && before.last().is_some_and(|it| *it != ".")
        || piece.starts_with(|mark| "+-*/%<>=!&|,:".contains(mark))
}

/// Whether it binds as tightly as a call.
pub(super) fn is_operand(text: &str) -> bool {
    let pieces = pieces(text);
    (0..pieces.len()).all(|index| !is_operator(&pieces[..index], pieces[index]))
}

pub(super) fn grouped(text: &str) -> String {
    if is_operand(text) { text.to_owned() } else { format!("({text})") }
}

/// The parts between those of the `operator` that are in no brackets. A last comma counts for nothing.
pub(super) fn split<'t>(text: &'t str, operator: &str) -> Vec<&'t str> {
    let (pieces, starts) = placed_pieces(text);
    let (mut parts, mut from) = (Vec::new(), 0);
    for (index, start) in starts.into_iter().enumerate() {
        if pieces[index] == operator && is_operator(&pieces[..index], operator) {
            parts.push(text[from..start].trim());
            from = start + operator.len();
        }
    }
    parts.extend(Some(text[from..].trim()).filter(|last| !last.is_empty()));
    parts
}

/// The same for a call's arguments, or the items of a list or a map.
pub(super) fn items(group: &str) -> Vec<&str> {
    split(inside(group), ",")
}

pub(super) fn split_once<'t>(text: &'t str, operator: &str) -> Option<(&'t str, &'t str)> {
    let (pieces, starts) = placed_pieces(text);
    let is_it = |at: &usize| pieces[*at] == operator && is_operator(&pieces[..*at], operator);
    let start = starts[(0..pieces.len()).find(is_it)?];
    Some((text[..start].trim(), text[start + operator.len()..].trim()))
}

/// The three parts of `a ? b : c`.
pub(super) fn choice(text: &str) -> Option<[&str; 3]> {
    let (condition, rest) = split_once(text, "?")?;
    let (then, otherwise) = split_once(rest, ":")?;
    Some([condition, then, otherwise])
}

/// The text without its last `count` pieces.
pub(super) fn without_last(text: &str, count: usize) -> &str {
    let starts = placed_pieces(text).1;
    starts.get(starts.len().saturating_sub(count)).map_or(text, |start| text[..*start].trim())
}

/// Without the parentheses, `dyn()` and `string()` around it.
pub(super) fn bare(mut text: &str) -> &str {
    while let [group] | ["dyn" | "string", group] = pieces(text)[..]
        && group.starts_with('(')
    {
        text = inside(group);
    }
    text.trim()
}

/// The value of a string literal that has no escapes.
pub(super) fn string(text: &str) -> Option<&str> {
    let [literal] = pieces(bare(text))[..] else { return None };
    let quote = literal.chars().next().filter(|it| ['\'', '"'].contains(it))?;
    Some(inside(literal)).filter(|value| !value.contains([quote, '\\']))
}

/// The entries of a map literal whose keys are plain strings.
pub(super) fn entries(text: &str) -> Option<Vec<(&str, &str)>> {
    let [map] = pieces(bare(text))[..] else { return None };
    let entry = |item| split_once(item, ":").and_then(|(key, value)| Some((string(key)?, value)));
    map.starts_with('{').then(|| items(map).into_iter().map(entry).collect())?
}

/// Whether `name` occurs at any depth, other than in a string or as a field.
pub(super) fn mentions(text: &str, name: &str) -> bool {
    let pieces = pieces(text);
    pieces.iter().enumerate().any(|(index, piece)| {
        *piece == name && !is_field(&pieces[..index])
            || piece.starts_with(['(', '[', '{']) && mentions(inside(piece), name)
    })
}

/// Whether the piece after these is a field or a method.
pub(super) fn is_field(before: &[&str]) -> bool {
    matches!(before, [.., "."] | [.., ".", "?"])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn strings_comments_and_optional_fields_hide_their_marks() {
        let text = checked("a.?b == ')' // (, ?\n ? f(r'\\', \"\\\",\") : '''?:'é''' ").unwrap();
        assert_eq!(choice(&text), Some(["a.?b == ')'", "f(r'\\', \"\\\",\")", "'''?:'é'''"]));
        assert_eq!(checked("'''a\nb''' + r'''\\\n'''").unwrap(), r"'''a\nb''' + '\\\n'");
        assert_eq!(items("[?a, {b: c, d: e},]"), ["?a", "{b: c, d: e}"]);
        assert!(mentions("f([x.y])", "x") && !mentions("a.?x + 'x'", "x"));
        assert_eq!(string("dyn((\"a\"))"), Some("a"));
        for text in ["(]", "[", ")", "a == 'b", &"(".repeat(100)] {
            assert!(checked(text).is_err(), "{text}");
        }
    }
}

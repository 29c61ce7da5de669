//! Writing for people: colour only on a terminal, and users' text only as text.

use std::{fmt::Display, io::IsTerminal};

use clap::builder::styling::{AnsiColor, Style};

pub(super) const BAD: Style = AnsiColor::Red.on_default().bold();
pub(super) const DOUBTFUL: Style = AnsiColor::Yellow.on_default().bold();
pub(super) const GOOD: Style = AnsiColor::Green.on_default();

#[derive(Clone, Copy)]
pub(super) struct Palette {
    pub(super) is_coloured: bool,
}

impl Palette {
    pub(super) fn of(stream: &impl IsTerminal) -> Self {
        let is_refused = std::env::var_os("NO_COLOR").is_some_and(|value| !value.is_empty());
        Self { is_coloured: stream.is_terminal() && !is_refused }
    }

    pub(super) fn paint(self, style: Style, text: impl Display) -> String {
        if self.is_coloured { format!("{style}{text}{style:#}") } else { text.to_string() }
    }
}

/// One line with no control characters, so that a name or message cannot drive the terminal.
pub(super) fn plain(text: impl Display) -> String {
    let text = text.to_string();
    // These reorder or break the text around them.
    let is_layout = |c| matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    text.split(|c: char| c.is_control() || is_layout(c))
        .map(str::trim)
        .filter(|part| !part.is_empty())
        .collect::<Vec<_>>()
        .join(" ")
}

pub(super) fn print_error(error: impl Display) {
    eprintln!("{} {}", Palette::of(&std::io::stderr()).paint(BAD, "error:"), plain(error));
}

pub(super) fn print_warning(warning: &str) {
    eprintln!("{} {}", Palette::of(&std::io::stderr()).paint(DOUBTFUL, "warning:"), plain(warning));
}

/// `1 object`, `2 objects`.
pub(super) fn count(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

//! One line per finding, led by file and line so that editors can jump to it.

use std::{
    fmt::Write as _,
    io::{self, Write},
};

use super::{Entry, Gaps, Summary, Writer, effect_name};
use crate::{
    cli::terminal::{BAD, DOUBTFUL, Palette, count, plain},
    policy::Effect,
};

pub(super) struct Text {
    output: Box<dyn Write>,
    palette: Palette,
    print_mutated: bool,
}

impl Text {
    pub(super) fn new(print_mutated: bool) -> Self {
        if print_mutated {
            Self {
                palette: Palette::of(&io::stderr()),
                output: Box::new(io::stderr()),
                print_mutated,
            }
        } else {
            Self {
                palette: Palette::of(&io::stdout()),
                output: Box::new(io::stdout()),
                print_mutated,
            }
        }
    }
}

impl Writer for Text {
    fn add(&mut self, entry: &Entry) -> io::Result<()> {
        let place = entry
            .location
            .as_ref()
            .map(|location| format!("{}: ", plain(location)))
            .unwrap_or_default();
        for finding in &entry.verdict.findings {
            let style = if matches!(finding.effect, Effect::Deny { .. }) { BAD } else { DOUBTFUL };
            let effect =
                self.palette.paint(style, format_args!("{}:", effect_name(finding.effect)));
            writeln!(
                self.output,
                "{place}{effect} {}: {}",
                plain(&entry.key),
                plain(&finding.message)
            )?;
        }
        if let Some(object) = &entry.mutated
            && self.print_mutated
        {
            write!(
                io::stdout(),
                "---\n{}",
                serde_saphyr::to_string(object).map_err(io::Error::other)?
            )?;
        }
        Ok(())
    }

    fn finish(&mut self, summary: &Summary, gaps: &Gaps) -> io::Result<()> {
        let mut line = format!(
            "{}: {} denied, {} with warnings",
            count(summary.objects, "object"),
            summary.denied,
            summary.warned
        );
        let others = [
            (summary.audited, "with audit findings"),
            (summary.excused, "excused"),
            (summary.mutated, "mutated"),
        ];
        for (number, what) in others.iter().filter(|(number, _)| *number > 0) {
            let _ = write!(line, ", {number} {what}");
        }
        if summary.unverified > 0 {
            let _ = write!(line, "; {} unverified", count(summary.unverified, "reference"));
        }
        if summary.left_out > 0 {
            let _ = write!(line, "; {} left out (see --verbose)", summary.left_out);
        }
        if summary.errors > 0 {
            let _ = write!(line, "; {}", count(summary.errors, "error"));
        }
        if !gaps.unread.is_empty() {
            line.push_str("; incomplete, for lack of rights");
        }
        writeln!(self.output, "{line}")
    }
}

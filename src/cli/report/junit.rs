//! JUnit XML: one test case per object, which fails if the object is denied, and one per error.

use std::{
    fmt::{Display, Write as _},
    io::{self, Write},
};

use super::{Entry, Summary, Writer, effect_name};
use crate::{cli::terminal::plain, policy::Effect};

/// A suite starts with its counts, so its cases wait in memory. Past this many, another one starts.
const CASES_PER_SUITE: usize = 5000;

#[derive(Default)]
pub(super) struct Junit {
    has_started: bool,
    cases: String,
    tests: usize,
    failures: usize,
    errors: usize,
}

impl Junit {
    fn write_suite(&mut self, is_last: bool) -> io::Result<()> {
        let Self { has_started, cases, tests, failures, errors } = std::mem::take(self);
        self.has_started = true;
        let (mut output, counts) = (
            io::stdout().lock(),
            format!(r#" tests="{tests}" failures="{failures}" errors="{errors}""#),
        );
        if !has_started {
            writeln!(output, r#"<?xml version="1.0" encoding="UTF-8"?>"#)?;
            writeln!(
                output,
                r#"<testsuites name="lanyard"{}>"#,
                if is_last { counts.as_str() } else { "" }
            )?;
        }
        writeln!(output, "  <testsuite name=\"lanyard\"{counts}>\n{cases}  </testsuite>")
    }

    fn add_case(&mut self, entry: &Entry) -> std::fmt::Result {
        let (cases, name) = (&mut self.cases, escape(&entry.key));
        match &entry.location {
            Some(at) => writeln!(
                cases,
                r#"    <testcase name="{name}" classname="{0}" file="{0}" line="{1}">"#,
                escape(&at.file),
                at.line
            ),
            None => writeln!(
                cases,
                r#"    <testcase name="{name}" classname="{}">"#,
                escape(&entry.kind)
            ),
        }?;
        let lines = |denials: bool| {
            let findings = entry
                .verdict
                .findings
                .iter()
                .filter(|finding| matches!(finding.effect, Effect::Deny { .. }) == denials);
            findings
                .map(|finding| {
                    format!("{}: {}", effect_name(finding.effect), escape(&finding.message))
                })
                .collect::<Vec<_>>()
                .join("\n")
        };
        if let Some(refusal) = entry.verdict.refusal() {
            self.failures += 1;
            writeln!(
                cases,
                r#"      <failure type="{}" message="{}">{}</failure>"#,
                refusal.reason,
                escape(&refusal.message),
                lines(true)
            )?;
        }
        let others = lines(false);
        if !others.is_empty() {
            writeln!(cases, "      <system-out>{others}</system-out>")?;
        }
        self.tests += 1;
        writeln!(cases, "    </testcase>")
    }
}

impl Writer for Junit {
    fn add(&mut self, entry: &Entry) -> io::Result<()> {
        if self.tests == CASES_PER_SUITE {
            self.write_suite(false)?;
        }
        self.add_case(entry).map_err(io::Error::other)
    }

    fn finish(&mut self, _: &Summary, errors: &[String]) -> io::Result<()> {
        for error in errors.iter().map(escape) {
            writeln!(
                self.cases,
                "    <testcase name=\"{error}\" classname=\"lanyard\">\n      <error message=\"{error}\"/>\n    </testcase>"
            ).map_err(io::Error::other)?;
        }
        self.tests += errors.len();
        self.errors = errors.len();
        self.write_suite(true)?;
        writeln!(io::stdout(), "</testsuites>")
    }
}

/// XML has no way to write control characters or these two, not even escaped.
fn escape(text: impl Display) -> String {
    let text = plain(text).replace(['\u{fffe}', '\u{ffff}'], "\u{fffd}");
    text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;").replace('"', "&quot;")
}

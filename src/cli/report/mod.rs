//! The report of `check` and `audit`. Every format is written as entries come, in flat memory.

mod json;
mod junit;
mod sarif;
mod text;

use std::{fmt::Display, io, process::ExitCode};

use clap::{Args, ValueEnum};
use serde_json::Value;

use super::{UNUSABLE, terminal};
use crate::{
    api::{ObjectKey, TypeRef, review::Request},
    manifest::Location,
    policy::{Effect, Verdict},
    repository::LeftOut,
};

#[derive(Args, Clone, Copy)]
pub(super) struct ReportOptions {
    /// The format of the report
    #[arg(short, long, value_name = "FORMAT", default_value = "text")]
    output: Format,
    /// The mildest finding that gives exit code 1
    #[arg(long, value_name = "FINDING", default_value = "denial")]
    fail_on: Threshold,
}

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
enum Threshold {
    Denial,
    Warning,
}

#[derive(Clone, Copy, ValueEnum)]
enum Format {
    Text,
    Json,
    Junit,
    Sarif,
}

/// What became of one object.
#[derive(PartialEq)]
pub(super) struct Entry {
    kind: TypeRef,
    pub(super) key: ObjectKey,
    location: Option<Location>,
    pub(super) verdict: Verdict,
    /// Redacted, if it is to be printed.
    pub(super) mutated: Option<Value>,
}

impl Entry {
    pub(super) fn new(
        request: &Request,
        location: Option<Location>,
        verdict: Verdict,
        mutated: Option<Value>,
    ) -> Self {
        let names = [
            &request.name,
            request.object.view().metadata("name").text(),
            request.old_object.view().metadata("name").text(),
            request.object.view().metadata("generateName").text(),
        ];
        let name = names.into_iter().find(|name| !name.is_empty()).unwrap_or_default();
        let key = ObjectKey::new(
            &request.kind.group,
            &request.kind.kind,
            request.object_namespace(),
            name,
        );
        Self { kind: request.kind.type_ref(), key, location, verdict, mutated }
    }
}

#[derive(Default, serde::Serialize)]
#[serde(rename_all = "camelCase")]
struct Summary {
    objects: usize,
    denied: usize,
    warned: usize,
    audited: usize,
    excused: usize,
    mutated: usize,
    /// Inputs that could not be read.
    errors: usize,
    left_out: usize,
    unverified: usize,
}

/// What the report does not cover.
#[derive(Default)]
struct Gaps {
    errors: Vec<String>,
    /// What the user has no right to read. It does not change the exit code.
    unread: Vec<String>,
    /// What is no manifest, or cannot be judged. Nor does this.
    left_out: Vec<LeftOut>,
    /// The references to what no manifest has, but something else may make. Nor do these.
    unverified: Vec<Unverified>,
}

#[derive(serde::Serialize)]
pub(super) struct Unverified {
    pub(super) what: String,
    pub(super) reason: String,
}

trait Writer {
    fn add(&mut self, entry: &Entry) -> io::Result<()>;
    fn finish(&mut self, summary: &Summary, gaps: &Gaps) -> io::Result<()>;
}

pub(super) struct Report {
    writer: Box<dyn Writer>,
    fail_on: Threshold,
    summary: Summary,
    gaps: Gaps,
}

impl Report {
    pub(super) fn new(options: ReportOptions, print_mutated: bool) -> Result<Self, &'static str> {
        let ReportOptions { output, fail_on } = options;
        let writer: Box<dyn Writer> = match output {
            Format::Text => Box::new(text::Text::new(print_mutated)),
            Format::Json => Box::new(json::Json::new(print_mutated)),
            _ if print_mutated => return Err("--print-mutated goes only with text or JSON output"),
            Format::Junit => Box::new(junit::Junit::new(fail_on)),
            Format::Sarif => Box::new(sarif::Sarif::new()),
        };
        Ok(Self { writer, fail_on, summary: Summary::default(), gaps: Gaps::default() })
    }

    pub(super) fn objects(&self) -> usize {
        self.summary.objects
    }

    pub(super) fn has_errors(&self) -> bool {
        self.summary.errors > 0
    }

    pub(super) fn has_unread(&self) -> bool {
        !self.gaps.unread.is_empty()
    }

    pub(super) fn add(&mut self, entry: &Entry) -> io::Result<()> {
        self.summary.objects += 1;
        self.summary.denied += usize::from(!entry.verdict.is_allowed());
        self.summary.warned += usize::from(entry.verdict.warnings().next().is_some());
        self.summary.audited += usize::from(entry.verdict.has(Effect::Audit));
        self.summary.excused += usize::from(entry.verdict.has(Effect::Excused));
        self.summary.mutated += usize::from(entry.mutated.is_some());
        self.writer.add(entry)
    }

    pub(super) fn add_error(&mut self, error: impl Display) {
        self.summary.errors += 1;
        self.gaps.errors.push(terminal::plain(&error));
        terminal::print_error(error);
    }

    pub(super) fn add_unread(&mut self, cause: &str) {
        self.gaps.unread.push(terminal::plain(cause));
        terminal::print_warning(cause);
    }

    pub(super) fn add_left_out(&mut self, left_out: Vec<LeftOut>, is_verbose: bool) {
        if is_verbose {
            for LeftOut { what, reason } in &left_out {
                eprintln!("left out: {}: {reason}", terminal::plain(what));
            }
        }
        self.summary.left_out += left_out.len();
        self.gaps.left_out.extend(left_out);
    }

    pub(super) fn add_unverified(&mut self, unverified: Unverified) {
        let Unverified { what, reason } = &unverified;
        eprintln!("unverified: {}: {}", terminal::plain(what), terminal::plain(reason));
        self.summary.unverified += 1;
        self.gaps.unverified.push(unverified);
    }

    pub(super) fn finish(mut self) -> io::Result<ExitCode> {
        self.writer.finish(&self.summary, &self.gaps)?;
        Ok(match self.summary {
            Summary { errors: 1.., .. } => ExitCode::from(UNUSABLE),
            Summary { denied: 1.., .. } => ExitCode::FAILURE,
            Summary { warned: 1.., .. } if self.fail_on == Threshold::Warning => ExitCode::FAILURE,
            _ => ExitCode::SUCCESS,
        })
    }
}

fn effect_name(effect: Effect) -> &'static str {
    match effect {
        Effect::Deny { .. } => "denied",
        Effect::Warn => "warning",
        Effect::Audit => "audit",
        Effect::Excused => "excused",
    }
}

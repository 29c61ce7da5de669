//! `{"results": [...], "errors": [...], "unread": [...], "leftOut": [...], "unverified": [...], "summary": {...}}`,
//! with one result a line.

use std::io::{self, Write};

use serde_json::{Value, json};

use super::{Entry, Gaps, Summary, Writer, effect_name};
use crate::policy::{Effect, Finding};

/// A JSON array inside a document that is written piece by piece.
pub(super) struct Items {
    /// All that precedes the first item, until it is written.
    opening: Option<String>,
}

impl Items {
    pub(super) fn after(opening: &str) -> Self {
        Self { opening: Some(opening.to_owned()) }
    }

    pub(super) fn push(&mut self, item: &Value) -> io::Result<()> {
        write!(io::stdout(), "{}\n{item}", self.opening.take().as_deref().unwrap_or(","))
    }

    pub(super) fn close(&mut self, closing: &str) -> io::Result<()> {
        writeln!(io::stdout(), "{}\n{closing}", self.opening.take().unwrap_or_default())
    }
}

pub(super) struct Json {
    results: Items,
    print_mutated: bool,
}

impl Json {
    pub(super) fn new(print_mutated: bool) -> Self {
        Self { results: Items::after(r#"{"results":["#), print_mutated }
    }
}

impl Writer for Json {
    fn add(&mut self, entry: &Entry) -> io::Result<()> {
        let mut result = json!({
            "apiVersion": entry.kind.api_version,
            "kind": entry.kind.kind,
            "namespace": entry.key.namespace,
            "name": entry.key.name,
            "allowed": entry.verdict.is_allowed(),
            "mutated": entry.mutated.is_some(),
            "findings": entry.verdict.findings.iter().map(finding).collect::<Value>(),
            "auditAnnotations": entry.verdict.audit_annotations,
        });
        if let Some(location) = &entry.location {
            result["file"] = json!(location.file);
            result["line"] = location.line.into();
        }
        if let Some(object) = &entry.mutated
            && self.print_mutated
        {
            result["object"] = object.clone();
        }
        self.results.push(&result)
    }

    fn finish(&mut self, summary: &Summary, gaps: &Gaps) -> io::Result<()> {
        self.results.close(&format!(
            r#"],"errors":{},"unread":{},"leftOut":{},"unverified":{},"summary":{}}}"#,
            json!(gaps.errors),
            json!(gaps.unread),
            json!(gaps.left_out),
            json!(gaps.unverified),
            json!(summary)
        ))
    }
}

fn finding(finding: &Finding) -> Value {
    let mut fields = json!({"effect": effect_name(finding.effect), "source": finding.source, "message": finding.message});
    if let Effect::Deny { code, reason } = finding.effect {
        fields["code"] = code.into();
        fields["reason"] = reason.into();
    }
    fields
}

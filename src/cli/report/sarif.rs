//! SARIF 2.1.0: one result per finding, and one rule per policy that found something.

use std::{collections::BTreeSet, fmt::Display, io};

use serde_json::{Value, json};

use super::{Entry, Gaps, Summary, Writer, json::Items};
use crate::{
    api::{ObjectKey, names},
    policy::Effect,
};

const OPENING: &str = r#"{"$schema":"https://json.schemastore.org/sarif-2.1.0.json","version":"2.1.0","runs":[{"results":["#;

pub(super) struct Sarif {
    results: Items,
    rules: BTreeSet<String>,
}

impl Sarif {
    pub(super) fn new() -> Self {
        Self { results: Items::after(OPENING), rules: BTreeSet::new() }
    }
}

impl Writer for Sarif {
    fn add(&mut self, entry: &Entry) -> io::Result<()> {
        let ObjectKey { group, kind, namespace, name } = &entry.key;
        // Code scanning takes no result without a file, so an object in a cluster gets a path.
        let (file, line, column) = if let Some(at) = &entry.location {
            (at.file.to_string(), at.line, at.column)
        } else {
            let parts = [group, kind, namespace, name].into_iter().filter(|it| !it.is_empty());
            (parts.map(String::as_str).collect::<Vec<_>>().join("/"), 1, 1)
        };
        let location = json!({
            "logicalLocations": [{"fullyQualifiedName": entry.key.to_string(), "kind": "resource"}],
            "physicalLocation": {
                "artifactLocation": {"uri": uri(&file)},
                "region": {"startLine": line, "startColumn": column},
            },
        });
        for finding in &entry.verdict.findings {
            let level = match finding.effect {
                Effect::Deny { .. } => "error",
                Effect::Warn => "warning",
                Effect::Audit | Effect::Excused => "note",
            };
            let text = format!("{}: {}", entry.key, finding.message);
            // A run has `suppressions` on all of its results, or on none.
            let excuse = (finding.effect == Effect::Excused).then(|| json!({"kind": "external"}));
            let suppressions = Vec::from_iter(excuse);
            let result = json!({"ruleId": finding.source, "level": level, "message": message(text), "locations": [location], "suppressions": suppressions});
            self.results.push(&result)?;
            self.rules.insert(finding.source.clone());
        }
        Ok(())
    }

    fn finish(&mut self, _: &Summary, Gaps { errors, unread, .. }: &Gaps) -> io::Result<()> {
        let rules: Value = self.rules.iter().map(|id| json!({"id": id})).collect();
        let tool = json!({"driver": {"name": "lanyard", "version": env!("CARGO_PKG_VERSION"), "rules": rules}});
        let notes =
            [("error", errors), ("warning", unread)].into_iter().flat_map(|(level, texts)| {
                texts.iter().map(move |text| json!({"level": level, "message": message(text)}))
            });
        let notifications: Value = notes.collect();
        let invocation = json!({"executionSuccessful": errors.is_empty(), "toolExecutionNotifications": notifications});
        self.results.close(&format!(r#"],"tool":{tool},"invocations":[{invocation}]}}]}}"#))
    }
}

fn uri(file: &str) -> String {
    let segments: Vec<_> =
        file.trim_start_matches("./").split('/').map(names::path_segment).collect();
    format!("{}{}", if file.starts_with('/') { "file://" } else { "" }, segments.join("/"))
}

/// Brackets would make a link of what a user wrote, and braces a placeholder.
fn message(text: impl Display) -> Value {
    let text = text.to_string().replace('[', r"\[").replace(']', r"\]");
    json!({"text": text.replace('{', "{{").replace('}', "}}")})
}

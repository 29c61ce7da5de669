//! The objects that a test case expects `generate` to make.

use serde::Deserialize;
use serde_json::Value;

use crate::{
    admission::Offline,
    api::{ObjectKey, object},
    compact::Compact,
    tracking::attachment,
};

/// All of them. Each needs its `kind` and its name, and may leave out any other field.
#[derive(Deserialize)]
pub(super) struct Generated(Vec<Value>);

impl Generated {
    /// Lines that start with `-` for what is lacking, and `+` for what is too much. They have no value.
    pub(super) fn compare(&self, offline: &Offline, parent: &Value) -> Vec<String> {
        let (mut lines, mut actual) = (Vec::new(), Vec::new());
        for generation in offline.generate(&Compact::of(parent)) {
            match generation.objects {
                Ok(objects) => actual.extend(objects),
                Err(_) if self.0.is_empty() && generation.is_blind => {}
                Err(cause) => lines.push(format!("+ Tracker '{}': {cause}", generation.tracker)),
            }
        }
        for expected in &self.0 {
            let is_meant = |it: &Value| {
                it["kind"] == expected["kind"] && object::name(it) == object::name(expected)
            };
            let title =
                format!("generated {} {}", object::text(&expected["kind"]), object::name(expected));
            let Some(position) = actual.iter().position(is_meant) else {
                lines.push(format!("- {title}"));
                continue;
            };
            let (mut expected, actual) = (expected.clone(), actual.remove(position));
            expected["apiVersion"] =
                expected.get("apiVersion").unwrap_or(&actual["apiVersion"]).clone();
            attachment::clean(&mut expected);
            let difference = attachment::first_difference(&expected, &actual);
            lines.extend(difference.map(|path| format!("- {title} has another {path}")));
        }
        lines.extend(actual.iter().map(|it| format!("+ generated {}", ObjectKey::of(it))));
        lines
    }
}

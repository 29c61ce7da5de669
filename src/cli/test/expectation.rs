//! What a test case expects, and how the outcome differs.

use json_patch::Patch;
use serde::Deserialize;
use serde_json::Value;

use super::{generated::Generated, references::References};
use crate::{
    admission::Admitted,
    api::{object, review::Request, schema::defaults},
    policy::{self, Effect, SecretValues, Verdict},
    tracking::ManagedMetadata,
};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Expectation {
    verdict: Ruling,
    /// Each must be part of some finding's message.
    #[serde(default)]
    messages: Vec<String>,
    code: Option<u16>,
    /// Compared by its effect. Without one, the object must come out unchanged.
    #[serde(default)]
    patch: Patch,
    pub(super) references: Option<References>,
    pub(super) generated: Option<Generated>,
}

/// The strongest effect among the findings.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
enum Ruling {
    Allow,
    Audit,
    Warn,
    Deny,
}

impl Ruling {
    fn of(verdict: &Verdict) -> Self {
        let rulings = verdict.findings.iter().map(|finding| match finding.effect {
            Effect::Deny { .. } => Self::Deny,
            Effect::Warn => Self::Warn,
            Effect::Audit => Self::Audit,
            Effect::Excused => Self::Allow,
        });
        rulings.max().unwrap_or(Self::Allow)
    }
}

impl Expectation {
    /// Lines that start with `-` for what was expected and `+` for what happened. It fails if the
    /// expected patch does not fit the object.
    pub(super) fn compare(
        &self,
        request: &Request,
        admitted: &Admitted,
        given: &SecretValues,
    ) -> Result<Vec<String>, json_patch::PatchError> {
        let mut lines = self.compare_verdict(&admitted.verdict);
        let patched = |mut object| json_patch::patch(&mut object, &self.patch).map(|()| object);
        // The patch may be for the object as it is written, or as it is with its defaults.
        let mut expected = patched(request.object.to_tree())
            .or_else(|_| patched(defaults::applied(request.object.to_tree())))?;
        let mut actual = admitted.mutated.clone().unwrap_or_else(|| request.object.to_tree());
        if self.references.is_some() || self.generated.is_some() {
            drop_tracking_labels(&mut expected);
            drop_tracking_labels(&mut actual);
        }
        if (admitted.verdict.is_allowed() || !self.patch.is_empty())
            && defaults::applied(expected.clone()) != defaults::applied(actual.clone())
        {
            lines.extend(compare_objects(&expected, &actual, request, given));
        }
        Ok(lines)
    }

    fn compare_verdict(&self, verdict: &Verdict) -> Vec<String> {
        let mut lines = Vec::new();
        let (ruling, code) = (Ruling::of(verdict), verdict.refusal().map(|refusal| refusal.code));
        if ruling != self.verdict {
            lines.extend([
                format!("- verdict: {:?}", self.verdict),
                format!("+ verdict: {ruling:?}"),
            ]);
        }
        if let Some(expected) = self.code
            && self.code != code
        {
            lines.push(format!("- code: {expected}"));
            lines.extend(code.map(|code| format!("+ code: {code}")));
        }
        let missing = self
            .messages
            .iter()
            .filter(|part| !verdict.findings.iter().any(|finding| finding.message.contains(*part)));
        lines.extend(missing.map(|part| format!("- message with: {part}")));
        if !lines.is_empty() {
            lines.extend(
                verdict.findings.iter().map(|finding| format!("+ message: {}", finding.message)),
            );
        }
        lines
    }
}

/// They say what `references` does, but in digests.
fn drop_tracking_labels(parent: &mut Value) {
    if let Some(Value::Object(labels)) = parent.pointer_mut("/metadata/labels") {
        labels.retain(|key, _| !ManagedMetadata::is_reserved(key));
        if labels.is_empty() {
            object::drop_metadata(parent, &["labels"]);
        }
    }
}

fn compare_objects(
    expected: &Value,
    actual: &Value,
    request: &Request,
    given: &SecretValues,
) -> Vec<String> {
    let mut shown = [expected.clone(), actual.clone()];
    policy::redact(&mut shown, request, given);
    let mut lines = Vec::new();
    for change in json_patch::diff(expected, actual).iter() {
        let path = change.path().as_str();
        for (sign, object) in ['-', '+'].into_iter().zip(&shown) {
            lines.push(object.pointer(path).map_or_else(
                || format!("{sign} {path} is absent"),
                |value| format!("{sign} {path}: {value}"),
            ));
        }
    }
    lines
}

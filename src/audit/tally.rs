//! Counting one policy's violations in a pass, without taking what was not judged for clean.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;
use serde_json::Value;

use super::plan::Unread;
use crate::api::{AuditStatus, KindViolations, TypeRef, Violation, object, time_text};

const MAX_OBJECTS: usize = 20;
const MAX_PROBLEMS: usize = 10;
const MAX_MESSAGE: usize = 1024;

#[derive(Default)]
pub(super) struct Tally {
    earlier: AuditStatus,
    kinds: BTreeMap<TypeRef, Count>,
    first: BTreeSet<Violation>,
    unread: Vec<Unread>,
    problems: BTreeSet<String>,
}

#[derive(Default)]
struct Count {
    violations: usize,
    /// The objects whose look-ups failed, and the first cause.
    missed: Option<(usize, String)>,
}

impl Tally {
    pub(super) fn after(earlier: AuditStatus) -> Self {
        Self { earlier, ..Self::default() }
    }

    pub(super) fn add_violation(&mut self, kind: &TypeRef, object: &Value, message: &str) {
        self.kinds.entry(kind.clone()).or_default().violations += 1;
        self.list(Violation {
            namespace: object::namespace(object).to_owned(),
            kind: kind.kind.clone(),
            name: object::name(object).to_owned(),
            api_version: kind.api_version.clone(),
            message: shortened(message),
        });
    }

    /// Notes an object that was not judged. It stays listed if it was before.
    pub(super) fn add_missed(&mut self, kind: &TypeRef, namespace: &str, name: &str, cause: &str) {
        let count = self.kinds.entry(kind.clone()).or_default();
        count.missed.get_or_insert_with(|| (0, cause.to_owned())).0 += 1;
        let listed = self.earlier.objects.iter().find(|it| {
            (&it.api_version, &it.kind) == (&kind.api_version, &kind.kind)
                && (&*it.namespace, &*it.name) == (namespace, name)
        });
        if let Some(listed) = listed.cloned() {
            self.list(listed);
        }
    }

    pub(super) fn add_unread(&mut self, unread: &Unread, problem: &str) {
        self.problems.insert(shortened(problem));
        self.unread.push(unread.clone());
        for listed in self.earlier.objects.clone() {
            if unread.covers(&listed.api_version, &listed.kind) {
                self.list(listed);
            }
        }
    }

    pub(super) fn has_not_read(&self, api_version: &str, kind: &str) -> bool {
        self.unread.iter().any(|unread| unread.covers(api_version, kind))
    }

    fn list(&mut self, violation: Violation) {
        if !self.first.iter().any(|listed| listed.is_about_same_object(&violation)) {
            self.first.insert(violation);
        }
        if self.first.len() > MAX_OBJECTS {
            self.first.pop_last();
        }
    }

    /// A kind keeps its earlier count as far as the objects that were not judged can make it up.
    pub(super) fn finish(mut self, time: Timestamp) -> AuditStatus {
        for KindViolations { api_version, kind, violations: before } in &self.earlier.kinds {
            let is_unread = self.has_not_read(api_version, kind);
            let count = self.kinds.entry(TypeRef::new(api_version, kind)).or_default();
            let missed = count.missed.as_ref().map_or(0, |(missed, _)| *missed);
            let unjudged = if is_unread { *before } else { missed };
            count.violations += before.saturating_sub(count.violations).min(unjudged);
        }
        let mut kinds = Vec::new();
        for (kind, Count { violations, missed }) in self.kinds {
            self.problems.extend(missed.map(|(count, cause)| {
                shortened(&format!("did not judge {count} of the kind {kind}: {cause}"))
            }));
            if violations > 0 {
                let TypeRef { api_version, kind } = kind;
                kinds.push(KindViolations { api_version, kind, violations });
            }
        }
        let total = kinds.iter().map(|kind| kind.violations).sum();
        AuditStatus {
            violations: (total > 0 || self.problems.is_empty()).then_some(total),
            last_audit_time: Some(time_text(time)),
            observed_generation: None,
            kinds,
            objects: self.first.into_iter().collect(),
            problems: self.problems.into_iter().take(MAX_PROBLEMS).collect(),
        }
    }
}

pub(super) fn shortened(message: &str) -> String {
    message[..message.floor_char_boundary(MAX_MESSAGE)].to_owned()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn kind(name: &str) -> TypeRef {
        TypeRef::new("v1", name)
    }

    fn add(tally: &mut Tally, of: &str, name: &str) {
        tally.add_violation(&kind(of), &json!({"metadata": {"name": name}}), "wrong");
    }

    fn outcome(tally: Tally) -> (Option<usize>, Vec<String>) {
        let status = tally.finish(Timestamp::UNIX_EPOCH);
        (status.violations, status.objects.into_iter().map(|it| it.name).collect())
    }

    #[test]
    fn what_was_not_judged_keeps_its_earlier_result_and_the_rest_moves_on() {
        let mut first = Tally::default();
        for (of, name) in [("Pod", "a"), ("Pod", "b"), ("Secret", "c"), ("Service", "d")] {
            add(&mut first, of, name);
        }
        let mut second = Tally::after(first.finish(Timestamp::UNIX_EPOCH));
        second.add_missed(&kind("Pod"), "", "b", "timed out");
        second.add_unread(&Unread::Kind(kind("Secret")), "forbidden");
        assert_eq!(outcome(second), (Some(2), vec!["b".to_owned(), "c".to_owned()]));
    }

    #[test]
    fn only_a_complete_pass_finds_no_violations() {
        let mut blind = Tally::default();
        blind.add_unread(&Unread::Everything, "unreachable");
        assert_eq!((outcome(blind).0, outcome(Tally::default()).0), (None, Some(0)));
    }
}

//! The guard on deleting a Secret or ConfigMap, or a key of one, that parents need.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use serde_json::Value;

use super::facts::LookupRecorder;
use crate::{
    api::{
        Fact, ObjectKey, object,
        review::{Operation, Request},
        tracker::Severity,
    },
    labels::ALLOW_DELETE_ANNOTATION,
    policy::{Effect, Verdict},
    tracking::{Parent, Query, QueryResult, Related, Source},
};

/// Parents that a message names, and that are read live before a denial.
const MAX_NAMED: usize = 5;

/// What a request takes away.
struct Loss<'a> {
    key: ObjectKey,
    before: Arc<Related>,
    /// `None` for the whole object.
    keys: Option<BTreeSet<&'a str>>,
}

/// The parents of one Tracker that need what is lost.
#[derive(Default)]
struct Objection {
    denies: bool,
    keys: BTreeSet<String>,
    parents: BTreeSet<ObjectKey>,
}

pub(super) fn check(request: &Request, facts: &LookupRecorder<'_>, verdict: &mut Verdict) {
    let Some(loss) = Loss::of(request, facts) else {
        return;
    };
    // Only the items of a deleted collection have no name. That is how a namespace is emptied, and
    // one denial would fail the whole.
    let is_collection = request.operation == Operation::Delete && request.name.is_empty();
    let is_allowed =
        |object: &Value| object["metadata"]["annotations"][ALLOW_DELETE_ANNOTATION] == "true";
    let may_deny =
        !(is_collection || is_allowed(&request.object) || is_allowed(&request.old_object));
    let mut parents = facts.view.index().read().parents_of(&loss.key, &request.old_object);
    parents.sort_by_cached_key(|parent| (!loss.may_name(&parent.key), parent.key.clone()));
    let mut objections = BTreeMap::<Arc<str>, Objection>::new();
    let mut confirmations = 0;
    for parent in parents {
        let mut needs = loss.needs(&parent, &|query| facts.cached(query));
        let mut is_confirmed = false;
        if may_deny
            && confirmations < MAX_NAMED
            && needs.iter().any(|(_, severity, _)| *severity == Severity::Deny)
        {
            match facts.parent_now(&parent) {
                Fact::Found(now) => {
                    (needs, is_confirmed) = (loss.needs(&now, &|query| facts.live(query)), true);
                }
                Fact::Absent => needs.clear(),
                Fact::Failed(_) => {}
            }
            confirmations += usize::from(!needs.is_empty());
        }
        for (tracker, severity, keys) in needs {
            let objection = objections.entry(tracker).or_default();
            objection.denies |= is_confirmed && severity == Severity::Deny;
            objection.keys.extend(keys);
            objection.parents.insert(parent.key.clone());
        }
    }
    for (tracker, objection) in objections {
        let message = format!("Tracker '{tracker}': {}", loss.describe(&objection));
        if objection.denies {
            let message = format!(
                "{message}; to allow this, annotate the {} with {ALLOW_DELETE_ANNOTATION}=true",
                loss.key.kind
            );
            verdict.add(&tracker, Effect::Deny { code: 403, reason: "Forbidden" }, message);
        } else {
            verdict.add(&tracker, Effect::Warn, message);
        }
    }
}

impl<'a> Loss<'a> {
    fn of(request: &'a Request, facts: &LookupRecorder<'_>) -> Option<Self> {
        let old = &request.old_object;
        let keys_of = |object: &'a Value| {
            ["data", "binaryData"]
                .into_iter()
                .flat_map(|field| object::entries(&object[field]))
                .map(|(key, _)| key)
                .collect::<BTreeSet<_>>()
        };
        let keys = match request.operation {
            _ if !old.is_object() || object::is_terminating(old) => return None,
            Operation::Delete => None,
            Operation::Update => Some(
                Some(&keys_of(old) - &keys_of(&request.object)).filter(|keys| !keys.is_empty())?,
            ),
            _ => return None,
        };
        Some(Self {
            key: request.key_of(old),
            before: Arc::new(Related::read(facts.view.key(), old)),
            keys,
        })
    }

    /// For each reference under which `parent` needs it: the Tracker, how much, and which keys.
    fn needs(&self, parent: &Parent, source: Source<'_>) -> Vec<(Arc<str>, Severity, Vec<String>)> {
        let resolutions = parent.resolve(&|query| match query {
            Query::Object(_, key) if *key == self.key => {
                Some(Fact::Found(QueryResult::Object(self.before.clone())))
            }
            other => source(other),
        });
        // A parent that is on its way out must not hold anything up.
        let limit = if parent.is_terminating { Severity::Warn } else { Severity::Deny };
        let mut needs = Vec::new();
        for resolution in &resolutions {
            for (reference, resolved) in resolution
                .each()
                .filter(|(reference, _)| reference.when_deleted() > Severity::Allow)
            {
                let in_use = resolved
                    .candidates
                    .iter()
                    .filter(|candidate| candidate.key == self.key && candidate.chosen().is_some());
                for required in in_use.filter_map(|candidate| candidate.required_keys.as_ref()) {
                    let is_lost = |key: &&String| {
                        self.keys.as_ref().is_some_and(|lost| lost.contains(key.as_str()))
                    };
                    let lost: Vec<_> = required.iter().filter(is_lost).cloned().collect();
                    if self.keys.is_none() || !lost.is_empty() {
                        needs.push((
                            resolution.tracker.name.clone(),
                            reference.when_deleted().min(limit),
                            lost,
                        ));
                    }
                }
            }
        }
        needs
    }

    /// The requester learns no name from another namespace.
    fn may_name(&self, parent: &ObjectKey) -> bool {
        parent.namespace.is_empty() || parent.namespace == self.key.namespace
    }

    fn describe(&self, objection: &Objection) -> String {
        let (visible, hidden): (Vec<_>, Vec<_>) =
            objection.parents.iter().partition(|parent| self.may_name(parent));
        let mut users: Vec<_> = visible.iter().take(MAX_NAMED).map(ToString::to_string).collect();
        users.extend(
            (visible.len() > MAX_NAMED).then(|| format!("{} more", visible.len() - MAX_NAMED)),
        );
        users.extend(match hidden.len() {
            0 => None,
            1 => Some("1 parent in another namespace".to_owned()),
            count => Some(format!("{count} parents in other namespaces")),
        });
        let keys: Vec<_> = objection.keys.iter().map(|key| format!("{key:?}")).collect();
        let what = match keys.len() {
            0 => format!("{} is", self.key),
            1 => format!("the key {} of {} is", keys[0], self.key),
            _ => format!("the keys {} of {} are", keys.join(", "), self.key),
        };
        format!("{what} needed by {}", users.join(", "))
    }
}

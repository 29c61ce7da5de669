//! The guard on deleting a Secret or ConfigMap, or a key of one, that parents need.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use serde_json::Value;

use super::facts::ReviewFacts;
use crate::{
    api::{
        Fact, ObjectKey,
        review::{Operation, Request},
        tracker::Severity,
    },
    compact::View,
    labels::{self, ALLOW_DELETE_ANNOTATION},
    policy::{Effect, Verdict},
    tracking::{Parent, Query, QueryResult, Related, Source, Tracker},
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

/// How one parent needs what is lost, under one reference.
struct Need {
    tracker: Arc<str>,
    denies: bool,
    /// `None` if it cannot be told whether the parent needs it.
    keys: Option<Vec<String>>,
}

impl Need {
    fn is_denial(&self) -> bool {
        self.denies && self.keys.is_some()
    }
}

pub(super) fn check(request: &Request, facts: &ReviewFacts<'_>, verdict: &mut Verdict) {
    let Some(loss) = Loss::of(request, facts) else {
        return;
    };
    let (old, may_deny) = (&request.old_object.to_tree(), may_deny(request));
    let mut guards: Vec<_> = facts.trackers.iter().collect();
    guards.retain(|tracker| may_deny && loss.is_guarded_by(tracker, old));
    // Under one lock, or the index could fill in between.
    let (mut parents, mut unsure) = {
        let index = facts.view.index().read();
        let unlisted = guards.iter().find(|tracker| !index.knows_all_parents(tracker));
        (index.parents_of(&loss.key, old), unlisted.map(|tracker| tracker.name.clone()))
    };
    parents.sort_by_cached_key(|parent| (!may_name(&parent.key, &loss.key), parent.key.clone()));
    let mut objections = BTreeMap::<Arc<str>, Objection>::new();
    let mut confirmations = 0;
    for parent in parents {
        let mut needs = loss.needs(&parent, facts, &|query| facts.cached(query));
        let confirms = may_deny && confirmations < MAX_NAMED && needs.iter().any(Need::is_denial);
        if confirms {
            match facts.parent_now(&parent) {
                Fact::Found(now) => needs = loss.needs(&now, facts, &|query| facts.live(query)),
                Fact::Absent => needs.clear(),
                Fact::Failed(_) => {}
            }
            confirmations += usize::from(needs.iter().any(Need::is_denial));
        }
        for Need { tracker, denies, keys } in needs {
            if let Some(keys) = keys {
                let objection = objections.entry(tracker).or_default();
                objection.denies |= confirms && denies;
                objection.keys.extend(keys);
                objection.parents.insert(parent.key.clone());
            } else if may_deny && denies {
                unsure = Some(tracker);
            }
        }
    }
    let advice = format!(
        "to allow this, annotate the {} with {ALLOW_DELETE_ANNOTATION}=true",
        loss.key.kind
    );
    for (tracker, objection) in &objections {
        let message = format!("Tracker '{tracker}': {}", loss.describe(objection));
        if objection.denies {
            verdict.add(tracker, Effect::FORBID, format!("{message}; {advice}"));
        } else {
            verdict.add(tracker, Effect::Warn, message);
        }
    }
    if let Some(tracker) = unsure
        && verdict.is_allowed()
        && !facts.try_again_later()
    {
        let doubt = format!("cannot tell yet whether a parent needs {}", loss.key);
        verdict.add(
            &tracker,
            Effect::FORBID,
            format!("Tracker '{tracker}': {doubt}; try again or, {advice}"),
        );
    }
}

fn may_deny(request: &Request) -> bool {
    // Only the items of a deleted collection have no name. That is how a namespace is emptied, and
    // one denial would fail the whole.
    let is_collection = request.operation == Operation::Delete && request.name.is_empty();
    let is_allowed = |object: View<'_>| {
        object.metadata("annotations").field(ALLOW_DELETE_ANNOTATION).text() == "true"
    };
    !(is_collection || is_allowed(request.object.view()) || is_allowed(request.old_object.view()))
}

impl<'a> Loss<'a> {
    fn of(request: &'a Request, facts: &ReviewFacts<'_>) -> Option<Self> {
        let old = request.old_object.view();
        let keys_of = |object: View<'a>| {
            ["data", "binaryData"]
                .into_iter()
                .flat_map(|field| object.field(field).entries())
                .map(|[key, _]| key.text())
                .collect::<BTreeSet<_>>()
        };
        let keys = match request.operation {
            _ if !old.is_map() || !old.metadata("deletionTimestamp").is_null() => return None,
            Operation::Delete => None,
            Operation::Update => Some(
                Some(&keys_of(old) - &keys_of(request.object.view()))
                    .filter(|keys| !keys.is_empty())?,
            ),
            _ => return None,
        };
        Some(Self {
            key: request.key_of(old),
            before: Arc::new(Related::read(facts.view.key(), &old.to_tree())),
            keys,
        })
    }

    /// Whether the object's own labels say that a parent under `tracker` may hold it.
    fn is_guarded_by(&self, tracker: &Tracker, object: &Value) -> bool {
        let has = |label: &str| object["metadata"]["labels"][label] == "true";
        has(labels::GUARDED_LABEL)
            && has(&labels::tracker_label(&tracker.name))
            && tracker.references.iter().any(|reference| {
                self.key.is_of(&reference.kind) && reference.when_deleted() == Severity::Deny
            })
    }

    fn needs(&self, parent: &Parent, facts: &ReviewFacts<'_>, source: Source<'_>) -> Vec<Need> {
        let resolutions = facts.resolve(parent, &|query| match query {
            Query::Object(_, key) if *key == self.key => {
                Some(Fact::Found(QueryResult::Object(self.before.clone())))
            }
            other => source(other),
        });
        let is_lost =
            |key: &&String| self.keys.as_ref().is_some_and(|lost| lost.contains(key.as_str()));
        let mut needs = Vec::new();
        for resolution in &resolutions {
            for (index, reference) in resolution.tracker.references.iter().enumerate() {
                let severity = reference.when_deleted();
                if severity == Severity::Allow || !self.key.is_of(&reference.kind) {
                    continue;
                }
                // A parent that is on its way out must not hold anything up.
                let denies = severity == Severity::Deny && !parent.is_terminating;
                let need = |keys| Need { tracker: resolution.tracker.name.clone(), denies, keys };
                let resolved = resolution.references.get(index);
                let candidates = resolved.into_iter().flat_map(|one| one.mentions_of(&self.key));
                let in_use = candidates.filter(|one| one.chosen().is_some());
                for required in in_use.filter_map(|candidate| candidate.required_keys.as_ref()) {
                    let lost: Vec<_> = required.iter().filter(is_lost).cloned().collect();
                    if self.keys.is_none() || !lost.is_empty() {
                        needs.push(need(Some(lost)));
                    }
                }
                if !resolved.map_or(resolution.is_enumerated, |resolved| resolved.is_settled) {
                    needs.push(need(None));
                }
            }
        }
        needs
    }

    fn describe(&self, objection: &Objection) -> String {
        let keys: Vec<_> = objection.keys.iter().map(|key| format!("{key:?}")).collect();
        let what = match keys.len() {
            0 => format!("{} is", self.key),
            1 => format!("the key {} of {} is", keys[0], self.key),
            _ => format!("the keys {} of {} are", keys.join(", "), self.key),
        };
        format!("{what} needed by {}", list_parents(&objection.parents, &self.key))
    }
}

/// Whoever writes `object` learns no name from another namespace.
fn may_name(parent: &ObjectKey, object: &ObjectKey) -> bool {
    parent.namespace.is_empty() || parent.namespace == object.namespace
}

/// Names the first few for whoever writes `object`, and counts the rest.
pub(super) fn list_parents(parents: &BTreeSet<ObjectKey>, object: &ObjectKey) -> String {
    let (visible, hidden): (Vec<_>, Vec<_>) =
        parents.iter().partition(|parent| may_name(parent, object));
    let mut users: Vec<_> = visible.iter().take(MAX_NAMED).map(ToString::to_string).collect();
    users
        .extend((visible.len() > MAX_NAMED).then(|| format!("{} more", visible.len() - MAX_NAMED)));
    users.extend(match hidden.len() {
        0 => None,
        1 => Some("1 parent in another namespace".to_owned()),
        count => Some(format!("{count} parents in other namespaces")),
    });
    users.join(", ")
}

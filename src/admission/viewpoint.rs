//! An offline cluster as one of a repository's manifests finds it.

use std::{cell::Cell, collections::HashSet, path::Path, sync::Arc};

use jiff::Timestamp;
use parking_lot::RwLock;
use serde_json::json;

use super::{Admitted, Answer, ClusterCache, Lookup, Offline, phases::Admission};
use crate::{
    api::{
        Fact, ObjectKey, TypeRef,
        review::Request,
        tracker::{Reach, Severity},
    },
    compact::Compact,
    policy::{Doubt, Effect, Finding, Verdict},
    tracking::{Index, Key, Parent, Query, QueryResult, Reason, Related, Resolution, Tracker},
};

pub(crate) struct Viewpoint<'a> {
    offline: &'a Offline,
    /// Of several copies of an object, the one that is nearest to it counts.
    file: &'a Path,
    /// Whether something that cannot be read may make this Secret or ConfigMap.
    may_exist: &'a dyn Fn(&ObjectKey) -> bool,
    /// Whether a policy applies if that depends on a hidden value.
    applies_in_doubt: bool,
    /// The greatest so far.
    doubt: Cell<Option<Doubt>>,
}

impl<'a> Viewpoint<'a> {
    pub(crate) fn new(
        offline: &'a Offline,
        file: &'a Path,
        may_exist: &'a dyn Fn(&ObjectKey) -> bool,
    ) -> Self {
        Self { offline, file, may_exist, applies_in_doubt: false, doubt: Cell::new(None) }
    }

    /// Also returns whether it left findings out that a mutation may prevent.
    pub(crate) fn admit(&self, written: &Request, now: Timestamp) -> (Admitted, bool) {
        let catalog = &self.offline.catalog;
        let mut admitted = Admission { catalog, view: self, now }.admit(written);
        let findings = &mut admitted.verdict.findings;
        let found = findings.len();
        // A finding stands if it comes both without the policies that may apply, and with them.
        if found > 0 && self.doubt.get().is_some() {
            let view = Self { applies_in_doubt: true, doubt: self.doubt.clone(), ..*self };
            let other = Admission { catalog, view: &view, now }.admit(written).verdict;
            let is_trackers = |finding: &Finding| {
                catalog.trackers_for(written).iter().any(|it| *it.name == *finding.source)
            };
            let is_known = view.doubt.get() != Some(Doubt::WhatItWrites);
            findings.retain(|it| is_trackers(it) || is_known && other.findings.contains(it));
        }
        let lacks_findings = findings.len() < found;
        for tracker in catalog.trackers_for(written) {
            if self.is_undecided(tracker, written) {
                admitted.verdict.findings.retain(|finding| *finding.source != *tracker.name);
            }
        }
        (admitted, lacks_findings)
    }

    /// Whether one of the Tracker's selectors depends on a hidden label.
    fn is_undecided(&self, tracker: &Tracker, request: &Request) -> bool {
        let object = request.object.view();
        let namespace =
            if tracker.parent.is_namespace() { &request.name } else { &request.namespace };
        let hides =
            |it: Arc<Compact>| tracker.namespace_selector.matches_manifest(it.view()).is_none();
        tracker.selector.matches_manifest(object).is_none()
            || self.namespace(namespace).is_some_and(hides)
    }

    fn namespace(&self, name: &str) -> Option<Arc<Compact>> {
        let kind = TypeRef::new("v1", "Namespace");
        self.offline.world().find(&kind, &ObjectKey::new("", &kind.kind, "", name), self.file)
    }

    /// Warns of the broken references that `trackers` find, although they are not in force. Those in
    /// force have the last word on what they refer to, and one replaces the Tracker of its name.
    pub(crate) fn warn_by(
        &self,
        trackers: &[Arc<Tracker>],
        request: &Request,
        verdict: &mut Verdict,
    ) {
        let resolve = |trackers: &[_], settled: &HashSet<&ObjectKey>| {
            let object = request.object.view();
            let parent = Parent::read_within(request.key_of(object), object, trackers, None);
            parent.resolve(&|query| Some(self.read(query, settled, trackers)))
        };
        let mut own = resolve(self.offline.catalog.trackers_for(request), &HashSet::new());
        own.retain(|resolution| resolution.applies);
        let settled = own.iter().flat_map(Resolution::candidates).map(|it| &it.key).collect();
        for Resolution { tracker, problems, .. } in resolve(trackers, &settled) {
            if own.iter().any(|resolution| resolution.tracker.name == tracker.name) {
                continue;
            }
            for problem in problems {
                let reference = problem.reference.and_then(|index| tracker.references.get(index));
                let is_fault = match problem.reason {
                    Reason::Forbidden => {
                        reference.is_some_and(|it| it.spec.reach == Reach::Granted)
                    }
                    _ => problem.severity != Severity::Allow,
                };
                if is_fault
                    && !own
                        .iter()
                        .any(|it| it.problems.iter().any(|it| it.message() == problem.message()))
                {
                    let message = format!("Tracker '{}': {}", tracker.name, problem.message());
                    verdict.add(&tracker.name, Effect::Warn, message);
                }
            }
        }
    }

    /// Answers without the index, which has only what the Trackers in force watch.
    fn read(
        &self,
        query: &Query,
        settled: &HashSet<&ObjectKey>,
        trackers: &[Arc<Tracker>],
    ) -> Fact<QueryResult> {
        let world = self.offline.world();
        match query {
            Query::Object(kind, key) if settled.contains(key) => self.found(&stand_in(kind, key)),
            Query::Object(kind, key) => {
                // The namespace that such a Tracker names is only where the operator usually runs.
                let mut references = trackers.iter().flat_map(|tracker| &tracker.references);
                let is_guess = !world.has(key)
                    && references.any(|it| it.spec.namespace.as_ref() == Some(&key.namespace));
                let namesake = || world.keys_of(kind).into_iter().find(|it| it.name == key.name);
                self.object(kind, is_guess.then(namesake).flatten().unwrap_or(key))
            }
            Query::Scope(kind) => Fact::Found(QueryResult::Scope {
                namespaced: world.is_namespaced(kind) != Some(false),
            }),
            Query::Selection(watch_spec, namespace) => {
                let keys = world.keys_of(&watch_spec.kind).into_iter();
                let members = keys
                    .filter(|key| ["", &key.namespace].contains(&&**namespace))
                    .filter_map(|key| world.find(&watch_spec.kind, key, self.file))
                    .filter(|object| {
                        watch_spec.selector.matches_manifest(object.view()) != Some(false)
                    })
                    .map(|object| Arc::new(Related::of_stored(self.key(), &object)));
                Fact::Found(QueryResult::Selection(members.collect()))
            }
            Query::Names(_) => Fact::Absent,
        }
    }

    fn object(&self, kind: &TypeRef, key: &ObjectKey) -> Fact<QueryResult> {
        match self.offline.world().find(kind, key, self.file) {
            Some(object) => self.found(&object),
            None if kind.holds_data() && (self.may_exist)(key) => self.found(&stand_in(kind, key)),
            None => Fact::Absent,
        }
    }

    fn found(&self, object: &Compact) -> Fact<QueryResult> {
        Fact::Found(QueryResult::Object(Related::of_stored(self.key(), object).into()))
    }
}

fn stand_in(kind: &TypeRef, key: &ObjectKey) -> Compact {
    let metadata = json!({"namespace": key.namespace, "name": key.name});
    let data = json!({Related::ANY_KEY: ""});
    Compact::of(
        &json!({"apiVersion": kind.api_version, "kind": kind.kind, "metadata": metadata, "data": data}),
    )
}

impl ClusterCache for Viewpoint<'_> {
    fn key(&self) -> &Key {
        self.offline.key()
    }

    fn own_user(&self) -> Option<&str> {
        None
    }

    fn index(&self) -> &RwLock<Index> {
        self.offline.index()
    }

    fn answer(&self, lookup: &Lookup) -> Option<Answer> {
        match lookup {
            Lookup::Related(Query::Object(kind, key)) => {
                Some(Answer::Related(self.object(kind, key)))
            }
            Lookup::Namespace(name) => Some(Answer::Object(Fact::Found(self.namespace(name)?))),
            _ => self.offline.answer(lookup),
        }
    }

    fn cached(&self, query: &Query) -> Option<Fact<QueryResult>> {
        match query {
            Query::Object(kind, key) => Some(self.object(kind, key)),
            _ => self.offline.cached(query),
        }
    }

    fn lacks_values(&self) -> bool {
        true
    }

    fn guess(&self, doubt: Doubt) -> bool {
        self.doubt.set(self.doubt.get().max(Some(doubt)));
        self.applies_in_doubt
    }
}

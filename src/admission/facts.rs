//! What a decision may need to know besides the request.

use std::sync::Arc;

use parking_lot::RwLock;
use serde_json::Value;

use super::references;
use crate::{
    api::{
        Fact, LookupRecorder, ObjectKey, ReadFailure, TypeRef,
        review::{GroupVersionResource, Request, UserInfo},
        schema::Schema,
        type_checking::Served,
    },
    cel::{AccessCheck, AccessDecision, Allowance, ResourceQuery},
    compact::{Compact, View},
    policy::{self, Objects, ParamSource, Params},
    tracking::{Index, Key, Parent, Query, QueryResult, Resolution, Source, Tracker},
};

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Lookup {
    Namespace(String),
    Params {
        source: Arc<ParamSource>,
        namespace: String,
    },
    /// As it is right now, which a cache cannot tell.
    Related(Query),
    /// Likewise.
    Parent(TypeRef, ObjectKey),
    /// The kind and metadata of an object that is known only by its resource.
    Metadata {
        resource: GroupVersionResource,
        namespace: String,
        name: String,
    },
    /// What an expression asks for.
    Resources(ResourceQuery),
    Schema(TypeRef),
    /// The resources of an API group, or of all for `*`.
    Served(String),
    Access(Box<(UserInfo, AccessCheck)>),
    /// Whether Lanyard itself has a right.
    OwnAccess(Box<AccessCheck>),
    /// Time for the index to fill. The number counts this review's pauses.
    Pause(u32),
}

#[derive(Clone)]
pub(crate) enum Answer {
    /// For a Namespace, a parent or metadata.
    Object(Fact<Arc<Compact>>),
    Params(Fact<Params>),
    Related(Fact<QueryResult>),
    Resources(Fact<Objects>),
    Schema(Fact<Schema>),
    Served(Served),
    Access(Result<AccessDecision, ReadFailure>),
    Paused {
        has_time_left: bool,
    },
}

/// The look-ups of one review.
pub(crate) type Lookups = LookupRecorder<Lookup, Answer>;

/// What is known of a cluster without asking it.
pub(crate) trait ClusterCache {
    fn key(&self) -> &Key;

    /// The user that Lanyard writes as.
    fn own_user(&self) -> Option<&str>;

    /// A reader must not lock it twice: a writer may be waiting in between.
    fn index(&self) -> &RwLock<Index>;

    fn answer(&self, lookup: &Lookup) -> Option<Answer>;

    fn cached(&self, query: &Query) -> Option<Fact<QueryResult>> {
        self.index().read().get(query)
    }

    /// See [`policy::Facts::lacks_values`].
    fn lacks_values(&self) -> bool {
        false
    }

    /// See [`policy::Facts::guess`].
    fn guess(&self, _: policy::Doubt) -> bool {
        false
    }
}

/// The facts of one attempt at a decision. One that has yet to be fetched reads as failed.
pub(super) struct ReviewFacts<'a> {
    pub(super) view: &'a dyn ClusterCache,
    pub(super) trackers: &'a [Arc<Tracker>],
    pub(super) lookups: &'a Lookups,
    pub(super) user: &'a UserInfo,
    pub(super) allowance: Option<&'a Allowance>,
}

impl ReviewFacts<'_> {
    /// Reads the parent, and counts its expressions against the review's allowance.
    pub(super) fn parent(
        &self,
        key: ObjectKey,
        object: View<'_>,
        trackers: &[Arc<Tracker>],
    ) -> Parent {
        Parent::read_within(key, object, trackers, self.allowance)
    }

    /// Resolves the parent, and counts its expressions against the review's allowance.
    pub(super) fn resolve(&self, parent: &Parent, source: Source<'_>) -> Vec<Resolution> {
        parent.resolve_within(source, self.allowance)
    }

    /// Asks for another attempt a moment later. False if the deadline has come.
    pub(super) fn try_again_later(&self) -> bool {
        let mut pauses = (0..u32::MAX).map_while(|count| self.answer(&Lookup::Pause(count)));
        pauses.all(|answer| matches!(answer, Answer::Paused { has_time_left: true }))
    }

    pub(super) fn cached(&self, query: &Query) -> Option<Fact<QueryResult>> {
        self.view.cached(query)
    }

    /// For a revision. Selections and names come from the index, as in the loop, which lists nothing.
    pub(super) fn fresh(&self, query: &Query) -> Option<Fact<QueryResult>> {
        matches!(query, Query::Selection(..) | Query::Names(_))
            .then(|| self.cached(query))
            .flatten()
            .or_else(|| self.live(query))
    }

    pub(super) fn live(&self, query: &Query) -> Option<Fact<QueryResult>> {
        match self.answer(&Lookup::Related(query.clone()))? {
            Answer::Related(fact) => Some(fact),
            _ => None,
        }
    }

    /// A parent from the index, read again.
    pub(super) fn parent_now(&self, parent: &Parent) -> Fact<Parent> {
        let trackers: Vec<_> = parent.trackers().cloned().collect();
        let Some(tracker) = trackers.first() else {
            return Fact::Absent;
        };
        let object = self.object(&Lookup::Parent(tracker.parent.clone(), parent.key.clone()));
        object.map(|object| self.parent(parent.key.clone(), object.view(), &trackers))
    }

    fn object(&self, lookup: &Lookup) -> Fact<Arc<Compact>> {
        match self.answer(lookup) {
            Some(Answer::Object(fact)) => fact,
            _ => unread(),
        }
    }

    fn answer(&self, lookup: &Lookup) -> Option<Answer> {
        self.lookups.get_or(lookup, || self.view.answer(lookup))
    }
}

impl policy::Facts for ReviewFacts<'_> {
    fn namespace(&self, name: &str) -> Fact<Arc<Compact>> {
        self.object(&Lookup::Namespace(name.to_owned()))
    }

    fn params(&self, source: &Arc<ParamSource>, namespace: &str) -> Fact<Params> {
        match self
            .answer(&Lookup::Params { source: source.clone(), namespace: namespace.to_owned() })
        {
            Some(Answer::Params(fact)) => fact,
            _ => unread(),
        }
    }

    fn related(&self, tracker: &str, request: &Request, object: View<'_>) -> Result<Value, String> {
        let found = self.trackers.iter().find(|known| *known.name == *tracker);
        references::related(
            found.ok_or_else(|| format!("no Tracker named {tracker:?} is in force"))?,
            request,
            object,
            self,
        )
    }

    fn metadata(
        &self,
        resource: GroupVersionResource,
        namespace: &str,
        name: &str,
    ) -> Fact<Arc<Compact>> {
        let (namespace, name) = (namespace.to_owned(), name.to_owned());
        self.object(&Lookup::Metadata { resource, namespace, name })
    }

    fn resources(&self, query: &ResourceQuery) -> Fact<Objects> {
        match self.answer(&Lookup::Resources(query.clone())) {
            Some(Answer::Resources(fact)) => fact,
            _ => unread(),
        }
    }

    fn schema(&self, kind: &TypeRef) -> Fact<Schema> {
        match self.answer(&Lookup::Schema(kind.clone())) {
            Some(Answer::Schema(fact)) => fact,
            _ => unread(),
        }
    }

    fn authorize(&self, check: &AccessCheck) -> AccessDecision {
        match self.answer(&Lookup::Access(Box::new((self.user.clone(), check.clone())))) {
            Some(Answer::Access(Ok(decision))) => decision,
            Some(Answer::Access(Err(cause))) => {
                AccessDecision { error: Some(cause.text), ..AccessDecision::default() }
            }
            _ => AccessDecision::default(),
        }
    }

    fn lacks_values(&self) -> bool {
        self.view.lacks_values()
    }

    fn guess(&self, doubt: policy::Doubt) -> bool {
        self.view.guess(doubt)
    }
}

fn unread<T>() -> Fact<T> {
    Fact::failed("not read yet")
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::admission::{
        Catalog, Definitions, Offline, OfflineCluster, Phase, ReviewInput, Submission,
    };

    #[test]
    fn a_costly_parent_uses_up_the_allowance_in_either_phase() {
        let when = "object.spec.text.contains(object.spec.text)";
        let spec = json!({
            "parent": {"apiVersion": "example.com/v1", "kind": "Database", "when": when},
            "references": [{"name": "login", "paths": ["$.spec.secret"]}],
        });
        let tracker = Tracker::compile("t", serde_json::from_value(spec).unwrap()).unwrap();
        let definitions = Definitions { trackers: vec![tracker.into()], ..Definitions::default() };
        let offline = Offline::new(
            Catalog::new(definitions),
            Key::new(b"key").into(),
            OfflineCluster::default(),
        );
        let runs_out = |phase, length| {
            let spec = json!({"text": "a".repeat(length)});
            let metadata = json!({"namespace": "shop", "name": "orders"});
            let parent = json!({"apiVersion": "example.com/v1", "kind": "Database", "metadata": metadata, "spec": spec});
            let request = &Submission::create(parent, &UserInfo::default()).to_request("databases");
            let allowance = Allowance::new(1000);
            let now = jiff::Timestamp::UNIX_EPOCH;
            offline.decide(ReviewInput {
                phase,
                route: None,
                request,
                now,
                allowance: Some(&allowance),
            });
            allowance.has_run_out()
        };
        for phase in [Phase::Mutate, Phase::Validate] {
            assert_eq!([10, 1000].map(|length| runs_out(phase, length)), [false, true]);
        }
    }
}

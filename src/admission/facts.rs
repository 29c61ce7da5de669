//! What a decision may need to know besides the request.

use std::{
    cell::RefCell,
    collections::{HashMap, HashSet},
    sync::Arc,
};

use serde_json::Value;

use crate::{
    api::{Fact, ObjectKey, TypeRef, schema::Schema},
    cel::{AccessCheck, AccessDecision},
    policy::{self, ParamSource, Params},
    tracking::{Content, Key, ObjectId},
};

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Lookup {
    Namespace(String),
    Params {
        source: Arc<ParamSource>,
        namespace: String,
    },
    /// Its content right now, which a cache cannot tell.
    Secret(ObjectKey),
    Schema(TypeRef),
    /// For the user of the request.
    Access(Box<AccessCheck>),
}

#[derive(Clone)]
pub(crate) enum Answer {
    Namespace(Fact<Arc<Value>>),
    Params(Fact<Params>),
    Secret(Fact<Arc<Content>>),
    Schema(Fact<Schema>),
    Access(AccessDecision),
}

/// What was fetched for one review.
pub(crate) type Answers = HashMap<Lookup, Answer>;

/// What is known of a cluster without asking it.
pub(crate) trait View {
    fn key(&self) -> &Key;

    /// The user that Lanyard writes as.
    fn own_user(&self) -> Option<&str>;

    /// The Trackers with a parent that refers to this Secret.
    fn trackers_wanting(&self, secret: ObjectId) -> Vec<Arc<str>>;

    fn cached_secret(&self, secret: ObjectId) -> Option<Fact<Arc<Content>>>;

    fn answer(&self, lookup: &Lookup) -> Option<Answer>;
}

/// The facts of one attempt at a decision.
///
/// A fact that is missing is noted and reads as failed. The attempt runs on to find all the others,
/// and its result is then thrown away.
pub(super) struct Attempt<'a> {
    pub(super) view: &'a dyn View,
    fetched: &'a Answers,
    missing: RefCell<HashSet<Lookup>>,
}

impl<'a> Attempt<'a> {
    pub(super) fn new(view: &'a dyn View, fetched: &'a Answers) -> Self {
        Self { view, fetched, missing: RefCell::default() }
    }

    pub(super) fn into_missing(self) -> Vec<Lookup> {
        self.missing.into_inner().into_iter().collect()
    }

    pub(super) fn secret(&self, key: &ObjectKey) -> Fact<Arc<Content>> {
        match self.answer(Lookup::Secret(key.clone())) {
            Some(Answer::Secret(fact)) => fact,
            _ => unread(),
        }
    }

    fn answer(&self, lookup: Lookup) -> Option<Answer> {
        let answer = self.fetched.get(&lookup).cloned().or_else(|| self.view.answer(&lookup));
        if answer.is_none() {
            self.missing.borrow_mut().insert(lookup);
        }
        answer
    }
}

impl policy::Facts for Attempt<'_> {
    fn schema(&self, kind: &TypeRef) -> Fact<Schema> {
        match self.answer(Lookup::Schema(kind.clone())) {
            Some(Answer::Schema(fact)) => fact,
            _ => unread(),
        }
    }

    fn authorize(&self, check: &AccessCheck) -> AccessDecision {
        match self.answer(Lookup::Access(Box::new(check.clone()))) {
            Some(Answer::Access(decision)) => decision,
            _ => AccessDecision::default(),
        }
    }

    fn namespace(&self, name: &str) -> Fact<Arc<Value>> {
        match self.answer(Lookup::Namespace(name.to_owned())) {
            Some(Answer::Namespace(fact)) => fact,
            _ => unread(),
        }
    }

    fn params(&self, source: &Arc<ParamSource>, namespace: &str) -> Fact<Params> {
        match self
            .answer(Lookup::Params { source: source.clone(), namespace: namespace.to_owned() })
        {
            Some(Answer::Params(fact)) => fact,
            _ => unread(),
        }
    }
}

fn unread<T>() -> Fact<T> {
    Fact::Failed("not read yet".to_owned())
}

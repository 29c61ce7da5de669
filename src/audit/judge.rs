//! Judging one object, by those policies whose look-ups can be answered.

use std::{cell::RefCell, collections::HashMap, future::ready, sync::Arc, time::Duration};

use tokio::time::Instant;

use crate::{
    admission::{Answer, Catalog, Lookup, Lookups, ReviewInput},
    api::{Fact, ReadFailure},
    cluster::{LiveCluster, until_answered},
    policy::{Binding, Verdict},
};

/// For the look-ups of one object.
const TIME_FOR_READS: Duration = Duration::from_secs(30);

pub(super) struct Judge {
    facts: LiveCluster,
    /// Namespaces and params that no watch had, so that each is asked for once.
    fetched: RefCell<HashMap<Lookup, Answer>>,
}

pub(super) struct Judgement {
    /// `None` if nothing could judge the object.
    pub(super) verdict: Option<Verdict>,
    /// The policies that had no say, each with the look-up's failure.
    pub(super) left_out: Vec<(Arc<Binding>, ReadFailure)>,
    /// Whether no policy had a say, and the Trackers too lacked a fact.
    pub(super) is_blind: bool,
}

impl Judge {
    pub(super) fn new(facts: LiveCluster) -> Self {
        Self { facts, fetched: RefCell::default() }
    }

    /// A policy that lacks a fact is left out. Its `failurePolicy` would deny or pass the object
    /// for a failure that is the auditor's, and that the webhook would not have.
    pub(super) async fn judge(&self, catalog: &Catalog, input: ReviewInput<'_>) -> Judgement {
        let (verdict, failure) = self.decide(catalog, input).await;
        if failure.is_none() {
            return Judgement { verdict: Some(verdict), left_out: Vec::new(), is_blind: false };
        }
        let trackers = &catalog.definitions.trackers;
        let only = |bindings: &[Arc<Binding>]| catalog.narrowed(bindings, trackers.clone());
        let (mut able, mut left_out) = (Vec::new(), Vec::new());
        for binding in catalog.validations() {
            let mut alone = only(std::slice::from_ref(binding));
            // The Trackers' own checks warn of what they cannot read.
            alone.tracked.clear();
            match self.decide(&alone, input).await.1 {
                Some(cause) => left_out.push((binding.clone(), cause)),
                None => able.push(binding.clone()),
            }
        }
        let (verdict, failure) = match (left_out.is_empty(), able.is_empty() && trackers.is_empty())
        {
            (true, _) => (verdict, failure),
            (false, true) => return Judgement { verdict: None, left_out, is_blind: true },
            (false, false) => {
                let mut rest = only(&able);
                rest.tracked.clone_from(&catalog.tracked);
                self.decide(&rest, input).await
            }
        };
        let is_blind = able.is_empty() && failure.is_some() && verdict.is_allowed();
        Judgement { verdict: Some(verdict), left_out, is_blind }
    }

    /// Also returns the cause, if a look-up failed.
    async fn decide(
        &self,
        catalog: &Catalog,
        input: ReviewInput<'_>,
    ) -> (Verdict, Option<ReadFailure>) {
        let (deadline, failure) = (Instant::now() + TIME_FOR_READS, RefCell::new(None));
        let attempt = |lookups| ready((catalog.decide(input, &self.facts, &lookups), lookups));
        let fetch = |lookup| async {
            let answer = self.fetch(lookup, deadline).await;
            if let Some(cause) = failure_of(&answer) {
                failure.replace(Some(cause.clone()));
            }
            answer
        };
        let (decision, _) = until_answered(Lookups::default(), attempt, fetch).await;
        (decision.verdict, failure.into_inner())
    }

    async fn fetch(&self, lookup: Lookup, deadline: Instant) -> Answer {
        if let Some(known) = self.fetched.borrow().get(&lookup) {
            return known.clone();
        }
        let answer = self.facts.fetch(lookup.clone(), deadline).await;
        let is_shared = matches!(
            lookup,
            Lookup::Namespace(_) | Lookup::Params { .. } | Lookup::Metadata { .. }
        );
        if is_shared && failure_of(&answer).is_none_or(ReadFailure::is_forbidden) {
            self.fetched.borrow_mut().insert(lookup, answer.clone());
        }
        answer
    }
}

fn failure_of(answer: &Answer) -> Option<&ReadFailure> {
    match answer {
        Answer::Object(Fact::Failed(cause))
        | Answer::Params(Fact::Failed(cause))
        | Answer::Resources(Fact::Failed(cause))
        | Answer::Related(Fact::Failed(cause)) => Some(cause),
        // An authorizer's own error is part of its answer, and policies can test for it.
        Answer::Access(Err(cause)) if cause.is_forbidden() => Some(cause),
        _ => None,
    }
}

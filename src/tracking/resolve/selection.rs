//! What all parents of one selector share, so that a change costs their sum and not their product.
//!
//! The index keeps a [`Selection`] until one of its members changes. Whatever follows from the members
//! alone is worked out by the first parent that needs it, and goes with the selection.

use std::{
    ops::Deref,
    sync::{Arc, OnceLock},
};

use parking_lot::Mutex;

use crate::tracking::{
    CandidateResult, Digest, Key, ObjectId, Reference, Related, extract::references::ExtractedRef,
    format::revision,
};

/// The objects that a selector matches, sorted by key.
#[derive(Clone, Default)]
pub(crate) struct Selection(Arc<Members>);

#[derive(Default)]
struct Members {
    sorted: Vec<Arc<Related>>,
    as_candidates: Mutex<Vec<(Terms, Candidates)>>,
}

/// All that a reference adds to a member to make it a candidate.
#[derive(PartialEq, Eq)]
pub(super) struct Terms {
    keys: [Option<Vec<String>>; 3],
    restart_when: Option<String>,
}

impl Terms {
    pub(super) fn of(reference: &Reference, extracted: &ExtractedRef) -> Self {
        let ExtractedRef { used_keys, required_keys, keys_to_start, .. } = extracted;
        Self {
            keys: [used_keys, required_keys, keys_to_start].map(Clone::clone),
            restart_when: reference.restart_when.as_ref().map(|when| when.source().to_owned()),
        }
    }
}

impl Selection {
    pub(super) fn candidates(&self, terms: &Terms) -> Option<Candidates> {
        let all = self.0.as_candidates.lock();
        all.iter().find(|(known, _)| known == terms).map(|(_, candidates)| candidates.clone())
    }

    pub(super) fn remember(&self, terms: Terms, candidates: &Candidates) {
        self.0.as_candidates.lock().push((terms, candidates.clone()));
    }
}

impl FromIterator<Arc<Related>> for Selection {
    fn from_iter<T: IntoIterator<Item = Arc<Related>>>(members: T) -> Self {
        let mut sorted = Vec::from_iter(members);
        sorted.sort_by(|one, two| one.key.cmp(&two.key));
        Self(Arc::new(Members { sorted, as_candidates: Mutex::default() }))
    }
}

impl Deref for Selection {
    type Target = [Arc<Related>];

    fn deref(&self) -> &Self::Target {
        &self.0.sorted
    }
}

/// The candidates of one reference.
#[derive(Clone, Default)]
pub(crate) struct Candidates(Arc<Results>);

#[derive(Default)]
struct Results {
    all: Vec<CandidateResult>,
    /// The positions of those that are chosen and lack a required key.
    incomplete: Vec<usize>,
    /// Why `restartWhen` failed, for each candidate that it failed on.
    faults: Vec<String>,
    winners: OnceLock<Vec<(Digest, ObjectId)>>,
}

impl Candidates {
    pub(super) fn new(all: Vec<CandidateResult>, faults: Vec<String>) -> Self {
        let incomplete =
            (0..all.len()).filter(|at| all[*at].missing_keys().next().is_some()).collect();
        Self(Arc::new(Results { all, incomplete, faults, winners: OnceLock::new() }))
    }

    pub(super) fn incomplete(&self) -> impl Iterator<Item = &CandidateResult> {
        self.0.incomplete.iter().map(|at| &self.0.all[*at])
    }

    pub(super) fn faults(&self) -> &[String] {
        &self.0.faults
    }

    /// What each chosen one adds to a revision, sorted.
    pub(in crate::tracking) fn winners(
        &self,
        key: &Key,
        reference: &Reference,
    ) -> &[(Digest, ObjectId)] {
        self.0.winners.get_or_init(|| {
            let winner = |one: &CandidateResult| {
                Some((revision::used_content(key, reference, one)?, one.id))
            };
            let mut winners: Vec<_> = self.iter().filter_map(winner).collect();
            winners.sort_unstable();
            winners
        })
    }
}

impl Deref for Candidates {
    type Target = [CandidateResult];

    fn deref(&self) -> &Self::Target {
        &self.0.all
    }
}

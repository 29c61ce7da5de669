//! What became of a parent's references under one Tracker.

use std::sync::{Arc, OnceLock};

use serde_json::Value;

use crate::{
    api::{ObjectKey, tracker::Severity},
    tracking::{
        Digest, ObjectId, Parent, Query, Reference, Related, Tag, Tracker,
        resolve::selection::Candidates,
    },
};

#[expect(clippy::struct_excessive_bools, reason = "they are independent of each other")]
pub(crate) struct Resolution {
    pub(crate) tracker: Arc<Tracker>,
    /// False if the parent's namespace is not selected.
    pub(crate) applies: bool,
    /// Whether it applies only until the parent has been finalized, as it is no longer selected.
    pub(crate) is_leaving: bool,
    /// False if the Tracker cannot deal with the parent, or it is not known whether it applies.
    pub(in crate::tracking) is_followed: bool,
    /// Whether every candidate is known, although not necessarily whether it exists.
    pub(crate) is_enumerated: bool,
    /// One for each reference; none if the Tracker does not apply, or that is not known yet.
    pub(crate) references: Vec<Resolved>,
    pub(crate) problems: Vec<ReferenceProblem>,
    /// The Namespace, grants and patterns that it rests on.
    pub(in crate::tracking) premises: Vec<Query>,
}

#[derive(Default)]
pub(crate) struct Resolved {
    /// False if its `when` is.
    pub(crate) applies: bool,
    /// Whether it is known which objects win.
    pub(crate) is_settled: bool,
    pub(crate) candidates: Candidates,
    /// The namespace that a selector looked in; empty for all.
    pub(crate) selected_in: Option<String>,
}

/// One candidate.
pub(crate) struct CandidateResult {
    pub(crate) id: ObjectId,
    pub(crate) key: ObjectKey,
    pub(crate) state: CandidateState,
    /// `None` for the whole object.
    pub(crate) used_keys: Option<Vec<String>>,
    /// `None` if the object is optional.
    pub(crate) required_keys: Option<Vec<String>>,
    /// `None` if pods start without the object.
    pub(in crate::tracking) keys_to_start: Option<Vec<String>>,
    /// Whether `restartWhen` is false for it.
    pub(crate) is_exempt: bool,
    /// Whether it is known to have had the content that is used when it was last exempt.
    pub(in crate::tracking) was_exempt: bool,
    /// Its digests are kept, since the parents of a selector share its candidates.
    pub(in crate::tracking) used_content: OnceLock<Digest>,
    pub(in crate::tracking) tag: OnceLock<Tag>,
}

pub(crate) enum CandidateState {
    Chosen(Arc<Related>),
    Absent,
    /// An earlier tier exists, or may.
    Shadowed,
    Unread,
    Failed(String),
    /// It was not looked up, and neither is any later tier.
    OutOfReach,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct ReferenceProblem {
    /// The index of the reference.
    pub(crate) reference: Option<usize>,
    pub(crate) reason: Reason,
    pub(crate) severity: Severity,
    /// New pods could not start without what is missing, and the old ones would be gone.
    pub(in crate::tracking) holds_restart: bool,
    /// Where the parent mentions it, if that helps. It is no part of what the problem is.
    pub(in crate::tracking) place: Option<String>,
    pub(in crate::tracking) text: String,
}

/// A status shows the first in this order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Reason {
    Forbidden,
    Claimed,
    Malformed,
    Unreadable,
    Missing,
}

impl Reason {
    pub(crate) const ALL: [Self; 5] =
        [Self::Forbidden, Self::Claimed, Self::Malformed, Self::Unreadable, Self::Missing];

    /// As statuses, conditions and Events spell it.
    pub(crate) fn as_str(self) -> &'static str {
        match self {
            Self::Forbidden => "Forbidden",
            Self::Claimed => "Claimed",
            Self::Malformed => "Malformed",
            Self::Unreadable => "Unreadable",
            Self::Missing => "Missing",
        }
    }
}

impl ReferenceProblem {
    pub(crate) fn message(&self) -> String {
        self.place
            .as_ref()
            .map_or_else(|| self.text.clone(), |place| format!("{place}: {}", self.text))
    }

    /// Whether it is the same violation, wherever in the parent it now stands.
    pub(crate) fn is_same(&self, other: &Self) -> bool {
        (self.reference, self.reason, &self.text) == (other.reference, other.reason, &other.text)
    }

    /// `viewer` is the parent that is told. It learns no name from another namespace.
    pub(crate) fn claimed(
        reference: (usize, &Reference),
        output: &ObjectKey,
        owner: &ObjectKey,
        viewer: &ObjectKey,
    ) -> Self {
        let is_visible = owner.namespace.is_empty() || owner.namespace == viewer.namespace;
        let owner =
            if is_visible { owner.to_string() } else { "a parent in another namespace".to_owned() };
        let text = format!("{output} is already the output of {owner}");
        Self {
            reference: Some(reference.0),
            reason: Reason::Claimed,
            severity: reference.1.spec.when_claimed,
            holds_restart: false,
            place: None,
            text,
        }
    }
}

impl CandidateResult {
    pub(crate) fn chosen(&self) -> Option<&Arc<Related>> {
        if let CandidateState::Chosen(related) = &self.state { Some(related) } else { None }
    }

    /// The required keys that it lacks, if it is chosen.
    pub(super) fn missing_keys(&self) -> impl Iterator<Item = &String> {
        let required = self.required_keys.iter().flatten();
        required.filter(|key| self.chosen().is_some_and(|related| !related.has_key(key)))
    }
}

impl Resolved {
    /// The candidates that the parent names and may reach, whether or not they exist or win.
    pub(crate) fn named(&self) -> impl Iterator<Item = &CandidateResult> {
        let named = if self.selected_in.is_none() { &*self.candidates } else { &[] };
        named.iter().filter(|candidate| !matches!(candidate.state, CandidateState::OutOfReach))
    }

    /// The candidates that are this object.
    pub(crate) fn mentions_of(&self, key: &ObjectKey) -> impl Iterator<Item = &CandidateResult> {
        let mut among = &*self.candidates;
        if self.selected_in.is_some() {
            among =
                among.binary_search_by(|one| one.key.cmp(key)).map_or(&[], |at| &among[at..=at]);
        }
        among.iter().filter(move |candidate| candidate.key == *key)
    }

    /// As expressions see it.
    pub(in crate::tracking) fn related(&self) -> Value {
        self.candidates
            .iter()
            .filter_map(CandidateResult::chosen)
            .map(|related| related.view())
            .collect()
    }
}

impl Resolution {
    pub(crate) fn each(&self) -> impl Iterator<Item = (&Reference, &Resolved)> {
        self.tracker.references.iter().zip(&self.references)
    }

    pub(crate) fn candidates(&self) -> impl Iterator<Item = &CandidateResult> {
        self.references.iter().flat_map(|resolved| &*resolved.candidates)
    }

    /// Whether the Tracker's hook or reconciler is to be called. For a parent that is being deleted,
    /// that is only while Lanyard's finalizer holds it.
    pub(crate) fn wants_call(&self, parent: &Parent) -> bool {
        let tracker = &self.tracker;
        let is_held = || tracker.finalizes() && parent.has_finalizer(&tracker.name);
        self.applies && tracker.calls() && (!parent.is_terminating || is_held())
    }

    /// Whether a reference with `whenDeleted: Deny` may have candidates that are not known yet.
    pub(in crate::tracking) fn may_hold_unknown(&self) -> bool {
        let is_open =
            |index| self.references.get(index).is_none_or(|one: &Resolved| !one.is_settled);
        let mut references = self.tracker.references.iter().enumerate();
        !self.is_enumerated
            && references.any(|(index, reference)| {
                reference.when_deleted() == Severity::Deny && is_open(index)
            })
    }

    /// Returns an object or key that is missing, and that `generate` must not do without.
    pub(crate) fn generate_lacks(&self) -> Option<&ReferenceProblem> {
        let is_required =
            |it: &&ReferenceProblem| it.reason == Reason::Missing && it.severity > Severity::Allow;
        self.tracker.generate().and_then(|_| self.problems.iter().find(is_required))
    }

    /// Whether all that it needs to know has been read.
    pub(crate) fn is_settled(&self) -> bool {
        self.is_enumerated && self.references.iter().all(|resolved| resolved.is_settled)
    }

    /// Whether it is known which objects win for every reference that wakes.
    pub(crate) fn knows_its_inputs(&self) -> bool {
        let is_known = |reference: &Reference| self.is_enumerated || reference.is_input();
        (self.is_enumerated || !self.references.is_empty())
            && self.tracker.references.iter().all(is_known)
            && self.each().all(|(reference, resolved)| resolved.is_settled || !reference.wakes())
    }

    /// The same, or it does not apply.
    pub(in crate::tracking) fn is_known(&self) -> bool {
        !self.applies || self.knows_its_inputs()
    }

    /// The problems that leave out objects which may well exist.
    pub(crate) fn blind_spots(&self) -> impl Iterator<Item = &ReferenceProblem> {
        let is_blind = |problem: &&ReferenceProblem| {
            matches!(problem.reason, Reason::Forbidden | Reason::Malformed | Reason::Unreadable)
        };
        self.problems.iter().filter(is_blind)
    }

    /// Each Output that the parent names, with its reference.
    pub(crate) fn outputs(&self) -> impl Iterator<Item = ((usize, &Reference), &CandidateResult)> {
        let outputs = self.each().enumerate().filter(|(_, (reference, _))| !reference.is_input());
        outputs.flat_map(|(index, (reference, resolved))| {
            resolved.named().map(move |candidate| ((index, reference), candidate))
        })
    }
}

impl Tracker {
    /// `related` as a policy sees it. Where the Tracker does not apply, every list is empty.
    pub(crate) fn related(&self, resolution: Option<&Resolution>) -> Value {
        let found = |index| resolution.and_then(|resolution| resolution.references.get(index));
        let lists = self.references.iter().enumerate().map(|(index, reference)| {
            (
                reference.spec.name.clone(),
                found(index).map_or(Value::Array(Vec::new()), Resolved::related),
            )
        });
        lists.collect()
    }
}

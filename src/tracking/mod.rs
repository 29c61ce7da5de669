//! What a Tracker means: from a parent to the objects it refers to, and on to labels and digests.
//!
//! ```text
//! Tracker + object ──> Parent: what it asks for, which no other object can change
//! Parent + facts ────> Resolution: the scope rule applied, each candidate tried, the winners
//! Resolution ────────> Marks on the parent: labels, revision, stamp
//! Index ──> Wants ───> Marks on a Secret or ConfigMap: labels, fingerprint, owner
//! ```
//!
//! Admission, the loop and `explain` all call [`Parent::resolve`]. They differ only in where the
//! facts come from: the [`Index`], live reads, or files.

mod extract;
mod format;
mod index;
mod plan;
mod resolve;
mod spec;

pub(crate) use self::{
    extract::{parent::Parent, related::Related},
    format::{digest::Key, owner},
    index::{FeedState, Index, Side, Trouble, Work},
    plan::{
        managed_fields,
        metadata::Marks,
        parent::{Duty, Plan},
        related::Wants,
        removal::Traces,
    },
    resolve::{
        query::{Feed, Found, Need, Source},
        resolution::{Outcome, Problem, Reason, Resolution, Resolved, Trial},
    },
    spec::{
        action::{Action, Endpoint, Hook, Stamp},
        customize::{Customized, Rule},
        reference::Reference,
        tracker::Tracker,
    },
};
pub(crate) use crate::labels::{Digest, ObjectId};

#[cfg(test)]
mod tests;

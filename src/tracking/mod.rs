//! What a Tracker means: from a parent to the objects it refers to, and on to labels and digests.
//!
//! ```text
//! spec     a Tracker, compiled
//! extract  Tracker + object ──> Parent: its references, which no other object can change
//! resolve  Parent + facts ────> Resolution: the scope rule applied, each candidate tried
//! plan     Resolution ────────> a parent's labels, revision and stamp
//!          Index ─────────────> a Secret's or ConfigMap's labels, fingerprint and owner
//! index    who refers to what
//! format   the digests and records that are stored in clusters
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
    extract::{
        moment::Moment,
        parent::Parent,
        related::Related,
        workload::{Health, Workload},
    },
    format::{
        call::{Inputs, tells_of_change},
        digest::Key,
        handover::{Handover, Vacancy},
        inputs::{Change, Tag},
        owner,
        rollout::{Rollout, Rollouts, Trial},
        rotation::Rotation,
    },
    index::{Changes, Index, ProblemSummary, Side, WatchStatus, Work},
    plan::{
        arrears::Arrears,
        attachment,
        doubts::InForceSince,
        generation::GENERATED_ONCE,
        managed_fields,
        metadata::ManagedMetadata,
        parent::{Obstacle, PlanMode, Terms, Wake},
        progress::{Progress, Uptake},
        related::DesiredMetadata,
        removal::Traces,
        suspension::Suspension,
        sync::{ParentPatch, ParentSync, RelatedPatch},
    },
    resolve::{
        indexed::{refresh, resolve_live},
        query::{NamePattern, Query, QueryResult, Source, WatchSpec},
        resolution::{
            CandidateResult, CandidateState, Reason, ReferenceProblem, Resolution, Resolved,
        },
        selection::Selection,
    },
    spec::{
        action::{Action, Endpoint, Hook, Stamp},
        customize::{Customized, Rule},
        generate::Generate,
        reference::Reference,
        restart::Staged,
        tracker::Tracker,
    },
};
pub(crate) use crate::labels::{Digest, ObjectId};

#[cfg(test)]
mod tests;
pub(crate) use spec::parts;

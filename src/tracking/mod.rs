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

mod action;
mod ask;
mod customize;
mod digest;
mod facts;
mod history;
mod hit;
mod index;
pub mod labels;
pub(crate) mod managed_fields;
mod marks;
pub(crate) mod owner;
mod parent;
mod plan;
mod pod_spec;
mod reference;
mod related;
mod removal;
mod resolution;
mod resolve;
mod revision;
mod scope;
mod tracker;
mod wants;

pub(crate) use action::{Action, Endpoint, Hook, Stamp};
pub(crate) use customize::{Customized, Rule};
pub(crate) use digest::{Digest, Key};
pub(crate) use facts::{Feed, Found, Need, Source};
pub(crate) use index::{FeedState, Index, Side, Trouble, Work};
pub(crate) use labels::ObjectId;
pub(crate) use marks::Marks;
pub(crate) use parent::Parent;
pub(crate) use plan::{Duty, Plan};
pub(crate) use reference::Reference;
pub(crate) use related::Related;
pub(crate) use removal::Traces;
pub(crate) use resolution::{Outcome, Problem, Reason, Resolution, Resolved, Trial};
pub(crate) use tracker::Tracker;
pub(crate) use wants::Wants;

#[cfg(test)]
mod tests;

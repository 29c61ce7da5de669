//! What a Tracker means: from a parent to the Secrets it asks for, and on to labels and digests.
//!
//! ```text
//! Tracker ── paths ──> hits ── scope rule ──> Asks ─┐
//!                                                   ├─> Marks on the parent: labels, revision, stamp
//! Secret ── Key ──> Content (digests, no values) ───┤
//!                                                   └─> Marks on the Secret: labels, fingerprint
//! ```
//!
//! Admission and the reconcile loop call the same two planning functions, [`Parent::plan`] and
//! [`plan_related`]. The [`Index`] connects each Secret to its parents.

mod ask;
mod digest;
mod hit;
mod index;
pub mod labels;
mod marks;
mod parent;
mod related;
mod revision;
mod scope;
mod tracker;

pub(crate) use ask::Ask;
pub(crate) use digest::{Content, Digest, Key};
pub(crate) use index::{Index, Work};
pub(crate) use labels::ObjectId;
pub(crate) use marks::Marks;
pub(crate) use parent::{Duty, Parent, Plan};
pub(crate) use related::{Related, plan_related};
pub(crate) use tracker::Tracker;

#[cfg(test)]
pub(crate) mod fixtures;

//! A review in, a decision out: mutate, label, validate.
//!
//! [`Definitions`] are read from documents and frozen into a [`Catalog`]. Deciding does no I/O:
//! where a fact is missing, [`Catalog::decide`] returns the [`Lookup`]s that it needs, and the
//! caller runs it again with the answers.

mod bindings;
mod catalog;
mod decision;
mod definitions;
mod facts;
mod groups;
mod guard;
mod jobs;
mod labelling;
mod offline;
mod references;
mod submission;
#[cfg(test)]
mod tests;

pub(crate) use catalog::Catalog;
pub(crate) use decision::{Call, Decision, Phase};
pub(crate) use definitions::{Definition, Definitions, Source};
pub(crate) use facts::{Answer, Answers, Lookup, View};
pub(crate) use groups::Lane;
pub(crate) use jobs::{CLEANERS, DEFINITIONS_LANE, GUARD_LANE, REFERENCES_LANE, TRACKING_LANE};
pub(crate) use offline::{Admitted, Offline, World};
pub(crate) use submission::{Kinds, Submission};

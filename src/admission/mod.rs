//! A review in, a decision out: mutate, label, validate.
//!
//! [`Definitions`] are read from documents and frozen into a [`Catalog`]. Deciding does no I/O:
//! where a fact is missing, [`Catalog::decide`] returns the [`Lookup`]s that it needs, and the
//! caller runs it again with the answers.

mod bindings;
mod builtin;
mod catalog;
mod copies;
mod decision;
mod definitions;
mod expand;
mod facts;
mod generated;
mod groups;
mod guard;
mod imports;
mod labelling;
mod mistakes;
mod offline;
mod phases;
mod preview;
mod references;
mod route;
mod submission;
#[cfg(test)]
pub(crate) mod tests;

pub(crate) use catalog::Catalog;
pub(crate) use decision::{Decision, Phase, ReviewInput};
pub(crate) use definitions::{Definition, Definitions, Source};
pub(crate) use facts::{Answer, ClusterCache, Lookup, Lookups};
use groups::WebhookGroup;
pub(crate) use mistakes::Mistakes;
pub(crate) use offline::{Offline, OfflineCluster};
pub(crate) use phases::Admitted;
pub(crate) use route::Route;
pub(crate) use submission::{Kinds, Submission};

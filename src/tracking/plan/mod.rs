//! Computes the metadata that an object should have.

pub(super) mod arrears;
pub(crate) mod attachment;
pub(super) mod doubts;
pub(super) mod generation;
mod history;
pub(crate) mod managed_fields;
pub(super) mod metadata;
pub(super) mod parent;
pub(super) mod progress;
pub(super) mod related;
pub(super) mod removal;
mod restart;
pub(super) mod suspension;
pub(super) mod sync;

//! Compiles a Tracker.

pub(super) mod action;
pub(super) mod customize;
pub(super) mod generate;
pub(crate) mod parts;
mod path;
pub(super) mod reference;
pub(super) mod restart;
pub(super) mod tracker;
mod type_check;

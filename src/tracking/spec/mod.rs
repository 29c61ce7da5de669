//! Compiles a Tracker.

pub(super) mod action;
pub(super) mod customize;
mod path;
pub(super) mod reference;
pub(super) mod restart;
pub(super) mod tracker;
mod type_check;

//! Checks what a cluster already holds: once for `lanyard audit`, or again and again on the leader.

mod background;
mod judge;
mod pace;
mod pass;
mod plan;
mod report;
mod reports;
mod scan;
mod tally;
mod walk;

pub(crate) use background::{BackgroundAudit, Schedule};
pub(crate) use scan::{Audit, Step};

//! Checks what a cluster already holds.

mod judge;
mod scan;

pub(crate) use scan::{Audit, Step};

//! Checks what a cluster already holds.

mod scan;

pub(crate) use scan::{Audit, Step};

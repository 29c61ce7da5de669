//! Reduces one object to what Lanyard keeps of it, looking at no other.

pub(super) mod hit;
pub(super) mod moment;
pub(super) mod parent;
mod places;
pub(super) mod pod_spec;
pub(super) mod references;
pub(super) mod related;
pub(super) mod start;
pub(super) mod steady;
pub(super) mod workload;

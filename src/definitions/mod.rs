//! Where Trackers and policies come from: files, the cluster, and the program itself.

mod cluster;
mod files;
pub(crate) mod shipped;
mod status;
mod type_checks;

pub(crate) use self::{
    cluster::{ClusterSource, Merged, read_once},
    files::{FileError, FileSource, search},
    status::{Readiness, Report, with_rule_to_add},
};
pub(crate) use type_checks::TypeChecks;

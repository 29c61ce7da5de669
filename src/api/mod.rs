//! Wire and CRD types, and the few words that every other module shares.
//!
//! Kubernetes objects stay raw JSON throughout Lanyard, so that no field is lost on the way to a
//! patch. Only the documents that Lanyard itself defines or interprets have types here.

pub(crate) mod crd;
mod duration;
pub(crate) mod exception;
pub(crate) mod hook;
mod lookup;
pub(crate) mod names;
pub(crate) mod object;
pub(crate) mod policy;
pub(crate) mod review;
pub(crate) mod schema;
mod selector;
mod status;
pub(crate) mod tracker;
pub(crate) mod type_checking;
pub(crate) mod workload;

pub(crate) use duration::{LONGEST_PERIOD, parse_duration, parse_period};
pub(crate) use lookup::{Fact, FailureClass, LookupRecorder, ReadFailure};
pub(crate) use object::{ObjectKey, TypeRef};
pub(crate) use selector::LabelSelector;
pub(crate) use status::{
    AuditStatus, Census, Condition, KindViolations, LastValid, Problem, Status, Violation,
    time_text,
};

/// The API group of Lanyard's own kinds.
pub(crate) const GROUP: &str = "lanyard.dev";
/// Their only version.
pub(crate) const VERSION: &str = "v1alpha1";
/// Group and version together.
pub(crate) const API_VERSION: &str = "lanyard.dev/v1alpha1";
/// The field manager of every write by Lanyard. With the user name, it identifies those writes.
pub(crate) const FIELD_MANAGER: &str = "lanyard";

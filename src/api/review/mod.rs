//! AdmissionReview v1 on the wire.
//!
//! kube's own types won't do: they write the patch as a list of numbers rather than base64, and
//! drop metadata that they don't know.

mod read;
mod request;
mod response;

pub(crate) use read::{read, read_without_managed_fields, salvage_uid};
pub(crate) use request::{
    CLEANERS, GroupVersionKind, GroupVersionResource, Operation, Request, UserInfo,
};
pub(crate) use response::{Refusal, Response};

pub(crate) const API_VERSION: &str = "admission.k8s.io/v1";
pub(crate) const KIND: &str = "AdmissionReview";

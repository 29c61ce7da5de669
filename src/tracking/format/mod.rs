//! The formats that are stored in clusters. `admission/tests/formats.yaml` pins them.

pub(super) mod call;
pub(super) mod digest;
pub(super) mod handover;
pub(super) mod inputs;
pub(crate) mod owner;
pub(super) mod revision;
pub(super) mod rollout;
pub(super) mod rotation;

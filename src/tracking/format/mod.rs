//! The formats that are stored in clusters. `admission/tests/formats.yaml` pins them.

pub(super) mod digest;
pub(crate) mod owner;
pub(super) mod revision;

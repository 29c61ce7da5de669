//! The cluster work of `explain`, `secrets`, `rotation` and `uninstall`.

mod copies;
mod explain;
mod rotation;
mod secrets;
mod uninstall;
mod usage;

pub(crate) use copies::Origin;
pub(crate) use explain::Inquiry;
pub(crate) use rotation::{RotationReport, UserState};
pub(crate) use secrets::{Listing, SecretSummary};
pub(crate) use uninstall::{Removal, Uninstall};
pub(crate) use usage::{Coverage, Survey};

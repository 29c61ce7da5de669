//! The cluster work of `explain` and `uninstall`.

mod explain;
mod uninstall;

pub(crate) use explain::{AsParent, Explainer};
pub(crate) use uninstall::{Removal, Uninstall};

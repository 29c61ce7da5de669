//! Lanyard is a Kubernetes admission webhook, policy engine and reconcile loop that knows which
//! resources depend on which Secrets.
//!
//! It is used as the `lanyard` command. For operators that work with it, [`labels`] has the labels
//! and annotations that it stores.

// A module imports only from the groups below its own.
mod cli;

mod runtime;

mod reconcile;
mod webhook;

mod cluster;

mod admission;

mod policy;
mod tracking;

mod api;
mod cel;
mod manifest;

#[doc(hidden)]
pub use cli::main;
pub use tracking::labels;

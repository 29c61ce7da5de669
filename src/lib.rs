//! Lanyard is a Kubernetes admission webhook, policy engine and reconcile loop that knows which
//! resources depend on which Secrets.
//!
//! It is used as the `lanyard` command, or from Rust:
//!
//! - [`Builder`] runs the webhook and the loop in your program, and calls your [`Reconciler`].
//! - [`wakeups`] feeds a controller that has a loop of its own.
//! - [`labels`] has the labels and annotations that Lanyard stores, for operators that read them.

// A module imports only from the groups below its own.
mod cli;

mod runtime;

mod audit;
mod ops;
mod repository;

mod definitions;
mod reconcile;
mod webhook;

mod cluster;

mod admission;

mod import;

mod policy;
mod tracking;

mod api;
mod cel;
mod manifest;

pub mod labels;

#[doc(hidden)]
pub use cli::main;
pub use reconcile::{Failure, Outcome, Reconciler, Request, Wakeup, wakeups};
pub use runtime::{Builder, StartError};

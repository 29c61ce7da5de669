//! Lanyard is a Kubernetes admission webhook, policy engine and reconcile loop that knows which
//! resources depend on which Secrets.
//!
//! It is used as the `lanyard` command, or from Rust:
//!
//! - [`Builder`] runs the webhook and the loop in your program, and calls your [`Reconciler`].
//! - [`wakeups`] feeds a controller that has a loop of its own.
//! - [`labels`] has the labels and annotations that Lanyard stores, for operators that read them.
//!   With `default-features = false`, it is all that the crate has.

#![cfg_attr(not(feature = "server"), expect(dead_code, reason = "the server's own names"))]

// A module imports only from the groups below its own.
#[cfg(feature = "server")]
mod cli;

#[cfg(feature = "server")]
mod runtime;

#[cfg(feature = "server")]
mod audit;
#[cfg(feature = "server")]
mod ops;
#[cfg(feature = "server")]
mod repository;

#[cfg(feature = "server")]
mod definitions;
#[cfg(feature = "server")]
mod reconcile;
#[cfg(feature = "server")]
mod webhook;

#[cfg(feature = "server")]
mod cluster;

#[cfg(feature = "server")]
mod admission;

#[cfg(feature = "server")]
mod import;

#[cfg(feature = "server")]
mod policy;
#[cfg(feature = "server")]
mod tracking;

#[cfg(feature = "server")]
mod api;
#[cfg(feature = "server")]
mod cel;
#[cfg(feature = "server")]
mod manifest;

#[cfg(feature = "server")]
mod compact;
pub mod labels;
#[cfg(feature = "server")]
mod quantity;

#[doc(hidden)]
#[cfg(feature = "server")]
pub use cli::main;
#[cfg(feature = "server")]
pub use reconcile::{Failure, Outcome, Reconciler, Request, Wakeup, wakeups};
#[cfg(feature = "server")]
pub use runtime::{Builder, StartError};

//! The loop, which is the truth: it repairs whatever admission missed, and wakes parents.
//!
//! ```text
//! watches ──> Cache ──> Controller ──> Term: sync ──> hooks
//!             every replica            the leader only
//! ```
//!
//! The [`Controller`] keeps the cache's index linked, which admission depends on. While the Lease is
//! held it passes each object on to the `Term`, which plans it and patches the difference, calls
//! hooks and embedded reconcilers, and reports what holds a parent up.

mod cache;
mod controller;
mod hooks;
mod keys;
mod metrics;
mod pacing;
mod queue;
mod reconciler;
mod retry;
mod staging;
mod status;
mod sync;
mod term;
mod wakeups;

pub(crate) use self::{
    cache::{Wanted, Watches},
    controller::Controller,
    metrics::Metrics,
    pacing::{Pacing, Rate},
    reconciler::Embedded,
    status::ActiveProblem,
};
pub use self::{
    reconciler::{Failure, Outcome, Reconciler, Request},
    wakeups::{Wakeup, wakeups},
};

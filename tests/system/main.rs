//! The `lanyard` binary as its users run it, alone and against a real kube-apiserver.

#![expect(
    clippy::unwrap_used,
    reason = "a test fails by panicking, in its helpers too"
)]

mod definitions;
mod demo;
mod labels;
mod layout;
mod policies;
mod registration;
mod standalone;
mod support;
mod waking;

//! The `lanyard` binary as its users run it, alone and against a real kube-apiserver.

#![expect(
    clippy::unwrap_used,
    clippy::panic,
    reason = "a test fails by panicking, in its helpers too"
)]

mod audit;
mod check;
mod definitions;
mod demo;
mod labels;
mod layout;
mod parity;
mod policies;
mod policy_tools;
mod registration;
mod standalone;
mod support;
mod waking;

//! The two HTTP servers: reviews over TLS, and probes and metrics in plain HTTP.

mod admin;
mod body;
mod connections;
mod decider;
mod findings;
mod listener;
mod log_limit;
mod metrics;
mod review;
pub(crate) mod tls;
mod unread;

pub(crate) use admin::Admin;
pub(crate) use decider::Decider;
pub(crate) use listener::Listener;
pub(crate) use review::Reviews;

#[cfg(test)]
mod tests;

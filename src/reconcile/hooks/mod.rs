//! Asks `generate`, HTTP hooks and embedded reconcilers, and writes what they answer.

mod attachments;
mod callers;
mod generate;
mod http;
mod invoke;
mod schedule;
mod scrubber;
mod view;
mod writer;

pub(super) use self::{callers::Callers, http::Tokens};

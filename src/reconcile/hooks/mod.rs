//! Calls HTTP hooks and embedded reconcilers, and writes what they answer.

mod attachments;
mod http;
mod invoke;
mod limit;
mod schedule;
mod scrubber;
mod state;
mod view;
mod writer;

pub(super) use self::{http::Tokens, schedule::Scheduler};

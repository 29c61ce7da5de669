//! Everything that talks to the API server: requests, watches, the key and the registration.

mod access;
mod client;
mod discovery;
mod error;
mod facts;
mod installation;
mod live;
mod mirror;
mod record;
mod registration;
mod resource;
mod schemas;
mod watch;

pub(crate) use client::{Client, Connection};
pub(crate) use error::{Error, retry_after, with_causes};
pub(crate) use facts::{Facts, SharedIndex};
pub(crate) use installation::Installation;
pub(crate) use live::Reads;
pub(crate) use mirror::Mirror;
pub(crate) use record::Record;
pub(crate) use registration::{Endpoint, Registration};
pub(crate) use resource::{Filter, Resource};
pub(crate) use watch::{Event, Health, Name, Watch};

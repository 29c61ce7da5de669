//! Everything that talks to the API server: requests, watches, the Lease, the key and the registration.

mod access;
mod apply_body;
mod backoff;
mod client;
mod connection;
mod dates;
mod discovery;
mod error;
mod facts;
mod fetch;
mod installation;
mod inventory;
mod lease;
mod list;
mod live;
mod lookups;
pub(crate) mod openreports;
mod reflector;
mod registration;
mod resource;
mod schemas;
mod watch;

pub(crate) use backoff::Backoff;
pub(crate) use client::Client;
pub(crate) use connection::Connection;
pub(crate) use error::{Error, retry_after, with_causes};
pub(crate) use facts::{LiveCluster, SharedIndex};
pub(crate) use fetch::until_answered;
pub(crate) use installation::{Installation, KEY_SECRET, PART_OF_LABEL};
pub(crate) use inventory::{Inventory, RECORD};
pub(crate) use lease::{Election, LEASE, RENEW_INTERVAL, Role, SharedHandover, lease_duration};
pub(crate) use live::Reads;
pub(crate) use reflector::{Reflector, Single};
pub(crate) use registration::{Barred, Endpoint, Exemptions, Gate, Registration};
pub(crate) use resource::{Filter, Resource};
pub(crate) use watch::{Event, Health, Name, Watch};

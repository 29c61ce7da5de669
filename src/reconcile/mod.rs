//! The loop, which is the truth: it repairs whatever admission missed, and wakes parents.
//!
//! This is the way of one change to a Secret:
//!
//! 1. `Watches::watch_related` digests it into the index, which marks its parents as changed.
//! 2. `Controller::distribute` queues them, and `resolve_parent` links each. Every replica does this much.
//! 3. On the leader, `Term::sync_parent` plans a parent. Its revision is outdated, so it is owed a wake-up.
//! 4. `LeaderState::admit` lets that go, or says why it waits and has the parent queued for then.
//! 5. `ParentSync::finish` confirms the change by a live read, and `Term::patch` writes the stamp.
//!    For a hook, `Term::consider` and `Invocation::run` read, ask and write instead.
//! 6. `LeaderState::finish` ends the attempt. `Term::update` carries out its `Effects`: tasks to
//!    queue, Events, and changes to the status.
//! 7. Each new version of a workload has `Term::rotation` look at the Secret, until all have rolled out.
//!
//! All rules about time are in `state`, which has no lock, clock or connection.

mod backoff;
mod cache;
mod conditions;
mod controller;
mod events;
mod hooks;
mod metrics;
mod queue;
mod reconciler;
mod rotation;
mod state;
mod suspension;
mod sync;
mod task;
mod term;
#[cfg(test)]
mod tests;
mod wakeups;

pub(crate) use self::{
    cache::{Wanted, Watches},
    controller::Controller,
    metrics::Metrics,
    reconciler::Embedded,
    state::{ActiveProblem, Pacing, Rate},
};
pub use self::{
    reconciler::{Failure, Outcome, Reconciler, Request},
    wakeups::{Wakeup, wakeups},
};

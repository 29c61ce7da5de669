//! Which Namespaces are suspended. Only the leader watches that, from when it has a parent to wake.

use std::{
    collections::HashSet,
    sync::{Arc, OnceLock},
    time::Duration,
};

use parking_lot::Mutex;

use super::{
    cache::{Cache, CacheEvent},
    state::Wait,
    task::{Task, TrackedParent},
    term::Term,
};
use crate::{
    api::object,
    cluster::{Event, Filter, Health, Watch},
    tracking::{Parent, Suspension, Tracker, WatchSpec},
};

/// How often a wake-up asks again while something that it depends on is being listed.
pub(super) const LISTING_INTERVAL: Duration = Duration::from_millis(200);

#[derive(Default)]
pub(super) struct Namespaces {
    watch: OnceLock<Watch>,
    seen: Arc<Mutex<Seen>>,
}

#[derive(Default)]
struct Seen {
    suspended: HashSet<String>,
    /// A watch that fails counts too, or a missing permission would stop all wake-ups. It logs that.
    is_listed: bool,
}

impl Namespaces {
    /// `None` until they have been listed.
    pub(super) fn is_suspended(&self, namespace: &str, cache: &Arc<Cache>) -> Option<bool> {
        if namespace.is_empty() {
            return Some(false);
        }
        self.watch.get_or_init(|| watch(self.seen.clone(), cache.clone()));
        let seen = self.seen.lock();
        seen.is_listed.then(|| seen.suspended.contains(namespace))
    }
}

fn watch(seen: Arc<Mutex<Seen>>, cache: Arc<Cache>) -> Watch {
    let client = cache.installation.client.clone();
    let receive = move |event| {
        let mut seen = seen.lock();
        match event {
            Event::Applied(namespace) => {
                let namespace = namespace.outline();
                let name = object::name(&namespace).to_owned();
                let suspended = &mut seen.suspended;
                let is_new = if Suspension::is_asked_by(&namespace) {
                    suspended.insert(name.clone())
                } else {
                    suspended.remove(&name)
                };
                if is_new {
                    cache.announce([CacheEvent::SuspensionChanged(name)]);
                }
            }
            Event::Gone(name) => _ = seen.suspended.remove(&name.name),
            Event::Health(health) => seen.is_listed |= health != Health::Starting,
            Event::Discovered(_) => {}
        }
    };
    let filter = Filter { metadata_only: true, ..Filter::default() };
    Watch::spawn(client, WatchSpec::namespaces().kind, filter, HashSet::new(), receive)
}

impl Term {
    /// If so, the wait is shown, and the call will be considered again when it may have ended.
    pub(super) fn is_call_suspended(&self, task: Task, parent: &Parent, tracker: &Tracker) -> bool {
        let is_namespace_suspended =
            self.namespaces.is_suspended(&parent.key.namespace, &self.cache);
        let time = self.cache.installation.client.now();
        let suspension = is_namespace_suspended
            .map(|is_suspended| parent.suspension(tracker, is_suspended, time));
        self.update(|state, now| match &suspension {
            None => state.run_by(task, now.instant + LISTING_INTERVAL),
            Some(None) => {}
            Some(Some(suspension)) => {
                let owner = TrackedParent::new(&tracker.name, &parent.key);
                state.postpone(task, parent, &[], now);
                state.look_again(task, suspension, now);
                state.show_wait(task, [owner].into_iter(), &Wait::suspended(suspension), now);
            }
        });
        !matches!(suspension, Some(None))
    }
}

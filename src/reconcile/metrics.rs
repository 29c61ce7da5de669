//! The loop's metrics. Labels are kinds and Tracker names, never objects or namespaces.

use prometheus_client::{
    metrics::{counter::Counter, family::Family, gauge::Gauge},
    registry::Registry,
};

use super::state::WaitReason;

type CounterBy<const N: usize> = Family<[(&'static str, String); N], Counter>;

#[derive(Clone, Default)]
pub(crate) struct Metrics {
    pub(super) queue_depth: Gauge,
    pub(super) events_dropped: Counter,
    events: CounterBy<1>,
    reconciles: CounterBy<2>,
    wakeups: CounterBy<1>,
    delayed: Family<[(&'static str, String); 1], Gauge>,
}

impl Metrics {
    pub(crate) fn register(registry: &mut Registry) -> Self {
        let metrics = Self::default();
        registry.register(
            "queue_depth",
            "Objects that are due or being reconciled",
            metrics.queue_depth.clone(),
        );
        registry.register(
            "watch_events",
            "Parents and related objects received from watches",
            metrics.events.clone(),
        );
        registry.register(
            "reconciles",
            "Attempts at marks, conditions and calls",
            metrics.reconciles.clone(),
        );
        registry.register(
            "wakeups",
            "Stamps and calls for changed inputs",
            metrics.wakeups.clone(),
        );
        registry.register(
            "delayed_wakeups",
            "Wake-ups that wait, on the leader",
            metrics.delayed.clone(),
        );
        registry.register(
            "events_dropped",
            "Events that were refused, or not written before the term ended",
            metrics.events_dropped.clone(),
        );
        // So that an alert has a series to watch.
        for reason in WaitReason::ALL {
            metrics.count_delayed(reason, 0);
        }
        metrics
    }

    pub(super) fn watch_events(&self, kind: &str) -> Counter {
        self.events.get_or_create(&[("kind", kind.to_owned())]).clone()
    }

    pub(super) fn count_reconcile(&self, role: &str, result: &str) {
        self.reconciles
            .get_or_create(&[("role", role.to_owned()), ("result", result.to_owned())])
            .inc();
    }

    pub(super) fn count_delayed(&self, reason: WaitReason, change: i64) {
        self.delayed.get_or_create(&[("reason", reason.name())]).inc_by(change);
    }

    pub(super) fn count_wakeup(&self, tracker: &str) {
        self.wakeups.get_or_create(&[("tracker", tracker.to_owned())]).inc();
    }
}

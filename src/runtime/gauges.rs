//! Metrics of the replica's state, set by each of the supervisor's passes.

use std::collections::BTreeMap;

use parking_lot::Mutex;
use prometheus_client::{
    metrics::{family::Family, gauge::Gauge},
    registry::Registry,
};

pub(super) struct Gauges {
    pub(super) leader: Gauge,
    pub(super) watches: GaugeBy,
    pub(super) not_in_force: GaugeBy,
    pub(super) failing: GaugeBy,
    pub(super) violations: GaugeBy,
    pub(super) audit_complete: GaugeBy,
}

/// A gauge with one label, whose series go when they no longer apply.
pub(super) struct GaugeBy {
    label: &'static str,
    family: Family<[(&'static str, String); 1], Gauge>,
    shown: Mutex<BTreeMap<String, i64>>,
}

impl Gauges {
    pub(super) fn register(registry: &mut Registry) -> Self {
        let leader = Gauge::default();
        registry.register("leader", "Whether this replica holds the Lease", leader.clone());
        let mut by = |label, name, help| {
            let family = Family::default();
            registry.register(name, help, family.clone());
            GaugeBy { label, family, shown: Mutex::default() }
        };
        Self {
            leader,
            watches: by("kind", "watch_healthy", "Whether all watches of a kind are current"),
            not_in_force: by(
                "reason",
                "definitions_not_in_force",
                "Stored definitions that are not in force as written",
            ),
            failing: by("tracker", "failing_parents", "Parents that have a problem, on the leader"),
            violations: by(
                "policy",
                "policy_violations",
                "Stored objects that break a policy, on the leader",
            ),
            audit_complete: by(
                "policy",
                "policy_audit_complete",
                "Whether the last audit judged all of a policy's objects, on the leader",
            ),
        }
    }
}

impl GaugeBy {
    /// Where a label comes twice, the lower value counts.
    pub(super) fn set(&self, values: impl Iterator<Item = (String, i64)>) {
        let mut all = BTreeMap::new();
        for (name, value) in values {
            all.entry(name).and_modify(|known| *known = value.min(*known)).or_insert(value);
        }
        let mut shown = self.shown.lock();
        for gone in shown.keys().filter(|name| !all.contains_key(*name)) {
            self.family.remove(&[(self.label, gone.clone())]);
        }
        for (name, value) in &all {
            self.family.get_or_create(&[(self.label, name.clone())]).set(*value);
        }
        *shown = all;
    }
}

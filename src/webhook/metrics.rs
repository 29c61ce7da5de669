//! Metrics of reviews.

use std::time::Duration;

use prometheus_client::{
    metrics::{
        counter::Counter,
        family::Family,
        histogram::{Histogram, exponential_buckets},
    },
    registry::{Registry, Unit},
};

use crate::{
    admission::Phase,
    policy::{Effect, Finding, Verdict},
};

type Labels<const N: usize> = [(&'static str, &'static str); N];

pub(super) struct Metrics {
    reviews: Family<Labels<2>, Counter>,
    duration: Family<Labels<1>, Histogram>,
    findings: Family<[(&'static str, String); 2], Counter>,
}

impl Metrics {
    pub(super) fn register(registry: &mut Registry) -> Self {
        let reviews = Family::default();
        // From 50 µs to 13 s.
        let duration: Family<_, _> =
            Family::new_with_constructor(|| Histogram::new(exponential_buckets(0.000_05, 4.0, 10)));
        registry.register("reviews", "Admission reviews answered", reviews.clone());
        registry.register_with_unit(
            "review_duration",
            "Time to answer a review",
            Unit::Seconds,
            duration.clone(),
        );
        let findings = Family::default();
        let help = "Denials, warnings and audit entries, by policy or Tracker";
        registry.register("policy_results", help, findings.clone());
        Self { reviews, duration, findings }
    }

    pub(super) fn count_findings(&self, verdict: &Verdict) {
        for Finding { source, effect, .. } in &verdict.findings {
            let result = match effect {
                Effect::Deny { .. } => "deny",
                Effect::Warn => "warn",
                Effect::Audit => "audit",
            };
            self.findings
                .get_or_create(&[("policy", source.clone()), ("result", result.to_owned())])
                .inc();
        }
    }

    pub(super) fn observe(&self, phase: Phase, result: &'static str, duration: Duration) {
        self.reviews.get_or_create(&[("phase", phase.name()), ("result", result)]).inc();
        self.duration.get_or_create(&[("phase", phase.name())]).observe(duration.as_secs_f64());
    }
}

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
    policy::{Finding, Verdict},
};

type Labels<const N: usize> = [(&'static str, &'static str); N];

#[derive(Clone, Copy)]
pub(super) enum Reviewed {
    Allowed,
    Denied,
    Error,
}

impl Reviewed {
    pub(super) fn name(self) -> &'static str {
        ["allowed", "denied", "error"][self as usize]
    }
}

/// The series that every review counts in are looked up once, by phase and result.
pub(super) struct Metrics {
    reviews: [[Counter; 3]; 2],
    duration: [Histogram; 2],
    pub(super) refused_calls: Counter,
    findings: Family<[(&'static str, String); 2], Counter>,
}

impl Metrics {
    pub(super) fn register(registry: &mut Registry) -> Self {
        let reviews = Family::<Labels<2>, Counter>::default();
        // From 50 µs to 13 s.
        let duration: Family<Labels<1>, _> =
            Family::new_with_constructor(|| Histogram::new(exponential_buckets(0.000_05, 4.0, 10)));
        registry.register("reviews", "Admission reviews answered", reviews.clone());
        registry.register_with_unit(
            "review_duration",
            "Time to answer a review",
            Unit::Seconds,
            duration.clone(),
        );
        let findings = Family::default();
        let help = "Denials, warnings, audit entries and excused findings, by policy or Tracker";
        registry.register("policy_results", help, findings.clone());
        let refused_calls = Counter::default();
        let help = "Calls that were refused because their path is not a registered one";
        registry.register("refused_calls", help, refused_calls.clone());
        let phases = [Phase::Mutate, Phase::Validate].map(|phase| ("phase", phase.name()));
        let results = [Reviewed::Allowed, Reviewed::Denied, Reviewed::Error]
            .map(|result| ("result", result.name()));
        Self {
            reviews: phases
                .map(|phase| results.map(|result| reviews.get_or_create(&[phase, result]).clone())),
            duration: phases.map(|phase| duration.get_or_create(&[phase]).clone()),
            refused_calls,
            findings,
        }
    }

    pub(super) fn count_findings(&self, verdict: &Verdict) {
        for Finding { source, effect, .. } in &verdict.findings {
            self.findings
                .get_or_create(&[
                    ("policy", source.clone()),
                    ("result", effect.action().to_owned()),
                ])
                .inc();
        }
    }

    pub(super) fn observe(&self, phase: Phase, result: Reviewed, duration: Duration) {
        self.reviews[phase as usize][result as usize].inc();
        self.duration[phase as usize].observe(duration.as_secs_f64());
    }
}

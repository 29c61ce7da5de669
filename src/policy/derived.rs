//! ReplicaSets and Jobs, which controllers derive from other workloads.
//!
//! A controller must find such an object as it wrote it. The Deployment controller makes another
//! ReplicaSet for as long as none has its template, and ends a rollout by updating the old one.

use super::Policy;
use crate::{
    api::{
        object,
        policy::{MatchResources, Rule},
        review::{Operation, Request},
        workload::{POD_MAKERS, PodMaker},
    },
    manifest::{FieldError, FieldPath},
};

/// Whether the rules are one for Pods, and after it those that Kyverno generates for pod controllers.
pub(super) fn has_generated_rules(constraints: &MatchResources) -> bool {
    let [pods, generated @ ..] = &constraints.resource_rules[..] else { return false };
    let is_generated = |rule: &Rule| {
        let is_controller = |plural: &String| named(rule, plural).is_some();
        rule.api_versions == ["v1"]
            && rule.operations == pods.operations
            && rule.resources.iter().all(is_controller)
    };
    pods.api_groups == [""]
        && pods.api_versions == ["v1"]
        && (pods.resources == ["pods"] || pods.resources == ["pods", "pods/ephemeralcontainers"])
        && generated.iter().all(is_generated)
}

fn named(rule: &Rule, plural: &str) -> Option<&'static PodMaker> {
    let has_group = |group| rule.api_groups.iter().any(|listed| listed == group || listed == "*");
    POD_MAKERS.iter().find(|maker| maker.plural == plural && has_group(maker.group))
}

fn derived_kind(request: &Request) -> Option<&'static str> {
    let maker = PodMaker::find(&request.kind.group, &request.kind.kind)?;
    maker.is_derived().then_some(maker.kind)
}

impl Policy {
    /// Whether its generated rules leave the request alone. The Pods are judged all the same.
    pub(super) fn spares_derived(&self, request: &Request) -> bool {
        let Some(kind) = derived_kind(request).filter(|_| self.has_generated_rules) else {
            return false;
        };
        // `kubectl create job --from` names an owner too, and its user should hear of a fault at once.
        let is_new_job_of_client = kind == "Job"
            && request.operation == Operation::Create
            && !(request.user_info.is_controller() || request.is_stored);
        !is_new_job_of_client && !object::controller_of(request.subject()).is_null()
    }

    /// Whether its generated rules would change a stored Job's template, which the API server refuses.
    pub(super) fn would_break_job(&self, request: &Request) -> bool {
        self.has_generated_rules
            && request.operation == Operation::Update
            && derived_kind(request) == Some("Job")
    }

    /// A warning for each place where a mutation names such a kind, unless it looks at the owner.
    pub(crate) fn mutations_of_derived(&self) -> Vec<FieldError> {
        if self.mutations.is_empty()
            || self.has_generated_rules
            || self.reads("object.metadata.ownerReferences")
        {
            return Vec::new();
        }
        let rules = FieldPath::of(&["spec", "matchConstraints", "resourceRules"]);
        let mut warnings = Vec::new();
        for (index, rule) in self.constraints.resource_rules.iter().enumerate() {
            for (position, plural) in rule.resources.iter().enumerate() {
                let harm = match named(rule, plural).map(|maker| maker.kind) {
                    Some("ReplicaSet") => {
                        "a Deployment makes ReplicaSets without end if a mutation changes their pod template"
                    }
                    Some("Job") => {
                        "every update of an older Job fails if a mutation changes its pod template"
                    }
                    _ => continue,
                };
                let advice = "mutate the Pods, or leave out objects that have ownerReferences";
                let at = rules.index(index).key("resources").index(position);
                warnings.push(at.error(format!("{harm}; {advice}")));
            }
        }
        warnings
    }
}

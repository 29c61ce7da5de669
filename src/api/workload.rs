//! The built-in kinds that make Pods from a template.

use super::{object, review::Request};
use crate::compact::View;

/// The key in `request.options` that marks a Pod as derived from a template. No client can set it.
pub(crate) const FROM_TEMPLATE: &str = "fromTemplate";

pub(crate) struct PodMaker {
    pub(crate) group: &'static str,
    pub(crate) kind: &'static str,
    pub(crate) plural: &'static str,
    /// The kind that it makes them through, whose own template is only a copy.
    pub(crate) through: Option<&'static str>,
}

/// All are in version `v1`.
pub(crate) const POD_MAKERS: [PodMaker; 7] = [
    PodMaker {
        group: "apps",
        kind: "Deployment",
        plural: "deployments",
        through: Some("ReplicaSet"),
    },
    PodMaker { group: "apps", kind: "StatefulSet", plural: "statefulsets", through: None },
    PodMaker { group: "apps", kind: "DaemonSet", plural: "daemonsets", through: None },
    PodMaker { group: "apps", kind: "ReplicaSet", plural: "replicasets", through: None },
    PodMaker {
        group: "",
        kind: "ReplicationController",
        plural: "replicationcontrollers",
        through: None,
    },
    PodMaker { group: "batch", kind: "Job", plural: "jobs", through: None },
    PodMaker { group: "batch", kind: "CronJob", plural: "cronjobs", through: Some("Job") },
];

impl PodMaker {
    pub(crate) fn find(group: &str, kind: &str) -> Option<&'static Self> {
        POD_MAKERS.iter().find(|maker| maker.group == group && maker.kind == kind)
    }

    pub(crate) fn template<'a>(&self, workload: View<'a>) -> View<'a> {
        let job: &[&str] = if self.kind == "CronJob" { &["jobTemplate", "spec"] } else { &[] };
        workload.field("spec").at(job).field("template")
    }

    /// Whether other workloads make their Pods through this kind.
    pub(crate) fn is_derived(&self) -> bool {
        POD_MAKERS.iter().any(|maker| maker.through == Some(self.kind))
    }

    /// Whether a Deployment or a CronJob made the request's workload. Anyone can write an
    /// ownerReference, so a client's word for it does not count.
    pub(crate) fn is_copy(&self, request: &Request) -> bool {
        let owner = object::controller_of(request.object.view()).field("kind").text();
        (request.user_info.is_controller() || request.is_stored)
            && POD_MAKERS
                .iter()
                .any(|maker| maker.through == Some(self.kind) && owner == maker.kind)
    }
}

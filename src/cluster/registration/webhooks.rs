//! One entry of a webhook configuration.
//!
//! Every exemption stands here rather than in the handler, because it matters most when the handler
//! cannot be reached.

use serde_json::{Value, json};

use super::{Endpoint, jobs::Job};
use crate::{
    admission::{DEFINITIONS_LANE, Lane, Phase},
    api::{FIELD_MANAGER, GROUP, LabelSelector, object},
    cluster::Installation,
    policy::Footprint,
};

/// A write that waits on a dead fail-open webhook should not wait long.
const FAIL_OPEN_SECONDS: u32 = 5;
const FAIL_CLOSED_SECONDS: u32 = 10;
/// Leases keep the control plane alive, Lanyard needs reviews to start, and a bad AdmissionPolicy
/// must stay deletable.
const EXEMPT_GROUPS: [&str; 4] =
    ["coordination.k8s.io", "authentication.k8s.io", "authorization.k8s.io", GROUP];

pub(super) struct Builder<'a> {
    pub(super) endpoint: &'a Endpoint,
    pub(super) ca_bundle: &'a str,
    pub(super) installation: &'a Installation,
    pub(super) phase: Phase,
}

impl Builder<'_> {
    pub(super) fn policy_webhook(&self, lane: &Lane) -> Value {
        let mut webhook = self.webhook(&lane.name, lane.fail_closed, &lane.footprint);
        if self.phase == Phase::Mutate {
            webhook["reinvocationPolicy"] =
                if lane.may_be_reinvoked() { "IfNeeded" } else { "Never" }.into();
        }
        webhook
    }

    pub(super) fn job_webhook(&self, job: &Job) -> Value {
        let mut webhook = self.webhook(&job.lane, job.fail_closed, &job.footprint);
        if self.phase == Phase::Mutate {
            // A later webhook may change what a parent refers to, or what a Secret holds.
            webhook["reinvocationPolicy"] = "IfNeeded".into();
        }
        webhook
    }

    fn webhook(&self, lane: &str, fail_closed: bool, footprint: &Footprint) -> Value {
        let own_namespace =
            LabelSelector::excluding(object::NAMESPACE_NAME_LABEL, &self.installation.namespace);
        let (path, namespace) =
            (format!("/{}/{lane}", self.phase.name()), &self.installation.namespace);
        let mut client_config = match self.endpoint {
            Endpoint::Url(url) => json!({"url": format!("{url}{path}")}),
            Endpoint::Service { name, port } => {
                json!({"service": {"namespace": namespace, "name": name, "port": port, "path": path}})
            }
        };
        client_config["caBundle"] = self.ca_bundle.into();
        json!({
            "name": format!("{lane}.{GROUP}"),
            "clientConfig": client_config,
            "admissionReviewVersions": ["v1"],
            "sideEffects": "None",
            "matchPolicy": "Equivalent",
            "failurePolicy": if fail_closed { "Fail" } else { "Ignore" },
            "timeoutSeconds": if fail_closed { FAIL_CLOSED_SECONDS } else { FAIL_OPEN_SECONDS },
            "rules": footprint.rules,
            "namespaceSelector": footprint.namespace_selector.and(&own_namespace),
            "objectSelector": footprint.object_selector,
            "matchConditions": self.conditions(lane, footprint),
        })
    }

    fn conditions(&self, lane: &str, footprint: &Footprint) -> Vec<Value> {
        let not_own_write = format!(
            "!(request.userInfo.username == {} && request.operation in ['CREATE', 'UPDATE'] \
             && request.options.?fieldManager.orValue('') == '{FIELD_MANAGER}')",
            json!(self.installation.user)
        );
        let mut groups = footprint.rules.iter().flat_map(|rule| &rule.api_groups);
        let not_exempt = (lane != DEFINITIONS_LANE
            && groups.any(|group| group == "*" || EXEMPT_GROUPS.contains(&group.as_str())))
        .then(|| format!("!(request.resource.group in {})", json!(EXEMPT_GROUPS)));
        [
            ("not-own-write", Some(not_own_write)),
            ("not-exempt", not_exempt),
            ("in-scope", footprint.condition.clone()),
        ]
        .into_iter()
        .filter_map(|(name, expression)| Some(json!({"name": name, "expression": expression?})))
        .collect()
    }
}

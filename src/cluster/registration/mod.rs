//! The two webhook configurations.
//!
//! Every exemption stands here rather than in the handler, because it matters most when the handler
//! cannot be reached.

mod jobs;

use std::sync::Arc;

use base64::{Engine, engine::general_purpose::STANDARD};
use k8s_openapi::api::admissionregistration::v1::{
    MutatingWebhookConfiguration, ValidatingWebhookConfiguration,
};
use serde_json::{Value, json};

use self::jobs::Job;
use super::{Error, Installation, Resource, client::own_patch};
use crate::{
    admission::{Catalog, DEFINITIONS_LANE, Lane, Phase},
    api::{FIELD_MANAGER, GROUP, LabelSelector, object},
    policy::Footprint,
};

const NAME: &str = "lanyard";
/// A write that waits on a dead fail-open webhook should not wait long.
const FAIL_OPEN_SECONDS: u32 = 5;
const FAIL_CLOSED_SECONDS: u32 = 10;
/// Leases keep the control plane alive, Lanyard needs reviews to start, and a bad AdmissionPolicy
/// must stay deletable.
const EXEMPT_GROUPS: [&str; 4] =
    ["coordination.k8s.io", "authentication.k8s.io", "authorization.k8s.io", GROUP];

/// How the API server reaches this process.
pub(crate) struct Endpoint {
    /// Without a trailing slash.
    pub(crate) url: String,
    pub(crate) ca_bundle: Vec<u8>,
}

pub(crate) struct Registration {
    endpoint: Endpoint,
    applied: [Value; 2],
}

impl Registration {
    pub(crate) fn new(endpoint: Endpoint) -> Self {
        Self { endpoint, applied: Default::default() }
    }

    /// Writes only when the rules change. An administrator who deletes the configurations in an
    /// emergency must not find them back a moment later.
    pub(crate) async fn update(
        &mut self,
        installation: &Installation,
        catalog: &Catalog,
        parents: &[Arc<Resource>],
    ) -> Result<(), Error> {
        let configurations = [
            (Phase::Mutate, Resource::built_in::<MutatingWebhookConfiguration>()),
            (Phase::Validate, Resource::built_in::<ValidatingWebhookConfiguration>()),
        ];
        for ((phase, resource), applied) in configurations.into_iter().zip(&mut self.applied) {
            let builder = Builder { endpoint: &self.endpoint, installation, phase };
            let policies = catalog.lanes(phase).iter().map(|lane| builder.policy_webhook(lane));
            // Labelling comes last, to see what the policies' mutations leave.
            let webhooks: Vec<_> = policies
                .chain(jobs::of(phase, catalog, parents).iter().map(|job| builder.job_webhook(job)))
                .collect();
            let wanted = resource.object(json!({"metadata": {"name": NAME}, "webhooks": webhooks}));
            if wanted != *applied {
                installation.client.apply(&resource, &wanted, own_patch()).await?;
                tracing::info!(webhooks = webhooks.len(), "registered the {}", resource.kind.kind);
                *applied = wanted;
            }
        }
        Ok(())
    }
}

struct Builder<'a> {
    endpoint: &'a Endpoint,
    installation: &'a Installation,
    phase: Phase,
}

impl Builder<'_> {
    fn policy_webhook(&self, lane: &Lane) -> Value {
        let mut webhook = self.webhook(&lane.name, lane.fail_closed, &lane.footprint);
        if self.phase == Phase::Mutate {
            webhook["reinvocationPolicy"] =
                if lane.may_be_reinvoked() { "IfNeeded" } else { "Never" }.into();
        }
        webhook
    }

    fn job_webhook(&self, job: &Job) -> Value {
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
        json!({
            "name": format!("{lane}.{GROUP}"),
            "clientConfig": {
                "url": format!("{}/{}/{lane}", self.endpoint.url, self.phase.name()),
                "caBundle": STANDARD.encode(&self.endpoint.ca_bundle),
            },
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

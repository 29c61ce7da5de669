//! The entries of a webhook configuration.
//!
//! Every exemption stands here rather than in the handler, because it matters most when the handler
//! cannot be reached.

use std::{collections::BTreeSet, sync::Arc};

use serde_json::{Value, json};

use super::{
    Endpoint, builtin,
    refusals::title,
    token::{self, Exposure, Issues},
};
use crate::{
    admission::{Catalog, Phase, Route},
    api::{FIELD_MANAGER, GROUP, LabelSelector, object::NAMESPACE_NAME_LABEL, tracker},
    cluster::{Installation, Resource},
    policy::{Binding, Footprint},
};

/// A write that waits on a dead fail-open webhook should not wait long, and Lanyard's own hardly at all.
const OWN_WRITE_SECONDS: u32 = 1;
const FAIL_OPEN_SECONDS: u32 = 5;
const FAIL_CLOSED_SECONDS: u32 = 10;
/// Leases keep the control plane alive, Lanyard needs reviews to start, and a bad AdmissionPolicy
/// must stay deletable.
const EXEMPT_GROUPS: [&str; 4] =
    ["coordination.k8s.io", "authentication.k8s.io", "authorization.k8s.io", GROUP];

/// The namespaces that are treated apart, besides Lanyard's own.
#[derive(Clone)]
pub(crate) struct Exemptions {
    /// Never sent to a webhook.
    pub(crate) exempt: BTreeSet<String>,
    /// Judged while Lanyard is up, and let through while it is down.
    pub(crate) fail_open: BTreeSet<String>,
}

impl Default for Exemptions {
    /// The network and DNS, which Lanyard needs to come back, run in kube-system.
    fn default() -> Self {
        Self { exempt: BTreeSet::new(), fail_open: ["kube-system".to_owned()].into() }
    }
}

#[derive(Clone, Copy)]
pub(super) struct Builder<'a> {
    pub(super) endpoint: &'a Endpoint,
    pub(super) exemptions: &'a Exemptions,
    /// Empty if somebody else says which CAs to trust.
    pub(super) ca_bundle: &'a str,
    pub(super) installation: &'a Installation,
    pub(super) phase: Phase,
    pub(super) catalog: &'a Catalog,
    /// The tracked kinds that the cluster serves.
    pub(super) parents: &'a [Arc<Resource>],
    /// `None` if the paths are to have no tokens.
    pub(super) issues: Option<Issues>,
}

/// The URL of an entry, or the path at its Service.
pub(super) fn address_of(entry: &mut Value) -> Option<&mut String> {
    let config = entry.get_mut("clientConfig")?;
    let pointer = if config["url"].is_string() { "/url" } else { "/service/path" };
    if let Value::String(address) = config.pointer_mut(pointer)? { Some(address) } else { None }
}

impl Builder<'_> {
    /// Adds the tokens to [`entries`](Self::entries). They have none, so that a renewal differs from a change.
    pub(super) fn signed(&self, entries: &[Value]) -> Vec<Value> {
        let mut entries = entries.to_vec();
        for address in entries.iter_mut().filter_map(address_of) {
            if let (Some(issues), Some((start, route))) = (self.issues, address.rsplit_once('/')) {
                let issued = issues[Exposure::of(route) as usize].time;
                let segment = token::sign(&self.installation.key, self.phase, route, issued);
                *address = format!("{start}/{segment}");
            }
        }
        entries
    }

    /// The titles of the Trackers and bindings, each once.
    pub(super) fn definitions(&self) -> Vec<String> {
        let definitions = &self.catalog.definitions;
        let trackers = definitions.trackers.iter().map(|it| title(tracker::KIND, &it.name));
        trackers.chain(definitions.bindings.iter().map(|binding| binding.title())).collect()
    }

    /// The entries for the definitions whose titles are kept.
    ///
    /// Labelling comes last, to see what the policies' mutations leave.
    pub(super) fn entries(&self, is_kept: impl Fn(&str) -> bool) -> Vec<Value> {
        let mut webhooks = Vec::new();
        for group in self.catalog.groups(self.phase) {
            let is_kept = |binding: &Binding| is_kept(&binding.title());
            let Some(footprint) = group.narrowed(self.phase, is_kept) else { continue };
            let (route, reinvoked) = (&group.route, group.may_be_reinvoked());
            webhooks.push(self.webhook(route, route.fails_closed(), &footprint, reinvoked));
            if route.fails_closed() && !self.exemptions.fail_open.is_empty() {
                webhooks.push(self.fail_open_twin(route, &footprint, reinvoked));
            }
        }
        let trackers = self.catalog.definitions.trackers.iter().map(Arc::as_ref);
        let trackers: Vec<_> =
            trackers.filter(|it| is_kept(&title(tracker::KIND, &it.name))).collect();
        // A check that fails closed needs no twin: one that fails open covers the same writes.
        for check in builtin::of(self.phase, &trackers, self.parents) {
            // A later webhook may change what a parent refers to, or what a Secret holds.
            webhooks.push(self.webhook(
                &check.route,
                check.route.fails_closed(),
                &check.footprint,
                true,
            ));
            if self.phase == Phase::Mutate {
                webhooks.push(self.for_own_writes(&check.footprint));
            }
        }
        webhooks
    }

    /// Calls the route of a fail-closed webhook for the namespaces that it leaves out.
    fn fail_open_twin(&self, route: &Route, footprint: &Footprint, reinvoked: bool) -> Value {
        let namespaces = LabelSelector::among(NAMESPACE_NAME_LABEL, self.fail_open_namespaces());
        // A namespaceSelector lets every cluster-scoped object through, and none may be mutated twice.
        let terms = ["has(request.namespace)"].into_iter().chain(footprint.condition.as_deref());
        let footprint = Footprint {
            namespace_selector: footprint.namespace_selector.and(&namespaces),
            condition: Some(terms.collect::<Vec<_>>().join(" && ")),
            ..footprint.clone()
        };
        let mut webhook = self.webhook(route, false, &footprint, reinvoked);
        webhook["name"] = format!("{route}.fail-open.{GROUP}").into();
        webhook
    }

    /// Sees the loop's own patches, only to take its metadata out of `managedFields`.
    fn for_own_writes(&self, footprint: &Footprint) -> Value {
        let mut webhook = self.webhook(&Route::Tracking, false, footprint, false);
        webhook["name"] = format!("own-writes.{GROUP}").into();
        webhook["timeoutSeconds"] = OWN_WRITE_SECONDS.into();
        webhook["matchConditions"] =
            json!([{"name": "own-write", "expression": self.is_own_write()}]);
        webhook
    }

    fn webhook(
        &self,
        route: &Route,
        fail_closed: bool,
        footprint: &Footprint,
        reinvoked: bool,
    ) -> Value {
        let (path, namespace) =
            (format!("/{}/{route}", self.phase.name()), &self.installation.namespace);
        let mut client_config = match self.endpoint {
            Endpoint::Url(url) => json!({"url": format!("{url}{path}")}),
            Endpoint::Service { name, port } => {
                json!({"service": {"namespace": namespace, "name": name, "port": port, "path": path}})
            }
        };
        client_config["caBundle"] = self.ca_bundle.into();
        // Lanyard's own comes first, which is how `uninstall` tells it from the others.
        let mut left_out = vec![namespace.clone()];
        left_out.extend(self.exemptions.exempt.iter().cloned());
        if fail_closed {
            left_out.extend(self.fail_open_namespaces());
        }
        let namespaces = LabelSelector::excluding(NAMESPACE_NAME_LABEL, left_out);
        let mut webhook = json!({
            "name": format!("{route}.{GROUP}"),
            "clientConfig": client_config,
            "admissionReviewVersions": ["v1"],
            "sideEffects": "None",
            "matchPolicy": "Equivalent",
            "failurePolicy": if fail_closed { "Fail" } else { "Ignore" },
            "timeoutSeconds": if fail_closed { FAIL_CLOSED_SECONDS } else { FAIL_OPEN_SECONDS },
            "rules": footprint.rules,
            "namespaceSelector": footprint.namespace_selector.and(&namespaces),
            "objectSelector": footprint.object_selector,
            "matchConditions": self.conditions(route, footprint),
        });
        if self.phase == Phase::Mutate {
            webhook["reinvocationPolicy"] = if reinvoked { "IfNeeded" } else { "Never" }.into();
        }
        webhook
    }

    fn fail_open_namespaces(&self) -> Vec<String> {
        self.exemptions.fail_open.iter().cloned().collect()
    }

    fn is_own_write(&self) -> String {
        format!(
            "request.userInfo.username == {} && request.operation in ['CREATE', 'UPDATE'] \
             && request.options.?fieldManager.orValue('') == '{FIELD_MANAGER}'",
            json!(self.installation.user)
        )
    }

    fn conditions(&self, route: &Route, footprint: &Footprint) -> Vec<Value> {
        let mut groups = footprint.rules.iter().flat_map(|rule| &rule.api_groups);
        let not_exempt = (*route != Route::Definitions
            && groups.any(|group| group == "*" || EXEMPT_GROUPS.contains(&group.as_str())))
        .then(|| format!("!(request.resource.group in {})", json!(EXEMPT_GROUPS)));
        [
            ("not-own-write", Some(format!("!({})", self.is_own_write()))),
            ("not-exempt", not_exempt),
            ("in-scope", footprint.condition.clone()),
        ]
        .into_iter()
        .filter_map(|(name, expression)| Some(json!({"name": name, "expression": expression?})))
        .collect()
    }
}

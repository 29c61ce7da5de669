//! The two webhook configurations.

mod jobs;
mod webhooks;

use std::sync::Arc;

use base64::{Engine, engine::general_purpose::STANDARD};
use k8s_openapi::api::admissionregistration::v1::{
    MutatingWebhookConfiguration, ValidatingWebhookConfiguration,
};
use serde_json::{Value, json};
use tokio::sync::Notify;

use self::webhooks::Builder;
use super::{Client, Error, Health, Installation, Name, Resource, Single, client::own_patch};
use crate::{
    admission::{Catalog, Phase},
    api::object,
};

const ANCHOR: &str = "anchor.lanyard.dev";

/// How the API server reaches this process.
#[derive(Clone)]
pub(crate) enum Endpoint {
    /// Without a trailing slash. Lanyard creates the configurations.
    Url(String),
    /// In Lanyard's namespace. The configurations come with the installation, each with an anchor,
    /// and Lanyard owns only the webhooks that it adds beside that.
    Service { name: String, port: u16 },
}

pub(crate) struct Registration {
    endpoint: Endpoint,
    configurations: [Configuration; 2],
}

struct Configuration {
    phase: Phase,
    resource: Resource,
    /// Only for an installed one.
    watched: Option<Single>,
    applied: Value,
    /// The resource version that the last apply left.
    version: String,
}

impl Registration {
    pub(crate) const NAME: &str = "lanyard";

    pub(crate) fn resources() -> [Resource; 2] {
        [
            Resource::built_in::<MutatingWebhookConfiguration>(),
            Resource::built_in::<ValidatingWebhookConfiguration>(),
        ]
    }

    /// Those that a stored configuration leads to or leaves out throughout. Lanyard's own is one.
    pub(crate) fn exempt_namespaces(stored: &Value) -> Vec<&str> {
        let of_each = object::items(&stored["webhooks"]).iter().map(|webhook| {
            let requirements =
                object::items(&webhook["namespaceSelector"]["matchExpressions"]).iter();
            let exclusions = requirements.filter(|one| {
                one["key"] == object::NAMESPACE_NAME_LABEL && one["operator"] == "NotIn"
            });
            let excluded = exclusions.flat_map(|one| object::items(&one["values"]));
            excluded
                .chain([&webhook["clientConfig"]["service"]["namespace"]])
                .filter_map(Value::as_str)
                .collect::<Vec<_>>()
        });
        of_each
            .reduce(|all, own| all.into_iter().filter(|name| own.contains(name)).collect())
            .unwrap_or_default()
    }

    pub(crate) fn new(endpoint: Endpoint, client: &Client, changed: &Arc<Notify>) -> Self {
        let is_installed = matches!(endpoint, Endpoint::Service { .. });
        let configuration = |phase, resource| Configuration {
            watched: is_installed.then(|| {
                Single::notifying(client, &resource, Name::new("", Self::NAME), changed.clone())
            }),
            phase,
            resource,
            applied: Value::Null,
            version: String::new(),
        };
        let [mutating, validating] = Self::resources();
        let configurations =
            [configuration(Phase::Mutate, mutating), configuration(Phase::Validate, validating)];
        Self { endpoint, configurations }
    }

    /// Whether nothing calls this process until it has registered.
    pub(crate) fn is_own(&self) -> bool {
        matches!(self.endpoint, Endpoint::Url(_))
    }

    /// Another leader may have written its own since.
    pub(crate) fn forget(&mut self) {
        self.configurations
            .iter_mut()
            .for_each(|configuration| configuration.applied = Value::Null);
    }

    /// Returns whether both are in place. `bundle` is empty if somebody else says which CAs to trust.
    ///
    /// An administrator who deletes the configurations in an emergency must not find them back a
    /// moment later. So Lanyard's own are written only when the rules change, and installed ones are
    /// never created.
    pub(crate) async fn update(
        &mut self,
        installation: &Installation,
        catalog: &Catalog,
        parents: &[Arc<Resource>],
        bundle: &[u8],
    ) -> Result<bool, Error> {
        let mut outcome = Ok(true);
        for configuration in &mut self.configurations {
            let phase = configuration.phase;
            let webhooks = |ca_bundle: &str| {
                let builder = Builder { endpoint: &self.endpoint, ca_bundle, installation, phase };
                let policies = catalog.lanes(phase).iter().map(|lane| builder.policy_webhook(lane));
                // Labelling comes last, to see what the policies' mutations leave.
                let jobs = jobs::of(phase, catalog, parents);
                policies.chain(jobs.iter().map(|job| builder.job_webhook(job))).collect()
            };
            let updated = configuration.update(&installation.client, bundle, webhooks).await;
            outcome = outcome.and_then(|so_far| Ok(updated? && so_far));
        }
        outcome
    }
}

impl Configuration {
    async fn update(
        &mut self,
        client: &Client,
        bundle: &[u8],
        webhooks: impl Fn(&str) -> Vec<Value>,
    ) -> Result<bool, Error> {
        let (kind, name) = (&self.resource.kind.kind, Registration::NAME);
        let stored = match self.watched.as_ref().map(|watched| (watched.get(), watched.health())) {
            None => Value::Null,
            Some((None, Health::Failed(cause))) => return Err(Error::Unusable(cause)),
            Some((None, _)) => return Ok(false),
            Some((Some(Value::Null), _)) => {
                return Err(Error::Unusable(format!(
                    "the {kind} {name} does not exist, and comes only with an install"
                )));
            }
            Some((Some(stored), _)) => stored,
        };
        // The CA injector writes every webhook. A copy of what it gave the anchor never disagrees.
        let anchor =
            object::items(&stored["webhooks"]).iter().find(|webhook| webhook["name"] == ANCHOR);
        let ca_bundle = match anchor.and_then(|anchor| anchor["clientConfig"]["caBundle"].as_str())
        {
            _ if !bundle.is_empty() => STANDARD.encode(bundle),
            Some(injected) => injected.to_owned(),
            None => {
                return Err(Error::Unusable(format!(
                    "{ANCHOR} in the {kind} {name} has no caBundle yet"
                )));
            }
        };
        let wanted = json!(webhooks(&ca_bundle));
        let version = object::resource_version(&stored);
        if wanted == self.applied && (stored.is_null() || version == self.version) {
            return Ok(true);
        }
        let metadata = json!({"name": name, "uid": stored["metadata"]["uid"], "resourceVersion": stored["metadata"]["resourceVersion"]});
        let mut object = self.resource.object(json!({"metadata": metadata, "webhooks": wanted}));
        object::drop_nulls(&mut object);
        let applied = match client.apply(&self.resource, &object, own_patch()).await {
            Err(error) if error.is_outdated() && !stored.is_null() => return Ok(false),
            other => other?,
        };
        if object::resource_version(&applied) != version {
            tracing::info!(webhooks = object::items(&wanted).len(), "registered the {kind}");
        }
        (self.applied, self.version) = (wanted, object::resource_version(&applied).to_owned());
        Ok(true)
    }
}

//! The two webhook configurations.

mod builtin;
mod configuration;
mod webhooks;

use std::sync::Arc;

use k8s_openapi::api::admissionregistration::v1::{
    MutatingWebhookConfiguration, ValidatingWebhookConfiguration,
};
use serde_json::{Value, json};
use tokio::sync::Notify;

pub(crate) use self::webhooks::Exemptions;
use self::{configuration::Configuration, webhooks::Builder};
use super::{Client, Error, Installation, Name, Resource, Single};
use crate::{
    admission::{Catalog, Phase},
    api::object,
};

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
    exemptions: Exemptions,
    configurations: [(Phase, Configuration); 2],
}

impl Registration {
    pub(crate) const NAME: &str = "lanyard";

    pub(crate) fn resources() -> [Resource; 2] {
        [
            Resource::built_in::<MutatingWebhookConfiguration>(),
            Resource::built_in::<ValidatingWebhookConfiguration>(),
        ]
    }

    /// The namespace of the installation that the stored webhooks belong to, unless that is `own`.
    ///
    /// With `may_write`, it reads them by an empty patch, which needs no more rights than registering.
    pub(crate) async fn other_namespace(
        client: &Client,
        own: &str,
        may_write: bool,
    ) -> Result<Option<String>, Error> {
        for resource in Self::resources() {
            let stored = match client.get(&resource, "", Self::NAME).await {
                Err(error) if error.is_forbidden() && may_write => {
                    match client.merge(&resource, "", Self::NAME, &json!({})).await {
                        Err(error) if error.code() == Some(404) => continue,
                        read => read?,
                    }
                }
                read => read?.unwrap_or_default(),
            };
            let namespaces = Self::own_namespaces(&stored);
            if let Some(other) = namespaces.first()
                && !namespaces.contains(&own)
            {
                return Ok(Some((*other).to_owned()));
            }
        }
        Ok(None)
    }

    /// The namespaces that a stored configuration may be installed in: those that all of its
    /// webhooks lead to, or leave out first.
    fn own_namespaces(stored: &Value) -> Vec<&str> {
        let of_each = object::items(&stored["webhooks"]).iter().map(|webhook| {
            let requirements =
                object::items(&webhook["namespaceSelector"]["matchExpressions"]).iter();
            let exclusions = requirements.filter(|one| {
                one["key"] == object::NAMESPACE_NAME_LABEL && one["operator"] == "NotIn"
            });
            let excluded = exclusions.map(|one| &one["values"][0]);
            excluded
                .chain([&webhook["clientConfig"]["service"]["namespace"]])
                .filter_map(Value::as_str)
                .collect::<Vec<_>>()
        });
        of_each
            .reduce(|all, own| all.into_iter().filter(|name| own.contains(name)).collect())
            .unwrap_or_default()
    }

    pub(crate) fn new(
        endpoint: Endpoint,
        exemptions: Exemptions,
        client: &Client,
        changed: &Arc<Notify>,
    ) -> Self {
        let [mutating, validating] = Self::resources().map(|resource| {
            let watched = matches!(endpoint, Endpoint::Service { .. }).then(|| {
                Single::notifying(client, &resource, Name::new("", Self::NAME), changed.clone())
            });
            Configuration::new(resource, watched)
        });
        let configurations = [(Phase::Mutate, mutating), (Phase::Validate, validating)];
        Self { endpoint, exemptions, configurations }
    }

    /// Whether nothing calls this process until it has registered.
    pub(crate) fn is_own(&self) -> bool {
        matches!(self.endpoint, Endpoint::Url(_))
    }

    /// Another leader may have written its own since.
    pub(crate) fn forget(&mut self) {
        self.configurations.iter_mut().for_each(|(_, configuration)| configuration.forget());
    }

    /// Whether a write is put off that no event will ask for again.
    pub(crate) fn owes_write(&self) -> bool {
        self.configurations.iter().any(|(_, configuration)| configuration.owes_write)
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
        let (endpoint, exemptions) = (&self.endpoint, &self.exemptions);
        for &mut (phase, ref mut configuration) in &mut self.configurations {
            let webhooks = |ca_bundle: &str| {
                Builder { endpoint, exemptions, ca_bundle, installation, phase }
                    .all(catalog, parents)
            };
            let updated = configuration.update(&installation.client, bundle, webhooks).await;
            outcome = outcome.and_then(|so_far| Ok(updated? && so_far));
        }
        outcome
    }
}

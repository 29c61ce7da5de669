//! The two webhook configurations.

mod builtin;
mod configuration;
mod gate;
mod paths;
mod refusals;
#[cfg(test)]
mod tests;
mod token;
mod webhooks;

use std::{collections::BTreeMap, sync::Arc};

use base64::{Engine, engine::general_purpose::STANDARD};
use k8s_openapi::api::admissionregistration::v1::{
    MutatingWebhookConfiguration, ValidatingWebhookConfiguration,
};
use serde_json::{Value, json};
use tokio::{sync::Notify, time::Instant};

pub(super) use self::token::without_tokens;
use self::{
    configuration::{Configuration, split_entries},
    token::Issues,
    webhooks::Builder,
};
pub(crate) use self::{
    gate::{Barred, Gate},
    webhooks::Exemptions,
};
use super::{Client, Error, Installation, Name, Resource, Single};
use crate::{
    admission::{Catalog, Phase},
    api::object,
};

/// In the order of [`Registration::resources`].
const PHASES: [Phase; 2] = [Phase::Mutate, Phase::Validate];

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
    /// Without one, the paths have no tokens.
    gate: Option<Arc<Gate>>,
    issues: Option<Issues>,
    /// What the API server said of each definition that is left out, by title.
    refused: BTreeMap<String, String>,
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
    pub(crate) async fn other_namespace(
        client: &Client,
        own: &str,
        may_write: bool,
    ) -> Result<Option<String>, Error> {
        for resource in Self::resources() {
            let stored = Self::read(client, &resource, may_write).await?;
            let namespaces = Self::own_namespaces(&stored);
            if let Some(other) = namespaces.first()
                && !namespaces.contains(&own)
            {
                return Ok(Some((*other).to_owned()));
            }
        }
        Ok(None)
    }

    /// Makes the reads that `gate` asks for, and never returns.
    pub(crate) async fn read_for(gate: Arc<Gate>, client: Client) {
        let client = &client;
        gate.keep(|phase| async move {
            let stored = Self::read(client, &Self::resources()[phase as usize], true).await?;
            let (mut own, _) = split_entries(&stored);
            let segments = own.iter_mut().filter_map(|entry| {
                let (start, segment) = webhooks::address_of(entry)?.rsplit_once('/')?;
                start.ends_with(phase.name()).then(|| segment.to_owned())
            });
            Ok(segments.collect())
        })
        .await;
    }

    /// Returns a stored configuration, or `null`.
    ///
    /// With `may_write`, it falls back on an empty patch, which needs no more rights than registering.
    async fn read(client: &Client, resource: &Resource, may_write: bool) -> Result<Value, Error> {
        match client.get(resource, "", Self::NAME).await {
            Err(error) if error.is_forbidden() && may_write => {
                match client.merge(resource, "", Self::NAME, &json!({})).await {
                    Err(error) if error.code() == Some(404) => Ok(Value::Null),
                    read => read,
                }
            }
            read => Ok(read?.unwrap_or_default()),
        }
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
        gate: Option<Arc<Gate>>,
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
        Self { endpoint, exemptions, configurations, gate, issues: None, refused: BTreeMap::new() }
    }

    /// Whether nothing calls this process until it has registered.
    pub(crate) fn is_own(&self) -> bool {
        matches!(self.endpoint, Endpoint::Url(_))
    }

    /// Another leader may have written its own since.
    pub(crate) fn forget(&mut self) {
        self.configurations.iter_mut().for_each(|(_, configuration)| configuration.forget());
        self.issues = None;
    }

    /// When the tokens are to be renewed, which no event announces.
    pub(crate) fn renewal(&self) -> Option<Instant> {
        self.issues?.iter().map(|issue| issue.renewal).min()
    }

    /// Returns what the API server said, if it refuses the entries of this stored definition.
    pub(crate) fn refusal_of(&self, definition: &Value) -> Option<&str> {
        let title = refusals::title(object::text(&definition["kind"]), object::name(definition));
        self.refused.get(&title).map(String::as_str)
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
        self.issues = self.gate.is_some().then(|| token::renew(self.issues));
        for &mut (phase, ref mut configuration) in &mut self.configurations {
            let builder = Builder {
                endpoint: &self.endpoint,
                exemptions: &self.exemptions,
                ca_bundle: &STANDARD.encode(bundle),
                installation,
                phase,
                catalog,
                parents,
                issues: self.issues,
            };
            let updated = configuration.update(builder).await;
            if let (Ok(true), Some(gate), Some(issues)) = (&updated, &self.gate, self.issues) {
                gate.learn(phase, issues);
            }
            outcome = outcome.and_then(|so_far| Ok(updated? && so_far));
        }
        if outcome == Ok(true) {
            self.note_refusals();
        }
        outcome
    }

    /// Logs each refusal once, however often other definitions change.
    fn note_refusals(&mut self) {
        let of_each = self.configurations.iter().map(|(_, it)| it.refusals.messages.clone());
        let before = std::mem::replace(&mut self.refused, of_each.flatten().collect());
        for (definition, cause) in self.refused.iter().filter(|(it, _)| !before.contains_key(*it)) {
            tracing::error!(definition, cause, "the API server refuses a definition's webhook");
        }
    }
}

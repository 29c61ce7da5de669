//! Keeping Lanyard's entries in one webhook configuration, beside its other writers.
//!
//! One merge patch replaces the whole list. A server-side apply cannot remove an entry that somebody
//! else owns a field of, and cert-manager's CA injector owns every `caBundle`.

use std::time::Duration;

use base64::{Engine, engine::general_purpose::STANDARD};
use serde_json::{Value, json};
use tokio::time::Instant;

use super::Registration;
use crate::{
    api::{GROUP, object},
    cluster::{Client, Error, Health, Resource, Single},
};

const ANCHOR: &str = "anchor.lanyard.dev";
/// Tells AKS not to add its own exclusions to every `namespaceSelector`.
const ENFORCER_OPT_OUT: &str = "admissions.enforcer/disabled";
const FIRST_PAUSE: Duration = Duration::from_secs(2);
const LONGEST_PAUSE: Duration = Duration::from_hours(1);

pub(super) struct Configuration {
    resource: Resource,
    /// Only for an installed one.
    watched: Option<Single>,
    written: Option<Written>,
    /// Whether another writer's edit stands until the pause ends.
    pub(super) owes_write: bool,
}

/// The last write.
struct Written {
    sent: Vec<Value>,
    /// The same entries with the API server's defaults.
    stored: Vec<Value>,
    at: Instant,
    /// How long after it another writer's edit is left standing.
    pause: Duration,
}

impl Configuration {
    pub(super) fn new(resource: Resource, watched: Option<Single>) -> Self {
        Self { resource, watched, written: None, owes_write: false }
    }

    pub(super) fn forget(&mut self) {
        self.written = None;
    }

    /// Returns whether the entries are in place. `webhooks` builds them for a `caBundle`.
    pub(super) async fn update(
        &mut self,
        client: &Client,
        bundle: &[u8],
        webhooks: impl Fn(&str) -> Vec<Value>,
    ) -> Result<bool, Error> {
        self.owes_write = false;
        let Some(watched) = &self.watched else {
            return self.update_own(client, webhooks(&STANDARD.encode(bundle))).await;
        };
        let (kind, name) = (&self.resource.kind.kind, Registration::NAME);
        let stored = match (watched.get(), watched.health()) {
            (None, Health::Failed(cause)) => return Err(Error::Unusable(cause)),
            (None, _) => return Ok(false),
            (Some(Value::Null), _) => {
                return Err(Error::Unusable(format!(
                    "the {kind} {name} does not exist, and comes only with an install"
                )));
            }
            (Some(stored), _) => stored,
        };
        // The CA injector writes every webhook. A copy of what it gave the anchor never disagrees.
        let anchor =
            object::items(&stored["webhooks"]).iter().find(|webhook| webhook["name"] == ANCHOR);
        let wanted = match anchor.and_then(|anchor| anchor["clientConfig"]["caBundle"].as_str()) {
            _ if !bundle.is_empty() => webhooks(&STANDARD.encode(bundle)),
            Some(injected) => webhooks(injected),
            None => {
                return Err(Error::Unusable(format!(
                    "{ANCHOR} in the {kind} {name} has no caBundle yet"
                )));
            }
        };
        let mut pause = Duration::ZERO;
        if let Some(written) = self.written.as_ref().filter(|written| written.sent == wanted) {
            let (own, _) = split_entries(&stored);
            if own == written.stored {
                return Ok(true);
            }
            if written.at.elapsed() < written.pause {
                self.owes_write = true;
                let is_there = |sent: &Value| own.iter().any(|one| one["name"] == sent["name"]);
                if wanted.iter().all(is_there) {
                    return Ok(true);
                }
                return Err(Error::Unusable(format!(
                    "another writer keeps removing webhooks from the {kind} {name}"
                )));
            }
            pause = written.next_pause();
        }
        let is_written = self.write(client, &stored, json!({}), wanted, pause).await?;
        if is_written && pause > FIRST_PAUSE {
            tracing::warn!(
                seconds = pause.as_secs(),
                "another writer keeps editing the {}; pausing before the next write-back",
                self.resource.kind.kind
            );
        }
        Ok(is_written)
    }

    /// Writes one that Lanyard creates itself, and only when the rules have changed.
    async fn update_own(&mut self, client: &Client, wanted: Vec<Value>) -> Result<bool, Error> {
        if self.written.as_ref().is_some_and(|written| written.sent == wanted) {
            return Ok(true);
        }
        let name = Registration::NAME;
        let metadata = json!({"name": name, "annotations": {ENFORCER_OPT_OUT: "true"}});
        // An empty patch reads it, with no permission to `get`.
        let stored = match client.merge(&self.resource, "", name, &json!({})).await {
            Err(error) if error.code() == Some(404) => {
                let empty = self.resource.object(json!({"metadata": metadata}));
                client.create(&self.resource, "", &empty).await?
            }
            read => read?,
        };
        let patch = json!({"metadata": metadata});
        let is_written = self.write(client, &stored, patch, wanted, Duration::ZERO).await?;
        self.owes_write = !is_written;
        Ok(is_written)
    }

    /// Sends `patch` with the entries added. Returns false if `stored` is outdated.
    async fn write(
        &mut self,
        client: &Client,
        stored: &Value,
        mut patch: Value,
        sent: Vec<Value>,
        pause: Duration,
    ) -> Result<bool, Error> {
        let (before, others) = split_entries(stored);
        patch["metadata"]["resourceVersion"] = object::resource_version(stored).into();
        patch["webhooks"] = others.iter().chain(&sent).cloned().collect();
        let (stored, _) = match client.merge(&self.resource, "", Registration::NAME, &patch).await {
            Err(error) if error.is_outdated() => return Ok(false),
            written => split_entries(&written?),
        };
        if stored != before {
            tracing::info!(webhooks = sent.len(), "registered the {}", self.resource.kind.kind);
        }
        self.written = Some(Written { sent, stored, at: Instant::now(), pause });
        Ok(true)
    }
}

impl Written {
    /// Grows fourfold while the edits keep coming, and starts over once they have stayed away.
    fn next_pause(&self) -> Duration {
        if self.at.elapsed() > self.pause * 2 + Duration::from_mins(1) {
            return FIRST_PAUSE;
        }
        (self.pause * 4).clamp(FIRST_PAUSE, LONGEST_PAUSE)
    }
}

/// The entries that Lanyard adds, and those of other writers, such as the anchor.
fn split_entries(configuration: &Value) -> (Vec<Value>, Vec<Value>) {
    object::items(&configuration["webhooks"]).iter().cloned().partition(|webhook| {
        let name = object::text(&webhook["name"]);
        name != ANCHOR && name.strip_suffix(GROUP).is_some_and(|start| start.ends_with('.'))
    })
}

//! Keeping Lanyard's entries in one webhook configuration, beside its other writers.
//!
//! One merge patch replaces the whole list. A server-side apply cannot remove an entry that somebody
//! else owns a field of, and cert-manager's CA injector owns every `caBundle`.

use std::time::Duration;

use serde_json::{Value, json};
use tokio::time::Instant;

use super::{Registration, refusals::Refusals, webhooks::Builder};
use crate::{
    api::{GROUP, object},
    cluster::{Backoff, Error, Health, Resource, Single},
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
    /// They grow while another writer keeps editing.
    pauses: Backoff,
    pub(super) refusals: Refusals,
    /// Whether another writer's edit stands until the pause ends.
    pub(super) owes_write: bool,
}

/// The last write.
struct Written {
    /// The entries without their tokens.
    sent: Vec<Value>,
    /// The same with their tokens.
    signed: Vec<Value>,
    /// Those with the API server's defaults.
    stored: Vec<Value>,
    at: Instant,
    /// How long after it another writer's edit is left standing.
    pause: Duration,
}

impl Configuration {
    pub(super) fn new(resource: Resource, watched: Option<Single>) -> Self {
        let pauses = Backoff::growing(FIRST_PAUSE, 4, LONGEST_PAUSE);
        Self {
            resource,
            watched,
            written: None,
            pauses,
            refusals: Refusals::default(),
            owes_write: false,
        }
    }

    pub(super) fn forget(&mut self) {
        self.written = None;
        self.refusals = Refusals::default();
    }

    /// Returns whether the entries are in place.
    pub(super) async fn update(&mut self, builder: Builder<'_>) -> Result<bool, Error> {
        self.owes_write = false;
        let Some(watched) = &self.watched else {
            return self.update_own(builder).await;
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
        let builder = match anchor.and_then(|anchor| anchor["clientConfig"]["caBundle"].as_str()) {
            _ if !builder.ca_bundle.is_empty() => builder,
            Some(ca_bundle) => Builder { ca_bundle, ..builder },
            None => {
                return Err(Error::Unusable(format!(
                    "{ANCHOR} in the {kind} {name} has no caBundle yet"
                )));
            }
        };
        let wanted = self.refusals.entries(&builder);
        let unchanged = self.written.as_ref().filter(|written| written.sent == wanted);
        // A renewal neither waits for the pause nor ends it.
        let pause = unchanged.map_or(Duration::ZERO, |written| written.pause);
        let current = unchanged.filter(|written| written.signed == builder.signed(&wanted));
        let is_write_back = current.is_some();
        if let Some(written) = current {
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
            if written.is_first_edit() {
                self.pauses.reset();
            }
        }
        let is_written = self.write(builder, &stored, json!({}), wanted, pause).await?;
        if is_written
            && is_write_back
            && let Some(written) = &mut self.written
        {
            written.pause = self.pauses.next_delay();
            if written.pause > FIRST_PAUSE {
                tracing::warn!(
                    seconds = written.pause.as_secs(),
                    "another writer keeps editing the {}; pausing before the next write-back",
                    self.resource.kind.kind
                );
            }
        }
        Ok(is_written)
    }

    /// Writes one that Lanyard creates itself, and only when the rules or the tokens have changed.
    async fn update_own(&mut self, builder: Builder<'_>) -> Result<bool, Error> {
        let wanted = self.refusals.entries(&builder);
        let unchanged = self.written.as_mut().filter(|written| written.sent == wanted);
        if unchanged.as_ref().is_some_and(|written| written.signed == builder.signed(&wanted)) {
            return Ok(true);
        }
        let client = &builder.installation.client;
        let metadata =
            json!({"name": Registration::NAME, "annotations": {ENFORCER_OPT_OUT: "true"}});
        let stored = match Registration::read(client, &self.resource, true).await? {
            Value::Null => {
                // An administrator has switched Lanyard off, and a renewal is no reason to undo that.
                if let Some(written) = unchanged {
                    written.signed = builder.signed(&wanted);
                    return Ok(true);
                }
                let empty = self.resource.object(json!({"metadata": metadata}));
                client.create(&self.resource, "", &empty).await?
            }
            stored => stored,
        };
        let patch = json!({"metadata": metadata});
        let is_written = self.write(builder, &stored, patch, wanted, Duration::ZERO).await?;
        self.owes_write = !is_written;
        Ok(is_written)
    }

    /// Sends `patch` with the entries added, less those that the API server refuses. Returns false if `stored` is outdated.
    async fn write(
        &mut self,
        builder: Builder<'_>,
        stored: &Value,
        patch: Value,
        mut sent: Vec<Value>,
        pause: Duration,
    ) -> Result<bool, Error> {
        let client = &builder.installation.client;
        let (before, others) = split_entries(stored);
        let patch_for = |entries: &[Value]| {
            let mut patch = patch.clone();
            patch["webhooks"] = others.iter().cloned().chain(builder.signed(entries)).collect();
            patch
        };
        let merge = |entries: &[Value]| {
            let mut patch = patch_for(entries);
            patch["metadata"]["resourceVersion"] = object::resource_version(stored).into();
            let resource = &self.resource;
            async move { client.merge(resource, "", Registration::NAME, &patch).await }
        };
        let mut outcome = merge(&sent).await;
        if outcome.as_ref().is_err_and(Error::is_refusal) && !self.refusals.has_searched {
            self.refusals.search(&builder, &self.resource, patch_for).await?;
            sent = self.refusals.entries(&builder);
            outcome = merge(&sent).await;
        }
        let (stored, _) = match outcome {
            Err(error) if error.is_outdated() => return Ok(false),
            written => split_entries(&written?),
        };
        self.refusals.has_searched = false;
        let is_renewal =
            self.written.as_ref().is_some_and(|last| last.sent == sent && last.stored == before);
        if stored != before && !is_renewal {
            tracing::info!(webhooks = sent.len(), "registered the {}", self.resource.kind.kind);
        }
        self.written = Some(Written {
            signed: builder.signed(&sent),
            sent,
            stored,
            at: Instant::now(),
            pause,
        });
        Ok(true)
    }
}

impl Written {
    /// Whether an edit now would be the first since the entries changed, or after a long calm.
    fn is_first_edit(&self) -> bool {
        self.pause.is_zero() || self.at.elapsed() > self.pause * 2 + Duration::from_mins(1)
    }
}

/// The entries that Lanyard adds, and those of other writers, such as the anchor.
pub(super) fn split_entries(configuration: &Value) -> (Vec<Value>, Vec<Value>) {
    object::items(&configuration["webhooks"]).iter().cloned().partition(|webhook| {
        let name = object::text(&webhook["name"]);
        name != ANCHOR && name.strip_suffix(GROUP).is_some_and(|start| start.ends_with('.'))
    })
}

//! Finds the definitions whose entries the API server refuses, so that all others can be registered.

use std::collections::{BTreeMap, HashSet};

use kube::api::{Patch, PatchParams};
use serde_json::Value;

use super::{Registration, webhooks::Builder};
use crate::{
    api::FIELD_MANAGER,
    cluster::{Client, Error, Resource},
};

/// The API server quotes a whole match condition, and gives the cause after it.
const KEPT_AT_EACH_END: usize = 300;

/// Names a stored definition as [`Binding::title`](crate::policy::Binding::title) does.
pub(super) fn title(kind: &str, name: &str) -> String {
    format!("{kind} '{name}'")
}

/// What one configuration leaves out.
#[derive(Default)]
pub(super) struct Refusals {
    /// The definitions, and all of their entries, for which the rest holds.
    wanted: (Vec<String>, Vec<Value>),
    /// The API server's message, by the title of each definition that is left out.
    pub(super) messages: BTreeMap<String, String>,
    /// Whether a search has ended since the last write. Another would find the same.
    pub(super) has_searched: bool,
}

impl Refusals {
    /// Returns the entries to register. After a change, every definition gets another try.
    pub(super) fn entries(&mut self, builder: &Builder<'_>) -> Vec<Value> {
        let wanted = (builder.definitions(), builder.entries(|_| true));
        if wanted != self.wanted {
            *self = Self { wanted, ..Self::default() };
        }
        if self.messages.is_empty() {
            return self.wanted.1.clone();
        }
        builder.entries(|title| !self.messages.contains_key(title))
    }

    /// Bisects with dry runs of the patches that `patch_for` makes of entries. Each part is tried with
    /// all that has passed, since the API server may refuse only their sum.
    ///
    /// It fails if the API server refuses even the entries of no definition.
    pub(super) async fn search(
        &mut self,
        builder: &Builder<'_>,
        resource: &Resource,
        patch_for: impl Fn(&[Value]) -> Value,
    ) -> Result<(), Error> {
        let client = &builder.installation.client;
        dry_run(client, resource, patch_for(&builder.entries(|_| false))).await?;
        let mut passed = HashSet::<&str>::new();
        let mut messages = BTreeMap::new();
        let mut parts = vec![self.wanted.0.as_slice()];
        while let Some(part) = parts.pop() {
            let mut tried = passed.clone();
            tried.extend(part.iter().map(String::as_str));
            let patch = patch_for(&builder.entries(|title| tried.contains(title)));
            match (dry_run(client, resource, patch).await, part) {
                (Ok(()), _) => passed = tried,
                (Err(error), _) if !error.is_refusal() || part.is_empty() => return Err(error),
                (Err(error), [title]) => {
                    messages.insert(title.clone(), shortened(&error.to_string()));
                }
                (Err(_), _) => {
                    let (first, second) = part.split_at(part.len() / 2);
                    parts.extend([second, first]);
                }
            }
        }
        self.messages = messages;
        self.has_searched = true;
        Ok(())
    }
}

async fn dry_run(client: &Client, resource: &Resource, patch: Value) -> Result<(), Error> {
    let params = PatchParams::apply(FIELD_MANAGER).dry_run();
    let request =
        resource.collection("").patch(Registration::NAME, &params, &Patch::Merge(patch))?;
    client.send(request).await.map(drop)
}

fn shortened(message: &str) -> String {
    let start = message.floor_char_boundary(KEPT_AT_EACH_END);
    let end = message.ceil_char_boundary(message.len().saturating_sub(KEPT_AT_EACH_END));
    if start < end {
        format!("{} … {}", &message[..start], &message[end..])
    } else {
        message.to_owned()
    }
}

//! What only `generate` needs in a call: its answer, and whether a parent is to get one.

use std::collections::HashMap;

use parking_lot::Mutex;
use serde_json::Value;

use super::invoke::Invocation;
use crate::{
    api::object,
    labels,
    reconcile::{Failure, Outcome, Request, reconciler::SyncError},
    tracking::{Moment, ObjectId, Parent, Query, QueryResult, Resolution},
};

/// Bounds the memory if each parent has sources of its own.
const MAX_SOURCES: usize = 32;

/// The sources that have been read, with their values. The calls that run or wait at one time share
/// them, and the last of those drops them.
#[derive(Default)]
pub(super) struct Sources(Mutex<HashMap<ObjectId, Value>>);

impl Sources {
    /// Unless it is older than `version`.
    pub(super) fn get(&self, id: ObjectId, version: &str) -> Option<Value> {
        let is_recent = |read: &&Value| object::version(read) >= version.parse().ok();
        self.0.lock().get(&id).filter(is_recent).cloned()
    }

    pub(super) fn put(&self, id: ObjectId, object: &Value) {
        let mut sources = self.0.lock();
        if sources.len() == MAX_SOURCES {
            sources.clear();
        }
        sources.insert(id, object.clone());
    }
}

impl Invocation<'_> {
    /// Whether `generate` has nothing to do for the parent, whatever its inputs are.
    pub(super) async fn is_passed_over(
        &self,
        parent: &Parent,
        outline: &Value,
    ) -> Result<bool, SyncError> {
        let Some(generate) = self.tracker.generate() else { return Ok(false) };
        let name = &self.tracker.name;
        if outline["metadata"]["annotations"][labels::handled_annotation(name)] == *parent.uid {
            return Ok(!generate.synchronizes);
        } else if generate.covers_existing {
            return Ok(false);
        }
        let since = self.cache.index().in_force_since.get(name).map(|it| it.selection);
        let whole = self.cache.installation.read_object(&self.tracker.parent, &parent.key).await;
        let whole = whole.map_err(SyncError::of("read", &parent.key))?;
        let (whole, since) = whole.zip(since).ok_or(SyncError::Outdated)?;
        Ok(Moment::of_edit(whole).time() < since.time())
    }

    pub(super) fn generate(&self, request: &Request) -> Result<Outcome, Failure> {
        let attachments = self.tracker.generated(&request.parent, &request.related);
        let attachments = attachments.map_err(|it| Failure::because(it.reason, it.message))?;
        Ok(Outcome { attachments, ..Outcome::new() })
    }

    /// Fails unless live lists agree with the watches, so that no copy is deleted for a source that a
    /// watch has yet to show.
    pub(super) async fn confirm_selections(
        &self,
        resolution: &Resolution,
    ) -> Result<(), SyncError> {
        for (reference, resolved) in resolution.each() {
            let Some((watch, namespace)) = reference.selection().zip(resolved.selected_in.as_ref())
            else {
                continue;
            };
            let query = Query::Selection(watch.clone(), namespace.clone());
            let live = self.cache.installation.read(&query).await.map_err(Failure::from)?;
            if let Some(QueryResult::Selection(live)) = live
                && live.iter().any(|member| resolved.mentions_of(&member.key).next().is_none())
            {
                return Err(SyncError::Outdated);
            }
        }
        Ok(())
    }
}

/// Cuts an API server's refusal where it starts to quote, as an expression may have made that of a value.
pub(super) fn without_quotation(mut error: SyncError) -> SyncError {
    if let SyncError::Failed(Failure { reason, message: Some(message), .. }) = &mut error
        && reason == Failure::REQUEST_FAILED
        && let Some(start) = message.find(" value: ")
    {
        message.truncate(start + " value".len());
    }
    error
}

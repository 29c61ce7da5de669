//! The related objects that a call gets: all of them, or there is no call.

use std::{collections::BTreeMap, sync::Arc};

use futures::{StreamExt, TryStreamExt, stream};
use serde_json::{Value, json};

use super::{http::Tokens, invoke::Invocation};
use crate::{
    api::{TypeRef, hook::Allowance, object, tracker::Reach},
    compact::Compact,
    reconcile::{Failure, reconciler::SyncError},
    tracking::{
        CandidateResult, Customized, Inputs, Parent, Reason, Reference, Related, Resolution, Rule,
    },
};

pub(super) const CONCURRENT_READS: usize = 4;
/// Each distinct selector costs a watch.
const MAX_SELECTORS: usize = 512;

impl Invocation<'_> {
    /// What the `customize` hook asks for, resolved, with its revision. The hook is called again only
    /// when the parent has changed.
    pub(super) async fn customize(
        &self,
        parent: &Parent,
        object: &Compact,
        tokens: &Tokens,
        is_finalizing: bool,
    ) -> Result<Option<(Resolution, Inputs)>, SyncError> {
        let tracker = self.tracker;
        let (Some(hook), true) = (&self.hook, tracker.customizes()) else {
            return Ok(None);
        };
        let known = self.cache.index().customized(parent.id, &tracker.name).cloned();
        let known = known.filter(|known| known.base == *tracker && known.essence == parent.essence);
        let customized = if let Some(known) = known {
            known
        } else {
            let mut rules = Vec::new();
            for rule in hook.customize(object, tokens).await? {
                match self.allowance(parent, &rule).await {
                    Err(refusal) if is_finalizing && refusal.reason == "Forbidden" => {}
                    allowance => rules.push((rule, allowance?)),
                }
            }
            let customized = Customized::new(tracker, parent, &rules).and_then(|customized| {
                let fits = self.cache.index().selector_watches_with(&customized) <= MAX_SELECTORS;
                fits.then_some(customized).ok_or_else(|| {
                    format!("at most {MAX_SELECTORS} different selectors can be watched")
                })
            });
            let customized = match customized {
                Ok(customized) => Arc::new(customized),
                Err(_) if is_finalizing => return Ok(None),
                Err(cause) => {
                    return Err(
                        Failure::because("InvalidAnswer", format!("customize: {cause}")).into()
                    );
                }
            };
            self.cache.update(|index| index.customize(parent.id, customized.clone()));
            customized
        };
        let resolution =
            self.cache.resolve_live(&customized.parent).await?.pop().ok_or(SyncError::Outdated)?;
        if let Some(problem) =
            resolution.blind_spots().find(|problem| problem.reason == Reason::Unreadable)
        {
            return Err(Failure::because(
                "Unreadable",
                format!("customize: {}", problem.message()),
            )
            .into());
        }
        let (asker, key) = (&customized.parent, &self.cache.installation.key);
        let revision = asker.revision(key, &resolution).ok_or(SyncError::Outdated)?;
        let inputs = asker.inputs(key, &resolution, revision.text);
        Ok(Some((resolution, inputs)))
    }

    async fn allowance(&self, parent: &Parent, rule: &Rule) -> Result<Allowance, Failure> {
        let own_namespace = (!parent.key.namespace.is_empty()).then(|| Allowance {
            api_version: "v1".to_owned(),
            kind: "Namespace".to_owned(),
            reach: Reach::OwnNamespace,
            send_data: false,
        });
        let listed = self.tracker.hook().into_iter().flat_map(|hook| hook.allowances().to_vec());
        for allowance in
            listed.chain(own_namespace).filter(|entry| entry.api_version == rule.api_version)
        {
            let resource = self.cache.installation.resource(&allowance.type_ref()).await?;
            if resource.is_some_and(|resource| resource.plural == rule.resource) {
                return Ok(allowance);
            }
        }
        let Rule { api_version, resource, .. } = rule;
        let cause =
            format!("customize: {resource} ({api_version}) is not an installed kind in `allow`");
        Err(Failure::because("Forbidden", cause))
    }

    /// By reference. A refusal does not stand in the way of finalizing, as it may never end.
    pub(super) async fn read_related(
        &self,
        declared: &Resolution,
        custom: Option<&Resolution>,
        is_finalizing: bool,
    ) -> Result<BTreeMap<String, Vec<Value>>, SyncError> {
        let mut related = BTreeMap::<_, Vec<_>>::new();
        for (resolution, is_custom) in [(declared, false)].into_iter().chain(custom.zip(Some(true)))
        {
            let mut blind_spots = resolution.blind_spots();
            if let Some(problem) =
                blind_spots.find(|problem| !is_finalizing || problem.reason == Reason::Unreadable)
            {
                let source = if is_custom { "customize: " } else { "" };
                let cause = format!("{source}{}", problem.message());
                return Err(Failure::because(problem.reason.as_str(), cause).into());
            }
            for (reference, resolved) in resolution.each() {
                let chosen = resolved.candidates.iter().filter_map(CandidateResult::chosen);
                let reads: Vec<_> =
                    chosen.map(|chosen| self.read_whole(reference, chosen)).collect();
                let objects: Vec<_> =
                    stream::iter(reads).buffered(CONCURRENT_READS).try_collect().await?;
                let name = if is_custom { "" } else { &reference.spec.name };
                related.entry(name.to_owned()).or_default().extend(objects);
            }
        }
        Ok(related)
    }

    /// Values are not kept, so they take a read of their own.
    async fn read_whole(
        &self,
        reference: &Reference,
        related: &Related,
    ) -> Result<Value, SyncError> {
        let kind: &TypeRef = &reference.kind;
        let mut view = related.view();
        if reference.is_read_whole() {
            let shared = self.sources.as_ref();
            if let Some(read) = shared.and_then(|it| it.get(related.id, &related.resource_version))
            {
                view = read;
            } else {
                let read = self.cache.installation.read_object(kind, &related.key).await;
                view = read
                    .map_err(SyncError::of("read", &related.key))?
                    .ok_or(SyncError::Outdated)?;
                shared.inspect(|it| it.put(related.id, &view));
            }
            // Otherwise the call would be about other content than its revision.
            if object::resource_version(&view) != related.resource_version {
                return Err(SyncError::Outdated);
            }
            object::drop_last_applied(&mut view);
            object::drop_metadata(&mut view, &["managedFields"]);
        }
        json_patch::merge(&mut view, &json!(kind));
        Ok(view)
    }
}

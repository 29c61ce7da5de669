//! Sorts bindings into groups. Each group is one webhook in the registration, with its own route.
//!
//! Bindings that fail open share a group. Those that fail closed share one only if they have the
//! same selectors and exclusions, so that an outage blocks no more than a policy could have denied.

use std::{collections::BTreeSet, sync::Arc};

use super::{Phase, Route, route::short_digest};
use crate::{
    api::LabelSelector,
    policy::{Binding, Footprint, any_applies},
};

pub(crate) struct WebhookGroup {
    pub(crate) route: Route,
    pub(crate) footprint: Footprint,
    pub(super) bindings: Vec<Arc<Binding>>,
    /// The route of the first among groups that were split only because their rules' versions clash.
    family: Route,
}

impl WebhookGroup {
    /// Whether all of its policies allow reinvocation. The API server does not say when it calls again.
    pub(crate) fn may_be_reinvoked(&self) -> bool {
        self.bindings.iter().all(|binding| binding.reinvokes())
    }

    /// Its footprint with the rules and the conditions of only some bindings.
    /// `None` if that leaves no rule.
    pub(crate) fn narrowed(
        &self,
        phase: Phase,
        is_kept: impl Fn(&Binding) -> bool,
    ) -> Option<Footprint> {
        let mut footprint = self.footprint.clone();
        if !self.bindings.iter().all(|binding| is_kept(binding)) {
            let kept = self.bindings.iter().filter(|binding| is_kept(binding));
            footprint.rules = kept.flat_map(|binding| needs(binding, phase).1.rules).collect();
        }
        let kept = self.bindings.iter().map(Arc::as_ref).filter(|binding| is_kept(binding));
        let terms =
            footprint.condition.take().into_iter().chain(any_applies(kept, phase == Phase::Mutate));
        footprint.condition = terms.reduce(|own, applies| format!("{own} && {applies}"));
        Some(footprint).filter(|footprint| !footprint.rules.is_empty())
    }
}

pub(super) fn arrange(bindings: &[Arc<Binding>], phase: Phase) -> Vec<WebhookGroup> {
    let mut groups: Vec<WebhookGroup> = Vec::new();
    for binding in bindings.iter().filter(|binding| phase.runs(binding)) {
        let (fail_closed, mut footprint) = needs(binding, phase);
        if !fail_closed {
            footprint.namespace_selector = LabelSelector::default();
            footprint.object_selector = LabelSelector::default();
            footprint.condition = None;
        }
        let (route, suffix) =
            (if fail_closed { Route::Closed } else { Route::Open }, suffix(&footprint));
        let family = route(suffix.clone());
        let is_sibling = |group: &WebhookGroup| group.family == family;
        let fitting = groups.iter().position(|group| {
            is_sibling(group) && !footprint.versions_clash(&group.footprint.rules)
        });
        let index = fitting.unwrap_or_else(|| {
            let route = match groups.iter().filter(|group| is_sibling(group)).count() {
                0 => family.clone(),
                siblings => route(format!("{suffix}-{}", siblings + 1)),
            };
            let footprint = Footprint { rules: BTreeSet::new(), ..footprint.clone() };
            let family = family.clone();
            groups.push(WebhookGroup { route, footprint, bindings: Vec::new(), family });
            groups.len() - 1
        });
        groups[index].footprint.rules.append(&mut footprint.rules);
        groups[index].bindings.push(binding.clone());
    }
    groups.retain(|group| !group.footprint.rules.is_empty());
    groups
}

/// Returns whether the binding fails closed in this phase, and the requests that it must see.
fn needs(binding: &Binding, phase: Phase) -> (bool, Footprint) {
    match phase {
        Phase::Mutate => (binding.fails_on_error(), binding.footprint().without_deletes()),
        Phase::Validate => (binding.validates_fail_closed(), binding.footprint()),
    }
}

/// Names a group by its content, so that it keeps its route while other policies come and go.
fn suffix(footprint: &Footprint) -> String {
    let Footprint { namespace_selector, object_selector, condition, .. } = footprint;
    if namespace_selector.is_empty() && object_selector.is_empty() && condition.is_none() {
        return String::new();
    }
    let condition = condition.as_deref().unwrap_or_default();
    format!("-{}", short_digest(&format!("{namespace_selector}\n{object_selector}\n{condition}")))
}

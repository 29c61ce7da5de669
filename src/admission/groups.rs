//! Sorting bindings into lanes. Each lane is one webhook in the registration, with its own route.
//!
//! Bindings that fail open share a lane. Those that fail closed share one only if they have the
//! same selectors and exclusions, so that an outage blocks no more than a policy could have denied.

use std::{collections::BTreeSet, sync::Arc};

use super::Phase;
use crate::{
    api::LabelSelector,
    policy::{Binding, Footprint},
    tracking::Digest,
};

const OPEN: &str = "open";
const CLOSED: &str = "closed";

pub(crate) struct Lane {
    pub(crate) name: String,
    pub(crate) fail_closed: bool,
    pub(crate) footprint: Footprint,
    pub(super) bindings: Vec<Arc<Binding>>,
    /// Shared by lanes that were split only because their rules' versions clash.
    family: String,
}

impl Lane {
    /// The API server does not say when it calls again, so all of the lane's policies must allow it.
    pub(crate) fn may_be_reinvoked(&self) -> bool {
        self.bindings.iter().all(|binding| binding.reinvokes())
    }

    /// Whether a lane of this name, which may be gone, had the same failure policy.
    pub(super) fn is_like(&self, name: &str) -> bool {
        name.starts_with(if self.fail_closed { CLOSED } else { OPEN })
    }
}

pub(super) fn arrange(bindings: &[Arc<Binding>], phase: Phase) -> Vec<Lane> {
    let mut lanes: Vec<Lane> = Vec::new();
    for binding in bindings.iter().filter(|binding| phase.runs(binding)) {
        let (fail_closed, mut footprint) = match phase {
            Phase::Mutate => (binding.fails_on_error(), binding.footprint().without_deletes()),
            Phase::Validate => (binding.validates_fail_closed(), binding.footprint()),
        };
        if !fail_closed {
            footprint.namespace_selector = LabelSelector::default();
            footprint.object_selector = LabelSelector::default();
            footprint.condition = None;
        }
        let family = family_name(fail_closed, &footprint);
        let is_sibling = |lane: &Lane| lane.family == family;
        let fitting = lanes
            .iter()
            .position(|lane| is_sibling(lane) && !footprint.versions_clash(&lane.footprint.rules));
        let index = fitting.unwrap_or_else(|| {
            let name = match lanes.iter().filter(|lane| is_sibling(lane)).count() {
                0 => family.clone(),
                siblings => format!("{family}-{}", siblings + 1),
            };
            let footprint = Footprint { rules: BTreeSet::new(), ..footprint.clone() };
            let family = family.clone();
            lanes.push(Lane { name, fail_closed, footprint, bindings: Vec::new(), family });
            lanes.len() - 1
        });
        lanes[index].footprint.rules.append(&mut footprint.rules);
        lanes[index].bindings.push(binding.clone());
    }
    lanes.retain(|lane| !lane.footprint.rules.is_empty());
    lanes
}

/// Made from content, so that a lane keeps its route while other policies come and go.
fn family_name(fail_closed: bool, footprint: &Footprint) -> String {
    let Footprint { namespace_selector, object_selector, condition, .. } = footprint;
    if !fail_closed {
        return OPEN.to_owned();
    }
    if namespace_selector.is_empty() && object_selector.is_empty() && condition.is_none() {
        return CLOSED.to_owned();
    }
    let condition = condition.as_deref().unwrap_or_default();
    let digest = Digest::unkeyed(&format!("{namespace_selector}\n{object_selector}\n{condition}"));
    format!("{CLOSED}-{}", &digest.to_string()[..12])
}

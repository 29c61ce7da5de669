//! The definitions in force, arranged for deciding.

use std::{collections::BTreeMap, sync::Arc};

use super::{
    Answers, Decision, Definitions, Lane, Lookup, Phase, TRACKING_LANE, View, facts::Attempt,
    labelling, lane,
};
use crate::{
    api::{TypeRef, review::Request},
    policy::{Binding, Context},
    tracking::Tracker,
};

/// Immutable, so that a review sees one version of everything.
#[derive(Default)]
pub(crate) struct Catalog {
    pub(crate) definitions: Definitions,
    /// The Trackers of each parent kind.
    pub(crate) tracked: BTreeMap<TypeRef, Vec<Arc<Tracker>>>,
    validating: Vec<Lane>,
}

impl Catalog {
    pub(crate) fn new(definitions: Definitions) -> Self {
        let mut tracked = BTreeMap::<_, Vec<_>>::new();
        for tracker in &definitions.trackers {
            tracked
                .entry(tracker.parent.clone())
                .or_default()
                .push(tracker.clone());
        }
        let validating = lane::arrange(definitions.bindings.iter(), Binding::validates_fail_closed);
        Self {
            definitions,
            tracked,
            validating,
        }
    }

    pub(crate) fn lanes(&self, phase: Phase) -> &[Lane] {
        match phase {
            Phase::Mutate => &[],
            Phase::Validate => &self.validating,
        }
    }

    /// Decides for one lane, or for all. The error is what must be fetched before trying again.
    pub(crate) fn decide(
        &self,
        phase: Phase,
        lane: Option<&str>,
        request: &Request,
        view: &dyn View,
        fetched: &Answers,
    ) -> Result<Decision, Vec<Lookup>> {
        let facts = Attempt::new(view, fetched);
        let context = Context::new(request, &facts);
        let tracks = lane.is_none_or(|lane| lane == TRACKING_LANE) && !self.tracked.is_empty();
        let mut decision = Decision::default();
        match phase {
            Phase::Mutate => {
                if tracks
                    && let Some(labelled) = labelling::label(
                        self.trackers_for(request),
                        request,
                        &request.object,
                        &facts,
                    )
                {
                    decision.patch = json_patch::diff(&request.object, &labelled);
                }
            }
            Phase::Validate => {
                for binding in self.bindings(phase, lane) {
                    binding.validate(&context, &mut decision.verdict);
                }
                if tracks {
                    labelling::check(
                        self.trackers_for(request),
                        request,
                        &facts,
                        &mut decision.verdict,
                    );
                }
            }
        }
        drop(context);
        let missing = facts.into_missing();
        if missing.is_empty() {
            Ok(decision)
        } else {
            Err(missing)
        }
    }

    /// The API server may still call a lane that a reload has just replaced. It gets every lane
    /// that fails the same way, so that nothing slips through meanwhile.
    fn bindings(&self, phase: Phase, name: Option<&str>) -> impl Iterator<Item = &Arc<Binding>> {
        let lanes = self.lanes(phase);
        let is_known = lanes.iter().any(|lane| Some(lane.name.as_str()) == name);
        let is_meant = move |lane: &&Lane| {
            name.is_none_or(|name| {
                if is_known {
                    lane.name == name
                } else {
                    lane.is_like(name)
                }
            })
        };
        lanes
            .iter()
            .filter(is_meant)
            .flat_map(|lane| &lane.bindings)
    }

    fn trackers_for(&self, request: &Request) -> &[Arc<Tracker>] {
        self.tracked
            .get(&request.kind.type_ref())
            .map_or(&[], Vec::as_slice)
    }
}

//! The bindings of one phase, indexed so that a review meets only those for its resource.

use std::{collections::HashMap, sync::Arc};

use super::{Lane, Phase, groups};
use crate::{api::review::Request, policy::Binding};

#[derive(Default)]
pub(super) struct Roster {
    pub(super) lanes: Vec<Lane>,
    lane_positions: HashMap<String, usize>,
    /// In the order of the definitions, each with the position of its lane.
    all: Vec<(Arc<Binding>, Option<usize>)>,
    /// Positions in `all`, each with the lane that it has just moved out of.
    moved: HashMap<usize, usize>,
    /// Positions in `all`, in order, by plural.
    by_resource: HashMap<String, Vec<usize>>,
    /// Those with a wildcard, which are also in every list above.
    for_any: Vec<usize>,
    pub(super) needs_managed_fields: bool,
}

impl Roster {
    pub(super) fn new(bindings: &[Arc<Binding>], phase: Phase) -> Self {
        let mut roster = Self { lanes: groups::arrange(bindings, phase), ..Self::default() };
        let mut lane_of = HashMap::new();
        for (position, lane) in roster.lanes.iter().enumerate() {
            roster.lane_positions.insert(lane.name.clone(), position);
            lane_of.extend(lane.bindings.iter().map(|binding| (Arc::as_ptr(binding), position)));
        }
        for (position, binding) in bindings.iter().filter(|binding| phase.runs(binding)).enumerate()
        {
            roster.all.push((binding.clone(), lane_of.get(&Arc::as_ptr(binding)).copied()));
            roster.needs_managed_fields |= binding.policy.needs_managed_fields();
            let Some(plurals) = binding.resources() else {
                let lists = roster.by_resource.values_mut().chain([&mut roster.for_any]);
                lists.for_each(|list| list.push(position));
                continue;
            };
            for plural in plurals {
                let list = roster.by_resource.entry(plural.to_owned());
                list.or_insert_with(|| roster.for_any.clone()).push(position);
            }
        }
        roster
    }

    /// Until the registration has caught up, a binding that has moved from one fail-closed lane to
    /// another is called for only under the first. So it runs in both, until the next reload.
    pub(super) fn succeed(&mut self, before: &Self) {
        let closed = before.lanes.iter().filter(|lane| lane.fail_closed);
        let lanes = closed.filter_map(|lane| Some((lane, *self.lane_positions.get(&lane.name)?)));
        let former: HashMap<_, _> = lanes
            .flat_map(|(lane, position)| {
                lane.bindings.iter().map(move |binding| (&binding.name, position))
            })
            .collect();
        for (position, (binding, own)) in self.all.iter().enumerate() {
            let has_moved =
                |lane: &&usize| own.is_some_and(|own| self.lanes[own].fail_closed && own != **lane);
            self.moved
                .extend(former.get(&binding.name).filter(has_moved).map(|lane| (position, *lane)));
        }
    }

    /// Those that may match, of the lane that is named or of all.
    ///
    /// The API server may still call a lane that a reload has just replaced. It gets every lane
    /// that fails the same way, so that nothing slips through meanwhile.
    pub(super) fn bindings(&self, request: &Request, lane: Option<&str>) -> Vec<&Binding> {
        let known = lane.and_then(|name| self.lane_positions.get(name));
        let is_meant = |own: Option<usize>| match (lane, known) {
            (None, _) => true,
            (_, Some(position)) => own == Some(*position),
            (Some(name), None) => own.is_some_and(|own| self.lanes[own].is_like(name)),
        };
        let pick = |position: usize| {
            let (binding, own) = &self.all[position];
            (is_meant(*own) || known.is_some() && self.moved.get(&position) == known)
                .then_some(&**binding)
        };
        let plural = &request.resource.resource;
        // `matchPolicy: Exact` goes by what the client asked for.
        if request.request_resource.as_ref().is_some_and(|asked| asked.resource != *plural) {
            return (0..self.all.len()).filter_map(pick).collect();
        }
        self.by_resource
            .get(plural)
            .unwrap_or(&self.for_any)
            .iter()
            .copied()
            .filter_map(pick)
            .collect()
    }
}

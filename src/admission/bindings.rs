//! The bindings of one phase, indexed so that a review meets only those for its resource.

use std::{collections::HashMap, sync::Arc};

use super::{Phase, Route, WebhookGroup, groups};
use crate::{api::review::Request, policy::Binding};

#[derive(Default)]
pub(super) struct BindingIndex {
    pub(super) groups: Vec<WebhookGroup>,
    group_positions: HashMap<Route, usize>,
    /// In the order of the definitions, each with the position of its group.
    all: Vec<(Arc<Binding>, Option<usize>)>,
    /// Positions in `all`, each with the group that it has just moved out of.
    moved: HashMap<usize, usize>,
    /// Positions in `all`, in order, by plural.
    by_resource: HashMap<String, Vec<usize>>,
    /// Those with a wildcard, which are also in every list above.
    for_any: Vec<usize>,
    pub(super) needs_managed_fields: bool,
}

impl BindingIndex {
    pub(super) fn new(bindings: &[Arc<Binding>], phase: Phase) -> Self {
        let mut index = Self { groups: groups::arrange(bindings, phase), ..Self::default() };
        let mut group_of = HashMap::new();
        for (position, group) in index.groups.iter().enumerate() {
            index.group_positions.insert(group.route.clone(), position);
            group_of.extend(group.bindings.iter().map(|binding| (Arc::as_ptr(binding), position)));
        }
        for (position, binding) in bindings.iter().filter(|binding| phase.runs(binding)).enumerate()
        {
            index.all.push((binding.clone(), group_of.get(&Arc::as_ptr(binding)).copied()));
            index.needs_managed_fields |= binding.policy.needs_managed_fields();
            let Some(plurals) = binding.resources() else {
                let lists = index.by_resource.values_mut().chain([&mut index.for_any]);
                lists.for_each(|list| list.push(position));
                continue;
            };
            for plural in plurals {
                let list = index.by_resource.entry(plural.to_owned());
                list.or_insert_with(|| index.for_any.clone()).push(position);
            }
        }
        index
    }

    pub(super) fn all(&self) -> impl Iterator<Item = &Arc<Binding>> {
        self.all.iter().map(|(binding, _)| binding)
    }

    /// Until the registration has caught up, a binding that has moved from one fail-closed group to
    /// another is called for only under the first. So it runs in both, until the next reload.
    pub(super) fn succeed(&mut self, before: &Self) {
        let closed = before.groups.iter().filter(|group| group.route.fails_closed());
        let groups =
            closed.filter_map(|group| Some((group, *self.group_positions.get(&group.route)?)));
        let former: HashMap<_, _> = groups
            .flat_map(|(group, position)| {
                group
                    .bindings
                    .iter()
                    .map(move |binding| ((&binding.name, binding.expansion.is_some()), position))
            })
            .collect();
        for (position, (binding, own)) in self.all.iter().enumerate() {
            let has_moved = |group: &&usize| {
                own.is_some_and(|own| self.groups[own].route.fails_closed() && own != **group)
            };
            self.moved.extend(
                former
                    .get(&(&binding.name, binding.expansion.is_some()))
                    .filter(has_moved)
                    .map(|group| (position, *group)),
            );
        }
    }

    /// Those that may match, of the group that is named or of all.
    ///
    /// The API server may still call a group that a reload has just replaced. It gets every group
    /// that fails the same way, so that nothing slips through meanwhile.
    pub(super) fn bindings(&self, request: &Request, route: Option<&Route>) -> Vec<&Binding> {
        let known = route.and_then(|route| self.group_positions.get(route));
        let is_meant = |own: Option<usize>| match (route, known) {
            (None, _) => true,
            (_, Some(position)) => own == Some(*position),
            (Some(route), None) => own.is_some_and(|own| self.groups[own].route.is_like(route)),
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

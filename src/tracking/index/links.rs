//! From an object, or a selection, to the parents that depend on it.

use std::{
    collections::{HashMap, hash_map::Entry},
    sync::Arc,
};

use serde_json::Value;

use crate::{
    api::tracker::Severity,
    tracking::{
        NamePattern, ObjectId, Parent, Query, Reference, Resolution, Tracker, WatchSpec,
        extract::references::Inputs,
    },
};

#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) enum Target {
    Object(ObjectId),
    /// In one namespace, or in all if that is empty.
    Selection(Arc<WatchSpec>, String),
    Names(Arc<NamePattern>),
}

/// Why parents depend on a target.
#[derive(Clone)]
pub(super) struct Interest {
    pub(super) tracker: Arc<Tracker>,
    /// `None` for a premise: a Namespace, a grant or a pattern.
    reference: Option<usize>,
    pub(super) guards: bool,
}

impl Interest {
    pub(super) fn reference(&self) -> Option<&Reference> {
        self.tracker.references.get(self.reference?)
    }

    /// Whether a change of this object, of which only the metadata need be there, restarts the parents.
    pub(super) fn restarts(&self, object: &Value) -> bool {
        let can_restart = self.tracker.restarts() && self.tracker.futility().is_none();
        self.reference().is_some_and(|reference| {
            can_restart
                && reference.wakes()
                && Inputs::new(object, &Value::Null, None).holds(reference.restart_when.as_ref())
                    != Ok(false)
        })
    }

    fn identity(&self) -> (usize, Option<usize>, bool) {
        (Arc::as_ptr(&self.tracker).addr(), self.reference, self.guards)
    }
}

impl PartialEq for Interest {
    fn eq(&self, other: &Self) -> bool {
        self.identity() == other.identity()
    }
}

impl Eq for Interest {}

impl std::hash::Hash for Interest {
    fn hash<H: std::hash::Hasher>(&self, state: &mut H) {
        self.identity().hash(state);
    }
}

pub(super) type Link = (Target, Interest);

pub(super) fn links_of(parent: &Parent, resolution: &Resolution) -> Vec<Link> {
    let interest =
        |reference, guards| Interest { tracker: resolution.tracker.clone(), reference, guards };
    let premises = resolution.premises.iter().filter_map(|query| match query {
        Query::Object(_, key) => Some(Target::Object(ObjectId::of(key))),
        Query::Selection(watch_spec, namespace) => {
            Some(Target::Selection(watch_spec.clone(), namespace.clone()))
        }
        Query::Names(pattern) => Some(Target::Names(pattern.clone())),
        Query::Scope(_) => None,
    });
    let mut links: Vec<_> = premises.map(|target| (target, interest(None, false))).collect();
    for (index, (reference, resolved)) in resolution.each().enumerate() {
        // A parent that is on its way out must not hold anything up.
        let guards = reference.when_deleted() == Severity::Deny && !parent.is_terminating;
        let named = resolved.named().map(|candidate| {
            (Target::Object(candidate.id), guards && candidate.required_keys.is_some())
        });
        let selection = reference.selection().cloned().zip(resolved.selected_in.clone());
        let selection = selection
            .map(|(watch_spec, namespace)| (Target::Selection(watch_spec, namespace), guards));
        links.extend(
            named.chain(selection).map(|(target, guards)| (target, interest(Some(index), guards))),
        );
    }
    links
}

/// No list in it is empty. Parents are sorted, and most lists have one.
#[derive(Default)]
pub(super) struct Dependents {
    by_target: HashMap<Target, Vec<(Interest, Vec<ObjectId>)>>,
    /// How many interests each watch has.
    watch_specs: HashMap<Arc<WatchSpec>, usize>,
}

impl Dependents {
    pub(super) fn of(&self, target: &Target) -> &[(Interest, Vec<ObjectId>)] {
        self.by_target.get(target).map_or(&[], Vec::as_slice)
    }

    pub(super) fn parents(&self, target: &Target) -> impl Iterator<Item = ObjectId> + use<'_> {
        self.of(target).iter().flat_map(|(_, parents)| parents).copied()
    }

    pub(super) fn watch_specs(&self) -> impl ExactSizeIterator<Item = &WatchSpec> {
        self.watch_specs.keys().map(AsRef::as_ref)
    }

    /// Returns whether the interest is new to the target.
    pub(super) fn add(&mut self, (target, interest): &Link, parent: ObjectId) -> bool {
        let interests =
            self.by_target.entry(target.clone()).or_insert_with(|| Vec::with_capacity(1));
        if let Some((_, parents)) = interests.iter_mut().find(|(known, _)| known == interest) {
            if let Err(position) = parents.binary_search(&parent) {
                parents.insert(position, parent);
            }
            return false;
        }
        interests.push((interest.clone(), vec![parent]));
        if let Target::Selection(watch_spec, _) = target {
            *self.watch_specs.entry(watch_spec.clone()).or_default() += 1;
        }
        true
    }

    /// Returns whether the interest went with its last parent.
    pub(super) fn remove(&mut self, (target, interest): &Link, parent: ObjectId) -> bool {
        let Entry::Occupied(mut interests) = self.by_target.entry(target.clone()) else {
            return false;
        };
        let before = interests.get().len();
        interests.get_mut().retain_mut(|(known, parents)| {
            if let (true, Ok(position)) = (known == interest, parents.binary_search(&parent)) {
                parents.remove(position);
            }
            !parents.is_empty()
        });
        let is_gone = interests.get().len() < before;
        if interests.get().is_empty() {
            interests.remove();
        }
        if let (true, Target::Selection(watch_spec, _)) = (is_gone, target)
            && let Entry::Occupied(mut count) = self.watch_specs.entry(watch_spec.clone())
        {
            *count.get_mut() -= 1;
            if *count.get() == 0 {
                count.remove();
            }
        }
        is_gone
    }
}

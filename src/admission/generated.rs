//! What `generate` would make, without a cluster.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::Offline;
use crate::{
    api::{ObjectKey, TypeRef, object},
    compact::Compact,
    tracking::{CandidateResult, Parent, Reference, Related, Resolution, attachment},
};

/// The outcome of one Tracker for one parent.
pub(crate) struct Generation {
    pub(crate) tracker: String,
    /// Or why there are none.
    pub(crate) objects: Result<Vec<Value>, String>,
    /// Whether some input's values are not known, so that a failure tells nothing.
    pub(crate) is_blind: bool,
}

impl Offline {
    /// One for each Tracker that generates for `object`.
    pub(crate) fn generate(&self, object: &Compact) -> Vec<Generation> {
        let kind = TypeRef::of(&object.header());
        let trackers = self.catalog.definitions.trackers.iter();
        let trackers = trackers.filter(|it| it.generate().is_some() && it.parent == kind);
        let parent = Parent::of_stored(object, &trackers.cloned().collect::<Vec<_>>(), &[]);
        let resolutions = parent.resolve(&|query| Some(self.related(query)));
        let applying = resolutions.iter().filter(|resolution| resolution.applies);
        applying.map(|resolution| self.generation(object, &parent.key, resolution)).collect()
    }

    fn generation(
        &self,
        object: &Compact,
        parent: &ObjectKey,
        resolution: &Resolution,
    ) -> Generation {
        let mut related = BTreeMap::<_, Vec<_>>::new();
        for (reference, resolved) in resolution.each() {
            let chosen = resolved.candidates.iter().filter_map(CandidateResult::chosen);
            related.insert(
                reference.spec.name.clone(),
                chosen.map(|it| self.shown(reference, it)).collect(),
            );
        }
        let place = |object: Value| {
            let is_namespaced = self.world().is_namespaced(&TypeRef::of(&object)).unwrap_or(true);
            attachment::place(object, parent, is_namespaced)
        };
        let is_hidden = |object: &Value| {
            let mut data = object["data"].as_object().into_iter().flatten();
            data.any(|(key, value)| key == Related::ANY_KEY || value.is_null())
        };
        let obstacle = resolution.blind_spots().next().or(resolution.generate_lacks());
        let objects = match obstacle {
            Some(problem) => Err(problem.message()),
            None => resolution.tracker.generated(object, &related).map_err(|it| it.message),
        };
        Generation {
            tracker: resolution.tracker.name.to_string(),
            objects: objects.and_then(|objects| objects.into_iter().map(place).collect()),
            is_blind: obstacle.is_some() || related.values().flatten().any(is_hidden),
        }
    }

    fn shown(&self, reference: &Reference, related: &Related) -> Value {
        let whole = self.world().get(&related.key).filter(|_| reference.is_read_whole());
        let mut shown = whole.map_or_else(|| related.view(), |whole| whole.to_tree());
        json_patch::merge(&mut shown, &json!(reference.kind));
        object::drop_last_applied(&mut shown);
        // Unknown content has every key, and these can be named.
        if shown["data"].get(Related::ANY_KEY).is_some() {
            for key in &reference.spec.required_keys {
                shown["data"][key] = "".into();
            }
        }
        shown
    }
}

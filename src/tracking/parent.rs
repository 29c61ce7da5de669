//! A parent, reduced to what it asks for.

use std::sync::Arc;

use serde_json::Value;

use super::{
    Digest, Marks, ObjectId, Reference, Resolution, Source, Tracker,
    ask::{self, Asked, Inputs},
    resolve, revision,
};
use crate::api::{ObjectKey, object};

/// The object itself is kept only for a reference that depends on another.
#[derive(Debug)]
pub(crate) struct Parent {
    pub(crate) id: ObjectId,
    pub(crate) key: ObjectKey,
    pub(crate) resource_version: String,
    pub(super) uid: String,
    /// In RFC 3339, which sorts by time; empty before it is stored.
    pub(super) created: String,
    pub(crate) is_terminating: bool,
    /// What it carries now, with whatever stands where its Trackers put stamps.
    pub(crate) marks: Marks,
    /// One for each Tracker whose `selector` and `when` accept it.
    pub(super) uses: Vec<Use>,
}

/// What one Tracker finds in a parent.
#[derive(Debug)]
pub(super) struct Use {
    pub(super) tracker: Arc<Tracker>,
    /// For each reference; `None` where that depends on related objects.
    pub(super) asked: Vec<Option<Asked>>,
    pub(super) object: Value,
    /// Sums up the waking references' asks. No other object has any influence on it.
    pub(super) asks_digest: Digest,
    /// Why the Tracker cannot deal with this parent at all.
    pub(super) fault: Option<String>,
}

impl Parent {
    /// `former` names Trackers that have left this kind, whose revisions are still Lanyard's.
    pub(crate) fn read(
        key: ObjectKey,
        object: &Value,
        trackers: &[Arc<Tracker>],
        former: &[Arc<str>],
    ) -> Self {
        let uses: Vec<_> =
            trackers.iter().filter_map(|tracker| Use::read(tracker, &key, object)).collect();
        let names = trackers.iter().map(|tracker| &tracker.name).chain(former);
        let metadata = |field: &str| object::text(&object["metadata"][field]).to_owned();
        Self {
            id: ObjectId::of(&key),
            key,
            resource_version: metadata("resourceVersion"),
            uid: metadata("uid"),
            created: metadata("creationTimestamp"),
            is_terminating: object::is_terminating(object),
            marks: Marks::of_parent(object, names, stamp_paths(&uses)),
            uses,
        }
    }

    /// One resolution for each of [`Self::trackers`].
    pub(crate) fn resolve(&self, source: Source<'_>) -> Vec<Resolution> {
        self.uses.iter().map(|used| resolve::resolve(&self.key, used, source)).collect()
    }

    pub(crate) fn trackers(&self) -> impl Iterator<Item = &Arc<Tracker>> {
        self.uses.iter().map(|used| &used.tracker)
    }

    /// Whether both are sure to resolve alike, and have the same revisions' bases.
    pub(crate) fn asks_the_same(&self, other: &Self) -> bool {
        let is_same = |(one, two): (&Use, &Use)| {
            one.tracker == two.tracker
                && one.asked == two.asked
                && one.asks_digest == two.asks_digest
                && one.fault == two.fault
        };
        self.uses.len() == other.uses.len() && self.uses.iter().zip(&other.uses).all(is_same)
    }
}

pub(super) fn stamp_paths(uses: &[Use]) -> impl Iterator<Item = &[String]> {
    let sound = uses.iter().filter(|used| used.fault.is_none());
    sound.filter_map(|used| Some(used.tracker.action.as_ref()?.path.as_slice()))
}

impl Use {
    fn read(tracker: &Arc<Tracker>, key: &ObjectKey, object: &Value) -> Option<Self> {
        let inputs = Inputs { object, related: &Value::Null };
        let is_selected = tracker.selector.matches(object)
            && (!tracker.parent.is_namespace() || tracker.namespace_selector.matches(object));
        let accepted = is_selected.then(|| inputs.holds(tracker.when.as_ref()))?;
        let fault = match accepted {
            Ok(false) => return None,
            Err(cause) => Some(format!("`when` of the parent: {cause}")),
            Ok(true) => tracker
                .action
                .as_ref()
                .filter(|action| !object::at(object, action.holder()).is_object())
                .map(|action| {
                    format!("{}: there is no pod template to restart", action.holder().join("."))
                }),
        };
        let ask = |reference: &Reference| {
            (!reference.is_dependent()).then(|| ask::collect(reference, &key.namespace, inputs))
        };
        let asked: Vec<_> = tracker.references.iter().map(ask).collect();
        let mut kept = if asked.contains(&None) { object.clone() } else { Value::Null };
        object::drop_last_applied(&mut kept);
        let asks_digest = revision::asks_digest(tracker, key, object, &asked);
        Some(Self { tracker: tracker.clone(), asked, object: kept, asks_digest, fault })
    }
}

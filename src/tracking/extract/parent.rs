//! A parent, reduced to what it asks for.

use std::{cell::LazyCell, fmt, sync::Arc};

use serde::Deserialize;
use serde_json::Value;

use crate::{
    api::{Condition, ObjectKey, object},
    cel::Allowance,
    compact::{Compact, View},
    labels::{self, FINALIZER_PREFIX},
    tracking::{
        Digest, ManagedMetadata, ObjectId, Reference, Resolution, Source, Suspension, Tracker,
        Workload,
        extract::{
            references::{self, Extraction, Inputs},
            start::Start,
            steady::essence,
        },
        format::revision,
        parts,
        plan::metadata::PackedMetadata,
        resolve,
    },
};

/// Of the object itself it keeps only what a reference reads that depends on another.
#[derive(Debug)]
pub(crate) struct Parent {
    pub(crate) id: ObjectId,
    pub(crate) key: ObjectKey,
    pub(crate) resource_version: String,
    pub(crate) uid: String,
    /// In RFC 3339, which sorts by time; empty before it is stored.
    pub(in crate::tracking) created: Box<str>,
    pub(crate) is_terminating: bool,
    /// Whether it has `lanyard.dev/suspend`.
    pub(in crate::tracking) is_suspended: bool,
    pub(crate) generation: i64,
    /// Whether a controller owns it, and so decides what its pod template holds.
    pub(in crate::tracking) is_controlled: bool,
    /// All of them if one is Lanyard's, else none.
    finalizers: Box<[String]>,
    /// Those that its Trackers keep in its status.
    pub(crate) conditions: Box<[Condition]>,
    /// Sums up all that a call should follow. `None` unless one of its Trackers calls.
    pub(crate) essence: Option<Digest>,
    /// What it carries now, with whatever stands where its Trackers put stamps.
    pub(crate) managed: PackedMetadata,
    /// Known only of a stored one.
    pub(in crate::tracking) start: Start,
    /// The last version that had the revisions which this one lacks. Only the index knows it.
    pub(in crate::tracking) former: Option<Arc<Self>>,
    /// One for each Tracker whose `selector` and `when` accept it.
    pub(in crate::tracking) matches: Box<[TrackerMatch]>,
}

/// What one Tracker finds in a parent.
#[derive(Debug)]
pub(in crate::tracking) struct TrackerMatch {
    pub(in crate::tracking) tracker: Arc<Tracker>,
    /// For each reference; `None` where that depends on related objects.
    pub(in crate::tracking) extraction: Vec<Option<Extraction>>,
    pub(in crate::tracking) kept: Kept,
    /// Sums up what the waking references name. No other object has any influence on it.
    pub(in crate::tracking) refs_digest: Digest,
    /// Why the Tracker cannot deal with this parent at all.
    pub(in crate::tracking) fault: Option<String>,
    /// `None` unless the Tracker restarts.
    pub(in crate::tracking) workload: Option<Box<Workload>>,
    /// False for a parent that the Tracker holds on to only by its finalizer.
    pub(in crate::tracking) is_selected: bool,
    pub(in crate::tracking) has_finalizer: bool,
}

/// What expressions read of the parent that run later than the others; `None` if there are no such.
pub(in crate::tracking) struct Kept(Option<Box<Compact>>);

impl Kept {
    pub(in crate::tracking) fn to_tree(&self) -> Value {
        self.0.as_deref().map(Compact::to_tree).unwrap_or_default()
    }
}

impl fmt::Debug for Kept {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("..")
    }
}

/// Gives all of the parent, which only some Trackers need.
pub(in crate::tracking) type Whole<'a> = &'a dyn Fn() -> &'a Compact;

impl Parent {
    /// Builds a tree only of the parts that the Trackers read.
    pub(crate) fn of_stored(
        object: &Compact,
        trackers: &[Arc<Tracker>],
        former: &[Arc<str>],
    ) -> Self {
        let parts = parts::as_parent(object.view(), trackers);
        let parent =
            Self::extract(ObjectKey::of(&parts), &parts, &|| object, trackers, former, None);
        Self { start: parent.read_start(object.view(), &parts), ..parent }
    }

    /// `former` names Trackers that have left this kind, whose revisions are still Lanyard's.
    pub(crate) fn read(
        key: ObjectKey,
        object: &Value,
        trackers: &[Arc<Tracker>],
        former: &[Arc<str>],
    ) -> Self {
        let whole = LazyCell::new(|| Compact::of(object));
        Self::extract(key, object, &|| &whole, trackers, former, None)
    }

    /// Reads the parts of a parent that a review needs. It is of no use if the allowance runs out.
    pub(crate) fn read_within(
        key: ObjectKey,
        object: View<'_>,
        trackers: &[Arc<Tracker>],
        allowance: Option<&Allowance>,
    ) -> Self {
        let parts = parts::as_parent(object, trackers);
        let compact = LazyCell::new(|| Compact::of(&parts));
        Self::extract(key, &parts, &|| &compact, trackers, &[], allowance)
    }

    fn extract(
        key: ObjectKey,
        object: &Value,
        whole: Whole<'_>,
        trackers: &[Arc<Tracker>],
        former: &[Arc<str>],
        allowance: Option<&Allowance>,
    ) -> Self {
        let matches: Box<[_]> = trackers
            .iter()
            .filter_map(|tracker| TrackerMatch::read(tracker, &key, object, whole, allowance))
            .collect();
        let names = trackers.iter().map(|tracker| &tracker.name).chain(former);
        let metadata = |field: &str| object::text(&object["metadata"][field]).to_owned();
        let conditions: Vec<_> =
            trackers.iter().filter_map(|tracker| tracker.status_condition()).collect();
        let is_kept = |condition: &&Value| conditions.contains(&object::text(&condition["type"]));
        let stored = object::items(&object["status"]["conditions"]).iter().filter(is_kept);
        let is_held = object::finalizers(object).any(|name| name.starts_with(FINALIZER_PREFIX));
        Self {
            generation: object["metadata"]["generation"].as_i64().unwrap_or_default(),
            is_controlled: object::is_controlled(object),
            finalizers: if is_held {
                object::finalizers(object).map(str::to_owned).collect()
            } else {
                Box::default()
            },
            conditions: stored.filter_map(|stored| Condition::deserialize(stored).ok()).collect(),
            essence: (matches.iter().any(|matched| matched.tracker.calls()))
                .then(|| essence(whole(), &conditions)),
            id: ObjectId::of(&key),
            key,
            resource_version: metadata("resourceVersion"),
            uid: metadata("uid"),
            created: metadata("creationTimestamp").into(),
            is_suspended: Suspension::is_asked_by(object),
            is_terminating: object::is_terminating(object),
            managed: ManagedMetadata::of_parent(object, names, stamp_paths(&matches)).pack(),
            start: Start::default(),
            former: None,
            matches,
        }
    }

    /// One resolution for each of [`Self::trackers`].
    pub(crate) fn resolve(&self, source: Source<'_>) -> Vec<Resolution> {
        self.resolve_within(source, None)
    }

    /// The same, but of no use if the allowance runs out.
    pub(crate) fn resolve_within(
        &self,
        source: Source<'_>,
        allowance: Option<&Allowance>,
    ) -> Vec<Resolution> {
        let resolve = |matched| resolve::resolve(&self.key, matched, source, allowance);
        self.matches.iter().map(resolve).collect()
    }

    /// Its resource version, or 0 if that is no number.
    pub(crate) fn version(&self) -> u64 {
        self.resource_version.parse().unwrap_or_default()
    }

    pub(crate) fn trackers(&self) -> impl Iterator<Item = &Arc<Tracker>> {
        self.matches.iter().map(|matched| &matched.tracker)
    }

    /// What it is under each Tracker that restarts it.
    pub(crate) fn workloads(&self) -> impl Iterator<Item = (&Arc<Tracker>, &Workload)> {
        (self.matches.iter())
            .filter_map(|matched| Some((&matched.tracker, matched.workload.as_deref()?)))
    }

    pub(crate) fn has_finalizer(&self, tracker: &str) -> bool {
        self.finalizers.iter().any(|name| name.strip_prefix(FINALIZER_PREFIX) == Some(tracker))
    }

    /// Its finalizers without those that no Tracker will ever finish; `None` if there are no such.
    pub(crate) fn without_orphaned_finalizers(
        &self,
        keep: impl Fn(&str) -> bool,
    ) -> Option<Vec<&str>> {
        let is_needed = |name: &str| {
            keep(name)
                || self.trackers().any(|tracker| *tracker.name == *name && tracker.finalizes())
        };
        let all = self.finalizers.iter().map(String::as_str);
        let kept: Vec<_> =
            all.filter(|name| name.strip_prefix(FINALIZER_PREFIX).is_none_or(is_needed)).collect();
        (kept.len() < self.finalizers.len()).then_some(kept)
    }

    /// The Trackers whose stamp on the pod template `before` had, and this version lacks.
    pub(crate) fn lost_restarts(&self, before: &Self) -> impl Iterator<Item = &Arc<Tracker>> {
        self.trackers().filter(|tracker| {
            tracker.stamp().is_some_and(|stamp| {
                let has = |parent: &Self| parent.managed.unpack().stamps.contains_key(&stamp.path);
                stamp.restarts() && self.uid == before.uid && has(before) && !has(self)
            })
        })
    }

    /// How many wake-ups lie between `before` and this version: new stamps, and for calls
    /// new revisions on the same basis.
    pub(crate) fn wake_ups_since(&self, before: &Self) -> usize {
        if self.managed == before.managed {
            return 0;
        }
        let managed = [before, self].map(|parent| parent.managed.unpack());
        let was_woken = |tracker: &&Arc<Tracker>| {
            if let Some(stamp) = tracker.stamp() {
                let [old, new] = managed.each_ref().map(|managed| managed.stamps.get(&stamp.path));
                return old != new && new.is_some_and(|new| revision::is_stamp_of(self.id, new));
            }
            let parts =
                managed.each_ref().map(|managed| managed.revision(&tracker.name)?.rsplit_once('.'));
            matches!(parts, [Some(old), Some(new)] if old.0 == new.0 && old.1 != new.1)
        };
        self.trackers().filter(was_woken).count()
    }

    /// Whether both ask for the same, and have the same revisions and stamps.
    pub(in crate::tracking) fn has_same_refs_and_revisions(&self, other: &Self) -> bool {
        let records = |parent: &Self| {
            let ManagedMetadata { annotations, stamps, .. } = parent.managed.unpack();
            (annotations, stamps)
        };
        self.has_same_refs(other)
            && (self.managed == other.managed || records(self) == records(other))
    }

    /// Whether both are sure to resolve alike, and have the same revisions' bases.
    pub(crate) fn has_same_refs(&self, other: &Self) -> bool {
        let is_same = |(one, two): (&TrackerMatch, &TrackerMatch)| {
            one.tracker == two.tracker
                && one.extraction == two.extraction
                && one.refs_digest == two.refs_digest
                && one.fault == two.fault
                && one.delay_fault() == two.delay_fault()
        };
        self.matches.len() == other.matches.len()
            && self.matches.iter().zip(&other.matches).all(is_same)
    }
}

pub(in crate::tracking) fn stamp_paths(
    matches: &[TrackerMatch],
) -> impl Iterator<Item = &[String]> {
    let sound = matches.iter().filter(|matched| matched.fault.is_none());
    sound
        .filter_map(|matched| matched.tracker.stamp())
        .flat_map(|stamp| stamp.paths().map(Vec::as_slice))
}

impl TrackerMatch {
    pub(in crate::tracking) fn delay_fault(&self) -> Option<&String> {
        self.workload.as_ref()?.delay.as_ref().err()
    }

    fn read(
        tracker: &Arc<Tracker>,
        key: &ObjectKey,
        object: &Value,
        whole: Whole<'_>,
        allowance: Option<&Allowance>,
    ) -> Option<Self> {
        let inputs = &Inputs::new(object, &Value::Null, allowance);
        let is_selected = tracker.selector.matches(object)
            && (!tracker.parent.is_namespace() || tracker.namespace_selector.matches(object));
        let accepted = if is_selected { inputs.holds(tracker.when.as_ref()) } else { Ok(false) };
        let has_finalizer = tracker.finalizes()
            && object::finalizers(object).any(|name| name == labels::finalizer(&tracker.name));
        let is_selected = accepted != Ok(false);
        let fault = match accepted {
            Ok(false) if !has_finalizer => return None,
            Err(cause) => Some(format!("`when` of the parent: {cause}")),
            Ok(_) => tracker
                .stamp()
                .filter(|stamp| !object::at(object, stamp.holder()).is_object())
                .map(|stamp| {
                    format!("{}: there is no pod template to restart", stamp.holder().join("."))
                }),
        };
        let extracted = |reference: &Reference| {
            (!reference.is_dependent())
                .then(|| references::collect(reference, &key.namespace, inputs))
        };
        let extraction: Vec<_> = tracker.references.iter().map(extracted).collect();
        let kept = (extraction.contains(&None) || tracker.suspend_when.is_some())
            .then(|| parts::kept(whole(), tracker));
        let refs_digest = revision::refs_digest(tracker, key, inputs, whole, &extraction);
        Some(Self {
            tracker: tracker.clone(),
            extraction,
            kept: Kept(kept.map(Box::new)),
            refs_digest,
            fault,
            workload: Workload::read(tracker, inputs).map(Box::new),
            is_selected,
            has_finalizer,
        })
    }
}

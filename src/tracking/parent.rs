//! The marks of a parent: its labels, its revisions, and when it is stamped.

use std::sync::Arc;

use serde_json::Value;

use super::{
    Ask, Content, Key, Marks, ObjectId, Tracker, ask, labels,
    revision::{self, Basis},
};
use crate::api::{Fact, ObjectKey, object};

/// All that Lanyard needs of a parent; the object itself is not kept.
#[derive(Debug)]
pub(crate) struct Parent {
    pub(crate) id: ObjectId,
    pub(crate) key: ObjectKey,
    pub(crate) resource_version: String,
    /// What it carries now, with the annotations that its Trackers stamp.
    pub(crate) marks: Marks,
    pub(crate) uses: Vec<Use>,
}

/// What one Tracker finds in a parent.
#[derive(Debug, PartialEq)]
pub(crate) struct Use {
    pub(crate) tracker: Arc<Tracker>,
    pub(crate) asks: Vec<Ask>,
    /// The hits that could not be followed, each with its field and cause.
    pub(crate) faults: Vec<String>,
}

/// What to do about a revision that is stored for the current basis.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Duty {
    /// Leave it, as admission does: replacing it would swallow a wake-up that is still owed.
    Record,
    /// Compare it and stamp the parent if it is outdated, as the loop does.
    Wake,
}

#[derive(Debug, Default)]
pub(crate) struct Plan {
    pub(crate) marks: Marks,
    /// The Trackers under which these marks stamp the parent.
    pub(crate) wakes: Vec<Arc<str>>,
    /// Whether they hold a first revision for some basis.
    pub(crate) records: bool,
}

impl Parent {
    pub(crate) fn read(key: ObjectKey, object: &Value, trackers: &[Arc<Tracker>]) -> Self {
        let uses = trackers.iter().map(|tracker| {
            let (asks, faults) = ask::collect(tracker, &key, object);
            Use { tracker: tracker.clone(), asks, faults }
        });
        let uses: Vec<_> = uses.collect();
        Self {
            id: ObjectId::of(&key),
            key,
            resource_version: object::resource_version(object).to_owned(),
            marks: marks_with_stamps(object, &uses),
            uses,
        }
    }

    /// The marks that an incoming parent starts from: those of `old`, which is `null` on create.
    ///
    /// The stamped annotation is not Lanyard's alone (`flux reconcile` writes it too), so a
    /// client's own value stands. Only a stamp that a re-applied manifest would drop or roll back
    /// is put back.
    pub(crate) fn inherited_marks(&self, old: &Value) -> Marks {
        let mut marks = marks_with_stamps(old, &self.uses);
        for annotation in stamp_annotations(&self.uses) {
            let incoming = self.marks.annotations.get(annotation);
            let latest = incoming.or(marks.annotations.get(annotation));
            if old.is_null() || !latest.is_some_and(|value| revision::is_stamp_of(self.id, value)) {
                marks.annotations.remove(annotation);
                marks
                    .annotations
                    .extend(incoming.map(|value| (annotation.to_owned(), value.clone())));
            }
        }
        marks
    }

    /// The marks that this parent should have, given those that are `stored`.
    ///
    /// The marks of a Tracker that does not apply here stay if `keep` accepts its name. A revision
    /// stays as it is while `read` cannot tell about one of its Secrets.
    pub(crate) fn plan(
        &self,
        key: &Key,
        stored: &Marks,
        duty: Duty,
        keep: impl Fn(&str) -> bool,
        read: impl Fn(&Ask) -> Option<Fact<Arc<Content>>>,
    ) -> Plan {
        let applies = |name: &str| self.uses.iter().any(|used| *used.tracker.name == *name);
        let mut plan = Plan::default();
        for name in stored.trackers().filter(|name| !applies(name) && keep(name)) {
            plan.carry_tracker(stored, name);
        }
        for annotation in stamp_annotations(&self.uses) {
            plan.carry_annotation(stored, annotation);
        }
        for Use { tracker, asks, .. } in &self.uses {
            plan.marks.flag(labels::tracker_label(&tracker.name));
            for ask in asks {
                plan.marks.flag(labels::reference_label(ask.id));
            }
            // A revision covers the parent's name, which `generateName` leaves for later.
            let Some(stamp_annotation) =
                tracker.stamp_annotation.as_ref().filter(|_| !self.key.name.is_empty())
            else {
                continue;
            };
            let annotation = labels::revision_annotation(&tracker.name);
            plan.carry_annotation(stored, &annotation);
            let basis = Basis::new(key, self.id, &tracker.name, asks);
            let comparable =
                stored.annotations.get(&annotation).filter(|stored| basis.underlies(stored));
            if comparable.is_some() && duty == Duty::Record {
                continue;
            }
            let Some(revision) = basis.revision(&read) else {
                continue;
            };
            plan.records |= comparable.is_none();
            if comparable.is_some_and(|stored| *stored != revision) {
                let previous = plan.marks.annotations.get(stamp_annotation).map(String::as_str);
                let stamp = revision::next_stamp(key, self.id, previous, &revision);
                plan.marks.annotations.insert(stamp_annotation.clone(), stamp);
                plan.wakes.push(tracker.name.clone());
            }
            plan.marks.annotations.insert(annotation, revision);
        }
        plan
    }

    pub(crate) fn asks(&self) -> impl Iterator<Item = &Ask> {
        self.uses.iter().flat_map(|used| &used.asks)
    }
}

impl Plan {
    fn carry_annotation(&mut self, stored: &Marks, annotation: &str) {
        if let Some(value) = stored.annotations.get(annotation) {
            self.marks.annotations.insert(annotation.to_owned(), value.clone());
        }
    }

    fn carry_tracker(&mut self, stored: &Marks, tracker: &str) {
        self.marks.flag(labels::tracker_label(tracker));
        self.carry_annotation(stored, &labels::revision_annotation(tracker));
        // Nothing says which Tracker a reference label is from.
        for label in stored.labels.keys().filter(|key| key.starts_with(labels::REFERENCE_PREFIX)) {
            self.marks.flag(label.clone());
        }
    }
}

fn stamp_annotations(uses: &[Use]) -> impl Iterator<Item = &str> {
    uses.iter().filter_map(|used| used.tracker.stamp_annotation.as_deref())
}

fn marks_with_stamps(object: &Value, uses: &[Use]) -> Marks {
    let mut marks = Marks::of(object);
    let revisions = uses.iter().map(|used| labels::revision_annotation(&used.tracker.name));
    for annotation in stamp_annotations(uses).map(str::to_owned).chain(revisions) {
        if let Some(value) = object["metadata"]["annotations"][&annotation].as_str() {
            marks.annotations.insert(annotation, value.to_owned());
        }
    }
    marks
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::tracking::fixtures::{STAMP, content, database, key, parent};

    const REVISION: &str = "revision.lanyard.dev/t";

    /// One pass of the loop over `object`. Returns whether it stamped.
    fn reconcile_under(key: &Key, object: &mut Value, secret: &Fact<Arc<Content>>) -> bool {
        let parent = parent(object);
        let plan = parent.plan(key, &parent.marks, Duty::Wake, |_| false, |_| Some(secret.clone()));
        parent.marks.rewrite(&plan.marks, object);
        !plan.wakes.is_empty()
    }

    fn reconcile(object: &mut Value, data: &Value) -> bool {
        reconcile_under(&key(), object, &content("db", data))
    }

    fn annotation(object: &Value, key: &str) -> Value {
        object["metadata"]["annotations"][key].clone()
    }

    #[test]
    fn the_stored_revision_and_stamp_formats_are_stable() {
        let mut object = database("orders", &json!([{"name": "db", "key": "password"}]));
        reconcile(&mut object, &json!({"password": "dHdv"}));
        reconcile(&mut object, &json!({"password": "b25l"}));
        assert_eq!(
            annotation(&object, REVISION),
            "v1.74b0eaea.8151a9548a141ebffce721d2e6650b8b.556bf0a435ec61c470ae87a6936fd0f2"
        );
        assert_eq!(annotation(&object, STAMP), "lanyard-ea9a511e-88db7c29d5e1555c139e0e38f804d511");
    }

    #[test]
    fn only_a_change_in_a_used_key_wakes() {
        let mut object = database("orders", &json!([{"name": "db", "key": "a"}]));
        assert!(!reconcile(&mut object, &json!({"a": "1"})), "first sight");
        assert!(!reconcile(&mut object, &json!({"a": "1", "b": "1"})), "unused key");
        assert!(reconcile(&mut object, &json!({"a": "2", "b": "1"})));
        assert!(!reconcile(&mut object, &json!({"a": "2", "b": "1"})), "already acted on");
        assert!(reconcile(&mut object, &json!({"b": "1"})), "key removed");
        assert!(reconcile_under(&key(), &mut object, &Fact::Absent), "Secret deleted");
    }

    #[test]
    fn a_rollback_gets_a_stamp_of_its_own() {
        let mut object = database("orders", &json!(["db"]));
        let stamps = ["1", "2", "1", "2"].map(|value| {
            reconcile(&mut object, &json!({"a": value}));
            annotation(&object, STAMP)
        });
        assert_ne!(stamps[1], stamps[3]);
    }

    #[test]
    fn another_basis_or_key_is_recorded_without_a_stamp() {
        let mut object = database("orders", &json!(["db"]));
        reconcile(&mut object, &json!({"a": "1"}));
        let first = annotation(&object, REVISION);
        object["spec"]["secrets"] = json!([{"name": "db", "key": "a"}]);
        assert!(!reconcile(&mut object, &json!({"a": "2"})));
        let second = annotation(&object, REVISION);
        assert!(!reconcile_under(&Key::new(b"new"), &mut object, &Fact::Absent));
        assert!(first != second && second != annotation(&object, REVISION));
    }

    #[test]
    fn a_failed_read_changes_nothing() {
        let mut object = database("orders", &json!(["db"]));
        reconcile(&mut object, &json!({"a": "1"}));
        let before = object.clone();
        reconcile_under(&key(), &mut object, &Fact::Failed("timeout".to_owned()));
        assert_eq!(object, before);
    }

    #[test]
    fn admission_leaves_an_owed_wake_up_to_the_loop() {
        let mut old = database("orders", &json!(["db"]));
        reconcile(&mut old, &json!({"a": "1"}));
        let incoming = parent(&database("orders", &json!(["db"])));
        let changed = |_: &Ask| Some(content("db", &json!({"a": "2"})));
        let plan =
            incoming.plan(&key(), &incoming.inherited_marks(&old), Duty::Record, |_| true, changed);
        assert_eq!(plan.marks, Marks::of(&old));
    }

    #[test]
    fn a_stamp_is_restored_but_a_clients_own_value_stands() {
        let (stamp, older) =
            (format!("lanyard-ea9a511e-{:032}", 2), format!("lanyard-ea9a511e-{:032}", 1));
        let (stamp, older, own) = (Some(stamp.as_str()), Some(older.as_str()), Some("2026-01-01"));
        let with = |value: Option<&str>| {
            let mut object = database("orders", &json!([]));
            object["metadata"]["annotations"] = json!({STAMP: value});
            object
        };
        let copied = format!("lanyard-00000000-{:032}", 3);
        let copied = Some(copied.as_str());
        for (old, incoming, expected) in [
            (stamp, None, stamp),
            (stamp, older, stamp),
            (stamp, own, own),
            (own, None, None),
            (own, older, own),
            (stamp, copied, copied),
        ] {
            let marks = parent(&with(incoming)).inherited_marks(&with(old));
            assert_eq!(
                marks.annotations.get(STAMP).map(String::as_str),
                expected,
                "{old:?} {incoming:?}"
            );
        }
    }

    #[test]
    fn the_marks_of_a_tracker_that_is_gone_go_unless_it_is_kept() {
        let mut object = database("orders", &json!(["db"]));
        reconcile(&mut object, &json!({"a": "1"}));
        let orphan = Parent::read(ObjectKey::of(&object), &object, &[]);
        let plan =
            |keep: bool| orphan.plan(&key(), &orphan.marks, Duty::Wake, |_| keep, |_| None).marks;
        assert_eq!(plan(true), Marks::of(&object));
        assert_eq!(plan(false), Marks::default());
    }
}

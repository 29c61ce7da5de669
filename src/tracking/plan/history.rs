//! A workload that was deleted with `--cascade=orphan`, and is now created again.
//!
//! Its manifest has no stamp, so its controller would take the template for a new one and replace
//! the pods. The revisions that it left behind still have the stamp, and copies of its records.

use std::{sync::Arc, time::Duration};

use serde::Deserialize;
use serde_json::{Value, json};

use crate::{
    api::{Fact, LabelSelector, TypeRef, object},
    compact::View,
    labels,
    tracking::{
        Arrears, ManagedMetadata, Moment, Parent, Query, QueryResult, Source, WatchSpec,
        format::revision, plan::doubts::Doubt,
    },
};

impl Parent {
    /// Adds to `stored` and `arrears` what the newest orphaned revision tells of the pods. Returns
    /// that revision, with the template at the place that it has in the workload.
    pub(crate) fn adopt_orphan(
        &self,
        object: View<'_>,
        stored: &mut ManagedMetadata,
        arrears: &mut Arrears,
        source: Source<'_>,
    ) -> Option<Value> {
        if self.workloads().next().is_none() || self.is_controlled || self.key.name.is_empty() {
            return None;
        }
        let orphan = self.newest_orphan(object, source)?;
        let created =
            Moment::exact(Moment::of_write(&orphan, &[]).time() + Duration::from_secs(1), 0);
        for (tracker, _) in self.workloads() {
            let stamp = tracker.stamp()?;
            if !stored.stamps.contains_key(&stamp.path)
                && revision::is_stamp_of(self.id, object::text(object::at(&orphan, &stamp.path)))
            {
                let marks = stamp.paths().filter_map(|path| {
                    Some((path.clone(), object::at(&orphan, path).as_str()?.to_owned()))
                });
                stored.stamps.extend(marks);
            }
            for record in [labels::revision_annotation, labels::inputs_annotation]
                .map(|key| key(&tracker.name))
            {
                let text = orphan["metadata"]["annotations"][&record].as_str();
                stored.annotations.extend(text.map(|text| (record, text.to_owned())));
            }
            // A revision from before Lanyard was installed has no records.
            arrears.doubts.insert(tracker.name.clone(), Doubt::after(created));
        }
        Some(orphan)
    }

    fn newest_orphan(&self, object: View<'_>, source: Source<'_>) -> Option<Value> {
        let selector =
            LabelSelector::deserialize(object.at(["spec", "selector"]).to_tree()).ok()?;
        if selector.is_empty() || selector.validate().is_err() {
            return None;
        }
        let is_deployment = self.key.is_of(&TypeRef::new("apps/v1", "Deployment"));
        let kind = if is_deployment { "ReplicaSet" } else { "ControllerRevision" };
        let namespace = self.key.namespace.clone();
        let watch_spec = WatchSpec {
            kind: TypeRef::new("apps/v1", kind),
            namespace: namespace.clone(),
            selector,
        };
        let Fact::Found(QueryResult::Selection(history)) =
            source(&Query::Selection(Arc::new(watch_spec), namespace))?
        else {
            return None;
        };
        let number = |revision: &Value| {
            let counter = &revision["metadata"]["annotations"]["deployment.kubernetes.io/revision"];
            revision["revision"].as_i64().or_else(|| object::text(counter).parse().ok())
        };
        let revisions = history.iter().map(|revision| revision.view());
        let mut newest = revisions.filter(|one| !object::is_controlled(one)).max_by_key(number)?;
        if !is_deployment {
            newest["spec"] = newest["data"]["spec"].take();
        }
        let added = json!({"$patch": null, "metadata": {"labels": {"pod-template-hash": null}}});
        json_patch::merge(&mut newest, &json!({"spec": {"template": added}}));
        Some(newest)
    }
}

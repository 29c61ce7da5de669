//! The stamp of a workload that was deleted with `--cascade=orphan`, and is now created again.
//!
//! Its manifest has no stamp, so its controller would take the template for a new one and replace
//! the pods. The revisions that it left behind still have the stamp.

use std::sync::Arc;

use serde::Deserialize;
use serde_json::Value;

use crate::{
    api::{Fact, LabelSelector, TypeRef, object},
    compact::View,
    tracking::{ManagedMetadata, Parent, Query, QueryResult, Source, WatchSpec, format::revision},
};

impl Parent {
    /// Adds to `managed` the restart stamps that it lacks and the newest orphaned revision has.
    pub(crate) fn adopt_stamps(
        &self,
        object: View<'_>,
        managed: &mut ManagedMetadata,
        source: Source<'_>,
    ) {
        let stamps = self.trackers().filter_map(|tracker| tracker.stamp());
        let lacking: Vec<_> = stamps
            .filter(|stamp| stamp.restarts() && !managed.stamps.contains_key(&stamp.path))
            .collect();
        if lacking.is_empty() || self.is_controlled || self.key.name.is_empty() {
            return;
        }
        let former = self.newest_orphan(object, source).unwrap_or_default();
        for stamp in lacking {
            let value = object::text(object::at(&former, &stamp.path));
            if revision::is_stamp_of(self.id, value) {
                managed.stamps.insert(stamp.path.clone(), value.to_owned());
            }
        }
    }

    /// The workload's last template, at the place that it has in the workload.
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
        Some(if is_deployment { newest } else { newest["data"].take() })
    }
}

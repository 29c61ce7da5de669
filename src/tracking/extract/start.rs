//! When a parent's operator, or its pods, last had cause to read its inputs.
//!
//! That matters only while the parent has no revision: content that is newer may have been missed.

use std::hash::{DefaultHasher, Hash, Hasher};

use serde_json::Value;

use crate::{
    api::object,
    compact::View,
    tracking::{ManagedMetadata, Moment, Parent},
};

#[derive(Clone, Copy, Debug, Default)]
pub(in crate::tracking) struct Start {
    pub(in crate::tracking) moment: Moment,
    /// Of the pod template, or else of the generation and the references. It is never stored.
    cause: u64,
}

impl Parent {
    /// From the object alone. `parts` has its `metadata`.
    pub(super) fn read_start(&self, whole: View<'_>, parts: &Value) -> Start {
        let mut cause = DefaultHasher::new();
        let template = self.workloads().find_map(|(tracker, _)| Some(tracker.stamp()?.holder()));
        if let Some(path) = template {
            whole.at(path).hash(&mut cause);
        } else {
            self.generation.hash(&mut cause);
            self.matches.iter().for_each(|matched| matched.refs_digest.hash(&mut cause));
        }
        // A manager's time moves with any write of its own, so the narrowest bound counts.
        let fields: &[_] = match template {
            _ if self.generation == 1 => &[],
            Some([spec, template]) if spec == "spec" && template == "template" => {
                &["/f:spec/f:template"]
            }
            _ if self.generation == 0 => &[""],
            _ => &["/f:spec"],
        };
        let moment = Moment::of_write(parts, fields);
        let is_last_write = object::items(&parts["metadata"]["managedFields"]).len() <= 1
            && ManagedMetadata::of(parts) == ManagedMetadata::default();
        Start {
            moment: if is_last_write { moment } else { moment.without_version() },
            cause: cause.finish(),
        }
    }

    /// Adds what only the version `before` can tell. `is_event` says that none lies between the two.
    pub(crate) fn succeed(&mut self, before: Option<&Self>, is_event: bool) {
        let is_same_start = |before: &&Self| {
            before.uid == self.uid
                && (before.resource_version == self.resource_version
                    || before.start.cause == self.start.cause
                        && !before.matches.is_empty()
                        && self.wake_ups_since(before) == 0)
        };
        if let Some(before) = before.filter(is_same_start) {
            self.start.moment = before.start.moment;
        } else if is_event {
            self.start.moment = Moment::exact(self.start.moment.time(), self.version());
        }
    }
}

//! The objects that a hook owns.

mod read;
mod write;

use serde_json::{Value, json};

use super::invoke::Invocation;
use crate::{
    api::{FIELD_MANAGER, object},
    tracking::{
        Parent, Tracker,
        owner::{self, Creator},
    },
};

/// Not Lanyard's own, whose writes skip its webhooks: attachments are admitted like anyone's.
fn field_manager(tracker: &Tracker) -> String {
    format!("{FIELD_MANAGER}-{}", tracker.name)
}

impl Invocation<'_> {
    /// Adds the owner labels and the ownerReference.
    fn mark(&self, object: &mut Value, parent: &Parent, owner: &Value) {
        owner::attach(object, parent, &self.tracker.name);
        let others = object::items(&object["metadata"]["ownerReferences"]).iter();
        let others = others.filter(|other| other["uid"] != *parent.uid).cloned();
        let controller = json!({
            "apiVersion": owner["apiVersion"], "kind": owner["kind"],
            "name": parent.key.name, "uid": parent.uid, "controller": true,
        });
        object["metadata"]["ownerReferences"] = others.chain([controller]).collect();
    }
}

fn is_of(object: &Value, parent: &Parent, tracker: &Tracker) -> bool {
    let mut owners = object::items(&object["metadata"]["ownerReferences"]).iter();
    // Deleting the parent with `--cascade=orphan` takes the reference off.
    let is_orphaned = parent.is_terminating && !owners.any(|owner| owner["uid"] == *parent.uid);
    !is_orphaned && Creator::of(object).is_some_and(|creator| creator.is(parent, &tracker.name))
}

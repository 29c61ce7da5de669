//! The objects that a hook or `generate` owns.

mod generated;
mod read;
mod write;

use std::collections::BTreeSet;

use serde_json::{Value, json};

use super::invoke::Invocation;
use crate::{
    api::object,
    compact::Compact,
    tracking::{
        Digest, Parent, Tracker, attachment,
        owner::{self, Creator},
    },
};

impl Invocation<'_> {
    fn manager(&self) -> String {
        attachment::field_manager(&self.tracker.name)
    }

    fn state_of(&self, object: &Value) -> Digest {
        attachment::state(&self.cache.installation.key, &Compact::of(object))
    }

    /// Tells the cache of a write at once, since the watch may be behind when the next call is made.
    fn remember(&self, written: &Value) -> Digest {
        let state = self.state_of(written);
        self.cache.attachments().put_written(written, state);
        state
    }

    /// Adds the owner labels and the ownerReference.
    fn mark(&self, object: &mut Value, parent: &Parent, owner: &Value, via: &BTreeSet<String>) {
        owner::attach(object, parent, &self.tracker.name, via);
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

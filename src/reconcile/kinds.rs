//! What the workers need to know of each kind of parent.

use std::{collections::HashMap, sync::Arc};

use serde_json::Value;

use super::{Loop, calls::Lanes, failures::Halt, hook::HttpHook, watches::KindTrackers};
use crate::{
    api::{ObjectKey, object},
    cluster::Resource,
    tracking::Parent,
};

pub(super) struct Kind {
    pub(super) resource: Arc<Resource>,
    pub(super) trackers: KindTrackers,
    /// Both by Tracker.
    pub(super) hooks: HashMap<Arc<str>, Arc<HttpHook>>,
    pub(super) lanes: HashMap<Arc<str>, Lanes>,
}

impl Kind {
    pub(super) fn parent(&self, object: &Value) -> Parent {
        self.trackers.parent(object)
    }
}

impl Loop {
    pub(super) fn put_kind(&self, resource: &Arc<Resource>, trackers: &KindTrackers) {
        let calling = || trackers.current.iter().filter(|tracker| tracker.calls());
        let hooks = calling().filter_map(|tracker| {
            Some((tracker.name.clone(), Arc::new(HttpHook::new(tracker, tracker.hook()?))))
        });
        let kind = Kind {
            resource: resource.clone(),
            trackers: trackers.clone(),
            hooks: hooks.collect(),
            lanes: calling().map(|tracker| (tracker.name.clone(), Lanes::default())).collect(),
        };
        let mut kinds = self.kinds.lock();
        kinds.retain(|known| !known.resource.kind.is_same_kind(&resource.kind));
        kinds.push(Arc::new(kind));
    }

    pub(super) fn kind_of(&self, parent: &ObjectKey) -> Option<Arc<Kind>> {
        self.kinds.lock().iter().find(|kind| parent.is_of(&kind.resource.kind)).cloned()
    }

    /// Parents are not kept whole, so this is a live read.
    pub(super) async fn read_parent(&self, key: &ObjectKey) -> Result<(Arc<Kind>, Value), Halt> {
        let kind = self.kind_of(key).ok_or(Halt::Outdated)?;
        let read = self.installation.client.get(&kind.resource, &key.namespace, &key.name).await;
        let mut parent = read.map_err(Halt::of("read", key))?.ok_or(Halt::Outdated)?;
        object::drop_metadata(&mut parent, &["managedFields"]);
        Ok((kind, parent))
    }
}

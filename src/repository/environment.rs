//! The objects that one cluster gets, as one another's surroundings.

use std::{
    collections::{BTreeSet, HashSet},
    path::{Path, PathBuf},
};

use serde_json::Value;

use super::{Manifest, copiers, unseen::Unseen};
use crate::{
    admission::{Definitions, OfflineCluster},
    api::{ObjectKey, TypeRef, object},
    compact::Compact,
    definitions::shipped::made::{self, Made},
};

/// What is deployed together.
pub(crate) struct Environment {
    /// Its root's folder. Empty for the files that no root reaches.
    pub(crate) name: String,
    pub(crate) manifests: Vec<Manifest>,
    pub(super) unseen: Vec<Unseen>,
    /// The Secrets that must be there before anything is deployed.
    pub(super) bootstrapped: Vec<ObjectKey>,
    /// The files that its root reaches, and their folders.
    pub(super) paths: HashSet<PathBuf>,
    /// Its files that nothing is known to deploy as they are. Something else may complete them.
    pub(super) parts: HashSet<PathBuf>,
}

impl Environment {
    pub(super) fn is_root(&self) -> bool {
        !self.name.is_empty()
    }

    /// Makes its `objects`, and what they have made, one another's Namespaces, parents and related
    /// objects. They are not params: what is checked must not choose how strictly.
    pub(crate) fn furnish(
        &self,
        world: &mut OfflineCluster,
        objects: &[(&Path, &Value)],
        definitions: &Definitions,
    ) {
        let sources: Vec<_> =
            definitions.bindings.iter().filter_map(|it| it.param_source()).collect();
        let mut tracked = BTreeSet::new();
        for tracker in &definitions.trackers {
            let kinds = tracker.watch_specs().into_iter().map(|watch_spec| watch_spec.kind);
            tracked.extend(kinds.chain([tracker.parent.clone()]));
        }
        let add = |world: &mut OfflineCluster, file: &Path, object: &Value| {
            let kind = TypeRef::of(object);
            let is_tracked = kind.is_namespace() || tracked.iter().any(|it| it.is_same_kind(&kind));
            let is_param = sources.iter().any(|source| {
                source.kind.is_same_kind(&kind) && source.selects(Compact::of(object).view())
            });
            if is_tracked || kind.holds_data() || kind.kind == "ReferenceGrant" {
                world.add_from(file, object.clone(), is_tracked && !is_param);
            }
        };
        for (file, object) in objects {
            add(world, file, object);
        }
        let others = for_makers(world, objects);
        let mut all_made: Vec<(&Path, Made)> = Vec::new();
        for (file, object) in objects {
            let made = made::by(object, &definitions.trackers, &others);
            all_made.extend(made.into_iter().map(|made| (*file, made)));
        }
        let by_hand = |key: &ObjectKey| Made { merges: true, ..Made::with_any_keys(key.clone()) };
        all_made.extend(self.bootstrapped.iter().map(|key| (Path::new(""), by_hand(key))));
        all_made.sort_by_key(|(_, made)| made.merges);
        let make = |world: &mut OfflineCluster, file: &Path, made: Made| {
            if made.creates
                && !(made.merges && world.has(&made.key))
                && let Some(object) = made.object()
            {
                add(world, file, &object);
            }
            if made.merges {
                world.add_keys(made.key, made.keys);
            }
        };
        for (file, made) in all_made {
            make(world, file, made);
        }
        for copy in copiers::copies(world, &others) {
            make(world, Path::new(""), copy);
        }
    }
}

/// The stores, and each Namespace that is given or has an object in it.
fn for_makers(world: &OfflineCluster, objects: &[(&Path, &Value)]) -> Vec<Value> {
    let kind = TypeRef::new("v1", "Namespace");
    let mut names: BTreeSet<_> = objects.iter().map(|(_, it)| object::namespace(it)).collect();
    names.extend(world.keys_of(&kind).into_iter().map(|key| &*key.name));
    let find = |name| world.find(&kind, &ObjectKey::new("", &kind.kind, "", name), Path::new(""));
    let namespaces =
        names.into_iter().filter(|it| !it.is_empty()).filter_map(find).map(|it| it.to_tree());
    let stores = objects.iter().map(|(_, it)| *it).filter(|it| made::is_store(&TypeRef::of(it)));
    namespaces.chain(stores.cloned()).collect()
}

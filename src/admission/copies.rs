//! Objects that a repository has more than once, as in a folder for each environment.

use std::{
    collections::{BTreeMap, HashMap},
    path::{Path, PathBuf},
    sync::Arc,
};

use crate::{
    api::{ObjectKey, TypeRef},
    compact::Compact,
};

#[derive(Clone, Default)]
pub(super) struct Copies {
    /// For each file and each folder above it: the least deep copy in there, and its depth.
    nearest: BTreeMap<ObjectKey, HashMap<PathBuf, (usize, Arc<Compact>)>>,
}

impl Copies {
    /// Of two that are equally near, the later one counts.
    pub(super) fn add(&mut self, key: ObjectKey, file: &Path, object: &Arc<Compact>) {
        let nearest = self.nearest.entry(key).or_default();
        for (depth, place) in places(file).enumerate() {
            if nearest.get(place).is_none_or(|(other, _)| depth <= *other) {
                nearest.insert(place.to_owned(), (depth, object.clone()));
            }
        }
    }

    pub(super) fn has(&self, key: &ObjectKey) -> bool {
        self.nearest.contains_key(key)
    }

    pub(super) fn nearest(&self, key: &ObjectKey, file: &Path) -> Option<&Arc<Compact>> {
        let copies = self.nearest.get(key)?;
        places(file).find_map(|place| copies.get(place)).map(|(_, object)| object)
    }

    pub(super) fn keys_of(&self, kind: &TypeRef) -> impl Iterator<Item = &ObjectKey> {
        let from = self.nearest.range(ObjectKey::new(kind.group(), &kind.kind, "", "")..);
        from.map(|(key, _)| key).take_while(|key| key.is_of(kind))
    }
}

/// The last is one that absolute and relative paths share.
fn places(file: &Path) -> impl Iterator<Item = &Path> {
    file.ancestors().chain(file.is_absolute().then_some(Path::new("")))
}

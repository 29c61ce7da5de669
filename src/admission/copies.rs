//! Objects that a repository has more than once, as in a folder for each environment.

use std::{
    collections::{HashMap, HashSet},
    path::{Path, PathBuf},
    sync::Arc,
};

use parking_lot::RwLock;

use super::{Answer, ClusterCache, Lookup};
use crate::{
    api::{Fact, ObjectKey},
    compact::Compact,
    tracking::{Index, Key, Query, QueryResult, Related},
};

#[derive(Clone, Default)]
pub(super) struct Copies {
    /// For each file and each folder above it: the least deep copy in there, and its depth.
    nearest: HashMap<ObjectKey, HashMap<PathBuf, (usize, Arc<Compact>)>>,
    repeated: HashSet<ObjectKey>,
}

impl Copies {
    /// Of two that are equally near, the later one counts.
    pub(super) fn add(&mut self, key: ObjectKey, file: &Path, object: &Arc<Compact>) {
        if self.has(&key) {
            self.repeated.insert(key.clone());
        }
        let nearest = self.nearest.entry(key).or_default();
        for (depth, place) in file.ancestors().enumerate() {
            if nearest.get(place).is_none_or(|(other, _)| depth <= *other) {
                nearest.insert(place.to_owned(), (depth, object.clone()));
            }
        }
    }

    pub(super) fn has(&self, key: &ObjectKey) -> bool {
        self.nearest.contains_key(key)
    }

    /// `None` unless there is a choice.
    fn nearest(&self, key: &ObjectKey, file: &Path) -> Option<&Arc<Compact>> {
        let places = self.nearest.get(self.repeated.get(key)?)?;
        file.ancestors().find_map(|place| places.get(place)).map(|(_, object)| object)
    }
}

/// A cluster as the object in one file would find it: with the copies that are nearest to that file.
pub(super) struct Viewpoint<'a> {
    pub(super) cluster: &'a dyn ClusterCache,
    pub(super) copies: &'a Copies,
    pub(super) file: &'a Path,
    pub(super) lacks_values: bool,
}

impl Viewpoint<'_> {
    fn nearest(&self, query: &Query) -> Option<Fact<QueryResult>> {
        let Query::Object(_, key) = query else { return None };
        let related = Related::of_stored(self.key(), self.copies.nearest(key, self.file)?);
        Some(Fact::Found(QueryResult::Object(related.into())))
    }
}

impl ClusterCache for Viewpoint<'_> {
    fn key(&self) -> &Key {
        self.cluster.key()
    }

    fn own_user(&self) -> Option<&str> {
        self.cluster.own_user()
    }

    fn index(&self) -> &RwLock<Index> {
        self.cluster.index()
    }

    fn answer(&self, lookup: &Lookup) -> Option<Answer> {
        match lookup {
            Lookup::Related(query) if let Some(fact) = self.nearest(query) => {
                Some(Answer::Related(fact))
            }
            _ => self.cluster.answer(lookup),
        }
    }

    fn cached(&self, query: &Query) -> Option<Fact<QueryResult>> {
        self.nearest(query).or_else(|| self.cluster.cached(query))
    }

    fn lacks_values(&self) -> bool {
        self.lacks_values
    }
}

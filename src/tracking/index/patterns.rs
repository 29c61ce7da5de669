//! The names that parents' patterns match.
//!
//! No watch sees a Secret without the label, so a sweep lists the names in its namespace. Between
//! sweeps, admission labels a new match, and the watch then reports it.

use std::{
    collections::{BTreeSet, HashMap},
    sync::Arc,
};

use super::{Index, Work, links::Target};
use crate::{
    api::{Fact, ObjectKey},
    tracking::{NamePattern, ObjectId, QueryResult},
};

/// By the id of a kind and a namespace, with no name.
#[derive(Default)]
pub(super) struct Patterns(HashMap<ObjectId, HashMap<Arc<NamePattern>, Matches>>);

struct Matches {
    is_match: Box<dyn Fn(&str) -> bool + Send + Sync>,
    names: BTreeSet<String>,
    /// `None` before the first sweep. A later failure leaves a success standing.
    swept: Option<Result<(), String>>,
}

fn sweep_id(kind: &str, namespace: &str) -> ObjectId {
    ObjectId::new("", kind, namespace, "")
}

impl NamePattern {
    fn sweep_id(&self) -> ObjectId {
        sweep_id(&self.kind.kind, &self.namespace)
    }

    fn id_of(&self, name: &str) -> ObjectId {
        ObjectId::new("", &self.kind.kind, &self.namespace, name)
    }
}

impl Patterns {
    pub(super) fn get(&self, pattern: &NamePattern) -> Option<Fact<QueryResult>> {
        let Matches { names, swept, .. } = self.0.get(&pattern.sweep_id())?.get(pattern)?;
        Some(match swept.clone()? {
            Ok(()) => Fact::Found(QueryResult::Names(names.iter().cloned().collect())),
            Err(cause) => Fact::failed(cause),
        })
    }

    pub(super) fn matching(&self, key: &ObjectKey) -> Vec<Arc<NamePattern>> {
        if self.0.is_empty() {
            return Vec::new();
        }
        let all = self.0.get(&sweep_id(&key.kind, &key.namespace)).into_iter().flatten();
        let matching = all.filter(|(_, matches)| (matches.is_match)(&key.name));
        matching.map(|(pattern, _)| pattern.clone()).collect()
    }

    fn matches_mut(&mut self, pattern: &NamePattern) -> Option<&mut Matches> {
        self.0.get_mut(&pattern.sweep_id())?.get_mut(pattern)
    }
}

impl Index {
    /// The patterns that one list of names serves. They share a kind and a namespace.
    pub(crate) fn patterns_to_sweep(&self, id: ObjectId) -> Vec<Arc<NamePattern>> {
        self.store.patterns.0.get(&id).into_iter().flat_map(HashMap::keys).cloned().collect()
    }

    pub(crate) fn put_swept(
        &mut self,
        pattern: &Arc<NamePattern>,
        found: Result<Vec<String>, String>,
    ) {
        let Some(matches) = self.store.patterns.matches_mut(pattern) else { return };
        let before = (matches.swept.clone(), matches.names.clone());
        match found {
            Ok(names) => {
                // The watch may be ahead of the list.
                matches.names.retain(|name| self.store.tracked.contains_key(&pattern.id_of(name)));
                matches.names.extend(names);
                matches.swept = Some(Ok(()));
            }
            Err(_) if matches.swept == Some(Ok(())) => {}
            Err(cause) => matches.swept = Some(Err(cause)),
        }
        if (&before.0, &before.1) != (&matches.swept, &matches.names) {
            self.queue_parents_of(pattern);
        }
    }

    /// Adds a labelled object to the patterns that match it.
    pub(super) fn put_name(&mut self, key: &ObjectKey) {
        for pattern in self.store.patterns.matching(key) {
            let matches = self.store.patterns.matches_mut(&pattern);
            if matches.is_some_and(|matches| matches.names.insert(key.name.clone())) {
                self.queue_parents_of(&pattern);
            }
        }
    }

    /// Starts or ends the sweeps for a pattern whose Trackers have changed.
    pub(super) fn follow_pattern(&mut self, pattern: &Arc<NamePattern>) {
        let id = pattern.sweep_id();
        let patterns = self.store.patterns.0.entry(id).or_default();
        let matches = patterns.entry(pattern.clone()).or_insert_with(|| {
            self.changes.sweeps.push(id);
            Matches { is_match: Box::new(pattern.matcher()), names: BTreeSet::new(), swept: None }
        });
        let names = matches.names.iter();
        self.changes.work.extend(names.map(|name| Work::Related(pattern.id_of(name))));
        if self.dependents.of(&Target::Names(pattern.clone())).is_empty() {
            patterns.remove(pattern);
            if patterns.is_empty() {
                self.store.patterns.0.remove(&id);
            }
        }
    }

    fn queue_parents_of(&mut self, pattern: &Arc<NamePattern>) {
        let parents = self.dependents.parents(&Target::Names(pattern.clone()));
        self.changes.work.extend(parents.map(Work::Parent));
    }
}

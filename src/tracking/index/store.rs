//! What the watches and the live reads have shown of related objects.

use std::{
    collections::{BTreeSet, HashMap},
    sync::{Arc, OnceLock},
};

use super::patterns::Patterns;
use crate::{
    api::{Fact, ObjectKey, TypeRef},
    tracking::{ObjectId, Query, QueryResult, Related, Selection, WatchSpec},
};

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) enum WatchStatus {
    #[default]
    Unread,
    /// Every object has been reported. A later failure leaves it so, and what it has goes stale.
    Synced {
        namespaced: bool,
    },
    NotInstalled,
    Failed(String),
}

#[derive(Default)]
pub(super) struct Store {
    /// The Secrets and ConfigMaps that carry the tracked label, whether or not they are wanted.
    pub(super) tracked: HashMap<ObjectId, Arc<Related>>,
    /// Those that parents name, while the watch lacks them. Nothing orders a read and the watch, so a
    /// read counts for no longer than that.
    pub(super) probes: HashMap<ObjectId, Box<Probe>>,
    pub(super) watch_specs: HashMap<WatchSpec, Members>,
    pub(super) patterns: Patterns,
    /// With no cluster, what is not here does not exist.
    pub(super) is_exhaustive: bool,
}

pub(super) struct Probe {
    pub(super) key: ObjectKey,
    pub(super) result: Option<Fact<Arc<Related>>>,
    /// Whether the object may have come since the last read began.
    pub(super) is_doubted: bool,
}

impl Probe {
    pub(super) fn is_missing(&self) -> bool {
        matches!(self.result, Some(Fact::Absent))
    }
}

#[derive(Default)]
pub(super) struct Members {
    pub(super) state: WatchStatus,
    pub(super) objects: HashMap<ObjectId, Arc<Related>>,
    by_namespace: HashMap<String, Group>,
    /// All of them, from the first look-up until the next change.
    selection: OnceLock<Selection>,
}

/// The members in one namespace.
#[derive(Default)]
struct Group {
    ids: BTreeSet<ObjectId>,
    selection: OnceLock<Selection>,
}

impl Members {
    pub(super) fn put(&mut self, related: Arc<Related>) {
        self.changing(&related.key).ids.insert(related.id);
        self.objects.insert(related.id, related);
    }

    pub(super) fn remove(&mut self, key: &ObjectKey, id: ObjectId) {
        self.objects.remove(&id);
        let ids = &mut self.changing(key).ids;
        ids.remove(&id);
        if ids.is_empty() {
            self.by_namespace.remove(&key.namespace);
        }
    }

    /// Drops the selections that the object is in, and returns its group.
    fn changing(&mut self, key: &ObjectKey) -> &mut Group {
        let group = self.by_namespace.entry(key.namespace.clone()).or_default();
        self.selection.take();
        group.selection.take();
        group
    }

    /// All of them if `namespace` is empty.
    pub(super) fn within(&self, namespace: &str) -> Selection {
        if namespace.is_empty() {
            return self.selection.get_or_init(|| self.objects.values().cloned().collect()).clone();
        }
        let Some(Group { ids, selection }) = self.by_namespace.get(namespace) else {
            return Selection::default();
        };
        let members = || ids.iter().filter_map(|id| self.objects.get(id).cloned()).collect();
        selection.get_or_init(members).clone()
    }

    /// Answers with `read`, if the watch can.
    fn answer(&self, read: impl FnOnce(bool) -> Option<QueryResult>) -> Option<Fact<QueryResult>> {
        match &self.state {
            WatchStatus::Unread => None,
            WatchStatus::Synced { namespaced } => {
                Some(read(*namespaced).map_or(Fact::Absent, Fact::Found))
            }
            WatchStatus::NotInstalled => Some(Fact::Absent),
            WatchStatus::Failed(cause) => Some(Fact::failed(cause)),
        }
    }
}

impl Store {
    pub(super) fn look_for(&mut self, id: ObjectId, key: &ObjectKey) {
        if !self.tracked.contains_key(&id) {
            self.probes.entry(id).or_insert_with(|| {
                Box::new(Probe { key: key.clone(), result: None, is_doubted: false })
            });
        }
    }

    /// What a watch or a read has shown of the object, and the latest of these.
    pub(super) fn any_version(&self, id: ObjectId) -> Option<Arc<Related>> {
        let read = match self.probes.get(&id).and_then(|probe| probe.result.as_ref()) {
            Some(Fact::Found(read)) => Some(read),
            _ => None,
        };
        let selected = self.watch_specs.values().filter_map(|members| members.objects.get(&id));
        let all = selected.chain(read).chain(self.tracked.get(&id));
        all.max_by_key(|related| (related.resource_version.len(), &related.resource_version))
            .cloned()
    }

    pub(super) fn get(&self, query: &Query) -> Option<Fact<QueryResult>> {
        match query {
            Query::Scope(kind) => {
                let watch_specs =
                    self.watch_specs.iter().filter(|(watch_spec, _)| watch_spec.kind == *kind);
                let answers = watch_specs.filter_map(|(_, members)| {
                    members.answer(|namespaced| Some(QueryResult::Scope { namespaced }))
                });
                answers.max_by_key(|answer| matches!(answer, Fact::Found(_)))
            }
            Query::Object(kind, key) => self.object(kind, ObjectId::of(key)),
            Query::Selection(watch_spec, namespace) => {
                let members = self.watch_specs.get(&**watch_spec)?;
                members.answer(|_| Some(QueryResult::Selection(members.within(namespace))))
            }
            Query::Names(pattern) if self.is_exhaustive => {
                let is_match = pattern.matcher();
                let keys = self.tracked.values().map(|related| &related.key).filter(|key| {
                    key.is_of(&pattern.kind)
                        && key.namespace == pattern.namespace
                        && is_match(&key.name)
                });
                let names: BTreeSet<_> = keys.map(|key| key.name.clone()).collect();
                Some(Fact::Found(QueryResult::Names(names.into_iter().collect())))
            }
            Query::Names(pattern) => self.patterns.get(pattern),
        }
    }

    fn object(&self, kind: &TypeRef, id: ObjectId) -> Option<Fact<QueryResult>> {
        if !kind.holds_data() {
            let members = self.watch_specs.get(&WatchSpec::whole(kind))?;
            return members.answer(|_| members.objects.get(&id).cloned().map(QueryResult::Object));
        }
        match self.tracked.get(&id) {
            Some(related) => Some(Fact::Found(QueryResult::Object(related.clone()))),
            None if self.is_exhaustive => Some(Fact::Absent),
            None => Some(self.probes.get(&id)?.result.clone()?.map(QueryResult::Object)),
        }
    }
}

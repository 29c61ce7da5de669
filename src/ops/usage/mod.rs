//! Who uses an object: the parents of the user's Trackers, and objects of Kubernetes' own kinds
//! whether or not a Tracker selects them. For a Secret, `wider` adds every custom kind.
//!
//! Labels are not relied on, so the answer holds while Lanyard is down.

pub(super) mod built_in;
mod findings;
mod mentions;
mod wider;

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use serde::Deserialize;

use self::{findings::Searched, wider::Further};
pub(crate) use self::{
    findings::{Coverage, Hints, Ties, Usage},
    wider::Drafter,
};
use crate::{
    admission::Definitions,
    api::{Census, Fact, ObjectKey, Problem, TypeRef},
    cluster::{Client, Error, Filter, Installation, Name, Reads, Resource},
    compact::Compact,
    definitions,
    tracking::{Parent, Query, QueryResult, Reason, Related, Resolution, Tracker},
};

/// The objects whose users are sought.
#[derive(Clone, Copy)]
pub(crate) struct Wanted<'a> {
    pub(crate) kind: &'a TypeRef,
    /// Where the user works, or empty for everywhere.
    pub(crate) namespace: &'a str,
    /// `None` for all in that namespace.
    pub(crate) only: Option<&'a ObjectKey>,
}

/// A cluster and its Trackers, as far as the user may read them.
pub(crate) struct Survey {
    pub(super) installation: Installation,
    pub(super) trackers: Vec<Arc<Tracker>>,
    pub(super) may_lack_trackers: bool,
    /// Trackers that exist but are not in force.
    unusable: Vec<Arc<str>>,
    /// What each Tracker's status lists.
    problems: BTreeMap<Arc<str>, Vec<Problem>>,
    reads: Reads,
}

impl Survey {
    pub(crate) async fn new(client: Client, from_files: &Definitions) -> Result<Self, Error> {
        let merged = definitions::read_once(&client, from_files).await?;
        let problems = merged.reports.iter().filter_map(|report| {
            let census = Census::deserialize(&report.object["status"]).ok()?;
            Some((report.tracker.as_ref()?.name.clone(), census.problems?))
        });
        Ok(Self {
            problems: problems.collect(),
            installation: Installation::visitor(client)?,
            may_lack_trackers: merged.may_lack_trackers(),
            trackers: merged.definitions.trackers,
            unusable: merged.unusable.into_iter().collect(),
            reads: Reads::default(),
        })
    }

    /// What the Tracker's status says of the parent, if it is among those listed there.
    pub(crate) fn problem(&self, tracker: &str, parent: &ObjectKey) -> Option<&Problem> {
        let name = Name::new(&parent.namespace, &parent.name).to_string();
        self.problems.get(tracker)?.iter().find(|problem| problem.parent == name)
    }

    /// Why there may be more Trackers than these.
    pub(super) fn unread_trackers(&self) -> impl Iterator<Item = String> {
        let forbidden =
            self.may_lack_trackers.then(|| "may not list the cluster's Trackers".to_owned());
        self.unusable.iter().map(|name| format!("Tracker '{name}' is not valid")).chain(forbidden)
    }

    /// It goes on without what the user may not read, and without a custom kind that is out of order.
    pub(crate) async fn users(
        &mut self,
        wanted: Wanted<'_>,
        mut usage: Usage,
        draft: Drafter,
    ) -> Result<Usage, Error> {
        usage.coverage.unread.extend(self.unread_trackers());
        let tracked: BTreeSet<_> = wanted.parent_kinds(&self.trackers).collect();
        let further = if wanted.kind.is_secret() {
            self.further_kinds(draft, &mut usage).await?
        } else {
            Vec::new()
        };
        let mut kinds: Vec<_> = wanted.parent_kinds(&built_in::TRACKERS).collect();
        for kind in tracked.iter().chain(further.iter().map(|it| &it.kind)) {
            if !kinds.iter().any(|known| known.is_same_kind(kind)) {
                kinds.push(kind.clone());
            }
        }
        for kind in kinds {
            let Some(resource) = self.installation.resource(&kind).await? else { continue };
            let further = further.iter().find(|it| it.kind.is_same_kind(&kind));
            let is_custom = further.is_some_and(|it| it.is_custom);
            // Of Kubernetes' own kinds only an Ingress names one elsewhere, in an annotation.
            let is_ingress = kind.kind == "Ingress";
            let reaches_far =
                is_custom || is_ingress || tracked.contains(&kind) || !resource.namespaced;
            let mut places = vec![if reaches_far { "" } else { wanted.namespace }];
            places.extend(resource.namespaced.then_some(wanted.namespace));
            places.dedup();
            let mut gap = None;
            for place in places {
                match self.search(&resource, place, further, wanted, &mut usage).await {
                    Err(error) if error.is_forbidden() => gap = Some(may_not_list(&kind, place)),
                    // Its conversion webhook may be down.
                    Err(error @ Error::Refused { .. }) if is_custom => {
                        gap = Some(format!("cannot list {kind}: {error}"));
                        break;
                    }
                    Err(error) => return Err(error),
                    Ok(()) => break,
                }
            }
            usage.coverage.unread.extend(gap);
        }
        Ok(usage)
    }

    async fn search(
        &mut self,
        resource: &Resource,
        namespace: &str,
        further: Option<&Further>,
        wanted: Wanted<'_>,
        usage: &mut Usage,
    ) -> Result<(), Error> {
        let (client, kind) = (self.installation.client.clone(), &resource.kind);
        let mut trackers = self.trackers_of(kind);
        trackers.retain(|tracker| wanted.concerns(tracker));
        // A ConfigMap may be large, and only a Tracker reads more of it than the annotations.
        let metadata_only = *kind == TypeRef::config_map() && trackers.is_empty();
        let filter = Filter { namespace: namespace.to_owned(), metadata_only, ..Filter::default() };
        let mut pages = client.pages(resource, &filter);
        while let Some(page) = pages.next().await? {
            for object in page {
                match object {
                    Ok(object) => {
                        self.examine(&object, &trackers, wanted, usage).await;
                        if wanted.kind.is_secret() {
                            self.examine_widely(&object, further, wanted, usage).await;
                        }
                    }
                    Err(name) => _ = usage.coverage.unread.insert(too_deep(kind, name)),
                }
            }
        }
        usage.coverage.searched.push(Searched {
            group: kind.group().to_owned(),
            kind: kind.kind.clone(),
            namespace: filter.namespace.clone(),
        });
        Ok(())
    }

    async fn examine(
        &mut self,
        object: &Compact,
        trackers: &[Arc<Tracker>],
        wanted: Wanted<'_>,
        usage: &mut Usage,
    ) {
        let parent = Parent::of_stored(object, trackers, &[]);
        if let Some(resolution) = built_in::resolve(object) {
            usage.add(&object.outline(), wanted.among(&resolution));
            usage.coverage.unread.extend(wanted.blind_spots(&parent.key, &resolution));
        }
        let mut resolutions = parent.resolve(&|_| None);
        if resolutions.iter().any(|blind| wanted.needs_reads(blind)) {
            resolutions = self.resolve(&parent).await;
        }
        for resolution in resolutions {
            usage.coverage.unread.extend(wanted.blind_spots(&parent.key, &resolution));
            if wanted.among(&resolution).next().is_some() {
                usage.tracked.push((parent.key.clone(), resolution));
            }
        }
    }

    pub(super) async fn resolve(&mut self, parent: &Parent) -> Vec<Resolution> {
        self.installation.with_live_reads(&mut self.reads, |live| parent.resolve(live)).await
    }

    /// Reads an object once for the whole survey. `None` if it is not there, or cannot be read.
    pub(super) async fn read(&mut self, kind: TypeRef, key: ObjectKey) -> Option<Arc<Related>> {
        let query = Query::Object(kind, key);
        match self.installation.with_live_reads(&mut self.reads, |live| live(&query)).await? {
            Fact::Found(QueryResult::Object(object)) => Some(object),
            _ => None,
        }
    }

    pub(super) fn trackers_of(&self, kind: &TypeRef) -> Vec<Arc<Tracker>> {
        self.trackers.iter().filter(|tracker| tracker.parent == *kind).cloned().collect()
    }
}

impl Wanted<'_> {
    fn concerns(self, tracker: &Tracker) -> bool {
        tracker.references.iter().any(|reference| reference.kind.is_same_kind(self.kind))
    }

    pub(super) fn parent_kinds(self, trackers: &[Arc<Tracker>]) -> impl Iterator<Item = TypeRef> {
        let concerned = trackers.iter().filter(move |tracker| self.concerns(tracker));
        concerned.map(|tracker| tracker.parent.clone())
    }

    pub(super) fn includes(self, key: &ObjectKey) -> bool {
        let is_here = || self.namespace.is_empty() || key.namespace == self.namespace;
        self.only.map_or_else(|| key.is_of(self.kind) && is_here(), |only| only == key)
    }

    pub(super) fn among(self, resolution: &Resolution) -> impl Iterator<Item = &ObjectKey> {
        resolution
            .candidates()
            .map(|candidate| &candidate.key)
            .filter(move |key| self.includes(key))
    }

    /// Whether reads would add to a resolution that was made without any. For a single object they
    /// also tell how it fares as a candidate.
    pub(super) fn needs_reads(self, blind: &Resolution) -> bool {
        self.may_hide_in(blind) || self.only.is_some() && self.among(blind).next().is_some()
    }

    /// Whether the parent may have wanted candidates besides those that are known.
    fn may_hide_in(self, resolution: &Resolution) -> bool {
        !resolution.is_enumerated
            || resolution.each().any(|(reference, resolved)| {
                let selects =
                    reference.kind.is_same_kind(self.kind) && resolved.selected_in.is_some();
                selects && !resolved.is_settled
            })
    }

    /// Why a wanted candidate may have been missed. Malformed parents count only in this namespace.
    pub(super) fn blind_spots(self, parent: &ObjectKey, resolution: &Resolution) -> Vec<String> {
        let is_near =
            self.namespace.is_empty() || ["", self.namespace].contains(&&*parent.namespace);
        let references = &resolution.tracker.references;
        let spots = resolution.problems.iter().filter_map(|problem| {
            let reference = problem.reference.and_then(|index| references.get(index));
            let is_relevant = reference.is_none_or(|one| one.kind.is_same_kind(self.kind));
            match problem.reason {
                Reason::Unreadable if self.may_hide_in(resolution) => {
                    Some(format!("Tracker '{}': {}", resolution.tracker.name, problem.message()))
                }
                Reason::Malformed if is_near && is_relevant => {
                    Some(format!("{parent}: {}", problem.message()))
                }
                _ => None,
            }
        });
        spots.collect()
    }
}

pub(super) fn may_not_list(kind: &TypeRef, namespace: &str) -> String {
    match namespace {
        "" => format!("may not list {kind} in the whole cluster"),
        _ => format!("may not list {kind} in the namespace {namespace}"),
    }
}

pub(super) fn too_deep(kind: &TypeRef, name: impl std::fmt::Display) -> String {
    format!("{} {name} is nested too deeply", kind.kind)
}

//! The Trackers, AdmissionPolicies and PolicyExceptions that are stored in the cluster.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use jiff::Timestamp;
use serde_json::Value;
use tokio::sync::Notify;

use super::status::{Readiness, Report};
use crate::{
    admission::{Definition, Definitions},
    api::{self, LastValid, TypeRef, object, time_text},
    cluster::{Client, Error, Filter, Health, Reflector, Resource},
    policy::Dialect,
    tracking::Tracker,
};

const KINDS: [&str; 3] = [api::tracker::KIND, api::policy::KIND, api::exception::KIND];

fn kinds() -> [TypeRef; 3] {
    KINDS.map(|kind| TypeRef::new(api::API_VERSION, kind))
}

/// For a command that looks once and leaves. It goes on without a kind that it may not list.
pub(crate) async fn read_once(client: &Client, from_files: &Definitions) -> Result<Merged, Error> {
    let (mut objects, mut forbidden) = (Vec::new(), Vec::new());
    for kind in kinds() {
        if let Some(resource) = client.discover(&kind).await?.map(Arc::new) {
            let each = |object: Result<_, _>| {
                objects.extend(object.map(|object| (resource.clone(), Arc::new(object))));
            };
            match client.list(&resource, &Filter::default(), each).await {
                Err(error) if error.is_forbidden() => forbidden.push(kind),
                listed => _ = listed?,
            }
        }
    }
    Ok(Merged { forbidden, ..Merger::default().merge(objects, from_files) })
}

pub(crate) struct ClusterSource {
    reflectors: [Reflector; 3],
    merger: Merger,
}

/// Compiles each generation once, and remembers the last that was valid.
#[derive(Default)]
struct Merger {
    /// By uid, so that a re-created object inherits nothing.
    compiled: BTreeMap<String, Compiled>,
}

#[derive(Default)]
struct Compiled {
    generation: Option<i64>,
    last_good: Option<Definition>,
    /// What that was compiled from. The status keeps it for the next process.
    source: Option<Arc<LastValid>>,
    error: Option<String>,
}

/// The files' definitions and the cluster's together.
#[derive(Default)]
pub(crate) struct Merged {
    pub(crate) definitions: Definitions,
    /// Trackers that exist but are not in force. An invalid Tracker is not a deleted one.
    pub(crate) unusable: BTreeSet<Arc<str>>,
    pub(crate) reports: Vec<Report>,
    /// The kinds of definition that a command may not list.
    pub(crate) forbidden: Vec<TypeRef>,
}

impl ClusterSource {
    pub(crate) fn watch(client: &Client, changed: &Arc<Notify>) -> Self {
        let reflector = |kind| {
            let changed = changed.clone();
            Reflector::spawn(client, kind, Filter::default(), move || {
                changed.notify_one();
            })
        };
        Self { reflectors: kinds().map(reflector), merger: Merger::default() }
    }

    pub(crate) fn health(&self) -> impl Iterator<Item = (&'static str, Health)> {
        KINDS.into_iter().zip(self.reflectors.iter().map(Reflector::health))
    }

    /// `None` until each kind has been listed, or found not to be installed.
    pub(crate) fn merge_with(&mut self, from_files: &Definitions) -> Option<Merged> {
        let mut objects = Vec::new();
        for reflector in &self.reflectors {
            let contents = reflector.read()?;
            let Some(resource) = &contents.resource else {
                continue;
            };
            objects
                .extend(contents.objects.values().map(|object| (resource.clone(), object.clone())));
        }
        Some(self.merger.merge(objects, from_files))
    }
}

impl Merger {
    fn merge(
        &mut self,
        mut objects: Vec<(Arc<Resource>, Arc<Value>)>,
        from_files: &Definitions,
    ) -> Merged {
        // Where two conflict, a newcomer must not displace the one that is running.
        objects.sort_by_cached_key(|(_, object)| {
            object::text(&object["metadata"]["creationTimestamp"]).to_owned()
        });

        let mut previous = std::mem::take(&mut self.compiled);
        let mut merged = Merged { definitions: from_files.clone(), ..Merged::default() };
        for (resource, object) in objects {
            let uid = object::text(&object["metadata"]["uid"]).to_owned();
            let compiled = previous.remove(&uid).unwrap_or_default().updated(&object);
            let (readiness, tracker) = merged.add(&object, &compiled, from_files);
            let definition =
                if compiled.error.is_none() { compiled.last_good.clone() } else { None };
            let last_valid = compiled.source.clone();
            let report = Report { resource, object, readiness, definition, last_valid, tracker };
            merged.reports.push(report);
            self.compiled.insert(uid, compiled);
        }
        merged.review_exceptions(Timestamp::now());
        merged
    }
}

impl Compiled {
    fn updated(mut self, object: &Value) -> Self {
        let generation = object["metadata"]["generation"].as_i64();
        if generation == self.generation {
            return self;
        }
        self.generation = generation;
        match Definition::read(object) {
            Ok(definition) => {
                let spec = object::canonical_json(object["spec"].clone());
                let source = LastValid { generation: generation.unwrap_or_default(), spec };
                self.last_good = definition;
                self.source = Some(source.into());
                self.error = None;
            }
            Err(error) => {
                let (kind, name) = (object::text(&object["kind"]), object::name(object));
                tracing::error!(
                    kind,
                    name,
                    cause = error.to_string(),
                    "invalid definition in the cluster"
                );
                self.error = Some(error.to_string());
                self.restore(object);
            }
        }
        self
    }

    /// Takes over the last valid version from the status, unless this process has seen one as new.
    fn restore(&mut self, object: &Value) -> Option<()> {
        let (stored, earlier) = LastValid::of(object)?;
        if self.source.as_ref().is_some_and(|own| own.generation >= stored.generation) {
            return None;
        }
        self.last_good = Definition::read(&earlier).ok()?;
        self.source = Some(stored.into());
        Some(())
    }
}

impl Merged {
    /// Whether the cluster may have Trackers that are not among these.
    pub(crate) fn may_lack_trackers(&self) -> bool {
        self.forbidden.iter().any(|kind| kind.kind == api::tracker::KIND)
    }

    /// Tells each exception in force if it excuses less than it says.
    fn review_exceptions(&mut self, now: Timestamp) {
        let exceptions: BTreeMap<_, _> =
            self.definitions.exceptions.iter().map(|it| (it.name.as_str(), it)).collect();
        let reports = self.reports.iter_mut().filter(|report| {
            report.object["kind"] == api::exception::KIND && report.readiness == Readiness::Ready
        });
        for report in reports {
            let Some(exception) = exceptions.get(object::name(&report.object)) else { continue };
            if let Some(time) = exception.expires.filter(|_| exception.has_expired(now)) {
                let message = format!("it has excused nothing since {}", time_text(time));
                report.readiness = Readiness::Expired { message };
            } else if let Some(names) = self.definitions.unknown_policies(exception) {
                let message = format!("no policy named {names} is in force");
                report.readiness = Readiness::not_ready("UnknownPolicy", message);
            }
        }
    }

    /// Returns what to tell the object, and the Tracker if this put one into force.
    fn add(
        &mut self,
        object: &Value,
        compiled: &Compiled,
        from_files: &Definitions,
    ) -> (Readiness, Option<Arc<Tracker>>) {
        let name = object::name(object);
        let is_tracker = object["kind"] == api::tracker::KIND;
        let is_shadowed = if is_tracker {
            from_files.trackers.iter().any(|tracker| *tracker.name == *name)
        } else if object["kind"] == api::exception::KIND {
            from_files.exceptions.iter().any(|exception| exception.name == name)
        } else {
            from_files
                .bindings
                .iter()
                .any(|binding| binding.policy.dialect == Dialect::Lanyard && binding.name == name)
        };
        if is_shadowed {
            return (
                Readiness::not_ready(
                    "Shadowed",
                    "a file defines the same name, and files come first",
                ),
                None,
            );
        }
        let added = match &compiled.last_good {
            Some(Definition::Tracker(tracker)) => {
                self.definitions.add_tracker(tracker).map(|()| Some(tracker.clone())).map_err(Some)
            }
            Some(Definition::AdmissionPolicy(binding)) => {
                self.definitions.bindings.push(binding.clone());
                Ok(None)
            }
            Some(Definition::Exception(exception)) => {
                self.definitions.exceptions.push(exception.clone());
                Ok(None)
            }
            _ => Err(None),
        };
        if is_tracker && added.is_err() {
            self.unusable.insert(name.into());
        }
        let readiness = match (&compiled.error, &added) {
            (Some(error), Ok(_)) => Readiness::not_ready(
                "Invalid",
                format!("{error}; the last valid version stays in force"),
            ),
            (Some(error), Err(_)) => Readiness::not_ready("Invalid", error),
            (None, Err(Some(conflict))) => Readiness::not_ready("VersionConflict", conflict),
            (None, _) => Readiness::Ready,
        };
        (readiness, added.ok().flatten())
    }
}

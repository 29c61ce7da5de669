//! Judging the objects of one environment.

use std::{
    cell::RefCell,
    collections::{BTreeMap, HashMap},
    sync::Arc,
};

use jiff::Timestamp;
use serde_json::Value;

use super::{Arguments, results::Results};
use crate::{
    admission::{Catalog, Offline, OfflineCluster, Submission, Viewpoint},
    api::{
        ObjectKey, TypeRef, object,
        review::{self, Request},
    },
    cli::terminal,
    definitions::shipped,
    manifest::{self, FieldPath},
    policy::{self, SecretValues},
    repository::{Absence, Absences, Environment, Manifest},
    tracking::Key,
};

pub(super) struct Judge<'a> {
    pub(super) arguments: &'a Arguments,
    pub(super) absences: Absences<'a>,
    pub(super) catalog: Arc<Catalog>,
    pub(super) key: Arc<Key>,
    /// What every environment has.
    pub(super) world: OfflineCluster,
    pub(super) secrets: SecretValues,
    pub(super) now: Timestamp,
}

impl Judge<'_> {
    pub(super) fn judge<'a>(
        &self,
        index: usize,
        environment: &'a Environment,
        results: &mut Results<'a>,
    ) {
        let mut read = Vec::new();
        for manifest in &environment.manifests {
            match self.read(manifest) {
                Ok((object, review)) => read.push((manifest, object, review)),
                Err(error) if manifest.is_judged => results.add_error(&error),
                Err(_) => {}
            }
        }
        let mut world = self.world.clone();
        let objects: Vec<_> =
            read.iter().map(|(manifest, object, _)| (manifest.file(), object)).collect();
        environment.furnish(&mut world, &objects, &self.catalog.definitions);
        let offline = &Offline::new(self.catalog.clone(), self.key.clone(), world);
        let mut conventional = HashMap::new();
        let user = self.arguments.requester.user();
        for (manifest, object, review) in read.into_iter().filter(|(it, ..)| it.is_judged) {
            let kind = TypeRef::of(&object);
            let checks_references = review.is_none() && !self.arguments.no_built_in_trackers;
            let request = review
                .unwrap_or_else(|| self.world.kinds.request(&Submission::create(object, &user)));
            let mut trackers = Vec::new();
            if checks_references {
                trackers = shipped::trackers_of(&kind);
                if !request.namespace.is_empty() {
                    let tracker =
                        conventional.entry(kind).or_insert_with_key(shipped::by_convention);
                    trackers.extend(tracker.clone());
                }
            }
            let absent = RefCell::new(BTreeMap::new());
            let admit = |is_assumed: fn(&Absence) -> bool| {
                let may_exist = |key: &ObjectKey| {
                    let explain = || self.absences.explain(index, manifest, key);
                    is_assumed(absent.borrow_mut().entry(key.clone()).or_insert_with(explain))
                };
                let view = Viewpoint::new(offline, manifest.file(), &may_exist);
                let (mut admitted, lacks_findings) = view.admit(&request, self.now);
                if checks_references {
                    view.warn_by(&trackers, &request, &mut admitted.verdict);
                }
                (admitted, lacks_findings)
            };
            let (mut admitted, mut lacks_findings) = admit(Absence::is_unknowable);
            if !self.arguments.strict_references
                && absent.borrow().values().any(|it| matches!(it, Absence::Unverified(_)))
            {
                let strict = admitted.verdict;
                (admitted, lacks_findings) = admit(|it| !matches!(it, Absence::Mistake(_)));
                // Otherwise nothing depends on them, as with an optional reference.
                if admitted.verdict != strict {
                    results.add_unverified(manifest, &absent.borrow());
                }
            }
            if lacks_findings {
                results.add_undecided(manifest);
            }
            for generation in
                offline.generate(&request.object).into_iter().filter(|it| !it.is_blind)
            {
                if let Err(cause) = generation.objects {
                    let (place, tracker) = (manifest.location(), generation.tracker);
                    terminal::print_warning(&terminal::plain(format!(
                        "{place}: Tracker '{tracker}': {cause}"
                    )));
                }
            }
            if self.arguments.print_mutated
                && let Some(mutated) = &mut admitted.mutated
            {
                manifest.unfill(mutated);
                policy::redact(std::slice::from_mut(mutated), &request, &self.secrets);
            }
            results.add(&environment.name, manifest, &request, admitted, absent.into_inner());
        }
    }

    /// The object, and its request if the manifest is an AdmissionReview.
    fn read(&self, manifest: &Manifest) -> Result<(Value, Option<Request>), manifest::Error> {
        if manifest.value["kind"] == review::KIND {
            let request = review::read(manifest.value.to_string().as_bytes())
                .map_err(|cause| manifest.error(FieldPath::default().error(cause)))?;
            return Ok((request.object.to_tree(), Some(request)));
        }
        let object = manifest.object(&self.world.kinds, true)?;
        let is_named = ["name", "generateName"]
            .iter()
            .any(|it| !object::text(&object["metadata"][it]).is_empty());
        // A review is answered, and not stored.
        let is_question = object::text(&object["kind"]).ends_with("Review");
        if !is_named && !is_question {
            let cause = "is missing or not a string, and the API server needs it or `generateName`";
            return Err(manifest.error(FieldPath::of(&["metadata", "name"]).error(cause)));
        }
        Ok((object, None))
    }
}

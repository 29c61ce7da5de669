//! Judging the objects of one environment.

use std::{
    cell::RefCell,
    collections::{BTreeSet, HashMap},
    sync::Arc,
};

use jiff::Timestamp;
use serde_json::Value;

use super::{Arguments, results::Results};
use crate::{
    admission::{Catalog, Offline, OfflineCluster, Submission, Viewpoint},
    api::{
        ObjectKey, object,
        review::{self, Request},
    },
    cli::terminal,
    definitions::shipped,
    manifest::{self, FieldPath},
    policy::{self, SecretValues},
    repository::{Environment, Manifest},
    tracking::Key,
};

pub(super) struct Judge<'a> {
    pub(super) arguments: &'a Arguments,
    pub(super) catalog: Arc<Catalog>,
    pub(super) key: Arc<Key>,
    /// What every environment has.
    pub(super) world: OfflineCluster,
    pub(super) secrets: SecretValues,
    pub(super) now: Timestamp,
}

impl Judge<'_> {
    pub(super) fn judge<'a>(&self, environment: &'a Environment, results: &mut Results<'a>) {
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
        let unknowns = environment.furnish(&mut world, &objects, &self.catalog.definitions);
        let offline = &Offline::new(self.catalog.clone(), self.key.clone(), world);
        let mut conventional = HashMap::new();
        let user = self.arguments.requester.user();
        for (manifest, object, review) in read.into_iter().filter(|(it, ..)| it.is_judged) {
            let assumed = RefCell::new(BTreeSet::new());
            let may_exist = &|key: &ObjectKey| {
                let may_exist = unknowns.may_exist(key, manifest);
                assumed.borrow_mut().extend(may_exist.then(|| key.clone()));
                may_exist
            };
            let view = Viewpoint::new(offline, manifest.file(), may_exist);
            let checks_references = review.is_none() && !self.arguments.no_built_in_trackers;
            let request = review
                .unwrap_or_else(|| self.world.kinds.request(&Submission::create(object, &user)));
            let (mut admitted, lacks_findings) = view.admit(&request, self.now);
            if lacks_findings {
                results.add_undecided(manifest);
            }
            if checks_references {
                let kind = request.kind.type_ref();
                let mut trackers = shipped::trackers_of(&kind);
                if !request.namespace.is_empty() {
                    let tracker =
                        conventional.entry(kind).or_insert_with_key(shipped::by_convention);
                    trackers.extend(tracker.clone());
                }
                view.warn_by(&trackers, &request, &mut admitted.verdict);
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
            results.add_assumed(manifest, assumed.into_inner());
            results.add(&environment.name, manifest, &request, admitted);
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

//! What Lanyard does at admission besides policies.

use std::{borrow::Cow, sync::Arc};

use jiff::Timestamp;
use serde_json::Value;

use super::{Definition, Route, facts::ReviewFacts, guard, labelling, preview, references};
use crate::{
    api::{
        self, FIELD_MANAGER, ObjectKey,
        review::{Operation, Request},
    },
    compact::Compact,
    policy::{Effect, Verdict},
    tracking::{Tracker, managed_fields},
};

pub(super) struct BuiltinChecks<'a> {
    /// `None` for all webhooks at once.
    pub(super) route: Option<&'a Route>,
    /// Those of the request's kind.
    pub(super) trackers: &'a [Arc<Tracker>],
    pub(super) request: &'a Request,
    pub(super) facts: &'a ReviewFacts<'a>,
}

impl BuiltinChecks<'_> {
    /// Labels the object, and keeps Lanyard from being the manager of any mark.
    pub(super) fn mutate(
        &self,
        object: &mut Cow<'_, Compact>,
        now: Timestamp,
        verdict: &mut Verdict,
    ) {
        if !matches!(self.route, None | Some(Route::Tracking)) {
            return;
        }
        if self.request.dry_run
            && self.request.kind.type_ref().holds_data()
            && self.is_tracked_write()
        {
            preview::warn(self.request, object.view(), self.facts, verdict);
        }
        if self.is_tracked_write()
            && let Some(patch) =
                labelling::label(self.trackers, self.request, object.view(), self.facts, now)
        {
            *object = Cow::Owned(object.merged(&patch));
        }
        if let Some(entries) = managed_fields::without_claims(object.view()) {
            let mut patch = Value::Null;
            patch["metadata"]["managedFields"] = entries;
            *object = Cow::Owned(object.merged(&patch));
        }
    }

    pub(super) fn validate(&self, verdict: &mut Verdict) {
        let Self { request, facts, .. } = *self;
        if !self.trackers.is_empty()
            && matches!(self.route, None | Some(Route::Tracking | Route::References(_)))
            && self.is_tracked_write()
        {
            references::check(&self.trackers_of_route(), request, facts, verdict);
        }
        let may_lose = matches!(request.operation, Operation::Update | Operation::Delete);
        if may_lose
            && matches!(self.route, None | Some(Route::Guard | Route::GuardClosed))
            && request.kind.type_ref().holds_data()
            && !self.is_exempt()
        {
            guard::check(request, facts, verdict);
        }
        if request.kind.group == api::GROUP && matches!(self.route, None | Some(Route::Definitions))
        {
            check_definition(request, facts, verdict);
        }
    }

    /// A Tracker's own webhook answers for no other, since clients may learn its path.
    fn trackers_of_route(&self) -> Vec<Arc<Tracker>> {
        let is_meant = |tracker: &&Arc<Tracker>| match self.route {
            Some(route @ Route::References(_)) => *route == Route::references_of(&tracker.name),
            _ => true,
        };
        self.trackers.iter().filter(is_meant).cloned().collect()
    }

    fn is_tracked_write(&self) -> bool {
        let Request { operation, object, .. } = self.request;
        matches!(operation, Operation::Create | Operation::Update)
            && object.view().is_map()
            && object.view().metadata("deletionTimestamp").is_null()
            && !self.is_exempt()
    }

    /// The registration says the same. This holds for callers that go by another one.
    fn is_exempt(&self) -> bool {
        let (request, user) = (self.request, self.request.user_info.username.as_str());
        let is_own = self.facts.view.own_user() == Some(user)
            && request.options.view().field("fieldManager").text() == FIELD_MANAGER;
        is_own || request.user_info.is_cleaner() || !request.sub_resource.is_empty()
    }
}

/// One that is invalid already can still be relabelled, finalized and deleted.
fn check_definition(request: &Request, facts: &ReviewFacts<'_>, verdict: &mut Verdict) {
    let (object, old) = (request.object.view(), request.old_object.view());
    if !object.is_map() || object.field("spec") == old.field("spec") {
        return;
    }
    let object = &object.to_tree();
    // Not the object's name: sources are labels of a metric, and a caller could invent any number.
    let (source, key) = (Route::Definitions.to_string(), ObjectKey::of(object));
    match Definition::read(object) {
        // The API server prunes what the CRD lacks. To refuse would fail the upgrade that replaces this replica.
        Err(error) if error.is_unknown_field && facts.view.own_user().is_some() => {
            let text =
                format!("{key}: {}: a newer Lanyard must run before this takes effect", error.path);
            verdict.add(&source, Effect::Warn, text);
        }
        Err(error) => verdict.add(&source, Effect::FORBID, format!("{key} is invalid: {error}")),
        Ok(Some(definition)) => {
            let mut warn =
                |text: String| verdict.add(&source, Effect::Warn, format!("{key}: {text}"));
            if let Definition::Tracker(tracker) = &definition
                && let Some(cause) = tracker.futility()
            {
                warn(format!("spec.onChange.restart: {cause}"));
            }
            for warning in definition.mistakes(facts.view, facts.lookups).warnings {
                warn(warning.to_string());
            }
        }
        Ok(None) => {}
    }
}

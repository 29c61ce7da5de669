//! Writing policy reports, and only where they differ from the stored ones.

use std::collections::HashMap;

use jiff::Timestamp;
use kube::api::PatchParams;
use serde_json::Value;

use super::{
    pace::{PAGE_SIZE, Pace},
    report::Report,
};
use crate::{
    api::{FIELD_MANAGER, TypeRef, object},
    cluster::{Client, Error, Resource, openreports},
    labels::Digest,
};

/// After so many, a namespace gets no more writes in this pass. Its quota may be used up.
const MAX_FAILURES: usize = 3;

/// The reports during one pass.
pub(super) struct Reports<'a> {
    client: &'a Client,
    /// The kinds that could be listed.
    resources: Vec<Resource>,
    /// The content of each stored report, by its place, until the pass comes to its object.
    unvisited: HashMap<Digest, Digest>,
    failures: HashMap<String, usize>,
    max_writes: usize,
    pub(super) progress: Progress,
}

#[derive(Default)]
pub(super) struct Progress {
    pub(super) writes: usize,
    /// Whether differences are left because the pass had made its most writes.
    pub(super) is_behind: bool,
    pub(super) first_failure: Option<Error>,
}

impl<'a> Reports<'a> {
    /// Reads what is stored, so that a new leader knows as much as the last one did.
    pub(super) async fn load(
        client: &'a Client,
        installed: &[Resource],
        max_writes: usize,
        pace: &mut Pace,
    ) -> Self {
        let mut reports = Self {
            client,
            resources: Vec::new(),
            unvisited: HashMap::new(),
            failures: HashMap::new(),
            max_writes,
            progress: Progress::default(),
        };
        for resource in installed {
            let note = async |stored: Value, _: &mut Pace| {
                reports.unvisited.insert(place_of(&stored), Report::read(&stored).digest());
            };
            match for_each(client, resource, pace, note).await {
                Ok(()) => reports.resources.push(resource.clone()),
                Err(cause) => _ = reports.progress.first_failure.get_or_insert(cause),
            }
        }
        reports
    }

    /// Makes one object's report say this, beside what it says of the `unjudged` policies.
    pub(super) async fn update(&mut self, report: Report, unjudged: &[&str], pace: &mut Pace) {
        let (namespace, name) = (report.scope.namespace.clone(), report.name());
        let known = self.unvisited.remove(&place(&namespace, &name));
        let is_current = match known {
            Some(digest) => unjudged.is_empty() && digest == report.digest(),
            None => report.is_empty(),
        };
        let Some(resource) = self.resources.iter().find(|it| it.namespaced != namespace.is_empty())
        else {
            return;
        };
        let resource = resource.clone();
        if is_current || !self.may_write(&namespace) {
            return;
        }
        let stored = match known {
            Some(_) => self.client.get(&resource, &namespace, &name).await,
            None => Ok(None),
        };
        match stored.map(Option::unwrap_or_default) {
            Ok(stored) => {
                let report = report.keeping(&stored, |policy| unjudged.contains(&policy));
                self.replace(&resource, &stored, &report).await;
            }
            Err(cause) => self.fail(&namespace, cause),
        }
        pace.after_request().await;
    }

    /// Deletes the reports whose objects the pass did not come to, except for the results of
    /// policies that could not look for them.
    pub(super) async fn sweep(
        &mut self,
        is_unjudged: impl Fn(&TypeRef, &str) -> bool,
        pace: &mut Pace,
    ) {
        let client = self.client;
        for resource in self.resources.clone() {
            if self.unvisited.is_empty() {
                return;
            }
            let clear = async |stored: Value, pace: &mut Pace| {
                let Some(digest) = self.unvisited.remove(&place_of(&stored)) else {
                    return;
                };
                let (before, report) = (Report::read(&stored), Report::read(&stored).emptied());
                let kind = TypeRef::new(&before.scope.api_version, &before.scope.kind);
                // A copy under another name or in another namespace is not this object's report.
                let is_in_place =
                    place(&before.scope.namespace, &before.name()) == place_of(&stored);
                let report =
                    report.keeping(&stored, |policy| is_in_place && is_unjudged(&kind, policy));
                let differs = report.is_empty() || report.digest() != digest;
                if differs && self.may_write(object::namespace(&stored)) {
                    self.replace(&resource, &stored, &report).await;
                    pace.after_request().await;
                }
            };
            if let Err(cause) = for_each(client, &resource, pace, clear).await {
                self.progress.first_failure.get_or_insert(cause);
            }
        }
    }

    fn may_write(&mut self, namespace: &str) -> bool {
        if self.failures.get(namespace).is_some_and(|count| *count >= MAX_FAILURES) {
            return false;
        }
        self.progress.is_behind |= self.progress.writes >= self.max_writes;
        !self.progress.is_behind
    }

    /// `stored` is `null` if there is no report yet.
    async fn replace(&mut self, resource: &Resource, stored: &Value, report: &Report) {
        let (namespace, written) = match (report.is_empty(), stored.is_null()) {
            (true, true) => return,
            (true, false) => {
                (object::namespace(stored), self.client.delete(resource, stored).await)
            }
            (false, _) if Report::read(stored).digest() == report.digest() => return,
            (false, _) => {
                let object = resource.object(report.fields(stored, Timestamp::now()));
                let params = PatchParams::apply(FIELD_MANAGER);
                let applied = self.client.apply(resource, &object, params).await;
                (report.scope.namespace.as_str(), applied.map(drop))
            }
        };
        match written {
            Ok(()) => self.progress.writes += 1,
            Err(cause) => self.fail(namespace, cause),
        }
    }

    fn fail(&mut self, namespace: &str, cause: Error) {
        *self.failures.entry(namespace.to_owned()).or_default() += 1;
        // A namespace that is being deleted takes no new report, and needs none.
        if !cause.is_namespace_terminating() {
            self.progress.first_failure.get_or_insert(cause);
        }
    }
}

async fn for_each(
    client: &Client,
    resource: &Resource,
    pace: &mut Pace,
    mut visit: impl AsyncFnMut(Value, &mut Pace),
) -> Result<(), Error> {
    let filter = openreports::own();
    let mut pages = client.pages(resource, &filter).of_size(PAGE_SIZE);
    while let Some(page) = pages.next().await? {
        pace.after_request().await;
        for stored in page.flatten() {
            visit(stored.to_tree(), pace).await;
            pace.after_object().await;
        }
    }
    Ok(())
}

fn place(namespace: &str, name: &str) -> Digest {
    Digest::unkeyed(&format!("{namespace}/{name}"))
}

fn place_of(stored: &Value) -> Digest {
    place(object::namespace(stored), object::name(stored))
}

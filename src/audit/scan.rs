//! Validating what a cluster already holds, one page at a time.

use std::{collections::HashMap, future::ready, sync::Arc, time::Duration};

use jiff::Timestamp;
use tokio::time::Instant;

use crate::{
    admission::{Catalog, Decision, Definitions, Lookups, Phase, ReviewInput, Submission},
    api::{
        ObjectKey, TypeRef,
        review::{Request, UserInfo},
    },
    cluster::{
        Client, Error, Filter, Installation, LiveCluster, Resource, SharedIndex, until_answered,
    },
    definitions::{self, Merged, Readiness},
    policy::Verdict,
};

/// For the look-ups of one object.
const TIME_FOR_READS: Duration = Duration::from_secs(30);

pub(crate) enum Step<'a> {
    /// A page of this resource is being fetched.
    Reading(&'a Resource),
    Checked(&'a Request, Verdict),
    /// The audit goes on without something.
    Unreadable(String),
}

pub(crate) struct Audit {
    client: Client,
    /// Keeps the watches on params and Namespaces running from one resource to the next.
    facts: LiveCluster,
    invalid: Vec<String>,
}

impl Audit {
    pub(crate) async fn prepare(client: Client, from_files: &Definitions) -> Result<Self, Error> {
        let Merged { definitions, reports, .. } =
            definitions::read_once(&client, from_files).await?;
        let invalid = reports.iter().filter_map(|report| match &report.readiness {
            Readiness::NotReady { reason: "Invalid", message } => {
                Some(format!("{}: {message}", ObjectKey::of(&report.object)))
            }
            _ => None,
        });
        let facts = LiveCluster::new(
            Arc::new(Installation::visitor(client.clone())?),
            SharedIndex::default(),
        );
        Ok(Self {
            client,
            facts: facts.with_catalog(Catalog::new(definitions)),
            invalid: invalid.collect(),
        })
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.facts.catalog.definitions.is_empty() && self.invalid.is_empty()
    }

    /// Judges each object as if `user` were creating it as it stands. Nothing is mutated first, since
    /// that would hide what is wrong with what is stored.
    pub(crate) async fn run<E>(
        &self,
        namespace: Option<&str>,
        user: &UserInfo,
        now: Timestamp,
        mut take: impl FnMut(Step<'_>) -> Result<(), E>,
    ) -> Result<(), E> {
        if let Some(name) = namespace
            && self.lacks_namespace(name).await
        {
            return take(Step::Unreadable(format!("the namespace {name:?} does not exist")));
        }
        let mut unreadable = self.invalid.clone();
        let plan = self.plan(&mut unreadable).await;
        unreadable.into_iter().try_for_each(|cause| take(Step::Unreadable(cause)))?;
        let filter =
            Filter { namespace: namespace.unwrap_or_default().to_owned(), ..Filter::default() };
        for (resource, definitions) in
            plan.into_iter().filter(|(resource, _)| resource.namespaced || namespace.is_none())
        {
            let facts = self.facts.with_catalog(Catalog::new(definitions));
            let mut pages = self.client.pages(&resource, &filter);
            loop {
                take(Step::Reading(&resource))?;
                let page = match pages.next().await {
                    Ok(Some(page)) => page,
                    Ok(None) => break,
                    Err(cause) => {
                        take(Step::Unreadable(format!("cannot list {}: {cause}", resource.kind)))?;
                        break;
                    }
                };
                for object in page {
                    match object.map(|object| {
                        Submission::create(object, user).into_request(&resource.plural)
                    }) {
                        Ok(request) => {
                            let input = ReviewInput {
                                phase: Phase::Validate,
                                route: None,
                                request: &request,
                                now,
                                allowance: None,
                            };
                            take(Step::Checked(&request, decide(&facts, input).await.verdict))?;
                        }
                        Err(name) => take(Step::Unreadable(format!(
                            "{} {name} is nested too deeply",
                            resource.kind.kind
                        )))?,
                    }
                }
            }
        }
        Ok(())
    }

    /// False if it cannot be told: a user who may list in a namespace need not be allowed to get it.
    async fn lacks_namespace(&self, name: &str) -> bool {
        let Ok(Some(namespaces)) = self.client.discover(&TypeRef::new("v1", "Namespace")).await
        else {
            return false;
        };
        matches!(self.client.get(&namespaces, "", name).await, Ok(None))
    }

    /// What to list, and what to judge it by. A policy sees a resource in one version only: the
    /// most preferred of those that it names.
    async fn plan(&self, unreadable: &mut Vec<String>) -> Vec<(Resource, Definitions)> {
        let Definitions { trackers, bindings } = &self.facts.catalog.definitions;
        let validating: Vec<_> = bindings
            .iter()
            .filter(|binding| binding.validates())
            .map(|binding| (binding, binding.footprint()))
            .collect();
        let versions = self.client.api_versions().await.unwrap_or_else(|cause| {
            unreadable.push(format!("cannot discover the cluster's kinds: {cause}"));
            Vec::new()
        });
        let (mut plan, mut waiting) = (Vec::new(), HashMap::new());
        for version in versions {
            let group = version.split_once('/').map_or("", |(group, _)| group);
            // An aggregated API that is down matters only if something is about it.
            if !validating.iter().any(|(_, footprint)| footprint.touches_group(group))
                && !trackers.iter().any(|tracker| tracker.parent.group() == group)
            {
                continue;
            }
            let resources = self.client.listable(&version).await.unwrap_or_else(|cause| {
                unreadable.push(format!("cannot discover the kinds in {version}: {cause}"));
                Vec::new()
            });
            for resource in resources {
                let waiting = waiting
                    .entry((group.to_owned(), resource.plural.clone()))
                    .or_insert_with(|| Vec::from_iter(&validating));
                let due = waiting.extract_if(.., |(_, footprint)| {
                    footprint.covers_creating(group, resource.kind.version(), &resource.plural)
                });
                let definitions = Definitions {
                    bindings: due.map(|(binding, _)| Arc::clone(binding)).collect(),
                    trackers: trackers
                        .iter()
                        .filter(|tracker| tracker.parent == resource.kind)
                        .cloned()
                        .collect(),
                };
                if !definitions.is_empty() {
                    plan.push((resource, definitions));
                }
            }
        }
        plan
    }
}

async fn decide(facts: &LiveCluster, input: ReviewInput<'_>) -> Decision {
    let deadline = Instant::now() + TIME_FOR_READS;
    let attempt = |lookups| ready((facts.catalog.decide(input, facts, &lookups), lookups));
    until_answered(Lookups::default(), attempt, |lookup| facts.fetch(lookup, deadline)).await.0
}

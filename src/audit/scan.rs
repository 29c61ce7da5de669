//! Validating what a cluster already holds, one page at a time.

use std::{collections::BTreeMap, sync::Arc};

use jiff::Timestamp;

use super::{
    judge::{self, Judge},
    plan::Plan,
};
use crate::{
    admission::{Catalog, Definitions, Phase, ReviewInput},
    api::{
        ObjectKey,
        review::{Request, UserInfo},
    },
    cluster::{Client, Error, Filter, Installation, LiveCluster, Resource, SharedIndex},
    definitions::{self, Readiness},
    policy::Verdict,
};

pub(crate) enum Step<'a> {
    /// A page of this resource is being fetched.
    Reading(&'a Resource),
    Checked {
        request: &'a Request,
        verdict: Verdict,
        is_blind: bool,
    },
    /// The audit goes on without something.
    Unreadable(String),
    /// The same, where the user lacks a right. That is to be expected within one namespace.
    Forbidden(String),
}

pub(crate) struct Audit {
    client: Client,
    /// Empty for all objects.
    namespace: String,
    catalog: Catalog,
    judge: Judge,
    /// The definitions that it has to do without.
    lacking: Vec<Step<'static>>,
}

impl Audit {
    pub(crate) async fn prepare(
        client: Client,
        from_files: &Definitions,
        namespace: Option<String>,
    ) -> Result<Self, Error> {
        let merged = definitions::read_once(&client, from_files).await?;
        let invalid = merged.reports.iter().filter_map(|report| match &report.readiness {
            Readiness::NotReady { reason: "Invalid", message } => {
                Some(Step::Unreadable(format!("{}: {message}", ObjectKey::of(&report.object))))
            }
            _ => None,
        });
        let forbidden =
            merged.forbidden.iter().map(|kind| Step::Forbidden(format!("may not list {kind}")));
        let mut lacking: Vec<_> = invalid.chain(forbidden).collect();
        let may_lack_trackers = merged.may_lack_trackers();
        let mut definitions = merged.definitions;
        let Definitions { trackers, bindings, .. } = &mut definitions;
        bindings.retain(|binding| {
            let is_unknown = |name: &&str| trackers.iter().all(|tracker| *tracker.name != **name);
            let unknown = binding.tracker().filter(is_unknown).filter(|_| may_lack_trackers);
            lacking.extend(unknown.map(|name| {
                Step::Forbidden(format!(
                    "{} judged nothing: it needs Tracker '{name}'",
                    binding.title()
                ))
            }));
            unknown.is_none()
        });
        let installation = Arc::new(Installation::visitor(client.clone())?);
        let mut facts = LiveCluster::new(installation, SharedIndex::default());
        // Watches on params and Namespaces pay off across namespaces, and take rights in all of them.
        if namespace.is_none() {
            facts = facts.with_catalog(Catalog::new(definitions.clone()));
        }
        let namespace = namespace.unwrap_or_default();
        Ok(Self {
            client,
            namespace,
            catalog: Catalog::new(definitions),
            judge: Judge::new(facts),
            lacking,
        })
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.catalog.definitions.is_empty() && self.lacking.is_empty()
    }

    pub(crate) fn has_definitions(&self) -> bool {
        !self.catalog.definitions.is_empty()
    }

    /// Judges each object as if `user` were creating it as it stands. Nothing is mutated first, since
    /// that would hide what is wrong with what is stored.
    pub(crate) async fn run<E>(
        mut self,
        user: &UserInfo,
        now: Timestamp,
        mut take: impl FnMut(Step<'_>) -> Result<(), E>,
    ) -> Result<(), E> {
        let namespace = &self.namespace;
        if !namespace.is_empty() && self.client.lacks_namespace(namespace).await {
            return take(Step::Unreadable(format!("the namespace {namespace:?} does not exist")));
        }
        self.lacking.drain(..).try_for_each(&mut take)?;
        let Plan { targets, failures } = Plan::discover(&self.client, &self.catalog).await;
        failures.into_iter().try_for_each(|(_, cause)| take(Step::Unreadable(cause)))?;
        for (resource, catalog) in targets {
            if resource.namespaced || namespace.is_empty() {
                self.scan(&resource, &catalog, user, now, &mut take).await?;
            }
        }
        Ok(())
    }

    async fn scan<E>(
        &self,
        resource: &Resource,
        catalog: &Catalog,
        user: &UserInfo,
        now: Timestamp,
        take: &mut impl FnMut(Step<'_>) -> Result<(), E>,
    ) -> Result<(), E> {
        let kind = &resource.kind;
        let gap = |is_forbidden, text| {
            if is_forbidden { Step::Forbidden(text) } else { Step::Unreadable(text) }
        };
        let filter = Filter { namespace: self.namespace.clone(), ..Filter::default() };
        let mut pages = self.client.pages(resource, &filter);
        // For each policy and sort of failure: how many objects it missed, and the first cause.
        let mut missed = BTreeMap::new();
        loop {
            take(Step::Reading(resource))?;
            let page = match pages.next().await {
                Ok(Some(page)) => page,
                Ok(None) => break,
                Err(cause) => {
                    take(gap(cause.is_forbidden(), format!("cannot list {kind}: {cause}")))?;
                    break;
                }
            };
            for object in page {
                let request = match object {
                    Ok(object) => &judge::request_for(object, resource, user),
                    Err(name) => {
                        take(Step::Unreadable(format!(
                            "{} {name} is nested too deeply",
                            kind.kind
                        )))?;
                        continue;
                    }
                };
                let input = ReviewInput {
                    phase: Phase::Validate,
                    route: None,
                    request,
                    now,
                    allowance: None,
                };
                let judgement = self.judge.judge(catalog, input).await;
                for (binding, cause) in judgement.left_out {
                    let sort = (binding.title(), judge::is_forbidden(&cause));
                    missed.entry(sort).or_insert((0_usize, cause)).0 += 1;
                }
                if let Some(verdict) = judgement.verdict {
                    take(Step::Checked { request, verdict, is_blind: judgement.is_blind })?;
                }
            }
        }
        missed.into_iter().try_for_each(|((policy, is_forbidden), (count, cause))| {
            let plural = &resource.plural;
            take(gap(
                is_forbidden,
                format!("{policy} did not judge {count} of the {plural}: {cause}"),
            ))
        })
    }
}

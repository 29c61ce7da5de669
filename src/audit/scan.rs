//! `lanyard audit`: one walk through a cluster, as steps to print.

use std::{collections::BTreeMap, sync::Arc};

use jiff::Timestamp;

use super::{
    judge::Judge,
    plan::Unread,
    walk::{Scope, Visit, Walk},
};
use crate::{
    admission::{Catalog, Definitions},
    api::{
        ObjectKey,
        review::{Request, UserInfo},
    },
    cluster::{Client, Error, Installation, LiveCluster, Resource, SharedIndex},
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

    /// Judges each object as if `user` were creating it.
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
        let scope = Scope::Command { namespace };
        let walk = Walk { client: &self.client, judge: &self.judge, scope, user, now };
        // For each policy and sort of failure: how many objects it missed, and the first cause.
        let mut missed = BTreeMap::new();
        let visit = async |visit: Visit<'_>| match visit {
            Visit::Reading(resource) => take(Step::Reading(resource)),
            Visit::Judged { request, judgement, .. } => {
                for (binding, cause) in judgement.left_out {
                    let sort = (binding.title(), cause.is_forbidden());
                    missed.entry(sort).or_insert((0_usize, cause)).0 += 1;
                }
                let Some(verdict) = judgement.verdict else { return Ok(()) };
                take(Step::Checked { request, verdict, is_blind: judgement.is_blind })
            }
            Visit::Undecoded { resource, name, .. } => take(Step::Unreadable(format!(
                "{} {name} is nested too deeply",
                resource.kind.kind
            ))),
            Visit::Unread { what, cause, .. } => {
                let is_forbidden = matches!(what, Unread::Kind(_)) && cause.is_forbidden();
                take(gap(is_forbidden, what.explain(&cause)))
            }
            Visit::Finished(Resource { plural, .. }) => {
                for ((policy, is_forbidden), (count, cause)) in std::mem::take(&mut missed) {
                    let text = format!("{policy} did not judge {count} of the {plural}: {cause}");
                    take(gap(is_forbidden, text))?;
                }
                Ok(())
            }
        };
        walk.run(&self.catalog, visit).await
    }
}

fn gap(is_forbidden: bool, text: String) -> Step<'static> {
    if is_forbidden { Step::Forbidden(text) } else { Step::Unreadable(text) }
}

//! The way through a cluster that both audits take: discover, page and judge.

use std::collections::BTreeSet;

use jiff::Timestamp;

use super::{
    judge::{Judge, Judgement},
    pace::PAGE_SIZE,
    plan::{Plan, Unread},
};
use crate::{
    admission::{Catalog, Phase, ReviewInput, Submission},
    api::review::{Request, UserInfo},
    cluster::{Client, Error, Filter, Name, Resource, openreports},
    compact::Compact,
};

pub(super) struct Walk<'a> {
    pub(super) client: &'a Client,
    pub(super) judge: &'a Judge,
    pub(super) scope: Scope<'a>,
    pub(super) user: &'a UserInfo,
    pub(super) now: Timestamp,
}

pub(super) enum Scope<'a> {
    /// Policies and Trackers judge the objects of one namespace, or all objects if it is empty.
    Command { namespace: &'a str },
    /// Only policies judge, in small pages, since the loop reports the Trackers' own problems.
    Background { exempt_namespaces: &'a BTreeSet<String> },
}

/// Each `catalog` holds what is to judge the objects in question.
pub(super) enum Visit<'a> {
    /// A page of this resource is about to be fetched.
    Reading(&'a Resource),
    Judged {
        resource: &'a Resource,
        request: &'a Request,
        judgement: Judgement,
    },
    /// The object is nested too deeply.
    Undecoded {
        resource: &'a Resource,
        catalog: &'a Catalog,
        name: Name,
    },
    Unread {
        what: Unread,
        catalog: &'a Catalog,
        cause: Error,
    },
    /// No more objects of this resource follow.
    Finished(&'a Resource),
}

impl Walk<'_> {
    /// Judges each object as if the user were creating it as it stands. Nothing is mutated first, since
    /// that would hide what is wrong with what is stored.
    pub(super) async fn run<E>(
        &self,
        catalog: &Catalog,
        mut visit: impl AsyncFnMut(Visit<'_>) -> Result<(), E>,
    ) -> Result<(), E> {
        let Plan { targets, failures } = Plan::discover(self.client, catalog).await;
        for (what, cause) in failures {
            visit(Visit::Unread { what, catalog, cause }).await?;
        }
        for (resource, mut catalog) in targets {
            let is_wanted = match self.scope {
                Scope::Command { namespace } => resource.namespaced || namespace.is_empty(),
                Scope::Background { .. } => {
                    catalog.tracked.clear();
                    // A report on a report would have no end.
                    catalog.validations().next().is_some() && !openreports::is_report(&resource)
                }
            };
            if is_wanted {
                self.page_through(&resource, &catalog, &mut visit).await?;
                visit(Visit::Finished(&resource)).await?;
            }
        }
        Ok(())
    }

    async fn page_through<E>(
        &self,
        resource: &Resource,
        catalog: &Catalog,
        visit: &mut impl AsyncFnMut(Visit<'_>) -> Result<(), E>,
    ) -> Result<(), E> {
        let mut filter = Filter::default();
        let mut pages = match self.scope {
            Scope::Command { namespace } => {
                namespace.clone_into(&mut filter.namespace);
                self.client.pages(resource, &filter)
            }
            Scope::Background { .. } => self.client.pages(resource, &filter).of_size(PAGE_SIZE),
        };
        loop {
            visit(Visit::Reading(resource)).await?;
            let page = match pages.next().await {
                Ok(Some(page)) => page,
                Ok(None) => return Ok(()),
                Err(cause) => {
                    let what = Unread::Kind(resource.kind.clone());
                    return visit(Visit::Unread { what, catalog, cause }).await;
                }
            };
            for object in page {
                match object.map(|object| self.request_for(object, resource)) {
                    Ok(request) if self.is_exempt(&request.namespace) => {}
                    Ok(ref request) => {
                        let input = ReviewInput {
                            phase: Phase::Validate,
                            route: None,
                            request,
                            now: self.now,
                            allowance: None,
                        };
                        let judgement = self.judge.judge(catalog, input).await;
                        visit(Visit::Judged { resource, request, judgement }).await?;
                    }
                    Err(name) => visit(Visit::Undecoded { resource, catalog, name }).await?,
                }
            }
        }
    }

    fn is_exempt(&self, namespace: &str) -> bool {
        matches!(self.scope, Scope::Background { exempt_namespaces } if exempt_namespaces.contains(namespace))
    }

    /// The request by which the user would create the object as it is stored.
    fn request_for(&self, object: Compact, resource: &Resource) -> Request {
        let request = Submission::create(object.header(), self.user).to_request(&resource.plural);
        Request { object, ..request }
    }
}

//! Finding what to list, and what to judge it by.

use std::{collections::HashMap, sync::Arc};

use crate::{
    admission::Catalog,
    api::TypeRef,
    cluster::{Client, Error, Resource},
};

#[derive(Default)]
pub(super) struct Plan {
    pub(super) targets: Vec<(Resource, Catalog)>,
    /// What discovery could not tell, each with the cause.
    pub(super) failures: Vec<(Unread, Error)>,
}

/// The objects that an audit could not go through.
#[derive(Clone)]
pub(super) enum Unread {
    Everything,
    Version(String),
    Kind(TypeRef),
}

impl Unread {
    pub(super) fn explain(&self, cause: &Error) -> String {
        match self {
            Self::Everything => format!("cannot discover the cluster's kinds: {cause}"),
            Self::Version(version) => format!("cannot discover the kinds in {version}: {cause}"),
            Self::Kind(kind) => format!("cannot list {kind}: {cause}"),
        }
    }

    pub(super) fn covers(&self, api_version: &str, kind: &str) -> bool {
        match self {
            Self::Everything => true,
            Self::Version(unread) => unread == api_version,
            Self::Kind(unread) => unread.api_version == api_version && unread.kind == kind,
        }
    }
}

impl Plan {
    /// A policy sees a resource in one version only: the most preferred of those that it names.
    pub(super) async fn discover(client: &Client, catalog: &Catalog) -> Self {
        let trackers = &catalog.definitions.trackers;
        let validating: Vec<_> =
            catalog.validations().map(|binding| (binding, binding.footprint())).collect();
        let (mut plan, mut waiting) = (Self::default(), HashMap::new());
        let versions = client.api_versions().await.unwrap_or_else(|cause| {
            plan.failures.push((Unread::Everything, cause));
            Vec::new()
        });
        for version in versions {
            let group = group_of(&version);
            // An aggregated API that is down matters only if something is about it.
            if !validating.iter().any(|(_, footprint)| footprint.touches_group(group))
                && !trackers.iter().any(|tracker| tracker.parent.group() == group)
            {
                continue;
            }
            let resources = client.listable(&version).await.unwrap_or_else(|cause| {
                plan.failures.push((Unread::Version(version.clone()), cause));
                Vec::new()
            });
            for resource in resources {
                let waiting = waiting
                    .entry((group.to_owned(), resource.plural.clone()))
                    .or_insert_with(|| Vec::from_iter(&validating));
                let due = waiting.extract_if(.., |(_, footprint)| {
                    footprint.covers_creating(group, resource.kind.version(), &resource.plural)
                });
                let due: Vec<_> = due.map(|(binding, _)| Arc::clone(binding)).collect();
                let own = trackers.iter().filter(|tracker| tracker.parent == resource.kind);
                let own: Vec<_> = own.cloned().collect();
                if !due.is_empty() || !own.is_empty() {
                    plan.targets.push((resource, catalog.narrowed(&due, own)));
                }
            }
        }
        plan
    }
}

pub(super) fn group_of(api_version: &str) -> &str {
    api_version.split_once('/').map_or("", |(group, _)| group)
}

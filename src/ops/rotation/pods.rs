//! The pods that read a Secret or ConfigMap, and since when they have been running.

use std::sync::{Arc, LazyLock};

use jiff::Timestamp;
use k8s_openapi::api::core::v1::Pod;
use serde_json::Value;

use crate::{
    admission::Definition,
    api::{ObjectKey, object},
    cluster::{Client, Error, Filter, Resource},
    compact::Compact,
    tracking::{Parent, Reason, Tracker},
};

static READING: LazyLock<Vec<Arc<Tracker>>> =
    LazyLock::new(|| Definition::built_in_trackers(include_str!("pods.yaml")));

pub(super) struct Reader {
    /// Only its `metadata`.
    pub(super) pod: Value,
    /// No container of its has read anything before this.
    pub(super) started: Timestamp,
}

/// Leaves out those that have ended, but not those that are terminating.
pub(super) async fn readers(client: &Client, input: &ObjectKey) -> Result<Vec<Reader>, Error> {
    let filter = Filter { namespace: input.namespace.clone(), ..Filter::default() };
    let resource = Resource::built_in::<Pod>();
    let mut pages = client.pages(&resource, &filter);
    let mut readers = Vec::new();
    while let Some(page) = pages.next().await? {
        for pod in page {
            let pod = pod.map_err(|name| Error::Unusable(format!("cannot read the Pod {name}")))?;
            let has_ended =
                ["Succeeded", "Failed"].contains(&pod.view().at(["status", "phase"]).text());
            if !has_ended && reads(&pod, input) {
                readers.push(Reader { started: started(&pod), pod: pod.outline() });
            }
        }
    }
    Ok(readers)
}

/// One that names more than a reference can hold may well read it.
fn reads(pod: &Compact, input: &ObjectKey) -> bool {
    Parent::of_stored(pod, &READING, &[]).resolve(&|_| None).iter().any(|resolution| {
        resolution.candidates().any(|candidate| candidate.key == *input)
            || resolution.problems.iter().any(|problem| problem.reason == Reason::Malformed)
    })
}

/// A node's clock may be behind, and no pod starts before it is created.
fn started(pod: &Compact) -> Timestamp {
    let status = pod.view().field("status");
    let lists = ["initContainerStatuses", "containerStatuses", "ephemeralContainerStatuses"];
    let containers = lists
        .into_iter()
        .flat_map(|list| status.field(list).items())
        .flat_map(|it| it.field("state").entries());
    let first = containers
        .filter_map(|[_, state]| state.field("startedAt").text().parse::<Timestamp>().ok())
        .min();
    let created = object::text(&pod.outline()["metadata"]["creationTimestamp"]).parse().ok();
    first.max(created).unwrap_or_default()
}

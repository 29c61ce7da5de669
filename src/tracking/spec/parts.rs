//! The parts of a parent that a Tracker reads. Only they are made into a tree.

use std::sync::Arc;

use serde_json::Value;

use crate::{
    api::object,
    cel::Program,
    compact::{Compact, View},
    tracking::{
        Reference, Stamp, Tracker,
        spec::path::{self, Selector},
    },
};

/// What [`ManagedMetadata`](crate::tracking::ManagedMetadata) is read from, besides stamps.
const MARKS: [&str; 4] =
    ["metadata.name", "metadata.namespace", "metadata.labels", "metadata.annotations"];
/// What tells how a workload's pods are doing.
const WORKLOAD: [&str; 5] =
    ["status", "spec.minReadySeconds", "spec.paused", "spec.replicas", "spec.updateStrategy"];

/// All that is read of a parent under these Trackers, but for its essence.
pub(crate) fn as_parent(object: View<'_>, trackers: &[Arc<Tracker>]) -> Value {
    let paths = trackers.iter().flat_map(|tracker| &tracker.paths_read).map(String::as_str);
    object.part(&paths.chain(["apiVersion", "kind", "metadata"]).collect::<Vec<_>>())
}

/// What the expressions of one Tracker read, without the last applied manifest.
pub(in crate::tracking) fn shown_to(object: &Compact, tracker: &Tracker) -> Value {
    let mut part =
        object.view().part(&tracker.paths_read.iter().map(String::as_str).collect::<Vec<_>>());
    object::drop_last_applied(&mut part);
    part
}

/// Only its name, labels and annotations, and what stands where these Trackers put stamps.
pub(crate) fn marks(object: View<'_>, trackers: &[Arc<Tracker>]) -> Value {
    let paths = trackers.iter().filter_map(|tracker| tracker.stamp()).flat_map(Stamp::paths);
    let stamps: Vec<_> = paths.map(|path| path.join(".")).collect();
    object.part(&stamps.iter().map(String::as_str).chain(MARKS).collect::<Vec<_>>())
}

/// What must be kept for later: what `suspendWhen` and the references that depend on others read.
pub(in crate::tracking) fn kept(object: &Compact, tracker: &Tracker) -> Compact {
    let dependents = tracker.references.iter().filter(|reference| reference.is_dependent());
    let paths: Vec<_> = dependents
        .flat_map(read_by_reference)
        .chain(tracker.suspend_when.iter().flat_map(read_by_program))
        .collect();
    let object = object.with_metadata(object::drop_last_applied);
    object.view().compact_part(&paths.iter().map(String::as_str).collect::<Vec<_>>())
}

/// As dotted paths, besides `metadata`.
pub(super) fn read_by(tracker: &Tracker) -> Vec<String> {
    let programs = tracker.located_programs().into_iter().map(|(_, program)| program);
    let mut paths: Vec<_> = programs.flat_map(read_by_program).collect();
    paths.extend(tracker.references.iter().flat_map(read_by_reference));
    paths.extend(tracker.status_condition().map(|_| "status.conditions".to_owned()));
    paths.extend(tracker.stamp().into_iter().flat_map(Stamp::paths).map(|path| path.join(".")));
    paths.extend(tracker.restart().iter().flat_map(|_| WORKLOAD.map(str::to_owned)));
    paths.sort();
    paths.dedup();
    paths
}

fn read_by_reference(reference: &Reference) -> impl Iterator<Item = String> {
    let queries = reference.spec.paths.iter().flatten().chain(&reference.spec.pod_spec);
    reference.programs().flat_map(read_by_program).chain(queries.map(|query| start_of(query)))
}

fn read_by_program(program: &Program) -> impl Iterator<Item = String> {
    let rests = program.paths().filter_map(|path| path.strip_prefix("object"));
    rests.map(|rest| rest.strip_prefix('.').unwrap_or(rest).to_owned())
}

/// The fields that a JSONPath query starts with, below which it finds everything.
fn start_of(query: &str) -> String {
    // A filter may start again from the root.
    if query.matches('$').count() > 1 {
        return String::new();
    }
    let steps = path::steps(query);
    let fields = steps.iter().map_while(|step| match &step.selectors[..] {
        // Whether a volume is mounted depends on the containers beside it.
        [Selector::Name(name)] if !step.descends && name != "volumes" => Some(name.as_str()),
        _ => None,
    });
    fields.collect::<Vec<_>>().join(".")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_query_is_cut_where_it_may_look_beyond_one_field() {
        for (query, start) in [
            ("$.spec.auth['secretRef']", "spec.auth.secretRef"),
            ("$.spec.users[*].password", "spec.users"),
            ("$.spec['a','b'].c", "spec"),
            ("$.spec..secretRef", "spec"),
            ("$.spec.pod.volumes[*].secret", "spec.pod"),
            ("$.spec.users[?@.name == $.status.user]", ""),
        ] {
            assert_eq!(start_of(query), start);
        }
    }
}

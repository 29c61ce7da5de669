//! `statusCondition`: the conditions that Trackers keep in their parents' status.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde_json::{Value, json};

use super::{ActiveProblem, Reporter, store::summary};
use crate::{
    api::{Condition, object},
    reconcile::{cache::Cache, keys::TrackedParent, reconciler::SyncError},
    tracking::{ObjectId, Parent, Resolution, Tracker},
};

/// What one Tracker has to say of a parent.
enum Verdict {
    Failing(ActiveProblem),
    /// Nothing is known about this version of the parent yet.
    Unknown,
    Reconciled,
    Resolved,
}

/// Brings the parent's conditions up to date. `has_attempted` tells whether a Tracker's last call
/// was about the parent as it is now.
pub(in crate::reconcile) async fn write(
    cache: &Cache,
    status: &Reporter,
    id: ObjectId,
    is_left_to_others: impl Fn(&Tracker) -> bool,
    has_attempted: impl Fn(&Parent, &str) -> bool,
) -> Result<(), SyncError> {
    let Some((parent, resolutions)) = cache.refresh(id) else {
        return Ok(());
    };
    status.report_references(id);
    let mut verdicts = BTreeMap::<_, Vec<_>>::new();
    for resolution in resolutions.iter().filter(|resolution| resolution.applies) {
        let tracker = &resolution.tracker;
        if let Some(name) = tracker.status_condition()
            && !is_left_to_others(tracker)
        {
            let problem = status.store.lock().at(&TrackedParent::new(&tracker.name, &parent.key));
            let is_attempted = has_attempted(&parent, &tracker.name);
            verdicts.entry(name).or_default().push(verdict(
                &parent,
                resolution,
                problem,
                is_attempted,
            ));
        }
    }
    // A condition waits for its record, by which it is found and removed. Only the failure to write
    // that record cannot wait.
    let records = parent.managed.unpack();
    let wanted: Vec<_> = (verdicts.iter().filter_map(|(name, all)| condition(&parent, name, all)))
        .filter(|new| {
            records.conditions().any(|name| *name == *new.name) || &*new.reason == "RequestFailed"
        })
        .collect();
    if wanted.iter().all(|condition| parent.conditions.contains(condition)) {
        return Ok(());
    }
    let edited = edit(cache, &parent, |all, own_generations| {
        for mut condition in wanted {
            condition.observed_generation += own_generations;
            match all.iter_mut().find(|stored| stored["type"] == *condition.name) {
                Some(stored) => *stored = json!(condition),
                None => all.push(json!(condition)),
            }
        }
    });
    edited.await.map(drop)
}

/// Returns whether that changed the parent.
pub(in crate::reconcile) async fn remove(
    cache: &Cache,
    parent: &Parent,
    names: &[String],
) -> Result<bool, SyncError> {
    let is_kept = |stored: &Value| !names.iter().any(|name| stored["type"] == **name);
    Ok(!names.is_empty() && edit(cache, parent, |all, _| all.retain(is_kept)).await?)
}

fn verdict(
    parent: &Parent,
    resolution: &Resolution,
    problem: Option<ActiveProblem>,
    is_attempted: bool,
) -> Verdict {
    let (is_called, knows_inputs) = (resolution.wants_call(parent), resolution.knows_its_inputs());
    match problem {
        _ if is_called && knows_inputs && !is_attempted => Verdict::Unknown,
        Some(problem) => Verdict::Failing(problem),
        None if knows_inputs && is_called => Verdict::Reconciled,
        None if knows_inputs && !resolution.tracker.calls() => Verdict::Resolved,
        None => Verdict::Unknown,
    }
}

/// Joins the verdicts of all Trackers that name one condition: any problem makes it `False`.
fn condition(parent: &Parent, name: &str, verdicts: &[Verdict]) -> Option<Condition> {
    let problems = verdicts.iter().filter_map(|verdict| {
        if let Verdict::Failing(problem) = verdict { Some(problem) } else { None }
    });
    let problem = summary(problems);
    let verdict = match &problem {
        Some(problem) => (false, problem.reason.as_str(), problem.message.as_str()),
        None if verdicts.iter().any(|verdict| matches!(verdict, Verdict::Unknown)) => return None,
        None if verdicts.iter().all(|verdict| matches!(verdict, Verdict::Resolved)) => {
            (true, "Resolved", "its references are in order")
        }
        None => (true, "Reconciled", "the last attempt succeeded"),
    };
    let before = parent.conditions.iter().find(|stored| stored.name == name);
    Some(Condition::new(name, verdict, parent.generation, before, Timestamp::now()))
}

/// Writes what `change` makes of the conditions. It learns how much the write adds to the generation.
async fn edit(
    cache: &Cache,
    parent: &Parent,
    change: impl FnOnce(&mut Vec<Value>, i64),
) -> Result<bool, SyncError> {
    let (kind, object) = cache.read_parent(&parent.key).await?;
    let object = object.view().part(&["metadata", "status"]);
    if object::resource_version(&object) != parent.resource_version {
        return Err(SyncError::Outdated);
    }
    let before = object::items(&object["status"]["conditions"]);
    let mut conditions = before.to_vec();
    change(&mut conditions, i64::from(!kind.resource.has_status));
    if conditions == before {
        return Ok(false);
    }
    let mut status = object["status"].clone();
    json_patch::merge(&mut status, &json!({"conditions": conditions}));
    let written = cache.installation.client.replace_status(&kind.resource, &object, &status).await;
    written.map(|_| true).map_err(SyncError::of("write the status of", &parent.key))
}

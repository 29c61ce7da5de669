//! `statusCondition`: the conditions that Trackers keep in their parents' status.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde_json::{Value, json};

use super::{
    ActiveProblem, Failure,
    cache::Cache,
    reconciler::SyncError,
    state::summary,
    task::{HookKey, TrackedParent},
    term::Term,
};
use crate::{
    api::{Condition, object},
    tracking::{ObjectId, Parent, Resolution},
};

/// What one Tracker has to say of a parent.
enum Verdict {
    Failing(ActiveProblem),
    /// Nothing is known about this version of the parent yet.
    Unknown,
    Reconciled,
    Resolved,
}

impl Term {
    /// Brings the parent's conditions up to date.
    pub(super) async fn write_conditions(&self, id: ObjectId) -> Result<(), SyncError> {
        let Some((parent, resolutions)) = self.cache.refresh(id) else {
            return Ok(());
        };
        self.report_references(id);
        let mut verdicts = BTreeMap::<_, Vec<_>>::new();
        for resolution in resolutions.iter().filter(|resolution| resolution.applies) {
            let tracker = &resolution.tracker;
            if let Some(name) = tracker.status_condition()
                && !self.is_left_to_others(tracker)
            {
                verdicts.entry(name).or_default().push(self.update(|state, _| {
                    let problem =
                        state.problems.at(&TrackedParent::new(&tracker.name, &parent.key));
                    let calls = state.calls.get(&HookKey::new(id, &tracker.name));
                    let is_attempted = calls.is_some_and(|calls| calls.attempted == parent.essence);
                    verdict(&parent, resolution, problem, is_attempted)
                }));
            }
        }
        // A condition waits for its record, by which it is found and removed. Only the failure to write
        // that record cannot wait.
        let records = parent.managed.unpack();
        let now = self.cache.installation.client.now();
        let wanted: Vec<_> =
            (verdicts.iter().filter_map(|(name, all)| condition(&parent, name, all, now)))
                .filter(|new| {
                    records.conditions().any(|name| *name == *new.name)
                        || new.reason == Failure::REQUEST_FAILED
                })
                .collect();
        if wanted.iter().all(|condition| parent.conditions.contains(condition)) {
            return Ok(());
        }
        let edited = edit(&self.cache, &parent, |all, own_generations| {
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
}

/// Returns whether that changed the parent.
pub(super) async fn remove(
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
    let is_called = resolution.wants_call(parent) && resolution.generate_lacks().is_none();
    let knows_inputs = resolution.knows_its_inputs();
    match problem {
        _ if is_called && knows_inputs && !is_attempted => Verdict::Unknown,
        Some(problem) => Verdict::Failing(problem),
        None if knows_inputs && is_called => Verdict::Reconciled,
        None if knows_inputs && !resolution.tracker.calls() => Verdict::Resolved,
        None => Verdict::Unknown,
    }
}

/// Joins the verdicts of all Trackers that name one condition: any problem makes it `False`.
fn condition(
    parent: &Parent,
    name: &str,
    verdicts: &[Verdict],
    now: Timestamp,
) -> Option<Condition> {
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
    Some(Condition::new(name, verdict, parent.generation, before, now))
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

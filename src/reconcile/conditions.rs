//! `statusCondition`: the one condition that a Tracker keeps in its parents' status.

use std::sync::Arc;

use jiff::Timestamp;
use serde_json::{Value, json};

use super::{Call, Job, Loop, board::Topic, failures::Halt, queue::Retry};
use crate::{
    api::{Condition, object},
    tracking::{ObjectId, Parent, Resolution},
};

impl Loop {
    pub(super) fn queue_conditions(&self, id: ObjectId) {
        let keeps_one = |parent: &Arc<Parent>| {
            parent.trackers().any(|tracker| tracker.status_condition().is_some())
        };
        let job = Job::Conditions(id);
        // Running it once more is what withdraws its failure.
        if self.index.read().parent(id).is_some_and(keeps_one)
            || self.streaks.lock().contains_key(&Topic::Job(job))
        {
            self.queue.add([job]);
        }
    }

    pub(super) async fn write_conditions(&self, id: ObjectId) -> Result<Retry, Halt> {
        let Some((parent, resolutions)) = self.resolve_cached(id) else {
            return Ok(Retry::Never);
        };
        self.report_references(id);
        let wanted =
            resolutions.iter().filter_map(|resolution| self.condition(&parent, resolution));
        let wanted: Vec<_> = wanted.collect();
        if wanted.iter().all(|condition| parent.conditions.contains(condition)) {
            return Ok(Retry::Never);
        }
        self.edit_conditions(&parent, |all, own_generations| {
            for mut condition in wanted {
                condition.observed_generation += own_generations;
                match all.iter_mut().find(|stored| stored["type"] == *condition.name) {
                    Some(stored) => *stored = json!(condition),
                    None => all.push(json!(condition)),
                }
            }
        })
        .await?;
        Ok(Retry::Never)
    }

    /// Returns whether that changed the parent.
    pub(super) async fn remove_conditions(
        &self,
        parent: &Parent,
        names: &[&str],
    ) -> Result<bool, Halt> {
        let is_kept = |stored: &Value| !names.contains(&object::text(&stored["type"]));
        Ok(!names.is_empty() && self.edit_conditions(parent, |all, _| all.retain(is_kept)).await?)
    }

    /// `None` while nothing is known about this version of the parent.
    fn condition(&self, parent: &Parent, resolution: &Resolution) -> Option<Condition> {
        let tracker = &resolution.tracker;
        let name = tracker.status_condition().filter(|_| resolution.applies)?;
        let notice = self.board.lock().at(&(tracker.name.clone(), parent.key.clone()));
        let awaits_call = Call::is_wanted(parent, resolution)
            && !self.has_attempted(Call::new(parent.id, &tracker.name), parent);
        let verdict = match &notice {
            _ if awaits_call && resolution.knows_its_inputs() => return None,
            Some(notice) => (false, notice.reason.as_str(), notice.message.as_str()),
            None if !resolution.knows_its_inputs() => return None,
            None if tracker.calls() && !Call::is_wanted(parent, resolution) => return None,
            None if tracker.calls() => (true, "Reconciled", "the last attempt succeeded"),
            None => (true, "Resolved", "its references are in order"),
        };
        let before = parent.conditions.iter().find(|stored| stored.name == name);
        Some(Condition::new(name, verdict, parent.generation, before, Timestamp::now()))
    }

    /// `edit` also learns how much the write itself adds to the generation.
    async fn edit_conditions(
        &self,
        parent: &Parent,
        edit: impl FnOnce(&mut Vec<Value>, i64),
    ) -> Result<bool, Halt> {
        let (kind, object) = self.read_parent(&parent.key).await?;
        if object::resource_version(&object) != parent.resource_version {
            return Err(Halt::Outdated);
        }
        let before = object::items(&object["status"]["conditions"]);
        let mut conditions = before.to_vec();
        edit(&mut conditions, i64::from(!kind.resource.has_status));
        if conditions == before {
            return Ok(false);
        }
        let mut status = object["status"].clone();
        json_patch::merge(&mut status, &json!({"conditions": conditions}));
        let written =
            self.installation.client.replace_status(&kind.resource, &object, &status).await;
        written.map(|_| true).map_err(Halt::of("write the status of", &parent.key))
    }
}

//! Telling a stored Tracker or AdmissionPolicy whether it is in force.

use std::{fmt::Display, sync::Arc};

use serde::Deserialize;
use serde_json::{Value, json};

use crate::{
    api::{self, Census, Condition, ObjectKey, Problem, Status, object},
    cluster::{self, Client, Name, Resource, SharedIndex},
    reconcile::{Delay, Loop},
    tracking::Tracker,
};

const READY: &str = "Ready";
const MAX_PROBLEMS: usize = 20;

#[derive(Clone, PartialEq, Eq)]
pub(super) enum Readiness {
    Ready,
    NotReady { reason: &'static str, message: String },
}

impl Readiness {
    pub(super) fn not_ready(reason: &'static str, message: impl Display) -> Self {
        Self::NotReady { reason, message: message.to_string() }
    }
}

pub(super) struct Report {
    pub(super) resource: Arc<Resource>,
    pub(super) object: Arc<Value>,
    pub(super) readiness: Readiness,
    pub(super) tracker: Option<Arc<Tracker>>,
}

impl Report {
    /// `None` for a policy.
    pub(super) fn census(&self, index: &SharedIndex, reconciler: &Loop) -> Option<Census> {
        let Some(tracker) = &self.tracker else {
            return (self.resource.kind.kind == api::tracker::KIND).then(Census::default);
        };
        let delays = reconciler.delays_of(&tracker.name);
        let index = index.read();
        let tally = index.tally(&tracker.name);
        let is_troubled = |parent| tally.is_some_and(|tally| tally.troubles.contains_key(parent));
        let troubles = tally.into_iter().flat_map(|tally| &tally.troubles).take(MAX_PROBLEMS);
        let troubles = troubles.map(|(parent, trouble)| {
            problem(parent, format!("{:?}", trouble.reason), &trouble.message)
        });
        let mut problems: Vec<_> = troubles.chain(delays.iter().map(delay_problem)).collect();
        problems.sort_by(|one, two| one.parent.cmp(&two.parent));
        problems.truncate(MAX_PROBLEMS);
        let only_delayed = delays.iter().filter(|delay| !is_troubled(&delay.parent)).count();
        Some(Census {
            parents: Some(tally.map_or(0, |tally| tally.parents)),
            failing_parents: Some(tally.map_or(0, |tally| tally.troubles.len()) + only_delayed),
            problems: (!problems.is_empty()).then_some(problems),
        })
    }

    /// Writes only a difference.
    pub(super) async fn publish(
        &self,
        client: &Client,
        census: Option<&Census>,
    ) -> Result<(), cluster::Error> {
        let stored = Status::deserialize(&self.object["status"]).unwrap_or_default();
        let (before, mut conditions): (Vec<_>, Vec<_>) =
            stored.conditions.into_iter().partition(|condition| condition.name == READY);
        let ready = self.condition(before.first());
        let counted = Census::deserialize(&self.object["status"]).unwrap_or_default();
        if before.first() == Some(&ready) && census.is_none_or(|census| *census == counted) {
            return Ok(());
        }
        conditions.push(ready);
        let mut status = census.map_or(json!({}), |census| json!(census));
        status["conditions"] = json!(conditions);
        let patch = json!({
            "metadata": {"resourceVersion": object::resource_version(&self.object)},
            "status": status,
        });
        match client.merge_status(&self.resource, object::name(&self.object), &patch).await {
            // The object has moved on, and its event brings a new report.
            Err(error) if matches!(error.code(), Some(404 | 409)) => Ok(()),
            outcome => outcome,
        }
    }

    fn condition(&self, before: Option<&Condition>) -> Condition {
        let (status, reason, message) = match &self.readiness {
            Readiness::Ready => ("True", "InForce", "this version is in force"),
            Readiness::NotReady { reason, message } => ("False", *reason, message.as_str()),
        };
        let last_transition_time = match before {
            Some(before) if before.status == status => before.last_transition_time.clone(),
            _ => format!("{:.0}", jiff::Timestamp::now()),
        };
        Condition {
            name: READY.to_owned(),
            status: status.to_owned(),
            reason: reason.to_owned(),
            message: message.to_owned(),
            observed_generation: self.object["metadata"]["generation"].as_i64().unwrap_or_default(),
            last_transition_time,
        }
    }
}

fn problem(parent: &ObjectKey, reason: String, message: &str) -> Problem {
    let parent = Name::new(&parent.namespace, &parent.name).to_string();
    Problem { parent, reason, message: message.to_owned(), next_attempt_time: None }
}

fn delay_problem(delay: &Delay) -> Problem {
    Problem {
        next_attempt_time: Some(format!("{:.0}", delay.until)),
        ..problem(&delay.parent, delay.reason(), delay.message())
    }
}

//! Telling a stored Tracker or AdmissionPolicy whether it is in force.

use std::{fmt::Display, sync::Arc};

use serde::Deserialize;
use serde_json::{Value, json};

use crate::{
    api::{self, Census, Condition, ObjectKey, Problem, Status, object, time_text},
    cluster::{self, Client, Name, Resource, SharedIndex},
    reconcile::{Loop, Notice},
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
        let (failing, first) = reconciler.problems(&tracker.name, MAX_PROBLEMS);
        let problems: Vec<_> = first.into_iter().map(problem).collect();
        Some(Census {
            parents: Some(index.read().tally(&tracker.name).map_or(0, |tally| tally.parents)),
            failing_parents: Some(failing),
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
        object::drop_nulls(&mut status);
        match client.replace_status(&self.resource, &self.object, &status).await {
            // The object has moved on, and its event brings a new report.
            Err(error) if error.is_outdated() => Ok(()),
            outcome => outcome.map(drop),
        }
    }

    fn condition(&self, before: Option<&Condition>) -> Condition {
        let verdict = match &self.readiness {
            Readiness::Ready => (true, "InForce", "this version is in force"),
            Readiness::NotReady { reason, message } => (false, *reason, message.as_str()),
        };
        let generation = self.object["metadata"]["generation"].as_i64().unwrap_or_default();
        Condition::new(READY, verdict, generation, before, jiff::Timestamp::now())
    }
}

fn problem((parent, notice): (ObjectKey, Notice)) -> Problem {
    Problem {
        parent: Name::new(&parent.namespace, &parent.name).to_string(),
        reason: notice.reason,
        message: with_rule_to_add(notice.message, "get, list, watch"),
        last_attempt_time: Some(time_text(notice.last_attempt)),
        next_attempt_time: notice.next_attempt.map(time_text),
    }
}

/// Where the API server said that a permission is missing, says how to grant it. One who may not
/// read is told all the verbs `for_reader`, to save a second round.
pub(super) fn with_rule_to_add(message: String, for_reader: &str) -> String {
    let refusal = || {
        let (before, rest) = message.split_once(" resource \"")?;
        let (resource, rest) = rest.split_once("\" in API group \"")?;
        Some((before.rsplit_once(" cannot ")?.1, resource, rest.split_once('"')?.0))
    };
    let Some((verb, resource, group)) = refusal() else {
        return message;
    };
    let verbs = if ["get", "list", "watch"].contains(&verb) { for_reader } else { verb };
    format!(
        "{message}; add the rule {{apiGroups: [\"{group}\"], resources: [{resource}], verbs: [{verbs}]}} \
         to a ClusterRole with the label lanyard.dev/aggregate-to-lanyard: \"true\""
    )
}

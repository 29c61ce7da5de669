//! Telling a stored Tracker or AdmissionPolicy whether it is in force.

use std::{fmt::Display, sync::Arc};

use serde::Deserialize;
use serde_json::{Value, json};

use crate::{
    api::{Census, Condition, Status, object},
    cluster::{self, Client, Resource},
    tracking::Tracker,
};

const READY: &str = "Ready";

#[derive(Clone, PartialEq, Eq)]
pub(crate) enum Readiness {
    Ready,
    NotReady { reason: &'static str, message: String },
}

impl Readiness {
    pub(crate) fn not_ready(reason: &'static str, message: impl Display) -> Self {
        Self::NotReady { reason, message: message.to_string() }
    }
}

pub(crate) struct Report {
    pub(crate) resource: Arc<Resource>,
    pub(crate) object: Arc<Value>,
    pub(crate) readiness: Readiness,
    pub(crate) tracker: Option<Arc<Tracker>>,
}

impl Report {
    /// Writes only a difference.
    pub(crate) async fn publish(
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

/// Where the API server said that a permission is missing, says how to grant it. One who may not
/// read is told all the verbs `for_reader`, to save a second round.
pub(crate) fn with_rule_to_add(message: String, for_reader: &str) -> String {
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

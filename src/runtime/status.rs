//! Telling a stored Tracker or AdmissionPolicy whether it is in force.

use std::{fmt::Display, sync::Arc};

use serde::Deserialize;
use serde_json::{Value, json};

use crate::{
    api::{Condition, Status, object},
    cluster::{self, Client, Resource},
    tracking::Tracker,
};

const READY: &str = "Ready";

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
    /// Writes only a difference.
    pub(super) async fn publish(&self, client: &Client) -> Result<(), cluster::Error> {
        let stored = Status::deserialize(&self.object["status"]).unwrap_or_default();
        let (before, mut conditions): (Vec<_>, Vec<_>) =
            stored.conditions.into_iter().partition(|condition| condition.name == READY);
        let ready = self.condition(before.first());
        if before.first() == Some(&ready) {
            return Ok(());
        }
        conditions.push(ready);
        let patch = json!({
            "metadata": {"resourceVersion": object::resource_version(&self.object)},
            "status": Status { conditions },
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

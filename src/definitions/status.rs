//! Telling a stored Tracker or AdmissionPolicy whether it is in force.

use std::{fmt::Display, sync::Arc};

use serde::Deserialize;
use serde_json::{Value, json};

use crate::{
    admission::Definition,
    api::{Condition, LastValid, Status, object},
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
    /// What this generation compiled to, if it is valid.
    pub(crate) definition: Option<Definition>,
    pub(super) last_valid: Option<Arc<LastValid>>,
    /// The Tracker that it has in force.
    pub(crate) tracker: Option<Arc<Tracker>>,
}

impl Report {
    /// Sets the Ready condition, `lastValid` and these `fields`, and removes those that are `null`.
    /// It keeps all others, and writes only a difference.
    pub(crate) async fn publish(
        &self,
        client: &Client,
        fields: Value,
    ) -> Result<(), cluster::Error> {
        let stored = &self.object["status"];
        let mut conditions = Status::deserialize(stored).unwrap_or_default().conditions;
        let has_mistakes = !fields["typeChecking"].is_null();
        match conditions.iter_mut().find(|condition| condition.name == READY) {
            Some(ready) => *ready = self.condition(Some(ready), has_mistakes),
            None => conditions.push(self.condition(None, has_mistakes)),
        }
        let mut status = stored.as_object().cloned().unwrap_or_default();
        if let Value::Object(fields) = fields {
            status.extend(fields);
        }
        status.insert("conditions".to_owned(), json!(conditions));
        status.extend(self.last_valid.iter().map(|it| ("lastValid".to_owned(), json!(it))));
        let mut status = Value::Object(status);
        object::drop_nulls(&mut status);
        if status == *stored {
            return Ok(());
        }
        match client.replace_status(&self.resource, &self.object, &status).await {
            // The object has moved on, and its event brings a new report.
            Err(error) if error.is_outdated() => Ok(()),
            outcome => outcome.map(drop),
        }
    }

    fn condition(&self, before: Option<&Condition>, has_mistakes: bool) -> Condition {
        let verdict = match &self.readiness {
            Readiness::Ready if has_mistakes => {
                (true, "InForce", "this version is in force, but see status.typeChecking")
            }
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

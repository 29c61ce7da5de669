//! Telling a stored Tracker or AdmissionPolicy whether it is in force.

use std::{fmt::Display, sync::Arc};

use jiff::Timestamp;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::{
    admission::Definition,
    api::{Condition, LastValid, Status, object},
    cluster::{self, Client, Resource},
    tracking::Tracker,
};

const READY: &str = "Ready";
const EXPIRED: &str = "Expired";

#[derive(Clone, PartialEq, Eq)]
pub(crate) enum Readiness {
    Ready,
    /// An exception that has lapsed as it was told to. `Ready` stays true, or Flux would wait for ever.
    Expired {
        message: String,
    },
    NotReady {
        reason: &'static str,
        message: String,
    },
}

impl Readiness {
    pub(crate) fn not_ready(reason: &'static str, message: impl Display) -> Self {
        Self::NotReady { reason, message: message.to_string() }
    }

    /// Why it is not in force as written, if it is not.
    pub(crate) fn reason(&self) -> Option<&'static str> {
        match self {
            Self::Ready => None,
            Self::Expired { .. } => Some(EXPIRED),
            Self::NotReady { reason, .. } => Some(reason),
        }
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
    /// Sets its conditions, `observedGeneration`, `lastValid` and these `fields`, and removes those
    /// that are `null`. It keeps all others, and writes only a difference.
    pub(crate) async fn publish(
        &self,
        client: &Client,
        fields: Value,
    ) -> Result<(), cluster::Error> {
        let stored = &self.object["status"];
        let mut conditions = Status::deserialize(stored).unwrap_or_default().conditions;
        let has_mistakes = !fields["typeChecking"].is_null();
        let generation = self.object["metadata"]["generation"].as_i64().unwrap_or_default();
        let verdict = self.verdict(has_mistakes);
        let mut set = |name: &str| {
            let before = conditions.iter_mut().find(|condition| condition.name == name);
            let new =
                Condition::new(name, verdict, generation, before.as_deref(), Timestamp::now());
            match before {
                Some(before) => *before = new,
                None => conditions.push(new),
            }
        };
        set(READY);
        if matches!(self.readiness, Readiness::Expired { .. }) {
            set(EXPIRED);
        } else {
            conditions.retain(|condition| condition.name != EXPIRED);
        }
        let mut status = stored.as_object().cloned().unwrap_or_default();
        if let Value::Object(fields) = fields {
            status.extend(fields);
        }
        status.insert("conditions".to_owned(), json!(conditions));
        status.insert("observedGeneration".to_owned(), json!(generation));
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

    fn verdict(&self, has_mistakes: bool) -> (bool, &str, &str) {
        match &self.readiness {
            Readiness::Ready if has_mistakes => {
                (true, "InForce", "this version is in force, but see status.typeChecking")
            }
            Readiness::Ready => (true, "InForce", "this version is in force"),
            Readiness::Expired { message } => (true, EXPIRED, message),
            Readiness::NotReady { reason, message } => (false, reason, message),
        }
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

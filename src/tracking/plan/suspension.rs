//! Whether a parent's wake-ups must wait because somebody has asked for that.

use jiff::Timestamp;
use serde_json::Value;

use crate::{
    labels::SUSPEND_KEY,
    tracking::{Parent, Tracker, extract::references::Inputs},
};

#[derive(Clone, Debug)]
pub(crate) struct Suspension {
    pub(crate) message: String,
    /// Whether it may end with no write to any object.
    pub(crate) is_timed: bool,
    /// Whether it comes of an expression that fails.
    pub(crate) is_fault: bool,
}

impl Suspension {
    /// For a parent or a Namespace.
    pub(crate) fn is_asked_by(object: &Value) -> bool {
        ["annotations", "labels"]
            .iter()
            .any(|field| object["metadata"][field][SUSPEND_KEY] == "true")
    }
}

impl Parent {
    pub(crate) fn suspension(
        &self,
        tracker: &Tracker,
        is_namespace_suspended: bool,
        now: Timestamp,
    ) -> Option<Suspension> {
        let because = |cause: &str, is_timed, is_fault| {
            Some(Suspension {
                message: format!("its wake-up waits while {cause}"),
                is_timed,
                is_fault,
            })
        };
        if tracker.spec.suspend {
            return because("the Tracker has `suspend: true`", false, false);
        } else if self.is_suspended {
            return because(&format!("it has {SUSPEND_KEY}"), false, false);
        } else if is_namespace_suspended {
            return because(&format!("its Namespace has {SUSPEND_KEY}"), false, false);
        }
        let condition = tracker.suspend_when.as_ref()?;
        let object = self
            .matches
            .iter()
            .find(|matched| matched.tracker.name == tracker.name)?
            .kept
            .to_tree();
        let mut inputs = Inputs::new(&object, &Value::Null, None);
        inputs.now = Some(now);
        match inputs.holds(Some(condition)) {
            Ok(false) => None,
            Ok(true) => because("the Tracker's `suspendWhen` holds", true, false),
            Err(cause) => {
                because(&format!("the Tracker's `suspendWhen` fails: {cause}"), true, true)
            }
        }
    }
}

//! One call: read everything, ask the reconciler, and write what it answers.

use std::{any::Any, sync::Arc, time::Duration};

use serde_json::Value;
use tokio::time::{Instant, timeout};
use tokio_util::task::AbortOnDropHandle;

use super::{Call, Memory, Signature, owned, writer::Writer};
use crate::{
    api::{ObjectKey, TypeRef, names, object},
    policy::scrub,
    reconcile::{
        Failure, Loop, Outcome, Request, contract::AnyReconciler, failures::Halt, kinds::Kind,
        pacing::LONGEST_PERIOD,
    },
    tracking::{Action, ManagedMetadata, Tracker},
};

/// `resyncAfterSeconds: 0.001` must not become a busy loop.
const SHORTEST_REQUEUE: Duration = Duration::from_millis(100);

pub(super) struct Done {
    pub(super) requeue_after: Option<Duration>,
    /// Whether it changed an attachment, or the parent.
    pub(super) rewrote: bool,
    pub(super) is_unfinished: bool,
}

impl Loop {
    /// `None` if the watches were behind, and there is no reason to call after all. `seen` becomes
    /// the signature of what was read.
    pub(super) async fn attempt(
        &self,
        call: Call,
        key: &ObjectKey,
        memory: &Memory,
        seen: &mut Signature,
    ) -> Result<Option<Done>, Halt> {
        let (kind, object) = self.read_parent(key).await?;
        let parent = kind.parent(&object);
        let resolution =
            call.find(&parent, self.resolve_live(&parent).await?).ok_or(Halt::Outdated)?;
        let tracker = resolution.tracker.clone();
        let is_finalizing = parent.is_terminating || resolution.is_leaving;
        let custom = self.customize(&kind, &parent, &tracker, &object, is_finalizing).await?;
        let versions = self.owned.lock().of(call, &tracker);
        let (attachments, versions) = self.read_attachments(&parent, &tracker, versions).await?;
        let revision =
            parent.revision(&self.installation.key, &resolution).ok_or(Halt::Outdated)?;
        *seen = Signature {
            essence: parent.essence,
            is_leaving: resolution.is_leaving,
            revisions: (
                revision.text.clone(),
                custom.as_ref().map(|(_, revision)| revision.clone()),
            ),
            attachments: owned::digest(&versions),
        };
        if memory.seen.as_ref() == Some(seen) && memory.due.is_none_or(|due| due > Instant::now()) {
            return Ok(None);
        }
        let custom = custom.as_ref().map(|(resolution, _)| resolution);
        let related = self.read_related(&resolution, custom, is_finalizing).await?;

        let mut writer = Writer::new(self, &kind, &parent, &tracker, object);
        if tracker.finalizes() && !is_finalizing {
            writer.add_finalizer().await?;
        }
        let request = Arc::new(Request {
            parent: writer.shown(),
            related,
            attachments,
            is_finalizing,
            inputs_changed: revision.tells_of_change,
            ..Request::default()
        });
        let answer = self.ask(&kind, &tracker, &request).await;
        let mut outcome = answer.map_err(|failure| scrubbed(failure.into(), request.objects()))?;
        let is_unfinished = is_finalizing && outcome.is_unfinished;
        let is_released = is_finalizing && !is_unfinished;
        let written = async {
            check(&mut outcome)?;
            let rewrote = self
                .apply_attachments(&parent, &tracker, &request, &outcome.attachments, is_released)
                .await?;
            // A last status that is refused must not keep the parent for ever.
            writer
                .set_status(outcome.status.take())
                .await
                .or_else(|halt| is_released.then_some(()).ok_or(halt))?;
            writer.finish(&outcome.patch, &revision.text, is_released).await?;
            Ok(rewrote || writer.essence() != parent.essence)
        }
        .await;
        seen.essence = writer.essence();
        let rewrote = written
            .map_err(|halt| scrubbed(halt, request.objects().chain(&outcome.attachments)))?;
        let requeue_after =
            outcome.requeue_after.map(|delay| delay.clamp(SHORTEST_REQUEUE, LONGEST_PERIOD));
        Ok(Some(Done { requeue_after, rewrote, is_unfinished }))
    }

    /// In a task of its own, so that a panic ends nothing else.
    async fn ask(
        &self,
        kind: &Kind,
        tracker: &Tracker,
        request: &Arc<Request>,
    ) -> Result<Outcome, Failure> {
        let (reconciler, limit): (Option<Arc<dyn AnyReconciler>>, _) = match tracker.action {
            Some(Action::Embedded { timeout, .. }) => {
                (self.embedded.get(&*tracker.name).cloned(), timeout)
            }
            // A hook keeps to the timeouts of its endpoints.
            _ => (kind.hooks.get(&tracker.name).cloned().map(|hook| hook as _), LONGEST_PERIOD),
        };
        let reconciler = reconciler
            .ok_or_else(|| Failure::new("this program has no reconciler for the Tracker"))?;
        let task = AbortOnDropHandle::new(tokio::spawn(reconciler.call(request.clone())));
        match timeout(limit, task).await {
            Ok(Ok(answer)) => answer,
            Ok(Err(error)) => {
                let text = error.try_into_panic().map(|payload| panic_text(&*payload).to_owned());
                Err(Failure::because(
                    "Panicked",
                    format!("the reconciler panicked: {}", text.unwrap_or_default()),
                ))
            }
            Err(_) => Err(Failure::new(format!("the reconciler did not finish within {limit:?}"))),
        }
    }
}

fn panic_text(payload: &(dyn Any + Send)) -> &str {
    let owned = payload.downcast_ref::<String>().map(String::as_str);
    owned.or_else(|| payload.downcast_ref::<&str>().copied()).unwrap_or_default()
}

/// Before any write, so that half of a bad answer is never acted on. Lanyard's own keys are dropped:
/// hooks commonly hand back all the labels that they were sent.
fn check(outcome: &mut Outcome) -> Result<(), Failure> {
    let invalid = |cause: String| Err(Failure::because("InvalidAnswer", cause));
    for field in ["labels", "annotations"] {
        if let Some(Value::Object(entries)) =
            outcome.patch.pointer_mut(&format!("/metadata/{field}"))
        {
            entries.retain(|key, _| !ManagedMetadata::is_reserved(key));
        }
        for (key, value) in object::entries(&outcome.patch["metadata"][field]) {
            if !names::is_qualified_name(key) {
                return invalid(format!("{field}: a key must be {}", names::QUALIFIED_NAME_RULE));
            } else if field == "labels" && !names::is_label_value(value) {
                return invalid(format!("labels: the value of {key:?} is not valid for a label"));
            }
        }
    }
    match &outcome.status {
        Some(status) if !status.is_object() => invalid("status: must be an object".to_owned()),
        _ => Ok(()),
    }
}

/// Controllers and the API server both quote what they were given.
fn scrubbed<'a>(mut halt: Halt, objects: impl Iterator<Item = &'a Value>) -> Halt {
    if let Halt::Failed(Failure { message: Some(message), .. }) = &mut halt {
        let secrets: Vec<_> = objects.filter(|object| TypeRef::of(object).is_secret()).collect();
        *message = scrub(message, &secrets);
    }
    halt
}

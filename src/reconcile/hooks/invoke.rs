//! One call: read everything, ask the reconciler, and write what it answers.

use std::{any::Any, sync::Arc, time::Duration};

use serde_json::Value;
use tokio::time::{Instant, timeout};
use tokio_util::task::AbortOnDropHandle;

use super::{
    generate::{Sources, without_quotation},
    http::{HttpHook, Tokens},
    scrubber::Scrubber,
    writer::Writer,
};
use crate::{
    api::{LONGEST_PERIOD, ObjectKey, hook::Dialect, names, object},
    compact::Compact,
    labels,
    reconcile::{
        Failure, Outcome, Request,
        cache::{Cache, ParentKind, Versions},
        reconciler::{AnyReconciler, SyncError},
        state::{Attempt, Cause, Charge, Done, HookInputs, HookState, Revisions},
        task::{HookKey, Task, TrackedParent},
        term::Term,
    },
    tracking::{Action, Inputs, ManagedMetadata, Parent, Resolution, Tracker, tells_of_change},
};

/// `resyncAfterSeconds: 0.001` must not become a busy loop.
const SHORTEST_REQUEUE: Duration = Duration::from_millis(100);

pub(super) struct Invocation<'a> {
    pub(super) term: &'a Term,
    pub(super) cache: &'a Cache,
    pub(super) key: HookKey,
    pub(super) tracker: &'a Arc<Tracker>,
    pub(super) hook: Option<Arc<HttpHook>>,
    /// Only for `generate`.
    pub(super) sources: Option<Arc<Sources>>,
    pub(super) scrubber: Scrubber,
}

/// The annotation that says which related objects the last call was about.
struct Record {
    /// Its key, and its value for this call.
    annotation: Option<(String, String)>,
    tells_of_change: bool,
}

/// All that a call is about, as it has just been read.
struct Reading {
    kind: Arc<ParentKind>,
    object: Compact,
    parent: Parent,
    /// All of it but the parent.
    request: Request,
    resolution: Resolution,
    inputs: HookInputs,
    versions: Versions,
    record: Record,
    cause: Cause,
}

/// The resolution that `key` stands for, if the parent is to be called for under it.
pub(super) fn find(key: HookKey, parent: &Parent, all: Vec<Resolution>) -> Option<Resolution> {
    all.into_iter()
        .find(|one| HookKey::new(parent.id, &one.tracker.name) == key && one.wants_call(parent))
}

impl Invocation<'_> {
    /// Makes the call, and notes in `state` what it was about: the `cached` inputs, until it has read
    /// better. `None` if the watches were behind, and there is no reason to call after all.
    pub(super) async fn run(
        &self,
        key: &ObjectKey,
        cached: HookInputs,
        state: &mut HookState,
    ) -> Result<Option<Done>, SyncError> {
        let has_values =
            self.sources.is_some() && self.tracker.references.iter().any(|it| it.spec.send_data);
        let result = self.call(key, cached, state).await;
        result.map_err(|error| {
            self.scrubber.error(if has_values { without_quotation(error) } else { error })
        })
    }

    async fn call(
        &self,
        key: &ObjectKey,
        cached: HookInputs,
        state: &mut HookState,
    ) -> Result<Option<Done>, SyncError> {
        let Some(reading) = self.read(key, cached, state).await? else {
            self.term.update(|leader, now| leader.settle(Task::Call(self.key), None, now));
            return Ok(None);
        };
        let Reading {
            kind,
            object,
            parent,
            request,
            resolution,
            mut inputs,
            mut versions,
            record,
            cause,
        } = reading;
        let mut writer = Writer::new(self.cache, &kind, &parent, self.tracker, object);
        if self.tracker.finalizes() && !request.is_finalizing {
            writer.add_finalizer().await?;
        }
        let request = Arc::new(Request { parent: writer.shown(), ..request });
        self.spend_turn(key, &inputs.revisions, record.tells_of_change, state);
        let outcome = self.ask(&request).await?;
        self.scrubber.learn(&outcome.attachments);
        state.delivered = Some(inputs.revisions.clone());

        let requeue_after =
            outcome.requeue_after.map(|it| it.clamp(SHORTEST_REQUEUE, LONGEST_PERIOD));
        let is_unfinished = request.is_finalizing && outcome.is_unfinished;
        let is_released = request.is_finalizing && !is_unfinished;
        let written = self
            .write(&mut writer, (&parent, &resolution), &request, outcome, record, &mut versions)
            .await;
        // Unlike a hook, it would say the same again if it saw what it has made.
        let wants_echo = self.tracker.generate().is_none();
        if !wants_echo {
            inputs.attachments = versions.digest();
        }
        if written.is_ok() {
            state.handled = Some(inputs.revisions.clone());
        }
        state.seen = Some(HookInputs { essence: writer.essence(), ..inputs });
        let wrote_attachments = written?;
        let wrote_parent = writer.essence() != parent.essence;
        Ok(Some(Done {
            requeue_after,
            rewrote: wrote_attachments || wrote_parent,
            is_unfinished,
            owes_echo: wants_echo
                && (wrote_attachments || wrote_parent && self.hook.is_some())
                && !is_released,
            cause,
        }))
    }

    /// `None` if all is as the last attempt saw it and no timer is due, or `generate` has nothing to do.
    async fn read(
        &self,
        key: &ObjectKey,
        cached: HookInputs,
        state: &mut HookState,
    ) -> Result<Option<Reading>, SyncError> {
        let before = state.seen.replace(cached);
        let (kind, object) = self.cache.read_parent(key).await?;
        let parent = kind.trackers.parent(&object);
        let outline = object.outline();
        let resolutions = match self.tracker.generate() {
            Some(_) => self.cache.resolve_confirmed(&parent).await?,
            None => self.cache.resolve_live(&parent).await?,
        };
        let resolution = find(self.key, &parent, resolutions);
        let resolution =
            resolution.filter(|live| live.tracker == *self.tracker).ok_or(SyncError::Outdated)?;
        if resolution.generate_lacks().is_some() || self.is_passed_over(&parent, &outline).await? {
            (state.due, state.attempted) = (None, parent.essence);
            self.term.finish(Task::Call(self.key), Attempt::Done);
            return Ok(None);
        }
        let is_finalizing = parent.is_terminating || resolution.is_leaving;
        // First, since an earlier answer may have put a token into the name of what is read next.
        let tokens = match &self.hook {
            Some(hook) => hook.read_tokens().await,
            None => Tokens::default(),
        };
        self.scrubber.learn(tokens.secrets());
        let (custom, custom_revision) =
            self.customize(&parent, &object, &tokens, is_finalizing).await?.unzip();
        let (attachments, versions) = self.read_attachments(&parent, &outline).await?;
        let (declared, record) = self.compare(&parent, &outline, &resolution, state)?;
        let inputs = HookInputs {
            essence: parent.essence,
            is_leaving: resolution.is_leaving,
            revisions: state.shared(Revisions { declared, custom: custom_revision }),
            attachments: versions.digest(),
        };
        state.seen = Some(inputs.clone());
        if before == state.seen && !state.is_due(Instant::now()) {
            return Ok(None);
        }
        let related = self.read_related(&resolution, custom.as_ref(), is_finalizing).await?;
        self.scrubber.learn(related.values().flatten());
        self.scrubber.learn(&attachments);
        let inputs_changed = record.tells_of_change;
        let request = Request {
            parent: Compact::default(),
            related,
            attachments,
            is_finalizing,
            inputs_changed,
            tokens,
        };
        let cause = Cause::between(before.as_ref(), &inputs);
        Ok(Some(Reading {
            kind,
            object,
            parent,
            request,
            resolution,
            inputs,
            versions,
            record,
            cause,
        }))
    }

    /// Returns whether it changed an attachment.
    async fn write(
        &self,
        writer: &mut Writer<'_>,
        parent: (&Parent, &Resolution),
        request: &Request,
        mut outcome: Outcome,
        record: Record,
        versions: &mut Versions,
    ) -> Result<bool, SyncError> {
        check(&mut outcome)?;
        if self.tracker.hook().is_some_and(|hook| hook.spec.dialect == Dialect::Composite) {
            writer.observe_generation(&mut outcome.status);
        }
        let is_released = request.is_finalizing && !outcome.is_unfinished;
        let rewrote = self
            .apply_attachments(parent, request, &outcome.attachments, is_released, versions)
            .await?;
        // A last status that is refused must not keep the parent for ever.
        writer
            .set_status(outcome.status.take())
            .await
            .or_else(|error| is_released.then_some(()).ok_or(error))?;
        // A parent has not had its objects once while there were none.
        let is_unserved = outcome.attachments.is_empty()
            && self.tracker.generate().is_some_and(|it| !it.synchronizes);
        if let Some((key, text)) = record.annotation.filter(|_| !is_unserved) {
            outcome.patch["metadata"]["annotations"][key] = text.into();
            writer.finish(&outcome.patch, is_released).await?;
        }
        Ok(rewrote)
    }

    /// Compares the related objects with those of the last call that went through.
    fn compare(
        &self,
        parent: &Parent,
        object: &Value,
        resolution: &Resolution,
        state: &HookState,
    ) -> Result<(Inputs, Record), SyncError> {
        let (installation, name) = (&self.cache.installation, &self.tracker.name);
        let revision = parent.revision(&installation.key, resolution).ok_or(SyncError::Outdated)?;
        let record = if let Some(generate) = self.tracker.generate() {
            // The objects themselves show whether they are up to date, so a rotation writes no parent.
            let is_selective = !generate.synchronizes || !generate.covers_existing;
            let annotation =
                is_selective.then(|| (labels::handled_annotation(name), parent.uid.clone()));
            Record { annotation, tells_of_change: false }
        } else if installation.guest_for.is_some() {
            // Its own key lasts only as long as the process.
            let (annotation, text) =
                (labels::handled_annotation(name), parent.revision_without_key(resolution));
            let stored = object::text(&object["metadata"]["annotations"][&annotation]);
            let tells_of_change = match &state.handled {
                Some(handled) => tells_of_change(&handled.declared.revision, &revision.text),
                None => tells_of_change(stored, &text),
            };
            Record { annotation: Some((annotation, text)), tells_of_change }
        } else {
            let (text, tells_of_change) = (revision.text.clone(), revision.tells_of_change);
            Record { annotation: Some((labels::revision_annotation(name), text)), tells_of_change }
        };
        Ok((parent.inputs(&installation.key, resolution, revision.text), record))
    }

    /// Charges the call to the budget and the breaker, as far as it is a wake-up.
    fn spend_turn(
        &self,
        parent: &ObjectKey,
        revisions: &Arc<Revisions>,
        is_stored_outdated: bool,
        state: &mut HookState,
    ) {
        let woken = vec![TrackedParent::new(&self.tracker.name, parent)];
        let is_owed = state.owes_wake_up(revisions, is_stored_outdated);
        let charge = match state.sent.replace(revisions.clone()) {
            Some(sent) if sent == *revisions => Charge { woken: Vec::new(), may_flap: false },
            sent => {
                Charge { woken, may_flap: sent.is_none_or(|sent| revisions.may_flap_since(&sent)) }
            }
        };
        self.term.update(|leader, now| {
            leader.settle(Task::Call(self.key), is_owed.then_some(charge), now);
        });
    }

    /// Asks in a task of its own, so that a panic ends nothing else.
    async fn ask(&self, request: &Arc<Request>) -> Result<Outcome, Failure> {
        let tracker = self.tracker;
        let (reconciler, limit): (Option<Arc<dyn AnyReconciler>>, _) = match tracker.action {
            Some(Action::Embedded { timeout, .. }) => {
                (self.term.embedded.get(&*tracker.name).cloned(), timeout)
            }
            Some(Action::Generate(_)) => return self.generate(request),
            // A hook keeps to the timeouts of its endpoints.
            _ => (self.hook.clone().map(|hook| hook as _), LONGEST_PERIOD),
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

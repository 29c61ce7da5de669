//! The one interface between the loop and whatever acts on a parent.

use std::{collections::BTreeMap, fmt, sync::Arc, time::Duration};

use futures::{FutureExt, future::BoxFuture};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::hooks::Tokens;
use crate::{
    api::{ObjectKey, object},
    cluster,
    compact::Compact,
};

/// Acts on one parent.
///
/// The loop calls it on first sight of a parent, when the parent or a related object changes, and
/// to finalize. Calls for one parent never overlap. The HTTP hook is a reconciler too.
///
/// ```
/// use k8s_openapi::api::core::v1::Secret;
/// use lanyard::{Failure, Outcome, Reconciler, Request};
/// use serde_json::json;
///
/// struct Counter;
///
/// impl Reconciler for Counter {
///     async fn reconcile(&self, request: &Request) -> Result<Outcome, Failure> {
///         let keys: Vec<Secret> = request.related("rootKeys")?;
///         Ok(Outcome::new().status(json!({"keys": keys.len()})))
///     }
/// }
/// ```
pub trait Reconciler: Send + Sync + 'static {
    /// Brings the world in line with the request, and says what to write to the parent.
    ///
    /// The future is dropped at the Tracker's timeout, and when this replica stops leading.
    ///
    /// # Errors
    ///
    /// A failure, or a panic, shows in the parent's status and is retried with backoff.
    fn reconcile(&self, request: &Request)
    -> impl Future<Output = Result<Outcome, Failure>> + Send;
}

/// A [`Reconciler`] of any type.
pub(crate) trait AnyReconciler: Send + Sync {
    fn call(self: Arc<Self>, request: Arc<Request>)
    -> BoxFuture<'static, Result<Outcome, Failure>>;
}

impl<R: Reconciler> AnyReconciler for R {
    fn call(
        self: Arc<Self>,
        request: Arc<Request>,
    ) -> BoxFuture<'static, Result<Outcome, Failure>> {
        async move { self.reconcile(&request).await }.boxed()
    }
}

/// The embedding program's reconcilers, by the name of their Tracker.
pub(crate) type Embedded = BTreeMap<String, Arc<dyn AnyReconciler>>;

/// A parent with its related objects, just read from the API server. The view is never partial.
///
/// It has no `Debug`, since it may hold Secret values.
#[derive(Default)]
pub struct Request {
    pub(super) parent: Compact,
    /// By reference; what `customize` asked for is under the empty name.
    pub(super) related: BTreeMap<String, Vec<Value>>,
    pub(super) attachments: Vec<Value>,
    pub(super) is_finalizing: bool,
    pub(super) inputs_changed: bool,
    /// Empty unless it is for an HTTP hook.
    pub(super) tokens: Tokens,
}

impl Request {
    /// The parent, as your own type or as a [`serde_json::Value`].
    ///
    /// # Errors
    ///
    /// If it does not fit `T`. The failure names the field.
    pub fn parent<T: DeserializeOwned>(&self) -> Result<T, Failure> {
        decode(&self.parent.to_tree())
    }

    /// The objects that the Tracker's `reference` chose, which may be none. A Secret has its `data`
    /// only under `sendData`.
    ///
    /// # Errors
    ///
    /// If the Tracker has no such reference, or an object does not fit `T`.
    pub fn related<T: DeserializeOwned>(&self, reference: &str) -> Result<Vec<T>, Failure> {
        let unknown = || Failure::new(format!("the Tracker has no reference {reference:?}"));
        self.related.get(reference).ok_or_else(unknown)?.iter().map(decode).collect()
    }

    /// Whether to clean up: the parent is being deleted, or the Tracker no longer selects it. This
    /// needs `finalize: true` in the Tracker. Success releases the parent, unless it asks for
    /// [another call](Outcome::requeue_after).
    #[must_use]
    pub fn is_finalizing(&self) -> bool {
        self.is_finalizing
    }

    /// Whether a related object has changed since the last success, even across a restart.
    #[must_use]
    pub fn inputs_changed(&self) -> bool {
        self.inputs_changed
    }
}

fn decode<T: DeserializeOwned>(value: &Value) -> Result<T, Failure> {
    serde_path_to_error::deserialize(value).map_err(|error| {
        let (kind, name) = (object::text(&value["kind"]), object::name(value));
        let cause = object::without_value(error.inner());
        Failure::new(format!("{kind} {name}: {}: {cause}", error.path()))
    })
}

/// What to write to the parent after a success. Nothing is written that is there already.
#[derive(Default)]
#[must_use]
pub struct Outcome {
    /// A JSON merge patch, or `null`.
    pub(super) patch: Value,
    pub(super) status: Option<Value>,
    /// All that should exist.
    pub(super) attachments: Vec<Value>,
    pub(super) requeue_after: Option<Duration>,
    /// While finalizing: there is more to clean up.
    pub(super) is_unfinished: bool,
}

impl Outcome {
    /// Writes nothing.
    pub fn new() -> Self {
        Self::default()
    }

    /// Sets a label of the parent, or removes it for `None`.
    pub fn label(mut self, key: &str, value: Option<&str>) -> Self {
        self.patch["metadata"]["labels"][key] = json!(value);
        self
    }

    /// Sets an annotation of the parent, or removes it for `None`.
    pub fn annotation(mut self, key: &str, value: Option<&str>) -> Self {
        self.patch["metadata"]["annotations"][key] = json!(value);
        self
    }

    /// Replaces the parent's status, but for the conditions that Lanyard keeps there. Unlike a write
    /// with your own client, this causes no further call.
    pub fn status(self, status: Value) -> Self {
        Self { status: Some(status), ..self }
    }

    /// Asks for one more call after `delay`, even if nothing changes.
    pub fn requeue_after(self, delay: Duration) -> Self {
        Self { requeue_after: Some(delay), is_unfinished: true, ..self }
    }
}

/// Why a parent could not be reconciled. `?` makes one from any error.
///
/// Its text goes into the log, an Event and the status, less any Secret value of the request.
#[derive(Clone, Debug)]
pub struct Failure {
    pub(super) reason: String,
    /// `None` for a rate limit, which says nothing about what is wrong.
    pub(super) message: Option<String>,
    pub(super) retry_after: Option<Duration>,
    /// Whether it is of a request that the API server may have carried out, or may yet.
    pub(super) is_unanswered: bool,
}

impl Failure {
    pub(super) const DEFAULT_REASON: &str = "ReconcileFailed";
    pub(super) const REQUEST_FAILED: &str = "RequestFailed";

    /// A failure with the reason `ReconcileFailed`.
    pub fn new(message: impl fmt::Display) -> Self {
        Self::because(Self::DEFAULT_REASON, message)
    }

    /// A failure with a reason of your own: one word in `CamelCase`.
    pub fn because(reason: &str, message: impl fmt::Display) -> Self {
        Self {
            reason: reason.to_owned(),
            message: Some(message.to_string()),
            ..Self::throttled(None)
        }
    }

    /// A rate limit, such as HTTP 429. The last real failure stays in the status, and the parent
    /// gets no call before `retry_after`, or before its backoff is over if that is `None`.
    #[must_use]
    pub fn throttled(retry_after: Option<Duration>) -> Self {
        Self { reason: "Throttled".to_owned(), message: None, retry_after, is_unanswered: false }
    }
}

impl<E: std::error::Error> From<E> for Failure {
    fn from(error: E) -> Self {
        Self::new(cluster::with_causes(&error))
    }
}

/// Why an attempt did not get through.
pub(super) enum SyncError {
    /// An object has changed or gone since it was read, which is routine.
    Outdated,
    Failed(Failure),
}

impl From<Failure> for SyncError {
    fn from(failure: Failure) -> Self {
        Self::Failed(failure)
    }
}

impl SyncError {
    /// For `map_err` on a call that was to `verb` the object.
    pub(super) fn of<'a>(
        verb: &'a str,
        object: &'a ObjectKey,
    ) -> impl Fn(cluster::Error) -> Self + 'a {
        move |error| match error {
            _ if error.is_outdated() => Self::Outdated,
            cluster::Error::Refused { code: 429, retry_after, .. } => {
                Failure::throttled(retry_after).into()
            }
            _ => {
                let cause = format!("cannot {verb} {object}: {error}");
                let failure = Failure::because(Failure::REQUEST_FAILED, cause);
                Failure { is_unanswered: !matches!(error.code(), Some(..500)), ..failure }.into()
            }
        }
    }
}

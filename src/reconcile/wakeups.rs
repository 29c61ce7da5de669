//! Wake-ups as a stream, for a controller that has a loop of its own.

use futures::{Stream, stream};
use tokio::sync::mpsc;

use super::{Failure, Outcome, Reconciler, Request};
use crate::api::object;

const BUFFERED: usize = 256;

/// A parent whose related objects have changed.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Wakeup {
    /// `None` for a cluster-scoped parent.
    pub namespace: Option<String>,
    /// The parent's name.
    pub name: String,
}

/// A reconciler to give to `Builder::reconciler`, and the stream that
/// it feeds.
///
/// A parent comes once for each change of its inputs, and only on the leading replica. It counts as
/// woken once it is in the stream, which suits a controller that reconciles everything at start.
/// `Controller::reconcile_on` needs kube's feature `unstable-runtime`.
///
/// ```no_run
/// use futures::StreamExt;
/// use k8s_openapi::api::apps::v1::Deployment;
/// use kube::runtime::{Controller, reflector::ObjectRef};
///
/// # fn wire(controller: Controller<Deployment>) {
/// let (reconciler, wakeups) = lanyard::wakeups();
/// let lanyard = lanyard::Builder::new().reconciler("deployments", reconciler);
/// let controller = controller.reconcile_on(wakeups.map(|parent| {
///     ObjectRef::new(&parent.name).within(&parent.namespace.unwrap_or_default())
/// }));
/// # }
/// ```
pub fn wakeups() -> (impl Reconciler, impl Stream<Item = Wakeup> + Send + Sync + Unpin + 'static) {
    let (sender, mut receiver) = mpsc::channel(BUFFERED);
    (Forwarder(sender), stream::poll_fn(move |context| receiver.poll_recv(context)))
}

struct Forwarder(mpsc::Sender<Wakeup>);

impl Reconciler for Forwarder {
    async fn reconcile(&self, request: &Request) -> Result<Outcome, Failure> {
        let parent = request.parent.header();
        if request.inputs_changed {
            let namespace = parent["metadata"]["namespace"].as_str().map(str::to_owned);
            let wakeup = Wakeup { namespace, name: object::name(&parent).to_owned() };
            let sent = self.0.send(wakeup).await;
            sent.map_err(|_| Failure::new("the stream of wake-ups has been dropped"))?;
        }
        Ok(Outcome::new())
    }
}

//! One process: the real controller, watches and admission. The test hands it definitions and the Lease.

use std::{collections::BTreeSet, future::pending, sync::Arc, time::Duration};

use parking_lot::Mutex;
use prometheus_client::registry::Registry;
use tokio::{
    sync::{Notify, watch},
    time::sleep,
};
use tokio_util::task::AbortOnDropHandle;

use super::network::Network;
use crate::{
    admission::{Catalog, Definitions},
    cluster::{Installation, Inventory, LiveCluster, SharedHandover, SharedIndex},
    reconcile::{Controller, Embedded, Metrics, Pacing},
};

pub(super) const NAMESPACE: &str = "lanyard-system";
const RETRY: Duration = Duration::from_millis(500);

/// It is killed when dropped.
pub(super) struct Replica {
    pub(super) orders: watch::Sender<Orders>,
    pub(super) handover: SharedHandover,
    pub(super) registry: Registry,
    pub(super) controller: Arc<Mutex<Option<Arc<Controller>>>>,
    number: usize,
    network: Arc<Network>,
    task: AbortOnDropHandle<()>,
}

#[derive(Clone)]
pub(super) struct Orders {
    pub(super) definitions: Definitions,
    pub(super) leads: bool,
}

struct Process {
    number: usize,
    network: Arc<Network>,
    orders: watch::Receiver<Orders>,
    handover: SharedHandover,
    published: Arc<Mutex<Option<Arc<Controller>>>>,
}

impl Replica {
    pub(super) fn start(
        network: &Arc<Network>,
        number: usize,
        definitions: Definitions,
        pacing: Pacing,
        embedded: Embedded,
    ) -> Self {
        let (orders, receiver) = watch::channel(Orders { definitions, leads: false });
        let mut registry = Registry::with_prefix("lanyard");
        let controller = Arc::<Mutex<_>>::default();
        let handover = SharedHandover::default();
        let process = Process {
            number,
            network: network.clone(),
            orders: receiver,
            handover: handover.clone(),
            published: controller.clone(),
        };
        let task = tokio::spawn(process.run(pacing, embedded, Metrics::register(&mut registry)));
        let task = AbortOnDropHandle::new(task);
        Self { orders, handover, registry, controller, number, network: network.clone(), task }
    }

    pub(super) fn has_crashed(&self) -> bool {
        self.task.is_finished()
    }
}

impl Drop for Replica {
    fn drop(&mut self) {
        self.network.state.lock().webhooks.remove(&self.number);
    }
}

async fn retry<T, E>(
    mut attempt: impl FnMut() -> futures::future::BoxFuture<'static, Result<T, E>>,
) -> T {
    loop {
        if let Ok(done) = attempt().await {
            return done;
        }
        sleep(RETRY).await;
    }
}

impl Process {
    async fn run(mut self, pacing: Pacing, embedded: Embedded, metrics: Metrics) {
        let client = self.network.client(self.number);
        let installation =
            Arc::new(retry(|| Box::pin(Installation::open(client.clone(), NAMESPACE))).await);
        let index = SharedIndex::default();
        let controller = Controller::new(
            installation.clone(),
            index.clone(),
            self.handover.clone(),
            pacing,
            embedded,
            metrics,
        );
        let controller = self.published.lock().insert(Arc::new(controller)).clone();
        let prepared = Notify::new();
        let leading = async {
            prepared.notified().await;
            controller.lead().await;
        };
        tokio::join!(
            controller.run(),
            leading,
            self.supervise(&installation, &index, &controller, &prepared)
        );
    }

    /// A stand-in for the supervisor's passes, which keeps the order of their steps.
    async fn supervise(
        &mut self,
        installation: &Arc<Installation>,
        index: &SharedIndex,
        controller: &Controller,
        prepared: &Notify,
    ) {
        let load = || {
            let client = installation.client.clone();
            retry(move || {
                let client = client.clone();
                Box::pin(async move { Inventory::load(&client, NAMESPACE).await })
            })
        };
        let changed = Arc::<Notify>::default();
        let mut watches = controller.watches(changed.clone());
        let mut inventory = load().await;
        let mut has_led = false;
        let mut is_ready = false;
        loop {
            let Orders { definitions, leads } = self.orders.borrow_and_update().clone();
            if leads && !has_led {
                inventory = load().await;
                inventory.unattended_since = self.handover.lock().vacancy.map(|it| it.start);
            }
            let wanted = watches.wanted(&definitions.trackers, BTreeSet::new(), &mut inventory);
            let is_unsaved = leads && controller.record(&mut inventory).await.is_err();
            if leads && !std::mem::replace(&mut has_led, true) {
                prepared.notify_one();
            }
            watches.follow(&wanted).await;
            is_ready |= watches.health().all(|(_, health)| health.is_complete());
            if is_ready {
                let cluster = LiveCluster::new(installation.clone(), index.clone());
                let cluster = Arc::new(cluster.with_catalog(Catalog::new(definitions)));
                self.network.state.lock().webhooks.insert(self.number, cluster);
            }
            let is_unfinished = is_unsaved || wanted.has_leftovers;
            tokio::select! {
                biased;
                Ok(()) = self.orders.changed() => {}
                () = changed.notified() => {}
                () = async { if is_unfinished { sleep(RETRY).await } else { pending().await } } => {}
            }
        }
    }
}

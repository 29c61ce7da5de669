//! A cluster with Lanyard in it, and what a test can do to it and see of it.

use std::{sync::Arc, time::Duration};

use http::Method;
use serde_json::{Value, json};

use super::{
    api_server::{Reply, Request, Write},
    deployments,
    network::Network,
    now,
    objects::{self, with},
    replica::{self, Replica},
    wait,
};
use crate::{
    admission::{Definitions, tests::catalog},
    api::object,
    cluster::KEY_SECRET,
    reconcile::{ActiveProblem, Embedded, Pacing},
    tracking::{Handover, Moment, Vacancy},
};

pub(super) struct World {
    pub(super) network: Arc<Network>,
    pub(super) replicas: [Option<Replica>; 2],
    pub(super) leader: Option<usize>,
    pub(super) pacing: Pacing,
    pub(super) embedded: Embedded,
    definitions: Definitions,
    /// When the last leader was last seen alive, and what it then said that it owed.
    last_renewal: Option<(Moment, String)>,
}

impl World {
    /// Lanyard is not running yet.
    pub(super) async fn new(seed: u64, trackers: &[Value]) -> Self {
        let world = Self {
            network: Network::new(seed),
            replicas: [None, None],
            leader: None,
            pacing: Pacing::default(),
            embedded: Embedded::new(),
            definitions: catalog(trackers).definitions,
            last_renewal: None,
        };
        tokio::spawn(deployments::run(world.network.clone()));
        world.put_key(1).await;
        world.replace(&objects::namespace()).await;
        world
    }

    /// With Lanyard running, the Secrets `db` and `tls`, and these parents at rest.
    pub(super) async fn with(trackers: &[Value], parents: &[Value]) -> Self {
        let mut world = Self::new(0, trackers).await;
        world.start().await;
        for object in
            [objects::secret("db", "one"), objects::secret("tls", "one")].iter().chain(parents)
        {
            world.replace(object).await;
        }
        wait(10).await;
        world
    }

    pub(super) async fn put_key(&self, number: u8) {
        let data = json!({"key": objects::encode(&format!("{number:032}"))});
        let patch = json!({"metadata": {"namespace": replica::NAMESPACE}, "data": data});
        self.replace(&with(objects::named("v1", "Secret", KEY_SECRET), &patch)).await;
    }

    /// Starts both replicas, and returns when the first has led for a moment.
    pub(super) async fn start(&mut self) {
        self.start_replica(0);
        self.start_replica(1);
        self.elect(0);
        wait(1).await;
    }

    pub(super) fn stop(&mut self) {
        self.kill(0);
        self.kill(1);
    }

    pub(super) fn start_replica(&mut self, number: usize) {
        let (definitions, embedded) = (self.definitions.clone(), self.embedded.clone());
        self.replicas[number] =
            Some(Replica::start(&self.network, number, definitions, self.pacing, embedded));
    }

    pub(super) fn kill(&mut self, number: usize) {
        let Some(replica) = self.replicas[number].take() else { return };
        assert!(!replica.has_crashed(), "it has crashed");
        if self.leader.take_if(|leader| *leader == number).is_some() {
            let owed = replica.handover.lock().text().unwrap_or_default();
            self.last_renewal = Some((Moment::exact(now(), self.version()), owed));
        }
    }

    fn version(&self) -> u64 {
        self.network.api.version() as u64
    }

    pub(super) fn elect(&mut self, number: usize) {
        let replica = self.replicas[number].as_ref().unwrap();
        if let Some((start, owed)) = &self.last_renewal {
            let vacancy = Vacancy { start: *start, end: Moment::exact(now(), self.version() + 1) };
            *replica.handover.lock() = Handover::read(Some(vacancy), owed);
        }
        replica.orders.send_modify(|orders| orders.leads = true);
        self.leader = Some(number);
    }

    /// The second replica learns of them after `lag`.
    pub(super) async fn define(&mut self, definitions: Definitions, lag: Duration) {
        self.definitions = definitions;
        for replica in self.replicas.iter().flatten() {
            replica.orders.send_modify(|orders| orders.definitions = self.definitions.clone());
            tokio::time::sleep(lag).await;
        }
    }

    pub(super) fn set_webhook_down(&self, is_down: bool) {
        self.network.state.lock().is_webhook_down = is_down;
    }

    /// What the cluster has under the kind and name of `object`; `null` if nothing.
    pub(super) fn get(&self, object: &Value) -> Value {
        let [namespace, name] =
            ["namespace", "name"].map(|it| object["metadata"][it].as_str().unwrap_or_default());
        self.network.api.get(&objects::plural(object), namespace, name)
    }

    /// Creates the object, or replaces it with this manifest.
    pub(super) async fn replace(&self, object: &Value) {
        let path = objects::path(object);
        if self.get(object).is_null() {
            self.send(Method::POST, path.rsplit_once('/').unwrap().0, object).await;
        } else {
            self.send(Method::PUT, &path, object).await;
        }
    }

    pub(super) async fn patch(&self, object: &Value, patch: &Value) {
        self.send(Method::PATCH, &objects::path(object), patch).await;
    }

    pub(super) async fn patch_status(&self, object: &Value, status: &Value) {
        self.send(
            Method::PATCH,
            &format!("{}/status", objects::path(object)),
            &json!({"status": status}),
        )
        .await;
    }

    pub(super) async fn delete(&self, object: &Value) {
        self.send(Method::DELETE, &objects::path(object), &Value::Null).await;
    }

    pub(super) async fn rotate(&self, name: &str, password: &str) {
        let secret = objects::secret(name, password);
        self.patch(&secret, &secret).await;
    }

    /// Each version that the cluster has had of the object, with its write.
    pub(super) fn history(&self, object: &Value) -> Vec<(Arc<Write>, Value)> {
        let (plural, name) = (objects::plural(object), object::name(object));
        let own = self
            .writes()
            .filter(|write| write.address.plural == plural && write.address.name == name);
        own.map(|write| (write.clone(), write.object())).collect()
    }

    pub(super) fn writes(&self) -> impl Iterator<Item = Arc<Write>> {
        (0..).map_while(|version| self.network.api.write_after(version))
    }

    /// How often its pod template, or else its stamp, has changed since it was first created.
    pub(super) fn wake_ups(&self, parent: &Value) -> usize {
        let versions =
            self.history(parent).into_iter().map(|(_, it)| it).filter(|it| !it.is_null());
        let mut signs: Vec<_> = versions
            .map(|it| {
                it["spec"]
                    .get("template")
                    .unwrap_or(&it["metadata"]["annotations"][objects::STAMP])
                    .clone()
            })
            .collect();
        signs.dedup();
        signs.len() - 1
    }

    fn leader(&self) -> &Replica {
        self.replicas[self.leader.unwrap()].as_ref().unwrap()
    }

    /// What the Tracker's status would list, by the parents' names.
    pub(super) fn problems(&self, tracker: &str) -> Vec<(String, ActiveProblem)> {
        let controller = self.leader().controller.lock().clone().unwrap();
        let (_, all) = controller.problems(&tracker.into(), usize::MAX);
        all.into_iter().map(|(key, problem)| (key.name, problem)).collect()
    }

    /// Each as `<parent> <reason>`.
    pub(super) fn reasons(&self, tracker: &str) -> Vec<String> {
        self.problems(tracker)
            .iter()
            .map(|(name, problem)| format!("{name} {}", problem.reason))
            .collect()
    }

    pub(super) fn metric(&self, series: &str) -> i64 {
        let mut page = String::new();
        prometheus_client::encoding::text::encode(&mut page, &self.leader().registry).unwrap();
        page.lines().find_map(|line| line.strip_prefix(series)?.trim().parse().ok()).unwrap()
    }

    pub(super) fn waiting(&self, reason: &str) -> i64 {
        self.metric(&format!("lanyard_delayed_wakeups{{reason=\"{reason}\"}}"))
    }

    /// Every write of an Event with this reason.
    pub(super) fn events(&self, reason: &str) -> Vec<Value> {
        let events = self
            .writes()
            .filter(|write| write.address.plural == "events")
            .map(|write| write.object());
        events.filter(|event| event["reason"] == reason).collect()
    }

    /// For a write that may lose a race with Lanyard's. The error is the refusal.
    pub(super) async fn try_send(
        &self,
        method: Method,
        path: &str,
        body: &Value,
    ) -> Result<(), String> {
        let request = Request::new(method, &format!("{path}?fieldManager=user"), "", body.clone());
        let Reply::Json(code, text) = self.network.send(&request).await else { unreachable!() };
        if code < 300 { Ok(()) } else { Err(format!("{path}: {text}")) }
    }

    async fn send(&self, method: Method, path: &str, body: &Value) {
        self.try_send(method, path, body).await.unwrap();
    }
}

//! What lies between the programs and the API server: delays, faults, and the call of the webhook.

use std::{collections::BTreeMap, future::ready, sync::Arc, time::Duration};

use futures::{FutureExt, StreamExt};
use http::Method;
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::time::{Instant, sleep, sleep_until};

use super::{
    api_server::{self, ApiServer, Reply, Request},
    now,
};
use crate::{
    admission::{Lookups, Phase, ReviewInput, Submission, tests::pick},
    api::review::UserInfo,
    cluster::{Client, LiveCluster, until_answered},
    compact::Compact,
};

/// The longest that a write may still be carried out after its client was told of a timeout.
pub(super) const LATEST_WRITE: Duration = Duration::from_secs(2);

#[derive(Clone, Copy, Debug)]
pub(super) enum Fault {
    /// The request is not carried out.
    Refused(u16),
    /// Another writer gets in first.
    Conflict,
    /// The request is carried out, and answered with 504.
    LostReply,
    /// The same, but the answer comes first.
    LateWrite,
}

pub(super) struct Network {
    pub(super) api: Arc<ApiServer>,
    pub(super) state: Mutex<State>,
}

pub(super) struct State {
    random: fastrand::Rng,
    /// How many of a thousand requests, and of a thousand events, go wrong.
    pub(super) fault_rate: u32,
    /// For the next patches of these resources.
    pub(super) planned: Vec<(&'static str, Fault)>,
    /// Until when a replica's watches of a resource deliver nothing.
    pub(super) stalls: BTreeMap<(usize, String), Instant>,
    /// The replicas that are ready.
    pub(super) webhooks: BTreeMap<usize, Arc<LiveCluster>>,
    pub(super) is_webhook_down: bool,
    /// All that Lanyard has sent but for reads, whether or not they changed anything.
    pub(super) writes_sent: usize,
}

impl State {
    fn fault(&mut self, request: &Request) -> Option<Fault> {
        use Fault::{Conflict, LateWrite, LostReply, Refused};
        let is_patch = request.method == Method::PATCH;
        // A stranger that stays is told of after each backoff.
        self.writes_sent +=
            usize::from(request.method != Method::GET && request.body["reason"] != "Conflict");
        let is_meant = |(plural, _): &(&str, Fault)| is_patch && *plural == request.address.plural;
        if let Some(place) = self.planned.iter().position(is_meant) {
            return Some(self.planned.remove(place).1);
        }
        // Writes are few, and are where most can go wrong.
        let (faults, weight): (&[_], _) = if is_patch {
            (&[Refused(429), Refused(403), Refused(504), Conflict, LostReply, LateWrite], 3)
        } else {
            (&[Refused(429), Refused(503)], 1)
        };
        (self.random.u32(..1000) < self.fault_rate * weight).then(|| pick(&mut self.random, faults))
    }
}

impl Network {
    pub(super) fn new(seed: u64) -> Arc<Self> {
        let state = State {
            random: fastrand::Rng::with_seed(seed),
            fault_rate: 0,
            planned: Vec::new(),
            stalls: BTreeMap::new(),
            webhooks: BTreeMap::new(),
            is_webhook_down: false,
            writes_sent: 0,
        };
        Arc::new(Self { api: ApiServer::new(now), state: Mutex::new(state) })
    }

    pub(super) fn client(self: &Arc<Self>, replica: usize) -> Client {
        let network = self.clone();
        let serve = move |request| network.clone().carry(replica, request).boxed();
        Client::over(api_server::connect(serve), now)
    }

    /// Sends a request that nothing delays or disturbs.
    pub(super) async fn send(&self, request: &Request) -> Reply {
        self.api.serve(request, &|object, old| self.review(request, object, old).boxed()).await
    }

    async fn pause(&self, longest: Duration) {
        let pause = longest.mul_f32(self.state.lock().random.f32());
        sleep(pause).await;
    }

    async fn carry(self: Arc<Self>, replica: usize, request: Request) -> Reply {
        const LATENCY: Duration = Duration::from_millis(10);
        let fault = self.state.lock().fault(&request);
        let timeout = Reply::error(504, "Timeout");
        self.pause(LATENCY).await;
        match fault {
            Some(Fault::Refused(code)) => return Reply::error(code, "Refused"),
            Some(Fault::LostReply) => return (self.send(&request).await, timeout).1,
            Some(Fault::LateWrite) => {
                tokio::spawn(async move {
                    self.pause(LATEST_WRITE).await;
                    self.send(&request).await;
                });
                return timeout;
            }
            Some(Fault::Conflict) => self.get_in_first(&request).await,
            None => {}
        }
        let reply = self.send(&request).await;
        self.pause(LATENCY).await;
        let Reply::Watch(events) = reply else { return reply };
        let stall = (replica, request.address.plural);
        Reply::Watch(events.then(move |event| self.clone().deliver(stall.clone(), event)).boxed())
    }

    async fn deliver(self: Arc<Self>, stall: (usize, String), event: String) -> String {
        self.pause(Duration::from_millis(3)).await;
        let stalled_until = self.state.lock().stalls.get(&stall).copied();
        if let Some(until) = stalled_until {
            sleep_until(until).await;
        }
        let mut state = self.state.lock();
        if state.random.u32(..1000) < state.fault_rate { Reply::expired() } else { event }
    }

    async fn get_in_first(&self, request: &Request) {
        let note = json!({"metadata": {"annotations": {"note": self.api.version().to_string()}}});
        let mut other = Request::new(Method::PATCH, "/api/v1?fieldManager=other", "", note);
        other.address = request.address.clone();
        self.send(&other).await;
    }

    /// The mutating webhook, for the resources that it is registered for.
    async fn review(
        &self,
        request: &Request,
        mut object: Value,
        old_object: Value,
    ) -> Option<Value> {
        if request.is_status || request.address.plural == "events" {
            return Some(object);
        }
        let cluster = {
            let mut state = self.state.lock();
            let ready: Vec<_> = state.webhooks.values().cloned().collect();
            (!state.is_webhook_down && !ready.is_empty())
                .then(|| pick(&mut state.random, &ready))?
        };
        let user = UserInfo { username: request.manager().to_owned(), ..UserInfo::default() };
        let submission = Submission { object: object.clone(), old_object, user };
        let mut review = submission.to_request(&request.address.plural);
        review.options = Compact::of(&json!({"fieldManager": request.manager()}));
        let (phase, arrival) = (Phase::Mutate, now());
        let attempt = |lookups: Lookups| {
            let input =
                ReviewInput { phase, route: None, request: &review, now: arrival, allowance: None };
            ready((cluster.catalog.decide(input, &*cluster, &lookups).patch, lookups))
        };
        let deadline = Instant::now() + Duration::from_secs(2);
        let fetch = |lookup| cluster.fetch(lookup, deadline);
        let (patch, _) = until_answered(Lookups::default(), attempt, fetch).await;
        json_patch::patch(&mut object, &patch).unwrap();
        Some(object)
    }
}

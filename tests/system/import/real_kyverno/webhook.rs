//! Kyverno's admission controller, and a way to ask it about one policy.

use base64::{Engine, prelude::BASE64_STANDARD};
use serde_json::{Value, json};
use tokio::runtime::Runtime;

use super::Outcome;
use crate::{
    import::{items, stream, text},
    support::{
        Cluster, eventually_eq,
        installed::{Installed, Peer},
        kyverno::failed_rules,
    },
};

/// The API server sends Kyverno only the objects that have this label.
pub(super) const JUDGED: &str = "judged";

pub(super) struct Kyverno {
    client: kube::Client,
    runtime: Runtime,
    _peer: Peer,
}

impl Kyverno {
    /// Returns at once. It is not ready yet.
    pub(super) fn start(cluster: &Cluster, policies: &[Value]) -> Self {
        let selectors = json!({"objectSelector": {"matchLabels": {JUDGED: "true"}}});
        let installed = Installed::kyverno(cluster, &selectors);
        let apply = || cluster.kubectl(&["apply", "--server-side", "-f", "-"], &stream(policies));
        let error =
            || apply().stderr.lines().find(|it| !it.starts_with("Warning")).map(str::to_owned);
        eventually_eq(error, &None::<String>);
        let peer = installed.start_with_kubeconfig(&[
            "--webhookServerPort=443",
            "--generateValidatingAdmissionPolicy=false",
            "--omitEvents=PolicyApplied,PolicySkipped,PolicyViolation,PolicyError",
        ]);
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
        let mut config = kube::Config::new("https://127.0.0.1:443".parse().unwrap());
        // Its certificate names its Service.
        config.accept_invalid_certs = true;
        let client = runtime.block_on(async { kube::Client::try_from(config) }).unwrap();
        Self { client, runtime, _peer: peer }
    }

    /// The response of one phase, at the path that Kyverno serves for a single policy.
    pub(super) fn ask(&self, phase: &str, policy: &Value, review: &Value) -> Option<Value> {
        let path = format!("/{phase}/fail/finegrained/{}", text(&policy["metadata"]["name"]));
        let request = http::Request::post(path).header("content-type", "application/json");
        let request = request.body(review.to_string().into_bytes()).unwrap();
        Some(self.runtime.block_on(self.client.request::<Value>(request)).ok()?["response"].take())
    }

    /// Mutates and then validates, as the API server would have it do.
    pub(super) fn judge(&self, policy: &Value, review: &Value) -> (Outcome, String) {
        let mut review = review.clone();
        let has = |part| items(&policy["spec"]["rules"]).iter().any(|it| it.get(part).is_some());
        for phase in ["mutate", "validate"].into_iter().filter(|phase| has(*phase)) {
            let Some(response) = self.ask(phase, policy, &review) else {
                return (Outcome::Denied(1), "Kyverno gave no answer".to_owned());
            };
            if response["allowed"] != true {
                let message = text(&response["status"]["message"]);
                let rules = failed_rules(message).into_values().flatten().count();
                return (Outcome::Denied(rules.max(1)), message.to_owned());
            } else if let Some(patch) = response["patch"].as_str() {
                let patch: json_patch::Patch =
                    serde_json::from_slice(&BASE64_STANDARD.decode(patch).unwrap()).unwrap();
                if let Err(error) = json_patch::patch(&mut review["request"]["object"], &patch) {
                    return (Outcome::Denied(1), error.to_string());
                }
            }
        }
        (Outcome::Admitted(review["request"]["object"].take()), String::new())
    }
}

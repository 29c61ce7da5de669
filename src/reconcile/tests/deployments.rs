//! A stand-in for the Deployment controller and the kubelets, which writes only the status.
//!
//! A rollout surges by one pod, and ends after two seconds. It hangs if its pods read the value `bad`
//! or have the image `bad`. The annotation `room` limits how many pods can be ready.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use http::Method;
use serde_json::{Value, json};
use tokio::time::{Instant, timeout_at};

use super::{api_server::Request, network::Network, objects};
use crate::api::object;

const ROLLOUT_TIME: Duration = Duration::from_secs(2);

struct Rollout {
    uid: Value,
    template: Value,
    /// `None` if it hangs, or has ended.
    end: Option<Instant>,
    has_ended: bool,
    has_pods: bool,
}

pub(super) async fn run(network: Arc<Network>) {
    let mut rollouts = BTreeMap::<String, Rollout>::new();
    let mut version = 0;
    loop {
        let next = rollouts.iter().filter_map(|(name, it)| Some((it.end?, name.clone()))).min();
        let (end, ending) =
            next.unwrap_or((Instant::now() + Duration::from_hours(999), String::new()));
        let name = match timeout_at(end, network.api.next_write(version)).await {
            Ok(write) => {
                version += 1;
                if write.address.plural != "deployments" || write.manager == "controller" {
                    continue;
                }
                write.address.name.clone()
            }
            Err(_) => ending,
        };
        let deployment = network.api.get("deployments", objects::NAMESPACE, &name);
        let before = rollouts.remove(&name).filter(|it| it.uid == deployment["metadata"]["uid"]);
        if !deployment.is_null() {
            let rollout = advance(&network, &deployment, before);
            let path = format!("{}/status?fieldManager=controller", objects::path(&deployment));
            let status = json!({"status": status(&deployment, &rollout)});
            network.send(&Request::new(Method::PATCH, &path, "", status)).await;
            rollouts.insert(name, rollout);
        }
    }
}

fn advance(network: &Network, deployment: &Value, before: Option<Rollout>) -> Rollout {
    let template = &deployment["spec"]["template"];
    match before {
        Some(before) if before.template == *template => match before.end {
            Some(end) if end <= Instant::now() => {
                Rollout { end: None, has_ended: true, has_pods: true, ..before }
            }
            _ => before,
        },
        before => {
            let is_bad = |(name, key): &(&str, &str)| {
                network.api.get("secrets", objects::NAMESPACE, name)["data"][key]
                    == objects::encode("bad")
            };
            let hangs = template["spec"]["containers"][0]["image"] == "bad"
                || objects::read_by_pods(deployment).iter().any(is_bad);
            Rollout {
                uid: deployment["metadata"]["uid"].clone(),
                template: template.clone(),
                end: (!hangs).then(|| Instant::now() + ROLLOUT_TIME),
                has_ended: false,
                has_pods: before.is_some_and(|before| before.has_pods),
            }
        }
    }
}

fn status(deployment: &Value, rollout: &Rollout) -> Value {
    let desired = deployment["spec"]["replicas"].as_i64().unwrap();
    let room =
        object::text(&deployment["metadata"]["annotations"]["room"]).parse().unwrap_or(desired);
    let is_surging = rollout.has_pods && !rollout.has_ended;
    json!({
        "observedGeneration": deployment["metadata"]["generation"],
        "replicas": desired + i64::from(is_surging),
        "updatedReplicas": if is_surging { 1 } else { desired },
        "availableReplicas": if rollout.has_pods { room } else { 0 },
    })
}

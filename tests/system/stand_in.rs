//! Holds the simulation's API server to the real one: the same requests must get the same replies.

#[path = "../../src/reconcile/tests/api_server/mod.rs"]
#[expect(dead_code, reason = "the simulation uses more of it")]
mod api_server;

use std::collections::BTreeMap;

use futures::{AsyncBufReadExt, FutureExt, StreamExt};
use http_body_util::BodyExt;
use jiff::Timestamp;
use serde_json::{Value, json};

use self::api_server::ApiServer;
use crate::support::{Cluster, objects, wait_until};

const SECRETS: &str = "/api/v1/namespaces/shop/secrets";
const BROKERS: &str = "/apis/example.com/v1/namespaces/shop/brokers";
const DEPLOYMENTS: &str = "/apis/apps/v1/namespaces/shop/deployments";

/// Each request is `<verb> <path>` with a body. `$n` stands for the version in the nth last reply, and
/// `tick` waits for the next second.
fn table() -> Vec<(String, Value)> {
    let secret = |name| json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": name}, "type": "Opaque", "data": {"a": "YQ==", "b": "YQ=="}});
    let broker = json!({"apiVersion": "example.com/v1", "kind": "Broker", "metadata": {"name": "a"}, "spec": {"size": 1}, "status": {"a": 1}});
    let labelled = |value: Value| json!({"metadata": {"labels": {"tracked": value}}});
    let guarded =
        |version| json!({"metadata": {"resourceVersion": version, "annotations": {"a": "b"}}});
    let status = |version| json!([{"op": "replace", "path": "/metadata/resourceVersion", "value": version}, {"op": "add", "path": "/status", "value": {"a": 2}}]);
    let event = |count| json!({"apiVersion": "v1", "kind": "Event", "metadata": {"name": "e"}, "involvedObject": {"namespace": "shop"}, "count": count});
    let none = Value::Null;
    vec![
        ("get /apis/example.com/v1".to_owned(), none.clone()),
        ("get /apis/example.org/v1".to_owned(), none.clone()),
        (format!("get {SECRETS}/db"), none.clone()),
        (format!("merge {SECRETS}/db"), json!({})),
        (format!("post {SECRETS}?fieldManager=first"), secret("db")),
        (format!("post {SECRETS}?fieldManager=first"), secret("db")),
        (format!("post {SECRETS}?fieldManager=first"), secret("tls")),
        ("tick".to_owned(), none.clone()),
        (format!("merge {SECRETS}/db?fieldManager=first"), json!({"data": {"b": null}})),
        (format!("merge {SECRETS}/db?fieldManager=first"), json!({"data": {"a": "YQ=="}})),
        (format!("merge {SECRETS}/tls?fieldManager=first"), labelled("true".into())),
        (format!("merge {SECRETS}/tls?fieldManager=second"), json!({"data": {"a": "Yg=="}})),
        (format!("merge {SECRETS}/tls?fieldManager=second"), guarded("$2")),
        (format!("merge {SECRETS}/tls?fieldManager=second"), guarded("$2")),
        (format!("get {SECRETS}?labelSelector=tracked%3Dtrue"), none.clone()),
        (format!("get {SECRETS}?labelSelector=tracked%21%3Dtrue"), none.clone()),
        (format!("get {SECRETS}?labelSelector=tracked"), none.clone()),
        (format!("get {SECRETS}?fieldSelector=metadata.name%3Ddb"), none.clone()),
        (format!("get {SECRETS}?limit=1"), none.clone()),
        (format!("merge {SECRETS}/db?fieldManager=second"), labelled("true".into())),
        (format!("put {SECRETS}/tls?fieldManager=third"), secret("tls")),
        (format!("merge {SECRETS}/db?fieldManager=second"), json!({"data": {"c": "YQ=="}})),
        (format!("delete {SECRETS}/db"), json!({"preconditions": {"uid": "another"}})),
        (format!("delete {SECRETS}/db"), none.clone()),
        (format!("delete {SECRETS}/db"), none.clone()),
        (
            format!("watch {SECRETS}?watch=true&labelSelector=tracked%3Dtrue&resourceVersion=$7"),
            4.into(),
        ),
        (format!("post {BROKERS}?fieldManager=first"), broker),
        (
            format!("merge {BROKERS}/a?fieldManager=first"),
            json!({"metadata": {"annotations": {"a": "b"}}, "status": {"a": 3}}),
        ),
        (format!("patch {BROKERS}/a/status?fieldManager=first"), status("$1")),
        (format!("patch {BROKERS}/a/status?fieldManager=first"), status("$2")),
        (format!("merge {BROKERS}/a?fieldManager=second"), json!({"spec": {"size": 2}})),
        (format!("post {DEPLOYMENTS}?fieldManager=first"), objects::deployment("web", "db")),
        (format!("merge {DEPLOYMENTS}/web?fieldManager=second"), labelled("true".into())),
        (format!("merge {DEPLOYMENTS}/web?fieldManager=second"), guarded("$1")),
        ("apply /api/v1/namespaces/shop/events/e?fieldManager=first".to_owned(), event(1)),
        ("apply /api/v1/namespaces/shop/events/e?fieldManager=first".to_owned(), event(2)),
    ]
}

/// What the simulation relies on of one server's replies, with versions numbered as they first appear.
#[derive(Default)]
struct Transcript {
    lines: Vec<Value>,
    /// One for each reply.
    versions: Vec<String>,
    known: Vec<Value>,
    tick: Option<String>,
}

fn leaves(fields: &Value, path: &str) -> Vec<String> {
    let below = fields.as_object().unwrap().iter().filter(|(key, _)| *key != ".");
    let all = below.flat_map(|(key, inner)| {
        let path = format!("{path}/{key}");
        if *inner == json!({}) { vec![path] } else { leaves(inner, &path) }
    });
    all.collect()
}

impl Transcript {
    fn gist(&mut self, reply: &Value) -> Value {
        if let Some(items) = reply["items"].as_array() {
            let has_more = reply["metadata"]["continue"].is_string();
            return json!([
                items.iter().map(|item| &item["metadata"]["name"]).collect::<Vec<_>>(),
                has_more
            ]);
        } else if let Some(resources) = reply["resources"].as_array() {
            let names = resources.iter().map(|it| it["name"].as_str().unwrap());
            return names.filter(|name| name.starts_with("brokers")).collect();
        } else if reply["metadata"]["name"].is_null() {
            return json!(reply["reason"].as_str().filter(|reason| *reason != "NotFound"));
        }
        let metadata = &reply["metadata"];
        if !self.known.contains(&metadata["resourceVersion"]) {
            self.known.push(metadata["resourceVersion"].clone());
        }
        let version = self.known.iter().position(|known| *known == metadata["resourceVersion"]);
        let common = json!([
            version,
            metadata["generation"],
            metadata["labels"],
            metadata["annotations"],
            reply["count"]
        ]);
        // The real server gives the others defaults, and keeps track of the items of their lists.
        if !["Secret", "Broker"].contains(&reply["kind"].as_str().unwrap()) {
            return common;
        }
        let managers = metadata["managedFields"].as_array().unwrap().iter().filter_map(|entry| {
            let is_recent = entry["time"].as_str() >= self.tick.as_deref();
            let mut fields = leaves(&entry["fieldsV1"], "");
            // The real server also remembers who made a map, after others have taken all that is in it.
            fields.retain(|path| {
                !reply.pointer(&path.replace("f:", "")).is_some_and(Value::is_object)
            });
            (!fields.is_empty()).then(|| {
                (json!([entry["manager"], entry["subresource"]]).to_string(), (is_recent, fields))
            })
        });
        json!([
            common,
            reply["data"],
            reply["spec"],
            reply["status"],
            managers.collect::<BTreeMap<_, _>>()
        ])
    }

    async fn record(mut self, client: kube::Client) -> Vec<Value> {
        for (request, body) in table() {
            let Some((verb, path)) = request.split_once(' ') else {
                let second = Timestamp::now().as_second();
                wait_until("the next second", || Timestamp::now().as_second() > second);
                self.tick = Some(format!("{:.0}", Timestamp::from_second(second + 1).unwrap()));
                continue;
            };
            let [path, text] = [path.to_owned(), body.to_string()].map(|text| {
                let versions = (1..=9).zip(self.versions.iter().rev());
                versions
                    .fold(text, |text, (back, version)| text.replace(&format!("${back}"), version))
            });
            let (method, content_type) = match verb {
                "merge" => ("PATCH".to_owned(), "application/merge-patch+json"),
                "patch" => ("PATCH".to_owned(), "application/json-patch+json"),
                "apply" => ("PATCH".to_owned(), "application/apply-patch+yaml"),
                "watch" => ("GET".to_owned(), "application/json"),
                _ => (verb.to_uppercase(), "application/json"),
            };
            let head = http::Request::builder()
                .method(&*method)
                .uri(path)
                .header("content-type", content_type);
            if let Some(count) = body.as_u64() {
                let stream = client.request_stream(head.body(Vec::new()).unwrap()).await.unwrap();
                for line in stream.lines().take(count.try_into().unwrap()).collect::<Vec<_>>().await
                {
                    let event: Value = serde_json::from_str(&line.unwrap()).unwrap();
                    let gist = self.gist(&event["object"]);
                    self.lines.push(json!([event["type"], gist]));
                }
                continue;
            }
            let text = if body.is_null() { Vec::new() } else { text.into_bytes() };
            let (head, reply) =
                client.send(head.body(text.into()).unwrap()).await.unwrap().into_parts();
            let reply: Value = serde_json::from_slice(&reply.collect().await.unwrap().to_bytes())
                .unwrap_or_default();
            self.versions
                .push(reply["metadata"]["resourceVersion"].as_str().unwrap_or_default().to_owned());
            let gist = self.gist(&reply);
            self.lines.push(json!([request, head.status.as_u16(), gist]));
        }
        self.lines
    }
}

#[test]
fn the_simulations_api_server_answers_as_the_real_one_does() {
    let cluster = Cluster::start();
    cluster.create(&objects::namespace("shop")).ok();
    let mut crd = objects::crd("Broker", "Namespaced");
    crd["spec"]["versions"][0]["subresources"] = json!({"status": {}});
    cluster.install_crd(&crd);
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    let (real, simulated) = runtime.block_on(async {
        let kubeconfig = kube::config::Kubeconfig::read_from(cluster.path("kubeconfig")).unwrap();
        let server = ApiServer::new(Timestamp::now);
        let stand_in = api_server::connect(move |request| {
            let server = server.clone();
            async move { server.serve(&request, &|_, _| async { None }.boxed()).await }.boxed()
        });
        let real = Transcript::default().record(kubeconfig.try_into().unwrap()).await;
        (real, Transcript::default().record(stand_in).await)
    });
    let differences: Vec<_> =
        real.iter().zip(&simulated).filter(|(real, simulated)| real != simulated).collect();
    let lines = differences
        .iter()
        .map(|(real, simulated)| format!("real      {real}\nsimulated {simulated}"));
    assert!(differences.is_empty(), "{}", lines.collect::<Vec<_>>().join("\n"));
}

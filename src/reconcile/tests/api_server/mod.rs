//! A stand-in for kube-apiserver, in memory. `tests/system/stand_in.rs` holds it to the real one.
//!
//! It uses nothing of Lanyard's.

mod managed_fields;
mod store;

use std::{collections::BTreeMap, convert::Infallible, sync::Arc};

use futures::{StreamExt, future::BoxFuture, stream::BoxStream};
use http::Method;
use http_body_util::StreamBody;
use hyper::body::{Bytes, Frame};
use jiff::Timestamp;
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::sync::Notify;

pub(crate) use self::store::Write;
use self::store::{Address, Store};

const APPLY: &str = "application/apply-patch+yaml";
/// Each with its API version and its plural.
const KINDS: [(&str, &str, &str); 8] = [
    ("v1", "Secret", "secrets"),
    ("v1", "ConfigMap", "configmaps"),
    ("v1", "Event", "events"),
    ("v1", "Namespace", "namespaces"),
    ("apps/v1", "Deployment", "deployments"),
    ("apps/v1", "ReplicaSet", "replicasets"),
    ("example.com/v1", "Database", "databases"),
    ("example.com/v1", "Broker", "brokers"),
];

pub(crate) struct ApiServer {
    store: Mutex<Store>,
    written: Notify,
    clock: fn() -> Timestamp,
}

#[derive(Clone)]
pub(crate) struct Request {
    pub(crate) method: Method,
    api_version: String,
    pub(crate) address: Address,
    pub(crate) is_status: bool,
    query: BTreeMap<String, String>,
    content_type: String,
    pub(crate) body: Value,
}

pub(crate) enum Reply {
    Json(u16, String),
    /// One event a line.
    Watch(BoxStream<'static, String>),
}

/// Mutates an object, given the old one. `None` if no webhook answers, which lets the write pass.
pub(crate) type Webhook<'a> = &'a (dyn Fn(Value, Value) -> BoxFuture<'a, Option<Value>> + Sync);

impl Request {
    pub(crate) fn new(method: Method, uri: &str, content_type: &str, body: Value) -> Self {
        let (path, query) = uri.split_once('?').unwrap_or((uri, ""));
        let decode = |text| percent_encoding::percent_decode_str(text).decode_utf8_lossy();
        let pairs = query.split('&').filter_map(|pair| pair.split_once('='));
        let segments: Vec<_> = path.split('/').skip(2).map(decode).collect();
        let segments: Vec<&str> = segments.iter().map(AsRef::as_ref).collect();
        let length = if path.starts_with("/apis") { 2 } else { 1 };
        let (version, rest) = segments.split_at(length.min(segments.len()));
        let (namespace, rest) = match rest {
            ["namespaces", namespace, rest @ ..] if !rest.is_empty() => (*namespace, rest),
            _ => ("", rest),
        };
        let part = |index: usize| rest.get(index).copied().unwrap_or_default().to_owned();
        Self {
            method,
            api_version: version.join("/"),
            address: Address { plural: part(0), namespace: namespace.to_owned(), name: part(1) },
            is_status: part(2) == "status",
            query: pairs.map(|(key, value)| (key.to_owned(), decode(value).into())).collect(),
            content_type: content_type.to_owned(),
            body,
        }
    }

    pub(crate) fn manager(&self) -> &str {
        self.option("fieldManager")
    }

    fn option(&self, name: &str) -> &str {
        self.query.get(name).map_or("", String::as_str)
    }

    /// The object that this write asks for.
    fn applied_to(&self, old: &Value) -> Result<Value, Reply> {
        let mut object = old.clone();
        match (&self.method, self.content_type.as_str()) {
            (&Method::POST, _) if !old.is_null() => return Err(Reply::error(409, "AlreadyExists")),
            (&Method::POST, _) => object = self.body.clone(),
            (_, APPLY) => json_patch::merge(&mut object, &self.body),
            _ if old.is_null() => return Err(Reply::error(404, "NotFound")),
            (&Method::PUT, _) => object = self.body.clone(),
            (_, "application/json-patch+json") => {
                let patch: json_patch::Patch = serde_json::from_value(self.body.clone()).unwrap();
                json_patch::patch(&mut object, &patch).map_err(|_| Reply::error(422, "Invalid"))?;
            }
            _ => json_patch::merge(&mut object, &self.body),
        }
        let [asked, stored] = [&object, old].map(|it| &it["metadata"]["resourceVersion"]);
        if !old.is_null() && !asked.is_null() && asked != stored {
            return Err(Reply::error(409, "Conflict"));
        }
        // Every kind here that has a status has the subresource.
        let (mut object, status) = if self.is_status {
            (old.clone(), &object["status"])
        } else {
            (object.clone(), &old["status"])
        };
        object.as_object_mut().unwrap().remove("status");
        if !status.is_null() {
            object["status"] = status.clone();
        }
        Ok(object)
    }
}

impl Reply {
    pub(crate) fn error(code: u16, reason: &str) -> Self {
        Self::Json(code, status(code, reason).to_string())
    }

    pub(crate) fn expired() -> String {
        json!({"type": "ERROR", "object": status(410, "Expired")}).to_string() + "\n"
    }
}

fn status(code: u16, reason: &str) -> Value {
    json!({"kind": "Status", "status": "Failure", "code": code, "reason": reason, "message": reason})
}

/// A client whose every request goes to `serve`.
pub(crate) fn connect(
    serve: impl Fn(Request) -> BoxFuture<'static, Reply> + Clone + Send + 'static,
) -> kube::Client {
    let service = tower::service_fn(move |request: http::Request<kube::client::Body>| {
        let serve = serve.clone();
        async move {
            let (head, body) = request.into_parts();
            let body = body.collect_bytes().await.unwrap();
            let content_type =
                head.headers.get("content-type").map_or("", |it| it.to_str().unwrap());
            let uri = head.uri.to_string();
            let body = match content_type {
                APPLY => serde_saphyr::from_slice(&body).unwrap(),
                _ => serde_json::from_slice(&body).unwrap_or_default(),
            };
            let request = Request::new(head.method, &uri, content_type, body);
            let (code, parts) = match serve(request).await {
                Reply::Json(code, text) => (code, futures::stream::iter([text]).boxed()),
                Reply::Watch(lines) => (200, lines),
            };
            let frames = parts.map(|part| Ok::<_, Infallible>(Frame::data(Bytes::from(part))));
            let mut reply = http::Response::builder().status(code);
            if code == 429 {
                reply = reply.header("retry-after", 1);
            }
            reply.body(StreamBody::new(frames))
        }
    });
    kube::Client::new(service, "default")
}

impl ApiServer {
    pub(crate) fn new(clock: fn() -> Timestamp) -> Arc<Self> {
        Arc::new(Self { store: Mutex::default(), written: Notify::new(), clock })
    }

    /// How many writes there have been, which is also the latest resource version.
    pub(crate) fn version(&self) -> usize {
        self.store.lock().history.len()
    }

    /// The write after this version, if there has been one.
    pub(crate) fn write_after(&self, version: usize) -> Option<Arc<Write>> {
        self.store.lock().history.get(version).cloned()
    }

    pub(crate) async fn next_write(&self, version: usize) -> Arc<Write> {
        loop {
            let written = self.written.notified();
            if let Some(write) = self.write_after(version) {
                return write;
            }
            written.await;
        }
    }

    /// `null` if there is no such object.
    pub(crate) fn get(&self, plural: &str, namespace: &str, name: &str) -> Value {
        let address =
            Address { plural: plural.into(), namespace: namespace.into(), name: name.into() };
        self.store.lock().tree(&address)
    }

    pub(crate) async fn serve(self: &Arc<Self>, request: &Request, webhook: Webhook<'_>) -> Reply {
        let address = &request.address;
        match request.method {
            Method::GET if address.plural.is_empty() => discovery(&request.api_version),
            Method::GET if request.option("watch") == "true" => self.watch(request.clone()),
            Method::GET if address.name.is_empty() => {
                Reply::Json(200, self.store.lock().list(request))
            }
            Method::GET => match self.store.lock().text(address) {
                Some(text) => Reply::Json(200, text),
                None => Reply::error(404, "NotFound"),
            },
            Method::POST if address.plural == "selfsubjectreviews" => Reply::Json(
                201,
                json!({"status": {"userInfo": {"username": "lanyard"}}}).to_string(),
            ),
            Method::DELETE if self.store.lock().text(address).is_none() => {
                Reply::error(404, "NotFound")
            }
            Method::DELETE
                if (request.body["preconditions"].get("uid")).is_some_and(|uid| {
                    *uid != self.store.lock().tree(address)["metadata"]["uid"]
                }) =>
            {
                Reply::error(409, "Conflict")
            }
            Method::DELETE => {
                self.commit(address, Value::Null, request, true);
                Reply::Json(200, json!({"kind": "Status", "status": "Success"}).to_string())
            }
            _ => self.write(request, webhook).await.unwrap_or_else(|refusal| refusal),
        }
    }

    /// Starts over if the object changes while the webhook is asked.
    async fn write(&self, request: &Request, webhook: Webhook<'_>) -> Result<Reply, Reply> {
        let mut address = request.address.clone();
        if request.method == Method::POST {
            address.name = request.body["metadata"]["name"].as_str().unwrap().to_owned();
        }
        loop {
            let old = self.store.lock().tree(&address);
            let mut object = request.applied_to(&old)?;
            managed_fields::update(&old, &mut object, request, (self.clock)());
            let reviewed = webhook(object.clone(), old.clone()).await;
            if self.store.lock().version_of(&address) != old["metadata"]["resourceVersion"] {
                continue;
            }
            let is_reviewed = reviewed.is_some();
            let mut object = reviewed.unwrap_or(object);
            store::complete(&mut object, &old, &address, self.version() + 1, (self.clock)());
            if object != old {
                self.commit(&address, object, request, is_reviewed);
            }
            let code = if old.is_null() { 201 } else { 200 };
            return Ok(Reply::Json(code, self.store.lock().text(&address).unwrap()));
        }
    }

    fn commit(&self, address: &Address, object: Value, request: &Request, is_reviewed: bool) {
        self.store.lock().commit(address, object, request.manager(), is_reviewed, (self.clock)());
        self.written.notify_waiters();
    }

    fn watch(self: &Arc<Self>, request: Request) -> Reply {
        let from = request.option("resourceVersion").parse().unwrap();
        let events = futures::stream::unfold((self.clone(), request, from), |state| async move {
            let (server, request, mut version) = state;
            loop {
                let write = server.next_write(version).await;
                version += 1;
                if let Some(event) = write.event(&request, version) {
                    return Some((event, (server, request, version)));
                }
            }
        });
        Reply::Watch(events.boxed())
    }
}

fn discovery(api_version: &str) -> Reply {
    let mut resources = Vec::new();
    for (_, kind, plural) in KINDS.iter().filter(|(version, ..)| *version == api_version) {
        let status = (api_version != "v1").then(|| format!("{plural}/status"));
        resources.extend([(*plural).to_owned()].into_iter().chain(status).map(|name| {
            let namespaced = *kind != "Namespace";
            json!({"name": name, "singularName": "", "kind": kind, "namespaced": namespaced, "verbs": ["list"]})
        }));
    }
    if resources.is_empty() {
        return Reply::error(404, "NotFound");
    }
    Reply::Json(200, json!({"groupVersion": api_version, "resources": resources}).to_string())
}

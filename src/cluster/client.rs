//! Requests to the API server, on raw JSON.
//!
//! kube provides the transport and authentication. Replies are decoded here, because kube logs a
//! whole body that it fails to decode, and that body may be a Secret.

use std::time::Duration;

use futures::AsyncBufRead;
use http_body_util::BodyExt;
use jiff::Timestamp;
use kube::api::{
    DeleteParams, GetParams, Patch, PatchParams, PostParams, Preconditions, WatchParams,
};
use serde::{Deserialize, de::DeserializeOwned};
use serde_json::{Value, json, value::RawValue};
use tokio::sync::watch;

use super::{Connection, Error, Filter, Name, Resource, apply_body, dates};
use crate::{
    api::{FIELD_MANAGER, ObjectKey, names::path_segment, object},
    compact::{Compact, Stored},
};

/// Longer than the API server waits for a webhook, so that its answer says which one hung.
const TIMEOUT: Duration = Duration::from_secs(35);
/// As many as kubectl's.
const COMMAND_RETRIES: u32 = 10;
const LONGEST_RETRY_AFTER: Duration = Duration::from_secs(30);
/// Just under the most that kube allows.
pub(super) const WATCH_SECONDS: u32 = 290;

#[derive(Clone)]
pub(crate) struct Client {
    transport: kube::Client,
    /// How often a busy API server is asked again, and an expired list taken up again.
    pub(super) retries: u32,
    /// Tells every watch to list again.
    pub(super) restarts: watch::Sender<()>,
    wall_clock: fn() -> Timestamp,
}

#[derive(Deserialize)]
pub(super) struct Header<Metadata> {
    pub(super) metadata: Metadata,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Position {
    pub(super) resource_version: String,
}

/// The object that a write has left, not yet decoded.
pub(crate) struct Reply(String);

impl Reply {
    fn tree(&self) -> Result<Value, Error> {
        decode(&self.0)
    }

    /// Its resource version, or 0 if that is no number.
    pub(crate) fn version(&self) -> u64 {
        let header = decode::<Header<Position>>(&self.0);
        header.ok().and_then(|it| it.metadata.resource_version.parse().ok()).unwrap_or_default()
    }

    pub(crate) fn compact(&self) -> Result<Compact, Error> {
        decode(&self.0).map(|Stored(object)| object)
    }
}

impl Client {
    /// Reads the credentials; it makes no request yet.
    pub(crate) async fn new(connection: &Connection) -> Result<Self, Error> {
        Ok(Self::over(connection.open().await?, Timestamp::now))
    }

    pub(crate) fn over(transport: kube::Client, wall_clock: fn() -> Timestamp) -> Self {
        Self { transport, retries: 0, restarts: watch::Sender::default(), wall_clock }
    }

    /// The time to compare with those that the API server writes.
    pub(crate) fn now(&self) -> Timestamp {
        (self.wall_clock)()
    }

    /// For a command, which has no loop that would try again later.
    pub(crate) async fn patient(connection: &Connection) -> Result<Self, Error> {
        Ok(Self { retries: COMMAND_RETRIES, ..Self::new(connection).await? })
    }

    pub(super) fn restart_watches(&self) {
        self.restarts.send_replace(());
    }

    /// The namespace that the credentials name.
    pub(crate) fn default_namespace(&self) -> &str {
        self.transport.default_namespace()
    }

    /// A document that is not an object, such as discovery.
    pub(super) async fn get_path<T: DeserializeOwned>(
        &self,
        path: &str,
    ) -> Result<Option<T>, Error> {
        let request = http::Request::get(path).body(Vec::new());
        self.fetch(request.map_err(kube::core::request::Error::BuildRequest)?).await
    }

    pub(crate) async fn get(
        &self,
        resource: &Resource,
        namespace: &str,
        name: &str,
    ) -> Result<Option<Value>, Error> {
        self.get_as(resource, namespace, name).await
    }

    /// For an object that may be large. It comes without managedFields.
    pub(crate) async fn get_compact(
        &self,
        resource: &Resource,
        namespace: &str,
        name: &str,
    ) -> Result<Option<Compact>, Error> {
        Ok(self.get_as(resource, namespace, name).await?.map(|Stored(object)| object))
    }

    /// The same, but as [`Filter::is_dated`] has it.
    pub(super) async fn get_dated(
        &self,
        resource: &Resource,
        namespace: &str,
        name: &str,
    ) -> Result<Option<Compact>, Error> {
        let Some(raw) = self.get_as::<Box<RawValue>>(resource, namespace, name).await? else {
            return Ok(None);
        };
        decode(raw.get()).map(|Stored(object)| Some(object.merged(&dates::patch(raw.get()))))
    }

    async fn get_as<T: DeserializeOwned>(
        &self,
        resource: &Resource,
        namespace: &str,
        name: &str,
    ) -> Result<Option<T>, Error> {
        self.fetch(resource.collection(namespace).get(&path_segment(name), &GetParams::default())?)
            .await
    }

    /// One JSON event a line.
    pub(super) async fn watch(
        &self,
        resource: &Resource,
        filter: &Filter,
        from: &str,
    ) -> Result<impl AsyncBufRead + use<>, Error> {
        let params = WatchParams {
            label_selector: filter.labels.clone(),
            field_selector: filter.fields(),
            timeout: Some(WATCH_SECONDS),
            ..WatchParams::default()
        };
        let collection = resource.collection(&filter.namespace);
        let request = if filter.metadata_only {
            collection.watch_metadata(&params, from)?
        } else {
            collection.watch(&params, from)?
        };
        within_timeout(self.transport.request_stream(request)).await
    }

    pub(crate) async fn create(
        &self,
        resource: &Resource,
        namespace: &str,
        object: &Value,
    ) -> Result<Value, Error> {
        let params =
            PostParams { field_manager: Some(FIELD_MANAGER.to_owned()), ..PostParams::default() };
        let request =
            resource.collection(namespace).create(&params, object.to_string().into_bytes())?;
        self.write(resource, request).await?.tree()
    }

    /// A dry run.
    pub(crate) async fn try_create(
        &self,
        resource: &Resource,
        object: &Value,
        manager: &str,
    ) -> Result<(), Error> {
        let params = PostParams { dry_run: true, field_manager: Some(manager.to_owned()) };
        let collection = resource.collection(object::namespace(object));
        self.write(resource, collection.create(&params, object.to_string().into_bytes())?)
            .await
            .map(drop)
    }

    /// Returns the object as it is now.
    pub(crate) async fn merge(
        &self,
        resource: &Resource,
        namespace: &str,
        name: &str,
        patch: &Value,
    ) -> Result<Value, Error> {
        self.send_merge(resource, namespace, name, patch).await?.tree()
    }

    /// The same, for a caller that needs no tree of the reply.
    pub(crate) async fn send_merge(
        &self,
        resource: &Resource,
        namespace: &str,
        name: &str,
        patch: &Value,
    ) -> Result<Reply, Error> {
        let collection = resource.collection(namespace);
        let request = collection.patch(&path_segment(name), &own_patch(), &Patch::Merge(patch))?;
        self.write(resource, request).await
    }

    /// The same as another field manager.
    pub(crate) async fn merge_as(
        &self,
        resource: &Resource,
        key: &ObjectKey,
        patch: &Value,
        manager: &str,
    ) -> Result<Value, Error> {
        let (name, params) = (path_segment(&key.name), PatchParams::apply(manager));
        let request =
            resource.collection(&key.namespace).patch(&name, &params, &Patch::Merge(patch))?;
        self.write(resource, request).await?.tree()
    }

    /// Fails with a conflict if the cluster no longer has this version of `object`.
    pub(crate) async fn replace_status(
        &self,
        resource: &Resource,
        object: &Value,
        status: &Value,
    ) -> Result<Reply, Error> {
        let version = object::resource_version(object);
        let patch = json!([
            {"op": "replace", "path": "/metadata/resourceVersion", "value": version},
            {"op": "add", "path": "/status", "value": status},
        ]);
        let collection = resource.collection(object::namespace(object));
        let (name, patch) = (path_segment(object::name(object)), Patch::Merge(patch));
        let mut request = if resource.has_status {
            collection.patch_subresource("status", &name, &own_patch(), &patch)?
        } else {
            collection.patch(&name, &own_patch(), &patch)?
        };
        let json_patch = http::HeaderValue::from_static("application/json-patch+json");
        request.headers_mut().insert(http::header::CONTENT_TYPE, json_patch);
        self.write(resource, request).await
    }

    /// Server-side apply, by force.
    pub(crate) async fn apply(
        &self,
        resource: &Resource,
        object: &Value,
        params: PatchParams,
    ) -> Result<Value, Error> {
        let collection = resource.collection(object::namespace(object));
        let name = path_segment(object::name(object));
        let mut request = collection.patch(&name, &params.force(), &Patch::Apply(()))?;
        *request.body_mut() = apply_body::encode(object);
        self.write(resource, request).await?.tree()
    }

    /// Deletes this very object, and not a successor of the same name.
    pub(crate) async fn delete(&self, resource: &Resource, object: &Value) -> Result<(), Error> {
        let uid = Some(object::uid(object).to_owned());
        let params =
            DeleteParams::background().preconditions(Preconditions { uid, resource_version: None });
        let collection = resource.collection(object::namespace(object));
        let request = collection.delete(&path_segment(object::name(object)), &params)?;
        match self.write(resource, request).await {
            Err(error) if !error.is_outdated() => Err(error),
            _ => Ok(()),
        }
    }

    async fn fetch<T: DeserializeOwned>(
        &self,
        request: http::Request<Vec<u8>>,
    ) -> Result<Option<T>, Error> {
        match self.send(request).await {
            Ok(body) => decode(&body).map(Some),
            Err(error) if error.code() == Some(404) => Ok(None),
            Err(error) => Err(error),
        }
    }

    async fn write(
        &self,
        resource: &Resource,
        request: http::Request<Vec<u8>>,
    ) -> Result<Reply, Error> {
        let reply = self.send(request).await.map(Reply);
        if resource.kind.is_secret() { reply.map_err(Error::without_denial_text) } else { reply }
    }

    pub(super) async fn send(&self, request: http::Request<Vec<u8>>) -> Result<String, Error> {
        self.send_within(request, usize::MAX).await.map(Option::unwrap_or_default)
    }

    /// `None` if the reply has more than `most_bytes`. The rest of it is not read.
    pub(super) async fn send_within(
        &self,
        request: http::Request<Vec<u8>>,
        most_bytes: usize,
    ) -> Result<Option<String>, Error> {
        for _ in 0..self.retries {
            let outcome = self.send_once(request.clone(), most_bytes).await;
            match outcome.as_ref().err().and_then(Error::asks_to_wait) {
                Some(wait) => tokio::time::sleep(wait.min(LONGEST_RETRY_AFTER)).await,
                None => return outcome,
            }
        }
        self.send_once(request, most_bytes).await
    }

    async fn send_once(
        &self,
        request: http::Request<Vec<u8>>,
        most_bytes: usize,
    ) -> Result<Option<String>, Error> {
        let (head, body) = within_timeout(async {
            let (head, mut body) = self.transport.send(request.map(Into::into)).await?.into_parts();
            let mut bytes = Vec::new();
            while let Some(frame) = body.frame().await {
                let data = frame?.into_data().unwrap_or_default();
                if bytes.len() + data.len() > most_bytes {
                    return Ok((head, None));
                }
                bytes.extend_from_slice(&data);
            }
            Ok((head, Some(bytes)))
        })
        .await?;
        if !head.status.is_success() {
            return Err(Error::refused(&head, &body.unwrap_or_default()));
        }
        body.map(String::from_utf8)
            .transpose()
            .map_err(|_| Error::Unusable("the API server's reply is not UTF-8".to_owned()))
    }
}

fn own_patch() -> PatchParams {
    PatchParams::apply(FIELD_MANAGER)
}

async fn within_timeout<T>(call: impl Future<Output = kube::Result<T>>) -> Result<T, Error> {
    Ok(tokio::time::timeout(TIMEOUT, call).await.map_err(|_| Error::TimedOut)??)
}

pub(super) fn decode<'a, T: Deserialize<'a>>(body: &'a str) -> Result<T, Error> {
    serde_json::from_str(body).map_err(|error| Error::unreadable(&error))
}

/// Drops managedFields, and adds the kind, which the items of a built-in list lack.
pub(super) fn decode_object(
    resource: &Resource,
    filter: &Filter,
    raw: &RawValue,
) -> Result<Compact, Name> {
    let added = if filter.is_dated { dates::patch(raw.get()) } else { json!({}) };
    match serde_json::from_str(raw.get()) {
        Ok(Stored(object)) if object.view().is_map() => Ok(object.merged(&resource.object(added))),
        _ => Err(Name::from_raw(raw)),
    }
}

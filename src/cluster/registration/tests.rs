//! Renewals, which take a paused clock. A stand-in for the API server stores the configurations.

use std::{collections::HashMap, sync::Arc, time::Duration};

use axum::{Router, body::Bytes};
use http::{Method, StatusCode, Uri};
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio_util::sync::CancellationToken;

use super::{Endpoint, Exemptions, Gate, Registration};
use crate::{
    admission::Catalog,
    cluster::{Client, Connection, Installation},
    webhook::Listener,
};

/// The configurations by the path of their collection.
type Stored = Arc<Mutex<HashMap<String, Value>>>;

async fn client_of(stored: Stored) -> Client {
    let answer = async move |method: Method, uri: Uri, body: Bytes| {
        let collection = uri.path().trim_end_matches("/lanyard");
        let mut stored = stored.lock();
        if method == Method::POST {
            stored.insert(collection.to_owned(), json!({}));
        }
        let object = stored.get_mut(collection).ok_or(StatusCode::NOT_FOUND)?;
        json_patch::merge(object, &serde_json::from_slice(&body).unwrap_or(json!({})));
        Ok::<_, StatusCode>(object.to_string())
    };
    let listener = Listener::bind("127.0.0.1:0".parse().unwrap()).unwrap();
    let kubeconfig = json!({
        "current-context": "a",
        "contexts": [{"name": "a", "context": {"cluster": "a"}}],
        "clusters": [{"name": "a", "cluster": {"server": format!("http://{}", listener.address)}}],
    });
    tokio::spawn(listener.serve(Router::new().fallback(answer), None, CancellationToken::new()));
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, kubeconfig.to_string()).unwrap();
    let connection = Connection::Kubeconfig { files: vec![file.path().into()], context: None };
    Client::new(&connection).await.unwrap()
}

#[tokio::test]
async fn a_renewal_replaces_the_tokens_but_creates_no_deleted_configuration() {
    let stored = Stored::default();
    let installation = Installation::visitor(client_of(stored.clone()).await).unwrap();
    let mut registration = Registration::new(
        Endpoint::Url("https://localhost".to_owned()),
        Exemptions::default(),
        Some(Arc::new(Gate::new())),
        &installation.client,
        &Arc::default(),
    );
    let catalog = Catalog::default();
    let mut urls_after = async |hours| {
        tokio::time::pause();
        tokio::time::advance(Duration::from_hours(hours)).await;
        tokio::time::resume();
        // A token has the time of day in milliseconds, and that clock cannot be advanced.
        tokio::time::sleep(Duration::from_millis(2)).await;
        assert_eq!(registration.update(&installation, &catalog, &[], b"CA").await, Ok(true));
        let stored = stored.lock();
        let urls = stored.values().filter_map(|it| it.pointer("/webhooks/0/clientConfig/url"));
        urls.cloned().collect::<Vec<_>>()
    };
    let first = urls_after(0).await;
    assert_eq!(urls_after(12).await, first);
    let second = urls_after(12).await;
    assert!(second.len() == 1 && second != first, "{second:?}");

    stored.lock().clear();
    assert_eq!(urls_after(24).await, [""; 0]);
    assert!(stored.lock().is_empty());
}

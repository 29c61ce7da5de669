//! The cluster's OpenAPI schemas, fetched for the kinds that policies mutate or are checked against.
//!
//! They cannot be watched. A review that finds an old one uses it, and starts a refresh.

use std::{
    collections::{BTreeMap, HashMap},
    sync::Arc,
    time::Duration,
};

use parking_lot::Mutex;
use serde_json::Value;
use tokio::time::Instant;

use super::{Client, Error, resource::version_path};
use crate::api::{
    TypeRef,
    schema::{self, Schema, built_in},
};

const CUSTOM_LIFETIME: Duration = Duration::from_secs(10);
/// These documents are large, and change only with a cluster upgrade.
const BUILT_IN_LIFETIME: Duration = Duration::from_mins(10);

pub(super) struct Schemas {
    client: Client,
    /// By `group/version`.
    documents: Mutex<HashMap<String, Document>>,
    /// A burst of reviews should not hold a copy of the document each.
    fetching: tokio::sync::Mutex<()>,
}

struct Document {
    kinds: BTreeMap<TypeRef, Schema>,
    fetched: Instant,
}

impl Schemas {
    pub(super) fn new(client: Client) -> Arc<Self> {
        Arc::new(Self {
            client,
            documents: Mutex::default(),
            fetching: tokio::sync::Mutex::default(),
        })
    }

    pub(super) fn cached(self: &Arc<Self>, kind: &TypeRef) -> Option<Schema> {
        // Admitting a Secret must not depend on a call, and its schema does not change.
        if kind.is_secret() {
            return built_in::schema(kind);
        }
        let mut documents = self.documents.lock();
        let document = documents.get_mut(&kind.api_version)?;
        let schema = document.kinds.get(kind)?.clone();
        if document.fetched.elapsed()
            > if schema.is_built_in { BUILT_IN_LIFETIME } else { CUSTOM_LIFETIME }
        {
            document.fetched = Instant::now();
            let (this, api_version) = (self.clone(), kind.api_version.clone());
            tokio::spawn(async move { this.refresh(&api_version).await });
        }
        Some(schema)
    }

    pub(super) async fn fetch(self: &Arc<Self>, kind: &TypeRef) -> Result<Option<Schema>, Error> {
        // The kind comes from the request, and goes into a URL.
        if kind.validate().is_err() {
            return Ok(None);
        }
        let _only_one = self.fetching.lock().await;
        if self.cached(kind).is_none() {
            self.refresh(&kind.api_version).await?;
        }
        Ok(self.cached(kind))
    }

    async fn refresh(&self, api_version: &str) -> Result<(), Error> {
        let document: Option<Value> =
            self.client.get_path(&format!("/openapi/v3{}", version_path(api_version))).await?;
        if let Some(kinds) = document.as_ref().map(schema::from_document) {
            self.documents
                .lock()
                .insert(api_version.to_owned(), Document { kinds, fetched: Instant::now() });
        }
        Ok(())
    }
}

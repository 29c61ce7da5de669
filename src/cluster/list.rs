//! Listing a kind, one page at a time.

use std::collections::HashSet;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::ListMeta;
use kube::api::ListParams;
use serde::Deserialize;
use serde_json::{Value, value::RawValue};

use super::{
    Client, Error, Filter, Name, Resource,
    client::{decode, decode_object},
};

/// Bounds what a list holds in memory at once.
const PAGE_SIZE: u32 = 200;

/// An object that cannot be decoded comes as its name alone, and does not fail the others.
type Page = Vec<Result<Value, Name>>;

/// A list in progress.
///
/// A patient client's outlasts the expiry of its snapshot. It then is no longer of one moment, but
/// still gives each object once.
pub(crate) struct Pages<'a> {
    client: &'a Client,
    resource: &'a Resource,
    filter: &'a Filter,
    size: u32,
    continue_token: Option<String>,
    is_done: bool,
    version: String,
    expiries_left: u32,
    /// Empty unless the client is patient.
    given: HashSet<Box<str>>,
}

impl Client {
    /// Lists everything, and returns the resource version to watch from.
    pub(crate) async fn list(
        &self,
        resource: &Resource,
        filter: &Filter,
        mut each: impl FnMut(Result<Value, Name>),
    ) -> Result<String, Error> {
        let mut pages = self.pages(resource, filter);
        while let Some(page) = pages.next().await? {
            page.into_iter().for_each(&mut each);
        }
        Ok(pages.version)
    }

    pub(crate) fn pages<'a>(&'a self, resource: &'a Resource, filter: &'a Filter) -> Pages<'a> {
        Pages {
            client: self,
            resource,
            filter,
            size: PAGE_SIZE,
            continue_token: None,
            is_done: false,
            version: String::new(),
            expiries_left: self.retries,
            given: HashSet::new(),
        }
    }
}

impl Pages<'_> {
    pub(crate) fn of_size(self, size: u32) -> Self {
        Self { size, ..self }
    }

    /// `None` after the last page.
    pub(crate) async fn next(&mut self) -> Result<Option<Page>, Error> {
        while !self.is_done {
            match self.fetch().await {
                // Without a token to go on from, the list starts again.
                Err(Error::Refused { code: 410, continue_token, .. }) if self.expiries_left > 0 => {
                    self.expiries_left -= 1;
                    self.continue_token = continue_token;
                }
                page => return Ok(Some(self.without_repeats(page?))),
            }
        }
        Ok(None)
    }

    fn without_repeats(&mut self, mut page: Page) -> Page {
        if self.client.retries > 0 {
            page.retain(|object| {
                self.given.insert(object.as_ref().map_or_else(Name::clone, Name::of).pack())
            });
            if !page.is_empty() {
                self.expiries_left = self.client.retries;
            }
        }
        page
    }

    async fn fetch(&mut self) -> Result<Page, Error> {
        #[derive(Deserialize)]
        struct List<'a> {
            metadata: ListMeta,
            #[serde(borrow)]
            items: Option<Vec<&'a RawValue>>,
        }
        let params = ListParams {
            label_selector: self.filter.labels.clone(),
            field_selector: self.filter.fields(),
            limit: Some(self.size),
            continue_token: self.continue_token.clone(),
            ..ListParams::default()
        };
        let collection = self.resource.collection(&self.filter.namespace);
        let request = if self.filter.metadata_only {
            collection.list_metadata(&params)?
        } else {
            collection.list(&params)?
        };
        let body = self.client.send(request).await?;
        let List { metadata, items } = decode(&body)?;
        self.continue_token = metadata.continue_.filter(|token| !token.is_empty());
        self.is_done = self.continue_token.is_none();
        self.version = metadata.resource_version.unwrap_or_default();
        Ok(items.into_iter().flatten().map(|item| decode_object(self.resource, item)).collect())
    }
}

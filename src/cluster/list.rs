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
use crate::compact::Compact;

const PAGE_SIZE: u32 = 200;
/// Bounds what a list holds in memory at once. The API server limits a page only by count, so a
/// longer reply is dropped, and fewer objects are asked for.
const MOST_PAGE_BYTES: usize = 8 << 20;
/// Steep, since the API server does all the work for a reply that is dropped.
const SHRINK_FACTOR: u32 = 8;

type Items = Vec<Box<RawValue>>;

/// A list in progress.
///
/// A patient client's outlasts the expiry of its snapshot. It then is no longer of one moment, but
/// still gives each object once.
pub(crate) struct Pages<'a> {
    client: &'a Client,
    resource: &'a Resource,
    filter: &'a Filter,
    /// The most objects that a page may have.
    size: u32,
    /// How many to ask for next: fewer while they are large.
    limit: u32,
    continue_token: Option<String>,
    is_done: bool,
    /// The resource version to watch from.
    pub(super) version: String,
    expiries_left: u32,
    /// Empty unless the client is patient.
    given: HashSet<Box<str>>,
}

impl Client {
    /// Lists everything, one tree at a time, and returns the list's resource version.
    pub(crate) async fn list(
        &self,
        resource: &Resource,
        filter: &Filter,
        mut each: impl FnMut(Result<Value, Name>),
    ) -> Result<String, Error> {
        let mut pages = self.pages(resource, filter);
        while let Some(page) = pages.next().await? {
            page.for_each(|object| each(object.map(|object| object.to_tree())));
        }
        Ok(pages.version)
    }

    pub(crate) fn pages<'a>(&'a self, resource: &'a Resource, filter: &'a Filter) -> Pages<'a> {
        Pages {
            client: self,
            resource,
            filter,
            size: PAGE_SIZE,
            limit: PAGE_SIZE,
            continue_token: None,
            is_done: false,
            version: String::new(),
            expiries_left: self.retries,
            given: HashSet::new(),
        }
    }
}

impl<'a> Pages<'a> {
    pub(crate) fn of_size(self, size: u32) -> Self {
        Self { size, limit: size, ..self }
    }

    /// `None` after the last page. Each object is decoded as it is taken. One that cannot be comes
    /// as its name alone, and does not fail the others.
    pub(crate) async fn next(
        &mut self,
    ) -> Result<Option<impl Iterator<Item = Result<Compact, Name>> + use<'a>>, Error> {
        let Self { resource, filter, .. } = *self;
        while !self.is_done {
            match self.fetch().await {
                // Without a token to go on from, the list starts again.
                Err(Error::Refused { code: 410, continue_token, .. }) if self.expiries_left > 0 => {
                    self.expiries_left -= 1;
                    self.continue_token = continue_token;
                }
                Err(error) => return Err(error),
                Ok(None) => self.limit = (self.limit / SHRINK_FACTOR).max(1),
                Ok(Some(items)) => {
                    let items = self.without_repeats(items).into_iter();
                    return Ok(Some(items.map(move |item| decode_object(resource, filter, &item))));
                }
            }
        }
        Ok(None)
    }

    fn without_repeats(&mut self, mut page: Items) -> Items {
        if self.client.retries > 0 {
            page.retain(|item| self.given.insert(Name::from_raw(item).pack()));
            if !page.is_empty() {
                self.expiries_left = self.client.retries;
            }
        }
        page
    }

    /// `None` if the page is too large.
    async fn fetch(&mut self) -> Result<Option<Items>, Error> {
        #[derive(Deserialize)]
        struct List {
            metadata: ListMeta,
            items: Option<Items>,
        }
        let params = ListParams {
            label_selector: self.filter.labels.clone(),
            field_selector: self.filter.fields(),
            limit: Some(self.limit),
            continue_token: self.continue_token.clone(),
            ..ListParams::default()
        };
        let collection = self.resource.collection(&self.filter.namespace);
        let request = if self.filter.metadata_only {
            collection.list_metadata(&params)?
        } else {
            collection.list(&params)?
        };
        // One object must be taken at any size, and so must the reply of a server that does not page.
        let most_bytes = if self.limit > 1 { MOST_PAGE_BYTES } else { usize::MAX };
        let Some(body) = self.client.send_within(request, most_bytes).await? else {
            return Ok(None);
        };
        if body.len() < MOST_PAGE_BYTES / 3 {
            self.limit = (self.limit * 2).min(self.size);
        }
        let List { metadata, items } = decode(&body)?;
        self.continue_token = metadata.continue_.filter(|token| !token.is_empty());
        self.is_done = self.continue_token.is_none();
        self.version = metadata.resource_version.unwrap_or_default();
        Ok(Some(items.unwrap_or_default()))
    }
}

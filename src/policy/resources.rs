//! The objects that the expressions of one review read with `resource.Get` and `resource.List`.

use std::{cell::OnceCell, sync::Arc};

use serde_json::{Value, json};

use super::Context;
use crate::{
    api::{Fact, TypeRef, names, object},
    cel::{ResourceQuery, Resources},
    compact::{Compact, View},
};

/// It bounds the rounds of reading too.
const MAX_LOOKUPS: usize = 100;

/// What a look-up found.
pub(crate) type Objects = Arc<[Arc<Compact>]>;

/// A list that only grows, so that expressions can borrow from it.
#[derive(Default)]
pub(super) struct Reads(OnceCell<Box<Read>>);

struct Read {
    query: ResourceQuery,
    found: Fact<Objects>,
    later: Reads,
}

impl Resources for Context<'_> {
    fn read(&self, mut query: ResourceQuery) -> Result<Vec<View<'_>>, String> {
        check(&query)?;
        // A count of the objects under review must include the one that was written just before.
        query.is_watched &=
            query.name.is_some() || query.resource != self.request.resource.resource;
        let mut reads = &self.reads;
        for _ in 0..MAX_LOOKUPS {
            let read = reads.0.get_or_init(|| {
                let found = self.facts.resources(&query);
                Box::new(Read { query: query.clone(), found, later: Reads::default() })
            });
            match &read.found {
                _ if read.query != query => reads = &read.later,
                Fact::Found(objects) => return Ok(objects.iter().map(|it| it.view()).collect()),
                Fact::Absent => return Err(format!("{} has no such resource", query.api_version)),
                Fact::Failed(cause) => return Err(cause.text.clone()),
            }
        }
        Err(format!("a review may make up to {MAX_LOOKUPS} look-ups"))
    }
}

/// Each of these becomes a part of a URL.
fn check(query: &ResourceQuery) -> Result<(), &'static str> {
    if !query.api_version.splitn(2, '/').all(names::is_dns_subdomain) {
        Err("the apiVersion is invalid")
    } else if !names::is_dns_label(&query.resource) {
        Err("the resource must be a plural such as `configmaps`")
    } else if !query.namespace.is_empty() && !names::is_dns_label(&query.namespace) {
        Err("the namespace is invalid")
    } else if query
        .name
        .as_deref()
        .is_some_and(|name| ["", ".", ".."].contains(&name) || name.contains('/'))
    {
        Err("the name is invalid")
    } else {
        Ok(())
    }
}

/// What to say of a look-up that the API server forbids.
pub(crate) fn lacking_right(group: &str, resource: &str) -> String {
    format!(
        "Lanyard lacks the right to read {resource}; add the rule \
         {{apiGroups: [{group:?}], resources: [{resource}], verbs: [get, list, watch]}} \
         to a ClusterRole with the label lanyard.dev/aggregate-to-lanyard: \"true\""
    )
}

/// An object as a look-up shows it. A Secret has its `keys` in place of its data.
pub(crate) fn as_looked_up(mut found: Value) -> Arc<Compact> {
    object::drop_metadata(&mut found, &["managedFields"]);
    if TypeRef::of(&found).is_secret() {
        object::drop_last_applied(&mut found);
        let keys: Vec<_> = object::entries(&found["data"]).map(|(key, _)| key).collect();
        found = json!({
            "apiVersion": "v1", "kind": "Secret", "metadata": found["metadata"], "type": found["type"], "keys": keys,
        });
    }
    Arc::new(Compact::of(&found))
}

//! The Secrets of a namespace or cluster, each with its users and expiry, and without its values.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;
use serde::Serialize;
use serde_json::Value;

use super::{
    copies::Origin,
    usage::{Coverage, Survey, Usage, Wanted, may_not_list, too_deep},
};
use crate::{
    api::{ObjectKey, object},
    cel,
    cluster::{Error, Filter, KEY_SECRET, PART_OF_LABEL, Resource},
    tracking::owner::Creator,
};

const HELM_RELEASE_TYPE: &str = "helm.sh/release.v1";

#[derive(Serialize)]
pub(crate) struct Listing {
    /// By namespace and name.
    pub(crate) secrets: Vec<SecretSummary>,
    #[serde(flatten)]
    pub(crate) coverage: Coverage,
}

#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct SecretSummary {
    pub(crate) namespace: String,
    pub(crate) name: String,
    /// `None` if the Secret could not be read, and is known only from its users.
    pub(crate) r#type: Option<String>,
    pub(crate) used_by: BTreeSet<ObjectKey>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) generated: Option<Origin>,
    /// The program that keeps its own state in it.
    pub(crate) kept_by: Option<&'static str>,
    /// `None` if no user was found, but something could not be read.
    pub(crate) unused: Option<bool>,
    /// The earliest first.
    pub(crate) expiries: Vec<Expiry>,
}

#[derive(PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub(crate) struct Expiry {
    pub(crate) time: Timestamp,
    pub(crate) key: String,
    /// `certificate` or `token`.
    pub(crate) holds: &'static str,
}

impl Survey {
    /// `namespace` is empty for all. A user who may not list Secrets gets those that others name.
    pub(crate) async fn secrets(&mut self, namespace: &str) -> Result<Listing, Error> {
        let resource = Resource::secrets();
        let wanted = Wanted { kind: &resource.kind, namespace, only: None };
        let mut usage = self.users(wanted).await?;
        let (mut secrets, mut attachments) = (BTreeMap::new(), Vec::new());
        let each = |secret: Result<Value, _>| match secret {
            Ok(secret) => {
                usage.add_account_of(&secret);
                attachments
                    .extend(Creator::of(&secret).map(|creator| (ObjectKey::of(&secret), creator)));
                secrets.insert(ObjectKey::of(&secret), SecretSummary::read(&secret));
            }
            Err(name) => _ = usage.coverage.unread.insert(too_deep(&resource.kind, name)),
        };
        let filter = Filter { namespace: namespace.to_owned(), ..Filter::default() };
        let listed = self.installation.client.list(&resource, &filter, each).await;
        for (key, creator) in attachments {
            let origin = self.origin(creator).await;
            secrets.entry(key).and_modify(|summary| summary.generated = origin);
        }

        let Usage { tracked, named_by: mut users, mut coverage, .. } = usage;
        for (parent, resolution) in tracked {
            for candidate in resolution.candidates().filter(|one| wanted.includes(&one.key)) {
                users.entry(candidate.key.clone()).or_default().insert(parent.clone());
            }
        }
        match listed {
            Err(error) if error.is_forbidden() && !coverage.searched.is_empty() => {
                coverage.unread.insert(may_not_list(&resource.kind, namespace));
                secrets.extend(users.keys().map(|key| (key.clone(), SecretSummary::default())));
            }
            listed => _ = listed?,
        }
        let secrets = secrets.into_iter().map(|(key, summary)| {
            let used_by = users.remove(&key).unwrap_or_default();
            let is_used = !used_by.is_empty() || summary.kept_by.is_some();
            let unused = (is_used || coverage.unread.is_empty()).then_some(!is_used);
            SecretSummary { namespace: key.namespace, name: key.name, used_by, unused, ..summary }
        });
        Ok(Listing { secrets: secrets.collect(), coverage })
    }
}

impl SecretSummary {
    /// What the Secret's content tells.
    fn read(secret: &Value) -> Self {
        let expiry = |(key, encoded): (&str, &str)| {
            let (holds, time) = cel::expiry(&object::decode_base64(encoded)?)?;
            Some(Expiry { time, key: key.to_owned(), holds })
        };
        let mut expiries: Vec<_> = object::entries(&secret["data"]).filter_map(expiry).collect();
        expiries.sort();
        let is_lanyards = secret["metadata"]["labels"][PART_OF_LABEL] == "lanyard"
            || object::name(secret) == KEY_SECRET;
        let is_helms = secret["type"] == HELM_RELEASE_TYPE;
        Self {
            r#type: Some(object::text(&secret["type"]).to_owned()),
            kept_by: is_helms.then_some("Helm").or(is_lanyards.then_some("Lanyard")),
            expiries,
            ..Self::default()
        }
    }
}

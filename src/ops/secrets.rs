//! The Secrets of a namespace or cluster, each with its users and expiry, and without its values.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::Serialize;
use serde_json::Value;

use super::{
    copies::Origin,
    usage::{Coverage, Drafter, Hints, Survey, Ties, Usage, Wanted, may_not_list, too_deep},
};
use crate::{
    api::{ObjectKey, object},
    cel,
    cluster::{Error, Filter, KEY_SECRET, PART_OF_LABEL, Resource},
    definitions::shipped::made::{REFLECTOR, REPLICATOR},
    tracking::owner::Creator,
};

/// Programs that find their Secrets by a type, so that no object names them.
const KEPT_TYPES: [(&str, &str); 2] =
    [("helm.sh/release.v1", "Helm"), ("bootstrap.kubernetes.io/token", "Kubernetes")];
/// Those that find them by a label. `None` is any value.
const KEPT_LABELS: [(&str, Option<&str>, &str); 4] = [
    (PART_OF_LABEL, Some("lanyard"), "Lanyard"),
    (PART_OF_LABEL, Some("argocd"), "Argo CD"),
    ("argocd.argoproj.io/secret-type", None, "Argo CD"),
    ("sealedsecrets.bitnami.com/sealed-secrets-key", None, "Sealed Secrets"),
];
/// Those that copy them to other namespaces, which the search may not cover, if an annotation says so.
const COPIED: [(&str, &str, &str); 4] = [
    (REFLECTOR, "reflection-allowed", "Reflector"),
    (REPLICATOR, "replication-allowed", "kubernetes-replicator"),
    (REPLICATOR, "replicate-to", "kubernetes-replicator"),
    (REPLICATOR, "replicate-to-matching", "kubernetes-replicator"),
];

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
    #[serde(flatten)]
    pub(crate) ties: Ties,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) generated: Option<Origin>,
    /// The program that keeps its own state in it, or copies from it.
    pub(crate) kept_by: Option<&'static str>,
    /// `None` if no user was found, but there is a possible one or something could not be read.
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
    pub(crate) async fn secrets(
        &mut self,
        namespace: &str,
        draft: Drafter,
    ) -> Result<Listing, Error> {
        let resource = Resource::secrets();
        let mut attachments = Vec::new();
        let (mut secrets, mut hints, mut unread) = (BTreeMap::new(), Vec::new(), Vec::new());
        let each = |secret: Result<Value, _>| match secret {
            Ok(secret) => {
                hints.push(Hints::of(&secret));
                attachments
                    .extend(Creator::of(&secret).map(|creator| (ObjectKey::of(&secret), creator)));
                secrets.insert(ObjectKey::of(&secret), SecretSummary::read(&secret));
            }
            Err(name) => unread.push(too_deep(&resource.kind, name)),
        };
        let filter = Filter { namespace: namespace.to_owned(), ..Filter::default() };
        let refusal = match self.installation.client.list(&resource, &filter, each).await {
            Err(error) if !error.is_forbidden() => return Err(error),
            listed => listed.err(),
        };
        for (key, creator) in attachments {
            let origin = self.origin(creator).await;
            secrets.entry(key).and_modify(|summary| summary.generated = origin);
        }
        let wanted = Wanted { kind: &resource.kind, namespace, only: None };
        let mut usage = self.users(wanted, Usage::seeking(secrets.keys()), draft).await?;
        usage.coverage.unread.extend(unread);
        for hints in hints {
            usage.add_hints(hints);
        }
        for (parent, resolution) in &usage.tracked {
            let inputs = resolution.each().filter(|(reference, _)| reference.is_input());
            for candidate in inputs.flat_map(|(_, resolved)| resolved.candidates.iter()) {
                if wanted.includes(&candidate.key) {
                    usage.named_by.add(&candidate.key, parent);
                }
            }
        }
        if let Some(error) = refusal {
            if usage.coverage.searched.is_empty() {
                return Err(error);
            }
            usage.coverage.unread.insert(may_not_list(&resource.kind, namespace));
            secrets
                .extend(usage.named_by.wanted().map(|key| (key.clone(), SecretSummary::default())));
        }
        let secrets = secrets.into_iter().map(|(key, summary)| {
            let ties = usage.take_ties(&key);
            let is_used = !ties.used_by.is_empty() || summary.kept_by.is_some();
            let is_certain = ties.possibly_used_by.is_empty() && usage.coverage.unread.is_empty();
            let unused = (is_used || is_certain).then_some(!is_used);
            SecretSummary { namespace: key.namespace, name: key.name, ties, unused, ..summary }
        });
        Ok(Listing { secrets: secrets.collect(), coverage: usage.coverage })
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
        Self {
            r#type: Some(object::text(&secret["type"]).to_owned()),
            kept_by: keeper(secret),
            expiries,
            ..Self::default()
        }
    }
}

fn keeper(secret: &Value) -> Option<&'static str> {
    let by_type = KEPT_TYPES.iter().find(|(kept, _)| secret["type"] == *kept);
    let by_label = KEPT_LABELS.iter().find(|(key, wanted, _)| {
        let value = secret["metadata"]["labels"][key].as_str();
        value.is_some() && (wanted.is_none() || value == *wanted)
    });
    let by_name = (object::name(secret) == KEY_SECRET).then_some("Lanyard");
    let by_annotation = COPIED.iter().find(|(prefix, name, _)| {
        let value = secret["metadata"]["annotations"][format!("{prefix}{name}")].as_str();
        value.is_some_and(|it| !it.eq_ignore_ascii_case("false"))
    });
    by_type.map(|it| it.1).or(by_label.map(|it| it.2)).or(by_name).or(by_annotation.map(|it| it.2))
}

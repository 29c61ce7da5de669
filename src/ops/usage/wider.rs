//! The wider search for a Secret's users and makers: every custom kind, with or without a Tracker.

use std::sync::Arc;

use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use serde_json::Value;

use super::{Survey, Usage, Wanted, may_not_list, mentions, too_deep};
use crate::{
    api::{Fact, ObjectKey, TypeRef},
    cluster::{Error, Filter, Resource},
    compact::Compact,
    definitions::shipped::{self, made},
    tracking::{Parent, Reference, Resolution, Tracker},
};

/// Kinds that name Secrets only in annotations, such as those of load balancers and cert-manager.
const ANNOTATED: [(&str, &str); 5] = [
    ("v1", "Service"),
    ("v1", "ConfigMap"),
    ("v1", "Namespace"),
    ("admissionregistration.k8s.io/v1", "MutatingWebhookConfiguration"),
    ("admissionregistration.k8s.io/v1", "ValidatingWebhookConfiguration"),
];
/// These read the Secrets that they make: an account's key, a database's certificates, and Ceph's keys.
const OWN_USERS: [(&str, &str); 4] = [
    ("ceph.rook.io", "CephCluster"),
    ("cert-manager.io", "Issuer"),
    ("cert-manager.io", "ClusterIssuer"),
    ("postgresql.cnpg.io", "Cluster"),
];

/// Gives a CRD's kind in its stored version, and the Tracker that its schema suggests.
pub(crate) type Drafter = fn(&Value) -> Option<(TypeRef, Option<Arc<Tracker>>)>;

/// A kind that the wider search adds.
pub(super) struct Further {
    pub(super) kind: TypeRef,
    /// The shipped ones, and a draft unless they say what it reads.
    pub(super) trackers: Vec<Arc<Tracker>>,
    pub(super) is_custom: bool,
    /// Whether no shipped Tracker says what it reads.
    needs_draft: bool,
}

impl Survey {
    pub(super) async fn further_kinds(
        &self,
        draft: Drafter,
        usage: &mut Usage,
    ) -> Result<Vec<Further>, Error> {
        let plain = |(api_version, kind)| Further {
            kind: TypeRef::new(api_version, kind),
            trackers: Vec::new(),
            is_custom: false,
            needs_draft: false,
        };
        let mut all = Vec::from(ANNOTATED.map(plain));
        let crds = Resource::built_in::<CustomResourceDefinition>();
        let each = |crd: Result<Value, _>| match crd.map(|crd| draft(&crd)) {
            Ok(Some((kind, drafted))) => {
                let mut trackers = shipped::trackers_of(&kind);
                let needs_draft =
                    !trackers.iter().flat_map(|it| &it.references).any(Reference::is_input);
                trackers.extend(drafted.filter(|_| needs_draft));
                all.push(Further { kind, trackers, is_custom: true, needs_draft });
            }
            Ok(None) => {}
            Err(name) => _ = usage.coverage.unread.insert(too_deep(&crds.kind, name)),
        };
        match self.installation.client.list(&crds, &Filter::default(), each).await {
            Err(error) if error.is_forbidden() => {
                usage.coverage.unread.insert(may_not_list(&crds.kind, ""));
            }
            listed => _ = listed?,
        }
        Ok(all)
    }

    /// Notes which Secrets the object names, makes or mentions.
    pub(super) async fn examine_widely(
        &mut self,
        stored: &Compact,
        further: Option<&Further>,
        wanted: Wanted<'_>,
        usage: &mut Usage,
    ) {
        let header = stored.header();
        let key = ObjectKey::of(&header);
        let has_free_fields = key.kind == "StorageClass" || further.is_some_and(|it| it.is_custom);
        let is_own_user = OWN_USERS.contains(&(&key.group, &key.kind));
        let maker = made::is_maker(&TypeRef::of(&header), &self.trackers).then(|| stored.to_tree());
        let made = maker.into_iter().flat_map(|object| made::by(&object, &self.trackers, &[]));
        for made in made.filter(|it| wanted.includes(&it.key)) {
            usage.made_by.add(&made.key, &key);
            if is_own_user {
                usage.named_by.add(&made.key, &key);
            }
        }
        usage.add_mentions(&key, mentions::within(stored, has_free_fields));
        let Some(Further { trackers, needs_draft, .. }) = further else { return };
        let parent = Parent::of_stored(stored, trackers, &[]);
        // With nothing found, every tier of a chain and every name out of reach is a candidate.
        let mut resolutions = parent.resolve(&|_| Some(Fact::Absent));
        if parent.resolve(&|_| None).iter().any(|blind| !blind.is_enumerated) {
            resolutions.extend(self.resolve(&parent).await);
        }
        for (reference, resolved) in resolutions.iter().flat_map(Resolution::each) {
            for candidate in resolved.candidates.iter().filter(|it| wanted.includes(&it.key)) {
                if reference.is_input() {
                    usage.named_by.add(&candidate.key, &key);
                } else if *needs_draft {
                    usage.add_unknown_maker(&candidate.key, &key);
                }
            }
        }
    }
}

//! What a call follows besides the revision, and how a program without the key records one.

use std::collections::BTreeSet;

use crate::{
    api::object,
    labels::FINGERPRINT_ANNOTATION,
    tracking::{
        Digest, Key, Parent, Resolution,
        format::{
            digest::{FORMAT_VERSION, Hasher},
            revision::waking_candidates,
        },
    },
};

/// The related objects of one call. It is never stored.
#[derive(Clone, PartialEq, Eq)]
pub(crate) struct Inputs {
    pub(crate) revision: String,
    pub(crate) objects: usize,
    /// Of all that a hook or `generate` sees of them. A reconciler follows only the revision.
    sent: Option<Digest>,
}

impl Parent {
    pub(crate) fn inputs(&self, key: &Key, resolution: &Resolution, revision: String) -> Inputs {
        let chosen = || {
            let candidates = waking_candidates(self.id, resolution);
            candidates.filter_map(|(reference, candidate)| Some((reference, candidate.chosen()?)))
        };
        let sent = (!resolution.tracker.has_reconciler()).then(|| {
            let digests = chosen().flat_map(|(reference, related)| {
                reference
                    .is_read_whole()
                    .then(|| related.content.whole())
                    .into_iter()
                    .chain([related.view_digest()])
            });
            digests.collect::<BTreeSet<_>>().iter().fold(key.hasher("sent"), Hasher::field).finish()
        });
        Inputs { revision, objects: chosen().count(), sent }
    }

    /// Like a revision, but made of the fingerprints that the installation wrote. It is a stored format.
    pub(crate) fn revision_without_key(&self, resolution: &Resolution) -> String {
        let candidates = waking_candidates(self.id, resolution);
        let versions = candidates.filter_map(|(reference, candidate)| {
            let related = candidate.chosen()?;
            Some(if reference.kind.holds_data() {
                let view = related.view();
                let fingerprint = &view["metadata"]["annotations"][FINGERPRINT_ANNOTATION];
                format!("{}={}", related.id, object::text(fingerprint))
            } else {
                format!("{}={}", related.id, related.view_digest())
            })
        });
        let versions = Vec::from_iter(versions.collect::<BTreeSet<_>>()).join(",");
        let own = self.matches.iter().find(|matched| matched.tracker == resolution.tracker);
        let basis = own.map(|matched| matched.refs_digest.to_string()).unwrap_or_default();
        format!("{FORMAT_VERSION}.{basis}.{}", Digest::unkeyed(&versions))
    }
}

/// Whether two revisions of either kind are of the same references, and of other content.
pub(crate) fn tells_of_change(before: &str, now: &str) -> bool {
    let [basis_before, basis_now] = [before, now].map(|text| text.rsplit_once('.').map(|it| it.0));
    before != now && basis_before == basis_now
}

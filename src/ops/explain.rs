//! What a parent refers to, and who refers to an object, by live reads.

use std::{collections::BTreeSet, sync::Arc};

use super::{
    copies::Origin,
    usage::{Survey, Usage, Wanted, built_in},
};
use crate::{
    api::{ObjectKey, TypeRef},
    cluster::{Error, Resource},
    compact::Compact,
    tracking::{Parent, Reason, Resolution, Tracker, owner::Creator},
};

/// All that was found out about one object.
pub(crate) struct Inquiry {
    pub(crate) key: ObjectKey,
    /// `None` if the user may not read it.
    pub(crate) exists: Option<bool>,
    pub(crate) as_parent: Vec<AsParent>,
    /// What it names, if it is of a built-in kind and no Tracker selects it.
    pub(crate) names: BTreeSet<ObjectKey>,
    pub(crate) usage: Usage,
    pub(crate) origin: Option<Origin>,
    /// What has been generated from it.
    pub(crate) copies: BTreeSet<ObjectKey>,
}

/// One of the Trackers of an object's kind. Without a resolution, it does not select the object.
type AsParent = (Arc<Tracker>, Option<Resolution>);

impl Survey {
    /// The kinds that the Trackers know, as parents or as related.
    pub(crate) fn kinds(&self) -> Vec<TypeRef> {
        let parents = self.trackers.iter().map(|tracker| tracker.parent.clone());
        let references = self.trackers.iter().flat_map(|tracker| &tracker.references);
        let related = references.map(|reference| reference.kind.clone());
        let mut kinds: Vec<TypeRef> = Vec::new();
        for kind in parents.chain(related) {
            if !kinds.iter().any(|known| known.is_same_kind(&kind)) {
                kinds.push(kind);
            }
        }
        kinds
    }

    /// Those of the known kinds that `word` names, as kubectl would take it. Secret and ConfigMap
    /// need no Tracker, and if the cluster's Trackers cannot be read, any kind may be theirs.
    pub(crate) async fn find_kinds(&self, word: &str) -> Result<Vec<Resource>, Error> {
        let (client, word) = (&self.installation.client, word.to_lowercase());
        let (name, group) =
            word.split_once('.').map_or((word.as_str(), None), |(name, group)| (name, Some(group)));
        let is_in_group = |kind: &TypeRef| group.is_none_or(|group| group == kind.group());
        let is_named = |resource: &Resource| {
            name == resource.plural
                || name == resource.kind.kind.to_lowercase()
                || resource.short_names.iter().any(|short| short == name)
        };
        let mut found = Vec::new();
        for kind in self.kinds().into_iter().filter(is_in_group) {
            found.extend(client.discover(&kind).await?.filter(is_named));
        }
        if found.is_empty() {
            found.extend(
                client
                    .listable("v1")
                    .await?
                    .into_iter()
                    .filter(|one| one.kind.holds_data() && is_in_group(&one.kind) && is_named(one)),
            );
        }
        if found.is_empty() && self.may_lack_trackers {
            for version in client.api_versions().await? {
                // An aggregated API that is down must not hide the others.
                let served = client.listable(&version).await.unwrap_or_default().into_iter();
                found.extend(served.filter(|one| is_in_group(&one.kind) && is_named(one)));
            }
            found.dedup_by(|later, first| later.kind.is_same_kind(&first.kind));
        }
        Ok(found)
    }

    pub(crate) async fn inquire(
        &mut self,
        resource: &Resource,
        namespace: &str,
        name: &str,
    ) -> Result<Inquiry, Error> {
        let (kind, home) = (&resource.kind, if resource.namespaced { namespace } else { "" });
        let key = ObjectKey::new(kind.group(), &kind.kind, home, name);
        let read = match self.installation.read_compact(kind, &key).await {
            Err(error) if !error.is_forbidden() => return Err(error),
            read => read,
        };
        let usage = self.users(Wanted { kind, namespace, only: Some(&key) }).await?;
        let exists = read.as_ref().ok().map(Option::is_some);
        let copies = self.copies_for(&usage.tracked).await?;
        let mut inquiry = Inquiry {
            key,
            exists,
            as_parent: Vec::new(),
            names: BTreeSet::new(),
            usage,
            origin: None,
            copies,
        };
        match read {
            Ok(Some(object)) => self.follow(&object, &mut inquiry).await,
            Ok(None) => {}
            // With nothing read at all, there is no answer to give.
            Err(error) if inquiry.usage.coverage.searched.is_empty() => return Err(error),
            Err(_) => {
                inquiry.usage.coverage.unread.insert(format!("may not get {}", inquiry.key));
            }
        }
        Ok(inquiry)
    }

    /// Adds what the object itself refers to.
    async fn follow(&mut self, object: &Compact, inquiry: &mut Inquiry) {
        let outline = object.view().part(&["apiVersion", "kind", "metadata", "type"]);
        inquiry.usage.add_account_of(&outline);
        if let Some(creator) = Creator::of(&outline) {
            inquiry.origin = self.origin(creator).await;
        }
        let trackers = self.trackers_of(&TypeRef::of(&outline));
        let parent = Parent::of_stored(object, &trackers, &[]);
        let mut resolutions = self.resolve(&parent).await;
        resolutions.retain(|resolution| resolution.applies);
        if let Some(blind) = built_in::resolve(object).filter(|_| resolutions.is_empty()) {
            inquiry.names.extend(blind.candidates().map(|candidate| candidate.key.clone()));
        }
        for tracker in trackers {
            let own = resolutions.extract_if(.., |one| one.tracker.name == tracker.name).next();
            let problems = own.iter().flat_map(|resolution| &resolution.problems);
            let unread = problems.filter(|problem| problem.reason == Reason::Unreadable);
            let gaps =
                unread.map(|problem| format!("Tracker '{}': {}", tracker.name, problem.message()));
            inquiry.usage.coverage.unread.extend(gaps);
            inquiry.as_parent.push((tracker, own));
        }
    }
}

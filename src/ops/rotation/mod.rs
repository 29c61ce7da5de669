//! Who has the present content of a Secret or ConfigMap, by live reads.
//!
//! It trusts nothing that Lanyard may have failed to write: it compares each parent's revision with the
//! content itself, and each pod's start with the time of the change.

mod pods;
mod search;

use std::collections::BTreeSet;

use jiff::Timestamp;
use serde::Serialize;
use serde_json::Value;

use self::{pods::Reader, search::Search};
use super::{
    copies::Values,
    usage::{Survey, may_not_list},
};
use crate::{
    api::{LabelSelector, ObjectKey, TypeRef, object},
    cluster::{Error, Installation, Inventory, KEY_SECRET, Registration, Resource},
    labels,
    tracking::{ManagedMetadata, Related, Rotation},
};

const USUAL_NAMESPACE: &str = "lanyard-system";

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct RotationReport {
    pub(crate) object: ObjectKey,
    /// The annotation.
    pub(crate) rotation: Option<Rotation>,
    /// Its content is from no later than this.
    pub(crate) written: Timestamp,
    pub(crate) users: Vec<User>,
    /// Those that no Tracker restarts, and that may have started before the change.
    pub(crate) older_pods: Vec<ObjectKey>,
    /// What could not be read, and why. While it has anything, there may be more users.
    pub(crate) unread: BTreeSet<String>,
}

#[derive(Serialize)]
pub(crate) struct User {
    pub(crate) parent: ObjectKey,
    pub(crate) tracker: String,
    /// The copy that it uses, if it does not use the object itself.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) via: Option<ObjectKey>,
    pub(crate) state: UserState,
    /// As the Tracker's status has it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) reason: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) why: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) until: Option<String>,
    #[serde(skip)]
    workload: Option<Workload>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum UserState {
    Current,
    Waiting,
    Rolling,
    Failed,
    Woken,
}

/// What tells a restarted workload's pods, and their age.
struct Workload {
    selector: LabelSelector,
    stamp: Value,
    /// Whether Lanyard was following it at the last write, and found nothing that its pods use changed.
    is_unaffected: bool,
}

impl RotationReport {
    /// Whether nothing that could be read has, or may have, older content.
    pub(crate) fn is_done(&self) -> bool {
        self.older_pods.is_empty() && self.users.iter().all(|user| user.state.is_done())
    }
}

/// The object that is rotated or one of its copies, with the users that have been found.
struct Subject {
    input: Related,
    users: Vec<User>,
}

impl Subject {
    /// Whether the pod may have older content, and no user that is not done accounts for it. A user
    /// whose old pod this is counts as rolling from now on.
    fn is_left_behind(&mut self, Reader { pod, started }: &Reader) -> bool {
        let written = self.input.written.time();
        let is_terminating = object::is_terminating(pod);
        let mut is_fresh = *started > written;
        let mut is_accounted_for = false;
        for user in
            self.users.iter_mut().filter(|user| user.parent.namespace == self.input.key.namespace)
        {
            let Some(workload) = user
                .workload
                .as_ref()
                .filter(|it| object::is_controlled(pod) && it.selector.matches(pod))
            else {
                continue;
            };
            let has_stamp = pod["metadata"]["annotations"]
                [format!("{}{}", labels::RESTART_PREFIX, user.tracker)]
                == workload.stamp;
            let is_restarted = !workload.stamp.is_null() && *started == written;
            is_fresh |= has_stamp && !is_terminating && (is_restarted || workload.is_unaffected);
            if !is_fresh && (is_terminating || !has_stamp) && user.state == UserState::Current {
                let doing = if is_terminating { "terminating" } else { "still there" };
                user.state = UserState::Rolling;
                user.why = Some(format!("the old pod {} is {doing}", object::name(pod)));
            }
            is_accounted_for |= !user.state.is_done();
        }
        !is_fresh && !is_accounted_for
    }
}

impl UserState {
    pub(crate) fn is_done(self) -> bool {
        matches!(self, Self::Current | Self::Woken)
    }
}

impl Survey {
    /// `resource` is Secrets or ConfigMaps. It is an error if the object does not exist.
    pub(crate) async fn rotation(
        &mut self,
        resource: &Resource,
        namespace: &str,
        name: &str,
    ) -> Result<RotationReport, Error> {
        let client = self.installation.client.clone();
        let key = ObjectKey::new("", &resource.kind.kind, namespace, name);
        let home = Registration::other_namespace(&client, "", false).await.ok().flatten();
        let home = home.as_deref().unwrap_or(USUAL_NAMESPACE);
        let key_error = Installation::witness(client.clone(), home)
            .await
            .map(|it| self.installation = it)
            .err();
        let key_error = key_error.map(|cause| {
            Error::Unusable(format!(
                "cannot read Lanyard's key, the Secret {home}/{KEY_SECRET}: {cause}"
            ))
        });
        let object = client.get(resource, namespace, name).await?;
        let object = object.ok_or_else(|| Error::Unusable(format!("{key} does not exist")))?;
        let input = Related::read(&self.installation.key, &object);
        let mut report = RotationReport {
            object: key.clone(),
            rotation: input.rotation,
            written: input.written.time(),
            users: Vec::new(),
            older_pods: Vec::new(),
            unread: self.unread_trackers().collect(),
        };
        if object::items(&object["metadata"]["managedFields"]).is_empty() {
            report
                .unread
                .insert(format!("{key} has no managedFields, which tell when it was written"));
        }
        for tracker in ManagedMetadata::of(&object).trackers().filter(|_| !self.may_lack_trackers) {
            if !self.trackers.iter().any(|known| *known.name == *tracker) {
                report.unread.insert(format!("it has the label of the Tracker '{tracker}'; if that is in a file, give it with -p"));
            }
        }
        let inventory = Inventory::load(&client, home).await.ok();
        let RotationReport { users, older_pods, unread, .. } = &mut report;
        let mut search = Search {
            survey: self,
            key_error,
            inventory,
            now: client.now(),
            values: Values::new(),
            copies: vec![input],
            unread,
        };
        let mut seen = BTreeSet::new();
        // First the object itself, then its copies, then theirs.
        while !search.copies.is_empty() {
            let new = search.copies.drain(..).filter(|input| seen.insert(input.key.clone()));
            let mut subjects = new
                .map(|input| (input.key.clone(), Subject { input, users: Vec::new() }))
                .collect();
            search.add_users(&mut subjects).await?;
            for (own, mut subject) in subjects {
                match pods::readers(&client, &own).await {
                    Err(error) if error.is_forbidden() => {
                        search
                            .unread
                            .insert(may_not_list(&TypeRef::new("v1", "Pod"), &own.namespace));
                    }
                    readers => {
                        let older =
                            readers?.into_iter().filter(|reader| subject.is_left_behind(reader));
                        older_pods.extend(older.map(|reader| ObjectKey::of(&reader.pod)));
                    }
                }
                let via = (own != key).then_some(own);
                users.extend(
                    subject.users.into_iter().map(|user| User { via: via.clone(), ..user }),
                );
            }
        }
        Ok(report)
    }
}

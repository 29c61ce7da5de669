//! Who has the present content of a Secret or ConfigMap, by live reads.
//!
//! It trusts nothing that Lanyard may have failed to write: it compares each parent's revision with the
//! content itself, and each pod's start with the time of the change.

mod pods;

use std::collections::BTreeSet;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use self::pods::Reader;
use super::usage::{Survey, Wanted, may_not_list, too_deep};
use crate::{
    api::{LabelSelector, ObjectKey, TypeRef, object},
    cluster::{Error, Filter, Installation, Inventory, KEY_SECRET, Registration, Resource},
    compact::Compact,
    labels,
    tracking::{
        Arrears, ManagedMetadata, Moment, Parent, Progress, Related, Resolution, Rotation,
        Suspension, Uptake, WatchSpec,
    },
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

    fn judge(&mut self, Reader { pod, started }: &Reader) {
        let is_terminating = object::is_terminating(pod);
        let mut is_fresh = *started > self.written;
        let mut is_accounted_for = false;
        for user in
            self.users.iter_mut().filter(|user| user.parent.namespace == self.object.namespace)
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
            let is_restarted = !workload.stamp.is_null() && *started == self.written;
            is_fresh |= has_stamp && !is_terminating && (is_restarted || workload.is_unaffected);
            if !is_fresh && (is_terminating || !has_stamp) && user.state == UserState::Current {
                let doing = if is_terminating { "terminating" } else { "still there" };
                user.state = UserState::Rolling;
                user.why = Some(format!("the old pod {} is {doing}", object::name(pod)));
            }
            is_accounted_for |= !user.state.is_done();
        }
        if !is_fresh && !is_accounted_for {
            self.older_pods.push(ObjectKey::of(pod));
        }
    }
}

impl UserState {
    pub(crate) fn is_done(self) -> bool {
        matches!(self, Self::Current | Self::Woken)
    }
}

/// What all parents are compared with.
struct Subject {
    input: Related,
    /// Why revisions cannot be compared, if they cannot.
    key_error: Option<Error>,
    inventory: Option<Inventory>,
    now: Timestamp,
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
        let subject = Subject { input, key_error, inventory, now: client.now() };
        let wanted = Wanted { kind: &resource.kind, namespace, only: Some(&key) };
        let waking: Vec<_> =
            self.trackers.iter().filter(|it| it.action.is_some()).cloned().collect();
        for kind in wanted.parent_kinds(&waking).collect::<BTreeSet<_>>() {
            match self.add_users(&kind, wanted, &subject, &mut report).await {
                Err(error) if error.is_forbidden() => {
                    _ = report.unread.insert(may_not_list(&kind, ""))
                }
                listed => listed?,
            }
        }
        match pods::readers(&client, &key).await {
            Err(error) if error.is_forbidden() => {
                _ = report.unread.insert(may_not_list(&TypeRef::new("v1", "Pod"), namespace))
            }
            readers => readers?.iter().for_each(|reader| report.judge(reader)),
        }
        Ok(report)
    }

    async fn add_users(
        &mut self,
        kind: &TypeRef,
        wanted: Wanted<'_>,
        subject: &Subject,
        report: &mut RotationReport,
    ) -> Result<(), Error> {
        let Some(resource) = self.installation.resource(kind).await? else { return Ok(()) };
        let client = self.installation.client.clone();
        let trackers = self.trackers_of(kind);
        let filter = Filter { is_dated: true, ..Filter::default() };
        let mut pages = client.pages(&resource, &filter);
        while let Some(page) = pages.next().await? {
            for object in page {
                let Ok(object) = object.map_err(|name| report.unread.insert(too_deep(kind, name)))
                else {
                    continue;
                };
                let parent = Parent::of_stored(&object, &trackers, &[]);
                if !parent.resolve(&|_| None).iter().any(|blind| wanted.needs_reads(blind)) {
                    continue;
                }
                let resolutions = self.resolve(&parent).await;
                report
                    .unread
                    .extend(resolutions.iter().flat_map(|it| wanted.blind_spots(&parent.key, it)));
                let mut arrears = Arrears::default();
                arrears.suspend(
                    &parent,
                    self.is_suspended(&parent.key.namespace).await,
                    subject.now,
                );
                for uptake in parent.uptake(
                    &self.installation.key,
                    &resolutions,
                    &arrears,
                    &subject.input,
                    subject.now,
                ) {
                    subject.key_error.clone().map_or(Ok(()), Err)?;
                    report.users.push(self.user(&object, &parent, &resolutions, uptake, subject));
                }
            }
        }
        Ok(())
    }

    async fn is_suspended(&mut self, namespace: &str) -> bool {
        let key = ObjectKey::new("", "Namespace", "", namespace);
        !namespace.is_empty()
            && self
                .read(WatchSpec::namespaces().kind, key)
                .await
                .is_some_and(|it| Suspension::is_asked_by(&it.view()))
    }

    fn user(
        &self,
        object: &Compact,
        parent: &Parent,
        resolutions: &[Resolution],
        uptake: Uptake,
        subject: &Subject,
    ) -> User {
        let Uptake { tracker, mut progress, is_recorded, is_vouched_for, obstacle } = uptake;
        let handled =
            object.view().metadata("annotations").field(&labels::handled_annotation(&tracker.name));
        if let Some((handled, resolution)) =
            handled.as_str().zip(resolutions.iter().find(|it| it.tracker == tracker))
        {
            let awaits =
                parent.awaits_guest(&self.installation.key, resolution, &subject.input, handled);
            progress = if awaits { Progress::Waiting } else { Progress::Woken };
        }
        let (state, why) = match progress {
            Progress::Unknown => (
                UserState::Waiting,
                Some("some of its inputs cannot be read, or have just changed"),
            ),
            _ if !is_recorded => (UserState::Waiting, Some("Lanyard has yet to record its inputs")),
            Progress::Waiting => (
                UserState::Waiting,
                Some(obstacle.as_deref().unwrap_or("Lanyard has yet to wake it")),
            ),
            Progress::Failed => (UserState::Failed, Some("its rollout has passed its deadline")),
            Progress::Rolling => (UserState::Rolling, None),
            Progress::Current => (UserState::Current, None),
            Progress::Woken => (UserState::Woken, None),
        };
        let problem =
            self.problem(&tracker.name, &parent.key).filter(|_| state == UserState::Waiting);
        let workload = tracker.stamp().filter(|_| tracker.restarts()).and_then(|stamp| {
            let since =
                subject.inventory.as_ref().and_then(|it| it.in_force_since().remove(&tracker.name));
            let last_write = Moment::of_write(&object.outline(), &[""]);
            let was_followed = since
                .is_some_and(|it| it.time().max(last_write.time()) < subject.input.written.time());
            Some(Workload {
                selector: LabelSelector::deserialize(
                    object.view().at(["spec", "selector"]).to_tree(),
                )
                .ok()?,
                stamp: object.view().at(&stamp.path).to_tree(),
                is_unaffected: is_vouched_for && was_followed,
            })
        });
        User {
            parent: parent.key.clone(),
            tracker: tracker.name.to_string(),
            state,
            reason: problem.map(|it| it.reason.clone()),
            why: problem.map(|it| &*it.message).or(why).map(str::to_owned),
            until: problem.and_then(|it| it.next_attempt_time.clone()),
            workload,
        }
    }
}

//! Finds the users of some objects, with one list for each kind of parent.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;
use serde::Deserialize;

use super::{Subject, User, UserState, Workload};
use crate::{
    api::{LabelSelector, ObjectKey, TypeRef},
    cluster::{Error, Filter, Inventory},
    compact::Compact,
    labels,
    ops::{
        copies::{Copy, Values},
        usage::{Survey, Wanted, may_not_list, too_deep},
    },
    tracking::{
        Arrears, Moment, Parent, Progress, Related, Resolution, Suspension, Uptake, WatchSpec,
    },
};

pub(super) type Subjects = BTreeMap<ObjectKey, Subject>;

pub(super) struct Search<'a> {
    pub(super) survey: &'a mut Survey,
    /// Why revisions cannot be compared, if they cannot.
    pub(super) key_error: Option<Error>,
    pub(super) inventory: Option<Inventory>,
    pub(super) now: Timestamp,
    pub(super) values: Values,
    /// The Secrets and ConfigMaps that have been generated from the subjects, and are up to date.
    pub(super) copies: Vec<Related>,
    pub(super) unread: &'a mut BTreeSet<String>,
}

impl Search<'_> {
    pub(super) async fn add_users(&mut self, subjects: &mut Subjects) -> Result<(), Error> {
        let kinds: BTreeSet<_> = subjects.keys().map(|key| TypeRef::new("v1", &key.kind)).collect();
        let waking = self.survey.trackers.iter().filter(|tracker| {
            tracker.action.is_some() && tracker.references.iter().any(|it| kinds.contains(&it.kind))
        });
        for kind in waking.map(|tracker| tracker.parent.clone()).collect::<BTreeSet<_>>() {
            match self.add_of_kind(&kind, &kinds, subjects).await {
                Err(error) if error.is_forbidden() => {
                    _ = self.unread.insert(may_not_list(&kind, ""));
                }
                listed => listed?,
            }
        }
        Ok(())
    }

    async fn add_of_kind(
        &mut self,
        kind: &TypeRef,
        related: &BTreeSet<TypeRef>,
        subjects: &mut Subjects,
    ) -> Result<(), Error> {
        let Some(resource) = self.survey.installation.resource(kind).await? else { return Ok(()) };
        let client = self.survey.installation.client.clone();
        let trackers = self.survey.trackers_of(kind);
        let namespaces: BTreeSet<_> = subjects.keys().map(|key| key.namespace.clone()).collect();
        let filter = Filter { is_dated: true, ..Filter::default() };
        let mut pages = client.pages(&resource, &filter);
        while let Some(page) = pages.next().await? {
            for object in page {
                let Ok(object) = object.map_err(|name| self.unread.insert(too_deep(kind, name)))
                else {
                    continue;
                };
                let parent = Parent::of_stored(&object, &trackers, &[]);
                let namespace = namespaces
                    .get(&parent.key.namespace)
                    .or(namespaces.first())
                    .map_or("", String::as_str);
                let wanted = || related.iter().map(|kind| Wanted { kind, namespace, only: None });
                let needs_reads = |blind: &Resolution| {
                    wanted().any(|it| it.needs_reads(blind))
                        || blind.candidates().any(|it| subjects.contains_key(&it.key))
                };
                if parent.resolve(&|_| None).iter().any(needs_reads) {
                    let resolutions = self.survey.resolve(&parent).await;
                    for wanted in wanted() {
                        self.unread.extend(
                            resolutions.iter().flat_map(|it| wanted.blind_spots(&parent.key, it)),
                        );
                    }
                    self.add_parent(&object, &parent, &resolutions, subjects).await?;
                }
            }
        }
        Ok(())
    }

    async fn add_parent(
        &mut self,
        object: &Compact,
        parent: &Parent,
        resolutions: &[Resolution],
        subjects: &mut Subjects,
    ) -> Result<(), Error> {
        let mut arrears = Arrears::default();
        arrears.suspend(parent, self.is_suspended(&parent.key.namespace).await, self.now);
        let named: BTreeSet<_> =
            resolutions.iter().flat_map(Resolution::candidates).map(|it| &it.key).collect();
        for key in named {
            let Some(Subject { input, users }) = subjects.get_mut(key) else { continue };
            for uptake in
                parent.uptake(&self.survey.installation.key, resolutions, &arrears, input, self.now)
            {
                let Some(resolution) = resolutions.iter().find(|it| it.tracker == uptake.tracker)
                else {
                    continue;
                };
                let (state, why) = if uptake.tracker.generate().is_some() {
                    self.state_of_copies(object, resolution).await?
                } else {
                    self.key_error.clone().map_or(Ok(()), Err)?;
                    self.state(object, parent, resolution, &uptake, input)
                };
                let problem = self
                    .survey
                    .problem(&uptake.tracker.name, &parent.key)
                    .filter(|_| state == UserState::Waiting);
                users.push(User {
                    parent: parent.key.clone(),
                    tracker: uptake.tracker.name.to_string(),
                    via: None,
                    state,
                    reason: problem.map(|it| it.reason.clone()),
                    why: problem.map(|it| it.message.clone()).or(why),
                    until: problem.and_then(|it| it.next_attempt_time.clone()),
                    workload: self.workload(object, &uptake, input),
                });
            }
        }
        Ok(())
    }

    async fn is_suspended(&mut self, namespace: &str) -> bool {
        let key = ObjectKey::new("", "Namespace", "", namespace);
        !namespace.is_empty()
            && (self.survey.read(WatchSpec::namespaces().kind, key).await)
                .is_some_and(|it| Suspension::is_asked_by(&it.view()))
    }

    fn state(
        &self,
        object: &Compact,
        parent: &Parent,
        resolution: &Resolution,
        uptake: &Uptake,
        input: &Related,
    ) -> (UserState, Option<String>) {
        let handled = labels::handled_annotation(&uptake.tracker.name);
        let progress = match object.view().metadata("annotations").field(&handled).as_str() {
            Some(handled)
                if parent.awaits_guest(
                    &self.survey.installation.key,
                    resolution,
                    input,
                    handled,
                ) =>
            {
                Progress::Waiting
            }
            Some(_) => Progress::Woken,
            None => uptake.progress,
        };
        let waiting = |why| (UserState::Waiting, Some(why));
        let (state, why) = match progress {
            Progress::Unknown => waiting("some of its inputs cannot be read, or have just changed"),
            _ if !uptake.is_recorded => waiting("Lanyard has yet to record its inputs"),
            Progress::Waiting => {
                waiting(uptake.obstacle.as_deref().unwrap_or("Lanyard has yet to wake it"))
            }
            Progress::Failed => (UserState::Failed, Some("its rollout has passed its deadline")),
            Progress::Rolling => (UserState::Rolling, None),
            Progress::Current => (UserState::Current, None),
            Progress::Woken => (UserState::Woken, None),
        };
        (state, why.map(str::to_owned))
    }

    async fn state_of_copies(
        &mut self,
        object: &Compact,
        resolution: &Resolution,
    ) -> Result<(UserState, Option<String>), Error> {
        let copies = match self.survey.copies(object, resolution, &mut self.values).await? {
            Ok(copies) => copies,
            Err(cause) => return Ok((UserState::Waiting, Some(cause))),
        };
        let generate = resolution.tracker.generate();
        let is_owed = generate.is_some_and(|it| it.synchronizes && it.covers_existing);
        let mut state = (UserState::Current, None);
        for Copy { key, stored, is_current } in copies {
            match stored {
                Some(stored) if is_current && TypeRef::of(&stored).holds_data() => {
                    self.copies.push(Related::read(&self.survey.installation.key, &stored));
                }
                Some(_) if is_current => {}
                None if !is_owed => {}
                _ => state = (UserState::Waiting, Some(format!("{key} is not up to date"))),
            }
        }
        Ok(state)
    }

    fn workload(&self, object: &Compact, uptake: &Uptake, input: &Related) -> Option<Workload> {
        let stamp = uptake.tracker.stamp().filter(|_| uptake.tracker.restarts())?;
        let since =
            self.inventory.as_ref().and_then(|it| it.in_force_since().remove(&uptake.tracker.name));
        let last_write = Moment::of_write(&object.outline(), &[""]);
        let was_followed =
            since.is_some_and(|it| it.spec.time().max(last_write.time()) < input.written.time());
        Some(Workload {
            selector: LabelSelector::deserialize(object.view().at(["spec", "selector"]).to_tree())
                .ok()?,
            stamp: object.view().at(&stamp.path).to_tree(),
            is_unaffected: uptake.is_vouched_for && was_followed,
        })
    }
}

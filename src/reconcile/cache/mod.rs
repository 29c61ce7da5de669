//! What the watches have shown: the index, the kinds of parents, and attachments' versions.

mod attachments;
mod lookout;
mod reads;
mod wanted;
mod watches;

use std::{future::ready, sync::Arc};

use parking_lot::{Mutex, MutexGuard, RwLockReadGuard};
use tokio::sync::Notify;

use self::{attachments::Attachments, reads::RecentReads, watches::KindTrackers};
pub(super) use self::{attachments::Versions, lookout::Lookout};
pub(crate) use self::{wanted::Wanted, watches::Watches};
use super::{
    Failure,
    reconciler::SyncError,
    task::{HookKey, TrackedParent},
};
use crate::{
    api::ObjectKey,
    cluster::{Installation, Reads, Resource, SharedHandover, SharedIndex, until_answered},
    compact::Compact,
    labels,
    tracking::{self, Changes, Index, ObjectId, Parent, ParentSync, Resolution, Source, Tracker},
};

pub(super) struct Cache {
    pub(super) installation: Arc<Installation>,
    index: SharedIndex,
    pub(super) handover: SharedHandover,
    kinds: Mutex<Vec<Arc<ParentKind>>>,
    attachments: Mutex<Attachments>,
    reads: RecentReads,
    events: Mutex<Vec<CacheEvent>>,
    changed: Notify,
}

pub(super) struct ParentKind {
    pub(super) resource: Arc<Resource>,
    pub(super) trackers: KindTrackers,
}

/// What a watch saw that leaves no trace in the index.
pub(super) enum CacheEvent {
    AttachmentChanged(HookKey),
    /// Another writer took these Trackers' stamps off one parent's pod template.
    Reverted(Vec<TrackedParent>),
    /// This Namespace has been suspended, or no longer is.
    SuspensionChanged(String),
    /// Some leader woke a parent.
    Woken,
}

fn unreadable(cause: String) -> Failure {
    Failure::because("Unreadable", cause)
}

impl Cache {
    pub(super) fn new(
        installation: Arc<Installation>,
        index: SharedIndex,
        handover: SharedHandover,
    ) -> Self {
        let (kinds, attachments, reads, events, changed) = Default::default();
        Self { installation, index, handover, kinds, attachments, reads, events, changed }
    }

    pub(super) fn index(&self) -> RwLockReadGuard<'_, Index> {
        self.index.read()
    }

    pub(super) fn attachments(&self) -> MutexGuard<'_, Attachments> {
        self.attachments.lock()
    }

    pub(super) fn update<T>(&self, change: impl FnOnce(&mut Index) -> T) -> T {
        let result = change(&mut self.index.write());
        self.changed.notify_one();
        result
    }

    /// Waits for what has happened since the last call. For one consumer.
    pub(super) async fn changes(&self) -> (Changes, Vec<CacheEvent>) {
        self.changed.notified().await;
        (self.index.write().take_changes(), std::mem::take(&mut self.events.lock()))
    }

    /// Resolves the parent from the index, and links it.
    pub(super) fn refresh(&self, id: ObjectId) -> Option<(Arc<Parent>, Vec<Resolution>)> {
        tracking::refresh(&self.index, id).inspect(|_| self.changed.notify_one())
    }

    /// The same, and plans its metadata.
    pub(super) fn begin_sync(&self, id: ObjectId, has_lapsed: bool) -> Option<ParentSync<'_>> {
        let Installation { key, client, .. } = &*self.installation;
        ParentSync::begin(&self.index, key, &self.handover, id, has_lapsed, client.now())
            .inspect(|_| self.changed.notify_one())
    }

    /// Resolves the parent from reads of its own.
    pub(super) async fn resolve_live(&self, parent: &Parent) -> Result<Vec<Resolution>, Failure> {
        let attempt = |live: Source<'_>| tracking::resolve_live(&self.index, parent, live);
        self.installation.with_live_reads(&mut Reads::default(), attempt).await.map_err(unreadable)
    }

    /// The same from reads that parents share.
    pub(super) async fn resolve_confirmed(
        &self,
        parent: &Parent,
    ) -> Result<Vec<Resolution>, Failure> {
        self.with_confirmed_facts(parent.id, |live| {
            tracking::resolve_live(&self.index, parent, live)
        })
        .await
    }

    /// Runs `attempt` on facts that are confirmed for `parent`. Its error is the cause of a failed read.
    pub(super) async fn with_confirmed_facts<T>(
        &self,
        parent: ObjectId,
        attempt: impl Fn(Source<'_>) -> Result<T, String>,
    ) -> Result<T, Failure> {
        let attempt = |reads: Reads| ready((attempt(&|query| reads.get(query)), reads));
        let confirm = |query| self.confirm(parent, query);
        until_answered(Reads::default(), attempt, confirm).await.0.map_err(unreadable)
    }

    pub(super) fn kind_of(&self, parent: &ObjectKey) -> Option<Arc<ParentKind>> {
        self.kinds.lock().iter().find(|kind| parent.is_of(&kind.resource.kind)).cloned()
    }

    pub(super) fn tracker_of(&self, key: HookKey) -> Option<Arc<Tracker>> {
        let kinds = self.kinds.lock();
        let mut trackers = kinds.iter().flat_map(|kind| &kind.trackers.current);
        trackers.find(|tracker| HookKey::new(key.parent, &tracker.name) == key).cloned()
    }

    /// Reads the parent from the API server, since none is kept whole.
    pub(super) async fn read_parent(
        &self,
        key: &ObjectKey,
    ) -> Result<(Arc<ParentKind>, Compact), SyncError> {
        let kind = self.kind_of(key).ok_or(SyncError::Outdated)?;
        let read =
            self.installation.client.get_compact(&kind.resource, &key.namespace, &key.name).await;
        let parent = read.map_err(SyncError::of("read", key))?.ok_or(SyncError::Outdated)?;
        Ok((kind, parent))
    }

    /// The label by which Secrets and ConfigMaps are watched.
    fn tracked_label(&self) -> String {
        let tracker = self.installation.guest_for.as_deref();
        tracker.map_or_else(|| labels::TRACKED_LABEL.to_owned(), labels::tracker_label)
    }

    fn put_kind(&self, kind: ParentKind) {
        let mut kinds = self.kinds.lock();
        kinds.retain(|known| !known.resource.kind.is_same_kind(&kind.resource.kind));
        kinds.push(Arc::new(kind));
    }

    /// `is_event` is false for one from a list.
    fn put_parent(&self, trackers: &KindTrackers, object: &Compact, is_event: bool) {
        let mut parent = trackers.parent(object);
        let before = self.index().parent(parent.id).cloned();
        parent.succeed(&self.installation.key, before.as_ref(), is_event);
        parent.read_as_before_edits(&self.installation.key, object, &trackers.earlier);
        if let Some(before) = before {
            let lost = parent.lost_restarts(&before);
            let lost: Vec<_> =
                lost.map(|tracker| TrackedParent::new(&tracker.name, &parent.key)).collect();
            self.announce((!lost.is_empty()).then_some(CacheEvent::Reverted(lost)));
            self.announce((0..parent.wake_ups_since(&before)).map(|_| CacheEvent::Woken));
        }
        self.update(|index| index.put_parent(parent));
    }

    pub(super) fn announce(&self, events: impl IntoIterator<Item = CacheEvent>) {
        self.events.lock().extend(events);
        self.changed.notify_one();
    }
}

//! Live reads that confirm the index, shared among the parents of one object.
//!
//! A parent's revision may come from a read that is newer than the watch, so the index alone is no
//! reason to stamp. But any read that began after the index had that revision is at least as new. If
//! the index agrees with such a read, it needs no other.

use std::{collections::HashMap, sync::Arc, time::Duration};

use parking_lot::Mutex;
use tokio::time::{Instant, sleep};

use super::Cache;
use crate::{
    api::{Fact, ObjectKey, TypeRef},
    cluster::Error,
    tracking::{ObjectId, Query, QueryResult, Related},
};

/// Bounds how far behind a stamp can be while a watch is stalled.
const LONGEST_USE: Duration = Duration::from_mins(1);

/// The last read of one object. It is locked during a read, so that others wait for the result.
type Slot = Arc<tokio::sync::Mutex<Option<Read>>>;

#[derive(Default)]
pub(super) struct RecentReads(Mutex<HashMap<ObjectId, Slot>>);

struct Read {
    /// The index's clock when it began.
    clock: u64,
    began: Instant,
    /// `None` if the object was absent.
    version: Option<String>,
}

impl Read {
    fn is_recent(&self) -> bool {
        self.began.elapsed() < LONGEST_USE
    }

    fn agrees_with(&self, cached: &Fact<QueryResult>) -> bool {
        match (cached, &self.version) {
            (Fact::Found(QueryResult::Object(found)), Some(read)) => {
                found.resource_version == *read
            }
            (Fact::Absent, None) => true,
            _ => false,
        }
    }
}

impl RecentReads {
    fn slot(&self, key: &ObjectKey) -> Slot {
        self.0.lock().entry(ObjectId::of(key)).or_default().clone()
    }
}

impl Cache {
    /// The answer as of some time after `parent` got its references and its revisions.
    pub(super) async fn confirm(&self, parent: ObjectId, query: Query) -> Fact<QueryResult> {
        let Query::Object(kind, key) = &query else {
            return self.installation.read(&query).await.into();
        };
        let mut last = self.reads.slot(key).lock_owned().await;
        let confirmed = last.as_ref().filter(|read| read.is_recent()).and_then(|read| {
            let index = self.index();
            let is_late_enough = index.asked_at(parent).is_some_and(|asked| asked <= read.clock);
            index.get(&query).filter(|cached| is_late_enough && read.agrees_with(cached))
        });
        match confirmed {
            Some(cached) => cached,
            None => Fact::from(self.read_into(&mut last, kind, key).await).map(QueryResult::Object),
        }
    }

    /// Reads the object now, which its parents then need not do.
    pub(in crate::reconcile) async fn read_related(
        &self,
        kind: &TypeRef,
        key: &ObjectKey,
    ) -> Result<Option<Arc<Related>>, Error> {
        let mut last = self.reads.slot(key).lock_owned().await;
        self.read_into(&mut last, kind, key).await
    }

    /// Runs until dropped.
    pub(in crate::reconcile) async fn forget_old_reads(&self) {
        let is_useful = |slot: &Slot| {
            Arc::strong_count(slot) > 1
                || slot.try_lock().is_ok_and(|last| last.as_ref().is_some_and(Read::is_recent))
        };
        loop {
            sleep(LONGEST_USE).await;
            let mut slots = self.reads.0.lock();
            slots.retain(|_, slot| is_useful(slot));
            slots.shrink_to_fit();
        }
    }

    async fn read_into(
        &self,
        last: &mut Option<Read>,
        kind: &TypeRef,
        key: &ObjectKey,
    ) -> Result<Option<Arc<Related>>, Error> {
        *last = None;
        let (clock, began) = (self.index().clock(), Instant::now());
        let found = self.installation.read_related(kind, key).await?;
        let version = found.as_ref().map(|found| found.resource_version.clone());
        *last = Some(Read { clock, began, version });
        Ok(found)
    }
}

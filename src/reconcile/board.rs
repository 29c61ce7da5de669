//! What currently holds each parent up. Statuses, conditions and Events are all read off it.

use std::{
    collections::{BTreeMap, HashMap},
    sync::Arc,
};

use jiff::Timestamp;

use super::{Call, Job};
use crate::{api::ObjectKey, tracking::ObjectId};

/// What a notice is about, gravest first. Whoever posts under a topic also clears it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) enum Topic {
    References(ObjectId),
    Call(Call),
    Job(Job),
    Revert(ObjectId),
    Delay(ObjectId),
}

/// A Tracker's name, and one of its parents.
pub(super) type Place = (Arc<str>, ObjectKey);

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Notice {
    pub(crate) reason: String,
    pub(crate) message: String,
    pub(crate) last_attempt: Timestamp,
    pub(crate) next_attempt: Option<Timestamp>,
}

impl Notice {
    pub(super) fn new(reason: &str, message: &str, next_attempt: Option<Timestamp>) -> Self {
        let (reason, message) = (reason.to_owned(), message.to_owned());
        Self { reason, message, last_attempt: Timestamp::now(), next_attempt }
    }

    pub(super) fn says_the_same(&self, other: &Self) -> bool {
        (&self.reason, &self.message) == (&other.reason, &other.message)
    }
}

#[derive(Default)]
pub(super) struct Board {
    notices: BTreeMap<Place, BTreeMap<Topic, Notice>>,
    places: HashMap<Topic, Vec<Place>>,
}

impl Board {
    /// Replaces all that stands under `topic`, and returns that.
    pub(super) fn replace(
        &mut self,
        topic: Topic,
        new: &[(Place, Notice)],
    ) -> Vec<(Place, Notice)> {
        let mut old = Vec::new();
        for place in self.places.remove(&topic).unwrap_or_default() {
            let Some(notices) = self.notices.get_mut(&place) else { continue };
            let notice = notices.remove(&topic);
            if notices.is_empty() {
                self.notices.remove(&place);
            }
            old.extend(notice.map(|notice| (place, notice)));
        }
        for (place, notice) in new {
            self.notices.entry(place.clone()).or_default().insert(topic, notice.clone());
            self.places.entry(topic).or_default().push(place.clone());
        }
        old
    }

    pub(super) fn under(&self, topic: Topic) -> impl Iterator<Item = (&Place, &Notice)> {
        let places = self.places.get(&topic).into_iter().flatten();
        places.filter_map(move |place| Some((place, self.notices.get(place)?.get(&topic)?)))
    }

    pub(super) fn at(&self, place: &Place) -> Option<Notice> {
        summary(self.notices.get(place)?)
    }

    /// How many of the Tracker's parents have a notice, and the first `limit` of them.
    pub(super) fn of_tracker(
        &self,
        tracker: &Arc<str>,
        limit: usize,
    ) -> (usize, Vec<(ObjectKey, Notice)>) {
        let from = self.notices.range((tracker.clone(), ObjectKey::new("", "", "", ""))..);
        let own = from.take_while(|((name, _), _)| name == tracker);
        let first = own.clone().take(limit);
        let first = first.filter_map(|((_, key), notices)| Some((key.clone(), summary(notices)?)));
        (own.count(), first.collect())
    }
}

/// The gravest reason, with every message, so that no cause hides another.
fn summary(notices: &BTreeMap<Topic, Notice>) -> Option<Notice> {
    notices.values().cloned().reduce(|mut all, next| {
        if next.message.starts_with(&all.message) {
            all.message = next.message;
        } else {
            all.message = format!("{}; {}", all.message, next.message);
        }
        all.last_attempt = all.last_attempt.max(next.last_attempt);
        all.next_attempt = all.next_attempt.into_iter().chain(next.next_attempt).min();
        all
    })
}

//! What one leader leaves to the next on the Lease: which parents are still owed a wake-up.
//!
//! A revision tells that too, but not once the key or the Tracker has changed, or a write has dropped it.

use std::collections::{BTreeSet, HashMap};

use crate::tracking::{Moment, ObjectId, Parent};

/// A longer list gets shorter marks, which more parents match.
const MAX_BYTES: usize = 32 << 10;
const MAX_DIGITS: usize = 8;

/// From the last leader's last renewal of the Lease until the next one took it.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Vacancy {
    pub(crate) start: Moment,
    pub(crate) end: Moment,
}

#[derive(Default)]
pub(crate) struct Handover {
    /// `None` for the first leader.
    pub(crate) vacancy: Option<Vacancy>,
    inherited: BTreeSet<String>,
    /// With the marks of each.
    owed: HashMap<ObjectId, Vec<String>>,
}

/// The first digits of its revisions' digests, which end with the wake-up.
fn revision_marks(parent: &Parent) -> Vec<String> {
    let managed = parent.managed.unpack();
    let revisions = managed.trackers().filter_map(|tracker| managed.revision(tracker));
    let marks = revisions.filter_map(|text| text.rsplit_once('.')?.1.get(..MAX_DIGITS));
    marks.collect::<BTreeSet<_>>().into_iter().map(str::to_owned).collect()
}

fn mark(digest: &str, digits: usize) -> &str {
    digest.get(..digits).unwrap_or(digest)
}

impl Handover {
    pub(crate) fn read(vacancy: Option<Vacancy>, text: &str) -> Self {
        let inherited = text.split_terminator(',').map(str::to_owned).collect();
        Self { vacancy, inherited, owed: HashMap::new() }
    }

    /// `None` if nothing is owed.
    pub(crate) fn text(&self) -> Option<String> {
        let all = self.owed.values().flatten().chain(&self.inherited);
        let mut marks: Vec<_> = all.map(String::as_str).collect();
        marks.sort_unstable();
        for digits in (1..=MAX_DIGITS).rev() {
            for it in &mut marks {
                *it = mark(it, digits);
            }
            marks.dedup();
            if marks.len() * (digits + 1) <= MAX_BYTES {
                break;
            }
        }
        (!marks.is_empty()).then(|| marks.join(","))
    }

    pub(crate) fn note_owed(&mut self, parent: &Parent) {
        let mut marks = revision_marks(parent);
        marks.push(mark(&parent.id.to_string(), MAX_DIGITS).to_owned());
        self.owed.insert(parent.id, marks);
    }

    pub(crate) fn note_settled(&mut self, id: ObjectId) {
        self.owed.remove(&id);
    }

    pub(crate) fn is_owed(&self, id: ObjectId) -> bool {
        self.owed.contains_key(&id)
    }

    /// Whether an earlier term may have left it a wake-up. Only a parent without revisions goes by its id.
    pub(crate) fn was_owed(&self, parent: &Parent) -> bool {
        if self.inherited.is_empty() {
            return false;
        }
        let mut marks = revision_marks(parent);
        if marks.is_empty() {
            marks.push(parent.id.to_string());
        }
        let is_listed =
            |it: &String| (1..=MAX_DIGITS).any(|n| self.inherited.contains(mark(it, n)));
        marks.iter().any(is_listed)
    }

    /// The next term may be this process's own, under a new key.
    pub(crate) fn end_term(&mut self) {
        self.inherited.extend(self.owed.drain().flat_map(|(_, marks)| marks));
    }

    pub(crate) fn forget_earlier_terms(&mut self) {
        self.inherited.clear();
    }
}

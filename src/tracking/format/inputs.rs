//! The record of a workload's inputs. A revision tells that something has changed; this tells what.

use std::{
    collections::{BTreeMap, BTreeSet},
    fmt,
    sync::Arc,
};

use crate::{
    api::ObjectKey,
    tracking::{
        CandidateResult, Digest, Key, ObjectId, Reference, Related, Resolution,
        format::{
            digest::{FORMAT_VERSION, Hasher},
            revision,
        },
    },
};

/// Keeps a record under 27 kB. A workload with more inputs has none.
const MAX_RECORDED: usize = 1024;

/// The first 48 bits of a keyed digest.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Tag(u64);

impl Tag {
    fn of(digest: Digest) -> Self {
        Self(digest.as_ref()[..6].iter().fold(0, |tag, byte| tag << 8 | u64::from(*byte)))
    }

    /// Stands for these keys of an object, or for all of it.
    fn of_input(key: &Key, id: ObjectId, used_keys: Option<&[String]>) -> Self {
        let hasher = key.hasher("input").field(id.0);
        Self::of(used_keys.into_iter().flatten().fold(hasher, Hasher::field).finish())
    }

    pub(super) fn parse(text: &str) -> Option<Self> {
        u64::from_str_radix(text, 16).ok().map(Self)
    }
}

impl fmt::Display for Tag {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:012x}", self.0)
    }
}

/// Where references disagree about an input, the last of these holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum State {
    /// It is not recorded.
    Absent,
    /// Its content is not recorded, so that a change to it causes no write.
    Exempt,
    Present(Tag),
    /// The same, but it has been exempt since the pods started, so they may have read other content.
    Lifted(Tag),
    /// Nothing of it is there, and no pod starts without it.
    Awaited,
}

/// Stands for content that is not known, and so differs from any.
const UNKNOWN: State = State::Present(Tag(0));

/// An input that is not as it was recorded.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Change {
    /// The same for all parents of the object.
    pub(crate) tag: Tag,
    /// `None` if it is no longer a candidate, or may not have changed after all.
    pub(crate) object: Option<ObjectKey>,
}

impl Change {
    /// Such as `Secret shop/db has changed`. `viewer` is the parent that is told.
    pub(crate) fn describe(changes: &[Self], viewer: &ObjectKey) -> String {
        const MAX_NAMED: usize = 5;
        const UNKNOWN: &str = "a related object";
        let name = |change: &Self| {
            change.object.as_ref().map_or(UNKNOWN.to_owned(), |it| it.as_seen_by(viewer))
        };
        let names = Vec::from_iter(changes.iter().map(name).collect::<BTreeSet<_>>());
        match names.as_slice() {
            [] => format!("{UNKNOWN} has changed"),
            [only] => format!("{only} has changed"),
            all if all.len() > MAX_NAMED => {
                format!(
                    "{} and {} more have changed",
                    all[..MAX_NAMED].join(", "),
                    all.len() - MAX_NAMED
                )
            }
            [first @ .., last] => format!("{} and {last} have changed", first.join(", ")),
        }
    }
}

/// The inputs as they were when the workload's revision was stored.
#[derive(Default, PartialEq, Eq)]
pub(in crate::tracking) struct InputRecord(BTreeMap<Tag, State>);

impl InputRecord {
    /// `None` unless it was written together with `revision`, and under this key.
    pub(in crate::tracking) fn parse(key: &Key, revision: &str, text: &str) -> Option<Self> {
        let mut parts = text.split(',');
        if parts.next()? != header(revision) || revision.split('.').nth(1)? != key.id() {
            return None;
        }
        let entries = parts.map(|entry| {
            let (tag, state) = entry.split_once('=')?;
            let state = match state {
                "exempt" => State::Exempt,
                "awaited" => State::Awaited,
                content => match content.strip_prefix("lifted:") {
                    Some(content) => State::Lifted(Tag::parse(content)?),
                    None => State::Present(Tag::parse(content)?),
                },
            };
            Some((Tag::parse(tag)?, state))
        });
        entries.collect::<Option<_>>().map(Self)
    }

    /// Says only that the pods lack these changes, whichever keys a later Tracker follows.
    pub(in crate::tracking) fn owing(changes: &[Change]) -> Self {
        Self(changes.iter().map(|change| (change.tag, UNKNOWN)).collect())
    }

    pub(in crate::tracking) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub(in crate::tracking) fn owes_any(&self) -> bool {
        self.0.values().any(|state| *state == UNKNOWN)
    }

    /// For a record that is stored without a restart: notes the inputs that were exempt `before`.
    pub(in crate::tracking) fn note_lifted(&mut self, before: &Self) {
        for (tag, state) in &mut self.0 {
            if let (State::Present(content), Some(State::Exempt | State::Lifted(_))) =
                (*state, before.0.get(tag))
            {
                *state = State::Lifted(content);
            }
        }
    }

    /// A lifted input is compared like any other.
    fn get(&self, tag: Tag) -> Option<State> {
        self.0.get(&tag).map(|state| {
            if let State::Lifted(content) = state { State::Present(*content) } else { *state }
        })
    }

    /// Where both have an input, this one holds.
    pub(in crate::tracking) fn or(mut self, other: Self) -> Self {
        for (tag, state) in other.0 {
            self.0.entry(tag).or_insert(state);
        }
        self
    }

    /// `None` if it is too long to store.
    pub(in crate::tracking) fn text(&self, revision: &str) -> Option<String> {
        let entries = self.0.iter().map(|(tag, state)| match state {
            State::Present(content) => format!("{tag}={content}"),
            State::Lifted(content) => format!("{tag}=lifted:{content}"),
            State::Awaited => format!("{tag}=awaited"),
            State::Exempt | State::Absent => format!("{tag}=exempt"),
        });
        (self.0.len() <= MAX_RECORDED)
            .then(|| [header(revision)].into_iter().chain(entries).collect::<Vec<_>>().join(","))
    }
}

/// A release that knows no records advances the revision alone, and this then no longer fits.
fn header(revision: &str) -> String {
    format!("{FORMAT_VERSION}.{:.8}", revision.rsplit('.').next().unwrap_or_default())
}

/// The inputs as they are now.
pub(in crate::tracking) struct CurrentInputs<'a> {
    key: &'a Key,
    inputs: BTreeMap<Tag, (State, &'a CandidateResult)>,
}

impl<'a> CurrentInputs<'a> {
    /// `resolution` must know its inputs.
    pub(in crate::tracking) fn of(
        key: &'a Key,
        parent: ObjectId,
        resolution: &'a Resolution,
    ) -> Self {
        let mut inputs = BTreeMap::new();
        for (reference, candidate) in revision::waking_candidates(parent, resolution) {
            let state = match revision::used_content(key, reference, candidate) {
                _ if is_awaited(reference, candidate) => State::Awaited,
                None => State::Absent,
                Some(_) if candidate.is_exempt => State::Exempt,
                Some(content) => State::Present(Tag::of(content)),
            };
            let used_keys = candidate.used_keys.as_deref();
            let tag = *candidate.tag.get_or_init(|| Tag::of_input(key, candidate.id, used_keys));
            let (known, _) = inputs.entry(tag).or_insert((state, candidate));
            *known = state.max(*known);
        }
        Self { key, inputs }
    }

    pub(in crate::tracking) fn record(&self) -> InputRecord {
        let states = self.inputs.iter().map(|(tag, (state, _))| (*tag, *state));
        InputRecord(states.filter(|(_, state)| *state != State::Absent).collect())
    }

    /// The record under which these changes are still owed.
    pub(in crate::tracking) fn record_without(
        &self,
        changes: &[Change],
        before: &InputRecord,
    ) -> InputRecord {
        let mut record = self.record();
        for (tag, (now, input)) in &self.inputs {
            if changes.contains(&self.change(input)) {
                // The old content stays if it is known, so that putting it back cancels the restart.
                let is_other = |old: &State| matches!(old, State::Present(_)) && old != now;
                let old = before.get(*tag).filter(is_other);
                record.0.insert(*tag, old.unwrap_or(UNKNOWN));
            }
        }
        record
    }

    /// Those that `before` has no word on under the keys that are now in use, and that the pods may
    /// lack: it owes a change of the object, or that change `is_suspect`.
    pub(in crate::tracking) fn missed(
        &self,
        before: &InputRecord,
        is_suspect: impl Fn(&Change, &CandidateResult) -> bool,
    ) -> Vec<Change> {
        let unknown = self
            .inputs
            .iter()
            .filter(|(tag, (state, _))| *state != State::Exempt && !before.0.contains_key(tag));
        let missed = unknown.filter_map(|(_, (_, input))| {
            let change = self.change(input);
            (before.0.get(&change.tag) == Some(&UNKNOWN) || is_suspect(&change, input))
                .then_some(change)
        });
        missed.collect()
    }

    /// Those that are as `before` has them, and are suspect all the same.
    pub(in crate::tracking) fn unchanged(
        &self,
        before: &InputRecord,
        is_suspect: impl Fn(&CandidateResult) -> bool,
    ) -> Vec<Change> {
        let same = self.inputs.iter().filter(|(tag, (state, input))| {
            matches!(state, State::Present(_))
                && before.0.get(tag) == Some(state)
                && is_suspect(input)
        });
        same.map(|(_, (_, input))| self.change(input)).collect()
    }

    pub(in crate::tracking) fn lacks_any_of(&self, record: &InputRecord) -> bool {
        record.0.keys().any(|tag| !self.inputs.contains_key(tag))
    }

    /// Whether the record has the object's content as it is now, and no exemption has come in between.
    pub(in crate::tracking) fn agrees_with(&self, record: &InputRecord, id: ObjectId) -> bool {
        let mut own = self.inputs.iter().filter(|(_, (_, input))| input.id == id);
        own.all(|(tag, (state, _))| record.0.get(tag) == Some(state))
    }

    /// What running pods may have read otherwise than it is now.
    ///
    /// Unless the basis is the same, an input that only one side has came or went with an edit.
    pub(in crate::tracking) fn changes_since(
        &self,
        before: &InputRecord,
        is_same_basis: bool,
        has_started: bool,
    ) -> Vec<Change> {
        let has_changed = |tag, now: State, input: &CandidateResult| match (before.get(tag), now) {
            // The write that lifted the exemption changed the content too, or a later one did.
            (Some(State::Exempt), State::Present(_)) => !input.was_exempt,
            (Some(State::Exempt), _) | (_, State::Exempt) => false,
            (Some(State::Present(_)), _) => before.get(tag) != Some(now),
            (_, State::Absent | State::Awaited) => false,
            // Pods that could not start read it when they do. Once one runs, it may have changed since.
            (Some(State::Awaited), _) => has_started,
            _ => is_same_basis,
        };
        let differing =
            self.inputs.iter().filter(|(tag, (now, input))| has_changed(**tag, *now, input));
        let mut changes: Vec<_> = differing.map(|(_, (_, input))| self.change(input)).collect();
        if is_same_basis {
            let gone = (before.0.iter()).filter(|(tag, state)| {
                matches!(state, State::Present(_) | State::Lifted(_))
                    && !self.inputs.contains_key(tag)
            });
            changes.extend(gone.map(|(tag, _)| Change { tag: *tag, object: None }));
        }
        changes
    }

    /// For a new revision without a record: all that may have changed. `None` if all are exempt.
    pub(in crate::tracking) fn suspects(&self) -> Option<Vec<Change>> {
        let suspects = self.inputs.values().filter(|(state, _)| *state != State::Exempt);
        let changes: Vec<_> =
            suspects.map(|(_, input)| Change { object: None, ..self.change(input) }).collect();
        (self.inputs.is_empty() || !changes.is_empty()).then_some(changes)
    }

    fn change(&self, input: &CandidateResult) -> Change {
        Change { tag: Tag::of_input(self.key, input.id, None), object: Some(input.key.clone()) }
    }
}

fn is_awaited(reference: &Reference, candidate: &CandidateResult) -> bool {
    let has_content = |related: &Arc<Related>| {
        let has_any =
            |keys: &Vec<String>| keys.iter().any(|key| related.content.value(key).is_some());
        !reference.kind.holds_data() || candidate.used_keys.as_ref().is_none_or(has_any)
    };
    candidate.keys_to_start.is_some() && !candidate.chosen().is_some_and(has_content)
}

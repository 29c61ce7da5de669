//! Revisions, which sum up a parent's inputs, and the stamps that announce a new one.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use crate::{
    api::{ObjectKey, object},
    compact::Compact,
    tracking::{
        CandidateResult, Digest, Key, ObjectId, Reference, Resolution, Tracker,
        extract::{
            parent::Whole,
            references::{self, ExtractedRef, Extraction},
            steady::steady,
        },
        format::digest::{FORMAT_VERSION, Hasher},
        resolve::scope,
    },
};

/// Sums up what a parent asks for, in any order.
///
/// It must change with every edit of the parent or the Tracker that can change which objects win,
/// so that such an edit stamps nobody. It must not change with any other object, or that change
/// would be taken for an edit.
pub(in crate::tracking) fn refs_digest(
    tracker: &Tracker,
    parent: &ObjectKey,
    inputs: &references::Inputs<'_>,
    whole: Whole<'_>,
    extraction: &[Option<Extraction>],
) -> Digest {
    let pairs = || tracker.references.iter().zip(extraction);
    // An Output keeps its object out of the revision.
    let counts = |reference: &Reference| reference.wakes() || !reference.is_input();
    // A reference that does not wake may still steer one that does.
    let has_dependents =
        pairs().any(|(reference, extraction)| counts(reference) && extraction.is_none());
    let mut items = BTreeSet::new();
    for (reference, extraction) in
        pairs().filter(|(reference, _)| has_dependents || counts(reference))
    {
        let describe = |extraction: &Extraction| {
            extraction
                .refs
                .iter()
                .map(|extracted| describe_ref(reference, parent, extracted))
                .collect::<Vec<_>>()
        };
        let refs = match extraction {
            Some(extraction) => describe(extraction),
            None => [
                describe(&references::collect_regardless(reference, &parent.namespace, inputs)),
                describe_programs(reference, whole()),
            ]
            .concat(),
        };
        let role = match (has_dependents, reference.is_input()) {
            (true, is_input) => {
                json!([reference.spec.name, reference.wakes(), is_input]).to_string()
            }
            (false, true) => String::new(),
            (false, false) => "output".to_owned(),
        };
        items.extend(refs.into_iter().map(|extracted| format!("{role}{extracted}")));
    }
    if has_dependents {
        let variables = tracker.spec.variables.iter();
        items.extend(variables.map(|one| json!([one.name, one.expression]).to_string()));
    }
    Digest::unkeyed(&json!(items).to_string())
}

fn describe_ref(reference: &Reference, parent: &ObjectKey, extracted: &ExtractedRef) -> String {
    let candidates = extracted.candidates.iter().map(|candidate| {
        let key = ObjectKey::new(
            reference.kind.group(),
            &reference.kind.kind,
            &candidate.namespace,
            &candidate.name,
        );
        // Whether another kind is namespaced is not known here, so both cases count.
        let access = [key.namespace.clone(), String::new()].map(|namespace| {
            let key = if reference.kind.holds_data() {
                key.clone()
            } else {
                ObjectKey { namespace, ..key.clone() }
            };
            scope::access(parent, &key, candidate.is_fixed, reference.spec.reach) as u8
        });
        json!([candidate.namespace, candidate.name, access])
    });
    let selector = match &extracted.matching {
        Some(matching) => json!([matching.pattern, matching.excluded]),
        None => json!(reference.selection().map(|watch_spec| watch_spec.selector.to_string())),
    };
    json!([
        reference.kind.api_version,
        reference.kind.kind,
        candidates.collect::<Value>(),
        selector,
        extracted.used_keys
    ])
    .to_string()
}

/// The expressions, the parts of the parent that they read, and the options for what they return.
fn describe_programs(reference: &Reference, object: &Compact) -> Vec<String> {
    let steady = steady(object);
    let steady = steady.view();
    let spec = &reference.spec;
    let options =
        json!([reference.kind.to_string(), spec.namespace, spec.key_field, spec.reach as u8]);
    let tiers: Value =
        spec.first_of.iter().flatten().map(|tier| json!([tier.name, tier.namespace])).collect();
    let options = object::canonical_json(options);
    let programs = reference.programs().enumerate().map(|(index, program)| {
        let paths = program.paths().filter_map(|path| path.strip_prefix("object"));
        // An operator writes the status all the time, so it counts only where it is named.
        let read = |path: &str| match path {
            "" => format!(
                "[{}]",
                ["metadata", "spec", "data"].map(|it| steady.field(it).to_json()).join(",")
            ),
            fields => steady.at(fields.split('.').skip(1)).to_json(),
        };
        let values = paths.map(read).collect::<Vec<_>>().join(",");
        format!("[{index},{},[{values}],{options},{tiers}]", json!(program.source()))
    });
    programs.collect()
}

/// The `v1.<key id>.<basis>.` that starts a revision. Two revisions tell of a change in a related
/// object only if they have the same one.
pub(in crate::tracking) fn basis(
    key: &Key,
    parent: ObjectId,
    tracker: &str,
    refs: Digest,
) -> String {
    let digest = key.hasher("basis").field(parent.0).field(tracker).field(refs).finish();
    format!("{FORMAT_VERSION}.{}.{digest}.", key.id())
}

/// `None` unless it is known which objects win for every reference that wakes.
pub(in crate::tracking) fn revision(
    key: &Key,
    parent: ObjectId,
    basis: &str,
    resolution: &Resolution,
) -> Option<String> {
    if !resolution.knows_its_inputs() {
        return None;
    }
    let (own, mut winners) = (own_objects(parent, resolution), Vec::new());
    for (reference, resolved) in resolution.each().filter(|(reference, _)| reference.wakes()) {
        let all = resolved.candidates.winners(key, reference).iter();
        winners.extend(all.filter(|(_, id)| !own.contains(id)).map(|(digest, _)| *digest));
    }
    // Each reference's are in order already, so this only merges them.
    winners.sort();
    winners.dedup();
    Some(format!("{basis}{}", key.hasher("revision").field(basis).digests(&winners).finish()))
}

/// The revision on the same basis that no content has, so that a wake-up is owed.
pub(in crate::tracking) fn outdated(revision: &str) -> String {
    format!("{}.{:032}", revision.rsplit_once('.').unwrap_or_default().0, 0)
}

/// A selector may match these too, and whoever answers a wake-up by writing them would never stop.
fn own_objects(parent: ObjectId, resolution: &Resolution) -> BTreeSet<ObjectId> {
    resolution.outputs().map(|(_, output)| output.id).chain([parent]).collect()
}

/// Those that count towards a revision if they are chosen.
pub(in crate::tracking) fn waking_candidates(
    parent: ObjectId,
    resolution: &Resolution,
) -> impl Iterator<Item = (&Reference, &CandidateResult)> {
    let own = own_objects(parent, resolution);
    let waking = resolution.each().filter(|(reference, _)| reference.wakes());
    waking
        .flat_map(|(reference, resolved)| {
            resolved.candidates.iter().map(move |one| (reference, one))
        })
        .filter(move |(_, candidate)| !own.contains(&candidate.id))
}

pub(in crate::tracking) fn used_content(
    key: &Key,
    reference: &Reference,
    candidate: &CandidateResult,
) -> Option<Digest> {
    let content = &candidate.chosen()?.content;
    Some(*candidate.used_content.get_or_init(|| {
        let hasher = key.hasher("winner").field(candidate.id.0);
        let (Some(keys), true) = (&candidate.used_keys, reference.kind.holds_data()) else {
            return hasher.field(content.whole()).finish();
        };
        keys.iter().filter_map(|key| content.value(key)).fold(hasher, Hasher::field).finish()
    }))
}

/// Chained to the previous stamp, so that going back to old content still gives a new value.
pub(in crate::tracking) fn next_stamp(
    key: &Key,
    parent: ObjectId,
    previous: Option<&str>,
    revision: &str,
) -> String {
    let digest = key.hasher("stamp").field(previous.unwrap_or_default()).field(revision).finish();
    format!("{}{digest}", stamp_prefix(parent))
}

/// Whether Lanyard wrote this value for this parent. Other tools write the same annotation, and
/// controllers copy it from one parent to another.
pub(in crate::tracking) fn is_stamp_of(parent: ObjectId, value: &str) -> bool {
    value.starts_with(&stamp_prefix(parent))
}

/// The same for any parent.
pub(in crate::tracking) fn is_stamp(value: &str) -> bool {
    let digits = value.strip_prefix("lanyard-").unwrap_or_default();
    digits.split('-').map(str::len).eq([8, 32])
        && digits.bytes().all(|byte| byte == b'-' || byte.is_ascii_hexdigit())
}

fn stamp_prefix(parent: ObjectId) -> String {
    format!("lanyard-{:.8}-", parent.to_string())
}

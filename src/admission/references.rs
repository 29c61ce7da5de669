//! Trackers at validating admission: a parent's broken references.

use std::sync::Arc;

use serde_json::Value;

use super::facts::ReviewFacts;
use crate::{
    api::{
        Fact,
        review::{Operation, Request},
        tracker::Severity,
    },
    compact::View,
    policy::{Effect, Verdict},
    tracking::{CandidateResult, Parent, Reason, ReferenceProblem, Resolution, Source, Tracker},
};

/// How many parents are read in search of the one that still owns an Output.
const MAX_RIVALS: usize = 16;

pub(super) fn check(
    trackers: &[Arc<Tracker>],
    request: &Request,
    facts: &ReviewFacts<'_>,
    verdict: &mut Verdict,
) {
    let (object, old_object) = (request.object.view(), request.old_object.view());
    let read = |object| facts.parent(request.key_of(object), object, trackers);
    let parent = read(object);
    let old = (request.operation == Operation::Update).then(|| read(old_object));
    // Controllers keep writing finalizers and annotations; a warning there reaches nobody.
    if object.metadata("generation") == old_object.metadata("generation")
        && old.as_ref().is_some_and(|old| old.has_same_refs(&parent))
    {
        return;
    }
    let is_sound = |resolution: &Resolution| {
        resolution.is_settled()
            && resolution.problems.iter().all(|problem| problem.severity == Severity::Allow)
            && resolution.outputs().all(|(_, output)| rivals(&parent, output, facts).is_empty())
    };
    if facts.resolve(&parent, &|query| facts.cached(query)).iter().all(is_sound) {
        return;
    }
    // The cache may not have caught up with what was just created.
    let live: Source<'_> = &|query| facts.live(query);
    let found = problems(&parent, live, facts);
    let may_deny = found.iter().any(|(_, problem)| problem.severity == Severity::Deny);
    let known = match old {
        Some(old) if may_deny => problems(&old, live, facts),
        _ => Vec::new(),
    };
    for (tracker, problem) in found {
        let is_new = !known.iter().any(|(of, known)| *of == tracker && known.is_same(&problem));
        let (effect, note) = match problem.severity {
            Severity::Allow => continue,
            // Flux tries a whole commit before it applies any of it, the missing Secret included.
            Severity::Deny if is_new && request.dry_run && problem.reason == Reason::Missing => {
                (Effect::Warn, "; a real write would be denied")
            }
            Severity::Deny if is_new => (Effect::FORBID, ""),
            _ => (Effect::Warn, ""),
        };
        verdict.add(&tracker, effect, format!("Tracker '{tracker}': {}{note}", problem.message()));
    }
}

fn problems(
    parent: &Parent,
    source: Source<'_>,
    facts: &ReviewFacts<'_>,
) -> Vec<(Arc<str>, ReferenceProblem)> {
    let mut all = Vec::new();
    for resolution in facts.resolve(parent, source) {
        let claims = resolution.outputs().filter_map(|(reference, output)| {
            // One read at a time: the first rival nearly always is the owner.
            let rivals = rivals(parent, output, facts).into_iter();
            let (owner, claims) = rivals
                .take(MAX_RIVALS)
                .map(|rival| (rival.clone(), still_claims(&rival, output, facts)))
                .find(|(_, claims)| *claims != Some(false))?;
            claims?;
            Some(ReferenceProblem::claimed(reference, &output.key, &owner.key, &parent.key))
        });
        let problems = resolution.problems.iter().cloned().chain(claims);
        all.extend(problems.map(|problem| (resolution.tracker.name.clone(), problem)));
    }
    all
}

fn rivals(parent: &Parent, output: &CandidateResult, facts: &ReviewFacts<'_>) -> Vec<Arc<Parent>> {
    facts.view.index().read().rivals(output.id, parent)
}

/// One that is on its way out has given the Output up. `None` if it has not been read.
fn still_claims(rival: &Parent, output: &CandidateResult, facts: &ReviewFacts<'_>) -> Option<bool> {
    let rival = match facts.parent_now(rival) {
        Fact::Found(rival) => rival,
        Fact::Absent => return Some(false),
        Fact::Failed(_) => return None,
    };
    let resolutions = facts.resolve(&rival, &|query| facts.fresh(query));
    Some(
        !rival.is_terminating
            && resolutions
                .iter()
                .flat_map(Resolution::outputs)
                .any(|(_, claimed)| claimed.id == output.id),
    )
}

/// `related` for a policy: the lists that `tracker` finds for the object.
pub(super) fn related(
    tracker: &Arc<Tracker>,
    request: &Request,
    object: View<'_>,
    facts: &ReviewFacts<'_>,
) -> Result<Value, String> {
    if request.kind.type_ref() != tracker.parent {
        return Err(format!("the Tracker {:?} is for {}", tracker.name, tracker.parent));
    }
    let parent = facts.parent(request.key_of(object), object, std::slice::from_ref(tracker));
    match facts.resolve(&parent, &|query| facts.live(query)).first() {
        Some(resolution) if !resolution.is_settled() => {
            let cause =
                resolution.problems.iter().find(|problem| problem.reason == Reason::Unreadable);
            Err(cause.map_or_else(
                || "the related objects are not known".to_owned(),
                ReferenceProblem::message,
            ))
        }
        resolution => Ok(tracker.related(resolution)),
    }
}

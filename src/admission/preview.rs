//! Tells a server dry run of a Secret or ConfigMap what the real write would restart or wake.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use super::{facts::ReviewFacts, guard::list_parents};
use crate::{
    api::{Fact, review::Request},
    compact::View,
    policy::{Effect, Verdict},
    tracking::{Query, QueryResult, Related},
};

pub(super) fn warn(
    request: &Request,
    object: View<'_>,
    facts: &ReviewFacts<'_>,
    verdict: &mut Verdict,
) {
    let key = request.key_of(object);
    let [old, new] = [request.old_object.view(), object]
        .map(|it| it.is_map().then(|| Arc::new(Related::read(facts.view.key(), &it.to_tree()))));
    let Some(changed) =
        new.as_ref().filter(|new| old.as_ref().is_none_or(|old| !old.has_same_content(new)))
    else {
        return;
    };
    let parents = facts.view.index().read().parents_of(&key, &changed.view());
    let mut affected = BTreeMap::<_, BTreeSet<_>>::new();
    for parent in parents.iter().filter(|parent| !parent.is_terminating) {
        let [before, after] = [&old, &new].map(|version| {
            facts.resolve(parent, &|query| match query {
                Query::Object(_, asked) if *asked == key => Some(
                    version.clone().map_or(Fact::Absent, |it| Fact::Found(QueryResult::Object(it))),
                ),
                Query::Selection(watch_spec, _) if watch_spec.reaches(&key) => {
                    let own = version
                        .iter()
                        .filter(|it| watch_spec.selector.matches(&it.view()))
                        .cloned();
                    Some(facts.cached(query)?.map(|found| match found {
                        QueryResult::Selection(all) => QueryResult::Selection(
                            all.iter().filter(|it| it.key != key).cloned().chain(own).collect(),
                        ),
                        other => other,
                    }))
                }
                other => facts.cached(other),
            })
        });
        for (before, after) in before.iter().zip(&after) {
            let tracker = &after.tracker;
            let [old, new] =
                [before, after].map(|it| parent.revision(facts.view.key(), it).map(|it| it.text));
            let counts =
                after.candidates().any(|candidate| candidate.key == key && !candidate.is_exempt);
            if counts && old != new && tracker.action.is_some() && tracker.futility().is_none() {
                let verb = if tracker.restarts() { "restart" } else { "wake" };
                affected
                    .entry((tracker.name.clone(), verb))
                    .or_default()
                    .insert(parent.key.clone());
            }
        }
    }
    for ((tracker, verb), parents) in affected {
        let text = format!(
            "Tracker '{tracker}': this change would {verb} {}",
            list_parents(&parents, &key)
        );
        verdict.add(&tracker, Effect::Warn, text);
    }
}

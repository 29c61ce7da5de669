//! Following a parent's references, one after the other.

pub(super) mod query;
pub(super) mod resolution;
pub(super) mod scope;

use std::{borrow::Cow, collections::HashSet, sync::Arc};

use serde_json::Value;

use crate::{
    api::{
        Fact, ObjectKey, TypeRef,
        tracker::{Reach, Severity},
    },
    tracking::{
        Feed, Found, Need, ObjectId, Outcome, Problem, Reason, Reference, Related, Resolution,
        Source, Trial,
        extract::{
            parent::Use,
            references::{self, Ask, Asked, Candidate, Inputs},
        },
        resolve::{resolution::Resolved, scope::Access},
    },
};

pub(in crate::tracking) fn resolve(
    parent: &ObjectKey,
    used: &Use,
    source: Source<'_>,
) -> Resolution {
    let resolution = Resolution {
        tracker: used.tracker.clone(),
        applies: true,
        is_leaving: !used.is_selected,
        is_followed: false,
        is_enumerated: true,
        references: Vec::new(),
        problems: Vec::new(),
        premises: Vec::new(),
    };
    let mut resolver = Resolver { parent, used, source, resolution, index: None };
    match resolver.is_in_selected_namespace() {
        Some(true) => resolver.follow_all(),
        Some(false) if used.has_finalizer => {
            resolver.resolution.is_leaving = true;
            resolver.follow_all();
        }
        Some(false) => resolver.resolution.applies = false,
        None => resolver.resolution.is_enumerated = false,
    }
    resolver.resolution
}

struct Resolver<'a> {
    parent: &'a ObjectKey,
    used: &'a Use,
    source: Source<'a>,
    resolution: Resolution,
    /// Of the reference at hand.
    index: Option<usize>,
}

impl Resolver<'_> {
    /// A cluster-scoped parent is in none, and passes.
    fn is_in_selected_namespace(&mut self) -> Option<bool> {
        let (selector, kind) = (&self.used.tracker.namespace_selector, Feed::namespaces().kind);
        let name = &self.parent.namespace;
        if selector.is_empty() || name.is_empty() {
            return Some(true);
        }
        let key = ObjectKey::new("", &kind.kind, "", name);
        match self.premise(Need::Object(kind, key))? {
            Fact::Found(Found::Object(namespace)) => Some(selector.matches(&namespace.view())),
            // It has a parent in it, so the watch is behind.
            _ => None,
        }
    }

    fn follow_all(&mut self) {
        let used = self.used;
        if let Some(fault) = &used.fault {
            return self.report(Reason::Malformed, Severity::Warn, None, fault.clone());
        }
        self.resolution.is_followed = true;
        for (index, (reference, asked)) in
            used.tracker.references.iter().zip(&used.asked).enumerate()
        {
            self.index = Some(index);
            let asked = asked
                .as_ref()
                .map(Cow::Borrowed)
                .or_else(|| self.ask_now(reference).map(Cow::Owned));
            let resolved = asked.and_then(|asked| self.follow(reference, &asked));
            self.resolution.is_enumerated &= resolved.is_some();
            self.resolution
                .references
                .push(resolved.unwrap_or(Resolved { applies: true, ..Resolved::default() }));
        }
    }

    /// `None` while an earlier reference that it reads is not settled.
    fn ask_now(&self, reference: &Reference) -> Option<Asked> {
        let is_read = |name: &str| {
            let path = format!("related.{name}");
            reference.programs().any(|program| {
                program.reads(&path) || program.paths().any(|read| read == "related")
            })
        };
        let earlier = self.resolution.each().filter(|(earlier, _)| is_read(&earlier.spec.name));
        let lists = earlier.map(|(earlier, resolved)| {
            resolved.is_settled.then(|| (earlier.spec.name.clone(), resolved.related()))
        });
        let related: Value = lists.collect::<Option<_>>()?;
        Some(references::collect(
            reference,
            &self.parent.namespace,
            Inputs { object: &self.used.object, related: &related },
        ))
    }

    /// `None` if its candidates cannot be told yet.
    fn follow(&mut self, reference: &Reference, asked: &Asked) -> Option<Resolved> {
        for fault in &asked.faults {
            self.report(Reason::Malformed, Severity::Warn, None, fault.clone());
        }
        let mut resolved =
            Resolved { applies: asked.applies, is_settled: true, ..Resolved::default() };
        for ask in &asked.asks {
            let namespaced = self.is_namespaced(&reference.kind)?;
            if let Some(feed) = reference.selection() {
                self.select(reference, feed, ask, namespaced, &mut resolved)?;
                continue;
            }
            let trials = self.try_in_order(reference, ask, namespaced);
            // What is known of the others stands, so that all grants are asked for at once.
            self.resolution.is_enumerated &= trials.is_some();
            resolved.is_settled &= trials.is_some();
            resolved.trials.extend(trials.into_iter().flatten());
        }
        resolved.is_settled &= !resolved
            .trials
            .iter()
            .any(|trial| matches!(trial.outcome, Outcome::Unread | Outcome::Failed(_)));
        for trial in resolved.trials.iter().filter(|_| reference.is_input()) {
            self.check_keys(reference, trial);
        }
        Some(resolved)
    }

    /// Only absence moves on to the next tier. `None` while a grant is not known.
    fn try_in_order(
        &mut self,
        reference: &Reference,
        ask: &Ask,
        namespaced: bool,
    ) -> Option<Vec<Trial>> {
        let mut trials: Vec<Trial> = Vec::new();
        for candidate in &ask.candidates {
            let namespace = if namespaced { candidate.namespace.as_str() } else { "" };
            let key = ObjectKey::new(
                reference.kind.group(),
                &reference.kind.kind,
                namespace,
                &candidate.name,
            );
            if namespaced && namespace.is_empty() {
                let text = format!(
                    "names no namespace, and neither does the reference `{}`",
                    reference.spec.name
                );
                self.report(Reason::Malformed, Severity::Warn, Some(ask), text);
                return Some(trials);
            }
            let is_needed = trials.iter().all(|trial| matches!(trial.outcome, Outcome::Absent));
            if !self.may_reach(reference, candidate, &key)? {
                if is_needed {
                    self.report(
                        Reason::Forbidden,
                        reference.spec.when_forbidden,
                        Some(ask),
                        refusal(reference.spec.reach, &key),
                    );
                }
                trials.push(trial(ask, key, Outcome::OutOfReach));
                return Some(trials);
            }
            let outcome =
                if is_needed { self.look_up(&reference.kind, &key) } else { Outcome::Shadowed };
            trials.push(trial(ask, key, outcome));
        }
        if reference.is_input()
            && ask.required_keys.is_some()
            && trials.iter().all(|trial| matches!(trial.outcome, Outcome::Absent))
        {
            let places: Vec<_> = trials.iter().map(|trial| trial.key.to_string()).collect();
            let text = match places.as_slice() {
                [only] => format!("{only} does not exist"),
                all => format!(
                    "none of these exists for `{}`: {}",
                    reference.spec.name,
                    all.join(", ")
                ),
            };
            self.report(Reason::Missing, reference.when_missing(), None, text);
        }
        Some(trials)
    }

    fn look_up(&mut self, kind: &TypeRef, key: &ObjectKey) -> Outcome {
        match (self.source)(&Need::Object(kind.clone(), key.clone())) {
            Some(Fact::Found(Found::Object(related))) => Outcome::Chosen(related),
            Some(Fact::Absent) => Outcome::Absent,
            Some(Fact::Failed(cause)) => {
                self.report(
                    Reason::Unreadable,
                    Severity::Warn,
                    None,
                    format!("cannot read {key}: {cause}"),
                );
                Outcome::Failed(cause)
            }
            _ => Outcome::Unread,
        }
    }

    fn select(
        &mut self,
        reference: &Reference,
        feed: &Arc<Feed>,
        ask: &Ask,
        namespaced: bool,
        resolved: &mut Resolved,
    ) -> Option<()> {
        let candidate = ask.candidates.first()?;
        let namespace = if namespaced { candidate.namespace.as_str() } else { "" };
        let any = ObjectKey::new(feed.kind.group(), &feed.kind.kind, namespace, "");
        if !self.may_reach(reference, candidate, &any)? {
            let within = if namespace.is_empty() { "the whole cluster" } else { namespace };
            let text = format!("selecting a {} in {within} is out of the parent's reach", any.kind);
            self.report(Reason::Forbidden, reference.spec.when_forbidden, None, text);
            return Some(());
        }
        resolved.selected_in = Some(namespace.to_owned());
        let Some(found) = self.read(&Need::Selection(feed.clone(), namespace.to_owned())) else {
            resolved.is_settled = false;
            return Some(());
        };
        let mut members = members_of(found);
        if let Some(selector) = reference.among_namespaces() {
            let all = self.premise(Need::Selection(Arc::new(Feed::namespaces()), String::new()))?;
            let all = members_of(all).into_iter();
            let chosen: HashSet<_> = all
                .filter(|namespace| selector.matches(&namespace.view()))
                .map(|namespace| namespace.key.name.clone())
                .collect();
            members.retain(|member| !namespaced || chosen.contains(&member.key.namespace));
        }
        members.sort_by(|one, two| one.key.cmp(&two.key));
        // Selecting nothing is normal, unless the Tracker says what to do about it.
        if let (true, Some(severity)) = (members.is_empty(), reference.spec.when_missing) {
            let within =
                if namespace.is_empty() { String::new() } else { format!(" in {namespace}") };
            self.report(
                Reason::Missing,
                severity,
                None,
                format!("no {}{within} matches {}", feed.kind.kind, feed.selector),
            );
        }
        resolved.trials.extend(
            members
                .into_iter()
                .map(|member| trial(ask, member.key.clone(), Outcome::Chosen(member))),
        );
        Some(())
    }

    fn check_keys(&mut self, reference: &Reference, trial: &Trial) {
        let Some(related) = trial.chosen().filter(|_| reference.kind.holds_data()) else {
            return;
        };
        for key in
            trial.required_keys.iter().flatten().filter(|key| related.content.value(key).is_none())
        {
            self.report(
                Reason::Missing,
                reference.when_missing(),
                None,
                format!("{} has no key {key:?}", trial.key),
            );
        }
    }

    fn may_reach(
        &mut self,
        reference: &Reference,
        candidate: &Candidate,
        key: &ObjectKey,
    ) -> Option<bool> {
        Some(match scope::access(self.parent, key, candidate.is_fixed, reference.spec.reach) {
            Access::Allowed => true,
            Access::Refused => false,
            Access::IfGranted => match self
                .premise(Need::Selection(Arc::new(Feed::grants()), key.namespace.clone()))?
            {
                Fact::Found(Found::Selection(grants)) => {
                    grants.iter().any(|grant| scope::grants(&grant.view(), self.parent, key))
                }
                _ => false,
            },
        })
    }

    /// A kind that is not installed has no objects, in a namespace or not.
    fn is_namespaced(&mut self, kind: &TypeRef) -> Option<bool> {
        if kind.holds_data() || kind.is_namespace() {
            return Some(kind.holds_data());
        }
        Some(!matches!(
            self.read(&Need::Scope(kind.clone()))?,
            Fact::Found(Found::Scope { namespaced: false })
        ))
    }

    fn premise(&mut self, need: Need) -> Option<Fact<Found>> {
        let found = self.read(&need);
        self.resolution.premises.push(need);
        found
    }

    /// `None` unless it is known to be there or not.
    fn read(&mut self, need: &Need) -> Option<Fact<Found>> {
        match (self.source)(need)? {
            known @ (Fact::Found(_) | Fact::Absent) => Some(known),
            Fact::Failed(cause) => {
                let kind = match need {
                    Need::Scope(kind) | Need::Object(kind, _) => kind,
                    Need::Selection(feed, _) => &feed.kind,
                };
                self.report(
                    Reason::Unreadable,
                    Severity::Warn,
                    None,
                    format!("cannot read {kind}: {cause}"),
                );
                None
            }
        }
    }

    fn report(&mut self, reason: Reason, severity: Severity, ask: Option<&Ask>, text: String) {
        let place = ask.map(|ask| ask.place.clone());
        let tracker = &self.used.tracker;
        let is_needed = |reference: &Reference| {
            reference.wakes() && (severity > Severity::Allow || reference.has_hits())
        };
        let holds_restart = reason == Reason::Missing
            && tracker.stamp().is_some_and(|stamp| stamp.restarts)
            && self.index.is_some_and(|index| is_needed(&tracker.references[index]));
        self.resolution.problems.push(Problem {
            reference: self.index,
            reason,
            severity,
            holds_restart,
            place,
            text,
        });
    }
}

fn members_of(selection: Fact<Found>) -> Vec<Arc<Related>> {
    if let Fact::Found(Found::Selection(members)) = selection { members } else { Vec::new() }
}

fn trial(ask: &Ask, key: ObjectKey, outcome: Outcome) -> Trial {
    Trial {
        id: ObjectId::of(&key),
        key,
        outcome,
        used_keys: ask.used_keys.clone(),
        required_keys: ask.required_keys.clone(),
    }
}

/// It must read the same whether or not the object exists.
fn refusal(reach: Reach, key: &ObjectKey) -> String {
    match reach {
        _ if key.namespace.is_empty() => {
            format!("{key} is outside the parent's namespace, so it is not tracked")
        }
        Reach::Granted => {
            format!("{key} is in another namespace, and no ReferenceGrant there allows it")
        }
        _ => format!("{key} is in another namespace, so it is not tracked"),
    }
}

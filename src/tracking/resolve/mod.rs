//! Following a parent's references, one after the other.

pub(super) mod indexed;
pub(super) mod query;
pub(super) mod resolution;
pub(super) mod scope;
pub(super) mod selection;

use std::{
    borrow::Cow,
    collections::HashSet,
    sync::{Arc, OnceLock},
};

use serde_json::Value;

use crate::{
    api::{
        Fact, ObjectKey, TypeRef,
        tracker::{Reach, Severity},
    },
    cel::Allowance,
    tracking::{
        CandidateResult, CandidateState, NamePattern, ObjectId, Query, QueryResult, Reason,
        Reference, ReferenceProblem, Related, Resolution, Selection, Source, WatchSpec,
        extract::{
            parent::TrackerMatch,
            references::{self, Candidate, ExtractedRef, Extraction, Inputs, MAX_REFS, Matching},
        },
        resolve::{
            resolution::Resolved,
            scope::Access,
            selection::{Candidates, Terms},
        },
    },
};

pub(in crate::tracking) fn resolve(
    parent: &ObjectKey,
    matched: &TrackerMatch,
    source: Source<'_>,
    allowance: Option<&Allowance>,
) -> Resolution {
    let resolution = Resolution {
        tracker: matched.tracker.clone(),
        applies: true,
        is_leaving: !matched.is_selected,
        is_followed: false,
        is_enumerated: true,
        references: Vec::new(),
        problems: Vec::new(),
        premises: Vec::new(),
    };
    let mut resolver = Resolver { parent, matched, source, allowance, resolution, index: None };
    match resolver.is_in_selected_namespace() {
        Some(true) => resolver.follow_all(),
        Some(false) if matched.has_finalizer => {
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
    matched: &'a TrackerMatch,
    source: Source<'a>,
    allowance: Option<&'a Allowance>,
    resolution: Resolution,
    /// Of the reference at hand.
    index: Option<usize>,
}

impl Resolver<'_> {
    /// A cluster-scoped parent is in none, and passes.
    fn is_in_selected_namespace(&mut self) -> Option<bool> {
        let (selector, kind) =
            (&self.matched.tracker.namespace_selector, WatchSpec::namespaces().kind);
        let name = &self.parent.namespace;
        if selector.is_empty() || name.is_empty() {
            return Some(true);
        }
        let key = ObjectKey::new("", &kind.kind, "", name);
        match self.premise(Query::Object(kind, key))? {
            Fact::Found(QueryResult::Object(namespace)) => {
                Some(selector.matches(&namespace.view()))
            }
            // It has a parent in it, so the watch is behind.
            _ => None,
        }
    }

    fn follow_all(&mut self) {
        let matched = self.matched;
        if let Some(fault) = &matched.fault {
            return self.report(Reason::Malformed, Severity::Warn, None, fault.clone());
        }
        self.resolution.is_followed = true;
        if let Some(cause) = matched.delay_fault() {
            let text = format!("`delayExpression`: {cause}; restarts are not delayed");
            self.report(Reason::Malformed, Severity::Warn, None, text);
        }
        for (index, (reference, extraction)) in
            matched.tracker.references.iter().zip(&matched.extraction).enumerate()
        {
            self.index = Some(index);
            let extraction = extraction
                .as_ref()
                .map(Cow::Borrowed)
                .or_else(|| self.extract_now(reference).map(Cow::Owned));
            let resolved = extraction.and_then(|extraction| self.follow(reference, &extraction));
            self.resolution.is_enumerated &= resolved.is_some();
            self.resolution
                .references
                .push(resolved.unwrap_or(Resolved { applies: true, ..Resolved::default() }));
        }
    }

    /// `None` while an earlier reference that it reads is not settled.
    fn extract_now(&self, reference: &Reference) -> Option<Extraction> {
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
            &Inputs::new(&self.matched.kept.to_tree(), &related, self.allowance),
        ))
    }

    /// `None` if its candidates cannot be told yet.
    fn follow(&mut self, reference: &Reference, extraction: &Extraction) -> Option<Resolved> {
        for fault in &extraction.faults {
            self.report(Reason::Malformed, Severity::Warn, None, fault.clone());
        }
        let mut resolved =
            Resolved { applies: extraction.applies, is_settled: true, ..Resolved::default() };
        let mut named = Vec::new();
        for extracted in &extraction.refs {
            let namespaced = self.is_namespaced(&reference.kind)?;
            if let Some(watch_spec) = reference.selection() {
                self.select(reference, watch_spec, extracted, namespaced, &mut resolved)?;
                continue;
            }
            let results = match &extracted.matching {
                Some(matching) => self.try_matching(reference, extracted, matching, named.len()),
                None => self.try_in_order(reference, extracted, namespaced),
            };
            // What is known of the others stands, so that all grants are asked for at once.
            self.resolution.is_enumerated &= results.is_some();
            resolved.is_settled &= results.is_some();
            named.extend(results.into_iter().flatten());
        }
        if !named.is_empty() {
            resolved.is_settled &= !named.iter().any(|result| {
                matches!(result.state, CandidateState::Unread | CandidateState::Failed(_))
            });
            resolved.candidates = self.with_exemptions(reference, named);
        }
        if reference.is_input() && reference.kind.holds_data() {
            for result in resolved.candidates.incomplete() {
                self.report_missing_keys(reference, result);
            }
        }
        for cause in resolved.candidates.faults() {
            let text = format!("`restartWhen` of the reference `{}`: {cause}", reference.spec.name);
            self.report(Reason::Malformed, Severity::Warn, None, text);
        }
        Some(resolved)
    }

    /// An object that `restartWhen` fails on is not exempt: a needless restart is the lesser harm.
    fn with_exemptions(&self, reference: &Reference, mut all: Vec<CandidateResult>) -> Candidates {
        let mut faults = Vec::new();
        for result in &mut all {
            if let (Some(condition), Some(related)) = (&reference.restart_when, result.chosen()) {
                let holds_for = |object: &Value| {
                    Inputs::new(object, &Value::Null, self.allowance).holds(Some(condition))
                };
                let holds = holds_for(&related.view());
                let last_exempt =
                    related.earlier.iter().find(|it| holds_for(&it.view()) == Ok(false));
                let keys = result.used_keys.as_deref();
                result.was_exempt =
                    last_exempt.is_some_and(|it| it.content.agrees_with(&related.content, keys));
                result.is_exempt = holds == Ok(false);
                faults.extend(holds.err());
            }
        }
        Candidates::new(all, faults)
    }

    /// Each matching name is an optional candidate. `None` while the names are not known.
    fn try_matching(
        &mut self,
        reference: &Reference,
        extracted: &ExtractedRef,
        matching: &Matching,
        earlier: usize,
    ) -> Option<Vec<CandidateResult>> {
        let (kind, place) = (&reference.kind, extracted.candidates.first()?);
        let key_of = |name| ObjectKey::new("", &kind.kind, &place.namespace, name);
        if place.namespace.is_empty() || !self.may_reach(reference, place, &key_of(""))? {
            let text = "a pattern needs one namespace that is in the parent's reach".to_owned();
            self.report(Reason::Forbidden, reference.spec.when_forbidden, Some(extracted), text);
            return Some(Vec::new());
        }
        let (namespace, source) = (place.namespace.clone(), matching.pattern.clone());
        let pattern = Arc::new(NamePattern { kind: kind.clone(), namespace, source });
        let Fact::Found(QueryResult::Names(mut names)) = self.premise(Query::Names(pattern))?
        else {
            return Some(Vec::new());
        };
        names.retain(|name| !matching.excluded.contains(name));
        let room = MAX_REFS.saturating_sub(earlier);
        if names.len() > room {
            let text = format!("only the first {MAX_REFS} objects of a reference are tracked");
            self.report(Reason::Malformed, Severity::Warn, Some(extracted), text);
        }
        let results = names.iter().take(room).map(|name| {
            let state = self.look_up(kind, &key_of(name));
            candidate_result(extracted, key_of(name), state)
        });
        Some(results.collect())
    }

    /// Only absence moves on to the next tier. `None` while a grant is not known.
    fn try_in_order(
        &mut self,
        reference: &Reference,
        extracted: &ExtractedRef,
        namespaced: bool,
    ) -> Option<Vec<CandidateResult>> {
        let mut results: Vec<CandidateResult> = Vec::new();
        for candidate in &extracted.candidates {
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
                self.report(Reason::Malformed, Severity::Warn, Some(extracted), text);
                return Some(results);
            }
            let is_needed =
                results.iter().all(|result| matches!(result.state, CandidateState::Absent));
            if !self.may_reach(reference, candidate, &key)? {
                if is_needed {
                    self.report(
                        Reason::Forbidden,
                        reference.spec.when_forbidden,
                        Some(extracted),
                        refusal(reference.spec.reach, &key),
                    );
                }
                results.push(candidate_result(extracted, key, CandidateState::OutOfReach));
                return Some(results);
            }
            let state = if is_needed {
                self.look_up(&reference.kind, &key)
            } else {
                CandidateState::Shadowed
            };
            results.push(candidate_result(extracted, key, state));
        }
        if reference.is_input()
            && extracted.required_keys.is_some()
            && results.iter().all(|result| matches!(result.state, CandidateState::Absent))
        {
            let places: Vec<_> = results.iter().map(|result| result.key.to_string()).collect();
            let text = match places.as_slice() {
                [only] => format!("{only} does not exist"),
                all => format!(
                    "none of these exists for `{}`: {}",
                    reference.spec.name,
                    all.join(", ")
                ),
            };
            self.report_missing(reference.when_missing(), extracted.keys_to_start.is_some(), text);
        }
        Some(results)
    }

    fn look_up(&mut self, kind: &TypeRef, key: &ObjectKey) -> CandidateState {
        match (self.source)(&Query::Object(kind.clone(), key.clone())) {
            Some(Fact::Found(QueryResult::Object(related))) => CandidateState::Chosen(related),
            Some(Fact::Absent) => CandidateState::Absent,
            Some(Fact::Failed(cause)) => {
                self.report(
                    Reason::Unreadable,
                    Severity::Warn,
                    None,
                    format!("cannot read {key}: {cause}"),
                );
                CandidateState::Failed(cause.text)
            }
            _ => CandidateState::Unread,
        }
    }

    fn select(
        &mut self,
        reference: &Reference,
        watch_spec: &Arc<WatchSpec>,
        extracted: &ExtractedRef,
        namespaced: bool,
        resolved: &mut Resolved,
    ) -> Option<()> {
        let candidate = extracted.candidates.first()?;
        let namespace = if namespaced { candidate.namespace.as_str() } else { "" };
        let any = ObjectKey::new(watch_spec.kind.group(), &watch_spec.kind.kind, namespace, "");
        if !self.may_reach(reference, candidate, &any)? {
            let within = if namespace.is_empty() { "the whole cluster" } else { namespace };
            let text = format!("selecting a {} in {within} is out of the parent's reach", any.kind);
            self.report(Reason::Forbidden, reference.spec.when_forbidden, None, text);
            return Some(());
        }
        resolved.selected_in = Some(namespace.to_owned());
        let Some(found) = self.read(&Query::Selection(watch_spec.clone(), namespace.to_owned()))
        else {
            resolved.is_settled = false;
            return Some(());
        };
        let mut members = members_of(found);
        if let Some(selector) = reference.among_namespaces() {
            let all =
                self.premise(Query::Selection(Arc::new(WatchSpec::namespaces()), String::new()))?;
            let chosen: HashSet<_> = members_of(all)
                .iter()
                .filter(|namespace| selector.matches(&namespace.view()))
                .map(|namespace| namespace.key.name.clone())
                .collect();
            let is_chosen =
                |member: &&Arc<Related>| !namespaced || chosen.contains(&member.key.namespace);
            members = members.iter().filter(is_chosen).cloned().collect();
        }
        // Selecting nothing is normal, unless the Tracker says what to do about it.
        if let (true, Some(severity)) = (members.is_empty(), reference.spec.when_missing) {
            let within =
                if namespace.is_empty() { String::new() } else { format!(" in {namespace}") };
            self.report_missing(
                severity,
                reference.may_stop_pods(),
                format!("no {}{within} matches {}", watch_spec.kind.kind, watch_spec.selector),
            );
        }
        let terms = Terms::of(reference, extracted);
        resolved.candidates = members.candidates(&terms).unwrap_or_else(|| {
            let results = members.iter().map(|member| {
                let state = CandidateState::Chosen(member.clone());
                candidate_result(extracted, member.key.clone(), state)
            });
            let candidates = self.with_exemptions(reference, results.collect());
            // A fault may only mean that this review's allowance has run out.
            if self.allowance.is_none() || candidates.faults().is_empty() {
                members.remember(terms, &candidates);
            }
            candidates
        });
        Some(())
    }

    fn report_missing_keys(&mut self, reference: &Reference, result: &CandidateResult) {
        for key in result.missing_keys() {
            self.report_missing(
                reference.when_missing(),
                result.keys_to_start.iter().flatten().any(|needed| needed == key),
                format!("{} has no key {key:?}", result.key),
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
                .premise(Query::Selection(Arc::new(WatchSpec::grants()), key.namespace.clone()))?
            {
                Fact::Found(QueryResult::Selection(grants)) => {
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
            self.read(&Query::Scope(kind.clone()))?,
            Fact::Found(QueryResult::Scope { namespaced: false })
        ))
    }

    fn premise(&mut self, query: Query) -> Option<Fact<QueryResult>> {
        let found = self.read(&query);
        self.resolution.premises.push(query);
        found
    }

    /// `None` unless it is known to be there or not.
    fn read(&mut self, query: &Query) -> Option<Fact<QueryResult>> {
        match (self.source)(query)? {
            known @ (Fact::Found(_) | Fact::Absent) => Some(known),
            Fact::Failed(cause) => {
                let kind = match query {
                    Query::Scope(kind) | Query::Object(kind, _) => kind,
                    Query::Selection(watch_spec, _) => &watch_spec.kind,
                    Query::Names(pattern) => &pattern.kind,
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

    fn report(
        &mut self,
        reason: Reason,
        severity: Severity,
        extracted: Option<&ExtractedRef>,
        text: String,
    ) {
        let place = extracted.map(|extracted| extracted.place.clone());
        self.resolution.problems.push(ReferenceProblem {
            reference: self.index,
            reason,
            severity,
            holds_restart: false,
            place,
            text,
        });
    }

    fn report_missing(&mut self, severity: Severity, stops_pods: bool, text: String) {
        self.resolution.problems.push(ReferenceProblem {
            reference: self.index,
            reason: Reason::Missing,
            severity,
            holds_restart: stops_pods && self.matched.workload.is_some(),
            place: None,
            text,
        });
    }
}

fn members_of(selection: Fact<QueryResult>) -> Selection {
    if let Fact::Found(QueryResult::Selection(members)) = selection {
        members
    } else {
        Selection::default()
    }
}

fn candidate_result(
    extracted: &ExtractedRef,
    key: ObjectKey,
    state: CandidateState,
) -> CandidateResult {
    CandidateResult {
        id: ObjectId::of(&key),
        key,
        state,
        used_keys: extracted.used_keys.clone(),
        required_keys: extracted.required_keys.clone(),
        keys_to_start: extracted.keys_to_start.clone(),
        is_exempt: false,
        was_exempt: false,
        used_content: OnceLock::new(),
        tag: OnceLock::new(),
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

//! One pass of the background audit: judge each object, count it, and update its report.

use std::{
    collections::{BTreeMap, BTreeSet},
    convert::Infallible,
    sync::Arc,
};

use jiff::Timestamp;

use super::{
    judge::{Judge, Judgement},
    pace::Pace,
    plan::{Unread, group_of},
    report::Report,
    reports::{Progress, Reports},
    tally::Tally,
    walk::{Scope, Visit, Walk},
};
use crate::{
    admission::{Catalog, Definitions},
    api::{
        AuditStatus, TypeRef, object,
        review::{Operation, Request, UserInfo},
    },
    cluster::{Installation, LiveCluster, Resource, SharedIndex},
    definitions::with_rule_to_add,
    policy::{Binding, Effect},
};

/// What a pass is given.
pub(super) struct Order<'a> {
    pub(super) installation: &'a Arc<Installation>,
    pub(super) definitions: &'a Definitions,
    pub(super) exempt_namespaces: &'a BTreeSet<String>,
    /// By policy.
    pub(super) earlier: BTreeMap<String, AuditStatus>,
    pub(super) report_kinds: &'a [Resource],
    pub(super) max_writes: usize,
    pub(super) now: Timestamp,
}

pub(super) struct Outcome {
    pub(super) policies: BTreeMap<String, AuditStatus>,
    pub(super) objects: usize,
    pub(super) reports: Progress,
}

struct Pass<'a> {
    pace: Pace,
    tallies: BTreeMap<String, Tally>,
    reports: Reports<'a>,
    /// The kinds with an object that could not be decoded. The sweep leaves their reports.
    undecoded: BTreeSet<TypeRef>,
    objects: usize,
}

pub(super) async fn run(mut order: Order<'_>) -> Outcome {
    let Order { installation, definitions, exempt_namespaces, now, .. } = order;
    let client = &installation.client;
    let mut pace = Pace::new();
    let catalog = Catalog::new(definitions.clone());
    let judging = catalog.validations().filter(|binding| judges_creation(binding));
    let tallies = policies_of(judging)
        .into_iter()
        .map(|name| (name.to_owned(), Tally::after(order.earlier.remove(name).unwrap_or_default())))
        .collect();
    let reports = Reports::load(client, order.report_kinds, order.max_writes, &mut pace).await;
    let facts = LiveCluster::new(installation.clone(), SharedIndex::default());
    let judge = &Judge::new(facts.with_catalog(Catalog::new(definitions.clone())));
    let scope = Scope::Background { exempt_namespaces };
    let walk = Walk { client, judge, scope, user: &auditor(), now };
    let mut pass = Pass { pace, tallies, reports, undecoded: BTreeSet::new(), objects: 0 };
    let visit = async |visit: Visit<'_>| {
        pass.take(visit).await;
        Ok::<_, Infallible>(())
    };
    let Ok(()) = walk.run(&catalog, visit).await;
    pass.finish().await
}

impl Pass<'_> {
    async fn take(&mut self, visit: Visit<'_>) {
        match visit {
            Visit::Reading(_) => self.pace.after_request().await,
            Visit::Judged { resource, request, judgement } => {
                self.count(&resource.kind, request, judgement).await;
            }
            Visit::Undecoded { resource, catalog, name } => {
                self.undecoded.insert(resource.kind.clone());
                let cause = format!("{name} is nested too deeply");
                for policy in policies_of(catalog.validations()) {
                    if let Some(tally) = self.tallies.get_mut(policy) {
                        tally.add_missed(&resource.kind, &name.namespace, &name.name, &cause);
                    }
                }
            }
            Visit::Unread { what, catalog, cause } => {
                self.note_unread(catalog, &what, what.explain(&cause));
            }
            Visit::Finished(_) => {}
        }
        self.pace.after_object().await;
    }

    async fn count(&mut self, kind: &TypeRef, request: &Request, judgement: Judgement) {
        self.objects += 1;
        let object = &request.object.header();
        let mut findings = judgement.verdict.map(|verdict| verdict.findings).unwrap_or_default();
        // Lanyard's own check of definitions is no policy.
        findings.retain(|finding| self.tallies.contains_key(&finding.source));

        let mut counted = BTreeSet::new();
        for finding in findings.iter().filter(|finding| finding.effect != Effect::Excused) {
            if counted.insert(finding.source.as_str())
                && let Some(tally) = self.tallies.get_mut(&finding.source)
            {
                tally.add_violation(kind, object, &finding.message);
            }
        }
        let mut unjudged = Vec::new();
        for (binding, cause) in &judgement.left_out {
            let policy = binding.policy.name.as_str();
            unjudged.push(policy);
            if counted.insert(policy)
                && let Some(tally) = self.tallies.get_mut(policy)
            {
                let cause = with_rule_to_add(cause.to_string(), "get, list, watch");
                tally.add_missed(kind, object::namespace(object), object::name(object), &cause);
            }
        }
        self.reports.update(Report::new(object, &findings), &unjudged, &mut self.pace).await;
    }

    fn note_unread(&mut self, catalog: &Catalog, unread: &Unread, problem: String) {
        let is_list = matches!(unread, Unread::Kind(_));
        let problem = if is_list { with_rule_to_add(problem, "list") } else { problem };
        let affected = catalog.validations().filter(|binding| match unread {
            Unread::Version(version) => binding.footprint().touches_group(group_of(version)),
            _ => true,
        });
        for policy in policies_of(affected) {
            if let Some(tally) = self.tallies.get_mut(policy) {
                tally.add_unread(unread, &problem);
            }
        }
    }

    async fn finish(mut self) -> Outcome {
        let is_unjudged = |kind: &TypeRef, policy: &str| {
            self.tallies.get(policy).is_some_and(|tally| {
                tally.has_not_read(&kind.api_version, &kind.kind) || self.undecoded.contains(kind)
            })
        };
        self.reports.sweep(is_unjudged, &mut self.pace).await;
        let end = Timestamp::now();
        Outcome {
            policies: self.tallies.into_iter().map(|(name, it)| (name, it.finish(end))).collect(),
            objects: self.objects,
            reports: self.reports.progress,
        }
    }
}

fn policies_of<'a>(bindings: impl Iterator<Item = &'a Arc<Binding>>) -> BTreeSet<&'a str> {
    bindings.map(|binding| binding.policy.name.as_str()).collect()
}

/// A policy on updates or deletes alone has nothing to say of a stored object, not even "clean".
fn judges_creation(binding: &Binding) -> bool {
    let rules = binding.footprint().rules;
    rules.iter().flat_map(|rule| &rule.operations).any(|it| it.covers(Operation::Create))
}

/// The default user of `lanyard audit`, so that the two agree.
fn auditor() -> UserInfo {
    UserInfo {
        username: "lanyard-check".to_owned(),
        groups: vec!["system:authenticated".to_owned()],
        ..UserInfo::default()
    }
}

//! One pass of the background audit: judge each object, count it, and update its report.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use jiff::Timestamp;

use super::{
    judge::{Judge, request_for},
    pace::{PAGE_SIZE, Pace},
    plan::{Plan, Unread, group_of},
    report::Report,
    reports::{Progress, Reports},
    tally::Tally,
};
use crate::{
    admission::{Catalog, Definitions, Phase, ReviewInput},
    api::{
        AuditStatus, TypeRef, object,
        review::{Operation, UserInfo},
    },
    cluster::{Client, Filter, Installation, LiveCluster, Resource, SharedIndex, openreports},
    compact::Compact,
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
    client: &'a Client,
    exempt_namespaces: &'a BTreeSet<String>,
    judge: Judge,
    user: UserInfo,
    now: Timestamp,
    pace: Pace,
    tallies: BTreeMap<String, Tally>,
    reports: Reports<'a>,
    /// The kinds with an object that could not be decoded. The sweep leaves their reports.
    undecoded: BTreeSet<TypeRef>,
    objects: usize,
}

pub(super) async fn run(mut order: Order<'_>) -> Outcome {
    let Order { installation, definitions, exempt_namespaces, now, .. } = order;
    let (client, mut pace) = (&installation.client, Pace::new());
    let catalog = Catalog::new(definitions.clone());
    let judging = catalog.validations().filter(|binding| judges_creation(binding));
    let tallies = policies_of(judging)
        .into_iter()
        .map(|name| (name.to_owned(), Tally::after(order.earlier.remove(name).unwrap_or_default())))
        .collect();
    let reports = Reports::load(client, order.report_kinds, order.max_writes, &mut pace).await;
    let facts = LiveCluster::new(installation.clone(), SharedIndex::default());
    let mut pass = Pass {
        client,
        exempt_namespaces,
        judge: Judge::new(facts.with_catalog(Catalog::new(definitions.clone()))),
        user: auditor(),
        now,
        pace,
        tallies,
        reports,
        undecoded: BTreeSet::new(),
        objects: 0,
    };
    let Plan { targets, failures } = Plan::discover(client, &catalog).await;
    for (unread, problem) in failures {
        let affected = catalog.validations().filter(|binding| match &unread {
            Unread::Version(version) => binding.footprint().touches_group(group_of(version)),
            _ => true,
        });
        pass.note_unread(&policies_of(affected), &unread, &problem);
    }
    for (resource, mut catalog) in targets {
        // The loop reports the Trackers' own problems. And a report on a report would have no end.
        catalog.tracked.clear();
        if catalog.validations().next().is_some() && !openreports::is_report(&resource) {
            pass.scan(&resource, &catalog).await;
        }
    }
    pass.finish().await
}

impl Pass<'_> {
    async fn scan(&mut self, resource: &Resource, catalog: &Catalog) {
        let (kind, filter) = (&resource.kind, Filter::default());
        let policies = policies_of(catalog.validations());
        let mut pages = self.client.pages(resource, &filter).of_size(PAGE_SIZE);
        loop {
            let page = match pages.next().await {
                Ok(Some(page)) => page,
                Ok(None) => return,
                Err(cause) => {
                    let problem = with_rule_to_add(format!("cannot list {kind}: {cause}"), "list");
                    return self.note_unread(&policies, &Unread::Kind(kind.clone()), &problem);
                }
            };
            self.pace.after_request().await;
            for object in page {
                match object {
                    Ok(object) => self.judge(resource, catalog, object).await,
                    Err(name) => {
                        self.undecoded.insert(kind.clone());
                        let cause = format!("{name} is nested too deeply");
                        for policy in &policies {
                            if let Some(tally) = self.tallies.get_mut(*policy) {
                                tally.add_missed(kind, &name.namespace, &name.name, &cause);
                            }
                        }
                    }
                }
                self.pace.after_object().await;
            }
        }
    }

    async fn judge(&mut self, resource: &Resource, catalog: &Catalog, object: Compact) {
        let request = &request_for(object, resource, &self.user);
        if self.exempt_namespaces.contains(&request.namespace) {
            return;
        }
        self.objects += 1;
        let (kind, object, now) = (&resource.kind, &request.object.header(), self.now);
        let input =
            ReviewInput { phase: Phase::Validate, route: None, request, now, allowance: None };
        let judgement = self.judge.judge(catalog, input).await;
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
                let cause = with_rule_to_add(cause.clone(), "get, list, watch");
                tally.add_missed(kind, object::namespace(object), object::name(object), &cause);
            }
        }
        self.reports.update(Report::new(object, &findings), &unjudged, &mut self.pace).await;
    }

    fn note_unread(&mut self, policies: &BTreeSet<&str>, unread: &Unread, problem: &str) {
        for policy in policies {
            if let Some(tally) = self.tallies.get_mut(*policy) {
                tally.add_unread(unread, problem);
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

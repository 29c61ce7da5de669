//! The definitions in force, arranged for deciding.

use std::{borrow::Cow, collections::BTreeMap, sync::Arc};

use super::{
    ClusterCache, Decision, Definitions, Lookups, Phase, ReviewInput, WebhookGroup,
    bindings::BindingIndex, builtin::BuiltinChecks, expand, facts::ReviewFacts,
};
use crate::{
    api::{TypeRef, review::Request, schema::defaults},
    compact::{self, Compact, View},
    policy::{self, Binding, Context, Expansion, Verdict},
    tracking::Tracker,
};

/// How the API server writes the start of Lanyard's entry in `managedFields`.
const OWN_ENTRY: &str = r#""manager":"lanyard""#;

/// Immutable, so that a review sees one version of everything.
#[derive(Default)]
pub(crate) struct Catalog {
    pub(crate) definitions: Definitions,
    /// The Trackers of each parent kind.
    pub(crate) tracked: BTreeMap<TypeRef, Vec<Arc<Tracker>>>,
    mutating: BindingIndex,
    validating: BindingIndex,
}

impl Catalog {
    pub(crate) fn new(definitions: Definitions) -> Self {
        let Definitions { bindings, exceptions, expands_pod_templates, .. } = &definitions;
        let expansions =
            bindings.iter().filter_map(|it| it.expand(*expands_pod_templates, exceptions));
        let validating: Vec<_> = bindings.iter().cloned().chain(expansions.map(Arc::new)).collect();
        Self::validating_by(definitions, &validating)
    }

    /// A copy that validates by only some of its [`validations`](Self::validations) and Trackers.
    pub(crate) fn narrowed(
        &self,
        validating: &[Arc<Binding>],
        trackers: Vec<Arc<Tracker>>,
    ) -> Self {
        Self::validating_by(Definitions { trackers, ..self.definitions.clone() }, validating)
    }

    fn validating_by(definitions: Definitions, validating: &[Arc<Binding>]) -> Self {
        let mut tracked = BTreeMap::<_, Vec<_>>::new();
        for tracker in &definitions.trackers {
            tracked.entry(tracker.parent.clone()).or_default().push(tracker.clone());
        }
        let mutating = BindingIndex::new(&definitions.bindings, Phase::Mutate);
        let validating = BindingIndex::new(validating, Phase::Validate);
        Self { definitions, tracked, mutating, validating }
    }

    /// What an audit judges by: the bindings that validate, and then their expansions.
    pub(crate) fn validations(&self) -> impl Iterator<Item = &Arc<Binding>> {
        let is_about_writes = |binding: &Binding| binding.expansion == Some(Expansion::Impostors);
        self.validating.all().filter(move |it| it.policy.is_audited && !is_about_writes(it))
    }

    /// Only validations can safely run twice.
    pub(crate) fn succeeding(mut self, before: &Self) -> Self {
        self.validating.succeed(&before.validating);
        self
    }

    pub(crate) fn groups(&self, phase: Phase) -> &[WebhookGroup] {
        &self.index(phase).groups
    }

    /// Whether the decision may differ if the objects of this review come without them.
    pub(crate) fn needs_managed_fields(&self, phase: Phase, review: &[u8]) -> bool {
        let has_own_entry = || str::from_utf8(review).is_ok_and(|text| text.contains(OWN_ENTRY));
        self.index(phase).needs_managed_fields
            || phase == Phase::Mutate && !self.tracked.is_empty() && has_own_entry()
    }

    fn index(&self, phase: Phase) -> &BindingIndex {
        match phase {
            Phase::Mutate => &self.mutating,
            Phase::Validate => &self.validating,
        }
    }

    /// Decides with what is known. If `lookups` then has some missing, the decision is of no use.
    pub(crate) fn decide(
        &self,
        input: ReviewInput<'_>,
        view: &dyn ClusterCache,
        lookups: &Lookups,
    ) -> Decision {
        let ReviewInput { phase, route, request, now, allowance } = input;
        let (trackers, user) = (&self.definitions.trackers, &request.user_info);
        let facts = &ReviewFacts { view, trackers, lookups, user, allowance };
        let context = Context::new(request, facts, now)
            .within(allowance)
            .excusing(&self.definitions.exceptions);
        let bindings = self.index(phase).bindings(request, route);
        let checks = BuiltinChecks { route, trackers: self.trackers_for(request), request, facts };
        let mut decision = Decision::default();
        match phase {
            Phase::Mutate => {
                let mut object = policy::mutate(&bindings, &context, &mut decision.verdict);
                if !self.tracked.is_empty() {
                    checks.mutate(&mut object, now, &mut decision.verdict);
                }
                if let Cow::Owned(object) = object {
                    decision.patch = compact::diff(request.object.view(), object.view());
                }
            }
            Phase::Validate => {
                for binding in bindings.iter().filter(|binding| binding.expansion.is_none()) {
                    binding.validate(&context, &mut decision.verdict);
                }
                self.validate_pod_of(request, &bindings, &context, &mut decision.verdict);
                checks.validate(&mut decision.verdict);
            }
        }
        decision
    }

    /// Judges the Pod that a workload would make, as the mutating policies would leave it.
    fn validate_pod_of(
        &self,
        request: &Request,
        bindings: &[&Binding],
        context: &Context<'_>,
        verdict: &mut Verdict,
    ) {
        // A policy that knows workloads too need not say everything twice.
        let has_spoken = |name: &str| verdict.findings.iter().any(|finding| finding.source == name);
        let expansions: Vec<_> = bindings
            .iter()
            .filter(|it| it.expansion.is_some() && !has_spoken(&it.policy.name))
            .collect();
        if expansions.is_empty() {
            return;
        }
        let Some(maker) = expand::maker_of_new_pods(request) else { return };
        let given = expand::pod_request(request, maker, request.object.view());
        for binding in &expansions {
            policy::refuse_evasion(binding, &context.for_pod(&given, View::null()), verdict);
        }
        let admitted = |mut pod: Request| {
            let (mutations, context) =
                (self.mutating.bindings(&pod, None), context.for_pod(&pod, View::null()));
            let mutated = policy::mutate(&mutations, &context, &mut Verdict::default());
            let mut object = defaults::applied(mutated.to_tree());
            defaults::complete_creation(&mut object);
            pod.object = Compact::of(&object);
            pod
        };
        let pod = admitted(given);
        let old = request.old_object.view();
        let previous = if old.is_null() {
            Compact::default()
        } else {
            admitted(expand::pod_request(request, maker, old)).object
        };
        let context = context.for_pod(&pod, previous.view());
        for binding in expansions {
            if binding.expansion == Some(Expansion::All)
                || context.claims_exception(&binding.policy.name)
            {
                binding.validate(&context, verdict);
            }
        }
    }

    pub(crate) fn trackers_for(&self, request: &Request) -> &[Arc<Tracker>] {
        self.tracked.get(&request.kind.type_ref()).map_or(&[], Vec::as_slice)
    }
}

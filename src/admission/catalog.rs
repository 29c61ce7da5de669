//! The definitions in force, arranged for deciding.

use std::{borrow::Cow, collections::BTreeMap, sync::Arc};

use super::{
    ClusterCache, Decision, Definitions, Lookups, Phase, ReviewInput, WebhookGroup,
    bindings::BindingIndex, builtin::BuiltinChecks, facts::ReviewFacts,
};
use crate::{
    api::{TypeRef, review::Request},
    policy::{self, Context},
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
        let mut tracked = BTreeMap::<_, Vec<_>>::new();
        for tracker in &definitions.trackers {
            tracked.entry(tracker.parent.clone()).or_default().push(tracker.clone());
        }
        let [mutating, validating] = [Phase::Mutate, Phase::Validate]
            .map(|phase| BindingIndex::new(&definitions.bindings, phase));
        Self { definitions, tracked, mutating, validating }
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
        let context = Context::new(request, facts, now).within(allowance);
        let bindings = self.index(phase).bindings(request, route);
        let checks = BuiltinChecks { route, trackers: self.trackers_for(request), request, facts };
        let mut decision = Decision::default();
        match phase {
            Phase::Mutate => {
                let mut object = policy::mutate(&bindings, &context, &mut decision.verdict);
                if !self.tracked.is_empty() {
                    checks.mutate(&mut object);
                }
                if let Cow::Owned(object) = object {
                    decision.patch = json_patch::diff(&request.object, &object);
                }
            }
            Phase::Validate => {
                for binding in bindings {
                    binding.validate(&context, &mut decision.verdict);
                }
                checks.validate(&mut decision.verdict);
            }
        }
        decision
    }

    fn trackers_for(&self, request: &Request) -> &[Arc<Tracker>] {
        self.tracked.get(&request.kind.type_ref()).map_or(&[], Vec::as_slice)
    }
}

//! Checking a definition against the kinds that a cluster serves.

use std::cell::Cell;

use super::{Answer, ClusterCache, Definition, Lookup, Lookups};
use crate::{
    api::{
        Fact, TypeRef,
        schema::{Schema, built_in},
        type_checking::{ExpressionWarning, MAX_WARNINGS, Served},
    },
    cel::AccessCheck,
    policy::{Discovery, type_check_expressions},
};

/// What a definition names and the cluster lacks.
#[derive(Default)]
pub(crate) struct Mistakes {
    pub(crate) warnings: Vec<ExpressionWarning>,
    /// Whether a look-up found nothing, so that a later check may find more.
    pub(crate) is_partial: bool,
}

impl Definition {
    /// It asks for the schema of a built-in kind only to confirm a warning: those documents are large.
    pub(crate) fn mistakes(&self, view: &dyn ClusterCache, lookups: &Lookups) -> Mistakes {
        let check = |uses_own_schemas| {
            let kinds = ClusterKinds { view, lookups, uses_own_schemas, is_partial: false.into() };
            Mistakes { warnings: self.type_check(&kinds), is_partial: kinds.is_partial.get() }
        };
        let suspected = check(true);
        if suspected.warnings.is_empty() { suspected } else { check(false) }
    }

    pub(crate) fn type_check(&self, discovery: &dyn Discovery) -> Vec<ExpressionWarning> {
        match self {
            Self::AdmissionPolicy(binding) => {
                let risks = binding.policy.mutations_of_derived().into_iter().map(|risk| {
                    ExpressionWarning { field_ref: risk.path.to_string(), warning: risk.message }
                });
                risks.chain(binding.policy.type_check(discovery)).take(MAX_WARNINGS).collect()
            }
            Self::Tracker(tracker) => {
                let Some(schema) = discovery.schema(&tracker.parent) else { return Vec::new() };
                let programs = tracker.located_programs();
                let in_expressions = type_check_expressions(&programs, &tracker.parent, &schema);
                let in_paths = tracker.type_check(&schema);
                in_expressions.into_iter().chain(in_paths).take(MAX_WARNINGS).collect()
            }
            _ => Vec::new(),
        }
    }
}

struct ClusterKinds<'a> {
    view: &'a dyn ClusterCache,
    lookups: &'a Lookups,
    uses_own_schemas: bool,
    is_partial: Cell<bool>,
}

impl ClusterKinds<'_> {
    fn answer(&self, lookup: &Lookup) -> Option<Answer> {
        self.lookups.get_or(lookup, || self.view.answer(lookup))
    }
}

impl Discovery for ClusterKinds<'_> {
    fn served(&self, group: &str) -> Served {
        let served = match self.answer(&Lookup::Served(group.to_owned())) {
            Some(Answer::Served(served)) => served,
            _ => Served::default(),
        };
        self.is_partial.update(|was| was || !served.is_complete);
        served
    }

    fn schema(&self, kind: &TypeRef) -> Option<Schema> {
        if self.uses_own_schemas
            && let Some(schema) = built_in::schema(kind)
        {
            return Some(schema);
        }
        let Some(Answer::Schema(Fact::Found(schema))) = self.answer(&Lookup::Schema(kind.clone()))
        else {
            self.is_partial.set(true);
            return None;
        };
        Some(schema)
    }

    fn forbids(&self, right: &AccessCheck) -> bool {
        let answer = self.answer(&Lookup::OwnAccess(Box::new(right.clone())));
        let Some(Answer::Access(Ok(decision))) = answer else {
            self.is_partial.set(true);
            return false;
        };
        !decision.allowed
    }
}

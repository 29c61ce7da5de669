//! Taking a request through both phases, with what the API server does before and between them.

use jiff::Timestamp;
use serde_json::Value;

use super::{Catalog, ClusterCache, Decision, Lookups, Phase, ReviewInput};
use crate::{
    api::{
        object,
        review::{Operation, Request},
        schema::defaults,
    },
    compact::Compact,
    policy::Verdict,
    tracking::ManagedMetadata,
};

/// A request that went through both phases.
pub(crate) struct Admitted {
    pub(crate) verdict: Verdict,
    /// The object without the defaults, if a mutation or a Tracker changed it.
    pub(crate) mutated: Option<Value>,
}

pub(super) struct Admission<'a> {
    pub(super) catalog: &'a Catalog,
    /// It must answer every look-up.
    pub(super) view: &'a dyn ClusterCache,
    pub(super) now: Timestamp,
}

impl Admission<'_> {
    /// Applies the defaults, mutates, then validates the result, as the API server does.
    pub(super) fn admit(&self, written: &Request) -> Admitted {
        let mut request = with_defaults(written);
        let mut object = match self.mutate(&request) {
            Ok(object) => object,
            Err(verdict) => return Admitted { verdict, mutated: None },
        };
        if is_from_manifest(written) {
            defaults::apply(&mut object);
        }
        let mutated = self.as_manifest(&object, &request.object.to_tree(), written);
        complete(&mut request, object);
        Admitted { verdict: self.run(Phase::Validate, &request).verdict, mutated }
    }

    fn run(&self, phase: Phase, request: &Request) -> Decision {
        let input = ReviewInput { phase, route: None, request, now: self.now, allowance: None };
        self.catalog.decide(input, self.view, &Lookups::default())
    }

    /// The object after the mutations, or their denial.
    fn mutate(&self, request: &Request) -> Result<Value, Verdict> {
        let Decision { verdict, patch } = self.run(Phase::Mutate, request);
        if !verdict.is_allowed() {
            return Err(verdict);
        }
        let mut object = request.object.to_tree();
        json_patch::patch(&mut object, &patch)
            .unwrap_or_else(|_| unreachable!("the patch is a diff from this object"));
        Ok(object)
    }

    /// What the mutations made of a manifest, if they changed it. `before` had the defaults.
    ///
    /// A mutation may write the value that is also the default. To tell the two apart, the
    /// mutations run once more, on the manifest as it is written.
    fn as_manifest(&self, after: &Value, before: &Value, request: &Request) -> Option<Value> {
        let written = request.object.to_tree();
        // The digests are under a throwaway key, so they would differ on every run and mean nothing.
        let without_digests = |mut object: Value| {
            ManagedMetadata::restore_digests(&written, &mut object);
            object
        };
        let mut shown = without_digests(after.clone());
        if *before != written {
            let is_changed = shown != *before;
            let plain = self.mutate(request).map_or(written.clone(), without_digests);
            if !is_changed && plain == written {
                return None;
            }
            defaults::strip(&mut shown, &plain, [before, &defaults::applied(plain.clone())]);
            if !is_changed && shown != plain {
                return None;
            }
        }
        (shown != written).then_some(shown)
    }
}

/// An AdmissionReview always has a uid, and is taken as it is.
fn is_from_manifest(request: &Request) -> bool {
    request.uid.is_empty()
}

pub(super) fn with_defaults(written: &Request) -> Request {
    let mut request = written.clone();
    if is_from_manifest(written) {
        for object in [&mut request.object, &mut request.old_object] {
            *object = Compact::of(&defaults::applied(object.to_tree()));
        }
    }
    request
}

/// Gives the request its mutated `object`, after what the API server does between the two phases,
/// such as naming an object with `generateName`.
pub(super) fn complete(request: &mut Request, mut object: Value) {
    let prefix = object::text(&object["metadata"]["generateName"]);
    if object::name(&object).is_empty() && !prefix.is_empty() {
        request.name = format!("{prefix}xxxxx");
        object["metadata"]["name"] = request.name.as_str().into();
    }
    if is_from_manifest(request) && request.operation == Operation::Create {
        defaults::complete_creation(&mut object);
    }
    request.object = Compact::of(&object);
}

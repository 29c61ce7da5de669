//! A policy in force: for which requests, with which params, and to what effect.

use std::{collections::BTreeSet, sync::Arc};

use super::{
    Context, Dialect, Doubt, Exception, Footprint, ParamSource, Policy,
    context::{Subject, Surroundings},
    matching::{self, Versions},
    params::ParamRef,
    verdict::Misconfigured,
};
use crate::{
    api::{
        policy::{BindingSpec, FailurePolicy, MatchResources, PolicySpec, ValidationAction},
        review::Request,
        workload::{POD_MAKERS, PodMaker},
    },
    cel::{Budget, EvalError, Program},
    compact::{Compact, View},
    manifest::{FieldError, FieldPath},
};

const MATCH_CONDITIONS_BUDGET: u64 = 2_500_000;
/// For the validations with their messages, for the audit annotations, and for each mutation.
pub(super) const BUDGET: u64 = 10_000_000;

#[derive(Clone)]
pub(crate) struct Binding {
    pub(crate) name: String,
    pub(crate) policy: Arc<Policy>,
    pub(super) actions: Vec<ValidationAction>,
    resources: MatchResources,
    params: Option<ParamRef>,
    /// Set if it is called for workloads, to judge the Pods that they would make.
    pub(crate) expansion: Option<Expansion>,
}

/// The workloads whose Pods an expansion judges.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Expansion {
    All,
    /// The ReplicaSets and Jobs that a client passes off as an excused workload's.
    Impostors,
}

impl Expansion {
    fn makers(self) -> impl Iterator<Item = &'static PodMaker> {
        POD_MAKERS.iter().filter(move |maker| self == Self::All || maker.is_derived())
    }
}

impl Binding {
    pub(crate) fn compile(
        name: &str,
        spec: &BindingSpec,
        policy: Arc<Policy>,
    ) -> Result<Self, FieldError> {
        let at = FieldPath::of(&["spec"]);
        matching::validate(&spec.match_resources, &at.key("matchResources"))?;
        let actions = spec.validation_actions.clone().unwrap_or_default();
        check_actions(policy.dialect, &actions)
            .map_err(|cause| at.key("validationActions").error(cause))?;
        let params =
            spec.param_ref.as_ref().map(|spec| ParamRef::compile(policy.param_kind.as_ref(), spec));
        let params = params.transpose()?.flatten();
        Ok(Self {
            name: name.to_owned(),
            policy,
            actions,
            resources: spec.match_resources.clone(),
            params,
            expansion: None,
        })
    }

    /// Compiles an AdmissionPolicy, which is its own binding.
    pub(crate) fn compile_inline(name: &str, spec: PolicySpec) -> Result<Self, FieldError> {
        let policy = Policy::compile(Dialect::Lanyard, name, &spec)?;
        if spec.param_ref.is_some() && spec.param_kind.is_none() {
            return Err(FieldPath::of(&["spec", "paramRef"]).error("needs `paramKind`"));
        }
        let binding = BindingSpec {
            policy_name: name.to_owned(),
            param_ref: spec.param_ref,
            match_resources: MatchResources::default(),
            validation_actions: spec.validation_actions.or(Some(vec![ValidationAction::Deny])),
        };
        Self::compile(name, &binding, Arc::new(policy))
    }

    /// Its twin for workloads, if it is about new Pods. Its policy may ask for one, or the user
    /// `for_all`; and an exception for a workload needs one.
    pub(crate) fn expand(&self, for_all: bool, exceptions: &[Arc<Exception>]) -> Option<Self> {
        let policy = &self.policy;
        let is_asked = policy.expands_pod_templates || for_all && !policy.refuses_expansion;
        let expansion = if is_asked && self.validates() {
            Expansion::All
        } else if exceptions.iter().any(|it| it.reaches_through_derived(&policy.name)) {
            Expansion::Impostors
        } else {
            return None;
        };
        let is_about_pods = self.footprint().covers_creating("", "v1", "pods");
        is_about_pods.then(|| Self { expansion: Some(expansion), ..self.clone() })
    }

    pub(crate) fn validates(&self) -> bool {
        !self.policy.validations.is_empty()
            || !self.policy.annotations.is_empty()
            || self.expansion.is_some()
    }

    pub(crate) fn mutates(&self) -> bool {
        !self.policy.mutations.is_empty() && self.expansion.is_none()
    }

    /// Whether its mutations may run more than once.
    pub(crate) fn reinvokes(&self) -> bool {
        self.policy.reinvokes
    }

    /// Whether its requests must be refused while Lanyard cannot be asked.
    pub(crate) fn validates_fail_closed(&self) -> bool {
        let denies =
            self.actions.contains(&ValidationAction::Deny) && !self.policy.validations.is_empty();
        let denies_evasion = self.expansion.is_some() && !self.policy.mutations.is_empty();
        self.fails_on_error() && (denies || denies_evasion)
    }

    pub(crate) fn footprint(&self) -> Footprint {
        let own = Footprint::of(&self.policy.constraints, &self.resources);
        match self.expansion {
            Some(expansion) => own.for_workloads(expansion.makers()),
            None => own,
        }
    }

    /// The plurals of all that it can match; `None` if that is any resource.
    pub(crate) fn resources(&self) -> Option<BTreeSet<&str>> {
        if let Some(expansion) = self.expansion {
            return Some(expansion.makers().map(|maker| maker.plural).collect());
        }
        let patterns =
            self.policy.constraints.resource_rules.iter().flat_map(|rule| &rule.resources);
        let plurals: BTreeSet<_> =
            patterns.map(|pattern| matching::split_resource(pattern).0).collect();
        (!plurals.is_empty() && !plurals.contains(matching::ANY)).then_some(plurals)
    }

    pub(crate) fn param_source(&self) -> Option<&Arc<ParamSource>> {
        self.params.as_ref().map(|params| &params.source)
    }

    pub(crate) fn needs_namespaces(&self) -> bool {
        self.policy.reads_namespace
            || !self.policy.constraints.namespace_selector.is_empty()
            || !self.resources.namespace_selector.is_empty()
    }

    pub(crate) fn fails_on_error(&self) -> bool {
        self.policy.on_failure == FailurePolicy::Fail
    }

    /// The Tracker whose related objects its policy reads.
    pub(crate) fn tracker(&self) -> Option<&str> {
        self.policy.tracker.as_deref()
    }

    pub(crate) fn title(&self) -> String {
        match self.policy.dialect {
            Dialect::Lanyard => self.policy_title(),
            _ => format!("{} with binding '{}'", self.policy_title(), self.name),
        }
    }

    pub(super) fn policy_title(&self) -> String {
        format!("{} '{}'", self.policy.dialect.kind(), self.policy.name)
    }

    /// If the request matches with this `object`, calls `evaluate` once for each of the params.
    pub(super) fn for_each_subject(
        &self,
        context: &Context<'_>,
        object: View<'_>,
        mut evaluate: impl FnMut(Surroundings),
    ) -> Result<(), Misconfigured> {
        let matches = |resources, versions| matching::matches(resources, versions, context, object);
        let applies = !self.policy.spares_derived(context.request)
            && matches(&self.policy.constraints, Versions::OfObject)
                .map_err(Misconfigured::Policy)?
            && !is_exempt(context.request)
            && matches(&self.resources, Versions::Any).map_err(Misconfigured::Binding)?;
        if !applies {
            return Ok(());
        }
        let Request { resource, old_object, .. } = context.request;
        let has_empty_objects = self.policy.semantics.has_kyvernos_inputs;
        let namespace = if !self.policy.reads_namespace {
            None
        } else if has_empty_objects && resource.is_core("namespaces") && !old_object.is_null() {
            Some(Arc::new(old_object.clone()))
        } else {
            context.namespace().map_err(Misconfigured::Binding)?
        };
        let subject = if object.is_null() { context.request.old_object.view() } else { object };
        let related = self.related_to(context, subject).map_err(Misconfigured::Policy)?;
        let shared = Surroundings {
            params: None,
            namespace,
            related: related.map(Arc::new),
            has_empty_objects,
        };
        match &self.params {
            None => evaluate(shared),
            Some(params) => params.collect(context)?.into_iter().for_each(|params| {
                evaluate(Surroundings { params: Some(params), ..shared.clone() });
            }),
        }
        Ok(())
    }

    /// What its Tracker finds for `object`; `None` if it names no Tracker.
    pub(super) fn related_to(
        &self,
        context: &Context<'_>,
        object: View<'_>,
    ) -> Result<Option<Compact>, String> {
        let related = |tracker| context.facts.related(tracker, context.request, object);
        Ok(self.tracker().map(related).transpose()?.as_ref().map(Compact::of))
    }

    /// Whether its object selectors take this very object. An update also matches by its other one.
    pub(super) fn selects(&self, object: View<'_>) -> bool {
        [&self.policy.constraints, &self.resources]
            .iter()
            .all(|it| it.object_selector.matches_view(object))
    }

    /// Whether the request only takes finalizers or ownerReferences off, and so must not be held up
    /// by what the object held before. Kubernetes' own policy kinds make no such allowance.
    pub(super) fn sees_release(&self, request: &Request) -> bool {
        self.policy.dialect == Dialect::Lanyard && request.only_releases()
    }

    /// One false condition skips the policy, even if others fail.
    pub(super) fn conditions_hold(
        &self,
        context: &Context<'_>,
        subject: Subject<'_>,
    ) -> Result<bool, String> {
        if self.policy.conditions.is_empty() {
            return Ok(true);
        }
        // The API server withholds the Namespace from conditions.
        let is_native = self.policy.dialect != Dialect::Lanyard;
        let namespace = if is_native { View::null() } else { subject.namespace };
        let inputs = context.inputs(self.policy.reads_request, Subject { namespace, ..subject });
        let activation = context.activation(&self.policy.env, &inputs);
        let mut budget = Budget::new(MATCH_CONDITIONS_BUDGET);
        let (mut any_false, mut errors) = (false, Vec::new());
        for condition in &self.policy.conditions {
            match condition.eval(&activation, &mut budget) {
                Ok(value) => any_false |= value.as_bool() == Some(false),
                Err(error) if error.is_unknown() => {
                    any_false |= !context.facts.guess(Doubt::WhetherItApplies);
                }
                Err(error) if error.is_budget_exhausted() => return Err(OUT_OF_BUDGET.to_owned()),
                Err(error) => errors.push(describe_error(context, subject, condition, &error)),
            }
        }
        errors.dedup();
        match errors.as_slice() {
            _ if any_false => Ok(false),
            [] => Ok(true),
            [error] => Err(error.clone()),
            errors => Err(format!("[{}]", errors.join(", "))),
        }
    }
}

pub(super) const OUT_OF_BUDGET: &str =
    "validation failed due to running out of cost budget, no further validation rules will be run";

pub(super) fn describe_error(
    context: &Context<'_>,
    subject: Subject<'_>,
    program: &Program,
    error: &EvalError,
) -> String {
    let cause = context.describe(subject, error);
    format!("expression '{}' resulted in error: {cause}", program.source())
}

/// The API server keeps these from its policies, so that a policy can always be taken back.
fn is_exempt(request: &Request) -> bool {
    let resource = request.resource.resource.as_str();
    match request.resource.group.as_str() {
        "admissionregistration.k8s.io" => resource.contains("admissionpolic"),
        "authentication.k8s.io" | "authorization.k8s.io" => resource.ends_with("reviews"),
        _ => false,
    }
}

fn check_actions(dialect: Dialect, actions: &[ValidationAction]) -> Result<(), &'static str> {
    if dialect == Dialect::Mutating {
        if actions.is_empty() {
            Ok(())
        } else {
            Err("a MutatingAdmissionPolicyBinding has no such field")
        }
    } else if actions.is_empty() {
        Err("needs at least one of `Deny`, `Warn` and `Audit`")
    } else if actions.contains(&ValidationAction::Deny) && actions.contains(&ValidationAction::Warn)
    {
        Err("cannot have both `Deny` and `Warn`")
    } else if (1..actions.len()).any(|index| actions[..index].contains(&actions[index])) {
        Err("has an action twice")
    } else {
        Ok(())
    }
}

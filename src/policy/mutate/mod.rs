//! Running mutations: in order, on one value. It is a tree only while a mutation changes it.

mod apply;
mod classic;
mod conformance;
mod json_patch;
mod kyverno;
mod strategic;

use std::{borrow::Cow, cell::OnceCell};

use serde_json::Value;

use self::conformance::Fault;
pub(crate) use self::strategic::merge_strategically;
use super::{
    Binding, Context, Dialect, Doubt, Effect, Policy, Verdict,
    binding::{BUDGET, OUT_OF_BUDGET, describe_error},
    compile::Mutation,
    context::{Subject, Surroundings},
    exception::Cover,
    verdict::Misconfigured,
};
use crate::{
    api::{
        Fact,
        policy::PatchType,
        review::Operation,
        schema::{Schema, built_in, defaults},
    },
    cel::{Activation, Budget, EvalError, drop_zero_fractions},
    compact::{Compact, View},
};

/// One binding with one of its params.
struct Invocation<'a> {
    binding: &'a Binding,
    surroundings: Surroundings,
}

impl Invocation<'_> {
    fn is_same(&self, other: &Self) -> bool {
        std::ptr::eq(self.binding, other.binding)
            && self.surroundings.params.as_deref().map(Compact::view)
                == other.surroundings.params.as_deref().map(Compact::view)
    }
}

enum Failure {
    /// Subject to the failure policy.
    Policy(String),
    /// The result is not an object of its kind. The API server refuses that under any policy.
    Undecodable(String),
}

/// The request's object after the mutations. It is of no use if `verdict` got a denial.
pub(crate) fn mutate<'a>(
    bindings: &[&Binding],
    context: &Context<'a>,
    verdict: &mut Verdict,
) -> Cow<'a, Compact> {
    let object = Cow::Borrowed(&context.request.object);
    let mut run = Run { context, verdict, object, came_with_defaults: OnceCell::new() };
    if context.request.operation == Operation::Delete || run.object.is_null() {
        return run.object;
    }
    let mut ran = run.pass(bindings, |_| true);
    // Kyverno runs a policy once in a call, and leaves any further run to the API server.
    ran.retain(|it| {
        it.binding.policy.reinvokes && !it.binding.policy.semantics.ignores_reinvocation
    });
    // As in the API server, any mutation at all brings a second pass, even the policy's own.
    if matches!(run.object, Cow::Owned(_)) && !ran.is_empty() && run.verdict.is_allowed() {
        run.pass(bindings, |invocation| ran.iter().any(|earlier| earlier.is_same(invocation)));
    }
    run.object
}

/// Denies a workload whose Pods would escape the binding's mutations, by passing for an excused one's.
pub(crate) fn refuse_evasion(binding: &Binding, pod: &Context<'_>, verdict: &mut Verdict) {
    let name = &binding.policy.name;
    if pod.would_pass_for_excused(name) && would_change(binding, pod, &pod.request.object) {
        let cause = "by its name, its Pods would pass for those of an excused workload";
        verdict.add(name, Effect::FORBID, format!("{} denied request: {cause}", title(binding)));
    }
}

/// Whether the binding would change `object` if nothing excused it.
fn would_change(binding: &Binding, context: &Context<'_>, object: &Compact) -> bool {
    let mut run = Run {
        context: &context.without_exceptions(),
        verdict: &mut Verdict::default(),
        object: Cow::Borrowed(object),
        came_with_defaults: OnceCell::new(),
    };
    run.pass(&[binding], |_| true);
    run.object.view() != object.view()
}

/// Whether the binding leaves the request alone, whether or not it matches.
fn stands_aside(binding: &Binding, context: &Context<'_>) -> bool {
    let Context { request, .. } = context;
    binding.sees_release(request)
        || binding.policy.would_break_job(request)
        || context.exception_to(&binding.policy.name).is_some_and(|(_, cover)| {
            let old = &request.old_object;
            cover == Cover::Whole || !old.is_null() && would_change(binding, context, old)
        })
}

struct Run<'a, 'b> {
    context: &'b Context<'a>,
    verdict: &'b mut Verdict,
    object: Cow<'a, Compact>,
    came_with_defaults: OnceCell<bool>,
}

impl Run<'_, '_> {
    /// Returns the invocations whose mutations ran.
    fn pass<'c>(
        &mut self,
        bindings: &[&'c Binding],
        is_due: impl Fn(&Invocation<'c>) -> bool,
    ) -> Vec<Invocation<'c>> {
        let mut invocations = self.matching(bindings);
        invocations.retain(|invocation| {
            let holds = invocation.binding.conditions_hold(self.context, self.subject(invocation));
            let holds = holds.unwrap_or_else(|cause| {
                self.fail(invocation.binding, Failure::Policy(cause));
                false
            });
            let runs = holds && is_due(invocation);
            if runs {
                self.invoke(invocation);
            }
            runs
        });
        invocations
    }

    /// Selectors see the object as it is before any mutation of the pass.
    fn matching<'c>(&mut self, bindings: &[&'c Binding]) -> Vec<Invocation<'c>> {
        let mut invocations = Vec::new();
        for binding in bindings {
            if stands_aside(binding, self.context) {
                continue;
            }
            let matched =
                binding.for_each_subject(self.context, self.object.view(), |surroundings| {
                    invocations.push(Invocation { binding, surroundings });
                });
            let message = match matched {
                Err(Misconfigured::Policy(cause)) if binding.fails_on_error() => {
                    format!(
                        "policy {:?} denied request: failed to configure policy: {cause}",
                        binding.policy.name
                    )
                }
                Err(Misconfigured::Binding(cause)) if binding.fails_on_error() => {
                    format!(
                        "{} denied request: failed to configure binding: {cause}",
                        title(binding)
                    )
                }
                _ => continue,
            };
            self.verdict.add(&binding.policy.name, Effect::FORBID, message);
        }
        invocations
    }

    fn invoke(&mut self, invocation: &Invocation<'_>) {
        let policy = &invocation.binding.policy;
        if policy.semantics.mutates_all_or_nothing {
            return self.take(invocation.binding, self.apply_all(invocation));
        }
        let needs_defaults = self.came_with_defaults();
        // Only a mutation that fails is skipped; those after it still run.
        for mutation in &policy.mutations {
            let outcome = {
                let subject = self.subject(invocation);
                let inputs = self.context.inputs(policy.reads_request, subject);
                self.apply(
                    policy,
                    mutation,
                    subject,
                    &self.context.activation(&policy.env, &inputs),
                )
            };
            let outcome = outcome.map(|mutated| {
                let mut mutated = self.normalized(mutated?);
                if needs_defaults {
                    defaults::apply(&mut mutated);
                }
                Some(mutated)
            });
            self.take(invocation.binding, outcome);
        }
    }

    /// Whether to apply the defaults again, as the API server does after each mutation.
    ///
    /// An object that came without some of them gets none: it is from another version of
    /// Kubernetes, which knows better, or from no API server at all.
    fn came_with_defaults(&self) -> bool {
        let given = self.context.request.object.view();
        *self.came_with_defaults.get_or_init(|| {
            built_in::kind(&self.context.request.kind.type_ref()).is_some()
                && given == defaults::applied(given.to_tree())
        })
    }

    fn take(&mut self, binding: &Binding, outcome: Result<Option<Value>, Failure>) {
        match outcome {
            Ok(Some(mutated)) => self.object = Cow::Owned(Compact::of(&mutated)),
            Ok(None) => {}
            Err(failure) => self.fail(binding, failure),
        }
    }

    fn apply<'c>(
        &self,
        policy: &Policy,
        mutation: &'c Mutation,
        subject: Subject<'_>,
        activation: &Activation<'c>,
    ) -> Result<Option<Value>, Failure> {
        let (context, object) = (self.context, subject.object);
        let change = mutation.program.eval(activation, &mut Budget::new(BUDGET));
        if change.as_ref().is_err_and(EvalError::is_unknown) {
            context.facts.guess(Doubt::WhatItWrites);
            return Ok(None);
        }
        let change = change.map_err(|error| match error {
            _ if error.is_budget_exhausted() => Failure::Policy(OUT_OF_BUDGET.to_owned()),
            error => Failure::Policy(describe_error(context, subject, &mutation.program, &error)),
        })?;
        let mut change =
            change.to_json().map_err(|error| Failure::Policy(context.describe(subject, &error)))?;
        drop_zero_fractions(&mut change);
        let failed = |cause| Failure::Policy(context.scrub(subject, cause));
        let kind = context.request.kind.type_ref();
        match (mutation.patch_type, self.schema()) {
            (PatchType::ApplyConfiguration, Fact::Found(schema)) => {
                let merged =
                    apply::apply(&schema, object.to_tree(), &change, policy.replaces_atomics);
                merged.map(Some).map_err(|cause| failed(format!("error applying patch: {cause}")))
            }
            (PatchType::ApplyConfiguration, Fact::Absent) => Err(Failure::Policy(format!(
                "the schema of {kind} is not known; without a cluster, give its CRD"
            ))),
            (PatchType::ApplyConfiguration, Fact::Failed(cause)) => {
                Err(Failure::Policy(format!("cannot read the schema of {kind}: {cause}")))
            }
            (PatchType::JSONPatch, _) if policy.semantics.is_classic => {
                classic::apply(object.to_tree(), &change, &kind).map(Some).map_err(failed)
            }
            (PatchType::JSONPatch, _) => {
                let Some(patched) = json_patch::apply(object.to_tree(), &change).map_err(failed)?
                else {
                    return Ok(None);
                };
                let checked_by =
                    if policy.semantics.allows_unknown_fields { None } else { self.decoder() };
                check_decodable(checked_by.as_ref(), object, &patched)
                    .map_err(|cause| Failure::Undecodable(context.scrub(subject, cause)))?;
                Ok(Some(patched))
            }
        }
    }

    fn schema(&self) -> Fact<Schema> {
        self.context.facts.schema(&self.context.request.kind.type_ref())
    }

    /// The cluster's schema, or else the built-in one.
    fn decoder(&self) -> Option<Schema> {
        match self.schema() {
            Fact::Found(schema) => Some(schema),
            _ => built_in::schema(&self.context.request.kind.type_ref()),
        }
    }

    fn normalized(&self, mut mutated: Value) -> Value {
        if let Some(schema) = self.decoder() {
            schema.normalize_changes(&mut mutated, self.object.view());
        }
        mutated
    }

    fn subject<'c>(&'c self, invocation: &'c Invocation<'_>) -> Subject<'c> {
        Subject::new(self.object.view(), &invocation.surroundings)
    }

    fn fail(&mut self, binding: &Binding, failure: Failure) {
        let (as_api_server, what) = match failure {
            Failure::Policy(_) if !binding.fails_on_error() => return,
            Failure::Policy(cause) => {
                (Effect::Deny { code: 403, reason: "Invalid" }, format!("denied request: {cause}"))
            }
            Failure::Undecodable(cause) => (
                Effect::Deny { code: 500, reason: "InternalError" },
                format!("broke the object: {cause}"),
            ),
        };
        let policy = &binding.policy;
        let effect =
            if policy.dialect == Dialect::Lanyard { Effect::FORBID } else { as_api_server };
        self.verdict.add(&policy.name, effect, format!("{} {what}", title(binding)));
    }
}

/// Faults that the object had before are not the patch's: they mean a newer Kubernetes.
fn check_decodable(schema: Option<&Schema>, before: View<'_>, after: &Value) -> Result<(), String> {
    if !after.is_object() {
        return Err("the result is not an object".to_owned());
    }
    let Some(schema) = schema.filter(|schema| schema.is_built_in) else {
        return Ok(());
    };
    let mut faults = conformance::inspect(schema, after).faults;
    if !faults.is_empty() {
        let known = conformance::inspect(schema, &before.to_tree()).faults;
        faults.retain(|fault| !known.contains(fault));
    }
    match faults.first() {
        None => Ok(()),
        Some((path, Fault::Undeclared)) => {
            Err(format!("strict decoding error: unknown field {:?}", path.trim_start_matches('.')))
        }
        Some((path, Fault::Expected(expected))) => Err(format!("{path}: expected {expected}")),
    }
}

fn title(binding: &Binding) -> String {
    match binding.policy.dialect {
        Dialect::Lanyard => binding.title(),
        _ => format!("policy '{}' with binding '{}'", binding.policy.name, binding.name),
    }
}

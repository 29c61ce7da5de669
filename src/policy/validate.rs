//! Running a binding's validations and audit annotations.

use serde_json::json;

use super::{
    Binding, Context, Effect, Exception, Verdict,
    binding::{BUDGET, OUT_OF_BUDGET, describe_error},
    context::Subject,
    environment::PARAMS,
    exception::Cover,
    verdict::Misconfigured,
};
use crate::{
    api::{
        policy::{ExistingViolations, Reason, ValidationAction},
        review::Operation,
    },
    cel::{Budget, EvalError, Program},
    compact::View,
};

const EXPRESSION_LIMIT: u64 = 1_000_000;
const MAX_MESSAGE: usize = 5 * 1024;
const MAX_ANNOTATION: usize = 10 * 1024;
const FAILURE_ANNOTATION: &str = "validation.policy.admission.k8s.io/validation_failure";
/// As in Kubernetes 1.37. Before that, it kept only the first.
const MAX_ANNOTATED_FAILURES: usize = 50;

/// A validation that was false, or an error that counts as one.
struct Failure {
    /// `None` for an error of the whole evaluation.
    index: Option<usize>,
    message: String,
    reason: Option<Reason>,
    is_error: bool,
}

#[derive(Default)]
struct Findings<'a> {
    failures: Vec<Failure>,
    annotations: Vec<(&'a str, String)>,
    annotation_errors: Vec<String>,
}

impl Binding {
    pub(crate) fn validate(&self, context: &Context<'_>, verdict: &mut Verdict) {
        let request = context.request;
        if request.user_info.is_cleaner() && self.sees_release(request) {
            return;
        }
        let object = request.object.view();
        let evaluated = self.for_each_subject(context, object, |surroundings| {
            let subject = Subject::new(object, &surroundings);
            let findings = Run { binding: self, context, subject }.findings();
            let looks_back = !findings.failures.is_empty() && self.looks_back(context);
            let before = looks_back.then(|| self.failures_before(context, subject)).flatten();
            self.report(context, findings, &before.unwrap_or_default(), verdict);
        });
        // Under `Fail`, these deny whatever the validation actions are.
        let message = match evaluated {
            Err(Misconfigured::Policy(cause)) if self.fails_on_error() => {
                format!(
                    "{} denied request: failed to configure policy: {cause}",
                    self.policy_title()
                )
            }
            Err(Misconfigured::Binding(cause)) if self.fails_on_error() => {
                format!("{} denied request: failed to configure binding: {cause}", self.title())
            }
            _ => return,
        };
        if !self.excuse(context, &message, Cover::Whole, verdict) {
            verdict.deny(&self.policy.name, self.policy.dialect.default_reason().refusal(message));
        }
    }

    fn error_as_failure(&self, index: Option<usize>, message: String) -> Option<Failure> {
        self.fails_on_error().then_some(Failure { index, message, reason: None, is_error: true })
    }

    /// Whether a failure may pass because the old object had it too.
    fn looks_back(&self, context: &Context<'_>) -> bool {
        !context.previous.is_null()
            && (self.policy.existing_violations == ExistingViolations::Warn
                || self.sees_release(context.request)
                || context.claims_exception(&self.policy.name))
    }

    /// Judges the old object, with its own related objects, as if it were written again unchanged.
    /// So a rule about a change is never one that it failed.
    fn failures_before(&self, context: &Context<'_>, now: Subject<'_>) -> Option<Vec<Failure>> {
        if self.policy.semantics.is_classic
            && self.policy.existing_violations == ExistingViolations::Warn
            && !self.sees_release(context.request)
            && !context.claims_exception(&self.policy.name)
        {
            return Some(self.failures_as_new(context));
        }
        let object = Some(context.previous).filter(|old| self.selects(*old))?;
        let related = self.related_to(context, object).ok()?.unwrap_or_default();
        let subject = Subject { object, related: related.view(), ..now };
        Some(Run { binding: self, context, subject }.findings().failures)
    }

    /// Kyverno judges the old object as if it were being created. If that fails, and not by an error,
    /// the update may fail any validation.
    fn failures_as_new(&self, context: &Context<'_>) -> Vec<Failure> {
        let mut creation = context.request.clone();
        creation.operation = Operation::Create;
        creation.object = std::mem::take(&mut creation.old_object);
        let context = context.for_request(&creation);
        let object = creation.object.view();
        let mut has_failed = false;
        _ = self.for_each_subject(&context, object, |surroundings| {
            let subject = Subject::new(object, &surroundings);
            let findings = Run { binding: self, context: &context, subject }.findings();
            has_failed |= findings.failures.first().is_some_and(|it| !it.is_error);
        });
        let every = (0..self.policy.validations.len()).filter(|_| has_failed).map(Some);
        every
            .map(|index| Failure { index, message: String::new(), reason: None, is_error: false })
            .collect()
    }

    /// Reports the finding as excused, if an exception covers the request as far as is `needed`.
    fn excuse(
        &self,
        context: &Context<'_>,
        finding: &str,
        needed: Cover,
        verdict: &mut Verdict,
    ) -> bool {
        let found = context.exception_to(&self.policy.name).filter(|(_, cover)| *cover >= needed);
        let Some((Exception { name, reason, .. }, _)) = found else {
            return false;
        };
        let message = format!("{finding} (excused by PolicyException '{name}': {reason})");
        verdict.add(&self.policy.name, Effect::Excused, message);
        true
    }

    /// `before` are the old object's failures.
    fn report(
        &self,
        context: &Context<'_>,
        findings: Findings<'_>,
        before: &[Failure],
        verdict: &mut Verdict,
    ) {
        let policy = &self.policy;
        let source = &policy.name;
        let denial = |reason: Option<Reason>, cause: &str| {
            let reason = reason.unwrap_or(policy.dialect.default_reason());
            reason.refusal(format!("{} denied request: {cause}", self.title()))
        };
        for Failure { index, mut message, reason, is_error } in findings.failures {
            if self.expansion.is_some() {
                message.push_str(" (in the pod template)");
            }
            let notice = || format!("Validation failed for {}: {message}", self.title());
            // Kyverno lets no error pass for an old failure.
            let is_old = before.iter().any(|old| {
                old.index == index && !(policy.semantics.is_classic && is_error && !old.is_error)
            });
            let is_in_old_content = is_old && !policy.depends_on_writer(index);
            let needed = if is_in_old_content { Cover::Existing } else { Cover::Whole };
            if self.excuse(context, &notice(), needed, verdict) {
                continue;
            }
            let is_tolerated = is_old && policy.existing_violations == ExistingViolations::Warn
                || is_in_old_content && self.sees_release(context.request);
            for action in &self.actions {
                match action {
                    ValidationAction::Deny if is_tolerated => {
                        verdict.add(source, Effect::Warn, notice() + " (an existing violation)");
                    }
                    ValidationAction::Deny => verdict.deny(source, denial(reason, &message)),
                    ValidationAction::Warn => verdict.add(source, Effect::Warn, notice()),
                    ValidationAction::Audit => {
                        let list = verdict.audit_annotations.entry(FAILURE_ANNOTATION.to_owned());
                        self.annotate_failure(list.or_default(), index, &message);
                        if self.actions.len() == 1 {
                            verdict.add(source, Effect::Audit, notice());
                        }
                    }
                }
            }
        }
        for error in findings.annotation_errors {
            if !self.sees_release(context.request)
                && !self.excuse(context, &error, Cover::Whole, verdict)
            {
                verdict.deny(source, denial(None, &error));
            }
        }
        for (key, value) in findings.annotations {
            let values =
                verdict.audit_annotations.entry(format!("{}/{key}", self.policy.name)).or_default();
            if values.is_empty() {
                *values = value;
            } else if !format!(", {values}, ").contains(&format!(", {value}, ")) {
                *values = format!("{values}, {value}");
            }
        }
    }

    /// Adds to a JSON `list`, which may not have been begun.
    fn annotate_failure(&self, list: &mut String, index: Option<usize>, message: &str) {
        // Inside a string these quotes would be escaped.
        if list.matches(r#""expressionIndex":"#).count() >= MAX_ANNOTATED_FAILURES {
            return;
        }
        let failure = json!({
            "message": message,
            "policy": self.policy.name,
            "binding": self.name,
            "expressionIndex": index.unwrap_or_default(),
            "validationActions": self.actions,
        });
        let separator = if list.pop().is_some() { ',' } else { '[' };
        list.extend([separator.to_string(), failure.to_string(), "]".to_owned()]);
    }
}

/// One evaluation of a binding, with one of its params.
struct Run<'a> {
    binding: &'a Binding,
    context: &'a Context<'a>,
    subject: Subject<'a>,
}

impl<'a> Run<'a> {
    fn findings(&self) -> Findings<'a> {
        match self.evaluate() {
            Ok(findings) => findings,
            Err(error) => Findings {
                failures: Vec::from_iter(self.binding.error_as_failure(None, error)),
                ..Findings::default()
            },
        }
    }

    /// An error stands for the whole evaluation: a failed match condition, or a spent budget.
    fn evaluate(&self) -> Result<Findings<'a>, String> {
        let mut findings = Findings::default();
        if self.binding.conditions_hold(self.context, self.subject)? {
            findings.failures = self.failures()?;
            self.annotate(&mut findings)?;
        }
        Ok(findings)
    }

    fn failures(&self) -> Result<Vec<Failure>, String> {
        let policy = &*self.binding.policy;
        let inputs = self.context.inputs(policy.reads_request, self.subject);
        let activation = self.context.activation(&policy.env, &inputs);
        let mut budget = Budget::new(BUDGET);
        // Each is false, or has an error.
        let mut failed: Vec<(usize, Option<EvalError>)> = Vec::new();
        for (index, validation) in policy.validations.iter().enumerate() {
            match validation.check.eval(&activation, &mut budget) {
                Ok(value) if value.as_bool() == Some(true) => {}
                Err(error) if error.is_unknown() => {}
                Err(error) if error.is_budget_exhausted() => return Err(OUT_OF_BUDGET.to_owned()),
                outcome => failed.push((index, outcome.err())),
            }
            // Where old failures pass, one of them must not hide a new one.
            if policy.semantics.stops_at_first_failure
                && !failed.is_empty()
                && !self.binding.looks_back(self.context)
            {
                break;
            }
        }
        let error_at = |index: usize, error: &EvalError| {
            describe_error(self.context, self.subject, &policy.validations[index].check, error)
        };
        let Some(messages) = self.messages(&failed, &mut budget) else {
            let every = (0..policy.validations.len()).filter_map(|index| {
                let message = match failed.iter().find(|(failed, _)| *failed == index) {
                    Some((_, Some(error))) => error_at(index, error),
                    _ => format!("failed messageExpression: {OUT_OF_BUDGET}"),
                };
                self.binding.error_as_failure(Some(index), message)
            });
            return Ok(every.collect());
        };
        let failures = failed.into_iter().filter_map(|(index, error)| {
            if let Some(error) = error {
                return self.error_as_failure(index, error_at(index, &error));
            }
            let validation = &policy.validations[index];
            let computed = messages.iter().find(|(of, _)| *of == index);
            let message = computed.map_or(&validation.message, |(_, message)| message).clone();
            Some(Failure {
                index: Some(index),
                message,
                reason: validation.reason,
                is_error: false,
            })
        });
        Ok(failures.collect())
    }

    /// In Kyverno, `failurePolicy` excuses only the errors of match conditions.
    fn error_as_failure(&self, index: usize, message: String) -> Option<Failure> {
        if self.binding.policy.semantics.counts_errors_as_failures {
            return Some(Failure { index: Some(index), message, reason: None, is_error: true });
        }
        self.binding.error_as_failure(Some(index), message)
    }

    /// The usable results of the failed validations' message expressions; `None` if the budget
    /// runs out.
    fn messages(
        &self,
        failed: &[(usize, Option<EvalError>)],
        budget: &mut Budget,
    ) -> Option<Vec<(usize, String)>> {
        let policy = &*self.binding.policy;
        let programs = || {
            let validations = policy.validations.iter().enumerate();
            validations.filter_map(|(index, validation)| {
                Some((index, validation.message_expression.as_ref()?))
            })
        };
        // The API server also runs the messages of validations that passed. That shows only in the
        // budget, so they are skipped unless they could use it up.
        let worst_case = (programs().count() + policy.variable_count) as u64 * EXPRESSION_LIMIT;
        let run_all = budget.remaining() < worst_case && programs().next().is_some();
        let mut messages = Vec::new();
        if failed.is_empty() && !run_all {
            return Some(messages);
        }
        let inputs = self.context.inputs(policy.reads_request, self.subject);
        let activation = self.context.activation(&policy.env, &inputs);
        for (index, program) in programs() {
            let is_needed = failed.iter().any(|(failed, _)| *failed == index);
            if !is_needed && !run_all {
                continue;
            }
            match program.eval(&activation, budget) {
                Err(error) if error.is_budget_exhausted() => return None,
                Ok(value) if is_needed => {
                    let text = value.as_str().unwrap_or_default().trim();
                    let has_usable_lines =
                        policy.semantics.takes_multiline_messages || !text.contains('\n');
                    if !text.is_empty() && text.len() <= MAX_MESSAGE && has_usable_lines {
                        messages.push((index, self.scrub(program, text).replace('\n', " ")));
                    }
                }
                _ => {}
            }
        }
        Some(messages)
    }

    /// What is hidden gives away what matched. So params, which the requester may have no right to
    /// read, count only for an expression that can see them.
    fn scrub(&self, program: &Program, text: &str) -> String {
        let params = if program.reads(PARAMS) { self.subject.params } else { View::null() };
        self.context.scrub(Subject { params, ..self.subject }, text.to_owned())
    }

    fn annotate(&self, findings: &mut Findings<'a>) -> Result<(), String> {
        let policy = &*self.binding.policy;
        if policy.annotations.is_empty() {
            return Ok(());
        }
        let inputs = self
            .context
            .inputs(policy.reads_request, Subject { may_authorize: false, ..self.subject });
        let activation = self.context.activation(&policy.env, &inputs);
        let mut budget = Budget::new(BUDGET);
        for annotation in &policy.annotations {
            match annotation.value.eval(&activation, &mut budget) {
                Err(error) if error.is_budget_exhausted() => return Err(OUT_OF_BUDGET.to_owned()),
                Err(error) if error.is_unknown() => {}
                Err(error)
                    if policy.semantics.counts_errors_as_failures
                        && policy.mutations.is_empty() =>
                {
                    let cause =
                        describe_error(self.context, self.subject, &annotation.value, &error);
                    findings
                        .failures
                        .extend(self.error_as_failure(policy.validations.len(), cause));
                }
                Err(error) if self.binding.fails_on_error() => {
                    findings.annotation_errors.push(describe_error(
                        self.context,
                        self.subject,
                        &annotation.value,
                        &error,
                    ));
                }
                Err(_) => {}
                Ok(value) => {
                    let text = value.as_str().unwrap_or_default().trim();
                    let text = &text[..text.floor_char_boundary(MAX_ANNOTATION)];
                    if !text.is_empty() {
                        findings
                            .annotations
                            .push((&annotation.key, self.scrub(&annotation.value, text)));
                    }
                }
            }
        }
        Ok(())
    }
}

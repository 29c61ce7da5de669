//! Running a policy's mutations as Kyverno does: all or none, and with one set of variables.

use std::cell::OnceCell;

use serde_json::Value;

use super::{Failure, Invocation, Run};
use crate::{
    cel::Budget,
    compact::Compact,
    policy::{binding::BUDGET, context::Subject},
};

impl Run<'_, '_> {
    /// A variable keeps the value from when it was first read, whatever is mutated afterwards.
    pub(super) fn apply_all(&self, invocation: &Invocation<'_>) -> Result<Option<Value>, Failure> {
        let policy = &invocation.binding.policy;
        // The variables borrow from these, so each step's object and inputs are kept to the end.
        let objects = vec![OnceCell::new(); policy.mutations.len()];
        let later_inputs = vec![OnceCell::new(); policy.mutations.len()];
        let (mut subject, mut mutated) = (self.subject(invocation), None);
        let inputs = self.context.inputs(policy.reads_request, subject);
        let mut activation = self.context.activation(&policy.env, &inputs);
        if policy.variable_count > 0 && policy.mutations.len() > 1 {
            // They are known to hold, but they are the first to read variables.
            for condition in &policy.conditions {
                _ = condition.eval(&activation, &mut Budget::new(BUDGET));
            }
        }
        for (step, mutation) in policy.mutations.iter().enumerate() {
            if let Some(object) = self.apply(policy, mutation, subject, &activation)? {
                let object = objects[step].get_or_init(move || Compact::of(&object)).view();
                subject = Subject { object, ..subject };
                mutated = Some(subject.object);
                let inputs = || self.context.inputs(policy.reads_request, subject);
                activation.replace_inputs(later_inputs[step].get_or_init(inputs));
            }
        }
        // Kyverno decodes nothing between two steps, so one may add an empty map for the next to fill.
        Ok(mutated.map(|object| self.normalized(object.to_tree())))
    }
}

//! One expression by itself, as an AdmissionPolicy would see it.

use std::sync::Arc;

use serde_json::Value;

use super::{
    Context, Dialect,
    binding::BUDGET,
    context::{Subject, Surroundings},
    environment,
};
use crate::{
    cel::{Budget, CompileError, Env, Program},
    compact::Compact,
};

pub(crate) struct Probe {
    env: Env,
    program: Program,
}

impl Probe {
    /// Fails unless it is a condition in Kyverno's dialect.
    pub(crate) fn check_as_kyverno(source: &str) -> Result<(), CompileError> {
        let env = environment::of(Dialect::Lanyard).with_kyverno_dialect();
        env.compile(source, &[crate::cel::Type::Bool]).map(drop)
    }

    pub(crate) fn compile(source: &str) -> Result<Self, CompileError> {
        let env = environment::of(Dialect::Lanyard).without(environment::RELATED);
        Ok(Self { program: env.compile(source, &[])?, env })
    }

    /// Both the result and the error are scrubbed of Secret values.
    pub(crate) fn eval(
        &self,
        context: &Context<'_>,
        params: Option<&Arc<Compact>>,
    ) -> Result<Value, String> {
        let surroundings = Surroundings {
            params: params.cloned(),
            namespace: context.namespace()?,
            related: None,
            has_empty_objects: false,
        };
        let subject = Subject::new(context.request.object.view(), &surroundings);
        let inputs = context.inputs(true, subject);
        let value =
            self.program.eval(&context.activation(&self.env, &inputs), &mut Budget::new(BUDGET));
        let scrub = |text| context.scrub(subject, text);
        match value.and_then(|value| value.to_json()) {
            Ok(result) => Ok(scrub_all(result, &scrub)),
            Err(error) => Err(context.describe(subject, &error)),
        }
    }
}

fn scrub_all(value: Value, scrub: &impl Fn(String) -> String) -> Value {
    match value {
        Value::String(text) => scrub(text).into(),
        Value::Array(items) => items.into_iter().map(|item| scrub_all(item, scrub)).collect(),
        Value::Object(map) => {
            map.into_iter().map(|(key, value)| (scrub(key), scrub_all(value, scrub))).collect()
        }
        Value::Number(number) => match scrub(number.to_string()) {
            text if text == number.to_string() => number.into(),
            hidden => hidden.into(),
        },
        plain => plain,
    }
}

//! The options of `onChange.restart`, checked and compiled.

use std::time::Duration;

use crate::{
    api::{TypeRef, parse_period, tracker},
    cel::{Env, Program, Type},
    manifest::{FieldError, FieldPath},
    tracking::{extract::workload::WorkloadKind, spec::reference::optional_program},
};

#[derive(Debug)]
pub(in crate::tracking) struct Restart {
    pub(in crate::tracking) delay: Option<Program>,
    pub(in crate::tracking) staged: Option<Staged>,
}

#[derive(Debug)]
pub(crate) struct Staged {
    pub(crate) max_concurrent: usize,
    pub(crate) timeout: Duration,
    pub(crate) min_ready: Duration,
    pub(in crate::tracking) ready_when: Option<Program>,
}

impl Restart {
    pub(super) fn compile(
        spec: &tracker::Restart,
        parent: &TypeRef,
        env: &Env,
        at: &FieldPath,
    ) -> Result<Self, FieldError> {
        let staged =
            spec.staged.as_ref().map(|spec| Staged::compile(spec, parent, env, &at.key("staged")));
        let (delay, at) = (spec.delay_expression.as_deref(), at.key("delayExpression"));
        Ok(Self {
            delay: optional_program(env, delay, &Type::String, &at)?,
            staged: staged.transpose()?,
        })
    }
}

impl Staged {
    fn compile(
        spec: &tracker::Staged,
        parent: &TypeRef,
        env: &Env,
        at: &FieldPath,
    ) -> Result<Self, FieldError> {
        if spec.ready_when.is_none() && WorkloadKind::of(parent).is_none() {
            let cause = format!("needs `readyWhen`, to tell when a {} has finished", parent.kind);
            return Err(at.error(cause));
        }
        let period = |field, text: &Option<String>, default| {
            parse_period(text.as_deref().unwrap_or(default))
                .map_err(|cause| at.key(field).error(cause))
        };
        let timeout = period("timeout", &spec.timeout, "5m")?;
        if timeout.is_zero() {
            return Err(at.key("timeout").error("must be more than 0"));
        }
        let count = usize::try_from(spec.max_concurrent.unwrap_or(1)).ok();
        let ready_when = spec.ready_when.as_deref();
        Ok(Self {
            max_concurrent: (count.filter(|count| *count > 0))
                .ok_or_else(|| at.key("maxConcurrent").error("must be 1 or more"))?,
            timeout,
            min_ready: period("minReady", &spec.min_ready, "5s")?,
            ready_when: optional_program(env, ready_when, &Type::Bool, &at.key("readyWhen"))?,
        })
    }
}

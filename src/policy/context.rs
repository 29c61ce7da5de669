//! One request, with all that its policies may read.

use std::{cell::OnceCell, sync::Arc};

use serde_json::Value;

use super::{ParamSource, Params, Policy, scrub};
use crate::{
    api::{Fact, TypeRef, review::Request},
    cel,
};

/// The cluster, as far as policies see it.
pub(crate) trait Facts {
    fn namespace(&self, name: &str) -> Fact<Arc<Value>>;

    /// `Absent` if the cluster has no such kind.
    fn params(&self, source: &Arc<ParamSource>, namespace: &str) -> Fact<Params>;
}

pub(crate) struct Context<'a> {
    pub(super) request: &'a Request,
    pub(super) facts: &'a dyn Facts,
    request_as_json: OnceCell<Value>,
    namespace: OnceCell<Result<Option<Arc<Value>>, String>>,
}

/// The inputs that differ from one evaluation to the next.
#[derive(Clone, Copy)]
pub(super) struct Subject<'a> {
    pub(super) object: &'a Value,
    pub(super) params: &'a Value,
    pub(super) namespace: &'a Value,
}

impl<'a> Context<'a> {
    pub(crate) fn new(request: &'a Request, facts: &'a dyn Facts) -> Self {
        Self {
            request,
            facts,
            request_as_json: OnceCell::new(),
            namespace: OnceCell::new(),
        }
    }

    /// The object's Namespace; `None` if it is cluster-scoped.
    pub(super) fn namespace(&self) -> Result<Option<Arc<Value>>, String> {
        let read = || match self.request.object_namespace() {
            "" => Ok(None),
            name => match self.facts.namespace(name) {
                Fact::Found(namespace) => Ok(Some(namespace)),
                Fact::Absent => Err(format!("namespaces {name:?} not found")),
                Fact::Failed(cause) => Err(cause),
            },
        };
        self.namespace.get_or_init(read).clone()
    }

    /// In the order in which `environment` declares them.
    pub(super) fn inputs<'b>(
        &'b self,
        policy: &Policy,
        subject: Subject<'b>,
    ) -> [cel::Value<'b>; 5] {
        let request = if policy.reads_request {
            self.request_as_json
                .get_or_init(|| serde_json::to_value(self.request).unwrap_or_default())
        } else {
            &Value::Null
        };
        [
            subject.object,
            &self.request.old_object,
            request,
            subject.params,
            subject.namespace,
        ]
        .map(cel::Value::from_json)
    }

    /// Removes the values of every Secret in sight from text that an expression produced.
    pub(super) fn scrub(&self, subject: Subject<'_>, text: String) -> String {
        let mut secrets = Vec::new();
        if self.request.is_about_secret() {
            secrets.extend([subject.object, &self.request.old_object]);
        }
        if TypeRef::of(subject.params).is_secret() {
            secrets.push(subject.params);
        }
        if secrets.is_empty() {
            text
        } else {
            scrub::scrub(&text, &secrets)
        }
    }
}

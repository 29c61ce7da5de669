//! One request, with all that its policies may read.

use std::{
    cell::OnceCell,
    cmp::Reverse,
    sync::{Arc, LazyLock},
};

use jiff::Timestamp;
use serde_json::Value;

use super::{Exception, Objects, ParamSource, Params, exception::Cover, resources::Reads, scrub};
use crate::{
    api::{
        Fact, TypeRef,
        review::{GroupVersionResource, Request},
        schema::Schema,
    },
    cel::{
        self, AccessCheck, AccessDecision, Activation, Allowance, Authorizer, Env, EvalError,
        ResourceAttributes, ResourceQuery,
    },
    compact::{Compact, Stored, View},
};

static EMPTY: LazyLock<Compact> = LazyLock::new(|| Compact::of(&serde_json::json!({})));

/// The cluster, as far as policies see it.
pub(crate) trait Facts {
    fn namespace(&self, name: &str) -> Fact<Arc<Compact>>;

    /// `Absent` if the cluster has no such kind.
    fn params(&self, source: &Arc<ParamSource>, namespace: &str) -> Fact<Params>;

    /// The objects that `tracker` finds for `object`, as a list for each reference.
    fn related(&self, tracker: &str, request: &Request, object: View<'_>) -> Result<Value, String>;

    /// An object's kind and metadata.
    fn metadata(
        &self,
        resource: GroupVersionResource,
        namespace: &str,
        name: &str,
    ) -> Fact<Arc<Compact>>;

    /// `Absent` if the cluster has no such resource.
    fn resources(&self, query: &ResourceQuery) -> Fact<Objects>;

    fn schema(&self, kind: &TypeRef) -> Fact<Schema>;

    /// For the user of the request, unless the check names a service account.
    fn authorize(&self, check: &AccessCheck) -> AccessDecision;

    /// Whether there may be [hidden](crate::compact::HIDDEN) values. An expression that depends on
    /// one says nothing.
    fn lacks_values(&self) -> bool;

    /// Hears that a hidden value leaves something open. Returns whether to take it that the policy applies.
    fn guess(&self, doubt: Doubt) -> bool;
}

/// What a hidden value leaves open. The later one leaves more.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Doubt {
    WhetherItApplies,
    WhatItWrites,
}

pub(crate) struct Context<'a> {
    pub(super) request: &'a Request,
    pub(super) facts: &'a dyn Facts,
    /// The object as it was before, which may have had the same violations. `null` if there is none.
    pub(super) previous: View<'a>,
    /// For a Pod that is derived from a workload, the request for that.
    workload: Option<&'a Request>,
    exceptions: &'a [Arc<Exception>],
    now: Timestamp,
    allowance: Option<&'a Allowance>,
    pub(super) reads: Reads,
    request_as_json: OnceCell<Compact>,
    namespace: OnceCell<Result<Option<Arc<Compact>>, String>>,
}

/// What a binding reads besides the request, with one of its params.
#[derive(Clone, Default)]
pub(super) struct Surroundings {
    pub(super) params: Option<Arc<Compact>>,
    pub(super) namespace: Option<Arc<Compact>>,
    pub(super) related: Option<Arc<Compact>>,
    pub(super) has_empty_objects: bool,
}

/// The inputs that differ from one evaluation to the next.
#[derive(Clone, Copy)]
pub(super) struct Subject<'a> {
    pub(super) object: View<'a>,
    pub(super) params: View<'a>,
    pub(super) namespace: View<'a>,
    pub(super) related: View<'a>,
    /// The API server withholds the authorizer from audit annotations.
    pub(super) may_authorize: bool,
    /// Whether an absent `object` or `oldObject` is an empty map, and not null.
    pub(super) has_empty_objects: bool,
}

impl<'a> Subject<'a> {
    pub(super) fn new(
        object: View<'a>,
        Surroundings { params, namespace, related, has_empty_objects }: &'a Surroundings,
    ) -> Self {
        let [params, namespace, related] = [params, namespace, related]
            .map(|value| value.as_deref().map_or(View::null(), Compact::view));
        Self {
            object,
            params,
            namespace,
            related,
            may_authorize: true,
            has_empty_objects: *has_empty_objects,
        }
    }

    fn has_secret_params(self) -> bool {
        let text = |field| self.params.field(field).text();
        TypeRef::new(text("apiVersion"), text("kind")).is_secret()
    }
}

impl<'a> Context<'a> {
    pub(crate) fn new(request: &'a Request, facts: &'a dyn Facts, now: Timestamp) -> Self {
        Self {
            request,
            facts,
            previous: if request.object.is_null() {
                View::null()
            } else {
                request.old_object.view()
            },
            workload: None,
            exceptions: &[],
            now,
            allowance: None,
            reads: Reads::default(),
            request_as_json: OnceCell::new(),
            namespace: OnceCell::new(),
        }
    }

    pub(crate) fn within(self, allowance: Option<&'a Allowance>) -> Self {
        Self { allowance, ..self }
    }

    pub(crate) fn excusing(self, exceptions: &'a [Arc<Exception>]) -> Self {
        Self { exceptions, ..self }
    }

    /// For the `pod` that this request's workload would make. `previous` is the one that it made before.
    pub(crate) fn for_pod<'b>(&'b self, pod: &'b Request, previous: View<'b>) -> Context<'b> {
        let context = Context::new(pod, self.facts, self.now).within(self.allowance);
        Context { previous, workload: Some(self.request), ..context.excusing(self.exceptions) }
    }

    /// Another request in the same cluster, with nothing excused.
    pub(super) fn for_request<'b>(&'b self, request: &'b Request) -> Context<'b> {
        Context::new(request, self.facts, self.now).within(self.allowance)
    }

    /// The same request, with nothing excused.
    pub(super) fn without_exceptions(&self) -> Self {
        Self::new(self.request, self.facts, self.now).within(self.allowance)
    }

    /// The exception that covers most of the request, or of its workload's.
    pub(super) fn exception_to(&self, policy: &str) -> Option<(&'a Exception, Cover)> {
        let requests = [self.request].into_iter().chain(self.workload);
        requests.filter_map(|request| self.exception_for(request, policy)).max_by_key(|it| it.1)
    }

    /// Whether a derived Pod, or its workload, claims an exception that it does not have.
    pub(crate) fn claims_exception(&self, policy: &str) -> bool {
        self.exception_to(policy).is_some_and(|(_, cover)| cover == Cover::Existing)
    }

    /// The same for the Pod alone, which would be excused once a controller makes it.
    pub(super) fn would_pass_for_excused(&self, policy: &str) -> bool {
        self.claims_exception(policy) && self.exception_for(self.request, policy).is_some()
    }

    fn exception_for(&self, request: &Request, policy: &str) -> Option<(&'a Exception, Cover)> {
        let covering = self.exceptions.iter().filter_map(|exception| {
            Some((&**exception, exception.cover(policy, request, self.facts, self.now)?))
        });
        covering.min_by_key(|(_, cover)| Reverse(*cover))
    }

    /// The object's Namespace; `None` if it is cluster-scoped.
    pub(super) fn namespace(&self) -> Result<Option<Arc<Compact>>, String> {
        let read = || match self.request.object_namespace() {
            "" => Ok(None),
            name => match self.facts.namespace(name) {
                Fact::Found(namespace) => Ok(Some(namespace)),
                Fact::Absent => Err(format!("namespaces {name:?} not found")),
                Fact::Failed(cause) => Err(cause.text),
            },
        };
        self.namespace.get_or_init(read).clone()
    }

    /// In the order in which `environment` declares them.
    pub(super) fn inputs<'b>(
        &'b self,
        reads_request: bool,
        subject: Subject<'b>,
    ) -> [cel::Value<'b>; 7] {
        let as_json = || {
            let text = serde_json::to_string(self.request).unwrap_or_default();
            serde_json::from_str(&text).map(|Stored(request)| request).unwrap_or_default()
        };
        let request = if reads_request {
            self.request_as_json.get_or_init(as_json).view()
        } else {
            View::null()
        };
        let json = cel::Value::from_view;
        let object = |given: View<'b>| {
            cel::Value::from_view(if given.is_null() && subject.has_empty_objects {
                EMPTY.view()
            } else {
                given
            })
        };
        let authorizer =
            if subject.may_authorize { cel::Value::Authorizer(self) } else { cel::Value::Null };
        [
            object(subject.object),
            object(self.request.old_object.view()),
            json(request),
            json(subject.params),
            json(subject.namespace),
            authorizer,
            json(subject.related),
        ]
    }

    /// Variables are evaluated at most once in it.
    pub(super) fn activation<'b>(
        &'b self,
        env: &Env,
        inputs: &'b [cel::Value<'b>],
    ) -> Activation<'b> {
        let activation = Activation::new(env, inputs).hiding(self.facts.lacks_values());
        activation.with_now(self.now).within(self.allowance).reading(self)
    }

    /// Removes the values of every Secret in sight from text that an expression produced.
    pub(super) fn scrub(&self, subject: Subject<'_>, text: String) -> String {
        let mut secrets = Vec::new();
        if self.request.is_about_secret() {
            let Request { object, old_object, .. } = self.request;
            secrets.extend([subject.object, object.view(), old_object.view()].map(scrub::holders));
        }
        let param = subject.has_secret_params().then(|| scrub::holders(subject.params));
        match secrets.iter().chain(&param).collect::<Vec<_>>().as_slice() {
            [] => text,
            secrets => scrub::scrub(&text, secrets),
        }
    }

    /// With a Secret in sight, an error quotes only what the expression itself spells out.
    pub(super) fn describe(&self, subject: Subject<'_>, error: &EvalError) -> String {
        if self.request.is_about_secret() || subject.has_secret_params() {
            error.redacted().to_owned()
        } else {
            error.to_string()
        }
    }
}

impl Authorizer for Context<'_> {
    fn authorize(&self, check: &AccessCheck) -> AccessDecision {
        self.facts.authorize(check)
    }

    fn request_resource(&self) -> ResourceAttributes {
        let Request { resource, sub_resource, namespace, name, .. } = self.request;
        ResourceAttributes {
            group: resource.group.clone(),
            resource: resource.resource.clone(),
            subresource: sub_resource.clone(),
            namespace: namespace.clone(),
            name: name.clone(),
            ..ResourceAttributes::default()
        }
    }
}

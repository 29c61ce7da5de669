//! The objects that a binding passes to its policy as `params`.

use std::sync::Arc;

use super::{Context, verdict::Misconfigured};
use crate::{
    api::{
        Fact, LabelSelector, TypeRef, names,
        policy::{self, NotFoundAction},
    },
    compact::{Compact, View},
    manifest::{FieldError, FieldPath},
};

/// Every object that a `paramRef` can select, whatever the request: what there is to watch.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct ParamSource {
    pub(crate) kind: TypeRef,
    pub(crate) namespace: Option<String>,
    pub(crate) name: Option<String>,
    pub(crate) selector: LabelSelector,
}

impl ParamSource {
    /// Whether an object of the right kind and namespace is among the params.
    pub(crate) fn selects(&self, candidate: View<'_>) -> bool {
        self.name.as_ref().is_none_or(|name| name == candidate.metadata("name").text())
            && self.selector.matches_view(candidate)
    }
}

/// What a source selects in one namespace, or anywhere if its kind is cluster-scoped.
#[derive(Clone)]
pub(crate) struct Params {
    pub(crate) namespaced: bool,
    pub(crate) objects: Vec<Arc<Compact>>,
}

#[derive(Clone)]
pub(super) struct ParamRef {
    pub(super) source: Arc<ParamSource>,
    not_found: NotFoundAction,
}

impl ParamRef {
    /// `None` without a `kind`: the API server then ignores the `paramRef`.
    pub(super) fn compile(
        kind: Option<&TypeRef>,
        spec: &policy::ParamRef,
    ) -> Result<Option<Self>, FieldError> {
        let at = FieldPath::of(&["spec", "paramRef"]);
        let given = |field: &Option<String>| field.clone().filter(|text| !text.is_empty());
        let (name, namespace) = (given(&spec.name), given(&spec.namespace));
        if name.is_some() == spec.selector.is_some() {
            return Err(at.error("needs exactly one of `name` and `selector`"));
        }
        if namespace.as_deref().is_some_and(|namespace| !names::is_dns_label(namespace)) {
            return Err(at.key("namespace").error(format!("must be {}", names::DNS_LABEL_RULE)));
        }
        let selector = spec.selector.clone().unwrap_or_default();
        selector.validate().map_err(|cause| at.key("selector").error(cause))?;
        let Some(not_found) = spec.parameter_not_found_action else {
            return Err(at.key("parameterNotFoundAction").error("must be `Allow` or `Deny`"));
        };
        let source = |kind: &TypeRef| {
            Arc::new(ParamSource { kind: kind.clone(), namespace, name, selector })
        };
        Ok(kind.map(source).map(|source| Self { source, not_found }))
    }

    pub(super) fn collect(
        &self,
        context: &Context<'_>,
    ) -> Result<Vec<Arc<Compact>>, Misconfigured> {
        let ParamSource { kind, namespace: fixed_namespace, .. } = &*self.source;
        let namespace = fixed_namespace.as_deref().unwrap_or(&context.request.namespace);
        let params = match context.facts.params(&self.source, namespace) {
            Fact::Found(params) => params,
            Fact::Failed(cause) => return Err(Misconfigured::Binding(cause.text)),
            Fact::Absent => {
                let kind = format!("{}/{}, Kind={}", kind.group(), kind.version(), kind.kind);
                return Err(Misconfigured::Policy(format!(
                    "failed to find resource referenced by paramKind: '{kind}'"
                )));
            }
        };
        let cause = if params.namespaced && namespace.is_empty() {
            "cannot use namespaced paramRef in policy binding that matches cluster-scoped resources"
        } else if !params.namespaced && fixed_namespace.is_some() {
            "paramRef.namespace must not be provided for a cluster-scoped `paramKind`"
        } else if params.objects.is_empty() && self.not_found == NotFoundAction::Deny {
            "no params found for policy binding with `Deny` parameterNotFoundAction"
        } else {
            return Ok(params.objects);
        };
        Err(Misconfigured::Binding(cause.to_owned()))
    }
}

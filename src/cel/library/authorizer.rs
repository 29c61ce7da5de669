//! Asking whether the requester may do something. The caller of the evaluator gives the answers.

use std::any::Any;
use std::rc::Rc;

use super::{Body, Cost, Invocation, Overload, format, method};
use crate::cel::budget::{LIST_COST, OBJECT_COST, scan_cost};
use crate::cel::error::{EvalError, Result};
use crate::cel::types::Type;
use crate::cel::value::{Opaque, Value};

pub(in crate::cel) const AUTHORIZER: &str = "kubernetes.authorization.Authorizer";
const PATH_CHECK: &str = "kubernetes.authorization.PathCheck";
const GROUP_CHECK: &str = "kubernetes.authorization.GroupCheck";
const RESOURCE_CHECK: &str = "kubernetes.authorization.ResourceCheck";
const DECISION: &str = "kubernetes.authorization.Decision";

/// The one field of an authorizer, and the method that stands for it, which no source can name.
pub(in crate::cel) const REQUEST_RESOURCE: (&str, &str) = ("requestResource", "@requestResource");

/// High enough that an expression can make only two checks.
const CHECK_COST: u64 = 350_000;

/// Answers access checks at once, from what it knows or has fetched before.
pub(crate) trait Authorizer {
    fn authorize(&self, check: &AccessCheck) -> AccessDecision;

    /// What the request under review is about: `authorizer.requestResource`.
    fn request_resource(&self) -> ResourceAttributes;
}

/// The question of a SubjectAccessReview.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(crate) struct AccessCheck {
    /// Whom it is about, if not the requester.
    pub(crate) service_account: Option<ServiceAccount>,
    pub(crate) verb: String,
    pub(crate) target: AccessTarget,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(crate) struct ServiceAccount {
    pub(crate) namespace: String,
    pub(crate) name: String,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(crate) enum AccessTarget {
    Resource(ResourceAttributes),
    /// A URL path that is no resource's, such as `/healthz`.
    Path(String),
}

/// What isn't set is empty. A check applies to every version of the group.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(crate) struct ResourceAttributes {
    pub(crate) group: String,
    pub(crate) resource: String,
    pub(crate) subresource: String,
    pub(crate) namespace: String,
    pub(crate) name: String,
    /// As it was written: a SubjectAccessReview's `rawSelector`.
    pub(crate) field_selector: String,
    pub(crate) label_selector: String,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct AccessDecision {
    pub(crate) allowed: bool,
    pub(crate) reason: String,
    pub(crate) error: Option<String>,
}

/// A check that an expression is putting together.
#[derive(Clone)]
pub(crate) struct PartialCheck<'a> {
    authorizer: &'a dyn Authorizer,
    pub(in crate::cel) type_name: &'static str,
    service_account: Option<ServiceAccount>,
    path: String,
    attributes: ResourceAttributes,
}

impl Type {
    /// The type of the input `authorizer`, whose value is a [`Value::Authorizer`].
    pub(crate) fn authorizer() -> Self {
        Self::Opaque(AUTHORIZER)
    }

    /// The type of `authorizer.requestResource`.
    pub(crate) fn resource_check() -> Self {
        Self::Opaque(RESOURCE_CHECK)
    }
}

pub(super) fn overloads() -> Vec<Overload> {
    use Type::{Bool, Opaque, String};
    let builder = |name, from, to, body| method(name, [Opaque(from), String], Opaque(to), body);
    let narrower = |name, body: Body| builder(name, RESOURCE_CHECK, RESOURCE_CHECK, body);
    let reader = |name, result, body| method(name, [Opaque(DECISION)], result, body);
    vec![
        method(REQUEST_RESOURCE.1, [Type::authorizer()], Type::resource_check(), request_resource)
            .cost(Cost::Fixed(0)),
        method(
            "serviceAccount",
            [Type::authorizer(), String, String],
            Type::authorizer(),
            service_account,
        ),
        builder("path", AUTHORIZER, PATH_CHECK, |call| {
            require(call, "path")?;
            set(call, PATH_CHECK, |check| &mut check.path)
        }),
        builder("group", AUTHORIZER, GROUP_CHECK, |call| {
            set(call, GROUP_CHECK, |check| &mut check.attributes.group)
        }),
        builder("resource", GROUP_CHECK, RESOURCE_CHECK, |call| {
            require(call, "resource")?;
            set(call, RESOURCE_CHECK, |check| &mut check.attributes.resource)
        }),
        narrower("subresource", |call| {
            set(call, RESOURCE_CHECK, |check| &mut check.attributes.subresource)
        }),
        narrower("namespace", |call| {
            set(call, RESOURCE_CHECK, |check| &mut check.attributes.namespace)
        }),
        narrower("name", |call| set(call, RESOURCE_CHECK, |check| &mut check.attributes.name)),
        narrower("fieldSelector", |call| {
            set(call, RESOURCE_CHECK, |check| &mut check.attributes.field_selector)
        })
        .cost(Cost::Priced(selector_cost)),
        narrower("labelSelector", |call| {
            set(call, RESOURCE_CHECK, |check| &mut check.attributes.label_selector)
        })
        .cost(Cost::Priced(selector_cost)),
        builder("check", PATH_CHECK, DECISION, check).cost(Cost::Fixed(CHECK_COST)),
        builder("check", RESOURCE_CHECK, DECISION, check).cost(Cost::Fixed(CHECK_COST)),
        reader("allowed", Bool, |call| Ok(decision(call)?.allowed.into())),
        reader("reason", String, |call| Ok(decision(call)?.reason.clone().into())),
        reader("errored", Bool, |call| Ok(decision(call)?.error.is_some().into())),
        reader("error", String, |call| {
            Ok(decision(call)?.error.clone().unwrap_or_default().into())
        }),
    ]
}

/// A selector is priced as if every two characters made a requirement.
fn selector_cost(arguments: &[Value<'_>]) -> u64 {
    let size = arguments[1].cost_size();
    LIST_COST + scan_cost(size) + size.div_ceil(2) * (LIST_COST + OBJECT_COST)
}

fn decision<'i>(call: &Invocation<'i, '_>) -> Result<&'i AccessDecision> {
    call.opaque(0)
}

/// A copy of the receiver to build on.
fn receiver<'a>(call: &Invocation<'_, 'a>) -> Result<PartialCheck<'a>> {
    Ok(match &call.arguments[0] {
        Value::Check(check) => PartialCheck::clone(check),
        Value::Authorizer(authorizer) => PartialCheck {
            authorizer: *authorizer,
            type_name: AUTHORIZER,
            service_account: None,
            path: String::new(),
            attributes: ResourceAttributes::default(),
        },
        _ => return Err(EvalError::no_such_overload()),
    })
}

fn require(call: &Invocation<'_, '_>, what: &str) -> Result<()> {
    if call.str(1)?.trim().is_empty() {
        return Err(EvalError::new(format!("{what} must not be empty")));
    }
    Ok(())
}

fn set<'a>(
    call: &mut Invocation<'_, 'a>,
    type_name: &'static str,
    field: for<'c> fn(&'c mut PartialCheck<'a>) -> &'c mut String,
) -> Result<Value<'a>> {
    let mut check = PartialCheck { type_name, ..receiver(call)? };
    call.str(1)?.clone_into(field(&mut check));
    Ok(Value::Check(Rc::new(check)))
}

fn request_resource<'a>(call: &mut Invocation<'_, 'a>) -> Result<Value<'a>> {
    let mut check = receiver(call)?;
    check.type_name = RESOURCE_CHECK;
    check.attributes = check.authorizer.request_resource();
    Ok(Value::Check(Rc::new(check)))
}

fn service_account<'a>(call: &mut Invocation<'_, 'a>) -> Result<Value<'a>> {
    let (namespace, name) = (call.str(1)?.to_owned(), call.str(2)?.to_owned());
    if !format::dns1123_subdomain(&name).is_empty() {
        return Err(EvalError::new("Invalid service account name"));
    }
    if !format::dns1123_label(&namespace).is_empty() {
        return Err(EvalError::new("Invalid service account namespace"));
    }
    let mut check = receiver(call)?;
    check.service_account = Some(ServiceAccount { namespace, name });
    Ok(Value::Check(Rc::new(check)))
}

fn check<'a>(call: &mut Invocation<'_, 'a>) -> Result<Value<'a>> {
    let partial = receiver(call)?;
    let check = AccessCheck {
        service_account: partial.service_account,
        verb: call.str(1)?.to_owned(),
        target: match partial.type_name {
            PATH_CHECK => AccessTarget::Path(partial.path),
            _ => AccessTarget::Resource(partial.attributes),
        },
    };
    Ok(Value::opaque(partial.authorizer.authorize(&check)))
}

impl PartialCheck<'_> {
    pub(in crate::cel) fn byte_len(&self) -> usize {
        let ResourceAttributes {
            group,
            resource,
            subresource,
            namespace,
            name,
            field_selector,
            label_selector,
        } = &self.attributes;
        let texts = [
            &self.path,
            group,
            resource,
            subresource,
            namespace,
            name,
            field_selector,
            label_selector,
        ];
        size_of::<Self>() + texts.map(String::len).iter().sum::<usize>()
    }
}

impl Opaque for AccessDecision {
    fn type_name(&self) -> &'static str {
        DECISION
    }

    fn equals(&self, other: &dyn Any) -> bool {
        other.downcast_ref() == Some(self)
    }
}

//! `resource.Get`, `resource.Find` and `resource.List`, which read other objects.

use std::fmt;

use super::authorizer::{AccessCheck, AccessTarget, ResourceAttributes};
use super::{Cost, Invocation, Overload, function};
use crate::cel::error::{EvalError, Result};
use crate::cel::plan::Node;
use crate::cel::types::Type;
use crate::cel::value::Value;
use crate::compact::View;

/// One object, or a list of them.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct ResourceQuery {
    pub(crate) api_version: String,
    /// The plural.
    pub(crate) resource: String,
    /// Empty for all namespaces, and for a cluster-scoped resource.
    pub(crate) namespace: String,
    pub(crate) name: Option<String>,
    /// Whether a watch may answer. It is set if the expression spells all of the above out.
    pub(crate) is_watched: bool,
}

/// The cluster, as far as expressions may read it.
pub(crate) trait Resources {
    /// What the query finds. An error says why that is not known, and quotes no name.
    fn read(&self, query: ResourceQuery) -> Result<Vec<View<'_>>, String>;
}

impl fmt::Display for ResourceQuery {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", self.resource)?;
        self.name.iter().try_for_each(|name| write!(f, " {name:?}"))?;
        match self.namespace.as_str() {
            "" => Ok(()),
            namespace => write!(f, " in {namespace:?}"),
        }
    }
}

pub(super) fn overloads() -> Vec<Overload> {
    let mut all = Vec::new();
    // A policy that is confined to a namespace may leave that out.
    for place in [vec![Type::String; 3], vec![Type::String; 2]] {
        let named = [&place[..], &[Type::String]].concat();
        let labelled = [&place[..], &[Type::map(Type::String, Type::String)]].concat();
        for name in ["resource.Get", "resource.get"] {
            all.push(function(name, named.clone(), Type::Dyn, |call| {
                let query = query(call, true)?;
                let missing = format!("{query} not found");
                let found = read(call, query)?.pop().map(Value::from_view);
                found.ok_or_else(|| EvalError::quoting("object not found", missing))
            }));
        }
        all.push(function("resource.Find", named, Type::optional(Type::Dyn), |call| {
            Value::optional(read(call, query(call, true)?)?.pop().map(Value::from_view))
        }));
        for name in ["resource.List", "resource.list"] {
            all.extend(
                [&place, &labelled].map(|given| function(name, given.clone(), Type::Dyn, list)),
            );
        }
    }
    all.into_iter().map(|overload| overload.cost(Cost::Fixed(100))).collect()
}

/// The right that a call takes, if it is a look-up that spells its resource out. It is for every
/// namespace and name, unless the call spells those out too.
pub(in crate::cel) fn needed_right(
    function: &str,
    arguments: &[Node],
    own_namespace: Option<&str>,
) -> Option<AccessCheck> {
    let (verb, name) = match function.strip_prefix("resource.")? {
        "List" | "list" => ("list", None),
        _ => ("get", arguments.last()?.as_str()),
    };
    let literal = |position: usize| arguments.get(position)?.as_str();
    let target = AccessTarget::Resource(ResourceAttributes {
        group: literal(0)?.split_once('/').map_or("", |(group, _)| group).to_owned(),
        resource: literal(1)?.to_owned(),
        namespace: own_namespace.or(literal(2)).unwrap_or_default().to_owned(),
        name: name.unwrap_or_default().to_owned(),
        ..ResourceAttributes::default()
    });
    Some(AccessCheck { service_account: None, verb: verb.to_owned(), target })
}

fn list<'a>(call: &mut Invocation<'_, 'a>) -> Result<Value<'a>> {
    let mut found = read(call, query(call, false)?)?;
    if let Some(Value::Map(labels)) = call.arguments.last() {
        call.meter.charge((found.len() * labels.len()) as u64)?;
        found.retain(|object| {
            labels.iter().all(|(key, wanted)| {
                let label = object.metadata("labels").get(key.as_str().unwrap_or_default());
                label.is_some_and(|label| label.as_str() == wanted.as_str())
            })
        });
    }
    let items = call.collect(found.into_iter().map(Value::from_view))?;
    Value::map(None, vec![("items".into(), items)], call.meter)
}

fn query(call: &Invocation<'_, '_>, is_named: bool) -> Result<ResourceQuery> {
    let mut texts: Vec<_> = call.arguments.iter().map_while(Value::as_str).collect();
    let name = texts.pop_if(|_| is_named);
    let namespace = match (texts.get(2), call.activation.lookup_namespace.as_deref()) {
        (Some(asked), Some(own)) if *asked != own => {
            return Err(EvalError::new(format!(
                "this policy may read only in the namespace {own}"
            )));
        }
        (Some(&namespace), _) | (None, Some(namespace)) => namespace,
        (None, None) => return Err(EvalError::new("the namespace is missing; give '' for none")),
    };
    Ok(ResourceQuery {
        api_version: call.str(0)?.to_owned(),
        resource: call.str(1)?.to_owned(),
        namespace: namespace.to_owned(),
        name: name.map(str::to_owned),
        is_watched: call
            .nodes
            .iter()
            .take(texts.len() + usize::from(is_named))
            .all(Node::is_constant),
    })
}

fn read<'a>(call: &Invocation<'_, 'a>, query: ResourceQuery) -> Result<Vec<View<'a>>> {
    let resources = call.activation.resources;
    let resources = resources.ok_or_else(|| EvalError::new("only a policy can read objects"))?;
    let failed = format!("cannot read {query}");
    resources
        .read(query)
        .map_err(|cause| EvalError::quoting("a look-up failed", format!("{failed}: {cause}")))
}

//! The functions that Kyverno gives its policies beyond Kubernetes' own, as far as their results
//! depend on nothing but the request and the time.

pub(crate) mod classic;
mod copy;
mod encoding;
mod image;
pub(crate) mod jmespath;
mod math;
mod regex;
mod time;
mod x509;

use super::{Body, Invocation, Overload, SCAN, function};
use crate::cel::error::{EvalError, Result};
use crate::cel::types::Type;
use crate::cel::value::Value;

pub(super) fn overloads() -> Vec<Overload> {
    let account =
        Type::object("user.ServiceAccount", [("Name", Type::String), ("Namespace", Type::String)]);
    let lists = [Type::list(Type::Dyn), Type::list(Type::Dyn), Type::String, Type::String];
    let libraries = [
        of_text(["parseServiceAccount", "user.parseServiceAccount"], &account, service_account),
        ["listObjToMap", "transform.listObjToMap"]
            .map(|name| function(name, lists.clone(), Type::map(Type::Dyn, Type::Dyn), zip))
            .into(),
        classic::overloads(),
        copy::overloads(),
        jmespath::overloads(),
        encoding::overloads(),
        image::overloads(),
        math::overloads(),
        regex::overloads(),
        time::overloads(),
        x509::overloads(),
    ];
    libraries.into_iter().flatten().collect()
}

/// Why Lanyard does not have this function of Kyverno's; `None` for any other name.
pub(in crate::cel) fn refusal(name: &str) -> Option<&'static str> {
    Some(match name.split_once('.').unwrap_or((name, "")) {
        ("resource", "Post" | "post") => "it writes to the API server",
        ("resource", "ToGVR" | "toGVR") => "give the apiVersion and the plural instead",
        ("http", _) => "it makes HTTP requests",
        ("globalContext", _) => "it reads a GlobalContextEntry",
        ("image", "GetMetadata" | "getMetadata") => "it calls an image registry",
        ("random", "" | "random") => "a request must get the same answer each time",
        _ => return None,
    })
}

/// A function of one string, under its old name and its new one.
fn of_text(names: [&'static str; 2], result: &Type, body: Body) -> Vec<Overload> {
    names.map(|name| function(name, [Type::String], result.clone(), body).cost(SCAN)).into()
}

/// Both fields are empty for a user who is no service account.
fn service_account<'a>(call: &mut Invocation<'_, 'a>) -> Result<Value<'a>> {
    let account = call.str(0)?.strip_prefix("system:serviceaccount:");
    let (namespace, name) = account.and_then(|rest| rest.split_once(':')).unwrap_or_default();
    call.meter.allocate(namespace.len() + name.len())?;
    let fields = [("Name", name), ("Namespace", namespace)];
    Value::map(
        None,
        fields.map(|(key, text)| (key.into(), text.to_owned().into())).into(),
        call.meter,
    )
}

/// A map from a field of each object in one list to a field of the object beside it in another.
fn zip<'a>(call: &mut Invocation<'_, 'a>) -> Result<Value<'a>> {
    let (keys, values) = (call.list(0)?, call.list(1)?);
    if keys.len() != values.len() {
        return Err(EvalError::new("listObjToMap needs two lists of one length"));
    }
    call.meter.charge(keys.len() as u64)?;
    let mut entries = Vec::new();
    for pair in keys.iter().zip(values.iter()) {
        let (Value::Map(of_key), Value::Map(of_value)) = pair else {
            return Err(EvalError::new("listObjToMap needs lists of objects"));
        };
        let key = of_key.get(&call.arguments[2]).filter(|key| key.as_str().is_some());
        let key = key.ok_or_else(|| EvalError::new("listObjToMap needs a string for each key"))?;
        entries.push((key, of_value.get(&call.arguments[3]).unwrap_or(Value::Null)));
    }
    Value::map(None, entries, call.meter)
}

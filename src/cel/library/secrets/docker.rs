//! Registry credentials: `.dockerconfigjson`, and the older `.dockercfg`.

use super::{Invocation, Overload, encoding, input, json, parser, record, succeeds};
use crate::cel::budget::Meter;
use crate::cel::error::{EvalError, Result};
use crate::cel::types::Type;
use crate::cel::value::Value;

pub(super) fn overloads() -> Vec<Overload> {
    use Type::{Bool, String};
    let auth = Type::object(
        "lanyard.DockerAuth",
        [("host", String), ("username", String), ("hasPassword", Bool)],
    );
    let config = Type::object(
        "lanyard.DockerConfig",
        [("registries", Type::list(String)), ("auths", Type::map(String, auth))],
    );
    let mut all = parser("dockerConfig", &config, docker_config);
    all.extend(parser("isDockerConfig", &Bool, |call| succeeds(docker_config(call))));
    all
}

fn docker_config<'a>(call: &mut Invocation<'_, 'a>) -> Result<Value<'a>> {
    let Value::Map(config) = json::parse(input(call, 0)?, call.meter)? else {
        return Err(invalid("it is not an object"));
    };
    let entries = match config.get(&"auths".into()) {
        Some(Value::Map(auths)) => auths,
        Some(_) => return Err(invalid("auths is not an object")),
        None if config.len() == 0 => return Err(invalid("it has no auths")),
        None => config,
    };
    let (mut hosts, mut auths) = (Vec::new(), Vec::new());
    for (server, entry) in entries.iter() {
        let host = host(server.as_str().unwrap_or_default());
        auths.push((server.clone(), auth(host, &entry, call.meter)?));
        hosts.push(host.to_owned());
    }
    hosts.sort();
    hosts.dedup();
    let registries = call.collect(hosts.into_iter().map(Value::from))?;
    let auths = Value::map(None, auths, call.meter)?;
    record([("registries", registries), ("auths", auths)], call.meter)
}

/// The host and port of a server, which may be written as a URL.
fn host(server: &str) -> &str {
    let rest = ["https://", "http://"].iter().find_map(|scheme| server.strip_prefix(scheme));
    let authority = rest.unwrap_or(server).split(['/', '?', '#']).next().unwrap_or_default();
    authority.rsplit('@').next().unwrap_or_default()
}

/// As for the kubelet, `auth` overrides `username` and `password`.
fn auth<'a>(host: &str, entry: &Value<'_>, meter: &mut Meter) -> Result<Value<'a>> {
    let Value::Map(entry) = entry else {
        return Err(invalid("an entry is not an object"));
    };
    let field = |name: &str| match entry.get(&name.into()) {
        None | Some(Value::Null) => Ok(String::new()),
        Some(Value::String(text)) => Ok((*text).to_owned()),
        Some(_) => Err(invalid(&format!("{name} is not a string"))),
    };
    let (mut username, mut has_password) = (field("username")?, !field("password")?.is_empty());
    let encoded = field("auth")?;
    if !encoded.is_empty() {
        let decoded =
            encoding::decode(encoded.as_bytes()).ok_or_else(|| invalid("auth is not base64"))?;
        let decoded = String::from_utf8_lossy(&decoded);
        let (user, password) =
            decoded.split_once(':').ok_or_else(|| invalid("auth is not username:password"))?;
        (username, has_password) = (user.to_owned(), !password.is_empty());
    }
    let fields = [
        ("host", host.to_owned().into()),
        ("username", username.into()),
        ("hasPassword", has_password.into()),
    ];
    record(fields, meter)
}

fn invalid(problem: &str) -> EvalError {
    EvalError::new(format!("invalid Docker config: {problem}"))
}

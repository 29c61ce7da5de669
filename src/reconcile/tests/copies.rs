//! `generate` in a random round: what the teams do to their copies, and what must hold of those.

use std::{collections::BTreeMap, sync::Arc};

use http::Method;
use serde_json::{Value, json};

use super::{
    api_server::Write,
    judge::SECRETS,
    objects::{self, with},
    world::World,
};
use crate::{admission::tests::pick, api::object};

pub(super) const TEAMS: [&str; 2] = ["red", "blue"];
/// Required, and at times deleted.
const SOURCE: &str = "first";
const MANAGER: &str = "lanyard-copies";

/// It copies one Secret by name, and those with a label.
pub(super) fn tracker() -> Value {
    let copy = |name: &str, list: &str| {
        let expression =
            format!("related.{list}.map(s, {{'metadata': {{'name': {name}}}, 'data': s.data}})");
        json!({"apiVersion": "v1", "kind": "Secret", "expression": expression})
    };
    let parent = json!({"apiVersion": "v1", "kind": "Namespace", "selector": {"matchLabels": {"pull": "true"}}});
    json!({"apiVersion": "lanyard.dev/v1alpha1", "kind": "Tracker", "metadata": {"name": "copies"}, "spec": {
        "parent": parent,
        "references": [
            {"name": "source", "namespace": objects::NAMESPACE, "firstOf": [{"name": SOURCE}], "sendData": true},
            {"name": "shared", "namespace": objects::NAMESPACE, "selector": {"matchLabels": {"shared": "yes"}}, "sendData": true},
        ],
        "onChange": {"generate": [copy("'copy'", "source"), copy("'shared-' + s.metadata.name", "shared")]},
    }})
}

fn namespace(team: &str) -> Value {
    with(objects::namespace(), &json!({"metadata": {"name": team}}))
}

fn secret(team: &str, name: &str) -> Value {
    with(objects::secret(name, "theirs"), &json!({"metadata": {"namespace": team}}))
}

/// Returns a line for the trace.
pub(super) async fn write(world: &World, random: &mut fastrand::Rng, team: &str) -> String {
    let own = secret(team, pick(random, &["copy", "copy", "shared-db"]));
    let (name, exists) = (object::name(&own), !world.get(&own).is_null());
    let step = if world.get(&namespace(team)).is_null() { 0 } else { random.u8(..8) };
    let path = objects::path(&own);
    let (line, result) = match step {
        0..3 => {
            let labels = json!({"metadata": {"labels": {"pull": (step < 2).to_string()}}});
            world.replace(&with(namespace(team), &labels)).await;
            (format!("is replaced, with {labels}"), Ok(()))
        }
        3 | 4 if exists => {
            (format!("deletes {name}"), world.try_send(Method::DELETE, &path, &Value::Null).await)
        }
        _ if exists => {
            let key = pick(random, &["password", "more"]);
            let patch = json!({"data": {key: objects::encode("edited")}});
            (format!("edits {key} in {name}"), world.try_send(Method::PATCH, &path, &patch).await)
        }
        _ => {
            let collection = path.rsplit_once('/').unwrap().0;
            (format!("makes its own {name}"), world.try_send(Method::POST, collection, &own).await)
        }
    };
    format!("{team} {line}: {result:?}")
}

/// What is wrong with a cluster at rest, and with how it got there.
pub(super) fn judge(world: &World) -> Vec<String> {
    let mut findings = Vec::new();
    let mut is_theirs = BTreeMap::new();
    for write in world
        .writes()
        .filter(|it| it.address.plural == "secrets" && TEAMS.contains(&&*it.address.namespace))
    {
        let key = (write.address.namespace.clone(), write.address.name.clone());
        if *is_theirs.entry(key.clone()).or_insert(write.manager != MANAGER)
            && write.manager != "user"
        {
            findings.push(format!("Lanyard writes the team's own {key:?}"));
        }
        if write.object().is_null() {
            is_theirs.remove(&key);
        }
    }
    let source = |name: &str| world.get(&objects::secret(name, ""));
    let shared = SECRETS.map(|name| {
        let data = (source(name)["metadata"]["labels"]["shared"] == "yes")
            .then(|| source(name)["data"].clone());
        (format!("shared-{name}"), json!(data))
    });
    for team in TEAMS {
        let is_selected = world.get(&namespace(team))["metadata"]["labels"]["pull"] == "true";
        let is_conflict =
            |name: &str| is_theirs.get(&(team.to_owned(), name.to_owned())) == Some(&true);
        let all = [("copy".to_owned(), source(SOURCE)["data"].clone())]
            .into_iter()
            .chain(shared.clone())
            .collect::<Vec<_>>();
        // A new copy that cannot be made may be meant to replace an old one.
        let keeps_old = all.iter().any(|(name, data)| is_conflict(name) && !data.is_null());
        for (name, data) in all.iter().filter(|(name, _)| !is_conflict(name)) {
            let actual = &world.get(&secret(team, name))["data"];
            let is_right = match (is_selected, source(SOURCE).is_null()) {
                (false, _) => actual.is_null(),
                (true, true) => true,
                (true, false) => actual == data || keeps_old && data.is_null(),
            };
            if !is_right {
                findings.push(format!("{team}/{name} has {actual}, and its source {data}"));
            }
        }
        let history = world.history(&namespace(team));
        let never_left = history.iter().all(|(_, it)| it["metadata"]["labels"]["pull"] == "true");
        let is_deletion = |(write, object): &(Arc<Write>, Value)| {
            object.is_null() && write.address.namespace == team && write.manager != "user"
        };
        if never_left && world.history(&secret(team, "copy")).iter().any(is_deletion) {
            findings.push(format!("Lanyard deletes {team}/copy"));
        }
    }
    findings
}

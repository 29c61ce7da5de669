//! The defaults that are computed from requests and limits.

use std::collections::BTreeMap;

use serde_json::Value;

use super::{Fields, child, descend, fill, get};
use crate::api::{
    object::{entries, items, text},
    schema::quantity::Millis,
};

pub(super) const CONTAINER_LISTS: [&str; 2] = ["containers", "initContainers"];
const COMPUTE: [&str; 2] = ["cpu", "memory"];

/// Gives the list `to` the resources that only `from` has.
pub(super) fn inherit(lists: &mut Fields, from: &str, to: &str) {
    if let Some(Value::Object(amounts)) = lists.get(from).cloned()
        && let Some(list) = descend(lists, &[to])
    {
        for (resource, amount) in &amounts {
            fill(list, resource, amount);
        }
    }
}

/// A list of resources has nothing finer than thousandths.
pub(super) fn round_up(list: &mut Value) {
    for amount in list.as_object_mut().into_iter().flat_map(Fields::values_mut) {
        if let Some(rounded) = Millis::parse(text(amount)).filter(|it| it.is_rounded) {
            *amount = rounded.to_value();
        }
    }
}

/// Completes the `resources` of a Pod as a whole from those of its containers.
pub(super) fn complete_pod_level(spec: &mut Fields) -> Option<()> {
    spec.get("resources")?.as_object().filter(|own| own.keys().any(|key| key != "claims"))?;
    let (limits, requests) = (totals(spec, "limits"), totals(spec, "requests"));
    let own = child(spec, "resources")?;
    let is_huge_pages = |resource: &str| resource.starts_with("hugepages-");
    for (resource, total) in limits {
        if is_huge_pages(&resource) && get(own, "requests")[&resource].is_null() {
            fill(descend(own, &["limits"])?, &resource, &total.to_value());
        }
    }
    let limits = own.get("limits")?.as_object()?.clone();
    let requests = requests.into_iter().filter(|(resource, _)| COMPUTE.contains(&&**resource));
    for (resource, amount) in requests.map(|(name, total)| (name, total.to_value())).chain(limits) {
        if COMPUTE.contains(&&*resource) || is_huge_pages(&resource) {
            fill(descend(own, &["requests"])?, &resource, &amount);
        }
    }
    Some(())
}

/// The most that the containers have in this list at one time. Sidecars run until the end.
fn totals(spec: &Fields, list: &str) -> BTreeMap<String, Millis> {
    let (mut running, mut peaks) = (BTreeMap::<_, Millis>::new(), BTreeMap::new());
    let starting = items(get(spec, "initContainers")).iter();
    let starting = starting.map(|container| (container, container["restartPolicy"] == "Always"));
    for (container, stays) in
        starting.chain(items(get(spec, "containers")).iter().zip(std::iter::repeat(true)))
    {
        for (resource, amount) in entries(&container["resources"][list]) {
            let Some(amount) = Millis::parse(amount) else { continue };
            let total = running.get(resource).map_or(amount, |others| others.plus(amount));
            if stays {
                running.insert(resource, total);
            }
            if peaks.get(resource).is_none_or(|peak: &Millis| peak.count < total.count) {
                peaks.insert(resource.to_owned(), total);
            }
        }
    }
    peaks
}

pub(super) fn qos_class(spec: &Value) -> &'static str {
    let containers = CONTAINER_LISTS.iter().flat_map(|list| items(&spec[list]));
    let holders: Vec<_> =
        if spec["resources"].is_object() { vec![spec] } else { containers.collect() };
    let pairs = holders.iter().flat_map(|holder| {
        let amount = |list, resource| Millis::parse(text(&holder["resources"][list][resource]));
        COMPUTE.map(|it| ["requests", "limits"].map(|list| amount(list, it).map_or(0, |a| a.count)))
    });
    let pairs: Vec<_> = pairs.collect();
    if pairs.iter().all(|pair| *pair == [0, 0]) {
        "BestEffort"
    } else if pairs.iter().all(|[request, limit]| request == limit && *limit > 0) {
        "Guaranteed"
    } else {
        "Burstable"
    }
}

//! What a program in the cluster may make: the operator of a kind that Lanyard does not know, or a
//! workload that is told a Secret's name.

use std::collections::BTreeSet;

use serde_json::Value;

use crate::{
    api::{
        self, ObjectKey, TypeRef,
        object::{items, text},
        schema::built_in,
    },
    definitions::shipped,
};

/// Kinds of these groups, or whose names end so, configure something that runs anyway. They are
/// often named after an application, and must not excuse all of its Secrets.
const PASSIVE_GROUPS: [&str; 9] = [
    api::GROUP,
    "argoproj.io",
    "external-secrets.io",
    "fluxcd.io",
    "istio.io",
    "k8s.io",
    "keda.sh",
    "traefik.io",
    "volsync.backube",
];
const PASSIVE_ENDINGS: [&str; 15] = [
    "Backup",
    "BuildConfig",
    "Dashboard",
    "DeploymentConfig",
    "Endpoint",
    "Group",
    "ImageStream",
    "Middleware",
    "Monitor",
    "Policy",
    "Probe",
    "Route",
    "Rule",
    "Scrape",
    "SealedSecret",
];
/// As in a pod, these only read.
const INPUTS: [&str; 4] = ["env", "envFrom", "imagePullSecrets", "volumes"];
const POD_SPECS: [&str; 2] = ["/spec/template/spec", "/spec/jobTemplate/spec/template/spec"];

/// An object for which something may be made.
#[derive(Clone)]
pub(super) struct Operated {
    namespace: String,
    /// An operator names what it makes after its resource. `None` for a workload.
    name: Option<String>,
    /// Each with its namespace, which is empty for any.
    named: Vec<(String, String)>,
}

impl Operated {
    /// `None` if there is no sign of that.
    pub(super) fn of(key: ObjectKey, object: &Value) -> Option<Self> {
        let kind = TypeRef::of(object);
        let is_in = |group: &&str| {
            kind.group().strip_suffix(group).is_some_and(|it| it.is_empty() || it.ends_with('.'))
        };
        let is_known = built_in::kind(&kind).is_some()
            || kind.kind != "ArgoCD" && PASSIVE_GROUPS.iter().any(is_in)
            || PASSIVE_ENDINGS.iter().any(|ending| kind.kind.ends_with(ending))
            || !shipped::trackers_of(&kind).is_empty();
        let ObjectKey { namespace, name, .. } = key;
        let mut named: Vec<_> = told(object).map(|it| (namespace.clone(), it.to_owned())).collect();
        if !is_known {
            gather(&object["spec"], &namespace, false, &mut named);
        }
        if kind.group() == "trust.cert-manager.io" {
            named.push((String::new(), name.clone()));
        }
        let name = (!is_known).then_some(name);
        (name.is_some() || !named.is_empty()).then_some(Self { namespace, name, named })
    }

    /// Where it may make something. An empty one stands for any.
    pub(super) fn namespaces(&self) -> BTreeSet<&str> {
        self.named.iter().map(|(namespace, _)| &**namespace).chain([&*self.namespace]).collect()
    }

    pub(super) fn may_make(&self, wanted: &ObjectKey) -> bool {
        let words = |name: &str| format!("-{}-", name.replace('.', "-"));
        let is_it = |(namespace, name): &(String, String)| {
            *name == wanted.name && ["", &wanted.namespace].contains(&&**namespace)
        };
        self.named.iter().any(is_it)
            || self.namespace == wanted.namespace
                && self.name.as_ref().is_some_and(|it| words(&wanted.name).contains(&words(it)))
    }
}

/// The strings at and below fields such as `secretName` and `destination`.
fn gather(value: &Value, namespace: &str, is_below: bool, named: &mut Vec<(String, String)>) {
    match value {
        Value::Object(fields) => {
            let namespace = value["namespace"].as_str().filter(|_| is_below).unwrap_or(namespace);
            for (key, field) in fields.iter().filter(|(key, _)| !INPUTS.contains(&key.as_str())) {
                let key = key.to_lowercase();
                let names_one =
                    ["secret", "destination", "target"].iter().any(|it| key.contains(it));
                gather(field, namespace, is_below || names_one, named);
            }
        }
        Value::Array(items) => {
            for item in items {
                gather(item, namespace, is_below, named);
            }
        }
        other => named.extend(is_below.then(|| (namespace.to_owned(), text(other).to_owned()))),
    }
}

/// What a workload gets in a variable such as `TOKEN_SECRET`, or a flag such as `--secret-name=a`.
fn told(workload: &Value) -> impl Iterator<Item = &str> {
    let pods = POD_SPECS.iter().filter_map(|pointer| workload.pointer(pointer));
    let containers =
        pods.flat_map(|pod| ["containers", "initContainers"].map(|it| items(&pod[it])));
    let settings = containers.flatten().flat_map(|container| {
        let variables =
            items(&container["env"]).iter().map(|it| (text(&it["name"]), text(&it["value"])));
        let flags = items(&container["args"]).iter().filter_map(|it| text(it).split_once('='));
        variables.chain(flags)
    });
    let names_one =
        |(key, value): &(&str, &str)| !value.is_empty() && key.to_lowercase().contains("secret");
    settings.filter(names_one).map(|(_, value)| value)
}

//! What an uninstall must take away.

use serde_json::Value;

use super::helm::NAMESPACE;
use crate::support::Cluster;

/// Kubernetes puts these into every namespace.
const BUILT_IN: [&str; 2] = ["serviceaccount/default", "configmap/kube-root-ca.crt"];

/// The labels, annotations and finalizers of an object that have Lanyard's name in them.
pub(super) fn marks(object: &Value) -> Vec<String> {
    let metadata = &object["metadata"];
    assert!(metadata["uid"].is_string(), "{object}");
    let keys = |field| metadata[field].as_object().into_iter().flat_map(|it| it.keys().cloned());
    let finalizers = metadata["finalizers"].as_array().into_iter().flatten().map(Value::to_string);
    let all = keys("labels").chain(keys("annotations")).chain(finalizers);
    all.filter(|mark| mark.contains("lanyard")).collect()
}

/// Whatever is in Lanyard's namespace, and whatever outside it bears its name.
pub(super) fn leftovers(cluster: &Cluster) -> Vec<String> {
    let inside = "all,secrets,configmaps,leases,serviceaccounts,pdb,roles,rolebindings";
    let outside = "crds,clusterroles,clusterrolebindings,mutatingwebhookconfigurations,validatingwebhookconfigurations";
    let names = |kinds| cluster.kubectl(&["get", kinds, "-n", NAMESPACE, "-o", "name"], "").ok();
    let (inside, outside) = (names(inside), names(outside));
    let inside = inside.lines().filter(|it| !BUILT_IN.contains(it));
    inside.chain(outside.lines().filter(|it| it.contains("lanyard"))).map(Into::into).collect()
}

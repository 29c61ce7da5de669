//! What the API server adds to a new object after the mutations and before the validations.

use serde_json::{Value, json};

use super::{
    Fields, child, children, computed::TEMPLATE_GENERATION, descend, fill, get, resources,
};
use crate::api::{
    TypeRef,
    object::{items, text},
    schema::built_in,
};

/// What stand for a uid and an address, which only a cluster can choose.
const UID: &str = "00000000-0000-0000-0000-000000000000";
const CLUSTER_IP: &str = "10.96.0.0";

/// The built-in kinds that count their generations, as all custom ones do.
const WITH_GENERATION: &str = "CronJob CustomResourceDefinition DaemonSet Deployment DeviceClass \
    EndpointSlice FlowSchema Ingress IngressClass Job MutatingAdmissionPolicy \
    MutatingAdmissionPolicyBinding MutatingWebhookConfiguration NetworkPolicy Pod \
    PodDisruptionBudget PodTemplate PriorityClass PriorityLevelConfiguration ReplicaSet \
    ReplicationController ResourceSlice StatefulSet ValidatingAdmissionPolicy \
    ValidatingAdmissionPolicyBinding ValidatingWebhookConfiguration";

/// The object must have its defaults and its name.
pub(crate) fn complete_creation(object: &mut Value) {
    let kind = TypeRef::of(object);
    let Some(fields) = object.as_object_mut() else { return };
    let is_built_in = built_in::kind(&kind).is_some();
    if (!is_built_in || WITH_GENERATION.split(' ').any(|listed| listed == kind.kind))
        && let Some(metadata) = child(fields, "metadata")
    {
        fill(metadata, "generation", &1.into());
    }
    if is_built_in {
        complete(&kind.kind, fields);
    }
}

fn complete(kind: &str, object: &mut Fields) -> Option<()> {
    match kind {
        "Pod" => {
            let class = resources::qos_class(get(object, "spec"));
            let status = child(object, "status")?;
            fill(status, "phase", &"Pending".into());
            fill(status, "qosClass", &class.into());
            copy_app_armor_annotations(object);
        }
        "DaemonSet" => {
            let annotations = descend(object, &["metadata", "annotations"])?;
            *annotations.get_mut(TEMPLATE_GENERATION).filter(|it| **it == "0")? = "1".into();
        }
        "Job" if get(object, "spec")["manualSelector"] == false => job(object)?,
        "Namespace" => {
            let finalizers = descend(object, &["spec"])?.entry("finalizers").or_insert(json!([]));
            if !items(finalizers).contains(&"kubernetes".into()) {
                finalizers.as_array_mut()?.push("kubernetes".into());
            }
        }
        "PersistentVolumeClaim" => {
            let spec = child(object, "spec")?;
            let source = spec.get("dataSource").or(spec.get("dataSourceRef"))?.clone();
            if source["namespace"].is_null() {
                fill(spec, "dataSource", &source);
                fill(spec, "dataSourceRef", &source);
            }
        }
        "Service" if get(object, "spec")["type"] != "ExternalName" => {
            service(child(object, "spec")?);
        }
        _ => {}
    }
    Some(())
}

/// Gives a container the profile that an annotation names, unless the whole Pod has that one.
fn copy_app_armor_annotations(pod: &mut Fields) -> Option<()> {
    let annotations = get(pod, "metadata").get("annotations")?.clone();
    let spec = child(pod, "spec").filter(|spec| get(spec, "os")["name"] != "windows")?;
    let shared = get(spec, "securityContext")["appArmorProfile"].clone();
    for list in resources::CONTAINER_LISTS {
        for container in children(spec.get_mut(list)) {
            let name = text(get(container, "name"));
            let key = format!("container.apparmor.security.beta.kubernetes.io/{name}");
            let profile = match text(&annotations[key]) {
                "unconfined" => json!({"type": "Unconfined"}),
                "runtime/default" => json!({"type": "RuntimeDefault"}),
                other => match other.strip_prefix("localhost/") {
                    Some(file) => json!({"type": "Localhost", "localhostProfile": file}),
                    None => continue,
                },
            };
            if profile != shared {
                fill(descend(container, &["securityContext"])?, "appArmorProfile", &profile);
            }
        }
    }
    Some(())
}

/// Gives a Job its selector, and its template the labels that match.
fn job(job: &mut Fields) -> Option<()> {
    let name = Value::from(text(&get(job, "metadata")["name"]));
    let template_labels = get(job, "spec")["template"]["metadata"]["labels"].clone();
    let labels = descend(job, &["spec", "template", "metadata", "labels"])?;
    for prefix in ["", "batch.kubernetes.io/"] {
        fill(labels, &format!("{prefix}job-name"), &name);
        fill(labels, &format!("{prefix}controller-uid"), &UID.into());
    }
    // Labels that the Job inherited are one map with the template's in Go, and so grow with them.
    let labels = Value::Object(labels.clone());
    let own = child(job, "metadata")?;
    if own.get("labels") == Some(&template_labels) {
        own.insert("labels".to_owned(), labels);
    }
    let selector = descend(job, &["spec", "selector", "matchLabels"])?;
    fill(selector, "batch.kubernetes.io/controller-uid", &UID.into());
    Some(())
}

/// As in a cluster that has only IPv4.
fn service(spec: &mut Fields) {
    let given = spec.get("clusterIP").or(get(spec, "clusterIPs").get(0));
    let address = given.cloned().unwrap_or(CLUSTER_IP.into());
    let (policy, families) = if address == "None" && !spec.contains_key("selector") {
        ("RequireDualStack", json!(["IPv4", "IPv6"]))
    } else {
        ("SingleStack", json!(["IPv4"]))
    };
    fill(spec, "ipFamilyPolicy", &policy.into());
    let is_single = get(spec, "ipFamilyPolicy") == "SingleStack";
    fill(spec, "ipFamilies", &if is_single { json!(["IPv4"]) } else { families });
    fill(spec, "clusterIP", &address);
    fill(spec, "clusterIPs", &json!([address]));
}

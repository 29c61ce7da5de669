//! Derives a Pod request from a workload's template.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use crate::{
    api::{
        object,
        review::{GroupVersionKind, GroupVersionResource, Operation, Request},
        schema::defaults,
        workload::{FROM_TEMPLATE, PodMaker},
    },
    compact::{Compact, View},
};

/// What stands for the random part of a name.
const SUFFIX: &str = "xxxxx";

/// The workload's kind, if this request gives it a template that nothing else has judged.
pub(super) fn maker_of_new_pods(request: &Request) -> Option<&'static PodMaker> {
    let maker = PodMaker::find(&request.kind.group, &request.kind.kind)?;
    let template = maker.template(request.object.view());
    let is_new = request.sub_resource.is_empty()
        && template.field("spec").is_map()
        && template != maker.template(request.old_object.view())
        && !maker.is_copy(request);
    is_new.then_some(maker)
}

/// The creation of the Pod that `workload` would make, by the same user.
pub(super) fn pod_request(request: &Request, maker: &PodMaker, workload: View<'_>) -> Request {
    let object = pod(maker, workload, &request.namespace);
    let (group, version) = (String::new(), "v1".to_owned());
    let kind =
        GroupVersionKind { group: group.clone(), version: version.clone(), kind: "Pod".into() };
    let resource = GroupVersionResource { group, version, resource: "pods".into() };
    let options =
        json!({"apiVersion": "meta.k8s.io/v1", "kind": "CreateOptions", FROM_TEMPLATE: true});
    Request {
        uid: request.uid.clone(),
        request_kind: Some(kind.clone()),
        kind,
        request_resource: Some(resource.clone()),
        resource,
        sub_resource: String::new(),
        request_sub_resource: String::new(),
        name: object::name(&object).to_owned(),
        namespace: request.namespace.clone(),
        operation: Operation::Create,
        user_info: request.user_info.clone(),
        object: Compact::of(&object),
        old_object: Compact::default(),
        dry_run: request.dry_run,
        options: Compact::of(&options),
        is_stored: false,
    }
}

fn pod(maker: &PodMaker, workload: View<'_>, namespace: &str) -> Value {
    let (template, name) = (maker.template(workload), workload.metadata("name").text());
    let owner = maker.through.map_or_else(|| name.to_owned(), |_| format!("{name}-{SUFFIX}"));
    let is_stateful = maker.kind == "StatefulSet";
    let name = format!("{owner}-{}", if is_stateful { "0" } else { SUFFIX });
    let mut pod = json!({
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": {
            "name": name,
            "generateName": format!("{owner}-"),
            "namespace": namespace,
            "labels": template.metadata("labels"),
            "annotations": template.metadata("annotations"),
            "finalizers": template.metadata("finalizers"),
            "ownerReferences": [{
                "apiVersion": workload.field("apiVersion"),
                "kind": maker.through.unwrap_or(maker.kind),
                "name": owner,
                "uid": workload.metadata("uid").text(),
                "controller": true,
                "blockOwnerDeletion": true,
            }],
        },
        "spec": template.field("spec"),
    });
    object::drop_nulls(&mut pod["metadata"]);
    if let Some(spec) = pod["spec"].as_object_mut() {
        if is_stateful {
            add_claims(spec, workload.at(["spec", "volumeClaimTemplates"]), &name);
        }
        spec.entry("serviceAccountName").or_insert("default".into());
    }
    defaults::applied(pod)
}

type Fields = serde_json::Map<String, Value>;

/// A claim template takes the place of a volume of its name.
fn add_claims(spec: &mut Fields, claims: View<'_>, pod: &str) {
    let names: BTreeSet<_> = claims.items().map(|claim| claim.metadata("name").text()).collect();
    if names.is_empty() {
        return;
    }
    let claimed = names.iter().map(|name| {
        json!({"name": name, "persistentVolumeClaim": {"claimName": format!("{name}-{pod}")}})
    });
    let own = spec.get("volumes").map_or(&[][..], object::items).iter();
    let own = own.filter(|volume| !names.contains(object::text(&volume["name"]))).cloned();
    let volumes = claimed.chain(own).collect();
    spec.insert("volumes".to_owned(), volumes);
}

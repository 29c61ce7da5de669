//! `lanyard convert` on Metacontroller's controllers.

use serde_json::{Value, json};

use crate::support::{
    Lanyard, Ran, assert_contains,
    objects::{crd, with},
};

fn convert(kind: &str, spec: &Value) -> Ran {
    let controller = json!({"apiVersion": "metacontroller.k8s.io/v1alpha1", "kind": kind, "metadata": {"name": "copier"}, "spec": spec});
    Lanyard::command(&["convert", "-"], &format!("{controller}{}", crd("Widget", "Cluster")))
}

fn composite() -> Value {
    json!({
        "generateSelector": true,
        "resyncPeriodSeconds": 60,
        "parentResource": {"apiVersion": "example.com/v1", "resource": "widgets"},
        "childResources": [{"apiVersion": "v1", "resource": "secrets", "updateStrategy": {"method": "InPlace"}}],
        "hooks": {
            "sync": {"version": "v2", "webhook": {"service": {"name": "copier", "namespace": "tools"}, "path": "/sync"}},
            "customize": {"version": "v2", "webhook": {"url": "https://copier.tools/customize", "timeout": "5s"}},
        },
        "endpointConfigs": [{"host": "copier.tools:443", "clientTLS": {"secretRef": {"namespace": "tools", "name": "me"}}}],
    })
}

#[test]
fn controllers_become_trackers() {
    let ran = convert("CompositeController", &composite());
    assert_contains(&ran.stderr, "spec.hooks.customize: list the kinds");
    let identity = json!({"secretRef": {"namespace": "tools", "name": "me"}});
    let hook = json!({
        "dialect": "Composite",
        "payloadVersion": "v2",
        "resyncPeriod": "60s",
        "sync": {"url": "http://copier.tools:80/sync"},
        "customize": {"url": "https://copier.tools/customize", "timeout": "5s", "clientTLS": identity, "allow": []},
        "attachments": [{"apiVersion": "v1", "kind": "Secret", "updateStrategy": "InPlace"}],
    });
    let parent = json!({"apiVersion": "example.com/v1", "kind": "Widget"});
    let tracker: Value = serde_saphyr::from_str(&ran.ok()).unwrap();
    assert_eq!(tracker["spec"], json!({"parent": parent, "onChange": {"hook": hook}}));

    let annotated = json!({"matchAnnotations": {"a": "any text"}, "matchExpressions": [{"key": "b", "operator": "DoesNotExist"}]});
    let resources = json!([
        {"apiVersion": "v1", "resource": "configmaps", "annotationSelector": annotated},
        {"apiVersion": "v1", "resource": "services", "labelSelector": {"matchLabels": {"a": "b"}}},
    ]);
    let spec =
        json!({"resources": resources, "hooks": {"sync": {"webhook": {"url": "http://a/sync"}}}});
    let folder = Lanyard::standalone()
        .with_file("policies/a.yaml", convert("DecoratorController", &spec).ok());
    for (kind, metadata, expected) in [
        ("ConfigMap", json!({"annotations": {"a": "any text"}}), Some("copier-configmaps")),
        ("ConfigMap", json!({"annotations": {"a": "any text", "b": ""}}), None),
        ("ConfigMap", json!({}), None),
        ("Service", json!({"labels": {"a": "b"}}), Some("copier-services")),
    ] {
        let object = json!({"apiVersion": "v1", "kind": kind, "metadata": with(metadata, &json!({"name": "a"}))});
        let printed = folder.run(&["check", "--print-mutated", "-"], &object.to_string()).ok();
        let label =
            printed.split_once("tracker.lanyard.dev/").and_then(|(_, rest)| rest.split(':').next());
        assert_eq!(label, expected, "{object}");
    }
}

#[test]
fn what_does_not_carry_over_is_refused_by_name() {
    let rolling = json!([{"apiVersion": "v1", "resource": "pods", "updateStrategy": {"method": "RollingRecreate"}}]);
    let sync = |webhook| json!({"hooks": {"sync": {"webhook": webhook}}});
    for (change, expected) in [
        (
            json!({"generateSelector": null}),
            "spec.generateSelector: must be true: without it Metacontroller adopts",
        ),
        (
            json!({"childResources": rolling}),
            "spec.childResources[0].updateStrategy.method: RollingRecreate does not",
        ),
        (
            json!({"parentResource": {"resource": "gadgets"}}),
            "\"gadgets\" is not known: give its CRD too",
        ),
        (json!({"hooks": {"preUpdateChild": {}}}), "spec.hooks.preUpdateChild: unknown field"),
        (
            json!({"hooks": {"customize": {"version": "v1"}}}),
            "spec.hooks.customize.version: must be that of",
        ),
        (sync(json!({"basicAuth": {"secretRef": {}}})), "basicAuth: does not carry over"),
        (
            sync(json!({"caBundle": {"secretRef": {}}})),
            "caBundle: `secretRef` and `configMapRef` do not",
        ),
        (sync(json!({"url": "ftp://a"})), "as a Tracker: spec.onChange.hook.sync.url: must be"),
    ] {
        let ran = convert("CompositeController", &with(composite(), &change));
        assert_eq!((ran.code, ran.stdout.as_str()), (Some(2), ""));
        assert_contains(&ran.stderr, expected);
    }
}

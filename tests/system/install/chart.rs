//! What the chart renders and refuses, with no cluster.

use std::{collections::BTreeMap, fs, path::Path, process::Command};

use serde_json::{Value, json};
use tempfile::TempDir;

use super::helm::{helm, of_kind, render, template, text};
use crate::support::{Lanyard, assert_contains, objects::namespace, project_path, run};

/// The content of each YAML file, by its name without the ending.
fn files(folder: &Path) -> BTreeMap<String, String> {
    let paths = fs::read_dir(folder).unwrap().map(|file| file.unwrap().path());
    paths
        .filter(|path| path.extension().is_some_and(|it| it == "yaml"))
        .map(|path| {
            (path.file_stem().unwrap().display().to_string(), fs::read_to_string(path).unwrap())
        })
        .collect()
}

fn specs(objects: impl IntoIterator<Item = Value>) -> BTreeMap<String, Value> {
    let definitions = objects.into_iter().filter(|it| it["apiVersion"] == "lanyard.dev/v1alpha1");
    definitions.map(|it| (text(&it["metadata"]["name"]).to_owned(), it["spec"].clone())).collect()
}

fn specs_in(folders: &[&str]) -> BTreeMap<String, Value> {
    let files = folders.iter().flat_map(|folder| files(&project_path(folder)).into_values());
    specs(files.flat_map(|file| serde_saphyr::from_multiple::<Value>(&file).unwrap()))
}

fn switches(folder: &str) -> Value {
    files(&project_path(folder)).into_keys().map(|name| (name, true)).collect()
}

#[test]
fn the_plain_manifests_are_what_the_chart_renders() {
    let fresh = TempDir::new().unwrap();
    run(Command::new(project_path("scripts/manifests.sh")).arg(fresh.path()), "").ok();
    let same = files(fresh.path()) == files(&project_path("deploy/manifests"));
    assert!(same, "deploy/manifests is out of date: run scripts/manifests.sh");
}

#[test]
fn every_shipped_definition_has_a_switch_and_is_rendered_unchanged() {
    assert_eq!(specs(render(&json!({}))), specs_in(&["policies"]));
    let all = json!({"policies": switches("policies/optional"), "trackers": switches("policies/trackers")});
    assert_eq!(
        specs(render(&all)),
        specs_in(&["policies", "policies/optional", "policies/trackers"])
    );
}

#[test]
fn the_chart_holds_equal_copies_and_no_links() {
    for folder in ["policies", "policies/optional", "policies/trackers"] {
        let same =
            files(&project_path(folder)) == files(&project_path("deploy/chart").join(folder));
        assert!(same, "deploy/chart/{folder} is out of date: run scripts/manifests.sh");
    }
    let same = files(&project_path("deploy")) == files(&project_path("deploy/chart/crds"));
    assert!(same, "deploy/chart/crds is out of date: run scripts/manifests.sh");
    let links = run(Command::new("find").arg(project_path("deploy")).args(["-type", "l"]), "");
    assert_eq!(links.ok(), "");
}

#[test]
fn the_settings_for_managed_clusters_reach_the_pod() {
    let spread = json!({"topologyKey": "rack", "maxSkew": 2, "whenUnsatisfiable": "DoNotSchedule"});
    let values = json!({
        "certificate": {"source": "lanyard"},
        "hostNetwork": true,
        "ports": {"webhook": 10260, "admin": 10261},
        "extraEnv": [{"name": "SSL_CERT_DIR", "value": "/roots"}],
        "extraVolumes": [{"name": "roots", "configMap": {"name": "roots"}}],
        "extraVolumeMounts": [{"name": "roots", "mountPath": "/roots"}],
        "topologySpreadConstraints": [spread],
        "exemptNamespaces": ["a", "b"],
        "failOpenNamespaces": [],
    });
    let pod_of = |values: &Value| {
        of_kind(&render(values), "Deployment")[0]["spec"]["template"]["spec"].take()
    };
    let pod = pod_of(&values);
    let container = &pod["containers"][0];
    assert_eq!(
        (&pod["hostNetwork"], &pod["dnsPolicy"]),
        (&json!(true), &json!("ClusterFirstWithHostNet"))
    );
    assert_eq!(pod["volumes"], values["extraVolumes"]);
    assert_eq!(container["volumeMounts"], values["extraVolumeMounts"]);
    assert_eq!(container["env"], values["extraEnv"]);
    assert_eq!(
        [0, 1].map(|index| container["ports"][index]["containerPort"].clone()),
        [10260, 10261]
    );
    assert_eq!(
        container["args"].as_array().unwrap()[3..8],
        [
            "--listen=:10260",
            "--admin-listen=:10261",
            "--audit-interval=1h",
            "--exempt-namespaces=a,b",
            "--fail-open-namespaces="
        ]
    );
    let own_pods = json!({"labelSelector": {"matchLabels": {"app.kubernetes.io/name": "lanyard"}}});
    assert_eq!(
        pod["topologySpreadConstraints"],
        json!([crate::support::objects::with(spread, &own_pods)])
    );
    assert_eq!(
        pod_of(&json!({"hostNetwork": true, "dnsPolicy": "Default"}))["dnsPolicy"],
        "Default"
    );
    assert_eq!(pod_of(&json!({}))["dnsPolicy"], Value::Null);
}

#[test]
fn common_labels_and_annotations_reach_every_object_and_replace_none_of_its_own() {
    let on = json!({"enabled": true});
    let objects = render(&json!({
        "commonLabels": {"team": "platform", "app.kubernetes.io/name": "other"},
        "commonAnnotations": {"owner": "123", "admissions.enforcer/disabled": "false"},
        "trackers": {"workloads": true},
        "serviceMonitor": {"enabled": true, "labels": {"release": "monitoring"}},
        "prometheusRule": on,
        "grafanaDashboard": on,
    }));
    let metadata = |kind| of_kind(&objects, kind)[0]["metadata"].take();
    let pod = &of_kind(&objects, "Deployment")[0]["spec"]["template"];
    for object in objects.iter().chain([pod]) {
        let labels = &object["metadata"]["labels"];
        assert_eq!([&labels["team"], &labels["app.kubernetes.io/name"]], ["platform", "lanyard"]);
        assert!(object == pod || object["metadata"]["annotations"]["owner"] == "123", "{object}");
    }
    assert_eq!(metadata("ServiceMonitor")["labels"]["release"], "monitoring");
    let annotations = &metadata("MutatingWebhookConfiguration")["annotations"];
    assert_eq!(annotations["admissions.enforcer/disabled"], "true");
}

#[test]
fn a_parent_chart_can_switch_it_on_and_off() {
    let parent = TempDir::new().unwrap();
    let path = parent.path().to_str().unwrap();
    let dependency = json!({"name": "lanyard", "version": "*", "condition": "lanyard.enabled"});
    let chart = json!({"apiVersion": "v2", "name": "platform", "version": "1.0.0", "dependencies": [dependency]});
    fs::write(parent.path().join("Chart.yaml"), chart.to_string()).unwrap();
    helm(&["package", "deploy/chart", "--destination", &format!("{path}/charts")], "").ok();
    let rendered = |enabled: bool| -> Vec<Value> {
        let own = json!({"enabled": enabled, "image": "image.invalid/lanyard:1"});
        let values = json!({"global": {"region": "eu"}, "lanyard": own}).to_string();
        serde_saphyr::from_multiple(&helm(&["template", path, "-f", "-"], &values).ok()).unwrap()
    };
    assert_eq!(rendered(true), render(&json!({})));
    assert_eq!(rendered(false), [Value::Null; 0]);
}

#[test]
fn a_freeze_reaches_the_trackers_that_wake() {
    let window = "now().getHours('Europe/Berlin') >= 6";
    let values =
        json!({"trackers": switches("policies/trackers"), "suspend": true, "suspendWhen": window});
    let trackers = of_kind(&render(&values), "Tracker");
    for spec in trackers.iter().map(|tracker| &tracker["spec"]) {
        let expected =
            if spec["onChange"].is_null() { json!([null, null]) } else { json!([true, window]) };
        assert_eq!(json!([spec["suspend"], spec["suspendWhen"]]), expected);
    }
    let list = json!({"apiVersion": "v1", "kind": "List", "items": trackers});
    let folder = Lanyard::standalone().with_file("policies/trackers.json", list);
    folder.run(&["check", "-p", "policies", "-"], &namespace("shop").to_string()).ok();
}

#[test]
fn cleanup_keeps_a_trackers_rules_without_the_tracker() {
    let [on, cleanup] = [json!(true), json!("cleanup")]
        .map(|state| render(&json!({"trackers": {"workloads": state}})));
    assert_eq!(of_kind(&cleanup, "ClusterRole"), of_kind(&on, "ClusterRole"));
    assert_eq!([&on, &cleanup].map(|objects| of_kind(objects, "Tracker").len()), [3, 0]);
}

#[test]
fn a_packaged_chart_holds_the_crds_and_the_definitions() {
    let folder = TempDir::new().unwrap();
    helm(&["package", "deploy/chart", "--destination", folder.path().to_str().unwrap()], "").ok();
    let package = folder.path().join(concat!("lanyard-", env!("CARGO_PKG_VERSION"), ".tgz"));
    let arguments = ["template", package.to_str().unwrap(), "--include-crds", "--set", "image=a"];
    let objects: Vec<Value> = serde_saphyr::from_multiple(&helm(&arguments, "").ok()).unwrap();
    assert_eq!(of_kind(&objects, "CustomResourceDefinition").len(), 3);
    assert_eq!(specs(objects), specs_in(&["policies"]));
}

#[test]
fn operator_namespaces_reach_the_trackers() {
    let trackers = specs(render(&json!({
        "trackers": {"cert-manager": true, "sap-btp": true},
        "operatorNamespaces": {"certManager": "pki", "sapManagement": "managed", "sapRelease": "123"},
    })));
    let namespaces = |list: &Value| -> Vec<Value> {
        list.as_array().unwrap().iter().map(|it| it["namespace"].clone()).collect()
    };
    assert_eq!(namespaces(&trackers["cert-manager-cluster-issuers"]["references"]), ["pki"; 4]);
    let chain = namespaces(&trackers["sap-service-instances"]["references"][2]["firstOf"]);
    assert_eq!(chain, [Value::Null, json!("managed"), json!("123")]);
    assert!(!json!(trackers).to_string().contains("\"sap-btp-operator\""));
}

#[test]
fn the_audit_is_on_unless_it_is_switched_off_and_only_then_has_its_rules() {
    let found = |audit: Value| {
        let rendered = render(&json!({"audit": audit}));
        let pod = &of_kind(&rendered, "Deployment")[0]["spec"]["template"]["spec"];
        let mut arguments = pod["containers"][0]["args"].as_array().unwrap().iter().map(text);
        let interval = arguments.find_map(|it| it.strip_prefix("--audit-interval="));
        let rules = of_kind(&rendered, "ClusterRole")[0]["rules"].to_string();
        json!([interval, rules.contains("clusterreports"), rules.contains("pods")])
    };
    // No value at all is what `helm upgrade --reuse-values` brings from an older release.
    assert_eq!(found(Value::Null), json!(["1h", true, true]));
    assert_eq!(found(json!({"interval": "10m"})), json!(["10m", true, true]));
    assert_eq!(found(json!({"enabled": false})), json!([null, false, false]));
}

#[test]
fn a_switch_adds_its_own_rules_and_no_others() {
    let rules = |values: &Value| {
        of_kind(&render(values), "ClusterRole")[0]["rules"].as_array().unwrap().clone()
    };
    let least = rules(&json!({"rbac": {"secrets": false}}));
    let added = |values: Value| -> Vec<String> {
        let new = rules(&values).into_iter().filter(|rule| !least.contains(rule));
        new.map(|rule| format!("{} {}", text(&rule["resources"][0]), rule["verbs"])).collect()
    };
    let patched = |resource| format!(r#"{resource} ["get","list","watch","patch"]"#);
    assert_eq!(
        added(json!({"trackers": {"ingress": true}})),
        ["secrets", "ingresses"].map(patched)
    );
    let gateway = added(json!({"trackers": {"gateway": true}}));
    assert_eq!(gateway[..3], ["secrets", "configmaps", "gateways"].map(patched));
    assert_eq!(gateway[3..], [r#"referencegrants ["get","list","watch"]"#]);
    assert_eq!(
        added(json!({"rbac": {"secrets": false, "subjectAccessReviews": true}})),
        [r#"subjectaccessreviews ["create"]"#]
    );
}

#[test]
fn a_given_bundle_replaces_the_injector() {
    let certificate =
        json!({"issuerRef": {"name": "own"}, "caBundle": "-----BEGIN CERTIFICATE-----"});
    let objects = render(&json!({"certificate": certificate}));
    assert!(of_kind(&objects, "Issuer").is_empty());
    assert_eq!(of_kind(&objects, "Certificate")[0]["spec"]["issuerRef"], json!({"name": "own"}));
    for kind in ["MutatingWebhookConfiguration", "ValidatingWebhookConfiguration"] {
        let configuration = &of_kind(&objects, kind)[0];
        assert_eq!(
            configuration["metadata"]["annotations"],
            json!({"admissions.enforcer/disabled": "true"})
        );
        let bundle = &configuration["webhooks"][0]["clientConfig"]["caBundle"];
        assert_eq!(bundle, "LS0tLS1CRUdJTiBDRVJUSUZJQ0FURS0tLS0t");
    }
}

#[test]
fn mistaken_values_are_refused() {
    for (values, cause) in [
        (json!({"image": ""}), "set `image`"),
        (json!({"ports": {"admin": 8443}}), "must differ"),
        (json!({"exemptNamespaces": ["a,b"]}), "exemptNamespaces"),
        (json!({"enabled": false}), "condition: lanyard.enabled"),
        (json!({"replica": 3}), "'replica'"),
        (json!({"certificate": {"sorce": "lanyard"}}), "'sorce'"),
        (json!({"certificate": {"lifetime": "30d"}}), "lifetime"),
        (json!({"policies": {"tls-expiri": false}}), "'tls-expiri'"),
        (json!({"trackers": {"flux": true}}), "'flux'"),
        (json!({"trackers": {"ingress": true}, "rbac": {"secrets": false}}), "rbac.secrets"),
        (json!({"policyOverrides": {"default-labels": {}}}), "policies.default-labels"),
        (json!({"clientAuth": {"names": ["a"]}}), "clientAuth.caConfigMap"),
        (json!({"certificate": {"source": "lanyard", "issuerRef": {"name": "a"}}}), "issuerRef"),
    ] {
        let refused = template(&values);
        assert_eq!(refused.code, Some(1), "{values}");
        assert_contains(&refused.stderr, cause);
    }
    let shared = helm(&["template", "deploy/chart", "--set", "image=a", "-n", "default"], "");
    assert_contains(&shared.stderr, "reviews nothing in its own namespace");
}

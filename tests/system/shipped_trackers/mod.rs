//! The Trackers in `policies/trackers`, with their operators' real CRDs. No operator runs.

mod copiers;
mod paths;
mod suites;

use std::{collections::BTreeSet, fs, path::Path};

use lanyard::labels::{ObjectId, reference_label, revision_annotation, tracker_label};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::support::{
    Cluster, Shop, assert_contains, collection_path, eventually_eq, needed_corpus, object_path,
    objects::{FINGERPRINT, Labels, annotation, labels, namespace, readiness, stand_in_crds, with},
    project_path, wait_for, wait_until,
};

const FOLDER: &str = "policies/trackers";
const INPUTS_CHANGED: &str = "/metadata/annotations/lanyard.dev~1inputs-changed";
const INSTANCES: &str = "sap-service-instances";
const BINDINGS: &str = "sap-service-bindings";
const MANAGEMENT: &str = "sap-btp-operator";
const SAP_KEYS: [&str; 4] = ["clientid", "clientsecret", "sm_url", "tokenurl"];

/// An entry of `samples.yaml`.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Sample {
    tracker: String,
    namespace: Option<String>,
    signal: Option<String>,
    #[serde(default)]
    unlabelled: bool,
    related: Vec<Related>,
    parent: Value,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Related {
    name: String,
    kind: Option<String>,
    wakes: bool,
    owned: bool,
    added: Labels,
    keys: Vec<String>,
}

impl Sample {
    fn namespace(&self) -> &str {
        self.namespace.as_ref().unwrap_or(&self.tracker)
    }

    fn parent(&self) -> Value {
        let namespace = (self.parent["kind"] != "ClusterIssuer").then(|| self.namespace());
        with(self.parent.clone(), &json!({"metadata": {"name": "sample", "namespace": namespace}}))
    }

    fn object(&self, related: &Related) -> Value {
        let kind = related.kind.as_deref().unwrap_or("Secret");
        let keys: Vec<_> = related.keys.iter().map(String::as_str).chain(["password"]).collect();
        holder(kind, self.namespace(), &related.name, &keys)
    }
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

fn documents(file: &Path) -> Vec<Value> {
    serde_saphyr::from_multiple(&fs::read_to_string(file).unwrap()).unwrap()
}

fn trackers() -> Vec<Value> {
    let files = fs::read_dir(project_path(FOLDER)).unwrap().map(|file| file.unwrap().path());
    let files = files.filter(|file| file.extension().is_some_and(|it| it == "yaml"));
    files.flat_map(|file| documents(&file)).filter(|it| it["kind"] == "Tracker").collect()
}

/// A Secret or ConfigMap. Its values are valid for both.
fn holder(kind: &str, namespace: &str, name: &str, keys: &[&str]) -> Value {
    let data: Value = keys.iter().map(|key| (*key, "b2xk")).collect();
    let metadata = json!({"namespace": namespace, "name": name});
    json!({"apiVersion": "v1", "kind": kind, "metadata": metadata, "data": data})
}

fn group(object: &Value) -> &str {
    text(&object["apiVersion"]).split_once('/').map_or("", |(group, _)| group)
}

fn id(object: &Value) -> ObjectId {
    let [namespace, name] = ["namespace", "name"].map(|field| text(&object["metadata"][field]));
    ObjectId::new(group(object), text(&object["kind"]), namespace, name)
}

fn flags(keys: impl IntoIterator<Item = String>) -> Labels {
    keys.into_iter().map(|key| (key, "true".to_owned())).collect()
}

fn parent_labels<'a>(tracker: &str, related: impl IntoIterator<Item = &'a Value>) -> Labels {
    let references = related.into_iter().map(|object| reference_label(id(object)));
    flags(references.chain([tracker_label(tracker)]))
}

fn related_labels(object: &Value, trackers: &[&str]) -> Labels {
    let mut labels = flags(trackers.iter().copied().map(tracker_label));
    labels.insert("lanyard.dev/tracked".to_owned(), "true".to_owned());
    labels.insert("lanyard.dev/id".to_owned(), id(object).to_string());
    labels
}

fn owner_labels(owner: &Value) -> Labels {
    let fields = [
        ("id", &*id(owner).to_string()),
        ("group", group(owner)),
        ("kind", text(&owner["kind"])),
        ("namespace", text(&owner["metadata"]["namespace"])),
        ("name", text(&owner["metadata"]["name"])),
    ]
    .map(|(field, value)| (format!("lanyard.dev/owner-{field}"), value.to_owned()));
    fields.into()
}

/// The JSON pointers of the values that differ, less the API server's own bookkeeping.
fn changes(before: &Value, after: &Value, at: &str) -> BTreeSet<String> {
    let kept = ["/metadata/resourceVersion", "/metadata/generation", "/metadata/managedFields"];
    // The API server counts a DaemonSet's templates in an annotation.
    if before == after || kept.contains(&at) || at.ends_with("daemonset.template.generation") {
        return BTreeSet::new();
    }
    if !before.is_object() && !after.is_object() {
        return [at.to_owned()].into();
    }
    let keys = [before, after].into_iter().filter_map(Value::as_object).flat_map(|it| it.keys());
    keys.flat_map(|key| {
        changes(&before[key], &after[key], &format!("{at}/{}", key.replace('/', "~1")))
    })
    .collect()
}

struct Scene(Shop);

impl Scene {
    /// With those of the CRDs in `folder` whose file's name has one of `parts`, and `trackers`.
    fn open(folder: &Path, parts: &[&str], trackers: &[Value]) -> Self {
        let cluster = Cluster::start();
        let files = fs::read_dir(folder).unwrap().map(|file| file.unwrap());
        let files: Vec<_> = files
            .filter(|file| parts.iter().any(|it| file.file_name().to_string_lossy().contains(it)))
            .map(|file| file.path().display().to_string())
            .collect();
        cluster.kubectl(&["apply", "--server-side", "-f", &files.join(",")], "").ok();
        for crd in stand_in_crds() {
            cluster.install_crd(&crd);
        }
        cluster.install_lanyard_crds();
        let mut scene = Self(Shop::on(cluster));
        // Stored before the start, they are part of the registration that the start waits for.
        scene.store(trackers);
        scene.0.start_lanyard();
        scene.expect_ready(trackers);
        scene
    }

    fn store(&self, trackers: &[Value]) {
        let list = json!({"apiVersion": "v1", "kind": "List", "items": trackers});
        self.0.cluster.kubectl(&["apply", "--server-side", "-f", "-"], &list.to_string()).ok();
    }

    fn expect_ready(&self, trackers: &[Value]) {
        for tracker in trackers {
            eventually_eq(
                || {
                    let stored = self.get(tracker);
                    let is_sound = readiness(&stored).starts_with("True")
                        && stored["status"]["typeChecking"].is_null();
                    (!is_sound).then(|| stored["status"].clone())
                },
                &None,
            );
        }
    }

    fn get(&self, object: &Value) -> Value {
        self.0.cluster.get(object)
    }

    /// Returns the warnings.
    #[track_caller]
    fn create(&self, object: &Value) -> Vec<String> {
        let path = collection_path(object) + "?fieldValidation=Strict";
        let headers = [("content-type", "application/json")];
        let reply = self.0.cluster.send("POST", &path, &headers, object);
        assert!(reply.is_ok(), "{reply:?}");
        reply.warnings
    }

    #[track_caller]
    fn expect_labels(&self, object: &Value, expected: &Labels) {
        let path = object_path(object);
        eventually_eq(|| (&path, labels(&self.get(object))), &(&path, expected.clone()));
    }

    /// Gives a tracked object a new `password`, and waits until Lanyard has seen it.
    fn rotate(&self, object: &Value) {
        let before = self.get(object);
        let password = format!("{}bmV3", text(&before["data"]["password"]));
        self.0.cluster.patch(object, &json!({"data": {"password": password}})).ok();
        wait_until("a new fingerprint", || {
            annotation(&self.get(object), FINGERPRINT) != annotation(&before, FINGERPRINT)
        });
    }

    /// `act` must change the signal and the revision of each parent, and nothing else in it.
    #[track_caller]
    fn expect_wake(&self, parents: &[(&str, &Value)], signal: &str, act: impl FnOnce()) {
        let recorded = |(tracker, parent): &(&str, &Value)| {
            wait_for("a revision", || {
                Some(self.get(parent))
                    .filter(|it| annotation(it, &revision_annotation(tracker)).is_some())
            })
        };
        let before: Vec<_> = parents.iter().map(recorded).collect();
        act();
        for ((tracker, parent), before) in parents.iter().zip(&before) {
            let revision = format!("/metadata/annotations/revision.lanyard.dev~1{tracker}");
            let inputs =
                signal.contains("restart.").then(|| revision.replace("revision.", "inputs."));
            let expected: BTreeSet<_> =
                [signal.to_owned(), revision].into_iter().chain(inputs).collect();
            // A restart's cause changes with it, unless it is the same as last time.
            let cause = format!("/spec/template/metadata/annotations/cause.lanyard.dev~1{tracker}");
            let changed = || &changes(before, &self.get(parent), "") - &[cause.clone()].into();
            eventually_eq(changed, &expected);
        }
    }

    #[track_caller]
    fn expect_quiet(&self, parents: &[&Value], act: impl FnOnce()) {
        self.0.settle();
        let before: Vec<_> = parents.iter().map(|parent| self.get(parent)).collect();
        act();
        self.0.settle();
        for (parent, before) in parents.iter().zip(&before) {
            assert_eq!(changes(before, &self.get(parent), ""), [].into(), "{parent}");
        }
    }
}

/// One test, because installing the CRDs takes longer than all that follows.
#[test]
#[ignore = "needs the corpus"]
fn each_tracker_labels_both_sides_and_sends_only_its_signal() {
    let crds = needed_corpus("crds");
    let samples: Vec<Sample> = serde_saphyr::from_str(include_str!("samples.yaml")).unwrap();
    let covered = samples.iter().map(|sample| sample.tracker.as_str()).chain([INSTANCES, BINDINGS]);
    // `restarts::reloader` has a table for these.
    let covered =
        covered.chain(["reloader-deployments", "reloader-stateful-sets", "reloader-daemon-sets"]);
    assert_eq!(
        covered.collect::<BTreeSet<_>>(),
        trackers().iter().map(|tracker| text(&tracker["metadata"]["name"])).collect()
    );

    let scene = Scene::open(&crds, &[".yaml"], &trackers());
    samples_are_labelled(&scene, &samples);
    only_waking_references_wake(&scene, &samples);
    let sample = |name| samples.iter().find(|sample| sample.tracker == name).unwrap();
    a_restart_needs_the_label_and_its_inputs(&scene, sample("deployments"));
    what_cert_manager_issues_need_not_exist(&scene, [sample("ingresses"), sample("gateways")]);
    a_helm_chart_follows_its_repositorys_secrets(&scene, sample("flux-helm-charts"));
    scene.create(&namespace(MANAGEMENT));
    sap_follows_the_chain(&scene);
    sap_named_credentials_replace_the_chain(&scene);
}

fn samples_are_labelled(scene: &Scene, samples: &[Sample]) {
    for sample in samples {
        scene.create(&namespace(sample.namespace()));
        for related in &sample.related {
            scene.create(&sample.object(related));
        }
        assert_eq!(scene.create(&sample.parent()), [""; 0], "{}", sample.tracker);
    }
    for sample in samples {
        let parent = sample.parent();
        let objects: Vec<_> = sample.related.iter().map(|related| sample.object(related)).collect();
        let mut expected = labels(&parent);
        if !sample.unlabelled {
            expected.extend(parent_labels(&sample.tracker, &objects));
        }
        scene.expect_labels(&parent, &expected);
        for (related, object) in sample.related.iter().zip(&objects) {
            let mut expected = related_labels(object, &[&sample.tracker]);
            expected.extend(related.added.clone());
            if related.owned {
                expected.extend(owner_labels(&parent));
            }
            scene.expect_labels(object, &expected);
        }
    }
}

fn what_cert_manager_issues_need_not_exist(scene: &Scene, samples: [&Sample; 2]) {
    let tls = json!({"certificateRefs": [{"name": "unissued"}]});
    let listener = json!({"name": "a", "port": 443, "protocol": "HTTPS", "tls": tls});
    let specs = [json!({"tls": [{"secretName": "unissued"}]}), json!({"listeners": [listener]})];
    let issuer = json!({"metadata": {"annotations": {"cert-manager.io/cluster-issuer": "ca"}}});
    for (sample, spec) in samples.into_iter().zip(specs) {
        let parent = with(sample.parent(), &json!({"metadata": {"name": "new"}, "spec": spec}));
        assert_contains(&scene.0.cluster.dry_run(&parent).warnings.concat(), "does not exist");
        assert_eq!(scene.create(&with(parent, &issuer)), [""; 0]);
    }
}

fn only_waking_references_wake(scene: &Scene, samples: &[Sample]) {
    let all = || samples.iter().flat_map(|it| it.related.iter().map(move |related| (it, related)));
    let parents: Vec<_> = samples.iter().map(Sample::parent).collect();
    scene.expect_quiet(&parents.iter().collect::<Vec<_>>(), || {
        for (sample, related) in all().filter(|(_, related)| !related.wakes) {
            scene.rotate(&sample.object(related));
        }
    });
    for (sample, related) in all().filter(|(_, related)| related.wakes) {
        let signal = sample.signal.as_ref().unwrap();
        scene.expect_wake(&[(&sample.tracker, &sample.parent())], signal, || {
            scene.rotate(&sample.object(related));
        });
    }
}

fn a_restart_needs_the_label_and_its_inputs(scene: &Scene, sample: &Sample) {
    let (parent, signal) = (sample.parent(), sample.signal.as_ref().unwrap());
    let secret = |name| holder("Secret", sample.namespace(), name, &["password"]);
    let unlabelled = with(parent.clone(), &json!({"metadata": {"name": "plain", "labels": null}}));
    scene.create(&unlabelled);
    let template = || scene.get(&parent)["spec"]["template"].take();

    scene.expect_quiet(&[&unlabelled], || {
        let before = template();
        let deletion = scene.0.cluster.delete(&secret("env"));
        assert_eq!(deletion.warnings.len(), 1, "{deletion:?}");
        scene.0.settle();
        assert_eq!(template(), before, "new pods could not start");

        // Pods do start without their pull Secret.
        scene.0.cluster.delete(&secret("pull")).ok();
        scene.expect_wake(&[(&sample.tracker, &parent)], signal, || {
            scene.create(&secret("env"));
        });
    });
    assert_eq!(labels(&scene.get(&unlabelled)), Labels::new());
}

fn a_helm_chart_follows_its_repositorys_secrets(scene: &Scene, sample: &Sample) {
    let [login, tls] =
        ["login", "tls"].map(|name| holder("Secret", sample.namespace(), name, &["password"]));
    let spec = json!({"type": "oci", "url": "oci://example.com", "secretRef": {"name": "login"}, "certSecretRef": {"name": "tls"}});
    let repository = with(sample.parent(), &json!({"kind": "HelmRepository", "spec": null}));
    let repository = with(repository, &json!({"spec": spec}));
    let spec = json!({"sourceRef": {"kind": "HelmRepository", "name": "sample"}, "verify": null});
    let chart = with(sample.parent(), &json!({"metadata": {"name": "private"}, "spec": spec}));
    for object in [&login, &tls, &repository, &chart] {
        assert_eq!(scene.create(object), [""; 0]);
    }
    scene.expect_labels(&chart, &parent_labels(&sample.tracker, [&login, &tls, &repository]));
    scene.0.settle();
    for secret in [&login, &tls] {
        let signal = sample.signal.as_ref().unwrap();
        scene.expect_wake(&[(&sample.tracker, &chart)], signal, || scene.rotate(secret));
    }
}

/// An instance and a binding to it.
fn sap_pair(namespace: &str) -> [Value; 2] {
    [
        ("ServiceInstance", json!({"serviceOfferingName": "hana", "servicePlanName": "small"})),
        ("ServiceBinding", json!({"serviceInstanceName": "hana"})),
    ]
    .map(|(kind, spec)| {
        let metadata = json!({"namespace": namespace, "name": "hana"});
        json!({"apiVersion": "services.cloud.sap.com/v1", "kind": kind, "metadata": metadata, "spec": spec})
    })
}

fn sap_follows_the_chain(scene: &Scene) {
    let chain = |name: &str, keys: &[&str]| {
        [("shop", name), (MANAGEMENT, &format!("shop-{name}")), (MANAGEMENT, name)]
            .map(|(namespace, name)| holder("Secret", namespace, name, keys))
    };
    let tiers = chain("sap-btp-service-operator", &SAP_KEYS);
    let tls_tiers = chain("sap-btp-service-operator-tls", &["tls.crt", "tls.key"]);
    let [own, managed, default] = &tiers;
    let [instance, binding] = &sap_pair("shop");
    let expect_wake = |act: &dyn Fn()| {
        scene.expect_wake(&[(INSTANCES, instance), (BINDINGS, binding)], INPUTS_CHANGED, act);
    };
    let expect_tracked = |secret| {
        scene.expect_labels(secret, &related_labels(secret, &[INSTANCES, BINDINGS]));
    };
    scene.create(default);
    for parent in [instance, binding] {
        scene.create(parent);
    }
    scene.expect_labels(instance, &parent_labels(INSTANCES, &tiers));
    scene.expect_labels(binding, &parent_labels(BINDINGS, tiers.iter().chain([instance])));
    expect_tracked(default);
    expect_wake(&|| scene.rotate(default));

    for (closer, shadowed) in [(managed, default), (own, managed)] {
        expect_wake(&|| drop(scene.create(closer)));
        expect_tracked(closer);
        expect_wake(&|| scene.rotate(closer));
        scene.expect_quiet(&[instance, binding], || scene.rotate(shadowed));
    }
    expect_wake(&|| drop(scene.0.cluster.delete(own).ok()));

    // Without a client secret, the key pair comes from the second chain.
    scene.create(&tls_tiers[2]);
    scene.0.cluster.patch(managed, &json!({"data": {"clientsecret": null}})).ok();
    let references = |parent| {
        let mut labels = labels(&scene.get(parent));
        labels.retain(|key, _| key.starts_with("ref."));
        labels
    };
    let both = || tiers.iter().chain(&tls_tiers).map(|secret| reference_label(id(secret)));
    eventually_eq(|| references(instance), &flags(both()));
    eventually_eq(|| references(binding), &flags(both().chain([reference_label(id(instance))])));
    expect_tracked(&tls_tiers[2]);
    scene.0.settle();
    expect_wake(&|| scene.rotate(&tls_tiers[2]));

    // With a pair of its own, it no longer does.
    scene.0.cluster.patch(managed, &json!({"data": tls_tiers[2]["data"]})).ok();
    scene.expect_labels(instance, &parent_labels(INSTANCES, &tiers));
    scene.expect_labels(&tls_tiers[2], &Labels::new());
}

fn sap_named_credentials_replace_the_chain(scene: &Scene) {
    let credentials = holder("Secret", MANAGEMENT, "lab-account", &SAP_KEYS);
    let [parameters, output] =
        ["parameters", "output"].map(|name| holder("Secret", "lab", name, &["password"]));
    let from = json!([{"secretKeyRef": {"name": "parameters", "key": "password"}}]);
    let [instance, binding] = sap_pair("lab");
    let named = json!({"btpAccessCredentialsSecret": "lab-account", "parametersFrom": from});
    let instance = &with(instance, &json!({"spec": named}));
    let binding =
        &with(binding, &json!({"spec": {"secretName": "output", "parametersFrom": from}}));
    for object in [&namespace("lab"), &credentials, &parameters, instance, binding, &output] {
        assert_eq!(scene.create(object), [""; 0]);
    }

    scene.expect_labels(instance, &parent_labels(INSTANCES, [&credentials, &parameters]));
    let related = [&credentials, &parameters, instance, &output];
    scene.expect_labels(binding, &parent_labels(BINDINGS, related));
    for secret in [&credentials, &parameters] {
        scene.expect_labels(secret, &related_labels(secret, &[INSTANCES, BINDINGS]));
    }
    let mut owned = related_labels(&output, &[BINDINGS]);
    owned.extend(owner_labels(binding));
    scene.expect_labels(&output, &owned);

    scene.expect_quiet(&[instance, binding], || {
        scene.rotate(&parameters);
        scene.rotate(&output);
    });
    scene.expect_wake(&[(INSTANCES, instance), (BINDINGS, binding)], INPUTS_CHANGED, || {
        scene.rotate(&credentials);
    });
    for key in ["clientid", "sm_url", "tokenurl"] {
        let removal = scene.0.cluster.patch(&credentials, &json!({"data": {key: null}}));
        assert_contains(&removal.warnings.concat(), key);
    }
}

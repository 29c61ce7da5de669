//! Kyverno's and Gatekeeper's own CEL policies, in that engine and in Lanyard, through the API server.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs,
    path::Path,
    sync::LazyLock,
};

use base64::{Engine, prelude::BASE64_STANDARD};
use regex::Regex;
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::{
    engine::{behind_a_service, sample_pod},
    isolated::isolated,
    measure::{cpu_seconds, median, megabytes, milliseconds, show, show_both, wait_until_idle},
    support::{
        Cluster, Lanyard, corpus, eventually_eq,
        installed::{Installed, Peer},
        objects::{in_namespace, namespace, with},
        wait_for, wait_until,
    },
};

/// Both engines run at once, and each is called for only one of these namespaces.
pub(crate) const NEITHER: &str = "neither";
pub(crate) const OURS: &str = "ours";
pub(crate) const THEIRS: &str = "theirs";

const ROUNDS: usize = 7;
const CREATES: usize = 301;

pub(crate) fn kyverno() {
    beside("kyverno", |cluster, documents| {
        let loads =
            |it: &Value| Lanyard::command(&["convert", "-"], &it.to_string()).code == Some(0);
        let policies: Vec<_> = by_name(documents, |it| it["kind"] == "ValidatingPolicy")
            .map(|policy| with(policy, &json!({"spec": {"validationActions": ["Warn"]}})))
            .filter(loads)
            .collect();
        let peer = start_kyverno(cluster, &policies);
        println!("  {} ValidatingPolicies", policies.len());
        (peer, policies)
    });
}

/// It is called only for the namespace `THEIRS`.
pub(crate) fn start_kyverno(cluster: &Cluster, policies: &[Value]) -> Peer {
    let only = json!({"matchLabels": {"kubernetes.io/metadata.name": THEIRS}});
    let kyverno = Installed::kyverno(cluster, &json!({"namespaceSelector": only}));
    // With Kyverno running, each would wait for its review.
    create_all(cluster, policies);
    // The API server would judge each Pod by the policies that this flag has it generate.
    kyverno.start_with_kubeconfig(&[
        "--webhookServerPort=443",
        "--generateValidatingAdmissionPolicy=false",
    ])
}

pub(crate) fn gatekeeper() {
    const HOME: &str = "gatekeeper-system";
    let certs = TempDir::new().unwrap();
    beside("gatekeeper", |cluster, documents| {
        let templates: Vec<_> =
            by_name(documents, |it| it["kind"] == "ConstraintTemplate").collect();
        let constraints: Vec<_> =
            by_name(documents, |it| it["apiVersion"] == "constraints.gatekeeper.sh/v1beta1")
                .map(|constraint| with(constraint, &json!({"spec": {"enforcementAction": "warn"}})))
                .collect();
        let ignored = json!({"metadata": {"labels": {"admission.gatekeeper.sh/ignore": "true"}}});
        for name in [NEITHER, OURS] {
            cluster.patch(&namespace(name), &ignored).ok();
        }
        let gatekeeper =
            Installed::new(cluster, "gatekeeper", HOME, "gatekeeper-controller-manager");
        gatekeeper.serve(cluster, "gatekeeper-webhook-service");
        // Nothing mutates, so it is spared that call.
        let mutating = "mutatingwebhookconfiguration/gatekeeper-mutating-webhook-configuration";
        let no_rules = r#"--patch=[{"op": "remove", "path": "/webhooks/0/rules"}]"#;
        cluster.kubectl(&["patch", mutating, "--type=json", no_rules], "").ok();
        let peer = gatekeeper.start(&[
            "--port=443",
            "--debug-use-fake-pod",
            &format!("--cert-dir={}", certs.path().display()),
            // Its audit pod would make the constraints' CRDs.
            "--operation=generate",
            // With these, the API server's own engine would judge each Pod as well.
            "--default-create-vap-for-templates=false",
            "--default-create-vap-binding-for-constraints=false",
        ]);
        let secret = format!("/api/v1/namespaces/{HOME}/secrets/gatekeeper-webhook-server-cert");
        mount(cluster, &secret, certs.path());
        create_all(cluster, &templates);
        create_all(cluster, &constraints);
        println!("  {} templates with {} constraints", templates.len(), constraints.len());
        (peer, [templates, constraints].concat())
    });
}

/// `start` gets the documents of the peer's corpus, and returns the peer and the policies that it has.
fn beside(name: &str, start: impl FnOnce(&Cluster, &[Value]) -> (Peer, Vec<Value>)) {
    let Some(root) = corpus("") else { return };
    isolated(name, &[name], Some(&root), || {
        let (cluster, documents) = (Cluster::start(), documents_in(&root.join(name)));
        for name in [NEITHER, OURS, THEIRS] {
            cluster.create(&namespace(name)).ok();
        }
        cluster.install_lanyard_crds();
        let lanyard = behind_a_service(&cluster);
        let (peer, policies) = start(&cluster, &documents);
        let policies: Vec<_> = policies.iter().map(Value::to_string).collect();
        let exempt = format!("--exempt-namespaces={NEITHER},{THEIRS}");
        let lanyard = lanyard
            .with_file("policies/all.yaml", policies.join("\n---\n"))
            .with_arguments(&["--log-level=info", &exempt])
            .started();
        let is_valid =
            |it: &&Value| it["kind"] == "Pod" && verdict(&cluster, NEITHER, it).is_some();
        let pods: Vec<_> = documents.iter().filter(is_valid).collect();
        let failing = with(sample_pod(), &json!({"spec": {"securityContext": null}}));
        let is_judged = |name| verdict(&cluster, name, &failing).is_some_and(|it| !it.is_empty());
        wait_until("both engines", || is_judged(OURS) && is_judged(THEIRS));
        wait_until_idle(peer.process.id());
        compare_verdicts(&cluster, &pods);
        wait_until_idle(peer.process.id());
        compare_costs(&cluster, name, [lanyard.pid(), peer.process.id()], CREATES);
        // Both fail open, so this shows that the creates were judged to the end.
        assert!(is_judged(OURS) && is_judged(THEIRS) && !is_judged(NEITHER));
    });
}

fn compare_verdicts(cluster: &Cluster, pods: &[&Value]) {
    let (mut compared, mut warnings, mut policies) = (0, 0, BTreeSet::new());
    for pod in pods {
        let Some(ours) = verdict(cluster, OURS, pod) else { continue };
        let name = &pod["metadata"]["name"];
        eventually_eq(|| (name, verdict(cluster, THEIRS, pod)), &(name, Some(ours.clone())));
        compared += 1;
        warnings += ours.len();
        policies.extend(ours);
    }
    assert!(compared > pods.len() / 2, "only {compared} Pods could be compared");
    println!(
        "  Both find the same {warnings} violations, of {} policies, in {compared} of the corpus's {} valid Pods.",
        policies.len(),
        pods.len()
    );
}

/// The policies that warn of `pod`. `None` if it is refused, or the API server may have dropped
/// warnings, as it does past 4 kB.
fn verdict(cluster: &Cluster, namespace: &str, pod: &Value) -> Option<BTreeSet<String>> {
    static POLICY: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"^(?:Validation failed for \w+ '|Policy |\[)([-.\w]+)").unwrap()
    });
    let reply = cluster.dry_run(&in_namespace(namespace, pod.clone()));
    let names = reply.warnings.iter().filter_map(|it| Some(POLICY.captures(it)?[1].to_owned()));
    (reply.is_ok() && reply.warnings.concat().len() < 3800).then(|| names.collect())
}

/// Returns the peer's added latency and its CPU, each over Lanyard's.
pub(crate) fn compare_costs(
    cluster: &Cluster,
    peer: &str,
    processes: [u32; 2],
    creates: usize,
) -> [f64; 2] {
    let pods = [NEITHER, OURS, THEIRS].map(|name| in_namespace(name, passing_pod()));
    let create = |pod| {
        let reply = cluster.dry_run(pod);
        assert!(reply.is_ok() && reply.warnings.is_empty(), "{:?}", (reply.code, reply.warnings));
    };
    let latency = |pod| median((0..creates).map(|_| milliseconds(|| create(pod))));
    let mut cpu = [0.0; 2];
    let rounds = [(); ROUNDS].map(|()| {
        let bare = latency(&pods[0]);
        let [ours, theirs] = [0, 1].map(|engine| {
            let before = cpu_seconds(processes[engine]);
            let added = latency(&pods[engine + 1]) - bare;
            cpu[engine] +=
                (cpu_seconds(processes[engine]) - before) * 1e3 / (ROUNDS * creates) as f64;
            added
        });
        [bare, ours, theirs]
    });
    let [bare, ours, theirs] = [0, 1, 2].map(|figure| median(rounds.map(|round| round[figure])));
    show("A dry-run create of a Pod that passes, with no webhook", bare, "ms");
    show_both("Latency added", peer, [ours, theirs], "ms");
    show_both("CPU a create", peer, cpu, "ms");
    show_both("Resident", peer, processes.map(|pid| megabytes(pid, "VmRSS")), "MB");
    [theirs / ours, cpu[1] / cpu[0]]
}

/// It meets every policy of both corpora, so that no engine spends time on a warning or an Event.
pub(crate) fn passing_pod() -> Value {
    let owner =
        json!({"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": "orders", "uid": "1"});
    let metadata = json!({
        "labels": {"pizza": "yes", "corp.org/version": "v1.4.2"},
        "annotations": {"corp.org/department": "shop"},
        "ownerReferences": [owner],
    });
    let security = json!({
        "runAsUser": 1000, "runAsGroup": 3000, "fsGroup": 2000,
        "appArmorProfile": {"type": "RuntimeDefault"},
    });
    let mut pod =
        with(sample_pod(), &json!({"metadata": metadata, "spec": {"securityContext": security}}));
    let image = format!("registry.example.com/shop/myknownimage:1.4.2@sha256:{}", "0".repeat(64));
    for container in pod["spec"]["containers"].as_array_mut().unwrap() {
        let change = json!({
            "image": image,
            "resources": {"limits": {"cpu": null}},
            "securityContext": {"capabilities": {"drop": ["ALL", "NET_RAW"]}},
        });
        json_patch::merge(container, &change);
    }
    pod
}

/// Every YAML document below `path`, in the order of the files' names.
pub(crate) fn documents_in(path: &Path) -> Vec<Value> {
    if path.is_dir() {
        let paths: BTreeSet<_> = path.read_dir().unwrap().map(|it| it.unwrap().path()).collect();
        return paths.iter().flat_map(|path| documents_in(path)).collect();
    }
    let options = serde_saphyr::options! {
        legacy_octal_numbers: true,
        duplicate_keys: serde_saphyr::DuplicateKeyPolicy::LastWins,
    };
    serde_saphyr::from_multiple_with_options(&fs::read_to_string(path).unwrap(), options).unwrap()
}

/// Of the wanted documents that share a name, the first.
pub(crate) fn by_name(
    documents: &[Value],
    is_wanted: impl Fn(&Value) -> bool,
) -> impl Iterator<Item = Value> {
    let wanted = documents.iter().rev().filter(|it| is_wanted(it));
    let named: BTreeMap<_, _> = wanted.map(|it| (it["metadata"]["name"].as_str(), it)).collect();
    named.into_values().cloned()
}

/// Waits for each object's CRD.
pub(crate) fn create_all(cluster: &Cluster, objects: &[Value]) {
    let stream: String = objects.iter().map(Value::to_string).collect();
    let apply = || cluster.kubectl(&["apply", "--server-side", "-f", "-"], &stream).stderr;
    eventually_eq(
        || apply().lines().find(|it| !it.starts_with("Warning")).map(str::to_owned),
        &None::<String>,
    );
}

/// Writes a Secret's keys into `folder` once it has any, as a kubelet would.
fn mount(cluster: &Cluster, secret: &str, folder: &Path) {
    for (key, value) in wait_for(secret, || cluster.get_path(secret)["data"].as_object().cloned()) {
        fs::write(folder.join(key), BASE64_STANDARD.decode(value.as_str().unwrap()).unwrap())
            .unwrap();
    }
}

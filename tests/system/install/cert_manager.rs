//! The default installation. Stand-ins do what `on_node::real_cert_manager` shows cert-manager and
//! kubelet to do.

use std::{fs, os::unix::fs::symlink};

use base64::{Engine, prelude::BASE64_STANDARD};
use rcgen::{BasicConstraints, CertificateParams, DnType, IsCa, Issuer, KeyPair};
use serde_json::{Value, json};

use super::{
    helm::{NAMESPACE, of_kind, render, template, text},
    injection::{INJECTOR, a_dropped_entry_goes, bundle_of, bundles, entries, wait_for_injector},
    release::{CONFIGURATIONS, Release},
    traffic::{enforced_during, serves, strict_values, wait_for_enforcement},
};
use crate::support::{
    Cluster, Lanyard, assert_contains, eventually_eq, needed_corpus,
    objects::{annotation, namespace, with},
    project_path, wait_until,
};

struct Authority {
    issuer: Issuer<'static, KeyPair>,
    certificate: String,
}

impl Authority {
    fn new(spec: &Value, key: &KeyPair) -> Self {
        let mut params = CertificateParams::default();
        assert_eq!(spec["isCA"], true);
        params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        params.distinguished_name.push(DnType::CommonName, text(&spec["commonName"]));
        let certificate = params.self_signed(key).unwrap().pem();
        let key = KeyPair::from_pem(&key.serialize_pem()).unwrap();
        Self { issuer: Issuer::new(params, key), certificate }
    }

    fn issue(&self, spec: &Value) -> Issued {
        let names: Vec<String> = serde_json::from_value(spec["dnsNames"].clone()).unwrap();
        let key = KeyPair::generate().unwrap();
        let mut params = CertificateParams::new(names).unwrap();
        params.use_authority_key_identifier_extension = true;
        Issued {
            certificate: params.signed_by(&key, &self.issuer).unwrap().pem(),
            key: key.serialize_pem(),
            authority: self.certificate.clone(),
        }
    }
}

/// The content of a Certificate's Secret.
struct Issued {
    certificate: String,
    key: String,
    authority: String,
}

impl Issued {
    /// As kubelet does: a new folder, and one rename of the `..data` link.
    fn mount(&self, pod: &Lanyard, mount_path: &str) {
        let volume = pod.path(mount_path.trim_start_matches('/'));
        fs::create_dir_all(&volume).unwrap();
        let folder = tempfile::TempDir::with_prefix_in("..", &volume).unwrap().keep();
        let old = fs::canonicalize(volume.join("..data"));
        for (name, content) in
            [("tls.crt", &self.certificate), ("tls.key", &self.key), ("ca.crt", &self.authority)]
        {
            fs::write(folder.join(name), content).unwrap();
            if old.is_err() {
                symlink(format!("..data/{name}"), volume.join(name)).unwrap();
            }
        }
        symlink(folder.file_name().unwrap(), volume.join("..data_tmp")).unwrap();
        fs::rename(volume.join("..data_tmp"), volume.join("..data")).unwrap();
        if let Ok(old) = old {
            fs::remove_dir_all(old).unwrap();
        }
    }
}

/// One pass of the CA injector: it adds `authority` to each entry's bundle, where it is new, and
/// applies the names and bundles by force. The API server then connects anew.
fn inject_as_stand_in(cluster: &Cluster, authority: &str) {
    for path in CONFIGURATIONS {
        // An apply fails if it names an entry that has just gone.
        wait_until("an injection", || {
            let stored = cluster.get_path(path);
            let source = annotation(&stored, "cert-manager.io/inject-ca-from");
            assert_eq!(source, Some(format!("{NAMESPACE}/lanyard")));
            let merged = |entry: &Value| {
                let mut bundle = bundle_of(entry);
                if !bundle.contains(authority) {
                    bundle += authority;
                }
                json!({"name": entry["name"], "clientConfig": {"caBundle": BASE64_STANDARD.encode(bundle)}})
            };
            let applied = json!({
                "apiVersion": stored["apiVersion"],
                "kind": stored["kind"],
                "metadata": {"name": "lanyard"},
                "webhooks": entries(&stored).iter().map(merged).collect::<Value>(),
            });
            let path = format!("{path}?fieldManager={INJECTOR}&force=true");
            let headers = [("content-type", "application/apply-patch+yaml")];
            cluster.send("PATCH", &path, &headers, &applied).is_ok()
        });
    }
}

/// One test, because both halves need the same CRDs.
#[test]
#[ignore = "needs the corpus"]
fn the_manifests_are_valid_and_work_beside_a_stand_in_for_cert_manager() {
    let crds = needed_corpus("crds");
    let release = Release::on(Cluster::start());
    release.install_crds(&crds, "cert-manager.io");
    release.install_crds(&crds, "monitoring.coreos.com");
    release.cluster.install_lanyard_crds();
    manifests_are_valid(&release.cluster);
    rotation_fails_no_call_and_entries_go(&release);
}

/// Dry runs only, so that no webhook is ever registered against a cluster IP.
fn manifests_are_valid(cluster: &Cluster) {
    let folder = project_path("deploy/manifests").display().to_string();
    cluster.kubectl(&["apply", "-f", &format!("{folder}/namespace.yaml")], "").ok();
    let apply = ["apply", "--server-side", "--dry-run=server", "--warnings-as-errors"];
    let applied = cluster.kubectl(&[&apply[..], &["-k", &folder]].concat(), "").ok();
    assert_contains(&applied, "certificate.cert-manager.io/lanyard-ca ");

    let options = json!({
        "certificate": {"issuerRef": {"kind": "ClusterIssuer", "name": "corporate"}},
        "clientAuth": {"caConfigMap": "api-server-ca", "names": ["kube-apiserver"]},
        "serviceMonitor": {"enabled": true, "labels": {"release": "prometheus"}},
        "imagePullSecrets": [{"name": "registry"}],
        "nodeSelector": {"pool": "system"},
        "tolerations": [{"operator": "Exists"}],
        "podAnnotations": {"team": "platform"},
    });
    let applied = cluster.kubectl(&[&apply[..], &["-f", "-"]].concat(), &template(&options).ok());
    assert_contains(&applied.ok(), "servicemonitor.monitoring.coreos.com/lanyard ");

    for values in [json!({}), options] {
        let spec = &of_kind(&render(&values), "Deployment")[0]["spec"]["template"]["spec"];
        let metadata = json!({"namespace": NAMESPACE, "name": "lanyard"});
        let pod = json!({"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec});
        cluster.dry_run(&pod).ok();
        let lax = with(pod, &json!({"spec": {"securityContext": null}}));
        assert_contains(cluster.dry_run(&lax).message(), "violates PodSecurity \"restricted");
    }
}

fn rotation_fails_no_call_and_entries_go(release: &Release) {
    let cluster = &release.cluster;
    cluster.create(&namespace("shop")).ok();
    release.deploy(&strict_values());
    let spec = |resource: &str| release.get("cert-manager.io/v1", resource)["spec"].take();
    let (leaf, root) = (spec("certificates/lanyard"), spec("certificates/lanyard-ca"));
    let issuer_of = |it: &Value| spec(&format!("issuers/{}", text(&it["issuerRef"]["name"])));
    assert_eq!(issuer_of(&root), json!({"selfSigned": {}}));
    assert_eq!(issuer_of(&leaf), json!({"ca": {"secretName": root["secretName"]}}));
    let pod_spec = release.pod_spec();
    assert_eq!(pod_spec["volumes"][0]["secret"]["secretName"], leaf["secretName"]);
    let mount_path = text(&pod_spec["containers"][0]["volumeMounts"][0]["mountPath"]);

    let key = KeyPair::generate().unwrap();
    let authority = Authority::new(&root, &key);
    let first = authority.issue(&leaf);
    inject_as_stand_in(cluster, &first.authority);
    let pod_with = |issued: &Issued| {
        let pod = release.pod();
        issued.mount(&pod, mount_path);
        pod.started()
    };
    let mut pods = [pod_with(&first), pod_with(&first)];
    release.route_to(&pods);
    wait_for_enforcement(cluster);

    // With its key kept, a renewed CA vouches for the earlier certificates too.
    assert_eq!(root["privateKey"]["rotationPolicy"], "Never");
    let renewed = Authority::new(&root, &key);
    let replaced = Authority::new(&root, &KeyPair::generate().unwrap());
    let authorities = [&authority, &renewed, &replaced];
    enforced_during(cluster, || {
        // The injector is at once, and kubelet gets to each pod later.
        let [.., last] = authorities.map(|authority| {
            let issued = authority.issue(&leaf);
            inject_as_stand_in(cluster, &issued.authority);
            for pod in &pods {
                issued.mount(pod, mount_path);
                let address = format!("127.0.0.1:{}", pod.port);
                wait_until("the new certificate", || serves(&address, &issued.certificate));
            }
            issued
        });
        release.deploy(&strict_values());
        release.roll(&mut pods, || pod_with(&last));
    });
    a_dropped_entry_goes(cluster, || {
        inject_as_stand_in(cluster, &replaced.certificate);
        wait_for_injector(cluster);
    });
    eventually_eq(|| bundles(cluster), &[authorities.map(|it| it.certificate.as_str()).concat()]);
    assert_eq!(release.refusals(), [""; 0]);
}

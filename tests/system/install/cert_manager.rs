//! The default installation. cert-manager does not run: the test does what it and kubelet document.

use std::{fs, os::unix::fs::symlink, process::Command};

use base64::{Engine, prelude::BASE64_STANDARD};
use rcgen::{BasicConstraints, CertificateParams, DnType, IsCa, Issuer, KeyPair};
use serde_json::{Value, json};

use super::{
    helm::{NAMESPACE, of_kind, render, template, text},
    release::{CONFIGURATIONS, Release},
    traffic::{enforced_during, strict_values, wait_for_enforcement},
};
use crate::support::{
    Cluster, Lanyard, assert_contains, corpus,
    objects::{annotation, namespace, with},
    project_path, run, wait_until,
};

const SERVICE_NAME: &str = "lanyard.lanyard-system.svc";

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

    fn is_served_by(&self, pod: &Lanyard) -> bool {
        let address = format!("127.0.0.1:{}", pod.port);
        let arguments = ["s_client", "-connect", &address, "-servername", SERVICE_NAME];
        run(Command::new("openssl").args(arguments), "").stdout.contains(self.certificate.trim())
    }
}

/// As the CA injector does: the same bundle into every entry. The API server then connects anew.
fn inject(cluster: &Cluster, bundle: &str) {
    for path in CONFIGURATIONS {
        wait_until("an injection without a conflict", || {
            let mut configuration = cluster.get_path(path);
            let source = annotation(&configuration, "cert-manager.io/inject-ca-from");
            assert_eq!(source, Some(format!("{NAMESPACE}/lanyard")));
            for webhook in configuration["webhooks"].as_array_mut().unwrap() {
                webhook["clientConfig"]["caBundle"] = BASE64_STANDARD.encode(bundle).into();
            }
            let path = format!("{path}?fieldManager=cainjector");
            cluster
                .send("PUT", &path, &[("content-type", "application/json")], &configuration)
                .is_ok()
        });
    }
}

/// One test, because both halves need the same CRDs.
#[test]
fn the_manifests_are_valid_and_rotation_fails_no_call() {
    let Some(crds) = corpus("crds") else { return };
    let release = Release::on(Cluster::start());
    release.install_crds(&crds, "cert-manager.io");
    release.install_crds(&crds, "monitoring.coreos.com");
    release.cluster.install_lanyard_crds();
    manifests_are_valid(&release.cluster);
    rotation_fails_no_call(&release);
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

fn rotation_fails_no_call(release: &Release) {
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
    inject(cluster, &first.authority);
    let pod_with = |issued: &Issued| {
        let pod = release.pod();
        issued.mount(&pod, mount_path);
        pod.started()
    };
    let mut pods = [pod_with(&first), pod_with(&first)];
    release.route_to(&pods);
    wait_for_enforcement(cluster);

    enforced_during(cluster, || {
        // The injector is at once, and kubelet gets to each pod later.
        let renew = |authority: &Authority, bundle: &str| {
            let issued = authority.issue(&leaf);
            inject(cluster, bundle);
            for pod in &pods {
                issued.mount(pod, mount_path);
                wait_until("the new certificate", || issued.is_served_by(pod));
            }
            issued
        };
        renew(&authority, &authority.certificate);

        // With its key kept, a renewed CA may replace the old one outright.
        assert_eq!(root["privateKey"]["rotationPolicy"], "Never");
        let renewed = Authority::new(&root, &key);
        assert_ne!(renewed.certificate, authority.certificate);
        renew(&renewed, &renewed.certificate);

        // A new key needs an injector that keeps the earlier CA until it expires.
        let replaced = Authority::new(&root, &KeyPair::generate().unwrap());
        let last = renew(&replaced, &format!("{}{}", renewed.certificate, replaced.certificate));
        inject(cluster, &replaced.certificate);

        release.deploy(&strict_values());
        release.roll(&mut pods, || pod_with(&last));
        for path in CONFIGURATIONS {
            for webhook in cluster.get_path(path)["webhooks"].as_array().unwrap() {
                let bundle = BASE64_STANDARD.encode(&replaced.certificate);
                assert_eq!(webhook["clientConfig"]["caBundle"], bundle, "{}", webhook["name"]);
            }
        }
    });
    assert_eq!(release.refusals(), [""; 0]);
}

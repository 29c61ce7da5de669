//! Where the pods listen.

use std::{
    fs,
    net::{IpAddr, SocketAddr},
};

use serde_json::{Value, json};

use super::{deploy, ready_pods};
use crate::{
    install::{
        helm::{NAMESPACE, text},
        traffic::{strict_values, wait_for_enforcement},
    },
    support::{
        curl,
        node::{NODE_ADDRESSES, Node},
        objects::{namespace, review_of, secret, with},
    },
};

const DEFAULT_PORTS: [u16; 2] = [8443, 8080];

/// One replica, since two could not share the node's ports.
fn deploy_one(node: &Node, values: &Value) -> Value {
    node.cluster.create(&namespace("shop")).ok();
    let own = json!({"certificate": {"source": "lanyard"}, "replicas": 1});
    let pod = deploy(node, &with(with(strict_values(), &own), values)).remove(0);
    wait_for_enforcement(&node.cluster);
    pod
}

/// IPv4, then IPv6.
fn addresses(pod: &Value) -> [IpAddr; 2] {
    let addresses = [0, 1].map(|it| text(&pod["status"]["podIPs"][it]["ip"]).parse().unwrap());
    assert!(matches!(addresses, [IpAddr::V4(_), IpAddr::V6(_)]), "{addresses:?}");
    addresses
}

/// The status of a made-up review, which is refused, and of the readiness probe; 0 where nothing listens.
fn answers(address: IpAddr, ports: [u16; 2]) -> [u16; 2] {
    let [webhook, admin] = ports.map(|port| SocketAddr::new(address, port));
    let review = review_of(&secret("db", "s3cr3t")).to_string();
    let post = ["--insecure", "--data-binary", &review, &format!("https://{webhook}/validate")];
    [curl(&post, b"").0, curl(&[&format!("http://{admin}/readyz")], b"").0]
}

#[test]
fn a_pod_answers_on_both_families_and_starts_without_ipv6() {
    Node::run(|node| {
        let answers = |pod| addresses(pod).map(|address| answers(address, DEFAULT_PORTS));
        let pod = deploy_one(node, &json!({}));
        assert_eq!(answers(&pod), [[403, 200], [403, 200]]);

        switch_ipv6_off(node);
        let pod = ready_pods(node).remove(0);
        assert_eq!(answers(&pod), [[403, 200], [0, 0]]);
        wait_for_enforcement(&node.cluster);
    });
}

/// A kernel booted with `ipv6.disable=1` refuses IPv6 sockets. Here seccomp gives the same error.
fn switch_ipv6_off(node: &Node) {
    const AF_INET6: u8 = 10;
    const EAFNOSUPPORT: u8 = 97;
    let refusal = json!({
        "names": ["socket"],
        "args": [{"index": 0, "op": "SCMP_CMP_EQ", "value": AF_INET6}],
        "action": "SCMP_ACT_ERRNO",
        "errnoRet": EAFNOSUPPORT,
    });
    let profile = json!({"defaultAction": "SCMP_ACT_ALLOW", "syscalls": [refusal]});
    fs::create_dir_all("/var/lib/kubelet/seccomp").unwrap();
    fs::write("/var/lib/kubelet/seccomp/no-ipv6", profile.to_string()).unwrap();
    let context = json!({"seccompProfile": {"type": "Localhost", "localhostProfile": "no-ipv6"}});
    let patch = json!({"spec": {"template": {"spec": {"securityContext": context}}}}).to_string();
    node.cluster.kubectl(&["patch", "deployment/lanyard", "-n", NAMESPACE, "-p", &patch], "").ok();
}

#[test]
fn on_the_host_network_a_pod_takes_the_given_ports_and_can_be_replaced() {
    Node::run(|node| {
        let values = json!({"hostNetwork": true, "ports": {"webhook": 9443, "admin": 9080}});
        let first = deploy_one(node, &values);
        // A rollout must end although the old pod holds the only node's ports.
        let second = deploy(node, &json!({"podLabels": {"rolled": "once"}})).remove(0);
        assert_ne!(second["metadata"]["uid"], first["metadata"]["uid"]);
        wait_for_enforcement(&node.cluster);
        let addresses = addresses(&second);
        assert_eq!(addresses.map(|it| it.to_string()), NODE_ADDRESSES);
        for address in addresses {
            assert_eq!(answers(address, [9443, 9080]), [403, 200]);
            assert_eq!(answers(address, DEFAULT_PORTS), [0, 0]);
        }
    });
}

//! The commands' way to the API server: through a proxy, and while it is busy or slow.

use std::{
    collections::BTreeSet,
    fs,
    io::{self, BufRead, BufReader, Read, Write},
    net::{TcpListener, TcpStream},
    sync::Arc,
    thread,
};

use parking_lot::Mutex;
use serde_json::{Value, json};

use crate::support::{
    Cluster, Lanyard, Ran, assert_contains,
    objects::{self, labels, policy, secret, with},
    run, wait_for,
};

/// Serves loopback until the test ends. `serve` gets each request's head, and the rest of the stream.
fn listen(serve: impl Fn(&[String], BufReader<TcpStream>) + Send + Sync + 'static) -> u16 {
    let (listener, serve) = (TcpListener::bind("127.0.0.1:0").unwrap(), Arc::new(serve));
    let port = listener.local_addr().unwrap().port();
    thread::spawn(move || {
        for stream in listener.incoming().flatten() {
            let (mut reader, serve) = (BufReader::new(stream), serve.clone());
            let lines = (&mut reader).lines().map_while(Result::ok);
            let head: Vec<_> = lines.take_while(|line| !line.is_empty()).collect();
            thread::spawn(move || serve(&head, reader));
        }
    });
    port
}

fn header<'a>(head: &'a [String], name: &str) -> Option<&'a str> {
    head.iter().find_map(|line| line.strip_prefix(name)?.strip_prefix(": "))
}

fn audit(kubeconfig: &str, environment: &[(&str, &str)]) -> Ran {
    let folder = Lanyard::standalone()
        .with_file("kubeconfig", kubeconfig)
        .with_file("policies/a.json", policy("never", "false"));
    let mut command = Lanyard::binary();
    command.env_clear().envs(environment.iter().copied()).current_dir(folder.path(""));
    run(command.args(["audit", "--kubeconfig", "kubeconfig", "-p", "policies"]), "")
}

#[test]
fn a_proxy_is_used_unless_no_proxy_names_the_server() {
    let cluster = Cluster::start();
    cluster.create(&objects::in_namespace("default", secret("db", "x"))).ok();
    let (tunnels, port) = (Arc::new(Mutex::new(Vec::new())), cluster.port());
    let seen = tunnels.clone();
    // A stand-in for a forward proxy. Whatever it is asked for, it leads to the API server.
    let proxy = listen(move |head, mut caller| {
        seen.lock().push(head[0].clone());
        let (mut server, mut back) = (
            TcpStream::connect(("127.0.0.1", port)).unwrap(),
            caller.get_ref().try_clone().unwrap(),
        );
        let mut replies = server.try_clone().unwrap();
        back.write_all(b"HTTP/1.1 200 OK\r\n\r\n").unwrap();
        thread::spawn(move || io::copy(&mut replies, &mut back));
        io::copy(&mut caller, &mut server).ok();
    });
    let (address, url) = (format!("127.0.0.1:{proxy}"), format!("http://127.0.0.1:{proxy}"));
    let plain = fs::read_to_string(cluster.path("kubeconfig")).unwrap();
    let own = plain.replace("server:", &format!("proxy-url: {url}\n      server:"));
    for (kubeconfig, environment, is_proxied) in [
        (&own, vec![], true),
        (&plain, vec![("HTTPS_PROXY", &*url)], true),
        (&plain, vec![("https_proxy", &*address), ("NO_PROXY", "example.com")], true),
        (&plain, vec![("HTTPS_PROXY", &*url), ("NO_PROXY", "example.com, 127.0.0.1")], false),
        (&plain, vec![("HTTPS_PROXY", &*url), ("no_proxy", "127.0.0.0/8")], false),
    ] {
        let ran = audit(kubeconfig, &environment);
        assert!(
            ran.stdout.ends_with("1 object: 1 denied, 0 with warnings\n"),
            "{}{}",
            ran.stdout,
            ran.stderr
        );
        let tunnels: BTreeSet<_> = tunnels.lock().drain(..).collect();
        let expected = is_proxied.then(|| format!("CONNECT 127.0.0.1:{port} HTTP/1.1"));
        assert_eq!(tunnels, BTreeSet::from_iter(expected), "{environment:?}");
    }
    let refused = audit(&plain, &[("HTTPS_PROXY", "ftp://user:MARKED@127.0.0.1:1")]);
    assert_eq!(
        refused.stderr,
        "error: kubeconfig: the proxy's scheme must be http, https or socks5, not ftp\n"
    );
}

#[derive(Clone, Copy, PartialEq, Debug)]
enum Trouble {
    /// Every request is answered with 429 once.
    Busy,
    AlwaysBusy,
    /// The second page is held until the API server has compacted its snapshot away.
    Slow,
    /// The same, as from a server that gives no token to go on from.
    SlowWithoutToken,
}

/// A kubeconfig that reaches the API server in pages of 5, and with `trouble`.
fn troubled(cluster: &Arc<Cluster>, trouble: Trouble) -> (String, Arc<Mutex<Vec<u16>>>) {
    let (cluster, codes) = (Arc::downgrade(cluster), Arc::new(Mutex::new(Vec::new())));
    let sent = codes.clone();
    let port = listen(move |head, mut caller| {
        let cluster = cluster.upgrade().unwrap();
        let mut body = vec![0; header(head, "content-length").map_or(0, |it| it.parse().unwrap())];
        caller.read_exact(&mut body).unwrap();
        let words: Vec<_> = head[0].split(' ').collect();
        let (method, path) = (words[0], words[1].replace("limit=200", "limit=5"));
        let forward = || {
            let headers = [("content-type", header(head, "content-type").unwrap_or_default())];
            cluster.send(
                method,
                &path,
                &headers,
                &serde_json::from_slice(&body).unwrap_or_default(),
            )
        };
        let mut sent = sent.lock();
        let (code, mut reply) = match trouble {
            Trouble::Busy | Trouble::AlwaysBusy => {
                if trouble == Trouble::Busy && sent.last() == Some(&429) {
                    let reply = forward();
                    (reply.code, reply.body)
                } else {
                    (429, json!({"kind": "Status", "message": "too many requests"}))
                }
            }
            _ => {
                let is_held = path.contains("continue=") && !sent.contains(&410);
                let reply = wait_for("the list to expire", || {
                    if is_held {
                        let tick =
                            json!({"metadata": {"labels": {"at": fastrand::u32(..).to_string()}}});
                        cluster.patch(&objects::namespace("shop"), &tick).ok();
                    }
                    Some(forward()).filter(|reply| !is_held || reply.code == 410)
                });
                (reply.code, reply.body)
            }
        };
        if code == 410 && trouble == Trouble::SlowWithoutToken {
            assert!(reply["metadata"]["continue"].take().is_string());
        }
        sent.push(code);
        let reply = reply.to_string();
        let head =
            format!("retry-after: 0\r\nconnection: close\r\ncontent-length: {}", reply.len());
        write!(caller.get_mut(), "HTTP/1.1 {code} X\r\n{head}\r\n\r\n{reply}").unwrap();
    });
    let kubeconfig = json!({
        "current-context": "a",
        "contexts": [{"name": "a", "context": {"cluster": "a"}}],
        "clusters": [{"name": "a", "cluster": {"server": format!("http://127.0.0.1:{port}")}}],
    });
    (kubeconfig.to_string(), codes)
}

#[test]
fn audit_and_uninstall_outlast_a_busy_server_and_an_expired_list() {
    let flags = ["--apiserver=--etcd-compaction-interval=1s", "--apiserver=--watch-cache=false"];
    let cluster = Arc::new(Cluster::launch(&["--no-controllers", flags[0], flags[1]]));
    cluster.create(&objects::namespace("shop")).ok();
    cluster.create(&objects::namespace("lanyard-system")).ok();
    let secrets: Vec<Value> =
        (10..22).map(|number| cluster.create(&secret(&format!("s{number}"), "x")).ok()).collect();
    let each = |line: fn(&str) -> String| -> Vec<_> {
        secrets.iter().map(|secret| line(secret["metadata"]["name"].as_str().unwrap())).collect()
    };
    let starting = |text: &str, start: &str| -> Vec<_> {
        text.lines().filter(|line| line.starts_with(start)).map(str::to_owned).collect()
    };

    for (trouble, code) in
        [(Trouble::Busy, 429), (Trouble::Slow, 410), (Trouble::SlowWithoutToken, 410)]
    {
        let (kubeconfig, codes) = troubled(&cluster, trouble);
        let ran = audit(&kubeconfig, &[]);
        assert_eq!((ran.code, ran.stderr.as_str()), (Some(1), ""), "{trouble:?}");
        assert_eq!(
            starting(&ran.stdout, "denied"),
            each(|name| format!(
                "denied: Secret shop/{name}: AdmissionPolicy 'never' denied request: not never"
            ))
        );
        assert!(codes.lock().drain(..).any(|sent| sent == code));

        for secret in &secrets {
            cluster
                .patch(secret, &json!({"metadata": {"labels": {"lanyard.dev/tracked": "true"}}}))
                .ok();
        }
        let record = objects::config_map("lanyard-record", &json!({}));
        cluster.create(&with(record, &json!({"metadata": {"namespace": "lanyard-system"}}))).ok();
        let folder = Lanyard::standalone().with_file("kubeconfig", kubeconfig);
        let report = folder.run(&["uninstall", "--kubeconfig", "kubeconfig"], "").ok();
        assert_eq!(
            starting(&report, "cleaned"),
            each(|name| format!("cleaned Secret shop/{name}"))
        );
        assert!(secrets.iter().all(|secret| labels(&cluster.get(secret)).is_empty()));
        assert!(codes.lock().contains(&code));
    }

    let (kubeconfig, codes) = troubled(&cluster, Trouble::AlwaysBusy);
    let ran = audit(&kubeconfig, &[]);
    assert_eq!((ran.code, codes.lock().len()), (Some(2), 11));
    assert_contains(&ran.stderr, "too many requests");
}

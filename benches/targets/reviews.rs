//! Reviews over TLS and HTTP/1.1, driven by h2load.

use std::{fs, net::TcpStream, path::Path, process::Command};

use serde_json::{Value, json};

use crate::{
    measure::{Process, cpu_seconds, judge, median, megabytes, show},
    peers,
    support::{
        Lanyard, curl, free_port,
        objects::{self, with},
        project_path, run, wait_until,
    },
};

const ROUNDS: usize = 7;
const DEFAULTS: [&str; 2] = ["--log-level", "info"];

fn input(file: &str) -> String {
    project_path("benches/targets/inputs").join(file).display().to_string()
}

fn with_secret_rules() -> Lanyard {
    let rules = fs::read_to_string(input("secret-rules.yaml")).unwrap();
    Lanyard::standalone().with_file("policies/rules.yaml", rules).with_arguments(&DEFAULTS)
}

fn url(port: u16, path: &str) -> String {
    wait_until("the server", || TcpStream::connect(("127.0.0.1", port)).is_ok());
    format!("https://127.0.0.1:{port}{path}")
}

fn h2load(url: &str, review: &str, connections: &str, seconds: &str) -> Command {
    let mut command = Command::new("h2load");
    command.args([
        "--h1",
        "-c",
        connections,
        "-D",
        seconds,
        "-d",
        review,
        "-H",
        "content-type: application/json",
        url,
    ]);
    command
}

/// Reviews a second, and microseconds of the server's CPU for each.
fn load(url: &str, pid: u32) -> [f64; 2] {
    let before = cpu_seconds(pid);
    let report = run(&mut h2load(url, &input("secret-review.json"), "16", "3"), "").ok();
    let codes = report.lines().find_map(|line| line.strip_prefix("status codes: ")).unwrap();
    let (count, rest) = codes.split_once(' ').unwrap();
    assert_eq!(rest, "2xx, 0 3xx, 0 4xx, 0 5xx");
    let count: f64 = count.parse().unwrap();
    [count / 3.0, (cpu_seconds(pid) - before) * 1e6 / count]
}

/// The review that passes, and one that breaks each rule.
fn assert_same_verdicts(authority: &Path, urls: &[&str]) {
    let review: Value =
        serde_json::from_str(&fs::read_to_string(input("secret-review.json")).unwrap()).unwrap();
    let changes = [
        json!({}),
        json!({"metadata": {"labels": {"team": null}}}),
        json!({"metadata": {"name": "Orders"}}),
        json!({"type": "kubernetes.io/service-account-token"}),
        json!({"data": {"host": ""}}),
        json!({"data": {".hidden": "YQ=="}}),
    ];
    for (index, change) in changes.iter().enumerate() {
        let body = with(review.clone(), &json!({"request": {"object": change}})).to_string();
        let verdict = |url: &&str| {
            let (_, answer) = curl(
                &["--cacert", authority.to_str().unwrap(), "--data-binary", "@-", url],
                body.as_bytes(),
            );
            let answer = &serde_json::from_str::<Value>(&answer).unwrap()["response"];
            let cause = answer["status"]["message"]
                .as_str()
                .and_then(|message| message.rsplit(": ").next());
            json!([answer["allowed"], answer["status"]["code"], cause])
        };
        let verdicts: Vec<_> = urls.iter().map(verdict).collect();
        assert!(
            verdicts.iter().all(|one| *one == verdicts[0] && one[0] == (index == 0)),
            "{verdicts:?}"
        );
    }
}

fn crowd() -> String {
    let policies = (0..1000).map(|number| {
        let rules = [objects::rule("example.com", &format!("kind{number}s"))];
        let policy = objects::policy(&format!("policy-{number}"), "has(object.spec)");
        with(policy, &json!({"spec": {"matchConstraints": {"resourceRules": rules}}}))
    });
    let trackers = (0..100).map(|number| {
        let own = json!({"metadata": {"name": format!("tracker-{number}")}, "spec": {"parent": {"kind": format!("Kind{number}")}}});
        with(objects::tracker(), &own)
    });
    policies.chain(trackers).map(|document| document.to_string() + "\n").collect()
}

pub(crate) fn throughput() {
    let lanyard = with_secret_rules().started();
    let certs = lanyard.path("certs").display().to_string();
    let crowded = with_secret_rules()
        .with_file("policies/crowd.json", crowd())
        .with_arguments(&["--cert-dir", &certs])
        .started();
    let [floor_port, opa_port, quiet_port] = [(); 3].map(|()| free_port());
    let floor = peers::spawn(&["floor", &format!("127.0.0.1:{floor_port}"), &certs]);
    let [opa, quiet] = [(opa_port, "info"), (quiet_port, "error")].map(|(port, level)| {
        let mut command = Command::new("opa");
        command.args(["run", "--server", "--skip-version-check", "--log-level", level]);
        command.args([format!("--addr=127.0.0.1:{port}"), input("secret-rules.rego")]);
        Process::spawn(command.args([
            format!("--tls-cert-file={certs}/tls.crt"),
            format!("--tls-private-key-file={certs}/tls.key"),
        ]))
    });
    let servers = [
        ("Lanyard", url(lanyard.port, "/validate"), lanyard.pid()),
        ("OPA", url(opa_port, "/"), opa.0.id()),
        (
            "Lanyard with 1,000 more policies and 100 Trackers",
            url(crowded.port, "/validate"),
            crowded.pid(),
        ),
        ("The floor", url(floor_port, "/validate"), floor.0.id()),
        ("OPA without its log of each request", url(quiet_port, "/"), quiet.0.id()),
    ];
    assert_same_verdicts(
        &lanyard.path("certs/ca.crt"),
        &[&servers[0].1, &servers[1].1, &servers[2].1],
    );
    // In turns, so that a slow minute on the machine hits all alike.
    let rounds: Vec<_> =
        (0..ROUNDS).map(|_| servers.each_ref().map(|(_, url, pid)| load(url, *pid))).collect();
    for (index, (name, _, pid)) in servers.iter().enumerate() {
        let [rate, cpu] =
            [0, 1].map(|figure| median(rounds.iter().map(|round| round[index][figure])));
        show(
            name,
            cpu,
            &format!("µs of CPU a review, {rate:.0} a second, {:.1} MB", megabytes(*pid, "VmRSS")),
        );
    }
    let ratio = |one: usize, other: usize, figure: usize| {
        median(rounds.iter().map(|round| round[one][figure] / round[other][figure]))
    };
    judge("OPA's CPU over Lanyard's", ratio(1, 0, 1), "times", 15.0..);
    show("  without OPA's log", ratio(4, 0, 1), "times");
    judge("Lanyard's share of the floor's throughput", ratio(0, 3, 0) * 100.0, "%", 60.0..);
    judge("What the other policies and Trackers add", (ratio(2, 0, 1) - 1.0) * 100.0, "%", ..=10.0);
}

pub(crate) fn beside_an_expensive_policy() {
    let rules = [objects::rule("", "configmaps")];
    let mut policy = objects::policy("expensive", "true");
    policy["spec"]["matchConstraints"]["resourceRules"] = json!(rules);
    let validation =
        json!({"expression": "object.data.all(a, object.data.all(b, a == b || a != b))"});
    policy["spec"]["validations"] = json!(vec![validation; 10]);
    let data: Value = (0..300).map(|number| (format!("k{number}"), json!(""))).collect();
    let review = objects::review_of(&objects::config_map("wide", &data));
    let lanyard = with_secret_rules()
        .with_file("policies/expensive.json", policy)
        .with_file("wide.json", &review)
        .started();
    let (url, authority) = (url(lanyard.port, "/validate"), lanyard.path("certs/ca.crt"));
    let time = |url: &str, more: &[&str]| {
        let options = [
            "--disable",
            "--silent",
            "--fail",
            "--noproxy",
            "*",
            "-o",
            "/dev/null",
            "-w",
            "%{time_total}",
            "--cacert",
        ];
        let once = |_| {
            run(Command::new("curl").args(options).arg(&authority).args(more).arg(url), "")
                .ok()
                .parse::<f64>()
                .unwrap()
                * 1e3
        };
        median((0..31).map(once))
    };
    let (cheap, wide) = (
        format!("@{}", input("secret-review.json")),
        lanyard.path("wide.json").display().to_string(),
    );
    let probe = format!("http://127.0.0.1:{}/readyz", lanyard.admin_port);
    show(
        "An expensive review alone, with its handshake",
        time(&url, &["--data-binary", &format!("@{wide}")]),
        "ms",
    );
    show("A cheap review alone", time(&url, &["--data-binary", &cheap]), "ms");
    let _hog = Process::spawn(&mut h2load(&url, &wide, "16", "600"));
    let reviews = || lanyard.metric("lanyard_reviews_total{phase=\"validate\",result=\"allowed\"}");
    let before = reviews();
    wait_until("the expensive reviews", || reviews() > before + 16);
    show(
        "A cheap review beside 16 connections of expensive ones",
        time(&url, &["--data-binary", &cheap]),
        "ms",
    );
    show("The readiness probe beside them", time(&probe, &[]), "ms");
}

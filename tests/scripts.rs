//! The shell scripts that the other tests stand on.
//!
//! Downloads come from a file server that each test runs on loopback.

#![cfg(test)]

use std::collections::HashMap;
use std::fmt::Write as _;
use std::io::{BufRead, BufReader, ErrorKind, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus, Stdio};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::sync::{Arc, Mutex};
use std::time::Duration;
use std::{env, fs, thread};

use aws_lc_rs::digest::{SHA256, digest};
use tempfile::TempDir;

const PROGRAMS: [&str; 5] =
    ["etcd", "kube-apiserver", "kube-controller-manager", "kubectl", "helm"];
const KUBERNETES: &str = "/kubernetes/v1.34.3/bin/linux/amd64";
const ETCD: &str = "/etcd/v3.4.16";
const ETCD_ARCHIVE: &str = "etcd-v3.4.16-linux-amd64";
const HELM_ARCHIVE: &str = "helm-v4.2.0-linux-amd64.tar.gz";

fn script(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("scripts").join(name)
}

fn which(program: &str) -> PathBuf {
    env::split_paths(&env::var_os("PATH").unwrap())
        .map(|dir| dir.join(program))
        .find(|path| path.is_file())
        .unwrap_or_else(|| panic!("{program} is not on PATH"))
}

fn write_program(path: &Path, body: &str) {
    fs::create_dir_all(path.parent().unwrap()).unwrap();
    fs::write(path, format!("#!/bin/sh\n{body}\n")).unwrap();
    fs::set_permissions(path, fs::Permissions::from_mode(0o755)).unwrap();
}

fn sha256(bytes: &[u8]) -> String {
    let mut hex = String::new();
    for byte in digest(&SHA256, bytes).as_ref() {
        write!(hex, "{byte:02x}").unwrap();
    }
    hex
}

/// The standard output of a command that must succeed.
#[track_caller]
fn stdout(command: &mut Command) -> String {
    let output = command.output().unwrap();
    assert!(output.status.success(), "{output:?}");
    String::from_utf8(output.stdout).unwrap().trim_end().into()
}

/// The standard error of a command that must fail and print nothing else.
#[track_caller]
fn refusal(command: &mut Command) -> String {
    let output = command.output().unwrap();
    assert!(!output.status.success(), "{output:?}");
    assert!(output.stdout.is_empty(), "{output:?}");
    String::from_utf8(output.stderr).unwrap()
}

#[track_caller]
fn assert_contains(text: &str, part: &str) {
    assert!(text.contains(part), "no {part:?} in {text:?}");
}

/// What the file server holds, and what it was asked for.
#[derive(Default)]
struct Releases {
    files: HashMap<String, Vec<u8>>,
    requests: Vec<String>,
}

impl Releases {
    /// Stand-ins that print where they came from, laid out as the projects publish them.
    fn new(scratch: &Path) -> Self {
        let mut files = HashMap::new();
        for program in &PROGRAMS[1..4] {
            let body = format!("#!/bin/sh\necho downloaded {program}\n").into_bytes();
            let path = format!("{KUBERNETES}/{program}");
            files.insert(format!("{path}.sha256"), sha256(&body).into_bytes());
            files.insert(path, body);
        }

        let name = format!("{ETCD_ARCHIVE}.tar.gz");
        let etcd = scratch.join(ETCD_ARCHIVE).join("etcd");
        write_program(&etcd, "echo downloaded etcd");
        stdout(Command::new("tar").current_dir(scratch).args(["-czf", &name, ETCD_ARCHIVE]));
        let archive = fs::read(scratch.join(&name)).unwrap();
        let sums = format!(
            "{}  etcd-v3.4.16-darwin-amd64.zip\n{}  {name}\n",
            sha256(b"another platform"),
            sha256(&archive)
        );
        files.insert(format!("{ETCD}/SHA256SUMS"), sums.into_bytes());
        files.insert(format!("{ETCD}/{name}"), archive);

        write_program(&scratch.join("linux-amd64/helm"), "echo downloaded helm");
        stdout(Command::new("tar").current_dir(scratch).args([
            "-czf",
            HELM_ARCHIVE,
            "linux-amd64",
        ]));
        let archive = fs::read(scratch.join(HELM_ARCHIVE)).unwrap();
        let sum = format!("{}  {HELM_ARCHIVE}\n", sha256(&archive));
        files.insert(format!("/helm/{HELM_ARCHIVE}.sha256sum"), sum.into_bytes());
        files.insert(format!("/helm/{HELM_ARCHIVE}"), archive);

        Self { files, requests: Vec::new() }
    }

    fn answer(&mut self, mut stream: &TcpStream) {
        let head: Vec<String> = BufReader::new(stream)
            .lines()
            .map(Result::unwrap)
            .take_while(|line| !line.is_empty())
            .collect();
        let path = head[0].split(' ').nth(1).unwrap();
        self.requests.push(path.into());
        let (status, body) = match self.files.get(path) {
            Some(body) => ("200 OK", body.as_slice()),
            None => ("404 Not Found", &[][..]),
        };
        let length = body.len();
        let head = format!("HTTP/1.0 {status}\r\nContent-Length: {length}\r\n\r\n");
        stream.write_all(&[head.as_bytes(), body].concat()).unwrap();
    }
}

/// An x86-64 Linux machine with an empty cache and neither conda nor Rust.
struct Machine {
    root: TempDir,
    url: String,
    releases: Arc<Mutex<Releases>>,
}

impl Machine {
    fn new() -> Self {
        let root = TempDir::with_prefix("with space ").unwrap();
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        let releases = Arc::new(Mutex::new(Releases::new(root.path())));
        let served = Arc::clone(&releases);
        thread::spawn(move || {
            for stream in listener.incoming() {
                served.lock().unwrap().answer(&stream.unwrap());
            }
        });

        let machine = Self { root, url, releases };
        machine.set_system("Linux");
        for tool in
            "awk bash chmod cksum curl cut gzip ln mkdir mktemp mv openssl rm tar".split(' ')
        {
            symlink(which(tool), machine.path("bin").join(tool)).unwrap();
        }
        machine
    }

    fn path(&self, name: &str) -> PathBuf {
        self.root.path().join(name)
    }

    fn set_system(&self, name: &str) {
        let body = format!("case $1 in -s) echo {name} ;; -m) echo x86_64 ;; esac");
        write_program(&self.path("bin/uname"), &body);
    }

    fn command(&self, name: &str) -> Command {
        let mut command = Command::new(script(name));
        command
            .env_clear()
            .env("PATH", self.path("bin"))
            .env("LANYARD_TOOLS_DIR", self.path("cache"))
            .env("LANYARD_KUBERNETES_URL", format!("{}/kubernetes", self.url))
            .env("LANYARD_HELM_URL", format!("{}/helm", self.url))
            .env("LANYARD_ETCD_URL", format!("{}/etcd", self.url));
        command
    }

    fn tools(&self) -> Command {
        self.command("tools.sh")
    }

    /// `tools.sh` with a `KUBEBUILDER_ASSETS` that holds these programs.
    fn tools_with_assets(&self, programs: &[&str]) -> Command {
        let assets = self.path("assets");
        fs::create_dir_all(&assets).unwrap();
        for program in programs {
            write_program(&assets.join(program), &format!("echo own {program}"));
        }
        let mut command = self.tools();
        command.env("KUBEBUILDER_ASSETS", assets);
        command
    }

    fn take_requests(&self) -> Vec<String> {
        std::mem::take(&mut self.releases.lock().unwrap().requests)
    }

    fn cache_entries(&self) -> usize {
        fs::read_dir(self.path("cache")).unwrap().count()
    }
}

fn run(folder: &str, program: &str) -> String {
    stdout(&mut Command::new(Path::new(folder).join(program)))
}

#[track_caller]
fn assert_all_downloaded(folder: &str) {
    for program in PROGRAMS {
        assert_eq!(run(folder, program), format!("downloaded {program}"));
    }
}

#[test]
fn tools_are_downloaded_once() {
    let machine = Machine::new();
    let folder = stdout(&mut machine.tools());
    assert_all_downloaded(&folder);
    assert_eq!(machine.take_requests().len(), 2 * PROGRAMS.len());

    assert_eq!(stdout(&mut machine.tools()), folder);
    assert_eq!(machine.take_requests(), [""; 0]);
}

#[test]
fn another_version_of_kubernetes_is_installed_apart() {
    let machine = Machine::new();
    stdout(&mut machine.tools());
    let error = refusal(machine.tools().env("LANYARD_KUBERNETES_VERSION", "1.30.3"));
    assert_contains(&error, "/kubernetes/v1.30.3/bin/linux/amd64/kube-apiserver");
}

#[test]
fn concurrent_installs_agree_on_one_folder() {
    let machine = Machine::new();
    let folders = thread::scope(|scope| {
        [(); 4]
            .map(|()| scope.spawn(|| stdout(&mut machine.tools())))
            .map(|call| call.join().unwrap())
    });
    assert!(folders.iter().all(|folder| *folder == folders[0]));
    assert_all_downloaded(&folders[0]);
    assert_eq!(machine.cache_entries(), 1);
}

#[test]
fn a_wrong_checksum_installs_nothing() {
    for path in [
        format!("{ETCD}/{ETCD_ARCHIVE}.tar.gz"),
        format!("{ETCD}/SHA256SUMS"),
        format!("{KUBERNETES}/kubectl"),
        format!("{KUBERNETES}/kubectl.sha256"),
        format!("/helm/{HELM_ARCHIVE}"),
    ] {
        let machine = Machine::new();
        let emptied = (path, Vec::new());
        machine.releases.lock().unwrap().files.extend([emptied]);
        assert_contains(&refusal(&mut machine.tools()), "wrong checksum");
        assert_eq!(machine.cache_entries(), 0);
    }
}

#[test]
fn a_missing_file_is_named_and_a_later_call_recovers() {
    let machine = Machine::new();
    let path = format!("{KUBERNETES}/kubectl");
    let file = machine.releases.lock().unwrap().files.remove_entry(&path);
    let message = format!("could not download {}{path}\n", machine.url);
    assert_contains(&refusal(&mut machine.tools()), &message);
    assert_eq!(machine.cache_entries(), 0);

    machine.releases.lock().unwrap().files.extend(file);
    assert_all_downloaded(&stdout(&mut machine.tools()));
}

#[test]
fn macos_is_told_that_there_is_nothing_to_download() {
    let machine = Machine::new();
    machine.set_system("Darwin");
    let error = refusal(&mut machine.tools());
    assert_contains(&error, "no server binaries for macOS");
    assert_eq!(machine.take_requests(), [""; 0]);
}

#[test]
fn complete_assets_are_used_in_place() {
    let machine = Machine::new();
    let folder = stdout(&mut machine.tools_with_assets(&PROGRAMS));
    assert_eq!(Path::new(&folder), machine.path("assets"));
    assert_eq!(machine.take_requests(), [""; 0]);
}

#[test]
fn envtest_assets_gain_only_the_missing_programs() {
    let machine = Machine::new();
    let (own, missing) =
        (["etcd", "kube-apiserver", "kubectl"], ["kube-controller-manager", "helm"]);
    let folder = stdout(&mut machine.tools_with_assets(&own));
    for program in own {
        assert_eq!(run(&folder, program), format!("own {program}"));
    }
    for program in missing {
        assert_eq!(run(&folder, program), format!("downloaded {program}"));
        assert!(!machine.path("assets").join(program).exists());
    }
    assert_eq!(machine.take_requests().len(), 2 * missing.len());

    // The mixed folder must not answer a call without KUBEBUILDER_ASSETS.
    assert_all_downloaded(&stdout(&mut machine.tools()));
}

#[test]
fn mistaken_assets_are_refused() {
    let machine = Machine::new();
    let error = refusal(&mut machine.tools_with_assets(&[]));
    assert_contains(&error, &format!("holds none of: {}", PROGRAMS.join(" ")));

    let absent = machine.path("absent");
    let error = refusal(machine.tools().env("KUBEBUILDER_ASSETS", absent));
    assert_contains(&error, "KUBEBUILDER_ASSETS is not a folder");
    assert_eq!(machine.take_requests(), [""; 0]);
}

#[test]
fn the_test_script_names_every_missing_prerequisite() {
    let machine = Machine::new();
    for tool in ["bin/curl", "bin/openssl"] {
        fs::remove_file(machine.path(tool)).unwrap();
    }
    let error = refusal(&mut machine.command("test.sh"));
    for tool in ["cargo", "cc", "curl", "openssl", "python3"] {
        assert_contains(&error, &format!("{tool} is missing"));
    }
}

#[test]
fn a_nodes_programs_and_control_plane_are_refused_where_they_cannot_work() {
    let machine = Machine::new();
    assert_contains(&refusal(machine.tools().arg("--node")), "a node needs Debian's packages");
    assert_eq!(machine.cache_entries(), 0);

    let mut plane = machine.command("control-plane.sh");
    let error = refusal(plane.arg("--for-node").arg(machine.path("plane")));
    assert_contains(&error, "run it under scripts/isolate.sh");
    assert_eq!(machine.take_requests(), [""; 0]);
}

/// A running `control-plane.sh`. Dropping it closes the script's stdin.
///
/// Every process that the script starts inherits its stdout as descriptor 7, so
/// `lines` ends only when the last of them is gone.
struct ControlPlane {
    script: Child,
    lines: Receiver<String>,
}

impl ControlPlane {
    fn start(dir: &Path, options: &[&str], env: &[(&str, &Path)]) -> Self {
        let mut script = Command::new("sh")
            .args(["-c", r#"exec "$@" 7>&1"#, "sh"])
            .arg(script("control-plane.sh"))
            .arg(dir)
            .arg("--until-stdin-closes")
            .args(options)
            .envs(env.iter().copied())
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .spawn()
            .unwrap();
        let stdout = BufReader::new(script.stdout.take().unwrap());
        let (sender, lines) = mpsc::channel();
        thread::spawn(move || {
            stdout.lines().map_while(Result::ok).try_for_each(|line| sender.send(line))
        });
        Self { script, lines }
    }

    /// Starts the script with one shell script standing in for every program.
    fn start_with_stand_in(dir: &Path, body: &str) -> Self {
        let assets = dir.join("assets");
        for program in PROGRAMS {
            write_program(&assets.join(program), body);
        }
        Self::start(dir, &[], &[("KUBEBUILDER_ASSETS", &assets)])
    }

    #[track_caller]
    fn expect_line(&mut self, expected: &str) {
        match self.lines.recv_timeout(Duration::from_mins(5)) {
            Ok(line) => assert_eq!(line, expected),
            Err(RecvTimeoutError::Timeout) => panic!("no {expected:?} in time"),
            Err(RecvTimeoutError::Disconnected) => panic!("{:?}", self.expect_all_gone()),
        }
    }

    /// Returns the script's status and stderr.
    #[track_caller]
    fn expect_all_gone(&mut self) -> (ExitStatus, String) {
        let end = self.lines.recv_timeout(Duration::from_secs(30));
        assert_eq!(end, Err(RecvTimeoutError::Disconnected), "still running");
        let mut stderr = String::new();
        let mut pipe = self.script.stderr.take().unwrap();
        pipe.read_to_string(&mut stderr).unwrap();
        (self.script.wait().unwrap(), stderr)
    }
}

#[test]
fn the_control_plane_serves_until_stdin_closes() {
    let tools = PathBuf::from(stdout(&mut Command::new(script("tools.sh"))));
    let dir = TempDir::with_prefix("with space ").unwrap();
    let mut plane = ControlPlane::start(dir.path(), &["--audit"], &[]);
    plane.expect_line("ready");

    let kubectl = |kubeconfig: &str, args: &str| {
        stdout(
            Command::new(tools.join("kubectl"))
                .current_dir(&dir)
                .args(["--cache-dir", "cache", "--kubeconfig", kubeconfig])
                .args(args.split(' ')),
        )
    };
    let whoami = "auth whoami -o jsonpath={.status.userInfo.username}";
    assert_eq!(kubectl("lanyard.kubeconfig", whoami), "lanyard");
    assert_eq!(kubectl("kubeconfig", whoami), "admin");
    // Only kube-controller-manager makes a Deployment's ReplicaSet.
    kubectl("kubeconfig", "create deployment web --image=web");
    kubectl("kubeconfig", "wait deployment/web --for=condition=Progressing --timeout=2m");
    let audit = fs::read_to_string(dir.path().join("audit.log")).unwrap();
    assert!(audit.contains(r#""username":"lanyard""#));
    assert!(!audit.contains("RequestReceived"));

    drop(plane.script.stdin.take());
    let (status, stderr) = plane.expect_all_gone();
    assert!(status.success(), "{stderr}");
}

#[test]
fn a_taken_port_is_passed_over_without_a_connection() {
    let (port, taken) = (10_000..32_000)
        .find_map(|port| Some((port, TcpListener::bind(("127.0.0.1", port)).ok()?)))
        .unwrap();
    // The script draws its port with `openssl rand -hex 2`. Rig the first draw.
    let dir = TempDir::new().unwrap();
    let rigged = format!(
        r#"if [ "$*" = "rand -hex 2" ] && mkdir drawn 2>/dev/null; then echo {:04x}; else exec '{}' "$@"; fi"#,
        port - 10_000,
        which("openssl").display()
    );
    let bin = dir.path().join("bin");
    write_program(&bin.join("openssl"), &rigged);
    let path = format!("{}:{}", bin.display(), env::var("PATH").unwrap());

    let env = [("PATH", Path::new(&path))];
    let mut plane = ControlPlane::start(dir.path(), &["--no-controllers"], &env);
    plane.expect_line("ready");
    assert!(dir.path().join("drawn").exists());
    assert!(!dir.path().join("kube-controller-manager.log").exists());
    taken.set_nonblocking(true).unwrap();
    assert_eq!(taken.accept().unwrap_err().kind(), ErrorKind::WouldBlock);

    drop(plane.script.stdin.take());
    plane.expect_all_gone();
}

#[test]
fn a_signal_leaves_no_process() {
    for signal in ["TERM", "HUP", "KILL"] {
        let dir = TempDir::new().unwrap();
        let stand_in = "echo started >&7; exec sleep 60";
        let mut plane = ControlPlane::start_with_stand_in(dir.path(), stand_in);
        plane.expect_line("started");
        let kill = format!("kill -{signal} {}", plane.script.id());
        stdout(Command::new("sh").args(["-c", &kill]));
        plane.expect_all_gone();
    }
}

#[test]
fn a_server_that_dies_is_reported_with_its_log() {
    let dir = TempDir::new().unwrap();
    let mut plane = ControlPlane::start_with_stand_in(dir.path(), "echo disk full; exit 1");
    let (status, stderr) = plane.expect_all_gone();
    assert_eq!(status.code(), Some(1));
    assert_contains(&stderr, "etcd exited");
    assert_contains(&stderr, "disk full");
}

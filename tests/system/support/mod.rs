//! What the tests share: a control plane, a Lanyard process, and objects to give them.

mod cluster;
mod fleet;
mod hook;
pub(crate) mod installed;
pub(crate) mod kyverno;
mod lanyard;
pub(crate) mod node;
pub(crate) mod objects;
pub(crate) mod operator;
mod proxy;
mod shop;

use std::{
    fmt::Debug,
    io::Write,
    path::{Path, PathBuf},
    process::{Command, Output, Stdio},
    time::{Duration, Instant},
};

pub(crate) use cluster::{Cluster, TOOLS, collection_path, count_requests, object_path};
pub(crate) use fleet::{Fleet, under_load};
pub(crate) use hook::{Answer, Hook};
pub(crate) use lanyard::{Lanyard, curl, free_port};
pub(crate) use proxy::Proxy;
pub(crate) use shop::{Shop, TRACKER_FILE};

/// Generous, because tests share a small machine. Only a failing test waits this long.
const PATIENCE: Duration = Duration::from_secs(90);
const SHORTEST_PAUSE: Duration = Duration::from_millis(30);
const LONGEST_PAUSE: Duration = Duration::from_millis(400);

/// Polls until `probe` returns something.
#[track_caller]
pub(crate) fn wait_for<T>(what: &str, mut probe: impl FnMut() -> Option<T>) -> T {
    let start = Instant::now();
    loop {
        if let Some(found) = probe() {
            return found;
        }
        assert!(start.elapsed() < PATIENCE, "timed out waiting for {what}");
        // A long wait polls less often, and leaves the cores to what it waits for.
        std::thread::sleep((start.elapsed() / 8).clamp(SHORTEST_PAUSE, LONGEST_PAUSE));
    }
}

#[track_caller]
pub(crate) fn wait_until(what: &str, mut holds: impl FnMut() -> bool) {
    wait_for(what, || holds().then_some(()));
}

/// Like `assert_eq!`, for a value that gets there in the end.
#[track_caller]
pub(crate) fn eventually_eq<T: PartialEq<U> + Debug, U: Debug>(
    mut actual: impl FnMut() -> T,
    expected: &U,
) {
    let start = Instant::now();
    wait_until("equality", || actual() == *expected || start.elapsed() > PATIENCE / 2);
    assert_eq!(actual(), *expected);
}

#[track_caller]
pub(crate) fn assert_contains(text: &str, part: &str) {
    assert!(text.contains(part), "{part:?} is not in:\n{text}");
}

pub(crate) fn project_path(relative: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(relative)
}

fn corpus_root() -> PathBuf {
    std::env::var_os("LANYARD_CORPUS")
        .map_or_else(|| project_path("../shared/corpus"), PathBuf::from)
}

/// A file of the optional corpus, if that is there.
pub(crate) fn corpus(relative: &str) -> Option<PathBuf> {
    let root = corpus_root();
    if root.is_dir() {
        return Some(root.join(relative));
    }
    report_skip(&format!("what needs the corpus, since there is none at {}", root.display()));
    None
}

/// The same for a test that is marked `#[ignore = "needs the corpus"]`.
pub(crate) fn needed_corpus(relative: &str) -> PathBuf {
    let root = corpus_root();
    assert!(root.is_dir(), "no corpus at {}; set LANYARD_CORPUS", root.display());
    root.join(relative)
}

/// Says why this test does not run, which CI does not accept.
pub(crate) fn skip(reason: &str) {
    assert!(std::env::var_os("CI").is_none(), "CI skips no test, but {reason}");
    report_skip(reason);
}

/// A program from `PATH`. `None` means that the test is skipped.
pub(crate) fn installed(program: &str) -> Option<Command> {
    let folders = std::env::var_os("PATH").unwrap_or_default();
    if std::env::split_paths(&folders).any(|folder| folder.join(program).is_file()) {
        return Some(Command::new(program));
    }
    skip(&format!("{program} is not on PATH"));
    None
}

pub(crate) fn report_skip(reason: &str) {
    let test = std::thread::current();
    // Past the test runner's capture, so that the skip is seen.
    writeln!(std::io::stderr(), "skipped {}: {reason}", test.name().unwrap_or_default()).ok();
}

pub(crate) struct Ran {
    pub(crate) code: Option<i32>,
    pub(crate) stdout: String,
    pub(crate) stderr: String,
}

impl Ran {
    #[track_caller]
    pub(crate) fn ok(self) -> String {
        assert_eq!(self.code, Some(0), "{}{}", self.stdout, self.stderr);
        self.stdout
    }
}

pub(crate) fn run(command: &mut Command, input: impl AsRef<[u8]> + Send) -> Ran {
    let mut child = command
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()
        .unwrap();
    let mut stdin = child.stdin.take().unwrap();
    let Output { status, stdout, stderr } = std::thread::scope(|scope| {
        // A command may exit without reading.
        scope.spawn(move || stdin.write_all(input.as_ref()).ok());
        child.wait_with_output().unwrap()
    });
    let text = |bytes| String::from_utf8(bytes).unwrap();
    Ran { code: status.code(), stdout: text(stdout), stderr: text(stderr) }
}

pub(crate) fn signal(pid: u32, name: &str) {
    let script = format!("kill -{name} {pid}");
    run(Command::new("sh").args(["-c", &script]), "").ok();
}

/// `VmRSS` now, or `VmHWM` at the peak.
pub(crate) fn megabytes(pid: u32, field: &str) -> f64 {
    let status = std::fs::read_to_string(format!("/proc/{pid}/status")).unwrap();
    let line = status.lines().find_map(|line| line.strip_prefix(field)).unwrap();
    line.split_whitespace().nth(1).unwrap().parse::<f64>().unwrap() * 1024.0 / 1e6
}

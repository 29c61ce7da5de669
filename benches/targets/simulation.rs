//! The loop's cost at sizes that no test cluster holds, in the simulation.

use std::{
    fs,
    process::{Command, Stdio},
    thread::sleep,
    time::Duration,
};

use serde_json::Value;

use crate::{
    measure::{cpu_seconds, judge, show},
    support::{project_path, run},
};

pub(crate) fn ten_times_the_parents() {
    let mut cargo = Command::new(env!("CARGO"));
    cargo.args([
        "test",
        "--locked",
        "--lib",
        "--profile=simulation",
        "--no-run",
        "--message-format=json",
    ]);
    let messages = run(cargo.current_dir(project_path("")), "").ok();
    let executable =
        |line| serde_json::from_str::<Value>(line).ok()?["executable"].as_str().map(str::to_owned);
    let tests = messages.lines().filter_map(executable).next_back().unwrap();
    let [small, large] = [10_000, 100_000].map(|parents| {
        let [seconds, megabytes] = cost(&tests, parents);
        show(&format!("{parents} parents: CPU"), seconds, "s");
        show(&format!("{parents} parents: peak"), megabytes, "MB");
        [seconds, megabytes]
    });
    // CPU times vary by more than a tenth between runs.
    judge("CPU for ten times the parents", large[0] / small[0], "times", ..=12.0);
    judge("memory for ten times the parents", large[1] / small[1], "times", ..=10.0);
}

/// Seconds of CPU, and the peak in megabytes.
fn cost(tests: &str, parents: usize) -> [f64; 2] {
    let mut command = Command::new(tests);
    command.arg("reconcile::tests::scale").env("LANYARD_PARENTS", parents.to_string());
    let mut child = command.stdout(Stdio::null()).spawn().unwrap();
    let peak = || {
        let status = fs::read_to_string(format!("/proc/{}/status", child.id())).ok()?;
        let line = status.lines().find_map(|line| line.strip_prefix("VmHWM:"))?;
        line.split_whitespace().next()?.parse::<f64>().ok()
    };
    // A process that has ended still tells its CPU time, but not its memory.
    let samples = std::iter::from_fn(peak).inspect(|_| sleep(Duration::from_millis(20)));
    let kilobytes = samples.last().unwrap();
    let seconds = cpu_seconds(child.id());
    assert!(child.wait().unwrap().success());
    [seconds, kilobytes * 1024.0 / 1e6]
}

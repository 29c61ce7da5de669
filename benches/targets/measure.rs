//! Reading a process's costs from Linux's `/proc`, and printing results.

use std::{
    fs,
    ops::{Bound, RangeBounds},
    process::{Child, Command, Stdio},
    time::{Duration, Instant},
};

pub(crate) use crate::support::megabytes;
use crate::support::wait_until;

/// Killed when dropped.
pub(crate) struct Process(pub(crate) Child);

impl Process {
    pub(crate) fn spawn(command: &mut Command) -> Self {
        Self(command.stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap())
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.0.kill().ok();
        self.0.wait().ok();
    }
}

/// User and system time of all threads, ended ones too. The kernel counts it in hundredths.
pub(crate) fn cpu_seconds(pid: u32) -> f64 {
    let stat = fs::read_to_string(format!("/proc/{pid}/stat")).unwrap();
    let fields = stat.rsplit_once(") ").unwrap().1.split(' ');
    fields.skip(11).take(2).map(|ticks| ticks.parse::<f64>().unwrap() / 100.0).sum()
}

pub(crate) fn wait_until_idle(pid: u32) {
    wait_until("the peer to be idle", || {
        let before = cpu_seconds(pid);
        std::thread::sleep(Duration::from_secs(2));
        cpu_seconds(pid) - before < 0.05
    });
}

pub(crate) fn milliseconds(work: impl FnOnce()) -> f64 {
    let start = Instant::now();
    work();
    start.elapsed().as_secs_f64() * 1e3
}

pub(crate) fn median(values: impl IntoIterator<Item = f64>) -> f64 {
    let mut values = Vec::from_iter(values);
    values.sort_by(f64::total_cmp);
    values[values.len() / 2]
}

pub(crate) fn show(what: &str, value: f64, unit: &str) {
    println!("  {what:<62} {value:>10.2} {unit}");
}

pub(crate) fn show_both(what: &str, peer: &str, [ours, theirs]: [f64; 2], unit: &str) {
    show(&format!("{what}: lanyard"), ours, unit);
    show(&format!("{what}: {peer}"), theirs, &format!("{unit:<6} {:.1} times", theirs / ours));
}

pub(crate) fn judge(what: &str, value: f64, unit: &str, target: impl RangeBounds<f64>) {
    let wanted = match (target.start_bound(), target.end_bound()) {
        (Bound::Included(least), _) => format!("at least {least}"),
        (_, Bound::Included(most)) => format!("at most {most}"),
        _ => panic!("a target needs a bound"),
    };
    let verdict = if target.contains(&value) { "met" } else { "MISSED" };
    show(what, value, &format!("{unit:<6} {wanted}: {verdict}"));
}

/// Calls `work` with each number below `count`, from a few threads.
pub(crate) fn in_parallel(count: usize, work: impl Fn(usize) + Sync) {
    const THREADS: usize = 8;
    std::thread::scope(|scope| {
        for first in 0..THREADS {
            let work = &work;
            scope.spawn(move || (first..count).step_by(THREADS).for_each(work));
        }
    });
}

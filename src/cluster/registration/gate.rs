//! Lets in only the calls to registered paths, which only the API server should know.
//!
//! A valid token settles that at once. Any other path is looked up in the stored configurations, which
//! covers an upgrade from bare paths, a change of key, a long time without a leader, and clock skew.

use std::{
    sync::atomic::{AtomicU64, Ordering},
    time::Duration,
};

use jiff::Timestamp;
use parking_lot::Mutex;
use tokio::{
    sync::{Notify, watch},
    time::{sleep, timeout},
};

use super::{
    PHASES,
    paths::OpenPaths,
    token::{Exposure, Issues},
};
use crate::{admission::Phase, cluster::Error, tracking::Key};

/// Anybody can cause a read, so they are spaced.
const BETWEEN_READS: Duration = Duration::from_millis(500);
const POLL: Duration = Duration::from_secs(4);
/// Leaves time to answer within the timeout of a webhook that fails open.
const LONGEST_WAIT: Duration = Duration::from_secs(3);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, thiserror::Error)]
pub(crate) enum Barred {
    #[error("Lanyard answers only at the paths in its webhook configurations")]
    Unregistered,
    #[error("Lanyard cannot read its webhook configurations, to look this path up")]
    Unknown,
}

pub(crate) struct Gate {
    paths: [Mutex<OpenPaths>; 2],
    wants_read: Notify,
    reads_begun: AtomicU64,
    /// The number of the last read that has ended, and whether it succeeded in each phase.
    last_read: watch::Sender<(u64, [bool; 2])>,
}

impl Gate {
    pub(crate) fn new() -> Self {
        Self {
            paths: PHASES.map(|phase| Mutex::new(OpenPaths::new(phase))),
            wants_read: Notify::new(),
            reads_begun: AtomicU64::new(0),
            last_read: watch::Sender::default(),
        }
    }

    /// Returns when it also knows what is registered, before this replica can replace that.
    pub(crate) async fn use_key(&self, key: &Key) {
        for paths in &self.paths {
            paths.lock().use_key(key.clone(), Timestamp::now());
        }
        self.next_read().await;
    }

    /// `segment` is what follows the phase in the path.
    pub(crate) async fn check(&self, phase: Phase, segment: Option<&str>) -> Result<(), Barred> {
        let segment = segment.ok_or(Barred::Unregistered)?;
        let paths = &self.paths[phase as usize];
        let is_open = || paths.lock().admits(segment, Timestamp::now());
        if is_open() {
            return Ok(());
        }
        let was_read = Box::pin(self.next_read()).await[phase as usize];
        if is_open() {
            Ok(())
        } else if was_read {
            Err(Barred::Unregistered)
        } else if paths.lock().presume(segment) {
            // This starts the polling.
            self.wants_read.notify_one();
            Ok(())
        } else {
            Err(Barred::Unknown)
        }
    }

    /// Takes in what this replica has registered.
    pub(super) fn learn(&self, phase: Phase, issues: Issues) {
        for (exposure, issue) in Exposure::ALL.into_iter().zip(issues) {
            self.paths[phase as usize].lock().learn(exposure, issue.time);
        }
    }

    /// Makes the reads, one at a time. `stored` returns the last segments of a phase's registered paths.
    pub(super) async fn keep<F>(&self, stored: impl Fn(Phase) -> F)
    where
        F: Future<Output = Result<Vec<String>, Error>>,
    {
        loop {
            tokio::select! {
                () = self.wants_read.notified() => {}
                () = sleep(POLL), if self.paths.iter().any(|paths| paths.lock().needs_reads()) => {}
            }
            let number = self.reads_begun.fetch_add(1, Ordering::SeqCst) + 1;
            let pause = sleep(BETWEEN_READS);
            let [mutating, validating] = PHASES.map(&stored);
            let found: [_; 2] = tokio::join!(mutating, validating).into();
            for (paths, segments) in self.paths.iter().zip(&found) {
                match segments {
                    Ok(segments) => paths.lock().observe(segments, Timestamp::now()),
                    Err(cause) => tracing::debug!(%cause, "cannot read the registered paths"),
                }
            }
            self.last_read.send_replace((number, found.map(|segments| segments.is_ok())));
            pause.await;
        }
    }

    /// Waits for a read that begins from now on, and returns whether it succeeded in each phase.
    async fn next_read(&self) -> [bool; 2] {
        let begun = self.reads_begun.load(Ordering::SeqCst);
        let mut last_read = self.last_read.subscribe();
        self.wants_read.notify_one();
        match timeout(LONGEST_WAIT, last_read.wait_for(|(number, _)| *number > begun)).await {
            Ok(Ok(read)) => read.1,
            _ => [false; 2],
        }
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use futures::future::join_all;

    use super::{super::token, *};

    /// A gate, and what its reads find. Each read takes a second, and sees what was stored at its start.
    fn gate() -> (Arc<Gate>, watch::Sender<Result<Vec<String>, Error>>) {
        let gate = Arc::new(Gate::new());
        let (stored, seen) = watch::channel(Ok(Vec::new()));
        let read = move |_| {
            let found = seen.borrow().clone();
            async { (sleep(Duration::from_secs(1)).await, found).1 }
        };
        let kept = gate.clone();
        tokio::spawn(async move { kept.keep(read).await });
        (gate, stored)
    }

    #[tokio::test(start_paused = true)]
    async fn strangers_share_a_read_and_none_follows_at_rest() {
        let (gate, _stored) = gate();
        let refusals = join_all((0..100).map(|_| gate.check(Phase::Mutate, Some("open")))).await;
        assert_eq!(refusals, [Err(Barred::Unregistered); 100]);
        sleep(Duration::from_hours(1)).await;
        assert!(gate.reads_begun.load(Ordering::SeqCst) <= 2);
    }

    #[tokio::test(start_paused = true)]
    async fn a_call_does_not_go_by_a_read_that_began_before_it() {
        let (gate, stored) = gate();
        let late = async {
            sleep(Duration::from_millis(100)).await;
            stored.send_modify(|stored| *stored = Ok(vec!["open".to_owned()]));
            gate.check(Phase::Mutate, Some("open")).await
        };
        let verdicts = tokio::join!(gate.check(Phase::Mutate, Some("open")), late);
        assert_eq!(verdicts, (Err(Barred::Unregistered), Ok(())));
    }

    #[tokio::test(start_paused = true)]
    async fn an_expired_token_holds_while_reads_fail_and_not_after() {
        let (gate, stored) = gate();
        let key = Key::new(b"key");
        stored.send_modify(|stored| *stored = Err(Error::TimedOut));
        gate.use_key(&key).await;
        let expired = token::sign(&key, Phase::Mutate, "open", Timestamp::UNIX_EPOCH);
        assert_eq!(gate.check(Phase::Mutate, Some("open")).await, Err(Barred::Unknown));
        assert_eq!(gate.check(Phase::Mutate, Some(&expired)).await, Ok(()));
        stored.send_modify(|stored| *stored = Ok(Vec::new()));
        sleep(Duration::from_secs(30)).await;
        assert_eq!(gate.check(Phase::Mutate, Some(&expired)).await, Err(Barred::Unregistered));
    }
}

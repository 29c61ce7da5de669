//! Logs the findings that refuse nothing, so that a policy can be watched before it denies.

use std::{collections::HashMap, time::Duration};

use parking_lot::Mutex;
use tokio::time::Instant;

use crate::{
    api::review::Request,
    policy::{Effect, Finding, Verdict},
};

const PERIOD: Duration = Duration::from_mins(1);
/// For each policy, so that a busy one does not hide the others.
const LINES_PER_PERIOD: u64 = 10;

/// When the period began, and how many findings each policy has had in it.
pub(super) struct FindingsLog(Mutex<(Instant, HashMap<String, u64>)>);

impl FindingsLog {
    pub(super) fn new() -> Self {
        Self(Mutex::new((Instant::now(), HashMap::new())))
    }

    pub(super) fn write(&self, request: &Request, verdict: &Verdict) {
        for Finding { source, effect, message } in &verdict.findings {
            if matches!(effect, Effect::Warn | Effect::Audit) && self.has_room_for(source) {
                tracing::info!(
                    policy = source,
                    action = effect.action(),
                    kind = request.kind.kind,
                    namespace = request.namespace,
                    name = request.name,
                    user = request.user_info.username,
                    dry_run = request.dry_run,
                    finding = message,
                    "a request has a finding"
                );
            }
        }
    }

    fn has_room_for(&self, source: &str) -> bool {
        let (start, counts) = &mut *self.0.lock();
        if start.elapsed() >= PERIOD {
            *start = Instant::now();
            counts.clear();
        }
        let count = counts.entry(source.to_owned()).or_default();
        *count += 1;
        if *count == LINES_PER_PERIOD + 1 {
            tracing::info!(policy = source, "further findings in this minute are only counted");
        }
        *count <= LINES_PER_PERIOD
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn each_policy_has_its_own_lines_in_each_period() {
        let log = FindingsLog::new();
        let lines = |policy| (0..100).filter(|_| log.has_room_for(policy)).count();
        assert_eq!(["a", "a", "b"].map(lines), [10, 0, 10]);
        tokio::time::advance(PERIOD).await;
        assert_eq!(lines("a"), 10);
    }
}

//! The paths of one phase that are open: those with a valid token, and those that are registered.

use std::{collections::HashMap, time::Duration};

use jiff::{SignedDuration, Timestamp};
use tokio::time::Instant;

use super::token::{self, Exposure};
use crate::{admission::Phase, labels::Digest, tracking::Key};

/// How long an API server may go on calling a path that has been replaced.
const GRACE: Duration = Duration::from_secs(20);
/// How far the leader's clock may be ahead before its tokens have to be looked up.
const SKEW: Duration = Duration::from_mins(1);

/// How long the previous key counts. Its tokens have to be looked up after that.
const KEY_OVERLAP: SignedDuration = SignedDuration::from_mins(15);

/// A path is given by its last segment.
pub(super) struct OpenPaths {
    phase: Phase,
    key: Option<Key>,
    /// With the time of its replacement. Whoever has it must not be able to issue later tokens.
    previous_key: Option<(Key, Timestamp)>,
    /// The latest issues of each exposure in order, each with when it became known.
    issues: [Vec<(Timestamp, Instant)>; 2],
    /// Those without a valid token, each with since when reads have lacked it. They are digests, so
    /// that the time of a look-up tells nothing.
    registered: HashMap<Digest, Option<Instant>>,
}

impl OpenPaths {
    pub(super) fn new(phase: Phase) -> Self {
        let registered = HashMap::new();
        Self { phase, key: None, previous_key: None, issues: Default::default(), registered }
    }

    pub(super) fn use_key(&mut self, key: Key, now: Timestamp) {
        self.previous_key = self.key.replace(key).map(|previous| (previous, now));
    }

    pub(super) fn admits(&mut self, segment: &str, now: Timestamp) -> bool {
        self.has_valid_token(segment, now)
            || self.registered.contains_key(&Digest::unkeyed(segment))
    }

    /// Takes an expired token for registered, unless a later one is known. It is for when the
    /// registration cannot be read: a replica that is cut off must go on answering.
    pub(super) fn presume(&mut self, segment: &str) -> bool {
        let is_latest = self
            .issue_of(segment)
            .is_some_and(|issued| !self.is_replaced(Exposure::of(segment), issued));
        if is_latest {
            self.registered.insert(Digest::unkeyed(segment), None);
        }
        is_latest
    }

    /// Takes in the paths that a read has found.
    pub(super) fn observe(&mut self, stored: &[String], now: Timestamp) {
        for lacking_since in self.registered.values_mut() {
            lacking_since.get_or_insert_with(Instant::now);
        }
        for segment in stored {
            if self.has_valid_token(segment, now) {
                self.registered.remove(&Digest::unkeyed(segment));
            } else {
                self.registered.insert(Digest::unkeyed(segment), None);
            }
        }
        self.registered.retain(|_, since| since.is_none_or(|since| since.elapsed() < GRACE));
    }

    /// Whether some path is open only because it was registered.
    pub(super) fn needs_reads(&self) -> bool {
        !self.registered.is_empty()
    }

    /// Starts the grace of all earlier issues of this exposure.
    pub(super) fn learn(&mut self, exposure: Exposure, issued: Timestamp) {
        let latest_issues = &mut self.issues[exposure as usize];
        if latest_issues.last().is_none_or(|(latest, _)| issued > *latest) {
            let settled = latest_issues.iter().rposition(|(_, known)| known.elapsed() >= GRACE);
            latest_issues.drain(..settled.unwrap_or_default());
            latest_issues.push((issued, Instant::now()));
        }
    }

    fn has_valid_token(&mut self, segment: &str, now: Timestamp) -> bool {
        self.previous_key.take_if(|(_, replaced)| now.duration_since(*replaced) >= KEY_OVERLAP);
        let Some(issued) = self.issue_of(segment) else { return false };
        let exposure = Exposure::of(segment);
        let age = now.duration_since(issued);
        if age.unsigned_abs() >= if age.is_negative() { SKEW } else { exposure.lifetime() } {
            return false;
        }
        self.learn(exposure, issued);
        !self.is_replaced(exposure, issued)
    }

    fn issue_of(&self, segment: &str) -> Option<Timestamp> {
        let under = |key| token::verify(key, self.phase, segment);
        under(self.key.as_ref()?).or_else(|| {
            let (key, replaced) = self.previous_key.as_ref()?;
            under(key).filter(|issued| issued <= replaced)
        })
    }

    fn is_replaced(&self, exposure: Exposure, issued: Timestamp) -> bool {
        self.issues[exposure as usize]
            .iter()
            .any(|(later, known)| *later > issued && known.elapsed() >= GRACE)
    }
}

#[cfg(test)]
mod tests {
    use tokio::time::advance;

    use super::*;

    fn minute(number: i64) -> Timestamp {
        Timestamp::from_second(1_800_000_000 + 60 * number).unwrap()
    }

    fn issued(key: &str, number: i64) -> String {
        token::sign(&Key::new(key.as_bytes()), Phase::Mutate, "closed", minute(number))
    }

    fn paths() -> OpenPaths {
        let mut paths = OpenPaths::new(Phase::Mutate);
        paths.use_key(Key::new(b"key"), minute(0));
        paths
    }

    #[test]
    fn a_token_lasts_fifteen_minutes() {
        let admitted = [-2, 0, 14, 15].map(|now| paths().admits(&issued("key", 0), minute(now)));
        assert_eq!(admitted, [false, true, true, false]);
    }

    #[tokio::test(start_paused = true)]
    async fn a_token_that_no_client_sees_lasts_a_day_while_the_others_are_renewed() {
        let mut paths = paths();
        let open = token::sign(&Key::new(b"key"), Phase::Mutate, "open", minute(0));
        assert!(paths.admits(&issued("key", 10), minute(10)));
        advance(GRACE).await;
        assert_eq!([1444, 1445].map(|now| paths.admits(&open, minute(now))), [true, false]);
        paths.use_key(Key::new(b"next"), minute(20));
        assert_eq!([34, 35].map(|now| paths.admits(&open, minute(now))), [true, false]);
    }

    #[tokio::test(start_paused = true)]
    async fn a_replaced_token_has_one_grace() {
        let mut paths = paths();
        let mut admits = |number| paths.admits(&issued("key", number), minute(5));
        assert!(admits(1) && admits(0));
        advance(GRACE).await;
        assert!(!admits(0) && admits(2) && admits(1) && !admits(0));
        advance(GRACE).await;
        assert!(admits(3) && admits(2) && !admits(1) && !admits(0));
    }

    #[test]
    fn a_replaced_key_issues_nothing_more() {
        let mut paths = paths();
        paths.use_key(Key::new(b"next"), minute(2));
        let tokens = [issued("key", 1), issued("key", 3), issued("next", 3)];
        assert_eq!(tokens.map(|token| paths.admits(&token, minute(3))), [true, false, true]);
    }

    #[tokio::test(start_paused = true)]
    async fn a_registered_path_is_open_until_reads_have_lacked_it_for_the_grace() {
        let now = minute(20);
        for path in ["closed".to_owned(), issued("key", 0), issued("key", 30), issued("lost", 20)] {
            let mut paths = paths();
            assert!(!paths.admits(&path, now));
            paths.observe(std::slice::from_ref(&path), now);
            advance(Duration::from_hours(1)).await;
            paths.observe(&[issued("key", 20)], now);
            assert!(paths.admits(&path, now) && !paths.admits("guard", now));
            advance(GRACE).await;
            paths.observe(&[issued("key", 20)], now);
            assert!(!paths.admits(&path, now) && !paths.needs_reads());
        }
    }

    #[tokio::test(start_paused = true)]
    async fn only_the_latest_known_issue_is_presumed_to_be_registered() {
        let mut paths = paths();
        paths.learn(Exposure::Clients, minute(1));
        advance(GRACE).await;
        let tokens = ["closed".to_owned(), issued("lost", 1), issued("key", 0), issued("key", 1)];
        assert_eq!(tokens.map(|token| paths.presume(&token)), [false, false, false, true]);
        assert!(paths.admits(&issued("key", 1), minute(60)));
    }
}

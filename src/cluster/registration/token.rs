//! The token in a registered path, which shows that a caller has read the registration.
//!
//! A path is `/<phase>/<route>.<issued>.<mac>`. The second part stays one segment that starts with the
//! route, because replicas of earlier releases accept nothing else.

use std::{sync::LazyLock, time::Duration};

use aws_lc_rs::constant_time::verify_slices_are_equal;
use jiff::Timestamp;
use regex::Regex;
use tokio::time::Instant;

use crate::{admission::Phase, tracking::Key};

/// Short, because the API server quotes the URL to a client when a fail-closed call fails.
pub(super) const LIFETIME: Duration = Duration::from_mins(15);
const RENEWAL: Duration = Duration::from_mins(10);

/// The tokens that a leader has in use.
#[derive(Clone, Copy)]
pub(super) struct Issue {
    pub(super) time: Timestamp,
    pub(super) renewal: Instant,
}

impl Issue {
    /// Returns `last`, or a new one if that is due.
    pub(super) fn current(last: Option<Self>) -> Self {
        let now = Instant::now();
        last.filter(|last| now < last.renewal).unwrap_or_else(|| {
            // As exact as a token has it, and no more.
            let time = Timestamp::from_millisecond(Timestamp::now().as_millisecond());
            Self { time: time.unwrap_or_default(), renewal: now + RENEWAL }
        })
    }
}

/// Returns the last segment of the path for `route`.
pub(super) fn sign(key: &Key, phase: Phase, route: &str, issued: Timestamp) -> String {
    let signed = format!("{route}.{}", issued.as_millisecond());
    format!("{signed}.{}", mac(key, phase, &signed))
}

/// Returns when the segment was issued, if it was made with this key for this phase.
pub(super) fn verify(key: &Key, phase: Phase, segment: &str) -> Option<Timestamp> {
    let (signed, given) = segment.rsplit_once('.')?;
    verify_slices_are_equal(given.as_bytes(), mac(key, phase, signed).as_bytes()).ok()?;
    Timestamp::from_millisecond(signed.rsplit_once('.')?.1.parse().ok()?).ok()
}

fn mac(key: &Key, phase: Phase, signed: &str) -> String {
    key.digest("webhook path", &[phase.name(), signed]).to_string()
}

/// Takes the tokens out of a message of the API server, which may quote a webhook's URL.
pub(in crate::cluster) fn without_tokens(message: &str) -> String {
    #[expect(clippy::unwrap_used, reason = "the pattern is fixed, and a test uses it")]
    static TOKEN: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"(/(?:mutate|validate)/[a-z0-9-]+)\.[0-9]+\.[0-9a-f]{32}").unwrap()
    });
    TOKEN.replace_all(message, "$1").into_owned()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{admission::Route, api::names, cluster::Error};

    const ISSUED: Timestamp = Timestamp::constant(1_800_000_000, 0);

    fn segment() -> String {
        sign(&Key::new(b"key"), Phase::Validate, "closed", ISSUED)
    }

    #[test]
    fn a_token_holds_for_one_key_phase_route_and_time() {
        let (key, segment) = (Key::new(b"key"), segment());
        assert_eq!(verify(&key, Phase::Validate, &segment), Some(ISSUED));
        assert_eq!(verify(&key, Phase::Mutate, &segment), None);
        assert_eq!(verify(&Key::new(b"another"), Phase::Validate, &segment), None);
        let changed = [("closed", "guard"), (".18", ".19"), (".18", ".+18")];
        let changed = changed.map(|(from, to)| segment.replacen(from, to, 1));
        for forged in changed.iter().map(String::as_str).chain(["", ".", "closed", "closed.1."]) {
            assert_eq!(verify(&key, Phase::Validate, forged), None, "{forged}");
        }
    }

    #[test]
    fn a_segment_suits_a_service_and_replicas_of_other_releases() {
        assert_eq!(segment(), "closed.1800000000000.dfe2ab476c683793ede5170e4e65de00");
        assert!(names::is_dns_subdomain(&segment()));
        assert!(matches!(segment().parse(), Ok(Route::Closed(_))));
    }

    #[test]
    fn an_error_of_the_api_server_loses_its_tokens() {
        let quoting = |segment| format!("Post \"https://a/validate/{segment}?timeout=10s\": EOF");
        let status = serde_json::json!({"message": quoting(segment())}).to_string();
        let (head, ()) = http::Response::new(()).into_parts();
        let error = Error::refused(&head, status.as_bytes());
        assert_eq!(error.to_string(), quoting("closed".to_owned()));
    }

    #[tokio::test(start_paused = true)]
    async fn an_issue_is_renewed_after_ten_minutes() {
        let first = Issue::current(None);
        tokio::time::advance(Duration::from_secs(599)).await;
        assert_eq!(Issue::current(Some(first)).renewal, first.renewal);
        tokio::time::advance(Duration::from_secs(1)).await;
        assert_eq!(Issue::current(Some(first)).renewal, first.renewal + RENEWAL);
    }
}

//! The token in a registered path, which shows that a caller has read the registration.
//!
//! A path is `/<phase>/<route>.<issued>.<mac>`. The second part stays one segment that starts with the
//! route, because replicas of earlier releases accept nothing else.

use std::{sync::LazyLock, time::Duration};

use aws_lc_rs::constant_time::verify_slices_are_equal;
use jiff::Timestamp;
use regex::Regex;
use tokio::time::Instant;

use crate::{
    admission::{Phase, Route},
    tracking::Key,
};

/// How long a token outlasts the time of its renewal.
const OVERLAP: Duration = Duration::from_mins(5);

/// Who gets to see a route's token. Each has its own issues, because a renewal has a price: the API
/// server keeps a transport of 9 kB for every path that it has called at a Service, until it restarts.
#[derive(Clone, Copy)]
pub(super) enum Exposure {
    /// The API server quotes the URL to a client when a fail-closed call fails.
    Clients,
    /// That of a fail-open call goes only to its log.
    Administrators,
}

impl Exposure {
    pub(super) const ALL: [Self; 2] = [Self::Clients, Self::Administrators];

    /// `segment` starts with a route.
    pub(super) fn of(segment: &str) -> Self {
        let Ok(route) = segment.parse::<Route>();
        if route.fails_closed() { Self::Clients } else { Self::Administrators }
    }

    pub(super) fn lifetime(self) -> Duration {
        self.renewal() + OVERLAP
    }

    fn renewal(self) -> Duration {
        match self {
            Self::Clients => Duration::from_mins(10),
            Self::Administrators => Duration::from_hours(24),
        }
    }
}

/// The tokens of one exposure that a leader has in use.
#[derive(Clone, Copy)]
pub(super) struct Issue {
    pub(super) time: Timestamp,
    pub(super) renewal: Instant,
}

/// By exposure.
pub(super) type Issues = [Issue; 2];

/// Returns `last`, with a new issue in place of each that is due.
pub(super) fn renew(last: Option<Issues>) -> Issues {
    let now = Instant::now();
    // As exact as a token has it, and no more.
    let time = Timestamp::from_millisecond(Timestamp::now().as_millisecond()).unwrap_or_default();
    Exposure::ALL.map(|exposure| {
        let kept = last.map(|last| last[exposure as usize]).filter(|last| now < last.renewal);
        kept.unwrap_or(Issue { time, renewal: now + exposure.renewal() })
    })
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
    use crate::{api::names, cluster::Error};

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
    async fn only_tokens_that_clients_may_see_are_renewed_after_ten_minutes() {
        let first = renew(None);
        let is_renewed = |route| {
            let index = Exposure::of(route) as usize;
            renew(Some(first))[index].renewal != first[index].renewal
        };
        let routes = ["closed-2", "references-1", "guard-closed", "guard", "open", "tracking"];
        tokio::time::advance(Duration::from_secs(599)).await;
        assert_eq!(routes.map(is_renewed), [false; 6]);
        tokio::time::advance(Duration::from_secs(1)).await;
        assert_eq!(routes.map(is_renewed), [true, true, true, false, false, false]);
    }
}

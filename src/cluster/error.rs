//! How a call to the API server can fail.

use std::{fmt::Write, time::Duration};

use super::registration::without_tokens;
use crate::api::{FailureClass, ReadFailure, object};

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub(crate) enum Error {
    /// The API server answered with an error.
    #[error("{message}")]
    Refused {
        code: u16,
        message: String,
        /// One word, such as `Forbidden`. Empty if the reply is no Status.
        reason: Box<str>,
        /// The `reason` of each of the Status's causes.
        causes: Box<[String]>,
        retry_after: Option<Duration>,
        /// Where a list that has expired can go on.
        continue_token: Option<String>,
    },
    #[error("cannot reach the API server: {0}")]
    Unreachable(String),
    #[error("the API server did not answer in time")]
    TimedOut,
    /// The cause never quotes the content, which may be a Secret.
    #[error("{0}")]
    Unusable(String),
}

impl Error {
    /// From a reply that is no success. Only a Status is quoted: a proxy's page may echo anything.
    pub(super) fn refused(head: &http::response::Parts, body: &[u8]) -> Self {
        let status: serde_json::Value = serde_json::from_slice(body).unwrap_or_default();
        let message = status["message"].as_str().map(without_tokens);
        let causes = object::items(&status["details"]["causes"]).iter();
        Self::Refused {
            code: head.status.as_u16(),
            message: message.unwrap_or_else(|| format!("the API server answered {}", head.status)),
            reason: object::text(&status["reason"]).into(),
            causes: causes.map(|cause| object::text(&cause["reason"]).to_owned()).collect(),
            retry_after: retry_after(&head.headers),
            continue_token: status["metadata"]["continue"].as_str().map(str::to_owned),
        }
    }

    /// The object has changed or gone since it was read: routine, and an event follows.
    pub(crate) fn is_outdated(&self) -> bool {
        matches!(self.code(), Some(404 | 409))
    }

    /// The user is known, but lacks the right.
    pub(crate) fn is_forbidden(&self) -> bool {
        self.code() == Some(403)
    }

    /// The write was refused because its namespace is being deleted.
    pub(crate) fn is_namespace_terminating(&self) -> bool {
        matches!(self, Self::Refused { reason, causes, .. }
            if &**reason == "Forbidden" && causes.iter().any(|cause| cause == "NamespaceTerminating"))
    }

    pub(crate) fn class(&self) -> FailureClass {
        match self {
            Self::Refused { code: 403, .. } => FailureClass::Forbidden,
            Self::Refused { code: 429, .. } => FailureClass::Throttled,
            Self::Refused { code: 408 | 504, .. } | Self::TimedOut => FailureClass::TimedOut,
            _ => FailureClass::Other,
        }
    }

    pub(crate) fn code(&self) -> Option<u16> {
        match self {
            Self::Refused { code, .. } => Some(*code),
            _ => None,
        }
    }

    /// Whether the same call may succeed later without anyone changing anything.
    pub(crate) fn is_transient(&self) -> bool {
        match self {
            Self::Refused { code, .. } => matches!(code, 409 | 429 | 500..),
            Self::Unreachable(_) | Self::TimedOut => true,
            Self::Unusable(_) => false,
        }
    }

    /// Whether the API server has judged the request itself, and would say the same again.
    pub(super) fn is_refusal(&self) -> bool {
        self.code().is_some() && !self.is_transient() && !self.is_outdated()
    }

    /// How long a busy API server wants to be left alone before the same request comes again.
    pub(crate) fn asks_to_wait(&self) -> Option<Duration> {
        match self {
            Self::Refused { code: 429, retry_after: None, .. } => Some(Duration::from_secs(1)),
            Self::Refused { code: 429 | 500.., retry_after, .. } => *retry_after,
            _ => None,
        }
    }

    /// Names who denied a write but drops why: another policy's message may quote the object.
    pub(super) fn without_denial_text(mut self) -> Self {
        if let Self::Refused { message, .. } = &mut self
            && let Some(start) = [" denied the request", " denied request"]
                .iter()
                .filter_map(|text| message.find(text))
                .min()
        {
            message.replace_range(start.., " denied the request");
        }
        self
    }

    pub(super) fn unreadable(error: &serde_json::Error) -> Self {
        Self::Unusable(format!(
            "the API server's reply is not the expected JSON at byte {}",
            error.column()
        ))
    }
}

impl From<Error> for ReadFailure {
    fn from(error: Error) -> Self {
        Self { class: error.class(), text: error.to_string() }
    }
}

impl From<kube::Error> for Error {
    fn from(error: kube::Error) -> Self {
        if let kube::Error::Api(status) = error {
            let causes = status.details.into_iter().flat_map(|details| details.causes);
            return Self::Refused {
                code: status.code,
                message: status.message,
                reason: status.reason.into(),
                causes: causes.map(|cause| cause.reason).collect(),
                retry_after: None,
                continue_token: None,
            };
        }
        Self::Unreachable(with_causes(&error))
    }
}

impl From<kube::core::request::Error> for Error {
    fn from(error: kube::core::request::Error) -> Self {
        Self::Unusable(format!("cannot build the request: {error}"))
    }
}

/// The wait that a reply asks for, in seconds or as a date.
pub(crate) fn retry_after(headers: &http::HeaderMap) -> Option<Duration> {
    let text = headers.get(http::header::RETRY_AFTER)?.to_str().ok()?.trim();
    text.parse().map(Duration::from_secs).ok().or_else(|| {
        let date = jiff::fmt::rfc2822::parse(text).ok()?.timestamp();
        Some(jiff::Timestamp::now().duration_until(date).try_into().unwrap_or_default())
    })
}

/// The error's text and those of its sources, without the repeats that libraries produce.
pub(crate) fn with_causes(error: &dyn std::error::Error) -> String {
    let mut text = error.to_string();
    for cause in
        std::iter::successors(error.source(), |cause| cause.source()).map(ToString::to_string)
    {
        if !text.contains(&cause) {
            let _ = write!(text, ": {cause}");
        }
    }
    text
}

//! How a call to the API server can fail.

use std::fmt::Write;

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub(crate) enum Error {
    /// The API server answered with an error.
    #[error("{message}")]
    Refused { code: u16, message: String },
    #[error("cannot reach the API server: {0}")]
    Unreachable(String),
    #[error("the API server did not answer in time")]
    TimedOut,
    /// The cause never quotes the content, which may be a Secret.
    #[error("{0}")]
    Unusable(String),
}

impl Error {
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

impl From<kube::Error> for Error {
    fn from(error: kube::Error) -> Self {
        if let kube::Error::Api(status) = error {
            return Self::Refused { code: status.code, message: status.message };
        }
        Self::Unreachable(with_causes(&error))
    }
}

impl From<kube::core::request::Error> for Error {
    fn from(error: kube::core::request::Error) -> Self {
        Self::Unusable(format!("cannot build the request: {error}"))
    }
}

/// The error's text and those of its sources, without the repeats that libraries produce.
pub(super) fn with_causes(error: &dyn std::error::Error) -> String {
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

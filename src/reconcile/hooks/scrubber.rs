//! Keeps the Secrets of one call out of what Lanyard says about it.
//!
//! A hook can quote anything that it was sent, anywhere in its answer, and the API server quotes
//! what the hook gave. So the text is scrubbed as it leaves the call, wherever it was made.

use std::fmt::Display;

use parking_lot::Mutex;
use serde_json::Value;

use crate::{
    api::TypeRef,
    policy::SecretValues,
    reconcile::{Failure, reconciler::SyncError},
};

/// One set of values for each source. A set spares the names of its own keys, and a hook may name a
/// key after a value from another.
#[derive(Default)]
pub(super) struct Scrubber(Mutex<Vec<SecretValues>>);

impl Scrubber {
    /// Hides the values of the Secrets among `objects` from now on.
    pub(super) fn learn<'a>(&self, objects: impl IntoIterator<Item = &'a Value>) {
        let mut values = None::<SecretValues>;
        for secret in objects.into_iter().filter(|object| TypeRef::of(object).is_secret()) {
            values.get_or_insert_default().add(secret);
        }
        self.0.lock().extend(values);
    }

    pub(super) fn text(&self, text: &impl Display) -> String {
        self.0.lock().iter().fold(text.to_string(), |text, values| values.hide_in(&text))
    }

    pub(super) fn error(&self, mut error: SyncError) -> SyncError {
        if let SyncError::Failed(Failure { message: Some(message), .. }) = &mut error {
            *message = self.text(message);
        }
        error
    }
}

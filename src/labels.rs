//! The labels and annotations that Lanyard stores on objects, for operators that read them.
//!
//! ```
//! use lanyard::labels::{self, ObjectId};
//!
//! // The selector that finds every parent of the Secret `db` in the namespace `shop`.
//! let secret = ObjectId::new("", "Secret", "shop", "db");
//! assert_eq!(
//!     labels::reference_label(secret),
//!     "ref.lanyard.dev/7bd294d11580e24803db4a791249dcf0",
//! );
//! ```

use std::fmt;

use sha2::{Digest as _, Sha256};

/// The label, always `"true"`, on every Secret and ConfigMap that some parent refers to.
pub const TRACKED_LABEL: &str = "lanyard.dev/tracked";
/// The label that holds a tracked object's [`ObjectId`].
pub const ID_LABEL: &str = "lanyard.dev/id";
/// The annotation that changes when, and only when, a tracked object's type or data does.
pub const FINGERPRINT_ANNOTATION: &str = "lanyard.dev/fingerprint";
/// The label, always `"true"`, on a Secret or ConfigMap whose deletion a Tracker may deny.
pub const GUARDED_LABEL: &str = "lanyard.dev/guarded";
/// The annotation on an Output or an attachment that names its owner, in JSON.
pub const OWNER_ANNOTATION: &str = "lanyard.dev/owner";
/// The annotation on a Secret or ConfigMap that restarts workloads: `Pending`, `Complete` or `Failed`.
pub const ROTATION_ANNOTATION: &str = "lanyard.dev/rotation";

/// Users set it to `"true"` on a parent or a Namespace, as a label or an annotation, and wake-ups then wait.
pub(crate) const SUSPEND_KEY: &str = "lanyard.dev/suspend";
/// Users set it to `"true"` on a Secret or ConfigMap, and the guard then only warns.
pub(crate) const ALLOW_DELETE_ANNOTATION: &str = "lanyard.dev/allow-delete";
pub(crate) const OWNER_ID_LABEL: &str = "lanyard.dev/owner-id";
pub(crate) const CONDITION_PREFIX: &str = "condition.lanyard.dev/";
pub(crate) const FINALIZER_PREFIX: &str = "finalizer.lanyard.dev/";
pub(crate) const ADDED_LABELS_ANNOTATION: &str = "lanyard.dev/added-labels";
pub(crate) const INPUTS_PREFIX: &str = "inputs.lanyard.dev/";
pub(crate) const HANDLED_PREFIX: &str = "handled.lanyard.dev/";
/// On the Lease of a program that has the reconciler of the Tracker that it names.
pub(crate) const RECONCILER_LABEL: &str = "lanyard.dev/reconciler";
/// On the Lease: the parents that wait for a wake-up.
pub(crate) const OWED_ANNOTATION: &str = "lanyard.dev/owed";
pub(crate) const ROLLOUT_PREFIX: &str = "rollout.lanyard.dev/";
pub(crate) const OWNER_PREFIX: &str = "lanyard.dev/owner-";
pub(crate) const RESTART_PREFIX: &str = "restart.lanyard.dev/";
pub(crate) const CAUSE_PREFIX: &str = "cause.lanyard.dev/";
pub(crate) const TRACKER_PREFIX: &str = "tracker.lanyard.dev/";
pub(crate) const REFERENCE_PREFIX: &str = "ref.lanyard.dev/";
pub(crate) const REVISION_PREFIX: &str = "revision.lanyard.dev/";

/// The label, always `"true"`, on the parents, Secrets and ConfigMaps of the Tracker named `tracker`.
#[must_use]
pub fn tracker_label(tracker: &str) -> String {
    format!("{TRACKER_PREFIX}{tracker}")
}

/// The label, always `"true"`, on every parent that refers to the object `id`.
#[must_use]
pub fn reference_label(id: ObjectId) -> String {
    format!("{REFERENCE_PREFIX}{id}")
}

/// The annotation that holds the revision of a parent's inputs that `tracker` last acted on.
#[must_use]
pub fn revision_annotation(tracker: &str) -> String {
    format!("{REVISION_PREFIX}{tracker}")
}

pub(crate) fn condition_annotation(tracker: &str) -> String {
    format!("{CONDITION_PREFIX}{tracker}")
}

pub(crate) fn handled_annotation(tracker: &str) -> String {
    format!("{HANDLED_PREFIX}{tracker}")
}

pub(crate) fn inputs_annotation(tracker: &str) -> String {
    format!("{INPUTS_PREFIX}{tracker}")
}

pub(crate) fn rollout_annotation(tracker: &str) -> String {
    format!("{ROLLOUT_PREFIX}{tracker}")
}

pub(crate) fn finalizer(tracker: &str) -> String {
    format!("{FINALIZER_PREFIX}{tracker}")
}

/// A name for an object that fits in a label.
///
/// It displays as the first 32 hex digits of SHA-256 over `<group>/<Kind>/<namespace>/<name>`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ObjectId(pub(crate) Digest);

impl ObjectId {
    /// `group` is empty for the core group, and `namespace` for a cluster-scoped object.
    #[must_use]
    pub fn new(group: &str, kind: &str, namespace: &str, name: &str) -> Self {
        Self(Digest::unkeyed(&format!("{group}/{kind}/{namespace}/{name}")))
    }
}

impl fmt::Display for ObjectId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// The first 128 bits of a SHA-256 digest or HMAC.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Digest([u8; 16]);

impl Digest {
    /// Only for names and for what stays in memory, never for the content of a Secret.
    pub(crate) fn unkeyed(name: &str) -> Self {
        Self::truncate(&Sha256::digest(name))
    }

    pub(crate) fn truncate(full: &[u8]) -> Self {
        Self(std::array::from_fn(|index| full[index]))
    }
}

impl AsRef<[u8]> for Digest {
    fn as_ref(&self) -> &[u8] {
        &self.0
    }
}

impl fmt::Display for Digest {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:032x}", u128::from_be_bytes(self.0))
    }
}

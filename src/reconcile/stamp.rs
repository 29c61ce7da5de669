//! `setAnnotation`, `setLabel` and `restart`.

use super::{Failure, Outcome, Reconciler, Request};
use crate::tracking::Stamp;

impl Reconciler for Stamp {
    async fn reconcile(&self, request: &Request) -> Result<Outcome, Failure> {
        Ok(Outcome { patch: self.patch(&request.stamp), ..Outcome::new() })
    }
}

//! Finding Lanyard's policy reports, whose CRDs others install.

use super::{Client, Error, Filter, Resource};

const API_VERSION: &str = "openreports.io/v1alpha1";
pub(crate) const KINDS: [&str; 2] = ["Report", "ClusterReport"];
pub(crate) const MANAGED_BY_LABEL: &str = "app.kubernetes.io/managed-by";
/// The value of that label, and the `source` of every result.
pub(crate) const SOURCE: &str = "lanyard";

/// Those of the two kinds that the cluster serves.
pub(crate) async fn installed(client: &Client) -> Result<Vec<Resource>, Error> {
    let mut resources = client.listable(API_VERSION).await?;
    resources.retain(is_report);
    Ok(resources)
}

pub(crate) fn is_report(resource: &Resource) -> bool {
    resource.kind.api_version == API_VERSION && KINDS.contains(&resource.kind.kind.as_str())
}

/// Selects Lanyard's reports among those of other engines.
pub(crate) fn own() -> Filter {
    Filter { labels: Some(format!("{MANAGED_BY_LABEL}={SOURCE}")), ..Filter::default() }
}

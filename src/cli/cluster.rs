//! How the commands that only read find their cluster.

use std::path::PathBuf;

use clap::{Args, builder::NonEmptyStringValueParser};

use super::{Error, inputs};
use crate::cluster::{Client, Connection};

#[derive(Args)]
pub(super) struct ClusterChoice {
    /// The cluster to ask [default: $KUBECONFIG, or ~/.kube/config, or the pod's own cluster]
    #[arg(long, value_name = "FILE")]
    kubeconfig: Option<PathBuf>,
    /// The kubeconfig's context to use [default: its current one]
    #[arg(long, value_name = "NAME", value_parser = NonEmptyStringValueParser::new())]
    context: Option<String>,
}

impl ClusterChoice {
    /// Runs `work` to its end, with a client for the cluster.
    pub(super) fn visit<T>(
        self,
        work: impl AsyncFnOnce(Client) -> Result<T, Error>,
    ) -> Result<T, Error> {
        let connection = Connection::as_kubectl(self.kubeconfig, self.context)
            .ok_or("there is no cluster to ask: give --kubeconfig, or set KUBECONFIG")?;
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        runtime.block_on(async { work(Client::patient(&connection).await?).await })
    }
}

/// The namespace that was given, or else that of the context or the pod.
pub(super) fn namespace(given: Option<String>, client: &Client) -> Result<String, Error> {
    match (given, client.default_namespace()) {
        (Some(given), _) => Ok(given),
        (None, "") => Ok(inputs::DEFAULT_NAMESPACE.to_owned()),
        (None, usual) => Ok(inputs::parse_namespace(usual)
            .map_err(|rule| format!("the context's namespace {rule}"))?),
    }
}

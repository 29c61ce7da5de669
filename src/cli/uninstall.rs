//! `lanyard uninstall`

use std::{io::Write, path::PathBuf, process::ExitCode};

use clap::{Args, builder::NonEmptyStringValueParser};

use super::{Outcome, inputs, terminal};
use crate::{
    cluster::{Client, Connection},
    ops::{Removal, Uninstall},
    runtime::DEFAULT_NAMESPACE,
};

const EXAMPLES: &str = "Examples:
  lanyard uninstall --kubeconfig ~/.kube/config --dry-run
  helm uninstall lanyard -n lanyard-system && lanyard uninstall --kubeconfig ~/.kube/config --crds

Stop Lanyard first. Finalizers are taken off without a call to their hooks. Stamps and attachments stay.
Exit codes: 0 all is removed, 1 some object could not be cleaned, 2 it could not go on.";

#[derive(Args)]
#[command(after_help = EXAMPLES)]
pub(super) struct Arguments {
    /// The cluster. Without it or --context: the pod's own cluster
    #[arg(long, value_name = "FILE")]
    kubeconfig: Option<PathBuf>,
    /// The context to use, from --kubeconfig or else from where kubectl looks
    #[arg(long, value_name = "NAME", value_parser = NonEmptyStringValueParser::new())]
    context: Option<String>,
    /// Lanyard's own namespace
    #[arg(short, long, value_name = "NS", default_value = DEFAULT_NAMESPACE, value_parser = inputs::parse_namespace)]
    namespace: String,
    /// Only say what would be removed
    #[arg(long)]
    dry_run: bool,
    /// Also delete the CRDs, and with them every Tracker, AdmissionPolicy and PolicyException
    #[arg(long)]
    crds: bool,
}

pub(super) fn run(arguments: Arguments) -> Outcome {
    let Arguments { kubeconfig, context, namespace, dry_run, crds } = arguments;
    let connection = Connection::asked_for(kubeconfig, context)
        .ok_or("there is no cluster to ask: give --kubeconfig or --context")?;
    let note = if dry_run { " (dry run)" } else { "" };
    let mut report = |removal| {
        let line = match removal {
            Removal::Deleted(key) => format!("deleted {key}"),
            Removal::Cleaned { key, had_finalizer: false } => format!("cleaned {key}"),
            Removal::Cleaned { key, .. } => format!("cleaned {key}, which will not be finalized"),
            Removal::Failed(what, cause) => {
                return terminal::print_error(format!("{what}: {cause}"));
            }
        };
        // A reader that goes away is no reason to stop halfway.
        let _ = writeln!(std::io::stdout(), "{}{note}", terminal::plain(line));
    };
    let is_clean =
        tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(async {
            let (client, namespace) = (Client::patient(&connection).await?, &namespace);
            Uninstall {
                client,
                namespace,
                is_dry_run: dry_run,
                with_crds: crds,
                report: &mut report,
            }
            .run()
            .await
        })?;
    Ok(if is_clean { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

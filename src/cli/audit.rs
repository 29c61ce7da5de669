//! `lanyard audit`

use std::{
    io::{IsTerminal, Write},
    path::PathBuf,
};

use clap::Args;

use super::{
    Outcome,
    inputs::{self, Requester},
    report::{Entry, Format, Report},
    terminal,
};
use crate::{
    admission::Definitions,
    audit::{Audit, Step},
    cluster::{Client, Connection},
};

const EXAMPLES: &str = "Examples:
  lanyard audit --kubeconfig ~/.kube/config -p policies
  lanyard audit --kubeconfig ~/.kube/config -n shop -o junit > audit.xml

It changes nothing in the cluster.
Exit codes: 0 nothing would be denied, 1 something would, 2 something cannot be read.";

#[derive(Args)]
#[command(after_help = EXAMPLES)]
pub(super) struct Arguments {
    /// A file or folder of policies and Trackers, besides those that the cluster holds for Lanyard
    #[arg(short, long = "policies", value_name = "PATH")]
    policies: Vec<PathBuf>,
    /// The cluster to audit. Without it: the pod's own cluster
    #[arg(long, value_name = "FILE")]
    kubeconfig: Option<PathBuf>,
    /// Only the objects in this namespace [default: all objects]
    #[arg(short, long, value_name = "NS", value_parser = inputs::parse_namespace)]
    namespace: Option<String>,
    /// The format of the report
    #[arg(short, long, value_name = "FORMAT", default_value = "text")]
    output: Format,
    #[command(flatten)]
    requester: Requester,
}

pub(super) fn run(arguments: Arguments) -> Outcome {
    let Arguments { policies, kubeconfig, namespace, output, requester } = arguments;
    let connection =
        Connection::asked_for(kubeconfig, None).ok_or("there is no cluster to audit: give --kubeconfig")?;
    let from_files =
        if policies.is_empty() { Definitions::default() } else { inputs::definitions(policies)? };
    tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(async {
        let audit = Audit::prepare(Client::patient(&connection).await?, &from_files).await?;
        if audit.is_empty() {
            return Err(
                "the cluster has no valid AdmissionPolicy or Tracker: give policies with -p".into(),
            );
        }
        let (mut report, mut progress) = (Report::new(output, false)?, Progress::new());
        let take = |step: Step<'_>| {
            progress.clear();
            match step {
                Step::Reading(resource) => progress.show(&format!(
                    "reading {}; {} checked",
                    resource.plural,
                    report.objects()
                )),
                Step::Checked(request, verdict) => {
                    report.add(&Entry::new(request, None, verdict, None))?;
                }
                Step::Unreadable(cause) => report.add_error(cause),
            }
            Ok::<_, std::io::Error>(())
        };
        audit.run(namespace.as_deref(), &requester.user(), requester.now(), take).await?;
        progress.clear();
        if report.objects() == 0 && !report.has_errors() {
            terminal::print_warning(
                "no object was checked: none is of a kind that a validation or Tracker covers",
            );
        }
        Ok(report.finish()?)
    })
}

/// One line on standard error that is redrawn, if that is a terminal.
struct Progress {
    is_wanted: bool,
    is_shown: bool,
}

impl Progress {
    fn new() -> Self {
        Self { is_wanted: std::io::stderr().is_terminal(), is_shown: false }
    }

    fn show(&mut self, text: &str) {
        self.is_shown = self.is_wanted && write!(std::io::stderr(), "{text}").is_ok();
    }

    fn clear(&mut self) {
        if std::mem::take(&mut self.is_shown) {
            let _ = write!(std::io::stderr(), "\r\x1b[K");
        }
    }
}

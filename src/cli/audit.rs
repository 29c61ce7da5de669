//! `lanyard audit`

use std::{
    io::{IsTerminal, Write},
    path::PathBuf,
};

use clap::Args;

use super::{
    Outcome,
    cluster::ClusterChoice,
    inputs::{self, Requester},
    report::{Entry, Report, ReportOptions},
    terminal,
};
use crate::audit::{Audit, Step};

const EXAMPLES: &str = "Examples:
  lanyard audit -p policies
  lanyard audit --context staging -n shop -o junit > audit.xml

It changes nothing in the cluster. With -n, what you have no right to read is a warning,
unless that leaves nothing to judge.
Exit codes: 0 nothing would be denied, 1 something would, 2 something cannot be read.";

#[derive(Args)]
#[command(after_help = EXAMPLES)]
pub(super) struct Arguments {
    /// A file or folder of policies and Trackers, besides those that the cluster holds for Lanyard
    #[arg(short, long = "policies", value_name = "PATH")]
    policies: Vec<PathBuf>,
    #[command(flatten)]
    cluster: ClusterChoice,
    /// Only the objects in this namespace [default: all objects]
    #[arg(short, long, value_name = "NS", value_parser = inputs::parse_namespace)]
    namespace: Option<String>,
    /// Have every policy on Pods also judge the Pod that a workload would make
    #[arg(long)]
    expand_pod_templates: bool,
    #[command(flatten)]
    report: ReportOptions,
    #[command(flatten)]
    requester: Requester,
}

pub(super) fn run(arguments: Arguments) -> Outcome {
    let Arguments { policies, cluster, namespace, expand_pod_templates, report, requester } =
        arguments;
    let mut from_files = inputs::added_definitions(policies)?;
    from_files.expands_pod_templates = expand_pod_templates;
    let is_namespaced = namespace.is_some();
    cluster.visit(async |client| {
        let audit = Audit::prepare(client, &from_files, namespace).await?;
        if audit.is_empty() {
            return Err(
                "the cluster has no valid AdmissionPolicy or Tracker: give policies with -p".into(),
            );
        }
        let (mut report, mut progress) = (Report::new(report, false)?, Progress::new());
        let mut has_judged = false;
        let take = |step: Step<'_>| {
            progress.clear();
            match step {
                Step::Reading(resource) => progress.show(&format!(
                    "reading {}; {} checked",
                    resource.plural,
                    report.objects()
                )),
                Step::Checked { request, verdict, is_blind } => {
                    has_judged |= !is_blind;
                    report.add(&Entry::new(request, None, verdict, None))?;
                }
                Step::Forbidden(cause) if is_namespaced => report.add_unread(&cause),
                Step::Forbidden(cause) | Step::Unreadable(cause) => report.add_error(cause),
            }
            Ok::<_, std::io::Error>(())
        };
        let has_definitions = audit.has_definitions();
        audit.run(&requester.user(), requester.now(), take).await?;
        progress.clear();
        if !has_judged && !report.has_errors() {
            if !has_definitions {
                report.add_error("no object was judged: give policies with -p");
            } else if report.has_unread() || report.objects() > 0 {
                report.add_error("no object was judged: what that takes could not be read");
            } else {
                terminal::print_warning(
                    "no object was checked: none is of a kind that a validation or Tracker covers",
                );
            }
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

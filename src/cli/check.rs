//! `lanyard check`

mod judge;
mod results;

use std::{collections::HashSet, path::PathBuf, sync::Arc};

use clap::Args;

use self::{judge::Judge, results::Results};
use super::{
    Outcome,
    inputs::{self, Requester},
    report::{Report, ReportOptions},
    terminal,
};
use crate::{
    admission::{Catalog, Definition, Definitions, OfflineCluster},
    repository::{Absences, Exclusion, Repository},
    tracking::Key,
};

const EXAMPLES: &str = "Examples:
  lanyard check --exclude vendor --fail-on warning .
  helm template shop ./chart | lanyard check -p policies -n shop -
  lanyard check -p policies --with params.yaml -o sarif manifests/ > lanyard.sarif

Exit codes: 0 nothing is denied, 1 something is, 2 an input cannot be read.";

#[derive(Args)]
#[command(after_help = EXAMPLES)]
#[expect(clippy::struct_excessive_bools, reason = "each is a flag")]
pub(super) struct Arguments {
    /// Manifests or AdmissionReviews: files, folders with their subfolders, or - for standard input
    #[arg(value_name = "FILE", required = true)]
    files: Vec<PathBuf>,
    /// A file or folder of policies and Trackers [default: policies, or else the built-in ones]
    #[arg(short, long = "policies", value_name = "PATH")]
    policies: Vec<PathBuf>,
    /// A file or folder of objects that count as existing: params, Namespaces, Secrets, CRDs
    #[arg(long, value_name = "PATH")]
    with: Vec<PathBuf>,
    /// Leave out the files and folders whose path ends so, as in vendor or 'apps/*/test.yaml'
    #[arg(long = "exclude", value_name = "PATTERN")]
    exclusions: Vec<Exclusion>,
    /// Say what was left out, and why
    #[arg(short, long)]
    verbose: bool,
    /// Have every policy on Pods also judge the Pod that a workload would make
    #[arg(long)]
    expand_pod_templates: bool,
    /// Check only the references that the Trackers of -p find, and not those that Lanyard knows itself
    #[arg(long)]
    no_built_in_trackers: bool,
    /// Count an unverified Secret or ConfigMap as missing
    #[arg(long)]
    strict_references: bool,
    /// The namespace of objects that name none
    #[arg(short, long, value_name = "NS", default_value = inputs::DEFAULT_NAMESPACE, value_parser = inputs::parse_namespace)]
    namespace: String,
    #[command(flatten)]
    report: ReportOptions,
    /// Print each object that mutations changed, without Secret values. With text output they go to
    /// standard output as YAML, and the report to standard error
    #[arg(long)]
    print_mutated: bool,
    #[command(flatten)]
    requester: Requester,
}

pub(super) fn run(arguments: &Arguments) -> Outcome {
    let mut definitions = inputs::definitions(arguments.policies.clone())?;
    definitions.expands_pod_templates = arguments.expand_pod_templates;
    let mut report = Report::new(arguments.report, arguments.print_mutated)?;
    let repository =
        Repository::read(&arguments.files, &arguments.exclusions, &arguments.namespace);
    report.add_left_out(repository.left_out.clone(), arguments.verbose);
    for error in &repository.errors {
        report.add_error(repository.placeholders.reveal(error));
    }
    let manifests: Vec<_> = repository.manifests().collect();
    let (world, secrets) =
        inputs::world_and_secrets(&arguments.with, &manifests, &arguments.namespace)?;
    if manifests.iter().any(|manifest| manifest.is_judged) {
        warn_of_mistakes(&definitions, &world);
    }
    let judge = Judge {
        arguments,
        absences: Absences::new(&repository),
        catalog: Arc::new(Catalog::new(definitions)),
        key: Arc::new(Key::throwaway()?),
        world,
        secrets,
        now: arguments.requester.now(),
    };
    let mut results = Results::new(&repository);
    for (index, environment) in repository.environments.iter().enumerate() {
        judge.judge(index, environment, &mut results);
    }
    results.write(&mut report, arguments.verbose)?;
    if report.objects() == 0 && !report.has_errors() {
        if repository.is_blank() {
            report.add_error("there is no object to check");
        } else {
            terminal::print_warning("no object was checked");
        }
    }
    Ok(report.finish()?)
}

fn warn_of_mistakes(definitions: &Definitions, world: &OfflineCluster) {
    let mut seen = HashSet::new();
    let policies = definitions.bindings.iter().map(|binding| &binding.policy);
    for policy in policies.filter(|policy| seen.insert(Arc::as_ptr(policy))) {
        for warning in policy.type_check(&world.kinds) {
            let title = format!("{} '{}'", policy.dialect.kind(), policy.name);
            terminal::print_warning(&terminal::plain(format!("{title}: {warning}")));
        }
    }
    for tracker in &definitions.trackers {
        for warning in Definition::Tracker(tracker.clone()).type_check(&world.kinds) {
            terminal::print_warning(&format!("Tracker '{}': {warning}", tracker.name));
        }
    }
}

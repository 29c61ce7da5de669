//! `lanyard check`

use std::{
    collections::HashSet,
    path::{Path, PathBuf},
    sync::Arc,
};

use clap::Args;
use serde_json::Value;

use super::{
    Error, Outcome,
    inputs::{self, Requester},
    report::{Entry, Report, ReportOptions},
    terminal,
};
use crate::{
    admission::{Admitted, Definition, Definitions, OfflineCluster, Submission},
    api::{
        TypeRef,
        review::{self, Request},
    },
    compact::Compact,
    manifest::FieldPath,
    policy,
    repository::{
        Exclusion, Manifest, Repository,
        made::{self, StandIn},
    },
    tracking::Tracker,
};

const EXAMPLES: &str = "Examples:
  lanyard check --exclude vendor --fail-on warning .
  helm template shop ./chart | lanyard check -p policies -n shop -
  lanyard check -p policies --with params.yaml -o sarif manifests/ > lanyard.sarif

Exit codes: 0 nothing is denied, 1 something is, 2 an input cannot be read.";

#[derive(Args)]
#[command(after_help = EXAMPLES)]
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
    let is_blank = repository.is_blank();
    let Repository { manifests, stand_ins, left_out, errors } = repository;
    report.add_left_out(left_out, arguments.verbose);
    for error in errors {
        report.add_error(error);
    }
    let (mut world, secrets) =
        inputs::world_and_secrets(&arguments.with, &manifests, &arguments.namespace)?;
    let mut requests = Vec::new();
    for manifest in &manifests {
        match requests_for(manifest, &world, arguments) {
            Ok(found) => requests.extend(found.into_iter().map(|request| (manifest, request))),
            Err(error) => report.add_error(error),
        }
    }
    if requests.is_empty() {
        match (report.has_errors(), is_blank) {
            (true, _) => {}
            (false, false) => terminal::print_warning("no object was checked"),
            (false, true) => report.add_error("there is no object to check"),
        }
        return Ok(report.finish()?);
    }
    warn_of_mistakes(&definitions, &world);
    add_context(&mut world, &requests, stand_ins, &definitions);

    let (offline, now) = (inputs::offline(definitions, world)?, arguments.requester.now());
    for (manifest, request) in requests {
        let Admitted { verdict, mut mutated } =
            offline.admit_from(&manifest.file(), manifest.has_hidden_values(), &request, now);
        for generation in offline.generate(&request.object).into_iter().filter(|it| !it.is_blind) {
            if let Err(cause) = generation.objects {
                let (place, tracker) = (manifest.document.location(), generation.tracker);
                terminal::print_warning(&terminal::plain(format!(
                    "{place}: Tracker '{tracker}': {cause}"
                )));
            }
        }
        if arguments.print_mutated && mutated.is_some() {
            policy::redact(mutated.as_mut_slice(), &request, &secrets);
        }
        report.add(&Entry::new(&request, Some(manifest.document.location()), verdict, mutated))?;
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

fn requests_for(
    manifest: &Manifest,
    world: &OfflineCluster,
    arguments: &Arguments,
) -> Result<Vec<Request>, Error> {
    let document = &manifest.document;
    if document.value["kind"] == review::KIND {
        let request = review::read(document.value.to_string().as_bytes());
        return Ok(vec![
            request.map_err(|cause| document.error(FieldPath::default().error(cause)))?,
        ]);
    }
    let create =
        |object| world.kinds.request(&Submission::create(object, &arguments.requester.user()));
    Ok(manifest.objects(&world.kinds, true)?.into_iter().map(create).collect())
}

/// The manifests, and what they have made, are one another's Namespaces, parents and related objects.
/// They are not params: what is checked must not choose how strictly.
fn add_context(
    world: &mut OfflineCluster,
    requests: &[(&Manifest, Request)],
    mut stand_ins: Vec<StandIn>,
    definitions: &Definitions,
) {
    let sources: Vec<_> =
        definitions.bindings.iter().filter_map(|binding| binding.param_source()).collect();
    let kinds_of = |tracker: &Tracker| {
        tracker
            .watch_specs()
            .into_iter()
            .map(|watch_spec| watch_spec.kind)
            .chain([tracker.parent.clone()])
    };
    let tracked: Vec<_> =
        definitions.trackers.iter().flat_map(|tracker| kinds_of(tracker)).collect();
    let mut add = |file: &Path, object: &Value| {
        let kind = TypeRef::of(object);
        let is_tracked = tracked.iter().any(|tracked| tracked.is_same_kind(&kind));
        let is_param = sources.iter().any(|source| {
            source.kind.is_same_kind(&kind) && source.selects(Compact::of(object).view())
        });
        if (kind.is_namespace() || is_tracked) && !is_param {
            world.add_from(file, object.clone());
        }
    };
    for (manifest, Request { object, .. }) in requests {
        let object = &object.to_tree();
        add(&manifest.file(), object);
        if !tracked.is_empty() {
            stand_ins.extend(made::outputs(object, &manifest.file(), &definitions.trackers));
        }
    }
    for stand_in in stand_ins {
        if let Some(object) = stand_in.object() {
            add(&stand_in.file, &object);
        }
    }
}

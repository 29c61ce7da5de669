//! `lanyard check`

use std::{collections::HashSet, path::PathBuf, sync::Arc};

use clap::Args;

use super::{
    Error, Outcome,
    inputs::{self, Requester},
    report::{Entry, Format, Report},
    terminal,
};
use crate::{
    admission::{Admitted, Definition, Definitions, OfflineCluster, Submission},
    api::{
        TypeRef,
        review::{self, Request},
    },
    definitions::search,
    manifest::{Document, FieldPath, Location},
    policy,
    tracking::Tracker,
};

const EXAMPLES: &str = "Examples:
  lanyard check -p policies manifests/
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
    /// Have every policy on Pods also judge the Pod that a workload would make
    #[arg(long)]
    expand_pod_templates: bool,
    /// The namespace of objects that name none
    #[arg(short, long, value_name = "NS", default_value = inputs::DEFAULT_NAMESPACE, value_parser = inputs::parse_namespace)]
    namespace: String,
    /// The format of the report
    #[arg(short, long, value_name = "FORMAT", default_value = "text")]
    output: Format,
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
    let mut report = Report::new(arguments.output, arguments.print_mutated)?;
    // One bad file should not hide what is wrong in the others.
    let mut documents = Vec::new();
    let found = search::find_deep(&arguments.files, search::is_manifest).unwrap_or_else(|error| {
        report.add_error(error);
        Vec::new()
    });
    for file in found {
        documents.extend(inputs::read(&file).unwrap_or_else(|error| {
            report.add_error(error);
            Vec::new()
        }));
    }
    let (mut world, secrets) =
        inputs::world_and_secrets(&arguments.with, &documents, &arguments.namespace)?;
    let mut requests: Vec<(Location, Request)> = Vec::new();
    for document in documents {
        match request_for(&document, &world, arguments) {
            Ok(request) => requests.push((document.location(), request)),
            Err(error) => report.add_error(error),
        }
    }
    if requests.is_empty() {
        if !report.has_errors() {
            report.add_error("there is no object to check");
        }
        return Ok(report.finish()?);
    }
    warn_of_mistakes(&definitions, &world);
    add_context(&mut world, requests.iter().map(|(_, request)| request), &definitions);

    let (offline, now) = (inputs::offline(definitions, world)?, arguments.requester.now());
    for (location, request) in requests {
        let Admitted { verdict, mut mutated } = offline.admit(&request, now);
        if arguments.print_mutated && mutated.is_some() {
            policy::redact(mutated.as_mut_slice(), &request, &secrets);
        }
        report.add(&Entry::new(&request, Some(location), verdict, mutated))?;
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
    for tracker in definitions.trackers.iter() {
        for warning in Definition::Tracker(tracker.clone()).type_check(&world.kinds) {
            terminal::print_warning(&format!("Tracker '{}': {warning}", tracker.name));
        }
    }
}

fn request_for(
    document: &Document,
    world: &OfflineCluster,
    arguments: &Arguments,
) -> Result<Request, Error> {
    if document.value["kind"] == review::KIND {
        let request = review::read(document.value.to_string().as_bytes());
        return Ok(request.map_err(|cause| document.error(FieldPath::default().error(cause)))?);
    }
    let object = world
        .kinds
        .prepare(document.value.clone(), &arguments.namespace)
        .map_err(|error| document.error(error))?;
    Ok(world.kinds.request(Submission::create(object, &arguments.requester.user())))
}

/// The manifests are one another's Namespaces, parents and related objects. They are not params: what is
/// checked must not choose how strictly.
fn add_context<'a>(
    world: &mut OfflineCluster,
    requests: impl Iterator<Item = &'a Request>,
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
    for object in requests.map(|request| &request.object) {
        let kind = TypeRef::of(object);
        let is_tracked = tracked.iter().any(|tracked| tracked.is_same_kind(&kind));
        let is_param =
            sources.iter().any(|source| source.kind.is_same_kind(&kind) && source.selects(object));
        if (kind.is_namespace() || is_tracked) && !is_param && !world.has(object) {
            world.add(object.clone());
        }
    }
}

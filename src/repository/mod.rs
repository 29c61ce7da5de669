//! What each environment gets from a repository's files.
//!
//! `walk` lists the files, and `roots` finds those from which the others are reached. `kustomize` builds
//! a folder, and `deploy` follows Flux's and Argo CD's orders to further ones. Nothing is run, fetched,
//! rendered or decrypted. Whatever is left out is listed with the reason. `absence` tells what it means
//! that a reference is not met.

mod absence;
mod build;
mod content;
mod copiers;
mod deploy;
mod environment;
mod files;
mod hidden;
mod kustomize;
mod roots;
mod survey;
mod unseen;
mod variables;
mod walk;

use std::{
    collections::{BTreeMap, HashMap, HashSet},
    fs,
    io::{self, Read},
    path::{Path, PathBuf},
};

pub(crate) use self::{
    absence::{Absence, Absences},
    build::Manifest,
    environment::Environment,
    variables::Placeholders,
    walk::Exclusion,
};
use self::{build::Build, deploy::Deployer, files::Files};

const STANDARD_INPUT: &str = "-";

pub(crate) struct Repository {
    pub(crate) environments: Vec<Environment>,
    pub(crate) placeholders: Placeholders,
    /// Each input's place in the report, by its real path.
    pub(crate) order: HashMap<PathBuf, usize>,
    /// The files that are no manifests, but may name a Secret.
    texts: Vec<PathBuf>,
    pub(crate) left_out: Vec<LeftOut>,
    /// One bad file does not hide what is wrong in the others.
    pub(crate) errors: Vec<String>,
}

#[derive(Clone, PartialEq, Eq, Hash, serde::Serialize)]
pub(crate) struct LeftOut {
    /// A path, or a place in a file.
    pub(crate) what: String,
    pub(crate) reason: &'static str,
}

impl Repository {
    /// `namespace` is for what nothing puts in another.
    pub(crate) fn read(paths: &[PathBuf], exclusions: &[Exclusion], namespace: &str) -> Self {
        let mut report = Build::default();
        let files = walk::find(paths, exclusions, &mut report);
        let mut deployer = Deployer::new(&files, namespace);
        let (roots, loose_files) = roots::find(&files, &mut deployer, &mut report);
        let managed = roots::managed_folders(&files, &roots);
        let has_orders = roots.iter().any(roots::Root::gives_orders);
        let mut environments = Vec::new();
        for root in roots {
            let folder = files.spelling(&root.folder).display().to_string();
            let folder = if folder.is_empty() { ".".to_owned() } else { folder };
            for (cluster, build) in root.clusters {
                let name = if cluster.is_empty() {
                    folder.clone()
                } else {
                    format!("{folder} on {cluster}")
                };
                let folders = build.files.iter().flat_map(|file| file.ancestors().take(2));
                let paths = folders.map(Path::to_owned).collect();
                let parts = build.files.iter().filter(|_| root.is_spare).cloned().collect();
                let environment = report.take_environment(&files, name, build);
                environments.push(Environment { paths, parts, ..environment });
            }
        }
        let mut batches = BTreeMap::<_, Build>::new();
        for file in &loose_files {
            batches.entry(file.parent()).or_default().read(
                &files,
                file,
                files.named.contains(file),
            );
        }
        let mut loose = Build::default();
        for mut batch in batches.into_values() {
            deployer.finish(&mut batch, None, None);
            deployer.add_unseen_of_orders(&mut batch);
            loose.absorb(batch);
        }
        // Nothing says what these are deployed with, so it may be anything.
        if !loose.manifests.is_empty() {
            let others = environments.iter().flat_map(|it| &it.manifests);
            let unjudged = others.map(|it| Manifest { is_judged: false, ..it.clone() });
            loose.manifests.extend(unjudged);
            loose.unseen.extend(environments.iter().flat_map(|it| it.unseen.clone()));
        }
        let is_part = |file: &PathBuf| {
            !files.named.contains(file)
                && (has_orders
                    || roots::is_in_base(&files.spelling(file))
                    || file.parent().is_some_and(|it| managed.contains(it)))
        };
        let parts = loose_files.iter().filter(|it| is_part(it)).cloned().collect();
        let environment = report.take_environment(&files, String::new(), loose);
        environments.push(Environment { parts, ..environment });
        Self {
            environments,
            placeholders: deployer.placeholders,
            order: files.inputs.iter().cloned().zip(0..).collect(),
            texts: files.texts(),
            left_out: distinct(report.left_out, Clone::clone),
            errors: distinct(report.errors, Clone::clone),
        }
    }

    pub(crate) fn manifests(&self) -> impl Iterator<Item = &Manifest> {
        self.environments.iter().flat_map(|environment| &environment.manifests)
    }

    /// Whether the files were empty, as when the command that should have written them has failed.
    pub(crate) fn is_blank(&self) -> bool {
        self.manifests().next().is_none()
            && self.left_out.iter().all(|it| it.reason == content::EMPTY)
    }
}

impl Build {
    /// Keeps what `build` has to report.
    fn take_environment(&mut self, files: &Files, name: String, mut build: Build) -> Environment {
        let manifests =
            distinct(std::mem::take(&mut build.manifests), |it| (it.location(), it.key()));
        let unseen = distinct(std::mem::take(&mut build.unseen), Clone::clone);
        self.absorb(build);
        Environment {
            name,
            bootstrapped: deploy::bootstrapped(files, &manifests),
            paths: HashSet::new(),
            parts: HashSet::new(),
            manifests,
            unseen,
        }
    }
}

/// The first of each.
fn distinct<T, K: Eq + std::hash::Hash>(mut all: Vec<T>, key: impl Fn(&T) -> K) -> Vec<T> {
    let mut seen = HashSet::new();
    all.retain(|one| seen.insert(key(one)));
    all
}

/// The file's name in messages, and its content. `-` is standard input.
pub(crate) fn read_file(path: &Path) -> Result<(String, Vec<u8>), String> {
    let mut bytes = Vec::new();
    let (name, read) = if path == STANDARD_INPUT {
        ("<stdin>".to_owned(), io::stdin().read_to_end(&mut bytes))
    } else {
        (
            path.display().to_string(),
            fs::File::open(path).and_then(|mut it| it.read_to_end(&mut bytes)),
        )
    };
    read.map_err(|cause| format!("{name}: {cause}")).map(|_| (name, bytes))
}

//! What `kubectl kustomize` makes of a folder, without that program and without a network.
//!
//! A kustomization gathers its resources, runs its generators and components, and transforms all of
//! that. Once the outermost has done so, [`settle`] ends the build.

mod fields;
mod generate;
mod names;
mod patch;
mod replace;
mod select;
mod transform;

use std::{
    collections::{HashMap, HashSet},
    fs,
    path::{Path, PathBuf},
    rc::Rc,
};

use serde_json::{Value, json};

pub(super) use self::{names::Identity, select::holds as selects, transform::label};
use super::{
    Build, Manifest,
    build::Origin,
    content::{self, Documents},
    files::{Files, real},
    unseen::Unseen,
};
use crate::{
    api::object::{self, items, text},
    manifest::{self, Document},
};

const FILE_NAMES: [&str; 3] = ["kustomization.yaml", "kustomization.yml", "Kustomization"];
const RESOURCE_FIELDS: [&str; 2] = ["resources", "bases"];
/// The fields whose entries are paths, or have a `path`, to something other than objects.
const OTHER_FIELDS: [(&str, &[&str]); 2] = [
    ("it is a kustomize patch", &["patches", "patchesStrategicMerge", "patchesJson6902"]),
    (
        "it is for kustomize",
        &["configurations", "generators", "transformers", "validators", "replacements"],
    ),
];
/// With [`RESOURCE_FIELDS`] and [`OTHER_FIELDS`], those that hold a list.
const LISTS: [&str; 12] = [
    "buildMetadata",
    "components",
    "configMapGenerator",
    "crds",
    "helmChartInflationGenerator",
    "helmCharts",
    "imageTags",
    "images",
    "labels",
    "replicas",
    "secretGenerator",
    "vars",
];
const NO_LISTS: [&str; 12] = [
    "apiVersion",
    "commonAnnotations",
    "commonLabels",
    "generatorOptions",
    "helmGlobals",
    "kind",
    "metadata",
    "namePrefix",
    "nameSuffix",
    "namespace",
    "openapi",
    "sortOptions",
];
const MAX_NESTING: usize = 64;
/// Overlays that each take the one below twice would double it without end.
const MAX_OBJECTS: usize = 200_000;
const REMOTE: &str = "it is remote, and Lanyard fetches nothing";
/// How a plugin's object treats one of the same name.
const BEHAVIOR: &str = "kustomize.config.k8s.io/behavior";
const NOT_RUN: &str = "Lanyard does not run it";

pub(super) fn has_its_name(file: &Path) -> bool {
    FILE_NAMES.iter().any(|name| file.ends_with(name))
}

/// kustomize takes a field's name in any case.
fn known_field(written: &str) -> Option<&'static str> {
    let others = OTHER_FIELDS.iter().flat_map(|(_, fields)| *fields);
    let mut all = RESOURCE_FIELDS.iter().chain(others).chain(&LISTS).chain(&NO_LISTS);
    all.find(|field| field.eq_ignore_ascii_case(written)).copied()
}

/// A kustomization, or what a deployer or a plugin adds to one.
#[derive(Clone)]
pub(super) struct Layer {
    /// Where its paths start.
    pub(super) folder: PathBuf,
    pub(super) origin: Origin,
    pub(super) content: Value,
}

impl Layer {
    /// The folder's kustomization. One that cannot be read is an error of whoever reads it as a manifest.
    pub(super) fn of(files: &Files, folder: &Path) -> Option<Self> {
        let file = FILE_NAMES.iter().map(|name| folder.join(name)).find(|file| file.is_file())?;
        let file = real(&file);
        let content = files.content(&file);
        // kustomize reads only the first document.
        let first = content.documents().ok()?.first();
        let is_skipped = |it: &Document| !it.is_first && content::is_kustomization(&it.value);
        let document = first.filter(|it| !is_skipped(it)).cloned().or_else(|| {
            let name = files.spelling(&file).display().to_string();
            manifest::parse_any(&name, b"{}").ok()?.pop().map(Rc::new)
        })?;
        let fields = document.value.as_object().into_iter().flatten();
        let fields = fields.map(|(name, it)| (known_field(name).unwrap_or(name), it.clone()));
        content::is_kustomization(&document.value).then(|| Self {
            folder: folder.to_owned(),
            origin: Origin::of(&file, &document),
            content: fields.collect(),
        })
    }

    /// What kustomize would refuse.
    fn mistakes(&self) -> impl Iterator<Item = String> {
        let fields = self.content.as_object().into_iter().flatten();
        let is_empty = fields.clone().all(|(name, value)| {
            ["apiVersion", "kind"].contains(&name.as_str()) || value.is_null() || value == ""
        });
        let empty = is_empty.then(|| {
            self.origin.error(
                "the kustomization is empty; its first document needs at least `resources: []`",
            )
        });
        let version = if self.is_component() { "v1alpha1" } else { "v1beta1" };
        let version = format!("{}/{version}", content::KUSTOMIZE_GROUP);
        let wrong = fields.filter_map(move |(name, value)| {
            let must_be = format!("must be {version}");
            let cause = if known_field(name).is_none() {
                "is not a field of a kustomization"
            } else if name == "kind" && !["", "Kustomization", "Component"].contains(&text(value)) {
                "must be Kustomization or Component"
            } else if name == "apiVersion" && !["", &version].contains(&text(value)) {
                &must_be
            } else if NO_LISTS.contains(&name.as_str()) || value.is_array() || value.is_null() {
                return None;
            } else {
                "must be a list"
            };
            Some(self.origin.key(name).error(cause))
        });
        wrong.chain(empty)
    }

    pub(super) fn is_component(&self) -> bool {
        self.content["kind"] == "Component"
    }

    /// The files and folders that it takes objects from.
    pub(super) fn included(&self) -> impl Iterator<Item = PathBuf> {
        RESOURCE_FIELDS.iter().chain(&["components"]).flat_map(|field| self.paths(field))
    }

    /// The files that it uses in other ways, each with why it is no manifest.
    pub(super) fn other_files(&self) -> Vec<(PathBuf, &'static str)> {
        let mut files = vec![(self.origin.file.to_path_buf(), "it is a kustomization")];
        for (reason, fields) in OTHER_FIELDS {
            files.extend(fields.iter().flat_map(|field| self.paths(field)).map(|it| (it, reason)));
        }
        let contents = generate::files_of(&self.content).map(|path| self.locate(path));
        files.extend(contents.map(|path| (path, "it is the content of a generated object")));
        let values =
            items(&self.content["helmCharts"]).iter().filter_map(|it| it["valuesFile"].as_str());
        files.extend(values.map(|path| (self.locate(path), "it has a chart's values")));
        files
    }

    fn paths(&self, field: &str) -> impl Iterator<Item = PathBuf> {
        let entries = items(&self.content[field]).iter();
        entries.filter_map(|it| it.as_str().or(it["path"].as_str())).map(|path| self.locate(path))
    }

    fn locate(&self, relative: &str) -> PathBuf {
        real(&self.folder.join(relative))
    }

    /// A URL, or `host.tld/path`, unless a folder has that host's name.
    fn is_remote(&self, entry: &str) -> bool {
        let is_host = |first: &str| {
            first.contains('.') && !first.starts_with('.') && !self.folder.join(first).exists()
        };
        entry.contains("://")
            || entry.split_once(['/', ':']).is_some_and(|(first, _)| is_host(first))
    }

    fn entries(&self, field: &'static str) -> impl Iterator<Item = (Origin, &Value)> {
        let entries = items(&self.content[field]).iter().enumerate();
        entries.map(move |(index, entry)| (self.origin.key(field).index(index), entry))
    }

    /// The documents in a file that it names at `origin`, or in the text that stands in place of a path.
    fn documents(&self, files: &Files, origin: &Origin, entry: &str) -> Result<Documents, String> {
        let file = self.locate(entry);
        if file.is_file() {
            files.content(&file).documents().cloned()
        } else if entry.contains(['\n', '{']) || entry.contains(": ") {
            inline(origin, entry)
        } else {
            Err(origin.error(format!("there is no file {entry:?}")))
        }
    }
}

fn inline(origin: &Origin, text: &str) -> Result<Documents, String> {
    let documents = manifest::parse_any("", text.as_bytes());
    let documents = documents.map_err(|error| origin.error(error.message))?;
    Ok(documents.into_iter().map(Rc::new).collect())
}

pub(super) struct Kustomize<'a> {
    files: &'a Files,
    /// By folder. Many overlays may share a base.
    built: HashMap<PathBuf, Build>,
    /// The folders that are being built, from the outermost.
    open: Vec<PathBuf>,
}

impl<'a> Kustomize<'a> {
    pub(super) fn new(files: &'a Files) -> Self {
        Self { files, built: HashMap::new(), open: Vec::new() }
    }

    /// Adds the layers' objects to `build`, and transforms them all, as if the layers were one file.
    pub(super) fn apply(&mut self, layers: &[Layer], build: &mut Build) {
        for layer in layers {
            if layer.origin.at.is_root() {
                build.files.push(layer.origin.file.to_path_buf());
                build.errors.extend(layer.mistakes());
                let content = self.files.content(&layer.origin.file);
                for ignored in content.documents().into_iter().flatten().filter(|it| !it.is_first) {
                    let location = Origin::of(&layer.origin.file, ignored).location();
                    build.leave_out(
                        location,
                        "kustomize reads only a kustomization's first document",
                    );
                }
            }
            for field in RESOURCE_FIELDS {
                self.include_each(layer, field, build);
            }
            for (origin, entry) in layer.entries("configurations") {
                match layer.documents(self.files, &origin, text(entry)) {
                    Ok(all) => build.configurations.extend(all.iter().map(|it| it.value.clone())),
                    Err(error) => build.errors.push(error),
                }
            }
            generate::run(self.files, layer, build);
            self.run_plugins(layer, "generators", build);
        }
        for layer in layers {
            self.include_each(layer, "components", build);
        }
        drop_repeats(build);
        transform::run(self.files, layers, build);
        for layer in layers {
            self.run_plugins(layer, "transformers", build);
            build.configurations.extend(layer.content.get("vars").map(|it| json!({"vars": it})));
        }
    }

    fn include_each(&mut self, layer: &Layer, field: &'static str, build: &mut Build) {
        for (origin, entry) in layer.entries(field) {
            let entry = text(entry);
            let path = layer.locate(entry);
            if is_in_absent_submodule(&path) {
                build.unseen.push(Unseen::remote());
                build.leave_out(origin.location(), "it is in a submodule that is not checked out");
            } else if path.is_file() {
                let before = build.manifests.len();
                build.read(self.files, &path, true);
                let bare = build.manifests[before..].iter().filter(|it| {
                    it.is_judged && content::configures_a_tool(&it.value) == Some(content::BARE)
                });
                build.errors.extend(bare.map(|it| it.origin.error("a resource needs `metadata`")));
            } else if path.is_dir() {
                if let Err(cause) = self.include(&path, build) {
                    build.errors.push(origin.error(format!("{entry:?} {cause}")));
                }
            } else if layer.is_remote(entry) || super::variables::is_hidden(entry) {
                build.unseen.push(Unseen::remote());
                build.leave_out(origin.location(), REMOTE);
            } else if layer.content["ignoreMissingComponents"] != true {
                build.errors.push(origin.error(format!("there is no file or folder {entry:?}")));
            }
        }
    }

    /// Adds what the folder's kustomization makes. A Component also changes what is there.
    pub(super) fn include(&mut self, folder: &Path, build: &mut Build) -> Result<(), &'static str> {
        if self.open.iter().any(|open| open == folder) {
            return Err("includes this kustomization in turn");
        }
        if self.open.len() >= MAX_NESTING || build.manifests.len() + build.files.len() > MAX_OBJECTS
        {
            return Err("makes the kustomization too large");
        }
        if let Some(built) = self.built.get(folder) {
            build.absorb(built.clone());
            return Ok(());
        }
        let layer = Layer::of(self.files, folder).ok_or("has no kustomization that can be read")?;
        self.open.push(folder.to_owned());
        if layer.is_component() {
            self.apply(&[layer], build);
        } else {
            let mut own = Build::default();
            self.apply(&[layer], &mut own);
            self.built.insert(folder.to_owned(), own.clone());
            build.absorb(own);
        }
        self.open.pop();
        Ok(())
    }

    /// Runs those that are kustomize's own fields in another form.
    fn run_plugins(&mut self, layer: &Layer, field: &'static str, build: &mut Build) {
        for (origin, entry) in layer.entries(field) {
            let path = layer.locate(text(entry));
            let mut plugins = Build::default();
            if path.is_dir() {
                _ = self.include(&path, &mut plugins);
            } else if !layer.is_remote(text(entry)) {
                match layer.documents(self.files, &origin, text(entry)) {
                    Ok(all) => plugins.manifests.extend(
                        all.iter().map(|it| Manifest::new(it.value.clone(), origin.clone())),
                    ),
                    Err(error) => build.errors.push(error),
                }
            }
            build.files.extend(plugins.files);
            if plugins.manifests.is_empty() {
                build.leave_out(origin.location(), NOT_RUN);
            }
            for plugin in plugins.manifests.iter().map(|it| &*it.value) {
                if let Some(content) = transform::as_kustomization(plugin) {
                    let layer =
                        Layer { folder: layer.folder.clone(), origin: origin.clone(), content };
                    generate::run(self.files, &layer, build);
                    transform::run(self.files, &[layer], build);
                } else if plugin["kind"] == "ksops" && plugin["secretFrom"].is_null() {
                    let mut made = Build::default();
                    for file in items(&plugin["files"]) {
                        made.read(self.files, &layer.locate(text(file)), true);
                    }
                    for manifest in std::mem::take(&mut made.manifests) {
                        let behavior = manifest.value["metadata"]["annotations"][BEHAVIOR].clone();
                        generate::add(manifest, text(&behavior), build);
                    }
                    build.absorb(made);
                } else if plugin["kind"] == "HelmChartInflationGenerator" {
                    generate::add_chart(plugin, &origin, build);
                } else {
                    build.unseen.extend((field == "generators").then(Unseen::remote));
                    build.leave_out(origin.location(), NOT_RUN);
                }
            }
        }
    }
}

/// Git leaves an empty folder in its place.
fn is_in_absent_submodule(path: &Path) -> bool {
    let Some(last) = path.ancestors().find(|it| it.exists()).map(real) else { return false };
    let lists_it = |top: &Path| {
        let modules = fs::read_to_string(top.join(".gitmodules")).unwrap_or_default();
        let mut paths = modules.lines().filter_map(|line| line.trim().strip_prefix("path = "));
        paths.any(|path| top.join(path) == last)
    };
    last.read_dir().is_ok_and(|mut it| it.next().is_none()) && last.ancestors().any(lists_it)
}

/// What kustomize does last, with all names final.
pub(super) fn settle(build: &mut Build) {
    names::add_hashes(build);
    names::mend_references(build);
    replace::fill_in_vars(build);
}

fn drop_repeats(build: &mut Build) {
    let mut seen = HashSet::new();
    build.manifests.retain(|Manifest { value, origin, .. }| {
        let key = crate::api::ObjectKey::of(value);
        let is_new = object::name(value).is_empty()
            || seen.insert((key.clone(), text(&value["apiVersion"]).to_owned()));
        if !is_new {
            build.errors.push(origin.error(format!("a kustomization has {key} twice")));
        }
        is_new
    });
}

//! What kustomizations say of the files around them.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    path::{self, Component, Path, PathBuf},
};

use serde_json::Value;

use super::{content, made::StandIn};
use crate::{
    api::{ObjectKey, object},
    definitions::search,
};

const FILE_NAMES: [&str; 3] = ["kustomization.yaml", "kustomization.yml", "Kustomization"];
const RESOURCE_FIELDS: [&str; 3] = ["resources", "bases", "components"];
const GENERATORS: [(&str, &str); 2] =
    [("secretGenerator", "Secret"), ("configMapGenerator", "ConfigMap")];
/// The fields whose entries are paths, or have a `path`, to something other than objects.
const OTHER_FIELDS: [(&str, &[&str]); 2] = [
    ("it is a kustomize patch", &["patches", "patchesStrategicMerge", "patchesJson6902"]),
    (
        "it is for kustomize",
        &["configurations", "generators", "transformers", "validators", "replacements"],
    ),
];

/// `None` leaves an object's namespace as written.
type Namespaces = BTreeSet<Option<String>>;

#[derive(Default)]
pub(super) struct Kustomizations {
    /// By folder. All keys are absolute paths.
    by_folder: BTreeMap<PathBuf, Kustomization>,
    /// Why each of these files is not read as a manifest.
    uses: HashMap<PathBuf, &'static str>,
    /// Of each file and folder that a kustomization includes, and of the outermost ones themselves.
    namespaces: HashMap<PathBuf, Namespaces>,
}

struct Kustomization {
    /// As the user spells it.
    file: PathBuf,
    content: Value,
}

pub(super) fn has_its_name(file: &Path) -> bool {
    FILE_NAMES.iter().any(|name| file.ends_with(name))
}

impl Kustomizations {
    /// One that cannot be read is left for the caller to report.
    pub(super) fn read(files: &[PathBuf]) -> Self {
        let mut all = Self::default();
        for file in files.iter().filter(|file| has_its_name(file)) {
            if let Ok([document]) = search::read(file).as_deref()
                && content::is_kustomization(&document.value)
            {
                let kustomization =
                    Kustomization { file: file.clone(), content: document.value.clone() };
                all.uses.insert(absolute(file), "it is a kustomization");
                all.uses.extend(kustomization.other_files());
                all.by_folder.insert(kustomization.locate(""), kustomization);
            }
        }
        all.pass_namespaces_down();
        all
    }

    /// The outermost kustomization that names a namespace decides.
    fn pass_namespaces_down(&mut self) {
        let included: BTreeSet<_> =
            self.by_folder.values().flat_map(Kustomization::resources).collect();
        let outermost = self.by_folder.keys().filter(|folder| !included.contains(*folder));
        let mut waiting: Vec<_> = outermost.map(|folder| (folder.clone(), None)).collect();
        while let Some((path, outer)) = waiting.pop() {
            let kustomization = self.by_folder.get(&path);
            let namespace = outer.or_else(|| kustomization?.namespace());
            if self.namespaces.entry(path).or_default().insert(namespace.clone()) {
                let resources = kustomization.into_iter().flat_map(Kustomization::resources);
                waiting.extend(resources.map(|resource| (resource, namespace.clone())));
            }
        }
    }

    /// Why the file is no manifest. One that is also among some `resources` is.
    pub(super) fn use_of(&self, file: &Path) -> Option<&'static str> {
        let file = absolute(file);
        if self.namespaces.contains_key(&file) { None } else { self.uses.get(&file).copied() }
    }

    pub(super) fn namespaces_of(&self, path: &Path) -> Vec<Option<String>> {
        let found = self.namespaces.get(&absolute(path));
        found.map_or_else(|| vec![None], |all| all.iter().cloned().collect())
    }

    /// For objects that are left without a namespace. A deployer such as Flux gives them one, by
    /// custom that of the nearest kustomization above them.
    pub(super) fn namespace_around(&self, file: &Path) -> Option<String> {
        absolute(file).ancestors().find_map(|folder| self.by_folder.get(folder)?.namespace())
    }

    /// Under their plain names: kustomize adds the same suffix to them and to each reference.
    pub(super) fn generated(&self, default_namespace: &str) -> Vec<StandIn> {
        let mut stand_ins = Vec::new();
        for (folder, Kustomization { file, content }) in &self.by_folder {
            let generators = GENERATORS.iter().flat_map(|(field, kind)| {
                object::items(&content[field]).iter().map(move |generator| (kind, generator))
            });
            let around = self.namespace_around(file);
            for (kind, generator) in generators {
                let own = generator["namespace"]
                    .as_str()
                    .or(around.as_deref())
                    .unwrap_or(default_namespace);
                stand_ins.extend(self.namespaces_of(folder).iter().map(|namespace| {
                    let namespace = namespace.as_deref().unwrap_or(own);
                    let key = ObjectKey::new("", kind, namespace, object::text(&generator["name"]));
                    StandIn { key, file: file.clone() }
                }));
            }
        }
        stand_ins
    }
}

impl Kustomization {
    fn namespace(&self) -> Option<String> {
        self.content["namespace"].as_str().filter(|name| !name.is_empty()).map(str::to_owned)
    }

    fn resources(&self) -> impl Iterator<Item = PathBuf> {
        RESOURCE_FIELDS.iter().flat_map(|field| self.paths(&self.content[field]))
    }

    fn other_files(&self) -> Vec<(PathBuf, &'static str)> {
        let mut files = Vec::new();
        for (reason, fields) in OTHER_FIELDS {
            let paths = fields.iter().flat_map(|field| self.paths(&self.content[field]));
            files.extend(paths.map(|path| (path, reason)));
        }
        let generators =
            GENERATORS.iter().flat_map(|(field, _)| object::items(&self.content[field]));
        for entry in generators.flat_map(|generator| object::items(&generator["files"])) {
            // `key=path`, or a path alone.
            let path = object::text(entry).rsplit('=').next().unwrap_or_default();
            files.push((self.locate(path), "it is the content of a generated object"));
        }
        files
    }

    fn paths(&self, entries: &Value) -> impl Iterator<Item = PathBuf> {
        let paths =
            object::items(entries).iter().filter_map(|it| it.as_str().or(it["path"].as_str()));
        paths.map(|path| self.locate(path))
    }

    fn locate(&self, relative: &str) -> PathBuf {
        absolute(&self.file.parent().unwrap_or(&self.file).join(".").join(relative))
    }
}

/// Without `.` and `..`, and without asking the file system.
fn absolute(path: &Path) -> PathBuf {
    let mut plain = PathBuf::new();
    for component in path::absolute(path).unwrap_or_default().components() {
        match component {
            Component::ParentDir => _ = plain.pop(),
            other => plain.push(other),
        }
    }
    plain
}

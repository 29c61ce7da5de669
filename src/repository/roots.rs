//! Finding the roots: what nothing else in the repository includes or deploys.

use std::{
    cmp::Reverse,
    collections::{BTreeMap, HashMap, HashSet},
    path::{Path, PathBuf},
};

use serde_json::Value;

use super::{
    Build, Manifest, content,
    deploy::{self, Deployer},
    files::Files,
    kustomize::{self, Layer},
};

/// All that follows from one root.
pub(super) struct Root {
    pub(super) folder: PathBuf,
    /// Its own file. If another root has that too, this is just a part of the other.
    file: PathBuf,
    pub(super) clusters: BTreeMap<String, Build>,
    /// Whether Flux or Argo CD deploys other roots, and this is kept for later or for others.
    pub(super) is_spare: bool,
}

impl Root {
    fn files(&self) -> impl Iterator<Item = &PathBuf> {
        self.clusters.values().flat_map(|build| &build.files)
    }

    /// Those with orders to Flux or Argo CD.
    fn ordering_files(&self) -> impl Iterator<Item = &Path> {
        let manifests = self.clusters.values().flat_map(|build| &build.manifests);
        manifests.filter(|it| deploy::gives_orders(&it.value)).map(Manifest::file)
    }

    pub(super) fn gives_orders(&self) -> bool {
        self.ordering_files().next().is_some()
    }
}

/// Also returns the inputs that no root reaches. Those that are no manifests go to `report`.
pub(super) fn find(
    files: &Files,
    deployer: &mut Deployer<'_>,
    report: &mut Build,
) -> (Vec<Root>, Vec<PathBuf>) {
    let named_so = files.inputs.iter().filter(|file| kustomize::has_its_name(file));
    let layers: Vec<_> = named_so.filter_map(|file| Layer::of(files, file.parent()?)).collect();
    let included: HashSet<_> = layers.iter().flat_map(Layer::included).collect();
    let uses: HashMap<_, _> = layers.iter().flat_map(Layer::other_files).collect();

    let kustomized: HashSet<_> = layers.iter().map(|layer| &*layer.folder).collect();
    let unlisted =
        files.inputs.iter().filter(|it| !included.contains(*it) && !uses.contains_key(*it));
    let ordering = folders_with_orders(files, unlisted, &kustomized);
    let mut candidates: Vec<(&Path, &Path, &Unlisted<'_>)> = Vec::new();
    for (folder, unlisted) in &ordering {
        candidates.extend(unlisted.own.first().map(|file| (*folder, file.as_path(), unlisted)));
    }
    let none = Unlisted::default();
    let whole = layers.iter().filter(|layer| !layer.is_component());
    candidates.extend(whole.map(|layer| (&*layer.folder, &*layer.origin.file, &none)));

    let mut roots = Vec::new();
    let mut reached = HashSet::new();
    // Those near the top tend to reach the others, which then need no build of their own. One that
    // is included is left over only in a circle, or under a Component that nothing uses.
    candidates
        .sort_by_key(|(folder, ..)| (included.contains(*folder), folder.components().count()));
    for (folder, file, Unlisted { own, below }) in candidates {
        if reached.contains(file) {
            continue;
        }
        let mut deploy = |more: &[&PathBuf]| {
            let mut build = if own.is_empty() { deployer.build(folder) } else { Build::default() };
            for file in own.iter().chain(more) {
                build.read(files, file, files.named.contains(*file));
            }
            let clusters = deployer.deploy(build, folder);
            Root { folder: folder.to_owned(), file: file.to_owned(), clusters, is_spare: false }
        };
        let mut root = deploy(&[]);
        // One that deploys only its own subfolders is an application's folder, and not a cluster's.
        if !below.is_empty() && root.files().any(|file| !file.starts_with(folder)) {
            let included: HashSet<_> = root.files().collect();
            let rest: Vec<_> = below.iter().copied().filter(|it| !included.contains(it)).collect();
            if !rest.is_empty() {
                root = deploy(&rest);
            }
        }
        // Files that deploy nothing here are no more than loose files.
        if own.is_empty() || root.files().count() > own.len() {
            reached.extend(root.files().cloned());
            roots.push(root);
        }
    }
    roots.sort_by_key(|root| Reverse(root.files().count()));
    reached.clear();
    let has_orders = roots.iter().any(Root::gives_orders);
    roots.retain_mut(|root| {
        let is_root = !reached.contains(&root.file);
        if is_root {
            // Such as a list of an application's orders, which a cluster takes one by one.
            let is_excerpt = root.ordering_files().all(|it| it.starts_with(&root.folder))
                && root.ordering_files().any(|it| reached.contains(it));
            root.is_spare = is_excerpt || has_orders && !root.gives_orders();
            reached.extend(root.files().cloned());
        }
        is_root
    });
    roots.sort_by(|one, other| one.folder.cmp(&other.folder));

    let mut loose = Vec::new();
    for file in &files.inputs {
        match uses.get(file).filter(|_| !included.contains(file)) {
            Some(reason) => report.leave_out(files.spelling(file).display(), reason),
            None if reached.contains(file) => {}
            None if is_spare_patch(file, &kustomized) && !files.named.contains(file) => {
                report.leave_out(files.spelling(file).display(), "it is a patch that nothing uses");
            }
            None if files.content(file).is_template && !files.named.contains(file) => {
                report.leave_out(files.spelling(file).display(), content::TEMPLATE);
            }
            None => loose.push(file.clone()),
        }
    }
    (roots, loose)
}

/// Such as `webhook_patch.yaml` or `patches/a.yaml` beside a kustomization. It is only part of an object.
fn is_spare_patch(file: &Path, kustomized: &HashSet<&Path>) -> bool {
    file.ancestors().take(2).any(|path| {
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        name.split(['-', '_', '.']).any(|word| ["patch", "patches"].contains(&word))
            && path.parent().is_some_and(|folder| kustomized.contains(folder))
    })
}

/// Whether a folder above it has the name that bases usually get.
pub(super) fn is_in_base(file: &Path) -> bool {
    file.iter().any(|folder| folder == "base" || folder == "bases")
}

/// The folders that have a kustomization, or a file that a root reaches.
pub(super) fn managed_folders(files: &Files, roots: &[Root]) -> HashSet<PathBuf> {
    let kustomizations = files.inputs.iter().filter(|file| kustomize::has_its_name(file));
    let all = kustomizations.chain(roots.iter().flat_map(Root::files));
    all.filter_map(|file| file.parent()).map(Path::to_owned).collect()
}

/// The files of a folder that has no kustomization.
#[derive(Default)]
struct Unlisted<'a> {
    /// The first gives orders.
    own: Vec<&'a PathBuf>,
    /// Under Flux, those of the subfolders that give none.
    below: Vec<&'a PathBuf>,
}

/// The folders without a kustomization whose files give orders to Flux or Argo CD.
fn folders_with_orders<'a>(
    files: &Files,
    unlisted: impl Iterator<Item = &'a PathBuf>,
    kustomized: &HashSet<&Path>,
) -> BTreeMap<&'a Path, Unlisted<'a>> {
    let has = |file: &Path, test: fn(&Value) -> bool| {
        files.content(file).documents().is_ok_and(|all| all.iter().any(|it| test(&it.value)))
    };
    let mut by_folder = BTreeMap::<_, Vec<_>>::new();
    for file in unlisted {
        if let Some(folder) =
            file.parent().filter(|it| it.is_absolute() && !kustomized.contains(it))
        {
            by_folder.entry(folder).or_default().push(file);
        }
    }
    let mut found = BTreeMap::<_, Unlisted<'_>>::new();
    let mut under_flux: Option<&Path> = None;
    for (folder, mut own) in by_folder {
        own.sort_by_key(|file| !has(file, deploy::gives_orders));
        let is_for_flux = own.iter().any(|file| has(file, deploy::is_for_flux));
        // Flux reads a cluster's folder with its subfolders.
        let top = under_flux.filter(|top| folder.starts_with(top));
        if let Some(top) = top.filter(|_| is_for_flux) {
            found.entry(top).or_default().own.extend(own);
        } else if own.first().is_some_and(|file| has(file, deploy::gives_orders)) {
            under_flux = is_for_flux.then_some(folder).or(under_flux);
            found.insert(folder, Unlisted { own, below: Vec::new() });
        } else if let Some(top) = top
            && !folder.ancestors().any(|above| kustomized.contains(above))
        {
            found.entry(top).or_default().below.extend(own);
        }
    }
    found
}

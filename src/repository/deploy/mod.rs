//! Following Flux's Kustomizations and Argo CD's Applications from a root to all that it deploys.

mod argo;
mod flux;

use std::{
    collections::{BTreeMap, HashMap, HashSet, VecDeque},
    path::{Path, PathBuf},
    rc::Rc,
};

use serde_json::Value;

pub(super) use self::flux::{bootstrapped, is_kustomization as is_for_flux};
use super::{
    Build, Manifest, content,
    files::{Files, real},
    hidden,
    kustomize::{self, Kustomize, Layer},
    unseen::Unseen,
    variables::{self, Placeholders, Variables},
};
use crate::{
    api::{ObjectKey, TypeRef},
    definitions::{search, shipped::made::Made},
};

/// What one Kustomization, or one source of an Application, tells its controller to apply.
struct Order {
    /// The object that gives it.
    by: Manifest,
    /// `None` for one in another repository.
    folder: Option<PathBuf>,
    /// The repository and revision that it reads, in a form that is only good for comparing.
    source: String,
    path: String,
    /// What it adds to the folder's kustomization.
    settings: Layer,
    /// Which files count if there is none.
    listing: Listing,
    /// Empty for the cluster that the order is in.
    cluster: String,
    /// For objects that name no namespace.
    namespace: Option<String>,
    is_chart: bool,
}

impl Order {
    /// Its path without the last step, and that step.
    fn steps(&self) -> Option<(&str, &str)> {
        self.path.trim_start_matches("./").trim_matches('/').rsplit_once('/')
    }
}

#[derive(Default)]
struct Listing {
    descends: bool,
    /// Whether a subfolder's kustomization stands for that folder.
    builds_subfolders: bool,
    included: Vec<glob::Pattern>,
    excluded: Vec<glob::Pattern>,
}

/// An order that has yet to be carried out.
struct Pending {
    order: Order,
    /// The cluster that it is in.
    home: String,
    /// The folders that led to it.
    trail: Vec<PathBuf>,
    has_waited: bool,
}

/// The Secrets and ConfigMaps of a cluster so far.
type Data = HashMap<ObjectKey, Rc<Value>>;

pub(super) struct Deployer<'a> {
    files: &'a Files,
    kustomize: Kustomize<'a>,
    /// For what nothing puts in another namespace.
    namespace: &'a str,
    pub(super) placeholders: Placeholders,
    batches: usize,
    /// The sources in which an order has found a folder of this repository.
    own_sources: HashSet<String>,
}

pub(super) fn gives_orders(object: &Value) -> bool {
    is_for_flux(object) || argo::is_application(object)
}

impl<'a> Deployer<'a> {
    pub(super) fn new(files: &'a Files, namespace: &'a str) -> Self {
        let kustomize = Kustomize::new(files);
        Self {
            files,
            kustomize,
            namespace,
            placeholders: Placeholders::default(),
            batches: 0,
            own_sources: HashSet::new(),
        }
    }

    /// What a folder's kustomization makes.
    pub(super) fn build(&mut self, folder: &Path) -> Build {
        let mut build = Build::default();
        _ = self.kustomize.include(folder, &mut build);
        kustomize::settle(&mut build);
        build
    }

    /// All that follows from applying `root`, which is in `folder`, by cluster. The root's own has no name.
    pub(super) fn deploy(&mut self, mut root: Build, folder: &Path) -> BTreeMap<String, Build> {
        self.finish(&mut root, None, None);
        let mut trail = Vec::new();
        // A root that deploys itself, as flux-system does, ends up as its own order has it.
        let own = self.orders_in(&root).into_iter().find(|order| {
            order.cluster.is_empty()
                && order.folder.as_ref().is_some_and(|it| folder.starts_with(it))
        });
        if let Some(order) = own {
            let again = self.carry_out(&order, &data_in(&root).collect());
            if root.files.first().is_some_and(|file| again.files.contains(file)) {
                root = again;
                trail.extend(order.folder);
            }
        }
        let mut clusters = BTreeMap::<String, (Build, Data)>::new();
        let mut waiting = VecDeque::new();
        let mut done = HashSet::new();
        let mut next = Some((root, String::new(), trail));
        loop {
            if let Some((build, home, trail)) = next.take() {
                let pending = |order| Pending {
                    order,
                    home: home.clone(),
                    trail: trail.clone(),
                    has_waited: false,
                };
                waiting.extend(self.orders_in(&build).into_iter().map(pending));
                let (all, data) = clusters.entry(home).or_default();
                data.extend(data_in(&build));
                all.absorb(build);
            }
            let Some(pending) = waiting.pop_front() else { break };
            let Pending { order, home, trail, has_waited } = &pending;
            let (_, data) = clusters.entry(home.clone()).or_default();
            // Another order may yet bring its variables.
            if !has_waited && flux::variable_sources(&order.by).any(|key| !data.contains_key(&key))
            {
                waiting.push_back(Pending { has_waited: true, ..pending });
                continue;
            }
            let cluster = if order.cluster.is_empty() { home } else { &order.cluster };
            let is_circular = order.folder.as_ref().is_some_and(|folder| trail.contains(folder));
            let id = (cluster.clone(), order.by.key(), order.settings.origin.at.to_string());
            if !is_circular && done.insert(id) {
                let trail = trail.iter().chain(&order.folder).cloned().collect();
                next = Some((self.carry_out(order, data), cluster.clone(), trail));
            }
        }
        clusters.into_iter().map(|(name, (build, _))| (name, build)).collect()
    }

    /// For loose files, whose orders are for charts and other repositories.
    pub(super) fn add_unseen_of_orders(&mut self, build: &mut Build) {
        for order in self.orders_in(build).iter().filter(|it| it.is_chart || it.folder.is_none()) {
            build.unseen.extend(self.carry_out(order, &Data::new()).unseen);
        }
    }

    fn orders_in(&mut self, build: &Build) -> Vec<Order> {
        let orders = |manifest| {
            flux::order(self.files, manifest).into_iter().chain(argo::orders(self.files, manifest))
        };
        let all: Vec<_> = build.manifests.iter().flat_map(orders).collect();
        // A folder at the top, such as `deploy`, is in many a repository.
        let own = all.iter().filter(|it| it.folder.is_some() && it.steps().is_some());
        self.own_sources.extend(own.map(|it| it.source.clone()));
        all
    }

    /// Whether it is for this repository, whose folder lacks the last step of its path.
    fn has_wrong_path(&self, order: &Order) -> bool {
        let Some((parent, last)) = order.steps() else { return false };
        // An empty folder may be a submodule.
        let lacks_it = |parent: PathBuf| {
            !parent.join(last).exists() && parent.read_dir().is_ok_and(|mut it| it.next().is_some())
        };
        (flux::is_from_bootstrap(&order.by) || self.own_sources.contains(&order.source))
            && !variables::is_hidden(&order.path)
            && self.files.locate(order.by.file(), parent).is_some_and(lacks_it)
    }

    fn carry_out(&mut self, order: &Order, data: &Data) -> Build {
        let mut build = Build::default();
        let location = order.settings.origin.location();
        if order.is_chart {
            build.unseen.push(Unseen::chart(order.namespace.as_deref().unwrap_or_default()));
            build.leave_out(location, "it is a chart; check what `helm template` prints");
        } else if let Some(folder) = &order.folder {
            let mut own = Layer::of(self.files, folder);
            match &mut own {
                None => self.list(folder, folder, &order.listing, &mut build),
                // Flux adds this field, so that kustomize accepts an empty one.
                Some(own) if is_for_flux(&order.by.value) => {
                    own.content["buildMetadata"] = Value::Array(Vec::new());
                }
                Some(_) => {}
            }
            let layers: Vec<_> = own.into_iter().chain([order.settings.clone()]).collect();
            self.kustomize.apply(&layers, &mut build);
            kustomize::settle(&mut build);
        } else if self.has_wrong_path(order) {
            build.errors.push(order.settings.origin.key("path").error("there is no such folder"));
        } else {
            build.unseen.push(Unseen::remote());
            build.leave_out(location, "what it deploys is not among the inputs");
        }
        flux::add_metadata(&order.by, &mut build);
        argo::add_namespace(&order.by, &mut build);
        let variables = flux::variables(&order.by, data, &build);
        self.finish(&mut build, variables.as_ref(), order.namespace.as_deref());
        build
    }

    fn list(&mut self, top: &Path, folder: &Path, listing: &Listing, build: &mut Build) {
        for entry in search::entries(folder, search::is_data, listing.descends).unwrap_or_default()
        {
            let path = real(&entry);
            let matches = |patterns: &[glob::Pattern]| {
                patterns
                    .iter()
                    .any(|it| entry.strip_prefix(top).is_ok_and(|path| it.matches_path(path)))
            };
            if !path.is_dir() {
                if (listing.included.is_empty() || matches(&listing.included))
                    && !matches(&listing.excluded)
                {
                    build.read(self.files, &path, false);
                }
            } else if listing.builds_subfolders && Layer::of(self.files, &path).is_some() {
                _ = self.kustomize.include(&path, build);
            } else if !entry.is_symlink() && !entry.join("Chart.yaml").is_file() {
                self.list(top, &entry, listing, build);
            }
        }
    }

    /// Makes one batch of the objects, as a cluster would get them.
    pub(super) fn finish(
        &mut self,
        build: &mut Build,
        variables: Option<&Variables>,
        destination: Option<&str>,
    ) {
        self.batches += 1;
        let namespace = Rc::<str>::from(destination.unwrap_or(self.namespace));
        for mut manifest in std::mem::take(&mut build.manifests) {
            let location = manifest.location();
            if let Some(reason) = content::configures_a_tool(&manifest.value) {
                build.leave_out(location, reason);
                continue;
            }
            manifest.batch = self.batches;
            manifest.default_namespace = namespace.clone();
            manifest.has_destination = destination.is_some();
            if let Some(filled) = self.placeholders.fill(&manifest.value, variables) {
                let written = std::mem::replace(&mut manifest.value, Rc::new(filled));
                let is_guess = variables.is_none() && !TypeRef::of(&written).is_secret();
                manifest.unfilled = is_guess.then_some(written);
            }
            let may_hide =
                TypeRef::of(&manifest.value).holds_data() || manifest.value["sops"].is_object();
            match may_hide.then(|| hidden::mark(manifest.edit())) {
                Some(None) => {
                    build.leave_out(location, "SOPS has encrypted more than its values");
                    let Some(stand_in) = Made::with_any_keys(manifest.key()).object() else {
                        continue;
                    };
                    manifest = Manifest { value: Rc::new(stand_in), is_judged: false, ..manifest };
                }
                Some(Some(true)) if manifest.origin.at.is_root() => {
                    let reason = "they are encrypted, or filled in at deploy time";
                    build.leave_out(format_args!("{location}: its values"), reason);
                }
                _ => {}
            }
            build.unseen.extend(Unseen::release(&manifest));
            build.manifests.push(manifest);
        }
    }
}

fn data_in(build: &Build) -> impl Iterator<Item = (ObjectKey, Rc<Value>)> {
    let holders = build.manifests.iter().filter(|it| TypeRef::of(&it.value).holds_data());
    holders.map(|manifest| (manifest.key(), manifest.value.clone()))
}

//! The objects that one cluster gets, as one another's surroundings.

use std::{
    cell::{LazyCell, OnceCell},
    collections::{BTreeSet, HashSet},
    path::{Path, PathBuf},
    rc::Rc,
};

use serde_json::Value;

use super::{
    Manifest, copiers,
    files::Files,
    kustomize::Layer,
    neighbours::{Neighbours, Place},
    operators::Operated,
    scripts,
    unseen::Unseen,
    variables,
};
use crate::{
    admission::{Definitions, OfflineCluster},
    api::{ObjectKey, TypeRef, object},
    compact::Compact,
    definitions::shipped::made::{self, Made},
};

/// OpenShift and Istio put these ConfigMaps in every namespace.
const AUTHORITIES: [&str; 2] = ["openshift-service-ca.crt", "istio-ca-root-cert"];

/// What is deployed together.
pub(crate) struct Environment {
    /// Its root's folder. Empty for the files that no root reaches.
    pub(crate) name: String,
    /// `None` for those files.
    pub(super) place: Option<Place>,
    pub(crate) manifests: Vec<Manifest>,
    pub(super) unseen: Vec<Unseen>,
    /// The Secrets that must be there before anything is deployed.
    pub(super) bootstrapped: Vec<ObjectKey>,
    pub(super) provided: Rc<Provided>,
    /// Whether it is a base that no overlay has completed yet.
    pub(super) is_spare: bool,
}

/// The Secrets and ConfigMaps that the repository provides anywhere.
#[derive(Default)]
pub(super) struct Provided {
    /// Some lack a namespace.
    keys: BTreeSet<ObjectKey>,
    /// The kind and name of each.
    names: HashSet<(String, String)>,
    /// Those from folders that no tool is known to read. A script may apply them to any cluster.
    apart: HashSet<ObjectKey>,
    /// The files that no root reaches, but that are parts of a base or of a kustomization.
    spare_files: HashSet<PathBuf>,
    /// Those of a Component that nothing uses. Its generators have not run, and its user brings the rest.
    component_files: HashSet<PathBuf>,
    neighbours: Neighbours,
    /// The files that may be scripts, or hold some.
    texts: Vec<PathBuf>,
    /// They are searched only once something is missing.
    scripted: OnceCell<HashSet<(String, String)>>,
}

impl Provided {
    fn is_scripted(&self, wanted: &ObjectKey) -> bool {
        let scripted = self.scripted.get_or_init(|| scripts::made_by(&self.texts));
        scripted.contains(&(wanted.kind.clone(), wanted.name.clone()))
    }

    /// Whether one has that name, or would but for a slip of the finger.
    fn is_meant_by(&self, wanted: &ObjectKey) -> bool {
        // Numbers tell the members of a series apart.
        let letters = |name: &str| name.replace(|c: char| c.is_ascii_digit(), "");
        let is_meant = |name: &str| {
            name == wanted.name
                || name.len().abs_diff(wanted.name.len()) <= 1
                    && strsim::osa_distance(name, &wanted.name) == 1
                    && letters(name) != letters(&wanted.name)
        };
        [wanted.namespace.as_str(), ""].into_iter().any(|namespace| {
            let first = ObjectKey::new(&wanted.group, &wanted.kind, namespace, "");
            let is_there = |it: &&ObjectKey| it.kind == wanted.kind && it.namespace == namespace;
            self.keys.range(first..).take_while(is_there).any(|it| is_meant(&it.name))
        })
    }
}

/// What may exist in an environment, although no manifest shows it.
pub(crate) struct Unknowns {
    unseen: Vec<Unseen>,
    operated: Vec<Operated>,
    provided: Rc<Provided>,
    place: Option<Place>,
    is_spare: bool,
}

impl Unknowns {
    pub(crate) fn may_exist(&self, wanted: &ObjectKey, user: &Manifest) -> bool {
        // Nobody writes a manifest for what a chart, a remote base, an operator or a script makes.
        let is_own = LazyCell::new(|| self.provided.is_meant_by(wanted));
        let may_make = |it: &Unseen| it.may_make(wanted, user) && !(it.batch.is_some() && *is_own);
        let (neighbours, place) = (&self.provided.neighbours, self.place.as_ref());
        variables::is_hidden(&wanted.name)
            || variables::is_hidden(&wanted.namespace)
            || wanted.kind == "ConfigMap" && AUTHORITIES.contains(&&*wanted.name)
            || self.provided.component_files.contains(user.file())
            || self.provided.apart.contains(wanted)
            || (self.is_spare
                || self.place.is_none() && self.provided.spare_files.contains(user.file()))
                && self.provided.names.contains(&(wanted.kind.clone(), wanted.name.clone()))
            || self.unseen.iter().any(may_make)
            || place.is_some_and(|it| neighbours.provide(wanted, user.is_placed(), it))
            || !*is_own
                && (self.operated.iter().any(|it| it.may_make(wanted))
                    || place.is_some_and(|it| neighbours.may_make(wanted, it))
                    || self.provided.is_scripted(wanted))
    }
}

impl Environment {
    /// Makes its `objects`, and what they have made, one another's Namespaces, parents and related
    /// objects. They are not params: what is checked must not choose how strictly.
    pub(crate) fn furnish(
        &self,
        world: &mut OfflineCluster,
        objects: &[(&Path, &Value)],
        definitions: &Definitions,
    ) -> Unknowns {
        let sources: Vec<_> =
            definitions.bindings.iter().filter_map(|it| it.param_source()).collect();
        let mut tracked = BTreeSet::new();
        for tracker in &definitions.trackers {
            let kinds = tracker.watch_specs().into_iter().map(|watch_spec| watch_spec.kind);
            tracked.extend(kinds.chain([tracker.parent.clone()]));
        }
        let mut unseen = self.unseen.clone();
        let mut add = |world: &mut OfflineCluster, file: &Path, object: &Value| {
            let kind = TypeRef::of(object);
            let is_tracked = kind.is_namespace() || tracked.iter().any(|it| it.is_same_kind(&kind));
            let is_param = sources.iter().any(|source| {
                source.kind.is_same_kind(&kind) && source.selects(Compact::of(object).view())
            });
            if kind.holds_data() {
                unseen.extend(Unseen::vaguely_named(&ObjectKey::of(object)));
            }
            if is_tracked || kind.holds_data() || kind.kind == "ReferenceGrant" {
                world.add_from(file, object.clone(), is_tracked && !is_param);
            }
        };
        for (file, object) in objects {
            add(world, file, object);
        }
        let others = for_makers(world, objects);
        let mut all_made: Vec<(&Path, Made)> = Vec::new();
        for (file, object) in objects {
            let made = made::by(object, &definitions.trackers, &others);
            all_made.extend(made.into_iter().map(|made| (*file, made)));
        }
        let by_hand = |key: &ObjectKey| Made { merges: true, ..Made::with_any_keys(key.clone()) };
        all_made.extend(self.bootstrapped.iter().map(|key| (Path::new(""), by_hand(key))));
        all_made.sort_by_key(|(_, made)| made.merges);
        let mut make = |world: &mut OfflineCluster, file: &Path, made: Made| {
            if made.creates
                && !(made.merges && world.has(&made.key))
                && let Some(object) = made.object()
            {
                add(world, file, &object);
            }
            if made.merges {
                world.add_keys(made.key, made.keys);
            }
        };
        for (file, made) in all_made {
            make(world, file, made);
        }
        for copy in copiers::copies(world, &others) {
            make(world, Path::new(""), copy);
        }
        let is_described = |object: &Value| {
            definitions.trackers.iter().any(|it| it.parent.is_same_kind(&TypeRef::of(object)))
        };
        let others = objects.iter().map(|(_, it)| *it).filter(|it| !is_described(it));
        Unknowns {
            unseen,
            operated: others.filter_map(|it| Operated::of(ObjectKey::of(it), it)).collect(),
            provided: self.provided.clone(),
            place: self.place.clone(),
            is_spare: self.is_spare,
        }
    }
}

/// The stores, and each Namespace that is given or has an object in it.
fn for_makers(world: &OfflineCluster, objects: &[(&Path, &Value)]) -> Vec<Value> {
    let kind = TypeRef::new("v1", "Namespace");
    let mut names: BTreeSet<_> = objects.iter().map(|(_, it)| object::namespace(it)).collect();
    names.extend(world.keys_of(&kind).into_iter().map(|key| &*key.name));
    let find = |name| world.find(&kind, &ObjectKey::new("", &kind.kind, "", name), Path::new(""));
    let namespaces =
        names.into_iter().filter(|it| !it.is_empty()).filter_map(find).map(|it| it.to_tree());
    let stores = objects.iter().map(|(_, it)| *it).filter(|it| made::is_store(&TypeRef::of(it)));
    namespaces.chain(stores.cloned()).collect()
}

/// Tells each environment what all of them provide. A file that no root reaches was forgotten if it
/// is in or below one of the `managed` folders.
pub(super) fn compare(environments: &mut [Environment], managed: &HashSet<PathBuf>, files: &Files) {
    let texts = [&files.inputs[..], &files.scripts].concat();
    let loose = environments.iter().filter(|it| it.place.is_none()).flat_map(|it| &it.manifests);
    let is_spare = |file: &&Path| {
        let is_in_base = files.spelling(file).iter().any(|it| it == "base" || it == "bases");
        !files.named.contains(*file)
            && (is_in_base || file.parent().is_some_and(|it| managed.contains(it)))
    };
    let loose = loose.filter(|it| it.is_judged).map(Manifest::file);
    let spare_files: HashSet<_> = loose.filter(is_spare).map(Path::to_owned).collect();
    let folders: HashSet<_> = spare_files.iter().filter_map(|it| it.parent()).collect();
    let components =
        folders.into_iter().filter_map(|it| Layer::of(files, it)).filter(Layer::is_component);
    let included = components.flat_map(|it| it.included().collect::<Vec<_>>());
    let component_files = included.filter(|it| spare_files.contains(it)).collect();
    let mut provided = Provided { spare_files, component_files, texts, ..Provided::default() };
    for environment in &*environments {
        let mut placed = Vec::new();
        for manifest in environment.manifests.iter().filter(|it| it.is_judged) {
            // A generated one also counts under its name without the hash.
            let names = manifest.names().filter(|_| TypeRef::of(&manifest.value).holds_data());
            let own = names.map(|(_, name)| ObjectKey {
                name: name.to_owned(),
                ..ObjectKey::of(&manifest.value)
            });
            let made = made::by(&manifest.value, &[], &[]).into_iter().filter(|it| it.creates);
            let made: Vec<_> = made.map(|made| made.key).collect();
            let last =
                TypeRef::of(&manifest.value).holds_data().then(|| ObjectKey::of(&manifest.value));
            placed.extend(made.iter().cloned().chain(last).map(|mut key| {
                if key.namespace.is_empty() && manifest.is_placed() {
                    key.namespace = manifest.key().namespace;
                }
                key
            }));
            for mut key in own.chain(made) {
                if key.namespace.is_empty() && !environment.name.is_empty() {
                    key.namespace = manifest.key().namespace;
                }
                if environment.name.is_empty()
                    && !manifest.file().ancestors().any(|it| managed.contains(it))
                {
                    provided.apart.insert(key.clone());
                }
                provided.names.insert((key.kind.clone(), key.name.clone()));
                provided.keys.insert(key);
            }
        }
        provided.neighbours.add(environment, &placed);
    }
    let provided = Rc::new(provided);
    for environment in environments {
        environment.provided = provided.clone();
    }
}

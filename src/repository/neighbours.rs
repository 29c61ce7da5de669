//! Roots that may be applied to one cluster, although nothing in the repository says so.

use std::{
    collections::{HashMap, HashSet},
    path::{Path, PathBuf},
    rc::Rc,
};

use super::{Environment, deploy, operators::Operated};
use crate::api::{ObjectKey, TypeRef};

/// More roots than this with one Secret are the overlays of one base. Comparing each with each would
/// take quadratic time.
const MAX_COMPARED: usize = 32;

#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) struct Place {
    /// A root's, as a real path.
    pub(super) folder: PathBuf,
    /// Empty for the one that the root is applied to.
    pub(super) cluster: String,
}

#[derive(Default)]
pub(super) struct Neighbours {
    roots: HashMap<Place, Root>,
    /// By a Secret's or ConfigMap's kind and name, each root that provides it, and in which namespace.
    providers: HashMap<(String, String), Vec<(Place, String)>>,
    /// By namespace.
    operated: HashMap<String, Vec<(Place, Operated)>>,
    /// Whether an `ApplicationSet` may give any root a namespace.
    has_unread_generators: bool,
}

struct Root {
    /// Without Namespaces, which many may bring, and in no namespace, since overlays differ in that.
    objects: HashSet<ObjectKey>,
    /// Those that the objects are from. Overlays may rename what they take from one base.
    files: HashSet<Rc<Path>>,
    /// Whether it lists what a cluster gets, and is not just one application.
    is_cluster: bool,
}

impl Neighbours {
    /// In `provided`, an empty namespace is one that nothing states.
    pub(super) fn add(&mut self, environment: &Environment, provided: &[ObjectKey]) {
        let manifests = environment.manifests.iter();
        self.has_unread_generators |=
            manifests.clone().any(|it| deploy::has_unread_generators(&it.value));
        let Some(place) = &environment.place else { return };
        let objects = manifests.clone().filter(|it| !TypeRef::of(&it.value).is_namespace());
        let is_cluster = manifests.clone().filter(|it| deploy::gives_orders(&it.value)).count() > 1;
        let files = objects.clone().map(|it| it.origin.file.clone()).collect();
        let objects =
            objects.map(|it| ObjectKey { namespace: String::new(), ..it.key() }).collect();
        let root = Root { objects, files, is_cluster };
        self.roots.insert(place.clone(), root);
        for key in provided {
            let all = self.providers.entry((key.kind.clone(), key.name.clone())).or_default();
            all.push((place.clone(), key.namespace.clone()));
        }
        for operated in manifests.filter_map(|it| Operated::of(it.key(), &it.value)) {
            for namespace in operated.namespaces() {
                let all = self.operated.entry(namespace.to_owned()).or_default();
                all.push((place.clone(), operated.clone()));
            }
        }
    }

    /// Whoever applies a root chooses the namespace that it leaves open.
    pub(super) fn provide(&self, wanted: &ObjectKey, is_placed: bool, user: &Place) -> bool {
        let all = self.providers.get(&(wanted.kind.clone(), wanted.name.clone()));
        let all = all.into_iter().flatten();
        let is_open = |namespace: &str| !is_placed || namespace.is_empty();
        let fitting = all.clone().filter(|(_, it)| is_open(it) || *it == wanted.namespace);
        fitting.take(MAX_COMPARED).any(|(place, _)| self.may_go_with(user, place))
            || self.has_unread_generators
                && all.clone().any(|(place, namespace)| is_open(namespace) && place == user)
    }

    pub(super) fn may_make(&self, wanted: &ObjectKey, user: &Place) -> bool {
        let mut all =
            ["", &wanted.namespace].into_iter().filter_map(|it| self.operated.get(it)).flatten();
        all.any(|(place, it)| it.may_make(wanted) && self.may_go_with(user, place))
    }

    fn may_go_with(&self, user: &Place, other: &Place) -> bool {
        let (Some(own), Some(theirs)) = (self.roots.get(user), self.roots.get(other)) else {
            return false;
        };
        if !user.cluster.is_empty() && !other.cluster.is_empty() && user.cluster != other.cluster {
            return false;
        }
        let (user, other) = (&user.folder, &other.folder);
        // With `db/prod` or `web/staging` there, `db/staging` is not for `web/prod`.
        let has_twin = |one: &Path, like: &Path| {
            let twin = one.with_file_name(like.file_name().unwrap_or_default());
            twin != one
                && twin != like
                && self.roots.contains_key(&Place { folder: twin, cluster: String::new() })
        };
        // Such a part is a root only because somebody forgot to list it.
        let mut apart = other.ancestors().take_while(|it| !user.starts_with(it));
        let is_part = other.starts_with(user)
            || apart.any(|it| it.ends_with("base") || it.ends_with("bases"))
            || own.is_cluster && theirs.objects.len() < own.objects.len();
        !is_part
            && !has_twin(user, other)
            && !has_twin(other, user)
            && own.objects.is_disjoint(&theirs.objects)
            && own.files.is_disjoint(&theirs.files)
    }
}

//! What goes into a cluster but cannot be read, such as a chart or a remote base.

use super::{Manifest, variables};
use crate::api::{ObjectKey, TypeRef, object};

/// Such a thing could make any Secret. If that excused every reference in a cluster, a check would
/// find nothing, so it excuses those that are deployed with it, and those that bear its name.
#[derive(Clone, Default, PartialEq, Eq, Hash)]
pub(super) struct Unseen {
    /// `None` for any.
    pub(super) namespace: Option<String>,
    /// One of these is part of each name that it may make for other batches. `None` for a remote base.
    names: Option<Vec<String>>,
    /// `None` if it makes nothing else for its own.
    pub(super) batch: Option<usize>,
    /// The `HelmRelease`, which needs its own inputs before it makes anything.
    release: Option<ObjectKey>,
}

impl Unseen {
    pub(super) fn remote() -> Self {
        Self { batch: Some(0), ..Self::default() }
    }

    /// A chart names its objects after the release, or after itself.
    pub(super) fn chart(namespace: &str, names: &[&str]) -> Self {
        let names = names.iter().filter(|name| !name.is_empty()).map(|name| (*name).to_owned());
        let namespace = (!namespace.is_empty()).then(|| namespace.to_owned());
        Self { namespace, names: Some(names.collect()), ..Self::remote() }
    }

    /// `None` unless it is Flux's `HelmRelease`.
    pub(super) fn release(manifest: &Manifest) -> Option<Self> {
        let kind = TypeRef::of(&manifest.value);
        if (kind.group(), &*kind.kind) != ("helm.toolkit.fluxcd.io", "HelmRelease") {
            return None;
        }
        let key = manifest.key();
        let spec = &manifest.value["spec"];
        let names = [
            &spec["releaseName"],
            &spec["chart"]["spec"]["chart"],
            &spec["values"]["fullnameOverride"],
        ];
        let names = [&names.map(object::text)[..], &[&key.name]].concat();
        let chart = Self::chart(spec["targetNamespace"].as_str().unwrap_or(&key.namespace), &names);
        Some(Self { batch: Some(manifest.batch), release: Some(key), ..chart })
    }

    /// `None` unless a variable hides part of the object's name, or its namespace.
    pub(super) fn vaguely_named(key: &ObjectKey) -> Option<Self> {
        let is_placed = !variables::is_hidden(&key.namespace);
        (!is_placed || variables::is_hidden(&key.name)).then(|| Self {
            namespace: is_placed.then(|| key.namespace.clone()),
            names: Some(vec![variables::longest_known_part(&key.name).to_owned()]),
            ..Self::default()
        })
    }

    pub(super) fn may_make(&self, wanted: &ObjectKey, user: &Manifest) -> bool {
        if self.namespace.as_ref().is_some_and(|namespace| *namespace != wanted.namespace) {
            return false;
        }
        let user_key = user.key();
        let configures_flux = self.release.is_some() && user_key.group.ends_with(".fluxcd.io");
        let is_named = self.names.as_ref().map_or(self.namespace.is_some(), |names| {
            names.iter().any(|name| wanted.name.contains(name))
        });
        self.release != Some(user_key)
            && (is_named || self.batch == Some(user.batch) && !configures_flux)
    }
}

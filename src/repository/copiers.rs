//! The copies that emberstack's Reflector and mittwald's kubernetes-replicator make.

use std::path::Path;

use regex::Regex;
use serde_json::Value;

use super::{kustomize, variables::is_hidden};
use crate::{
    admission::OfflineCluster,
    api::{ObjectKey, TypeRef, object},
    definitions::shipped::made::{Made, REFLECTOR, REPLICATOR},
};

/// What they make of the world's Secrets and ConfigMaps, in the Namespaces among `others`.
pub(super) fn copies(world: &OfflineCluster, others: &[Value]) -> Vec<Made> {
    let namespaces: Vec<_> = others.iter().filter(|it| it["kind"] == "Namespace").collect();
    let mut all = Vec::new();
    for kind in [TypeRef::new("v1", "Secret"), TypeRef::config_map()] {
        for key in world.keys_of(&kind) {
            let source = world.find(&kind, key, Path::new(""));
            if let Some(source) = source.filter(|it| it.view().metadata("annotations").is_map()) {
                all.extend(copies_of(&source.to_tree(), &namespaces, world));
            }
        }
    }
    all
}

fn copies_of(source: &Value, namespaces: &[&Value], world: &OfflineCluster) -> Vec<Made> {
    let own = ObjectKey::of(source);
    let annotation = |tool: &str, name: &str| {
        object::text(&source["metadata"]["annotations"][format!("{tool}{name}")])
    };
    // A stub is filled from a source that may not be in the repository.
    if !annotation(REFLECTOR, "reflects").is_empty()
        || !annotation(REPLICATOR, "replicate-from").is_empty()
    {
        return vec![Made { creates: false, merges: true, ..Made::with_any_keys(own) }];
    }
    let is_on = |name| {
        let switch = annotation(REFLECTOR, name);
        switch.trim().eq_ignore_ascii_case("true") || is_hidden(switch)
    };
    let reflects = is_on("reflection-allowed") && is_on("reflection-auto-enabled");
    let limits = ["reflection-allowed-namespaces", "reflection-auto-namespaces"].map(|name| {
        Places::new(annotation(REFLECTOR, name), annotation(REFLECTOR, &format!("{name}-selector")))
    });
    let pushed = Places::new(
        annotation(REPLICATOR, "replicate-to"),
        annotation(REPLICATOR, "replicate-to-matching"),
    );
    if !reflects && pushed.is_none() {
        return Vec::new();
    }
    let entries = ["data", "binaryData"].iter().flat_map(|field| object::entries(&source[field]));
    let keys: Vec<_> = entries.map(|(key, _)| key.to_owned()).collect();
    let copy = |namespace: &&Value| {
        let key = ObjectKey { namespace: object::name(namespace).to_owned(), ..own.clone() };
        let has_it = |places: &Places<'_>| places.may_have(namespace);
        // Only the replicator writes into one that is there.
        let is_copied = pushed.as_ref().is_some_and(has_it)
            || reflects && limits.iter().flatten().all(has_it) && !world.has(&key);
        (is_copied && key != own).then(|| {
            let any = Made { merges: true, ..Made::with_any_keys(key) };
            // An empty source is there for some program to fill.
            if keys.is_empty() { any } else { Made { keys: keys.clone(), ..any } }
        })
    };
    namespaces.iter().filter_map(copy).collect()
}

/// The namespaces that a list of patterns or a label selector takes.
struct Places<'a> {
    /// `None` for one that is hidden, or in a dialect that cannot be read here.
    patterns: Vec<Option<Regex>>,
    selector: &'a str,
}

impl<'a> Places<'a> {
    /// `None` if both are empty.
    fn new(list: &str, selector: &'a str) -> Option<Self> {
        let compile = |it: &str| Regex::new(&format!("^(?:{it})$")).ok().filter(|_| !is_hidden(it));
        let written = list.split(',').map(str::trim).filter(|it| !it.is_empty());
        let patterns: Vec<_> = written.map(compile).collect();
        (!patterns.is_empty() || !selector.is_empty()).then_some(Self { patterns, selector })
    }

    fn may_have(&self, namespace: &Value) -> bool {
        let name = object::name(namespace);
        let labels = &namespace["metadata"]["labels"];
        let hides = |(key, value): (&str, &str)| self.selector.contains(key) && is_hidden(value);
        self.patterns.iter().any(|it| it.as_ref().is_none_or(|pattern| pattern.is_match(name)))
            || !self.selector.is_empty()
                && (kustomize::selects(self.selector, labels)
                    || is_hidden(self.selector)
                    || object::entries(labels).any(hides))
    }
}

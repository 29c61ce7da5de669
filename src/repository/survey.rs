//! Indexes of what a repository provides and mentions. Each is built once a reference is not met.

use std::{
    cell::OnceCell,
    collections::{HashMap, HashSet},
    fs,
    path::{Path, PathBuf},
};

use serde_json::Value;

use super::{Environment, Manifest, deploy, variables::is_hidden, walk};
use crate::{
    api::{
        self, ObjectKey, TypeRef,
        object::{self, items},
        schema::built_in,
    },
    definitions::shipped::{self, made},
};

/// Kinds whose names end so are often named after an application, and make nothing for it.
const PASSIVE: &str = "Autoscaler Dashboard Monitor Policy Probe ReplicationSource Route Rule";
/// How many names on each side a missing one is compared with, so that time stays linear.
const NEAR: usize = 200;
const MAX_TEXT_BYTES: u64 = 1 << 20;

/// A Secret or ConfigMap, and the manifest that is it or has it made.
pub(super) struct Provided<'a> {
    pub(super) key: ObjectKey,
    pub(super) by: &'a Manifest,
    /// Whether it is one of several that an operator makes, needed or not.
    pub(super) is_one_of_many: bool,
}

/// What one environment has.
pub(super) struct Stock<'a> {
    pub(super) environment: &'a Environment,
    /// Whether it is a root that gives orders to Flux or Argo CD.
    pub(super) is_cluster: bool,
    /// By namespace, in the order of their names.
    provided: HashMap<String, Vec<Provided<'a>>>,
    /// Those with a variable in their name or namespace.
    pub(super) vaguely_named: Vec<ObjectKey>,
    /// Each object's [`identity`], with its namespace.
    pub(super) objects: HashSet<((&'a str, &'a str), String)>,
    /// Those with a Role that lets somebody create Secrets.
    pub(super) writable_namespaces: HashSet<String>,
    mentions: OnceCell<HashMap<&'a str, Vec<Mention<'a>>>>,
}

pub(super) struct Mention<'a> {
    pub(super) by: &'a Manifest,
    /// Whether it is in a command or a text, or in a kind whose fields Lanyard does not know.
    pub(super) is_obscure: bool,
}

impl<'a> Stock<'a> {
    fn of(environment: &'a Environment) -> Self {
        let mut provided = HashMap::<_, Vec<_>>::new();
        let mut objects = HashSet::new();
        let mut writable_namespaces = HashSet::new();
        for by in &environment.manifests {
            let own = by.key();
            let makes = made::by(&by.value, &[], &[]).into_iter().filter(|it| it.creates);
            let mut keys: Vec<_> = makes.map(|it| it.key).collect();
            keys.extend(TypeRef::of(&by.value).holds_data().then(|| own.clone()));
            let is_one_of_many = keys.len() > 1;
            for mut key in keys {
                if key.namespace.is_empty() {
                    key.namespace.clone_from(&own.namespace);
                }
                let all = provided.entry(key.namespace.clone()).or_default();
                all.push(Provided { key, by, is_one_of_many });
            }
            if own.kind == "Role" && items(&by.value["rules"]).iter().any(creates_secrets) {
                writable_namespaces.insert(own.namespace.clone());
            }
            objects.insert((identity(by), own.namespace));
        }
        for all in provided.values_mut() {
            all.sort_by(|one, other| one.key.name.cmp(&other.key.name));
        }
        let is_vague = |key: &&ObjectKey| is_hidden(&key.name) || is_hidden(&key.namespace);
        let keys = provided.values().flatten().map(|it| &it.key);
        let vaguely_named = keys.filter(is_vague).cloned().collect();
        Self {
            environment,
            is_cluster: environment.is_root()
                && environment.manifests.iter().any(|it| deploy::gives_orders(&it.value)),
            provided,
            vaguely_named,
            objects,
            writable_namespaces,
            mentions: OnceCell::new(),
        }
    }

    /// Those of its kind in its namespace, as far as they are near it in the alphabet.
    pub(super) fn beside(&self, key: &ObjectKey) -> impl Iterator<Item = &Provided<'a>> {
        let all = self.provided.get(&key.namespace).map_or(&[][..], Vec::as_slice);
        let first = all.partition_point(|it| it.key.name < key.name).saturating_sub(NEAR);
        all[first..].iter().take(2 * NEAR).filter(|it| it.key.kind == key.kind)
    }

    /// Where manifests other than `except` have this word, with the obscure places first.
    pub(super) fn mentions(
        &self,
        word: &str,
        except: &Manifest,
    ) -> impl Iterator<Item = &Mention<'a>> {
        let index = self.mentions.get_or_init(|| {
            let mut index = HashMap::<_, Vec<_>>::new();
            for by in &self.environment.manifests {
                let is_unknown = is_unknown(&by.value);
                let mut add = |text: &'a str| {
                    let is_obscure = is_unknown || text.contains(char::is_whitespace);
                    for word in words(text) {
                        index.entry(word).or_default().push(Mention { by, is_obscure });
                    }
                };
                match by.value.as_object() {
                    Some(fields) if by.value["kind"] != "CustomResourceDefinition" => {
                        let body = fields.iter().filter(|(key, _)| *key != "metadata");
                        body.for_each(|(_, field)| each_string(field, &mut add));
                    }
                    _ => {}
                }
                each_string(&by.value["metadata"]["annotations"], &mut add);
            }
            for all in index.values_mut() {
                all.sort_by_key(|it| !it.is_obscure);
            }
            index
        });
        index.get(word).into_iter().flatten().filter(move |it| !std::ptr::eq(it.by, except))
    }
}

/// The place of a stock that has a Secret or ConfigMap, its key there, and what provides it.
pub(super) type Namesake<'a> = (usize, ObjectKey, &'a Manifest);

/// What all environments have.
pub(super) struct Survey<'a> {
    pub(super) stocks: Vec<Stock<'a>>,
    /// By kind and name.
    namesakes: HashMap<(String, String), Vec<Namesake<'a>>>,
    /// Objects of unknown kinds, by namespace and name. One that states no namespace is also under none.
    pub(super) custom_resources: HashMap<(String, String), Vec<&'a Manifest>>,
    /// The environments' names.
    pub(super) roots: HashSet<&'a Path>,
    texts: &'a [PathBuf],
    /// The first of the texts that has each word.
    in_texts: OnceCell<HashMap<String, &'a Path>>,
}

impl<'a> Survey<'a> {
    pub(super) fn of(environments: &'a [Environment], texts: &'a [PathBuf]) -> Self {
        let stocks: Vec<_> = environments.iter().map(Stock::of).collect();
        let mut namesakes = HashMap::<_, Vec<_>>::new();
        for (index, stock) in stocks.iter().enumerate() {
            for Provided { key, by, .. } in stock.provided.values().flatten() {
                // The files that no root reaches have the others' objects only as surroundings.
                if by.is_judged || stock.environment.is_root() {
                    let all = namesakes.entry((key.kind.clone(), key.name.clone())).or_default();
                    all.push((index, key.clone(), *by));
                }
            }
        }
        for all in namesakes.values_mut() {
            all.sort_by(|a, b| (a.0, &a.1).cmp(&(b.0, &b.1)));
        }
        let manifests = environments.iter().flat_map(|it| &it.manifests);
        let mut custom_resources = HashMap::<_, Vec<_>>::new();
        for it in manifests.filter(|it| is_unknown(&it.value)) {
            let ObjectKey { namespace, name, .. } = it.key();
            let is_unplaced = object::namespace(&it.origin.document.value).is_empty();
            let anywhere = is_unplaced.then(|| (String::new(), name.clone()));
            for key in anywhere.into_iter().chain([(namespace, name.replace('.', "-"))]) {
                custom_resources.entry(key).or_default().push(it);
            }
        }
        let roots = environments.iter().map(|it| Path::new(&it.name)).collect();
        Self { stocks, namesakes, custom_resources, roots, texts, in_texts: OnceCell::new() }
    }

    pub(super) fn namesakes(&self, key: &ObjectKey) -> &[Namesake<'a>] {
        self.namesakes.get(&(key.kind.clone(), key.name.clone())).map_or(&[], Vec::as_slice)
    }

    /// Whether a script or a chart's values have this word, and not just a note.
    pub(super) fn is_in_code(&self, word: &str) -> bool {
        self.text_with(word).is_some_and(|file| !walk::is_note(file))
    }

    pub(super) fn text_with(&self, word: &str) -> Option<&'a Path> {
        let index = self.in_texts.get_or_init(|| {
            let is_small = |file: &&PathBuf| {
                file.metadata().is_ok_and(|it| it.is_file() && it.len() < MAX_TEXT_BYTES)
            };
            let mut index = HashMap::new();
            for file in self.texts.iter().filter(is_small) {
                for word in words(&fs::read_to_string(file).unwrap_or_default()) {
                    index.entry(word.to_owned()).or_insert(file.as_path());
                }
            }
            index
        });
        index.get(word).copied()
    }
}

/// Its kind and its name as written, which overlays of a base and copies of a file have in common.
pub(super) fn identity(manifest: &Manifest) -> (&str, &str) {
    (object::text(&manifest.value["kind"]), object::name(&manifest.origin.document.value))
}

/// Whether Lanyard cannot tell what is made for it.
fn is_unknown(object: &Value) -> bool {
    let kind = TypeRef::of(object);
    built_in::kind(&kind).is_none()
        && kind.group() != api::GROUP
        && !PASSIVE.split(' ').any(|it| kind.kind.ends_with(it))
        && !deploy::gives_orders(object)
        && shipped::trackers_of(&kind).is_empty()
        && !made::is_maker(&kind, &[])
}

fn creates_secrets(rule: &Value) -> bool {
    let has =
        |field: &str, word: &str| items(&rule[field]).iter().any(|it| it == word || it == "*");
    has("apiGroups", "") && has("resources", "secrets") && has("verbs", "create")
}

/// What could be an object's name.
fn words(text: &str) -> impl Iterator<Item = &str> {
    let runs = text.split(|c: char| !c.is_ascii_alphanumeric() && !"-._".contains(c));
    runs.map(|it| it.trim_matches(['-', '.'])).filter(|it| !it.is_empty())
}

fn each_string<'a>(value: &'a Value, visit: &mut impl FnMut(&'a str)) {
    match value {
        Value::String(text) => visit(text),
        Value::Array(items) => items.iter().for_each(|item| each_string(item, visit)),
        Value::Object(fields) => fields.values().for_each(|field| each_string(field, visit)),
        _ => {}
    }
}

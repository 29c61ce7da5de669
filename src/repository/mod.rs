//! Finding the manifests among a repository's files, and what their tools will make of them.
//!
//! It builds nothing: it applies no patch, renders no chart and decrypts no value. Whatever it leaves
//! out, it lists with the reason.

mod content;
mod hidden;
mod kustomize;
pub(crate) mod made;
mod walk;

use std::{
    collections::HashSet,
    fs,
    io::{self, Read},
    path::{Path, PathBuf},
};

use serde_json::Value;
pub(crate) use walk::Exclusion;

use self::{content::Content, hidden::Hidden, kustomize::Kustomizations, made::StandIn};
use crate::{
    admission::Kinds,
    api::{ObjectKey, TypeRef, object},
    manifest::{self, Document},
};

const STANDARD_INPUT: &str = "-";

#[derive(Default)]
pub(crate) struct Repository {
    pub(crate) manifests: Vec<Manifest>,
    /// What exists although no manifest can be read for it.
    pub(crate) stand_ins: Vec<StandIn>,
    pub(crate) left_out: Vec<LeftOut>,
    /// One bad file does not hide what is wrong in the others.
    pub(crate) errors: Vec<String>,
}

pub(crate) struct Manifest {
    pub(crate) document: Document,
    /// Each namespace that a kustomization puts it in. `None` leaves it as written.
    namespaces: Vec<Option<String>>,
    default_namespace: String,
    hidden: Vec<Hidden>,
}

#[derive(serde::Serialize)]
pub(crate) struct LeftOut {
    /// A path, or a place in a file.
    pub(crate) what: String,
    pub(crate) reason: &'static str,
}

impl Repository {
    /// `namespace` is for what nothing puts in another.
    pub(crate) fn read(paths: &[PathBuf], exclusions: &[Exclusion], namespace: &str) -> Self {
        let mut repository = Self::default();
        let files = walk::find(paths, exclusions, &mut repository);
        let kustomizations = Kustomizations::read(&files);
        repository.stand_ins = kustomizations.generated(namespace);
        let named: HashSet<_> = paths.iter().collect();
        for file in &files {
            if let Some(reason) = kustomizations.use_of(file) {
                repository.leave_out(file.display(), reason);
                continue;
            }
            match Content::read(file, named.contains(file)) {
                Ok(Content::Other(reason)) => repository.leave_out(file.display(), reason),
                Ok(Content::Manifests(documents)) => {
                    let namespaces = kustomizations.namespaces_of(file);
                    let around = kustomizations.namespace_around(file);
                    for document in documents {
                        repository.add(
                            document,
                            &namespaces,
                            around.as_deref().unwrap_or(namespace),
                        );
                    }
                }
                Err(error) => repository.errors.push(error),
            }
        }
        repository
    }

    fn add(&mut self, mut document: Document, namespaces: &[Option<String>], default: &str) {
        let location = document.location();
        if let Some(reason) = content::configures_a_tool(&document.value) {
            return self.leave_out(location, reason);
        }
        let Some(hidden) = hidden::take(&mut document.value) else {
            let written = ObjectKey::of(&document.value);
            let own = if written.namespace.is_empty() { default } else { &written.namespace };
            self.stand_ins.extend(namespaces.iter().map(|namespace| StandIn {
                key: ObjectKey {
                    namespace: namespace.as_deref().unwrap_or(own).to_owned(),
                    ..written.clone()
                },
                file: Path::new(&*location.file).to_owned(),
            }));
            return self.leave_out(location, "SOPS has encrypted more than its values");
        };
        if !hidden.is_empty() {
            let reason = "they are encrypted, or filled in at deploy time";
            self.leave_out(format_args!("{location}: its values"), reason);
        }
        let (namespaces, default_namespace) = (namespaces.to_vec(), default.to_owned());
        self.manifests.push(Manifest { document, namespaces, default_namespace, hidden });
    }

    /// Whether the files were empty, as when the command that should have written them has failed.
    pub(crate) fn is_blank(&self) -> bool {
        self.manifests.is_empty() && self.left_out.iter().all(|it| it.reason == content::EMPTY)
    }

    fn leave_out(&mut self, what: impl std::fmt::Display, reason: &'static str) {
        self.left_out.push(LeftOut { what: what.to_string(), reason });
    }
}

impl Manifest {
    pub(crate) fn file(&self) -> PathBuf {
        Path::new(&*self.document.location().file).to_owned()
    }

    /// Such values are `null` in its objects.
    pub(crate) fn has_hidden_values(&self) -> bool {
        !self.hidden.is_empty()
    }

    /// The object as admission would see it, once for each of its namespaces.
    ///
    /// With `guesses_scope`, an unknown kind is in a namespace unless its name says otherwise.
    pub(crate) fn objects(
        &self,
        kinds: &Kinds,
        guesses_scope: bool,
    ) -> Result<Vec<Value>, manifest::Error> {
        let (written, default) = (&self.document.value, self.default_namespace.as_str());
        let kind = TypeRef::of(written);
        let is_namespaced = kinds.is_namespaced(&kind).unwrap_or_else(|| {
            !object::namespace(written).is_empty() || !content::seems_cluster_scoped(&kind)
        });
        let mut objects: Vec<Value> = Vec::new();
        for namespace in &self.namespaces {
            let lacks_one = guesses_scope && object::namespace(written).is_empty();
            let namespace = namespace.as_deref().or(lacks_one.then_some(default));
            let mut object = written.clone();
            if is_namespaced
                && let (Some(namespace), Some(Value::Object(metadata))) =
                    (namespace, object.get_mut("metadata"))
            {
                metadata.insert("namespace".to_owned(), namespace.into());
            }
            let mut object =
                kinds.prepare(object, default).map_err(|it| self.document.error(it))?;
            for Hidden { field, key } in &self.hidden {
                object[field][key] = Value::Null;
            }
            if objects.iter().all(|other| object::namespace(other) != object::namespace(&object)) {
                objects.push(object);
            }
        }
        Ok(objects)
    }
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

//! Objects on their way from the files to a cluster.

use std::{
    fmt::Display,
    path::{Path, PathBuf},
    rc::Rc,
};

use serde_json::Value;

use super::{LeftOut, content, files::Files, kustomize::Identity, unseen::Unseen};
use crate::{
    admission::Kinds,
    api::{ObjectKey, TypeRef, object},
    manifest::{self, Document, FieldPath, Location},
};

/// What comes of some files.
#[derive(Clone, Default)]
pub(super) struct Build {
    pub(super) manifests: Vec<Manifest>,
    pub(super) unseen: Vec<Unseen>,
    /// The kustomizations and the files of objects that went into it.
    pub(super) files: Vec<PathBuf>,
    /// What its kustomizations have under `configurations` and `vars`.
    pub(super) configurations: Vec<Value>,
    pub(super) lacks_patches: bool,
    pub(super) left_out: Vec<LeftOut>,
    pub(super) errors: Vec<String>,
}

/// Where something is written.
#[derive(Clone)]
pub(super) struct Origin {
    /// The real path.
    pub(super) file: Rc<Path>,
    pub(super) document: Rc<Document>,
    pub(super) at: FieldPath,
}

#[derive(Clone)]
pub(crate) struct Manifest {
    /// Builds share it until one of them changes it.
    pub(crate) value: Rc<Value>,
    pub(super) origin: Origin,
    pub(super) identity: Identity,
    /// False for one that only exists.
    pub(crate) is_judged: bool,
    /// For one that is left without a namespace.
    pub(super) default_namespace: Rc<str>,
    /// Whether Flux or Argo CD gives that.
    pub(super) has_destination: bool,
    /// The same for all that one tool applies at once.
    pub(super) batch: usize,
    /// What it was before its variables got their defaults, if no tool is known to fill them in.
    pub(super) unfilled: Option<Rc<Value>>,
}

impl Build {
    pub(super) fn absorb(&mut self, other: Self) {
        self.manifests.extend(other.manifests);
        self.unseen.extend(other.unseen);
        self.files.extend(other.files);
        for configuration in other.configurations {
            if !self.configurations.contains(&configuration) {
                self.configurations.push(configuration);
            }
        }
        self.lacks_patches |= other.lacks_patches;
        self.left_out.extend(other.left_out);
        self.errors.extend(other.errors);
    }

    /// The entries under one heading of the configurations.
    pub(super) fn configured(&self, heading: &str) -> Vec<Value> {
        self.configurations.iter().flat_map(|it| object::items(&it[heading])).cloned().collect()
    }

    /// Adds the objects of a file. Unless it `is_named`, it may turn out to be something else.
    pub(super) fn read(&mut self, files: &Files, file: &Path, is_named: bool) {
        self.files.push(file.to_owned());
        let content = files.content(file);
        let is_judged = !files.is_excluded(file);
        match (content.doubt.filter(|_| !is_named), content.objects()) {
            (Some(_), _) | (_, Err(_)) if !is_judged => {}
            (Some(reason), _) => self.leave_out(files.spelling(file).display(), reason),
            (None, Err(error)) => self.errors.push(error),
            (None, Ok(documents)) => {
                let origins = documents.iter().map(|document| Origin::of(file, document));
                self.manifests.extend(origins.map(|origin| Manifest {
                    is_judged,
                    ..Manifest::new(origin.document.value.clone(), origin)
                }));
            }
        }
    }

    pub(super) fn leave_out(&mut self, what: impl Display, reason: &'static str) {
        self.left_out.push(LeftOut { what: what.to_string(), reason });
    }
}

impl Origin {
    pub(super) fn of(file: &Path, document: &Rc<Document>) -> Self {
        Self { file: file.into(), document: document.clone(), at: FieldPath::default() }
    }

    pub(super) fn key(&self, key: &str) -> Self {
        Self { at: self.at.key(key), ..self.clone() }
    }

    pub(super) fn index(&self, index: usize) -> Self {
        Self { at: self.at.index(index), ..self.clone() }
    }

    pub(super) fn location(&self) -> Location {
        self.document.locate(&self.at)
    }

    pub(super) fn error(&self, cause: impl Display) -> String {
        self.document.error(self.at.error(cause)).to_string()
    }
}

impl Manifest {
    pub(super) fn new(value: Value, origin: Origin) -> Self {
        Self {
            value: Rc::new(value),
            origin,
            identity: Identity::default(),
            is_judged: true,
            default_namespace: "".into(),
            has_destination: false,
            batch: 0,
            unfilled: None,
        }
    }

    pub(super) fn edit(&mut self) -> &mut Value {
        Rc::make_mut(&mut self.value)
    }

    /// The real path.
    pub(crate) fn file(&self) -> &Path {
        &self.origin.file
    }

    pub(crate) fn location(&self) -> Location {
        self.origin.location()
    }

    pub(crate) fn error(&self, error: manifest::FieldError) -> manifest::Error {
        let in_document = self.origin.document.error(error);
        if self.origin.at.is_root() {
            in_document
        } else {
            manifest::Error { location: self.location(), ..in_document }
        }
    }

    /// Whether the repository says which namespace it is in.
    pub(super) fn is_placed(&self) -> bool {
        self.has_destination || !object::namespace(&self.value).is_empty()
    }

    /// As if its kind had a namespace.
    pub(super) fn key(&self) -> ObjectKey {
        let mut key = ObjectKey::of(&self.value);
        if key.namespace.is_empty() {
            key.namespace = self.default_namespace.to_string();
        }
        key
    }

    /// The object as admission would see it.
    ///
    /// With `guesses_scope`, an unknown kind is in a namespace unless its name says otherwise.
    pub(crate) fn object(
        &self,
        kinds: &Kinds,
        guesses_scope: bool,
    ) -> Result<Value, manifest::Error> {
        let mut object = Value::clone(&self.value);
        let kind = TypeRef::of(&object);
        // kustomize gives a namespace to every kind that it does not know.
        let is_written = !object::namespace(&self.origin.document.value).is_empty();
        if kinds.is_namespaced(&kind).is_none() && !is_written {
            if content::seems_cluster_scoped(&kind) {
                object::drop_metadata(&mut object, &["namespace"]);
            } else if guesses_scope
                && let Some(Value::Object(metadata)) = object.get_mut("metadata")
            {
                metadata.insert("namespace".to_owned(), self.key().namespace.into());
            }
        }
        kinds.prepare(object, &self.default_namespace).map_err(|error| self.error(error))
    }

    /// Puts the variables back that only a guess has filled in, unless a mutation wrote there.
    pub(crate) fn unfill(&self, mutated: &mut Value) {
        let Some(unfilled) = &self.unfilled else { return };
        for change in json_patch::diff(&self.value, unfilled).0 {
            let at = change.path().as_str();
            if let (Some(now), Some(written)) = (mutated.pointer_mut(at), unfilled.pointer(at))
                && self.value.pointer(at) == Some(now)
            {
                now.clone_from(written);
            }
        }
    }
}

//! A repository's files. Each goes by its real path, is read once, and is shown as the user spells it.

use std::{
    cell::RefCell,
    collections::{HashMap, HashSet},
    path::{Path, PathBuf},
    rc::Rc,
};

use super::{Exclusion, STANDARD_INPUT, content::Content, kustomize, walk};

#[derive(Default)]
pub(super) struct Files {
    /// In the order of the report.
    pub(super) inputs: Vec<PathBuf>,
    /// The scripts and notes beside them, as the user spells them.
    pub(super) scripts: Vec<PathBuf>,
    /// Those on the command line, which must be manifests.
    pub(super) named: HashSet<PathBuf>,
    /// Of the inputs, their folders, and what is excluded among them.
    spellings: HashMap<PathBuf, PathBuf>,
    excluded: HashSet<PathBuf>,
    exclusions: Vec<Exclusion>,
    working_folder: PathBuf,
    contents: RefCell<HashMap<PathBuf, Rc<Content>>>,
}

/// Without links, `.` and `..`. What is no file, such as a pipe, stays as it is.
pub(super) fn real(path: &Path) -> PathBuf {
    let found = if path == STANDARD_INPUT { None } else { path.canonicalize().ok() };
    found.unwrap_or_else(|| path.to_owned())
}

impl Files {
    pub(super) fn new(exclusions: &[Exclusion]) -> Self {
        let working_folder = real(Path::new("."));
        Self { exclusions: exclusions.to_vec(), working_folder, ..Self::default() }
    }

    pub(super) fn add(&mut self, file: PathBuf, spelling: PathBuf) {
        self.inputs.push(file.clone());
        self.spellings.insert(file, spelling);
    }

    pub(super) fn add_folder(&mut self, folder: PathBuf, spelling: PathBuf) {
        self.spellings.insert(folder, spelling);
    }

    pub(super) fn exclude(&mut self, path: PathBuf, spelling: PathBuf) {
        // Excluding a link says nothing of what it leads to.
        if !spelling.is_symlink() {
            self.excluded.insert(path.clone());
            self.spellings.entry(path).or_insert(spelling);
        }
    }

    pub(super) fn spelling(&self, path: &Path) -> PathBuf {
        let known = path.ancestors().find_map(|above| {
            let spelling = self.spellings.get(above)?;
            Some(spelling.components().chain(path.strip_prefix(above).ok()?.components()).collect())
        });
        known.unwrap_or_else(|| path.strip_prefix(&self.working_folder).unwrap_or(path).to_owned())
    }

    /// A kustomization may still need it. It then exists, but is not judged.
    pub(super) fn is_excluded(&self, path: &Path) -> bool {
        let within = path.strip_prefix(&self.working_folder).unwrap_or(Path::new(""));
        path.ancestors().any(|above| self.excluded.contains(above))
            || within.ancestors().any(|above| self.exclusions.iter().any(|it| it.covers(above)))
    }

    pub(super) fn content(&self, file: &Path) -> Rc<Content> {
        let mut contents = self.contents.borrow_mut();
        let read = || Rc::new(Content::read(&self.spelling(file)));
        contents.entry(file.to_owned()).or_insert_with(read).clone()
    }

    /// The YAML files that are no manifests, the scripts, and last the notes.
    pub(super) fn texts(&self) -> Vec<PathBuf> {
        let is_text = |file: &&PathBuf| {
            file.extension().is_some_and(|it| it != "json")
                && !kustomize::has_its_name(file)
                && self.contents.borrow().get(*file).is_none_or(|it| it.is_no_manifest())
        };
        let others = self.inputs.iter().filter(is_text).map(|file| self.spelling(file));
        let mut all: Vec<_> = others.chain(self.scripts.iter().cloned()).collect();
        all.sort_by_key(|file| walk::is_note(file));
        all
    }

    /// The folder that a deployer in `file` means by `path`, which starts at the repository's top.
    ///
    /// Outside Git the top is not known, and may be any folder from which `path` leads to an input.
    pub(super) fn locate(&self, file: &Path, path: &str) -> Option<PathBuf> {
        let path = path.trim_start_matches('/');
        let above: Vec<_> = file.ancestors().skip(1).collect();
        let top = above.iter().find(|folder| folder.join(".git").exists());
        let under_git = top.map(|top| (top, real(&top.join(path))));
        let under_git =
            under_git.filter(|(top, folder)| folder.is_dir() && folder.starts_with(top));
        under_git.map(|(_, folder)| folder).or_else(|| {
            let mut folders = above.iter().rev().map(|top| real(&top.join(path)));
            folders.find(|folder| self.spellings.contains_key(folder) && folder.is_dir())
        })
    }
}

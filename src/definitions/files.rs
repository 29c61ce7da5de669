//! The definitions that come from files, and their reloading.

mod defaults;
pub(crate) mod search;

use std::{
    collections::{BTreeMap, BTreeSet},
    io,
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
    time::Duration,
};

use tokio::sync::watch;

use crate::{
    admission::{Definitions, Source},
    api::TypeRef,
    manifest::{self, Document},
};

const DEFAULT_FOLDER: &str = "policies";
/// Polling sees through the symlink swaps of a mounted ConfigMap, which file events do not.
const POLL_INTERVAL: Duration = Duration::from_millis(500);

/// Inode, size, and times of change: enough to tell that a file was written or replaced.
type Version = Option<[i128; 4]>;
/// The files in their order, or why they cannot be listed.
type Listing = Result<Vec<(PathBuf, Version)>, String>;

#[derive(Debug, thiserror::Error)]
pub(crate) enum FileError {
    #[error("{}: {}", .0.display(), .1)]
    Unreadable(PathBuf, io::Error),
    #[error(transparent)]
    Document(#[from] manifest::Error),
}

pub(crate) struct FileSource {
    paths: Vec<PathBuf>,
    /// The listing that was last acted on.
    listing: Listing,
    /// The last good content of each file.
    sources: BTreeMap<PathBuf, Vec<Source>>,
    built_in: Vec<Source>,
    definitions: Definitions,
}

impl FileSource {
    /// Any bad document is an error.
    /// With `has_defaults`, no paths stand for the folder `policies`, or else the built-in policies.
    pub(crate) fn open(mut paths: Vec<PathBuf>, has_defaults: bool) -> Result<Self, FileError> {
        let mut built_in = Vec::new();
        if has_defaults && paths.is_empty() {
            if Path::new(DEFAULT_FOLDER).exists() {
                paths.push(DEFAULT_FOLDER.into());
            } else {
                for (name, text) in defaults::POLICIES {
                    built_in.extend(sources_of(manifest::parse(name, text.as_bytes())?)?);
                }
            }
        }
        let listing = with_versions(search::find(&paths)?);
        let sources = listing.iter().map(|(path, _)| Ok((path.clone(), read_sources(path)?)));
        let sources = sources.collect::<Result<_, FileError>>()?;
        let mut library = Self {
            paths,
            listing: Ok(listing),
            sources,
            built_in,
            definitions: Definitions::default(),
        };
        library.link()?;
        Ok(library)
    }

    pub(crate) fn expanding_pod_templates(mut self, for_all: bool) -> Self {
        self.definitions.expands_pod_templates = for_all;
        self
    }

    pub(crate) fn definitions(&self) -> &Definitions {
        &self.definitions
    }

    /// Publishes the definitions whenever the files change.
    pub(crate) async fn follow(self, published: watch::Sender<Definitions>) {
        let receivers = published.clone();
        // Reading and compiling block, and must not hold up a review.
        if !self.paths.is_empty() {
            std::thread::spawn(move || self.poll(&published));
        }
        receivers.closed().await;
    }

    fn poll(mut self, published: &watch::Sender<Definitions>) {
        let mut previous = self.listing.clone();
        while !published.is_closed() {
            std::thread::sleep(POLL_INTERVAL);
            let listing =
                search::find(&self.paths).map(with_versions).map_err(|error| error.to_string());
            // A file that is being written may be empty or cut short, and still parse.
            let is_settled = std::mem::replace(&mut previous, listing.clone()) == listing;
            if is_settled && listing != self.listing && self.reload(listing) {
                published.send_replace(self.definitions.clone());
            }
        }
    }

    /// Returns whether the definitions were replaced. One bad file does not hold the others back.
    fn reload(&mut self, listing: Listing) -> bool {
        let report = |cause: &dyn ToString| {
            tracing::error!(
                cause = cause.to_string(),
                "cannot reload; the last good version stays in force"
            );
        };
        let before = std::mem::replace(&mut self.listing, listing).unwrap_or_default();
        let files = match &self.listing {
            Ok(files) => files,
            Err(cause) => {
                report(cause);
                return false;
            }
        };
        self.sources.retain(|path, _| files.iter().any(|(listed, _)| listed == path));
        for (path, _) in files.iter().filter(|file| !before.contains(file)) {
            match read_sources(path) {
                Ok(sources) => _ = self.sources.insert(path.clone(), sources),
                Err(cause) => report(&cause),
            }
        }
        self.link().inspect_err(|cause| report(cause)).is_ok()
    }

    fn link(&mut self) -> Result<(), FileError> {
        let files = self.listing.iter().flatten();
        let sources: Vec<_> = files
            .filter_map(|(path, _)| self.sources.get(path))
            .flatten()
            .chain(&self.built_in)
            .collect();
        let (definitions, warnings) = Definitions::link(&sources)?;
        for warning in warnings {
            tracing::warn!("{}", warning.to_string().replace(char::is_control, " "));
        }
        let expands_pod_templates = self.definitions.expands_pod_templates;
        self.definitions = Definitions { expands_pod_templates, ..definitions };
        Ok(())
    }
}

fn read_sources(path: &Path) -> Result<Vec<Source>, FileError> {
    sources_of(search::read(path)?)
}

fn sources_of(documents: Vec<Document>) -> Result<Vec<Source>, FileError> {
    let mut sources = Vec::new();
    for document in documents {
        if let Some(source) = Source::read(&document)? {
            sources.push(source);
        } else {
            let (location, kind) = (document.location(), TypeRef::of(&document.value));
            let text =
                format!("{location}: skipping a {kind}, which is neither a policy nor a Tracker");
            tracing::warn!("{}", text.replace(char::is_control, " "));
        }
    }
    Ok(sources)
}

fn with_versions(files: Vec<PathBuf>) -> Vec<(PathBuf, Version)> {
    let version = |path: &Path| {
        let file = path.metadata().ok()?;
        Some([file.ino().into(), file.len().into(), file.ctime().into(), file.ctime_nsec().into()])
    };
    // A file may be named twice: by itself, and through its folder.
    let mut seen = BTreeSet::new();
    let distinct = files.into_iter().filter(|path| seen.insert(path.clone()));
    distinct.map(|path| (path.clone(), version(&path))).collect()
}

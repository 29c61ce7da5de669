//! Finding and reading manifest files.

use std::{
    fs,
    path::{Path, PathBuf},
};

use super::Error;
use crate::manifest::{self, Document};

/// The files that `paths` name: a file itself, or the manifests directly in a folder, by name.
pub(crate) fn find(paths: &[PathBuf]) -> Result<Vec<PathBuf>, Error> {
    let mut files = Vec::new();
    for path in paths {
        let failed = |cause| Error::File(path.clone(), cause);
        if !fs::metadata(path).map_err(failed)?.is_dir() {
            files.push(path.clone());
            continue;
        }
        let entries =
            fs::read_dir(path).and_then(|entries| entries.map(|entry| Ok(entry?.path())).collect());
        let mut entries: Vec<PathBuf> = entries.map_err(failed)?;
        entries.retain(|entry| is_manifest(entry) && !entry.is_dir());
        entries.sort();
        files.append(&mut entries);
    }
    Ok(files)
}

pub(crate) fn read(path: &Path) -> Result<Vec<Document>, Error> {
    let bytes = fs::read(path).map_err(|cause| Error::File(path.to_owned(), cause))?;
    Ok(manifest::parse(&path.to_string_lossy(), &bytes)?)
}

/// Hidden files are editors' and kubelet's; a kustomization is not an object.
fn is_manifest(path: &Path) -> bool {
    let name = path
        .file_name()
        .unwrap_or_default()
        .to_string_lossy()
        .to_lowercase();
    let (stem, extension) = name.rsplit_once('.').unwrap_or_default();
    matches!(extension, "yaml" | "yml" | "json")
        && !name.starts_with('.')
        && stem != "kustomization"
}

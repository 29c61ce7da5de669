//! Finding and reading manifest files.

use std::{
    fs,
    path::{Path, PathBuf},
};

use super::FileError;
use crate::manifest::{self, Document};

/// The files that `paths` name: a file itself, or the manifests directly in a folder, by name.
pub(crate) fn find(paths: &[PathBuf]) -> Result<Vec<PathBuf>, FileError> {
    search(paths, is_manifest, false)
}

/// The same for the `wanted` files in folders and all their subfolders.
pub(crate) fn find_deep(
    paths: &[PathBuf],
    wanted: fn(&Path) -> bool,
) -> Result<Vec<PathBuf>, FileError> {
    search(paths, wanted, true)
}

fn search(
    paths: &[PathBuf],
    wanted: fn(&Path) -> bool,
    descend: bool,
) -> Result<Vec<PathBuf>, FileError> {
    let mut files = Vec::new();
    for path in paths {
        if !path.is_dir() {
            files.push(path.clone());
            continue;
        }
        let mut entries = entries(path, wanted, descend)?;
        // A link to a folder may lead in a circle.
        entries.retain(|entry| !(entry.is_dir() && entry.is_symlink()));
        files.extend(search(&entries, wanted, descend)?);
    }
    Ok(files)
}

/// The `wanted` files in a folder and, `with_folders`, its subfolders, by name.
pub(crate) fn entries(
    folder: &Path,
    wanted: fn(&Path) -> bool,
    with_folders: bool,
) -> Result<Vec<PathBuf>, FileError> {
    let entries =
        fs::read_dir(folder).and_then(|entries| entries.map(|entry| Ok(entry?.path())).collect());
    let mut entries: Vec<PathBuf> =
        entries.map_err(|cause| FileError::Unreadable(folder.to_owned(), cause))?;
    // Hidden entries are Git's, editors' and kubelet's.
    entries.retain(|entry| {
        !file_name(entry).starts_with('.')
            && if entry.is_dir() { with_folders } else { wanted(entry) }
    });
    entries.sort();
    Ok(entries)
}

pub(crate) fn read(path: &Path) -> Result<Vec<Document>, FileError> {
    let bytes = fs::read(path).map_err(|cause| FileError::Unreadable(path.to_owned(), cause))?;
    Ok(manifest::parse(&path.to_string_lossy(), &bytes)?)
}

/// Whether it is YAML or JSON.
pub(crate) fn is_data(path: &Path) -> bool {
    stem(path).is_some()
}

/// A kustomization is not an object.
fn is_manifest(path: &Path) -> bool {
    stem(path).is_some_and(|stem| stem != "kustomization") && !is_test(path)
}

pub(crate) fn is_test(path: &Path) -> bool {
    stem(path).is_some_and(|stem| stem.rsplit_once('.').is_some_and(|(_, last)| last == "test"))
}

/// The name of a YAML or JSON file without its extension.
fn stem(path: &Path) -> Option<String> {
    let name = file_name(path);
    let (stem, extension) = name.rsplit_once('.')?;
    matches!(extension, "yaml" | "yml" | "json").then(|| stem.to_owned())
}

fn file_name(path: &Path) -> String {
    path.file_name().unwrap_or_default().to_string_lossy().to_lowercase()
}

//! Listing the files to read.

use std::{
    collections::HashSet,
    path::{Path, PathBuf},
    str::FromStr,
};

use glob::{MatchOptions, Pattern};

use super::{Repository, kustomize};
use crate::definitions::search;

/// A pattern for the end of a path, such as `vendor` or `apps/*/test.yaml`.
#[derive(Clone)]
pub(crate) struct Exclusion(Pattern);

impl FromStr for Exclusion {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let text = text.trim_start_matches("./").trim_matches('/');
        if text.is_empty() {
            return Err("must be a path or a pattern");
        }
        Pattern::new(&format!("**/{text}")).map(Self).map_err(|error| error.msg)
    }
}

impl Exclusion {
    fn covers(&self, path: &Path) -> bool {
        let options = MatchOptions { require_literal_separator: true, ..MatchOptions::new() };
        self.0.matches_path_with(&path.components().collect::<PathBuf>(), options)
    }
}

/// Each named file, and the YAML and JSON files in each named folder and below. None comes twice.
pub(super) fn find(
    paths: &[PathBuf],
    exclusions: &[Exclusion],
    repository: &mut Repository,
) -> Vec<PathBuf> {
    let reason_against = |path: &Path| {
        if exclusions.iter().any(|exclusion| exclusion.covers(path)) {
            Some("--exclude names it")
        } else {
            is_chart_templates(path).then_some("it is a chart's; check what `helm template` prints")
        }
    };
    let (mut files, mut seen, mut waiting) = (Vec::new(), HashSet::new(), Vec::new());
    for named in paths {
        // What is above the working folder is no part of the repository.
        let depth = if named.is_relative() { usize::MAX } else { 1 };
        match named.ancestors().take(depth).find_map(reason_against) {
            Some(reason) => repository.leave_out(named.display(), reason),
            None => waiting.push(named.clone()),
        }
        while let Some(path) = waiting.pop() {
            if let Some(reason) = reason_against(&path) {
                repository.leave_out(path.display(), reason);
            } else if path.is_dir() {
                let is_wanted = |it: &Path| search::is_data(it) || kustomize::has_its_name(it);
                match search::entries(&path, is_wanted, true) {
                    Ok(entries) => waiting.extend(entries.into_iter().rev()),
                    Err(error) => repository.errors.push(error.to_string()),
                }
            } else if seen.insert(path.clone()) {
                files.push(path);
            }
        }
    }
    files
}

fn is_chart_templates(path: &Path) -> bool {
    path.ends_with("templates") && path.with_file_name("Chart.yaml").is_file()
}

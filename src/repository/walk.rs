//! Listing the files to read.

use std::{
    collections::{HashSet, VecDeque},
    path::{Path, PathBuf},
    str::FromStr,
};

use glob::{MatchOptions, Pattern};

use super::{
    Build,
    files::{Files, real},
    kustomize,
};
use crate::definitions::search;

/// The endings and names of the files in which programs and people are told to make a Secret.
const SCRIPTS: &str = "sh bash ps1 py mk just tf tofu j2 tpl tmpl tftpl md Makefile justfile";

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
    pub(super) fn covers(&self, path: &Path) -> bool {
        let options = MatchOptions { require_literal_separator: true, ..MatchOptions::new() };
        self.0.matches_path_with(&path.components().collect::<PathBuf>(), options)
    }
}

/// Each named file, and the YAML and JSON files in each named folder and below. None comes twice.
pub(super) fn find(paths: &[PathBuf], exclusions: &[Exclusion], report: &mut Build) -> Files {
    let reason_against = |path: &Path| {
        if exclusions.iter().any(|exclusion| exclusion.covers(path)) {
            Some("--exclude names it")
        } else {
            is_chart_templates(path).then_some("it is a chart's; check what `helm template` prints")
        }
    };
    let mut files = Files::new(exclusions);
    let mut seen = HashSet::new();
    // Links wait for the rest, so that a folder goes by its own name.
    let mut starts: VecDeque<_> = paths.iter().map(|path| (path.clone(), true)).collect();
    while let Some((start, is_named)) = starts.pop_front() {
        // What is above the working folder is no part of the repository.
        let depth = if start.is_relative() { usize::MAX } else { 1 };
        let mut waiting =
            vec![(start.ancestors().take(depth).find_map(reason_against), start.clone())];
        while let Some((objection, path)) = waiting.pop() {
            let is_link = path.is_symlink() && path.is_dir() && !(is_named && path == start);
            let target = real(&path);
            if let Some(reason) = objection {
                report.leave_out(path.display(), reason);
                files.exclude(target, path);
            } else if is_link && path != start {
                starts.push_back((path, false));
            } else if is_link && path.parent().is_some_and(|it| real(it).starts_with(&target)) {
                report.leave_out(path.display(), "it is a link to a folder that holds it");
            } else if !seen.insert(target.clone()) {
                if is_link {
                    report
                        .leave_out(path.display(), "it is a link to a folder that is read anyway");
                }
            } else if path.is_dir() {
                let is_wanted =
                    |it: &Path| search::is_data(it) || kustomize::has_its_name(it) || is_script(it);
                match search::entries(&path, is_wanted, true) {
                    Ok(all) => {
                        let (scripts, all): (Vec<_>, Vec<_>) =
                            all.into_iter().partition(|it| is_script(it) && !it.is_dir());
                        files
                            .scripts
                            .extend(scripts.into_iter().filter(|it| reason_against(it).is_none()));
                        waiting.extend(all.into_iter().rev().map(|it| (reason_against(&it), it)));
                    }
                    Err(error) => report.errors.push(error.to_string()),
                }
                files.add_folder(target, path);
            } else {
                files.add(target, path);
            }
        }
    }
    files.named = paths.iter().map(|path| real(path)).collect();
    files
}

fn is_script(path: &Path) -> bool {
    let last = path.extension().or(path.file_name()).unwrap_or_default();
    SCRIPTS.split(' ').any(|it| last.eq_ignore_ascii_case(it))
}

pub(super) fn is_note(path: &Path) -> bool {
    path.extension().is_some_and(|it| it.eq_ignore_ascii_case("md"))
}

fn is_chart_templates(path: &Path) -> bool {
    path.ends_with("templates") && path.with_file_name("Chart.yaml").is_file()
}

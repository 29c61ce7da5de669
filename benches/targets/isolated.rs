//! Running a benchmark beside a real peer from the folder `LANYARD_PEERS`.

use std::{
    env,
    path::{Path, PathBuf},
};

use crate::support::{
    installed::manifest_in,
    node::{Isolation, PEERS},
    report_skip,
};

pub(crate) fn is_isolated() -> bool {
    env::var_os("LANYARD_ISOLATED").is_some()
}

/// The peers listen on every address. So this runs the benchmark `name` again in a network with no
/// way out, and only there calls `benchmark`. The first of the `programs` has a manifest.
pub(crate) fn isolated(
    name: &str,
    programs: &[&str],
    corpus: Option<&Path>,
    benchmark: impl FnOnce(),
) {
    if is_isolated() {
        return benchmark();
    }
    let files = format!("{} and {}.yaml", programs.join(", "), programs[0]);
    let has_all = |folder: &PathBuf| {
        programs.iter().all(|it| folder.join(it).exists())
            && manifest_in(folder, programs[0]).exists()
    };
    let Some(peers) = env::var_os(PEERS).map(PathBuf::from).filter(has_all) else {
        return report_skip(&format!("{PEERS} names no folder with {files}"));
    };
    let mut isolation = match Isolation::new() {
        Ok(isolation) => isolation,
        Err(reason) => return report_skip(&reason),
    };
    isolation.provide(PEERS, peers);
    if let Some(corpus) = corpus {
        isolation.provide("LANYARD_CORPUS", corpus);
    }
    assert!(isolation.this_program().arg(name).status().unwrap().success(), "{name} failed");
}

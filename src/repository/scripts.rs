//! The Secrets and ConfigMaps that a repository's scripts make. Their text is searched, never run.

use std::{
    collections::HashSet,
    fs,
    path::{Path, PathBuf},
};

use regex::Regex;

use super::kustomize;
use crate::definitions::search;

/// Those of the files to search besides YAML and JSON. Prose is for people, who work by hand.
const ENDINGS: [&str; 12] =
    ["sh", "bash", "ps1", "py", "mk", "just", "tf", "tofu", "j2", "tpl", "tmpl", "tftpl"];
const MAX_BYTES: u64 = 1 << 20;

const COMMAND: &str = r#"create\s+(?:(?<secret>secret)\s+(?:generic|tls|docker-registry|git|helm|oci)|configmap|cm)\s+(?:(?:-n|--namespace)\s+\S+\s+|-\S+\s+)*["']?(?<name>[a-z0-9][a-z0-9.-]*)["']?\s"#;
const TERRAFORM: &str = r#"resource\s+"kubernetes_(?:(?<secret>secret)|config_map)(?:_v1)?"[^{]*\{(?s:.*?)metadata\s*\{(?s:.*?)\sname\s*=\s*(?:"(?<name>[^"]*)")?"#;
/// As in a here-document, a playbook or a template.
const MANIFEST: &str = r#"(?m)^(?<indent>[ \t]*)kind: (?:(?<secret>Secret)|ConfigMap)\s+(?:(?:apiVersion|type): .*\s+)*metadata:\s+(?:.*\s+){0,8}?name: ["']?(?<name>[^\s"']+)"#;

pub(super) fn is_script(path: &Path) -> bool {
    let last = path.extension().or(path.file_name()).unwrap_or_default();
    ENDINGS.iter().chain(&["Makefile", "justfile"]).any(|it| last.eq_ignore_ascii_case(it))
}

/// The kind and name of each. The namespace is too often a variable to go by.
pub(super) fn made_by(files: &[PathBuf]) -> HashSet<(String, String)> {
    let patterns: Vec<_> =
        [COMMAND, TERRAFORM, MANIFEST].into_iter().flat_map(Regex::new).collect();
    let is_small =
        |file: &Path| file.metadata().is_ok_and(|it| it.is_file() && it.len() < MAX_BYTES);
    let mut made = HashSet::new();
    for file in files.iter().filter(|it| is_small(it) && !kustomize::has_its_name(it)) {
        let text = fs::read_to_string(file).unwrap_or_default();
        let code = text.lines().filter(|line| !line.trim_start().starts_with('#'));
        let code: String = code.flat_map(|line| [line.trim_end_matches('\\'), "\n"]).collect();
        for found in patterns.iter().flat_map(|pattern| pattern.captures_iter(&code)) {
            let is_manifest =
                search::is_data(file) && found.name("indent").is_some_and(|it| it.is_empty());
            if let Some(name) = found.name("name").filter(|_| !is_manifest) {
                let kind = if found.name("secret").is_some() { "Secret" } else { "ConfigMap" };
                made.insert((kind.to_owned(), name.as_str().to_owned()));
            }
        }
    }
    made
}

//! The rules of the source tree that the compiler does not check.

use std::{fs, path::Path, process::Command};

use syn::{Item, UseTree, visit::Visit};

use crate::support::{project_path, run};

/// A module imports only from the rows after its own.
const ROWS: [&[&str]; 10] = [
    &["cli"],
    &["runtime"],
    &["audit", "ops", "repository"],
    &["definitions", "webhook", "reconcile"],
    &["cluster"],
    &["admission"],
    &["import"],
    &["policy", "tracking"],
    &["cel", "api", "manifest"],
    &["labels", "compact", "quantity"],
];
const FIRST_ROW_WITHOUT_IO: usize = 5;
const EFFECTS: [&str; 11] = [
    "async",
    "tokio",
    "kube",
    "std::fs",
    "std::env",
    "std::process",
    "TcpStream",
    "Timestamp::now",
    "Zoned::now",
    "Instant::now",
    "SystemTime::now",
];

/// Every path that a file imports or spells out, but for those in its tests.
#[derive(Default)]
struct Paths(Vec<String>);

impl Paths {
    fn of(source: &str) -> Vec<String> {
        let mut paths = Self::default();
        paths.visit_file(&syn::parse_file(source).unwrap());
        paths.0
    }

    fn import(&mut self, prefix: &str, tree: &UseTree) {
        match tree {
            UseTree::Path(path) => self.import(&format!("{prefix}{}::", path.ident), &path.tree),
            UseTree::Group(group) => group.items.iter().for_each(|item| self.import(prefix, item)),
            UseTree::Name(syn::UseName { ident })
            | UseTree::Rename(syn::UseRename { ident, .. }) => {
                self.0.push(format!("{prefix}{ident}"));
            }
            UseTree::Glob(_) => self.0.push(format!("{prefix}*")),
        }
    }
}

impl Visit<'_> for Paths {
    fn visit_item(&mut self, item: &Item) {
        match item {
            Item::Use(import) => self.import("", &import.tree),
            Item::Mod(module) if module.ident == "tests" => {}
            _ => syn::visit::visit_item(self, item),
        }
    }

    fn visit_path(&mut self, path: &syn::Path) {
        let segments: Vec<_> = path.segments.iter().map(|it| it.ident.to_string()).collect();
        self.0.push(segments.join("::"));
        syn::visit::visit_path(self, path);
    }

    fn visit_signature(&mut self, signature: &syn::Signature) {
        self.0.extend(signature.asyncness.map(|_| "async".to_owned()));
        syn::visit::visit_signature(self, signature);
    }

    /// `pub(in crate::tracking)` imports nothing.
    fn visit_visibility(&mut self, _: &syn::Visibility) {}
}

fn paths_in(place: &Path) -> Vec<String> {
    if place.file_stem().unwrap() == "tests" {
        Vec::new()
    } else if place.is_dir() {
        fs::read_dir(place).unwrap().flat_map(|entry| paths_in(&entry.unwrap().path())).collect()
    } else if place.extension().is_some_and(|it| it == "rs") {
        Paths::of(&fs::read_to_string(place).unwrap())
    } else {
        Vec::new()
    }
}

#[test]
fn paths_are_found_in_nested_imports_and_in_code() {
    let source =
        "use std::{fs, io::{Read as _}}; async fn f() { a::B::now(); } mod tests { use x; }";
    assert_eq!(Paths::of(source), ["std::fs", "std::io::Read", "async", "a::B::now"]);
}

#[test]
fn imports_go_one_way_and_the_core_does_no_io() {
    for entry in fs::read_dir(project_path("src")).unwrap() {
        let place = entry.unwrap().path();
        let module = place.file_stem().unwrap().to_str().unwrap();
        if ["lib", "main"].contains(&module) {
            continue;
        }
        let row = ROWS.iter().position(|row| row.contains(&module));
        let row = row.unwrap_or_else(|| panic!("{module} is in no row"));
        let below = ROWS[row + 1..].concat();
        for path in paths_in(&place) {
            if let Some(imported) =
                path.strip_prefix("crate::").and_then(|it| it.split("::").next())
            {
                assert!(imported == module || below.contains(&imported), "{module} imports {path}");
            }
            let uses = |effect: &&str| format!("::{path}::").contains(&format!("::{effect}::"));
            assert!(
                row < FIRST_ROW_WITHOUT_IO || !EFFECTS.iter().any(uses),
                "{module} uses {path}"
            );
        }
    }
}

#[test]
fn the_labels_alone_take_few_crates() {
    let mut cargo = Command::new(env!("CARGO"));
    cargo.args(["tree", "--frozen", "--no-default-features", "--edges=no-dev", "--prefix=none"]);
    let tree = run(cargo.current_dir(project_path("")), "").ok();
    assert!(tree.lines().count() < 30, "{tree}");
}

//! The rules of the source tree that the compiler does not check.

use std::{fs, path::Path};

use crate::support::project_path;

/// A module imports only from the rows after its own.
const ROWS: [&[&str]; 7] = [
    &["cli"],
    &["runtime"],
    &["webhook", "reconcile"],
    &["cluster"],
    &["admission"],
    &["policy", "tracking"],
    &["cel", "api", "manifest"],
];
const FIRST_ROW_WITHOUT_IO: usize = 4;

fn source_of(path: &Path) -> String {
    if path.is_file() {
        // Tests may read files.
        let source = fs::read_to_string(path).unwrap();
        return source.split("#[cfg(test)]\nmod tests {").next().unwrap().to_owned();
    }
    let entries = fs::read_dir(path).unwrap().map(|entry| entry.unwrap().path());
    entries
        .filter(|entry| entry.file_stem().unwrap() != "tests")
        .map(|entry| source_of(&entry))
        .collect()
}

/// The first segment of each path that starts with `crate::`, through one level of braces.
fn imported_modules(source: &str) -> Vec<String> {
    let word = |text: &str| {
        text.trim_start()
            .chars()
            .take_while(|c| c.is_alphanumeric() || *c == '_')
            .collect::<String>()
    };
    let mut modules = Vec::new();
    for rest in source.split("crate::").skip(1) {
        let mut depth = 0;
        modules.push(word(rest));
        for (index, character) in rest.char_indices() {
            depth += i32::from(character == '{') - i32::from(character == '}');
            match (depth, character) {
                (0, _) => break,
                (1, '{' | ',') => modules.push(word(&rest[index + 1..])),
                _ => {}
            }
        }
    }
    modules.retain(|module| !module.is_empty());
    modules
}

#[test]
fn imports_go_one_way_and_the_core_does_no_io() {
    assert_eq!(imported_modules("use crate::{a::{b, c}, d}; crate::e::f()"), ["a", "d", "e"]);
    for (row, modules) in ROWS.iter().enumerate() {
        for module in *modules {
            let source = source_of(&project_path("src").join(module));
            let below = ROWS[row + 1..].concat();
            for imported in imported_modules(&source) {
                assert!(
                    imported == *module || below.contains(&imported.as_str()),
                    "{module} imports {imported}"
                );
            }
            for effect in
                ["tokio::", "kube::", "std::fs", "async fn", "Timestamp::now", "Instant::now"]
            {
                assert!(
                    row < FIRST_ROW_WITHOUT_IO || !source.contains(effect),
                    "{module} uses {effect}"
                );
            }
        }
    }
}

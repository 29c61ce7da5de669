//! The guesses as a Tracker in YAML, with comments.

use std::{
    collections::{BTreeMap, HashSet},
    fmt::{self, Write},
};

use heck::ToUpperCamelCase;

use super::{guess::Guess, wording::Kind};
use crate::{
    api::{
        TypeRef,
        tracker::{MAX_REFERENCES, Role},
    },
    cli::terminal::plain,
};

const MAX_SUMMARY: usize = 160;

pub(super) struct Draft {
    pub(super) name: String,
    pub(super) parent: TypeRef,
    pub(super) is_namespaced: bool,
    pub(super) guesses: Vec<Guess>,
}

/// Numbers a name from its second use on.
#[derive(Default)]
pub(super) struct Names(HashSet<String>);

impl Names {
    pub(super) fn unique(&mut self, name: &str) -> String {
        let (mut unique, mut number) = (name.to_owned(), 1);
        while !self.0.insert(unique.clone()) {
            number += 1;
            unique = format!("{name}{number}");
        }
        unique
    }
}

/// What the paths of one reference have in common, in the order of the references.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Options<'a> {
    pod_spec: Option<&'a str>,
    key_fields: &'a [String],
    is_output: bool,
    kind: Kind,
    /// Whether the parent is cluster-scoped, and its hits name no namespace either.
    needs_namespace: bool,
}

impl Options<'_> {
    fn name(&self) -> String {
        let kind = self.kind.as_str();
        let name = match (self.pod_spec, self.is_output, self.kind) {
            (Some(_), ..) => format!("pod{kind}s"),
            (_, true, _) => format!("written{kind}s"),
            (_, _, Kind::Secret) => "secrets".to_owned(),
            (_, _, Kind::ConfigMap) => "configMaps".to_owned(),
        };
        let mut keys = self.key_fields.join(" and ").to_upper_camel_case();
        keys.retain(|c| c.is_ascii_alphanumeric());
        if keys.is_empty() { name } else { format!("{name}By{keys:.40}") }
    }
}

impl Draft {
    fn references(&self) -> BTreeMap<Options<'_>, Vec<&Guess>> {
        let mut references = BTreeMap::<_, Vec<_>>::new();
        for guess in &self.guesses {
            let options = Options {
                pod_spec: guess.is_pod_spec.then_some(&guess.path),
                key_fields: &guess.key_fields,
                is_output: guess.role == Role::Output,
                kind: guess.kind,
                needs_namespace: !self.is_namespaced && !guess.has_namespace,
            };
            references.entry(options).or_default().push(guess);
        }
        references
    }

    fn reference(&self, name: &str, options: &Options<'_>, guesses: &[&Guess]) -> Vec<String> {
        let mut lines = vec![format!("- name: {name}")];
        let mut add =
            |is_wanted: bool, line: &str| lines.extend(is_wanted.then(|| format!("  {line}")));
        add(options.kind == Kind::ConfigMap, "kind: ConfigMap");
        add(options.is_output, "role: Output");
        let key_fields: Vec<_> = options.key_fields.iter().map(|name| scalar(name)).collect();
        match key_fields.as_slice() {
            [only] => add(true, &format!("keyField: {only}")),
            several => add(!several.is_empty(), &format!("keyField: [{}]", several.join(", "))),
        }
        add(
            options.needs_namespace,
            "# Unsure: the parent is in no namespace. Set `namespace` to where its operator looks.",
        );
        add(
            self.is_namespaced && guesses.iter().any(|guess| guess.has_namespace),
            "# A hit can name another namespace. Lanyard follows it there only if you set `reach`.",
        );
        add(options.pod_spec.is_none(), "paths:");
        for guess in guesses {
            let (indent, lead) = if guess.is_pod_spec { ("", "podSpec:") } else { ("  ", "-") };
            add(!guess.doubts.is_empty(), &format!("{indent}# {}", comment(guess)));
            let mark = if guess.is_left_out { "# " } else { "" };
            add(true, &format!("{indent}{mark}{lead} {}", scalar(&guess.path)));
        }
        lines
    }
}

impl fmt::Display for Draft {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "# A draft from the CRD's schema. Check it against what the operator reads.")?;
        writeln!(f, "apiVersion: lanyard.dev/v1alpha1\nkind: Tracker")?;
        writeln!(f, "metadata:\n  name: {}\nspec:\n  parent:", scalar(&self.name))?;
        writeln!(f, "    apiVersion: {}", scalar(&self.parent.api_version))?;
        writeln!(f, "    kind: {}\n  references:", scalar(&self.parent.kind))?;
        let (mut names, mut count) = (Names::default(), 0);
        for (options, mut guesses) in self.references() {
            guesses.dedup_by_key(|guess| &guess.path);
            let has_path = guesses.iter().any(|guess| !guess.is_left_out);
            count += usize::from(has_path);
            if has_path && count == MAX_REFERENCES + 1 {
                writeln!(f, "    # A Tracker has {MAX_REFERENCES} references at most.")?;
            }
            let mark = if has_path && count <= MAX_REFERENCES { "" } else { "# " };
            for line in self.reference(&names.unique(&options.name()), &options, &guesses) {
                writeln!(f, "    {mark}{line}")?;
            }
        }
        writeln!(
            f,
            "  # If the operator does not watch these objects, but reacts to an annotation:"
        )?;
        writeln!(f, "  # onChange:\n  #   setAnnotation: {{key: lanyard.dev/inputs-changed}}")
    }
}

fn comment(guess: &Guess) -> String {
    let mut text = format!("Unsure: {}.", guess.doubts.join("; "));
    if !guess.summary.is_empty() {
        let is_cut = guess.summary.chars().count() > MAX_SUMMARY;
        _ = write!(text, " \"{:.MAX_SUMMARY$}{}\"", guess.summary, if is_cut { "..." } else { "" });
    }
    // YAML allows these nowhere.
    plain(text).replace(['\u{feff}', '\u{fffe}', '\u{ffff}'], "")
}

/// A string in YAML, with quotes unless it is sure to need none.
fn scalar(text: &str) -> String {
    let is_path = text.starts_with('$');
    let is_safe =
        |c: char| c.is_ascii_alphanumeric() || "._/-".contains(c) || is_path && "$[*]".contains(c);
    let words = ["y", "n", "yes", "no", "on", "off", "true", "false", "null"];
    if (is_path || text.starts_with(|first: char| first.is_ascii_alphabetic()))
        && text.chars().all(is_safe)
        && !words.contains(&text.to_lowercase().as_str())
    {
        return text.to_owned();
    }
    let escape = |c: char| match c {
        '"' | '\\' => format!("\\{c}"),
        ' '..='~' => c.to_string(),
        _ => format!("\\U{:08X}", u32::from(c)),
    };
    format!("\"{}\"", text.chars().map(escape).collect::<String>())
}

//! The results of all environments, in the order of the files. Those that are alike count once.

use std::{
    collections::{BTreeMap, BTreeSet},
    io,
};

use crate::{
    admission::Admitted,
    api::{ObjectKey, review::Request},
    cli::report::{Entry, Report},
    manifest::{self, Location},
    repository::{LeftOut, Manifest, Repository},
};

/// How many environments a finding names.
const MOST_NAMED: usize = 3;

/// A result, and the environments that have it.
type Shared<'a> = (Entry, Vec<&'a str>);

pub(super) struct Results<'a> {
    repository: &'a Repository,
    /// By the place of the file, the manifest, and the object that it has become.
    entries: BTreeMap<(usize, Location), BTreeMap<ObjectKey, Vec<Shared<'a>>>>,
    assumed: BTreeSet<(Location, ObjectKey)>,
    undecided: BTreeSet<Location>,
    errors: BTreeSet<(Location, String)>,
}

impl<'a> Results<'a> {
    pub(super) fn new(repository: &'a Repository) -> Self {
        Self {
            repository,
            entries: BTreeMap::new(),
            assumed: BTreeSet::new(),
            undecided: BTreeSet::new(),
            errors: BTreeSet::new(),
        }
    }

    pub(super) fn add(
        &mut self,
        environment: &'a str,
        manifest: &Manifest,
        request: &Request,
        admitted: Admitted,
    ) {
        let entry =
            Entry::new(request, Some(manifest.location()), admitted.verdict, admitted.mutated);
        let place = self.repository.order.get(manifest.file()).copied().unwrap_or(usize::MAX);
        let objects = self.entries.entry((place, manifest.location())).or_default();
        let alike = objects.entry(entry.key.clone()).or_default();
        match alike.iter_mut().find(|(other, _)| *other == entry) {
            Some((_, environments)) => environments.push(environment),
            None => alike.push((entry, vec![environment])),
        }
    }

    /// Notes the objects that its references were taken to find.
    pub(super) fn add_assumed(&mut self, manifest: &Manifest, keys: BTreeSet<ObjectKey>) {
        self.assumed.extend(keys.into_iter().map(|key| (manifest.location(), key)));
    }

    pub(super) fn add_undecided(&mut self, manifest: &Manifest) {
        self.undecided.insert(manifest.location());
    }

    pub(super) fn add_error(&mut self, error: &manifest::Error) {
        self.errors.insert((error.location.clone(), error.to_string()));
    }

    pub(super) fn write(self, report: &mut Report, is_verbose: bool) -> io::Result<()> {
        let placeholders = &self.repository.placeholders;
        let unchecked = self.assumed.iter().map(|(location, key)| LeftOut {
            what: placeholders.reveal(&format!("{location}: its reference to {key}")),
            reason: "a chart, a remote base, another root, an operator, a script or a variable may provide that",
        });
        let undecided = self.undecided.iter().map(|location| LeftOut {
            what: format!("{location}: what a policy says of it"),
            reason: "a mutation that depends on a hidden value may change that",
        });
        report.add_left_out(unchecked.chain(undecided).collect(), is_verbose);
        for (_, error) in &self.errors {
            report.add_error(placeholders.reveal(error));
        }
        for objects in self.entries.into_values() {
            let results: Vec<_> = objects.into_values().flatten().collect();
            let differ = results.len() > 1;
            for (mut entry, environments) in results {
                let note = if differ { note_on(&environments) } else { String::new() };
                for finding in &mut entry.verdict.findings {
                    finding.message = placeholders.reveal(&finding.message) + &note;
                }
                for text in [&mut entry.key.name, &mut entry.key.namespace] {
                    *text = placeholders.reveal(text);
                }
                entry.mutated.iter_mut().for_each(|object| placeholders.reveal_within(object));
                report.add(&entry)?;
            }
        }
        Ok(())
    }
}

fn note_on(environments: &[&str]) -> String {
    match environments.split_at(environments.len().min(MOST_NAMED)) {
        (named, []) => format!(" (in {})", named.join(", ")),
        (named, others) => format!(" (in {} and {} more)", named.join(", "), others.len()),
    }
}

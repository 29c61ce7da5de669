//! The results of all environments, in the order of the files. Those that are alike count once.

use std::{
    collections::{BTreeMap, BTreeSet},
    io,
};

use crate::{
    admission::Admitted,
    api::{ObjectKey, review::Request},
    cli::report::{Entry, Report, Unverified},
    manifest::{self, Location},
    repository::{Absence, LeftOut, Manifest, Repository},
};

/// How many environments a finding names.
const MOST_NAMED: usize = 3;

/// A result, and the environments that have it.
struct Shared<'a> {
    entry: Entry,
    environments: Vec<&'a str>,
    /// What the first of them lacks.
    absent: BTreeMap<ObjectKey, Absence>,
}

pub(super) struct Results<'a> {
    repository: &'a Repository,
    /// By the place of the file, the manifest, and the object that it has become.
    entries: BTreeMap<(usize, Location), BTreeMap<ObjectKey, Vec<Shared<'a>>>>,
    assumed: BTreeSet<(Location, ObjectKey)>,
    /// Each with its first user, and what may make it.
    unverified: BTreeMap<ObjectKey, (Location, String)>,
    undecided: BTreeSet<Location>,
    errors: BTreeSet<(Location, String)>,
}

impl<'a> Results<'a> {
    pub(super) fn new(repository: &'a Repository) -> Self {
        Self {
            repository,
            entries: BTreeMap::new(),
            assumed: BTreeSet::new(),
            unverified: BTreeMap::new(),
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
        absent: BTreeMap<ObjectKey, Absence>,
    ) {
        let unknowable = absent.iter().filter(|(_, it)| it.is_unknowable());
        self.assumed.extend(unknowable.map(|(key, _)| (manifest.location(), key.clone())));
        let entry =
            Entry::new(request, Some(manifest.location()), admitted.verdict, admitted.mutated);
        let place = self.repository.order.get(manifest.file()).copied().unwrap_or(usize::MAX);
        let objects = self.entries.entry((place, manifest.location())).or_default();
        let alike = objects.entry(entry.key.clone()).or_default();
        match alike.iter_mut().find(|other| other.entry == entry) {
            Some(other) => other.environments.push(environment),
            None => alike.push(Shared { entry, environments: vec![environment], absent }),
        }
    }

    pub(super) fn add_unverified(
        &mut self,
        user: &Manifest,
        absent: &BTreeMap<ObjectKey, Absence>,
    ) {
        for (key, absence) in absent {
            if let Absence::Unverified(reason) = absence {
                let first = || (user.location(), reason.clone());
                self.unverified.entry(key.clone()).or_insert_with(first);
            }
        }
    }

    pub(super) fn add_undecided(&mut self, manifest: &Manifest) {
        self.undecided.insert(manifest.location());
    }

    pub(super) fn add_error(&mut self, error: &manifest::Error) {
        self.errors.insert((error.location.clone(), error.to_string()));
    }

    pub(super) fn write(self, report: &mut Report, is_verbose: bool) -> io::Result<()> {
        let placeholders = &self.repository.placeholders;
        let reference = |location: &Location, key: &ObjectKey| {
            placeholders.reveal(&format!("{location}: its reference to {key}"))
        };
        let unchecked = self.assumed.iter().map(|(location, key)| LeftOut {
            what: reference(location, key),
            reason: "a variable hides a name, or the platform provides that",
        });
        let undecided = self.undecided.iter().map(|location| LeftOut {
            what: format!("{location}: what a policy says of it"),
            reason: "a mutation that depends on a hidden value may change that",
        });
        report.add_left_out(unchecked.chain(undecided).collect(), is_verbose);
        for (key, (location, reason)) in &self.unverified {
            report.add_unverified(Unverified {
                what: reference(location, key),
                reason: placeholders.reveal(reason),
            });
        }
        for (_, error) in &self.errors {
            report.add_error(placeholders.reveal(error));
        }
        for objects in self.entries.into_values() {
            let results: Vec<_> = objects.into_values().flatten().collect();
            let differ = results.len() > 1;
            for Shared { mut entry, environments, absent } in results {
                let note = if differ { note_on(&environments) } else { String::new() };
                for finding in &mut entry.verdict.findings {
                    let hint = absent.iter().find_map(|it| hint_on(&finding.message, it));
                    let message = [&*finding.message, &note, &hint.unwrap_or_default()].concat();
                    finding.message = placeholders.reveal(&message);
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

/// What to add to a message that says so of this object.
fn hint_on(message: &str, (key, absence): (&ObjectKey, &Absence)) -> Option<String> {
    match absence {
        _ if !message.ends_with(&format!("{key} does not exist")) => None,
        Absence::Mistake(Some(hint)) | Absence::Unverified(hint) => Some(format!("; {hint}")),
        Absence::Mistake(None) | Absence::Unknowable => None,
    }
}

fn note_on(environments: &[&str]) -> String {
    match environments.split_at(environments.len().min(MOST_NAMED)) {
        (named, []) => format!(" (in {})", named.join(", ")),
        (named, others) => format!(" (in {} and {} more)", named.join(", "), others.len()),
    }
}

//! The answer of `explain`. It has names, keys and outcomes, and no place for a value.

use std::{
    collections::BTreeSet,
    io::{self, Write},
};

use serde::Serialize;
use serde_json::Value;

use crate::{
    api::{ObjectKey, Problem, object, tracker::Role},
    cli::{
        coverage,
        terminal::{BAD, DOUBTFUL, GOOD, Palette, plain},
    },
    labels,
    ops::{Coverage, Inquiry, Origin, Survey, Ties},
    tracking::{
        CandidateResult, CandidateState, Reason, Reference, ReferenceProblem, Resolution, Resolved,
    },
};

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Explanation {
    pub(super) object: ObjectKey,
    /// `None` if the user may not read it.
    pub(super) exists: Option<bool>,
    /// The Trackers of its kind.
    trackers: Vec<TrackerView>,
    /// What it names although no Tracker selects it.
    names: BTreeSet<ObjectKey>,
    used_by: Vec<User>,
    /// Those that name it although no Tracker says so.
    also_used_by: BTreeSet<ObjectKey>,
    possibly_used_by: BTreeSet<ObjectKey>,
    made_by: BTreeSet<ObjectKey>,
    #[serde(skip_serializing_if = "Option::is_none")]
    generated: Option<Origin>,
    /// What has been generated from it.
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    copies: BTreeSet<ObjectKey>,
    #[serde(flatten)]
    pub(super) coverage: Coverage,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct TrackerView {
    name: String,
    applies: bool,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    why_not: Vec<String>,
    references: Vec<ReferenceView>,
    problems: Vec<String>,
    /// Its entry in the Tracker's status.
    #[serde(skip_serializing_if = "Option::is_none")]
    status: Option<Problem>,
}

#[derive(Serialize)]
struct ReferenceView {
    name: String,
    role: Role,
    /// Why it has no candidates.
    #[serde(skip_serializing_if = "Option::is_none")]
    note: Option<&'static str>,
    candidates: Vec<Candidate>,
}

#[derive(Serialize)]
struct Candidate {
    object: ObjectKey,
    #[serde(flatten)]
    fate: Fate,
}

#[derive(Serialize)]
struct User {
    parent: ObjectKey,
    tracker: String,
    reference: String,
    role: Role,
    #[serde(flatten)]
    fate: Fate,
    #[serde(skip_serializing_if = "Option::is_none")]
    status: Option<Problem>,
}

#[derive(Serialize)]
struct Fate {
    outcome: &'static str,
    why: String,
}

impl Explanation {
    pub(super) fn new(
        Inquiry { key, exists, as_parent, names, mut usage, origin, copies }: Inquiry,
        survey: &Survey,
    ) -> Self {
        // What is wrong with a reference has just been found anew.
        let status = |tracker: &str, parent: &ObjectKey| {
            survey
                .problem(tracker, parent)
                .filter(|it| !Reason::ALL.map(Reason::as_str).contains(&&*it.reason))
                .cloned()
        };
        let trackers = as_parent.iter().map(|(tracker, resolution)| TrackerView {
            name: tracker.name.to_string(),
            applies: resolution.is_ok(),
            why_not: resolution.as_ref().err().cloned().unwrap_or_default(),
            status: status(&tracker.name, &key),
            references: resolution
                .iter()
                .flat_map(Resolution::each)
                .map(ReferenceView::new)
                .collect(),
            problems: resolution
                .iter()
                .flat_map(|resolution| &resolution.problems)
                .map(ReferenceProblem::message)
                .collect(),
        });
        let mut used_by = Vec::new();
        let Ties { used_by: mut also_used_by, mut possibly_used_by, made_by } =
            usage.take_ties(&key);
        for (parent, resolution) in &usage.tracked {
            also_used_by.remove(parent);
            possibly_used_by.remove(parent);
            for (reference, resolved) in resolution.each() {
                used_by.extend(resolved.mentions_of(&key).map(|candidate| User {
                    parent: parent.clone(),
                    tracker: resolution.tracker.name.to_string(),
                    reference: reference.spec.name.clone(),
                    role: reference.spec.role,
                    fate: Fate::of(reference, candidate),
                    status: status(&resolution.tracker.name, parent),
                }));
            }
        }
        let (trackers, coverage) = (trackers.collect(), usage.coverage);
        Self {
            object: key,
            exists,
            trackers,
            names,
            used_by,
            also_used_by,
            possibly_used_by,
            made_by,
            generated: origin,
            copies,
            coverage,
        }
    }

    pub(super) fn has_users(&self) -> bool {
        !self.used_by.is_empty()
            || !self.also_used_by.is_empty()
            || !self.possibly_used_by.is_empty()
    }

    pub(super) fn write_text(&self, palette: Palette, output: &mut impl Write) -> io::Result<()> {
        let note = if self.exists == Some(false) { " does not exist" } else { "" };
        writeln!(output, "{}{note}", plain(&self.object))?;
        if let Some(Origin { tracker, parent, sources }) = &self.generated {
            writeln!(output, "  Generated by Tracker {tracker} for {}", plain(parent))?;
            write_list("Generated from", sources, output)?;
        }
        self.write_trackers(palette, output)?;
        write_list("Names, without a Tracker", &self.names, output)?;
        self.write_users(palette, output)?;
        write_list("Generates", &self.copies, output)?;
        write_list("Used, without a Tracker, by", &self.also_used_by, output)?;
        write_list("Possibly used by", &self.possibly_used_by, output)?;
        write_list("Made by", &self.made_by, output)?;
        let mut notes = Vec::new();
        let is_only_a_parent = self.coverage.searched.is_empty()
            && !(self.trackers.is_empty() && self.coverage.unread.is_empty());
        if !self.has_users() && !is_only_a_parent {
            notes.push("Nothing that was searched refers to it".to_owned());
            notes.extend(coverage::searched(&self.coverage));
        }
        notes.extend(coverage::unread(&self.coverage));
        notes.iter().try_for_each(|line| writeln!(output, "  {line}"))
    }

    fn write_trackers(&self, palette: Palette, output: &mut impl Write) -> io::Result<()> {
        for tracker in &self.trackers {
            writeln!(
                output,
                "  Tracker {}{}",
                tracker.name,
                if tracker.applies { "" } else { " does not select it" }
            )?;
            for cause in &tracker.why_not {
                writeln!(output, "    {}", plain(cause))?;
            }
            for reference in &tracker.references {
                writeln!(
                    output,
                    "    {}{}",
                    reference.name,
                    reference.note.map(|note| format!(": {note}")).unwrap_or_default()
                )?;
                for Candidate { object, fate } in &reference.candidates {
                    writeln!(
                        output,
                        "      {} {}: {}",
                        fate.label(palette),
                        plain(object),
                        plain(&fate.why)
                    )?;
                }
            }
            for problem in &tracker.problems {
                writeln!(output, "    {} {}", palette.paint(BAD, "problem:"), plain(problem))?;
            }
            write_status("    ", tracker.status.as_ref(), palette, output)?;
        }
        Ok(())
    }

    fn write_users(&self, palette: Palette, output: &mut impl Write) -> io::Result<()> {
        if !self.used_by.is_empty() {
            writeln!(output, "  Used by")?;
        }
        for User { parent, tracker, reference, fate, status, .. } in &self.used_by {
            writeln!(
                output,
                "    {} {} ({tracker}, {reference}): {}",
                fate.label(palette),
                plain(parent),
                plain(&fate.why)
            )?;
            write_status("      ", status.as_ref(), palette, output)?;
        }
        Ok(())
    }
}

impl ReferenceView {
    fn new((reference, resolved): (&Reference, &Resolved)) -> Self {
        let note = match resolved {
            _ if !resolved.candidates.is_empty() => None,
            Resolved { applies: false, .. } => Some("its `when` does not hold"),
            Resolved { is_settled: false, .. } => {
                Some("it depends on something that cannot be read")
            }
            Resolved { selected_in: Some(_), .. } => Some("its selector matches nothing"),
            _ => Some("the parent names nothing here"),
        };
        let candidates = resolved.candidates.iter().map(|candidate| Candidate {
            object: candidate.key.clone(),
            fate: Fate::of(reference, candidate),
        });
        Self {
            name: reference.spec.name.clone(),
            role: reference.spec.role,
            note,
            candidates: candidates.collect(),
        }
    }
}

impl Fate {
    fn of(reference: &Reference, candidate: &CandidateResult) -> Self {
        let (outcome, why) = match &candidate.state {
            CandidateState::Chosen(related) if !reference.is_input() => {
                ("chosen", owner_of(&related.view()))
            }
            CandidateState::Chosen(_) => {
                let part = candidate
                    .used_keys
                    .as_ref()
                    .map_or_else(|| "all of it".to_owned(), |keys| keys.join(", "));
                (
                    "chosen",
                    format!(
                        "uses {part}; a change {}",
                        if reference.wakes() && !candidate.is_exempt {
                            "counts"
                        } else {
                            "wakes nobody"
                        }
                    ),
                )
            }
            CandidateState::Absent if !reference.is_input() => {
                ("absent", "the operator has not written it yet".to_owned())
            }
            CandidateState::Absent if candidate.required_keys.is_none() => {
                ("absent", "not found, and optional".to_owned())
            }
            CandidateState::Absent => ("absent", "not found".to_owned()),
            CandidateState::Shadowed => ("shadowed", "an earlier candidate comes first".to_owned()),
            CandidateState::OutOfReach => {
                ("forbidden", format!("not looked up, under reach: {:?}", reference.spec.reach))
            }
            CandidateState::Failed(cause) => ("unreadable", cause.clone()),
            CandidateState::Unread => ("unreadable", "not read".to_owned()),
        };
        Self { outcome, why }
    }

    fn label(&self, palette: Palette) -> String {
        let style = match self.outcome {
            "chosen" => GOOD,
            "absent" | "shadowed" => DOUBTFUL,
            _ => BAD,
        };
        palette.paint(style, format_args!("{:<10}", self.outcome))
    }
}

fn write_status(
    indent: &str,
    status: Option<&Problem>,
    palette: Palette,
    output: &mut impl Write,
) -> io::Result<()> {
    let Some(Problem { reason, message, next_attempt_time, .. }) = status else { return Ok(()) };
    let next = next_attempt_time
        .as_ref()
        .map(|time| format!(" (next attempt at {time})"))
        .unwrap_or_default();
    writeln!(
        output,
        "{indent}{}: {}",
        palette.paint(DOUBTFUL, plain(reason)),
        plain(format!("{message}{next}"))
    )
}

fn write_list(title: &str, keys: &BTreeSet<ObjectKey>, output: &mut impl Write) -> io::Result<()> {
    if !keys.is_empty() {
        writeln!(output, "  {title}")?;
    }
    keys.iter().try_for_each(|key| writeln!(output, "    {}", plain(key)))
}

fn owner_of(output: &Value) -> String {
    let record = object::text(&output["metadata"]["annotations"][labels::OWNER_ANNOTATION]);
    match serde_json::from_str::<ObjectKey>(record) {
        Ok(owner) => format!("an Output, owned by {owner}"),
        Err(_) => "an Output, with no owner on record".to_owned(),
    }
}

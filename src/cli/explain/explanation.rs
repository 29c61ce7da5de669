//! The answer of `explain`. It has names, keys and outcomes, and no place for a value.

use std::io::{self, Write};

use serde::Serialize;
use serde_json::Value;

use crate::{
    api::{ObjectKey, object, tracker::Role},
    cli::terminal::{BAD, DOUBTFUL, GOOD, Palette, plain},
    labels,
    ops::AsParent,
    tracking::{
        CandidateResult, CandidateState, Reference, ReferenceProblem, Resolution, Resolved,
    },
};

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Explanation {
    object: ObjectKey,
    exists: bool,
    /// The Trackers of its kind.
    trackers: Vec<TrackerView>,
    used_by: Vec<User>,
}

#[derive(Serialize)]
struct TrackerView {
    name: String,
    applies: bool,
    references: Vec<ReferenceView>,
    problems: Vec<String>,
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
}

#[derive(Serialize)]
struct Fate {
    outcome: &'static str,
    why: String,
}

impl Explanation {
    pub(super) fn new(
        key: &ObjectKey,
        exists: bool,
        as_parent: &[AsParent],
        users: &[(ObjectKey, Resolution)],
    ) -> Self {
        let trackers = as_parent.iter().map(|(tracker, resolution)| TrackerView {
            name: tracker.name.to_string(),
            applies: resolution.is_some(),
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
        for (parent, resolution) in users {
            for (reference, resolved) in resolution.each() {
                used_by.extend(
                    resolved.candidates.iter().filter(|candidate| candidate.key == *key).map(
                        |candidate| User {
                            parent: parent.clone(),
                            tracker: resolution.tracker.name.to_string(),
                            reference: reference.spec.name.clone(),
                            role: reference.spec.role,
                            fate: Fate::of(reference, candidate),
                        },
                    ),
                );
            }
        }
        Self { object: key.clone(), exists, trackers: trackers.collect(), used_by }
    }

    pub(super) fn write_text(&self, palette: Palette, output: &mut impl Write) -> io::Result<()> {
        writeln!(
            output,
            "{}{}",
            plain(&self.object),
            if self.exists { "" } else { " does not exist" }
        )?;
        for tracker in &self.trackers {
            writeln!(
                output,
                "  Tracker {}{}",
                tracker.name,
                if tracker.applies { "" } else { " does not select it" }
            )?;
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
        }
        if self.used_by.is_empty() {
            return if self.trackers.is_empty() {
                writeln!(output, "  Nothing refers to it")
            } else {
                Ok(())
            };
        }
        writeln!(output, "  Used by")?;
        for User { parent, tracker, reference, fate, .. } in &self.used_by {
            writeln!(
                output,
                "    {} {} ({tracker}, {reference}): {}",
                fate.label(palette),
                plain(parent),
                plain(&fate.why)
            )?;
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
                        if reference.wakes() { "counts" } else { "wakes nobody" }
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

fn owner_of(output: &Value) -> String {
    let record = object::text(&output["metadata"]["annotations"][labels::OWNER_ANNOTATION]);
    match serde_json::from_str::<ObjectKey>(record) {
        Ok(owner) => format!("an Output, owned by {owner}"),
        Err(_) => "an Output, with no owner on record".to_owned(),
    }
}

//! `lanyard draft`
//!
//! ```text
//! field    a place in a CRD's schema, and its path
//! wording  what a field's name and description say
//! guess    which fields are references
//! print    the guesses as a Tracker
//! ```

mod field;
mod guess;
mod print;
mod wording;

use std::{io::Write, path::PathBuf, process::ExitCode, sync::Arc};

use clap::Args;
use serde_json::Value;

use self::print::{Draft, Names};
use super::{Outcome, inputs, terminal};
use crate::{
    admission::Definition,
    api::{
        TypeRef,
        object::{items, text},
    },
    definitions::search,
    manifest::{FieldError, FieldPath},
    tracking::Tracker,
};

const EXAMPLES: &str = "Examples:
  lanyard draft crds/databases.yaml > policies/databases.yaml
  kubectl get crd databases.example.com -o yaml | lanyard draft -

Exit codes: 0 there is a draft, 1 no field looks like a reference, 2 an input cannot be read.";

#[derive(Args)]
#[command(after_help = EXAMPLES)]
pub(super) struct Arguments {
    /// CustomResourceDefinitions: files, folders, or - for standard input
    #[arg(value_name = "CRD_FILE", required = true)]
    files: Vec<PathBuf>,
}

pub(super) fn run(arguments: &Arguments) -> Outcome {
    let (mut drafts, mut names, mut has_crd) = (Vec::new(), Names::default(), false);
    for file in search::find(&arguments.files)? {
        for crd in inputs::read(&file)?.iter().filter(|it| TypeRef::of(&it.value).is_crd()) {
            has_crd = true;
            let (parent, schema) = stored_version(&crd.value).map_err(|error| crd.error(error))?;
            let guesses = guess::all(schema);
            if guesses.iter().all(|guess| guess.is_left_out) {
                let mut warning = format!(
                    "{}: no field of {parent} looks like a reference to a Secret or ConfigMap",
                    crd.location()
                );
                warning.extend(guesses.iter().map(|guess| format!("; see {}", guess.path)));
                terminal::print_warning(&warning);
                continue;
            }
            let name = names.unique(&tracker_name(&parent));
            let is_namespaced = crd.value["spec"]["scope"] != "Cluster";
            drafts.push(Draft { name, parent, is_namespaced, guesses }.to_string());
        }
    }
    if !has_crd {
        return Err("there is no CustomResourceDefinition to draft a Tracker for".into());
    }
    std::io::stdout().write_all(drafts.join("---\n").as_bytes())?;
    Ok(if drafts.is_empty() { ExitCode::FAILURE } else { ExitCode::SUCCESS })
}

/// The CRD's kind, and its draft as `-p` would load it. `None` if no version is served.
pub(super) fn tracker(crd: &Value) -> Option<(TypeRef, Option<Arc<Tracker>>)> {
    let (parent, schema) = stored_version(crd).ok()?;
    let is_namespaced = crd["spec"]["scope"] != "Cluster";
    let draft =
        Draft { name: tracker_name(&parent), parent, is_namespaced, guesses: guess::all(schema) };
    let tracker = Definition::built_in_trackers(&draft.to_string()).pop();
    Some((draft.parent, tracker))
}

/// The kind and its schema in the version that is stored, or else in the first that is served.
fn stored_version(crd: &Value) -> Result<(TypeRef, &Value), FieldError> {
    let (spec, at) = (&crd["spec"], FieldPath::of(&["spec"]));
    let served = items(&spec["versions"]).iter().enumerate().filter(|(_, it)| it["served"] == true);
    let (index, version) = served
        .min_by_key(|(_, version)| version["storage"] != true)
        .ok_or_else(|| at.key("versions").error("needs a version that is served"))?;
    let api_version = format!("{}/{}", text(&spec["group"]), text(&version["name"]));
    let parent = TypeRef::new(&api_version, text(&spec["names"]["kind"]));
    parent.validate().map_err(|(field, cause)| match field {
        "kind" => at.key("names").key("kind").error(cause),
        _ => at.error("`group` and the `name` of each version must be DNS names"),
    })?;
    match &version["schema"]["openAPIV3Schema"] {
        schema @ Value::Object(_) => Ok((parent, schema)),
        _ => Err(at.key("versions").index(index).error("needs `schema.openAPIV3Schema`")),
    }
}

/// A DNS label, with room for a number.
fn tracker_name(parent: &TypeRef) -> String {
    let name = format!("{}-{}", parent.kind.to_lowercase(), parent.group().replace('.', "-"));
    format!("{name:.58}").trim_end_matches('-').to_owned()
}

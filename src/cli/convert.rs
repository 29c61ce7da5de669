//! `lanyard convert`

use std::{collections::HashMap, fmt::Write as _, io::Write, path::PathBuf, process::ExitCode};

use clap::Args;

use super::{Outcome, inputs};
use crate::{admission::Source, definitions::search, manifest::FieldPath};

const EXAMPLES: &str = "Examples:
  lanyard convert require-labels.yaml | kubectl apply -f -
  lanyard convert template.yaml constraints/ > policies.yaml
  kubectl get validatingpolicies -o yaml | lanyard convert -

Exit codes: 0 everything is converted, 2 something is not, and then nothing is printed.";

#[derive(Args)]
#[command(after_help = EXAMPLES)]
pub(super) struct Arguments {
    /// Kyverno's policies, or Gatekeeper's templates and constraints: files, folders, or - for
    /// standard input
    #[arg(value_name = "FILE", required = true)]
    files: Vec<PathBuf>,
}

pub(super) fn run(arguments: &Arguments) -> Outcome {
    let mut sources = Vec::new();
    for path in &arguments.files {
        let files = if path == "-" {
            vec![path.clone()]
        } else {
            search::find(std::slice::from_ref(path))?
        };
        for file in files {
            for document in inputs::read(&file)? {
                match Source::read_foreign(&document)? {
                    Some(source) => sources.push(source),
                    None => warn(&document.error(FieldPath::default().error(
                        "skipping this, which is neither Kyverno's policy nor Gatekeeper's",
                    ))),
                }
            }
        }
    }
    let imported = Source::import(&sources.iter().collect::<Vec<_>>())?;
    imported.warnings.iter().for_each(warn);
    if imported.policies.is_empty() {
        return Err("there is no policy of Kyverno's and no constraint to convert".into());
    }
    let (mut output, mut places) = (String::new(), HashMap::new());
    for (document, policy) in &imported.policies {
        if let Some(first) = places.insert(&policy.binding.name, document.location()) {
            let cause = format!("{first} has this name too, and an AdmissionPolicy needs its own");
            return Err(document.error(FieldPath::of(&["metadata", "name"]).error(cause)).into());
        }
        write!(output, "---\n{}", serde_saphyr::to_string(&policy.manifest()?)?)?;
    }
    std::io::stdout().write_all(output.as_bytes())?;
    Ok(ExitCode::SUCCESS)
}

fn warn(warning: &impl ToString) {
    tracing::warn!("{}", warning.to_string().replace(char::is_control, " "));
}

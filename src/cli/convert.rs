//! `lanyard convert`

use std::{collections::HashMap, fmt::Write as _, io::Write, path::PathBuf, process::ExitCode};

use clap::Args;

use super::{Error, Outcome, inputs, tidy};
use crate::{
    admission::{Definition, Kinds, Source},
    api::TypeRef,
    definitions::search,
    import::metacontroller::{self, Conversion},
    manifest::{self, Document, FieldPath},
};

const EXAMPLES: &str = "Examples:
  lanyard convert require-labels.yaml | kubectl apply -f -
  lanyard convert template.yaml constraints/ > policies.yaml
    lanyard convert --native --skip-unsupported cluster-policies/ > native.yaml
  lanyard convert composite-controller.yaml crd.yaml > tracker.yaml
  kubectl get validatingpolicies -o yaml | lanyard convert -

Exit codes: 0 everything is converted, 2 something is not, and then nothing is printed.
With --skip-unsupported, what is left out is listed on standard error, and the code is 0.";

#[derive(Args)]
#[command(after_help = EXAMPLES)]
pub(super) struct Arguments {
    /// Kyverno's policies, Gatekeeper's templates and constraints, or Metacontroller's controllers with
    /// their CRDs: files, folders, or - for standard input
    #[arg(value_name = "FILE", required = true)]
    files: Vec<PathBuf>,
    /// Print the rest if a rule or a policy cannot be converted, and list each that is left out
    #[arg(long)]
    skip_unsupported: bool,
    /// Print a ValidatingAdmissionPolicy and its binding for each, which the API server runs by itself
    #[arg(long)]
    native: bool,
}

pub(super) fn run(arguments: &Arguments) -> Outcome {
    let (mut documents, mut kinds) = (Vec::new(), Kinds::default());
    for file in search::find(&arguments.files)? {
        documents.extend(inputs::read(&file)?);
    }
    for document in &documents {
        kinds.learn(&document.value);
    }
    let (mut sources, mut output) = (Vec::new(), String::new());
    let leave_out = |refusal: manifest::Error| {
        if !arguments.skip_unsupported {
            return Err(refusal);
        }
        warn(&format!("left out: {refusal}"));
        Ok(())
    };
    for document in &documents {
        if let Some(source) = Source::read_foreign(document).transpose() {
            source.map(|source| sources.push(source)).or_else(leave_out)?;
        } else if let Some(trackers) = trackers_for(document, &kinds)? {
            output.push_str(&trackers);
        } else if !TypeRef::of(&document.value).is_crd() {
            let cause =
                "skipping this, which is none of Kyverno's, Gatekeeper's or Metacontroller's";
            warn(&document.error(FieldPath::default().error(cause)));
        }
    }
    let imported = Source::import(&sources.iter().collect::<Vec<_>>(), arguments.native)?;
    imported.refused.into_iter().try_for_each(leave_out)?;
    imported.warnings.iter().for_each(warn);
    if arguments.native && !output.is_empty() {
        return Err("a controller of Metacontroller's has no native form".into());
    } else if imported.policies.is_empty() && imported.generators.is_empty() && output.is_empty() {
        return Err("there is no policy, constraint or controller to convert".into());
    }
    let mut places = HashMap::new();
    for (document, policy) in &imported.policies {
        if let Some(first) = places.insert(&policy.binding.name, document.location()) {
            let cause = format!("{first} has this name too, and an AdmissionPolicy needs its own");
            return Err(document.error(FieldPath::of(&["metadata", "name"]).error(cause)).into());
        }
        let manifests = if arguments.native {
            policy.native().map(Vec::from)
        } else {
            Ok(vec![policy.manifest()?])
        };
        match manifests {
            Ok(manifests) => {
                output.extend(manifests.iter().map(tidy::to_yaml).collect::<Result<Vec<_>, _>>()?);
            }
            Err(cause) => {
                let cause = format!("{} has no native form: {cause}", policy.binding.name);
                leave_out(document.error(FieldPath::default().error(cause)))?;
            }
        }
    }
    for (document, generator) in &imported.generators {
        if arguments.native {
            let cause =
                format!("{} has no native form: it generates objects", generator.tracker.name);
            leave_out(document.error(FieldPath::default().error(cause)))?;
        } else {
            output.push_str(&tidy::to_yaml(&generator.manifest)?);
        }
    }
    std::io::stdout().write_all(output.as_bytes())?;
    Ok(ExitCode::SUCCESS)
}

/// As YAML. `None` unless it is a controller of Metacontroller's.
fn trackers_for(document: &Document, kinds: &Kinds) -> Result<Option<String>, Error> {
    let conversion = metacontroller::convert(&document.value, kinds);
    let Some(Conversion { trackers, warnings }) = conversion.map_err(|it| document.error(it))?
    else {
        return Ok(None);
    };
    for warning in warnings {
        warn(&document.error(warning));
    }
    let mut output = String::new();
    for tracker in trackers {
        let invalid =
            |cause| document.error(FieldPath::default().error(format!("as a Tracker: {cause}")));
        Definition::read(&tracker).map_err(invalid)?;
        write!(output, "---\n{}", serde_saphyr::to_string(&tracker)?)?;
    }
    Ok(Some(output))
}

fn warn(warning: &impl ToString) {
    tracing::warn!("{}", warning.to_string().replace(char::is_control, " "));
}

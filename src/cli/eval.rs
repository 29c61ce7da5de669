//! `lanyard eval`

use std::{io::Write, path::PathBuf, process::ExitCode};

use clap::Args;
use serde_json::Value;

use super::{
    Outcome,
    inputs::{self, Requester},
    terminal,
};
use crate::{
    admission::{Definitions, Submission},
    api::review,
    policy::Probe,
};

const EXAMPLES: &str = r#"Examples:
  lanyard eval 'quantity("1Gi").isGreaterThan(quantity("900Mi"))'
  lanyard eval 'object.spec.containers.map(c, c.image)' --object pod.yaml
  kubectl get secret tls -o yaml | lanyard eval --object - \
    'certificate(base64.decode(object.data["tls.crt"])).notAfter'

The result is JSON, with Secret values hidden.
Exit codes: 0 there is a result, 1 evaluation fails, 2 the expression or an input is invalid."#;

#[derive(Args)]
#[command(after_help = EXAMPLES)]
pub(super) struct Arguments {
    /// CEL, as in an AdmissionPolicy
    #[arg(value_name = "EXPR", allow_hyphen_values = true)]
    expression: String,
    /// A manifest for `object`, or a whole AdmissionReview; - is standard input
    #[arg(short = 'f', long, value_name = "FILE")]
    object: Option<PathBuf>,
    /// A manifest for `oldObject`
    #[arg(long, value_name = "FILE")]
    old_object: Option<PathBuf>,
    /// A manifest for `params`
    #[arg(long, value_name = "FILE")]
    params: Option<PathBuf>,
    /// A file or folder of objects that count as existing: Namespaces, CRDs
    #[arg(long, value_name = "PATH")]
    with: Vec<PathBuf>,
    #[command(flatten)]
    requester: Requester,
}

pub(super) fn run(arguments: &Arguments) -> Outcome {
    let probe = Probe::compile(&arguments.expression)?;
    let world = inputs::world(&arguments.with, &[], inputs::DEFAULT_NAMESPACE)?;
    let read = |path: &Option<PathBuf>| {
        path.as_deref().map_or(Ok(Value::Null), |path| inputs::read_one(path, &world))
    };
    let (object, old_object, params) =
        (read(&arguments.object)?, read(&arguments.old_object)?, read(&arguments.params)?);
    let request = if object["kind"] == review::KIND {
        review::read(object.to_string().as_bytes())?
    } else {
        world.kinds.request(&Submission { object, old_object, user: arguments.requester.user() })
    };
    let offline = inputs::offline(Definitions::default(), world)?;
    match offline.eval(&probe, &request, params, arguments.requester.now()) {
        Ok(result) => writeln!(std::io::stdout(), "{result:#}")?,
        Err(cause) => {
            terminal::print_error(cause);
            return Ok(ExitCode::FAILURE);
        }
    }
    Ok(ExitCode::SUCCESS)
}

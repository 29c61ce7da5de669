//! `lanyard crds`

use std::{io::Write, process::ExitCode};

use super::Outcome;
use crate::api::crd;

pub(super) fn run() -> Outcome {
    let mut output = std::io::stdout().lock();
    for definition in crd::all() {
        write!(output, "---\n{}", serde_saphyr::to_string(&definition)?)?;
    }
    Ok(ExitCode::SUCCESS)
}

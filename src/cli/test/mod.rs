//! `lanyard test`

mod expectation;
mod generated;
mod kyverno;
mod references;
mod suite;

use std::{io::Write, path::PathBuf, process::ExitCode};

use clap::Args;

use self::suite::Suite;
use super::{
    Outcome, UNUSABLE,
    terminal::{self, BAD, GOOD, Palette, plain},
};
use crate::definitions::search;

const EXAMPLES: &str = "Example:
  lanyard test policies

A test file, such as owners.test.yaml:
  policies: [owners.yaml]
  cases:
    - name: a Secret needs an owner
      object: {apiVersion: v1, kind: Secret, metadata: {name: db}}
      expect: {verdict: Deny, messages: [needs an owner]}

Exit codes: 0 every case passes, 1 one fails, 2 a file cannot be read.";

#[derive(Args)]
#[command(after_help = EXAMPLES)]
pub(super) struct Arguments {
    /// Test files, or folders to search for *.test.yaml and kyverno-test.yaml
    #[arg(value_name = "DIR", required = true)]
    paths: Vec<PathBuf>,
}

pub(super) fn run(arguments: &Arguments) -> Outcome {
    let mut files = search::find_deep(&arguments.paths, search::is_test)?;
    for folder in arguments.paths.iter().filter(|path| path.is_dir()) {
        files.extend(kyverno::find(folder)?);
    }
    if files.is_empty() {
        return Err(
            "there is no test: their files are named *.test.yaml or kyverno-test.yaml".into()
        );
    }
    let (mut output, palette) = (std::io::stdout(), Palette::of(&std::io::stdout()));
    let (mut passed, mut failed, mut is_complete) = (0, 0, true);
    for file in files {
        let run_file = if kyverno::is_suite(&file) { kyverno::run_file } else { Suite::run_file };
        let results = run_file(&file).unwrap_or_else(|error| {
            terminal::print_error(error);
            is_complete = false;
            Vec::new()
        });
        for result in results {
            let (tally, mark) = if result.differences.is_empty() {
                (&mut passed, palette.paint(GOOD, "ok  "))
            } else {
                (&mut failed, palette.paint(BAD, "FAIL"))
            };
            *tally += 1;
            writeln!(output, "{mark} {}: {}", plain(&result.location), plain(&result.name))?;
            for line in result.differences {
                let style = if line.starts_with('-') { BAD } else { GOOD };
                writeln!(output, "     {}", palette.paint(style, plain(line)))?;
            }
        }
    }
    if failed > 0 {
        writeln!(output, "(- is expected, + is what happened)")?;
    }
    writeln!(output, "{passed} passed, {failed} failed")?;
    Ok(match (is_complete, failed) {
        (false, _) => ExitCode::from(UNUSABLE),
        (true, 0) => ExitCode::SUCCESS,
        (true, _) => ExitCode::FAILURE,
    })
}

//! The command line: one file per command.

mod crds;
mod logging;
mod serve;

use std::process::ExitCode;

use clap::{Parser, Subcommand};

/// The exit code for wrong usage and unreadable input. clap uses it too.
const UNUSABLE: u8 = 2;

type Outcome = Result<ExitCode, Box<dyn std::error::Error>>;

/// A Kubernetes admission webhook, policy engine and reconcile loop that knows which resources
/// depend on which Secrets.
#[derive(Parser)]
#[command(name = "lanyard", version)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Serve the webhook and, with a cluster, run the reconcile loop
    Serve(Box<serve::Arguments>),
    /// Print the CustomResourceDefinitions of Tracker and AdmissionPolicy
    #[command(after_help = "Example:\n  lanyard crds | kubectl apply --server-side -f -")]
    Crds,
}

/// Runs the `lanyard` command with this process's arguments.
#[must_use]
pub fn main() -> ExitCode {
    let outcome = match Cli::parse().command {
        Command::Serve(arguments) => serve::run(*arguments),
        Command::Crds => crds::run(),
    };
    outcome.unwrap_or_else(|error| {
        // A reader such as `head` has seen enough.
        if error.downcast_ref().map(std::io::Error::kind) == Some(std::io::ErrorKind::BrokenPipe) {
            return ExitCode::SUCCESS;
        }
        eprintln!("error: {error}");
        ExitCode::from(UNUSABLE)
    })
}

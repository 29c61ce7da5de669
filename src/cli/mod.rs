//! The command line: one file per command.

mod audit;
mod check;
mod cluster;
mod convert;
mod coverage;
mod crds;
mod draft;
mod eval;
mod explain;
mod inputs;
mod logging;
mod report;
mod rotation;
mod secrets;
mod serve;
mod terminal;
mod test;
mod tidy;
mod uninstall;

use std::{
    io::{self, Write},
    path::Path,
    process::ExitCode,
};

use clap::{CommandFactory, FromArgMatches, Parser, Subcommand};
use clap_complete::Shell;

/// The exit code for wrong usage and unreadable input. clap uses it too.
const UNUSABLE: u8 = 2;

type Error = Box<dyn std::error::Error>;
type Outcome = Result<ExitCode, Error>;

const EXAMPLES: &str = "Examples:
  lanyard serve --kubeconfig ~/.kube/dev --register-url https://localhost:8443
  lanyard check -p policies manifests/
  lanyard test policies

Exit codes: 0 fine, 1 something is denied or a test fails, 2 wrong usage or unreadable input.";

/// A Kubernetes admission webhook, policy engine and reconcile loop that knows which resources
/// depend on which Secrets.
#[derive(Parser)]
#[command(name = "lanyard", version, after_help = EXAMPLES)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Serve the webhook and, with a cluster, run the reconcile loop
    Serve(Box<serve::Arguments>),
    /// Judge manifests as the webhook would, with no cluster
    Check(check::Arguments),
    /// Judge what a cluster already holds
    Audit(audit::Arguments),
    /// Show what a parent refers to, or who refers to a Secret
    Explain(explain::Arguments),
    /// List Secrets with who uses them, and when they expire
    Secrets(secrets::Arguments),
    /// Show who has a Secret's new value, and whether the old one may be revoked
    Rotation(rotation::Arguments),
    /// Run the tests of policies and Trackers
    Test(test::Arguments),
    /// Print a Tracker for a CRD, guessed from its schema
    Draft(draft::Arguments),
    /// Print Kyverno's policies and Gatekeeper's CEL policies as AdmissionPolicies, and Metacontroller's controllers as Trackers
    Convert(convert::Arguments),
    /// Evaluate one CEL expression
    Eval(eval::Arguments),
    /// Print the CustomResourceDefinitions of Tracker, AdmissionPolicy and PolicyException
    #[command(after_help = "Example:\n  lanyard crds | kubectl apply --server-side -f -")]
    Crds,
    /// Remove the webhook registrations, and what Lanyard put on other objects
    Uninstall(uninstall::Arguments),
    /// Print a completion script for a shell
    #[command(after_help = "Example:\n  source <(lanyard completions bash)")]
    Completions { shell: Shell },
}

/// Runs the `lanyard` command with this process's arguments.
#[must_use]
pub fn main() -> ExitCode {
    let parsed = Cli::from_arg_matches(&grammar().get_matches());
    let command = parsed.unwrap_or_else(|error| error.exit()).command;
    if !matches!(command, Command::Serve(_)) {
        logging::start_plain();
    }
    let outcome = match command {
        Command::Serve(arguments) => serve::run(*arguments),
        Command::Check(arguments) => check::run(&arguments),
        Command::Audit(arguments) => audit::run(arguments),
        Command::Explain(arguments) => explain::run(arguments),
        Command::Secrets(arguments) => secrets::run(arguments),
        Command::Rotation(arguments) => rotation::run(arguments),
        Command::Test(arguments) => test::run(&arguments),
        Command::Draft(arguments) => draft::run(&arguments),
        Command::Convert(arguments) => convert::run(&arguments),
        Command::Eval(arguments) => eval::run(&arguments),
        Command::Crds => crds::run(),
        Command::Uninstall(arguments) => uninstall::run(arguments),
        Command::Completions { shell } => print_completions(shell),
    };
    outcome.unwrap_or_else(|error| {
        // A reader such as `head` has seen enough. That is no news, but neither did the check pass.
        if error.downcast_ref().map(io::Error::kind) != Some(io::ErrorKind::BrokenPipe) {
            terminal::print_error(error);
        }
        ExitCode::from(UNUSABLE)
    })
}

/// Run as kubectl's plugin, it calls itself `kubectl lanyard` in usage and examples.
fn grammar() -> clap::Command {
    let root = Cli::command();
    let program = std::env::args_os().next().unwrap_or_default();
    if !Path::new(&program).ends_with("kubectl-lanyard") {
        return root;
    }
    let calls: Vec<_> =
        root.get_subcommands().map(|command| format!("lanyard {}", command.get_name())).collect();
    let reword = |command: clap::Command| {
        let Some(examples) = command.get_after_help().map(ToString::to_string) else {
            return command;
        };
        let prefix = |text: String, call: &String| text.replace(call, &format!("kubectl {call}"));
        command.after_help(calls.iter().fold(examples, prefix))
    };
    reword(root).mut_subcommands(reword).bin_name("kubectl lanyard")
}

fn print_completions(shell: Shell) -> Outcome {
    // The generator panics if it cannot write.
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Cli::command(), "lanyard", &mut script);
    io::stdout().write_all(&script)?;
    Ok(ExitCode::SUCCESS)
}

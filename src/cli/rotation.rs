//! `lanyard rotation`

use std::{
    io::{self, IsTerminal, Write},
    path::PathBuf,
    process::ExitCode,
    time::Duration,
};

use clap::{Args, ValueEnum};
use serde_json::json;
use tokio::time::{Instant, sleep_until};

use super::{
    Outcome, UNUSABLE,
    cluster::{self, ClusterChoice},
    inputs,
    terminal::{self, BAD, DOUBTFUL, GOOD, Palette, count, plain},
};
use crate::{
    api::{parse_period, time_text},
    cluster::Resource,
    ops::{RotationReport, Survey, UserState},
};

const EXAMPLES: &str = "Examples:
  lanyard rotation -n shop secret/db
  lanyard rotation -n shop secret/db --wait 10m && ./revoke-old-password

Exit codes: 0 no pod with the old value can be left, 1 not yet, 2 it cannot tell.
It changes nothing in the cluster, and never shows a value.";
const SHORTEST_PAUSE: Duration = Duration::from_secs(1);

#[derive(Args)]
#[command(after_help = EXAMPLES)]
pub(super) struct Arguments {
    /// A Secret or ConfigMap, as in secret/db
    #[arg(value_name = "KIND/NAME")]
    object: String,
    /// The object's namespace [default: the context's]
    #[arg(short, long, value_name = "NS", value_parser = inputs::parse_namespace)]
    namespace: Option<String>,
    /// Look again and again, until it is complete or this time is over
    #[arg(long, value_name = "DURATION", value_parser = parse_period)]
    wait: Option<Duration>,
    /// A file or folder of Trackers, besides those that the cluster holds
    #[arg(short, long = "policies", value_name = "PATH")]
    policies: Vec<PathBuf>,
    #[command(flatten)]
    cluster: ClusterChoice,
    /// The format of the answer
    #[arg(short, long, value_name = "FORMAT", default_value = "text")]
    output: Format,
}

#[derive(Clone, Copy, ValueEnum)]
enum Format {
    Text,
    Json,
}

pub(super) fn run(arguments: Arguments) -> Outcome {
    let Arguments { object, namespace, wait, policies, cluster, output } = arguments;
    let (resource, name) =
        match object.split_once('/').map(|(kind, name)| (kind.to_lowercase(), name)) {
            Some((kind, name)) if !name.is_empty() && ["secret", "secrets"].contains(&&*kind) => {
                (Resource::secrets(), name)
            }
            Some((kind, name))
                if !name.is_empty() && ["configmap", "configmaps", "cm"].contains(&&*kind) =>
            {
                (Resource::config_maps(), name)
            }
            _ => return Err("name the object as secret/NAME or configmap/NAME".into()),
        };
    let from_files = inputs::added_definitions(policies)?;
    let report = cluster.visit(async |client| {
        let namespace = cluster::namespace(namespace, &client)?;
        let deadline = Instant::now() + wait.unwrap_or_default();
        let mut shown = String::new();
        loop {
            let start = Instant::now();
            let report = Survey::new(client.clone(), &from_files)
                .await?
                .rotation(&resource, &namespace, name)
                .await?;
            if report.is_done() || start >= deadline {
                return Ok(report);
            }
            let progress = summary(&report);
            if io::stderr().is_terminal() && progress != shown {
                eprintln!("{progress}");
            }
            shown = progress;
            // A look at a large cluster takes long, and must leave its API server some rest.
            sleep_until(deadline.min(start + SHORTEST_PAUSE.max(start.elapsed() * 3))).await;
        }
    })?;
    let mut stdout = io::stdout();
    match output {
        Format::Json => {
            report.unread.iter().for_each(|gap| terminal::print_warning(gap));
            let mut answer = serde_json::to_value(&report)?;
            answer["complete"] = json!(report.is_done() && report.unread.is_empty());
            writeln!(stdout, "{answer:#}")?;
        }
        Format::Text => write_text(&report, Palette::of(&stdout), &mut stdout)?,
    }
    Ok(match (report.is_done(), report.unread.is_empty()) {
        (true, true) => ExitCode::SUCCESS,
        (true, false) => ExitCode::from(UNUSABLE),
        (false, _) => ExitCode::FAILURE,
    })
}

fn summary(report: &RotationReport) -> String {
    if report.is_done() && report.unread.is_empty() {
        return "Complete: no pod with an older value can be left".to_owned();
    } else if report.is_done() {
        return "Cannot tell: there may be users that could not be read".to_owned();
    }
    let behind = report.users.iter().filter(|user| !user.state.is_done()).count();
    let users =
        (behind > 0).then(|| format!("{behind} of {} not done", count(report.users.len(), "user")));
    let pods = (!report.older_pods.is_empty()).then(|| {
        format!("{} that no Tracker restarts", count(report.older_pods.len(), "older pod"))
    });
    format!("Not yet: {}", users.into_iter().chain(pods).collect::<Vec<_>>().join(", and "))
}

fn write_text(
    report: &RotationReport,
    palette: Palette,
    output: &mut impl Write,
) -> io::Result<()> {
    writeln!(output, "{}, last written at {}", plain(&report.object), time_text(report.written))?;
    for user in &report.users {
        let style = match user.state {
            UserState::Current | UserState::Woken => GOOD,
            UserState::Waiting | UserState::Rolling => DOUBTFUL,
            UserState::Failed => BAD,
        };
        let state =
            palette.paint(style, format_args!("{:<8}", format!("{:?}", user.state).to_lowercase()));
        let why: String =
            [&user.reason, &user.why].into_iter().flatten().flat_map(|part| [": ", part]).collect();
        let until = user
            .until
            .as_ref()
            .filter(|time| !why.contains(*time))
            .map(|time| format!(", until {time}"));
        let via = user.via.as_ref().map(|copy| format!(", through {copy}")).unwrap_or_default();
        let line =
            format!("{} ({}{via}){why}{}", user.parent, user.tracker, until.unwrap_or_default());
        writeln!(output, "  {state} {}", plain(line))?;
    }
    for pod in &report.older_pods {
        let state = palette.paint(BAD, format_args!("{:<8}", "older"));
        writeln!(
            output,
            "  {state} {}: it may have started before the change, and no Tracker restarts it",
            plain(pod)
        )?;
    }
    for gap in &report.unread {
        writeln!(output, "  Incomplete: {}", plain(gap))?;
    }
    writeln!(output, "{}", summary(report))
}

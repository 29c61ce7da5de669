//! `lanyard secrets`

mod graph;
mod table;

use std::{
    collections::BTreeSet,
    io::{self, BufWriter, Write},
    path::PathBuf,
    process::ExitCode,
};

use clap::{Args, ValueEnum};
use jiff::{SignedDuration, Span, SpanRelativeTo, Timestamp};

use self::graph::Graph;
use super::{
    Outcome,
    cluster::{self, ClusterChoice},
    coverage, draft, inputs,
};
use crate::{
    api::ObjectKey,
    ops::{SecretSummary, Survey, Ties},
};

const EXAMPLES: &str = "Examples:
  lanyard secrets -n shop --unused
  lanyard secrets -A --expiring 30d
  lanyard secrets -n shop -o dot | dot -Tsvg > secrets.svg

It changes nothing in the cluster, and never shows a value.";

#[derive(Args)]
#[command(after_help = EXAMPLES)]
pub(super) struct Arguments {
    /// The namespace of the Secrets [default: the context's]
    #[arg(short, long, value_name = "NS", value_parser = inputs::parse_namespace)]
    namespace: Option<String>,
    /// The Secrets of all namespaces
    #[arg(short = 'A', long, conflicts_with = "namespace")]
    all_namespaces: bool,
    /// Only those for which no user was found, not even a possible one
    #[arg(long)]
    unused: bool,
    /// Only those with a certificate or token that has expired, or will within this time, such as 30d
    #[arg(long, value_name = "DURATION", value_parser = parse_horizon)]
    expiring: Option<SignedDuration>,
    /// A file or folder of Trackers, besides those that the cluster holds
    #[arg(short, long = "policies", value_name = "PATH")]
    policies: Vec<PathBuf>,
    #[command(flatten)]
    cluster: ClusterChoice,
    /// The format of the answer
    #[arg(short, long, value_name = "FORMAT", default_value = "text")]
    output: Format,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Format {
    Text,
    Json,
    Mermaid,
    Dot,
}

pub(super) fn run(arguments: Arguments) -> Outcome {
    let Arguments { namespace, all_namespaces, unused, expiring, policies, cluster, output } =
        arguments;
    let from_files = inputs::added_definitions(policies)?;
    let mut listing = cluster.visit(async |client| {
        let namespace =
            if all_namespaces { String::new() } else { cluster::namespace(namespace, &client)? };
        if !all_namespaces && client.lacks_namespace(&namespace).await {
            return Err(format!("the namespace {namespace:?} does not exist").into());
        }
        Ok(Survey::new(client, &from_files).await?.secrets(&namespace, draft::tracker).await?)
    })?;
    let now = Timestamp::now();
    listing.secrets.retain(|secret| {
        let expires_within =
            |horizon| secret.expiries.iter().any(|one| now.duration_until(one.time) <= horizon);
        let has_no_user = secret.unused != Some(false) && secret.ties.possibly_used_by.is_empty();
        (!unused || has_no_user) && expiring.is_none_or(expires_within)
    });
    if output != Format::Text {
        coverage::warn(&listing.coverage);
    }
    let mut stdout = BufWriter::new(io::stdout());
    match output {
        Format::Text => table::write(&listing, all_namespaces, now, &mut stdout)?,
        Format::Json => writeln!(stdout, "{}", serde_json::to_string_pretty(&listing)?)?,
        Format::Mermaid => Graph::of(&listing).write_mermaid(&mut stdout)?,
        Format::Dot => Graph::of(&listing).write_dot(&mut stdout)?,
    }
    stdout.flush()?;
    Ok(ExitCode::SUCCESS)
}

/// What there is to say of a Secret, besides who is known to use it.
fn remarks(secret: &SecretSummary) -> Vec<String> {
    let Ties { used_by, possibly_used_by, made_by } = &secret.ties;
    let in_place_of_users = used_by.is_empty().then(|| match (secret.kept_by, secret.unused) {
        (Some(program), _) => format!("kept by {program}"),
        (None, Some(_)) => "unused".to_owned(),
        (None, None) if possibly_used_by.is_empty() => "no user found".to_owned(),
        (None, None) => format!("possibly used by {}", names(possibly_used_by, secret)),
    });
    let makers = (!made_by.is_empty()).then(|| format!("made by {}", names(made_by, secret)));
    in_place_of_users.into_iter().chain(makers).collect()
}

/// Without the namespace, where that is the Secret's.
fn names(objects: &BTreeSet<ObjectKey>, secret: &SecretSummary) -> String {
    let name = |object: &ObjectKey| {
        let is_near = object.namespace == secret.namespace;
        if is_near { format!("{} {}", object.kind, object.name) } else { object.to_string() }
    };
    objects.iter().map(name).collect::<Vec<_>>().join(", ")
}

/// Also takes days and weeks, which the other flags' times are too short to need.
fn parse_horizon(text: &str) -> Result<SignedDuration, &'static str> {
    let span = if text == "0" { Ok(Span::new()) } else { text.parse() };
    let time = span.and_then(|span| span.to_duration(SpanRelativeTo::days_are_24_hours()));
    time.ok().filter(|time| !time.is_negative()).ok_or("expected a time such as 30d or 720h")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_horizon_is_in_weeks_days_or_less() {
        for (text, hours) in [("30d", 720), ("720h", 720), ("1w1d12h", 204), ("0", 0)] {
            assert_eq!(parse_horizon(text), Ok(SignedDuration::from_hours(hours)), "{text}");
        }
        for text in ["", "30", "-1d", "1y", "soon", "99999999999999999999d"] {
            assert!(parse_horizon(text).is_err(), "{text}");
        }
    }
}

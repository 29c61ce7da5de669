//! `lanyard explain`

mod explanation;

use std::{io::Write, path::PathBuf, process::ExitCode};

use clap::{Args, ValueEnum};

use self::explanation::Explanation;
use super::{
    Error, Outcome,
    cluster::{self, ClusterChoice},
    coverage, draft, inputs,
    terminal::Palette,
};
use crate::{cluster::Resource, ops::Survey};

const EXAMPLES: &str = "Examples:
  lanyard explain -n shop database/orders
  lanyard explain --context staging secret/db -o json

It changes nothing in the cluster, and never shows a value.";

#[derive(Args)]
#[command(after_help = EXAMPLES)]
pub(super) struct Arguments {
    /// A parent, or an object that parents may refer to. The kind is named as for kubectl
    #[arg(value_name = "KIND/NAME")]
    object: String,
    /// The object's namespace [default: the context's]
    #[arg(short, long, value_name = "NS", value_parser = inputs::parse_namespace)]
    namespace: Option<String>,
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
    let Arguments { object, namespace, policies, cluster, output } = arguments;
    let (word, name) = object
        .split_once('/')
        .filter(|(_, name)| !name.is_empty())
        .ok_or("name the object as KIND/NAME")?;
    let from_files = inputs::added_definitions(policies)?;
    let explanation = cluster.visit(async |client| {
        let namespace = cluster::namespace(namespace, &client)?;
        let mut survey = Survey::new(client, &from_files).await?;
        let resource = choose_kind(&survey, word).await?;
        Ok(Explanation::new(
            survey.inquire(&resource, &namespace, name, draft::tracker).await?,
            &survey,
        ))
    })?;
    // One that does not exist is still worth explaining if others are waiting for it.
    if explanation.exists == Some(false) && !explanation.has_users() {
        coverage::warn(&explanation.coverage);
        let key = &explanation.object;
        return Err(
            format!("{key} does not exist, and nothing that was searched refers to it").into()
        );
    }
    let mut stdout = std::io::stdout();
    match output {
        Format::Json => {
            coverage::warn(&explanation.coverage);
            writeln!(stdout, "{:#}", serde_json::to_value(&explanation)?)?;
        }
        Format::Text => explanation.write_text(Palette::of(&stdout), &mut stdout)?,
    }
    Ok(ExitCode::SUCCESS)
}

async fn choose_kind(survey: &Survey, word: &str) -> Result<Resource, Error> {
    let list = |kinds: Vec<String>| kinds.join(", ");
    match survey.find_kinds(word).await?.as_slice() {
        [only] => Ok(only.clone()),
        [] if survey.kinds().is_empty() => {
            Err(format!("found no valid Tracker for {word:?}; give those from files with -p")
                .into())
        }
        [] => {
            let known = list(survey.kinds().into_iter().map(|kind| kind.kind).collect());
            Err(format!(
                "no Tracker is about an installed kind named {word:?}; they are about {known}"
            )
            .into())
        }
        several => {
            let names = list(
                several
                    .iter()
                    .map(|resource| format!("{}.{}", resource.plural, resource.kind.group()))
                    .collect(),
            );
            Err(format!("{word:?} is ambiguous: write one of {names}").into())
        }
    }
}

//! `lanyard explain`

mod explanation;

use std::{io::Write, path::PathBuf, process::ExitCode, sync::Arc};

use clap::{Args, ValueEnum};

use self::explanation::Explanation;
use super::{Error, Outcome, inputs, terminal::Palette};
use crate::{
    admission::Definitions,
    api::ObjectKey,
    cluster::{Client, Connection, Resource},
    ops::Explainer,
};

const EXAMPLES: &str = "Examples:
  lanyard explain --kubeconfig ~/.kube/config -n shop database/orders
  lanyard explain --kubeconfig ~/.kube/config -n shop secret/db -o json

It changes nothing in the cluster, and never shows a value.";

#[derive(Args)]
#[command(after_help = EXAMPLES)]
pub(super) struct Arguments {
    /// A parent, or an object that parents may refer to. The kind is named as for kubectl
    #[arg(value_name = "KIND/NAME")]
    object: String,
    /// The object's namespace
    #[arg(short, long, value_name = "NS", default_value = inputs::DEFAULT_NAMESPACE, value_parser = inputs::parse_namespace)]
    namespace: String,
    /// A file or folder of Trackers, besides those that the cluster holds
    #[arg(short, long = "policies", value_name = "PATH")]
    policies: Vec<PathBuf>,
    /// The cluster to ask. Without it: the pod's own cluster
    #[arg(long, value_name = "FILE")]
    kubeconfig: Option<PathBuf>,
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
    let Arguments { object, namespace, policies, kubeconfig, output } = arguments;
    let (word, name) = object
        .split_once('/')
        .filter(|(_, name)| !name.is_empty())
        .ok_or("name the object as KIND/NAME")?;
    let connection =
        Connection::asked_for(kubeconfig, None).ok_or("there is no cluster to ask: give --kubeconfig")?;
    let from_files =
        if policies.is_empty() { Definitions::default() } else { inputs::definitions(policies)? };
    let explanation =
        tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(async {
            let mut explainer =
                Explainer::new(Client::patient(&connection).await?, &from_files).await?;
            let resource = choose_kind(&explainer, word).await?;
            let key = ObjectKey::new(
                resource.kind.group(),
                &resource.kind.kind,
                if resource.namespaced { &namespace } else { "" },
                name,
            );
            let found = explainer.read(&resource.kind, &key).await?;
            let as_parent = match &found {
                Some(object) => explainer.as_parent(object).await,
                None => Vec::new(),
            };
            // One that does not exist is still worth explaining if parents are waiting for it.
            let users = explainer.users(&key).await?;
            if found.is_none() && users.is_empty() {
                return Err(format!("{key} does not exist, and nothing refers to it").into());
            }
            Ok::<_, Error>(Explanation::new(&key, found.is_some(), &as_parent, &users))
        })?;
    let mut stdout = std::io::stdout();
    match output {
        Format::Json => writeln!(stdout, "{:#}", serde_json::to_value(&explanation)?)?,
        Format::Text => explanation.write_text(Palette::of(&stdout), &mut stdout)?,
    }
    Ok(ExitCode::SUCCESS)
}

async fn choose_kind(explainer: &Explainer, word: &str) -> Result<Arc<Resource>, Error> {
    let list = |kinds: Vec<String>| kinds.join(", ");
    match explainer.find_kinds(word).await?.as_slice() {
        [only] => Ok(only.clone()),
        [] if explainer.kinds().is_empty() => {
            Err("the cluster has no valid Tracker; give those from files with -p".into())
        }
        [] => {
            let known = list(explainer.kinds().iter().map(|kind| kind.kind.clone()).collect());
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

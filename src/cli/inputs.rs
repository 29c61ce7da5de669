//! What the offline commands share: their options, and reading objects.

use std::{
    collections::HashSet,
    path::{Path, PathBuf},
    sync::Arc,
};

use clap::Args;
use jiff::Timestamp;
use serde_json::Value;

use super::Error;
use crate::{
    admission::{Catalog, Definitions, Offline, OfflineCluster},
    api::{
        TypeRef, names,
        review::{self, UserInfo},
    },
    definitions::{FileSource, shipped::made},
    manifest::{self, Document, FieldPath},
    policy::SecretValues,
    repository::{self, Manifest, Repository},
    tracking::Key,
};

pub(super) const DEFAULT_NAMESPACE: &str = "default";
const DEFAULT_USER: &str = "lanyard-check";
/// The API server adds it to every user that it knows.
const AUTHENTICATED: &str = "system:authenticated";

/// Who asks, and when.
#[derive(Args)]
pub(super) struct Requester {
    /// The user that policies see as making the request
    #[arg(long = "as", value_name = "USER", default_value = DEFAULT_USER)]
    user: String,
    /// A group of that user
    #[arg(long = "as-group", value_name = "GROUP")]
    groups: Vec<String>,
    /// What `now()` returns, such as 2030-01-01T00:00:00Z [default: the current time]
    #[arg(long, value_name = "TIME")]
    now: Option<Timestamp>,
}

impl Requester {
    pub(super) fn user(&self) -> UserInfo {
        authenticated(UserInfo {
            username: self.user.clone(),
            groups: self.groups.clone(),
            ..UserInfo::default()
        })
    }

    pub(super) fn now(&self) -> Timestamp {
        self.now.unwrap_or_else(Timestamp::now)
    }
}

pub(super) fn authenticated(mut user: UserInfo) -> UserInfo {
    if user.username.is_empty() {
        DEFAULT_USER.clone_into(&mut user.username);
    }
    if !user.groups.iter().any(|group| group == AUTHENTICATED) {
        user.groups.push(AUTHENTICATED.to_owned());
    }
    user
}

pub(super) fn parse_namespace(text: &str) -> Result<String, String> {
    if names::is_dns_label(text) {
        Ok(text.to_owned())
    } else {
        Err(format!("must be {}", names::DNS_LABEL_RULE))
    }
}

/// Finding none is an error: a check without policies would pass everything.
pub(super) fn definitions(paths: Vec<PathBuf>) -> Result<Definitions, Error> {
    let names: Vec<_> = paths.iter().map(|path| path.display().to_string()).collect();
    let definitions = FileSource::open(paths, true)?.definitions().clone();
    if definitions.is_empty() {
        return Err(format!(
            "{}: has no bound policy and no Tracker; subfolders are not read",
            if names.is_empty() { "policies".to_owned() } else { names.join(", ") }
        )
        .into());
    }
    Ok(definitions)
}

/// For a command that also has the cluster's definitions, and so needs no files.
pub(super) fn added_definitions(paths: Vec<PathBuf>) -> Result<Definitions, Error> {
    let found = FileSource::open(paths.clone(), false)?.definitions().clone();
    // Exceptions alone are of use too: they may be to the cluster's policies.
    if paths.is_empty() || !found.is_empty() || !found.exceptions.is_empty() {
        return Ok(found);
    }
    definitions(paths)
}

/// `-` is standard input.
pub(super) fn read(path: &Path) -> Result<Vec<Document>, Error> {
    let (name, bytes) = repository::read_file(path)?;
    Ok(manifest::parse(&name, &bytes)?)
}

/// The one object in a file, prepared unless it is an AdmissionReview.
pub(super) fn read_one(path: &Path, world: &OfflineCluster) -> Result<Value, Error> {
    match read(path)?.as_slice() {
        [review] if review.value["kind"] == review::KIND => Ok(review.value.clone()),
        [only] => Ok(world
            .kinds
            .prepare(only.value.clone(), DEFAULT_NAMESPACE)
            .map_err(|error| only.error(error))?),
        [] => Err(format!("{}: has no object", path.display()).into()),
        [_, second, ..] => {
            Err(second.error(FieldPath::default().error("expected only one object")).into())
        }
    }
}

/// The objects in `paths`, and the kinds that they and the `others` define.
pub(super) fn world(
    paths: &[PathBuf],
    others: &[&Manifest],
    namespace: &str,
) -> Result<OfflineCluster, Error> {
    Ok(world_and_secrets(paths, others, namespace)?.0)
}

/// Also the values of the Secrets in `paths`, which a mutation can copy from its params.
pub(super) fn world_and_secrets(
    paths: &[PathBuf],
    others: &[&Manifest],
    namespace: &str,
) -> Result<(OfflineCluster, SecretValues), Error> {
    let repository = Repository::read(paths, &[], namespace);
    if let Some(error) = repository.errors.first() {
        return Err(error.clone().into());
    }
    let (mut world, mut secrets) = (OfflineCluster::default(), SecretValues::default());
    let is_crd = |manifest: &&Manifest| TypeRef::of(&manifest.value).is_crd();
    let mut learnt = HashSet::new();
    for crd in others.iter().copied().chain(repository.manifests()).filter(is_crd) {
        if learnt.insert(crd.location()) {
            world.kinds.learn(&crd.value);
        }
    }
    let mut objects = Vec::new();
    // A CRD matters for its kind alone, and may be very large.
    for manifest in repository.manifests().filter(|it| !is_crd(it)) {
        // What a maker without a CRD makes needs a namespace too.
        let is_maker = !made::by(&manifest.value, &[], &[]).is_empty();
        let mut object = manifest.object(&world.kinds, is_maker)?;
        // A param may be a template, which a policy is to read as it is.
        manifest.unfill(&mut object);
        if TypeRef::of(&object).is_secret() {
            secrets.add(&object);
        }
        objects.push(object);
    }
    for made in objects.iter().flat_map(|object| made::by(object, &[], &objects)) {
        if let Some(object) = made.object().filter(|_| made.creates) {
            world.add(object);
        }
        if made.merges {
            world.add_keys(made.key, made.keys);
        }
    }
    for object in objects {
        world.add(object);
    }
    Ok((world, secrets))
}

pub(super) fn offline(definitions: Definitions, world: OfflineCluster) -> Result<Offline, Error> {
    Ok(Offline::new(Catalog::new(definitions), Arc::new(Key::throwaway()?), world))
}

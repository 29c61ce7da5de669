//! A test file, and running its cases.

use std::path::{Path, PathBuf};

use jiff::Timestamp;
use serde::Deserialize;
use serde_json::Value;

use super::expectation::Expectation;
use crate::{
    admission::{Definitions, OfflineCluster, Submission},
    api::{TypeRef, review::UserInfo},
    cli::{Error, inputs},
    definitions::search,
    manifest::{self, Document, FieldError, FieldPath, Location},
    policy::SecretValues,
};

/// Paths are relative to the test file.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Suite {
    policies: Vec<PathBuf>,
    #[serde(default)]
    with: Vec<PathBuf>,
    now: Option<String>,
    cases: Vec<Case>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
struct Case {
    name: String,
    /// An object, or the path of a file with one.
    #[serde(default)]
    object: Value,
    #[serde(default)]
    old_object: Value,
    /// Objects that exist for this case alone.
    #[serde(default)]
    given: Vec<Value>,
    #[serde(default)]
    user: UserInfo,
    authorized: Option<bool>,
    expect: Expectation,
}

pub(super) struct CaseResult {
    pub(super) location: Location,
    pub(super) name: String,
    /// Empty if the case passed.
    pub(super) differences: Vec<String>,
}

/// What the cases of a suite share.
struct Setting<'a> {
    document: &'a Document,
    folder: &'a Path,
    definitions: Definitions,
    world: OfflineCluster,
    secrets: SecretValues,
    now: Timestamp,
}

impl Suite {
    pub(super) fn run_file(file: &Path) -> Result<Vec<CaseResult>, Error> {
        let mut results = Vec::new();
        for document in search::read(file)? {
            if let Some(repeated) = document.duplicate_keys().first() {
                return Err(document.error(repeated.error("is given twice")).into());
            }
            let suite: Self =
                manifest::decode(&document.value).map_err(|error| document.error(error))?;
            results.extend(suite.run(&document, file.parent().unwrap_or(file))?);
        }
        if results.is_empty() {
            return Err(format!("{}: has no cases", file.display()).into());
        }
        Ok(results)
    }

    fn run(self, document: &Document, folder: &Path) -> Result<Vec<CaseResult>, Error> {
        let beside =
            |paths: &[PathBuf]| paths.iter().map(|path| folder.join(path)).collect::<Vec<_>>();
        let at = |field: &str, cause: &dyn std::fmt::Display| {
            document.error(FieldPath::of(&[field]).error(cause))
        };
        let now = self.now.map(|now| {
            now.parse().map_err(|_| at("now", &"must be a time such as 2030-01-01T00:00:00Z"))
        });
        let definitions =
            inputs::definitions(beside(&self.policies)).map_err(|cause| at("policies", &cause))?;
        let (world, secrets) =
            inputs::world_and_secrets(&beside(&self.with), &[], inputs::DEFAULT_NAMESPACE)
                .map_err(|cause| at("with", &cause))?;
        let setting = Setting {
            document,
            folder,
            definitions,
            world,
            secrets,
            now: now.transpose()?.unwrap_or_else(Timestamp::now),
        };
        let cases = self.cases.into_iter().enumerate();
        cases
            .map(|(index, case)| setting.run(case, &FieldPath::of(&["cases"]).index(index)))
            .collect()
    }
}

impl Setting<'_> {
    fn run(&self, case: Case, at: &FieldPath) -> Result<CaseResult, Error> {
        let (mut world, mut secrets) = (self.world.clone(), self.secrets.clone());
        world.authorized = case.authorized;
        for (index, given) in case.given.into_iter().enumerate() {
            world.kinds.learn(&given);
            let given = self.object(&world, given, &at.key("given").index(index))?;
            if TypeRef::of(&given).is_secret() {
                secrets.add(&given);
            }
            world.add(given);
        }
        let object = self.object(&world, case.object, &at.key("object"))?;
        let old_object = self.object(&world, case.old_object, &at.key("oldObject"))?;
        if object.is_null() && old_object.is_null() {
            return Err(self
                .document
                .error(at.error("needs `object`, `oldObject` or both"))
                .into());
        }
        let request = world.kinds.request(&Submission {
            object,
            old_object,
            user: inputs::authenticated(case.user),
        });
        let offline = inputs::offline(self.definitions.clone(), world)?;
        let admitted = offline.admit(&request, self.now);
        let mut differences = case
            .expect
            .compare(&request, &admitted, &secrets)
            .map_err(|cause| self.document.error(at.key("expect").key("patch").error(cause)))?;
        let parent = admitted.mutated.unwrap_or_else(|| request.object.to_tree());
        if let Some(generated) = &case.expect.generated {
            differences.extend(generated.compare(&offline, &parent));
        }
        if let Some(references) = &case.expect.references {
            let at = at.key("expect").key("references");
            let lines = references.compare(&offline, &request, &parent, &at);
            differences.extend(lines.map_err(|error| self.document.error(error))?);
        }
        Ok(CaseResult { location: self.document.locate(at), name: case.name, differences })
    }

    fn object(&self, world: &OfflineCluster, given: Value, at: &FieldPath) -> Result<Value, Error> {
        match given {
            Value::Null => Ok(given),
            Value::String(file) => inputs::read_one(&self.folder.join(file), world),
            Value::Object(_) => {
                let prepared = world.kinds.prepare(given, inputs::DEFAULT_NAMESPACE);
                Ok(prepared.map_err(|error: FieldError| self.document.error(at.error(error)))?)
            }
            _ => Err(self
                .document
                .error(at.error("must be an object, or the path of a file"))
                .into()),
        }
    }
}

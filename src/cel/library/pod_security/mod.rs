//! `podSecurity(pod, level, version, exclusions)`: where a Pod breaks the Pod Security Standards.

mod checks;

use serde::Deserialize;
use serde_json::Value as Json;

use self::checks::{CONTROLS, Violation};
use super::kyverno::classic::{is_like, weight};
use super::{Invocation, Overload, function};
use crate::cel::error::{EvalError, Result};
use crate::cel::types::Type;
use crate::cel::value::Value;

/// A level in one of its versions, with what is let through all the same.
pub(crate) struct Standard {
    level: Level,
    /// The minor version of Kubernetes.
    version: u32,
    exclusions: Vec<Exclusion>,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Level {
    Privileged,
    Baseline,
    Restricted,
}

/// In the form of Kyverno's `podSecurity.exclude`.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
struct Exclusion {
    control_name: String,
    /// Without any, it is about the Pod's own fields, and not a container's.
    #[serde(default)]
    images: Vec<String>,
    #[serde(default)]
    restricted_field: String,
    #[serde(default)]
    values: Vec<String>,
}

pub(super) fn overloads() -> Vec<Overload> {
    let all = [Type::Dyn, Type::String, Type::String, Type::list(Type::Dyn)];
    (2..=4)
        .map(|count| function("podSecurity", &all[..count], Type::list(Type::String), judge))
        .collect()
}

fn judge<'a>(call: &mut Invocation<'_, 'a>) -> Result<Value<'a>> {
    let exclusions = call.arguments.get(3).map_or(Ok(Json::Null), Value::to_json)?;
    let standard = Standard::new(call.str(1)?, call.str(2).unwrap_or("latest"), &exclusions);
    let standard = standard.map_err(EvalError::new)?;
    let pod = call.arguments[0].to_json()?;
    if !pod["spec"]["containers"].is_array() {
        return Err(EvalError::new("podSecurity needs a Pod, or the template of one"));
    }
    let size = weight(&pod);
    call.meter.charge(100)?;
    call.meter.allocate(size * size_of::<Json>())?;
    call.meter.read(size.saturating_mul(weight(&exclusions)))?;
    let mut violations = checks::run(&pod, standard.level, standard.version);
    violations.retain(|it| !standard.exclusions.iter().any(|exclusion| exclusion.covers(it)));
    call.collect(violations.iter().map(|violation| violation.to_string().into()))
}

impl Standard {
    pub(crate) fn new(level: &str, version: &str, exclusions: &Json) -> Result<Self, &'static str> {
        let level = match level {
            "privileged" => Level::Privileged,
            "baseline" => Level::Baseline,
            "restricted" => Level::Restricted,
            _ => return Err("the level must be privileged, baseline or restricted"),
        };
        let version = match version {
            "latest" => Some(u32::MAX),
            _ => version.strip_prefix("v1.").and_then(|minor| minor.parse().ok()),
        };
        let version = version.ok_or("the version must be `latest`, or one such as v1.30")?;
        let exclusions: Vec<Exclusion> = Option::deserialize(exclusions)
            .map_err(
                |_| "an exclusion has controlName, and may have images, restrictedField and values",
            )?
            .unwrap_or_default();
        if exclusions.iter().any(|it| !CONTROLS.contains(&it.control_name.as_str())) {
            return Err("a controlName is none of the Pod Security Standards'");
        }
        Ok(Self { level, version, exclusions })
    }
}

impl Exclusion {
    fn covers(&self, violation: &Violation<'_>) -> bool {
        let is_listed =
            |patterns: &[String], text: &str| patterns.iter().any(|it| is_like(it, text));
        let is_reached = match violation.container {
            Some(container) => {
                is_listed(&self.images, container["image"].as_str().unwrap_or_default())
            }
            None => self.images.is_empty(),
        };
        self.control_name == violation.control
            && is_reached
            && (self.restricted_field.is_empty() || self.restricted_field == violation.field)
            && (self.values.is_empty()
                || violation.values.iter().all(|it| is_listed(&self.values, it)))
    }
}

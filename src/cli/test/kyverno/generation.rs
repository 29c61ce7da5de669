//! Compares what a rule generates for one resource with a test's `generatedResource`.

use serde_json::Value;

use super::{Outcome, trial::tidy};
use crate::{
    admission::{Definitions, OfflineCluster},
    api::{ObjectKey, object},
    cli::inputs,
    compact::Compact,
    import::kyverno::Generator,
    tracking::attachment,
};

/// A note on a case that passes, or else what happened. It has no value, since an object may be a Secret.
pub(super) fn compare(
    generators: &[Generator],
    world: OfflineCluster,
    resource: &Value,
    wanted: Outcome,
    expected: &[Value],
) -> Result<&'static str, String> {
    let kinds = world.kinds.clone();
    let comparable = |object: &Value| {
        let prepared = kinds.prepare(object.clone(), inputs::DEFAULT_NAMESPACE);
        let mut object = prepared.unwrap_or_else(|_| object.clone());
        attachment::clean(&mut object);
        tidy(&object)
    };
    let trackers = generators.iter().map(|it| it.tracker.clone()).collect();
    let offline = inputs::offline(Definitions { trackers, ..Definitions::default() }, world);
    let generations = offline.map_err(|error| error.to_string())?.generate(&Compact::of(resource));
    let actual: Result<Vec<_>, _> = generations.into_iter().map(|it| it.objects).collect();
    let actual: Vec<_> = match actual {
        Ok(lists) => lists.iter().flatten().map(comparable).collect(),
        Err(_) if matches!(wanted, Outcome::Error | Outcome::Fail) => return Ok(""),
        Err(cause) => return Err(cause),
    };
    let expected: Vec<_> = expected.iter().map(comparable).collect();
    let difference = actual.iter().filter(|_| !expected.is_empty()).find_map(|made| {
        let key = ObjectKey::of(made);
        let is_it = |it: &&Value| it["kind"] == made["kind"] && object::name(it) == key.name;
        let changes = expected.iter().filter(is_it).map(|it| json_patch::diff(it, made));
        match changes.min_by_key(|changes| changes.len()) {
            Some(changes) => {
                Some(format!("the generated {key} differs at {}", changes.first()?.path()))
            }
            None => Some(format!("generated {key}, which is not expected")),
        }
    });
    match (wanted, difference) {
        (Outcome::Skip, _) if actual.is_empty() => Ok(""),
        _ if actual.is_empty() => Err("nothing is generated".to_owned()),
        (Outcome::Pass, None) | (Outcome::Fail, Some(_)) => Ok(""),
        (_, difference) => Err(difference.unwrap_or_else(|| "pass".to_owned())),
    }
}

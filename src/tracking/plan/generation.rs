//! The objects that `generate` wants for one parent.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value, json};

use crate::{
    api::{TypeRef, object},
    compact::Compact,
    labels,
    tracking::{Generate, Tracker, extract::references::Inputs, owner::Creator, parts},
};

/// What `handled.lanyard.dev/<tracker>` says on an object that was created once, and has no owner.
pub(crate) const GENERATED_ONCE: &str = "generated";
const MAX_OBJECTS: usize = 1000;

/// Why there is no answer. It quotes no value.
pub(crate) struct NoAnswer {
    pub(crate) reason: &'static str,
    pub(crate) message: String,
}

impl Tracker {
    /// Evaluates `generate`. `related` has what each reference chose, as a hook would be sent it.
    pub(crate) fn generated(
        &self,
        parent: &Compact,
        related: &BTreeMap<String, Vec<Value>>,
    ) -> Result<Vec<Value>, NoAnswer> {
        let Some(generate) = self.generate() else { return Ok(Vec::new()) };
        let outline = parent.outline();
        if self.lineage(&outline, related).contains(&*self.name)
            || outline["metadata"]["annotations"][labels::handled_annotation(&self.name)]
                == GENERATED_ONCE
        {
            let message = "it generates nothing from what comes from this Tracker itself; \
                           keep its own objects out of `parent` and `references`";
            return Err(NoAnswer { reason: "FeedsItself", message: message.to_owned() });
        }
        let lists = related
            .iter()
            .map(|(name, objects)| (name, objects.iter().map(shown).collect::<Value>()));
        let related = lists.collect();
        let parent = parts::shown_to(parent, self);
        evaluate(generate, &Inputs::new(&parent, &related, None))
            .map_err(|message| NoAnswer { reason: "GenerateFailed", message })
    }

    /// The Trackers that made the parent or one of its inputs, and those that fed them.
    pub(crate) fn lineage(
        &self,
        parent: &Value,
        related: &BTreeMap<String, Vec<Value>>,
    ) -> BTreeSet<String> {
        let inputs = self.references.iter().filter(|reference| reference.is_input());
        let inputs = inputs.filter_map(|reference| related.get(&reference.spec.name)).flatten();
        let creators = inputs.chain([parent]).filter_map(Creator::of);
        creators.flat_map(|creator| creator.via.into_iter().chain([creator.tracker])).collect()
    }
}

fn evaluate(generate: &Generate, inputs: &Inputs<'_>) -> Result<Vec<Value>, String> {
    let mut all = Vec::new();
    for (index, (kind, program)) in generate.expressions.iter().enumerate() {
        let fault = |cause: &str| format!("generate[{index}]: {cause}");
        let objects = match inputs.eval(program).map_err(|cause| fault(&cause))? {
            Value::Array(objects) => objects,
            object => vec![object],
        };
        for mut object in objects {
            if !object["metadata"].is_object() {
                return Err(fault("must return an object with `metadata`, or a list of such"));
            } else if object.get("kind").is_some_and(|given| *given != kind.kind) {
                return Err(fault(&format!("returns an object that is no {}", kind.kind)));
            }
            json_patch::merge(&mut object, &json!(kind));
            all.push(object);
        }
        if all.len() > MAX_OBJECTS {
            return Err(fault(&format!("one parent may have {MAX_OBJECTS} objects")));
        }
    }
    Ok(all)
}

/// A Secret or ConfigMap with its values has `keys` as one without them does, and always `data`.
fn shown(related: &Value) -> Value {
    let mut related = related.clone();
    if TypeRef::of(&related).holds_data() && related.get("keys").is_none() {
        let entries =
            object::entries(&related["data"]).chain(object::entries(&related["binaryData"]));
        related["keys"] =
            entries.map(|(key, _)| key).collect::<BTreeSet<_>>().into_iter().collect();
        json_patch::merge(&mut related, &json!({"data": {}}));
    }
    related
}

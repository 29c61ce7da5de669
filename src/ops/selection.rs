//! Why a Tracker does not select an object, found by trying what would make it.

use std::{collections::BTreeSet, slice, sync::Arc};

use serde_json::{Value, json};

use crate::{
    api::{ObjectKey, names, object},
    tracking::{Parent, Tracker},
};

/// Each map of an object's metadata, and what one entry of it is called.
const MAPS: [(&str, &str); 2] = [("labels", "label"), ("annotations", "annotation")];
const TEMPLATES: [&str; 2] =
    ["/spec/template/metadata", "/spec/jobTemplate/spec/template/metadata"];

/// A sentence for each cause.
pub(super) fn why_not(tracker: &Arc<Tracker>, object: &Value) -> Vec<String> {
    let selects = |object: &Value| {
        let parent = Parent::read(ObjectKey::of(object), object, slice::from_ref(tracker), &[]);
        parent.trackers().next().is_some()
    };
    if selects(object) {
        return vec![format!("its Namespace does not match {}", tracker.namespace_selector)];
    }
    let unmet = |object: &Value| tracker.selector.unmet_by(object).count();
    let would_help = |map: &str, key: &str, value: &str| {
        let mut changed = object.clone();
        json_patch::merge(&mut changed, &json!({"metadata": {map: {key: value}}}));
        unmet(&changed) < unmet(object) || selects(&changed)
    };
    let lacks = |selector| format!("it needs the label {selector}");
    let mut causes: Vec<_> = tracker.selector.unmet_by(object).map(lacks).collect();
    if causes.is_empty() {
        causes.push("its `when` does not hold".to_owned());
        let quoted = tracker.condition_texts().flat_map(|text| text.split(['\'', '"']));
        let keys: BTreeSet<_> = quoted.filter(|text| names::is_qualified_name(text)).collect();
        for (map, entry) in MAPS {
            let switches = keys.iter().filter(|key| would_help(map, key, "true"));
            causes.extend(switches.map(|key| format!("it would with the {entry} {key}=true")));
        }
    }
    let templates = TEMPLATES.iter().filter_map(|pointer| object.pointer(pointer));
    let places = templates.map(|metadata| (metadata, "the pod template"));
    for (metadata, place) in places.chain([(&object["metadata"], "it")]) {
        for (written, found_as) in MAPS {
            for (key, value) in object::entries(&metadata[written]) {
                let wanted = MAPS.iter().find(|(map, _)| would_help(map, key, value));
                causes.extend(wanted.map(|(_, entry)| {
                    let kind = &tracker.parent.kind;
                    format!(
                        "{place} has the {found_as} {key}, which belongs among the {kind}'s own {entry}s"
                    )
                }));
            }
        }
    }
    causes
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::admission::Definition;

    fn causes(file: &str, own: &Value, template: &Value) -> Vec<String> {
        let spec = json!({"template": {"metadata": template}});
        let object =
            json!({"apiVersion": "apps/v1", "kind": "Deployment", "metadata": own, "spec": spec});
        why_not(&Definition::built_in_trackers(file)[0], &object)
    }

    #[test]
    fn a_label_is_missing_or_in_the_wrong_place() {
        let file = include_str!("../../policies/trackers/workloads.yaml");
        let switch = json!({"lanyard.dev/restart": "true", "app": "web"});
        let needed = "it needs the label lanyard.dev/restart=true";
        let misplaced = "lanyard.dev/restart, which belongs among the Deployment's own labels";
        assert_eq!(causes(file, &json!({}), &json!({})), [needed]);
        assert_eq!(
            causes(file, &json!({}), &json!({"labels": switch})),
            [needed, &format!("the pod template has the label {misplaced}")]
        );
        assert_eq!(
            causes(file, &json!({"annotations": switch}), &json!({})),
            [needed, &format!("it has the annotation {misplaced}")]
        );
    }

    #[test]
    fn a_condition_tells_which_annotations_would_do() {
        let file = include_str!("../../policies/trackers/reloader.yaml");
        assert_eq!(
            causes(file, &json!({}), &json!({})),
            [
                "its `when` does not hold",
                "it would with the annotation reloader.stakater.com/auto=true",
                "it would with the annotation reloader.stakater.com/search=true",
            ]
        );
    }
}

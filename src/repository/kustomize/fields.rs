//! Reaching the fields of an object by kustomize's paths.

use serde_json::{Value, json};

use crate::api::object;

/// No manifest is nested more deeply.
const MAX_STEPS: usize = 100;

/// Where each of Kubernetes' workloads has its pod's `metadata` and `spec`.
pub(super) fn pod_template(object: &Value) -> Option<&'static str> {
    Some(match object::text(&object["kind"]) {
        "Deployment"
        | "ReplicaSet"
        | "DaemonSet"
        | "StatefulSet"
        | "Job"
        | "ReplicationController" => "spec/template/",
        "CronJob" => "spec/jobTemplate/spec/template/",
        "PodTemplate" => "template/",
        "Pod" => "",
        _ => return None,
    })
}

/// The steps of `a/b[]/c`, in which `\/` is a slash.
pub(super) fn slashed(path: &str) -> Vec<String> {
    let path = path.replace("\\/", "\n").replace("[]", "");
    path.split('/').filter(|step| !step.is_empty()).map(|step| step.replace('\n', "/")).collect()
}

/// The steps of `a.[name=b].[c.d/e]`, in which `\.` is a dot.
pub(super) fn dotted(path: &str) -> Vec<String> {
    let mut steps: Vec<String> = Vec::new();
    for part in path.replace("\\.", "\n").split('.').filter(|part| !part.is_empty()) {
        let part = part.replace('\n', ".");
        match steps.last_mut() {
            Some(last) if last.starts_with('[') && !last.ends_with(']') => {
                last.extend([".", &part]);
            }
            _ => steps.push(part),
        }
    }
    steps
}

/// Visits what the steps lead to. A step into a list is a position, `[key=value]` or `*`; any other
/// goes on in each item. With `creates`, a field that is missing is added as null.
pub(super) fn visit(
    value: &mut Value,
    steps: &[String],
    creates: bool,
    each: &mut dyn FnMut(&mut Value),
) {
    let Some((step, rest)) = steps.split_first() else { return each(value) };
    if rest.len() > MAX_STEPS {
        return;
    }
    let bare = step.trim_start_matches('[').trim_end_matches(']');
    let filter = bare.split_once('=').filter(|_| bare != step);
    if creates && value.is_null() {
        *value = if filter.is_some() || step == "0" { json!([]) } else { json!({}) };
    }
    match value {
        Value::Array(items) => {
            let position = step.parse::<usize>().ok();
            let is_chosen = |index, item: &Value| match filter {
                Some(("", wanted)) => *item == wanted,
                Some((key, wanted)) => as_text(&item[key]) == wanted,
                None => position.is_none_or(|position| position == index),
            };
            if creates && !items.iter().enumerate().any(|(index, item)| is_chosen(index, item)) {
                items.extend(filter.map(|(key, wanted)| json!({key: wanted})));
                items.extend((position == Some(items.len())).then_some(Value::Null));
            }
            let is_step = filter.is_some() || position.is_some() || step == "*";
            for (_, item) in
                items.iter_mut().enumerate().filter(|(index, it)| is_chosen(*index, it))
            {
                visit(item, if is_step { rest } else { steps }, creates, each);
            }
        }
        Value::Object(fields) if creates || fields.contains_key(bare) => {
            visit(fields.entry(bare).or_insert(Value::Null), rest, creates, each);
        }
        _ => {}
    }
}

pub(super) fn set(object: &mut Value, path: &str, new: &Value) {
    visit(object, &slashed(path), true, &mut |field| field.clone_from(new));
}

/// A scalar as YAML spells it.
pub(super) fn as_text(value: &Value) -> String {
    match value {
        Value::String(text) => text.clone(),
        Value::Null => String::new(),
        other => other.to_string(),
    }
}

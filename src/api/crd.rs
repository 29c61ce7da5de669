//! Lanyard's CustomResourceDefinitions, derived from the types that read them.

use schemars::{JsonSchema, Schema, generate::SchemaSettings, transform::RecursiveTransform};
use serde_json::{Value, json};

use super::{
    GROUP, Status, VERSION, exception, policy,
    status::{PolicyStatus, TrackerStatus},
    tracker,
};

pub(crate) fn all() -> [Value; 3] {
    let columns = vec![
        json!({"name": "Parent", "type": "string", "jsonPath": ".spec.parent.kind"}),
        json!({"name": "Parents", "type": "integer", "jsonPath": ".status.parents"}),
        json!({"name": "Failing", "type": "integer", "jsonPath": ".status.failingParents"}),
    ];
    // A Tracker's name goes into label keys, so it must be a DNS label.
    let dns_label =
        json!({"type": "string", "maxLength": 63, "pattern": "^[a-z0-9]([-a-z0-9]*[a-z0-9])?$"});
    let any_name = json!({"type": "string"});
    [
        definition::<tracker::TrackerSpec, TrackerStatus>(
            tracker::KIND,
            "trackers",
            &dns_label,
            columns,
        ),
        definition::<policy::PolicySpec, PolicyStatus>(
            policy::KIND,
            "admissionpolicies",
            &any_name,
            vec![
                json!({"name": "Violations", "type": "integer", "jsonPath": ".status.audit.violations"}),
            ],
        ),
        definition::<exception::ExceptionSpec, Status>(
            exception::KIND,
            "policyexceptions",
            &any_name,
            vec![
                json!({"name": "Policies", "type": "string", "jsonPath": ".spec.policies"}),
                json!({"name": "Expires", "type": "string", "jsonPath": ".spec.expires"}),
            ],
        ),
    ]
}

fn definition<Spec: JsonSchema, State: JsonSchema>(
    kind: &str,
    plural: &str,
    name: &Value,
    mut columns: Vec<Value>,
) -> Value {
    let ready = |field: &str| format!(".status.conditions[?(@.type==\"Ready\")].{field}");
    columns.extend([
        json!({"name": "Ready", "type": "string", "jsonPath": ready("status")}),
        json!({"name": "Reason", "type": "string", "jsonPath": ready("reason")}),
        json!({"name": "Age", "type": "date", "jsonPath": ".metadata.creationTimestamp"}),
    ]);
    let spec = structural_schema::<Spec>();
    let mut status = structural_schema::<State>();
    // Flux and Helm take an object without this field for healthy.
    status["default"] = json!({"observedGeneration": -1});
    json!({
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": format!("{plural}.{GROUP}")},
        "spec": {
            "group": GROUP,
            "scope": "Cluster",
            "names": {
                "kind": kind,
                "plural": plural,
                "singular": kind.to_lowercase(),
                "categories": ["lanyard"],
            },
            "versions": [{
                "name": VERSION,
                "served": true,
                "storage": true,
                "subresources": {"status": {}},
                "additionalPrinterColumns": columns,
                "schema": {"openAPIV3Schema": {
                    "type": "object",
                    "description": spec["description"],
                    "required": ["spec"],
                    "properties": {
                        "apiVersion": {"type": "string"},
                        "kind": {"type": "string"},
                        "metadata": {"type": "object", "properties": {"name": name}},
                        "spec": spec,
                        "status": status,
                    },
                }},
            }],
        },
    })
}

fn structural_schema<T: JsonSchema>() -> Value {
    let mut settings =
        SchemaSettings::openapi3().with_transform(RecursiveTransform(make_structural));
    settings.inline_subschemas = true;
    settings.meta_schema = None;
    settings.into_generator().into_root_schema_for::<T>().to_value()
}

fn make_structural(schema: &mut Schema) {
    // The API server prunes unknown fields and nulls itself. Defaults stay out of stored specs,
    // where they would show up as drift from Git.
    for keyword in ["title", "nullable", "default"] {
        schema.remove(keyword);
    }
    if schema.get("additionalProperties") == Some(&Value::Bool(false)) {
        schema.remove("additionalProperties");
    }
    if schema.get("format").is_some_and(|format| format == "uint") {
        schema.remove("format");
    }
    if let Some(Value::Array(choices)) = schema.get_mut("enum") {
        choices.retain(|choice| !choice.is_null());
    }
    if let Some(Value::String(description)) = schema.get_mut("description") {
        *description = description.replace('\n', " ");
    }
}

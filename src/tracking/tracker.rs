//! A Tracker, checked and compiled.

use std::sync::Arc;

use serde_json_path::JsonPath;

use crate::{
    api::{
        GROUP, TypeRef, names,
        tracker::{self, TrackerSpec},
    },
    manifest::{FieldError, FieldPath},
};

#[derive(Debug, PartialEq)]
pub(crate) struct Tracker {
    pub(crate) name: Arc<str>,
    pub(crate) parent: TypeRef,
    pub(super) references: Vec<Reference>,
    /// The annotation to stamp on a change; `None` if the Tracker only labels and checks.
    pub(super) stamp_annotation: Option<String>,
}

#[derive(Debug, PartialEq)]
pub(super) struct Reference {
    pub(super) name: String,
    pub(super) paths: Vec<JsonPath>,
    pub(super) key_field: String,
    pub(super) namespace: Option<String>,
}

impl Tracker {
    pub(crate) fn compile(name: &str, spec: TrackerSpec) -> Result<Self, FieldError> {
        let at = FieldPath::of(&["spec"]);
        if !names::is_dns_label(name) {
            let at = FieldPath::of(&["metadata", "name"]);
            return Err(at.error(format!("must be {}", names::DNS_LABEL_RULE)));
        }
        spec.parent
            .validate()
            .map_err(|(field, cause)| at.key("parent").key(field).error(cause))?;
        if spec.parent.is_secret() {
            let cause = "a Secret cannot be a parent: Lanyard would have to watch all Secrets";
            return Err(at.key("parent").key("kind").error(cause));
        }
        if spec.references.is_empty() {
            return Err(at.key("references").error("needs at least one reference"));
        }
        let mut references: Vec<Reference> = Vec::new();
        for (index, reference) in spec.references.into_iter().enumerate() {
            let at = at.key("references").index(index);
            if references.iter().any(|earlier| earlier.name == reference.name) {
                return Err(at.key("name").error("an earlier reference has the same name"));
            }
            references.push(Reference::compile(reference, &at)?);
        }
        let stamp_annotation = spec.on_change.map(|action| action.set_annotation.key);
        if let Some(key) = &stamp_annotation {
            check_stamp_key(key)
                .map_err(|cause| at.key("onChange").key("setAnnotation").key("key").error(cause))?;
        }
        Ok(Self { name: name.into(), parent: spec.parent, references, stamp_annotation })
    }
}

fn check_stamp_key(key: &str) -> Result<(), String> {
    if !names::is_qualified_name(key) {
        return Err(format!("must be {}", names::QUALIFIED_NAME_RULE));
    }
    if super::Marks::is_reserved_annotation(key) {
        return Err(format!("Lanyard keeps its own data in this {GROUP} annotation"));
    }
    Ok(())
}

impl Reference {
    fn compile(spec: tracker::Reference, at: &FieldPath) -> Result<Self, FieldError> {
        if !names::is_cel_identifier(&spec.name) {
            return Err(at
                .key("name")
                .error("must be a CEL identifier, such as `clientCertificate`"));
        }
        if spec.namespace.as_deref().is_some_and(|namespace| !names::is_dns_label(namespace)) {
            return Err(at.key("namespace").error(format!("must be {}", names::DNS_LABEL_RULE)));
        }
        if spec.paths.is_empty() {
            return Err(at.key("paths").error("needs at least one path"));
        }
        let paths = spec.paths.iter().enumerate().map(|(index, path)| {
            parse_path(path).map_err(|cause| at.key("paths").index(index).error(cause))
        });
        Ok(Self {
            paths: paths.collect::<Result<_, _>>()?,
            name: spec.name,
            key_field: spec.key_field.unwrap_or_else(|| "key".to_owned()),
            namespace: spec.namespace,
        })
    }
}

fn parse_path(path: &str) -> Result<JsonPath, String> {
    // The parser recurses, and backtracks in nested filters.
    const MAX_NESTING: usize = 6;
    const MAX_LENGTH: usize = 1024;
    let depths = path.bytes().scan(0_usize, |depth, byte| {
        match byte {
            b'(' | b'[' => *depth += 1,
            b')' | b']' => *depth = depth.saturating_sub(1),
            _ => {}
        }
        Some(*depth)
    });
    if path.len() > MAX_LENGTH || depths.max() > Some(MAX_NESTING) {
        return Err(format!(
            "a path may have {MAX_LENGTH} characters, and brackets {MAX_NESTING} deep"
        ));
    }
    JsonPath::parse(path)
        .map_err(|error| format!("not a JSONPath such as `$.spec.secretRef`: {error}"))
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn error_of(change: Value) -> String {
        let mut spec = json!({
            "parent": {"apiVersion": "example.com/v1", "kind": "Database"},
            "references": [{"name": "login", "paths": ["$.spec.secretRef"]}],
        });
        json_patch::merge(&mut spec, &{ change });
        Tracker::compile("databases", serde_json::from_value(spec).unwrap())
            .unwrap_err()
            .to_string()
    }

    #[test]
    fn an_invalid_tracker_is_refused_with_its_field() {
        let reference = |name: &str, path: &str| json!({"name": name, "paths": [path]});
        let nested = format!("$[?{}@.a{}]", "(".repeat(400), ")".repeat(400));
        for (change, start) in [
            (json!({"parent": {"apiVersion": "a/b/c"}}), "spec.parent.apiVersion: must be"),
            (
                json!({"parent": {"apiVersion": "v1", "kind": "Secret"}}),
                "spec.parent.kind: a Secret",
            ),
            (json!({"references": []}), "spec.references: needs"),
            (json!({"references": [reference("a-b", "$.a")]}), "spec.references[0].name: must be"),
            (
                json!({"references": [reference("a", "spec.a")]}),
                "spec.references[0].paths[0]: not a JSONPath",
            ),
            (
                json!({"references": [reference("a", &nested)]}),
                "spec.references[0].paths[0]: a path may",
            ),
            (
                json!({"references": [reference("a", "$.a"), reference("a", "$.b")]}),
                "spec.references[1].name: an earlier",
            ),
            (
                json!({"onChange": {"setAnnotation": {"key": "a b"}}}),
                "spec.onChange.setAnnotation.key: must be",
            ),
            (
                json!({"onChange": {"setAnnotation": {"key": "revision.lanyard.dev/a"}}}),
                "spec.onChange.setAnnotation.key: Lanyard keeps",
            ),
        ] {
            let error = error_of(change);
            assert!(error.starts_with(start), "{error}");
        }
    }
}

//! A Tracker names a kind in full. Kyverno may leave a part out, or give the plural, and ask the cluster.

use std::cmp::Reverse;

use serde_json::Value;

use super::super::kinds::Kind;
use crate::{
    api::{
        TypeRef, names, object,
        schema::{Schema, Shape, built_in},
    },
    cel::classic::{has_wildcard, is_like},
    manifest::{FieldError, FieldPath},
};

const ANNOTATION: &str = "lanyard.dev/kinds";

/// The built-in kinds, and the custom ones that a policy's annotation lists.
pub(in crate::import::kyverno) struct KnownKinds(Vec<TypeRef>);

impl KnownKinds {
    pub(in crate::import::kyverno) fn read(policy: &Value) -> Result<Self, FieldError> {
        let listed = object::text(&policy["metadata"]["annotations"][ANNOTATION]).split(',');
        let kinds = listed.map(str::trim).filter(|it| !it.is_empty()).map(|entry| {
            let kind = entry.rsplit_once('/').map(|(version, kind)| TypeRef::new(version, kind));
            kind.filter(|it| it.validate().is_ok() && !it.group().is_empty()).ok_or_else(|| {
                FieldPath::of(&["metadata", "annotations", ANNOTATION])
                    .error(format!("{entry:?} must be group/version/Kind"))
            })
        });
        kinds.collect::<Result<_, _>>().map(Self)
    }

    pub(in crate::import::kyverno) fn named(&self, kind: &Kind) -> Result<TypeRef, String> {
        let Kind { group, version, name, subresource } = kind;
        if !subresource.is_empty() {
            return Err(subresource_refusal(&format!("{name}/{subresource}")));
        } else if !has_wildcard(&[&**group, version, name].concat()) {
            return Ok(TypeRef::in_group(group, version, name));
        }
        self.find([group, version, name], |kind, _| kind.kind == *name)
    }

    pub(super) fn with_plural(
        &self,
        group: &str,
        version: &str,
        plural: &str,
    ) -> Result<TypeRef, String> {
        if plural.contains('/') {
            return Err(subresource_refusal(plural));
        }
        self.find([group, version, plural], |kind, known| {
            let lower = kind.kind.to_lowercase();
            let likely = [names::likely_plural(&kind.kind), format!("{lower}s"), lower];
            known.map_or(likely.iter().any(|it| it == plural), |known| known == plural)
        })
    }

    /// A listed kind comes first, and then the latest stable version. `fits` also gets a known plural.
    fn find(
        &self,
        [group, version, name]: [&str; 3],
        fits: impl Fn(&TypeRef, Option<&str>) -> bool,
    ) -> Result<TypeRef, String> {
        let listed = self.0.iter().map(|kind| (kind, None));
        let built_in = built_in::kinds().iter().map(|it| (&it.name, Some(it.plural.as_str())));
        let fitting = listed.chain(built_in).filter(|(kind, plural)| {
            is_like(group, kind.group()) && is_like(version, kind.version()) && fits(kind, *plural)
        });
        let best = fitting.min_by_key(|(kind, plural)| {
            (plural.is_some(), kind.version().contains('a'), Reverse(kind.version()))
        });
        best.map(|(kind, _)| kind.clone()).ok_or_else(|| {
            if has_wildcard(name) {
                return format!("the wildcard {name:?} is not supported: a Tracker is for one kind");
            }
            format!(
                "{name:?} is not built into Kubernetes: give its group/version/Kind in the policy's annotation {ANNOTATION}"
            )
        })
    }
}

fn subresource_refusal(name: &str) -> String {
    format!("the subresource {name} is not supported: Lanyard generates for stored objects")
}

/// `None` for a custom kind.
pub(in crate::import::kyverno) fn is_namespaced(kind: &TypeRef) -> Option<bool> {
    built_in::kind(kind).map(|it| it.namespaced)
}

/// Removes the fields that a built-in kind lacks, and returns a warning for each. The API server passes
/// over them when Kyverno creates an object, but refuses them when Lanyard applies it.
pub(in crate::import::kyverno) fn drop_unknown_fields(
    kind: &TypeRef,
    object: &mut Value,
    at: &FieldPath,
) -> Vec<FieldError> {
    built_in::schema(kind)
        .map_or_else(Vec::new, |schema| drop_below(&schema, schema.root(), object, at))
}

fn drop_below(
    schema: &Schema,
    shape: &Shape,
    value: &mut Value,
    at: &FieldPath,
) -> Vec<FieldError> {
    let mut warnings = Vec::new();
    match (schema.resolve(shape), value) {
        (Shape::List(shape, _), Value::Array(items)) => {
            for (index, item) in items.iter_mut().enumerate() {
                warnings.extend(drop_below(schema, shape, item, &at.index(index)));
            }
        }
        (Shape::Map(map), Value::Object(fields)) => fields.retain(|key, field| {
            match map.entry(key) {
                Some(shape) => warnings.extend(drop_below(schema, shape, field, &at.key(key))),
                None if key.contains("{{") => {}
                None => {
                    warnings.push(
                        at.key(key).error("has no effect, as in Kyverno: there is no such field"),
                    );
                    return false;
                }
            }
            true
        }),
        _ => {}
    }
    warnings
}

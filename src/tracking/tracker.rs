//! A Tracker, checked and compiled.

use std::sync::Arc;

use super::{Feed, Marks, Reference, labels, reference};
use crate::{
    api::{
        LabelSelector, TypeRef, names,
        tracker::{MAX_REFERENCES, OnChange, Reach, SetKey, Severity, TrackerSpec},
    },
    cel::{Program, Type},
    manifest::{FieldError, FieldPath},
};

#[derive(Debug)]
pub(crate) struct Tracker {
    pub(crate) name: Arc<str>,
    pub(crate) parent: TypeRef,
    pub(crate) selector: LabelSelector,
    pub(crate) namespace_selector: LabelSelector,
    pub(super) when: Option<Program>,
    pub(crate) references: Vec<Reference>,
    /// `None` if the Tracker only labels and checks.
    pub(super) action: Option<Action>,
    pub(super) spec: TrackerSpec,
}

/// Every action writes a stamp somewhere in the parent.
#[derive(Debug)]
pub(super) struct Action {
    /// The fields that lead to the stamp; the last is its key.
    pub(super) path: Vec<String>,
    pub(super) restarts: bool,
}

impl PartialEq for Tracker {
    fn eq(&self, other: &Self) -> bool {
        self.name == other.name && self.spec == other.spec
    }
}

impl Tracker {
    pub(crate) fn compile(name: &str, spec: TrackerSpec) -> Result<Self, FieldError> {
        let (at, at_parent) = (FieldPath::of(&["spec"]), FieldPath::of(&["spec", "parent"]));
        if !names::is_dns_label(name) {
            let at = FieldPath::of(&["metadata", "name"]);
            return Err(at.error(format!("must be {}", names::DNS_LABEL_RULE)));
        }
        let parent = TypeRef::new(&spec.parent.api_version, &spec.parent.kind);
        parent.validate().map_err(|(field, cause)| at_parent.key(field).error(cause))?;
        if parent.is_secret() {
            let cause = "a Secret cannot be a parent: Lanyard would have to watch all Secrets";
            return Err(at_parent.key("kind").error(cause));
        }
        // Selecting by a label that follows from being selected would never come to rest.
        let is_added = |key: &String| {
            spec.references.iter().any(|reference| reference.add_labels.contains_key(key))
        };
        let selector = |at: FieldPath, given: &Option<LabelSelector>| {
            let selector = given.clone().unwrap_or_default();
            selector.validate().map_err(|cause| at.error(cause))?;
            let written = selector.keys().find(|key| Marks::is_reserved(key) || is_added(key));
            written.map_or(Ok(selector), |key| {
                Err(at.error(format!("Lanyard sets {key:?} itself, so it cannot select")))
            })
        };
        let when = spec.parent.when.as_deref().map(|source| {
            reference::program(
                &reference::environment(&[]).without("related"),
                source,
                &Type::Bool,
                &at_parent.key("when"),
            )
        });
        if !(1..=MAX_REFERENCES).contains(&spec.references.len()) {
            return Err(at
                .key("references")
                .error(format!("needs 1 to {MAX_REFERENCES} references")));
        }
        let mut references = Vec::new();
        for (index, reference) in spec.references.iter().enumerate() {
            let at = at.key("references").index(index);
            selector(at.key("selector"), &reference.selector)?;
            references.push(Reference::compile(reference, &references, &at)?);
        }
        let action =
            spec.on_change.as_ref().map(|spec| Action::compile(name, spec, &at.key("onChange")));
        Ok(Self {
            name: name.into(),
            parent,
            selector: selector(at_parent.key("selector"), &spec.parent.selector)?,
            namespace_selector: selector(
                at_parent.key("namespaceSelector"),
                &spec.parent.namespace_selector,
            )?,
            when: when.transpose()?,
            references,
            action: action.transpose()?,
            spec,
        })
    }

    pub(super) fn labels_parents(&self) -> bool {
        self.spec.label_parents != Some(false)
    }

    /// Whether it can refuse a parent, and so must fail closed.
    pub(crate) fn denies_parents(&self) -> bool {
        self.references.iter().any(|reference| {
            let spec = &reference.spec;
            [reference.when_missing(), spec.when_forbidden, spec.when_claimed]
                .contains(&Severity::Deny)
        })
    }

    /// The kinds that it labels as related: Secret, ConfigMap or both.
    pub(crate) fn labelled_kinds(&self) -> impl Iterator<Item = &TypeRef> {
        self.references.iter().map(|reference| &reference.kind).filter(|kind| kind.holds_data())
    }

    /// All that must be watched to resolve its parents.
    pub(crate) fn feeds(&self) -> Vec<Feed> {
        let mut feeds: Vec<_> = self.labelled_kinds().map(Feed::tracked).collect();
        for reference in &self.references {
            feeds.extend(match reference.selection() {
                Some(feed) => Some(Feed::clone(feed)),
                None => (!reference.kind.holds_data()).then(|| Feed::whole(&reference.kind)),
            });
            feeds.extend((reference.spec.reach == Reach::Granted).then(Feed::grants));
        }
        feeds.extend((!self.namespace_selector.is_empty()).then(Feed::namespaces));
        feeds
    }
}

impl Action {
    fn compile(tracker: &str, spec: &OnChange, at: &FieldPath) -> Result<Self, FieldError> {
        let in_metadata = |action: &str, field: &str, SetKey { key }: &SetKey| {
            check_user_key(key).map_err(|cause| at.key(action).key("key").error(cause))?;
            Ok(Self { path: ["metadata", field, key].map(str::to_owned).into(), restarts: false })
        };
        match (&spec.set_annotation, &spec.set_label, &spec.restart) {
            (Some(key), None, None) => in_metadata("setAnnotation", "annotations", key),
            (None, Some(key), None) => in_metadata("setLabel", "labels", key),
            (None, None, Some(restart)) => {
                let template = restart.template_path.as_deref().unwrap_or("$.spec.template");
                let fields = template.trim_start_matches("$.").split('.');
                if !fields.clone().all(names::is_data_key) {
                    let at = at.key("restart").key("templatePath");
                    return Err(at.error(
                        "must be plain fields, such as `$.spec.jobTemplate.spec.template`",
                    ));
                }
                let key = format!("{}{tracker}", labels::RESTART_PREFIX);
                let path =
                    fields.chain(["metadata", "annotations", &key]).map(str::to_owned).collect();
                Ok(Self { path, restarts: true })
            }
            _ => Err(at.error("needs exactly one of `setAnnotation`, `setLabel` and `restart`")),
        }
    }

    /// The object that has the stamp in its metadata: the parent itself, or its pod template.
    pub(super) fn holder(&self) -> &[String] {
        &self.path[..self.path.len() - 3]
    }
}

/// For a label or annotation that a Tracker's author chooses.
pub(super) fn check_user_key(key: &str) -> Result<(), String> {
    if !names::is_qualified_name(key) {
        return Err(format!("must be {}", names::QUALIFIED_NAME_RULE));
    }
    if Marks::is_reserved(key) {
        return Err("Lanyard keeps its own data under this key".to_owned());
    }
    Ok(())
}

//! A Tracker, checked and compiled.

use std::sync::Arc;

use serde_json::{Value, json};

use crate::{
    api::{
        LabelSelector, TypeRef,
        hook::{Allowance, Attachment},
        names, object,
        tracker::{MAX_REFERENCES, Reach, Severity, TrackerSpec},
    },
    cel::{Program, Type},
    manifest::{FieldError, FieldPath},
    tracking::{
        Action, Digest, Generate, Hook, ManagedMetadata, Reference, Staged, Stamp, WatchSpec,
        extract::workload::WorkloadKind,
        spec::{parts, reference, restart::Restart},
    },
};

/// The default `restartWhen` for Kubernetes' own workloads.
const NOT_EXEMPT: &str =
    "input.metadata.?annotations[?'lanyard.dev/restart'].orValue('') != 'false'";

#[derive(Debug)]
pub(crate) struct Tracker {
    pub(crate) name: Arc<str>,
    pub(crate) parent: TypeRef,
    pub(crate) selector: LabelSelector,
    pub(crate) namespace_selector: LabelSelector,
    pub(in crate::tracking) when: Option<Program>,
    pub(in crate::tracking) suspend_when: Option<Program>,
    pub(crate) references: Vec<Reference>,
    /// `None` if the Tracker only labels and checks.
    pub(crate) action: Option<Action>,
    pub(in crate::tracking) spec: TrackerSpec,
    /// Of the spec. Another release may compute another.
    pub(crate) digest: Digest,
    /// See [`parts`].
    pub(super) paths_read: Vec<String>,
    /// The Tracker as its hook sees it; `null` without a hook.
    pub(crate) document: Value,
    /// The spec as JSON, if it stamps.
    pub(crate) source: Option<Arc<str>>,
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
            let written =
                selector.keys().find(|key| ManagedMetadata::is_reserved(key) || is_added(key));
            written.map_or(Ok(selector), |key| {
                Err(at.error(format!("Lanyard sets {key:?} itself, so it cannot select")))
            })
        };
        let env = reference::parent_environment(&spec, &at.key("variables"))?;
        let when = spec.parent.when.as_deref();
        let when = reference::optional_program(&env, when, &Type::Bool, &at_parent.key("when"))?;
        let action = (spec.on_change.as_ref()).map(|action| {
            Action::compile(name, &parent, action, &spec.references, &env, &at.key("onChange"))
        });
        let action = action.transpose()?;
        let (source, with_now) = (spec.suspend_when.as_deref(), env.with_secret_functions());
        let suspend_when =
            reference::optional_program(&with_now, source, &Type::Bool, &at.key("suspendWhen"))?;
        let fewest = usize::from(matches!(action, None | Some(Action::Stamp(_))));
        if !(fewest..=MAX_REFERENCES).contains(&spec.references.len()) {
            return Err(at
                .key("references")
                .error(format!("needs {fewest} to {MAX_REFERENCES} references")));
        }
        let mut references = Vec::new();
        for (index, reference) in spec.references.iter().enumerate() {
            let at = at.key("references").index(index);
            selector(at.key("selector"), &reference.selector)?;
            let restarts = matches!(&action, Some(Action::Stamp(stamp)) if stamp.restarts());
            if reference.restart_when.is_some() && !restarts {
                return Err(at.key("restartWhen").error("is only for `onChange.restart`"));
            }
            let mut reference = reference.clone();
            if restarts && WorkloadKind::of(&parent).is_some() && reference.wake != Some(false) {
                reference.restart_when.get_or_insert_with(|| NOT_EXEMPT.to_owned());
            }
            references.push(Reference::compile(&reference, &references, &env, &at)?);
        }
        if spec.status_condition.as_deref().is_some_and(|name| !names::is_qualified_name(name)) {
            let cause = format!("must be {}", names::QUALIFIED_NAME_RULE);
            return Err(at.key("statusCondition").error(cause));
        }
        let tracker = Self {
            name: name.into(),
            parent,
            selector: selector(at_parent.key("selector"), &spec.parent.selector)?,
            namespace_selector: selector(
                at_parent.key("namespaceSelector"),
                &spec.parent.namespace_selector,
            )?,
            when,
            suspend_when,
            references,
            action,
            digest: Digest::unkeyed(&format!("{spec:?}")),
            spec,
            paths_read: Vec::new(),
            document: Value::Null,
            source: None,
        };
        Ok(Self { paths_read: parts::read_by(&tracker), ..tracker })
    }

    pub(crate) fn with_document(mut self, object: &Value) -> Self {
        self.source = self.stamp().map(|_| object::canonical_json(object["spec"].clone()).into());
        if self.hook().is_some() {
            self.document = object.clone();
            json_patch::merge(&mut self.document, &json!({"status": null}));
            object::drop_last_applied(&mut self.document);
            object::drop_metadata(&mut self.document, &["managedFields", "resourceVersion"]);
        }
        self
    }

    /// Compiles the [`Self::source`] of another version. `None` unless that is for the same parents' kind.
    pub(crate) fn with_spec(&self, source: &str) -> Option<Arc<Self>> {
        let mut spec = serde_json::from_str(source).ok()?;
        object::drop_nulls(&mut spec);
        let other = Self::compile(&self.name, serde_json::from_value(spec).ok()?).ok()?;
        (other.parent == self.parent).then(|| other.into())
    }

    /// Changes with each edit that may give an object its first revision.
    pub(crate) fn selection_digest(&self) -> Digest {
        let conditions: Vec<_> = self.condition_texts().collect();
        let action = self.action.as_ref().map(std::mem::discriminant);
        Digest::unkeyed(&format!("{:?}", (&self.spec.parent, conditions, action)))
    }

    /// The source of `parent.when`, and of the variables that it may use.
    pub(crate) fn condition_texts(&self) -> impl Iterator<Item = &str> {
        let variables = || self.spec.variables.iter().map(|variable| variable.expression.as_str());
        self.when.iter().flat_map(move |when| [when.source()].into_iter().chain(variables()))
    }

    pub(crate) fn stamp(&self) -> Option<&Stamp> {
        if let Some(Action::Stamp(stamp)) = &self.action { Some(stamp) } else { None }
    }

    pub(in crate::tracking) fn restart(&self) -> Option<&Restart> {
        self.stamp()?.restart.as_deref()
    }

    pub(crate) fn restarts(&self) -> bool {
        self.restart().is_some()
    }

    pub(crate) fn staged(&self) -> Option<&Staged> {
        self.restart()?.staged.as_ref()
    }

    /// Why its action can never succeed. It still labels, checks and guards.
    pub(crate) fn futility(&self) -> Option<&'static str> {
        let is_job = self.parent.is_same_kind(&TypeRef::new("batch/v1", "Job"));
        (is_job && self.restart().is_some())
            .then_some("a Job's pod template is immutable, so Lanyard cannot restart a Job")
    }

    pub(crate) fn hook(&self) -> Option<&Hook> {
        if let Some(Action::Hook(hook)) = &self.action { Some(hook) } else { None }
    }

    pub(crate) fn generate(&self) -> Option<&Generate> {
        if let Some(Action::Generate(generate)) = &self.action { Some(generate) } else { None }
    }

    /// Whether its action is `generate`, a hook or an embedded reconciler.
    pub(crate) fn calls(&self) -> bool {
        self.action.is_some() && self.stamp().is_none()
    }

    pub(crate) fn has_reconciler(&self) -> bool {
        matches!(self.action, Some(Action::Embedded { .. }))
    }

    pub(crate) fn finalizes(&self) -> bool {
        matches!(self.action, Some(Action::Embedded { finalizes: true, .. }))
            || self.hook().is_some_and(|hook| hook.finalize.is_some())
    }

    pub(crate) fn customizes(&self) -> bool {
        self.hook().is_some_and(|hook| hook.customize.is_some())
    }

    pub(crate) fn attachments(&self) -> &[Attachment] {
        match &self.action {
            Some(Action::Hook(hook)) => &hook.spec.attachments,
            Some(Action::Generate(generate)) if generate.synchronizes => &generate.kinds,
            _ => &[],
        }
    }

    pub(crate) fn status_condition(&self) -> Option<&str> {
        self.spec.status_condition.as_deref()
    }

    pub(in crate::tracking) fn labels_parents(&self) -> bool {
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
    pub(crate) fn labelled_kinds(&self) -> impl Iterator<Item = TypeRef> {
        let allowed = self.hook().into_iter().flat_map(Hook::allowances).map(Allowance::type_ref);
        let named = self.references.iter().map(|reference| reference.kind.clone());
        named.chain(allowed).filter(TypeRef::holds_data)
    }

    /// All that must be watched for its parents, but for the selectors that `customize` returns.
    pub(crate) fn watch_specs(&self) -> Vec<WatchSpec> {
        let mut watch_specs: Vec<_> =
            self.labelled_kinds().map(|kind| WatchSpec::tracked(&kind)).collect();
        for allowance in self.hook().into_iter().flat_map(Hook::allowances) {
            let kind = allowance.type_ref();
            watch_specs.extend((!kind.holds_data()).then(|| WatchSpec::whole(&kind)));
            watch_specs.extend((allowance.reach == Reach::Granted).then(WatchSpec::grants));
        }
        watch_specs
            .extend(self.attachments().iter().map(|owned| WatchSpec::owned(&owned.type_ref())));
        for reference in &self.references {
            watch_specs.extend(match reference.selection() {
                Some(watch_spec) => Some(WatchSpec::clone(watch_spec)),
                None => (!reference.kind.holds_data()).then(|| WatchSpec::whole(&reference.kind)),
            });
            watch_specs.extend((reference.spec.reach == Reach::Granted).then(WatchSpec::grants));
        }
        watch_specs.extend(
            (!self.namespace_selector.is_empty() || self.customizes()).then(WatchSpec::namespaces),
        );
        watch_specs
    }
}

/// For a label or annotation that a Tracker's author chooses.
pub(in crate::tracking) fn check_user_key(key: &str) -> Result<(), String> {
    if !names::is_qualified_name(key) {
        return Err(format!("must be {}", names::QUALIFIED_NAME_RULE));
    }
    if ManagedMetadata::is_reserved(key) {
        return Err("Lanyard keeps its own data under this key".to_owned());
    }
    Ok(())
}

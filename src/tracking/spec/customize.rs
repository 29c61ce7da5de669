//! Turning the rules that a `customize` hook returns into ordinary references.

use std::sync::Arc;

use serde::Deserialize;
use serde_json::{Value, json};

use crate::{
    api::{
        LabelSelector,
        hook::{Allowance, PayloadVersion},
        tracker::{ParentSpec, Reach, Reference, Severity, TrackerSpec},
    },
    tracking::{Digest, Parent, Resolution, Tracker, spec::reference::Custom},
};

/// One entry of `relatedResources`. Go hooks write what is unset as `null` or empty.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub(crate) struct Rule {
    pub(crate) api_version: String,
    /// The plural.
    pub(crate) resource: String,
    names: Option<Vec<String>>,
    label_selector: Option<LabelSelector>,
    namespace: Option<String>,
    namespace_selector: Option<LabelSelector>,
}

/// What a hook asked for on behalf of one parent.
pub(crate) struct Customized {
    pub(crate) base: Arc<Tracker>,
    /// That of the parent which the hook was shown.
    pub(crate) essence: Option<Digest>,
    /// A stand-in, under a Tracker of the same name that has one reference for each rule.
    pub(crate) parent: Parent,
}

impl Customized {
    /// Whether the Tracker whose hook asked for it still applies to the parent.
    pub(in crate::tracking) fn applies_under(&self, resolutions: &[Resolution]) -> bool {
        resolutions.iter().any(|base| base.applies && base.tracker == self.base)
    }

    /// Each rule comes with the entry of `allow` for its kind.
    pub(crate) fn new(
        base: &Arc<Tracker>,
        parent: &Parent,
        rules: &[(Rule, Allowance)],
    ) -> Result<Self, String> {
        let is_v2 = base.hook().is_some_and(|hook| hook.spec.payload_version == PayloadVersion::V2);
        let mut rules = rules.to_vec();
        for (rule, allowance) in &mut rules {
            // As in Metacontroller, a selector without a namespace then spans all of them.
            if is_v2
                && allowance.reach == Reach::Anywhere
                && rule.names().is_empty()
                && rule.namespace().is_none()
            {
                rule.namespace_selector.get_or_insert_default();
            }
        }
        let references = rules.iter().enumerate().map(|(index, (rule, allowance))| {
            rule.reference(index, allowance, &parent.key.namespace)
                .map_err(|cause| format!("relatedResources[{index}]: {cause}"))
        });
        let spec = TrackerSpec {
            parent: ParentSpec {
                selector: None,
                namespace_selector: None,
                when: None,
                ..base.spec.parent.clone()
            },
            variables: Vec::new(),
            references: references.collect::<Result<_, _>>()?,
            ..base.spec.clone()
        };
        let mut tracker = Tracker::compile(&base.name, spec)
            .map_err(|error| error.to_string().replace("spec.references", "relatedResources"))?;
        for (reference, (rule, _)) in tracker.references.iter_mut().zip(&rules) {
            reference.custom = Some(Custom { namespaces: rule.namespace_selector.clone() });
        }
        let names = rules.iter().map(|(rule, _)| json!({"names": rule.names()}));
        let answer = json!({"relatedResources": names.collect::<Value>()});
        Ok(Self {
            base: base.clone(),
            essence: parent.essence,
            parent: Parent::read(parent.key.clone(), &answer, &[Arc::new(tracker)], &[]),
        })
    }
}

impl Rule {
    fn names(&self) -> &[String] {
        self.names.as_deref().unwrap_or_default()
    }

    fn namespace(&self) -> Option<String> {
        self.namespace.clone().filter(|namespace| !namespace.is_empty())
    }

    fn reference(
        &self,
        index: usize,
        allowance: &Allowance,
        parents_namespace: &str,
    ) -> Result<Reference, String> {
        let mut namespace = self.namespace();
        let (is_named, spans) = (!self.names().is_empty(), self.namespace_selector.is_some());
        let selector = self.label_selector.clone().unwrap_or_default();
        if is_named && (spans || !selector.is_empty()) {
            return Err("`names` goes with no selector".to_owned());
        }
        if spans && namespace.is_some() {
            return Err("takes only one of `namespace` and `namespaceSelector`".to_owned());
        }
        self.namespace_selector.iter().try_for_each(LabelSelector::validate)?;
        // Otherwise parents in all namespaces share one watch, which needs some label to go by.
        if !is_named && !spans && selector.is_empty() && !parents_namespace.is_empty() {
            namespace.get_or_insert_with(|| parents_namespace.to_owned());
        }
        Ok(Reference {
            name: format!("rule{index}"),
            paths: is_named.then(|| vec![format!("$.relatedResources[{index}].names[*]")]),
            selector: (!is_named).then_some(selector),
            api_version: Some(allowance.api_version.clone()),
            kind: Some(allowance.kind.clone()),
            namespace,
            reach: allowance.reach,
            send_data: allowance.send_data,
            when_missing: is_named.then_some(Severity::Allow),
            when_deleted: Severity::Allow,
            ..Reference::default()
        })
    }
}

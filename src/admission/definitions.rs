//! Reading Trackers, policies and bindings from documents, and tying them together.

use std::{
    collections::{HashMap, HashSet},
    sync::Arc,
};

use serde_json::Value;

use super::imports::Imported;
use crate::{
    api::{
        self, TypeRef, names, object,
        policy::{BindingSpec, NotFoundAction},
    },
    import::Foreign,
    manifest::{self, Document, FieldError, FieldPath, spec_of},
    policy::{Binding, Dialect, Exception, Policy},
    tracking::Tracker,
};

const KUBERNETES_GROUP: &str = "admissionregistration.k8s.io";
const KUBERNETES_VERSIONS: &[&str] = &["v1", "v1beta1", "v1alpha1"];
/// The other kinds of that group.
const WEBHOOK_KINDS: [&str; 2] = ["ValidatingWebhookConfiguration", "MutatingWebhookConfiguration"];

#[derive(Clone, Copy)]
enum Kind {
    Tracker,
    AdmissionPolicy,
    Exception,
    Policy(Dialect),
    Binding(Dialect),
}

/// Each kind's name, group and versions.
const KINDS: [(Kind, &str, &str, &[&str]); 7] = [
    (Kind::Tracker, api::tracker::KIND, api::GROUP, &[api::VERSION]),
    (Kind::AdmissionPolicy, api::policy::KIND, api::GROUP, &[api::VERSION]),
    (Kind::Exception, api::exception::KIND, api::GROUP, &[api::VERSION]),
    (
        Kind::Policy(Dialect::Validating),
        "ValidatingAdmissionPolicy",
        KUBERNETES_GROUP,
        KUBERNETES_VERSIONS,
    ),
    (
        Kind::Binding(Dialect::Validating),
        "ValidatingAdmissionPolicyBinding",
        KUBERNETES_GROUP,
        KUBERNETES_VERSIONS,
    ),
    (
        Kind::Policy(Dialect::Mutating),
        "MutatingAdmissionPolicy",
        KUBERNETES_GROUP,
        KUBERNETES_VERSIONS,
    ),
    (
        Kind::Binding(Dialect::Mutating),
        "MutatingAdmissionPolicyBinding",
        KUBERNETES_GROUP,
        KUBERNETES_VERSIONS,
    ),
];

/// One document, checked and compiled as far as it can be without the others.
#[derive(Clone)]
pub(crate) enum Definition {
    Tracker(Arc<Tracker>),
    AdmissionPolicy(Arc<Binding>),
    Exception(Arc<Exception>),
    Policy(Arc<Policy>),
    Binding(Dialect, Arc<BindingSpec>),
    /// Kyverno's or Gatekeeper's. Only files have these.
    Foreign(Foreign),
}

impl Definition {
    /// `None` for an object that is plainly something else, such as a policy's params.
    pub(crate) fn read(object: &Value) -> Result<Option<Self>, FieldError> {
        let Some(kind) = kind_of(object)? else {
            return Ok(None);
        };
        let name = object::name(object);
        if !names::is_dns_subdomain(name) {
            return Err(FieldPath::of(&["metadata", "name"])
                .error(format!("must be {}", names::DNS_SUBDOMAIN_RULE)));
        }
        let given = &mut object.clone();
        object::drop_nulls(given);
        Ok(Some(match kind {
            Kind::Tracker => {
                Self::Tracker(Tracker::compile(name, spec_of(given)?)?.with_document(object).into())
            }
            Kind::AdmissionPolicy => {
                Self::AdmissionPolicy(Binding::compile_inline(name, spec_of(given)?)?.into())
            }
            Kind::Exception => Self::Exception(Exception::compile(name, spec_of(given)?)?.into()),
            Kind::Policy(dialect) => {
                Self::Policy(Policy::compile(dialect, name, &spec_of(given)?)?.into())
            }
            Kind::Binding(dialect) => {
                let mut spec: BindingSpec = spec_of(given)?;
                // Only this version has a default.
                for params in spec
                    .param_ref
                    .iter_mut()
                    .filter(|_| TypeRef::of(object).version() == "v1alpha1")
                {
                    params.parameter_not_found_action.get_or_insert(NotFoundAction::Deny);
                }
                Self::Binding(dialect, Arc::new(spec))
            }
        }))
    }

    /// The Trackers in a file of Lanyard's own. A test beside each such file shows that all are valid.
    pub(crate) fn built_in_trackers(file: &str) -> Vec<Arc<Tracker>> {
        let tracker = |document: &Document| match Self::read(&document.value) {
            Ok(Some(Self::Tracker(tracker))) => Some(tracker),
            _ => None,
        };
        manifest::parse("<built in>", file.as_bytes())
            .iter()
            .flatten()
            .filter_map(tracker)
            .collect()
    }
}

/// A near miss is an error, so that a typo cannot switch a policy off.
fn kind_of(object: &Value) -> Result<Option<Kind>, FieldError> {
    let given = TypeRef::of(object);
    given.validate().map_err(|(field, cause)| FieldPath::of(&[field]).error(cause))?;
    match KINDS.iter().find(|(_, name, ..)| *name == given.kind) {
        Some((kind, _, group, versions))
            if *group == given.group() && versions.contains(&given.version()) =>
        {
            Ok(Some(*kind))
        }
        Some((_, name, group, versions)) => Err(FieldPath::of(&["apiVersion"])
            .error(format!("must be {group}/{} for a {name}", versions[0]))),
        None if WEBHOOK_KINDS.contains(&given.kind.as_str()) => Ok(None),
        None if [api::GROUP, KUBERNETES_GROUP].contains(&given.group()) => {
            let names = KINDS.map(|(_, name, ..)| name).join(", ");
            Err(FieldPath::of(&["kind"]).error(format!("must be one of {names}")))
        }
        None => Ok(None),
    }
}

/// A definition from a file, with the document that errors point into.
#[derive(Clone)]
pub(crate) struct Source {
    document: Arc<Document>,
    definition: Definition,
}

impl Source {
    pub(crate) fn read(document: &Document) -> Result<Option<Self>, manifest::Error> {
        if let Some(source) = Self::read_foreign(document)? {
            // Refused here already, so that on a reload one such file does not hold the others back.
            if matches!(&source.definition, Definition::Foreign(Foreign::Policy(it)) if !it.refused.is_empty())
                && let Some(refusal) = Self::import(&[&source], false)?.refused.into_iter().next()
            {
                return Err(refusal);
            }
            return Ok(Some(source));
        }
        Self::new(document, Definition::read(&document.value))
    }

    /// `None` unless it is Kyverno's or Gatekeeper's.
    pub(crate) fn read_foreign(document: &Document) -> Result<Option<Self>, manifest::Error> {
        Self::new(document, Foreign::read(&document.value).map(|it| it.map(Definition::Foreign)))
    }

    fn new(
        document: &Document,
        read: Result<Option<Definition>, FieldError>,
    ) -> Result<Option<Self>, manifest::Error> {
        let definition = read.map_err(|error| document.error(error))?;
        // kubectl would take the last one, and so drop rules that their author believes in force.
        if let (Some(_), Some(repeated)) = (&definition, document.duplicate_keys().first()) {
            return Err(document.error(repeated.error("is given twice")));
        }
        Ok(definition.map(|definition| Self { document: Arc::new(document.clone()), definition }))
    }

    /// Translates those that are Kyverno's or Gatekeeper's. `is_native` asks for the API server's own CEL.
    pub(crate) fn import<'a>(
        sources: &[&'a Self],
        is_native: bool,
    ) -> Result<Imported<'a>, manifest::Error> {
        Self::by_name(sources)?;
        let foreign = sources.iter().filter_map(|source| match &source.definition {
            Definition::Foreign(foreign) => Some((&*source.document, foreign)),
            _ => None,
        });
        Imported::of(&foreign.collect::<Vec<_>>(), is_native)
    }

    /// By kind and name, which no two may share.
    fn by_name<'a>(
        sources: &[&'a Self],
    ) -> Result<HashMap<(&'a str, &'a str), &'a Self>, manifest::Error> {
        let mut by_name = HashMap::new();
        // Kyverno's namespaced kinds may repeat a name.
        let is_namespaced = |source: &&&Self| {
            matches!(source.definition, Definition::Foreign(_))
                && !object::namespace(&source.document.value).is_empty()
        };
        for source in sources.iter().filter(|source| !is_namespaced(source)) {
            let kind = object::text(&source.document.value["kind"]);
            if let Some(first) = by_name.insert((kind, source.name()), *source) {
                let cause =
                    format!("this {kind} is already defined at {}", first.document.location());
                return Err(source.error(&["metadata", "name"], cause));
            }
        }
        Ok(by_name)
    }

    fn name(&self) -> &str {
        object::name(&self.document.value)
    }

    fn error(&self, path: &[&str], cause: String) -> manifest::Error {
        self.document.error(FieldPath::of(path).error(cause))
    }
}

/// What is in force.
#[derive(Clone, Default)]
pub(crate) struct Definitions {
    pub(crate) trackers: Vec<Arc<Tracker>>,
    pub(crate) bindings: Vec<Arc<Binding>>,
    pub(crate) exceptions: Vec<Arc<Exception>>,
    /// Whether every policy on Pods also judges workloads, whatever its own spec says.
    pub(crate) expands_pod_templates: bool,
}

impl Definitions {
    /// Also returns warnings, such as for a policy that nothing binds, or an exception to an unknown one.
    pub(crate) fn link(
        sources: &[&Source],
    ) -> Result<(Self, Vec<manifest::Error>), manifest::Error> {
        let by_name = Source::by_name(sources)?;
        let imported = Source::import(sources, false)?;
        if let Some(refusal) = imported.refused.into_iter().next() {
            return Err(refusal);
        }
        let mut linked = Self::default();
        for source in sources {
            match &source.definition {
                Definition::Tracker(tracker) => {
                    linked.add_tracker(tracker).map_err(|error| source.document.error(error))?;
                }
                Definition::AdmissionPolicy(binding) => linked.bindings.push(binding.clone()),
                Definition::Exception(exception) => linked.exceptions.push(exception.clone()),
                Definition::Policy(_) => {}
                Definition::Foreign(_) => {
                    let own = imported
                        .policies
                        .iter()
                        .filter(|(from, _)| std::ptr::eq(*from, &raw const *source.document));
                    linked.bindings.extend(own.map(|(_, policy)| policy.binding.clone()));
                }
                Definition::Binding(dialect, spec) => {
                    let named = by_name.get(&(dialect.kind(), spec.policy_name.as_str()));
                    let Some(Definition::Policy(policy)) = named.map(|source| &source.definition)
                    else {
                        let cause = format!(
                            "no file has a {} named {:?}",
                            dialect.kind(),
                            spec.policy_name
                        );
                        return Err(source.error(&["spec", "policyName"], cause));
                    };
                    let binding = Binding::compile(source.name(), spec, policy.clone());
                    linked
                        .bindings
                        .push(binding.map_err(|error| source.document.error(error))?.into());
                }
            }
        }
        for (document, generator) in &imported.generators {
            let name = &*generator.tracker.name;
            let added = match by_name.get(&(api::tracker::KIND, name)) {
                Some(other) => Err(format!("{} has this name too", other.document.location())),
                None => linked.add_tracker(&generator.tracker).map_err(|error| error.to_string()),
            };
            let located =
                |cause| FieldPath::default().error(format!("as the Tracker {name:?}: {cause}"));
            added.map_err(|cause| document.error(located(cause)))?;
        }
        let unbound = sources.iter().filter(|source| {
            matches!(&source.definition, Definition::Policy(policy)
                if !linked.bindings.iter().any(|binding| Arc::ptr_eq(&binding.policy, policy)))
        });
        let warn = |source: &&Source| {
            source.error(&[], format!("no binding names {:?}, so it does nothing", source.name()))
        };
        let aimless = sources.iter().filter_map(|source| {
            let Definition::Exception(exception) = &source.definition else { return None };
            let cause =
                format!("no file has a policy named {}", linked.unknown_policies(exception)?);
            Some(source.error(&["spec", "policies"], cause))
        });
        let risks = sources.iter().flat_map(|source| {
            let risks = match &source.definition {
                Definition::AdmissionPolicy(binding) => binding.policy.mutations_of_derived(),
                Definition::Policy(policy) => policy.mutations_of_derived(),
                _ => Vec::new(),
            };
            risks.into_iter().map(|risk| source.document.error(risk))
        });
        let warnings = unbound.map(warn).chain(aimless).chain(risks).chain(imported.warnings);
        let warnings = warnings.collect();
        Ok((linked, warnings))
    }

    /// The names in an exception that no policy in force has, if there are any.
    pub(crate) fn unknown_policies(&self, exception: &Exception) -> Option<String> {
        let known: HashSet<_> = self.bindings.iter().map(|binding| &binding.policy.name).collect();
        let unknown = exception.policies.iter().filter(|name| !known.contains(name));
        unknown.map(|name| format!("{name:?}")).reduce(|all, next| all + " or " + &next)
    }

    /// A parent is watched and reviewed in one version, so its Trackers must agree on which.
    pub(crate) fn add_tracker(&mut self, tracker: &Arc<Tracker>) -> Result<(), FieldError> {
        let parent = &tracker.parent;
        if let Some(other) = self
            .trackers
            .iter()
            .find(|other| other.parent.is_same_kind(parent) && other.parent != *parent)
        {
            let cause = format!(
                "must be {}, as in the Tracker {:?} of the same kind",
                other.parent.api_version, other.name
            );
            return Err(FieldPath::of(&["spec", "parent", "apiVersion"]).error(cause));
        }
        self.trackers.push(tracker.clone());
        Ok(())
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.trackers.is_empty() && self.bindings.is_empty()
    }

    /// Whether these are the very same compiled objects.
    pub(crate) fn is_same(&self, other: &Self) -> bool {
        self.trackers.iter().map(Arc::as_ptr).eq(other.trackers.iter().map(Arc::as_ptr))
            && self.bindings.iter().map(Arc::as_ptr).eq(other.bindings.iter().map(Arc::as_ptr))
            && self.exceptions.iter().map(Arc::as_ptr).eq(other.exceptions.iter().map(Arc::as_ptr))
    }
}

//! Decides whether an exception covers a policy and a request, for admission, check and audit alike.

use jiff::Timestamp;

use super::Facts;
use crate::{
    api::{
        Fact,
        exception::{ExceptionSpec, ObjectMatch},
        names, object,
        review::{GroupVersionResource, Request},
        schema::built_in,
        workload::POD_MAKERS,
    },
    compact::View,
    manifest::{FieldError, FieldPath},
};

const MAX_REASON: usize = 1024;

pub(crate) struct Exception {
    pub(crate) name: String,
    pub(crate) policies: Vec<String>,
    objects: ObjectMatch,
    pub(super) reason: String,
    pub(crate) expires: Option<Timestamp>,
}

/// How much of a request an exception excuses.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Cover {
    /// Only what the old object had already. The object claims an excused owner, as anyone's can.
    Existing,
    Whole,
}

impl Exception {
    pub(crate) fn compile(name: &str, spec: ExceptionSpec) -> Result<Self, FieldError> {
        let (at, at_match) = (FieldPath::of(&["spec"]), FieldPath::of(&["spec", "match"]));
        let ExceptionSpec { policies, objects, reason, expires } = spec;
        if policies.is_empty() {
            return Err(at.key("policies").error("needs the name of at least one policy"));
        }
        let ObjectMatch { namespaces, kinds, names, selector } = &objects;
        if [namespaces, kinds, names].iter().all(|list| list.is_empty()) && selector.is_empty() {
            return Err(at_match
                .error("needs at least one of `namespaces`, `kinds`, `names` and `selector`"));
        }
        selector.validate().map_err(|cause| at_match.key("selector").error(cause))?;
        let is_kind = |kind: &String| names::is_dns_label(&kind.to_ascii_lowercase());
        if let Some(index) = kinds.iter().position(|kind| !is_kind(kind)) {
            let cause = "must be the name of a kind, such as `Deployment`";
            return Err(at_match.key("kinds").index(index).error(cause));
        }
        for (field, patterns) in [("namespaces", namespaces), ("names", names)] {
            let is_unusable = |it: &String| it.is_empty() || it.trim_end_matches('*').contains('*');
            if let Some(index) = patterns.iter().position(is_unusable) {
                let cause = "must be a name, or the start of one and then `*`";
                return Err(at_match.key(field).index(index).error(cause));
            }
        }
        let reason = reason.split_whitespace().collect::<Vec<_>>().join(" ");
        if !(1..=MAX_REASON).contains(&reason.len()) {
            return Err(at
                .key("reason")
                .error(format!("must say why, in up to {MAX_REASON} bytes")));
        }
        let expires = (expires.as_deref().map(str::parse).transpose())
            .map_err(|_| at.key("expires").error("must be a time such as 2030-01-01T00:00:00Z"))?;
        Ok(Self { name: name.to_owned(), policies, objects, reason, expires })
    }

    pub(crate) fn has_expired(&self, now: Timestamp) -> bool {
        self.expires.is_some_and(|expires| expires <= now)
    }

    /// Whether it may cover the Pods of a Deployment or CronJob, which do not name their workload.
    pub(super) fn reaches_through_derived(&self, policy: &str) -> bool {
        let ObjectMatch { kinds, names, .. } = &self.objects;
        self.names_policy(policy)
            && !(kinds.is_empty() && names.is_empty())
            && POD_MAKERS.iter().any(|maker| maker.through.is_some() && self.has_kind(maker.kind))
    }

    pub(super) fn cover(
        &self,
        policy: &str,
        request: &Request,
        facts: &dyn Facts,
        now: Timestamp,
    ) -> Option<Cover> {
        let ObjectMatch { namespaces, names, selector, .. } = &self.objects;
        let object = request.subject();
        let name =
            if request.name.is_empty() { object.metadata("name").text() } else { &request.name };
        // A Namespace's request may lack the namespace, which is its own name.
        let namespace =
            if request.resource.is_core("namespaces") { name } else { &request.namespace };
        if !self.names_policy(policy) || self.has_expired(now) || !is_listed(namespaces, namespace)
        {
            return None;
        } else if request.has_kind_of_its_own() {
            return self.covers_subresource(request, facts).then_some(Cover::Whole);
        }
        let may_select = || facts.lacks_values() && selector.matches_manifest(object).is_none();
        if !selector.matches_view(object) && !may_select() {
            return None;
        }
        let is_named = |(kind, name): (&str, &str)| self.has_kind(kind) && is_listed(names, name);
        // Mutations see the object before it has its generated name.
        let generated = format!("{}*", object.metadata("generateName").text());
        if is_named((&request.kind.kind, if name.is_empty() { &generated } else { name })) {
            return Some(Cover::Whole);
        }
        let has_owner = |object| owners(&request.kind.kind, object).into_iter().any(is_named);
        let before = if request.old_object.is_null() { object } else { request.old_object.view() };
        // A controller's update may adopt the object, or release it.
        if request.user_info.is_controller() && (has_owner(object) || has_owner(before)) {
            return Some(Cover::Whole);
        }
        has_owner(before).then(|| {
            let is_real = request.is_stored && may_have_its_owner(object, namespace, facts);
            if is_real { Cover::Whole } else { Cover::Existing }
        })
    }

    /// Goes by the object that the subresource belongs to, and reads it if the request does not tell enough.
    fn covers_subresource(&self, request: &Request, facts: &dyn Facts) -> bool {
        let ObjectMatch { names, selector, .. } = &self.objects;
        let GroupVersionResource { group, resource, .. } = &request.resource;
        let has_kind = |kind: &str| self.has_kind(kind) || self.has_kind(&request.kind.kind);
        let mut kinds = built_in::kinds().iter();
        let known = kinds.find(|kind| kind.name.group() == group && kind.plural == *resource);
        let has_known_kind = known.map(|kind| has_kind(&kind.name.kind));
        if !is_listed(names, &request.name) || has_known_kind == Some(false) {
            return false;
        } else if selector.is_empty() && has_known_kind.unwrap_or_else(|| has_kind("")) {
            return true;
        }
        match facts.metadata(request.resource.clone(), &request.namespace, &request.name) {
            Fact::Found(whole) => {
                has_kind(whole.view().field("kind").text()) && selector.matches_view(whole.view())
            }
            Fact::Absent | Fact::Failed(_) => false,
        }
    }

    fn names_policy(&self, policy: &str) -> bool {
        self.policies.iter().any(|listed| listed == policy)
    }

    fn has_kind(&self, kind: &str) -> bool {
        let kinds = &self.objects.kinds;
        kinds.is_empty() || kinds.iter().any(|listed| listed.eq_ignore_ascii_case(kind))
    }
}

/// No patterns list everything.
fn is_listed(patterns: &[String], name: &str) -> bool {
    let covers = |pattern: &String| match pattern.strip_suffix('*') {
        Some(start) => !name.is_empty() && name.starts_with(start.trim_end_matches('*')),
        None => pattern == name,
    };
    patterns.is_empty() || patterns.iter().any(covers)
}

/// The kinds and names of the workloads that a Pod, ReplicaSet or Job says it was made for.
fn owners<'a>(own_kind: &str, object: View<'a>) -> Vec<(&'a str, &'a str)> {
    if !matches!(own_kind, "Pod" | "ReplicaSet" | "Job") {
        return Vec::new();
    }
    let [kind, name] =
        ["kind", "name"].map(|field| object::controller_of(object).field(field).text());
    // Both controllers name what they make after its owner, with a suffix.
    let outer = name.rsplit_once('-').and_then(|(outer, suffix)| match kind {
        "ReplicaSet"
            if object.metadata("labels").field("pod-template-hash").as_str() == Some(suffix) =>
        {
            Some(("Deployment", outer))
        }
        "Job" if suffix.len() >= 8 && suffix.bytes().all(|byte| byte.is_ascii_digit()) => {
            Some(("CronJob", outer))
        }
        _ => None,
    });
    (!kind.is_empty()).then_some((kind, name)).into_iter().chain(outer).collect()
}

/// False if the built-in workload that a stored object names as its controller is known not to exist.
fn may_have_its_owner(object: View<'_>, namespace: &str, facts: &dyn Facts) -> bool {
    let [kind, name, uid] =
        ["kind", "name", "uid"].map(|field| object::controller_of(object).field(field).text());
    let Some(maker) = POD_MAKERS.iter().find(|maker| maker.kind == kind) else {
        return true;
    };
    let resource = GroupVersionResource {
        group: maker.group.to_owned(),
        version: "v1".to_owned(),
        resource: maker.plural.to_owned(),
    };
    match facts.metadata(resource, namespace, name) {
        Fact::Found(owner) => owner.view().metadata("uid").text() == uid,
        Fact::Absent => false,
        Fact::Failed(_) => true,
    }
}

//! Decides whether an exception covers a policy and a request, for admission, check and audit alike.

use jiff::Timestamp;

use crate::{
    api::{
        exception::{ExceptionSpec, ObjectMatch},
        names, object,
        review::Request,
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

    pub(super) fn covers(&self, policy: &str, request: &Request, now: Timestamp) -> bool {
        let ObjectMatch { namespaces, kinds, names, selector } = &self.objects;
        let object = request.subject();
        let is_named = |(kind, name): (&str, &str)| {
            (kinds.is_empty() || kinds.iter().any(|listed| listed.eq_ignore_ascii_case(kind)))
                && is_listed(names, name)
        };
        let name =
            if request.name.is_empty() { object.metadata("name").text() } else { &request.name };
        // A Namespace's request may lack the namespace, which is its own name.
        let is_namespace = request.resource.is_core("namespaces");
        self.policies.iter().any(|listed| listed == policy)
            && !self.has_expired(now)
            && is_listed(namespaces, if is_namespace { name } else { &request.namespace })
            && selector.matches_view(object)
            && (is_named((&request.kind.kind, name))
                || owners(request, object).into_iter().any(is_named))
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

/// The kinds and names of the workloads that a Pod, ReplicaSet or Job was made for.
///
/// Anyone can write an ownerReference, so it counts only from a controller, or once it is stored.
fn owners<'a>(request: &'a Request, object: View<'a>) -> Vec<(&'a str, &'a str)> {
    let user = &request.user_info.username;
    let is_controller = user == "system:kube-controller-manager"
        || user.starts_with("system:serviceaccount:kube-system:");
    let stored = if request.old_object.is_null() { object } else { request.old_object.view() };
    let is_trusted = is_controller || !stored.metadata("resourceVersion").text().is_empty();
    if !is_trusted || !matches!(request.kind.kind.as_str(), "Pod" | "ReplicaSet" | "Job") {
        return Vec::new();
    }
    let [kind, name] =
        ["kind", "name"].map(|field| object::controller_of(stored).field(field).text());
    // Both controllers name what they make after its owner, with a suffix.
    let outer = name.rsplit_once('-').and_then(|(outer, suffix)| match kind {
        "ReplicaSet"
            if stored.metadata("labels").field("pod-template-hash").as_str() == Some(suffix) =>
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

//! The scope rule: which objects a parent may refer to.
//!
//! A candidate out of reach is never looked up, labelled or guarded, so that whoever may create a
//! parent learns nothing about other namespaces, and has no hold on them.

use serde_json::Value;

use crate::api::{
    ObjectKey,
    object::{items, text},
    tracker::Reach,
};

/// The numbers go into stored revisions.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(in crate::tracking) enum Access {
    Allowed = 0,
    /// Allowed if a ReferenceGrant in the candidate's namespace says so.
    IfGranted = 1,
    Refused = 2,
}

/// `is_fixed` says that the Tracker alone chose the candidate, and the parent's author had no say.
pub(in crate::tracking) fn access(
    parent: &ObjectKey,
    candidate: &ObjectKey,
    is_fixed: bool,
    reach: Reach,
) -> Access {
    let is_own_namespace = candidate.group.is_empty()
        && candidate.kind == "Namespace"
        && candidate.name == parent.namespace;
    if parent.namespace.is_empty()
        || candidate.namespace == parent.namespace
        || is_own_namespace
        || is_fixed
    {
        return Access::Allowed;
    }
    match reach {
        Reach::Anywhere => Access::Allowed,
        Reach::Granted if !candidate.namespace.is_empty() => Access::IfGranted,
        Reach::Granted | Reach::OwnNamespace => Access::Refused,
    }
}

pub(in crate::tracking) fn grants(
    grant: &Value,
    parent: &ObjectKey,
    candidate: &ObjectKey,
) -> bool {
    let is_kind_of = |entry: &Value, key: &ObjectKey| {
        text(&entry["group"]) == key.group && text(&entry["kind"]) == key.kind
    };
    let admits =
        |from: &Value| is_kind_of(from, parent) && text(&from["namespace"]) == parent.namespace;
    let offers = |to: &Value| {
        is_kind_of(to, candidate) && to["name"].as_str().is_none_or(|name| name == candidate.name)
    };
    items(&grant["spec"]["from"]).iter().any(admits)
        && items(&grant["spec"]["to"]).iter().any(offers)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::{
        Access::{Allowed, IfGranted, Refused},
        *,
    };

    fn gateway(namespace: &str) -> ObjectKey {
        ObjectKey::new("example.com", "Gateway", namespace, "edge")
    }

    fn core(kind: &str, namespace: &str, name: &str) -> ObjectKey {
        ObjectKey::new("", kind, namespace, name)
    }

    #[test]
    fn the_scope_rule() {
        // The parent's namespace, the candidate, whether it is fixed, and the result for each reach.
        for (namespace, candidate, is_fixed, expected) in [
            ("shop", core("Secret", "shop", "a"), false, [Allowed; 3]),
            ("shop", core("Namespace", "", "shop"), false, [Allowed; 3]),
            ("", core("Secret", "vault", "a"), false, [Allowed; 3]),
            ("", core("Node", "", "a"), false, [Allowed; 3]),
            ("shop", core("Secret", "vault", "a"), true, [Allowed; 3]),
            ("shop", core("Node", "", "a"), true, [Allowed; 3]),
            ("shop", core("Secret", "vault", "a"), false, [Refused, IfGranted, Allowed]),
            ("shop", core("Namespace", "", "vault"), false, [Refused, Refused, Allowed]),
            ("shop", core("Node", "", "shop"), false, [Refused, Refused, Allowed]),
            (
                "shop",
                ObjectKey::new("other.io", "Namespace", "", "shop"),
                false,
                [Refused, Refused, Allowed],
            ),
        ] {
            let reaches = [Reach::OwnNamespace, Reach::Granted, Reach::Anywhere];
            let actual =
                reaches.map(|reach| access(&gateway(namespace), &candidate, is_fixed, reach));
            assert_eq!(actual, expected, "{candidate} from {namespace:?}");
        }
    }

    #[test]
    fn a_grant_must_match_both_ends() {
        let from = json!({"group": "example.com", "kind": "Gateway", "namespace": "shop"});
        let to = json!({"group": "", "kind": "Secret"});
        for (change, expected) in [
            (json!({}), true),
            (json!({"to": {"name": "tls"}}), true),
            (json!({"to": {"name": "other"}}), false),
            (json!({"to": {"kind": "ConfigMap"}}), false),
            (json!({"from": {"namespace": "lab"}}), false),
            (json!({"from": {"group": "other.io"}}), false),
        ] {
            let mut ends = json!({"from": from, "to": to});
            json_patch::merge(&mut ends, &change);
            let grant = json!({"spec": {"from": [ends["from"]], "to": [ends["to"]]}});
            assert_eq!(
                grants(&grant, &gateway("shop"), &core("Secret", "vault", "tls")),
                expected,
                "{change}"
            );
        }
    }
}

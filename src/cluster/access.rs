//! Answering a policy's `authorizer` with a SubjectAccessReview.

use k8s_openapi::api::authorization::v1::{SelfSubjectAccessReview, SubjectAccessReview};
use serde_json::json;

use super::{Client, Error, Resource};
use crate::{
    api::{object, review::UserInfo},
    cel::{AccessCheck, AccessDecision, AccessTarget, ServiceAccount},
};

/// Without a `requester`, it is about Lanyard itself, and takes no right.
pub(super) async fn review(
    client: &Client,
    requester: Option<&UserInfo>,
    check: &AccessCheck,
) -> Result<AccessDecision, Error> {
    let mut spec = match (requester, &check.service_account) {
        (None, _) => json!({}),
        (_, Some(ServiceAccount { namespace, name })) => json!({
            "user": format!("system:serviceaccount:{namespace}:{name}"),
            "groups": ["system:serviceaccounts", format!("system:serviceaccounts:{namespace}")],
        }),
        (Some(requester), None) => {
            json!({"user": requester.username, "uid": requester.uid, "groups": requester.groups, "extra": requester.extra})
        }
    };
    match &check.target {
        AccessTarget::Path(path) => {
            spec["nonResourceAttributes"] = json!({"path": path, "verb": check.verb});
        }
        AccessTarget::Resource(target) => {
            let selector = |text: &str| (!text.is_empty()).then(|| json!({"rawSelector": text}));
            spec["resourceAttributes"] = json!({
                "verb": check.verb,
                "group": target.group,
                "version": "*",
                "resource": target.resource,
                "subresource": target.subresource,
                "namespace": target.namespace,
                "name": target.name,
                "fieldSelector": selector(&target.field_selector),
                "labelSelector": selector(&target.label_selector),
            });
        }
    }
    let reviews = match requester {
        Some(_) => Resource::built_in::<SubjectAccessReview>(),
        None => Resource::built_in::<SelfSubjectAccessReview>(),
    };
    let status =
        &client.create(&reviews, "", &reviews.object(json!({"spec": spec}))).await?["status"];
    Ok(AccessDecision {
        allowed: status["allowed"] == true,
        reason: object::text(&status["reason"]).to_owned(),
        error: status["evaluationError"].as_str().map(str::to_owned),
    })
}

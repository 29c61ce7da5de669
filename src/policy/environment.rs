//! The names that a policy's expressions may use, with kube-apiserver's types.

use super::Dialect;
use crate::cel::{Env, Type};

pub(super) const REQUEST: &str = "request";
pub(super) const PARAMS: &str = "params";
pub(super) const NAMESPACE: &str = "namespaceObject";
pub(super) const AUTHORIZER: &str = "authorizer";
pub(super) const RELATED: &str = "related";

/// Inputs are positional: `Context::inputs` gives their values in this order.
pub(super) fn of(dialect: Dialect) -> Env {
    let mut env = Env::new();
    env.declare("object", Type::Dyn);
    env.declare("oldObject", Type::Dyn);
    env.declare(REQUEST, request());
    env.declare(PARAMS, Type::Dyn);
    env.declare(NAMESPACE, namespace());
    env.declare(AUTHORIZER, Type::authorizer());
    env.declare(RELATED, Type::map(Type::String, Type::list(Type::Dyn)));
    match dialect {
        // Only the mutations themselves get the mutation types.
        Dialect::Validating | Dialect::Mutating => env,
        Dialect::Lanyard => {
            env.with_mutation_types().with_secret_functions().with_policy_functions()
        }
    }
}

fn request() -> Type {
    let kind = Type::object("kubernetes.GroupVersionKind", strings(&["group", "version", "kind"]));
    let resource =
        Type::object("kubernetes.GroupVersionResource", strings(&["group", "version", "resource"]));
    let user = strings(&["username", "uid"]).chain([
        ("groups", Type::list(Type::String)),
        ("extra", Type::map(Type::String, Type::list(Type::String))),
    ]);
    let fields = strings(&["subResource", "requestSubResource", "name", "namespace", "operation"])
        .chain([
            ("kind", kind.clone()),
            ("requestKind", kind),
            ("resource", resource.clone()),
            ("requestResource", resource),
            ("userInfo", Type::object("kubernetes.UserInfo", user)),
            ("dryRun", Type::Bool),
            ("options", Type::Dyn),
        ]);
    Type::object("kubernetes.AdmissionRequest", fields)
}

fn namespace() -> Type {
    let string_map = || Type::map(Type::String, Type::String);
    // `UID` is how the API server declares it, although the object has `uid`.
    let metadata =
        strings(&["name", "generateName", "namespace", "UID", "resourceVersion"]).chain([
            ("labels", string_map()),
            ("annotations", string_map()),
            ("creationTimestamp", Type::Timestamp),
            ("deletionTimestamp", Type::Timestamp),
            ("deletionGracePeriodSeconds", Type::Int),
            ("generation", Type::Int),
            ("finalizers", Type::list(Type::String)),
        ]);
    let condition = strings(&["type", "status", "reason", "message"])
        .chain([("lastTransitionTime", Type::Timestamp)]);
    let conditions = Type::list(Type::object("kubernetes.NamespaceCondition", condition));
    Type::object(
        "kubernetes.Namespace",
        [
            ("metadata", Type::object("kubernetes.NamespaceMetadata", metadata)),
            (
                "spec",
                Type::object(
                    "kubernetes.NamespaceSpec",
                    [("finalizers", Type::list(Type::String))],
                ),
            ),
            (
                "status",
                Type::object(
                    "kubernetes.NamespaceStatus",
                    [("conditions", conditions), ("phase", Type::String)],
                ),
            ),
        ],
    )
}

fn strings(names: &'static [&'static str]) -> impl Iterator<Item = (&'static str, Type)> {
    names.iter().map(|name| (*name, Type::String))
}

//! The names that a rule's queries may start with, and the CEL variables that stand for them.

use std::collections::HashSet;

use serde_json::{Value, json};

use super::{
    super::{
        filters::{GROUPS, NAMESPACE, USER},
        logic::{Logic, bind},
    },
    term::{Term, Type},
};
use crate::api::names;

const CURRENT_POD: &str = "currentPod";
/// Names that CEL has already, or that the translation gives to its own locals.
const RESERVED: [&str; 23] = [
    "object",
    "oldObject",
    "request",
    "params",
    "variables",
    "resource",
    "kyverno",
    "jmespath",
    "json",
    "cel",
    "map",
    "list",
    "type",
    "string",
    "it",
    "key",
    "value",
    "scope",
    "inner",
    "listed",
    "found",
    "item",
    CURRENT_POD,
];

#[expect(clippy::struct_excessive_bools, reason = "they are independent of each other")]
pub(super) struct Scope {
    /// Whether to write only what the API server's own CEL has, even where that is longer.
    pub(super) is_native: bool,
    /// That of a `Policy`.
    pub(super) namespace: Option<String>,
    pub(super) object_type: Type,
    /// Whether a rule for Pods is also for their controllers.
    pub(super) has_controllers: bool,
    pub(super) sees_creates: bool,
    pub(super) sees_deletes: bool,
    /// Between `{{` and `}}`, `request.object` is the old object of a deletion.
    pub(super) is_in_braces: bool,
    /// Whether a list may go into a variable. In a mutation, that would miss earlier changes.
    pub(super) shares_lists: bool,
    /// What `context` and `foreach` have defined. Later ones hide earlier ones.
    pub(super) names: Vec<(String, Term)>,
    is_pod_local: bool,
    variables: Vec<(String, String)>,
    taken: HashSet<String>,
}

impl Scope {
    pub(super) fn new(is_native: bool, namespace: Option<String>) -> Self {
        Self {
            is_native,
            namespace,
            object_type: Type::Custom,
            has_controllers: false,
            sees_creates: true,
            sees_deletes: true,
            is_in_braces: true,
            shares_lists: false,
            names: Vec::new(),
            is_pod_local: false,
            variables: Vec::new(),
            taken: RESERVED.map(str::to_owned).into(),
        }
    }

    /// The variables that the `spec` reads, directly or through others.
    pub(super) fn used_variables(&self, spec: &Value) -> Vec<Value> {
        let mut readers = spec.to_string();
        let mut used = Vec::new();
        for (name, source) in self.variables.iter().rev() {
            if readers.contains(&format!("variables.{name}")) {
                readers.push_str(source);
                used.insert(0, json!({"name": name, "expression": source}));
            }
        }
        used
    }

    /// An identifier like `wanted` that nothing else has.
    pub(super) fn fresh_name(&mut self, wanted: &str) -> String {
        let mut name = wanted.replace(|mark: char| !mark.is_ascii_alphanumeric(), "_");
        if !names::is_cel_identifier(&name) {
            name.insert(0, '_');
        }
        let numbered = (2..self.taken.len() + 3).map(|number| format!("{name}{number}"));
        let name = [name.clone()]
            .into_iter()
            .chain(numbered)
            .find(|it| !self.taken.contains(it))
            .unwrap_or_default();
        self.taken.insert(name.clone());
        name
    }

    /// Defines a CEL variable, unless one has this source already. Returns the way to read it.
    pub(super) fn variable(&mut self, wanted: &str, source: &str) -> String {
        if let Some((name, _)) = self.variables.iter().find(|(_, known)| known == source) {
            return format!("variables.{name}");
        }
        let name = self.fresh_name(wanted);
        self.variables.push((name.clone(), source.to_owned()));
        format!("variables.{name}")
    }

    /// Gives `body` a local.
    pub(super) fn bind(&self, name: &str, value: &str, body: Logic) -> Logic {
        if self.is_native {
            return Logic::each(true, &format!("[{value}]"), name, body);
        }
        Logic::Bind { name: name.to_owned(), value: value.to_owned(), body: body.into() }
    }

    /// The object, or for a deletion the old one.
    pub(super) fn subject(&mut self) -> Term {
        let text = if self.sees_deletes {
            self.variable("subject", "object != null ? object : oldObject")
        } else {
            "object".to_owned()
        };
        Term::new(text, self.object_type.clone())
    }

    /// What a pattern is about: the object, or the pod template of a controller.
    pub(super) fn pod_or_subject(&mut self) -> Term {
        let subject = self.subject();
        if !self.has_controllers {
            return subject;
        } else if self.is_pod_local {
            return Term::new(CURRENT_POD, Type::pod());
        }
        Term::new(self.variable("pod", &pod_of(&subject.text)), Type::pod())
    }

    pub(super) fn new_pod(&mut self) -> String {
        self.variable("pod", &pod_of("object"))
    }

    pub(super) fn old_pod(&mut self) -> String {
        self.variable("oldPod", &format!("oldObject == null ? null :\n{}", pod_of("oldObject")))
    }

    /// The name under which a query finds the pod template.
    pub(super) fn pod_name(&self) -> &'static str {
        if self.names.iter().any(|(name, _)| name == "pod") { "pod_" } else { "pod" }
    }

    /// Has what `write` gives read the pod template anew. A variable would miss earlier mutations.
    pub(super) fn with_current_pod<E>(
        &mut self,
        write: impl FnOnce(&mut Self) -> Result<String, E>,
    ) -> Result<String, E> {
        if !self.has_controllers {
            return write(self);
        }
        self.is_pod_local = true;
        let source = write(self)?;
        self.is_pod_local = false;
        Ok(bind(CURRENT_POD, &pod_of("object"), &source))
    }

    pub(super) fn root(&mut self, name: &str) -> Result<Term, String> {
        if let Some((_, term)) = self.names.iter().rfind(|(known, _)| known == name) {
            return Ok(term.clone());
        }
        let account = |field| Term::new(format!("parseServiceAccount({USER}).{field}"), Type::Name);
        Ok(match name {
            "pod" | "pod_" if self.has_controllers => self.pod_or_subject(),
            "oldPod" if self.has_controllers => {
                let pod = self.old_pod();
                self.old(pod, Type::pod())
            }
            "serviceAccountName" => account("Name"),
            "serviceAccountNamespace" => account("Namespace"),
            "images" => Term::new(self.variable("images", "kyverno.images(object)"), Type::Any),
            _ => return Err(format!("there is no variable named {name:?}")),
        })
    }

    fn old(&self, text: String, ty: Type) -> Term {
        if self.sees_creates { Term::nullable(text, ty) } else { Term::new(text, ty) }
    }

    /// A field of `request`.
    pub(super) fn request(&mut self, field: &str) -> Result<Term, String> {
        let names = || Type::List(Type::Name.into());
        Ok(match field {
            "object" if self.sees_deletes && !self.is_in_braces => {
                Term::nullable("object".to_owned(), self.object_type.clone())
            }
            "object" => self.subject(),
            "oldObject" => self.old("oldObject".to_owned(), self.object_type.clone()),
            "operation" => Term::new("request.operation", Type::Name),
            "namespace" => Term::new(NAMESPACE, Type::Name),
            "name" => Term::new("request.?name.orValue('')", Type::Text),
            "roles" => Term::new(self.roles()?, names()),
            "clusterRoles" => Term::new(self.cluster_roles()?, names()),
            "uid" => {
                return Err(
                    "request.uid is not supported: a request must get the same answer each time"
                        .to_owned(),
                );
            }
            _ => Term::new("dyn(request)", Type::Any).field(field),
        })
    }

    /// As `<namespace>:<name>`.
    pub(super) fn roles(&mut self) -> Result<String, String> {
        let source = format!(
            "{}.filter(b, b.roleRef.kind == 'Role')\n  .map(b, b.metadata.namespace + ':' + b.roleRef.name)",
            self.bindings("roleBindings")?
        );
        Ok(self.variable("roles", &source))
    }

    /// Those that are bound in the whole cluster, or in the request's namespace.
    pub(super) fn cluster_roles(&mut self) -> Result<String, String> {
        let source = format!(
            "({} + {}.filter(b,\n  b.roleRef.kind == 'ClusterRole' && b.metadata.namespace == {NAMESPACE}\n)).map(b, b.roleRef.name)",
            self.bindings("clusterRoleBindings")?,
            self.bindings("roleBindings")?,
        );
        Ok(self.variable("clusterRoles", &source))
    }

    /// Those that name the user.
    fn bindings(&mut self, name: &str) -> Result<String, String> {
        if self.namespace.is_some() {
            return Err(
                "roles are not supported in a Policy, which may not read beyond its namespace"
                    .to_owned(),
            );
        }
        let lines = [
            format!(
                "resource.List('rbac.authorization.k8s.io/v1', '{}', '').items.filter(b,",
                name.to_lowercase()
            ),
            "  b.?subjects.orValue([]).exists(s,".to_owned(),
            format!("    s.kind == 'Group' ? s.name in {GROUPS} :"),
            format!("    {USER} == (s.kind == 'User' ? s.name : 'system:serviceaccount:' +"),
            "      s.?namespace.orValue(b.metadata.?namespace.orValue('')) + ':' + s.name)))"
                .to_owned(),
        ];
        Ok(self.variable(name, &lines.join("\n")))
    }
}

fn pod_of(object: &str) -> String {
    format!(
        "{object}.kind == 'Pod' ? {object} :\n{object}.kind == 'CronJob' ? {object}.spec.jobTemplate.spec.template :\n{object}.spec.template"
    )
}

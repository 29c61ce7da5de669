//! `match` and `exclude`: rules and selectors where those can say it, and else conditions.

use serde_json::{Value, json};

use super::{
    super::{
        filters::{GROUPS, NAMESPACE, USER, add_condition, select_namespaces},
        kinds::Kind,
        logic::Logic,
    },
    reach::{Reach, Role, kinds},
    scope::Scope,
    spec::{Filter, Presence, Resources, Selector, SubjectKind},
    term::{Term, Type},
};
use crate::cel::classic::has_wildcard;

impl Scope {
    /// Adds a rule's `match` or `exclude` to the `spec`. With `may_select`, plain namespaces go into
    /// the selector, which spares calls.
    pub(super) fn select(
        &mut self,
        spec: &mut Value,
        reach: &Reach,
        filter: &Filter,
        excludes: bool,
        may_select: bool,
    ) -> Result<(), String> {
        let (name, operator) = if excludes { ("exclude", "NotIn") } else { ("match", "In") };
        if let ([only], _) = filter.items() {
            let names: Vec<_> = only.resources.namespaces.iter().map(String::as_str).collect();
            let place = Logic::like_any(NAMESPACE, names.iter().copied());
            // A selector takes every cluster-scoped object, and `match.namespaces` takes none.
            let is_namespaced =
                |kind: &Kind| kind.built_in().next().is_some_and(|it| it.namespaced);
            if may_select
                && names.iter().all(|name| crate::api::names::is_dns_label(name))
                && (excludes || reach.kinds().all(is_namespaced))
                && !names.is_empty()
                && self.filter(reach, filter, Role::Other)? == place
            {
                select_namespaces(spec, operator, &names);
                return Ok(());
            }
        }
        let holds = self.filter(reach, filter, if excludes { Role::Other } else { Role::Match })?;
        add_condition(spec, name, &if excludes { !holds } else { holds });
        Ok(())
    }

    pub(super) fn filter(
        &mut self,
        reach: &Reach,
        filter: &Filter,
        role: Role,
    ) -> Result<Logic, String> {
        let (items, all) = filter.items();
        let mut tests = Vec::new();
        let mut rests = Vec::new();
        for item in items {
            let rest = self.resources(reach, &item.resources, role).and(self.users(item)?);
            let operations =
                if role == Role::Exception { &[][..] } else { &item.resources.operations };
            let kind = reach.kind_test(&kinds(&item.resources)?, role);
            let is_given = Logic::Fixed(*item != Filter::default());
            tests.push(Logic::all([
                is_given,
                kind,
                reach.operation_test(operations),
                rest.clone(),
            ]));
            rests.push(rest);
        }
        // The rules have chosen the kinds and operations already.
        rests.dedup();
        let is_uniform =
            role == Role::Match && !all && rests.len() == 1 && reach.kinds().all(Kind::is_exact);
        Ok(if is_uniform { rests.remove(0) } else { Logic::join(all, tests) })
    }

    pub(super) fn resources(&mut self, reach: &Reach, resources: &Resources, role: Role) -> Logic {
        let Resources {
            name, names, namespaces, annotations, selector, namespace_selector, ..
        } = resources;
        let mut tests = Vec::new();
        for patterns in [std::slice::from_ref(name), names] {
            if patterns.iter().any(|pattern| !pattern.is_empty()) {
                let metadata = self.subject().field("metadata");
                let source = metadata.field("name").or(&metadata.field("generateName").or("''"));
                tests.push(Logic::like_any(
                    &self.variable("name", &source),
                    patterns.iter().map(String::as_str),
                ));
            }
        }
        if !namespaces.is_empty() {
            // The request for a Namespace has that as its namespace, but for some older servers.
            let is_namespace = reach.kinds().any(|kind| kind.name == "Namespace");
            let namespace = if is_namespace {
                let name = self.subject().field("metadata").field("name").or("''");
                self.variable(
                    "namespaceName",
                    &format!("request.kind.kind == 'Namespace' ? {name} : {NAMESPACE}"),
                )
            } else {
                NAMESPACE.to_owned()
            };
            tests.push(Logic::like_any(&namespace, namespaces.iter().map(String::as_str)));
        }
        for (key, value) in annotations.iter().flatten() {
            tests.push(has_entry(
                &self.subject().field("metadata").field("annotations"),
                key,
                value,
            ));
        }
        if let Some(selector) = selector {
            tests.push(selects(selector, &self.subject().field("metadata").field("labels")));
        }
        if let Some(selector) = namespace_selector {
            let may_be_namespace =
                reach.kinds().any(|kind| kind.name == "Namespace" || has_wildcard(&kind.name));
            let is_namespace = Logic::Fixed(may_be_namespace).and(Logic::compare(
                "request.kind.kind",
                "==",
                "'Namespace'",
            ));
            let selected = selects_namespace(selector);
            tests.push(if role == Role::Exception {
                is_namespace.or(selected)
            } else {
                (!is_namespace).and(selected)
            });
        }
        Logic::all(tests)
    }

    fn users(
        &mut self,
        Filter { subjects, roles, cluster_roles, .. }: &Filter,
    ) -> Result<Logic, String> {
        let mut tests = Vec::new();
        if !subjects.is_empty() {
            let (groups, users): (Vec<_>, Vec<_>) =
                subjects.iter().partition(|it| it.kind == SubjectKind::Group);
            let users: Vec<_> = (users.iter())
                .map(|it| match it.kind {
                    SubjectKind::ServiceAccount => {
                        format!("system:serviceaccount:{}:{}", it.namespace, it.name)
                    }
                    _ => it.name.clone(),
                })
                .collect();
            let group = Logic::like_any("group", groups.iter().map(|it| it.name.as_str()));
            tests.push(
                Logic::like_any(USER, users.iter().map(String::as_str))
                    .or(Logic::each(false, GROUPS, "group", group)),
            );
        }
        for (wanted, of_user) in
            [(roles, Self::roles as fn(&mut Self) -> _), (cluster_roles, Self::cluster_roles)]
        {
            if !wanted.is_empty() {
                let is_wanted = Logic::compare("role", "in", &Term::literal(&json!(wanted)).text);
                tests.push(Logic::each(false, &of_user(self)?, "role", is_wanted));
            }
        }
        Ok(Logic::all(tests))
    }
}

pub(super) fn selects_namespace(selector: &Selector) -> Logic {
    selects(
        selector,
        &Term::new("dyn(namespaceObject)", Type::Custom).field("metadata").field("labels"),
    )
}

fn selects(selector: &Selector, labels: &Term) -> Logic {
    let entries = selector.match_labels.iter().map(|(key, value)| has_entry(labels, key, value));
    let requirements = selector.match_expressions.iter().map(|requirement| {
        let label = labels.field(&requirement.key);
        let is_in = label.is_present().and(Logic::compare(
            &label.text,
            "in",
            &Term::literal(&json!(requirement.values)).text,
        ));
        match requirement.operator {
            Presence::In => is_in,
            Presence::NotIn => !is_in,
            Presence::Exists => label.is_present(),
            Presence::DoesNotExist => !label.is_present(),
        }
    });
    Logic::all(entries.chain(requirements))
}

/// Both the key and the value may have wildcards.
fn has_entry(map: &Term, key: &str, value: &str) -> Logic {
    if !has_wildcard(key) {
        let entry = map.field(key);
        return entry.is_present().and(Logic::like_any(&entry.text, [value]));
    }
    let matches =
        Logic::like_any("key", [key]).and(Logic::like_any(&format!("{}[key]", map.text), [value]));
    Logic::each(false, &map.or("{}"), "key", matches)
}

//! The objects for which a rule generates: its `match`, `exclude` and preconditions, and its exceptions.

use serde_json::json;

use super::Translator;
use crate::{
    api::{
        TypeRef, object,
        policy::RuleOperation::{Create, Delete, Update},
    },
    cel::classic::{has_wildcard, is_like},
    import::kyverno::{
        classic::{
            conditions::{Conditions, OnError},
            reach::{Reach, Role, kinds},
            scope::Scope,
            spec::{Filter, Resources, Selector},
        },
        generate::{Draft, REQUEST_REFUSAL, check_operations, known::is_namespaced},
        logic::Logic,
    },
    manifest::{FieldError, FieldPath},
};

impl Translator<'_> {
    pub(super) fn trigger_kinds(&self) -> Result<Vec<TypeRef>, String> {
        let mut all: Vec<TypeRef> = Vec::new();
        for Filter { resources, .. } in self.rule.matches.items().0 {
            for kind in kinds(resources)? {
                let kind = self.kinds.named(&kind)?;
                if !all.iter().any(|known| known.is_same_kind(&kind)) {
                    all.push(kind);
                }
            }
            check_operations(&resources.operations)?;
        }
        if all.is_empty() { Err("needs at least one kind".to_owned()) } else { Ok(all) }
    }

    /// Each with the field that it comes from. Plain selectors go into the `draft` instead.
    pub(super) fn conditions(
        &self,
        scope: &mut Scope,
        draft: &mut Draft<'_>,
        kind: &TypeRef,
    ) -> Result<Vec<(String, FieldPath)>, FieldError> {
        let Self { policy, rule, at, .. } = self;
        let mut conditions = Vec::new();
        let mut add = |at: FieldPath, condition: Result<Logic, String>| {
            conditions.push((condition.map_err(|cause| at.error(cause))?.to_string(), at));
            Ok::<_, FieldError>(())
        };
        let mut matches = rule.matches.clone();
        move_selectors(&mut matches, draft, kind);
        add(at.key("match"), self.test(scope, &matches, kind, Role::Match))?;
        add(at.key("exclude"), self.test(scope, &rule.exclude, kind, Role::Other).map(|it| !it))?;
        for (index, condition) in
            policy.spec.webhook_configuration.match_conditions.iter().enumerate()
        {
            let at =
                FieldPath::of(&["spec", "webhookConfiguration", "matchConditions"]).index(index);
            add(at, Ok(Logic::call(object::text(&condition["expression"]).to_owned())))?;
        }
        scope.define(&rule.context, at)?;
        let mut preconditions = Conditions::read(&rule.preconditions, &at.key("preconditions"))?;
        let mut operations = vec![Create, Update, Delete];
        preconditions.narrow(&mut operations);
        // Only a rule that names DELETE in its `match` generates on both that and CREATE.
        let is_stored = match operations[..] {
            [] => Ok(Logic::Fixed(false)),
            [Create, ..] => Ok(Logic::Fixed(true)),
            _ => check_operations(&operations).map(|()| Logic::Fixed(true)),
        };
        let holds =
            is_stored.and_then(|it| Ok(it.and(scope.conditions(&preconditions, OnError::Fail)?)));
        add(at.key("preconditions"), holds)?;
        add(at.clone(), self.is_excepted(scope, kind).map(|it| !it))?;
        Ok(conditions)
    }

    fn is_excepted(&self, scope: &mut Scope, kind: &TypeRef) -> Result<Logic, String> {
        let name = object::name(self.policy.document);
        let policy = self.policy.namespace.map_or(name.to_owned(), |it| format!("{it}/{name}"));
        let mut excepted = Vec::new();
        for (name, exception) in
            self.policy.installation.exceptions.iter().filter_map(|it| it.for_rules())
        {
            if exception.rules_of(&policy).any(|pattern| is_like(pattern, &self.rule.name)) {
                let failed = |cause: String| format!("in the PolicyException {name:?}: {cause}");
                let matches =
                    self.test(scope, &exception.matches, kind, Role::Exception).map_err(failed)?;
                excepted.push(
                    matches.and(
                        scope.conditions(&exception.conditions, OnError::False).map_err(failed)?,
                    ),
                );
            }
        }
        Ok(Logic::any(excepted))
    }

    /// Whether the filter takes an object of this kind.
    fn test(
        &self,
        scope: &mut Scope,
        filter: &Filter,
        kind: &TypeRef,
        role: Role,
    ) -> Result<Logic, String> {
        // It is for no kind, so that no test asks the request for that.
        let reach = Reach::of(&self.rule.matches, &[])?;
        let (items, all) = filter.items();
        let mut tests = Vec::new();
        for item in items {
            let mut resources = item.resources.clone();
            let is_blank = *item == Filter::default() && role != Role::Match;
            let takes = |operation| {
                role != Role::Other
                    || resources.operations.is_empty()
                    || resources.operations.contains(&operation)
            };
            if is_blank || !is_for(&resources, kind)? || !takes(Create) && !takes(Update) {
                tests.push(Logic::Fixed(false));
                continue;
            } else if item.names_users() {
                return Err(format!(
                    "`subjects`, `roles` and `clusterRoles` are not supported: {REQUEST_REFUSAL}"
                ));
            } else if takes(Create) != takes(Update) {
                return Err(format!(
                    "excluding only one of CREATE and UPDATE is not supported: {REQUEST_REFUSAL}"
                ));
            }
            // In Kyverno a Namespace meets no `namespaceSelector` but an exception's.
            let is_lost = resources.namespace_selector.take_if(|_| kind.is_namespace()).is_some();
            let may_hold = Logic::Fixed(!is_lost || role == Role::Exception);
            tests.push(may_hold.and(scope.resources(&reach, &resources, role)));
        }
        Ok(Logic::join(all, tests))
    }
}

fn is_for(resources: &Resources, kind: &TypeRef) -> Result<bool, String> {
    let named = kinds(resources)?;
    Ok(named.is_empty() || named.iter().any(|it| it.covers(kind)))
}

/// If one item alone is for this kind, its selectors can be the Tracker's, unless they have wildcards.
fn move_selectors(filter: &mut Filter, draft: &mut Draft<'_>, kind: &TypeRef) {
    let items = match filter {
        Filter { any, .. } if !any.is_empty() => &mut any[..],
        Filter { all, .. } if !all.is_empty() => &mut all[..],
        _ => std::slice::from_mut(filter),
    };
    let mut own: Vec<_> =
        items.iter_mut().filter(|it| is_for(&it.resources, kind) == Ok(true)).collect();
    let [Filter { resources, .. }] = &mut own[..] else { return };
    let is_plain = |it: &mut Selector| {
        it.match_labels.iter().all(|(key, value)| !has_wildcard(key) && !has_wildcard(value))
    };
    let written = |selector: Option<Selector>| json!(selector);
    draft.selector = written(resources.selector.take_if(is_plain));
    if is_namespaced(kind) != Some(false) {
        draft.namespace_selector = written(resources.namespace_selector.take_if(is_plain));
    }
}

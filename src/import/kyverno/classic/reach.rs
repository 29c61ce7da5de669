//! The kinds and operations that a rule is called for.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::{
    super::{
        kinds::{Kind, or_any},
        logic::Logic,
    },
    spec::{Filter, Resources},
    term::Type,
};
use crate::api::{policy::RuleOperation, workload::PodMaker};

/// The requests that the API server is to send for a rule.
pub(super) struct Reach {
    /// Each kind with its operations.
    targets: Vec<(Kind, Vec<RuleOperation>)>,
    /// The controllers for which `Pod` stands too.
    pub(super) controllers: Vec<&'static PodMaker>,
}

/// How a filter is read.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Role {
    /// That of the rule which the `Reach` was made for.
    Match,
    /// Any other filter of a rule.
    Other,
    /// Its `Pod` is only a Pod, and Kyverno ignores its operations.
    Exception,
}

impl Reach {
    /// `operations` are all for which the rule could have an effect.
    pub(super) fn of(matches: &Filter, operations: &[RuleOperation]) -> Result<Self, String> {
        let mut targets = Vec::new();
        for Filter { resources, .. } in matches.items().0 {
            for kind in kinds(resources)? {
                let is_wanted = |operation: &&RuleOperation| {
                    (resources.operations.is_empty() || resources.operations.contains(operation))
                        && (**operation != RuleOperation::Connect || !kind.subresource.is_empty())
                };
                let operations: Vec<_> = operations.iter().filter(is_wanted).copied().collect();
                targets.push((kind, operations));
            }
        }
        if targets.is_empty() {
            return Err("needs at least one kind".to_owned());
        }
        targets.retain(|(_, operations)| !operations.is_empty());
        Ok(Self { targets, controllers: Vec::new() })
    }

    pub(super) fn is_empty(&self) -> bool {
        self.targets.is_empty()
    }

    pub(super) fn kinds(&self) -> impl Iterator<Item = &Kind> {
        self.targets.iter().map(|(kind, _)| kind)
    }

    pub(super) fn has(&self, operation: RuleOperation) -> bool {
        self.targets.iter().any(|(_, operations)| operations.contains(&operation))
    }

    pub(super) fn object_type(&self) -> Type {
        let is_known =
            |kind: &Kind| kind.subresource.is_empty() && kind.built_in().next().is_some();
        if !self.controllers.is_empty() || !self.kinds().all(is_known) {
            return Type::Custom;
        }
        Type::of_kinds(self.kinds().flat_map(Kind::built_in).map(|kind| &kind.name))
    }

    /// With controllers they have the form that `policy::derived` knows.
    pub(super) fn rules(&self) -> Value {
        let mut grouped: Vec<([&str; 2], &[RuleOperation], Vec<String>)> = Vec::new();
        let own = self.targets.iter().map(|(kind, operations)| {
            let version = if kind.name == "Pod" { "v1" } else { or_any(&kind.version) };
            ([or_any(&kind.group), version], &operations[..], kind.resources())
        });
        for (place, operations, resources) in own {
            match grouped.iter_mut().find(|it| {
                (it.0, it.1) == (place, operations)
                    && !resources[0].contains('*')
                    && !it.2[0].contains('*')
            }) {
                Some((.., known)) => known.extend(
                    resources.into_iter().filter(|it| !known.contains(it)).collect::<Vec<_>>(),
                ),
                None => grouped.push((place, operations, resources)),
            }
        }
        let mut by_group = BTreeMap::<_, Vec<_>>::new();
        for maker in &self.controllers {
            by_group.entry(maker.group).or_default().push(maker.plural.to_owned());
        }
        for (_, operations, _) in grouped.clone() {
            grouped.extend(
                by_group
                    .iter()
                    .map(|(group, plurals)| ([*group, "v1"], operations, plurals.clone())),
            );
        }
        let rule = |([group, version], operations, resources): ([&str; 2], _, _)| json!({"apiGroups": [group], "apiVersions": [version], "operations": operations, "resources": resources});
        grouped.into_iter().map(rule).collect()
    }

    pub(super) fn kind_test(&self, wanted: &[Kind], role: Role) -> Logic {
        let has_controllers = !self.controllers.is_empty();
        let is_all = self.kinds().all(|kind| wanted.contains(kind) && kind.is_exact());
        if wanted.is_empty() || is_all && !(has_controllers && role == Role::Exception) {
            return Logic::Fixed(true);
        }
        let for_subresources = self.kinds().any(|kind| !kind.subresource.is_empty());
        let is_simple = |kind: &&Kind| {
            !for_subresources
                && kind.subresource.is_empty()
                && kind.version == "*"
                && (kind.group == "*" || kind.is_pod())
        };
        let (simple, others): (Vec<_>, Vec<_>) = wanted.iter().partition(is_simple);
        Logic::like_any("request.kind.kind", simple.iter().map(|kind| kind.name.as_str()))
            .or(Logic::any(others.iter().map(|kind| kind.test(for_subresources))))
    }

    pub(super) fn operation_test(&self, wanted: &[RuleOperation]) -> Logic {
        let mut own = self.targets.iter().flat_map(|(_, operations)| operations);
        if wanted.is_empty() || own.all(|operation| wanted.contains(operation)) {
            return Logic::Fixed(true);
        }
        let names = json!(wanted);
        Logic::like_any(
            "request.operation",
            crate::api::object::items(&names).iter().filter_map(Value::as_str),
        )
    }
}

pub(super) fn kinds(resources: &Resources) -> Result<Vec<Kind>, String> {
    resources.kinds.iter().map(|kind| Kind::parse(kind)).collect()
}

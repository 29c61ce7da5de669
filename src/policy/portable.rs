//! The match conditions of a webhook's policies, as far as the API server can test them itself.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::OnceLock,
};

use serde_json::json;

use super::Binding;
use crate::cel::portable_part;

/// The API server evaluates it for every request that the webhook's rules match.
const MAX_LENGTH: usize = 8 << 10;

/// A policy's part of that condition, in the validating phase and in the mutating one.
#[derive(Default)]
pub(super) struct Portable([OnceLock<Option<String>>; 2]);

/// CEL that is false only if none of the bindings applies. `None` if there is nothing to gain.
pub(crate) fn any_applies<'b>(
    bindings: impl Iterator<Item = &'b Binding>,
    mutates: bool,
) -> Option<String> {
    // Each condition with the plurals that it is for, or `None` for any.
    let mut by_condition = BTreeMap::<Option<&str>, Option<BTreeSet<&str>>>::new();
    for binding in bindings {
        let known = by_condition
            .entry(binding.portable_condition(mutates))
            .or_insert(Some(BTreeSet::new()));
        *known = known.take().zip(binding.resources()).map(|(known, own)| &known | &own);
    }
    if by_condition.len() == 1 {
        let only = by_condition.into_keys().next().flatten();
        return only.filter(|it| it.len() <= MAX_LENGTH).map(str::to_owned);
    }
    let alternatives = by_condition.into_iter().map(|(condition, plurals)| {
        let is_for_it =
            plurals.map(|plurals| format!("request.resource.resource in {}", json!(plurals)));
        is_for_it
            .into_iter()
            .chain(condition.map(str::to_owned))
            .reduce(|first, second| format!("{first} && {second}"))
    });
    let any = alternatives.collect::<Option<Vec<_>>>()?.join(" || ");
    (1..=MAX_LENGTH).contains(&any.len()).then(|| format!("({any})"))
}

impl Binding {
    /// A mutation's conditions see what earlier ones made of the object, and an expansion's see a Pod.
    fn portable_condition(&self, mutates: bool) -> Option<&str> {
        let condition = self.policy.portable.0[usize::from(mutates)].get_or_init(|| {
            let parts =
                self.policy.conditions.iter().filter_map(|it| portable_part(it.source(), !mutates));
            parts.reduce(|all, next| format!("{all} && {next}"))
        });
        condition.as_deref().filter(|_| self.expansion.is_none())
    }
}

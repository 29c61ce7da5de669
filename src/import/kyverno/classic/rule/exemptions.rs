//! What exempts a request from a rule that matches it: an exception, or an earlier rule.

use serde_json::Value;

use super::Translator;
use crate::{
    api::object,
    cel::classic::{is_like, pattern::Anchor},
    import::kyverno::{
        classic::{
            conditions::{Conditions, OnError},
            reach::{Reach, Role},
        },
        exception::ForRules,
        filters::add_condition,
        logic::Logic,
    },
    manifest::{FieldError, FieldPath},
};

impl<'p> Translator<'p> {
    /// For `applyRules: One`.
    pub(super) fn no_earlier_rule_applies(&mut self, reach: &Reach) -> Result<Logic, FieldError> {
        let refusal = || {
            let cause = "`applyRules: One` is not supported after a mutation, a foreach, a pattern with conditions, or a rule that is refused";
            self.at.error(cause)
        };
        let mut applying = Vec::new();
        for (index, earlier) in self.policy.rules[..self.index].iter().enumerate() {
            let earlier = earlier.as_ref().map_err(|_| refusal())?;
            if earlier.mutate.is_some() != self.rule.mutate.is_some() || !earlier.generate.is_null()
            {
                continue;
            }
            let is_conditional = |anchor| matches!(anchor, Anchor::Condition | Anchor::Global);
            let may_skip =
                Anchor::occurs_in(&self.policy.spec.rules[index]["validate"], is_conditional);
            if may_skip
                || !earlier.cel_preconditions.is_empty()
                || earlier.validate.as_ref().is_none_or(|it| !it.foreach.is_empty())
            {
                return Err(refusal());
            }
            let at = FieldPath::of(&["spec", "rules"]).index(index);
            let failed = |cause: String| at.error(cause);
            applying.push(Logic::all([
                self.scope.filter(reach, &earlier.matches, Role::Other).map_err(failed)?,
                !self.scope.filter(reach, &earlier.exclude, Role::Other).map_err(failed)?,
                {
                    self.scope.define(&earlier.context, &at)?;
                    let preconditions = Conditions::read(&earlier.preconditions, &at)?;
                    self.scope.conditions(&preconditions, OnError::Fail).map_err(failed)?
                },
            ]));
            self.scope.names.clear();
        }
        Ok(!Logic::any(applying))
    }

    /// Adds the exceptions to the conditions. Returns those that only exclude controls of `podSecurity`.
    pub(super) fn except(&mut self, reach: &Reach) -> Result<Vec<(Logic, &'p Value)>, String> {
        let name = object::name(self.policy.document);
        let policy = self
            .policy
            .namespace
            .map_or(name.to_owned(), |namespace| format!("{namespace}/{name}"));
        let has_controllers = std::mem::take(&mut self.scope.has_controllers);
        let is_pod_security =
            self.rule.validate.as_ref().is_some_and(|it| it.pod_security.is_some());
        let (mut excepted, mut exclusions) = (Vec::new(), Vec::new());
        for (name, exception) in
            self.policy.installation.exceptions.iter().filter_map(|it| it.for_rules())
        {
            let is_named = self.is_named_by(exception, &policy, has_controllers);
            if is_named == Logic::Fixed(false) {
                continue;
            }
            let failed = |cause: String| format!("in the PolicyException {name:?}: {cause}");
            let matches =
                self.scope.filter(reach, &exception.matches, Role::Exception).map_err(failed)?;
            let holds =
                self.scope.conditions(&exception.conditions, OnError::False).map_err(failed)?;
            let applies = Logic::all([is_named, matches, holds]);
            if is_pod_security && !object::items(&exception.pod_security).is_empty() {
                exclusions.push((applies, &exception.pod_security));
            } else {
                excepted.push(applies);
            }
        }
        self.scope.has_controllers = has_controllers;
        add_condition(&mut self.spec, "not-excepted", &!Logic::any(excepted));
        Ok(exclusions)
    }

    /// Kyverno has a rule of another name for the controllers, and a third for CronJobs.
    fn is_named_by(&self, exception: &ForRules, policy: &str, has_controllers: bool) -> Logic {
        let names = |prefix: &str| {
            let name = format!("{prefix}{}", self.rule.name);
            let name =
                if prefix.is_empty() { &name } else { &name[..name.floor_char_boundary(63)] };
            exception.rules_of(policy).any(|pattern| is_like(pattern, name))
        };
        let is_kind = |kinds: &[&str]| Logic::like_any("request.kind.kind", kinds.iter().copied());
        let [pods, controllers, cron_jobs] = ["", "autogen-", "autogen-cronjob-"].map(names);
        let differing =
            [("Pod", pods), ("CronJob", cron_jobs)].into_iter().filter(|it| it.1 != controllers);
        let differing = is_kind(&differing.map(|(kind, _)| kind).collect::<Vec<_>>());
        match (has_controllers, controllers) {
            (false, _) => Logic::Fixed(pods),
            (true, true) => !differing,
            (true, false) => differing,
        }
    }
}

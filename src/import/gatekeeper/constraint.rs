//! A constraint: one use of a template.

use serde::Deserialize;
use serde_json::{Value, json};

use super::{Template, matching::Match, parameters};
use crate::{
    api::{object, policy::ValidationAction},
    import::{Translation, spec_of},
    manifest::{FieldError, FieldPath},
};

pub(crate) struct Constraint {
    object: Value,
    spec: Spec,
    pub(in crate::import) warning: Option<FieldError>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
struct Spec {
    #[serde(rename = "match")]
    objects: Match,
    parameters: Value,
    enforcement_action: Action,
    scoped_enforcement_actions: Vec<ScopedAction>,
}

#[derive(Clone, Copy, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Action {
    #[default]
    Deny,
    Warn,
    DryRun,
    Scoped,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
struct ScopedAction {
    action: Action,
    enforcement_points: Vec<NamedPoint>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct NamedPoint {
    name: Point,
}

#[derive(Clone, Copy, PartialEq, Eq, Deserialize)]
enum Point {
    #[serde(rename = "validation.gatekeeper.sh")]
    Webhook,
    #[serde(rename = "vap.k8s.io")]
    NativePolicy,
    #[serde(rename = "audit.gatekeeper.sh")]
    Audit,
    #[serde(rename = "gator.gatekeeper.sh")]
    CommandLine,
    #[serde(rename = "*")]
    All,
}

impl Constraint {
    pub(super) fn read(constraint: &Value) -> Result<Self, FieldError> {
        let mut object = constraint.clone();
        object::drop_metadata(&mut object, &["managedFields"]);
        if let Some(fields) = object.as_object_mut() {
            fields.remove("status");
            fields.entry("spec").or_insert(json!({}));
        }
        let spec: Spec = spec_of(&object)?;
        let at = FieldPath::of(&["spec", "match"]);
        spec.objects.check(&at)?;
        spec.check_scoped_actions()?;
        Ok(Self { object, warning: spec.objects.warning(&at), spec })
    }

    pub(crate) fn translate<'a>(
        &self,
        mut templates: impl Iterator<Item = &'a Template>,
    ) -> Result<Translation, FieldError> {
        let kind = object::text(&self.object["kind"]);
        let template = templates.find(|template| template.kind == kind).ok_or_else(|| {
            FieldPath::of(&["kind"]).error(format!("no file has a ConstraintTemplate for {kind}"))
        })?;
        let (mut constraint, mut given) = (self.object.clone(), self.spec.parameters.clone());
        parameters::settle(&mut given, &template.schema, &FieldPath::of(&["spec", "parameters"]))?;
        if !given.is_null() {
            constraint["spec"]["parameters"] = given;
        }
        let mut spec = template.spec_for(&constraint);
        self.spec.objects.apply(&template.operations, &mut spec);
        spec["validationActions"] = json!([self.spec.action_at_admission(template)]);
        spec["background"] = self.spec.actions_at(Point::Audit).is_empty().then_some(false).into();
        // The template compiled without it, so this is about a limit that the constraint exceeds.
        Translation::new(&self.object, &spec).map_err(|error| {
            FieldPath::of(&["spec"]).error(format!("as an AdmissionPolicy: {error}"))
        })
    }
}

impl Spec {
    fn check_scoped_actions(&self) -> Result<(), FieldError> {
        let at = FieldPath::of(&["spec", "scopedEnforcementActions"]);
        if self.enforcement_action != Action::Scoped {
            return Ok(());
        }
        if self.scoped_enforcement_actions.is_empty() {
            return Err(at.error("needs at least one item under `enforcementAction: scoped`"));
        }
        for (index, scoped) in self.scoped_enforcement_actions.iter().enumerate() {
            if scoped.action == Action::Scoped {
                return Err(at.index(index).key("action").error("must be deny, warn or dryrun"));
            }
            if scoped.enforcement_points.is_empty() {
                return Err(at
                    .index(index)
                    .key("enforcementPoints")
                    .error("needs at least one item"));
            }
        }
        Ok(())
    }

    fn actions_at(&self, point: Point) -> Vec<Action> {
        if self.enforcement_action != Action::Scoped {
            return vec![self.enforcement_action];
        }
        let names_it = |scoped: &&ScopedAction| {
            scoped.enforcement_points.iter().any(|it| [point, Point::All].contains(&it.name))
        };
        self.scoped_enforcement_actions.iter().filter(names_it).map(|it| it.action).collect()
    }

    /// The strictest one. `Audit` stands for none too, since a client sees nothing of it.
    fn action_at_admission(&self, template: &Template) -> ValidationAction {
        let mut actions = self.actions_at(Point::Webhook);
        if template.generates_native_policy() {
            actions.extend(self.actions_at(Point::NativePolicy));
        }
        if actions.contains(&Action::Deny) {
            ValidationAction::Deny
        } else if actions.contains(&Action::Warn) {
            ValidationAction::Warn
        } else {
            ValidationAction::Audit
        }
    }
}

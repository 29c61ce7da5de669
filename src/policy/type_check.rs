//! Finds the mistakes in a policy that only a cluster shows: resources and fields that do not exist.

use std::collections::BTreeSet;

use super::{
    Policy,
    matching::{ANY, lists, split_resource},
    resources::lacking_right,
};
use crate::{
    api::{
        TypeRef,
        policy::{PatchType, Rule},
        schema::{Schema, Shape},
        type_checking::{ExpressionWarning, MAX_WARNINGS, Served},
    },
    cel::{
        AccessCheck, AccessTarget, Program,
        fields::{FieldFinder, MissingField, Schemas, Selection},
    },
};

/// As many as the API server checks. A policy on more kinds has only its rules checked.
const MAX_KINDS: usize = 10;
/// Each takes a request to the API server.
const MAX_RIGHTS: usize = 100;
/// The subresources whose requests carry the object itself.
const WHOLE_OBJECT: [&str; 4] = ["", "status", "ephemeralcontainers", "resize"];
/// What a policy reads in order to tell its kinds apart.
const KIND_TESTS: [&str; 6] = [
    "object.kind",
    "oldObject.kind",
    "object.apiVersion",
    "request.kind",
    "request.resource",
    "request.requestKind",
];

/// What is known of the kinds in a cluster.
pub(crate) trait Discovery {
    /// `*` is every group.
    fn served(&self, group: &str) -> Served;
    fn schema(&self, kind: &TypeRef) -> Option<Schema>;

    /// Whether it is known that Lanyard may not do this.
    fn forbids(&self, _right: &AccessCheck) -> bool {
        false
    }
}

impl Policy {
    pub(crate) fn type_check(&self, discovery: &dyn Discovery) -> Vec<ExpressionWarning> {
        let (kinds, mut warnings) = self.check_rules(discovery);
        let with_schema = |kind: &TypeRef| Some((kind.kind.clone(), discovery.schema(kind)?));
        let kinds = kinds.filter(|kinds| (1..=MAX_KINDS).contains(&kinds.len()));
        let objects: Option<Vec<_>> =
            kinds.and_then(|kinds| kinds.iter().map(with_schema).collect());
        let params = self.param_kind.as_ref().and_then(with_schema).map(|params| vec![params]);
        // `object`, `oldObject`, `request` and `params`, in the order of `environment`.
        let inputs = Inputs(vec![objects.clone(), objects, None, params]);
        warnings.extend(undefined_fields(&self.located_programs(), &inputs));
        warnings.extend(self.forbidden_lookups(discovery));
        warnings.dedup();
        warnings.truncate(MAX_WARNINGS);
        warnings
    }

    /// One warning for each resource, at the first expression that needs it.
    fn forbidden_lookups(&self, discovery: &dyn Discovery) -> Vec<ExpressionWarning> {
        let mut reported = BTreeSet::new();
        let mut warnings = Vec::new();
        let programs = self.located_programs();
        let rights = programs
            .iter()
            .flat_map(|(place, program)| program.rights.iter().map(move |right| (place, right)));
        for (place, right) in rights.take(MAX_RIGHTS) {
            if let AccessTarget::Resource(target) = &right.target
                && discovery.forbids(right)
                && reported.insert((&target.group, &target.resource))
            {
                let warning = lacking_right(&target.group, &target.resource);
                warnings.push(ExpressionWarning { field_ref: place.clone(), warning });
            }
        }
        warnings
    }

    /// Also returns the kinds that `object` can be of, unless that cannot be told.
    fn check_rules(
        &self,
        discovery: &dyn Discovery,
    ) -> (Option<BTreeSet<TypeRef>>, Vec<ExpressionWarning>) {
        let (mut kinds, mut is_open) = (BTreeSet::new(), false);
        let (mut warnings, mut not_installed) = (Vec::new(), Vec::new());
        for (index, rule) in self.constraints.resource_rules.iter().enumerate() {
            if lists(&rule.resources, ANY) || rule.resources.iter().all(|it| it.starts_with(ANY)) {
                is_open = true;
                continue;
            }
            let groups: Vec<_> = rule.api_groups.iter().map(|it| discovery.served(it)).collect();
            let served: Vec<_> = groups.iter().flat_map(|group| &group.resources).collect();
            let is_complete = groups.iter().all(|group| group.is_complete);
            for (position, pattern) in rule.resources.iter().enumerate() {
                let (plural, sub) = split_resource(pattern);
                let named = served.iter().filter(|(kind, name)| {
                    name == plural && lists(&rule.api_versions, kind.version())
                });
                let named: Vec<_> = named.map(|(kind, _)| kind.clone()).collect();
                is_open |= plural == ANY
                    || !WHOLE_OBJECT.contains(&sub)
                    || named.is_empty() && !is_complete;
                if named.is_empty() && is_complete && plural != ANY {
                    // A policy may well name an operator's kinds in case it gets installed.
                    let may_come =
                        served.is_empty() && rule.api_groups.iter().all(|it| it.contains('.'));
                    let list = if may_come { &mut not_installed } else { &mut warnings };
                    list.push(ExpressionWarning {
                        field_ref: format!(
                            "spec.matchConstraints.resourceRules[{index}].resources[{position}]"
                        ),
                        warning: not_served(rule, plural, &served),
                    });
                }
                kinds.extend(named);
            }
        }
        if kinds.is_empty() && !is_open {
            warnings.append(&mut not_installed);
        }
        ((!is_open).then_some(kinds), warnings)
    }

    fn located_programs(&self) -> Vec<(String, &Program)> {
        let mut all = Vec::new();
        let mut add = |list, index, field, program| {
            all.push((format!("spec.{list}[{index}].{field}"), program));
        };
        for (index, condition) in self.conditions.iter().enumerate() {
            add("matchConditions", index, "expression", condition);
        }
        for (index, validation) in self.validations.iter().enumerate() {
            add("validations", index, "expression", &validation.check);
            if let Some(message) = &validation.message_expression {
                add("validations", index, "messageExpression", message);
            }
        }
        for (index, annotation) in self.annotations.iter().enumerate() {
            add("auditAnnotations", index, "valueExpression", &annotation.value);
        }
        for (index, mutation) in self.mutations.iter().enumerate() {
            let field = match mutation.patch_type {
                PatchType::ApplyConfiguration => "applyConfiguration.expression",
                PatchType::JSONPatch => "jsonPatch.expression",
            };
            add("mutations", index, field, &mutation.program);
        }
        all
    }
}

/// Finds the undefined fields in expressions whose first input is an object of this kind.
///
/// Each program comes with its place. All must share their variables, which are at `spec.variables`.
pub(crate) fn type_check_expressions(
    programs: &[(String, &Program)],
    kind: &TypeRef,
    schema: &Schema,
) -> Vec<ExpressionWarning> {
    let inputs = Inputs(vec![Some(vec![(kind.kind.clone(), schema.clone())])]);
    let mut warnings = undefined_fields(programs, &inputs);
    warnings.dedup();
    warnings
}

fn undefined_fields(programs: &[(String, &Program)], inputs: &Inputs) -> Vec<ExpressionWarning> {
    let mut finder = FieldFinder::new(&inputs);
    let mut missing = Vec::new();
    for (place, program) in programs {
        missing.extend(finder.missing_in(program).into_iter().map(|field| (place, field)));
    }
    // One that tells its kinds apart may read from each what the others lack.
    let tells_kinds_apart = missing.iter().any(|(_, it)| it.is_elsewhere && it.is_guarded)
        || programs.iter().any(|(_, program)| KIND_TESTS.iter().any(|test| program.reads(test)));
    missing.retain(|(_, field)| !(field.is_elsewhere && tells_kinds_apart));
    let describe = |(place, field): (&String, MissingField<Place<'_>>)| {
        let kinds = Vec::from_iter(field.lacking.iter().map(|it| it.kind).collect::<BTreeSet<_>>());
        ExpressionWarning {
            field_ref: (field.variable).map_or_else(
                || place.clone(),
                |index| format!("spec.variables[{index}].expression"),
            ),
            warning: format!("undefined field '{}' in {}", field.name, kinds.join(", ")),
        }
    };
    missing.into_iter().map(describe).collect()
}

fn not_served(rule: &Rule, plural: &str, served: &[&(TypeRef, String)]) -> String {
    let is_meant = |(kind, name): &&&(TypeRef, String)| {
        kind.kind.eq_ignore_ascii_case(plural) || name.eq_ignore_ascii_case(plural)
    };
    let hint = served
        .iter()
        .find(is_meant)
        .map(|(kind, name)| format!("; there is {name:?} in {}", kind.api_version));
    format!(
        "no resource {plural:?} is served in the groups {:?} and versions {:?}{}",
        rule.api_groups,
        rule.api_versions,
        hint.unwrap_or_default(),
    )
}

/// For each input, the kinds that it can be of, by name and schema. `None` may be anything.
struct Inputs(Vec<Option<Vec<(String, Schema)>>>);

#[derive(Clone, Copy)]
struct Place<'a> {
    kind: &'a str,
    schema: &'a Schema,
    shape: &'a Shape,
}

impl PartialEq for Place<'_> {
    fn eq(&self, other: &Self) -> bool {
        self.kind == other.kind && std::ptr::eq(self.shape, other.shape)
    }
}

impl<'a> Place<'a> {
    fn at(self, shape: &'a Shape) -> Self {
        Self { shape: self.schema.resolve(shape), ..self }
    }
}

impl<'a> Schemas for &'a Inputs {
    type Place = Place<'a>;

    fn input(&self, position: usize) -> Option<Vec<Place<'a>>> {
        let kinds = self.0.get(position)?.as_ref()?;
        let root = |(kind, schema): &'a (String, Schema)| Place {
            kind,
            schema,
            shape: schema.resolve(schema.root()),
        };
        Some(kinds.iter().map(root).collect())
    }

    fn field(&self, place: Place<'a>, name: &str) -> Selection<Place<'a>> {
        match place.shape {
            Shape::Any => Selection::Anything,
            Shape::Map(map) => map
                .entry(name)
                .map_or(Selection::Missing, |shape| Selection::Found(place.at(shape))),
            _ => Selection::Missing,
        }
    }

    fn item(&self, place: Place<'a>) -> Option<Place<'a>> {
        match place.shape {
            Shape::List(item, _) => Some(place.at(item)),
            Shape::Map(map) if map.fields.is_empty() => Some(place.at(map.others.as_ref()?)),
            _ => None,
        }
    }

    fn is_list(&self, place: Place<'a>) -> bool {
        matches!(place.shape, Shape::List(..))
    }
}

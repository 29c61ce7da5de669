//! Finds the paths of a Tracker that can match nothing in its parent's schema, and lists its
//! expressions for the same check.

use std::{collections::HashSet, ptr};

use super::{
    path::{self, Selector},
    reference::{Naming, Text},
};
use crate::{
    api::{
        schema::{MapShape, Schema, Shape},
        tracker,
        type_checking::{ExpressionWarning, MAX_WARNINGS},
    },
    cel::Program,
    manifest::FieldPath,
    tracking::Tracker,
};

impl Tracker {
    /// `schema` is the parent's.
    pub(crate) fn type_check(&self, schema: &Schema) -> Vec<ExpressionWarning> {
        let mut check = Check { schema, kind: &self.parent.kind, found: Vec::new() };
        for (index, reference) in self.spec.references.iter().enumerate() {
            check.reference(reference, &FieldPath::of(&["spec", "references"]).index(index));
        }
        let restart = self.spec.on_change.as_ref().and_then(|action| action.restart.as_ref());
        if let Some(path) = restart.and_then(|restart| restart.template_path.as_ref()) {
            check.path(path, &FieldPath::of(&["spec", "onChange", "restart", "templatePath"]));
        }
        // A Tracker for another release of an operator may have many paths through fields that this
        // one lacks. Each field is named once, and a misspelling comes before them.
        let mut seen = HashSet::new();
        check.found.retain(|found| seen.insert(found.warning.warning.clone()));
        check.found.sort_by_key(|found| found.may_be_other_release);
        check.found.into_iter().take(MAX_WARNINGS).map(|found| found.warning).collect()
    }

    /// Each expression that reads the parent, with its place.
    pub(crate) fn located_programs(&self) -> Vec<(String, &Program)> {
        let mut all = vec![("spec.parent.when".to_owned(), self.when.as_ref())];
        for (index, reference) in self.references.iter().enumerate() {
            let at = |field: &str| format!("spec.references[{index}].{field}");
            all.push((at("when"), reference.when.as_ref()));
            all.push((at("exclude"), reference.exclude.as_ref()));
            match &reference.source {
                Naming::Expression(program) => all.push((at("expression"), Some(program))),
                Naming::FirstOf(tiers) => {
                    for (position, tier) in tiers.iter().enumerate() {
                        let at = |field| at(&format!("firstOf[{position}].{field}Expression"));
                        all.push((at("name"), tier.name.program()));
                        all.push((
                            at("namespace"),
                            tier.namespace.as_ref().and_then(Text::program),
                        ));
                    }
                }
                Naming::Paths(_) | Naming::PodSpec(_) | Naming::Selector(_) => {}
            }
        }
        all.push(("spec.suspendWhen".to_owned(), self.suspend_when.as_ref()));
        let delay = self.restart().and_then(|restart| restart.delay.as_ref());
        all.push(("spec.onChange.restart.delayExpression".to_owned(), delay));
        let ready_when = self.staged().and_then(|staged| staged.ready_when.as_ref());
        all.push(("spec.onChange.restart.staged.readyWhen".to_owned(), ready_when));
        let generated = self.generate().into_iter().flat_map(|it| &it.expressions).enumerate();
        all.extend(generated.map(|(index, (_, program))| {
            (format!("spec.onChange.generate[{index}].expression"), Some(program))
        }));
        all.into_iter().filter_map(|(place, program)| Some((place, program?))).collect()
    }
}

struct Found {
    warning: ExpressionWarning,
    may_be_other_release: bool,
}

struct Check<'a> {
    schema: &'a Schema,
    kind: &'a str,
    found: Vec<Found>,
}

impl<'a> Check<'a> {
    fn reference(&mut self, reference: &tracker::Reference, at: &FieldPath) {
        if let Some(path) = &reference.pod_spec {
            let (at, wanted) = (at.key("podSpec"), ["containers", "volumes", "imagePullSecrets"]);
            let ends = self.path(path, &at);
            if !ends.is_empty() && !wanted.iter().any(|name| has_field(&ends, name)) {
                self.warn(&at, format!("{path} in {} is not a pod spec", self.kind), false);
            }
        }
        let mut hits = Vec::new();
        for (index, path) in reference.paths.iter().flatten().enumerate() {
            let at = at.key("paths").index(index);
            let ends = self.path(path, &at);
            let is_hit = ends.iter().any(|end| matches!(end, Shape::String | Shape::Scalar))
                || ["name", "secretName"].iter().any(|name| has_field(&ends, name));
            if !ends.is_empty() && !is_hit {
                let cause = if ends.iter().any(|end| matches!(end, Shape::List(..))) {
                    "a list; add [*]"
                } else {
                    "neither a name nor an object with `name` or `secretName`"
                };
                self.warn(&at, format!("{path} in {} is {cause}", self.kind), false);
            }
            hits.extend(ends);
        }
        for name in reference.key_field.iter().flat_map(tracker::KeyField::names) {
            if !hits.is_empty() && !has_field(&hits, name) {
                self.undefined(name, &hits, "the hits", &at.key("keyField"));
            }
        }
    }

    /// The shapes that a path can end at; none if it has been warned of.
    fn path(&mut self, path: &str, at: &FieldPath) -> Vec<&'a Shape> {
        self.follow(path, "$", vec![self.schema.resolve(self.schema.root())], at)
    }

    /// `start` is the path of the `shapes`, which a query in a filter calls `@`.
    fn follow(
        &mut self,
        query: &str,
        start: &str,
        mut shapes: Vec<&'a Shape>,
        at: &FieldPath,
    ) -> Vec<&'a Shape> {
        for step in path::steps(query) {
            let place = format!("{start}{}", step.before);
            if step.descends {
                shapes = self.with_descendants(shapes);
                // Any word can be a key of `labels`, so no misspelling would ever show.
                if step.selectors.iter().all(Selector::is_word) {
                    shapes.retain(|shape| !self.is_map_of_scalars(shape));
                }
            }
            let mut next = Vec::new();
            for selector in &step.selectors {
                let selected: Vec<_> =
                    shapes.iter().flat_map(|shape| self.select(shape, selector)).collect();
                match (selector, selected.is_empty()) {
                    (Selector::Filter(queries), false) => {
                        for query in queries {
                            self.follow(query, &format!("{place}[*]"), selected.clone(), at);
                        }
                    }
                    (_, false) => {}
                    (Selector::Name(name), true) => self.undefined(name, &shapes, &place, at),
                    (_, true) => {
                        self.warn(at, format!("{place} in {} is no list", self.kind), false);
                    }
                }
                next.extend(selected);
            }
            let mut seen = HashSet::new();
            next.retain(|shape| seen.insert(ptr::from_ref(*shape)));
            shapes = next;
            if shapes.is_empty() {
                break;
            }
        }
        shapes
    }

    fn select(&self, shape: &'a Shape, selector: &Selector<'_>) -> Vec<&'a Shape> {
        let selected = match (shape, selector) {
            (Shape::Any, _) => vec![shape],
            (Shape::Map(map), Selector::Name(name)) => Vec::from_iter(map.entry(name)),
            (Shape::Map(map), Selector::Wildcard | Selector::Filter(_)) => {
                map.fields.values().chain(map.others.as_deref()).collect()
            }
            (Shape::List(item, _), Selector::Item | Selector::Wildcard | Selector::Filter(_)) => {
                vec![&**item]
            }
            _ => Vec::new(),
        };
        selected.into_iter().map(|shape| self.schema.resolve(shape)).collect()
    }

    fn with_descendants(&self, mut pending: Vec<&'a Shape>) -> Vec<&'a Shape> {
        let (mut all, mut seen) = (Vec::new(), HashSet::new());
        while let Some(shape) = pending.pop() {
            if seen.insert(ptr::from_ref(shape)) {
                all.push(shape);
                // Any path at all can be in the server's record of who wrote what.
                if !matches!(shape, Shape::Map(map) if map.fields.contains_key("fieldsV1")) {
                    pending.extend(self.select(shape, &Selector::Wildcard));
                }
            }
        }
        all
    }

    fn is_map_of_scalars(&self, shape: &Shape) -> bool {
        let Shape::Map(MapShape { others: Some(entry), .. }) = shape else { return false };
        !matches!(self.schema.resolve(entry), Shape::Any | Shape::Map(_) | Shape::List(..))
    }

    fn undefined(&mut self, name: &str, shapes: &[&Shape], place: &str, at: &FieldPath) {
        let hint = match (closest_field(shapes, name), shapes) {
            (Some(meant), _) => format!("; did you mean '{meant}'?"),
            (_, [Shape::List(..)]) => ", which is a list; add [*]".to_owned(),
            _ => String::new(),
        };
        let warning = format!("undefined field '{name}' in {place} of {}{hint}", self.kind);
        self.warn(at, warning, hint.is_empty());
    }

    fn warn(&mut self, at: &FieldPath, warning: String, may_be_other_release: bool) {
        let warning = ExpressionWarning { field_ref: at.to_string(), warning };
        self.found.push(Found { warning, may_be_other_release });
    }
}

fn has_field(shapes: &[&Shape], name: &str) -> bool {
    shapes.iter().any(|shape| match shape {
        Shape::Map(map) => map.entry(name).is_some(),
        other => matches!(other, Shape::Any),
    })
}

/// The field that is a slip or two away from `name`.
fn closest_field<'a>(shapes: &[&'a Shape], name: &str) -> Option<&'a str> {
    let (name, allowed) = (name.to_lowercase(), if name.len() > 5 { 2 } else { 1 });
    let fields = shapes.iter().filter_map(|shape| match shape {
        Shape::Map(map) => Some(map.fields.keys()),
        _ => None,
    });
    let near = fields.flatten().filter(|field| field.len().abs_diff(name.len()) <= allowed);
    let (distance, field) =
        near.map(|field| (strsim::osa_distance(&field.to_lowercase(), &name), field)).min()?;
    (distance <= allowed).then_some(field)
}

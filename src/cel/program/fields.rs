//! Finds the fields that an expression selects and its inputs' schemas lack.
//!
//! It follows values through variables, macros, conditionals and lists. The result of any other
//! function may be anything, so `dyn(x).y` is never reported.

use std::collections::HashMap;

use serde_json::Value as Json;

use super::Program;
use crate::cel::plan::{Key, Loop, LoopKind, Node, Operator, Path, Root};

/// Past this many, a value may be anything.
const MAX_PLACES: usize = 256;

/// The schemas of the inputs.
pub(crate) trait Schemas {
    /// One part of one schema.
    type Place: Copy + PartialEq;

    /// `None` if the input at this position may be anything.
    fn input(&self, position: usize) -> Option<Vec<Self::Place>>;
    /// What a field of it is.
    fn field(&self, place: Self::Place, name: &str) -> Selection<Self::Place>;
    /// What its items are, or its values if it is a map. `None` if that may be anything.
    fn item(&self, place: Self::Place) -> Option<Self::Place>;
    fn is_list(&self, place: Self::Place) -> bool;
}

pub(crate) enum Selection<Place> {
    Found(Place),
    Missing,
    Anything,
}

pub(crate) struct MissingField<Place> {
    /// The position of the variable whose expression selects it, if that is not the program's own.
    pub(crate) variable: Option<usize>,
    pub(crate) name: String,
    pub(crate) lacking: Vec<Place>,
    /// Whether the operand may also be something that has it.
    pub(crate) is_elsewhere: bool,
    /// Whether `has` or `?` allows for its absence.
    pub(crate) is_guarded: bool,
}

/// What a value may be: each place, inside so many lists. `None` is anything.
type Origins<Place> = Option<Vec<(Place, usize)>>;

/// For programs of one environment. It looks at each variable once.
pub(crate) struct FieldFinder<'a, S: Schemas> {
    schemas: &'a S,
    variables: HashMap<usize, Origins<S::Place>>,
    locals: Vec<Origins<S::Place>>,
    variable: Option<usize>,
    missing: Vec<MissingField<S::Place>>,
}

impl<'a, S: Schemas> FieldFinder<'a, S> {
    pub(crate) fn new(schemas: &'a S) -> Self {
        let (variables, locals, variable, missing) = Default::default();
        Self { schemas, variables, locals, variable, missing }
    }

    pub(crate) fn missing_in(&mut self, program: &Program) -> Vec<MissingField<S::Place>> {
        self.node(&program.root);
        std::mem::take(&mut self.missing)
    }

    fn node(&mut self, node: &Node) -> Origins<S::Place> {
        match node {
            Node::Constant(_) => {
                node.to_json().as_ref().is_some_and(stands_for_nothing).then(Vec::new)
            }
            Node::Path(path) => self.path(path, false),
            Node::Has(path) => self.path(path, true).and(None),
            Node::Not(operand) | Node::OneOf(operand, _) => self.only_visit([&**operand]),
            Node::And(operands) | Node::Or(operands) => self.only_visit(operands),
            Node::Conditional(parts) => {
                self.node(&parts[0]);
                self.either(&parts[1..])
            }
            Node::OptionalOr(both) | Node::OrValue(both) => self.either(&**both),
            Node::Binary(binary) => {
                let both = self.either([&binary.left, &binary.right]);
                both.filter(|_| binary.operator == Operator::Add)
            }
            Node::Call(call) => self.only_visit(&call.arguments),
            Node::List(list) => in_list(self.either(list.elements.iter().map(|it| &it.value))),
            Node::Map(map) => {
                self.only_visit(map.entries.iter().flat_map(|(key, entry)| [key, &entry.value]));
                map.entries.is_empty().then(Vec::new)
            }
            Node::Loop(looping) => self.looping(looping),
            Node::OptionalMap(mapping) => self.binding(&mapping.target, &mapping.body),
            Node::Bind(parts) => self.binding(&parts[0], &parts[1]),
        }
    }

    fn binding(&mut self, local: &Node, body: &Node) -> Origins<S::Place> {
        let local = self.node(local);
        self.locals.push(local);
        let body = self.node(body);
        self.locals.pop();
        body
    }

    fn only_visit<'n>(&mut self, nodes: impl IntoIterator<Item = &'n Node>) -> Origins<S::Place> {
        nodes.into_iter().for_each(|node| _ = self.node(node));
        None
    }

    fn either<'n>(&mut self, nodes: impl IntoIterator<Item = &'n Node>) -> Origins<S::Place> {
        let each: Vec<_> = nodes.into_iter().map(|node| self.node(node)).collect();
        let mut all = Vec::new();
        for origins in each {
            for origin in origins? {
                if !all.contains(&origin) {
                    all.push(origin);
                }
            }
            if all.len() > MAX_PLACES {
                return None;
            }
        }
        Some(all)
    }

    fn looping(&mut self, looping: &Loop) -> Origins<S::Place> {
        let (range, outer) = (self.node(&looping.range), self.locals.len());
        let is_list =
            |&(place, lists): &(S::Place, usize)| lists > 0 || self.schemas.is_list(place);
        let binds_values = looping.two_variables || range.iter().flatten().all(is_list);
        let values = if binds_values { self.items(range.clone()) } else { None };
        self.locals.extend(looping.two_variables.then_some(None).into_iter().chain([values]));
        self.only_visit(&looping.filter);
        let body = self.node(&looping.body);
        self.locals.truncate(outer);
        match looping.kind {
            LoopKind::List => in_list(body),
            LoopKind::SortBy { .. } => range,
            _ => None,
        }
    }

    fn path(&mut self, path: &Path, is_tested: bool) -> Origins<S::Place> {
        let mut origins = self.root(&path.root);
        let mut is_optional = false;
        for (index, step) in path.steps.iter().enumerate() {
            is_optional |= step.optional;
            let is_guarded = is_optional || is_tested && index + 1 == path.steps.len();
            let name = match &step.key {
                Key::Field(name) => Some(name.as_str()),
                Key::Computed(key) => {
                    self.node(key);
                    key.as_str()
                }
            };
            origins = match name {
                Some(name) => self.field(origins, name, is_guarded),
                None => self.items(origins),
            };
        }
        origins
    }

    fn root(&mut self, root: &Root) -> Origins<S::Place> {
        match root {
            Root::Input(position) => {
                Some(self.schemas.input(*position)?.into_iter().map(|place| (place, 0)).collect())
            }
            Root::Local(distance) => self.locals.iter().rev().nth(*distance)?.clone(),
            Root::Computed(node) => self.node(node),
            Root::Variable(variable) => {
                if !self.variables.contains_key(&variable.slot) {
                    let outer = self.variable.replace(variable.slot);
                    let origins = self.node(&variable.program.root);
                    self.variable = outer;
                    self.variables.insert(variable.slot, origins);
                }
                self.variables[&variable.slot].clone()
            }
        }
    }

    fn field(
        &mut self,
        operand: Origins<S::Place>,
        name: &str,
        is_guarded: bool,
    ) -> Origins<S::Place> {
        let (mut found, mut lacking) = (Vec::new(), Vec::new());
        for (place, lists) in operand? {
            match self.schemas.field(place, name) {
                _ if lists > 0 => return None,
                Selection::Anything => return None,
                Selection::Found(field) => found.push((field, 0)),
                Selection::Missing => lacking.push(place),
            }
        }
        if !lacking.is_empty() {
            let (variable, name, is_elsewhere) =
                (self.variable, name.to_owned(), !found.is_empty());
            self.missing.push(MissingField { variable, name, lacking, is_elsewhere, is_guarded });
        }
        Some(found)
    }

    fn items(&self, operand: Origins<S::Place>) -> Origins<S::Place> {
        let item = |(place, lists)| match lists {
            0 => Some((self.schemas.item(place)?, 0)),
            lists => Some((place, lists - 1)),
        };
        operand?.into_iter().map(item).collect()
    }
}

fn in_list<Place>(items: Origins<Place>) -> Origins<Place> {
    Some(items?.into_iter().map(|(place, lists)| (place, lists + 1)).collect())
}

/// As in `orValue([])`.
fn stands_for_nothing(constant: &Json) -> bool {
    match constant {
        Json::Array(items) => items.is_empty(),
        Json::Object(entries) => entries.is_empty(),
        other => other.is_null(),
    }
}

//! The tree that the compiler builds and the evaluator walks.
//!
//! Names are resolved to positions, macros are loops, constants are ready to be borrowed, and
//! whatever part of a cost depends on static types is settled.

use std::sync::Arc;

use serde_json::Value as Json;
use smol_str::SmolStr;

use super::env::Variable;
use super::library::{Overload, Pattern};
use super::value::{Bytes, Timestamp, Value};
use crate::compact::Compact;

pub(super) enum Node {
    Constant(Constant),
    Path(Path),
    /// `has(a.b)`: whether the path's last step finds something.
    Has(Path),
    Not(Box<Node>),
    And(Vec<Node>),
    Or(Vec<Node>),
    /// The condition and the two branches.
    Conditional(Box<[Node; 3]>),
    Binary(Box<Binary>),
    /// `x in ['a', 'b']`, with the strings in [`shortlex`] order.
    OneOf(Box<Node>, Vec<String>),
    /// `a.or(b)` and `a.orValue(b)`, which evaluate `b` only if they need it.
    OptionalOr(Box<[Node; 2]>),
    OrValue(Box<[Node; 2]>),
    Call(Box<Call>),
    List(ListLiteral),
    Map(Box<MapLiteral>),
    Loop(Box<Loop>),
    OptionalMap(Box<OptionalMap>),
    /// `cel.bind`: a value, and the body in which it is the innermost variable.
    Bind(Box<[Node; 2]>),
}

/// A literal. Unlike a value, it can be shared between threads.
pub(super) enum Constant {
    Null,
    Bool(bool),
    Int(i64),
    String(String),
    /// A list or a map that JSON can hold.
    Collection(Box<Compact>),
    Uint(u64),
    Double(f64),
    Bytes(Vec<u8>),
    Duration(i64),
    Timestamp(Timestamp),
    Type(String),
}

/// A value, and the fields and indexes that are selected from it in turn.
pub(super) struct Path {
    pub(super) root: Root,
    pub(super) steps: Vec<Step>,
    /// What the path costs besides its steps: 1, but nothing where the API server resolves it as
    /// a part of something else.
    pub(super) cost: u64,
}

pub(super) enum Root {
    Input(usize),
    /// A macro's variable, counted from the innermost.
    Local(usize),
    Variable(Arc<Variable>),
    Computed(Box<Node>),
}

pub(super) struct Step {
    pub(super) key: Key,
    /// `.?` or `[?]`: from here on, what is missing is an empty optional rather than an error.
    pub(super) optional: bool,
}

pub(super) enum Key {
    /// Inline, which spares a cache miss for each step.
    Field(SmolStr),
    Computed(Box<Node>),
}

pub(super) struct Binary {
    pub(super) operator: Operator,
    pub(super) left: Node,
    pub(super) right: Node,
    pub(super) pricing: Pricing,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Operator {
    Equal,
    NotEqual,
    Less,
    LessOrEqual,
    Greater,
    GreaterOrEqual,
    In,
    Add,
    Subtract,
    Multiply,
    Divide,
    Remainder,
}

/// The API server charges for the size of operands only if the checker found their types.
#[derive(Clone, Copy)]
pub(super) enum Pricing {
    Free,
    Unit,
    /// A scan of the smaller operand.
    Smaller,
    /// A scan of both.
    Both,
    /// One for each element of the right operand.
    Elements,
}

pub(super) struct Call {
    /// The overloads that the static types allow; never empty.
    pub(super) candidates: Vec<&'static Overload>,
    pub(super) arguments: Vec<Node>,
    /// The regular expression, if the function takes one and it is a literal.
    pub(super) pattern: Option<Pattern>,
}

/// An element or an entry's value. An optional one is left out when it is empty.
pub(super) struct Element {
    pub(super) value: Node,
    pub(super) optional: bool,
}

pub(super) struct ListLiteral {
    pub(super) elements: Vec<Element>,
    /// Nothing if all its elements are constant.
    pub(super) cost: u64,
}

pub(super) struct MapLiteral {
    pub(super) object_name: Option<String>,
    pub(super) entries: Vec<(Node, Element)>,
    /// Nothing for a map whose entries are all constant.
    pub(super) cost: u64,
}

/// A macro that goes through a list or a map.
pub(super) struct Loop {
    pub(super) kind: LoopKind,
    pub(super) range: Node,
    /// Whether it binds an index or key and a value, rather than an element or key alone.
    pub(super) two_variables: bool,
    pub(super) filter: Option<Node>,
    pub(super) body: Node,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum LoopKind {
    All,
    Exists,
    ExistsOne,
    /// `map`, `filter` and `transformList`.
    List,
    TransformMap,
    TransformMapEntry,
    /// `resolved` is whether the type of the keys is static, which decides the price.
    SortBy {
        resolved: bool,
    },
}

/// `optMap`, or with `flatten` `optFlatMap`.
pub(super) struct OptionalMap {
    pub(super) target: Node,
    pub(super) body: Node,
    pub(super) flatten: bool,
}

impl Node {
    /// For a list or a map.
    pub(super) fn collection(value: impl Into<Json>) -> Self {
        Self::Constant(Constant::Collection(Compact::of(&value.into()).shrunk().into()))
    }

    #[inline]
    pub(super) fn as_str(&self) -> Option<&str> {
        if let Self::Constant(Constant::String(text)) = self { Some(text) } else { None }
    }

    /// `None` unless it is a constant that reads the same from JSON.
    pub(super) fn to_json(&self) -> Option<Json> {
        let Self::Constant(constant) = self else { return None };
        Some(match constant {
            Constant::Null => Json::Null,
            Constant::Bool(value) => (*value).into(),
            Constant::Int(number) => (*number).into(),
            Constant::String(text) => text.as_str().into(),
            Constant::Collection(json) => json.to_tree(),
            _ => return None,
        })
    }

    pub(super) fn is_constant(&self) -> bool {
        match self {
            Self::Constant(_) => true,
            Self::List(list) => list.cost == 0,
            Self::Map(map) => map.cost == 0,
            _ => false,
        }
    }
}

impl Path {
    pub(super) fn new(root: Root) -> Self {
        Self { root, steps: Vec::new(), cost: 1 }
    }
}

impl Constant {
    /// The constant for a scalar.
    pub(super) fn of(value: &Value<'_>) -> Option<Self> {
        Some(match value {
            Value::Null => Self::Null,
            Value::Bool(value) => Self::Bool(*value),
            Value::Int(number) => Self::Int(*number),
            Value::String(text) => Self::String((**text).to_owned()),
            Value::Uint(number) => Self::Uint(*number),
            Value::Double(number) => Self::Double(*number),
            Value::Bytes(bytes) => Self::Bytes(bytes.to_vec()),
            Value::Duration(nanos) => Self::Duration(*nanos),
            Value::Timestamp(timestamp) => Self::Timestamp(*timestamp),
            Value::Type(name) => Self::Type((*name).to_owned()),
            _ => return None,
        })
    }

    #[inline]
    pub(super) fn value(&self) -> Value<'_> {
        match self {
            Self::Null => Value::Null,
            Self::Bool(value) => Value::Bool(*value),
            Self::Int(number) => Value::Int(*number),
            Self::String(text) => text.as_str().into(),
            Self::Collection(json) => Value::from_view(json.view()),
            Self::Uint(number) => Value::Uint(*number),
            Self::Double(number) => Value::Double(*number),
            Self::Bytes(bytes) => Value::Bytes(Bytes::Borrowed(bytes)),
            Self::Duration(nanos) => Value::Duration(*nanos),
            Self::Timestamp(timestamp) => Value::Timestamp(*timestamp),
            Self::Type(name) => Value::Type(name),
        }
    }
}

/// Orders strings by length first, so that most comparisons needn't read them.
#[inline]
pub(super) fn shortlex(a: &str, b: &str) -> std::cmp::Ordering {
    a.len().cmp(&b.len()).then_with(|| a.cmp(b))
}

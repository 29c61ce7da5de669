//! The functions. Each library lists its overloads: a signature, a cost and the code, side by side.

pub(super) mod authorizer;
mod cidr;
pub(super) mod extended_lists;
mod format;
mod invocation;
mod ip;
pub(crate) mod kyverno;
mod lists;
pub(super) mod mutation;
mod optional;
pub(super) mod pod_security;
mod quantity;
mod re2;
mod regex;
pub(super) mod resource;
pub(super) mod secrets;
mod semver;
mod sets;
mod standard;
pub(super) mod string_format;
mod strings;
mod time;
mod url;

use std::cmp::Ordering;
use std::collections::HashMap;
use std::sync::LazyLock;

use self::invocation::Invocation;
pub(super) use self::invocation::{abandon, invoke};
pub(crate) use self::re2::Pattern;
use super::budget::scan_cost;
use super::error::Result;
use super::types::{Signature, Type};
use super::value::{Opaque, Value};

/// The types whose values can be sorted.
pub(super) const ORDERED_TYPES: [Type; 8] = [
    Type::Int,
    Type::Uint,
    Type::Double,
    Type::Bool,
    Type::Duration,
    Type::Timestamp,
    Type::String,
    Type::Bytes,
];

/// The libraries that an environment has to ask for.
#[derive(Clone, Copy, Debug, Default)]
#[expect(clippy::struct_excessive_bools, reason = "they are independent of each other")]
pub(super) struct Extensions {
    pub(super) mutation: bool,
    pub(super) secrets: bool,
    pub(super) policy: bool,
    pub(super) kyverno: bool,
}

/// Overloads by name.
type Table = HashMap<&'static str, Vec<Overload>>;

static KUBERNETES: LazyLock<Table> = LazyLock::new(|| {
    table([
        standard::overloads(),
        time::overloads(),
        optional::overloads(),
        strings::overloads(),
        string_format::overloads(),
        regex::overloads(),
        lists::overloads(),
        extended_lists::overloads(),
        sets::overloads(),
        url::overloads(),
        quantity::overloads(),
        ip::overloads(),
        cidr::overloads(),
        format::overloads(),
        semver::overloads(),
        authorizer::overloads(),
    ])
});
static MUTATION: LazyLock<Table> = LazyLock::new(|| table([mutation::overloads()]));
static SECRETS: LazyLock<Table> = LazyLock::new(|| table([secrets::overloads()]));
static POLICY: LazyLock<Table> =
    LazyLock::new(|| table([resource::overloads(), pod_security::overloads()]));
static KYVERNO: LazyLock<Table> = LazyLock::new(|| table([kyverno::overloads()]));

fn table<const N: usize>(libraries: [Vec<Overload>; N]) -> Table {
    let mut table = Table::new();
    for overload in libraries.into_iter().flatten() {
        table.entry(overload.name).or_default().push(overload);
    }
    table
}

/// Every overload of the function with this name.
pub(super) fn overloads(
    name: &str,
    extensions: Extensions,
) -> impl Iterator<Item = &'static Overload> {
    let tables = [
        Some(&KUBERNETES),
        extensions.mutation.then_some(&MUTATION),
        extensions.secrets.then_some(&SECRETS),
        extensions.policy.then_some(&POLICY),
        extensions.kyverno.then_some(&KYVERNO),
    ];
    tables.into_iter().flatten().filter_map(move |table| table.get(name)).flatten()
}

/// The type that a name such as `int` stands for.
pub(super) fn named_type(name: &str, extensions: Extensions) -> Option<Type> {
    let others = [
        Type::Null,
        Type::list(Type::Dyn),
        Type::map(Type::Dyn, Type::Dyn),
        Type::optional(Type::Dyn),
        Type::meta(Type::Dyn),
        ip::IP,
        cidr::CIDR,
    ];
    let mut types = ORDERED_TYPES.into_iter().chain(others);
    let found = types.find(|ty| ty.runtime_name() == name);
    if extensions.mutation { found.or_else(|| mutation::named_type(name)) } else { found }
}

type Body = for<'i, 'a> fn(&mut Invocation<'i, 'a>) -> Result<Value<'a>>;
type Price = fn(&[Value<'_>]) -> u64;

/// One form of a function.
pub(super) struct Overload {
    name: &'static str,
    pub(super) is_method: bool,
    signature: Signature,
    /// What the arguments are checked against at run time; as a rule, the signature's parameters.
    guards: Vec<Type>,
    cost: Cost,
    pub(super) preparation: Preparation,
    mismatch: Mismatch,
    body: Body,
}

/// What a call costs. It is charged before the call is made.
#[derive(Clone, Copy)]
enum Cost {
    Fixed(u64),
    Priced(Price),
    /// The API server knows the full price only if the checker could tell the overload.
    ByOverload {
        resolved: Price,
        unresolved: Price,
    },
    /// The function charges for itself, as it learns how much there is to do.
    ChargedByBody,
}

/// What the compiler does about constant arguments.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Preparation {
    None,
    /// Makes the call, once.
    Fold,
    /// Compiles the second argument as a regular expression.
    Pattern,
}

/// How the API server words a call whose arguments turn out to fit no overload.
#[derive(Clone, Copy)]
enum Mismatch {
    /// `no such overload: f(int, string)`
    WithTypes,
    /// `no such overload: f`, unless the first argument is a string.
    WithName,
    /// `no such overload`
    Bare,
}

/// A function that costs 1.
fn function(
    name: &'static str,
    parameters: impl Into<Vec<Type>>,
    result: Type,
    body: Body,
) -> Overload {
    let signature = Signature::new(parameters, result);
    Overload {
        name,
        is_method: false,
        guards: signature.parameters.clone(),
        signature,
        cost: Cost::Fixed(1),
        preparation: Preparation::None,
        mismatch: Mismatch::WithTypes,
        body,
    }
}

/// A function that costs 1 and is called on its first parameter.
fn method(
    name: &'static str,
    parameters: impl Into<Vec<Type>>,
    result: Type,
    body: Body,
) -> Overload {
    Overload { is_method: true, ..function(name, parameters, result, body) }
}

/// `isLessThan`, `isGreaterThan` and `compareTo`, for a type of the libraries that has an order.
fn comparisons<T: Opaque + Ord>(ty: &Type) -> [Overload; 3] {
    fn order<T: Opaque + Ord>(call: &Invocation<'_, '_>) -> Result<Ordering> {
        Ok(call.opaque::<T>(0)?.cmp(call.opaque(1)?))
    }
    let both = || [ty.clone(), ty.clone()];
    [
        method("isLessThan", both(), Type::Bool, |call| Ok(order::<T>(call)?.is_lt().into())),
        method("isGreaterThan", both(), Type::Bool, |call| Ok(order::<T>(call)?.is_gt().into())),
        method("compareTo", both(), Type::Int, |call| Ok(Value::Int(order::<T>(call)? as i64))),
    ]
}

impl Overload {
    pub(super) fn signature(&self) -> &Signature {
        &self.signature
    }

    fn cost(self, cost: Cost) -> Self {
        Self { cost, ..self }
    }

    /// Leaves it to the body to look at the types of its arguments.
    fn unguarded(self) -> Self {
        let guards = Vec::new();
        Self { guards, ..self }
    }

    fn prepare(self, preparation: Preparation) -> Self {
        Self { preparation, ..self }
    }

    fn mismatch(self, mismatch: Mismatch) -> Self {
        Self { mismatch, ..self }
    }
}

/// One pass over the first argument.
const SCAN: Cost = Cost::Priced(scan_first);
/// A pass over the first argument, and one to build the result.
const DOUBLE_SCAN: Cost = Cost::Priced(|arguments| scan_cost(2 * arguments[0].cost_size()));

/// `price`, or 1 if the overload is chosen only at run time.
fn if_resolved(price: Price) -> Cost {
    Cost::ByOverload { resolved: price, unresolved: |_| 1 }
}

fn scan_first(arguments: &[Value<'_>]) -> u64 {
    scan_cost(arguments[0].cost_size())
}

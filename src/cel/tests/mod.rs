//! Tests of the module through its interface.

mod api_server;
mod authorizer;
mod classic;
mod conformance;
mod interface;
mod kyverno;
mod limits;
mod mutation;
mod secrets;

use serde_json::Value as Json;

use crate::cel::{Activation, Budget, Env, Type, Value};
use crate::compact::Compact;

/// Compiles and runs `source` with the input `object`. Either kind of error is its message.
fn evaluate(env: &Env, source: &str, object: &Json, budget: &mut Budget) -> Result<Json, String> {
    let mut env = env.clone();
    env.declare("object", Type::Dyn);
    let program = env.compile(source, &[]).map_err(|error| error.message)?;
    let object = Compact::of(object);
    let inputs = [Value::from_view(object.view())];
    let result = program.eval(&Activation::new(&env, &inputs), budget);
    result.and_then(|value| value.to_json()).map_err(|error| error.to_string())
}

/// The API server's budget for the validations of one policy.
fn budget() -> Budget {
    Budget::new(10_000_000)
}

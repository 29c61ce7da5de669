//! Environments, variables and budgets.

use serde_json::{Value as Json, json};

use crate::cel::{Activation, Budget, Env, EvalError, Program, Type, Value};
use crate::compact::Compact;

fn env() -> Env {
    let mut env = Env::new();
    env.declare("object", Type::Dyn);
    let fields = [("name", Type::String), ("groups", Type::list(Type::String))];
    env.declare("user", Type::object("test.User", fields));
    env
}

fn eval(env: &Env, source: &str, budget: &mut Budget) -> Result<Json, EvalError> {
    let object = json!({"name": "web", "token": "hunter2", "numbers": vec![0; 1_000]});
    let user = json!({"name": "ada"});
    let inputs = [&object, &user].map(Compact::of);
    let inputs = inputs.each_ref().map(|input| Value::from_view(input.view()));
    let program = env.compile(source, &[]).unwrap();
    program.eval(&Activation::new(env, &inputs), budget)?.to_json()
}

fn refusal(env: &Env, source: &str, expected: &[Type]) -> String {
    env.compile(source, expected).unwrap_err().to_string()
}

#[test]
fn programs_can_be_shared_between_threads_and_values_are_small() {
    fn shareable<T: Send + Sync>() {}
    shareable::<(Env, Program)>();
    assert_eq!(size_of::<Result<Value, EvalError>>(), 3 * size_of::<usize>());
}

#[test]
fn a_compile_error_has_a_position_in_characters() {
    assert_eq!(
        refusal(&env(), "true &&\n  'é' == user.nam", &[]),
        "undefined field 'nam' (at 2:14)"
    );
    let error = env().compile("true &&\n 'é' + * 2", &[]).unwrap_err();
    assert!(error.message.starts_with("Syntax error"), "{error}");
    assert_eq!((error.line, error.column), (2, 8));
}

#[test]
fn the_result_type_must_match_exactly() {
    let refused = |expected| refusal(&env(), "object.name", expected);
    assert_eq!(refused(&[Type::Bool]), "must evaluate to bool but got dyn (at 1:1)");
    assert_eq!(
        refused(&[Type::String, Type::Null]),
        "must evaluate to one of [string null_type] but got dyn (at 1:1)"
    );
    assert!(env().compile("user.name", &[Type::Null, Type::String]).is_ok());
}

#[test]
fn a_hidden_name_is_undeclared_and_the_other_inputs_stay_in_place() {
    let mut env = env();
    env.define_variable("one", "1").unwrap();
    let narrow = env.without("object").without("variables");
    assert!(refusal(&narrow, "object.name", &[]).starts_with("undeclared reference to 'object'"));
    assert!(
        refusal(&narrow, "variables.one", &[]).starts_with("undeclared reference to 'variables'")
    );
    assert_eq!(eval(&narrow, "user.name", &mut Budget::new(10)).unwrap(), "ada");
}

#[test]
fn a_variable_sees_only_earlier_ones() {
    let error = env().define_variable("own", "variables.own").unwrap_err();
    assert_eq!(error.message, "undefined field 'own'");
}

#[test]
fn a_variable_is_evaluated_when_it_is_read_and_only_once() {
    let mut env = env();
    env.define_variable("broken", "object.missing").unwrap();
    env.define_variable("costly", "object.numbers.all(n, true)").unwrap();
    let mut budget = Budget::new(10_000);
    assert_eq!(eval(&env, "variables.costly && variables.costly", &mut budget).unwrap(), true);
    assert_eq!(10_000 - budget.remaining(), 3_003 + 2 + 2);
    assert_eq!(
        eval(&env, "variables.broken", &mut budget).unwrap_err().to_string(),
        "composited variable \"broken\" fails to evaluate: no such key: missing"
    );
}

#[test]
fn a_program_knows_what_it_reads() {
    let mut env = env();
    env.define_variable("name", "user.name").unwrap();
    let program = env.compile("[1].all(object, variables.name != '')", &[]).unwrap();
    assert!(program.reads("user"));
    assert!(!program.reads("object") && !program.reads("use"));
    let program = env.compile("object.metadata.labels[user.name].x", &[]).unwrap();
    assert_eq!(program.paths().collect::<Vec<_>>(), ["object.metadata.labels", "user.name"]);
}

#[test]
fn running_out_is_never_absorbed() {
    let source =
        "[1].exists(x, object.numbers.all(a, object.numbers.all(b, true)) || true) || true";
    let error = eval(&env(), source, &mut Budget::new(10_000_000)).unwrap_err();
    assert_eq!(error.to_string(), "operation cancelled: actual cost limit exceeded");
    assert!(!error.is_budget_exhausted());

    let mut budget = Budget::new(5_000);
    assert!(eval(&env(), source, &mut budget).unwrap_err().is_budget_exhausted());
    assert_eq!(budget.remaining(), 0);
}

#[test]
fn a_variable_draws_on_the_same_budget() {
    let mut env = env();
    env.define_variable("costly", "object.numbers.all(n, true)").unwrap();
    let error = eval(&env, "variables.costly || true", &mut Budget::new(3_004)).unwrap_err();
    assert!(error.is_budget_exhausted());
    assert!(eval(&env, "variables.costly || true", &mut Budget::new(3_005)).is_ok());
}

#[test]
fn a_redacted_error_keeps_names_from_the_source_but_no_values() {
    let mut env = env();
    env.define_variable("found", "object[object.token]").unwrap();
    let fail = |source| eval(&env, source, &mut Budget::new(100)).unwrap_err();
    assert_eq!(fail("object.missing").redacted(), "no such key: missing");
    for source in [
        "variables.found",
        "'a'.matches(object.token + '(')",
        "timestamp(0).getHours(object.token)",
    ] {
        let error = fail(source);
        assert!(error.to_string().contains("hunter2"), "{error}");
        assert!(!error.redacted().contains("hunter2"), "{}", error.redacted());
    }
}

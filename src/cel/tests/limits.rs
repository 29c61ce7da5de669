//! No expression overflows the stack, or takes time or memory out of proportion to its cost.

use serde_json::{Value as Json, json};

use super::{budget, evaluate};
use crate::cel::{Budget, Env};

const TOO_COSTLY: &str = "operation cancelled: actual cost limit exceeded";

fn large_object() -> Json {
    json!({"text": "x".repeat(100_000), "list": vec![1; 10_000], "one": [1]})
}

/// Evaluates on a stack of the size that Tokio's threads have, less some for the callers.
fn run(env: &Env, source: &str) -> Result<Json, String> {
    let object = large_object();
    std::thread::scope(|scope| {
        let thread = std::thread::Builder::new().stack_size(3 << 19);
        let handle = thread.spawn_scoped(scope, || evaluate(env, source, &object, &mut budget()));
        handle.unwrap().join().unwrap()
    })
}

fn nest(open: &str, core: &str, close: &str, depth: usize) -> String {
    [&open.repeat(depth), core, &close.repeat(depth)].concat()
}

const SHAPES: [(&str, &str, &str); 11] = [
    ("(", "1", ")"),
    ("[", "object.one", "]"),
    ("{'a': ", "object.one", "}"),
    ("!(", "has(object.a)", ")"),
    ("", "object.one", " + []"),
    ("", "'a'", ".trim()"),
    ("optional.of(1).optFlatMap(x, ", "object.?one", ")"),
    ("false ? 0 : ", "1", ""),
    ("object.one.all(x, ", "true", ")"),
    ("object.one.transformList(i, x, ", "x", ")"),
    ("'a'.replace('b', ", "'c'", ")"),
];

#[test]
fn the_deepest_expressions_run_and_deeper_ones_are_refused() {
    for (open, core, close) in SHAPES {
        let result = run(&Env::new(), &nest(open, core, close, 245));
        assert!(result.is_ok(), "{open}{close}: {result:?}");
        let error = run(&Env::new(), &nest(open, core, close, 3_000)).unwrap_err();
        assert_eq!(error, "expression recursion limit exceeded: 250", "{open}{close}");
    }
}

#[test]
fn a_long_chain_of_conditions_is_not_deep() {
    assert_eq!(run(&Env::new(), &nest("", "true", " && true", 3_000)), Ok(json!(true)));
}

#[test]
fn an_oversized_expression_is_refused() {
    let error = run(&Env::new(), &"1".repeat(100_001)).unwrap_err();
    assert_eq!(error, "expression code point size exceeds limit: size: 100001, limit 100000");
}

#[test]
fn the_longest_chain_of_variables_runs() {
    for (open, close, depth) in [("", "", 0), ("[1].existsOne(i, x, ", ")", 20)] {
        let mut env = Env::new().with_secret_functions();
        // The innermost variable recurses too, as deeply as JSON may nest.
        let deep = format!("isJSON('{}')", nest("[", "", "]", 127));
        env.define_variable("v0", &deep).unwrap();
        let mut last = 0;
        let refusal = loop {
            let source = nest(open, &format!("variables.v{last}"), close, depth);
            match env.define_variable(&format!("v{}", last + 1), &source) {
                Ok(()) => last += 1,
                Err(error) => break error.message,
            }
        };
        assert_eq!(refusal, "expression and variables nest more than 400 deep");
        assert_eq!(run(&env, &format!("variables.v{}", last - 1)).map(drop), Ok(()));
    }
}

#[test]
fn a_value_cannot_nest_without_bound() {
    let source = nest("", "object.one", ".map(x, [[[[[[[[[[x]]]]]]]]]])", 100);
    assert_eq!(run(&Env::new(), &source).unwrap_err(), "value is nested too deeply");
}

#[test]
fn what_doubles_at_a_fixed_cost_still_runs_out() {
    let doubled =
        |start: &str, step: &str| nest("", &format!("[{start}]"), &format!(".map(x, {step})"), 60);
    let shared = doubled("dyn(1)", "{1: x, 2: x}");
    for source in [
        doubled("object.list", "x + x"),
        doubled("object.text", "x + x"),
        format!("{shared} == {shared}"),
        format!("{shared}.indexOf({{}})"),
        format!("'%s'.format([{shared}])"),
        format!("{}.flatten(99)", doubled("dyn([])", "[x, x]")),
        "object.text.replace('x', object.text)".to_owned(),
        "object.list.map(x, '').join(object.text)".to_owned(),
        "lists.range(1000000000000)".to_owned(),
    ] {
        let mut budget = Budget::without_free_work(200_000);
        let error = evaluate(&Env::new(), &source, &large_object(), &mut budget).unwrap_err();
        assert!(error.contains("running out of cost budget"), "{source:.60}: {error}");
    }
    assert_eq!(run(&Env::new(), &doubled("object.text", "x + x")).unwrap_err(), TOO_COSTLY);
    let error = run(&Env::new(), &doubled("object.text", "[x, x]")).unwrap_err();
    assert_eq!(error, "value is too large to be converted to JSON");
}

#[test]
fn ordinary_work_on_large_inputs_is_not_charged_for() {
    let object = json!({"list": (0..1_000).collect::<Vec<_>>()});
    let mut budget = Budget::new(7_003);
    let result =
        evaluate(&Env::new(), "object.list.all(n, n in object.list)", &object, &mut budget);
    assert_eq!((result, budget.remaining()), (Ok(json!(true)), 0));
}

/// Every function meets awkward operands, of the right types and the wrong ones.
#[test]
fn no_function_panics() {
    let env = Env::new().with_secret_functions().with_mutation_types();
    let texts = [
        "",
        "é",
        "%é",
        "-",
        "é-",
        "1e2147483647",
        "-.1e-2147483648",
        "9223372036854775807Ei",
        "http://é%é:/%",
        "[[:é",
        "\\xé",
        "\\pé",
        "(?P<é",
        "a{99999999999}",
        "0000-01-01T00:00:00+24:60",
        "9999-12-31T23:59:59.é",
        "-9223372036854775808ns",
        "2147483647:2147483647",
        "::/128",
        "-----BEGIN -----",
        "-----BEGIN PRIVATE KEY-----\nMAA=\n-----END PRIVATE KEY-----",
        "e30.e30.",
    ];
    let others = [
        json!(i64::MIN),
        json!(i64::MAX),
        json!(0),
        json!(1),
        json!(-1e300),
        json!(null),
        json!([[], "a"]),
        json!({}),
    ];
    let object = Json::Array(texts.map(Json::from).into_iter().chain(others).collect());
    let calls = "a.charAt(b); a.indexOf(a, b); a.lastIndexOf(a, b); a.lastIndexOf(b, 0); a.split(b, 2); \
        a.substring(b); a.replace(a, a, b); a.format([b]); '%e %x'.format([a, b]); a.matches(b); \
        a.findAll(b); a.slice(b, b); a.flatten(b % 9); [a, b].sort(); [a, b].max(); [a, b].sum(); \
        a[b]; {a: b}; a + b; a - b; a * b; a / b; a % b; -a; a < b; int(a); uint(a); duration(a); \
        timestamp(a).getHours(b); string(timestamp(a)); quantity(a).add(quantity(b)).isInteger(); \
        quantity(a).sub(b).compareTo(quantity(a)); url(a).getQuery(); semver(a, true); \
        cidr(a).containsCIDR(b); cidr('::/128').containsIP(a); format.datetime().validate(a); \
        format.dns1123LabelPrefix().validate(a); json(a); jwt(a); pem(a); privateKey(a); \
        certificate(a); dockerConfig(a); a == b && isKeyPair(a, b)";
    for call in calls.split("; ") {
        let source = format!("object.all(a, object.all(b, [{call}].size() == 1 || true))");
        assert_eq!(evaluate(&env, &source, &object, &mut budget()), Ok(json!(true)), "{call}");
    }
}

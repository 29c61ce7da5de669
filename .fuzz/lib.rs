//! What each fuzz target does. The parsers are private, and import nothing else of Lanyard's, so they
//! are compiled here from their sources.

#![expect(dead_code, unused_imports, reason = "the rest of Lanyard uses them")]

#[path = "../src/api/mod.rs"]
mod api;
#[path = "../src/cel/mod.rs"]
mod cel;
#[path = "../src/compact/mod.rs"]
mod compact;
#[path = "../src/manifest/mod.rs"]
mod manifest;
#[path = "../src/quantity.rs"]
mod quantity;

use std::sync::LazyLock;

use base64::{Engine, engine::general_purpose::STANDARD};
use serde_json::{Value, json};

use self::cel::{Activation, Allowance, Budget, Env, Program, Type};

static ENV: LazyLock<Env> = LazyLock::new(|| {
    let mut env = Env::new().with_mutation_types().with_secret_functions();
    env.declare("object", Type::Dyn);
    env
});

fn eval(program: &Program, object: &Value, allowance: Option<&Allowance>) -> Result<Value, String> {
    let object = compact::Compact::of(object);
    let inputs = [cel::Value::from_view(object.view())];
    let result =
        program.eval(&Activation::new(&ENV, &inputs).within(allowance), &mut Budget::new(100_000));
    result.and_then(|value| value.to_json()).map_err(|error| error.to_string())
}

/// The CEL compiler and evaluator. An allowance that does not run out must make no difference.
pub fn expression(input: &[u8]) {
    let Ok(program) = ENV.compile(&String::from_utf8_lossy(input), &[]) else {
        return;
    };
    let object = json!({"a": [1, "é", null, 1.5], "b": {"c": true, "": {}}, "s": "text"});
    let allowance = Allowance::new(200);
    let (first_try, in_full) =
        (eval(&program, &object, Some(&allowance)), eval(&program, &object, None));
    assert!(allowance.has_run_out() || first_try == in_full);
}

/// Every function that parses text, and those for PEM on the input as DER.
pub fn library(input: &[u8]) {
    static PROGRAMS: LazyLock<Vec<Program>> = LazyLock::new(|| {
        let sources = [
            "quantity(object).add(quantity(object)).asApproximateFloat()",
            "url(object).getQuery().size() + url(object).getEscapedPath().size()",
            "string(ip(object))",
            "string(cidr(object).masked())",
            "semver(object, true).compareTo(semver(object))",
            "string(duration(object))",
            "string(timestamp(object))",
            "timestamp(0).getHours(object)",
            "double(object) + double(int(object))",
            "'a é'.findAll(object)",
            "object.format([1, 2.5, 'a', [b'b']])",
            "[format.uri(), format.datetime(), format.byte(), format.qualifiedName()].map(f, f.validate(object))",
            "json(object)",
            "dockerConfig(object)",
            "jwt(object)",
            "base64.decode(object)",
            "pem(object)",
            "image(object).repository()",
            "json.marshal(yaml.parse(object))",
            "regex.replace('ab é', '(a)(x)?', object)",
            "x509.decode(object).size()",
            "isOrderedChain(object) ? certificates(object).size() : 0",
            "isKeyPair(object, object) || privateKey(object).size > 0",
        ];
        let env = ENV.with_kyverno_dialect();
        sources.map(|source| env.compile(source, &[]).expect(source)).into()
    });
    let pem = |label| {
        format!("-----BEGIN {label}-----\n{}\n-----END {label}-----\n", STANDARD.encode(input))
    };
    let labels =
        ["CERTIFICATE", "CERTIFICATE REQUEST", "PRIVATE KEY", "RSA PRIVATE KEY", "EC PRIVATE KEY"];
    let as_pem = labels.map(|label| (pem(label), &PROGRAMS[PROGRAMS.len() - 3..]));
    for (text, programs) in
        as_pem.into_iter().chain([(String::from_utf8_lossy(input).into(), &PROGRAMS[..])])
    {
        let object = text.into();
        programs.iter().for_each(|program| drop(eval(program, &object, None)));
    }
}

/// YAML and JSON files. What is read must read the same when it is written as JSON.
pub fn manifest(input: &[u8]) {
    for document in manifest::parse("input", input).unwrap_or_default() {
        let again = manifest::parse("again", document.value.to_string().as_bytes());
        assert!(again.is_ok_and(|again| again.len() == 1), "{}", document.value);
        drop(manifest::decode::<api::tracker::TrackerSpec>(&document.value["spec"]));
        drop(manifest::decode::<api::policy::PolicySpec>(&document.value["spec"]));
    }
}

/// Reviews. Leaving out `managedFields` must change nothing else.
pub fn review(input: &[u8]) {
    drop(api::review::salvage_uid(input));
    if let Ok(whole) = api::review::read(input) {
        let mut whole = whole.object.to_tree();
        api::object::drop_metadata(&mut whole, &["managedFields"]);
        assert!(
            api::review::read_without_managed_fields(input)
                .is_ok_and(|lean| lean.object.view() == whole)
        );
    }
}

//! The conformance suite of the CEL specification.

use std::path::Path;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::Value as Json;

use crate::cel::budget::Meter;
use crate::cel::{Activation, Budget, Env, Type, Value};

/// The cases on which kube-apiserver 1.34 departs from the suite, as `file/section/name`, by
/// reason. A final `*` stands for any ending.
const DIFFERENCES: &[(&str, &[&str])] = &[
    (
        "it always checks types, and these run only unchecked",
        &[
            "basic/variables/unbound_is_runtime_error",
            "basic/functions/unbound_is_runtime_error",
            "comparisons/eq_literal/not_eq_list_length",
            "comparisons/eq_literal/eq_mixed_types",
            "comparisons/eq_literal/eq_list_elem_mixed_types",
            "comparisons/ne_literal/ne_mixed_types",
            "logic/conditional/mixed_type",
            "logic/AND/short_circuit_type_*",
            "logic/OR/short_circuit_type_*",
            "parse/receiver_function_names/*",
        ],
    ),
    ("it has no field names in backticks", &["fields/quoted_map_fields/*"]),
    (
        "a map literal may have double keys, and may repeat a key",
        &[
            "fields/qualified_identifier_resolution/map_key_float",
            "fields/qualified_identifier_resolution/map_value_repeat_key*",
        ],
    ),
    (
        "an optional field of a scalar is absent, not an error",
        &[
            "optionals/optionals/map_null_entry_no_such_key",
            "optionals/optionals/map_present_key_invalid_field",
        ],
    ),
    (
        "its older `format` is stricter about types, and writes numbers and containers otherwise",
        &[
            "string_ext/format/scientific notation formatting clause*",
            "string_ext/format/default precision for fixed-point clause with *",
            "string_ext/format/default precision for scientific notation*",
            "string_ext/format/NaN support for scientific notation",
            "string_ext/format/NaN support for decimal",
            "string_ext/format/positive infinity support *",
            "string_ext/format/negative infinity support *",
            "string_ext/format/list support for string",
            "string_ext/format/map support *",
            "string_ext/format/dyntype support for scientific notation",
            "string_ext/format/dyntype NaN/infinity support",
            "string_ext/format/dyntype support for lists",
            "string_ext/format/dyntype support for maps",
        ],
    ),
    (
        "a search from beyond the end of a string finds nothing, rather than failing",
        &[
            "string_ext/value_errors/indexof_out_of_range",
            "string_ext/value_errors/lastindexof_out_of_range",
        ],
    ),
    ("it has no `reverse` for strings", &["string_ext/reverse/*"]),
    (
        "it refuses IPv4-mapped IPv6 addresses",
        &["network_ext/ipv4/ipv4_equals_ipv6", "network_ext/ipv4/ipv4_not_equals_ipv6"],
    ),
];

#[test]
#[ignore = "needs the corpus"]
fn agrees_with_the_suite_except_where_kubernetes_does_not() {
    let default = || Path::new(env!("CARGO_MANIFEST_DIR")).join("../shared/corpus");
    let corpus = std::env::var_os("LANYARD_CORPUS").map_or_else(default, Into::into);
    let cases = std::fs::read_to_string(corpus.join("cel/conformance.jsonl")).unwrap();
    let patterns: Vec<&str> = DIFFERENCES.iter().flat_map(|(_, cases)| *cases).copied().collect();
    let mut unused = patterns.clone();
    let mut surprises = Vec::new();
    let mut passed = 0;
    for line in cases.lines() {
        let mut case: Json = serde_json::from_str(line).unwrap();
        // `serde_json` may round the last digit of a double, so that is kept as text.
        if let Some((_, double)) = line.split_once(r#""want": {"double": "#) {
            case["want"]["double"] = double.trim_matches(['"', '}']).into();
        }
        let id = ["file", "section", "name"].map(|key| case[key].as_str().unwrap()).join("/");
        let names_it = |pattern: &&str| {
            pattern.strip_suffix('*').map_or(id == *pattern, |prefix| id.starts_with(prefix))
        };
        unused.retain(|pattern| !names_it(pattern));
        match (run(&case), patterns.iter().any(names_it)) {
            (Ok(()), false) => passed += 1,
            (Ok(()), true) => surprises.push(format!("{id}: listed as a difference, but passes")),
            (Err(problem), false) => surprises.push(format!("{id}: {}: {problem}", case["expr"])),
            (Err(_), true) => {}
        }
    }
    println!("{passed} of {} cases agree with the suite", cases.lines().count());
    assert_eq!(cases.lines().count(), 1_461);
    assert!(surprises.is_empty(), "{}", surprises.join("\n"));
    assert!(unused.is_empty(), "no such cases: {unused:?}");
}

fn run(case: &Json) -> Result<(), String> {
    let mut meter = Meter::new(&Budget::new(u64::MAX));
    // The suite is about the language, in which a literal may mix types.
    let mut env = Env::new();
    env.lenient_literals = true;
    let mut inputs = Vec::new();
    for (name, value) in case["bindings"].as_object().unwrap() {
        env.declare(name, Type::Dyn);
        inputs.push(untag(value, &mut meter));
    }
    let program = env.compile(case["expr"].as_str().unwrap(), &[]);
    let result = program.as_ref().map_err(ToString::to_string).and_then(|program| {
        let result = program.eval(&Activation::new(&env, &inputs), &mut Budget::new(u64::MAX));
        result.map_err(|error| error.to_string())
    });
    match (result, case.get("want").map(|want| untag(want, &mut meter))) {
        (Err(_), None) => Ok(()),
        (Ok(got), Some(want)) if same(&got, &want, &mut meter) => Ok(()),
        (Ok(got), _) => Err(format!("got {got:?} {:?}, want {}", got.to_json(), case["want"])),
        (Err(error), Some(_)) => Err(error),
    }
}

fn untag<'a>(tagged: &'a Json, meter: &mut Meter) -> Value<'a> {
    let (tag, content) = tagged.as_object().unwrap().iter().next().unwrap();
    let text = || content.as_str().unwrap();
    let items = || content.as_array().unwrap().iter();
    match tag.as_str() {
        "int" => Value::Int(text().parse().unwrap()),
        "uint" => Value::Uint(text().parse().unwrap()),
        "double" => Value::Double(content.as_f64().unwrap_or_else(|| text().parse().unwrap())),
        "bytes" => BASE64_STANDARD.decode(text()).unwrap().into(),
        "type" => Value::Type(text()),
        "list" => Value::list(items().map(|item| untag(item, meter)).collect(), meter).unwrap(),
        "map" => {
            let entries = items().map(|entry| (untag(&entry[0], meter), untag(&entry[1], meter)));
            Value::map(None, entries.collect(), meter).unwrap()
        }
        _ => match content {
            Json::Null => Value::Null,
            Json::Bool(value) => (*value).into(),
            _ => text().into(),
        },
    }
}

/// Stricter than `==`, for which `1` is `1.0`.
fn same(got: &Value<'_>, want: &Value<'_>, meter: &mut Meter) -> bool {
    let alike = match (got, want) {
        (Value::List(got), Value::List(want)) => {
            got.iter().zip(want.iter()).all(|(got, want)| same(&got, &want, meter))
        }
        (Value::Map(got), Value::Map(want)) => (got.iter().zip(want.iter()))
            .all(|(got, want)| same(&got.0, &want.0, meter) && same(&got.1, &want.1, meter)),
        _ => got.type_name() == want.type_name(),
    };
    alike && got.equals(want, meter).unwrap()
}

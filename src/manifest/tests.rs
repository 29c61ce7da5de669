//! Wherever a test expects a value, it is the one that kubectl 1.34 reads.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::{Value, json};

use super::*;

fn documents(text: &str) -> Vec<Document> {
    parse("f", text.as_bytes()).unwrap()
}

fn values(bytes: impl AsRef<[u8]>) -> Value {
    let documents = parse("f", bytes.as_ref()).unwrap();
    documents.into_iter().map(|document| document.value).collect()
}

fn value(yaml: &str) -> Value {
    values(format!("v: {yaml}"))[0]["v"].take()
}

fn error(text: &str) -> String {
    parse("f", text.as_bytes()).unwrap_err().to_string()
}

fn duplicates(text: &str) -> Vec<String> {
    let documents = documents(text);
    let paths = documents.iter().flat_map(Document::duplicate_keys);
    paths.map(ToString::to_string).collect()
}

#[test]
fn scalars_follow_yaml_1_1() {
    for (yaml, expected) in [
        ("[y, N, On, yEs, 'no']", json!([true, false, true, "yEs", "no"])),
        ("[~, Null, nULL]", json!([null, null, "nULL"])),
        ("[0644, 0o17, 089, 0X1f]", json!([420, 15, 89, 31])),
        ("[-0x1f, -0b11, 0b-1, 0x-1]", json!([-31, -3, -1, "0x-1"])),
        ("[1_000, 1_, _1, +1]", json!([1000, 1, "_1", 1])),
        ("[1.0, 1e3, 1., -0.0]", json!([1, 1000, 1, 0])),
        ("[-.5, .5_0, ._5, 1e21]", json!([-0.5, 0.5, "._5", 1e21])),
        ("[1e999, -inf, +.nan]", json!(["1e999", "-inf", "+.nan"])),
        ("[12:30, 2001-01-01, <<]", json!(["12:30", "2001-01-01", "<<"])),
        ("9223372036854775807", json!(i64::MAX)),
        ("9223372036854775808", json!(9.223_372_036_854_776e18)),
        ("[!!str 1, !abc 1, ! 1, !abc ]", json!(["1", "1", "1", ""])),
        ("[!!int '1', !!bool 'yes', !!binary aGk=]", json!([1, true, "hi"])),
        ("|\n  a", json!("a\n")),
        ("|\r\n  a\r\n  b\r\n", json!("a\nb\n")),
    ] {
        assert_eq!(value(yaml), expected, "{yaml}");
    }
}

#[test]
fn a_comment_needs_no_space_after_a_closed_token() {
    let text = "a: \"é#\"# c\nb: 'x'# c\nc: {d: [1]# c\n  }# c\ne: |-# c\n  'f'#g\nh: i]#j\n";
    let expected = json!([{"a": "é#", "b": "x", "c": {"d": [1]}, "e": "'f'#g", "h": "i]#j"}]);
    assert_eq!(values(text), expected);
}

#[test]
fn an_alias_needs_no_space_before_its_colon() {
    let expected = json!([{"a": "b", "c": {"b": {"b": "*x: y"}}}]);
    assert_eq!(values("a: &x b\nc:\n  *x:\n    *x: '*x: y'\n"), expected);
}

#[test]
fn keys_become_strings() {
    assert_eq!(
        value("{on: 1, 0x10: 2, 1e3: 3, 1e6: 4, 1.23456789: 5, 0.00001: 6, .inf: 7}"),
        json!({"true": 1, "16": 2, "1000": 3, "1e+06": 4, "1.2345679": 5, "1e-05": 6, ".inf": 7})
    );
}

#[test]
fn aliases_and_merges_expand() {
    for (yaml, expected) in [
        ("[&a {b: 1}, *a]", json!([{"b": 1}, {"b": 1}])),
        ("{a: &k 1, *k : 2}", json!({"a": 1, "1": 2})),
        ("{a: 1, <<: {a: 2, b: 2}, b: 3}", json!({"a": 2, "b": 3})),
        ("{<<: [{a: 1}, {a: 2, b: 2}]}", json!({"a": 1, "b": 2})),
        ("{'<<': {a: 1}}", json!({"<<": {"a": 1}})),
    ] {
        assert_eq!(value(yaml), expected, "{yaml}");
    }
}

#[test]
fn streams_split_into_documents() {
    for text in [
        "---\na: 1\n--- # two\n# nothing\n---\nnull\n---\nb: 2\n...\n---",
        "\u{feff}a: 1\r\n---\r\n\u{feff}b: 2\r\n",
        r#"{"a": 1.0} null {"b": 2}"#,
        "{\"a\": 1}\n---\nb: 2",
        "{a: 1}\n---\n{b: 2}",
    ] {
        assert_eq!(values(text), json!([{"a": 1}, {"b": 2}]), "{text}");
    }
    assert_eq!(values(""), json!([]));
}

#[test]
fn json_is_not_held_to_the_rules_of_yaml() {
    let object = json!({"k".repeat(2000): ["\u{7f}\u{2028}", "yes", "<<", true, null, -1.5]});
    assert_eq!(values(object.to_string()), json!([object]));
}

#[test]
fn encodings_are_detected() {
    for unit in [u16::to_le_bytes, u16::to_be_bytes] {
        let bytes: Vec<u8> = "\u{feff}a: é😀".encode_utf16().flat_map(unit).collect();
        assert_eq!(values(bytes), json!([{"a": "é😀"}]));
    }
    assert_eq!(values(b"a: b\xffc"), json!([{"a": "b\u{fffd}c"}]));
}

#[test]
fn lists_are_flattened() {
    let text = "apiVersion: v1\nkind: SecretList\nitems:\n- a: 1\n- {apiVersion: x/v1, kind: X}";
    assert_eq!(
        values(text),
        json!([{"apiVersion": "v1", "kind": "Secret", "a": 1}, {"apiVersion": "x/v1", "kind": "X"}])
    );
    assert_eq!(documents(text)[0].location().to_string(), "f:4:3");
    assert_eq!(values("kind: List\nitems:"), json!([]));
    assert_eq!(values("kind: AllowList"), json!([{"kind": "AllowList"}]));
}

#[test]
fn the_last_of_equal_keys_wins_and_is_reported() {
    assert_eq!(value("{a: 1, a: 2}"), json!({"a": 2}));
    assert_eq!(duplicates("a: [{1: x, '1': y, 1: z}]"), ["a[0].1"]);
    assert_eq!(duplicates(r#"{"a": {"b": 1, "b": 2}}"#), ["a.b"]);
    assert_eq!(duplicates("{a: 1, <<: {a: 2, b: 2}, b: 3}"), ["a"]);
    assert_eq!(duplicates("kind: List\nitems: [{}, {a: 1, a: 2}]"), ["a"]);
    assert_eq!(duplicates("kind: List\nitems: []\nitems: [{}]"), ["items"]);
}

#[test]
fn fields_are_located() {
    let yaml = "x: 1\n---\n# two\nbase: &b\n  k: 1\nspec:\n  list:\n  - a\n  - é: {b: 1}\n  <<: *b";
    let document = &documents(yaml)[1];
    let list = FieldPath::of(&["spec", "list"]);
    for (path, expected) in [
        (FieldPath::default(), "f:4:1"),
        (list.index(0), "f:8:5"),
        (list.index(1).key("é").key("b"), "f:9:9"),
        (list.index(2).key("spec"), "f:7:3"),
        (FieldPath::of(&["spec", "k"]), "f:5:3"),
    ] {
        assert_eq!(document.locate(&path).to_string(), expected, "{path}");
    }

    let document = &documents("{}\n {\"é\": 0, \"spec\":\n\t{\"list\": [1, 2]}}")[1];
    assert_eq!(document.locate(&FieldPath::of(&["spec"])).column, 11);
    let error = document.error(list.index(1).error("too\n  big"));
    assert_eq!(error.to_string(), "f:3:15: spec.list[1]: too big");
}

#[test]
fn paths_print_as_in_kubernetes() {
    let path = FieldPath::of(&["metadata", "labels", "a.b/c"]);
    assert_eq!(path.error("no").to_string(), r#"metadata.labels["a.b/c"]: no"#);
    assert_eq!(FieldPath::of(&["", "\n"]).to_string(), r#"[""]["\n"]"#);
    assert_eq!(FieldPath::default().error("no").to_string(), "no");
}

#[test]
fn errors_give_the_place_and_never_the_value() {
    for (text, expected) in [
        ("hunter2", "f:1:1: expected an object"),
        ("a: 1\n---\nb: *hunter2", "f:3:4: invalid YAML: unknown anchor"),
        ("a: &hunter2 1\n---\nb: *hunter2", "f:3:4: invalid YAML: unknown anchor"),
        ("a: &hunter2 [*hunter2]", "f:1:14: the alias is inside"),
        ("a: @hunter2", "f:1:4: invalid YAML: unexpected character;"),
        ("a: !hunter2!b c", "f:1:4: invalid YAML: the handle"),
        ("a: 'hunter2", "f:1:4: invalid YAML: unclosed quote"),
        ("a: !!int hunter2", "f:1:10: the value is not of the type"),
        ("a: !!binary hunter2", "f:1:13: the value is tagged as binary"),
        ("a: {{ hunter2 }}", "f:1:5: a key must be"),
        ("<<: hunter2", "f:1:5: `<<` takes a mapping"),
        ("a: .inf", "f:1:4: a number must be finite"),
        ("a: hunter2\0", "f:1:11: control characters"),
        ("# a\u{2028}b: hunter2", "f:1:4: a Unicode line separator"),
        ("a: 1\n--- hunter2", "f:2:1: only a comment"),
        ("a: 1\n...\nb: hunter2", "f:3:1: kubectl ignores"),
        ("{}{}\n{\"é\": hunter2}", "f:2:7: invalid JSON: expected value"),
        ("kind: List\nitems: hunter2", "f:2:1: a List's items"),
        ("kind: List\nitems: [{kind: List, items: []}]", "f:2:9: a List can't"),
    ] {
        let error = error(text);
        assert!(error.starts_with(expected), "{text}: {error}");
        assert!(!error.contains("hunter2") && !error.contains('@'), "{error}");
    }
    assert_eq!(format!("{:?}", documents("a: b")), "[Document(f:1:1)]");
}

#[test]
fn nesting_is_bounded() {
    let lists = |depth, inner| format!("{}{inner}{}", "[".repeat(depth), "]".repeat(depth));
    assert_eq!(documents(&format!("a: {}", lists(99, ""))).len(), 1);
    for text in [
        format!("a: {}", lists(100, "")),
        format!("a: {}", lists(100_000, "")),
        format!("{{\"a\": {}}}", lists(100_000, "")),
        format!("a:\n{}", "- ".repeat(100_000)),
        format!("a: &a {}\nb: {}", lists(50, ""), lists(50, "*a")),
    ] {
        assert!(error(&text).ends_with("nested more than 100 levels deep"));
    }
}

#[test]
fn expansion_is_bounded() {
    let level = |n| format!("- &{} [{}]\n", n + 1, format!("*{n},").repeat(10));
    let laughs: String = (0..9).map(level).collect();
    let long = "x".repeat(100_000);
    for text in [
        format!("a:\n- &0 ha\n{laughs}"),
        format!("a: [&a {long}, {}]", "*a,".repeat(1000)),
        format!("a: [&a {{? {long}}}, {}]", "*a,".repeat(1000)),
    ] {
        assert!(error(&text).contains("aliases expand to more than"));
    }
    let list = format!("kind: {long}List\nitems: [{{}}]");
    assert_eq!(error(&list), "f:1:1: the List's kind is too long");
}

#[test]
fn size_is_bounded() {
    let error = parse("f", &vec![0; (MAX_FILE_MIB << 20) + 1]).unwrap_err();
    assert_eq!(error.message, "the file is larger than 128 MiB");
}

#[derive(Debug, Default, Deserialize, PartialEq)]
#[serde(default, deny_unknown_fields)]
struct Spec {
    rules: Vec<Rule>,
    ports: BTreeMap<Name, u16>,
    action: Option<Action>,
    source: Option<Source>,
}

#[derive(Debug, Deserialize, PartialEq)]
#[serde(deny_unknown_fields)]
struct Rule {
    name: Name,
}

#[derive(Debug, Deserialize, PartialEq)]
enum Action {
    Deny,
    Retry { times: i64 },
}

#[derive(Debug, Deserialize, PartialEq)]
#[serde(tag = "type", deny_unknown_fields)]
enum Source {
    File { path: String },
}

#[derive(Debug, Deserialize, PartialEq, Eq, PartialOrd, Ord)]
#[serde(try_from = "String")]
struct Name(String);

impl TryFrom<String> for Name {
    type Error = String;

    fn try_from(name: String) -> Result<Self, String> {
        match name.len() {
            0 => Err("must not be empty".to_owned()),
            1..=4 => Ok(Self(name)),
            _ => Err(format!("{name} is too long")),
        }
    }
}

#[test]
fn values_decode() {
    let yaml = "{rules: [name: a], ports: {b: 80}, action: {Retry: {times: -1}}, source: null}";
    let expected = Spec {
        rules: vec![Rule { name: Name("a".into()) }],
        ports: [(Name("b".into()), 80)].into(),
        action: Some(Action::Retry { times: -1 }),
        source: None,
    };
    assert_eq!(decode(&value(yaml)), Ok(expected));
    assert_eq!(decode(&json!("Deny")), Ok(Action::Deny));
}

#[test]
fn decoding_errors_speak_yaml() {
    for (yaml, expected) in [
        ("hunter2", "expected a mapping, found a string"),
        ("{rules: hunter2}", "rules: expected a list, found a string"),
        ("{rules: [[a]]}", "rules[0]: expected a mapping, found a list"),
        ("{rules: [{}]}", "rules[0]: missing field `name`"),
        ("{rules: [nam: a]}", "rules[0].nam: unknown field, expected `name`"),
        ("{rules: [name: no]}", "rules[0].name: expected a string, found a boolean"),
        ("{rules: [name: '']}", "rules[0].name: must not be empty"),
        ("{rules: [name: hunter2]}", "rules[0].name: invalid value"),
        ("{ports: null}", "ports: expected a mapping, found null"),
        ("{ports: {a: 70000}}", "ports.a: expected an integer from 0 to 65535"),
        ("{action: deny}", "action: unknown value \"deny\", expected one of `Deny`, `Retry`"),
        ("{action: 1}", "action: expected one of `Deny`, `Retry`, found an integer"),
        (
            "{action: {Retry: {times: 1.5}}}",
            "action.Retry.times: expected an integer, found a decimal number",
        ),
        ("{source: hunter2}", "source: expected a mapping, found a string"),
        ("{source: {type: File, pth: a}}", "source.pth: unknown field, expected `path`"),
    ] {
        let error = decode::<Spec>(&value(yaml)).unwrap_err();
        assert_eq!(error.to_string(), expected);
    }
}

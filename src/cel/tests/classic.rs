//! What a translated ClusterPolicy calls. The expectations follow Kyverno's source.

use serde_json::{Value as Json, json};

use super::{budget, evaluate};
use crate::cel::classic::operators::Operator;
use crate::cel::classic::pattern::{Outcome, judge};
use crate::cel::{Budget, Env, portable_part};

fn search_within(query: &str, budget: &mut Budget) -> Result<Json, String> {
    let data = json!({
        "a": {"b": [1, 2, 3], "none": null, "x.y": "z"},
        "items": [{"n": "p", "v": [1]}, {"n": "q", "v": [2, 3]}, {"other": true}],
    });
    let source = "jmespath(object.query, object.data, {'key': 'x.y'})";
    evaluate(
        &Env::new().with_kyverno_dialect(),
        source,
        &json!({"query": query, "data": data}),
        budget,
    )
}

fn search(query: &str) -> Result<Json, String> {
    search_within(query, &mut budget())
}

#[test]
fn a_missing_key_is_an_error_only_in_a_plain_path() {
    assert_eq!(search("a.missing.c"), Err("no such key: missing".to_owned()));
    assert_eq!(search("a.missing.keys(@)"), Err("no such key: missing".to_owned()));
    for query in ["a.none.c", "a.b.c", "a.missing | @", "a.missing[]", "a.missing[?n]", "a.b[7]"] {
        assert_eq!(search(query), Ok(Json::Null), "{query}");
    }
}

#[test]
fn queries_give_kyvernos_results() {
    for (query, expected) in [
        ("a.missing || 'x'", json!("x")),
        ("[a.b[-1], a.\"x.y\", a.$key, $key]", json!([3, "z", "z", "x.y"])),
        ("[a.b[::-1], a.b[1:], a.b[:-5]]", json!([[3, 2, 1], [2, 3], []])),
        ("items[].v[]", json!([1, 2, 3])),
        ("items[?n == 'q' || !n].{name: n}", json!([{"name": "q"}, {"name": null}])),
        ("items[?length(v || `[]`) > `1`].n | [0]", json!("q")),
        ("max_by(items[?n], &length(v)).n", json!("q")),
        ("items(a, 'k', 'v')[].k", json!(["b", "none", "x.y"])),
        ("[sum(a.b), avg(a.b), round(`2.345`, `1`), modulo(`7`, `4`)]", json!([6, 2, 2.3, 3])),
        (
            "[add('1Gi', '512Mi'), multiply('250m', `6`), divide('1Gi', '256Mi')]",
            json!(["1536Mi", "1500m", 4]),
        ),
        (
            "[subtract('1h', '90s'), divide('10', `4`), sum(['1Ki', '1Ki'])]",
            json!(["58m30s", "2", "2Ki"]),
        ),
        (r"regex_replace_all('^(\w+)/(.*)$', 'a/b', '${2}-$1')", json!("b-a")),
        (
            "[truncate('abc', `2`), trim('-a-', '-'), replace('aaa', 'a', 'b', `2`)]",
            json!(["ab", "a", "bba"]),
        ),
        ("[split('ab', ''), path_canonicalize('/a//b/../c/')]", json!([["a", "b"], "/a/c"])),
        (
            "[semver_compare('1.2.3', '>=1.2.0 <2.0.0'), semver_compare('3.1.0', '1.x || !3.1.0')]",
            json!([true, false]),
        ),
        (
            "[label_match(`{}`, a), pattern_match('a?c*', 'abcd'), to_boolean('TRUE')]",
            json!([true, true, true]),
        ),
        (
            "[image_normalize('nginx'), parse_yaml('k: [1]').k, to_string(a.b)]",
            json!(["docker.io/nginx:latest", [1], "[1,2,3]"]),
        ),
        (
            "[divide('3ms', `2`), subtract('1s', '61s'), subtract('1s', '1s')]",
            json!(["1.5ms", "-1m0s", "0s"]),
        ),
        ("time_add('2024-01-31T23:00:00+02:00', '2h')", json!("2024-02-01T01:00:00+02:00")),
        ("time_since('', '2024-01-01T00:00:00Z', '2024-01-02T00:00:30.5Z')", json!("24h0m30.5s")),
        (
            "time_parse('Mon Jan 02 2006 15:04:05 MST', 'Sun Mar 03 2024 14:05:00 CET')",
            json!("2024-03-03T14:05:00Z"),
        ),
        ("time_to_cron(time_truncate('2024-03-03T14:35:00Z', '1h'))", json!("0 14 3 3 0")),
    ] {
        assert_eq!(search(query), Ok(expected), "{query}");
    }
}

#[test]
fn a_bad_or_costly_query_is_an_error() {
    for (query, cause) in [
        ("a[".to_owned(), "invalid JMESPath at character 3"),
        ("length(a.none)".to_owned(), "length: an argument has the wrong type"),
        ("random('a')".to_owned(), "`random` is not supported"),
        ("divide(`1`, `0`)".to_owned(), "the divisor is zero"),
        ("(".repeat(5000), "nested more than 64 deep"),
        ("a".to_owned() + &".a".repeat(5000), "nested more than 64 deep"),
        ("a.b".to_owned() + &" | [@, @, @, @][]".repeat(25), "cost"),
        ("'ab'".to_owned() + &" | join(@, [@, @, @])".repeat(25), "cost"),
    ] {
        let error = search_within(&query, &mut Budget::without_free_work(10_000)).unwrap_err();
        assert!(error.contains(cause), "{query}: {error}");
    }
}

#[test]
fn operators_read_their_operands_as_kyverno_does() {
    let cases = json!([
        ["1Gi", "Equals", "1024Mi", true],
        ["1h", "Equals", 3600, true],
        [5, "Equals", "5", true],
        ["5", "Equals", 5, false],
        ["abc", "Equals", "a*", true],
        ["1", "Equals", "?*", false],
        [null, "NotEquals", "a", false],
        ["a", "NotEquals", null, true],
        [[1], "Equals", [1.0], true],
        ["*", "AnyIn", ["get"], true],
        ["a", "AnyIn", "[\"a\"]", true],
        [5, "AnyIn", "1-10", true],
        [["a", "b"], "AllIn", ["a"], false],
        [["a", "b"], "AnyNotIn", ["a"], true],
        [["a", "b"], "AllNotIn", ["a"], false],
        [[], "AllIn", ["a"], true],
        ["a", "AnyNotIn", null, false],
        [["a", "b"], "In", ["a", "b", "c"], true],
        ["a", "NotIn", "b", false],
        ["2h", "GreaterThan", "90m", true],
        ["1.10.0", "GreaterThan", "1.9.0", true],
        ["500m", "LessThan", "1", true],
        ["a", "LessThan", "b", false],
        [60, "DurationLessThan", "2m", true],
    ]);
    for case in cases.as_array().unwrap() {
        let operator = Operator::named(case[1].as_str().unwrap()).unwrap();
        assert_eq!(operator.holds(&case[0], &case[2]), case[3], "{case}");
    }
}

#[test]
fn a_pattern_passes_fails_or_is_skipped() {
    use Outcome::{Fail, Pass, Skip};
    let value = json!({"n": 5, "size": "1Gi", "list": [{"a": "x", "b": 1}, {"a": "y"}], "labels": {"p/q": "r"}});
    for (pattern, expected) in [
        (json!({"n": "1-4 | >4 & !6", "size": "<=1024Mi", "absent": "<1"}), Pass),
        (json!({"n": "3!-7"}), Fail),
        (json!({"absent": "*"}), Fail),
        (json!({"(n)": 6, "size": "never"}), Skip),
        (json!({"list": [{"(a)": "x", "b": 1}]}), Pass),
        (json!({"list": [{"(a)": "z", "b": 2}], "n": 6}), Skip),
        (json!({"list": [{"=(b)": 2}]}), Fail),
        (json!({"^(list)": [{"a": "y"}], "X(absent)": null}), Pass),
        (json!({"list": [{"<(a)": "z"}], "n": 6}), Skip),
        (json!({"labels": {"X(p/*)": null}}), Fail),
    ] {
        assert_eq!(judge(&value, &pattern), expected, "{pattern}");
    }
}

#[test]
fn the_portable_part_of_a_condition_is_false_only_where_that_is() {
    let objects = [
        json!({}),
        json!({"type": "a", "metadata": {}}),
        json!({"type": 1, "metadata": {"labels": {"k": "v"}}}),
        Json::Null,
    ];
    for (condition, ruled_out) in [
        ("object.type == 'a'", [false, false, true, false]),
        ("object.type != 'a' && size(object) > 9", [false, true, false, false]),
        ("object.type == 'b' || size(object) > 9", [false; 4]),
        ("!(object.metadata.?labels[?'k'].orValue('') in ['v'])", [false, false, true, false]),
        (
            "has(object.metadata.labels) && object.metadata.labels.k.startsWith('w')",
            [false, true, true, false],
        ),
        ("!('k' in object.metadata.labels)", [false, false, true, false]),
    ] {
        let part = portable_part(condition, true).unwrap_or("true".to_owned());
        let run = |source: &str, object| evaluate(&Env::new(), source, object, &mut budget());
        for (object, is_ruled_out) in objects.iter().zip(ruled_out) {
            assert_eq!(run(&part, object), Ok(json!(!is_ruled_out)), "{part} on {object}");
            assert!(!is_ruled_out || run(condition, object) == Ok(json!(false)));
        }
        assert_eq!(portable_part(condition, false), None);
    }
}

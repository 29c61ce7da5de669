//! The types of mutating policies.

use serde_json::{Value as Json, json};

use super::{budget, evaluate};
use crate::cel::{Env, Type};

fn run(source: &str) -> Result<Json, String> {
    evaluate(&Env::new().with_mutation_types(), source, &json!({"n": 3}), &mut budget())
}

#[test]
fn an_apply_configuration_becomes_json() {
    let source = "Object{spec: Object.spec{
        replicas: object.n, ?absent: object.?missing,
        containers: [Object.spec.containers{name: 'web'}],
        byName: {'a': Object.spec.byName{size: 1.5}}}}";
    let spec =
        json!({"replicas": 3, "containers": [{"name": "web"}], "byName": {"a": {"size": 1.5}}});
    assert_eq!(run(source), Ok(json!({"spec": spec})));
}

#[test]
fn a_json_patch_becomes_json() {
    let source =
        "[JSONPatch{op: 'add', path: '/data/' + jsonpatch.escapeKey('a/~b'), value: b'hi'},
        JSONPatch{op: 'move', from: '/a', path: '/b'},
        JSONPatch{op: 'add', path: '/c', value: Object.anything{x: null}}]";
    let patch = json!([
        {"op": "add", "path": "/data/a~1~0b", "value": "aGk="},
        {"op": "move", "from": "/a", "path": "/b"},
        {"op": "add", "path": "/c", "value": {"x": null}},
    ]);
    assert_eq!(run(source), Ok(patch));
}

#[test]
fn a_nested_object_is_named_after_its_path() {
    for (source, name, place) in [
        ("Object{spec: Object.wrong{}}", "Object.wrong", "Object.spec"),
        ("Object{spec: {'k': Object.spec.k{}}}", "Object.spec.k", "Object.spec"),
        ("[JSONPatch{value: Object.spec{a: [Object.no{}]}}]", "Object.no", "Object.spec.a"),
    ] {
        let expected = format!(
            "type mismatch: unexpected type name \"{name}\", expected \"{place}\", \
             which matches field name path from root Object type"
        );
        assert_eq!(run(source), Err(expected));
    }
}

#[test]
fn the_fields_of_an_operation_are_checked() {
    for (source, error) in [
        ("JSONPatch{nope: 1}", "undefined field 'nope'"),
        ("JSONPatch{op: 1}", "expected type of field 'op' is 'string' but provided type is 'int'"),
        ("JSONPatch{op: object.n}", "unexpected type int for JSONPatchType 'op' field"),
        ("JSONPatch{value: object.?missing}", "optional.none() dereference"),
        ("JSONPatch{value: {1: 2}}", "a key of type 'int' cannot be converted to JSON"),
    ] {
        assert_eq!(run(source).unwrap_err(), error);
    }
}

#[test]
fn the_result_must_be_the_root_type() {
    let env = Env::new().with_mutation_types();
    let check = |source, ty| env.compile(source, &[ty]).map(drop).map_err(|error| error.message);
    let patch = || Type::list(Type::json_patch());
    assert_eq!(check("Object{}", Type::mutation_object()), Ok(()));
    assert_eq!(check("true ? [JSONPatch{}] : []", patch()), Ok(()));
    assert_eq!(
        check("Object.spec{}", Type::mutation_object()).unwrap_err(),
        "must evaluate to Object but got Object.spec"
    );
    assert_eq!(
        check("[]", patch()).unwrap_err(),
        "must evaluate to list(JSONPatch) but got list(dyn)"
    );
}

//! `tests/system/defaults` compares the defaults themselves with a real API server.

use serde_json::json;

use super::*;

#[test]
fn the_tables_name_only_types_and_fields_that_exist() {
    let shape = |name: &str| match built_in::shapes().get(name) {
        Some(Shape::Map(shape)) => shape,
        _ => panic!("there is no type {name}"),
    };
    assert!(!RULES.is_empty() && !NULLS.is_empty());
    for (name, rules) in RULES.iter() {
        for rule in rules {
            let owner = match rule.within.as_ref().map(|field| &shape(name).fields[field]) {
                Some(Shape::Named(inner)) => shape(inner),
                _ => shape(name),
            };
            for field in rule.conditions.keys().chain(rule.values.keys()) {
                assert!(owner.fields.contains_key(field), "{name} has no {field}");
            }
        }
    }
    for (name, fields) in NULLS.iter() {
        assert!(fields.iter().all(|field| shape(name).fields.contains_key(field)), "{name}");
    }
}

#[test]
fn a_field_of_the_wrong_type_stays_as_it_is() {
    for kind in built_in::kinds() {
        for wrong in [json!(7), json!("a"), json!([1, [], {}])] {
            let fields = ["resources", "containers", "template", "names", "finalizers", "selector"];
            for spec in [wrong.clone(), fields.iter().map(|&it| (it, wrong.clone())).collect()] {
                let mut object = json!(kind.name);
                (object["metadata"], object["spec"]) = (wrong.clone(), spec.clone());
                let mut object = applied(object);
                complete_creation(&mut object);
                assert_eq!(object["metadata"], wrong);
                assert!(spec.is_object() || object["spec"] == spec, "{object}");
            }
        }
    }
}

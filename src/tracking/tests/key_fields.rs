//! `keyField`, as one name and as a list.

use serde_json::{Value, json};

use super::{Model, compile};
use crate::api::tracker::KeyField;

fn with_key_field(fields: &Value) -> Value {
    json!({"references": [{"name": "tls", "paths": ["$.spec.secrets[*]"], "keyField": fields}]})
}

#[test]
fn each_listed_field_names_a_key_and_listing_another_wakes_nobody() {
    let hits = json!([{"secretName": "tls", "certificate": "tls.crt", "key": "tls.key"}]);
    let mut model = Model::new(&with_key_field(&json!("key")), &hits);
    model.put("tls", &json!({"tls.crt": "1", "tls.key": "1"}));
    assert!(!model.put("tls", &json!({"tls.crt": "2", "tls.key": "1"})));

    model.tracker = compile(&with_key_field(&json!(["certificate", "key", "unset"]))).unwrap();
    assert!(!model.reconcile(), "an edit of the Tracker");
    assert!(model.put("tls", &json!({"tls.crt": "3", "tls.key": "1"})));
    assert!(model.put("tls", &json!({"tls.crt": "3", "tls.key": "2"})));
    assert!(!model.put("tls", &json!({"tls.crt": "3", "tls.key": "2", "ca.crt": "1"})));
    model.put("tls", &json!({"tls.key": "2"}));
    assert!(model.problems().concat().contains("tls.crt"));
}

#[test]
fn an_empty_list_is_refused() {
    let error = compile(&with_key_field(&json!([]))).unwrap_err();
    assert_eq!(error, "spec.references[0].keyField: needs the name of at least one field");
}

#[test]
fn one_name_goes_into_a_revision_as_a_string() {
    assert_eq!(json!(Some(KeyField::One("valuesKey".to_owned()))), json!("valuesKey"));
}

//! The whole of tracking on a model cluster: Databases in the namespace `shop`, and their Secrets.

mod cost;
mod key_fields;
mod parts;
mod restarts;
mod type_check;
mod workloads;

use std::{collections::BTreeMap, sync::Arc};

use serde_json::{Value, json};

use super::{
    Arrears, Index, Key, ObjectId, Parent, PlanMode, Query, QueryResult, Related, Resolution,
    Terms, Tracker, WatchSpec, WatchStatus, Work,
};
use crate::api::{Fact, ObjectKey, TypeRef};

const STAMP: &str = "example.com/wake";
const REVISION: &str = "revision.lanyard.dev/t";

pub(super) fn key() -> Key {
    Key::new(b"a key for tests")
}

fn compile(change: &Value) -> Result<Arc<Tracker>, String> {
    let mut spec = json!({
        "parent": {"apiVersion": "example.com/v1", "kind": "Database"},
        "references": [{"name": "login", "paths": ["$.spec.secrets[*]"]}],
        "onChange": {"setAnnotation": {"key": STAMP}},
    });
    json_patch::merge(&mut spec, change);
    Tracker::compile("t", serde_json::from_value(spec).unwrap())
        .map(Arc::new)
        .map_err(|error| error.to_string())
}

fn database(name: &str, secrets: &Value) -> Value {
    let metadata = json!({"namespace": "shop", "name": name});
    json!({"apiVersion": "example.com/v1", "kind": "Database", "metadata": metadata, "spec": {"secrets": secrets}})
}

/// `path` is `name` or `namespace/name`.
fn secret(path: &str, data: &Value) -> Value {
    let (namespace, name) = path.split_once('/').unwrap_or(("shop", path));
    json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"namespace": namespace, "name": name}, "data": data})
}

/// One parent under one Tracker, with a loop that reads these objects.
struct Model {
    tracker: Arc<Tracker>,
    object: Value,
    key: Key,
    others: BTreeMap<ObjectKey, Fact<Value>>,
}

impl Model {
    fn new(tracker: &Value, secrets: &Value) -> Self {
        Self {
            tracker: compile(tracker).unwrap(),
            object: database("orders", secrets),
            key: key(),
            others: BTreeMap::new(),
        }
    }

    fn parent(&self) -> Parent {
        Parent::read(
            ObjectKey::of(&self.object),
            &self.object,
            std::slice::from_ref(&self.tracker),
            &[],
        )
    }

    fn resolve(&self) -> Vec<Resolution> {
        self.parent().resolve(&|query| {
            let Query::Object(_, key) = query else { return Some(Fact::Absent) };
            let object = self.others.get(key).cloned().unwrap_or(Fact::Absent);
            Some(
                object
                    .map(|object| QueryResult::Object(Arc::new(Related::read(&self.key, &object)))),
            )
        })
    }

    /// Returns whether it stamped.
    fn reconcile(&mut self) -> bool {
        let parent = self.parent();
        let stored = &parent.managed.unpack();
        let terms =
            Terms { key: &self.key, stored, mode: PlanMode::Wake, arrears: &Arrears::default() };
        let plan = parent.plan(terms, &self.resolve(), |_| false);
        json_patch::merge(
            &mut self.object,
            &parent.managed.unpack().patch_to(&plan.managed).unwrap_or(json!({})),
        );
        for wake in &plan.wakes {
            for (path, value) in wake.marks(&parent.key) {
                *path.iter().fold(&mut self.object, |place, field| &mut place[field]) =
                    value.into();
            }
        }
        !plan.wakes.is_empty()
    }

    fn put(&mut self, path: &str, data: &Value) -> bool {
        self.set(path, Fact::Found(secret(path, data)))
    }

    fn set(&mut self, path: &str, fact: Fact<Value>) -> bool {
        self.others.insert(ObjectKey::of(&secret(path, &Value::Null)), fact);
        self.reconcile()
    }

    fn problems(&self) -> Vec<String> {
        self.resolve()[0].problems.iter().map(super::ReferenceProblem::message).collect()
    }

    fn annotation(&self, key: &str) -> Value {
        self.object["metadata"]["annotations"][key].clone()
    }
}

fn chain() -> Value {
    let tiers = json!([{"name": "own"}, {"namespace": "system", "nameExpression": "object.metadata.namespace + '-x'"}, {"namespace": "system", "name": "x"}]);
    json!({"name": "login", "firstOf": tiers, "requiredKeys": ["id"]})
}

#[test]
fn the_stored_revision_and_stamp_formats_are_stable() {
    let mut model = Model::new(&json!({}), &json!([{"name": "db", "key": "password"}]));
    model.put("db", &json!({"password": "dHdv"}));
    model.put("db", &json!({"password": "b25l"}));
    assert_eq!(
        model.annotation(REVISION),
        "v1.74b0eaea.b145798b56ab2cfab5060e4c43ce9211.7d6ccdec787944f99ac5bf1ea8215dda"
    );
    assert_eq!(model.annotation(STAMP), "lanyard-ea9a511e-7edd935aa012407e0cddf7d95feb714c");
}

#[test]
fn only_a_change_in_a_used_key_wakes_and_a_rollback_gets_its_own_stamp() {
    let mut model = Model::new(&json!({}), &json!([{"name": "db", "key": "a"}]));
    assert!(!model.put("db", &json!({"a": "1"})), "first sight");
    assert!(!model.put("db", &json!({"a": "1", "b": "1"})), "unused key");
    assert!(model.put("db", &json!({"a": "2", "b": "1"})));
    let first = model.annotation(STAMP);
    assert!(!model.reconcile(), "already acted on");
    assert!(model.put("db", &json!({"b": "1"})), "key removed");
    assert!(model.set("db", Fact::Absent), "Secret deleted");
    assert!(model.put("db", &json!({"a": "2"})) && model.annotation(STAMP) != first);
    let before = model.object.clone();
    model.set("db", Fact::failed("timeout"));
    assert_eq!(model.object, before, "a failed read is not a deletion");
}

#[test]
fn another_basis_or_key_is_recorded_without_a_stamp() {
    let mut model = Model::new(&json!({}), &json!(["db", {"namespace": "vault", "name": "db"}]));
    model.put("db", &json!({"a": "1"}));
    model.put("vault/db", &json!({}));
    let edits: [fn(&mut Model); 3] = [
        |model| {
            model.tracker = compile(&json!({"references": [{"name": "a", "paths": ["$.spec.secrets[*]"], "reach": "Anywhere"}]})).unwrap();
        },
        |model| model.object["spec"]["secrets"] = json!([{"name": "db", "key": "a"}]),
        |model| model.key = Key::new(b"new"),
    ];
    for edit in edits {
        let before = model.annotation(REVISION);
        edit(&mut model);
        assert!(!model.reconcile() && model.annotation(REVISION) != before);
    }
}

#[test]
fn only_absence_moves_a_chain_on() {
    let mut model = Model::new(&json!({"references": [chain()]}), &Value::Null);
    model.reconcile();
    assert_eq!(
        model.problems(),
        [
            "none of these exists for `login`: Secret shop/own, Secret system/shop-x, Secret system/x"
        ]
    );
    assert!(model.put("system/x", &json!({"id": "1"})) && model.problems().is_empty());
    assert!(model.put("own", &json!({})), "a higher tier appears");
    assert_eq!(model.problems(), ["Secret shop/own has no key \"id\""]);
    assert!(!model.put("system/x", &json!({"id": "2"})), "a shadowed tier changes");
    assert!(!model.set("own", Fact::failed("timeout")));
    assert_eq!(model.problems(), ["cannot read Secret shop/own: timeout"]);
    assert!(model.set("own", Fact::Absent), "the winner goes");
}

#[test]
fn a_tier_that_the_author_chose_stops_the_chain_out_loud() {
    let tiers =
        json!([{"namespace": "system", "nameExpression": "object.metadata.name"}, {"name": "own"}]);
    let mut model =
        Model::new(&json!({"references": [{"name": "login", "firstOf": tiers}]}), &Value::Null);
    model.put("own", &json!({}));
    let refusal = "`firstOf` of the reference `login`: Secret system/orders is in another namespace, so it is not tracked";
    assert_eq!(model.problems(), [refusal]);
    assert_eq!(model.object["metadata"]["labels"], json!({"tracker.lanyard.dev/t": "true"}));
}

#[test]
fn a_change_that_brings_in_a_later_reference_is_a_change_and_no_edit() {
    let later = json!({"name": "tls", "when": "related.login.exists(s, !('secret' in s.keys)) && object.metadata.name != ''", "firstOf": [{"name": "tls"}]});
    let mut model = Model::new(&json!({"references": [chain(), later]}), &Value::Null);
    model.put("own", &json!({"id": "1", "secret": "1"}));
    assert!(!model.put("tls", &json!({"crt": "1"})), "not in use yet");
    assert!(model.put("own", &json!({"id": "1"})));
    assert!(model.put("tls", &json!({"crt": "2"})));
}

#[test]
fn an_expression_that_reads_the_whole_parent_does_not_chase_lanyards_own_writes() {
    let later = json!({"name": "b", "expression": "size(related.login) < size(object.metadata) ? ['db'] : []"});
    let mut model = Model::new(&json!({"references": [chain(), later]}), &Value::Null);
    model.put("db", &json!({"a": "1"}));
    assert!(model.put("db", &json!({"a": "2"})));
    model.object["metadata"]["resourceVersion"] = "7".into();
    let before = model.object.clone();
    assert!(!model.reconcile() && model.object == before);
}

#[test]
fn a_restart_is_held_back_while_an_input_is_missing() {
    let mut model =
        Model::new(&json!({"onChange": {"setAnnotation": null, "restart": {}}}), &json!(["db"]));
    assert_eq!(model.problems(), ["spec.template: there is no pod template to restart"]);
    model.object["spec"]["template"] = json!({});
    model.put("db", &json!({"a": "1"}));
    assert!(!model.set("db", Fact::Absent));
    assert!(!model.put("db", &json!({"a": "1"})), "it is back as it was");
    assert!(model.put("db", &json!({"a": "2"})));
    assert!(
        model.object["spec"]["template"]["metadata"]["annotations"]["restart.lanyard.dev/t"]
            .is_string()
    );
}

#[test]
fn an_optional_chain_does_not_hold_a_restart_back_but_a_silenced_hit_does() {
    let references = json!([
    {"name": "login", "paths": ["$.spec.secrets[*]"], "whenMissing": "Allow"},
    {"name": "extra", "firstOf": [{"name": "extra"}], "whenMissing": "Allow"},
    ]);
    let mut model = Model::new(
        &json!({"references": references, "onChange": {"setAnnotation": null, "restart": {}}}),
        &json!(["db"]),
    );
    model.object["spec"]["template"] = json!({});
    model.put("db", &json!({"a": "1"}));
    assert!(model.put("db", &json!({"a": "2"})));
    assert!(!model.set("db", Fact::Absent));
}

#[test]
fn a_write_to_what_no_expression_reads_does_not_swallow_a_wake_up() {
    for condition in [
        "object.?spec.?tls.orValue(true)",
        "!has(object.spec.tls)",
        "object['spec'].?tls.orValue(true)",
    ] {
        let later = json!({"name": "b", "when": format!("{condition} && size(related.login) == 0"), "firstOf": [{"name": "db"}]});
        let mut model = Model::new(&json!({"references": [chain(), later]}), &Value::Null);
        model.put("db", &json!({"a": "1"}));
        model.object["status"] = json!({"ready": true});
        if !condition.contains('[') {
            model.object["spec"]["size"] = 2.into();
        }
        assert!(model.put("db", &json!({"a": "2"})), "{condition}");
        model.object["spec"]["tls"] = false.into();
        assert!(!model.reconcile(), "an edit: {condition}");
    }
}

#[test]
fn a_parents_own_output_does_not_wake_it_even_as_an_input() {
    let references = json!([{"name": "login", "paths": ["$.spec.secrets[*]"]}, {"name": "result", "paths": ["$.spec.result"], "role": "Output"}]);
    let mut model = Model::new(&json!({"references": references}), &json!(["db"]));
    model.put("db", &json!({"a": "1"}));
    model.object["spec"]["result"] = "db".into();
    assert!(!model.reconcile() && !model.put("db", &json!({"a": "2"})));
}

#[test]
fn admission_restores_a_stamp_and_leaves_an_owed_wake_up_to_the_loop() {
    let mut model = Model::new(&json!({}), &json!(["db"]));
    let [_, older, stamp] = ["1", "2", "3"].map(|value| {
        model.put("db", &json!({"a": value}));
        model.annotation(STAMP)
    });
    let (own, copied, none) =
        (json!("2026-01-01"), json!(format!("lanyard-00000000-{:032}", 3)), Value::Null);
    let stored = model.object.clone();
    model.others.clear();
    for (old, incoming, expected) in [
        (&stamp, &none, &stamp),
        (&stamp, &older, &stamp),
        (&stamp, &own, &own),
        (&own, &none, &none),
        (&own, &older, &own),
        (&stamp, &copied, &copied),
    ] {
        let mut old_object = stored.clone();
        old_object["metadata"]["annotations"][STAMP] = old.clone();
        model.object["metadata"]["annotations"] = json!({STAMP: incoming});
        let parent = model.parent();
        let inherited = &parent.inherited_metadata(&old_object);
        let terms = Terms {
            key: &key(),
            stored: inherited,
            mode: PlanMode::Record,
            arrears: &Arrears::default(),
        };
        let plan = parent.plan(terms, &model.resolve(), |_| true);
        json_patch::merge(
            &mut model.object,
            &parent.managed.unpack().patch_to(&plan.managed).unwrap(),
        );
        assert_eq!(model.annotation(STAMP), *expected, "{old} {incoming}");
        assert_eq!(model.annotation(REVISION), stored["metadata"]["annotations"][REVISION]);
    }
}

#[test]
fn mentions_merge_and_too_many_are_cut_short() {
    let mut model = Model::new(
        &json!({}),
        &json!([{"name": "db", "key": "user"}, {"name": "db", "key": "ca", "optional": true}]),
    );
    model.put("db", &json!({}));
    assert_eq!(model.problems(), ["Secret shop/db has no key \"user\""]);
    assert!(model.put("db", &json!({"ca": "1"})), "an optional key is still a used one");

    let model = Model::new(
        &json!({}),
        &(0..=256).map(|number| json!({"name": format!("s{number}"), "optional": true})).collect(),
    );
    assert_eq!(model.resolve()[0].candidates().count(), 256);
    assert_eq!(
        model.problems(),
        ["spec.secrets[256]: only the first 256 objects of a reference are tracked"]
    );

    let items: Value = (0..=1024).map(|number| json!({"key": format!("k{number}")})).collect();
    let mut model = Model::new(&json!({}), &json!([{"name": "db", "items": items}]));
    model.put("db", &json!({}));
    assert_eq!(
        model.problems(),
        ["spec.secrets[0]: past 1024 keys in a reference, whole objects are tracked"]
    );
    assert!(model.put("db", &json!({"k7": "1"})));
}

#[test]
fn a_pod_spec_yields_every_place_that_names_the_kind() {
    let container = |prefix: &str| {
        let keyed = |name: &str| json!({"name": format!("{prefix}-{name}"), "key": "a"});
        let from = json!([{"secretRef": {"name": format!("{prefix}-all")}}, {"configMapRef": {"name": format!("{prefix}-map-all")}}]);
        json!([{"env": [{"valueFrom": {"secretKeyRef": keyed("key")}}, {"valueFrom": {"configMapKeyRef": keyed("map-key")}}], "envFrom": from}])
    };
    let drivers = ["cephfs", "cinder", "flexVolume", "iscsi", "rbd", "scaleIO", "storageos"];
    let mut volumes = vec![
        json!({"name": "v", "secret": {"secretName": "volume"}, "configMap": {"name": "map-volume"}, "azureFile": {"secretName": "azure"}}),
        json!({"projected": {"sources": [{"secret": {"name": "projected"}}, {"configMap": {"name": "map-projected"}}]}}),
        json!({"csi": {"nodePublishSecretRef": {"name": "csi"}}}),
    ];
    volumes.extend(
        drivers.map(|driver| json!({driver: {"secretRef": {"name": driver.to_lowercase()}}})),
    );
    let pod = json!({
        "containers": container("main"), "initContainers": container("init"), "ephemeralContainers": container("debug"),
        "volumes": volumes, "imagePullSecrets": [{"name": "pull"}],
    });
    for (kind, count) in [("Secret", 18), ("ConfigMap", 8)] {
        let model = Model::new(
            &json!({"references": [{"name": "a", "kind": kind, "podSpec": "$.spec.secrets"}]}),
            &pod,
        );
        let names: Vec<_> =
            model.resolve()[0].candidates().map(|candidate| candidate.key.name.clone()).collect();
        assert!(
            names.len() == count
                && names.iter().all(|name| name.contains("map") == (kind == "ConfigMap")),
            "{names:?}"
        );
    }
}

#[test]
fn another_kind_counts_by_labels_annotations_and_spec_less_lanyards_own() {
    let digest = |change: Value| {
        let mut object = database("other", &json!([]));
        json_patch::merge(&mut object, &change);
        Related::read(&key(), &object).content.whole()
    };
    let stamp = format!("lanyard-00000000-{:032}", 1);
    let own = json!({"labels": {"tracker.lanyard.dev/t": "true"}, "annotations": {REVISION: "a", STAMP: stamp, "deployment.kubernetes.io/revision": "2"}, "resourceVersion": "2"});
    assert_eq!(digest(json!({"metadata": own, "status": {"ready": true}})), digest(json!({})));
    for change in [
        json!({"metadata": {"labels": {"a": "b"}}}),
        json!({"metadata": {"annotations": {STAMP: "now"}}}),
        json!({"spec": {"a": 1}}),
    ] {
        assert_ne!(digest(change), digest(json!({})));
    }
}

#[test]
fn an_invalid_tracker_is_refused_with_its_field() {
    let nested = format!("$[?{}@.a{}]", "(".repeat(400), ")".repeat(400));
    let references = [
        (json!({"name": "a-b", "paths": ["$.a"]}), ".name: must be"),
        (json!({"paths": ["spec.a"]}), ".paths[0]: not a JSONPath"),
        (json!({"paths": [nested]}), ".paths[0]: a path may"),
        (json!({}), ": needs exactly one of"),
        (json!({"paths": ["$.a"], "expression": "[]"}), ": needs exactly one of"),
        (json!({"expression": "1"}), ".expression: must evaluate to list"),
        (json!({"expression": "related.a"}), ".expression: "),
        (json!({"paths": ["$.a"], "when": "'yes'"}), ".when: must evaluate to bool"),
        (json!({"firstOf": [{"namespace": "a"}]}), ".firstOf[0]: needs `name`"),
        (json!({"firstOf": [{"name": "A/b"}]}), ".firstOf[0].name: is not"),
        (json!({"firstOf": [{"nameExpression": "1 +"}]}), ".firstOf[0].nameExpression: "),
        (json!({"selector": {}}), ".selector: is empty"),
        (
            json!({"selector": {"matchLabels": {"lanyard.dev/tracked": "true"}}}),
            ".selector: Lanyard sets",
        ),
        (json!({"selector": {"matchLabels": {"a": "b"}}, "role": "Output"}), ".role: "),
        (
            json!({"selector": {"matchLabels": {"a": "b"}}, "addLabels": {"a": "c"}}),
            ".selector: Lanyard sets",
        ),
        (
            json!({"paths": ["$.a"], "kind": "Node", "requiredKeys": ["a"]}),
            ".requiredKeys: is only",
        ),
        (json!({"paths": ["$.a"], "addLabels": {"a": "b c"}}), ".addLabels.a: is not"),
    ]
    .map(|(fields, error)| {
        let mut reference = json!({"name": "a"});
        json_patch::merge(&mut reference, &fields);
        (json!({"references": [reference]}), format!("spec.references[0]{error}"))
    });
    let hook = |change: Value| {
        let mut hook = json!({"sync": {"url": "http://localhost"}});
        json_patch::merge(&mut hook, &change);
        json!({"onChange": {"setAnnotation": null, "hook": hook}})
    };
    let others = [
        (json!({"parent": {"apiVersion": "a/b/c"}}), "spec.parent.apiVersion: must be"),
        (json!({"parent": {"apiVersion": "v1", "kind": "Secret"}}), "spec.parent.kind: a Secret"),
        (json!({"parent": {"when": "related.a == 1"}}), "spec.parent.when: "),
        (
            json!({"parent": {"selector": {"matchLabels": {"tracker.lanyard.dev/t": "a"}}}}),
            "spec.parent.selector: Lanyard sets",
        ),
        (json!({"references": []}), "spec.references: needs"),
        (json!({"references": [chain(), chain()]}), "spec.references[1].name: an earlier"),
        (json!({"onChange": {"restart": {}}}), "spec.onChange: needs exactly one"),
        (json!({"statusCondition": "a b"}), "spec.statusCondition: must be"),
        (hook(json!({"sync": {"url": "ftp://a"}})), "spec.onChange.hook.sync.url: must be"),
        (hook(json!({"sync": {"url": "http://a:b@c"}})), "spec.onChange.hook.sync.url: must be"),
        (hook(json!({"sync": {"timeout": "1h"}})), "spec.onChange.hook.sync.timeout: must be"),
        (hook(json!({"sync": {"caBundle": "YQ=="}})), "spec.onChange.hook.sync.caBundle: must be"),
        (
            hook(json!({"attachments": [{"apiVersion": "v1", "kind": "a/b"}]})),
            "spec.onChange.hook.attachments[0].kind: must be",
        ),
        (
            json!({"onChange": {"setAnnotation": {"key": "a b"}}}),
            "spec.onChange.setAnnotation.key: must be",
        ),
        (
            json!({"onChange": {"setAnnotation": {"key": REVISION}}}),
            "spec.onChange.setAnnotation.key: Lanyard keeps",
        ),
    ];
    for (change, start) in
        references.into_iter().chain(others.map(|(change, start)| (change, start.to_owned())))
    {
        let error = compile(&change).unwrap_err();
        assert!(error.starts_with(&start), "{error}");
    }
}

#[test]
fn the_index_leads_from_a_secret_to_its_own_parents_until_the_last_goes() {
    let (trackers, kind) = ([compile(&json!({})).unwrap()], TypeRef::new("v1", "Secret"));
    let (watch_spec, db) = (WatchSpec::tracked(&kind), ObjectKey::new("", "Secret", "shop", "db"));
    let (mut index, id) = (Index::default(), ObjectId::of(&db));
    index.set_watch_status(&watch_spec, &WatchStatus::Synced { namespaced: true });
    let [orders, other] = [("orders", "db"), ("other", "elsewhere")].map(|(name, secret)| {
        let object = database(name, &json!([secret]));
        index.put_parent(Parent::read(ObjectKey::of(&object), &object, &trackers, &[]));
        ObjectId::of(&ObjectKey::of(&object))
    });
    let linking = parking_lot::RwLock::new(index);
    for id in [orders, other] {
        super::refresh(&linking, id);
    }
    let mut index = linking.into_inner();
    index.take_changes();
    index.put_related(&watch_spec, Related::read(&key(), &secret("db", &json!({}))));
    assert_eq!(index.take_changes().work, [Work::Parent(orders), Work::Related(id)]);

    let is_found = |index: &Index| {
        index
            .get(&Query::Object(kind.clone(), db.clone()))
            .map(|fact| matches!(fact, Fact::Found(_)))
    };
    index.put_probed(id, Fact::Absent);
    assert_eq!(is_found(&index), Some(true), "a late read does not beat the watch");
    index.remove_related(&watch_spec, &db);
    assert_eq!(is_found(&index), None, "leaving the watch is not absence");
    index.remove_parent(orders);
    assert_eq!((index.named(id), index.tally("t").unwrap().parents), (None, 1));
}

#[test]
fn no_copy_of_a_secrets_values_is_kept() {
    let mut object = secret("db", &json!({"password": "bG9uZy1wYXNzd29yZA==", "pin": "NDI="}));
    object["metadata"]["annotations"] = json!({
        crate::api::object::LAST_APPLIED: "{}",
        "kapp.k14s.io/original": r#"{"stringData": {"former": "value"}}"#,
        "raw": "is long-password",
        "encoded": "is bG9uZy1wYXNzd29yZA==",
        "short": "42",
        "other": "42 is by chance",
    });
    let kept = Related::read(&key(), &object).view();
    assert_eq!(kept["metadata"]["annotations"], json!({"other": "42 is by chance"}));
    assert_eq!(kept["data"], Value::Null);
}

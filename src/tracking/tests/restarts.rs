//! What the record of a workload's inputs decides.

use serde_json::{Value, json};

use super::{Model, REVISION, secret};
use crate::{
    api::{Fact, ObjectKey},
    compact::Compact,
    tracking::{Arrears, Parent, PlanMode, Terms},
};

const INPUTS: &str = "inputs.lanyard.dev/t";

fn deployment(secrets: &Value) -> Model {
    let exemption = "!has(input.metadata.annotations)";
    let tracker = json!({
        "parent": {"apiVersion": "apps/v1", "kind": "Deployment"},
        "references": [{"name": "login", "paths": ["$.spec.secrets[*]"], "restartWhen": exemption}],
        "onChange": {"setAnnotation": null, "restart": {}},
    });
    let mut model = Model::new(&tracker, secrets);
    let own = json!({"apiVersion": "apps/v1", "kind": "Deployment", "spec": {"template": {}}});
    json_patch::merge(&mut model.object, &own);
    model.reconcile();
    model
}

impl Model {
    /// Changes a Secret without running the loop.
    fn store(&mut self, object: Value) {
        self.others.insert(ObjectKey::of(&object), Fact::Found(object));
    }

    /// Admits an update. Returns whether that stamped.
    fn update(&mut self, change: &Value) -> bool {
        let old = self.object.clone();
        json_patch::merge(&mut self.object, change);
        let parent: Parent = self.parent();
        let (stored, released) = (
            parent.inherited_metadata(&old),
            parent.released(Compact::of(&self.object).view(), Compact::of(&old).view()),
        );
        let mode = PlanMode::Release {
            trackers: &released,
            old: &parent,
            now: jiff::Timestamp::UNIX_EPOCH,
        };
        let terms = Terms { key: &self.key, stored: &stored, mode, arrears: &Arrears::default() };
        let plan = parent.plan(terms, &self.resolve(), |_| true);
        json_patch::merge(&mut self.object, &stored.patch_to(&plan.managed).unwrap_or(json!({})));
        plan.managed.stamps != stored.stamps
    }
}

#[test]
fn the_stored_format_is_stable() {
    let mut model = deployment(&json!(["db", "late", "quiet", {"name": "none", "optional": true}]));
    let mut quiet = secret("quiet", &json!({"a": "1"}));
    quiet["metadata"]["annotations"] = json!({"a": "b"});
    model.store(quiet);
    assert!(!model.put("db", &json!({"a": "1"})));
    assert_eq!(
        model.annotation(INPUTS),
        "v1.d0497f9f,98a1e97da053=09db09f26ee0,9f284a7035ad=awaited,f06b01c92d46=exempt"
    );
}

#[test]
fn a_revision_without_a_record_gets_one_and_restarts_only_for_a_change() {
    let mut model = deployment(&json!(["db"]));
    model.put("db", &json!({"a": "1"}));
    let (recorded, stale) = (model.object.clone(), model.annotation(INPUTS));
    model.object["metadata"]["annotations"].as_object_mut().unwrap().remove(INPUTS);
    let unrecorded = model.object.clone();
    assert!(!model.reconcile() && model.object == recorded);
    model.object = unrecorded;
    assert!(model.put("db", &json!({"a": "2"})));
    // As after a time under a release that advances only the revision.
    model.object["metadata"]["annotations"][INPUTS] = stale;
    assert!(!model.reconcile());
}

#[test]
fn an_awaited_input_restarts_only_pods_that_have_started() {
    let running = json!({"observedGeneration": 1, "replicas": 1, "updatedReplicas": 1, "availableReplicas": 1});
    let only_old_pods = json!({"observedGeneration": 1, "replicas": 2, "updatedReplicas": 1, "availableReplicas": 1});
    for (status, expected) in [(json!({}), false), (only_old_pods, false), (running, true)] {
        let mut model = deployment(&json!([{"name": "db", "key": "a"}]));
        model.object["status"] = status;
        assert!(!model.put("db", &json!({"other": "1"})));
        assert_eq!(model.put("db", &json!({"a": "1"})), expected);
        assert!(model.put("db", &json!({"a": "2"})));
    }
}

#[test]
fn a_release_takes_an_owed_restart_along_and_another_edit_leaves_it_owed() {
    let mut model = deployment(&json!(["db"]));
    model.put("db", &json!({"a": "1"}));
    let image = |tag: u32| json!({"spec": {"template": {"image": tag}}});
    assert!(!model.update(&image(1)), "nothing is owed");
    model.store(secret("db", &json!({"a": "2"})));
    assert!(model.update(&image(2)) && !model.reconcile());

    model.store(secret("db", &json!({"a": "3"})));
    model.store(secret("more", &json!({"a": "1"})));
    assert!(!model.update(&json!({"spec": {"secrets": ["db", "more"]}})) && model.reconcile());

    // An operator would take a stamp off again.
    model.object["metadata"]["ownerReferences"] = json!([{"controller": true}]);
    model.object["spec"]["template"] = json!({});
    model.store(secret("db", &json!({"a": "4"})));
    let before = model.annotation(REVISION);
    assert!(!model.update(&image(3)) && !model.reconcile() && model.annotation(REVISION) != before);
}

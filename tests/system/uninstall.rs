//! `lanyard uninstall`

use serde_json::{Value, json};

use crate::support::{
    Answer, Cluster, Hook, Lanyard, Shop, assert_contains, eventually_eq,
    objects::{self, STAMP, readiness, widget, with},
    wait_until,
};

#[test]
fn it_leaves_nothing_but_stamps_and_releases_parents_that_hold_the_finalizer() {
    let hook = Hook::start(|_, _| Answer::Json(json!({})));
    let endpoints =
        json!({"sync": {"url": hook.url("sync")}, "finalize": {"url": hook.url("finalize")}});
    let references = json!([{"name": "login", "paths": ["$.spec.secrets[*]"], "whenDeleted": "Deny", "addLabels": {"added": "yes"}}]);
    let spec = json!({"references": references, "statusCondition": "Ready", "onChange": {"hook": endpoints}});
    let mut shop = Shop::with_widgets(Cluster::start(), &spec);
    let (stamped, db) = shop.add_pair("orders", "db");
    shop.rotate(&db, "two");
    wait_until("the stamp", || shop.stamp(&stamped).is_some());
    let own = json!({"metadata": {"labels": {"mine": "yes"}}});
    let [living, stuck] = ["living", "stuck"]
        .map(|name| shop.cluster.create(&with(widget(name, &["db"]), &own)).ok());
    for parent in [&living, &stuck] {
        eventually_eq(|| readiness(&shop.cluster.get(parent)), &"True Reconciled");
    }
    shop.cluster.delete(&stuck).ok();
    shop.cluster.problem_with("widgets", "clean-up is not finished");
    let kubeconfig = shop.cluster.path("kubeconfig");
    let uninstall = |more: &[&str]| {
        Lanyard::command(&[&["uninstall", "--kubeconfig", &kubeconfig], more].concat(), "")
    };
    let refused = uninstall(&[]);
    assert_eq!((refused.code, refused.stdout.as_str()), (Some(2), ""));
    assert_contains(&refused.stderr, "Lanyard is still running");

    let misplaced = uninstall(&["-n", "elsewhere"]);
    assert_contains(&misplaced.stderr, "installed in lanyard-system, not in elsewhere");

    shop.lanyard.kill();
    let state = || [&stamped, &db, &living, &stuck].map(|object| shop.cluster.get(object));
    let (before, plan) = (state(), uninstall(&["--dry-run", "--crds"]).ok());
    assert_eq!(state(), before);
    assert_contains(&plan, "cleaned Widget shop/stuck, which will not be finalized (dry run)");
    assert!(plan.starts_with("deleted MutatingWebhookConfiguration lanyard"), "{plan}");
    // Without its record, it has to search.
    let record = objects::in_namespace(
        "lanyard-system",
        objects::config_map("lanyard-record", &Value::Null),
    );
    let kept = shop.cluster.get(&record);
    shop.cluster.delete(&record).ok();
    let cleaned = |text: &str| {
        text.lines()
            .filter(|line| line.starts_with("cleaned"))
            .map(str::to_owned)
            .collect::<std::collections::BTreeSet<_>>()
    };
    assert_eq!(cleaned(&uninstall(&["--dry-run"]).ok()), cleaned(&plan));
    shop.cluster.store_unreviewed(&with(record, &json!({"data": kept["data"]})));

    assert_eq!(uninstall(&["--crds"]).ok(), plan.replace(" (dry run)", ""));
    let [stamped, db, living, stuck] = state();
    assert_eq!(
        (&stuck["code"], &living["metadata"]["labels"]),
        (&json!(404), &own["metadata"]["labels"])
    );
    assert_eq!(living["status"]["conditions"], json!([]));
    assert!(objects::annotation(&stamped, STAMP).is_some() && objects::labels(&db).is_empty());
    for mut object in [stamped, db, living] {
        object["metadata"]["managedFields"].take();
        assert!(!object.to_string().contains("lanyard.dev"), "{object}");
    }
    let kinds = "secrets,configmaps,leases,mutatingwebhookconfigurations,validatingwebhookconfigurations,crds";
    let left =
        || shop.cluster.kubectl(&["-n", "lanyard-system", "get", kinds, "-o", "name"], "").ok();
    wait_until("the CRDs to go", || !left().contains("lanyard"));
    assert_eq!(uninstall(&["--crds"]).ok(), "");
}

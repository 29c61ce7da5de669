//! Every form of match condition that Lanyard generates. CI also runs this on the oldest Kubernetes.
//!
//! With Lanyard stopped, a write fails exactly if the API server's own evaluation sends it to a
//! fail-closed webhook. A condition that the API server cannot evaluate fails with another message.

use serde_json::{Value, json};

use crate::support::{
    Cluster, Shop, TRACKER_FILE, assert_contains, collection_path, object_path,
    objects::{
        self, config_map, database, deployment, in_namespace, labels, policy, rule, secret, with,
    },
    wait_until,
};

const MERGE: (&str, &str) = ("content-type", "application/merge-patch+json");

fn start() -> Cluster {
    let cluster = Cluster::start();
    if let Ok(version) = std::env::var("LANYARD_KUBERNETES_VERSION") {
        assert_contains(cluster.get_path("/version")["gitVersion"].as_str().unwrap(), &version);
    }
    cluster
}

/// A write, which is only tried unless it is `for_real`.
#[derive(Debug)]
struct Write {
    method: &'static str,
    path: String,
    user: Option<&'static str>,
    body: Value,
}

impl Write {
    fn create(object: Value) -> Self {
        let path = collection_path(&object) + "?dryRun=All";
        Self { method: "POST", path, user: None, body: object }
    }

    fn patch(object: &Value, subresource: &str, body: Value) -> Self {
        let path = format!("{}{subresource}?dryRun=All", object_path(object));
        Self { method: "PATCH", path, user: None, body }
    }

    fn delete(path: String, options: &Value) -> Self {
        let body = with(json!({"dryRun": ["All"]}), options);
        Self { method: "DELETE", path, user: None, body }
    }

    fn for_real(self) -> Self {
        Self { path: self.path.replace("?dryRun=All", ""), ..self }
    }

    fn by(self, user: &'static str, manager: &str) -> Self {
        let separator = if self.path.contains('?') { '&' } else { '?' };
        let path = format!("{}{separator}fieldManager={manager}", self.path);
        Self { path, user: Some(user), ..self }
    }

    /// Returns why it failed, if it did.
    fn failure(&self, cluster: &Cluster) -> Option<String> {
        let mut headers = Vec::from_iter((self.method == "PATCH").then_some(MERGE));
        if let Some(user) = self.user {
            headers.extend([("impersonate-user", user), ("impersonate-group", "system:masters")]);
        }
        let reply = cluster.send(self.method, &self.path, &headers, &self.body);
        (!reply.is_ok()).then(|| reply.message().to_owned())
    }
}

/// Each of `denied` gets its denial, and in an outage fails. Each of `passing` passes even then.
fn assert_split(shop: &mut Shop, denied: &[(Write, &str)], passing: &[Write]) {
    for (write, denial) in denied {
        wait_until(denial, || write.failure(&shop.cluster).is_some_and(|it| it.contains(denial)));
    }
    shop.lanyard.stop();
    for (write, _) in denied {
        let failure = write.failure(&shop.cluster).unwrap_or_default();
        assert!(failure.contains("failed calling webhook"), "{write:?}: {failure}");
    }
    for write in passing {
        assert_eq!(write.failure(&shop.cluster), None, "{write:?}");
    }
}

/// A shop whose policies deny all that they match.
fn denying(cluster: Cluster, specs: &[(&str, Value)]) -> Shop {
    let shop = Shop::on(cluster);
    for (name, spec) in specs {
        let policy = with(policy(name, "false"), &json!({"spec": spec}));
        shop.lanyard.write(&format!("policies/{name}.json"), &policy.to_string());
    }
    shop
}

fn named(rule: Value, name: &str) -> Value {
    with(rule, &json!({"resourceNames": [name]}))
}

#[test]
fn names_exclusions_and_exemptions() {
    let everything = json!({"apiGroups": ["*"], "apiVersions": ["*"], "operations": ["*"], "resources": ["*/*"]});
    let excluded = [
        named(rule("", "secrets"), "spared"),
        with(rule("apps", "deployments/status"), &json!({"apiVersions": ["v1"]})),
        with(rule("", "configmaps"), &json!({"operations": ["CREATE"], "scope": "Namespaced"})),
        with(rule("", "*"), &json!({"scope": "Cluster"})),
    ];
    let broad = json!({"resourceRules": [everything], "excludeResourceRules": excluded, "objectSelector": {"matchLabels": {"broad": "yes"}}});
    let only = |resource, name| json!({"resourceRules": [named(rule("", resource), name)]});
    // Only a mutation sees an object before it has its generated name.
    let failing = json!({"patchType": "JSONPatch", "jsonPatch": {"expression": "[JSONPatch{op: 'add', path: '/a', value: object.data.absent}]"}});
    let specs = [
        ("broad", json!({"matchConstraints": broad})),
        ("named", json!({"matchConstraints": only("secrets", "one")})),
        (
            "generated",
            json!({"matchConstraints": only("configmaps", "gen-"), "compatibility": "Kyverno", "mutations": [failing]}),
        ),
    ];
    let mut shop = denying(start(), &specs);
    let broad = |object| with(object, &json!({"metadata": {"labels": {"broad": "yes"}}}));
    let settings = shop.cluster.create(&broad(config_map("settings", &json!({})))).ok();
    let web = shop.cluster.create(&broad(deployment("web", "db"))).ok();
    shop.start_lanyard();

    let in_system = Write::create(in_namespace("kube-system", secret("one", "x")));
    wait_until("the fail-open twin", || {
        in_system.failure(&shop.cluster).is_some_and(|it| it.ends_with("not named"))
    });
    let generated = json!({"metadata": {"name": null, "generateName": "gen-"}});
    let role = json!({"apiVersion": "rbac.authorization.k8s.io/v1", "kind": "ClusterRole", "metadata": {"name": "a"}});
    let lease = json!({"apiVersion": "coordination.k8s.io/v1", "kind": "Lease", "metadata": {"namespace": "shop", "name": "a"}});
    let own = |manager| {
        Write::create(secret("one", "x"))
            .by("system:serviceaccount:lanyard-system:lanyard", manager)
    };
    let denied = [
        (Write::create(secret("one", "x")), "not named"),
        (own("kubectl"), "not named"),
        (
            Write::create(with(config_map("", &json!({})), &generated)),
            "AdmissionPolicy 'generated' denied",
        ),
        (Write::create(broad(secret("any", "x"))), "not broad"),
        (Write::create(broad(role)), "not broad"),
        (Write::patch(&settings, "", json!({"data": {"a": "b"}})), "not broad"),
        (Write::patch(&web, "", json!({"spec": {"replicas": 2}})), "not broad"),
        (Write::delete(object_path(&web), &json!({})), "not broad"),
    ];
    let passing = [
        in_system,
        own("lanyard"),
        Write::create(secret("two", "x")),
        Write::create(broad(secret("spared", "x"))),
        Write::create(broad(config_map("new", &json!({})))),
        Write::create(broad(objects::namespace("new"))),
        Write::create(broad(lease)),
        Write::patch(&web, "/status", json!({"status": {"replicas": 1}})),
    ];
    assert_split(&mut shop, &denied, &passing);
}

#[test]
fn selectors_on_pod_templates() {
    let requirements = json!([
        {"key": "zone", "operator": "NotIn", "values": ["lab", "test"]},
        {"key": "team", "operator": "Exists"},
        {"key": "legacy", "operator": "DoesNotExist"},
    ]);
    let selector = json!({"matchLabels": {"tier": "web"}, "matchExpressions": requirements});
    let constraints = json!({"resourceRules": [rule("", "pods")], "objectSelector": selector});
    let spec = json!({"matchConstraints": constraints, "expandPodTemplates": true});
    let mut shop = denying(start(), &[("pods", spec)]);
    let labelled = |name: &str, more: Value| {
        let labels = with(json!({"tier": "web", "team": "a"}), &more);
        with(
            deployment(name, "db"),
            &json!({"spec": {"template": {"metadata": {"labels": labels}}}}),
        )
    };
    let cron_job = |metadata: Value| {
        let pod = json!({"restartPolicy": "Never", "containers": [{"name": "a", "image": "a"}]});
        let job = json!({"spec": {"template": {"metadata": metadata, "spec": pod}}});
        json!({"apiVersion": "batch/v1", "kind": "CronJob", "metadata": {"namespace": "shop", "name": "a"}, "spec": {"schedule": "@daily", "jobTemplate": job}})
    };
    let old = shop.cluster.create(&labelled("old", json!({}))).ok();
    shop.start_lanyard();

    let new_template = json!({"spec": {"template": {"spec": {"hostname": "new"}}}});
    let denied = [
        Write::create(labelled("a", json!({}))),
        Write::create(labelled("a", json!({"zone": "live"}))),
        Write::create(cron_job(json!({"labels": {"tier": "web", "team": "a"}}))),
        Write::patch(&old, "", new_template),
    ];
    let passing = [
        Write::create(labelled("a", json!({"tier": "batch"}))),
        Write::create(labelled("a", json!({"tier": null}))),
        Write::create(labelled("a", json!({"zone": "lab"}))),
        Write::create(labelled("a", json!({"team": null}))),
        Write::create(labelled("a", json!({"legacy": ""}))),
        Write::create(cron_job(Value::Null)),
        Write::patch(&old, "", json!({"spec": {"replicas": 2}})),
    ];
    assert_split(&mut shop, &denied.map(|write| (write, "not pods")), &passing);
}

#[test]
fn references_the_guard_and_lanyards_own_writes() {
    const COLLECTOR: &str = "system:serviceaccount:kube-system:generic-garbage-collector";
    let mut shop = Shop::on(start());
    let strict = |name: &str, kind: &str| json!({"name": name, "kind": kind, "paths": [format!("$.spec.{name}")], "whenMissing": "Deny", "whenDeleted": "Deny"});
    let tracker =
        objects::tracker_with(&json!([strict("secret", "Secret"), strict("map", "ConfigMap")]));
    shop.lanyard.write(TRACKER_FILE, &tracker.to_string());
    let cluster = &shop.cluster;
    let parent =
        |name: &str, spec: Value| with(database(name, &["warned"]), &json!({"spec": spec}));
    let owner = json!({"apiVersion": "v1", "kind": "ConfigMap", "name": "owner", "uid": "1"});
    let db = with(secret("db", "x"), &json!({"metadata": {"ownerReferences": [owner]}}));
    let db = cluster.create(&db).ok();
    let map = with(config_map("map", &json!({})), &json!({"binaryData": {"blob": "eA=="}}));
    let map = cluster.create(&map).ok();
    let warned = cluster.create(&secret("warned", "x")).ok();
    let needs =
        json!({"secret": {"name": "db", "key": "password"}, "map": {"name": "map", "key": "blob"}});
    cluster.create(&parent("orders", needs)).ok();
    let leaving = with(
        parent("leaving", json!({})),
        &json!({"metadata": {"finalizers": ["example.com/hold"]}}),
    );
    cluster.create(&leaving).ok();
    cluster.delete(&leaving).ok();
    shop.start_lanyard();

    let cluster = &shop.cluster;
    wait_until("the guard that warns", || {
        let path = object_path(&warned) + "?dryRun=All";
        cluster
            .send("DELETE", &path, &[], &Value::Null)
            .warnings
            .concat()
            .contains("Database shop/orders")
    });
    // Only the webhook for Lanyard's own writes takes it out of `managedFields`.
    wait_until("an own write", || {
        let path = object_path(&warned) + "?dryRun=All&fieldManager=lanyard";
        let account = ("impersonate-user", "system:serviceaccount:lanyard-system:lanyard");
        let marking = json!({"metadata": {"labels": {"lanyard.dev/guarded": "true"}}});
        let written = cluster.send("PATCH", &path, &[MERGE, account], &marking).ok();
        labels(&written).contains_key("lanyard.dev/guarded")
            && !written["metadata"]["managedFields"].to_string().contains("guarded")
    });
    let missing = || json!({"secret": "absent"});
    // A dry run only warns of what is missing.
    let new = parent("new", missing());
    wait_until("the check", || cluster.dry_run(&new).warnings.concat().contains("would be denied"));
    let denied = [
        (Write::create(new).for_real(), "Secret shop/absent does not exist"),
        (Write::delete(object_path(&db), &json!({})), "needed by Database shop/orders"),
        (Write::patch(&db, "", json!({"data": {"password": null}})), "Database shop/orders"),
        (Write::patch(&map, "", json!({"binaryData": null})), "Database shop/orders"),
    ];
    let allowing =
        json!({"metadata": {"annotations": {"lanyard.dev/allow-delete": "true"}}, "data": null});
    let passing = [
        Write::patch(&leaving, "", json!({"spec": missing()})),
        Write::create(parent("new", missing())).by(COLLECTOR, "a"),
        Write::patch(&db, "", json!({"data": {"more": "eA=="}})),
        Write::patch(&db, "", allowing),
        Write::delete(object_path(&db), &json!({})).by(COLLECTOR, "a"),
        Write::delete(object_path(&db), &json!({"preconditions": {"uid": db["metadata"]["uid"]}})),
        Write::delete(collection_path(&db), &json!({})),
    ];
    assert_split(&mut shop, &denied, &passing);
}

#[test]
fn a_policys_own_conditions_hold_in_an_outage() {
    let when = |expression: &str| json!([{"name": "when", "expression": expression}]);
    let unless_admin =
        "!('admins' in request.userInfo.groups) && !request.userInfo.username.startsWith('oncall')";
    let on_maps = json!({"resourceRules": [rule("", "configmaps")]});
    let labelled = "has(object.metadata.labels) && object.metadata.labels['tier'] in ['web'] && size(object) > 0";
    let specs = [
        ("glass", json!({"matchConditions": when(unless_admin)})),
        (
            "typed",
            json!({"matchConditions": when("object.type == 'a/b' && request.namespace != 'lab'")}),
        ),
        ("tier", json!({"matchConstraints": on_maps, "matchConditions": when(labelled)})),
    ];
    let mut shop = denying(start(), &specs);
    shop.start_lanyard();
    let in_tier = |tier: &str| {
        with(config_map("a", &json!({})), &json!({"metadata": {"labels": {"tier": tier}}}))
    };
    let denied = [
        (Write::create(secret("a", "x")), "not glass"),
        (
            Write::create(with(secret("a", "x"), &json!({"type": "a/b"})))
                .by("oncall-ann", "kubectl"),
            "not typed",
        ),
        (Write::create(in_tier("web")), "not tier"),
    ];
    let passing = [
        Write::create(secret("a", "x")).by("oncall-ann", "kubectl"),
        Write::create(in_tier("db")),
        Write::create(config_map("a", &json!({}))),
    ];
    assert_split(&mut shop, &denied, &passing);
}

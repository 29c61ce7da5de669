//! `explain`, `audit` and `secrets` for a user with rights in one namespace.

use std::fs;

use serde_json::{Value, json};

use crate::support::{
    Cluster, Lanyard, Ran, assert_contains,
    objects::{self, database, deployment, policy, secret, with},
    wait_until,
};

struct Tenants {
    folder: Lanyard,
    cluster: Option<Cluster>,
}

impl Tenants {
    /// `viewer` has the rules of the built-in `view`, which leave out Secrets and custom kinds.
    /// `owner` may read Secrets, Deployments and Databases, but not the Namespace.
    fn start() -> Self {
        let cluster = Cluster::start();
        cluster.install_lanyard_crds();
        cluster.install_crd(&objects::crd("Database", "Namespaced"));
        let data = [secret("db", "MARKED"), secret("idle", "MARKED"), deployment("web", "db")];
        for object in [objects::namespace("shop"), objects::tracker(), database("orders", &["db"])]
        {
            cluster.create(&object).ok();
        }
        for object in data {
            cluster.create(&object).ok();
        }
        for line in [
            "rolebinding viewer --clusterrole=system:aggregate-to-view --user=viewer",
            "role owner --verb=get,list --resource=secrets,deployments,databases",
            "rolebinding owner --role=owner --user=owner",
        ] {
            let arguments: Vec<_> =
                ["-n", "shop", "create"].into_iter().chain(line.split(' ')).collect();
            cluster.kubectl(&arguments, "").ok();
        }
        let selector = json!({"matchExpressions": [{"key": "exempt", "operator": "DoesNotExist"}]});
        let selective = |name, on_failure| {
            let spec = json!({"failurePolicy": on_failure, "matchConstraints": {"namespaceSelector": selector}});
            with(policy(name, "true"), &json!({"spec": spec}))
        };
        let params = json!({"spec": {
            "paramKind": {"apiVersion": "v1", "kind": "ConfigMap"},
            "paramRef": {"namespace": "default", "name": "limits", "parameterNotFoundAction": "Deny"},
        }});
        let picky = json!({"spec": {"parent": {"namespaceSelector": selector}}});
        let folder = Lanyard::standalone()
            .with_file("tracker", objects::tracker())
            .with_file("picky", with(objects::tracker(), &picky))
            .with_file("plain", policy("plain", "object.metadata.name != 'idle'"))
            .with_file("blind/a.json", selective("strict", "Fail"))
            .with_file("blind/b.json", selective("lenient", "Ignore"))
            .with_file("blind/c.json", with(policy("limits", "true"), &params))
            .with_file(
                "blind/d.json",
                with(policy("related", "true"), &json!({"spec": {"tracker": "databases"}})),
            );
        let admin = fs::read_to_string(cluster.path("kubeconfig")).unwrap();
        for user in ["viewer", "owner"] {
            folder.write(user, &admin.replace("{token:", &format!("{{as: {user}, token:")));
            wait_until("the role", || {
                let path = "/apis/apps/v1/namespaces/shop/deployments";
                cluster.send("GET", path, &[("impersonate-user", user)], &Value::Null).is_ok()
            });
        }
        Self { folder, cluster: Some(cluster) }
    }

    /// Checks the exit code, and that the output has each of `parts`.
    #[track_caller]
    fn expect(&self, user: &str, line: &str, code: i32, parts: &[&str]) -> Ran {
        let arguments: Vec<_> = line.split(' ').chain(["--kubeconfig", user]).collect();
        let ran = self.folder.run(&arguments, "");
        let printed = format!("{}{}", ran.stdout, ran.stderr);
        assert_eq!(ran.code, Some(code), "{printed}");
        assert!(!printed.contains("MARKED") && !printed.contains("cannot watch"), "{printed}");
        for part in parts {
            assert_contains(&printed, part);
        }
        ran
    }

    #[track_caller]
    fn json(&self, user: &str, line: &str) -> Value {
        let ran = self.expect(user, &format!("{line} -o json"), 0, &["warning: may not list"]);
        serde_json::from_str(&ran.stdout).unwrap()
    }
}

const NO_TRACKERS: &str = "Incomplete: may not list the cluster's Trackers";

#[test]
fn a_tenant_gets_an_answer_for_the_namespace_and_a_line_on_what_could_not_be_read() {
    let mut tenants = Tenants::start();
    explain_answers(&tenants);
    secrets_answers(&tenants);
    audit_answers(&tenants);

    tenants.cluster = None;
    for line in ["explain -n shop secret/db", "secrets -n shop", "audit -n shop -p plain"] {
        tenants.expect("owner", line, 2, &["cannot reach the API server"]);
    }
}

fn explain_answers(tenants: &Tenants) {
    let explain = |user, line: &str, parts: &[&str]| {
        tenants.expect(user, &format!("explain -n shop {line}"), 0, parts);
    };
    let no_pods = "may not list Pod (v1) in the namespace shop";
    let not_elsewhere = "may not list Database (example.com/v1) in the whole cluster";
    explain(
        "viewer",
        "secret/db",
        &["Deployment shop/web", "may not get Secret shop/db", NO_TRACKERS],
    );
    explain("viewer", "deploy/web", &["Names, without a Tracker\n    Secret shop/db", NO_TRACKERS]);
    explain("owner", "secret/idle", &["Searched the namespace shop: Deployment\n", no_pods]);
    explain("owner", "secret/db -p tracker", &["chosen     Database shop/orders", not_elsewhere]);
    explain("owner", "database/orders -p tracker", &["chosen     Secret shop/db"]);
    explain("owner", "database/orders", &["Database shop/orders\n", NO_TRACKERS]);
    for object in ["database/orders", "secret/db"] {
        let no_namespace = "Incomplete: Tracker 'databases': cannot read Namespace";
        explain("owner", &format!("{object} -p picky"), &[no_namespace]);
    }
    assert_eq!(tenants.json("viewer", "explain -n shop secret/db")["exists"], Value::Null);
    tenants.expect("viewer", "explain -n default secret/db", 2, &["is forbidden"]);
}

fn secrets_answers(tenants: &Tenants) {
    let no_secrets = "Incomplete: may not list Secret (v1) in the namespace shop";
    tenants.expect(
        "viewer",
        "secrets -n shop",
        0,
        &["db     ?      ?         Deployment web", no_secrets],
    );
    tenants.expect("viewer", "secrets -n shop --unused", 0, &["0 Secrets", no_secrets]);
    tenants.expect("owner", "secrets -n shop -p tracker", 0, &["Deployment web, Database orders"]);
    tenants.expect("owner", "secrets -n shop --unused", 0, &["no user found", "may not list Pod"]);
    tenants.expect(
        "owner",
        "secrets -n shop -o dot",
        0,
        &["no user found", "warning: may not list Pod"],
    );
    let unused = &tenants.json("owner", "secrets -n shop --unused")["secrets"][0];
    assert_eq!((&unused["name"], &unused["unused"]), (&json!("idle"), &Value::Null));
    tenants.expect("owner", "secrets -A", 2, &["is forbidden"]);
}

fn audit_answers(tenants: &Tenants) {
    let audit = |user, line: &str, code, parts: &[&str]| {
        tenants.expect(user, &format!("audit -n shop{line}"), code, parts).stdout
    };
    let no_policies = "warning: may not list AdmissionPolicy";
    let no_exceptions = "warning: may not list PolicyException";
    let unjudged = "error: no object was judged";
    audit("owner", "", 2, &[no_policies, no_exceptions, unjudged, "give policies with -p"]);
    audit("viewer", " -p plain", 2, &["warning: cannot list Secret", unjudged]);
    let no_namespace = "Database shop/orders: Tracker 'databases': cannot read Namespace";
    audit("owner", " -p picky", 2, &[no_namespace, unjudged]);
    // A policy that lacks a fact neither denies nor passes, whatever its failurePolicy.
    let left_out = [
        "warning: AdmissionPolicy 'strict' did not judge 2 of the secrets: namespaces \"shop\" is forbidden",
        "warning: AdmissionPolicy 'lenient' did not judge 2 of the secrets",
        "warning: AdmissionPolicy 'limits' did not judge 2 of the secrets: configmaps",
        "warning: AdmissionPolicy 'related' judged nothing: it needs Tracker 'databases'",
    ];
    assert_contains(&audit("owner", " -p blind", 2, &left_out), "0 objects: 0 denied");
    let expected = "denied: Secret shop/idle: AdmissionPolicy 'plain' denied request: not plain
2 objects: 1 denied, 0 with warnings; incomplete, for lack of rights\n";
    assert_eq!(audit("owner", " -p blind -p plain", 1, &left_out), expected);
    let report = tenants.json("owner", "audit -n shop -p tracker");
    assert_eq!((&report["errors"], report["unread"].as_array().unwrap().len()), (&json!([]), 3));
    audit("owner", " -p tracker -o junit", 0, &["<skipped message=\"may not list Tracker"]);
    audit(
        "owner",
        " -p tracker -o sarif",
        0,
        &[r#"{"level":"warning","message":{"text":"may not list Tracker"#],
    );
    tenants.expect("owner", "audit -p plain", 2, &["error: may not list Tracker"]);
}

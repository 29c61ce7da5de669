//! Who gets an answer from a Lanyard that registers itself and asks for no client certificate.

use serde_json::{Value, json};

use crate::support::{
    Cluster, Fleet, Lanyard, Shop, assert_contains, curl, eventually_eq,
    objects::{database, in_namespace, policy, review_of, secret, with},
    under_load, wait_until,
};

const REFUSED: &str = "lanyard_refused_calls_total";

/// The status of a made-up review that asks whether the Secret `absent` exists.
fn status(lanyard: &Lanyard, path: &str) -> u16 {
    let review = review_of(&database("made-up", &["absent"])).to_string();
    let (code, reply) = curl(&["--insecure", "--data-binary", &review, &lanyard.url(path)], b"");
    if code == 403 {
        assert_eq!(reply, "Lanyard answers only at the paths in its webhook configurations");
    }
    code
}

#[test]
fn a_made_up_review_is_refused_without_the_token_of_its_own_webhook() {
    let mut shop = Shop::open();
    let Shop { cluster, lanyard } = &mut shop;
    let tracking = cluster.registered_path("validate", "tracking");
    let answer = lanyard.review(&tracking, &review_of(&database("made-up", &["absent"])));
    assert_contains(&answer["warnings"].to_string(), "Secret shop/absent does not exist");

    let guard = cluster.registered_path("validate", "guard");
    let forged = [
        "/validate".to_owned(),
        "/mutate".to_owned(),
        "/validate/tracking".to_owned(),
        "/validate/of-a-later-release".to_owned(),
        guard.replace("guard", "tracking"),
        tracking.replace("validate", "mutate"),
        tracking.replacen('.', ".1", 1),
    ];
    for path in &forged {
        assert_eq!(status(lanyard, path), 403, "{path}");
    }
    assert_eq!(lanyard.metric(REFUSED), 7);
    assert_eq!(lanyard.status_for_large_body("POST", "/validate", 8), 403);
    (0..10).for_each(|_| assert_eq!(status(lanyard, "/validate"), 403));
    assert_eq!(lanyard.log().matches("refused a call").count(), 10);
    assert_eq!(lanyard.metric("lanyard_reviews_total{phase=\"validate\",result=\"error\"}"), 0);

    // A new term has new tokens.
    lanyard.stop();
    lanyard.start();
    wait_until("the replaced token to die", || status(lanyard, &tracking) == 403);
    assert_eq!(status(lanyard, &cluster.registered_path("validate", "tracking")), 200);
    for path in [tracking, guard] {
        assert!(!lanyard.log().contains(path.rsplit_once('.').unwrap().1));
    }
}

#[test]
fn a_replica_that_does_not_register_answers_any_path_and_ignores_its_token() {
    let cluster = Cluster::start();
    let selecting =
        json!({"spec": {"matchConstraints": {"objectSelector": {"matchLabels": {"a": "b"}}}}});
    let policies =
        format!("{}{}", policy("passing", "true"), with(policy("other", "false"), &selecting));
    let lanyard = Lanyard::standalone()
        .with_file("policies/a.json", policies)
        .with_arguments(&["--kubeconfig", &cluster.service_account()])
        .started();
    let review = review_of(&with(secret("a", "x"), &json!({"metadata": {"labels": {"a": "b"}}})));
    assert_contains(&lanyard.review("/validate", &review)["status"].to_string(), "not other");
    // Only this group runs, as it would not for a route that is unknown.
    assert_eq!(lanyard.review("/validate/closed.1.0123", &review)["allowed"], true);
}

/// Takes the tokens off, as a leader of the last release does.
fn register_bare_paths(cluster: &Cluster) {
    for phase in ["mutate", "validate"] {
        let mut stored = cluster.webhook_configuration(phase);
        for entry in stored["webhooks"].as_array_mut().unwrap() {
            let url = &mut entry["clientConfig"]["url"];
            *url = url.as_str().unwrap().rsplitn(3, '.').last().into();
        }
        cluster.patch(&stored, &json!({"webhooks": stored["webhooks"]})).ok();
    }
}

#[test]
fn no_call_fails_across_an_upgrade_from_bare_paths_and_a_change_of_leader_or_key() {
    let strict = policy("named", "object.metadata.name != 'bad'");
    let mut fleet = Fleet::on(Cluster::start(), &["--shutdown-delay", "2s"], &[strict]);
    let leader = fleet.leader();
    let Fleet { replicas, service, cluster, .. } = &mut fleet;
    let ports = [replicas[0].port, replicas[1].port];
    let is_judged = || {
        let reply = cluster.dry_run(&secret("bad", "a"));
        if reply.message().ends_with("not named") { Ok(()) } else { Err(format!("{reply:?}")) }
    };
    let path = || cluster.registered_path("validate", "closed");
    let restart = |replicas: &mut [Lanyard; 2], index: usize| {
        assert_eq!(replicas[index].metric(REFUSED), 0);
        service.route_to(&[ports[1 - index]]);
        replicas[index].stop();
        replicas[index].start();
        service.route_to(&ports);
    };
    wait_until("the policy", || is_judged().is_ok());
    let failures = under_load(is_judged, || {
        register_bare_paths(cluster);
        restart(replicas, 1 - leader);
        assert_eq!(replicas.each_ref().map(|it| status(it, "/validate/closed")), [200; 2]);

        for index in [leader, 1 - leader] {
            let before = path();
            restart(replicas, index);
            wait_until("the next leader's tokens", || path() != before);
        }

        let before = path();
        let key = in_namespace("lanyard-system", secret("lanyard-fingerprint-key", ""));
        let key: Value = with(key, &json!({"stringData": {"key": "k".repeat(32)}}));
        wait_until("the key to be replaced", || {
            cluster.delete(&key).is_ok() && cluster.create(&key).is_ok()
        });
        wait_until("tokens under the new key", || path() != before);
        for replica in replicas.iter() {
            assert_eq!((status(replica, &path()), replica.metric(REFUSED)), (200, 0));
        }
        for replica in replicas.iter() {
            eventually_eq(
                || [&before, "/validate/closed"].map(|it| status(replica, it)),
                &[403; 2],
            );
        }
    });
    assert_eq!(failures, [""; 0]);
}

#[test]
fn a_bare_path_closes_once_the_leader_has_replaced_it() {
    let mut shop = Shop::open();
    shop.lanyard.stop();
    register_bare_paths(&shop.cluster);
    shop.start_lanyard();
    assert_ne!(shop.cluster.registered_path("validate", "tracking"), "/validate/tracking");
    assert_eq!(status(&shop.lanyard, "/validate/tracking"), 200);
    wait_until("the bare path to close", || status(&shop.lanyard, "/validate/tracking") == 403);
}

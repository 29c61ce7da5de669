//! Seeded tests of admission and tracking together.

mod formats;
mod properties;
mod rollout;

use serde_json::{Value, json};

use super::{
    Catalog, Definition, Definitions, Offline, OfflineCluster, Phase, ReviewInput, Submission,
};
use crate::{api::review::UserInfo, tracking::Key};

/// `LANYARD_SEEDS` asks for a longer run.
pub(crate) fn seeds(quick: u64) -> std::ops::Range<u64> {
    0..std::env::var("LANYARD_SEEDS").map_or(quick, |count| count.parse().unwrap())
}

pub(crate) fn catalog(documents: &[Value]) -> Catalog {
    let mut definitions = Definitions::default();
    for document in documents {
        match Definition::read(document).unwrap().unwrap() {
            Definition::Tracker(tracker) => definitions.add_tracker(&tracker).unwrap(),
            Definition::AdmissionPolicy(binding) => definitions.bindings.push(binding),
            Definition::Exception(exception) => definitions.exceptions.push(exception),
            _ => panic!("only Lanyard's own kinds"),
        }
    }
    Catalog::new(definitions)
}

pub(crate) fn pick<T: Clone>(random: &mut fastrand::Rng, among: &[T]) -> T {
    among[random.usize(..among.len())].clone()
}

#[test]
fn a_policy_that_moves_to_another_webhook_is_still_enforced_in_the_first() {
    let policy = |name: &str, selector: Value| {
        let rule = json!({"apiGroups": [""], "apiVersions": ["v1"], "operations": ["*"], "resources": ["secrets"]});
        let spec = json!({"matchConstraints": {"resourceRules": [rule], "objectSelector": selector}, "validations": [{"expression": "false"}]});
        json!({"apiVersion": "lanyard.dev/v1alpha1", "kind": "AdmissionPolicy", "metadata": {"name": name}, "spec": spec})
    };
    let before = catalog(&[policy("stays", json!({})), policy("moves", json!({}))]);
    let after =
        catalog(&[policy("stays", json!({})), policy("moves", json!({"matchLabels": {"a": "b"}}))]);
    let offline =
        Offline::new(after.succeeding(&before), Key::new(b"key").into(), OfflineCluster::default());
    let secret = json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"labels": {"a": "b"}}});
    let request = Submission::create(secret, &UserInfo::default()).to_request("secrets");
    let input = ReviewInput {
        phase: Phase::Validate,
        route: Some(&super::Route::Closed(String::new())),
        request: &request,
        now: jiff::Timestamp::UNIX_EPOCH,
        allowance: None,
    };
    let findings = offline.decide(input).verdict.findings;
    assert_eq!(
        findings.iter().map(|finding| &finding.source).collect::<Vec<_>>(),
        ["stays", "moves"]
    );
}

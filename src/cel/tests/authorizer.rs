//! What an expression asks of an authorizer.

use std::cell::RefCell;

use serde_json::{Value as Json, json};

use super::budget;
use crate::cel::{
    AccessCheck, AccessDecision, AccessTarget, Activation, Authorizer, Env, ResourceAttributes,
    ServiceAccount, Type, Value,
};

/// Allows reading, and remembers what it was asked.
#[derive(Default)]
struct Recorder(RefCell<Vec<AccessCheck>>);

impl Authorizer for Recorder {
    fn authorize(&self, check: &AccessCheck) -> AccessDecision {
        self.0.borrow_mut().push(check.clone());
        AccessDecision {
            allowed: check.verb == "get",
            reason: format!("asked to {}", check.verb),
            error: (check.verb == "fail").then(|| "no answer".to_owned()),
        }
    }

    fn request_resource(&self) -> ResourceAttributes {
        ResourceAttributes {
            resource: "secrets".into(),
            namespace: "shop".into(),
            name: "db".into(),
            ..ResourceAttributes::default()
        }
    }
}

fn env() -> Env {
    let mut env = Env::new();
    env.declare("authorizer", Type::authorizer());
    env
}

fn ask(source: &str) -> (Result<Json, String>, Vec<AccessCheck>) {
    let (env, recorder) = (env(), Recorder::default());
    let program = env.compile(source, &[]).unwrap();
    let inputs = [Value::Authorizer(&recorder)];
    let result = program.eval(&Activation::new(&env, &inputs), &mut budget());
    let result = result.and_then(|value| value.to_json()).map_err(|error| error.to_string());
    (result, recorder.0.take())
}

#[test]
fn a_resource_check_carries_every_attribute() {
    let (result, checks) =
        ask("authorizer.serviceAccount('ci', 'deployer').group('apps').resource('deployments')
            .subresource('scale').namespace('shop').name('web')
            .fieldSelector('a=b').labelSelector('c=d').check('get').allowed()");
    assert_eq!(result, Ok(json!(true)));
    let expected = AccessCheck {
        service_account: Some(ServiceAccount { namespace: "ci".into(), name: "deployer".into() }),
        verb: "get".into(),
        target: AccessTarget::Resource(ResourceAttributes {
            group: "apps".into(),
            resource: "deployments".into(),
            subresource: "scale".into(),
            namespace: "shop".into(),
            name: "web".into(),
            field_selector: "a=b".into(),
            label_selector: "c=d".into(),
        }),
    };
    assert_eq!(checks, [expected]);
}

#[test]
fn the_request_resource_can_be_narrowed() {
    let (result, checks) =
        ask("authorizer.requestResource.name('other').check('delete').allowed()");
    assert_eq!(result, Ok(json!(false)));
    let attributes =
        ResourceAttributes { name: "other".into(), ..Recorder::default().request_resource() };
    assert_eq!(checks[0].target, AccessTarget::Resource(attributes));
    assert_eq!(checks[0].service_account, None);
}

#[test]
fn a_decision_has_a_reason_and_may_have_an_error() {
    let (result, checks) = ask("['get', 'fail'].map(verb, authorizer.path('/healthz').check(verb))
            .map(d, [d.reason(), string(d.errored()), d.error()])");
    assert_eq!(
        result,
        Ok(json!([["asked to get", "false", ""], ["asked to fail", "true", "no answer"]]))
    );
    assert_eq!(checks[0].target, AccessTarget::Path("/healthz".into()));
}

#[test]
fn a_third_check_is_too_costly_and_is_never_asked() {
    let (result, checks) = ask("[1, 2, 3].all(n, authorizer.path('/').check('get').allowed())");
    assert_eq!(result.unwrap_err(), "operation cancelled: actual cost limit exceeded");
    assert_eq!(checks.len(), 2);
}

#[test]
fn a_malformed_check_fails() {
    for (source, error) in [
        ("authorizer.path(' ')", "path must not be empty"),
        ("authorizer.group('').resource('')", "resource must not be empty"),
        ("authorizer.serviceAccount('A', 'b')", "Invalid service account namespace"),
        ("authorizer.serviceAccount('a', 'B')", "Invalid service account name"),
    ] {
        assert_eq!(ask(source).0.unwrap_err(), error);
    }
}

#[test]
fn the_request_resource_is_a_part_of_the_authorizer() {
    let source = "authorizer.requestResource";
    assert!(env().compile(source, &[Type::resource_check()]).unwrap().reads("authorizer"));
    let error = env().without("authorizer").compile(source, &[]).unwrap_err();
    assert_eq!(error.message, "undeclared reference to 'authorizer' (in container '')");
}

//! The plain CEL of a translation, against the functions that match and query at run time.

use serde_json::{Value, json};

use super::{
    classic::{cluster_policy, deny_if},
    items, pod, results, stream, text,
};
use crate::support::{
    Lanyard,
    objects::{policy, rule, with},
};

/// Valid Pods, in each of which a field is absent or has one of a few values.
pub(super) fn pods(count: usize) -> Vec<Value> {
    let mut random = fastrand::Rng::with_seed(24);
    let mut pick = |choices: Value| random.choice(items(&choices)).unwrap().clone();
    let mut one = |index| {
        let containers = ["a", "b"].map(|name| {
            let context = json!({
                "runAsNonRoot": pick(json!([null, true, false])),
                "runAsUser": pick(json!([null, 0, 1000])),
                "capabilities": pick(json!([null, {"add": ["KILL"]}, {"add": ["*"]}, {"add": ["NET_RAW", "KILL"], "drop": ["ALL"]}])),
            });
            let fields = json!({
                "image": pick(json!(["nginx", "corp/app:1", "corp/app:latest"])),
                "securityContext": pick(json!([null, context, context])),
                "resources": pick(json!([null, {"limits": {"memory": "1Gi"}}, {"limits": {"memory": "64Mi", "cpu": "1"}}])),
                "ports": pick(json!([null, [{"containerPort": 80}], [{"containerPort": 8080}, {"containerPort": 443}]])),
            });
            with(json!({"name": name}), &fields)
        });
        let metadata = json!({
            "name": format!("p{index}"),
            "labels": pick(json!([null, {"app": ""}, {"tier": "5"}, {"corp/team": "x", "tier": "web"}])),
        });
        let volumes = pick(
            json!([null, [{"name": "v", "emptyDir": {}}], [{"name": "v", "hostPath": {"path": "/etc"}}]]),
        );
        let spec = json!({"containers": containers, "volumes": volumes, "hostPID": pick(json!([null, true]))});
        with(pod(), &json!({"metadata": metadata, "spec": spec}))
    };
    (0..count).map(&mut one).collect()
}

/// Rules, each with CEL that is true for the Pods that it must admit.
pub(super) fn rules() -> Vec<(Value, String)> {
    let each = |container: Value| json!({"spec": {"containers": [container]}});
    let patterns = [
        each(json!({"image": "corp/* & !*:latest | ng?nx"})),
        each(json!({"(image)": "*:latest", "resources": {"limits": {"memory": "<=512Mi"}}})),
        each(json!({"=(securityContext)": {"=(runAsUser)": ">0", "X(capabilities)": "null"}})),
        each(
            json!({"=(securityContext)": {"(runAsNonRoot)": false, "runAsUser": 1000}, "image": "corp*"}),
        ),
        each(json!({"=(ports)": [{"containerPort": "1-1024"}]})),
        each(json!({"=(securityContext)": {"=(capabilities)": {"add": ["KILL | CHOWN"]}}})),
        json!({"spec": {"^(containers)": [{"image": "corp/*", "resources": {"limits": {"cpu": "?*"}}}]}}),
        json!({"spec": {"containers": [{"<(image)": "nginx"}], "hostPID": "true"}}),
        json!({"(spec)": {"(volumes)": [{"hostPath": {"path": "/e*"}}]}, "metadata": {"labels": {"tier": ">3 | web"}}}),
        json!({"metadata": {"=(labels)": {"X(corp/*)": "null", "=(a*)": "?*"}}}),
    ];
    let conditions = json!([
        ["spec.containers[].securityContext.capabilities.add[]", "AnyNotIn", ["KILL"]],
        ["spec.containers[].securityContext.capabilities.add[]", "AllIn", ["NET_*", "CHOWN"]],
        ["spec.[initContainers, containers][].ports[].containerPort | length(@)", "GreaterThan", 2],
        [
            "spec.containers[?securityContext.runAsUser == `0` || !(resources.limits)] | length(@)",
            "Equals",
            1
        ],
        ["spec.containers[].image.contains(@, 'latest')", "AnyIn", [true]],
        ["spec.volumes[?hostPath].name", "AllNotIn", ["w"]],
        ["spec.volumes[].name || ''", "AnyIn", [""]],
        ["spec.hostPID || `false`", "NotEquals", true],
        ["metadata.labels.app || 'none'", "Equals", "none"],
        ["metadata.labels.tier", "AnyIn", ["w*"]],
        ["metadata.labels.keys(@)", "AnyIn", ["tier"]],
    ]);
    let of_patterns = patterns.into_iter().map(|pattern| {
        (json!({"validate": {"pattern": pattern}}), format!("!kyverno.violates(object, {pattern})"))
    });
    let of_conditions = items(&conditions).iter().map(|condition| {
        let [path, operator, value] = items(condition) else { panic!("{condition}") };
        let rule =
            deny_if(&format!("{{{{request.object.{}}}}}", text(path)), text(operator), value);
        (rule, format!("!kyverno.compare(jmespath({path}, object), {operator}, {value})"))
    });
    of_patterns.chain(of_conditions).collect()
}

/// For each object, the numbers of the rules that deny it.
pub(super) fn denials(policies: &str, objects: &[Value]) -> Vec<Vec<usize>> {
    let of = |result: &Value| {
        let number =
            |finding: &Value| text(&finding["source"]).rsplit('r').next().unwrap().parse().unwrap();
        let mut numbers: Vec<usize> = items(&result["findings"]).iter().map(number).collect();
        numbers.sort_unstable();
        numbers
    };
    results(policies, objects, &[]).iter().map(of).collect()
}

#[test]
fn plain_cel_gives_the_verdicts_of_the_general_functions() {
    let (rules, references): (Vec<_>, Vec<_>) = rules().into_iter().unzip();
    let reference = |(index, expression): (usize, &String)| {
        let spec = json!({"compatibility": "KyvernoClassic", "matchConstraints": {"resourceRules": [rule("", "pods")]}});
        with(policy(&format!("r{index}"), expression), &json!({"spec": spec}))
    };
    let pods = pods(200);
    let expected =
        denials(&stream(&references.iter().enumerate().map(reference).collect::<Vec<_>>()), &pods);
    for index in 0..rules.len() {
        let denied = expected.iter().filter(|numbers| numbers.contains(&index)).count();
        assert!((1..pods.len()).contains(&denied), "rule {index} denies {denied} Pods");
    }
    for options in [&["convert", "-"][..], &["convert", "--native", "-"]] {
        let converted = Lanyard::command(options, &cluster_policy(&rules).to_string()).ok();
        assert!(
            converted.matches("jmespath").count() <= 1 && !converted.contains("kyverno.matches")
        );
        for ((found, expected), pod) in denials(&converted, &pods).iter().zip(&expected).zip(&pods)
        {
            assert_eq!(found, expected, "{options:?} on {pod}");
        }
    }
}

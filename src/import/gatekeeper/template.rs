//! A ConstraintTemplate: the expressions that its constraints share.

use std::collections::HashMap;

use serde::{Deserialize, de::IgnoredAny};
use serde_json::{Value, json};

use super::parameters;
use crate::{
    api::{object, policy::RuleOperation},
    import::{Translation, check_fields, conform_texts, items_mut, spec_of},
    manifest::{FieldError, FieldPath},
};

const TARGET: &str = "admission.k8s.gatekeeper.sh";
const ENGINE: &str = "K8sNativeValidation";
/// Gatekeeper reads the conditions under this name, and not under the plural.
const CONDITIONS: &str = "matchCondition";
const SOURCE_FIELDS: [&str; 6] =
    ["validations", "variables", CONDITIONS, "matchConditions", "failurePolicy", "generateVAP"];

pub(crate) struct Template {
    /// That of its constraints.
    pub(crate) kind: String,
    pub(super) schema: Value,
    pub(super) operations: Vec<RuleOperation>,
    source: Value,
    pub(in crate::import) warnings: Vec<FieldError>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Spec {
    #[serde(rename = "crd")]
    _crd: IgnoredAny,
    targets: Vec<Target>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Target {
    #[serde(rename = "target")]
    name: String,
    code: Vec<Code>,
    operations: Vec<RuleOperation>,
    #[serde(rename = "rego")]
    _rego: IgnoredAny,
    #[serde(rename = "libs")]
    _libs: IgnoredAny,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Code {
    engine: String,
    source: serde_json::Map<String, Value>,
}

impl Template {
    pub(super) fn read(template: &Value) -> Result<Self, FieldError> {
        let targets = FieldPath::of(&["spec", "targets"]);
        let [Target { name, code, mut operations, .. }] = (spec_of::<Spec>(template)?.targets)
            .try_into()
            .map_err(|_| targets.error("needs exactly one target"))?;
        let at = targets.index(0);
        if name != TARGET {
            return Err(at.key("target").error(format!("must be {TARGET}")));
        }
        let Some((index, code)) = code.into_iter().enumerate().find(|(_, it)| it.engine == ENGINE)
        else {
            return Err(at.error(format!("Rego is not supported: add CEL for the engine {ENGINE}")));
        };
        let mut source = Value::from(code.source);
        let at = at.key("code").index(index).key("source");
        check_source(&source, &at)?;
        rename_superseded_variables(&mut source);
        let crd = &template["spec"]["crd"]["spec"];
        let kind = object::text(&crd["names"]["kind"]).to_owned();
        if kind.to_lowercase() != object::name(template) {
            let cause = "must be the template's name, but for its case";
            return Err(FieldPath::of(&["spec", "crd", "spec", "names", "kind"]).error(cause));
        }
        if operations.is_empty() || operations.contains(&RuleOperation::All) {
            // Gatekeeper's webhook is registered for these.
            operations = vec![RuleOperation::Create, RuleOperation::Update];
        }
        let ignored = source.get("matchConditions").map(|_| {
            let cause = format!("has no effect, as in Gatekeeper, which reads `{CONDITIONS}`");
            at.key("matchConditions").error(cause)
        });
        let schema = crd["validation"]["openAPIV3Schema"].clone();
        let mut read = Self { kind, schema, operations, source, warnings: Vec::from_iter(ignored) };
        while let Err(error) = read.check_expressions(template, &at) {
            read.drop_message_expression(error, &at)?;
        }
        Ok(read)
    }

    /// Gatekeeper falls back on `message` if a `messageExpression` does not compile. Returns any
    /// other error.
    fn drop_message_expression(
        &mut self,
        error: FieldError,
        source: &FieldPath,
    ) -> Result<(), FieldError> {
        const FIELD: &str = "messageExpression";
        let is_at = |index| error.path == source.key("validations").index(index).key(FIELD);
        let mut validations = items_mut(&mut self.source, "validations").enumerate();
        let faulty = validations.find(|(index, _)| is_at(*index));
        if faulty.and_then(|(_, validation)| validation.remove(FIELD)).is_none() {
            return Err(error);
        }
        let cause = format!("has no effect, as in Gatekeeper: {}", error.message);
        self.warnings.push(error.path.error(cause));
        Ok(())
    }

    /// Whether Gatekeeper also enforces it through a ValidatingAdmissionPolicy.
    pub(super) fn generates_native_policy(&self) -> bool {
        self.source["generateVAP"] != false
    }

    /// The expressions of an AdmissionPolicy for this `constraint`, which has its defaults.
    pub(super) fn spec_for(&self, constraint: &Value) -> Value {
        let mut spec = json!({
            "matchConditions": self.source[CONDITIONS],
            "variables": self.source["variables"],
            "validations": self.source["validations"],
            "failurePolicy": self.source["failurePolicy"],
        });
        conform_texts(&mut spec);
        for validation in items_mut(&mut spec, "validations") {
            // Gatekeeper has no such field.
            validation.remove("reason");
        }
        for variable in items_mut(&mut spec, "variables") {
            if let Some(Value::String(source)) = variable.get_mut("expression")
                && reads_constraint(source)
            {
                let params = parameters::literal(constraint);
                *source = format!("[dyn({params})].map(params,\n{source}\n)[0]");
            }
        }
        let params = parameters::literal(&constraint["spec"]["parameters"]);
        let given = [
            json!({"name": "anyObject", "expression": "object == null ? oldObject : object"}),
            json!({"name": "params", "expression": format!("dyn({params})")}),
        ];
        spec["variables"] = [&given, object::items(&spec["variables"])].concat().into();
        spec
    }

    /// Compiles them without a constraint, so that an error names the template's own field.
    fn check_expressions(&self, template: &Value, source: &FieldPath) -> Result<(), FieldError> {
        let mut spec = self.spec_for(&Value::Null);
        let all = ["*"];
        let rule =
            json!({"apiGroups": all, "apiVersions": all, "resources": all, "operations": all});
        spec["matchConstraints"] = json!({"resourceRules": [rule]});
        let Err(error) = Translation::new(template, &spec) else {
            return Ok(());
        };
        let at = FieldPath::of(&["spec"]);
        let mut places = vec![(at.clone(), source.clone())];
        for (ours, theirs) in [
            ("variables", "variables"),
            ("validations", "validations"),
            ("matchConditions", CONDITIONS),
        ] {
            let count = object::items(&self.source[theirs]).len();
            let added = object::items(&spec[ours]).len() - count;
            places.push((at.key(ours), source.key(theirs)));
            places.extend(
                (0..count).map(|index| {
                    (at.key(ours).index(index + added), source.key(theirs).index(index))
                }),
            );
        }
        let moved = places.iter().rev().find_map(|(from, to)| error.path.moved(from, to));
        Err(moved.unwrap_or_else(|| source.clone()).error(error.message))
    }
}

fn check_source(source: &Value, at: &FieldPath) -> Result<(), FieldError> {
    check_fields(source, at, &SOURCE_FIELDS)?;
    if source.get("variables").is_some_and(|variables| !variables.is_array()) {
        return Err(at.key("variables").error("must be a list"));
    }
    let is_given =
        |variable: &Value| variable["name"] == "params" || variable["name"] == "anyObject";
    match object::items(&source["variables"]).iter().position(is_given) {
        Some(index) => Err(at.key("variables").index(index).key("name").error("is reserved")),
        None => Ok(()),
    }
}

/// In Gatekeeper a name stands for its last definition, wherever it is read. That keeps the name,
/// at the first place where it is written.
fn rename_superseded_variables(source: &mut Value) {
    let variables = object::items(&source["variables"]).to_vec();
    let mut last: HashMap<_, _> =
        variables.iter().map(|it| (object::text(&it["name"]), &it["expression"])).collect();
    for (index, variable) in items_mut(source, "variables").enumerate() {
        let Some(Value::String(name)) = variable.get("name").cloned() else { continue };
        if last.get(name.as_str()).copied() == variable.get("expression") {
            last.remove(name.as_str());
        } else {
            variable.insert("name".to_owned(), format!("{name}_superseded_{index}").into());
        }
    }
}

/// Whether it may use `params`, under which a template's variables find the whole constraint.
fn reads_constraint(source: &str) -> bool {
    let mut names = source.split(|mark: char| !mark.is_alphanumeric() && !"_.?".contains(mark));
    names.any(|name| name.trim_start_matches('?').split('.').next() == Some("params"))
}

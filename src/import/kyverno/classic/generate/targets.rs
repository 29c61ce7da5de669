//! What a rule generates: its `data`, `clone`, `cloneList` or `foreach`.

use serde::{Deserialize, de::IgnoredAny};
use serde_json::{Value, json};

use super::Translator;
use crate::{
    api::TypeRef,
    import::kyverno::{
        classic::{
            conditions::{Conditions, OnError},
            context::LoopSpec,
            scope::Scope,
            spec::{Entry, Presence, Requirement, Selector},
            template::{constant, parse},
        },
        generate::known::{KnownKinds, drop_unknown_fields, is_namespaced},
        kinds::Kind,
        logic::{FLATTEN, Logic, bind, comprehension, enclose, quote},
    },
    manifest::{FieldError, FieldPath},
};

/// A rule's `generate`, or an item of its `foreach`.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
pub(super) struct Generate {
    api_version: String,
    kind: String,
    namespace: String,
    name: String,
    data: Value,
    clone: Source,
    clone_list: Sources,
    foreach: Vec<Self>,
    list: String,
    context: Vec<Entry>,
    preconditions: Value,
    pub(super) synchronize: bool,
    #[serde(rename = "generateExisting")]
    pub(super) covers_existing: Option<bool>,
    #[serde(rename = "orphanDownstreamOnPolicyDelete")]
    _orphan: Option<IgnoredAny>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Source {
    namespace: String,
    name: String,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Sources {
    namespace: String,
    kinds: Vec<String>,
    selector: Selector,
}

/// Objects of one kind.
pub(super) struct Target {
    pub(super) kind: TypeRef,
    /// CEL for where they go, and for the list of them.
    pub(super) namespace: String,
    pub(super) objects: String,
    pub(super) at: FieldPath,
}

impl Translator<'_> {
    pub(super) fn targets(&self, scope: &mut Scope) -> Result<Vec<Target>, FieldError> {
        let at = self.at.key("generate");
        if self.generate.foreach.is_empty() {
            return self.pattern(scope, &self.generate, &at);
        }
        let reads_index = self.rule.generate.to_string().contains("elementIndex");
        let mut targets = Vec::new();
        for (index, each) in self.generate.foreach.iter().enumerate() {
            let at = at.key("foreach").index(index);
            let spec = LoopSpec {
                list: &each.list,
                context: &each.context,
                nesting: 0,
                reads_index,
                is_lenient: false,
            };
            let entered = scope.enter(&spec, &at)?;
            let at_preconditions = at.key("preconditions");
            let applies = scope.conditions(
                &Conditions::read(&each.preconditions, &at_preconditions)?,
                OnError::Fail,
            );
            let applies = applies.map_err(|cause| at_preconditions.error(cause))?;
            for mut target in self.pattern(scope, each, &at)? {
                if applies != Logic::Fixed(true) {
                    target.objects = format!("{} ?\n{} : []", applies.grouped(), target.objects);
                }
                let body = entered
                    .locals
                    .iter()
                    .rfold(target.objects, |body, (name, value)| bind(name, value, &body));
                let form = if reads_index { "transformList" } else { "map" };
                target.objects =
                    comprehension(&entered.list, form, &entered.names, &[body]) + FLATTEN;
                targets.push(target);
            }
            scope.names.truncate(entered.outer_names);
        }
        Ok(targets)
    }

    /// What `data`, `clone` or `cloneList` makes.
    fn pattern(
        &self,
        scope: &mut Scope,
        spec: &Generate,
        at: &FieldPath,
    ) -> Result<Vec<Target>, FieldError> {
        let Generate { data, clone, clone_list, .. } = spec;
        let mut text = |text: &str, at: FieldPath| {
            scope.text(&parse(text)).map(|it| it.text).map_err(|cause| at.error(cause))
        };
        let namespace = text(&spec.namespace, at.key("namespace"))?;
        let target = |kind: TypeRef, objects| {
            if spec.namespace.is_empty() && is_namespaced(&kind) == Some(true) {
                return Err(at.key("namespace").error(format!("is needed for a {}", kind.kind)));
            }
            Ok(Target { kind, namespace: namespace.clone(), objects, at: at.clone() })
        };
        let sources = |function: &str, kind: &TypeRef, from: &str, which: String| {
            enclose(
                function,
                &[quote(&kind.api_version), quote(&kind.kind), from.to_owned(), which],
                ")",
            )
        };
        let forms = [!data.is_null(), !clone.name.is_empty(), !clone_list.kinds.is_empty()];
        if forms.into_iter().filter(|is_given| *is_given).count() > 1 {
            return Err(at.error("takes only one of `data`, `clone` and `cloneList`"));
        } else if !clone_list.kinds.is_empty() {
            let at = at.key("cloneList");
            let from = text(&clone_list.namespace, at.key("namespace"))?;
            let selection = selection(scope, clone_list.selector.clone());
            let (selector, is_chosen) =
                selection.map_err(|cause| at.key("selector").error(cause))?;
            let copies = |kind: &String| {
                let kind = Kind::parse(kind).and_then(|it| self.kinds.named(&it));
                let kind = kind.map_err(|cause| at.key("kinds").error(cause))?;
                let mut found =
                    sources("resource.CloneList(", &kind, &from, quote(&selector.to_string()));
                if is_chosen != Logic::Fixed(true) {
                    found = comprehension(&found, "filter", "found", &[is_chosen.to_string()]);
                }
                target(kind, enclose("kyverno.copy(", &[found, namespace.clone()], ")"))
            };
            return clone_list.kinds.iter().map(copies).collect();
        }
        if let Some((field, _)) =
            [("kind", &spec.kind), ("name", &spec.name)].iter().find(|it| it.1.is_empty())
        {
            return Err(at.key(field).error("is missing"));
        }
        let kind = spec.type_ref(&self.kinds).map_err(|cause| at.key("kind").error(cause))?;
        let name = text(&spec.name, at.key("name"))?;
        let copy =
            |original| enclose("kyverno.copy(", &[original, namespace.clone(), name.clone()], ")");
        let objects = if clone.name.is_empty() {
            let written = match placed(spec) {
                Some(object) => scope.source(&object).map(|object| enclose("[", &[object], "]")),
                None => scope.source(data).map(copy),
            };
            written.map_err(|cause| at.key("data").error(cause))?
        } else {
            let from = text(&clone.namespace, at.key("clone").key("namespace"))?;
            copy(sources(
                "resource.Clone(",
                &kind,
                &from,
                text(&clone.name, at.key("clone").key("name"))?,
            ))
        };
        Ok(vec![target(kind, objects)?])
    }
}

impl Generate {
    fn type_ref(&self, kinds: &KnownKinds) -> Result<TypeRef, String> {
        if [&self.api_version, &self.kind].iter().any(|it| it.contains("{{")) {
            Err("a variable in `apiVersion` or `kind` is not supported".to_owned())
        } else if self.api_version.is_empty() {
            kinds.named(&Kind::parse(&self.kind)?)
        } else {
            Ok(TypeRef::new(&self.api_version, &self.kind))
        }
    }

    pub(super) fn drop_unknown_fields(
        &mut self,
        kinds: &KnownKinds,
        at: &FieldPath,
        warnings: &mut Vec<FieldError>,
    ) {
        if let Ok(kind) = self.type_ref(kinds) {
            warnings.extend(drop_unknown_fields(&kind, &mut self.data, &at.key("data")));
        }
        for (index, each) in self.foreach.iter_mut().enumerate() {
            each.drop_unknown_fields(kinds, &at.key("foreach").index(index), warnings);
        }
    }
}

/// A reference's selector is constant. So it only asks for a label whose value has a variable, and a
/// condition on the object `found` does the rest.
fn selection(scope: &mut Scope, mut selector: Selector) -> Result<(Value, Logic), String> {
    let mut tests = Vec::new();
    for (key, value) in selector.match_labels.extract_if(.., |_, value| value.contains("{{")) {
        let label = format!("found.metadata.labels[{}]", quote(&key));
        tests.push(Logic::compare(&label, "==", &scope.text(&parse(&value))?.text));
        selector.match_expressions.push(Requirement {
            key,
            operator: Presence::Exists,
            values: Vec::new(),
        });
    }
    let selector = constant(&json!(selector))
        .ok_or("a variable is supported only as a value in `matchLabels`")?;
    Ok((selector, Logic::all(tests)))
}

/// The `data` with its name and namespace. `None` if it or its `metadata` is a variable.
fn placed(Generate { data, name, namespace, .. }: &Generate) -> Option<Value> {
    let mut object = data.clone();
    let metadata = json!({"name": name, "namespace": Some(namespace).filter(|it| !it.is_empty())});
    json_patch::merge(
        &mut object,
        &json!({"apiVersion": null, "kind": null, "metadata": metadata}),
    );
    (!data.is_string() && !data["metadata"].is_string()).then_some(object)
}

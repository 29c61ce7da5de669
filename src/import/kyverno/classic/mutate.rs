//! A rule's `mutate`, as JSON patches. A `patchStrategicMerge` is the operation `merge`.

use serde_json::{Value, json};

use super::{
    super::logic::{Logic, bind, chain, comprehension, enclose, quote},
    conditions::{Conditions, OnError},
    context::LoopSpec,
    references,
    scope::Scope,
    spec::{Mutate, Order},
    template::{Part, parse},
    term::Type,
};
use crate::{
    api::object,
    manifest::{self, FieldError, FieldPath},
};

const TEMPLATE_PATH: &str = "object.kind == 'Pod' ? '' :\n\
    object.kind == 'CronJob' ? '/spec/jobTemplate/spec/template' :\n'/spec/template'";

impl Scope {
    /// Each `foreach` is a mutation of its own, since it sees what those before it did.
    pub(super) fn mutations(
        &mut self,
        mutate: &Mutate,
        reads_index: bool,
        at: &FieldPath,
    ) -> Result<Value, FieldError> {
        let mut sources = Vec::new();
        for (index, each) in mutate.foreach.iter().enumerate() {
            let write = |scope: &mut Self| {
                scope.each_patch(each, 0, reads_index, &at.key("foreach").index(index))
            };
            sources.push(if index == 0 { write(self)? } else { self.with_current_pod(write)? });
        }
        if sources.is_empty() {
            sources.push(self.patch(mutate, at)?);
        }
        Ok(sources
            .iter()
            .map(|it| json!({"patchType": "JSONPatch", "jsonPatch": {"expression": it}}))
            .collect())
    }

    fn each_patch(
        &mut self,
        each: &Mutate,
        nesting: usize,
        reads_index: bool,
        at: &FieldPath,
    ) -> Result<String, FieldError> {
        let spec = LoopSpec {
            list: &each.list,
            context: &each.context,
            nesting,
            reads_index,
            is_lenient: false,
        };
        let entered = self.enter(&spec, at)?;
        let preconditions = Conditions::read(&each.preconditions, &at.key("preconditions"))?;
        let applies = self.conditions(&preconditions, OnError::Fail);
        let mut applies = applies.map_err(|cause| at.key("preconditions").error(cause))?;
        if entered.element.ty == Type::Any {
            applies = Logic::compare(&entered.element.text, "!=", "null").and(applies);
        }
        let inner = each.foreach.iter().enumerate();
        let inner = inner.map(|(index, it)| {
            self.each_patch(it, nesting + 1, reads_index, &at.key("foreach").index(index))
        });
        let inner = inner.collect::<Result<Vec<_>, _>>()?;
        let patch = if inner.is_empty() { self.patch(each, at)? } else { chain(&inner, "+") };
        self.names.truncate(entered.outer_names);

        let conditions = (applies != Logic::Fixed(true)).then(|| applies.to_string());
        let with_locals = |body| {
            entered
                .locals
                .iter()
                .rfold(body, |body: String, (name, value)| bind(name, value, &body))
        };
        let arguments: Vec<_> = conditions.into_iter().chain([patch]).map(with_locals).collect();
        let patches = comprehension(
            &entered.list,
            if reads_index { "transformList" } else { "map" },
            &entered.names,
            &arguments,
        );
        // A merge moves its element to the front, so going backwards keeps the order.
        let is_backwards = each
            .order
            .as_ref()
            .map_or(each.patch_strategic_merge.is_some(), |it| *it == Order::Descending);
        Ok(format!("{patches}{}.flatten()", if is_backwards { ".reverse()" } else { "" }))
    }

    fn patch(&mut self, mutate: &Mutate, at: &FieldPath) -> Result<String, FieldError> {
        if let [Part::Variable(query)] = &parse(mutate.patches_json6902.trim())[..] {
            let list =
                self.substitute(query).map_err(|cause| at.key("patchesJson6902").error(cause))?;
            let patch = "JSONPatch{op: it.op, from: it.?from.orValue(''), path: it.path, value: it.?value.orValue(null)}";
            // It may be the list, or its text.
            return Ok(comprehension(
                &format!("yaml.parse({})", list.as_text().text),
                "map",
                "it",
                &[patch.to_owned()],
            ));
        }
        let operations = match (&mutate.patch_strategic_merge, mutate.patches_json6902.as_str()) {
            (Some(patch), _) => vec![
                self.merge(patch).map_err(|cause| at.key("patchStrategicMerge").error(cause))?,
            ],
            (None, "") => {
                return Err(
                    at.error("needs one of `patchStrategicMerge`, `patchesJson6902` and `foreach`")
                );
            }
            (None, text) => {
                self.operations(text).map_err(|cause| at.key("patchesJson6902").error(cause))?
            }
        };
        Ok(enclose("[", &operations, "]"))
    }

    fn merge(&mut self, patch: &Value) -> Result<String, String> {
        let target =
            if self.has_controllers { self.variable("podPath", TEMPLATE_PATH) } else { quote("") };
        let value = self.source(&references::resolve(patch)?)?;
        Ok(enclose(
            "JSONPatch{op: 'merge', ",
            &[format!("path: {target}"), format!("value: {value}")],
            "}",
        ))
    }

    /// Kyverno pastes the variables into the text and then reads it as YAML. Here it is read first, so
    /// that no value can add an operation.
    fn operations(&mut self, text: &str) -> Result<Vec<String>, String> {
        let outer_names = self.names.len();
        let mut yaml = String::new();
        for part in parse(text) {
            match part {
                Part::Text(text) => yaml.push_str(&text),
                Part::Variable(query) => {
                    let value = self.substitute(&query)?;
                    let is_quoted = yaml.ends_with(['"', '\'']);
                    let name = format!("lanyardVariable{}_", self.names.len());
                    yaml.push_str(&name);
                    self.names.push((name, if is_quoted { value.as_text() } else { value }));
                }
            }
        }
        let indented = format!("operations:\n {}", yaml.replace('\n', "\n "));
        let documents = manifest::parse_any("", indented.as_bytes()).map_err(|_| "must be YAML")?;
        let mut marked =
            documents.first().map(|it| it.value["operations"].to_string()).unwrap_or_default();
        marked = marked.replace("{{", "\\\\{{");
        for (name, _) in &self.names[outer_names..] {
            marked = marked.replace(name, &format!("{{{{{name}}}}}"));
        }
        let operations = references::resolve(&serde_json::from_str(&marked).unwrap_or_default())?;
        let sources = object::items(&operations).iter().map(|operation| self.operation(operation));
        let sources: Vec<_> = sources.collect::<Result<_, _>>()?;
        self.names.truncate(outer_names);
        if sources.is_empty() {
            Err("must be a list of operations".to_owned())
        } else {
            Ok(sources)
        }
    }

    fn operation(&mut self, operation: &Value) -> Result<String, String> {
        let names = ["add", "remove", "replace", "move", "copy", "test"];
        if !names.contains(&object::text(&operation["op"])) || !operation["path"].is_string() {
            return Err(format!(
                "an operation needs a `path`, and as its `op` one of {}",
                names.join(", ")
            ));
        }
        let mut fields = Vec::new();
        for field in ["op", "from", "path"] {
            if let Some(text) = operation[field].as_str() {
                fields.push(format!("{field}: {}", self.text(&parse(text))?.text));
            }
        }
        if let Some(value) = operation.get("value") {
            fields.push(format!("value: {}", self.source(value)?));
        }
        Ok(enclose("JSONPatch{", &fields, "}"))
    }
}

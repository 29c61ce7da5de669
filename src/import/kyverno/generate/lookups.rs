//! Look-ups, which become references, so that what is generated follows them.

use serde_json::{Value, json};

use super::{
    super::logic::{bind, comprehension, enclose, quote},
    Draft,
    known::is_namespaced,
    rewrite::Place,
    scan,
};
use crate::api::{TypeRef, object};

impl Draft<'_> {
    /// For a call `resource.<function><arguments>`.
    ///
    /// A rule's `clone` and `cloneList` come as `Clone` and `CloneList`. Those take a kind in place of the
    /// plural, and give a list; the last argument of `CloneList` is a selector as JSON text.
    pub(super) fn look_up(
        &mut self,
        function: &str,
        arguments: &str,
        place: &Place,
    ) -> Result<String, String> {
        const FUNCTIONS: [&str; 7] = ["Get", "get", "Find", "List", "list", "Clone", "CloneList"];
        if !FUNCTIONS.contains(&function) {
            return Err(format!("`resource.{function}` is not supported"));
        }
        let kind = self.kind_read_by(function, arguments)?;
        let given = scan::items(arguments).into_iter().skip(2);
        let mut given = given.map(|it| self.rewrite(it, place)).collect::<Result<Vec<_>, _>>()?;
        let is_list = function.eq_ignore_ascii_case("list");
        let last = given.pop_if(|last| !is_list || scan::entries(last).is_some());
        let namespace = match (&given[..], self.home) {
            ([namespace], _) => namespace.clone(),
            ([], Some(home)) => quote(home),
            _ => {
                return Err(format!(
                    "`resource.{function}` needs a namespace, and any labels spelt out"
                ));
            }
        };
        let last = last.as_deref().unwrap_or("{}");
        let namespace = match self.home {
            None => namespace,
            // Spelt out, since a loop can give any name another meaning.
            Some(home)
                if self.is_own_namespace(&namespace) && is_namespaced(&kind) == Some(true) =>
            {
                quote(home)
            }
            Some(home) => {
                return Err(format!(
                    "this policy may read only built-in kinds in the namespace {home}"
                ));
            }
        };
        // With `synchronize`, a copy goes with its source.
        let goes_with_source =
            self.settings.synchronizes && (function == "Clone" || self.copied.contains(arguments));
        let may_lack =
            goes_with_source || function == "Find" || place.is_conditional && function != "Clone";
        if is_list {
            let labels = scan::entries(last).unwrap_or_default().into_iter();
            let labels: Option<Value> =
                labels.map(|(key, value)| Some((key, self.constant(value)?))).collect();
            let labels = labels.ok_or("a list whose labels are computed is not supported")?;
            let items = self.selection(&kind, &namespace, &json!({"matchLabels": labels}))?;
            return Ok(format!("dyn({{'items': {items}}})"));
        } else if function == "CloneList" {
            let selector = scan::string(last).and_then(|it| serde_json::from_str(it).ok());
            return self.selection(
                &kind,
                &namespace,
                &selector.ok_or("the selector is not valid")?,
            );
        }
        let found = self.named(&kind, &namespace, last, may_lack, place)?;
        Ok(match function {
            "Clone" => found,
            "Find" => format!("{found}[?0]"),
            _ if goes_with_source => format!("{found}[?0].orValue({{'items': []}})"),
            _ => format!("{found}[0]"),
        })
    }

    pub(super) fn kind_read_by(
        &mut self,
        function: &str,
        arguments: &str,
    ) -> Result<TypeRef, String> {
        let given = scan::items(arguments).into_iter().take(2);
        let given = given.map(|it| self.rewritten(it)).collect::<Result<Vec<_>, _>>()?;
        let constants: Vec<_> = given.iter().filter_map(|it| self.constant(it)).collect();
        let [api_version, resource] = constants[..] else {
            return Err(format!(
                "`resource.{function}` needs its apiVersion and its resource spelt out"
            ));
        };
        let kind = TypeRef::new(api_version, resource);
        if function.starts_with("Clone") {
            return Ok(kind);
        }
        self.kinds.with_plural(kind.group(), kind.version(), resource)
    }

    pub(super) fn namespace_object(&mut self) -> Result<String, String> {
        if self.parent.is_namespace() {
            return Ok("object".to_owned());
        } else if is_namespaced(&self.parent) == Some(false) {
            return Ok("dyn({})".to_owned());
        }
        let tier = json!({"nameExpression": self.own_namespace()});
        let list = self.refer(&TypeRef::new("v1", "Namespace"), json!({"firstOf": [tier]}))?;
        Ok(format!("{list}[?0].orValue({{}})"))
    }

    /// The CEL for a list that has the object, if it exists.
    fn named(
        &mut self,
        kind: &TypeRef,
        namespace: &str,
        name: &str,
        may_lack: bool,
        place: &Place,
    ) -> Result<String, String> {
        let is_local =
            |local: &String| scan::mentions(namespace, local) || scan::mentions(name, local);
        let has_namespace =
            is_namespaced(kind) != Some(false) && self.constant(namespace) != Some("");
        let is_fixed = [namespace, name].iter().all(|it| self.constant(it).is_some());
        // Kyverno lets a trigger name an object in any namespace.
        let is_far = self.home.is_none()
            && is_namespaced(&self.parent) != Some(false)
            && !is_fixed
            && !self.is_own_namespace(namespace);
        let mut reference = json!({"whenMissing": may_lack.then_some("Allow"), "reach": is_far.then_some("Anywhere")});
        if !place.binders.iter().flat_map(|it| &it.names).any(is_local) {
            let mut tier = json!({});
            let fields = [("name", name)]
                .into_iter()
                .chain(has_namespace.then_some(("namespace", namespace)));
            for (field, text) in fields {
                match self.constant(text) {
                    Some(constant) => tier[field] = constant.into(),
                    None => tier[format!("{field}Expression")] = text.into(),
                }
            }
            reference["firstOf"] = json!([tier]);
            return self.refer(kind, reference);
        }
        // The reference goes through the same loops, for each object that they may ask for.
        let hit =
            enclose("[{", &[format!("'namespace': {namespace}"), format!("'name': {name}")], "}]");
        let hits = place.binders.iter().rfold(hit, |hits, binder| match &binder.names[..] {
            [name] if !binder.is_loop => bind(name, &binder.source, &hits),
            [name] => comprehension(&binder.source, "map", name, &[hits]) + ".flatten()",
            names => {
                comprehension(&binder.source, "transformList", &names.join(", "), &[hits])
                    + ".flatten()"
            }
        });
        reference["expression"] = hits.into();
        let is_in_namespace = has_namespace
            .then(|| format!(" && related_.metadata.namespace == {}", scan::grouped(namespace)));
        let is_it = format!(
            "related_.metadata.name == {}{}",
            scan::grouped(name),
            is_in_namespace.unwrap_or_default()
        );
        Ok(comprehension(&self.refer(kind, reference)?, "filter", "related_", &[is_it]))
    }

    fn selection(
        &mut self,
        kind: &TypeRef,
        namespace: &str,
        selector: &Value,
    ) -> Result<String, String> {
        let is_parent_namespaced = is_namespaced(&self.parent) != Some(false);
        let namespace = match self.constant(namespace) {
            Some("") if !is_parent_namespaced || is_namespaced(kind) == Some(false) => None,
            Some(namespace) if !namespace.is_empty() => Some(namespace),
            None if is_parent_namespaced && self.is_own_namespace(namespace) => None,
            _ => {
                let cause =
                    "a list needs a namespace that is spelt out, or a namespaced trigger's own";
                return Err(cause.to_owned());
            }
        };
        let reference = json!({"namespace": namespace, "selector": selector});
        self.refer(kind, reference)
    }

    /// Adds the reference, unless there is such a one. Returns the CEL for its objects.
    fn refer(&mut self, kind: &TypeRef, mut reference: Value) -> Result<String, String> {
        let text = reference.to_string();
        let is_read =
            |it: &&Value| text.contains(&format!("related.{}", object::text(&it["name"])));
        if let Some(other) =
            self.references.iter().filter(is_read).map(TypeRef::of).find(TypeRef::holds_data)
        {
            return Err(format!(
                "a look-up that depends on a {} is not supported: a reference sees no values",
                other.kind
            ));
        }
        json_patch::merge(&mut reference, &json!(kind));
        reference["sendData"] = kind.is_secret().then_some(true).into();
        let is_same = |known: &&Value| {
            reference.as_object().into_iter().flatten().all(|(field, value)| known[field] == *value)
        };
        if let Some(known) = self.references.iter().find(is_same) {
            return Ok(format!("related.{}", object::text(&known["name"])));
        }
        let word = kind.kind.to_lowercase().replace(|mark: char| !mark.is_ascii_alphabetic(), "");
        let name = format!("{word}{}", self.references.len() + 1);
        reference["name"] = name.as_str().into();
        self.references.push(reference);
        Ok(format!("related.{name}"))
    }
}

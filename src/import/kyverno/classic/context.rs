//! A `context`, and the variables of a `foreach`.

use percent_encoding::percent_decode_str;
use serde_json::Value;

use super::{
    super::logic::{Logic, comprehension, enclose, quote},
    scope::Scope,
    spec::{ApiCall, ConfigMap, Entry, Variable},
    template::{Part, parse},
    term::{Term, Type},
};
use crate::{
    api::schema::built_in,
    manifest::{FieldError, FieldPath},
};

/// A `foreach` that has been entered.
pub(super) struct Loop {
    /// It is empty if the list is null.
    pub(super) list: String,
    pub(super) element: Term,
    /// The element's name, after that of its index if the rule reads that.
    pub(super) names: String,
    /// The entries of its context, each with its source.
    pub(super) locals: Vec<(String, String)>,
    /// How many names the scope had before.
    pub(super) outer_names: usize,
}

/// What a `foreach` has of its own, in a validation and in a mutation alike.
pub(super) struct LoopSpec<'r> {
    pub(super) list: &'r str,
    pub(super) context: &'r [Entry],
    pub(super) nesting: usize,
    pub(super) reads_index: bool,
    /// Whether a missing key counts as an empty list, and not as an error.
    pub(super) is_lenient: bool,
}

impl Scope {
    /// Each entry becomes a variable, which like the entry is evaluated when it is first read.
    pub(super) fn define(&mut self, context: &[Entry], at: &FieldPath) -> Result<(), FieldError> {
        for (index, entry) in context.iter().enumerate() {
            let value = self
                .entry_value(entry)
                .map_err(|cause| at.key("context").index(index).error(cause))?;
            let text = self.variable(&entry.name, &value.text);
            self.names.push((entry.name.clone(), Term::new(text, value.ty)));
        }
        Ok(())
    }

    pub(super) fn enter(
        &mut self,
        spec: &LoopSpec<'_>,
        at: &FieldPath,
    ) -> Result<Loop, FieldError> {
        let (list, item) = self.elements(spec).map_err(|cause| at.key("list").error(cause))?;
        let outer_names = self.names.len();
        let suffix = if spec.nesting == 0 { String::new() } else { spec.nesting.to_string() };
        let element = Term::new(format!("element{suffix}"), item);
        let index = Term::new(format!("elementIndex{suffix}"), Type::Int);
        let names = if spec.reads_index {
            format!("{}, {}", index.text, element.text)
        } else {
            element.text.clone()
        };
        for (name, term) in [("element", &element), ("elementIndex", &index)] {
            self.names.extend(
                [name.to_owned(), format!("{name}{}", spec.nesting)].map(|it| (it, term.clone())),
            );
        }
        let mut locals = Vec::new();
        for (position, entry) in spec.context.iter().enumerate() {
            let value = self
                .entry_value(entry)
                .map_err(|cause| at.key("context").index(position).error(cause))?;
            let name = self.fresh_name(&entry.name);
            self.names.push((entry.name.clone(), Term::new(&name, value.ty)));
            locals.push((name, value.text));
        }
        Ok(Loop { list, element, names, locals, outer_names })
    }

    /// A value that is no list counts as a list of one.
    fn elements(&mut self, spec: &LoopSpec<'_>) -> Result<(String, Type), String> {
        let list = self.bare_query(spec.list, None)?;
        if let Some(item) = list.ty.item() {
            let is_strict = !spec.is_lenient && list.settled().ty != Type::Any;
            return Ok((if is_strict { list.text.clone() } else { list.or("[]") }, item.clone()));
        }
        Ok((self.bare_query(&format!("to_array({})", spec.list), None)?.text, Type::Any))
    }

    /// A query that is not between braces.
    fn bare_query(&mut self, query: &str, data: Option<&Term>) -> Result<Term, String> {
        let was_in_braces = std::mem::replace(&mut self.is_in_braces, false);
        let term = self.query(&parse(query), data);
        self.is_in_braces = was_in_braces;
        term
    }

    fn entry_value(&mut self, entry: &Entry) -> Result<Term, String> {
        match (&entry.variable, &entry.config_map, &entry.api_call) {
            (Some(variable), None, None) => self.computed(variable),
            (None, Some(config_map), None) => self.config_map(config_map),
            (None, None, Some(call)) => self.api_call(call),
            _ => Err("needs exactly one of `variable`, `configMap` and `apiCall`".to_owned()),
        }
    }

    fn computed(
        &mut self,
        Variable { value, jmes_path, default }: &Variable,
    ) -> Result<Term, String> {
        let given = (!value.is_null()).then(|| self.value(value)).transpose()?;
        let found = match (given, jmes_path.as_str()) {
            (None, "") => return self.value(default).map(|default| default.settled()),
            (Some(given), "") => given,
            (given, query) => self.bare_query(query, given.as_ref())?,
        };
        if default.is_null() {
            // Null is an error in Kyverno, as reading an absent value is here.
            let is_known = found.ty != Type::Any || found.attempt().is_none();
            return Ok(if is_known {
                found.present()
            } else {
                Term::new(format!("kyverno.notNull({})", found.text), Type::Any)
            });
        }
        let default = self.value(default)?.settled();
        // The default stands in for any error, and only a call can catch those.
        let is_path = jmes_path.is_empty() || !jmes_path.contains('(');
        let found = if is_path {
            found
        } else {
            let given = (!value.is_null()).then(|| self.value(value)).transpose()?;
            self.bare_query(&format!("not_null({jmes_path})"), given.as_ref())?
        };
        let text = found.attempt().map_or_else(
            || found.or(&default.text),
            |it| format!("{it}.orValue({})", default.text),
        );
        Ok(Term::new(text, found.ty.common(default.ty)))
    }

    fn config_map(&mut self, ConfigMap { name, namespace }: &ConfigMap) -> Result<Term, String> {
        let namespace = match namespace.as_str() {
            "" => quote(self.namespace.as_deref().unwrap_or("default")),
            given => self.text(&parse(given))?.text,
        };
        let arguments =
            [quote("v1"), quote("configmaps"), namespace, self.text(&parse(name))?.text];
        Ok(Term::new(enclose("resource.Get(", &arguments, ")"), type_of("v1", "configmaps")))
    }

    fn api_call(&mut self, call: &ApiCall) -> Result<Term, String> {
        if call.method.as_deref().is_some_and(|method| method != "GET") {
            return Err("an apiCall is supported only with the method GET".to_owned());
        }
        let url = Url::parse(&call.url_path)?;
        let mut arguments =
            vec![quote(&url.api_version), quote(&url.resource), self.text(&url.namespace)?.text];
        let item = type_of(&url.api_version, &url.resource);
        let Some(name) = &url.name else {
            if !url.labels.is_empty() {
                let labels = url.labels.iter().map(|[key, value]| {
                    Ok(format!("{}: {}", self.text(key)?.text, self.text(value)?.text))
                });
                arguments.push(enclose("{", &labels.collect::<Result<Vec<_>, String>>()?, "}"));
            }
            let mut list = enclose("resource.List(", &arguments, ")");
            if !url.fields.is_empty() {
                let tests = url.fields.iter().map(|field| self.selects(field, &item));
                let test = Logic::all(tests.collect::<Result<Vec<_>, _>>()?).to_string();
                let items = comprehension(&format!("{list}.items"), "filter", "item", &[test]);
                list = format!("{{'items': {items}}}");
            }
            return self.narrowed(&Term::new(list, Type::Listing(item.into())), &call.jmes_path);
        };
        arguments.push(self.text(name)?.text);
        if call.default.is_null() {
            return self.narrowed(
                &Term::new(enclose("resource.Get(", &arguments, ")"), item),
                &call.jmes_path,
            );
        }
        let result = self.narrowed(&Term::new("found", item), &call.jmes_path)?.text;
        let default = Term::literal(&call.default).text;
        let find = enclose("resource.Find(", &arguments, ")");
        Ok(Term::new(format!("{find}.optMap(found, {result}).orValue({default})"), Type::Any))
    }

    /// As in the API server, an absent field has its type's zero value.
    fn selects(&mut self, wanted: &FieldTest, item: &Type) -> Result<Logic, String> {
        let root = Term::new("item", item.clone());
        let field = wanted.path.split('.').fold(root, |term, name| term.field(name));
        let zero = match &field.ty {
            Type::Bool => "false",
            Type::Int => "0",
            Type::Any if *item == Type::Custom => "''",
            other if other.is_text() => "''",
            _ => return Err(format!("a fieldSelector on {} is not supported", wanted.path)),
        };
        let found = Term::new(field.or(zero), field.ty).as_text();
        Ok(Logic::compare(&found.text, wanted.operator, &self.text(&wanted.value)?.text))
    }

    fn narrowed(&mut self, answer: &Term, query: &str) -> Result<Term, String> {
        if query.is_empty() {
            Ok(answer.clone())
        } else {
            Ok(self.bare_query(query, Some(answer))?.settled())
        }
    }
}

fn type_of(api_version: &str, plural: &str) -> Type {
    let kinds = built_in::kinds()
        .iter()
        .filter(|it| it.name.api_version == api_version && it.plural == plural);
    Type::of_kinds(kinds.map(|kind| &kind.name).filter(|kind| !kind.is_secret()))
}

/// An `apiCall`'s `urlPath`.
struct Url {
    api_version: String,
    resource: String,
    namespace: Vec<Part>,
    name: Option<Vec<Part>>,
    labels: Vec<[Vec<Part>; 2]>,
    fields: Vec<FieldTest>,
}

/// One term of a `fieldSelector`.
struct FieldTest {
    path: String,
    operator: &'static str,
    value: Vec<Part>,
}

impl Url {
    fn parse(url: &str) -> Result<Self, String> {
        let unsupported = || {
            "an apiCall is supported only for an object or a list, with its group, version and resource spelt out".to_owned()
        };
        let mut halves = split(&parse(url.trim()), '?').into_iter();
        let mut segments = split(&halves.next().unwrap_or_default(), '/');
        segments.retain(|segment| !segment.is_empty());
        let words: Vec<_> = segments
            .iter()
            .map(|it| if let [Part::Text(word)] = &it[..] { Some(word.as_str()) } else { None })
            .collect();
        let (api_version, start) = match words[..] {
            [Some("api"), Some(version), ..] => (version.to_owned(), 2),
            [Some("apis"), Some(group), Some(version), ..] => (format!("{group}/{version}"), 3),
            _ => return Err(unsupported()),
        };
        let (namespace, start) = match words[start..] {
            [Some("namespaces"), _, _, ..] => (segments[start + 1].clone(), start + 2),
            _ => (Vec::new(), start),
        };
        let ([Some(resource)] | [Some(resource), _]) = words[start..] else {
            return Err(unsupported());
        };
        let mut url = Self {
            api_version,
            resource: resource.to_owned(),
            namespace,
            name: segments.get(start + 1).cloned(),
            labels: Vec::new(),
            fields: Vec::new(),
        };
        for parameter in halves.flat_map(|parameters| split(&parameters, '&')) {
            url.add(&parameter).ok_or(
                "of an apiCall's parameters, only a labelSelector with `=` and a fieldSelector are supported",
            )?;
        }
        Ok(url)
    }

    fn add(&mut self, parameter: &[Part]) -> Option<()> {
        let mut selector = parameter.to_vec();
        let Some(Part::Text(first)) = selector.first_mut() else { return None };
        let name: String = first.drain(..=first.find('=')?).collect();
        for part in &mut selector {
            if let Part::Text(text) = part {
                *text = percent_decode_str(text).decode_utf8().ok()?.replace("==", "=");
                (!text.contains(['(', ' ', '\\'])).then_some(())?;
            }
        }
        let is_negated = |it: &Part| matches!(it, Part::Text(text) if text.contains('!'));
        for term in split(&selector, ',') {
            let [key, value] = split(&term, '=').try_into().ok()?;
            match (name.as_str(), &key[..]) {
                ("labelSelector=", _) if !key.iter().any(is_negated) => {
                    self.labels.push([key, value]);
                }
                ("fieldSelector=", [Part::Text(key)]) => {
                    let (path, operator) =
                        key.strip_suffix('!').map_or((key.as_str(), "=="), |path| (path, "!="));
                    self.fields.push(FieldTest { path: path.to_owned(), operator, value });
                }
                _ => return None,
            }
        }
        Some(())
    }
}

/// Splits at each `mark` that is not within a variable.
fn split(parts: &[Part], mark: char) -> Vec<Vec<Part>> {
    let mut groups = Vec::new();
    let mut current = Vec::new();
    for part in parts {
        let Part::Text(text) = part else {
            current.push(part.clone());
            continue;
        };
        for (index, piece) in text.split(mark).enumerate() {
            if index > 0 {
                groups.push(std::mem::take(&mut current));
            }
            current.extend((!piece.is_empty()).then(|| Part::Text(piece.to_owned())));
        }
    }
    groups.push(current);
    groups
}

/// Whether a rule reads a Secret and names its data, which a look-up never has.
pub(super) fn wants_secret_data(context: &Value, rule: &str) -> bool {
    crate::api::object::items(context).iter().any(|entry| {
        let call = &entry["apiCall"];
        let is_secret = Url::parse(call["urlPath"].as_str().unwrap_or_default())
            .is_ok_and(|it| it.resource == "secrets");
        let query = call["jmesPath"].as_str().unwrap_or_default();
        let name = entry["name"].as_str().unwrap_or_default();
        is_secret
            && (query.replace("metadata", "").contains("data")
                || rule.contains(&format!("{name}.data")))
    })
}

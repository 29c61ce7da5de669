//! Choosing the objects that a patch or a replacement is for.

use regex::Regex;
use serde_json::Value;

use crate::{
    api::object::{self, text},
    repository::Manifest,
};

/// A `target`, `select` or `source`.
pub(super) struct Selector<'a> {
    group: Pattern<'a>,
    version: Pattern<'a>,
    kind: Pattern<'a>,
    name: Pattern<'a>,
    namespace: Pattern<'a>,
    written: &'a Value,
}

enum Pattern<'a> {
    Any,
    Literal(&'a str),
    Regex(Regex),
}

impl<'a> Pattern<'a> {
    fn new(field: &'a Value) -> Self {
        match text(field) {
            "" => Self::Any,
            text if !text.contains(['*', '+', '?', '|', '(', '[', '\\', '^', '$']) => {
                Self::Literal(text)
            }
            text => Regex::new(&format!("^(?:{text})$")).map_or(Self::Literal(text), Self::Regex),
        }
    }

    fn matches(&self, text: &str) -> bool {
        match self {
            Self::Any => true,
            Self::Literal(literal) => *literal == text,
            Self::Regex(regex) => regex.is_match(text),
        }
    }
}

impl<'a> Selector<'a> {
    pub(super) fn new(written: &'a Value) -> Self {
        let [group, version, kind, name, namespace] =
            ["group", "version", "kind", "name", "namespace"]
                .map(|field| Pattern::new(&written[field]));
        Self { group, version, kind, name, namespace, written }
    }

    /// The name that it asks for, unless that is a pattern.
    pub(super) fn name(&self) -> Option<&'a str> {
        if let Pattern::Literal(name) = self.name { Some(name) } else { None }
    }

    /// An object also goes by the names and namespaces that it had before.
    pub(super) fn matches(&self, manifest: &Manifest) -> bool {
        let object = &*manifest.value;
        let api_version = text(&object["apiVersion"]);
        let (group, version) = api_version.split_once('/').unwrap_or(("", api_version));
        self.kind.matches(text(&object["kind"]))
            && self.group.matches(group)
            && self.version.matches(version)
            && manifest.names().any(|(_, name)| self.name.matches(name))
            && manifest.names().any(|(namespace, _)| self.namespace.matches(namespace))
            && holds(text(&self.written["labelSelector"]), &object["metadata"]["labels"])
            && holds(text(&self.written["annotationSelector"]), &object["metadata"]["annotations"])
    }
}

/// For a selector such as `a=b,c notin (d,e),!f`.
pub(in crate::repository) fn holds(selector: &str, map: &Value) -> bool {
    let mut is_in_list = false;
    let terms = selector.split(|c| {
        is_in_list = (is_in_list || c == '(') && c != ')';
        c == ',' && !is_in_list
    });
    let value = |key: &str| map.get(key.trim()).map(object::text);
    terms.map(str::trim).filter(|term| !term.is_empty()).all(|term| {
        let operators = [
            (" notin", false),
            (" in ", true),
            (" in(", true),
            ("!=", false),
            ("==", true),
            ("=", true),
        ];
        let parts =
            operators.iter().find_map(|(sign, wanted)| Some((term.split_once(sign)?, *wanted)));
        match (parts, term.strip_prefix('!')) {
            (Some(((key, listed), wanted)), _) => {
                let mut listed = listed.split(',').map(|it| it.trim_matches([' ', '(', ')']));
                listed.any(|one| value(key) == Some(one)) == wanted
            }
            (None, Some(key)) => value(key).is_none(),
            (None, None) => value(term).is_some(),
        }
    })
}

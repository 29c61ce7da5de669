//! Kyverno's way to name kinds, such as `Pod`, `apps/v1/Deployment` or `Pod/exec`.

use super::logic::Logic;
use crate::{
    api::{TypeRef, names, schema::built_in},
    cel::classic::{has_wildcard, is_like},
};

pub(super) const SUBRESOURCE: &str = "request.?subResource.orValue('')";

/// Each part may have wildcards.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Kind {
    pub(super) group: String,
    pub(super) version: String,
    pub(super) name: String,
    pub(super) subresource: String,
}

impl Kind {
    pub(super) fn parse(text: &str) -> Result<Self, String> {
        let (start, last) = text.split_at(text.rfind('/').map_or(0, |slash| slash + 1));
        let parts: Vec<_> = start.split_terminator('/').chain(last.split('.')).collect();
        let is_version = |part: &str| {
            part == "*"
                || part
                    .strip_prefix('v')
                    .is_some_and(|it| it.starts_with(|it: char| it.is_ascii_digit()))
        };
        let [group, version, name, subresource] = match parts[..] {
            [name] => ["*", "*", name, ""],
            ["*", lower] if lower == lower.to_lowercase() => ["*", "*", "*", lower],
            [version, name] if is_version(version) => ["*", version, name, ""],
            [name, subresource] => ["*", "*", name, subresource],
            [version, name, subresource] if is_version(version) => {
                ["*", version, name, subresource]
            }
            [group, version, name] => [group, version, name, ""],
            [group, version, name, subresource] => [group, version, name, subresource],
            _ => [""; 4],
        };
        // A few custom kinds are in lower case. Without a group, such a name is more likely a plural.
        let is_custom = group.contains('.') && !group.ends_with(".k8s.io");
        let may_lead =
            |first: char| first.is_ascii_uppercase() || "*?".contains(first) || is_custom;
        if !name.starts_with(may_lead) || text.contains("{{") {
            return Err(format!(
                "{text:?} must be a kind, such as Pod, apps/v1/Deployment or Pod/exec"
            ));
        }
        let group = if name == "Pod" && group == "*" { "" } else { group };
        let [group, version, name, subresource] =
            [group, version, name, subresource].map(str::to_owned);
        Ok(Self { group, version, name, subresource })
    }

    pub(super) fn is_pod(&self) -> bool {
        self.name == "Pod" && self.group.is_empty() && self.subresource.is_empty()
    }

    /// Whether it takes in the objects of that kind, in some version.
    pub(super) fn covers(&self, kind: &TypeRef) -> bool {
        is_like(&self.name, &kind.kind)
            && is_like(&self.group, kind.group())
            && is_like(&self.subresource, "")
    }

    /// The built-in kinds that it names.
    pub(super) fn built_in(&self) -> impl Iterator<Item = &'static built_in::Kind> {
        built_in::kinds()
            .iter()
            .filter(|kind| kind.name.kind == self.name && is_like(&self.group, kind.name.group()))
    }

    /// Whether rules can name it by its plural. If they cannot, they take in its whole group.
    ///
    /// A custom kind is taken to have a regular plural only if it comes without its group.
    pub(super) fn has_plural(&self) -> bool {
        let is_known =
            self.group == "*" || !self.subresource.is_empty() || self.built_in().next().is_some();
        is_known && !has_wildcard(&self.name)
    }

    /// Whether its rules take in nothing else.
    pub(super) fn is_exact(&self) -> bool {
        (self.has_plural() || self.name == "*")
            && [&self.group, &self.version, &self.subresource]
                .iter()
                .all(|it| *it == "*" || !has_wildcard(it))
    }

    pub(super) fn plurals(&self) -> Vec<String> {
        if !self.has_plural() {
            return vec!["*".to_owned()];
        } else if let Some(kind) = self.built_in().next() {
            return vec![kind.plural.clone()];
        }
        // A kind such as `Settings` is a plural already.
        let lower = self.name.to_lowercase();
        let own = (lower.ends_with('s') && !lower.ends_with("ss")).then_some(lower);
        own.into_iter().chain([names::likely_plural(&self.name)]).collect()
    }

    /// What a rule's `resources` must list for it.
    pub(super) fn resources(&self) -> Vec<String> {
        if self.is_pod() {
            return vec!["pods".to_owned(), "pods/ephemeralcontainers".to_owned()];
        }
        let suffix = match or_any(&self.subresource) {
            "" => String::new(),
            subresource => format!("/{subresource}"),
        };
        self.plurals().into_iter().map(|plural| plural + &suffix).collect()
    }

    /// Whether the request is for it. Unless it may be `for_subresources`, the kind tells.
    pub(super) fn test(&self, for_subresources: bool) -> Logic {
        let like = |subject: &str, pattern: &str| Logic::like_any(subject, [pattern]);
        let group = if self.name == "Pod" { "*" } else { &self.group };
        let named = if self.subresource.is_empty() || !self.has_plural() {
            like("request.kind.kind", &self.name)
        } else {
            Logic::like_any("request.resource.resource", self.plurals().iter().map(String::as_str))
        };
        let subresource = match self.subresource.as_str() {
            "" if !for_subresources => Logic::Fixed(true),
            "" if self.is_pod() => Logic::like_any(SUBRESOURCE, ["", "ephemeralcontainers"]),
            pattern => like(SUBRESOURCE, pattern),
        };
        Logic::all([
            named,
            like("request.resource.group", group),
            like("request.resource.version", &self.version),
            subresource,
        ])
    }
}

/// A rule knows no wildcard but a lone `*`.
pub(super) fn or_any(pattern: &str) -> &str {
    if has_wildcard(pattern) { "*" } else { pattern }
}

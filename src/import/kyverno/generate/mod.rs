//! Kyverno's `generate` rules and GeneratingPolicies: one Tracker for each kind of trigger.
//!
//! Both are first put as the CEL of a policy, with `request` and `resource.Get`. A [`Draft`] takes
//! that CEL, and makes it a Tracker's.
//!
//! | Module | Job |
//! |---|---|
//! | `policy` | Reads a GeneratingPolicy. `classic::generate` does that for a rule. |
//! | `applies`, `template` | Turn `generator.Apply` and YAML templates into lists of objects |
//! | `rewrite`, `lookups` | Replace the request with the parent, and look-ups with references |
//! | `known`, `scan` | Complete the name of a kind, and cut CEL text apart |

mod applies;
pub(super) mod known;
mod lookups;
pub(super) mod policy;
mod rewrite;
mod scan;
mod template;

use std::{
    collections::{HashMap, HashSet},
    sync::Arc,
};

use aws_lc_rs::digest::{SHA256, digest};
use serde_json::{Value, json};

use self::known::{KnownKinds, is_namespaced};
use super::{
    super::manifest_of,
    Filters,
    filters::{NAMESPACE, push},
    logic::{Logic, chain, quote},
    name_of, namespace_of,
};
use crate::{
    api::{self, TypeRef, object, policy::RuleOperation},
    labels::{HANDLED_PREFIX, OWNER_ANNOTATION},
    manifest::{FieldError, spec_of},
    tracking::{GENERATED_ONCE, Tracker},
};

const MAX_NAME_LENGTH: usize = 63;
/// The ways in which people and the translation of a rule read the parent's namespace.
const NAMESPACE_FIELDS: [&str; 5] = [
    "object.metadata.namespace",
    "object.metadata['namespace']",
    "object.metadata[\"namespace\"]",
    "object.metadata.?namespace.orValue('')",
    "object.?metadata[?'namespace'].orValue('')",
];

/// A Tracker, as a manifest and compiled.
#[derive(Clone)]
pub(crate) struct Generator {
    pub(crate) manifest: Arc<Value>,
    pub(crate) tracker: Arc<Tracker>,
    /// For a ClusterPolicy, the name of the rule.
    pub(crate) rule: Option<String>,
}

#[derive(Clone, Copy)]
pub(super) struct Settings {
    pub(super) synchronizes: bool,
    pub(super) covers_existing: bool,
    /// Whether a generated object is no trigger.
    pub(super) skips_generated: bool,
}

/// A Tracker in the making.
pub(super) struct Draft<'p> {
    policy: &'p Value,
    kinds: &'p KnownKinds,
    parent: TypeRef,
    settings: Settings,
    /// That of a namespaced policy.
    home: Option<&'p str>,
    pub(super) selector: Value,
    pub(super) namespace_selector: Value,
    /// The policy's variables by name, and what stands for each that has been read.
    given: HashMap<String, String>,
    read: HashMap<String, String>,
    /// Those that need no reference, and so can be the Tracker's.
    variables: Vec<(String, String)>,
    references: Vec<Value>,
    /// The arguments of each `resource.Get` whose result is copied.
    copied: HashSet<String>,
    /// Conditions on the parent alone, and those that need a reference.
    when: Vec<String>,
    guards: Vec<String>,
    entries: Vec<Value>,
}

impl<'p> Draft<'p> {
    /// `None` if Kyverno's filters skip the whole kind.
    pub(super) fn new(
        policy: &'p Value,
        kinds: &'p KnownKinds,
        parent: &TypeRef,
        settings: Settings,
        filters: &Filters,
    ) -> Result<Option<Self>, String> {
        let home = namespace_of(policy).map_err(|error| error.to_string())?;
        let is_cluster_scoped = is_namespaced(parent) == Some(false);
        if parent.is_secret() {
            return Err(
                "a Secret as the trigger is not supported: Lanyard would have to watch all Secrets"
                    .to_owned(),
            );
        } else if home.is_some() && is_cluster_scoped {
            return Err(format!("a {} is outside the policy's namespace", parent.kind));
        }
        let is_filtered = filters.skips(parent, !is_cluster_scoped || parent.is_namespace());
        if is_filtered == Logic::Fixed(true) {
            return Ok(None);
        }
        let mut draft = Self {
            policy,
            kinds,
            parent: parent.clone(),
            settings,
            home,
            selector: Value::Null,
            namespace_selector: Value::Null,
            given: HashMap::new(),
            read: HashMap::new(),
            variables: Vec::new(),
            references: Vec::new(),
            copied: HashSet::new(),
            when: Vec::new(),
            guards: Vec::new(),
            entries: Vec::new(),
        };
        let is_at_home = Logic::all(home.map(|it| Logic::compare(NAMESPACE, "==", &quote(it))));
        draft.require(&is_at_home.and(!is_filtered).to_string())?;
        Ok(Some(draft))
    }

    pub(super) fn define(&mut self, name: &str, source: &str) -> Result<(), String> {
        self.given.insert(name.to_owned(), scan::checked(source)?);
        Ok(())
    }

    /// Adds a condition that a trigger must meet.
    pub(super) fn require(&mut self, condition: &str) -> Result<(), String> {
        let condition = self.rewritten(&scan::checked(condition)?)?;
        let is_conjunction = ["?", "||"].iter().all(|it| scan::split(&condition, it).len() == 1);
        let parts = if is_conjunction {
            scan::split(&condition, "&&").into_iter().map(str::to_owned).collect()
        } else {
            vec![scan::grouped(&condition)]
        };
        for part in parts.into_iter().filter(|part| part != "true") {
            let needs_reference = scan::mentions(&part, "related");
            if needs_reference { &mut self.guards } else { &mut self.when }.push(part);
        }
        Ok(())
    }

    /// Refuses a target that the Tracker could not own. It relies on the conditions.
    pub(super) fn check_target(&mut self, kind: &TypeRef, namespace: &str) -> Result<(), String> {
        if self.home.is_none() && is_namespaced(&self.parent) != Some(true) {
            return Ok(());
        }
        let namespace = self.rewritten(&scan::checked(namespace)?)?;
        let is_inside = self.constant(&namespace) == Some("") || self.is_own_namespace(&namespace);
        if is_inside && is_namespaced(kind) != Some(false) {
            return Ok(());
        }
        Err(format!(
            "a {} that may be outside the trigger's namespace is not supported: a {} can own only what is in its own",
            kind.kind, self.parent.kind
        ))
    }

    /// Adds a list of `objects` to generate. It relies on the conditions.
    pub(super) fn add(&mut self, kind: &TypeRef, objects: &str) -> Result<(), String> {
        let mut expression = self.rewritten(&scan::checked(objects)?)?;
        if !self.guards.is_empty() {
            let guards = chain(&self.guards, "&&");
            expression = format!("{guards} ?\n{} : []", scan::grouped(&expression));
        }
        self.entries.push(
            json!({"apiVersion": kind.api_version, "kind": kind.kind, "expression": expression}),
        );
        Ok(())
    }

    /// The Tracker's name is the policy's, and then the `suffixes`.
    pub(super) fn finish(mut self, suffixes: &[&str]) -> Result<Generator, FieldError> {
        let Settings { synchronizes, covers_existing, skips_generated } = self.settings;
        self.when.extend(skips_generated.then(|| {
            format!(
                "!object.metadata.?annotations.orValue({{}}).exists(key, value,\n  \
                 key == '{OWNER_ANNOTATION}' && value.contains('\"Attachment\"') ||\n  \
                 key.startsWith('{HANDLED_PREFIX}') && value == '{GENERATED_ONCE}'\n)"
            )
        }));
        if let Some(home) = self.home {
            let requirement =
                json!({"key": object::NAMESPACE_NAME_LABEL, "operator": "In", "values": [home]});
            push(&mut self.namespace_selector["matchExpressions"], requirement);
        }
        let variables =
            self.variables.iter().map(|(name, source)| json!({"name": name, "expression": source}));
        let spec = json!({
            "compatibility": "Kyverno",
            "labelParents": false,
            "parent": {
                "apiVersion": self.parent.api_version,
                "kind": self.parent.kind,
                "selector": self.selector,
                "namespaceSelector": self.namespace_selector,
                "when": (!self.when.is_empty()).then(|| chain(&self.when, "&&")),
            },
            "variables": variables.collect::<Value>(),
            "references": (!self.references.is_empty()).then_some(&self.references),
            "onChange": {
                "synchronize": synchronizes,
                "generateExisting": covers_existing,
                "generate": self.entries,
            },
        });
        let name = tracker_name(&name_of(self.policy), suffixes);
        let manifest = manifest_of(api::tracker::KIND, &name, self.policy, &spec);
        let tracker = Tracker::compile(&name, spec_of(&manifest)?)?.into();
        Ok(Generator { manifest: manifest.into(), tracker, rule: None })
    }

    /// Rewritten CEL, without the variables that merely stand for it.
    fn resolved<'t>(&'t self, mut text: &'t str) -> &'t str {
        let mut earlier = &self.variables[..];
        while let ["variables", ".", name] = scan::pieces(scan::bare(text))[..]
            && let Some(index) = earlier.iter().position(|(known, _)| known == name)
        {
            (text, earlier) = (&earlier[index].1, &earlier[..index]);
        }
        scan::bare(text)
    }

    fn constant<'t>(&'t self, text: &'t str) -> Option<&'t str> {
        scan::string(self.resolved(text))
    }

    /// Whether rewritten CEL is the parent's namespace, or the only name that the conditions allow for it.
    fn is_own_namespace(&self, text: &str) -> bool {
        let is_own = |text| {
            let text = self.resolved(text);
            text == self.own_namespace() || NAMESPACE_FIELDS.contains(&text)
        };
        let Some(name) = self.constant(text) else { return is_own(text) };
        let mut comparisons = self.when.iter().filter_map(|it| scan::split_once(it, "=="));
        self.namespace_selector["matchLabels"][object::NAMESPACE_NAME_LABEL] == name
            || comparisons.any(|(left, right)| is_own(left) && self.constant(right) == Some(name))
    }
}

/// A stored object does not tell whether it was created or updated, and a deleted one is none.
pub(super) fn check_operations(operations: &[RuleOperation]) -> Result<(), String> {
    use RuleOperation::{All, Connect, Create, Delete};
    let refused = match operations {
        _ if operations.contains(&Delete) || operations.contains(&All) => "DELETE",
        _ if operations.is_empty() || operations.contains(&Create) => return Ok(()),
        [Connect, ..] => "CONNECT",
        _ => "UPDATE alone",
    };
    Err(format!("generating on {refused} is not supported: {REQUEST_REFUSAL}"))
}

pub(super) const REQUEST_REFUSAL: &str =
    "Lanyard generates for stored objects, and not for requests";

/// A DNS label. One that would be too long ends in a digest.
fn tracker_name(policy: &str, suffixes: &[&str]) -> String {
    let full = [&[policy], suffixes].concat().join("-").to_lowercase();
    let name = full.replace(|mark: char| !mark.is_ascii_alphanumeric(), "-");
    if name.len() <= MAX_NAME_LENGTH {
        return name;
    }
    let sum = digest(&SHA256, full.as_bytes());
    let sum = sum.as_ref().iter().take(4).fold(0, |sum, byte| sum << 8 | u32::from(*byte));
    format!("{}-{sum:08x}", &name[..MAX_NAME_LENGTH - 9])
}

//! Which fields of a schema look like references, by their shapes, names and descriptions.

use serde_json::Value;

use super::{
    field::{Field, is_identifier},
    wording::{self, Kind},
};
use crate::api::tracker::{MAX_PATH_LENGTH, Role};

/// What `podSpec` covers.
const POD_FIELDS: [&str; 5] =
    ["containers", "initContainers", "ephemeralContainers", "volumes", "imagePullSecrets"];
/// What a reference commonly has beside its name and keys.
const OPTIONS: [&str; 4] = ["namespace", "optional", "items", "defaultMode"];
const MAY_BE_FOREIGN: &str = "it may name something outside Kubernetes";

#[derive(Clone)]
pub(super) struct Guess {
    pub(super) path: String,
    pub(super) kind: Kind,
    pub(super) role: Role,
    pub(super) is_pod_spec: bool,
    /// Empty for the default.
    pub(super) key_fields: Vec<String>,
    pub(super) has_namespace: bool,
    /// What a person should check.
    pub(super) doubts: Vec<String>,
    /// Whether it is printed only as a comment.
    pub(super) is_left_out: bool,
    /// The start of the field's description.
    pub(super) summary: String,
}

impl Guess {
    fn new(field: &Field<'_>, kind: Kind) -> Self {
        let is_written = wording::is_written(field.telling_name(), field.description);
        let guess = Self {
            path: field.path.clone(),
            kind,
            role: if is_written { Role::Output } else { Role::Input },
            is_pod_spec: false,
            key_fields: Vec::new(),
            has_namespace: false,
            doubts: Vec::new(),
            is_left_out: false,
            summary: wording::summary(field.description),
        };
        guess.doubted_if(is_written, "the operator seems to write it")
    }

    fn doubted_if(mut self, is_doubtful: bool, doubt: &str) -> Self {
        self.doubts.extend(is_doubtful.then(|| doubt.to_owned()));
        self
    }

    fn left_out_if(mut self, is_unfit: bool, doubt: &str) -> Self {
        self.is_left_out |= is_unfit;
        self.doubted_if(is_unfit, doubt)
    }
}

/// By path. The status is the operator's own, and does not count.
pub(super) fn all(schema: &Value) -> Vec<Guess> {
    let mut found = Vec::new();
    let mut fields = Field::root(schema).children();
    fields.retain(|field| !["apiVersion", "kind", "metadata", "status"].contains(&field.name));
    for field in &fields {
        visit(field, &fields, &mut found);
    }
    found.sort_by(|a, b| a.path.cmp(&b.path));
    let fit = |guess: Guess| {
        let is_long = guess.path.len() > MAX_PATH_LENGTH;
        guess.left_out_if(is_long, "the path is too long for a Tracker")
    };
    found.into_iter().map(fit).collect()
}

fn visit(field: &Field<'_>, siblings: &[Field<'_>], found: &mut Vec<Guess>) {
    if field.is_free_text() {
        return found.extend(from_string(field, siblings));
    }
    if let Some(entry) = field.entry() {
        return visit(&entry, &[], found);
    }
    let mut children = field.children();
    if let Some(guesses) = from_object(field, &children) {
        found.extend(guesses);
        // What is left may name further objects.
        children.retain(|child| {
            child.name != "secretName"
                && (!child.is_scalar() || wording::kind_of_string(child.name).is_some())
        });
    }
    if field.schema["properties"]["containers"]["items"]["properties"]["image"].is_object() {
        let pod_spec = Field { name: "", description: "", ..field.clone() };
        let guess = |kind| Guess { is_pod_spec: true, ..Guess::new(&pod_spec, kind) };
        found.extend(Kind::ALL.map(guess));
        children.retain(|child| !POD_FIELDS.contains(&child.name));
    }
    for child in &children {
        visit(child, &children, found);
    }
}

/// A string that is the name of an object.
fn from_string(field: &Field<'_>, siblings: &[Field<'_>]) -> Option<Guess> {
    let guess =
        match wording::kind_of_string(field.name) {
            Some(Kind::Secret) if !wording::holds_a_name(field.name, field.description) => {
                let guess = Guess::new(field, Kind::Secret);
                // Lanyard would repeat a password in its warnings if it took one for a name.
                let is_left_out = wording::holds_a_value(field.name, field.description);
                Guess {
                    is_left_out,
                    ..guess.doubted_if(true, "it may hold the secret itself, and not a name")
                }
            }
            Some(kind) => Guess::new(field, kind),
            None => match wording::kind_named(field.description) {
                Some(kind) => Guess::new(field, kind)
                    .doubted_if(true, "only its description says what it names"),
                None => Guess::new(field, kind_of_holder(field, siblings)?)
                    .doubted_if(true, MAY_BE_FOREIGN),
            },
        };
    Some(with_namespace_beside(guess, field, siblings))
}

/// For the `name` in a `secret` that has too much else to be a hit, but no reference of its own.
fn kind_of_holder(field: &Field<'_>, siblings: &[Field<'_>]) -> Option<Kind> {
    let is_alone = || siblings.iter().all(|other| wording::kind_of_object(other.name).is_none());
    (field.name == "name" && is_alone()).then(|| wording::kind_of_object(field.telling_name()))?
}

/// For a namespace that Lanyard would not read, as in `secretNamespace` beside `secretName`.
fn with_namespace_beside(guess: Guess, name: &Field<'_>, siblings: &[Field<'_>]) -> Guess {
    let stem = name.name.trim_end_matches("Name").trim_end_matches("name");
    // Beside a `name`, a plain `namespace` goes with that.
    let is_free = name.name == "name" || siblings.iter().all(|sibling| sibling.name != "name");
    let namespace = siblings.iter().map(|sibling| sibling.name).find(|sibling| match *sibling {
        "namespace" => is_free && !guess.has_namespace,
        other => other.strip_prefix(stem) == Some("Namespace"),
    });
    match namespace {
        Some(name) => {
            guess.doubted_if(true, &format!("if `{name}` says where it is, use an `expression`"))
        }
        None => guess,
    }
}

/// An object that Lanyard can read as a hit. `None` if its fields should be looked at one by one.
fn from_object(field: &Field<'_>, children: &[Field<'_>]) -> Option<Vec<Guess>> {
    let child = |name: &str| children.iter().find(|child| child.name == name && child.is_string());
    let name = child("secretName").xor(child("name")).filter(|name| name.is_free_text())?;
    let is_key = |child: &&Field<'_>| {
        child.name != name.name
            && child.is_free_text()
            && wording::names_a_key(child.name, child.description)
    };
    let keys: Vec<_> = children.iter().filter(is_key).collect();
    let is_part = |child: &Field<'_>| {
        child.name == name.name || OPTIONS.contains(&child.name) || is_key(&child)
    };
    let is_bare = children.iter().all(is_part);
    let is_flat = children.iter().all(|child| child.is_scalar() || child.name == "items");
    let by_name = wording::kind_of_object(field.name);

    let guesses = if name.name == "secretName" {
        // Lanyard warns of an object without a name, so it must be one that is there for the name.
        let is_whole = is_bare || is_flat && (name.is_required || by_name.is_some());
        if !is_whole || children.len() == 1 || child("kind").is_some() {
            return None;
        }
        let is_written = wording::is_written(name.name, name.description);
        let described = if is_written { name } else { field };
        vec![Guess { path: field.path.clone(), ..Guess::new(described, Kind::Secret) }]
    } else if let Some(kind) = child("kind") {
        by_kind(field, name, kind)
    } else if !is_flat {
        return None;
    } else if let Some(guesses) = children.iter().find_map(|child| by_type(field, child)) {
        guesses
    } else {
        let described = || {
            let of_key = || keys.iter().find_map(|key| wording::kind_referred_to(key.description));
            let of_field = || wording::kind_referred_to(field.description);
            wording::kind_named(name.description)
                .or_else(|| of_key().or_else(of_field).filter(|_| is_bare || !keys.is_empty()))
        };
        let (described, is_plural) = (described(), field.name.ends_with('s'));
        let kind = by_name.or(described);
        let is_key_selector = is_bare && child("key").is_some();
        let guess = Guess::new(field, kind.or(is_key_selector.then_some(Kind::Secret))?);
        let guess =
            guess.doubted_if(kind.is_none(), "it has a name and a key, but does not say of what");
        let may_be_foreign = is_plural && !is_bare && described.is_none();
        vec![guess.doubted_if(may_be_foreign, MAY_BE_FOREIGN)]
    };
    let complete = |guess: Guess| {
        let guess = Guess { has_namespace: child("namespace").is_some(), ..guess };
        with_keys(with_namespace_beside(guess, name, children), &keys)
    };
    Some(guesses.into_iter().map(complete).collect())
}

fn with_keys(mut guess: Guess, keys: &[&Field<'_>]) -> Guess {
    if guess.role == Role::Output || keys.iter().all(|key| key.name == "key") {
        return guess;
    }
    guess.key_fields = keys.iter().map(|key| key.name.to_owned()).collect();
    guess.key_fields.sort();
    let may_be_unset = |key: &&Field<'_>| !key.is_required && key.schema["default"].is_null();
    guess.doubted_if(
        keys.len() > 1 && keys.iter().any(may_be_unset),
        "if a key field is unset, the operator may read a key that Lanyard does not track",
    )
}

/// For a reference with a field `kind`. Lanyard skips the hits that name another kind, but takes
/// those that name none.
fn by_kind(field: &Field<'_>, name: &Field<'_>, switch: &Field<'_>) -> Vec<Guess> {
    let default = switch.schema["default"].as_str();
    let is_always_set = switch.is_required || default.is_some();
    let is_allowed = |kind: &Kind| {
        if switch.choices().next().is_some() {
            return switch.choices().any(|choice| choice == kind.as_str());
        }
        // Without a name it selects many objects.
        let is_mentioned = is_always_set
            && name.is_required
            && [field, switch].iter().any(|it| wording::mentions(it.description, *kind));
        match default {
            Some(default) => default == kind.as_str(),
            None => is_mentioned || wording::kind_of_object(field.name) == Some(*kind),
        }
    };
    let guess = |kind| {
        Guess::new(field, kind)
            .doubted_if(!is_always_set, "a hit without `kind` counts as this kind")
    };
    Kind::ALL.into_iter().filter(is_allowed).map(guess).collect()
}

/// For a reference whose kind is in another field, such as `type: Secret`. A filter picks among
/// children, so its path ends at what holds it.
fn by_type(field: &Field<'_>, switch: &Field<'_>) -> Option<Vec<Guess>> {
    let guess = |kind: Kind| {
        let value = switch.choices().find(|choice| choice.eq_ignore_ascii_case(kind.as_str()))?;
        let path = format!("{}[?@.{} == '{value}']", field.holder, switch.name);
        is_identifier(switch.name).then(|| Guess { path, ..Guess::new(field, kind) })
    };
    Some(Kind::ALL.into_iter().filter_map(guess).collect()).filter(|all: &Vec<_>| !all.is_empty())
}

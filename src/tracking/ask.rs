//! What a parent asks for: the Secrets that a Tracker's references find in it.

use std::collections::{BTreeMap, btree_map::Entry};

use serde_json::Value;
use serde_json_path::{NormalizedPath, PathElement};

use super::{Content, ObjectId, Tracker, hit::Hit, scope, tracker::Reference};
use crate::{
    api::{Fact, ObjectKey},
    manifest::FieldPath,
};

/// Bounds the labels on one parent, and the reads that one review can cause.
const MAX_ASKS: usize = 256;

/// All of one parent's mentions of one Secret, merged.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Ask {
    pub(crate) id: ObjectId,
    pub(crate) key: ObjectKey,
    /// The keys that the parent uses, sorted; `None` if some mention takes the whole Secret.
    pub(super) used_keys: Option<Vec<String>>,
    /// The keys that must be there, sorted; `None` if every mention is optional.
    required_keys: Option<Vec<String>>,
}

impl Ask {
    pub(crate) fn is_required(&self) -> bool {
        self.required_keys.is_some()
    }

    /// What the parent lacks, given what is known of the Secret.
    pub(crate) fn shortfall(&self, secret: &Fact<impl AsRef<Content>>) -> Option<String> {
        let required_keys = self.required_keys.as_ref()?;
        match secret {
            Fact::Absent => Some(format!("{} does not exist", self.key)),
            Fact::Failed(_) => None,
            Fact::Found(content) => {
                let missing =
                    required_keys.iter().filter(|key| content.as_ref().value(key).is_none());
                let missing: Vec<_> = missing.map(|key| format!("{key:?}")).collect();
                (!missing.is_empty())
                    .then(|| format!("{} has no key {}", self.key, missing.join(", ")))
            }
        }
    }

    fn add(&mut self, hit: &Hit<'_>) {
        match &mut self.used_keys {
            Some(used) if !hit.keys.is_empty() => insert_sorted(used, &hit.keys),
            whole => *whole = None,
        }
        if !hit.optional {
            insert_sorted(self.required_keys.get_or_insert_default(), &hit.keys);
        }
    }
}

fn insert_sorted(keys: &mut Vec<String>, more: &[&str]) {
    for key in more {
        if let Err(index) = keys.binary_search_by(|known| known.as_str().cmp(key)) {
            keys.insert(index, (*key).to_owned());
        }
    }
}

/// The asks of one parent under one Tracker, sorted by id, and what could not be followed.
pub(super) fn collect(
    tracker: &Tracker,
    parent: &ObjectKey,
    object: &Value,
) -> (Vec<Ask>, Vec<String>) {
    // One line is enough to act on, and the API server drops warnings past a few kilobytes.
    const MAX_FAULTS: usize = 5;
    let mut asks = BTreeMap::new();
    let mut faults = Vec::new();
    for reference in &tracker.references {
        for found in reference.paths.iter().flat_map(|path| path.query_located(object)) {
            if let Err(cause) = follow(reference, parent, found.node(), &mut asks)
                && faults.len() < MAX_FAULTS
            {
                faults.push(format!("{}: {cause}", field_path(found.location())));
            }
        }
    }
    (asks.into_values().collect(), faults)
}

fn follow(
    reference: &Reference,
    parent: &ObjectKey,
    value: &Value,
    asks: &mut BTreeMap<ObjectId, Ask>,
) -> Result<(), String> {
    let Some(hit) = Hit::read(value, &reference.key_field)? else {
        return Ok(());
    };
    let namespace = hit.namespace.or(reference.namespace.as_deref()).unwrap_or(&parent.namespace);
    if namespace.is_empty() {
        return Err(format!(
            "names no namespace, and neither does the reference `{}`",
            reference.name
        ));
    }
    let key = ObjectKey::secret(namespace, hit.name);
    if !scope::in_reach(parent, &key) {
        return Err(format!("{key} is in another namespace, so it is not tracked"));
    }
    let id = ObjectId::of(&key);
    let is_full = asks.len() >= MAX_ASKS;
    let ask = match asks.entry(id) {
        Entry::Occupied(known) => known.into_mut(),
        Entry::Vacant(_) if is_full => {
            return Err(format!("only the first {MAX_ASKS} Secrets are tracked"));
        }
        Entry::Vacant(new) => {
            new.insert(Ask { id, key, used_keys: Some(Vec::new()), required_keys: None })
        }
    };
    ask.add(&hit);
    Ok(())
}

fn field_path(location: &NormalizedPath<'_>) -> FieldPath {
    location.iter().fold(FieldPath::default(), |path, element| match element {
        PathElement::Name(name) => path.key(name),
        PathElement::Index(index) => path.index(*index),
    })
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::tracking::fixtures::{content, database, tracker};

    fn asks_in(namespace: &str, secrets: &Value) -> (Vec<Ask>, Vec<String>) {
        let parent = ObjectKey::new("example.com", "Database", namespace, "orders");
        collect(&tracker("t"), &parent, &database("orders", secrets))
    }

    #[test]
    fn mentions_of_one_secret_merge() {
        let mentions =
            json!([{"name": "db", "key": "user"}, {"name": "db", "key": "ca", "optional": true}]);
        let (asks, _) = asks_in("shop", &mentions);
        assert_eq!(asks.len(), 1);
        assert_eq!(asks[0].used_keys, Some(vec!["ca".to_owned(), "user".to_owned()]));
        assert_eq!(asks[0].shortfall(&content("db", &json!({"user": "YQ=="}))), None);
        assert_eq!(
            asks[0].shortfall(&content("db", &json!({}))).unwrap(),
            "Secret shop/db has no key \"user\""
        );
        for mentions in
            [json!(["db", {"name": "db", "key": "a"}]), json!([{"name": "db", "key": "a"}, "db"])]
        {
            assert_eq!(asks_in("shop", &mentions).0[0].used_keys, None);
        }
    }

    #[test]
    fn only_a_cluster_scoped_parent_reaches_across_namespaces() {
        let mentions = json!([{"name": "db", "namespace": "other"}, "local"]);
        let names = |asks: Vec<Ask>| asks.iter().map(|ask| ask.key.to_string()).collect::<Vec<_>>();

        let (asks, faults) = asks_in("shop", &mentions);
        assert_eq!(names(asks), ["Secret shop/local"]);
        assert_eq!(
            faults,
            ["spec.secrets[0]: Secret other/db is in another namespace, so it is not tracked"]
        );

        let (asks, faults) = asks_in("", &mentions);
        assert_eq!(names(asks), ["Secret other/db"]);
        assert_eq!(
            faults,
            ["spec.secrets[1]: names no namespace, and neither does the reference `login`"]
        );
    }

    #[test]
    fn a_parent_with_too_many_secrets_is_cut_short_and_told() {
        let (asks, faults) = asks_in("shop", &(0..=MAX_ASKS).map(|n| format!("s{n}")).collect());
        assert_eq!(asks.len(), MAX_ASKS);
        assert_eq!(faults, ["spec.secrets[256]: only the first 256 Secrets are tracked"]);
    }
}

//! What a search for users has found, and how far it got.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

use serde::Serialize;
use serde_json::Value;

use super::mentions::{self, Mention};
use crate::{
    api::{ObjectKey, TypeRef, object},
    compact::Compact,
    tracking::{ObjectId, Resolution, owner::Creator},
};

const TOKEN_TYPE: &str = "kubernetes.io/service-account-token";
const ACCOUNT_ANNOTATION: &str = "kubernetes.io/service-account.name";

#[derive(Default)]
pub(crate) struct Usage {
    /// The parents that have a wanted object among their candidates, under the user's Trackers.
    pub(crate) tracked: Vec<(ObjectKey, Resolution)>,
    /// Those that name a wanted object, whether or not the user has a Tracker for them.
    pub(crate) named_by: Links,
    pub(super) made_by: Links,
    /// Those that may use it. Some of them are also known to use or make it.
    mentioned_by: Links,
    /// The owners of each, and what a draft takes for its makers. They may also read it.
    unknown_makers: Links,
    /// By name, the wanted Secrets whose mentions are sought.
    sought: HashMap<String, Vec<ObjectKey>>,
    pub(crate) coverage: Coverage,
    /// Every user and what it names, also those that are left out of `named_by`.
    mentions: HashSet<(ObjectId, ObjectId)>,
    accounts: HashSet<ObjectId>,
}

/// For each wanted object, some others.
#[derive(Default)]
pub(crate) struct Links(BTreeMap<ObjectKey, BTreeSet<ObjectKey>>);

impl Links {
    pub(crate) fn add(&mut self, wanted: &ObjectKey, other: &ObjectKey) {
        self.0.entry(wanted.clone()).or_default().insert(other.clone());
    }

    pub(crate) fn take(&mut self, wanted: &ObjectKey) -> BTreeSet<ObjectKey> {
        self.0.remove(wanted).unwrap_or_default()
    }

    pub(crate) fn wanted(&self) -> impl Iterator<Item = &ObjectKey> {
        self.0.keys()
    }
}

/// What the search has found for one object.
#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
#[expect(clippy::struct_field_names, reason = "the JSON has these names")]
pub(crate) struct Ties {
    pub(crate) used_by: BTreeSet<ObjectKey>,
    pub(crate) possibly_used_by: BTreeSet<ObjectKey>,
    pub(crate) made_by: BTreeSet<ObjectKey>,
}

/// What a Secret's own metadata says of it and of others. It has none of its values.
pub(crate) struct Hints {
    key: ObjectKey,
    account: Option<ObjectKey>,
    owners: Vec<ObjectKey>,
    mentions: Vec<Mention>,
}

impl Hints {
    pub(crate) fn of(secret: &Value) -> Self {
        let namespace = object::namespace(secret);
        let account = object::text(&secret["metadata"]["annotations"][ACCOUNT_ANNOTATION]);
        let account = ObjectKey::new("", "ServiceAccount", namespace, account);
        let owners = object::items(&secret["metadata"]["ownerReferences"]).iter();
        // Lanyard made it, so it knows that the owner is no user.
        let owners = owners.filter(|_| Creator::of(secret).is_none());
        Self {
            key: ObjectKey::of(secret),
            account: (secret["type"] == TOKEN_TYPE).then_some(account),
            owners: owners.map(|owner| owner_key(owner, namespace)).collect(),
            mentions: mentions::within(&Compact::of(secret), false),
        }
    }
}

#[derive(Default, Serialize)]
pub(crate) struct Coverage {
    pub(crate) searched: Vec<Searched>,
    /// What could not be read, and why. While it has anything, there may be more users.
    pub(crate) unread: BTreeSet<String>,
}

/// A kind whose objects were all listed.
#[derive(Serialize)]
pub(crate) struct Searched {
    pub(crate) group: String,
    pub(crate) kind: String,
    /// Empty for the whole cluster.
    pub(crate) namespace: String,
}

impl Usage {
    /// Notes what an object of a built-in kind names, unless its controller has named the same.
    pub(super) fn add<'a>(&mut self, object: &Value, named: impl Iterator<Item = &'a ObjectKey>) {
        let user = ObjectKey::of(object);
        let (user_id, controller) = (ObjectId::of(&user), controller(object));
        if user.kind == "ServiceAccount" {
            self.accounts.insert(user_id);
        }
        for key in named {
            let id = ObjectId::of(key);
            if !controller.is_some_and(|controller| self.mentions.contains(&(controller, id))) {
                self.named_by.add(key, &user);
            }
            self.mentions.insert((user_id, id));
        }
    }

    /// A search that also looks for mentions of these Secrets.
    pub(crate) fn seeking<'a>(secrets: impl Iterator<Item = &'a ObjectKey>) -> Self {
        let mut usage = Self::default();
        for key in secrets {
            usage.sought.entry(key.name.clone()).or_default().push(key.clone());
        }
        usage
    }

    pub(super) fn add_mentions(&mut self, by: &ObjectKey, mentions: Vec<Mention>) {
        for Mention { namespace, name } in mentions {
            for key in self.sought.get(&name).into_iter().flatten() {
                if key != by && ["", &key.namespace].contains(&&*namespace) {
                    self.mentioned_by.add(key, by);
                }
            }
        }
    }

    pub(super) fn add_unknown_maker(&mut self, made: &ObjectKey, maker: &ObjectKey) {
        self.unknown_makers.add(made, maker);
    }

    /// After the search. A token's own service account counts as its user.
    pub(crate) fn add_hints(&mut self, Hints { key, account, owners, mentions }: Hints) {
        if let Some(account) = account.filter(|it| self.accounts.contains(&ObjectId::of(it))) {
            self.named_by.add(&key, &account);
        }
        for owner in &owners {
            self.add_unknown_maker(&key, owner);
        }
        self.add_mentions(&key, mentions);
    }

    pub(crate) fn take_ties(&mut self, key: &ObjectKey) -> Ties {
        let used_by = self.named_by.take(key);
        let mut made_by = self.made_by.take(key);
        let mut possibly_used_by = self.mentioned_by.take(key);
        possibly_used_by.retain(|other| !made_by.contains(other));
        // An ownerReference does not say whether its owner has a namespace.
        let mut unknown = self.unknown_makers.take(key);
        unknown.retain(|it| {
            !made_by.iter().any(|known| (&known.kind, &known.name) == (&it.kind, &it.name))
        });
        possibly_used_by.extend(unknown.clone());
        possibly_used_by.retain(|other| !used_by.contains(other));
        made_by.extend(unknown);
        Ties { used_by, possibly_used_by, made_by }
    }
}

fn controller(object: &Value) -> Option<ObjectId> {
    let owner = Some(object::controller(object)).filter(|owner| !owner.is_null())?;
    Some(ObjectId::of(&owner_key(owner, object::namespace(object))))
}

fn owner_key(owner: &Value, namespace: &str) -> ObjectKey {
    let kind = TypeRef::of(owner);
    ObjectKey::new(kind.group(), &kind.kind, namespace, object::text(&owner["name"]))
}

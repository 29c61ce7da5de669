//! What a search for users has found, and how far it got.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use serde::Serialize;
use serde_json::Value;

use crate::{
    api::{ObjectKey, TypeRef, object},
    tracking::{ObjectId, Resolution},
};

const TOKEN_TYPE: &str = "kubernetes.io/service-account-token";
const ACCOUNT_ANNOTATION: &str = "kubernetes.io/service-account.name";

#[derive(Default)]
pub(crate) struct Usage {
    /// The parents that have a wanted object among their candidates, under the user's Trackers.
    pub(crate) tracked: Vec<(ObjectKey, Resolution)>,
    /// For each wanted object, the workloads, service accounts and Ingresses that name it.
    pub(crate) named_by: BTreeMap<ObjectKey, BTreeSet<ObjectKey>>,
    pub(crate) coverage: Coverage,
    /// Every user and what it names, also those that are left out of `named_by`.
    mentions: HashSet<(ObjectId, ObjectId)>,
    accounts: HashSet<ObjectId>,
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
                self.named_by.entry(key.clone()).or_default().insert(user.clone());
            }
            self.mentions.insert((user_id, id));
        }
    }

    /// Counts a token's own service account as its user. Here it is the Secret that names the other.
    pub(crate) fn add_account_of(&mut self, secret: &Value) {
        let name = object::text(&secret["metadata"]["annotations"][ACCOUNT_ANNOTATION]);
        let account = ObjectKey::new("", "ServiceAccount", object::namespace(secret), name);
        if secret["type"] == TOKEN_TYPE && self.accounts.contains(&ObjectId::of(&account)) {
            self.named_by.entry(ObjectKey::of(secret)).or_default().insert(account);
        }
    }
}

fn controller(object: &Value) -> Option<ObjectId> {
    let owners = object::items(&object["metadata"]["ownerReferences"]);
    let owner = owners.iter().find(|owner| owner["controller"] == true)?;
    let (kind, name) = (TypeRef::of(owner), object::text(&owner["name"]));
    Some(ObjectId::of(&ObjectKey::new(kind.group(), &kind.kind, object::namespace(object), name)))
}

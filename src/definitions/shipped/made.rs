//! The Secrets and ConfigMaps that an object has an operator make.

use std::sync::Arc;

use serde::Deserialize;
use serde_json::{Value, json};

use crate::{
    api::{
        Fact, LabelSelector, ObjectKey, TypeRef,
        object::{self, entries, items, text},
    },
    compact::{Compact, HIDDEN},
    tracking::{Parent, Related, Resolution, Tracker},
};

/// The prefixes of the annotations that ask for copies in other namespaces.
pub(crate) const REFLECTOR: &str = "reflector.v1.k8s.emberstack.com/";
pub(crate) const REPLICATOR: &str = "replicator.v1.mittwald.de/";
const EXTERNAL_SECRETS: &str = "external-secrets.io";
const SEALED_SECRETS: &str = "bitnami.com";
/// Where a Certificate and a database's Cluster have the annotations for their Secrets.
const HANDED_DOWN: [&str; 2] =
    ["/spec/secretTemplate/annotations", "/spec/inheritedMetadata/annotations"];

pub(crate) struct Made {
    pub(crate) key: ObjectKey,
    /// It has [`Related::ANY_KEY`] if there may be more.
    pub(crate) keys: Vec<String>,
    /// Whether it is made if it is not there.
    pub(crate) creates: bool,
    /// Whether one that is there keeps its other keys.
    pub(crate) merges: bool,
    /// They may ask for copies of it. `null` if there are none.
    pub(crate) annotations: Value,
}

impl Made {
    pub(crate) fn with_any_keys(key: ObjectKey) -> Self {
        let keys = vec![Related::ANY_KEY.to_owned()];
        Self { key, keys, creates: true, merges: false, annotations: Value::Null }
    }

    /// What stands in for it. `None` unless it is a Secret or a ConfigMap.
    pub(crate) fn object(&self) -> Option<Value> {
        let ObjectKey { group, kind, namespace, name } = &self.key;
        TypeRef::in_group(group, "v1", kind).holds_data().then(|| {
            let mut metadata = json!({"namespace": namespace, "name": name});
            if self.annotations.is_object() {
                metadata["annotations"] = self.annotations.clone();
            }
            let data: Value = self.keys.iter().map(|key| (key.as_str(), HIDDEN)).collect();
            json!({"apiVersion": "v1", "kind": kind, "metadata": metadata, "data": data})
        })
    }
}

pub(crate) fn is_store(kind: &TypeRef) -> bool {
    kind.group() == EXTERNAL_SECRETS && kind.kind.ends_with("SecretStore")
}

/// What `object` has made, by the shipped Trackers and the user's, in a cluster with the `others`:
/// its Namespaces and its stores.
pub(crate) fn by(object: &Value, trackers: &[Arc<Tracker>], others: &[Value]) -> Vec<Made> {
    let kind = TypeRef::of(object);
    let namespace = object::namespace(object);
    let name = object::name(object);
    let spec = &object["spec"];
    match (kind.group(), kind.kind.as_str()) {
        (EXTERNAL_SECRETS, "ExternalSecret") => {
            Vec::from_iter(external(spec, &object["metadata"], namespace, name))
        }
        (EXTERNAL_SECRETS, "ClusterExternalSecret") => {
            let name = or(&spec["externalSecretName"], name);
            let metadata = &spec["externalSecretMetadata"];
            let each = |namespace| external(&spec["externalSecretSpec"], metadata, namespace, name);
            chosen_namespaces(spec, others).filter_map(each).collect()
        }
        (EXTERNAL_SECRETS, "PushSecret") => pushed(spec, namespace, others),
        (EXTERNAL_SECRETS, "ClusterPushSecret") => {
            let each = |namespace| pushed(&spec["pushSecretSpec"], namespace, others);
            chosen_namespaces(spec, others).flat_map(each).collect()
        }
        (SEALED_SECRETS, "SealedSecret") => {
            let mut made = Made::with_any_keys(ObjectKey::new("", "Secret", namespace, name));
            made.annotations = spec["template"]["metadata"]["annotations"].clone();
            if spec["encryptedData"].is_object() {
                let listed =
                    entries(&spec["encryptedData"]).chain(entries(&spec["template"]["data"]));
                made.keys = listed.map(|(key, _)| key.to_owned()).collect();
            }
            vec![made]
        }
        _ => outputs(object, trackers),
    }
}

/// Whether [`by`] can find anything for this kind, and so is worth an object's tree.
pub(crate) fn is_maker(kind: &TypeRef, trackers: &[Arc<Tracker>]) -> bool {
    [EXTERNAL_SECRETS, SEALED_SECRETS].contains(&kind.group())
        || !with_outputs(kind, trackers).is_empty()
}

fn with_outputs(kind: &TypeRef, trackers: &[Arc<Tracker>]) -> Vec<Arc<Tracker>> {
    let mut makers = super::trackers_of(kind);
    makers.extend(trackers.iter().filter(|tracker| tracker.parent.is_same_kind(kind)).cloned());
    makers.retain(|tracker| tracker.references.iter().any(|reference| !reference.is_input()));
    makers
}

fn outputs(object: &Value, trackers: &[Arc<Tracker>]) -> Vec<Made> {
    let makers = with_outputs(&TypeRef::of(object), trackers);
    if makers.is_empty() {
        return Vec::new();
    }
    let parent = Parent::read(ObjectKey::of(object), object, &makers, &[]);
    let resolutions = parent.resolve(&|_| Some(Fact::Absent));
    let outputs = resolutions.iter().flat_map(Resolution::outputs);
    let annotations = HANDED_DOWN.iter().find_map(|pointer| object.pointer(pointer));
    let made = |key: &ObjectKey| Made {
        annotations: annotations.cloned().unwrap_or_default(),
        ..Made::with_any_keys(key.clone())
    };
    outputs.map(|(_, output)| made(&output.key)).collect()
}

fn external(spec: &Value, metadata: &Value, namespace: &str, name: &str) -> Option<Made> {
    let target = &spec["target"];
    let (creates, merges) = match text(&target["creationPolicy"]) {
        "None" => return None,
        "Merge" => (false, true),
        "CreateOrMerge" => (true, true),
        _ => (true, false),
    };
    let group = TypeRef::of(&target["manifest"]).group().to_owned();
    let kind = or(&target["manifest"]["kind"], "Secret");
    let key = ObjectKey::new(&group, kind, namespace, or(&target["name"], name));
    // Without a template, it hands down its own.
    let metadata =
        if target["template"].is_null() { metadata } else { &target["template"]["metadata"] };
    let annotations = metadata["annotations"].clone();
    Some(Made { key, keys: external_keys(spec), creates, merges, annotations })
}

/// A template with data takes the place of what was fetched, unless it is to be merged with that.
fn external_keys(spec: &Value) -> Vec<String> {
    let template = &spec["target"]["template"];
    let sources = items(&template["templateFrom"]);
    let mut keys: Vec<_> = entries(&template["data"]).map(|(key, _)| key).collect();
    if template["mergePolicy"] == "Merge" || keys.is_empty() && sources.is_empty() {
        keys.extend(items(&spec["data"]).iter().map(|entry| text(&entry["secretKey"])));
        // With neither, the manifest is not all there is to it.
        let is_listed = items(&spec["dataFrom"]).is_empty() && !keys.is_empty();
        keys.extend((!is_listed).then_some(Related::ANY_KEY));
    }
    for source in sources.iter().filter(|it| or(&it["target"], "data").eq_ignore_ascii_case("data"))
    {
        keys.extend(source["literal"].is_string().then_some(Related::ANY_KEY));
        for item in ["configMap", "secret"].iter().flat_map(|kind| items(&source[kind]["items"])) {
            let writes_keys = item["templateAs"] == "KeysAndValues";
            keys.push(if writes_keys { Related::ANY_KEY } else { text(&item["key"]) });
        }
    }
    keys.into_iter().map(str::to_owned).collect()
}

/// Those that it names, and those that any of its selectors matches.
fn chosen_namespaces<'a>(spec: &'a Value, others: &'a [Value]) -> impl Iterator<Item = &'a str> {
    let written = items(&spec["namespaceSelectors"]).iter().chain(spec.get("namespaceSelector"));
    let selectors: Vec<_> = written.filter_map(|it| LabelSelector::deserialize(it).ok()).collect();
    let selected = others.iter().filter(move |other| {
        let may_match =
            |it: &LabelSelector| it.matches_manifest(Compact::of(other).view()) != Some(false);
        other["kind"] == "Namespace" && selectors.iter().any(may_match)
    });
    items(&spec["namespaces"]).iter().map(text).chain(selected.map(object::name))
}

/// A push to a store whose provider is Kubernetes writes a Secret.
fn pushed(spec: &Value, namespace: &str, others: &[Value]) -> Vec<Made> {
    let is_named = |store: &&Value| {
        items(&spec["secretStoreRefs"]).iter().any(|named| {
            store["kind"] == or(&named["kind"], "SecretStore")
                && (store["kind"] == "ClusterSecretStore" || object::namespace(store) == namespace)
                && LabelSelector::deserialize(&named["labelSelector"])
                    .map_or(named["name"] == object::name(store), |selector| {
                        selector.matches(store)
                    })
        })
    };
    let providers =
        others.iter().filter(is_named).filter_map(|it| it.pointer("/spec/provider/kubernetes"));
    let secrets = providers.flat_map(|provider| {
        items(&spec["data"]).iter().map(|entry| {
            let place = or(
                &entry["metadata"]["spec"]["remoteNamespace"],
                or(&provider["remoteNamespace"], "default"),
            );
            let key = ObjectKey::new(
                "",
                "Secret",
                place,
                text(&entry["match"]["remoteRef"]["remoteKey"]),
            );
            Made { merges: true, ..Made::with_any_keys(key) }
        })
    });
    secrets.collect()
}

fn or<'a>(field: &'a Value, default: &'a str) -> &'a str {
    field.as_str().filter(|text| !text.is_empty()).unwrap_or(default)
}

//! Renaming objects, and having the references that kustomize knows of follow.

use std::{collections::HashMap, fmt::Write, rc::Rc};

use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use super::fields;
use crate::{
    api::{
        TypeRef,
        object::{self, items, text},
        schema::built_in,
    },
    repository::{Build, Manifest},
};

/// The kind that is named, and where a pod spec names it. `#` is each list of containers.
const IN_POD_SPECS: [(&str, &str); 11] = [
    ("ConfigMap", "#/env/valueFrom/configMapKeyRef/name"),
    ("ConfigMap", "#/envFrom/configMapRef/name"),
    ("ConfigMap", "volumes/configMap/name"),
    ("ConfigMap", "volumes/projected/sources/configMap/name"),
    ("Secret", "#/env/valueFrom/secretKeyRef/name"),
    ("Secret", "#/envFrom/secretRef/name"),
    ("Secret", "volumes/secret/secretName"),
    ("Secret", "volumes/projected/sources/secret/name"),
    ("Secret", "imagePullSecrets/name"),
    ("ServiceAccount", "serviceAccountName"),
    ("PersistentVolumeClaim", "volumes/persistentVolumeClaim/claimName"),
];

/// The kind that is named, the kind that names it, and where.
const ELSEWHERE: [(&str, &str, &str); 21] = [
    ("Secret", "Ingress", "spec/tls/secretName"),
    ("Secret", "Ingress", "metadata/annotations/nginx.ingress.kubernetes.io\\/auth-secret"),
    ("Secret", "ServiceAccount", "imagePullSecrets/name"),
    ("Secret", "StorageClass", "parameters/secretName"),
    ("Secret", "StorageClass", "parameters/adminSecretName"),
    ("Secret", "StorageClass", "parameters/userSecretName"),
    ("Secret", "PersistentVolume", "spec/azureFile/secretName"),
    ("Secret", "Role", "rules/resourceNames"),
    ("ConfigMap", "Role", "rules/resourceNames"),
    ("Service", "StatefulSet", "spec/serviceName"),
    ("Service", "Ingress", "spec/rules/http/paths/backend/service/name"),
    ("Service", "Ingress", "spec/defaultBackend/service/name"),
    ("Service", "ValidatingWebhookConfiguration", "webhooks/clientConfig/service"),
    ("Service", "MutatingWebhookConfiguration", "webhooks/clientConfig/service"),
    ("ServiceAccount", "RoleBinding", "subjects"),
    ("ServiceAccount", "ClusterRoleBinding", "subjects"),
    ("Role", "RoleBinding", "roleRef"),
    ("ClusterRole", "RoleBinding", "roleRef"),
    ("ClusterRole", "ClusterRoleBinding", "roleRef"),
    ("Deployment", "HorizontalPodAutoscaler", "spec/scaleTargetRef"),
    ("StatefulSet", "HorizontalPodAutoscaler", "spec/scaleTargetRef"),
];

/// What kustomize remembers of an object.
#[derive(Clone, Default)]
pub(in crate::repository) struct Identity {
    /// Each namespace and name that it has had.
    former: Vec<(String, String)>,
    /// Each prefix and suffix that it was given, which tell the copies of one base apart.
    affixes: Vec<(String, String)>,
    pub(super) needs_hash: bool,
}

impl Manifest {
    /// Each namespace and name that it has had, and last its present ones.
    pub(in crate::repository) fn names(&self) -> impl Iterator<Item = (&str, &str)> {
        let former = self.identity.former.iter().map(|(namespace, name)| (&**namespace, &**name));
        former.chain([names_of(&self.value)])
    }

    fn remember_names(&mut self) {
        let (namespace, name) = names_of(&self.value);
        self.identity.former.push((namespace.to_owned(), name.to_owned()));
    }

    /// `field` is `name` or `namespace`. An object without a name gets none.
    pub(super) fn rename(&mut self, field: &str, new: &str) {
        if self.value["metadata"].is_object()
            && (field != "name" || !object::name(&self.value).is_empty())
        {
            self.remember_names();
            self.edit()["metadata"][field] = new.into();
        }
    }

    pub(super) fn replace(&mut self, new: Value) {
        if names_of(&new) != names_of(&self.value) {
            self.remember_names();
        }
        self.value = Rc::new(new);
    }

    pub(super) fn add_affixes(&mut self, prefix: &str, suffix: &str) {
        self.identity.affixes.push((prefix.to_owned(), suffix.to_owned()));
        let kind = text(&self.value["kind"]);
        if !["Namespace", "CustomResourceDefinition", "APIService"].contains(&kind) {
            self.rename("name", &format!("{prefix}{}{suffix}", object::name(&self.value)));
        }
    }
}

fn names_of(object: &Value) -> (&str, &str) {
    let namespace = object::namespace(object);
    (if namespace.is_empty() { "default" } else { namespace }, object::name(object))
}

pub(super) fn add_hashes(build: &mut Build) {
    for manifest in build.manifests.iter_mut().filter(|it| it.identity.needs_hash) {
        let name = format!("{}-{}", object::name(&manifest.value), hash(&manifest.value));
        manifest.rename("name", &name);
    }
}

pub(super) fn mend_references(build: &mut Build) {
    let configured = build.configured("nameReference");
    let renamed: Vec<_> =
        build.manifests.iter().filter(|it| !it.identity.former.is_empty()).cloned().collect();
    if renamed.is_empty() {
        return;
    }
    let mut by_former_name = Renamed::new();
    for manifest in &renamed {
        for (_, name) in &manifest.identity.former {
            for copy in [None, Some(copy_of(manifest))] {
                let key = (text(&manifest.value["kind"]), name.as_str(), copy);
                by_former_name.entry(key).or_default().push(manifest);
            }
        }
    }
    for manifest in &mut build.manifests {
        let referrer = manifest.clone();
        for (kind, path) in references(&referrer.value, &configured) {
            let mender = Mender { renamed: &by_former_name, referrer: &referrer, kind };
            fields::visit(manifest.edit(), &fields::slashed(&path), false, &mut |field| {
                mender.mend(field);
            });
        }
    }
}

/// Each kind that the object may name, and where.
fn references<'a>(object: &Value, configured: &'a [Value]) -> Vec<(&'a str, String)> {
    let own = text(&object["kind"]);
    let mut all = Vec::new();
    if let Some(template) = fields::pod_template(object) {
        for (kind, path) in IN_POD_SPECS {
            let lists =
                if path.contains('#') { &["containers", "initContainers"][..] } else { &[""] };
            all.extend(
                lists
                    .iter()
                    .map(|list| (kind, format!("{template}spec/{}", path.replace('#', list)))),
            );
        }
    }
    let fixed = ELSEWHERE.iter().filter(|(_, referrer, _)| *referrer == own);
    all.extend(fixed.map(|(kind, _, path)| (*kind, (*path).to_owned())));
    for reference in configured {
        let specs = items(&reference["fieldSpecs"])
            .iter()
            .filter(|it| ["", own].contains(&text(&it["kind"])));
        all.extend(specs.map(|spec| (text(&reference["kind"]), text(&spec["path"]).to_owned())));
    }
    all
}

/// The namespace and the affixes, which the objects of one copy of a base share.
type BaseCopy<'a> = (&'a str, &'a [(String, String)]);
/// By kind and former name: those of each copy, and under `None` those of all.
type Renamed<'a> = HashMap<(&'a str, &'a str, Option<BaseCopy<'a>>), Vec<&'a Manifest>>;

fn copy_of(manifest: &Manifest) -> BaseCopy<'_> {
    (names_of(&manifest.value).0, &manifest.identity.affixes)
}

struct Mender<'a> {
    renamed: &'a Renamed<'a>,
    referrer: &'a Manifest,
    kind: &'a str,
}

impl Mender<'_> {
    /// A reference is a name, or has one and perhaps a kind and a namespace.
    fn mend(&self, reference: &mut Value) {
        match reference {
            Value::Array(items) => items.iter_mut().for_each(|item| self.mend(item)),
            Value::String(name) => {
                if let Some(found) = self.find(name, None) {
                    *name = found.1;
                }
            }
            Value::Object(fields) if fields.get("kind").is_none_or(|kind| kind == self.kind) => {
                let Some(Value::String(name)) = fields.get("name") else { return };
                if let Some((namespace, name)) =
                    self.find(name, fields.get("namespace").and_then(Value::as_str))
                {
                    fields.insert("name".to_owned(), name.into());
                    let has_place =
                        fields.contains_key("namespace") || self.kind == "ServiceAccount";
                    if has_place && !namespace.is_empty() {
                        fields.insert("namespace".to_owned(), namespace.into());
                    }
                }
            }
            _ => {}
        }
    }

    /// The present namespace and name of what is meant.
    fn find(&self, name: &str, namespace: Option<&str>) -> Option<(String, String)> {
        let is_global = |it: &Manifest| {
            built_in::kind(&TypeRef::of(&it.value)).is_some_and(|kind| !kind.namespaced)
        };
        let is_in_reach = |it: &&&Manifest| match namespace {
            Some(wanted) => it.names().any(|(namespace, _)| namespace == wanted),
            None => {
                names_of(&it.value).0 == names_of(&self.referrer.value).0
                    || is_global(it)
                    || is_global(self.referrer)
            }
        };
        let shared_affixes = |it: &&&Manifest| {
            let pairs =
                it.identity.affixes.iter().rev().zip(self.referrer.identity.affixes.iter().rev());
            pairs.take_while(|(one, other)| one == other).count()
        };
        let found = [Some(copy_of(self.referrer)), None].into_iter().find_map(|copy| {
            let named = self.renamed.get(&(self.kind, name, copy))?;
            named.iter().filter(is_in_reach).max_by_key(shared_affixes)
        })?;
        Some((object::namespace(&found.value).to_owned(), object::name(&found.value).to_owned()))
    }
}

/// Ten characters of a SHA-256 over the content, in JSON as Go writes it.
fn hash(object: &Value) -> String {
    let data = object.get("data").cloned().unwrap_or_else(|| "".into());
    let mut content = json!({"kind": object["kind"], "name": "", "data": data});
    for field in ["type", "binaryData", "stringData"] {
        if let Some(value) = object.get(field) {
            content[field] = value.clone();
        }
    }
    let mut json = object::canonical_json(content);
    for sign in ['<', '>', '&', '\u{2028}', '\u{2029}'] {
        json = json.replace(sign, &format!("\\u{:04x}", u32::from(sign)));
    }
    let mut digits = String::new();
    for byte in &Sha256::digest(json)[..5] {
        _ = write!(digits, "{byte:02x}");
    }
    // These would let it spell words.
    let swaps = [('0', "g"), ('1', "h"), ('3', "k"), ('a', "m"), ('e', "t")];
    swaps.iter().fold(digits, |digits, (digit, letter)| digits.replace(*digit, letter))
}

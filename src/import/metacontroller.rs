//! Metacontroller's CompositeController and DecoratorController, as Trackers.
//!
//! A field that is not declared here is refused by its name.

use base64::{Engine, engine::general_purpose::STANDARD};
use serde::{Deserialize, de::IgnoredAny};
use serde_json::{Map, Value, json};

use crate::{
    api::{self, LabelSelector, TypeRef, object},
    manifest::{self, FieldError, FieldPath},
    policy::Discovery,
};

const GROUP: &str = "metacontroller.k8s.io";

#[derive(Default)]
pub(crate) struct Conversion {
    /// One for each kind of parent.
    pub(crate) trackers: Vec<Value>,
    pub(crate) warnings: Vec<FieldError>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
struct Spec {
    parent_resource: Option<Rule>,
    child_resources: Vec<Rule>,
    generate_selector: bool,
    resources: Vec<Rule>,
    attachments: Vec<Rule>,
    hooks: Hooks,
    endpoint_configs: Vec<Webhook>,
    resync_period_seconds: u32,
}

/// For parents or for children.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
struct Rule {
    api_version: String,
    resource: String,
    label_selector: Value,
    annotation_selector: Option<Map<String, Value>>,
    ignore_status_changes: bool,
    update_strategy: Value,
    /// Only rolling strategies read it.
    #[serde(rename = "revisionHistory")]
    _revision_history: Option<IgnoredAny>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Hooks {
    sync: Option<Hook>,
    finalize: Option<Hook>,
    customize: Option<Hook>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Hook {
    version: Option<String>,
    webhook: Webhook,
}

/// Also an entry of `endpointConfigs`.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
struct Webhook {
    host: String,
    url: Option<String>,
    service: Option<Service>,
    path: String,
    timeout: Value,
    ca_bundle: Value,
    authorization: Value,
    basic_auth: Value,
    #[serde(rename = "clientTLS")]
    client_tls: Value,
    /// These two change no valid reply's effect.
    #[serde(rename = "etag")]
    _etag: Option<IgnoredAny>,
    #[serde(rename = "responseUnMarshallMode")]
    _strictness: Option<IgnoredAny>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Service {
    name: String,
    namespace: String,
    port: Option<u16>,
    protocol: Option<String>,
}

/// `None` unless it is one of Metacontroller's controllers.
pub(crate) fn convert(
    controller: &Value,
    kinds: &dyn Discovery,
) -> Result<Option<Conversion>, FieldError> {
    #[derive(Deserialize)]
    struct Envelope {
        spec: Spec,
    }
    let kind = TypeRef::of(controller);
    let (GROUP, Some(dialect @ ("Composite" | "Decorator"))) =
        (kind.group(), kind.kind.strip_suffix("Controller"))
    else {
        return Ok(None);
    };
    let mut written = controller.clone();
    object::drop_nulls(&mut written);
    let (Envelope { spec }, at) = (manifest::decode(&written)?, FieldPath::of(&["spec"]));
    if dialect == "Composite" && !spec.generate_selector {
        let cause = "must be true: without it Metacontroller adopts children by the parent's selector, \
                     and Lanyard owns only what it has created";
        return Err(at.key("generateSelector").error(cause));
    }
    let mut conversion = Conversion::default();
    let mut hook = spec.hook(kinds, &mut conversion.warnings)?;
    hook["dialect"] = dialect.into();
    let parents = spec.parent_resource.iter().map(|rule| (rule, at.key("parentResource")));
    let parents: Vec<_> = parents.chain(located(&spec.resources, "resources")).collect();
    if parents.is_empty() {
        return Err(at.error("names no parent"));
    }
    for (rule, at) in &parents {
        if rule.ignore_status_changes {
            let cause = "Lanyard also calls the hook when the status changes";
            conversion.warnings.push(at.key("ignoreStatusChanges").error(cause));
        }
        let suffix = if parents.len() > 1 { format!("-{}", rule.resource) } else { String::new() };
        let mut tracker = json!({
            "apiVersion": api::API_VERSION,
            "kind": api::tracker::KIND,
            "metadata": {"name": object::name(controller).replace('.', "-") + &suffix},
            "spec": {"parent": rule.parent(kinds, at)?, "onChange": {"hook": hook}},
        });
        object::drop_nulls(&mut tracker);
        conversion.trackers.push(tracker);
    }
    Ok(Some(conversion))
}

fn located<'a>(rules: &'a [Rule], field: &'a str) -> impl Iterator<Item = (&'a Rule, FieldPath)> {
    rules
        .iter()
        .enumerate()
        .map(move |(index, rule)| (rule, FieldPath::of(&["spec", field]).index(index)))
}

impl Spec {
    fn hook(
        &self,
        kinds: &dyn Discovery,
        warnings: &mut Vec<FieldError>,
    ) -> Result<Value, FieldError> {
        let (Hooks { sync, finalize, customize }, at) =
            (&self.hooks, FieldPath::of(&["spec", "hooks"]));
        let version = |hook: &Hook| hook.version.clone().unwrap_or_else(|| "v1".to_owned());
        let common = version(sync.as_ref().ok_or_else(|| at.error("needs `sync`"))?);
        let children = located(&self.child_resources, "childResources")
            .chain(located(&self.attachments, "attachments"));
        let mut converted = json!({
            "payloadVersion": common,
            "attachments": children.map(|(rule, at)| rule.attachment(kinds, &at)).collect::<Result<Value, _>>()?,
            "resyncPeriod": (self.resync_period_seconds > 0).then(|| format!("{}s", self.resync_period_seconds)),
        });
        for (name, hook) in [("sync", sync), ("finalize", finalize), ("customize", customize)] {
            let Some(hook) = hook else { continue };
            if version(hook) != common {
                return Err(at
                    .key(name)
                    .key("version")
                    .error("must be that of `sync`: a Tracker has one `payloadVersion`"));
            }
            converted[name] =
                hook.webhook.endpoint(&self.endpoint_configs, &at.key(name).key("webhook"))?;
        }
        if customize.is_some() {
            converted["customize"]["allow"] = json!([]);
            let cause = "list the kinds that it asks for in the Tracker's `customize.allow`; until then it is refused them";
            warnings.push(at.key("customize").error(cause));
        }
        Ok(converted)
    }
}

impl Rule {
    fn kind(&self, kinds: &dyn Discovery, at: &FieldPath) -> Result<Value, FieldError> {
        let Self { api_version, resource, .. } = self;
        let served = kinds.served(TypeRef::new(api_version, "").group()).resources;
        let (kind, _) =
            served.into_iter().find(|(_, plural)| plural == resource).ok_or_else(|| {
                at.key("resource")
                    .error(format!("the kind of {resource:?} is not known: give its CRD too"))
            })?;
        Ok(json!({"apiVersion": api_version, "kind": kind.kind}))
    }

    fn parent(&self, kinds: &dyn Discovery, at: &FieldPath) -> Result<Value, FieldError> {
        let mut parent = self.kind(kinds, at)?;
        parent["selector"] = self.label_selector.clone();
        if let Some(mut selector) = self.annotation_selector.clone() {
            let exact = selector.remove("matchAnnotations");
            selector.extend(exact.map(|exact| ("matchLabels".to_owned(), exact)));
            let selector: LabelSelector = manifest::decode(&selector.into())
                .map_err(|error| at.key("annotationSelector").error(error))?;
            let tests = selector.in_cel("object.metadata.?annotations");
            parent["when"] = json!(tests.reduce(|all, next| all + " && " + &next));
        }
        Ok(parent)
    }

    fn attachment(&self, kinds: &dyn Discovery, at: &FieldPath) -> Result<Value, FieldError> {
        let method = &self.update_strategy["method"];
        if let Some(rolling) = method.as_str().filter(|it| it.starts_with("Rolling")) {
            let cause =
                format!("{rolling} does not carry over: Lanyard updates all children at once");
            return Err(at.key("updateStrategy").key("method").error(cause));
        }
        let mut attachment = self.kind(kinds, at)?;
        attachment["updateStrategy"] = method.clone();
        Ok(attachment)
    }
}

impl Webhook {
    fn endpoint(&self, shared: &[Self], at: &FieldPath) -> Result<Value, FieldError> {
        let url = match (&self.url, &self.service) {
            (Some(url), _) => url.clone(),
            (None, Some(Service { name, namespace, port, protocol })) => {
                let (scheme, port) = (protocol.as_deref().unwrap_or("http"), port.unwrap_or(80));
                format!("{scheme}://{name}.{namespace}:{port}{}", self.path)
            }
            (None, None) => return Err(at.error("needs `url` or `service`")),
        };
        let usual_port = if url.starts_with("https:") { ":443" } else { ":80" };
        let plain = |host: &str| host.strip_suffix(usual_port).unwrap_or(host).to_lowercase();
        let host = plain(url.split('/').nth(2).unwrap_or_default());
        // A hook with any setting of its own takes none from `endpointConfigs`.
        let has_own = [&self.ca_bundle, &self.client_tls, &self.authorization, &self.basic_auth]
            .iter()
            .any(|it| !it.is_null());
        let settings = shared.iter().find(|it| !has_own && plain(&it.host) == host).unwrap_or(self);
        if !settings.basic_auth.is_null() {
            return Err(at
                .key("basicAuth")
                .error("does not carry over: use `authorization` or `clientTLS`"));
        }
        let ca_bundle = settings.ca_bundle["inline"].as_str().map(|pem| STANDARD.encode(pem));
        if ca_bundle.is_none() && !settings.ca_bundle.is_null() {
            return Err(at
                .key("caBundle")
                .error("`secretRef` and `configMapRef` do not carry over: give it `inline`"));
        }
        Ok(json!({
            "url": url,
            "timeout": self.timeout,
            "caBundle": ca_bundle,
            "authorization": settings.authorization,
            "clientTLS": settings.client_tls,
        }))
    }
}

//! What a Tracker does when a parent's inputs change, checked and compiled.

use std::time::Duration;

use rustls::pki_types::{CertificateDer, pem::PemObject};

use crate::{
    api::{
        TypeRef,
        hook::{self, Allowance, Attachment},
        names, object, parse_duration, parse_period,
        tracker::{self, OnChange, SetKey},
    },
    cel::Env,
    labels,
    manifest::{FieldError, FieldPath},
    tracking::spec::{
        generate::Generate, reference::with_related, restart::Restart, tracker::check_user_key,
    },
};

const HOOK_TIMEOUT: Duration = Duration::from_secs(10);
const RECONCILER_TIMEOUT: Duration = Duration::from_mins(1);
const LONGEST_TIMEOUT: Duration = Duration::from_mins(10);

#[derive(Debug)]
pub(crate) enum Action {
    Stamp(Stamp),
    Generate(Generate),
    Hook(Box<Hook>),
    /// A reconciler of the program that embeds Lanyard.
    Embedded {
        finalizes: bool,
        timeout: Duration,
    },
}

/// Where in the parent a new value wakes its own operator.
#[derive(Debug)]
pub(crate) struct Stamp {
    /// The fields that lead to the stamp; the last is its key.
    pub(crate) path: Vec<String>,
    /// For a stamp on a pod template: those that lead to its cause.
    pub(in crate::tracking) cause_path: Option<Vec<String>>,
    pub(in crate::tracking) restart: Option<Box<Restart>>,
}

#[derive(Debug)]
pub(crate) struct Hook {
    pub(crate) sync: Endpoint,
    pub(crate) finalize: Option<Endpoint>,
    pub(crate) customize: Option<Endpoint>,
    pub(crate) resync_period: Option<Duration>,
    pub(crate) spec: hook::Hook,
}

#[derive(Clone, Debug)]
pub(crate) struct Endpoint {
    pub(crate) url: http::Uri,
    pub(crate) timeout: Duration,
    /// Empty for the system's.
    pub(crate) authorities: Vec<CertificateDer<'static>>,
    pub(crate) authorization: Option<hook::Authorization>,
    pub(crate) client_tls: Option<hook::ClientTls>,
}

impl Action {
    pub(in crate::tracking) fn compile(
        tracker: &str,
        parent: &TypeRef,
        spec: &OnChange,
        references: &[tracker::Reference],
        env: &Env,
        at: &FieldPath,
    ) -> Result<Self, FieldError> {
        let in_metadata = |action: &str, field: &str, SetKey { key }: &SetKey| {
            check_user_key(key).map_err(|cause| at.key(action).key("key").error(cause))?;
            let path = ["metadata", field, key].map(str::to_owned).into();
            Ok(Self::Stamp(Stamp { path, cause_path: None, restart: None }))
        };
        let OnChange { set_annotation, set_label, restart, generate, hook, reconciler, .. } = spec;
        let options =
            [("synchronize", spec.synchronize), ("generateExisting", spec.generate_existing)];
        if let Some((field, _)) = options.iter().find(|(_, it)| it.is_some() && generate.is_none())
        {
            return Err(at.key(field).error("is only for `generate`"));
        }
        match (set_annotation, set_label, restart, generate, hook, reconciler) {
            (Some(key), None, None, None, None, None) => in_metadata("setAnnotation", "annotations", key),
            (None, Some(key), None, None, None, None) => in_metadata("setLabel", "labels", key),
            (None, None, Some(restart), None, None, None) => {
                Stamp::of_restart(tracker, parent, restart, env, &at.key("restart")).map(Self::Stamp)
            }
            (None, None, None, Some(_), None, None) => {
                let env = with_related(env, references);
                Generate::compile(spec, &env, &at.key("generate")).map(Self::Generate)
            }
            (None, None, None, None, Some(hook), None) => {
                Hook::compile(hook, &at.key("hook")).map(|hook| Self::Hook(Box::new(hook)))
            }
            (None, None, None, None, None, Some(spec)) => Ok(Self::Embedded {
                finalizes: spec.finalize,
                timeout: timeout(spec.timeout.as_deref(), RECONCILER_TIMEOUT, &at.key("reconciler"))?,
            }),
            _ => Err(at.error(
                "needs exactly one of `setAnnotation`, `setLabel`, `restart`, `generate`, `hook` and `reconciler`",
            )),
        }
    }
}

impl Stamp {
    fn of_restart(
        tracker: &str,
        parent: &TypeRef,
        spec: &tracker::Restart,
        env: &Env,
        at: &FieldPath,
    ) -> Result<Self, FieldError> {
        let template = spec.template_path.as_deref().unwrap_or("$.spec.template");
        let path_to = |prefix| Self::path_in_template(&format!("{prefix}{tracker}"), template, at);
        Ok(Self {
            path: path_to(labels::RESTART_PREFIX)?,
            cause_path: Some(path_to(labels::CAUSE_PREFIX)?),
            restart: Some(Box::new(Restart::compile(spec, parent, env, at)?)),
        })
    }

    fn path_in_template(
        key: &str,
        template: &str,
        at: &FieldPath,
    ) -> Result<Vec<String>, FieldError> {
        let fields = template.trim_start_matches("$.").split('.');
        if !fields.clone().all(names::is_data_key) {
            let cause = "must be plain fields, such as `$.spec.jobTemplate.spec.template`";
            return Err(at.key("templatePath").error(cause));
        }
        Ok(fields.chain(["metadata", "annotations", key]).map(str::to_owned).collect())
    }

    pub(in crate::tracking) fn restarts(&self) -> bool {
        self.restart.is_some()
    }

    /// The object that has the stamp in its metadata: the parent itself, or its pod template.
    pub(in crate::tracking) fn holder(&self) -> &[String] {
        &self.path[..self.path.len() - 3]
    }

    /// Its own path, and that of its cause, which comes and goes with it.
    pub(in crate::tracking) fn paths(&self) -> impl Iterator<Item = &Vec<String>> {
        [&self.path].into_iter().chain(&self.cause_path)
    }
}

impl Hook {
    fn compile(spec: &hook::Hook, at: &FieldPath) -> Result<Self, FieldError> {
        let optional = |field, spec: Option<&hook::Endpoint>| {
            spec.map(|spec| Endpoint::compile(spec, &at.key(field))).transpose()
        };
        let customize = spec.customize.as_ref().map(hook::Customize::endpoint);
        let resync_period = spec.resync_period.as_deref().map(|text| {
            let period = parse_period(text).ok().filter(|period| !period.is_zero());
            period.ok_or_else(|| {
                at.key("resyncPeriod").error("must be a time of up to 24h, such as 5m")
            })
        });
        let hook = Self {
            resync_period: resync_period.transpose()?,
            sync: Endpoint::compile(&spec.sync, &at.key("sync"))?,
            finalize: optional("finalize", spec.finalize.as_ref())?,
            customize: optional("customize", customize.as_ref())?,
            spec: spec.clone(),
        };
        check_kinds(spec.attachments.iter().map(Attachment::type_ref), &at.key("attachments"))?;
        let allowed = hook.allowances().iter().map(Allowance::type_ref);
        check_kinds(allowed, &at.key("customize").key("allow"))?;
        Ok(hook)
    }

    pub(crate) fn allowances(&self) -> &[Allowance] {
        self.spec.customize.as_ref().map_or(&[], |customize| &customize.allow)
    }
}

fn check_kinds(kinds: impl Iterator<Item = TypeRef>, at: &FieldPath) -> Result<(), FieldError> {
    let mut earlier = Vec::<TypeRef>::new();
    for (index, kind) in kinds.enumerate() {
        kind.validate().map_err(|(field, cause)| at.index(index).key(field).error(cause))?;
        if earlier.iter().any(|other| other.is_same_kind(&kind)) {
            return Err(at.index(index).key("kind").error("an earlier entry has the same kind"));
        }
        earlier.push(kind);
    }
    Ok(())
}

impl Endpoint {
    fn compile(spec: &hook::Endpoint, at: &FieldPath) -> Result<Self, FieldError> {
        let is_usable = |url: &http::Uri| {
            matches!(url.scheme_str(), Some("http" | "https"))
                && url.authority().is_some_and(|authority| !authority.as_str().contains('@'))
        };
        let url = spec.url.parse().ok().filter(is_usable).ok_or_else(|| {
            at.key("url").error("must be an http or https URL, with no user or password")
        })?;
        let authorities = spec.ca_bundle.as_deref().map(|bundle| {
            let pem = object::decode_base64(bundle).unwrap_or_default();
            let found = CertificateDer::pem_slice_iter(&pem).collect::<Result<Vec<_>, _>>().ok();
            found
                .filter(|found| !found.is_empty())
                .ok_or_else(|| at.key("caBundle").error("must be PEM certificates, in base64"))
        });
        check_credentials(spec, &url, at)?;
        Ok(Self {
            authorization: spec.authorization.clone(),
            client_tls: spec.client_tls.clone(),
            url,
            timeout: timeout(spec.timeout.as_deref(), HOOK_TIMEOUT, at)?,
            authorities: authorities.transpose()?.unwrap_or_default(),
        })
    }
}

fn check_credentials(
    spec: &hook::Endpoint,
    url: &http::Uri,
    at: &FieldPath,
) -> Result<(), FieldError> {
    let check_secret = |field, namespace: &str, name: &str| {
        let is_valid = names::is_dns_label(namespace) && names::is_dns_subdomain(name);
        let error =
            || at.key(field).key("secretRef").error("must have a Secret's namespace and name");
        is_valid.then_some(()).ok_or_else(error)
    };
    if let Some(hook::Authorization { scheme, secret_ref }) = &spec.authorization {
        check_secret("authorization", &secret_ref.namespace, &secret_ref.name)?;
        if scheme
            .as_deref()
            .is_some_and(|it| !names::is_data_key(it) || it.eq_ignore_ascii_case("basic"))
        {
            let cause = "must be one word such as `Bearer`, and not `Basic`";
            return Err(at.key("authorization").key("type").error(cause));
        }
    }
    if let Some(hook::ClientTls { secret_ref, .. }) = &spec.client_tls {
        check_secret("clientTLS", &secret_ref.namespace, &secret_ref.name)?;
        if url.scheme_str() != Some("https") {
            return Err(at.key("clientTLS").error("needs an https URL"));
        }
    }
    Ok(())
}

fn timeout(text: Option<&str>, default: Duration, at: &FieldPath) -> Result<Duration, FieldError> {
    let Some(text) = text else {
        return Ok(default);
    };
    parse_duration(text)
        .filter(|time| !time.is_zero() && *time <= LONGEST_TIMEOUT)
        .ok_or_else(|| at.key("timeout").error("must be a time of up to 10m, such as 10s"))
}

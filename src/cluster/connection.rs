//! Which cluster to talk to, and with which credentials.

use std::{
    env, fmt,
    path::{Path, PathBuf},
};

use hyper_util::client::proxy::matcher::Matcher;
use kube::{
    client::AuthError,
    config::{KubeConfigOptions, Kubeconfig, KubeconfigError},
};

use super::{Error, error::with_causes};

const SERVICE_ACCOUNT_TOKEN: &str = "/var/run/secrets/kubernetes.io/serviceaccount/token";

#[derive(Clone, Debug)]
pub(crate) enum Connection {
    /// Where the files disagree, the first one wins.
    Kubeconfig {
        files: Vec<PathBuf>,
        context: Option<String>,
    },
    ServiceAccount,
}

impl Connection {
    /// The cluster that a file or a context names, or else the pod's. For whatever writes: a webhook
    /// must not register itself with whichever cluster a shell happens to point at.
    pub(crate) fn asked_for(kubeconfig: Option<PathBuf>, context: Option<String>) -> Option<Self> {
        if kubeconfig.is_none() && context.is_none() {
            return Self::in_pod();
        }
        Self::as_kubectl(kubeconfig, context)
    }

    /// The given file, or those in `KUBECONFIG`, or `~/.kube/config`, or else the pod's cluster.
    pub(crate) fn as_kubectl(kubeconfig: Option<PathBuf>, context: Option<String>) -> Option<Self> {
        if let Some(file) = kubeconfig {
            return Some(Self::Kubeconfig { files: vec![file], context });
        }
        let (missing, present): (Vec<_>, _) =
            usual_files().into_iter().partition(|file| matches!(file.try_exists(), Ok(false)));
        match (present.is_empty(), &context) {
            (false, _) => Some(Self::Kubeconfig { files: present, context }),
            // The pod's cluster is no stand-in for a context, so this fails on the missing file.
            (true, Some(_)) => Some(Self::Kubeconfig { files: missing, context }),
            (true, None) => Self::in_pod(),
        }
    }

    fn in_pod() -> Option<Self> {
        let is_in_pod = env::var_os("KUBERNETES_SERVICE_HOST").is_some()
            && Path::new(SERVICE_ACCOUNT_TOKEN).exists();
        is_in_pod.then_some(Self::ServiceAccount)
    }

    /// Reads the credentials; it makes no request yet.
    pub(super) async fn open(&self) -> Result<kube::Client, Error> {
        let config = match self {
            Self::Kubeconfig { files, context } => configure(merge(files)?, context.clone()).await,
            Self::ServiceAccount => kube::Config::incluster().map_err(|error| with_causes(&error)),
        };
        let transport = config.and_then(|mut config| {
            // Callers have deadlines and backoffs of their own.
            config.default_retry = false;
            kube::Client::try_from(config).map_err(|error| describe_credentials(&error))
        });
        transport.map_err(|cause| Error::Unusable(format!("{self}: {cause}")))
    }
}

impl fmt::Display for Connection {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self::Kubeconfig { files, context } = self else {
            return f.write_str("the service account");
        };
        let mut parts: Vec<_> = files.iter().map(|file| file.display().to_string()).collect();
        parts.extend(context.iter().map(|name| format!("context {name:?}")));
        f.write_str(&parts.join(", "))
    }
}

fn usual_files() -> Vec<PathBuf> {
    match env::var_os("KUBECONFIG").filter(|list| !list.is_empty()) {
        Some(list) => env::split_paths(&list).filter(|file| file != "").collect(),
        None => Vec::from_iter(env::home_dir().map(|home| home.join(".kube/config"))),
    }
}

fn merge(files: &[PathBuf]) -> Result<Kubeconfig, Error> {
    files.iter().try_fold(Kubeconfig::default(), |merged, file| {
        let next = Kubeconfig::read_from(file).and_then(|mut next| {
            // kubectl writes an empty string where there is none.
            next.current_context.take_if(|name| name.is_empty());
            merged.merge(next)
        });
        next.map_err(|error| Error::Unusable(format!("{}: {}", file.display(), describe(error))))
    })
}

async fn configure(
    kubeconfig: Kubeconfig,
    context: Option<String>,
) -> Result<kube::Config, String> {
    let options = KubeConfigOptions { context, ..KubeConfigOptions::default() };
    let mut config =
        kube::Config::from_custom_kubeconfig(kubeconfig, &options).await.map_err(describe)?;
    config.proxy_url =
        config.proxy_url.map(|proxy| proxy_for(&config.cluster_url, proxy)).transpose()?.flatten();
    Ok(config)
}

/// Leaves out the parsers' messages. They show the lines around the fault, which may hold a token.
fn describe(error: KubeconfigError) -> String {
    match error {
        KubeconfigError::Parse(_) => "not a valid kubeconfig".to_owned(),
        KubeconfigError::ParseCertificates(_) => "the certificate authority is not PEM".to_owned(),
        KubeconfigError::ReadConfig(cause, _) => cause.to_string(),
        KubeconfigError::CurrentContextNotSet => "no context is current: give --context".to_owned(),
        KubeconfigError::LoadContext(name) => format!("there is no context named {name:?}"),
        other => with_causes(&other),
    }
}

/// Leaves out a credential plugin's arguments, environment and output.
fn describe_credentials(error: &kube::Error) -> String {
    match error {
        kube::Error::Auth(AuthError::AuthExecRun { out, .. }) => {
            format!("the credential plugin failed with {}", out.status)
        }
        kube::Error::Auth(AuthError::AuthExecParse(_)) => {
            "the credential plugin's output is not an ExecCredential".to_owned()
        }
        other => with_causes(other),
    }
}

/// Adds two of kubectl's rules to kube's: a name in `NO_PROXY` covers its subdomains, and a proxy
/// without a scheme speaks HTTP.
fn proxy_for(server: &http::Uri, proxy: http::Uri) -> Result<Option<http::Uri>, String> {
    let no_proxy = env::var("NO_PROXY").or_else(|_| env::var("no_proxy"));
    let matcher = Matcher::builder().all("proxy").no(no_proxy.unwrap_or_default()).build();
    if matcher.intercept(server).is_none() {
        return Ok(None);
    }
    match proxy.scheme_str() {
        Some("http" | "https" | "socks5" | "socks5h") => Ok(Some(proxy)),
        None => Ok(format!("http://{proxy}").parse().ok()),
        // kube's own error quotes the URL, which may hold a password.
        Some(other) => {
            Err(format!("the proxy's scheme must be http, https or socks5, not {other}"))
        }
    }
}

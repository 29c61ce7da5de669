//! The actions that call a controller, as people write them.

use schemars::JsonSchema;
use serde::Deserialize;

use super::{TypeRef, tracker::Reach};

#[derive(Clone, Debug, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub(crate) struct Hook {
    /// The names of the fields on the wire. The default is `Decorator`.
    #[serde(default)]
    pub(crate) dialect: Dialect,
    /// How objects are keyed on the wire. The default is `v1`.
    #[serde(default)]
    pub(crate) payload_version: PayloadVersion,
    /// Says what should exist for a parent.
    pub(crate) sync: Endpoint,
    /// Cleans up after a parent, which gets a finalizer.
    pub(crate) finalize: Option<Endpoint>,
    /// Says which other objects `sync` and `finalize` need to see.
    pub(crate) customize: Option<Customize>,
    /// The kinds that the hook may own.
    #[serde(default)]
    pub(crate) attachments: Vec<Attachment>,
    /// Calls `sync` at least this often, such as `5m`.
    pub(crate) resync_period: Option<String>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, JsonSchema)]
pub(crate) enum Dialect {
    #[default]
    Decorator,
    Composite,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub(crate) enum PayloadVersion {
    #[default]
    V1,
    V2,
}

#[derive(Clone, Debug, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub(crate) struct Endpoint {
    /// An `http` or `https` URL.
    pub(crate) url: String,
    /// For the whole call. The default is `10s`.
    pub(crate) timeout: Option<String>,
    /// The CAs to trust instead of the system's: PEM, in base64.
    pub(crate) ca_bundle: Option<String>,
    /// The `Authorization` header to send.
    pub(crate) authorization: Option<Authorization>,
    /// The client certificate to present.
    #[serde(rename = "clientTLS")]
    pub(crate) client_tls: Option<ClientTls>,
}

#[derive(Clone, Debug, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub(crate) struct Customize {
    /// An `http` or `https` URL.
    pub(crate) url: String,
    /// For the whole call. The default is `10s`.
    pub(crate) timeout: Option<String>,
    /// The CAs to trust instead of the system's: PEM, in base64.
    pub(crate) ca_bundle: Option<String>,
    /// The `Authorization` header to send.
    pub(crate) authorization: Option<Authorization>,
    /// The client certificate to present.
    #[serde(rename = "clientTLS")]
    pub(crate) client_tls: Option<ClientTls>,
    /// The kinds that it may ask for, besides the parent's own Namespace.
    #[serde(default)]
    pub(crate) allow: Vec<Allowance>,
}

#[derive(Clone, Debug, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub(crate) struct Authorization {
    /// The header's scheme. The default is `Bearer`.
    #[serde(rename = "type")]
    pub(crate) scheme: Option<String>,
    pub(crate) secret_ref: SecretKeyRef,
}

#[derive(Clone, Debug, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct SecretKeyRef {
    pub(crate) namespace: String,
    pub(crate) name: String,
    pub(crate) key: String,
}

#[derive(Clone, Debug, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub(crate) struct ClientTls {
    pub(crate) secret_ref: SecretRef,
    /// The key of the certificate. The default is `tls.crt`.
    pub(crate) cert_key: Option<String>,
    /// The key of its private key. The default is `tls.key`.
    pub(crate) private_key_key: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct SecretRef {
    pub(crate) namespace: String,
    pub(crate) name: String,
}

#[derive(Clone, Debug, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub(crate) struct Allowance {
    pub(crate) api_version: String,
    pub(crate) kind: String,
    /// Whether it may ask for objects outside the parent's namespace.
    #[serde(default)]
    pub(crate) reach: Reach,
    /// Whether the hook receives Secret values.
    #[serde(default)]
    pub(crate) send_data: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub(crate) struct Attachment {
    pub(crate) api_version: String,
    pub(crate) kind: String,
    /// What to do when one differs from what the hook wants. The default is `OnDelete`: nothing.
    #[serde(default)]
    pub(crate) update_strategy: UpdateStrategy,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, JsonSchema)]
pub(crate) enum UpdateStrategy {
    #[default]
    OnDelete,
    InPlace,
    Recreate,
}

#[derive(Clone, Debug, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct Embedded {
    /// Whether it cleans up after a parent, which then gets a finalizer.
    #[serde(default)]
    pub(crate) finalize: bool,
    /// For one call. The default is `1m`.
    pub(crate) timeout: Option<String>,
}

impl Customize {
    pub(crate) fn endpoint(&self) -> Endpoint {
        let Self { url, timeout, ca_bundle, authorization, client_tls, .. } = self.clone();
        Endpoint { url, timeout, ca_bundle, authorization, client_tls }
    }
}

impl Allowance {
    pub(crate) fn type_ref(&self) -> TypeRef {
        TypeRef::new(&self.api_version, &self.kind)
    }
}

impl Attachment {
    pub(crate) fn type_ref(&self) -> TypeRef {
        TypeRef::new(&self.api_version, &self.kind)
    }
}

//! `onChange.hook`: a reconciler that asks an HTTP controller, in Metacontroller's wire format.

mod client;
mod credentials;

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use serde::{Deserialize, Serialize, de::DeserializeOwned};
use serde_json::{Map, Value, json};

use self::client::Caller;
pub(in crate::reconcile) use self::credentials::Tokens;
use crate::{
    api::{
        TypeRef,
        hook::{Allowance, Attachment, Dialect, PayloadVersion},
        object,
    },
    cluster::Client,
    compact::Compact,
    reconcile::{Failure, Outcome, Reconciler, Request},
    tracking::{Hook, Rule, Tracker},
};

pub(super) struct HttpHook {
    tracker: Arc<Tracker>,
    /// The names of the fields for the parent, and for the owned objects.
    fields: (&'static str, &'static str),
    version: PayloadVersion,
    sync: Caller,
    finalize: Option<Caller>,
    customize: Option<Caller>,
}

/// What is posted. The parent's field is apart, so that it never becomes a tree.
#[derive(Serialize)]
struct Question<'a> {
    #[serde(flatten)]
    parent: BTreeMap<&'a str, &'a Compact>,
    #[serde(flatten)]
    rest: Value,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Answer {
    labels: Option<BTreeMap<String, Option<String>>>,
    annotations: Option<BTreeMap<String, Option<String>>>,
    status: Option<Value>,
    resync_after_seconds: Option<f64>,
    finalized: Option<bool>,
    #[serde(flatten)]
    rest: Map<String, Value>,
}

impl HttpHook {
    pub(super) fn new(tracker: &Arc<Tracker>, hook: &Hook, cluster: &Client) -> Self {
        let caller = |name, endpoint| Caller::new(name, endpoint, cluster);
        Self {
            tracker: tracker.clone(),
            fields: match hook.spec.dialect {
                Dialect::Decorator => ("object", "attachments"),
                Dialect::Composite => ("parent", "children"),
            },
            version: hook.spec.payload_version,
            sync: caller("sync", &hook.sync),
            finalize: hook.finalize.as_ref().map(|endpoint| caller("finalize", endpoint)),
            customize: hook.customize.as_ref().map(|endpoint| caller("customize", endpoint)),
        }
    }

    pub(super) async fn read_tokens(&self) -> Tokens {
        let mut tokens = Tokens::default();
        for caller in [Some(&self.sync), self.finalize.as_ref(), self.customize.as_ref()]
            .into_iter()
            .flatten()
        {
            caller.read_token(&mut tokens).await;
        }
        tokens
    }

    pub(super) async fn customize(
        &self,
        parent: &Compact,
        tokens: &Tokens,
    ) -> Result<Vec<Rule>, Failure> {
        #[derive(Deserialize)]
        #[serde(rename_all = "camelCase")]
        struct Rules {
            related_resources: Option<Vec<Rule>>,
            #[serde(flatten)]
            rest: Map<String, Value>,
        }
        let Some(caller) = &self.customize else {
            return Ok(Vec::new());
        };
        let rest = json!({"controller": self.tracker.document});
        let answer =
            caller.post(&Question { parent: [("parent", parent)].into(), rest }, tokens).await?;
        let Rules { related_resources, rest } = decode(caller, &answer)?;
        related_resources.map_or_else(|| nothing(caller, "relatedResources", &rest), Ok)
    }

    /// Each of `kinds` has its map, even if that is empty.
    fn by_kind<'a>(
        &self,
        parent: &Value,
        kinds: impl Iterator<Item = TypeRef>,
        objects: impl Iterator<Item = &'a Value>,
    ) -> Value {
        let outer = |kind: TypeRef| format!("{}.{}", kind.kind, kind.api_version);
        let mut maps: Value = kinds.map(|kind| (outer(kind), json!({}))).collect();
        for object in objects {
            let (namespace, name) = (object::namespace(object), object::name(object));
            let is_short = namespace.is_empty()
                || self.version == PayloadVersion::V1 && namespace == object::namespace(parent);
            let inner = if is_short { name.to_owned() } else { format!("{namespace}/{name}") };
            let entry = &mut maps[outer(TypeRef::of(object))][inner];
            // Two references may have the same Secret, and only one of them its values.
            if entry["data"].is_null() {
                entry.clone_from(object);
            }
        }
        maps
    }
}

impl Reconciler for HttpHook {
    async fn reconcile(&self, request: &Request) -> Result<Outcome, Failure> {
        let (tracker, (parent_field, owned_field)) = (&self.tracker, self.fields);
        let caller = match &self.finalize {
            Some(finalize) if request.is_finalizing => finalize,
            _ => &self.sync,
        };
        let owned = tracker.attachments().iter().map(Attachment::type_ref);
        let allowed =
            tracker.hook().into_iter().flat_map(Hook::allowances).map(Allowance::type_ref);
        let related =
            tracker.references.iter().map(|reference| reference.kind.clone()).chain(allowed);
        let header = request.parent.header();
        let rest = json!({
            "controller": tracker.document,
            owned_field: self.by_kind(&header, owned, request.attachments.iter()),
            "related": self.by_kind(&header, related, request.related.values().flatten()),
            "finalizing": request.is_finalizing,
        });
        let body = Question { parent: [(parent_field, &request.parent)].into(), rest };
        let mut answer: Answer = decode(caller, &caller.post(&body, &request.tokens).await?)?;
        let attachments = match answer.rest.remove(owned_field) {
            Some(Value::Array(all)) if all.iter().all(|one| one["metadata"].is_object()) => all,
            None | Some(Value::Null) => nothing(caller, owned_field, &answer.rest)?,
            Some(_) => {
                return Err(caller.invalid(&format!("{owned_field}: must be a list of objects")));
            }
        };
        let asked = (answer.resync_after_seconds.filter(|seconds| *seconds > 0.0))
            .map(|seconds| Duration::try_from_secs_f64(seconds).unwrap_or(Duration::MAX));
        let period = if request.is_finalizing {
            None
        } else {
            tracker.hook().and_then(|it| it.resync_period)
        };
        let mut outcome = Outcome {
            status: answer.status,
            attachments,
            requeue_after: asked.into_iter().chain(period).min(),
            is_unfinished: answer.finalized != Some(true),
            ..Outcome::new()
        };
        for (key, value) in answer.labels.iter().flatten() {
            outcome = outcome.label(key, value.as_deref());
        }
        for (key, value) in answer.annotations.iter().flatten() {
            outcome = outcome.annotation(key, value.as_deref());
        }
        Ok(outcome)
    }
}

/// A list that is left out is empty, which deletes. So beside an unknown field, it is taken for a
/// mistake: the other dialect's name, or an error sent with status 200.
fn nothing<T>(
    caller: &Caller,
    list: &str,
    unknown: &Map<String, Value>,
) -> Result<Vec<T>, Failure> {
    match unknown.keys().next() {
        Some(field) => {
            Err(caller
                .invalid(&format!("the reply has the unknown field {field:?}, and no `{list}`")))
        }
        None => Ok(Vec::new()),
    }
}

fn decode<T: DeserializeOwned>(caller: &Caller, answer: &Value) -> Result<T, Failure> {
    serde_path_to_error::deserialize(answer).map_err(|error| {
        caller.invalid(&format!("{}: {}", error.path(), object::without_value(error.inner())))
    })
}

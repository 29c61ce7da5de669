//! The policy report of one object, in the format of openreports.io.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::tally::shortened;
use crate::{
    api::object,
    cluster::openreports::{MANAGED_BY_LABEL, SOURCE},
    labels::Digest,
    policy::{Effect, Finding},
};

const MAX_RESULTS: usize = 100;

/// All that a report says, apart from when it was first said.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct Report {
    pub(super) scope: Scope,
    results: Vec<Entry>,
    summary: BTreeMap<Outcome, usize>,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Scope {
    pub(super) api_version: String,
    pub(super) kind: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub(super) namespace: String,
    name: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    uid: String,
}

/// Ordered so that a report that is too long loses the least grave.
#[derive(PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
struct Entry {
    result: Outcome,
    policy: String,
    message: String,
    source: String,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    properties: BTreeMap<String, String>,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Outcome {
    Fail,
    Warn,
    Skip,
    Error,
    Pass,
}

impl Entry {
    fn of(finding: &Finding) -> Self {
        let result = match finding.effect {
            Effect::Deny { .. } | Effect::Audit => Outcome::Fail,
            Effect::Warn => Outcome::Warn,
            Effect::Excused => Outcome::Skip,
        };
        Self {
            result,
            policy: finding.source.clone(),
            message: shortened(&finding.message),
            source: SOURCE.to_owned(),
            properties: [("action".to_owned(), finding.effect.action().to_owned())].into(),
        }
    }
}

impl Report {
    pub(super) fn new(object: &Value, findings: &[Finding]) -> Self {
        let scope = Scope {
            api_version: object::text(&object["apiVersion"]).to_owned(),
            kind: object::text(&object["kind"]).to_owned(),
            namespace: object::namespace(object).to_owned(),
            name: object::name(object).to_owned(),
            uid: object::uid(object).to_owned(),
        };
        Self::summed_up(scope, findings.iter().map(Entry::of).collect())
    }

    /// One that somebody has garbled reads as empty.
    pub(super) fn read(stored: &Value) -> Self {
        Self::deserialize(stored).unwrap_or_default()
    }

    /// The same object's report with no results.
    pub(super) fn emptied(self) -> Self {
        Self { scope: self.scope, ..Self::default() }
    }

    /// Takes over the stored results of the policies that could not judge the object this time.
    pub(super) fn keeping(mut self, stored: &Value, is_unjudged: impl Fn(&str) -> bool) -> Self {
        let stored = Self::read(stored);
        if stored.scope.uid == self.scope.uid {
            let count = self.results.len();
            self.results.extend(stored.results.into_iter().filter(|it| is_unjudged(&it.policy)));
            if self.results.len() > count {
                return Self::summed_up(self.scope, self.results);
            }
        }
        self
    }

    fn summed_up(scope: Scope, mut results: Vec<Entry>) -> Self {
        use Outcome::{Error, Fail, Pass, Skip, Warn};
        results.sort();
        results.dedup();
        let count = |outcome| (outcome, results.iter().filter(|it| it.result == outcome).count());
        let summary = [Fail, Warn, Skip, Error, Pass].map(count).into();
        results.truncate(MAX_RESULTS);
        Self { scope, results, summary }
    }

    pub(super) fn is_empty(&self) -> bool {
        self.results.is_empty()
    }

    /// The version counts, because policies that name different ones judge an object separately.
    pub(super) fn name(&self) -> String {
        let Scope { api_version, kind, namespace, name, .. } = &self.scope;
        format!("{SOURCE}-{}", Digest::unkeyed(&format!("{api_version}/{kind}/{namespace}/{name}")))
    }

    pub(super) fn digest(&self) -> Digest {
        Digest::unkeyed(&serde_json::to_string(self).unwrap_or_default())
    }

    /// What to store in place of `stored`. A result that was there keeps its timestamp.
    pub(super) fn fields(&self, stored: &Value, now: Timestamp) -> Value {
        let before: BTreeMap<_, _> = object::items(&stored["results"])
            .iter()
            .filter(|_| object::text(&stored["scope"]["uid"]) == self.scope.uid)
            .filter_map(|it| Some((Entry::deserialize(it).ok()?, it.get("timestamp")?)))
            .collect();
        let now = json!({"seconds": now.as_second(), "nanos": 0});
        let mut fields = json!(self);
        for (index, entry) in self.results.iter().enumerate() {
            fields["results"][index]["timestamp"] = (*before.get(entry).unwrap_or(&&now)).clone();
        }
        fields["source"] = SOURCE.into();
        fields["configuration"] = json!({"limits": {"maxResults": MAX_RESULTS}});
        fields["metadata"] = json!({"name": self.name(), "labels": {MANAGED_BY_LABEL: SOURCE}});
        let Scope { api_version, kind, namespace, name, uid } = &self.scope;
        if !namespace.is_empty() {
            fields["metadata"]["namespace"] = namespace.as_str().into();
        }
        // The garbage collector then deletes it with its object, before the next pass does.
        if !uid.is_empty() {
            fields["metadata"]["ownerReferences"] =
                json!([{"apiVersion": api_version, "kind": kind, "name": name, "uid": uid}]);
        }
        fields
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn finding(policy: &str, effect: Effect) -> Finding {
        let mut verdict = crate::policy::Verdict::default();
        verdict.add(policy, effect, "é".repeat(5000));
        verdict.findings.remove(0)
    }

    fn pod() -> Value {
        json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "web", "uid": "1"}})
    }

    #[test]
    fn a_long_report_is_cut_but_counts_everything_and_reads_back_the_same() {
        let mut findings: Vec<_> =
            (0..300).map(|number| finding(&number.to_string(), Effect::Warn)).collect();
        findings.push(finding("last", Effect::Audit));
        let report = Report::new(&pod(), &findings);
        let stored = report.fields(&Value::Null, Timestamp::UNIX_EPOCH);
        assert!(stored.to_string().len() < 150_000);
        assert_eq!(stored["summary"]["warn"], 300);
        assert_eq!(stored["results"][0]["policy"], "last");
        assert_eq!(Report::read(&stored).digest(), report.digest());
    }

    #[test]
    fn an_unjudged_policy_keeps_its_result_and_its_timestamp() {
        let [kept, mended, new] = ["kept", "mended", "new"].map(|name| finding(name, Effect::Warn));
        let at = |second| Timestamp::from_second(second).unwrap();
        let stored = Report::new(&pod(), &[kept, mended]).fields(&Value::Null, at(1));
        let report = Report::new(&pod(), &[new]).keeping(&stored, |policy| policy == "kept");
        let fields = report.fields(&stored, at(2));
        let results = object::items(&fields["results"]).iter();
        let results: Value =
            results.map(|it| json!([it["policy"], it["timestamp"]["seconds"]])).collect();
        assert_eq!(results, json!([["kept", 1], ["new", 2]]));
    }
}

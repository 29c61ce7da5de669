//! Holds the cluster's history to Lanyard's promises, by a model that shares no code with it.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
    time::Duration,
};

use jiff::Timestamp;
use serde_json::{Value, json};

use super::{
    api_server::{ApiServer, Write},
    network::LATEST_WRITE,
    now,
    objects::{self, EXEMPTION, RELOAD, STAMP},
};
use crate::{
    api::object,
    labels::{self, ObjectId},
};

pub(super) const SECRETS: [&str; 4] = ["db", "tls", "first", "second"];
pub(super) const STAGE_TIMEOUT: Duration = Duration::from_secs(20);
/// A burst of so many, and then one in each period.
pub(super) const BUDGET: (u32, Duration) = (3, Duration::from_secs(2));
/// By then Lanyard has seen a write, and a request that it sent before has been carried out.
const REACTION: Duration = LATEST_WRITE.saturating_add(Duration::from_secs(1));
/// For so long after a write that the webhook missed, Lanyard takes its first look for a timely one.
const FIRST_LOOK: Duration = Duration::from_secs(5);

/// What the Databases' Tracker follows besides the Secrets that they name.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Also {
    Nothing,
    Chain,
    Selector,
}

/// What a parent uses of each Secret; `null` for nothing.
type Inputs = [Value; SECRETS.len()];

pub(super) struct Judge {
    api: Arc<ApiServer>,
    version: usize,
    secrets: Inputs,
    changed: [Timestamp; SECRETS.len()],
    parents: BTreeMap<String, Account>,
    also: Also,
    max_concurrent: Option<usize>,
    /// Whether this round has faults.
    pub(super) is_faulty: bool,
    stalled_until: Timestamp,
    /// Whether the leader has yet to record an edit of the Trackers.
    awaits_record: bool,
    has_edit: bool,
    budget_full_at: Timestamp,
    /// Set while the Namespace is suspended.
    suspended_since: Option<Timestamp>,
    in_call: BTreeSet<String>,
    pub(super) stamps: usize,
    pub(super) trace: Vec<String>,
    pub(super) findings: Vec<String>,
}

#[derive(Default)]
struct Account {
    object: Value,
    /// For each Secret, the contents that the parent may be left on.
    settled: [Vec<Value>; SECRETS.len()],
    /// How many wake-ups the changes of this round, and what Lanyard cannot be sure of, account for.
    credit: usize,
    /// Whether it may lack a revision.
    is_unrecorded: bool,
    /// Whether it may never have had one for its present spec.
    is_new: bool,
    last_without_pods: Timestamp,
    /// When a user last wrote it.
    last_edit: Timestamp,
    /// For each Secret, whether its last rollout was for a change of that.
    has_taken: [bool; SECRETS.len()],
    /// The unfinished rollouts on a changed Secret that Lanyard must know of.
    trials: BTreeMap<usize, Trial>,
}

struct Trial {
    content: Value,
    /// With the keys that the Tracker follows and the pods do not read.
    tracked: Value,
    start: Timestamp,
    is_release: bool,
    is_retry: bool,
}

fn stamps(object: &Value) -> Vec<(&str, &str)> {
    let on_template = object::entries(&object["spec"]["template"]["metadata"]["annotations"]);
    on_template
        .chain(object::entries(&object["metadata"]["annotations"]).filter(|(key, _)| *key == STAMP))
        .collect()
}

fn tracker_of(object: &Value) -> Option<&'static str> {
    let has = |field: &str, key: &str| !object["metadata"][field][key].is_null();
    match object::text(&object["kind"]) {
        "Database" => Some("databases"),
        "Broker" => Some("brokers"),
        _ if has("labels", EXEMPTION) => Some("deployments"),
        _ => (has("annotations", objects::AUTO) || has("annotations", RELOAD))
            .then_some("reloader-deployments"),
    }
}

fn is_suspended(object: &Value) -> bool {
    object["metadata"]["annotations"][objects::SUSPEND] == "true"
}

fn rotation(secret: &Value) -> &str {
    object::text(&secret["metadata"]["annotations"][objects::ROTATION])
}

fn is_rolling(deployment: &Value) -> bool {
    let status = &deployment["status"];
    status["observedGeneration"] != deployment["metadata"]["generation"]
        || status["replicas"] != status["updatedReplicas"]
        || status["availableReplicas"] == 0
}

impl Judge {
    pub(super) fn new(api: &Arc<ApiServer>, also: Also, max_concurrent: Option<usize>) -> Self {
        Self {
            api: api.clone(),
            version: 0,
            secrets: Inputs::default(),
            changed: Default::default(),
            parents: BTreeMap::new(),
            also,
            max_concurrent,
            is_faulty: false,
            stalled_until: Timestamp::UNIX_EPOCH,
            awaits_record: false,
            has_edit: false,
            budget_full_at: Timestamp::UNIX_EPOCH,
            suspended_since: None,
            in_call: BTreeSet::new(),
            stamps: 0,
            trace: Vec::new(),
            findings: Vec::new(),
        }
    }

    /// Reads the history up to now, and then adds a line to the trace.
    pub(super) fn note(&mut self, line: &str) {
        while let Some(write) = self.api.write_after(self.version) {
            self.version += 1;
            match &*write.address.plural {
                "secrets" => self.on_secret(&write),
                "configmaps" => self.awaits_record = false,
                "namespaces" if write.address.name == objects::NAMESPACE => {
                    self.suspended_since = is_suspended(&write.object()).then_some(write.time);
                }
                "events" | "namespaces" => {}
                _ => self.on_parent(&write),
            }
        }
        self.log(now(), line);
    }

    fn log(&mut self, time: Timestamp, line: &str) {
        self.trace.push(format!("{} {line}", time.strftime("%T%.3f")));
    }

    pub(super) fn find(&mut self, time: Timestamp, finding: String) {
        self.log(time, &format!("WRONG: {finding}"));
        self.findings.push(finding);
    }

    pub(super) fn forget_reasons(&mut self) {
        self.parents.values_mut().for_each(|account| account.credit = 0);
    }

    pub(super) fn on_stall(&mut self, until: Timestamp) {
        self.stalled_until = self.stalled_until.max(until);
    }

    /// A new process has a full budget, and a follower may have missed some of what was spent.
    pub(super) fn on_takeover(&mut self) {
        self.budget_full_at = Timestamp::UNIX_EPOCH;
    }

    /// An edit wakes nobody for the inputs that it adds or takes away.
    pub(super) fn on_tracker_edit(&mut self, also: Also) {
        let before: Vec<_> =
            self.parents.values().map(|it| self.inputs(&it.object, true)).collect();
        self.also = also;
        self.awaits_record = true;
        self.has_edit = true;
        for (name, before) in self.parents.keys().cloned().collect::<Vec<_>>().iter().zip(before) {
            let inputs = self.inputs(&self.parents[name].object, true);
            let named = self.named_by(&self.parents[name].object);
            let is_dropped = |at: usize| inputs[at].is_null() && !named.contains(&SECRETS[at]);
            let account = self.parents.get_mut(name).unwrap();
            account.is_unrecorded = true;
            account.credit += usize::from(self.is_faulty);
            for index in
                (0..SECRETS.len()).filter(|at| before[*at] != inputs[*at] || is_dropped(*at))
            {
                account.settled[index].push(inputs[index].clone());
            }
        }
    }

    pub(super) fn on_call_start(&mut self, name: &str) {
        if !self.in_call.insert(name.to_owned()) {
            self.find(now(), format!("calls for {name} overlap"));
        }
    }

    /// `seen` is what a call that succeeded was given.
    pub(super) fn on_call_end(&mut self, name: &str, seen: Option<&[Value]>) {
        self.in_call.remove(name);
        if let Some((seen, account)) = seen.zip(self.parents.get_mut(name)) {
            let of = |name| seen.iter().find(|secret| object::name(secret) == name);
            let seen = SECRETS.map(|name| of(name).cloned().unwrap_or_default());
            account.settled =
                inputs(&account.object, &seen, Also::Nothing, true).map(|it| vec![it]);
        }
    }

    /// What its Tracker follows, or else only what its pods read.
    fn inputs(&self, parent: &Value, as_tracked: bool) -> Inputs {
        let also = if parent["kind"] == "Database" { self.also } else { Also::Nothing };
        inputs(parent, &self.secrets, also, as_tracked)
    }

    fn on_secret(&mut self, write: &Write) {
        let Some(changed) = SECRETS.iter().position(|name| *name == write.address.name) else {
            return;
        };
        let before: Vec<_> =
            self.parents.values().map(|it| self.inputs(&it.object, true)).collect();
        let old = std::mem::replace(&mut self.secrets[changed], write.object());
        let [was_exempt, is_exempt] = [&old, &self.secrets[changed]]
            .map(|it| it["metadata"]["annotations"][EXEMPTION] == "false");
        let leaves_time =
            !self.secrets[changed].is_null() && self.secrets[changed]["data"] != old["data"];
        for (name, before) in self.parents.keys().cloned().collect::<Vec<_>>().iter().zip(before) {
            let parent = &self.parents[name].object;
            let (tracked, read) = (self.inputs(parent, true), self.inputs(parent, false));
            let kind = object::text(&parent["kind"]).to_owned();
            let is_added = inputs(parent, &self.secrets, Also::Nothing, true)[changed]
                != tracked[changed]
                || tracked[changed].is_null();
            let account = self.parents.get_mut(name).unwrap();
            let is_spared = kind == "Deployment" && is_exempt;
            let is_blurred = self.is_faulty || self.changed[changed] + REACTION > write.time;
            let may_look_changed = is_blurred && was_exempt && !is_exempt;
            // A time does not tell what has changed, and a Secret without its label is found late.
            let is_in_doubt = account.is_unrecorded && write.manager == "user"
                || old.is_null() && !write.is_reviewed;
            account.credit +=
                usize::from(tracked != before && !is_spared || may_look_changed || is_in_doubt);
            // An input that an edit adds is followed from the leader's first look at it.
            let is_unfollowed = is_added
                && account.is_unrecorded
                && (self.awaits_record || self.has_edit && !leaves_time);
            let is_before_first_look =
                account.is_new && !leaves_time && write.time < account.last_edit + FIRST_LOOK;
            let is_unseen = kind == "Database" && (is_unfollowed || is_before_first_look);
            for index in 0..SECRETS.len() {
                if is_spared && index == changed || is_unseen && tracked[index] != before[index] {
                    account.settled[index].push(read[index].clone());
                }
            }
        }
        if write.manager == "user" {
            self.changed[changed] = write.time;
        }
        // It may put back what a write changed that Lanyard has not seen.
        let [was, is] = [&old, &self.secrets[changed]]
            .map(|it| &it["metadata"]["annotations"][labels::FINGERPRINT_ANNOTATION]);
        let is_news = leaves_time && write.is_reviewed && (was != is || !self.is_faulty);
        match [&old, &self.secrets[changed]].map(rotation) {
            ["Pending" | "Failed", "Complete"] => self.on_complete(changed, write.time),
            [_, "Complete" | "Failed"] if is_news => {
                self.find(write.time, format!("a change of {} is not Pending", SECRETS[changed]));
            }
            _ => {}
        }
    }

    fn on_complete(&mut self, index: usize, time: Timestamp) {
        let is_behind = |account: &Account| {
            let content = &self.inputs(&account.object, false)[index];
            account.object["kind"] == "Deployment"
                && !content.is_null()
                && self.is_known(account.last_edit, time)
                && (is_rolling(&account.object) && account.has_taken[index]
                    || !account.settled[index].contains(content))
        };
        if let Some((name, _)) = self.parents.iter().find(|(_, account)| is_behind(account)) {
            self.find(time, format!("{} is Complete before {name} has it", SECRETS[index]));
        }
    }

    fn on_parent(&mut self, write: &Write) {
        let (name, object) = (&write.address.name, write.object());
        let mut account = self.parents.remove(name).unwrap_or_default();
        if object.is_null() {
            return;
        }
        let old = std::mem::replace(&mut account.object, object.clone());
        let is_workload = object["kind"] == "Deployment";
        let is_stamped = write.manager == "lanyard" && stamps(&object) != stamps(&old);
        let woken_by = if is_workload { "/spec/template" } else { "/spec" };
        if write.manager == "lanyard" {
            self.log(
                write.time,
                &format!("Lanyard {} {name}", if is_stamped { "stamps" } else { "marks" }),
            );
            let revision = labels::revision_annotation(tracker_of(&object).unwrap_or_default());
            let [before, after] =
                [&old, &object].map(|it| &it["metadata"]["annotations"][&revision]);
            account.is_unrecorded &= before == after || self.awaits_record || self.is_faulty;
            account.is_new &= before == after;
        } else if write.manager != "controller" {
            let is_in_doubt = self.is_faulty || !write.is_reviewed;
            let is_close = self.changed.iter().any(|time| *time + REACTION > write.time);
            // A Tracker that it left a moment ago still has its record, which may follow more keys.
            let may_be_back = account.last_edit + REACTION > write.time
                && tracker_of(&old) != tracker_of(&object);
            account.last_edit = write.time;
            account.is_unrecorded |= is_in_doubt;
            account.credit += usize::from(
                account.is_unrecorded || is_close && (old["spec"] != object["spec"] || may_be_back),
            );
            account.is_new |= is_in_doubt && old["spec"] != object["spec"];
            if !write.is_reviewed || tracker_of(&old) != tracker_of(&object) {
                account.trials.clear();
            }
        }
        if is_stamped {
            self.on_stamp(name, &mut account, write.time);
        }
        if old["status"]["availableReplicas"].as_i64().unwrap_or_default() == 0 {
            account.last_without_pods = write.time;
        }
        if is_stamped || object.pointer(woken_by) != old.pointer(woken_by) {
            if is_workload && (is_stamped || !account.is_unrecorded) {
                self.on_rollout(&mut account, write, is_rolling(&old));
            }
            if object["kind"] != "Broker" {
                let inputs = self.inputs(&object, false);
                account.has_taken = std::array::from_fn(|at| {
                    !old.is_null() && !account.settled[at].contains(&inputs[at])
                });
                account.settled = inputs.map(|it| vec![it]);
            }
        } else if is_workload && !is_rolling(&object) {
            account.trials.clear();
            account.has_taken = Default::default();
        }
        self.parents.insert(name.clone(), account);
    }

    fn on_stamp(&mut self, name: &str, account: &mut Account, time: Timestamp) {
        self.stamps += 1;
        match account.credit.checked_sub(1) {
            Some(rest) => account.credit = rest,
            None => self.find(time, format!("{name} is woken without a change")),
        }
        if is_suspended(&account.object)
            || self.suspended_since.is_some_and(|since| self.is_known(since, time))
        {
            self.find(time, format!("{name} is woken while it is suspended"));
        }
        let (burst, period) = BUDGET;
        self.budget_full_at = self.budget_full_at.max(time) + period;
        if self.budget_full_at > time + period * burst + REACTION {
            self.find(time, format!("the wake-up of {name} exceeds the budget"));
        }
    }

    /// Whether Lanyard knows at `time` of what was written at `written`.
    fn is_known(&self, written: Timestamp, time: Timestamp) -> bool {
        written.max(self.stalled_until) + REACTION < time
    }

    fn on_rollout(&mut self, account: &mut Account, write: &Write, is_retry: bool) {
        let Some(max_concurrent) = self.max_concurrent else { return };
        let (name, time) = (&write.address.name, write.time);
        let is_release = write.manager != "lanyard";
        let inputs = self.inputs(&account.object, false).into_iter();
        for (index, (content, tracked)) in
            inputs.zip(self.inputs(&account.object, true)).enumerate()
        {
            if content.is_null() || account.settled[index].contains(&content) {
                if let Some(trial) = account.trials.get_mut(&index) {
                    trial.is_retry |= is_retry && trial.tracked != tracked;
                }
                continue;
            }
            account.trials.remove(&index);
            let has_pods = account.last_without_pods + REACTION < time;
            if !has_pods || !is_release && !self.is_known(self.changed[index], time) {
                continue;
            }
            let peers = self
                .parents
                .iter()
                .filter(|(_, it)| tracker_of(&it.object) == tracker_of(&account.object));
            let trials = peers.filter_map(|(name, it)| Some((name, it.trials.get(&index)?)));
            let trials = trials
                .filter(|(_, it)| !is_release && (!it.is_release || self.is_known(it.start, time)));
            let rolling =
                trials.clone().filter(|(_, it)| it.start + STAGE_TIMEOUT > time + REACTION);
            let failed = trials.filter(|(_, it)| {
                it.start + STAGE_TIMEOUT < time && !it.is_retry && it.content == content
            });
            let [rolling, failed]: [Vec<_>; 2] = [
                rolling.map(|(name, _)| name.clone()).collect(),
                failed.map(|(name, _)| name.clone()).collect(),
            ];
            if rolling.len() >= max_concurrent {
                self.find(
                    time,
                    format!("{name} takes {} while {rolling:?} roll on it", SECRETS[index]),
                );
            } else if !failed.is_empty() {
                self.find(
                    time,
                    format!("{name} takes {} after {failed:?} failed on it", SECRETS[index]),
                );
            }
            account
                .trials
                .insert(index, Trial { content, tracked, start: time, is_release, is_retry });
        }
    }

    /// For a cluster that has had time to come to rest.
    pub(super) fn end_round(&mut self) {
        self.note("at rest");
        self.has_edit = false;
        let mut uses = BTreeSet::new();
        for (name, mut account) in std::mem::take(&mut self.parents) {
            let inputs = self.inputs(&account.object, false);
            for index in (0..SECRETS.len())
                .filter(|index| !account.settled[*index].contains(&inputs[*index]))
            {
                self.find(now(), format!("{name} has missed a change of {}", SECRETS[index]));
            }
            let tracker = tracker_of(&account.object).unwrap();
            let named = self.named_by(&account.object);
            let references = named.iter().map(|name| {
                labels::reference_label(ObjectId::new("", "Secret", objects::NAMESPACE, name))
            });
            self.compare_labels(
                &account.object,
                &references.chain([labels::tracker_label(tracker)]).collect(),
            );
            let selected = (0..SECRETS.len())
                .filter(|index| !inputs[*index].is_null())
                .map(|index| SECRETS[index]);
            uses.extend(named.into_iter().chain(selected).map(|secret| (secret, tracker)));
            account.settled = inputs.map(|it| vec![it]);
            self.parents.insert(
                name,
                Account { credit: 0, is_unrecorded: false, is_new: false, ..account },
            );
        }
        for secret in self.secrets.clone().iter().filter(|secret| !secret.is_null()) {
            let trackers = uses.iter().filter(|(name, _)| *name == object::name(secret));
            let expected = trackers.flat_map(|(_, tracker)| {
                [
                    labels::TRACKED_LABEL.to_owned(),
                    labels::ID_LABEL.to_owned(),
                    labels::tracker_label(tracker),
                ]
            });
            self.compare_labels(secret, &expected.collect());
            let restarts = uses.iter().any(|(name, tracker)| {
                *name == object::name(secret) && tracker.ends_with("deployments")
            });
            let expected = if restarts && secret["metadata"]["annotations"][EXEMPTION].is_null() {
                "Complete"
            } else {
                ""
            };
            // As for `kubectl rollout status`, a workload that lacks room never finishes.
            let is_cramped = |it: &Account| {
                !it.object["metadata"]["annotations"]["room"].is_null()
                    && self.named_by(&it.object).contains(&object::name(secret))
            };
            let may_be_open = !expected.is_empty() && self.parents.values().any(is_cramped);
            if rotation(secret) != expected && !(may_be_open && rotation(secret) == "Pending") {
                self.find(
                    now(),
                    format!("the rotation of {} is {:?}", object::name(secret), rotation(secret)),
                );
            }
        }
    }

    fn named_by(&self, parent: &Value) -> Vec<&'static str> {
        let has_chain = parent["kind"] == "Database" && self.also == Also::Chain;
        let is_named = |name: &&str| {
            object::items(&parent["spec"]["secrets"]).iter().any(|hit| hit["name"] == *name)
                || objects::read_by_pods(parent).iter().any(|(read, _)| read == name)
                || has_chain && SECRETS[2..].contains(name)
        };
        SECRETS.into_iter().filter(is_named).collect()
    }

    fn compare_labels(&mut self, object: &Value, expected: &BTreeSet<String>) {
        let keys = object::entries(&object["metadata"]["labels"]).map(|(key, _)| key.to_owned());
        let actual: BTreeSet<_> =
            keys.filter(|key| key.contains("lanyard.dev/") && key != EXEMPTION).collect();
        if actual != *expected {
            self.find(
                now(),
                format!("{} has the labels {actual:?}, not {expected:?}", object::name(object)),
            );
        }
    }
}

fn inputs(parent: &Value, secrets: &Inputs, also: Also, as_tracked: bool) -> Inputs {
    let winner = (2..SECRETS.len()).find(|tier| !secrets[*tier].is_null());
    std::array::from_fn(|index| {
        let (name, secret) = (SECRETS[index], &secrets[index]);
        let hit = object::items(&parent["spec"]["secrets"]).iter().find(|hit| hit["name"] == name);
        let read = objects::read_by_pods(parent).into_iter().find(|(read, _)| *read == name);
        let is_whole = hit.is_some_and(|hit| hit["key"].is_null())
            || as_tracked && read.is_some() && !parent["metadata"]["annotations"][RELOAD].is_null()
            || also == Also::Chain && winner == Some(index)
            || also == Also::Selector && secret["metadata"]["labels"]["shared"] == "yes";
        match hit.and_then(|hit| hit["key"].as_str()).or(read.map(|(_, key)| key)) {
            _ if secret.is_null() => Value::Null,
            _ if is_whole => secret["data"].clone(),
            Some(key) => json!([secret["data"][key]]),
            None => Value::Null,
        }
    })
}
